"""`--transpose-dots`: compute (Bᵀ Aᵀ)ᵀ where only that suits `wgmma`.

    %d = tt.dot %a, %b, %c     =>     %d = tt.trans (tt.dot (tt.trans %b), (tt.trans %a), (tt.trans %c))

Each element is the sum of the same products as before.

`wgmma` reads 8-bit and 32-bit operands from shared memory only if they are contiguous along K, and only its first
operand may come from registers. A row-major B would have to be transposed on its way into shared memory, in every
iteration. As the first operand it is copied there as it is, asynchronously, and transposed by the read into registers.
Likewise a B that is dequantised in every iteration need not go back to shared memory. And `wgmma` wants 64 rows but
only 8 columns, so a product of few rows can use it, and with it TMA and a producer warp, only as its transpose.
"""

from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.dialects.encodings import DotOperand
from tt_opt.ir import Builder, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.layouts.conversions import convert, sole_source, unconverted
from tt_opt.passes.layouts.dots import (
    Loaded,
    behind_views,
    can_transpose,
    chains,
    is_decoded,
    is_unassigned,
    memory_order,
    packed_source,
    share_of,
)
from tt_opt.passes.layouts.propagation import transposed
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.accelerate_matmul import FP8, MMA_TILE, WGMMA_ROWS, tensor_core_obstacle, wgmma_obstacle
from tt_opt.targets.options import Options

_SWAP = (1, 0)


@register_pass("transpose-dots", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Swap a dot's operands where wgmma could not take so few rows, or B as it lies in memory or is decoded."""
    target = target_of(module, options)
    dots = [dot for dot in module.find(tt.Dot) if target.has_wgmma and is_unassigned(dot)]
    reasons = {dot: reason for dot in dots if not tensor_core_obstacle(dot, target) and (reason := _gain(dot))}
    for dot, reason in reasons.items():
        dot.remark(f"computed transposed, so that {reason}")
        _transpose(dot)
    if reasons:
        erase_dead_ops(module)


def _gain(dot: tt.Dot) -> str | None:
    if dot.result.type.rank != 2 or not isinstance(behind_views(dot.a).op, Loaded) or chains([dot])[dot]:
        return None
    (rows, columns), warps = share_of(dot.result), module_of(dot).num_warps
    # With fewer columns, several warps would decode the same ones.
    has_room = columns >= MMA_TILE[0] * warps
    is_narrow = rows < WGMMA_ROWS
    if is_narrow and not (has_room and _is_narrow_product(dot)):
        return None
    if wgmma_obstacle(dot, transposed=True):
        # For `mma.sync` the other operand's neighbours along K then lie in the registers as they are read.
        return "whole words of weights cost no moves" if is_narrow and packed_source(dot.b, 0) else None
    if is_narrow:
        return "the weights are its rows, of which wgmma needs 64"
    if can_transpose(dot.a.type):
        gains = has_room and isinstance(dot.parent_op, scf.For) and is_decoded(dot.b)
    else:
        gains = memory_order(dot.a)[0] == memory_order(dot.b)[0] == 1
    return "the second operand reaches wgmma through registers" if gains else None


def _is_narrow_product(dot: tt.Dot) -> bool:
    """`wgmma` would add fp8 products less exactly than `mma.sync` does."""
    is_readable = can_transpose(dot.a.type) or memory_order(dot.a)[0] == 1
    is_streamed = isinstance(behind_views(dot.b).op, Loaded) or is_decoded(dot.b)
    return dot.a.type.element not in FP8 and is_readable and is_streamed and _summing_loop(dot) is not None


def _summing_loop(dot: tt.Dot) -> scf.For | None:
    """The loop that carries the dot's result round to its accumulator."""
    loop, start = dot.parent_op, sole_source(dot.c)
    if isinstance(loop, scf.For) and start in loop.carried and sole_source(loop.yielded[start.index - 1]) is dot.result:
        return loop
    return None


def _swapped(b: Builder, value: Value) -> Value:
    type = value.type
    assert type.encoding is not None
    return b(
        tt.Trans,
        value,
        order=_SWAP,
        type=type.with_shape(type.shape[::-1], transposed(type.encoding, type.shape, _SWAP)),
    )


def _transpose(dot: tt.Dot) -> None:
    """An accumulator that a loop carries is transposed before and after the loop, so that the dots still chain."""
    b, loop, start = Builder.before(dot), _summing_loop(dot), sole_source(dot.c)
    if loop is None or start is None:
        dot.replace_with(convert(b, _swapped(b, _product(dot, _swapped(b, dot.c))), dot.result.type.encoding))
        return
    index, before, after = start.index - 1, Builder.before(loop), Builder.after(loop)
    carried = loop.add_carried(_swapped(before, convert(before, loop.inits[index], dot.c.type.encoding)))
    loop.set_yielded(carried.index - 1, _product(dot, carried))
    result = loop.results[index]
    result.replace_uses(convert(after, _swapped(after, loop.results[-1]), result.type.encoding))
    loop.set_yielded(index, loop.inits[index])
    erase_dead_ops(loop)
    loop.remove_carried(index)


def _product(dot: tt.Dot, addend: Value) -> Value:
    b, parent, operands = Builder.before(dot), addend.type.encoding, []
    assert parent is not None
    for index, operand in enumerate(map(unconverted, (dot.b, dot.a))):
        source = operand.op
        flipped = source.src if isinstance(source, tt.Trans) and source.order == _SWAP else _swapped(b, operand)
        operands.append(convert(b, flipped, DotOperand(index, parent)))
    return b.rebuild(dot, [*operands, addend], [addend.type]).result
