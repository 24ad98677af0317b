"""Cutting a row where `i % n` wraps, as it does in kernels that see a tensor as flat, such as torch.compile's.

    ttc.nest [256] { ^(%i): tt.load %p + %i % 49 }   =>   while %start < 256:
                                                            %r = %start % 49;  %length = min(49 - %r, 256 - %start)
                                                            ttc.nest [256] { ^(%i): tt.load %p + %r + %i, %i < %length }
                                                            %start += %length

Between two cuts every quotient is one number and every remainder counts up, so addresses are linear again. A loop runs
the nest once for each segment, with the accesses beyond the segment's end masked off.

Only a nest whose iterations are independent is cut, so its segments may run one after another. A segment also ends
before a number would overflow, and has one element where a dividend is negative.
"""

from functools import reduce
from math import prod

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.affine import DIVISIONS
from tt_opt.analysis.integers.strides import coefficients
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import i32, i64
from tt_opt.passes.cpu.combiners import identity_of, needs_tree
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, needed_ops
from tt_opt.passes.cpu.work import record_work
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MIN_SEGMENT_LENGTH = 8
_MIN_ROW_LENGTH = 64
_MAX_SLOPE = 1 << 16
_SMALL_POWERS = (8, 16, 32)  # The vectoriser sees the pattern that these divisors make in its lanes.
_MAX_TILE_ROW_LENGTH = 256  # In a tile, `% n` with an unknown n keeps the offsets in range, and rarely wraps.


@register_pass("cut-at-wraps", target="cpu", aliases=("triton-cpu-cut-at-wraps",))
def run(module: Module, options: Options) -> None:
    """Cut rows where `i % n` wraps, so that the addresses in each part are linear."""
    target = target_of(module, options)
    for function in module.functions:
        for nest in function.find(ttc.Nest):
            if _may_be_cut(nest) and _Row(nest).is_worth_cutting():
                record_work(function, target.lanes)  # It cannot be told from the loop over segments.
                nest.remark("rows are cut where a remainder wraps, so that the addresses in each part are linear")
                for total in filter(needs_tree, nest.find(ttc.Accumulate)):
                    _sum_afterwards(nest, total)
                _Row(nest).cut()
    erase_dead_ops(module)


def _may_be_cut(nest: ttc.Nest) -> bool:
    if not nest.independent or nest.cold or not nest.shape or nest.shape[-1] < _MIN_ROW_LENGTH:
        return False
    return not nest.find(ttc.Split) and all(
        op.along is nest.indices[-1] and not op.is_scan and identity_of(op.region) is not None
        for op in nest.find(ttc.Accumulate)
    )


def _sum_afterwards(nest: ttc.Nest, op: ttc.Accumulate) -> None:
    """The segments' totals would form a chain. So the terms go to a buffer, whose whole rows are summed in a tree."""
    (term,), inside = op.values, Scalars.ahead_of(op)
    buffer = Scalars.ahead_of(nest).alloc(term.type, prod(nest.shape))
    inside.store(inside.cell(buffer, nest.indices, nest.shape), term)
    body = Scalars.behind(nest).located_at(op).nest(nest.shape, arranged=True, independent=True)
    cells = body.inline(nest.body, dict(zip(nest.indices, body.args)), op.cells)
    body.copy(op, [body.load(body.cell(buffer, body.args, nest.shape)), *cells, body.args[-1]])
    op.erase()


