"""Launching compiled kernels."""
