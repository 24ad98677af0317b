"""Machine code from a small part of Python, for inner loops that must be quick and must need no C compiler.

Every number is a signed 64-bit integer, and `//` rounds towards zero. There are `if`, `while`, `for … in range(…)`,
`len`, `min`, `max`, the module's constants, and calls of other such functions, which are inlined. Memory is reached
through the arrays and structs of `values.py`. `@native` makes a function for Python to call, and `c_functions` gives
LLVM IR for other machine code to call.

This shares nothing with the compiler's emitters, as the simulator is built on it and judges those.
"""

from tt_opt.native.python_calls import native
from tt_opt.native.translation import c_functions
from tt_opt.native.values import Bytes, Int32, Longs, Struct, Units, Words, call, fma_f32, fma_f64, item, laid_out

__all__ = [
    "Bytes",
    "Int32",
    "Longs",
    "Struct",
    "Units",
    "Words",
    "c_functions",
    "call",
    "fma_f32",
    "fma_f64",
    "item",
    "laid_out",
    "native",
]
