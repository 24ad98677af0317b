"""Bringing a dot's operand into LDS with K innermost, when it lies the other way in memory.

These chips have no transposing read, so every warp would read its operand one narrow element at a time. Instead each
thread loads a small rectangle by rows and writes it by columns, once for the whole workgroup.
"""

from tt_opt.dialects import tt, ttg
from tt_opt.dialects.encodings import Blocked, SharedLinear
from tt_opt.ir import Builder
from tt_opt.ir.types import Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import log2, powers_of_two
from tt_opt.passes.gpu.accesses import VECTOR_BYTES
from tt_opt.passes.gpu.blocked import blocked_layout, threads_of
from tt_opt.passes.gpu.conversions import relayout, unconverted
from tt_opt.passes.gpu.dots import loads_behind
from tt_opt.passes.gpu.shared_layouts import BANK_ROW_BYTES, in_shared_memory


def transpose_on_the_way(dot: tt.Dot, index: int) -> None:
    operand = dot.operands[index]
    source, k_dim = unconverted(operand), operand.type.rank - 1 - index
    loads = [(value, order) for value, order in loads_behind(source) if value.type.size == source.type.size]
    if operand.type.element.bits > 16 or not loads or loads[0][1][0] == k_dim:
        return
    for value, order in loads:
        if isinstance(value.op, tt.Load) and isinstance(value.type.encoding, Blocked):
            _load_rectangles(value.op, value.type.encoding, value.type.encoding.order[order.index(k_dim)])
    b, source = Builder.before(dot), unconverted(operand)
    if isinstance(source.op, tt.Trans):
        order, untransposed = source.op.order, unconverted(source.op.src)
        encoding = _k_major(untransposed.type, order[k_dim])
        buffer = in_shared_memory(untransposed, encoding)
        turned = encoding.replace(offset=tuple(tuple(base[dim] for dim in order) for base in encoding.offset))
        buffer = b(
            ttg.MemDescTrans, buffer, order=order, type=buffer.type.replace(shape=source.type.shape, encoding=turned)
        )
    else:
        buffer = in_shared_memory(source, _k_major(source.type, k_dim))
    dot.remark(f"{'AB'[index]} is not contiguous along K, so it is transposed in registers on its way to LDS")
    dot.set_operand(index, b(ttg.LocalLoad, buffer, type=operand.type))


def _load_rectangles(load: tt.Load, old: Blocked, k_dim: int) -> None:
    """The rectangle that takes the fewest instructions, counting a load from memory twice."""
    type, inner = load.result.type, old.order[0]
    threads = threads_of(type)
    elements = max(1, type.size // threads.count)
    deepest = min(VECTOR_BYTES // type.element_bytes, type.shape[k_dim])
    choices = [
        (run, min(elements // run, deepest)) for run in powers_of_two(1, 2 * min(old.size_per_thread[inner], elements))
    ]
    sizes = [1] * type.rank
    sizes[inner], sizes[k_dim] = min(choices, key=lambda sides: 2 / sides[0] + 1 / sides[1])
    relayout(load, blocked_layout(type.shape, sizes, old.order, threads))


def _k_major(type: Type, k_dim: int) -> SharedLinear:
    """The banks hold eight 16-byte slots. Any three neighbouring bits of a row's number choose among all of them:
    the lanes of a read are in neighbouring rows, and those of a write a rectangle's width apart.
    """
    whole = LinearLayout(type.shape)
    dims = [k_dim, *(dim for dim in reversed(range(type.rank)) if dim != k_dim)]
    steps = [step for dim in dims for step in whole.steps_along(dim)]
    first_slot, first_line = (log2(size // type.element_bytes) for size in (VECTOR_BYTES, BANK_ROW_BYTES))
    first_row, slots = log2(type.shape[k_dim]), steps[first_slot:first_line]
    for at in range(max(first_row, first_line), len(steps)):
        steps[at] ^= slots[(at - max(first_row, first_line)) % len(slots)]
    return SharedLinear(tuple(map(whole.coords, steps)), (), VECTOR_BYTES)
