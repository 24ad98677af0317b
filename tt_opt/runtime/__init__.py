"""Launching compiled kernels."""


class FallbackNeeded(RuntimeError):
    """The guards of a partial launch plan have failed. Nothing has been launched."""
