"""Linear layouts: maps over GF(2) from the bits of a hardware index to the bits of a tensor index."""

from tt_opt.layout.linear import LinearLayout

__all__ = ["LinearLayout"]