class _Row:
    def __init__(self, nest: ttc.Nest) -> None:
        self.nest, self.length = nest, nest.shape[-1]
        # Of what varies within a segment: the step, in wrapping arithmetic, or None if there is no constant one.
        self.slopes: dict[Value, int | None] = {nest.indices[-1]: 1}
        self.cuts: dict[Op, int] = {}  # The ops that end a segment, with the slope of their first operand.
        self.periodic: set[Value] = set()
        accesses = [op for op in nest.body if isinstance(op, tt.Load | tt.Store)]
        in_addresses = set(needed_ops(nest.body, [x for op in accesses for x in op.operands if x.type.is_pointer]))
        for op in nest.body:
            if op.results and any(value in self.slopes for value in op.operands):
                if isinstance(op, DIVISIONS) or not self.periodic.isdisjoint(op.operands):
                    self.periodic.add(op.result)
                if (slope := self._slope(op, op in in_addresses)) != 0:
                    self.slopes[op.result] = slope

    def _slope(self, op: Op, is_in_address: bool) -> int | None:
        x, y = (self.slopes.get(value, 0) for value in (op.operands[0], op.operands[-1]))
        if x is None or y is None or op.regions or any(value.type not in (i32, i64) for value in op.operands):
            return None
        factors = coefficients(op, folded(op.operands[0]), folded(op.operands[-1]))
        if factors and isinstance(op, arith.AddI | arith.SubI | arith.MulI):
            return factors[0] * x + factors[1] * y
        divides = isinstance(op, DIVISIONS) and is_in_address
        compares = isinstance(op, arith.CmpI) and op.predicate in ("slt", "sge") and self._leaves_long_parts(op)
        if not 0 < x < _MAX_SLOPE or not (isinstance(op, arith.ExtSI) or (y == 0 and (divides or compares))):
            return None
        self.cuts[op] = x
        return x if isinstance(op, arith.RemSI | arith.RemUI | arith.ExtSI) else 0

    def _leaves_long_parts(self, op: arith.CmpI) -> bool:
        """A bound on the flat index is passed once; one on a remainder, as in a concatenation, in each period."""
        if op.lhs not in self.periodic:
            return True
        remainder = (op.lhs.op.src if isinstance(op.lhs.op, arith.ExtSI) else op.lhs).defined_by(arith.RemSI)
        period, bound = folded(remainder.rhs) if remainder else None, folded(op.rhs)
        if not isinstance(period, int) or not isinstance(bound, int):
            return False
        return not 0 < min(bound, period - bound) < _MIN_SEGMENT_LENGTH

    def _divisors(self) -> list[tuple[Value, int]]:
        return [(op.operands[1], slope) for op, slope in self.cuts.items() if isinstance(op, DIVISIONS)]

    def is_worth_cutting(self) -> bool:
        periods = [number // slope for n, slope in self._divisors() if isinstance(number := folded(n), int)]
        if any(period < _MIN_SEGMENT_LENGTH or period in _SMALL_POWERS for period in periods):
            return False
        return bool(periods or (self._divisors() and (len(self.nest.shape) == 1 or self.length > _MAX_TILE_ROW_LENGTH)))

    def cut(self) -> None:
        nest, b = self.nest, Scalars.ahead_of(self.nest)
        tests = [
            b.compare("sge", n, _MIN_SEGMENT_LENGTH * step) for n, step in self._divisors() if not nest.contains(n)
        ]
        if isinstance(are_long := b.all(tests), Value):
            b, short = b.branch(are_long)
            short.clone(nest).cold = True
        b, outer = b.loops(nest.shape[:-1])
        test, segment = b.loop_while([b.value(0)], [i32])
        test.create(scf.Condition, test.value(test.compare("slt", test.args[0], self.length)), test.args)
        (start,) = segment.args
        first: ValueMap = dict(zip(nest.indices, map(segment.value, [*outer, start])))
        fixed = [value for op in nest.body for value in op.results if op in self.cuts or value not in self.slopes]
        segment.inline(nest.body, first, fixed)
        rooms = [_room(segment, op, slope, first) for op, slope in self.cuts.items()]
        room = reduce(segment.min, rooms, segment.resize(segment.sub(self.length - 1, start), i64))
        length = segment.add(segment.resize(room, i32), 1)
        parts = {op: segment.alloc(op.result.type, 1) for op in nest.find(ttc.Accumulate)}
        self._copy(segment, first, length, parts)
        for op, part in parts.items():
            cell, later = first.get(op.cells[0], op.cells[0]), segment.load(part)
            following, opening = segment.branch(segment.compare("ne", start, 0))
            following.store(cell, following.apply(op.region, [following.load(cell), later])[0])
            opening.store(cell, later)
        segment.finish([segment.value(segment.add(start, length))])
        nest.erase()

    def _copy(self, b: Scalars, first: ValueMap, length: Int, parts: dict[ttc.Accumulate, Value]) -> None:
        """The nest for one segment. `first` gives the values at its start, and `parts` the cells for its totals."""
        body = b.nest([self.length])
        body.op.attrs = self.nest.attrs | body.op.attrs | {markers.IN_SEGMENTS: UNIT}
        (step,), mapping = body.args, dict(first)
        is_inside = body.compare("slt", step, length)
        for value, slope in self.slopes.items():
            if slope and (value.op is None or value.op in self.cuts):
                mapping[value] = body.value(body.add(first[value], body.mul(body.resize(step, value.type), slope)))
        for op in self.nest.body.without_terminator():
            if op.results and (op in self.cuts or op.result not in self.slopes):
                continue
            operands = [mapping.get(value, value) for value in op.operands]
            if isinstance(op, ttc.Accumulate):
                neutral = identity_of(op.region)
                assert neutral is not None
                term = body.select(is_inside, operands[0], body.value(neutral, op.result.type))
                operands = [body.value(term), parts[op], step]
            mapping.update(zip(op.results, body.copy(op, operands)))
            if isinstance(op, tt.Load | tt.Store) and isinstance(access := body.block.terminator.prev, type(op)):
                inside = Scalars.ahead_of(access)
                access.mask = inside.value(inside.all([is_inside, access.mask or True]))


def _room(b: Scalars, op: Op, slope: int, first: ValueMap) -> Int:
    """For how many steps after the segment's first the op surely neither wraps nor changes its answer."""
    x, n = (first.get(value, value) for value in (op.operands[0], op.operands[-1]))
    wide_x, wide_n = b.resize(x, i64), b.resize(n, i64)
    distance = b.sub((1 << x.type.bits - 1) - 1, wide_x)  # Of two i64, a difference may wrap to below zero.
    if isinstance(op, arith.CmpI):
        distance = b.select(b.compare("slt", x, n), b.sub(b.sub(wide_n, 1), wide_x), distance, i64)
    elif isinstance(op, DIVISIONS):
        rest = b.min(distance, b.sub(b.sub(wide_n, 1), b.resize(b.emit(arith.RemSI, x, n), i64)))
        distance = b.select(b.all([b.compare("sge", x, 0), b.compare("sgt", n, 0)]), rest, 0, i64)
    return b.div(b.max(distance, 0), slope)
