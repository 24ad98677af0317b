"""Making TTGIR that Triton itself compiles and launches."""
