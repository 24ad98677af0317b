"""A loop that only adds to a tile runs row by row, and for each row takes eight iterations at a time.

    scf.for %k                                   if no mask cuts the first %n iterations, a multiple of 8:
      ttc.nest [64, 64] { ^(%i, %j):                 for %i:  for each 8 of them:
        %terms[%i, %j] += %w[%k + %i, %j] }   =>       ttc.nest [8, 64] { ^(%k, %j): %terms[%i, %j] += %w[%k + %i, %j] }
                                                 scf.for %k, for the iterations that are left

So an element of the tile is loaded and stored once for eight terms. It still gets them in the same order. This is legal
if each element has its own place in whatever the loop writes, and if the values that it carries have a closed form.
"""

from tt_opt.dialects import scf, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Value
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import i32, i64
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.bands import keeps_rows_apart
from tt_opt.passes.cpu.canonicalize import advanced, increment_of
from tt_opt.passes.cpu.dot_operands import is_last_step_whole
from tt_opt.passes.cpu.interiors import assume_interior
from tt_opt.passes.cpu.row_streams import STREAMS
from tt_opt.passes.cpu.scalars import Int, Scalars

_MAX_ITERATIONS = (1 << 30) + 1  # No multiple of 8, so that a longer loop does not pass for finished.


def iterations_as_rows(loop: scf.For, nest: ttc.Nest, copies: dict[Value, Value]) -> ttc.Nest | None:
    """The new nest, whose rows must run in order. `copies` gets its value for each one of the old nest."""
    increments = [increment for carried in loop.carried if (increment := increment_of(loop, carried))]
    if len(increments) < len(loop.carried) or not _only_updates_a_tile(loop, nest):
        return None
    b, (rows, columns) = Scalars.ahead_of(loop), nest.shape

    def state(b: Scalars, iteration: Int) -> list[Value]:
        carried = [advanced(b, b.value(iteration), *pair) for pair in zip(loop.inits, increments)]
        return [b.value(b.add(loop.lower, b.mul(iteration, loop.step))), *carried]

    lower, upper, step = (b.resize(bound, i64) for bound in loop.operands[:3])
    count = b.resize(b.min(b.quotient(b.add(b.sub(upper, lower), b.sub(step, 1)), step), _MAX_ITERATIONS), i32)
    long, short = b.branch(b.compare("sge", count, STREAMS), [i32])
    cube = long.nest([STREAMS, rows, columns])
    copies.update(zip([*loop.body.args, *nest.indices], [*state(cube, cube.args[0]), *cube.args[1:]]))
    cube.inline(loop.body, copies, nest.free_values())
    for op in nest.body.without_terminator():
        cube.clone(op, copies)
    ahead = Scalars.ahead_of(cube.op)
    is_whole = is_last_step_whole(ahead, cube.block, 1, rows, count)
    most = ahead.bit_and(ahead.sub(count, ahead.select(is_whole, 0, 1)), -STREAMS)
    extents = dict(zip(cube.args, (ahead.max(most, 1), rows, columns)))
    inside, outside = long.branch(assume_interior(ahead, cube.block, extents, cube.args[2]), [i32])
    each_row = inside.loop(0, rows)
    each = each_row.loop(0, most, STREAMS)
    each.op.attrs[markers.MAY_LAST] = UNIT
    body = each.nest([STREAMS, columns])
    assert isinstance(cube.op, ttc.Nest)
    result = body.adopt(cube.op, [body.add(each.args[0], body.args[0]), each_row.args[0], body.args[1]])
    cube.op.erase()
    for side in (short, outside):
        side.finish([side.value(0)])
    (done,) = long.finish(inside.finish([inside.value(most)]))
    index, *loop.inits = state(b, done)
    # After the last iteration the index may not fit its type.
    loop.lower = b.value(b.select(b.compare("slt", done, count), index, loop.upper))
    nest.remark(f"each row of the tile takes the terms of {STREAMS} iterations at a time")
    return result


def _only_updates_a_tile(loop: scf.For, nest: ttc.Nest) -> bool:
    others = [op for op in loop.body.without_terminator() if op is not nest]
    if loop.induction.type is not i32 or loop.is_unsigned or nest.find(ttc.Accumulate):
        return False
    return all(op.traits & PURE and not op.regions for op in others) and keeps_rows_apart(nest, buffers.writes(nest))
