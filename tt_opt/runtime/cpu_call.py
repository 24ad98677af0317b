"""python_call.ll as a built-in function. Packing the arguments and a call through `ctypes` take microseconds longer."""

import ctypes
import platform
from collections.abc import Callable
from functools import cache as once
from importlib.resources import files

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler import cache
from tt_opt.native.built_ins import built_in
from tt_opt.runtime.cpu import open_library


@once
def native_call() -> Callable[..., int]:
    key = cache.key_of("python call", platform.machine())
    if not (entry := cache.load(key)):
        cache.store(key, entry := cache.Entry(Artifacts({"so": _build()}, {}), []))
    library = open_library(bytes(entry.artifacts.asm["so"]))
    return built_in("launch", ctypes.cast(library.tt_opt_call, ctypes.c_void_p))


def _build() -> bytes:
    from tt_opt import elf
    from tt_opt.codegen.llvm import machine  # A process with a warm cache goes without LLVM.
    from tt_opt.targets.cpu import cpu_named

    host = cpu_named("native")
    assert host is not None
    target = machine.target_machine(host.triple, host.baseline)
    code = machine.parse((files("tt_opt.codegen.cpu") / "python_call.ll").read_text(), target)
    return elf.link([bytes(target.emit_object(code))])
