"""Passes for AMD GPUs."""
