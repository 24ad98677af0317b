"""Affine forms whose numbers are polynomials: addresses, their steps in loops, and masks as boxes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tt_opt.analysis.integers.affine import LINEAR, REMAINDERS, AffineRules, Order, order_of
from tt_opt.analysis.integers.conditions import Span
from tt_opt.analysis.integers.polynomial import (
    ONE,
    POLYNOMIALS,
    ZERO,
    Atom,
    Divided,
    Iteration,
    Poly,
    TripCount,
    Widened,
)
from tt_opt.analysis.integers.tensors import Affine, opaque, rearranged, uniform, widen
from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.ir.core import Value
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import Shape, Type

__all__ = ["AccessAnalysis", "Affine", "Box"]

_MAX_DEPTH = 150  # Ops looked through in a row. Beyond that a value counts as unknown.
_MAX_TERMS = 32
_MAX_UNIFORM_MARGIN = 1 << 40

_Margins = tuple[list[Affine], bool]


class Box(NamedTuple):
    """A mask that is true where all `conditions` are, lower <= index < upper, and all `others` are at least 0.

    Unless `is_complete` there is more to it. As for `Affine`, the description is exact if all `spans` hold.
    """

    shape: Shape
    conditions: list[Value]
    lower: list[list[Poly]]
    upper: list[list[Poly]]
    others: list[Affine]
    spans: tuple[Span, ...]
    is_complete: bool

    @property
    def is_box(self) -> bool:
        return self.is_complete and not self.others

    def all_true(self) -> list[Span] | None:
        """What makes every element true, beside `conditions`."""
        if not self.is_complete:
            return None
        margins = [-bound for bounds in self.lower for bound in bounds]
        margins += [bound - size for bounds, size in zip(self.upper, self.shape) for bound in bounds]
        spans = [Span(margin, (), 0, None) for margin in margins] + [form.within(0, None) for form in self.others]
        return [span for span in (*self.spans, *spans) if not span.known]


class Unwrapped(NamedTuple):
    """The claim that every element of a form fits an i32, and is not negative if it is read as unsigned."""

    form: Affine
    is_signed: bool

    @property
    def span(self) -> Span:
        return self.form.within(-(1 << 31) if self.is_signed else 0, Poly.of(1 << 31))


class AccessAnalysis(AffineRules[Affine]):
    """Describes values on demand.

    By default scalars are atoms and overflow is accounted for. With `symbolic`, scalar arithmetic is looked through
    down to parameters, program ids and loads. An i32 is then taken not to have overflowed if `can_bound` says that the
    caller is able to check that, and `assumed` lists what there is to check. An i64 that is compared or divided is
    taken to be `moderate`, which follows once the caller has bounded the extents that it gets from it.
    """

    numbers = POLYNOMIALS

    def __init__(
        self,
        *,
        symbolic: bool = False,
        scope: scf.For | None = None,
        can_bound: Callable[[Poly], bool] = lambda poly: True,
    ) -> None:
        self._symbolic, self._scope = symbolic, scope  # Scalars made in `scope` are looked through too.
        self._can_bound = can_bound
        self.assumed: list[Unwrapped] = []
        self.moderate: list[Span] = []
        self._forms: dict[Value, Affine] = {}
        self._scoped: dict[scf.For, AccessAnalysis] = {}
        self._depth = 0

    def affine(self, value: Value) -> Affine:
        if value not in self._forms:
            self._forms[value] = _unanalysed(value)  # What a cycle through a loop sees.
            if self._depth < _MAX_DEPTH and (value.type.is_tensor or self._looks_into(value)):
                self._depth += 1
                form = self._of_definition(value)
                self._depth -= 1
                if form and (form.is_regular or value.type.is_tensor) and len(form.start.terms) <= _MAX_TERMS:
                    self._forms[value] = form
        return self._forms[value]

    def box(self, mask: Value | None, shape: Shape = ()) -> Box:
        """`shape` is needed only if there is no mask."""
        shape = mask.type.shape if mask else shape
        conditions: list[Value] = []
        margins, is_complete = self._conjuncts(mask, conditions, {}, 0) if mask else ([], True)
        spans = tuple({span: None for form in margins for span in form.spans})
        box = Box(
            shape, list(dict.fromkeys(conditions)), [[] for _ in shape], [[] for _ in shape], [], spans, is_complete
        )
        for form in margins:
            dims = [dim for dim, stride in enumerate(form.strides) if stride]
            if len(dims) == 1 and form.strides[dims[0]] == 1:
                box.lower[dims[0]].append(-form.start)
            elif len(dims) == 1 and form.strides[dims[0]] == -1:
                box.upper[dims[0]].append(form.start + 1)
            elif not dims and shape:  # All or nothing.
                box.upper[0].append((form.start + 1) * shape[0])
            else:
                box.others.append(form)
        return box

    def step(self, form: Affine, loop: scf.For) -> Poly | None:
        """How far each element moves from one iteration to the next, if the spans of `over_loop` hold."""
        whole = self.over_loop(form, loop)
        return whole.strides[0] if whole else None

    def over_loop(self, form: Affine, loop: scf.For) -> Affine | None:
        """All iterations at once: a form that reads nothing from inside the loop, whose `strides[0]` is the step.

        Its `shape[0]` is 0 and stands for `TripCount(loop)`. Its spans cover every iteration.
        """
        linear = _LoopSplitter(self._inside(loop), loop)
        base = linear.analysis.affine(form.base) if form.base else uniform((), ZERO)
        try:
            step, start = linear.split(form.start + base.start)
            strides = (step, *map(linear.invariant, form.strides))
            spans = [linear.span(span) for span in form.spans]
        except _NotLinear:
            return None
        if not form.is_regular or (base.base and loop.contains(base.base)):
            return None
        return Affine(start, strides, shape=(0, *form.shape), base=base.base).given([*spans, *linear.spans])

    def _looks_into(self, scalar: Value) -> bool:
        return self._symbolic or bool(self._scope and self._scope.contains(scalar))

    def _inside(self, loop: scf.For) -> AccessAnalysis:
        if self._looks_into(loop.induction):
            return self
        if loop not in self._scoped:
            self._scoped[loop] = AccessAnalysis(scope=loop)
        return self._scoped[loop]

    def widened(self, value: Value, is_signed: bool = True) -> Affine:
        form, bits = self.affine(value), value.type.element.bits
        if not self._symbolic or bits != 32:
            return widen(form, bits, is_signed)
        if not form.is_regular:
            return form
        if self._can_bound(form.start):
            self.assumed.append(Unwrapped(form, is_signed))
            return form
        self.assumed += [Unwrapped(uniform((), stride), True) for stride in form.strides]
        wide = form.replace(start=form.start.widened(bits, is_signed))
        return wide.given([wide.within(None, Poly.of(1 << bits - is_signed))]) if wide.varying else wide

    def _ordered(self, value: Value, is_signed: bool = True) -> Affine:
        """For a comparison or a division. An i64 has no wider type in which its overflow would show."""
        form = self.widened(value, is_signed)
        if value.type.element.bits < 64:
            return form
        return self._taken_as_moderate(form, form.safe_magnitudes)

    def _taken_as_moderate(self, form: Affine, magnitudes: list[tuple[Poly, int]]) -> Affine:
        spans = [Span(part, (), -limit, Poly.of(limit)) for part, limit in magnitudes]
        self.moderate += spans
        return form if self._symbolic else form.given(spans)

    def truncated(self, form: Affine, type: Type) -> Affine | None:
        """Nothing changes, since a form wraps as its type does. But only overflows of i32 can be `assumed` away."""
        return form if not self._symbolic or type.bits >= 32 else None

    def in_one_period(self, op: arith.IntBinary) -> tuple[Affine, Affine] | None:
        """A symbolic form is for the whole launch, so its period is the first one. Its quotient would be 0."""
        if self._symbolic and not isinstance(op, REMAINDERS):
            return None
        form, period = self._ordered(op.lhs), self._ordered(op.rhs)
        if not form.is_regular or not period.is_uniform:
            return None
        rest, spans = form, list(period.spans)
        if not self._symbolic:
            rest = form.replace(start=_divided(form.start, period.start, True))
            spans.append(form.within(0, None))
        spans.append(rest.within(0, period.start, wrap=True))
        if any(span.known is False for span in spans):
            return None
        quotient = uniform(form.shape, _divided(form.start, period.start, False)).given(form.spans)
        return quotient.given(spans), rest.given(spans)

    def while_ordered(self, value: Value, order: Order) -> Affine | None:
        """Only for an upper limit on the value itself, which is what a tensor map can stand in for."""
        if order.smaller is not value or not order.is_signed:
            return None
        form, limit = self._ordered(value), self._ordered(order.larger)
        if not form.is_regular or not limit.is_uniform:
            return None
        span = form.within(None, limit.start + int(not order.is_strict), wrap=True)
        return None if span.known is False else form.given([*limit.spans, span])

    def _of_definition(self, value: Value) -> Affine | None:
        op, shape, element = value.op, value.type.shape, value.type.element
        owner = op or value.block.parent_op
        if isinstance(owner, scf.For):
            return self._carried(owner, value)
        if op is None or len(op.results) != 1:
            return None
        if isinstance(op, tt.Rearrangement):
            return rearranged(op, self.affine(op.src))
        if isinstance(op, ttg.ConvertLayout):
            return self.affine(op.src)
        if isinstance(op, tt.MakeRange):
            return Affine(Poly.of(op.start), (ONE,), shape=shape)
        is_number = element.is_int and element.bits > 1
        if (number := arith.constant_value(value)) is not None:
            return uniform(shape, Poly.of(number)) if is_number else opaque(shape, [])
        # A scalar quotient or minimum is exact as an atom, with no condition.
        if (is_number or isinstance(op, tt.AddPtr)) and (shape or isinstance(op, LINEAR)) and (form := self.derive(op)):
            return form
        is_elementwise = op.traits & ELEMENTWISE and op.traits & PURE
        if shape and (is_elementwise or (isinstance(op, tt.Load) and op.ptr.type.shape)):
            return opaque(shape, [self.affine(operand) for operand in op.operands])
        return None

    def _carried(self, loop: scf.For, value: Value) -> Affine | None:
        if value is loop.induction:
            return uniform((), self.affine(loop.lower).start + self.affine(loop.step).start * Poly.of(Iteration(loop)))
        index = value.index if value.op else value.index - 1
        step = self._inside(loop)._distance(loop.carried[index], loop.yielded[index])
        if step is None or step.depends_on(loop):
            return None
        iterations = Poly.of(TripCount(loop) if value.op else Iteration(loop))
        return self.affine(loop.inits[index]).combined(uniform(value.type.shape, step * iterations), Poly.__add__)

    def _distance(self, origin: Value, value: Value) -> Poly | None:
        """What has been added to every element of `origin` to make `value`."""
        total = ZERO
        while value is not origin:
            op = value.op
            if isinstance(op, ttg.ConvertLayout):
                value = op.src
            elif isinstance(op, scf.For):
                step = self._distance(op.carried[value.index], op.yielded[value.index])
                if step is None or step.depends_on(op):
                    return None
                value, total = op.inits[value.index], total + step * Poly.of(TripCount(op))
            elif isinstance(op, tt.AddPtr | arith.AddI | arith.SubI):
                value, amount = op.operands[::-1] if isinstance(op, arith.AddI) and op.rhs is origin else op.operands
                form = self.widened(amount) if isinstance(op, tt.AddPtr) else self.affine(amount)
                if not form.is_uniform or form.spans:
                    return None
                total += -form.start if isinstance(op, arith.SubI) else form.start
            else:
                return None
        return total

    def _conjuncts(self, mask: Value, conditions: list[Value], known: dict[Value, _Margins], depth: int) -> _Margins:
        """Forms that are all at least 0 where the mask is true, and whether they and `conditions` say everything."""
        op = mask.op
        if arith.constant_value(mask) is not None:
            return [] if arith.constant_value(mask) else [uniform(mask.type.shape, -ONE)], True
        if not mask.type.is_tensor:
            conditions.append(mask)
            return [], True
        if order := order_of(mask):
            return self._margins([order])
        if isinstance(op, arith.CmpI) and op.predicate == "eq" and op.lhs.type.element.bits > 1:
            return self._margins([Order(op.rhs, op.lhs), Order(op.lhs, op.rhs)])
        if depth > _MAX_DEPTH or not isinstance(op, arith.AndI | tt.Rearrangement | ttg.ConvertLayout):
            return [], False
        for value in op.operands:
            if value not in known:  # There may be a great many ways from a mask to one of its parts.
                known[value] = self._conjuncts(value, conditions, known, depth + 4)
        parts = [known[value] for value in op.operands]
        forms, is_complete = [form for part, _ in parts for form in part], all(whole for _, whole in parts)
        if not isinstance(op, tt.Rearrangement):
            return list(dict.fromkeys(forms)), is_complete
        moved = [new for form in forms if (new := rearranged(op, form)) and new.is_regular]
        return moved, is_complete and len(moved) == len(forms)

    def _margins(self, orders: list[Order]) -> _Margins:
        margins = []
        for smaller, larger, is_strict, is_signed in orders:
            if not is_signed and (self._symbolic or smaller.type.element.bits == 64):
                return [], False
            sides = self._ordered(smaller, is_signed), self._ordered(larger, is_signed)
            margin = self.margin_between(*sides, is_strict)
            if margin.is_uniform and smaller.type.element.bits == 64:  # `box` multiplies it by a tensor's size.
                margin = self._taken_as_moderate(margin, [(margin.start, _MAX_UNIFORM_MARGIN)])
            margins.append(margin)
        return (margins, True) if all(margin.is_regular for margin in margins) else ([], False)


def _unanalysed(value: Value) -> Affine:
    if value.type.is_pointer:
        return uniform((), ZERO, value)
    return uniform((), Poly.of(value)) if value.type.is_int else opaque(value.type.shape)


def _divided(dividend: Poly, divisor: Poly, is_remainder: bool) -> Poly:
    if dividend.constant is not None and (divisor.constant or 0) > 0:
        return Poly.of(divmod(dividend.constant, divisor.constant or 1)[is_remainder])
    return Poly.of(Divided(dividend, divisor, is_remainder)) if dividend else ZERO


class _NotLinear(Exception):
    pass


class _LoopSplitter:
    """Rewrites polynomials as first + iteration * step, and collects the spans under which that is exact."""

    def __init__(self, analysis: AccessAnalysis, loop: scf.For) -> None:
        self.analysis, self.loop = analysis, loop
        self.spans: list[Span] = []
        self._last = Poly.of(TripCount(loop)) - 1

    def split(self, poly: Poly) -> tuple[Poly, Poly]:
        if not poly.depends_on(self.loop):
            return ZERO, poly
        step, first = poly.substitute(self._atom).split(Iteration(self.loop))
        if step.depends_on(self.loop) or first.depends_on(self.loop):
            raise _NotLinear
        return step, first

    def invariant(self, poly: Poly) -> Poly:
        step, first = self.split(poly)
        if step:
            raise _NotLinear
        return first

    def span(self, span: Span) -> Span:
        step, first = self.split(span.start)
        reach = tuple((self.invariant(stride), last) for stride, last in span.reach)
        limit = None if span.limit is None else self.invariant(span.limit)
        return Span(first, (*reach, (step, self._last)) if step else reach, span.low, limit, span.wrap)

    def _atom(self, atom: Atom) -> Poly:
        poly = Poly.of(atom)
        if not poly.depends_on(self.loop):
            return poly
        if isinstance(atom, Value) and (inner := self.analysis.widened(atom).start).value is not atom:
            return inner.substitute(self._atom)
        if isinstance(atom, Divided):
            return _divided(self.invariant(atom.dividend), self.invariant(atom.divisor), atom.is_remainder)
        if not isinstance(atom, Widened):
            return poly
        step, first = self.split(atom.number)
        step, first = step.widened(atom.bits), first.widened(atom.bits, atom.signed)
        low = -atom.signed << (atom.bits - 1)
        if step:
            self.spans.append(Span(first, ((step, self._last),), low, Poly.of(low + (1 << atom.bits))))
        return first + step * Poly.of(Iteration(self.loop))
