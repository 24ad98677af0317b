"""Machine code as one of Python's built-in functions, which take far less time to call than one of `ctypes`."""

import ctypes
from collections.abc import Callable

_METH_FASTCALL = 0x80


class _Method(ctypes.Structure):
    """PyMethodDef"""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_methods: list[_Method] = []  # Python's functions point at them.


def built_in(name: str, code: int | ctypes.c_void_p) -> Callable[..., int]:
    """The code takes `self`, an array of objects and their number. It must stay loaded."""
    _methods.append(method := _Method(name.encode(), code, _METH_FASTCALL))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(ctypes.addressof(method), None, None)
