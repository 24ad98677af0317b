"""What each op makes of the runs in a tensor: where it counts up, and where it repeats a value.

What divides the start of a run follows from divisibility.py, and the bounds from bounds.py.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from tt_opt.analysis.integers import bounds as bounds_rules
from tt_opt.analysis.integers.bounds import Bounds, any_value, fitted
from tt_opt.analysis.integers.divisibility import of_binary, of_product, of_quotient, of_sum, power_dividing
from tt_opt.analysis.integers.ranges import Range
from tt_opt.analysis.integers.tensors import source_axes
from tt_opt.dialects import arith, tt, ttg
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.tables import entered_in
from tt_opt.ir.traits import ELEMENTWISE, PURE, SAME_TYPE
from tt_opt.ir.types import Type, pointee

Axis = tuple[int, int, int]  # Contiguity, divisibility and constancy along one dimension.


class AxisInfo(NamedTuple):
    """Powers of two, one for each dimension (a scalar has one dimension).

    Cut any line of the tensor along a dimension into runs of `contiguity` elements: each run counts up by one, from a
    multiple of `divisibility`. Cut it into runs of `constancy` instead: each holds one value. Pointers count up by one
    element, which is `unit` bytes, and their divisibility is in bytes.

    Counting up may wrap at 32 bits, also in a pointer or an i64 that was made from i32s, but never within an
    `aligned_run`. So only those may be accessed as vectors; longer runs say which way a tensor is best laid out.
    """

    contiguity: tuple[int, ...]
    divisibility: tuple[int, ...]
    constancy: tuple[int, ...]
    bounds: Bounds
    unit: int = 1

    @property
    def constant(self) -> int | None:
        """The integer that every element equals."""
        return self.bounds.low if self.bounds.low == self.bounds.high else None

    @property
    def axes(self) -> list[Axis]:
        return list(zip(self.contiguity, self.divisibility, self.constancy))

    def divisibility_every(self, run: int, dim: int) -> int:
        """What divides every `run`-th element along `dim`."""
        return self.divisibility[dim] if run >= self.contiguity[dim] else min(self.divisibility[dim], run * self.unit)

    @property
    def element_divisibility(self) -> int:
        """What divides every element."""
        return max([d if c == 1 else min(d, self.unit) for c, d in zip(self.contiguity, self.divisibility)])

    @property
    def tight_bounds(self) -> Bounds:
        """A multiple of 16 that is not negative stays so when 15 is added."""
        low, high = self.bounds
        return Range(low, max(high - high % self.element_divisibility, low))

    def aligned_run(self, dim: int) -> int:
        """The length of the runs that count up from a multiple of their own length."""
        return max(min(self.contiguity[dim], self.divisibility[dim] // self.unit), 1)


@cache
def whole(type: Type) -> tuple[int, ...]:
    """The longest runs that a value of this type has room for."""
    return tuple(map(power_dividing, type.shape)) or (1,)


@cache
def unknown(type: Type) -> AxisInfo:
    ones = (1,) * len(whole(type))
    unit = max(pointee(type).element_bytes, 1) if type.element.is_pointer else 1
    return AxisInfo(ones, ones, ones, any_value(type), unit)


def uniform(type: Type, divisibility: int, bounds: Bounds) -> AxisInfo:
    nothing = unknown(type)
    return AxisInfo(nothing.contiguity, (divisibility,) * len(nothing.contiguity), whole(type), bounds, nothing.unit)


def exactly(type: Type, number: int) -> AxisInfo:
    return uniform(type, power_dividing(number), Range(number, number))


def from_axes(type: Type, axes: Iterable[Axis], bounds: Bounds | None = None) -> AxisInfo:
    nothing = unknown(type)
    if bounds and bounds.low == bounds.high:
        return exactly(type, bounds.low)
    contiguity, divisibility, constancy = zip(*axes)
    return AxisInfo(contiguity, divisibility, constancy, bounds or nothing.bounds, nothing.unit)


def either(type: Type, a: AxisInfo, b: AxisInfo, choice: tuple[int, ...] | None = None) -> AxisInfo:
    """The facts of a value that is `a` or `b`, by a choice that is constant over runs of `choice`."""
    axes = []
    for dim, same in enumerate(choice or whole(type)):
        run = min(a.contiguity[dim], b.contiguity[dim], same)
        divisibility = of_sum(a.divisibility_every(run, dim), b.divisibility_every(run, dim))
        axes.append((run, divisibility, min(a.constancy[dim], b.constancy[dim], same)))
    return from_axes(type, axes, bounds_rules.either(a.bounds, b.bounds))


Rule = Callable[..., AxisInfo]  # Of the op, its result's type and its operands' facts.
_RULES: dict[type[Op], Rule] = {}
_MAX_ANSWERS = 20_000
_answers: dict[Hashable, tuple[AxisInfo, Sequence[AxisInfo]]] = {}
_type_of = attrgetter("type.bare")  # No rule looks at a layout, so the answers for TTIR serve for TTGIR too.


def _rule(*kinds: type[Op]) -> Callable[[Rule], Rule]:
    return entered_in(_RULES, kinds)


def derive(op: Op, operands: Sequence[AxisInfo]) -> AxisInfo:
    """The facts of each result, from those of the operands.

    A dozen passes ask about much the same ops, so the answers are remembered by all that a rule may look at. Facts
    count by their identity, which is far quicker to hash; an entry keeps them alive, so that this is never reused.
    """
    type = op.results[0].type.bare
    types = () if op.traits & SAME_TYPE else map(_type_of, op.operands)
    question = (op.__class__, type, *types, *map(id, operands), *op.attrs.items())
    if known := _answers.get(question):
        return known[0]
    rule = _RULES.get(op.__class__) or (_elementwise if op.traits & ELEMENTWISE and op.traits & PURE else None)
    answer = shared(rule(op, type, *operands) if rule else unknown(type))
    if len(_answers) > _MAX_ANSWERS:
        _answers.clear()
    if rule is not _grid_query:  # That one looks at its kernel too.
        _answers[question] = answer, operands
    return answer


@lru_cache(maxsize=_MAX_ANSWERS)
def shared(info: AxisInfo) -> AxisInfo:
    """One object for equal facts, so that `derive` knows them again."""
    return info


def _elementwise(op: Op, type: Type, *operands: AxisInfo) -> AxisInfo:
    constancy = whole(type)
    for value, info in zip(op.operands, operands):
        if value.type.is_tensor:
            constancy = tuple(map(min, constancy, info.constancy))
    nothing = unknown(type)
    return AxisInfo(nothing.contiguity, nothing.divisibility, constancy, nothing.bounds, nothing.unit)


@_rule(tt.ExternElementwise)
def _extern(op: tt.ExternElementwise, type: Type, *operands: AxisInfo) -> AxisInfo:
    return _elementwise(op, type, *operands) if op.pure and operands else unknown(type)


@_rule(tt.Load)
def _load(op: tt.Load, type: Type, *operands: AxisInfo) -> AxisInfo:
    return _elementwise(op, type, *operands) if op.ptr.type.is_tensor and not op.is_volatile else unknown(type)


@_rule(arith.Constant)
def _constant(op: arith.Constant, type: Type) -> AxisInfo:
    value = op.value
    if not type.element.is_int:
        return unknown(type) if isinstance(value, tuple) else uniform(type, 1, any_value(type))
    if not isinstance(value, tuple):
        return exactly(type, value)
    common = min(map(power_dividing, value))
    return from_axes(type, [(1, common, 1)] * len(whole(type)), Range(min(value), max(value)))


@_rule(tt.MakeRange)
def _make_range(op: tt.MakeRange, type: Type) -> AxisInfo:
    run = whole(type)[0]
    divisibility = power_dividing(op.start if run == type.size else op.start | run)
    return from_axes(type, [(run, divisibility, 1)], Range(op.start, op.end - 1))


@_rule(tt.GetProgramId, tt.GetNumPrograms)
def _grid_query(op: Op, type: Type) -> AxisInfo:
    largest_grid = any_value(type).high
    if isinstance(op, tt.GetProgramId):
        return uniform(type, 1, Range(0, (largest_grid - 1) // op.programs_per_id))
    return uniform(type, 1, Range(1, largest_grid))


@_rule(tt.Splat, tt.Unsplat, tt.ExpandDims, tt.Broadcast, tt.Trans)
def _rearrange(op: Op, type: Type, source: AxisInfo) -> AxisInfo:
    old, divisibility, sizes = source.axes, source.element_divisibility, zip(source_axes(op) or [None], whole(type))
    return from_axes(type, [(1, divisibility, size) if dim is None else old[dim] for dim, size in sizes], source.bounds)


@_rule(ttg.ConvertLayout)
def _same(op: Op, type: Type, source: AxisInfo) -> AxisInfo:
    return source


@_rule(tt.Gather)
def _any_element(op: Op, type: Type, source: AxisInfo, *_: AxisInfo) -> AxisInfo:
    return from_axes(type, [(1, source.element_divisibility, 1)] * len(whole(type)), source.bounds)


@_rule(tt.Reshape)
def _reshape(op: tt.Reshape, type: Type, source: AxisInfo) -> AxisInfo:
    old = op.src.type.shape
    if op.allow_reorder or type.size & (type.size - 1) or type.size == 1:
        return _any_element(op, type, source)
    axes: list[Axis] = []
    dim, step = len(old) - 1, 1  # One step along the new dimension is `step` along the old dimension `dim`.
    for size in reversed(type.shape):
        while dim > 0 and step >= old[dim]:
            dim, step = dim - 1, step // old[dim]
        run = min(source.contiguity[dim], size) if step == 1 else 1
        divisibility = source.divisibility_every(run, dim) if run > 1 else source.element_divisibility
        axes.append((run, divisibility, min(max(source.constancy[dim] // step, 1), size)))
        step *= size
    return from_axes(type, reversed(axes), source.bounds)


@_rule(tt.Join)
def _join(op: tt.Join, type: Type, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    both = either(op.lhs.type, a, b)
    return from_axes(type, [*both.axes[: type.rank - 1], (1, both.element_divisibility, 1)], both.bounds)


@_rule(tt.Split)
def _split(op: tt.Split, type: Type, source: AxisInfo) -> AxisInfo:
    return from_axes(type, source.axes[:-1], source.bounds) if type.shape else _any_element(op, type, source)


@_rule(arith.Select)
def _select(op: arith.Select, type: Type, condition: AxisInfo, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if condition.constant is not None:
        return a if condition.constant else b
    return either(type, a, b, condition.constancy if op.condition.type.is_tensor else None)


def _with_runs(type: Type, source: AxisInfo, runs: Iterable[int], bounds: Bounds | None) -> AxisInfo:
    axes = [(run, source.divisibility_every(run, dim), source.constancy[dim]) for dim, run in enumerate(runs)]
    return from_axes(type, axes, bounds)


def _unbroken_runs(source: AxisInfo, type: Type) -> list[int]:
    """Runs that cross neither zero nor the end of the signed range, because they are aligned."""
    longest = 1 << (type.element.bits - 1)
    return [min(source.aligned_run(dim), longest) for dim in range(len(source.contiguity))]


def _sign_extended(source: AxisInfo, old: Type, new: Type) -> AxisInfo:
    """A run of i32s may wrap, as `AxisInfo` says; one of narrower integers may not."""
    if old.element.bits == 1:
        return _with_runs(new, source, unknown(new).contiguity, Range(-source.bounds.high, -source.bounds.low))
    if old.element.bits >= 32 or source.bounds.high < any_value(old).high:
        return source
    return _with_runs(new, source, _unbroken_runs(source, old), source.bounds)


@_rule(arith.ExtSI, arith.TruncI, arith.IndexCast)
def _resize(op: arith.Cast, type: Type, source: AxisInfo) -> AxisInfo:
    if type.element.bits >= op.src.type.element.bits:
        return _sign_extended(source, op.src.type, type)
    runs = source.contiguity if type.element.bits > 1 else unknown(type).contiguity
    return _with_runs(type, source, runs, fitted(type, *source.bounds))


@_rule(arith.ExtUI)
def _zero_extend(op: arith.ExtUI, type: Type, source: AxisInfo) -> AxisInfo:
    if source.bounds.low >= 0:
        return source
    bits = op.src.type.element.bits
    runs = source.contiguity if bits >= 32 else _unbroken_runs(source, op.src.type)
    return _with_runs(type, source, runs, Range(0, (1 << bits) - 1))


@_rule(tt.Bitcast, arith.Bitcast, tt.IntToPtr, tt.PtrToInt)
def _reinterpret(op: arith.Cast, type: Type, source: AxisInfo) -> AxisInfo:
    if type.element.is_float or op.src.type.element.is_float:
        return _elementwise(op, type, source)
    nothing = unknown(type)
    return _with_runs(type, source, source.contiguity if nothing.unit == source.unit else nothing.contiguity, None)


def _sum_axes(a: AxisInfo, b: AxisInfo, *, subtract: bool = False) -> list[Axis]:
    axes = []
    for dim, (a_run, b_run, a_same, b_same) in enumerate(zip(a.contiguity, b.contiguity, a.constancy, b.constancy)):
        run = min(a_run, b_same) if subtract else max(min(a_run, b_same), min(a_same, b_run))
        divisibility = of_sum(a.divisibility_every(run, dim), b.divisibility_every(run, dim) * a.unit)
        axes.append((run, divisibility, min(a_same, b_same)))
    return axes


@_rule(tt.AddPtr)
def _add_pointer(op: tt.AddPtr, type: Type, pointer: AxisInfo, offset: AxisInfo) -> AxisInfo:
    return from_axes(type, _sum_axes(pointer, _sign_extended(offset, op.offset.type, op.offset.type)))


AxesRule = Callable[[Op, AxisInfo, AxisInfo], list[Axis]]


def _integer_rule(*kinds: type[Op]) -> Callable[[AxesRule], AxesRule]:
    def register(axes: AxesRule) -> AxesRule:
        def rule(op: Op, type: Type, a: AxisInfo, b: AxisInfo) -> AxisInfo:
            if type.element.bits == 1:
                return _logic(op, type, a, b)
            if markers.NOT_NEGATIVE in op.attrs:
                a = a._replace(bounds=Range(max(a.bounds.low, 0), max(a.bounds.high, 0)))
            return from_axes(type, axes(op, a, b), bounds_rules.of_binary(op, type, a.tight_bounds, b.tight_bounds))

        _rule(*kinds)(rule)
        return axes

    return register


def _logic(op: Op, type: Type, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    if isinstance(op, arith.AndI | arith.OrI):
        deciding = int(isinstance(op, arith.OrI))
        if deciding in (a.constant, b.constant):
            return exactly(type, deciding)
        if a.constant is not None or b.constant is not None:
            return b if a.constant is not None else a
    return _elementwise(op, type, a, b)


def _scattered(divisibility: int, a: AxisInfo, b: AxisInfo, repeats: Iterable[int] = repeat(1)) -> list[Axis]:
    """Nothing counts up. A value repeats where both operands do, or over runs of `repeats`."""
    return [(1, divisibility, max(run, min(x, y))) for run, x, y in zip(repeats, a.constancy, b.constancy)]


def _shift_amount(op: Op, amount: AxisInfo) -> int | None:
    return amount.constant if 0 <= (amount.constant or 0) < op.result.type.element.bits else None


@_integer_rule(arith.AddI)
def _add(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    return _sum_axes(a, b)


@_integer_rule(arith.SubI)
def _subtract(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    """Two runs that count up together keep their distance, unless one wraps at fewer bits than the difference has."""
    is_wide = op.result.type.element.bits > 32
    runs = [_unbroken_runs(info, op.result.type) if is_wide else info.contiguity for info in (a, b)]
    axes = zip(_sum_axes(a, b, subtract=True), map(min, *runs))
    return [(run, divisibility, max(same, together)) for (run, divisibility, same), together in axes]


@_integer_rule(arith.MulI)
def _multiply(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    if 1 in (a.constant, b.constant):
        return (a if b.constant == 1 else b).axes
    return _scattered(of_binary(op, a.element_divisibility, b.element_divisibility), a, b)


@_integer_rule(arith.ShLI)
def _shift_left(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    amount = _shift_amount(op, b)
    return a.axes if amount == 0 else _scattered(of_product(a.element_divisibility, 1 << (amount or 0)), a, b)


def _runs_within_multiples(op: Op, a: AxisInfo, b: AxisInfo, divisor: int) -> list[int]:
    """Runs of `a` that lie between two neighbouring multiples of a `b` that `divisor` divides.

    Signed division truncates, so that below zero the multiple belongs to the run before it: -8..-5 / 4 is -2, -1, ….
    """
    if isinstance(op, arith.DivSI | arith.RemSI) and a.bounds.low < 0:
        return [1] * len(a.contiguity)
    return [min(run, same, divisor) for run, same in zip(_unbroken_runs(a, op.result.type), b.constancy)]


def _quotient_axes(op: Op, a: AxisInfo, b: AxisInfo, divisor: int | None) -> list[Axis]:
    if divisor == 1:
        return a.axes
    runs = _runs_within_multiples(op, a, b, power_dividing(divisor) if divisor else b.element_divisibility)
    return _scattered(of_quotient(a.element_divisibility, divisor), a, b, runs)


@_integer_rule(arith.DivSI, arith.DivUI)
def _divide(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    return _quotient_axes(op, a, b, b.constant)


@_integer_rule(arith.FloorDivSI)
def _floor_divide(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    return _quotient_axes(op, a, b, b.constant) if b.bounds.low > 0 else _scattered(1, a, b)


@_integer_rule(arith.ShRSI, arith.ShRUI)
def _shift_right(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    amount = _shift_amount(op, b)
    return _scattered(1, a, b) if amount is None else _quotient_axes(op, a, b, 1 << amount)


def _remainder_axes(op: Op, a: AxisInfo, b: AxisInfo, divisor: int) -> list[Axis]:
    runs = _runs_within_multiples(op, a, b, divisor)
    return [
        (run, of_sum(a.divisibility_every(run, dim), divisor), min(a.constancy[dim], b.constancy[dim]))
        for dim, run in enumerate(runs)
    ]


@_integer_rule(arith.RemSI, arith.RemUI)
def _remainder(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    if a.bounds.low >= 0 and a.bounds.high < b.bounds.low:
        return a.axes
    return _remainder_axes(op, a, b, b.element_divisibility)


@_integer_rule(arith.AndI)
def _and(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    if a.constant is not None:
        a, b = b, a
    if b.constant is not None and b.constant & 1:  # Its trailing ones keep a remainder.
        return _remainder_axes(op, a, b, power_dividing(b.constant + 1))
    runs = _runs_within_multiples(op, a, b, b.element_divisibility)
    return _scattered(of_binary(op, a.element_divisibility, b.element_divisibility), a, b, runs)


@_integer_rule(arith.OrI, arith.XOrI)
def _or(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    """Bits that a multiple of n sets or flips leave an aligned run of n a run."""
    forward = _runs_within_multiples(op, a, b, b.element_divisibility)
    backward = _runs_within_multiples(op, b, a, a.element_divisibility)
    return [
        (run, of_binary(op, a.divisibility_every(run, dim), b.divisibility_every(run, dim)), same)
        for dim, (run, same) in enumerate(zip(map(max, forward, backward), map(min, a.constancy, b.constancy)))
    ]


@_integer_rule(arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI)
def _extremum(op: Op, a: AxisInfo, b: AxisInfo) -> list[Axis]:
    runs = map(min, _unbroken_runs(a, op.result.type), _unbroken_runs(b, op.result.type))
    return either(op.result.type, a, b, tuple(map(max, runs, map(min, a.constancy, b.constancy)))).axes


@_rule(arith.CmpI)
def _compare(op: arith.CmpI, type: Type, a: AxisInfo, b: AxisInfo) -> AxisInfo:
    """`x < n` changes only where x reaches n, which is at the start of an aligned run if the run's length divides n."""
    if op.lhs.type.element.bits == 1:
        return _elementwise(op, type, a, b)
    outcome = bounds_rules.decide(op.predicate, a.bounds, b.bounds)
    if outcome is not None:
        return exactly(type, int(outcome))
    relation = op.predicate[1:]
    if relation in ("gt", "le"):
        a, b = b, a
    constancy: Iterable[int] = map(min, a.constancy, b.constancy)
    if relation in ("lt", "ge", "gt", "le"):
        limit = b.element_divisibility
        runs = [min(run, same, limit) for run, same in zip(_unbroken_runs(a, op.lhs.type), b.constancy)]
        constancy = map(max, constancy, runs)
        if a.constant is not None:  # c < x is c + 1 <= x.
            limit = power_dividing(a.constant + 1)
            constancy = map(max, constancy, [min(run, limit) for run in _unbroken_runs(b, op.lhs.type)])
    return unknown(type)._replace(constancy=tuple(constancy))
