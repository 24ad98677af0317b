"""How small and how large a scalar gets over a whole launch, as expressions that the launcher can evaluate."""

from math import prod
from typing import NamedTuple

from tt_opt.analysis.access import AccessAnalysis
from tt_opt.analysis.access_polynomial import ZERO, Atom, Poly, Trip
from tt_opt.analysis.axis import AxisAnalysis
from tt_opt.analysis.launch import launch_expression
from tt_opt.dialects import arith, scf, tt
from tt_opt.ir.core import Value

Term = int | str  # A number, or a launch expression.


class Unsuitable(Exception):
    """Says why an access cannot become a TMA copy."""


class Range(NamedTuple):
    low: Term
    high: Term


def plus(*terms: Term) -> Term:
    number = sum(term for term in terms if isinstance(term, int))
    parts = [term for term in terms if isinstance(term, str)] + [str(number)] * bool(number)
    if len(parts) <= bool(number):
        return number
    return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})".replace("+ -", "- ")


def times(*terms: Term) -> Term:
    number = prod(term for term in terms if isinstance(term, int))
    parts = sorted(term for term in terms if isinstance(term, str))
    return " * ".join([str(number)] * (number != 1) + parts) if parts and number else number


def _extreme(name: str, lhs: Term, rhs: Term) -> Term:
    if isinstance(lhs, int) and isinstance(rhs, int):
        return min(lhs, rhs) if name == "min" else max(lhs, rhs)
    return lhs if lhs == rhs else f"{name}({lhs}, {rhs})"


def _quotient(dividend: Term, divisor: Term) -> Term:
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // max(divisor, 1)
    if dividend == 0 or divisor == 1:
        return dividend
    return f"({dividend} // {_extreme('max', divisor, 1)})"


def is_invariant(atom: Atom) -> bool:
    return isinstance(atom, Value) and launch_expression(atom) is not None


def invariant_part(poly: Poly) -> Poly:
    return poly.substitute(lambda atom: Poly.of(atom) if is_invariant(atom) else ZERO)


class LaunchBounds:
    """Every factor of a polynomial is taken not to be negative; `conditions` collects what makes that so."""

    def __init__(self, access: AccessAnalysis, axis: AxisAnalysis) -> None:
        self.access, self.axis = access, axis
        self.conditions: list[str] = []
        self.alignments: list[str] = []  # The conditions that fail for everyday sizes.
        self._atoms: dict[Atom, Range] = {}

    def require_at_least(self, term: Term, least: int, complaint: str) -> None:
        if isinstance(term, str):
            self.conditions.append(f"{term} >= {least}")
        elif term < least:
            raise Unsuitable(complaint)

    def require_below(self, term: Term, limit: Term, complaint: str) -> None:
        if isinstance(term, str) or isinstance(limit, str):
            self.conditions.append(f"{term} < {limit}")
        elif term >= limit:
            raise Unsuitable(complaint)

    def require_multiple(self, poly: Poly, unit: int, complaint: str) -> None:
        """Term by term, from the factors that are the same in the whole launch and from what is promised of others."""
        for product, factor in poly.terms.items():
            values = [atom for atom in product.atoms if isinstance(atom, Value)]
            if prod([factor, *(self.axis[value].divisibility[0] for value in values)]) % unit == 0:
                continue
            invariant = [self.of_atom(value).low for value in values if is_invariant(value)]
            if not invariant:
                raise Unsuitable(complaint)
            self.alignments.append(f"{times(abs(factor), *invariant)} % {unit} == 0")

    def of(self, poly: Poly) -> Range:
        lows, highs = [], []
        for product, factor in poly.terms.items():
            ranges = [self.of_atom(atom) for atom in product.atoms]
            ends = [times(factor, *(r.low for r in ranges)), times(factor, *(r.high for r in ranges))]
            lows.append(ends[factor < 0])
            highs.append(ends[factor > 0])
        return Range(plus(*lows), plus(*highs))

    def magnitude(self, poly: Poly) -> Term:
        """No sum of some of the terms is further from zero than this."""
        return self.of(Poly((product, abs(factor)) for product, factor in poly.terms.items())).high

    def of_atom(self, atom: Atom) -> Range:
        if atom not in self._atoms:
            self._atoms[atom] = found = self._derive(atom)
            if not (isinstance(found.low, str) and found.low.startswith("grid")):
                self.require_at_least(found.low, 0, "its offset may be negative")
        return self._atoms[atom]

    def _of_value(self, value: Value) -> Range:
        loop = value.block.parent_op
        if isinstance(loop, scf.For) and value is loop.induction:
            return Range(self._of_value(loop.lower).low, plus(self._of_value(loop.upper).high, -1))
        return self.of(self.access.affine(value).start)

    def _derive(self, atom: Atom) -> Range:
        if isinstance(atom, Trip):
            lower, upper, step = map(self._of_value, atom.loop.operands[:3])
            return Range(0, _quotient(_extreme("max", plus(upper.high, times(-1, lower.low), -1), 0), step.low))
        if isinstance(atom, Value) and (expression := launch_expression(atom)):
            return Range(expression, expression)
        op = atom.op if isinstance(atom, Value) else None
        if isinstance(op, tt.GridQuery):
            size = f"grid{tt.AXES[op.axis]}"
            return Range(0, plus(size, -1)) if isinstance(op, tt.GetProgramId) else Range(size, size)
        if isinstance(op, arith.MinSI | arith.MaxSI):
            name = "min" if isinstance(op, arith.MinSI) else "max"
            return Range(*(_extreme(name, *ends) for ends in zip(*map(self._of_value, op.operands))))
        if isinstance(op, arith.Select):
            lows, highs = zip(*map(self._of_value, op.operands[1:]))
            return Range(_extreme("min", *lows), _extreme("max", *highs))
        if isinstance(op, arith.DivSI | arith.DivUI | arith.RemSI | arith.RemUI):
            dividend, divisor = map(self._of_value, op.operands)
            self.require_at_least(dividend.low, 0, "it divides a number that may be negative")
            self.require_at_least(divisor.low, 1, "it divides by a number that may not be positive")
            is_remainder = isinstance(op, arith.RemSI | arith.RemUI)
            return Range(0, plus(divisor.high, -1) if is_remainder else _quotient(dividend.high, divisor.low))
        source = op.name if op else "a carried value"
        raise Unsuitable(f"its position comes from {source}, whose range is not known at launch")
