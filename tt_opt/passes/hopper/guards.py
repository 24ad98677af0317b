"""Assumptions that the launcher checks, and the plain copy of a kernel that runs when one fails."""

from collections.abc import Iterable

from tt_opt.analysis.launch import FALLBACK, PERSISTENT, PLAIN, REQUIRES
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir.attributes import UNIT, SymbolRef
from tt_opt.ir.builder import Builder
from tt_opt.passes.loops.transport import target_of


def tma_kernels(module: Module) -> list[tt.Func]:
    """The kernels to optimise for TMA: not the fallbacks, which are private."""
    return [f for f in module.functions if f.is_public and f.region.blocks] if target_of(module).has_tma else []


def can_guard(kernel: tt.Func) -> bool:
    """A persistent kernel no longer has the parameters that its fallback needs."""
    return FALLBACK in kernel.attrs or PERSISTENT not in kernel.attrs


def require(kernel: tt.Func, conditions: Iterable[str]) -> None:
    """Call this before changing anything that relies on `conditions`: the first call copies the kernel."""
    known = tuple(dict.fromkeys([*kernel.attrs.get(REQUIRES, ()), *conditions]))
    if not known:
        return
    if FALLBACK not in kernel.attrs:
        name = f"{kernel.sym_name}_plain"
        while module_of(kernel).function(name):
            name += "_"
        plain = Builder.after(kernel).clone(kernel)
        plain.sym_name, plain.sym_visibility = name, "private"
        plain.attrs[PLAIN] = UNIT
        kernel.attrs[FALLBACK] = SymbolRef(name)
    kernel.attrs[REQUIRES] = known
