"""Polynomials over a kernel's scalars, and the ops that compute them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tt_opt.dialects import arith, scf
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, i1, i64


@dataclass(frozen=True)
class Trip:
    """How many iterations of the loop have finished."""

    loop: scf.For


@dataclass(frozen=True)
class TripCount:
    """How many iterations the loop has."""

    loop: scf.For


@dataclass(frozen=True)
class Widened:
    """A number wrapped to `bits`, then extended."""

    number: Poly
    bits: int
    signed: bool


@dataclass(frozen=True)
class Divided:
    """The quotient or remainder of a number that is not negative by one that is positive."""

    dividend: Poly
    divisor: Poly
    is_remainder: bool


Atom = Value | Trip | TripCount | Widened | Divided  # A Value stands for its signed number.


class _Product:
    """Atoms multiplied together. Their order is kept, for output that is the same on every run, but not compared."""

    __slots__ = ("atoms", "hash", "key")

    def __init__(self, atoms: tuple[Atom, ...]) -> None:
        self.atoms = atoms
        self.key = frozenset(Counter(atoms).items()) if len(atoms) > 1 else atoms
        self.hash = hash(self.key)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Product) and self.key == other.key

    def over(self, other: _Product) -> _Product | None:
        atoms = list(self.atoms)
        for atom in other.atoms:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        return _Product(tuple(atoms))


_UNIT = _Product(())


class Poly:
    """A sum of products of atoms, with integer coefficients. Immutable."""

    def __init__(self, terms: Iterable[tuple[_Product, int]] = ()) -> None:
        total: dict[_Product, int] = {}
        for product, factor in terms:
            total[product] = total.get(product, 0) + factor
        self.terms = {product: factor for product, factor in total.items() if factor}

    @staticmethod
    def of(item: int | Atom | Poly) -> Poly:
        if isinstance(item, Poly):
            return item
        if isinstance(item, Value) and (number := arith.constant_value(item)) is not None:
            item = -number if item.type is i1 else number
        return Poly([(_UNIT, item)] if isinstance(item, int) else [(_Product((item,)), 1)])

    def __add__(self, other: Poly | int) -> Poly:
        return Poly([*self.terms.items(), *Poly.of(other).terms.items()]) if other else self

    def __neg__(self) -> Poly:
        return Poly((product, -factor) for product, factor in self.terms.items())

    def __sub__(self, other: Poly | int) -> Poly:
        return self + -other

    def __rsub__(self, other: int) -> Poly:
        return -self + other

    def __mul__(self, other: Poly | int) -> Poly:
        right = Poly.of(other).terms.items()
        return Poly((_Product(a.atoms + b.atoms), m * n) for a, m in self.terms.items() for b, n in right)

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return (
            self.constant == other if isinstance(other, int) else isinstance(other, Poly) and self.terms == other.terms
        )

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()) if self.constant is None else self.constant)

    def __repr__(self) -> str:
        return self.spell(lambda value: f"%{value.name or '?'}")

    @cached_property
    def constant(self) -> int | None:
        return self.terms.get(_UNIT, 0) if len(self.terms) == (_UNIT in self.terms) else None

    @property
    def atom(self) -> Atom | None:
        """The atom, if the polynomial is nothing more."""
        products = [product.atoms for product, factor in self.terms.items() if factor == 1 and len(product.atoms) == 1]
        return products[0][0] if products and len(self.terms) == 1 else None

    @property
    def value(self) -> Value | None:
        atom = self.atom
        return atom if isinstance(atom, Value) else None

    def atoms(self) -> list[Atom]:
        return list({atom: None for product in self.terms for atom in product.atoms})

    def values(self) -> list[Value]:
        """All that must exist where the polynomial is computed."""
        return list(self._values)

    @cached_property
    def _values(self) -> dict[Value, None]:
        return {value: None for atom in self.atoms() for value in _values_of(atom)}

    def depends_on(self, op: Op) -> bool:
        return any(op.contains(value) for value in self.values())

    def split(self, atom: Atom) -> tuple[Poly, Poly]:
        """The coefficient of `atom`, and the terms without it."""
        return self.divide(Poly([(_Product((atom,)), 1)]))

    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """A quotient and a rest. The quotient takes every term that the divisor's leading term divides."""
        if not divisor:
            return ZERO, self
        lead, scale = max(divisor.terms.items(), key=lambda term: len(term[0].atoms))
        divisible = [(product.over(lead), factor) for product, factor in self.terms.items() if factor % scale == 0]
        quotient = Poly((product, factor // scale) for product, factor in divisible if product)
        return quotient, self - quotient * divisor

    def substitute(self, replace: Callable[[Atom], Poly]) -> Poly:
        total = ZERO
        for product, factor in self.terms.items():
            term = Poly.of(factor)
            for atom in product.atoms:
                term *= replace(atom)
            total += term
        return total

    def widened(self, bits: int, signed: bool = True) -> Poly:
        atom = self.atom
        if bits >= 64 or (signed and isinstance(atom, Value) and atom.type.bits <= bits):
            return self
        if isinstance(atom, Widened) and atom.bits <= bits and atom.signed == signed:
            return self
        if (number := self.constant) is not None:
            half = signed << (bits - 1)
            return Poly.of((number + half) % (1 << bits) - half)
        return Poly.of(Widened(self, bits, signed))

    def spell(self, name: Callable[[Value], str]) -> str:
        terms = []
        for product, factor in self.terms.items():
            parts = [_spell_atom(atom, name) for atom in product.atoms]
            terms.append("*".join(parts if abs(factor) == 1 and parts else [str(abs(factor)), *parts]))
            terms[-1] = ("- " if factor < 0 else "+ ") + terms[-1]
        return " ".join(terms).removeprefix("+ ") or "0"


ZERO, ONE = Poly(), Poly.of(1)


def _values_of(atom: Atom) -> list[Value]:
    match atom:
        case Trip(loop):
            return [loop.induction, loop.lower, loop.step]
        case TripCount(loop):
            return loop.operands[:3]
        case Widened(number):
            return number.values()
        case Divided(dividend, divisor):
            return dividend.values() + divisor.values()
    return [atom]


def _spell_atom(atom: Atom, name: Callable[[Value], str]) -> str:
    match atom:
        case Trip(loop) | TripCount(loop):
            return f"{'trip' if isinstance(atom, Trip) else 'trips'}({name(loop.induction)})"
        case Widened(number, bits, signed):
            return f"{'i' if signed else 'u'}{bits}({number.spell(name)})"
        case Divided(dividend, divisor, is_remainder):
            return f"{'rem' if is_remainder else 'div'}({dividend.spell(name)}, {divisor.spell(name)})"
    return name(atom)


class Span(NamedTuple):
    """The condition that low <= start + sum(i * stride) < limit, for each (stride, last) and i in 0..last.

    A side that is None is open. `wrap` tells a `% n` or a clamp that must not take effect from an overflow.
    """

    start: Poly
    reach: tuple[tuple[Poly, Poly], ...]
    low: int | None
    limit: Poly | None
    wrap: bool = False

    @property
    def known(self) -> bool | None:
        """Whether it holds, if that does not depend on any value."""
        lengths = [(stride * last).constant for stride, last in self.reach]
        if None in lengths:
            return None
        down, up = (sum(pick(length or 0, 0) for length in lengths) for pick in (min, max))
        room = [] if self.low is None else [self.start + down - self.low]
        room += [] if self.limit is None else [self.limit - self.start - up - 1]
        if len(room) == 2 and ((room[0] + room[1]).constant or 0) < 0:
            return False
        numbers = [side.constant for side in room]
        return None if None in numbers else all((number or 0) >= 0 for number in numbers)


class Emitter:
    """Computes polynomials as i64 at the builder's place, each part once."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self._known: dict[Poly | Atom, Value] = {}

    def value(self, poly: Poly) -> Value:
        if poly not in self._known:
            terms = [self._product(product, factor) for product, factor in poly.terms.items()]
            self._known[poly] = self._chain(arith.AddI, terms or [self._number(0)])
        return self._known[poly]

    def holds(self, spans: Iterable[Span]) -> Value:
        tests = []
        for span in dict.fromkeys(spans):
            if span.low is not None:
                tests.append(self.b(arith.CmpI, self._end(span, min), self._number(span.low), predicate="sge"))
            if span.limit is not None:
                tests.append(self.b(arith.CmpI, self._end(span, max), self.value(span.limit), predicate="slt"))
        return self._chain(arith.AndI, tests or [arith.constant(self.b, 1, i1)])

    def _end(self, span: Span, pick: Callable[[int, int], int]) -> Value:
        fixed, varying = span.start, []
        for stride, last in span.reach:
            length = stride * last
            if length.constant is not None:
                fixed += pick(length.constant, 0)
            else:
                varying.append(self.b(arith.MinSI if pick is min else arith.MaxSI, self.value(length), self._number(0)))
        return self._chain(arith.AddI, [self.value(fixed), *varying])

    def _number(self, number: int) -> Value:
        return arith.constant(self.b, number, i64)

    def _chain(self, kind: type[Op], values: list[Value]) -> Value:
        result = values[0]
        for value in values[1:]:
            result = self.b(kind, result, value)
        return result

    def _product(self, product: _Product, factor: int) -> Value:
        for atom in product.atoms:
            if atom not in self._known:
                self._known[atom] = self._atom(atom)
        factors = [self._known[atom] for atom in product.atoms]
        return self._chain(arith.MulI, factors if factors and factor == 1 else [*factors, self._number(factor)])

    def _atom(self, atom: Atom) -> Value:
        b = self.b
        match atom:
            case Trip(loop):
                return self._divide(arith.DivSI, Poly.of(loop.induction) - Poly.of(loop.lower), Poly.of(loop.step))
            case TripCount(loop):
                lower, upper, step = map(Poly.of, loop.operands[:3])
                return b(arith.MaxSI, self._divide(arith.DivSI, upper - lower + step - 1, step), self._number(0))
            case Widened(number, bits, signed):
                narrow = b(arith.TruncI, self.value(number), type=IntType(bits))
                return b(arith.ExtSI if signed else arith.ExtUI, narrow, type=i64)
            case Divided(dividend, divisor, is_remainder):
                return self._divide(arith.RemSI if is_remainder else arith.DivSI, dividend, divisor)
        if atom.type is i64:
            return atom
        return b(arith.IndexCast if atom.type.bits == 64 else arith.ExtSI, atom, type=i64)

    def _divide(self, kind: type[Op], dividend: Poly, divisor: Poly) -> Value:
        """Never traps: it may be computed where the kernel's own division would not have been."""
        positive = self.value(divisor)
        if (divisor.constant or 0) <= 0:
            positive = self.b(arith.MaxSI, positive, self._number(1))
        return self.b(kind, self.value(dividend), positive)
