"""An A whose rows are gathered, as a convolution's pixels or an expert's tokens are, is not copied.

A table has the address of each row in each step. A row that is masked off gets that of a row of zeros, and only one
that is partly masked, or whose offsets wrap, is copied.
"""

from tt_opt.analysis.integers.affine import QUOTIENTS
from tt_opt.analysis.integers.nests import Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, tt, ttc
from tt_opt.ir.core import Value
from tt_opt.passes.cpu.scalars import Int, Scalars, needed_ops

_MIN_ROW_LENGTH = 32


def pads_with_zeros(load: tt.Load) -> bool:
    return not load.other or arith.constant_value(load.other) == 0


def gathers_rows(dot: ttc.Dot, load: tt.Load) -> bool:
    """Whether the load, which gives A, takes contiguous rows from places that no stride describes."""
    block, sources = dot.a.block, dependences(dot.a.block)
    _, row, column = block.args
    steps = [op for op in needed_ops(block, [load.ptr]) if isinstance(op, (tt.Load, *QUOTIENTS))]
    is_gathered = any(row in sources[op.result] for op in steps)
    is_contiguous = local_strides(block, column).get(load.ptr) == 1
    is_contiguous &= not any(column in sources[op.result] for op in steps)
    return is_gathered and is_contiguous and pads_with_zeros(load) and dot.shape[2] >= _MIN_ROW_LENGTH


def row_addresses(b: Scalars, dot: ttc.Dot, load: tt.Load, first: Int, count: Int, most: int) -> Value:
    """A table of steps by rows, for `count` steps from `first` on. There are at `most` so many."""
    (m, _, k), block, element = dot.shape, dot.a.block, load.result.type
    table, zeros, copies = b.alloc(load.ptr.type, most * m), b.alloc(element, k), b.alloc(element, most * m * k)
    body = b.nest([k], independent=True)
    body.store(body.offset(zeros, body.args[0]), body.value(0, element))
    rows = b.loop(0, m)
    b = rows.loop(0, count)
    place, index = b.dot((b.args[0], rows.args[0]), (m, 1)), [b.value(b.add(first, b.args[0])), rows.args[0]]
    linear = Linearizer(b, block, {block.args[2]: k}, fixed=dict(zip(block.args, index)))
    parts = conjuncts(load.mask) if load.mask else []
    is_there = b.all([linear.invariant(part) for part in parts if part not in linear.varying])
    form = linear.form(load.ptr)
    is_whole = b.all([linear.holds([form]), b.compare("eq", form.strides[0], 1)]) if form else False
    is_whole = b.all([is_whole, *(linear.is_true(part) for part in parts if part in linear.varying)])
    b.store(b.offset(table, place), b.value(b.select(is_there, form.start if form else zeros, zeros)))
    rarely = b.when(b.all([is_there, b.compare("eq", is_whole, False)]))
    copy = rarely.offset(copies, rarely.mul(place, k))
    rarely.store(rarely.offset(table, place), copy)
    body = rarely.nest([k], independent=True, cold=True)
    body.store(body.offset(copy, body.args[0]), body.apply(dot.a, [*index, body.args[0]])[0])
    return table
