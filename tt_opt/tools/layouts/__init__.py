"""Layouts made visible: who holds what, and what it costs to move."""
