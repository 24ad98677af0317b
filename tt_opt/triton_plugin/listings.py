"""The entries of `kernel.asm` that are made only when somebody asks."""

from typing import Any

from tt_opt.triton_plugin import BINARY


def add_to_triton() -> None:
    from triton.compiler.compiler import AsmDict

    tritons_own = AsmDict.__missing__
    AsmDict.__missing__ = lambda asm, key: _make(asm, key) if BINARY in asm else tritons_own(asm, key)


def _make(asm: dict[str, Any], key: str) -> str:
    from triton.tools.disasm import get_sass

    from tt_opt.codegen.cpu.backend import assembly_of
    from tt_opt.triton_plugin.translation import Function

    function = Function(asm[BINARY])
    device = function.device
    if device in ("cpu", "check") and key == "asm":
        asm[key] = assembly_of(asm["llir"])
    elif (device, key) == ("cuda", "sass"):
        asm[key] = get_sass(function.code)
    elif key == "cubin":
        raise KeyError("only tt-opt can launch its cubins; for one to keep, compile asm['ttir'] with tt_opt.compile")
    else:
        raise KeyError(f"a kernel for the device '{device}' has no '{key}', but {', '.join(asm)}")
    return str(asm[key])
