"""The passes. `registry` lists them all without importing any."""
