"""Tile IR to TTIR, and the passes that serve its hints and views."""
