"""Finding out, before a loop starts, whether different threads will access the same global memory in it.

A barrier in a loop that streams through memory makes all warps wait for the slowest in every iteration. So it is taken
only if it is needed:

    %overlap = not (end(x) <= start(y) or end(y) <= start(x) or x == y)
    scf.for … { scf.if %overlap { barrier };  load x;  scf.if %overlap { barrier };  store y }
"""

from collections.abc import Callable, Hashable
from functools import cached_property, partial, reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

from tt_opt.analysis.integers.conditions import Emitter, Span
from tt_opt.analysis.integers.polynomial import Poly, TripCount
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.ir.types import i1, i64
from tt_opt.passes.synchronization.footprints import Footprint, Sweep


class _Pair(NamedTuple):
    one: Sweep
    other: Sweep
    may_be_in_place: bool


def _motion(sweep: Sweep) -> Hashable:
    """All of a sweep but its start."""
    return sweep.form.base, sweep.form.strides, sweep.form.shape, sweep.element_bytes


class OverlapCheck:
    """For those pairs of a loop's accesses that `Footprint.is_left_to_check`."""

    def __init__(self, loop: scf.For, footprints: list[Footprint]) -> None:
        self._loop, self._footprints = loop, footprints
        self.across_parameters = footprints[0].across_parameters
        self._b = Builder.before(loop)
        self._numbers = Emitter(self._b)
        self._addresses: dict[Value | None, Poly] = {}

    @cached_property
    def may_overlap(self) -> Value:
        """Computed before the loop, when it is first asked for."""
        pairs: dict[tuple[Hashable, Hashable], list[_Pair]] = {}
        for one, other in combinations_with_replacement(self._footprints, 2):
            later = one.in_next_iteration(self._loop)
            if one.sweep and other.sweep and later and later.may_conflict(other) and one.is_left_to_check(other):
                pair = _Pair(one.sweep, other.sweep, one.moves_with(other))
                pairs.setdefault((_motion(pair.one), _motion(pair.other)), []).append(pair)
        sweeps = [sweep for alike in pairs.values() for pair in alike for sweep in (pair.one, pair.other)]
        # The sweeps describe the addresses only if no offset overflows.
        is_exact = self._numbers.holds(span for sweep in sweeps for span in sweep.form.spans)
        is_safe = self._all([is_exact, *map(self._are_harmless, pairs.values())])
        return self._b(arith.XOrI, is_safe, arith.constant(self._b, 1, i1))

    def _are_harmless(self, pairs: list[_Pair]) -> Value:
        """The copies of an access in an unrolled loop differ only in their starts, so one test serves them all."""
        ones, others = [pair.one for pair in pairs], [pair.other for pair in pairs]
        ways = [self._lie_below(ones, others), self._lie_below(others, ones)] if self.across_parameters else []
        if all(pair.may_be_in_place for pair in pairs):
            bases = [self._numbers.value(self._address(sweep)) for sweep in (ones[0], others[0])]
            ways.append(self._all([self._b(arith.CmpI, *bases, predicate="eq"), self._has_no_address_twice(ones[0])]))
        return reduce(partial(self._b, arith.OrI), ways)

    def _lie_below(self, low: list[Sweep], high: list[Sweep]) -> Value:
        gap, reach = Poly.of(-low[0].element_bytes), []
        for sign, sweep, start in ((-1, low[0], self._start(low, max)), (1, high[0], self._start(high, min))):
            gap += sign * (self._address(sweep) + start * sweep.element_bytes)
            reach += [(sign * sweep.element_bytes * stride, last) for stride, last in self._dimensions(sweep)]
        return self._numbers.holds([Span(gap, tuple(reach), 0, None)])

    def _start(self, sweeps: list[Sweep], pick: Callable[[list[int]], int]) -> Poly:
        """The least or the greatest."""
        starts = list(dict.fromkeys(sweep.form.start for sweep in sweeps))
        offsets = [offset for start in starts if (offset := (start - starts[0]).constant) is not None]
        if len(offsets) == len(starts):
            return starts[0] + pick(offsets)
        kind = arith.MinSI if pick is min else arith.MaxSI
        return Poly.of(reduce(partial(self._b, kind), map(self._numbers.value, starts)))

    def _has_no_address_twice(self, sweep: Sweep) -> Value:
        """Each dimension, that of the iterations too, must step over all whose strides are no larger."""
        b, numbers, dimensions = self._b, self._numbers, self._dimensions(sweep)
        strides = [b(arith.MaxSI, numbers.value(stride), numbers.value(-stride)) for stride, _ in dimensions]
        reaches = [b(arith.MulI, stride, numbers.value(last)) for stride, (_, last) in zip(strides, dimensions)]
        tests = []
        for index, stride in enumerate(strides):
            inside = zero = numbers.value(Poly.of(0))
            for other in (*range(index), *range(index + 1, len(strides))):
                is_smaller = b(arith.CmpI, strides[other], stride, predicate="sle")
                inside = b(arith.AddI, inside, b(arith.Select, is_smaller, reaches[other], zero))
            tests.append(b(arith.CmpI, stride, inside, predicate="sgt"))
        return self._all(tests)

    def _dimensions(self, sweep: Sweep) -> list[tuple[Poly, Poly]]:
        """The stride and the last index of each. A tile that stays where it is has none for the iterations."""
        step, *strides = sweep.form.strides
        tile = [(stride, Poly.of(size - 1)) for stride, size in zip(strides, sweep.form.shape[1:]) if size > 1]
        return [(step, Poly.of(TripCount(self._loop)) - 1), *tile] if step else tile

    def _address(self, sweep: Sweep) -> Poly:
        base = sweep.form.base
        if base not in self._addresses:
            self._addresses[base] = Poly.of(self._b(tt.PtrToInt, base, type=i64))
        return self._addresses[base]

    def _all(self, tests: list[Value]) -> Value:
        return reduce(partial(self._b, arith.AndI), tests) if tests else arith.constant(self._b, 1, i1)
