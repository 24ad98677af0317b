"""What each op makes of affine operands: values of the form start + sum(index * stride).

The indices are those of a tensor (access.py) or of a loop nest (nests.py). Sums, and products with a number that no
index changes, are affine whatever wraps. Three kinds of op are affine only on a condition, which the form then carries:

    extsi x, addptr p, x      x itself, if x does not wrap between the first index and the last
    x / n, x % n              q and x - q * n, if x is not negative and stays between q * n and (q + 1) * n
    min(x, n) and the like    x itself, if it stays on its side of n
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from tt_opt.analysis.integers.numbers import N, Ring
from tt_opt.dialects import arith, tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type

LINEAR = (arith.AddI, arith.SubI, arith.MulI, arith.ShLI, tt.AddPtr, arith.ExtSI, arith.ExtUI, arith.TruncI)
REMAINDERS = (arith.RemSI, arith.RemUI)
DIVISIONS = (arith.DivSI, arith.DivUI, *REMAINDERS)
QUOTIENTS = (arith.DivSI, arith.DivUI, arith.ShRSI, arith.ShRUI)
CLAMPS = (arith.MinSI, arith.MaxSI, arith.Select)

C = TypeVar("C")  # A condition.


@dataclass(frozen=True)
class Form(Generic[N, C]):
    """`start + sum(index * stride)`, in arithmetic that wraps as the value's type does, provided that `spans` hold.

    Each of the `spans` says that some other form stays within some range.
    """

    start: N
    strides: tuple[N, ...]
    spans: tuple[C, ...] = ()

    @property
    def is_uniform(self) -> bool:
        return not any(self.strides)

    @property
    def safe_magnitudes(self) -> list[tuple[N, int]]:
        """If each part is below its number, an i64 holds every element, and every difference and distance in bytes."""
        return [(self.start, 1 << 61), *((stride, 1 << 36) for stride in self.strides)]

    def replace(self, **changes: object) -> Self:
        """As `dataclasses.replace`, which takes five times as long."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **changes)
        return copy

    def given(self, spans: Iterable[C]) -> Self:
        return self.replace(spans=tuple(dict.fromkeys((*self.spans, *spans))))

    def mapped(self, change: Callable[[N], N]) -> Self:
        return self.replace(start=change(self.start), strides=tuple(map(change, self.strides)))

    def combined(self, other: Self, combine: Callable[[N, N], N]) -> Self:
        start, *strides = map(combine, (self.start, *self.strides), (other.start, *other.strides))
        return self.replace(start=start, strides=tuple(strides)).given(other.spans)


F = TypeVar("F", bound=Form[Any, Any])


class Order(NamedTuple):
    """smaller < larger, or smaller <= larger."""

    smaller: Value
    larger: Value
    is_strict: bool = False
    is_signed: bool = True

    @property
    def negated(self) -> Order:
        return Order(self.larger, self.smaller, not self.is_strict, self.is_signed)


def order_of(condition: Value) -> Order | None:
    op = condition.op
    if not isinstance(op, arith.CmpI) or op.predicate in ("eq", "ne") or op.lhs.type.element.bits == 1:
        return None
    sign, relation = op.predicate[0], op.predicate[1:]
    smaller, larger = (op.lhs, op.rhs) if relation in ("lt", "le") else (op.rhs, op.lhs)
    return Order(smaller, larger, is_strict=relation in ("lt", "gt"), is_signed=sign == "s")


class AffineRules(ABC, Generic[F]):
    """The rules. A subclass walks the IR, and says how its numbers are computed and its conditions stated."""

    numbers: Ring[Any]

    @abstractmethod
    def affine(self, value: Value) -> F: ...

    @abstractmethod
    def widened(self, value: Value, is_signed: bool = True) -> F:
        """The same numbers in 64 bits, on the condition that they do not wrap in the value's own type."""

    @abstractmethod
    def truncated(self, form: F, type: Type) -> F | None: ...

    @abstractmethod
    def in_one_period(self, op: arith.IntBinary) -> tuple[F, F] | None:
        """The quotient and the remainder, on the condition that the quotient is the same at all indices."""

    @abstractmethod
    def while_ordered(self, value: Value, order: Order) -> F | None:
        """The form of `value`, on the condition that `order` holds."""

    def derive(self, op: Op) -> F | None:
        """For an op of LINEAR, DIVISIONS or CLAMPS, on pointers or on integers wider than i1."""
        n = self.numbers
        match op:
            case arith.AddI():
                return self.affine(op.lhs).combined(self.affine(op.rhs), n.add)
            case arith.SubI():
                return self.affine(op.lhs).combined(self.affine(op.rhs), n.sub)
            case tt.AddPtr():
                return self.affine(op.ptr).combined(self.widened(op.offset), n.add)
            case arith.MulI():
                return self._product(self.affine(op.lhs), self.affine(op.rhs))
            case arith.ShLI() if (amount := arith.constant_value(op.rhs)) in range(op.result.type.element.bits):
                return self.affine(op.lhs).mapped(lambda part: n.mul(part, 1 << amount))
            case arith.ExtSI() | arith.ExtUI() if op.src.type.element.bits > 1:
                return self.widened(op.src, isinstance(op, arith.ExtSI))
            case arith.TruncI():
                return self.truncated(self.affine(op.src), op.result.type.element)
        if isinstance(op, DIVISIONS) and (period := self.in_one_period(op)):
            quotient, remainder = period
            return remainder if isinstance(op, REMAINDERS) else quotient
        return self._unclamped(op) if isinstance(op, CLAMPS) else None

    def _product(self, form: F, factor: F) -> F | None:
        if not factor.is_uniform or (form.is_uniform and any(factor.strides)):  # An axis of size 1 keeps its stride.
            form, factor = factor, form
        if not factor.is_uniform:
            return None
        return form.mapped(lambda part: self.numbers.mul(part, factor.start)).given(factor.spans)

    def _unclamped(self, op: Op) -> F | None:
        """An index that a minimum, a maximum or a choice keeps in range is itself for as long as it is in range."""
        kept, other = op.operands[-2:]
        if is_second := self.affine(kept).is_uniform:
            kept, other = other, kept
        if isinstance(op, arith.Select):
            order = order_of(op.condition)
            order = order.negated if order and is_second else order
        else:
            order = Order(kept, other) if isinstance(op, arith.MinSI) else Order(other, kept)
        if order is None or self.affine(kept).is_uniform:
            return None
        is_upper_limit = isinstance(op, arith.Select) and order.smaller is kept  # where(x < n, x, anything)
        return self.while_ordered(kept, order) if is_upper_limit or self.affine(other).is_uniform else None

    def margin_between(self, smaller: F, larger: F, is_strict: bool) -> F:
        """Of two widened forms: a form that is not negative exactly where they are in order."""
        margin = smaller.combined(larger, lambda low, high: self.numbers.sub(high, low))
        return margin.replace(start=self.numbers.sub(margin.start, int(is_strict)))
