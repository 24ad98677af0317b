"""Two dots with the same left operand become one of twice the width, which reads that operand only once.

    load w[n] into slot;  load w[n'] into slot'          load both into the halves of one slot
    acc = dot(x, slot, acc)                        =>    both = dot(x, whole slot, both)
    acc' = dot(x, slot', acc')                           (after the loop) acc, acc' = the halves of `both`

Pairs of programs have such dots, and so have gated products. Each column is summed as before, in the same thread.
"""

from itertools import combinations

from tt_opt.analysis.registers import registers_of
from tt_opt.dialects import arith, scf, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvidiaMma
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import MemDescType
from tt_opt.passes.layouts.conversions import convert
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining.slices import ColumnSlices, buffer_slice, narrowed
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.warp_specialization.channels import lie_side_by_side
from tt_opt.passes.warp_specialization.occupancy import fits_at_launch
from tt_opt.passes.warp_specialization.warp_specialize import capture
from tt_opt.targets.options import Options

_MAX_COLUMNS = 256  # Of one `wgmma`.
_LEAST_ROW_BYTES = 128  # Of the left operand. Measured: with shorter rows, two dots are faster.


@register_pass("merge-dots", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Make one wide `wgmma` of two that share their left operand, and whose right ones a producer loads by TMA."""
    for special in module.find(ttg.WarpSpecialize):
        dots = [dot for op in special.default_region.block for dot in op.find(ttng.WarpGroupDot)]
        pair = next((pair for pair in combinations(dots, 2) if _can_merge(special, *pair)), None)
        if pair:
            pair[0].remark("this dot and the next with the same left operand are one instruction")
            _merge(special, *pair)
            erase_dead_values(special.parent_op or special)
            erase_dead_ops(special.parent_op or special)


def _slot_of(dot: ttng.WarpGroupDot) -> tuple[Op | None, int]:
    """The view that the right operand is, perhaps transposed, and its dimension that counts the columns."""
    turn = dot.b.defined_by(ttg.MemDescTrans)
    return (turn.src.op, 0) if turn else (dot.b.op, 1)


def _can_merge(special: ttg.WarpSpecialize, first: ttng.WarpGroupDot, second: ttng.WarpGroupDot) -> bool:
    loop, sums = first.parent_op, first.result.type
    if not lie_side_by_side(first, second) or not isinstance(loop, scf.For) or not isinstance(sums.encoding, NvidiaMma):
        return False
    (ours, _), (theirs, _) = _slot_of(first), _slot_of(second)
    if not (isinstance(ours, ttg.MemDescIndex) and isinstance(theirs, ttg.MemDescIndex)):
        return False
    starts = [loop.inits[loop.carried.index(dot.c)] for dot in (first, second)]
    is_whole = sums.encoding.instr_shape[1] == sums.shape[1] and sums.encoding.warps_per_cta[1] == 1
    return (
        ours.index is theirs.index
        and ours.src is not theirs.src
        and ours.src.type == theirs.src.type
        and all(_is_filled_by_tma(special, slot.src) for slot in (ours, theirs))
        and not any(isinstance(op, ttng.WaitBarrier | ttng.ArriveBarrier) for op in second.preceding(first))
        and arith.constant_value(starts[0]) == arith.constant_value(starts[1]) == 0
        and is_whole
        and first.a.type.shape[1] * first.a.type.element_bytes >= _LEAST_ROW_BYTES
        and 2 * sums.shape[1] <= _MAX_COLUMNS
        and fits_at_launch(special, 2 * registers_of(sums))
    )


def _names_of(special: ttg.WarpSpecialize, buffer: Value) -> list[Value]:
    """The partitions know a buffer as an argument."""
    place = special.captures.index(buffer)
    return [buffer, *(partition.block.args[place] for partition in special.partitions)]


def _slots_of(special: ttg.WarpSpecialize, buffer: Value) -> list[Op]:
    return [op for name in _names_of(special, buffer) for op in name.users if isinstance(op, ttg.MemDescIndex)]


def _is_filled_by_tma(special: ttg.WarpSpecialize, buffer: Value) -> bool:
    """And read only by dots. These take a part of a slot as they take a whole one."""
    if buffer not in special.captures:
        return False
    users = [user for slot in _slots_of(special, buffer) for user in slot.result.users]
    users += [user for op in users if isinstance(op, ttg.MemDescTrans) for user in op.result.users]
    return all(isinstance(op, ttng.AsyncTmaCopyGlobalToLocal | ttg.MemDescTrans | ttng.WarpGroupDot) for op in users)


def _merge(special: ttg.WarpSpecialize, first: ttng.WarpGroupDot, second: ttng.WarpGroupDot) -> None:
    loop, (slot, dim), narrow = first.parent_op, _slot_of(first), first.result.type
    assert isinstance(loop, scf.For) and isinstance(slot, ttg.MemDescIndex) and isinstance(narrow.encoding, NvidiaMma)
    index, columns = slot.index, narrow.shape[1]
    slots = _join_buffers(special, [buffer_of(dot.b) for dot in (first, second)], dim)

    b = Builder.before(second)
    right = b(ttg.MemDescIndex, slots, index)
    if dim == 0:
        right = b(ttg.MemDescTrans, right, order=(1, 0), type=_turned(right, first.b))
    rows, _, depth = narrow.encoding.instr_shape
    encoding = narrow.encoding.replace(instr_shape=(rows, 2 * columns, depth))
    wide = narrow.with_shape((narrow.shape[0], 2 * columns), encoding)
    sums = loop.add_carried(arith.constant(Builder.before(loop), 0, wide))
    loop.set_yielded(sums.index - 1, b.rebuild(first, [first.a, right, sums], [wide]).result)

    after = Builder.after(loop)
    halves = ColumnSlices(after, [], columns)
    for half, dot in enumerate((first, second)):
        result = loop.results[loop.carried.index(dot.c)]
        result.replace_uses(convert(after, halves.part(loop.results[-1], half), narrow.encoding))
        dot.replace_with(dot.c)


def _join_buffers(special: ttg.WarpSpecialize, buffers: list[Value], dim: int) -> Value:
    """One circular buffer, whose slots hold those of the two side by side along `dim`."""
    type, allocation = buffers[0].type, buffers[0].op
    assert allocation is not None
    size = type.shape[dim + 1]
    joined = Builder.after(allocation)(ttg.LocalAlloc, type=type.replace(shape=narrowed(type.shape, dim + 1, 2 * size)))
    Builder.after(special).create(ttg.LocalDealloc, joined)
    for half, buffer in enumerate(buffers):
        for slot in _slots_of(special, buffer):
            b = Builder.before(slot)
            part = buffer_slice(b, b(ttg.MemDescIndex, joined, slot.operands[1]), dim, half * size, size)
            slot.replace_with(part)
            for turn in [op for op in part.users if isinstance(op, ttg.MemDescTrans)]:
                turn.result.type = _turned(part, turn.result)
        _erase_buffer(special, buffer)
    capture(special)
    return joined


def _erase_buffer(special: ttg.WarpSpecialize, buffer: Value) -> None:
    for partition in special.partitions:
        partition.block.remove_arg(special.captures.index(buffer))
    special.captures = [value for value in special.captures if value is not buffer]
    for op in (*buffer.users, buffer.op):
        assert isinstance(op, ttg.LocalAlloc | ttg.LocalDealloc)
        op.erase()


def _turned(view: Value, like: Value) -> MemDescType:
    type = view.type
    assert isinstance(type, MemDescType)
    return type.replace(shape=type.shape[::-1], alloc_shape=type.alloc_shape[::-1], encoding=like.type.encoding)
