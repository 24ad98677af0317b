"""`--prefetch-programs`: a program that fills a multiprocessor asks L2 for the row of the program that will follow it.

    x = load(p + pid * n + arange(32768))            x = load(p + pid * n + arange(32768))
    m = max(x)                                =>     prefetch(p + (pid + 128) * n + arange(32768)), if there is one
    …                                                m = max(x)

A long row in registers leaves no room for a second CTA, so nothing would be in flight while the row is reduced. CTAs
start in the order of their ids. A prefetch changes no value and cannot fault, whatever its address.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.launch_values import all_versions
from tt_opt.analysis.origins import makers
from tt_opt.analysis.registers import REGISTERS_PER_MULTIPROCESSOR
from tt_opt.dialects import arith, scf, tt, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.types import i1
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.mapping.streams import bytes_loaded
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.targets.options import Settings

_BYTES_AHEAD = 8 << 20  # For all programs together. With much more, lines are evicted before they are used.
_MIN_ELEMENTS = REGISTERS_PER_MULTIPROCESSOR // 2  # As f32, with all else, these take over half of the registers.
_MIN_RUN = 32


@register_pass("prefetch-programs", target="nvidia")
def run(module: Module, options: Settings) -> None:
    """Fetch into L2 the long row that a later program will load and reduce."""
    for kernel in all_versions(module):
        if markers.LAST_RESORT in kernel.attrs or not (loads := _long_rows(kernel, module)):
            continue
        loads[0].remark("the row of a later program is prefetched into L2")
        _prefetch(loads)


def _long_rows(kernel: tt.Func, module: Module) -> list[tt.Load]:
    """The loads before the first reduction, that fill the registers, if another program's addresses can be known."""
    reduction = next(iter(kernel.find(tt.Combining)), None)
    if reduction is None or kernel.find(scf.For, scf.While, ttng.Prefetch, *DOTS):
        return []
    loads = [op for op in reduction.block if isinstance(op, tt.Load) and op.is_before(reduction) and op.ptr.type.shape]
    if not (loads := [load for load in loads if load.result.type.size >= _MIN_ELEMENTS]):
        return []
    if any(store.value.type.size >= _MIN_ELEMENTS for store in kernel.find(tt.Store)):
        return []  # Its stores keep memory busy while the next program starts.
    axis = AxisAnalysis(module)
    return [load for load in loads if max(axis[load.ptr].contiguity) >= _MIN_RUN and _follows_from_id(load)]


def _address_of(load: tt.Load) -> list[Value]:
    return [load.ptr, load.mask] if load.mask else [load.ptr]


def _is_id(op: Op | None) -> bool:
    return isinstance(op, tt.GetProgramId) and op.axis == "x"


def _follows_from_id(load: tt.Load) -> bool:
    ops = [value.op for value in makers(_address_of(load)) if value.op]
    is_computed = all(can_speculate(op) and not op.regions for op in ops)
    return is_computed and any(_is_id(value.op) for value in makers([load.ptr]))


def _prefetch(loads: list[tt.Load]) -> None:
    b, kernel = Builder.after(loads[-1]), loads[0].enclosing(tt.Func)
    assert kernel is not None
    distance = arith.constant(b, max(1, _BYTES_AHEAD // bytes_loaded(loads)))
    own = b(tt.GetProgramId, axis="x")
    exists = b(arith.CmpI, own, b(arith.SubI, b(tt.GetNumPrograms, axis="x"), distance), predicate="slt")
    later = b(arith.AddI, own, distance)
    needed = {value.op for load in loads for value in makers(_address_of(load))}
    copies: ValueMap = {}
    for op in [op for op in kernel.walk() if op in needed]:
        if _is_id(op):
            copies[op.result] = later
        elif not copies.keys().isdisjoint(op.operands):
            b.clone(op, copies)
    for load in loads:
        mask = b(tt.Splat, exists, type=load.ptr.type.with_element(i1))
        mask = b(arith.AndI, mask, copies.get(load.mask, load.mask)) if load.mask else mask
        b.create(ttng.Prefetch, copies[load.ptr], mask)
