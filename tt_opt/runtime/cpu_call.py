"""python_call.ll as a built-in function. Packing the arguments and a call through `ctypes` take microseconds longer."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache as once
from importlib.resources import files

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache
from tt_opt.runtime.cpu import open_library

_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definition = _MethodDefinition(name=b"launch", flags=_METH_FASTCALL)  # It must outlive the function.


@once
def native_call() -> Callable[..., int]:
    key = cache.key_of("python call", platform.machine())
    if not (entry := cache.load(key)):
        cache.store(key, entry := cache.Entry(Artifacts({"so": _build()}, {}), []))
    _definition.function = ctypes.cast(open_library(bytes(entry.artifacts.asm["so"])).tt_opt_call, ctypes.c_void_p)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    return make(ctypes.byref(_definition), None, None)


def _build() -> bytes:
    from tt_opt import elf
    from tt_opt.codegen.llvm import machine  # A process with a warm cache goes without LLVM.
    from tt_opt.targets.cpu import cpu_named

    host = cpu_named("native")
    assert host is not None
    target = machine.target_machine(host.triple, host.baseline)
    code = machine.parse((files("tt_opt.codegen.cpu") / "python_call.ll").read_text(), target)
    return elf.link([bytes(target.emit_object(code))])
