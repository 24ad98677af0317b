"""Polynomials over a kernel's scalars, and the ops that compute them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from operator import neg
from typing import Self

from tt_opt.analysis.integers.divisibility import MAX_DIVISIBILITY, of_product, of_sum
from tt_opt.analysis.integers.numbers import wrapped
from tt_opt.dialects import arith, scf
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import i1


@dataclass(frozen=True)
class Iteration:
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


Atom = Value | Iteration | TripCount | Widened | Divided  # A Value stands for its signed number.


class _Product(frozenset[Hashable]):
    """Atoms multiplied together. Their order is kept, for output that is the same on every run, but not compared.

    It is a set, of the atoms and of their powers, so that hashing and comparing it cost no call.
    """

    __slots__ = ("atoms",)
    atoms: tuple[Atom, ...]

    def __new__(cls, atoms: tuple[Atom, ...]) -> Self:
        product = super().__new__(cls, atoms)
        if len(product) < len(atoms):
            product = super().__new__(cls, Counter(atoms).items())
        product.atoms = atoms
        return product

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

    __slots__ = ("_hash", "_values", "constant", "terms")

    def __init__(self, terms: Iterable[tuple[_Product, int]] = ()) -> None:
        total: dict[_Product, int] = {}
        for product, factor in terms:
            total[product] = total.get(product, 0) + factor
        if 0 in total.values():
            total = {product: factor for product, factor in total.items() if factor}
        self.terms = total
        self.constant = total.get(_UNIT, 0) if len(total) == (_UNIT in total) else None
        self._hash: int | None = None
        self._values: list[Value] | None = None

    @staticmethod
    def of(item: int | Atom | Poly) -> Poly:
        if isinstance(item, int):
            return _number(item)
        if isinstance(item, Poly):
            return item
        if isinstance(item, Value) and (number := arith.constant_value(item)) is not None:
            return _number(-number if item.type is i1 else number)
        return Poly([(_Product((item,)), 1)])

    def __add__(self, other: Poly | int) -> Poly:
        other = other if isinstance(other, Poly) else Poly.of(other)
        if not (self.terms and other.terms):
            return self if self.terms else other
        return Poly([*self.terms.items(), *other.terms.items()])

    def __neg__(self) -> Poly:
        return self._scaled(-1)

    def __sub__(self, other: Poly | int) -> Poly:
        other = other if isinstance(other, Poly) else Poly.of(other)
        return Poly([*self.terms.items(), *zip(other.terms, map(neg, other.terms.values()))]) if other.terms else self

    def _scaled(self, scale: int) -> Poly:
        if self.constant is not None:
            return _number(self.constant * scale)
        return self if scale == 1 else Poly([(product, factor * scale) for product, factor in self.terms.items()])

    def __rsub__(self, other: int) -> Poly:
        return -self + other

    def __mul__(self, other: Poly | int) -> Poly:
        other = other if isinstance(other, Poly) else Poly.of(other)
        if other.constant is not None:
            return self._scaled(other.constant)
        if self.constant is not None:
            return other._scaled(self.constant)
        right = other.terms.items()
        return Poly([(_Product(a.atoms + b.atoms), m * n) for a, m in self.terms.items() for b, n in right])

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return (
            self.constant == other if isinstance(other, int) else isinstance(other, Poly) and self.terms == other.terms
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()) if self.constant is None else self.constant)
        return self._hash

    def __repr__(self) -> str:
        return self.spell(lambda value: f"%{value.name or '?'}")

    @property
    def atom(self) -> Atom | None:
        """The atom, if the polynomial is nothing more."""
        if len(self.terms) != 1:
            return None
        [(product, factor)] = self.terms.items()
        return product.atoms[0] if factor == 1 and len(product.atoms) == 1 else None

    @property
    def value(self) -> Value | None:
        atom = self.atom
        return atom if isinstance(atom, Value) else None

    def divisor(self, of_value: Callable[[Value], int]) -> int:
        """A power of two that divides it, given one for each value."""
        terms = (
            of_product(factor, *(of_value(atom) for atom in product.atoms if isinstance(atom, Value)))
            for product, factor in self.terms.items()
        )
        return of_sum(MAX_DIVISIBILITY, *terms)

    def atoms(self) -> list[Atom]:
        return list({atom: None for product in self.terms for atom in product.atoms})

    def values(self) -> list[Value]:
        """All that must exist where the polynomial is computed."""
        if self._values is None:
            self._values = list({value: None for atom in self.atoms() for value in _values_of(atom)})
        return list(self._values)

    def depends_on(self, op: Op) -> bool:
        return self.constant is None and any(map(op.contains, self.values()))

    def split(self, atom: Atom) -> tuple[Poly, Poly]:
        """The coefficient of `atom`, and the terms without it."""
        terms, divisor = self.terms.items(), _Product((atom,))
        coefficient = Poly([(rest, factor) for product, factor in terms if (rest := product.over(divisor)) is not None])
        return coefficient, Poly([term for term in terms if atom not in term[0].atoms])

    def divide(self, divisor: Poly) -> tuple[Poly, Poly]:
        """A quotient and a rest. The quotient takes every term that the divisor's leading term divides."""
        if not divisor:
            return ZERO, self
        lead, scale = max(divisor.terms.items(), key=lambda term: len(term[0].atoms))
        divisible = [(product.over(lead), factor) for product, factor in self.terms.items() if factor % scale == 0]
        quotient = Poly((product, factor // scale) for product, factor in divisible if product is not None)
        return quotient, self - quotient * divisor

    def substitute(self, replace: Callable[[Atom], Poly]) -> Poly:
        if self.constant is not None:
            return self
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
            return Poly.of(wrapped(number, bits, signed))
        return Poly.of(Widened(self, bits, signed))

    def spell(self, name: Callable[[Value], str]) -> str:
        terms = []
        for product, factor in self.terms.items():
            parts = [_spell_atom(atom, name) for atom in product.atoms]
            terms.append("*".join(parts if abs(factor) == 1 and parts else [str(abs(factor)), *parts]))
            terms[-1] = ("- " if factor < 0 else "+ ") + terms[-1]
        return " ".join(terms).removeprefix("+ ") or "0"


@lru_cache(maxsize=1024)
def _number(number: int) -> Poly:
    return Poly([(_UNIT, number)])


ZERO, ONE = _number(0), _number(1)


class Polynomials:
    """As a `Ring`."""

    add, sub = staticmethod(Poly.__add__), staticmethod(Poly.__sub__)

    def mul(self, part: Poly, factor: Poly | int) -> Poly:
        return Poly.of(factor) * part


POLYNOMIALS = Polynomials()


def _values_of(atom: Atom) -> list[Value]:
    match atom:
        case Value():
            return [atom]
        case Iteration(loop):
            return [loop.induction, loop.lower, loop.step]
        case TripCount(loop):
            return loop.operands[:3]
        case Widened(number):
            return number.values()
        case Divided(dividend, divisor):
            return dividend.values() + divisor.values()


def _spell_atom(atom: Atom, name: Callable[[Value], str]) -> str:
    match atom:
        case Iteration(loop) | TripCount(loop):
            return f"{'iteration' if isinstance(atom, Iteration) else 'iterations'}({name(loop.induction)})"
        case Widened(number, bits, signed):
            return f"{'i' if signed else 'u'}{bits}({number.spell(name)})"
        case Divided(dividend, divisor, is_remainder):
            return f"{'rem' if is_remainder else 'div'}({dividend.spell(name)}, {divisor.spell(name)})"
    return name(atom)
