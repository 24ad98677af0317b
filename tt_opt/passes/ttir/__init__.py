"""Passes on TTIR, before any target is chosen."""
