"""How small and how large a scalar gets over a whole launch, in terms of what the launcher knows."""

from math import prod
from typing import NamedTuple

from tt_opt.analysis.access import AccessAnalysis
from tt_opt.analysis.access_polynomial import ONE, ZERO, Atom, Poly, Trip
from tt_opt.analysis.axis import AxisAnalysis
from tt_opt.analysis.launch_values import is_launch_invariant
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.core import Op, Value
from tt_opt.passes.guarded.guards import Multiple, NotNegative, Prelude


class Unsuitable(Exception):
    """Says why no guard can make a rewrite safe."""


class Range(NamedTuple):
    """Both ends belong to it, and are polynomials over values of the prelude."""

    low: Poly
    high: Poly


def is_invariant(atom: Atom) -> bool:
    return isinstance(atom, Value) and is_launch_invariant(atom)


def invariant_part(poly: Poly) -> Poly:
    return poly.substitute(lambda atom: Poly.of(atom) if is_invariant(atom) else ZERO)


class LaunchBounds:
    """Every factor of a polynomial is taken not to be negative; `conditions` collects what makes that so."""

    def __init__(self, prelude: Prelude, access: AccessAnalysis, axis: AxisAnalysis) -> None:
        self.prelude, self.access, self.axis = prelude, access, axis
        self.conditions: list[NotNegative] = []
        self.alignments: list[Multiple] = []
        self._atoms: dict[Atom, Range] = {}

    def require(self, margin: Poly, complaint: str) -> None:
        """That `margin` is not negative."""
        if margin.constant is None:
            self.conditions.append(NotNegative((margin,)))
        elif margin.constant < 0:
            raise Unsuitable(complaint)

    def require_multiple(self, poly: Poly, unit: int, complaint: str) -> None:
        """Term by term, from what is promised of its factors, or else from those that the launcher can check."""
        for product, factor in poly.terms.items():
            values = [atom for atom in product.atoms if isinstance(atom, Value)]
            if prod([factor, *(self.axis[value].divisibility[0] for value in values)]) % unit == 0:
                continue
            invariant = [self._of_atom(value).low for value in values if is_invariant(value)]
            if not invariant:
                raise Unsuitable(complaint)
            self.alignments.append(Multiple(prod(invariant, start=Poly.of(abs(factor))), unit))

    def of(self, poly: Poly) -> Range:
        low = high = ZERO
        for product, factor in poly.terms.items():
            ranges = [self._of_atom(atom) for atom in product.atoms]
            ends = [prod((r[end] for r in ranges), start=Poly.of(factor)) for end in (0, 1)]
            low, high = low + ends[factor < 0], high + ends[factor > 0]
        return Range(low, high)

    def covers(self, poly: Poly) -> bool:
        """Whether its range is known at launch. Asking adds no condition."""
        try:
            LaunchBounds(self.prelude, self.access, self.axis).of(poly)
        except Unsuitable:
            return False
        return True

    def magnitude(self, poly: Poly) -> Poly:
        """No sum of some of the terms is further from zero than this."""
        return self.of(Poly((product, abs(factor)) for product, factor in poly.terms.items())).high

    def _of_atom(self, atom: Atom) -> Range:
        if atom not in self._atoms:
            self._atoms[atom] = self._derive(atom)
            self.require(self._atoms[atom].low, "its offset may be negative")
        return self._atoms[atom]

    def _of_value(self, value: Value) -> Range:
        loop = value.block.parent_op
        if isinstance(loop, scf.For) and value is loop.induction:
            return Range(self._of_value(loop.lower).low, self._of_value(loop.upper).high - 1)
        return self.of(self.access.affine(value).start)

    def _derive(self, atom: Atom) -> Range:
        if isinstance(atom, Trip):
            lower, upper, step = map(self._of_value, atom.loop.operands[:3])
            return Range(ZERO, self._quotient(self.extreme(arith.MaxSI, upper.high - lower.low - 1, ZERO), step.low))
        op = atom.op if isinstance(atom, Value) else None
        if isinstance(op, tt.GridQuery):
            size = self.prelude.grid(op.axis)
            return Range(ZERO, size - 1) if isinstance(op, tt.GetProgramId) else Range(size, size)
        if is_invariant(atom):
            same = self.prelude.poly(Poly.of(atom))
            return Range(same, same)
        if isinstance(op, arith.MinSI | arith.MaxSI):
            return Range(*(self.extreme(type(op), *ends) for ends in zip(*map(self._of_value, op.operands))))
        if isinstance(op, arith.Select):
            lows, highs = zip(*map(self._of_value, op.operands[1:]))
            return Range(self.extreme(arith.MinSI, *lows), self.extreme(arith.MaxSI, *highs))
        if isinstance(op, arith.DivSI | arith.DivUI | arith.RemSI | arith.RemUI):
            dividend, divisor = map(self._of_value, op.operands)
            self.require(dividend.low, "it divides a number that may be negative")
            self.require(divisor.low - 1, "it divides by a number that may not be positive")
            is_remainder = isinstance(op, arith.RemSI | arith.RemUI)
            return Range(ZERO, divisor.high - 1 if is_remainder else self._quotient(dividend.high, divisor.low))
        source = op.name if op else "a carried value"
        raise Unsuitable(f"its position comes from {source}, whose range is not known at launch")

    def extreme(self, kind: type[Op], lhs: Poly, rhs: Poly) -> Poly:
        if (excess := (lhs - rhs).constant) is not None:
            return lhs if (excess > 0) == (kind is arith.MaxSI) else rhs
        return self.prelude.apply(kind, lhs, rhs)

    def _quotient(self, dividend: Poly, divisor: Poly) -> Poly:
        divisor = self.extreme(arith.MaxSI, divisor, ONE)
        if dividend.constant is not None and divisor.constant:
            return Poly.of(dividend.constant // divisor.constant)
        return dividend if divisor == 1 else self.prelude.apply(arith.DivSI, dividend, divisor)
