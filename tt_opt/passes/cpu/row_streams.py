"""Reading a matrix about eight rows of memory at a time, which the hardware prefetches best."""

from collections.abc import Sequence

from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Value
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.cpu.dot_operands import add_and_multiply
from tt_opt.passes.cpu.lanes import joined, shuffle
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, needed_ops
from tt_opt.targets.cpu import CACHE_LINE_BYTES

STREAMS = 8
_LAG_LINES = 2


def address(b: Scalars, load: tt.Load, *index: Int) -> Value:
    """What the load reads at an index of its nest or operand."""
    return b.inline(load.block, dict(zip(load.block.args, map(b.value, index))), [load.ptr])[0]


def is_packed(load: tt.Load) -> bool:
    """Whether neighbouring weights, along one of the last two indices, come from one word."""
    return any(local_strides(load.block, index).get(load.ptr, 0) == 0 for index in load.block.args[-2:])


def may_look_ahead(load: tt.Load) -> bool:
    """An address beyond the tile may only be computed if that takes no load."""
    return not any(isinstance(op, tt.Load) for op in needed_ops(load.block, [load.ptr]))


def needs_prefetching(load: tt.Load) -> bool:
    """Narrow numbers take too long to unpack for the hardware to look far enough ahead. Others lose by it."""
    type = load.result.type
    return may_look_ahead(load) and (type.bits < 32 or type.is_int)


def prefetch(b: Scalars, start: Value, stream: Int, elements: int) -> None:
    """Part of one of the next rows. Each lags behind the one before, or all would share a set of the cache."""
    line = CACHE_LINE_BYTES // pointee(start.type).element_bytes
    start = b.offset(start, b.mul(b.resize(stream, i64), -_LAG_LINES * line))
    for offset in range(0, elements, line):
        b.create(ttc.Prefetch, b.offset(start, offset - _LAG_LINES * line), level=1)


def rolled_loop(b: Scalars, counts: range, inits: Sequence[Value] = ()) -> Body:
    """Unrolled, its prefetches would come in bursts, and its addresses would not fit the registers."""
    body = b.loop(counts.start, counts.stop, counts.step, inits)
    body.op.attrs[markers.ROLLED] = UNIT
    return body


def sum_lanes(b: Scalars, vectors: list[Value]) -> Value:
    """A lane for each vector, with the sum of that vector's lanes. Neighbours are added first."""
    (add, _), lanes, run = add_and_multiply(vectors[0].type), vectors[0].type.size, 1
    if min(lanes, len(vectors)) >= 4:  # Shuffles within four lanes are the cheapest, and leave four sums side by side.
        picks = [start + x for start in range(0, lanes, 4) for x in (0, 2, lanes, lanes + 2)]
        for _ in range(2):
            pairs = zip(vectors[::2], vectors[1::2])
            vectors = [b(add, *(shuffle(b, [x + odd for x in picks], *pair) for odd in (0, 1))) for pair in pairs]
        run = 4
    total = joined(b, vectors)
    while total.type.size > len(vectors) * run:
        picks = [x for x in range(total.type.size) if x // run % 2 == 0]
        total = b(add, *(shuffle(b, [x + odd for x in picks], total) for odd in (0, run)))
    return total
