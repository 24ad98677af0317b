"""Long dots by FMA as loops over K. Written out, they overflow the instruction cache and take seconds to assemble.

    %x = ttg.local_load %a
    %y = ttg.local_load %b       =>     %d = ttg.local_dot %a, %b, %c {depth = 8}
    %d = tt.dot %x, %y, %c

Nothing between the loads and the dot writes, so the buffers still hold the operands. An A that another dot has left in
registers stays there: they have no index that a loop could step, but the lanes that share its rows have. A dot
promises no order for its sum.
"""

from tt_opt.analysis.conversion import SHARED, conversion_kind
from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.operand_layouts import lanes_along_k, uses_matrix_unit
from tt_opt.dialects import arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE, PURE, VIEW
from tt_opt.passes.legalize.fp8 import is_fp8
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MAX_IN_FUNCTION = 2048  # FMAs of a thread. They are 32 KiB of code.
_IN_ITERATION = 256
_LEAST_DEPTH = 4  # A vector of f32.


@register_pass("roll-dots", target="gpu")
def run(module: Module, options: Options) -> None:
    """Make a loop over K of each long dot by FMA."""
    for function in module.definitions if module.num_ctas == 1 else []:
        dots = [dot for dot in function.find(tt.Dot) if not uses_matrix_unit(dot) and not is_fp8(dot.a.type)]
        if sum(_sums(dot) * dot.a.type.shape[-1] for dot in dots) > _MAX_IN_FUNCTION:
            for dot in dots:
                _roll(dot)
            erase_dead_ops(function)


def _roll(dot: tt.Dot) -> None:
    a, b = _buffer_of(dot, 0), _buffer_of(dot, 1)
    whole, depth = dot.a.type.shape[-1], max(_LEAST_DEPTH, _IN_ITERATION // _sums(dot))
    if not b or depth >= whole:
        return
    if not a:
        a = _before_widening(dot.a)
        depth = whole >> len(lanes_along_k(dot, layout_of(a.type)))
    if depth < whole:
        dot.remark(f"this dot is a loop that takes {depth} of K at a time")
        dot.replace_with(Builder.before(dot)(ttg.LocalDot, a, b, dot.c, depth=depth))


def _sums(dot: tt.Dot) -> int:
    """Of each thread."""
    return 1 << len(layout_of(dot.result.type).register)


def _before_widening(value: Value) -> Value:
    """The dot widens its operands itself, except from fp8 and from single bits."""
    while isinstance(op := value.op, ttg.ConvertLayout | arith.ExtF | arith.ExtSI):
        if is_fp8(op.src.type) or op.src.type.element.bits < 8:
            break
        value = op.src
    return value


def _buffer_of(dot: tt.Dot, index: int) -> Value | None:
    """If the operand is read just before the dot. Nothing between them may need shared memory, which could be full."""
    load = _before_widening(dot.operands[index]).defined_by(ttg.LocalLoad)
    for op in dot.preceding() if load else []:
        if op is load:
            return load.src
        stays_in_warp = isinstance(op, ttg.ConvertLayout) and conversion_kind(op.src.type, op.result.type) != SHARED
        if not (
            isinstance(op, ttg.LocalLoad) or stays_in_warp or op.traits & PURE and op.traits & (ELEMENTWISE | VIEW)
        ):
            break
    return None
