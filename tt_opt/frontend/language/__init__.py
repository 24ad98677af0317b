"""`triton.language`. Its functions are plain Python that emits TTIR; constexprs are plain Python values."""

from tt_opt.frontend.language import (  # noqa: F401  (each registers its part of the language)
    arithmetic,
    atomics,
    casts,
    collectives,
    descriptors,
    dots,
    functions,
    memory,
    program,
    random,
    shapes,
    sorting,
)
from tt_opt.frontend.language.values import BUILTINS

__all__ = ["BUILTINS"]
