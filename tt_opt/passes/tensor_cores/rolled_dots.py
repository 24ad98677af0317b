"""Long dots by FMA as loops over K. Written out, they overflow the instruction cache and take seconds to assemble.

    %x = ttg.local_load %a
    %y = ttg.local_load %b       =>     %d = ttg.local_dot %a, %b, %c {depth = 8}
    %d = tt.dot %x, %y, %c

Nothing between the loads and the dot writes, so the buffers still hold the operands. The products are added in the same
order. Registers have no index that a loop could step, so an operand that is in them first gets a buffer of its own.
"""

from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.operand_layouts import uses_matrix_unit
from tt_opt.dialects import arith, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE, PURE, VIEW
from tt_opt.passes.layouts.shared_layouts import in_shared_memory, shared_layout_for
from tt_opt.passes.legalize.fp8 import is_fp8
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MAX_IN_FUNCTION = 2048  # FMAs of a thread. They are 32 KiB of code.
_IN_ITERATION = 256
_LEAST_DEPTH = 4  # A vector of f32.


@register_pass("buffer-long-dots", target="gpu")
def buffer_operands(module: Module, options: Options) -> None:
    """Pass the operands of long dots by FMA through shared memory, for --roll-dots."""
    unbuffered = [(dot, index) for dot in _long_dots(module) for index in (0, 1) if not _buffer_of(dot, index)]
    for dot, index in unbuffered:
        b, wide = Builder.before(dot), dot.operands[index].type
        source = _before_widening(dot.operands[index])
        narrow = wide.with_element(source.type.element)
        operand = b(ttg.LocalLoad, in_shared_memory(source, shared_layout_for(source.type, narrow)), type=narrow)
        widening = arith.ExtSI if wide.element.is_int else arith.ExtF
        dot.set_operand(index, operand if narrow is wide else b(widening, operand, type=wide))
    if unbuffered:
        erase_dead_ops(module)


@register_pass("roll-dots", target="gpu")
def run(module: Module, options: Options) -> None:
    """Make a loop over K of each long dot by FMA whose operands are in shared memory."""
    dots = [dot for dot in _long_dots(module) if _buffer_of(dot, 0) and _buffer_of(dot, 1)]
    for dot in dots:
        dot.remark(f"this dot is a loop that takes {_depth(dot)} of K at a time")
        buffers = _buffer_of(dot, 0), _buffer_of(dot, 1)
        dot.replace_with(Builder.before(dot)(ttg.LocalDot, *buffers, dot.c, depth=_depth(dot)))
    if dots:
        erase_dead_ops(module)


def _long_dots(module: Module) -> list[tt.Dot]:
    found = []
    for function in module.definitions if module.num_ctas == 1 else []:
        dots = [dot for dot in function.find(tt.Dot) if not uses_matrix_unit(dot) and not is_fp8(dot.a.type)]
        if sum(_sums(dot) * dot.a.type.shape[-1] for dot in dots) > _MAX_IN_FUNCTION:
            found += [dot for dot in dots if _depth(dot) < dot.a.type.shape[-1]]
    return found


def _sums(dot: tt.Dot) -> int:
    """Of each thread."""
    return 1 << len(layout_of(dot.result.type).register)


def _depth(dot: tt.Dot) -> int:
    return max(_LEAST_DEPTH, _IN_ITERATION // _sums(dot))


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
        if not (isinstance(op, ttg.LocalLoad) or (op.traits & PURE and op.traits & (ELEMENTWISE | VIEW))):
            break
    return None
