"""The CPU passes: from TTIR to fused loop nests, and from those to loops over native vectors."""
