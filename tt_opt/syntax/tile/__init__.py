"""NVIDIA's Tile IR as text and as bytecode."""
