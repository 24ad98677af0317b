"""Ranges whose ends are polynomials in what the launcher knows: how small and large a value gets in a whole launch.

pid * 128 + arange(128)    is in    0 .. 128 * grid - 1    if a guard shows that this is below 2^31
"""

from __future__ import annotations

from contextlib import suppress
from math import prod

from tt_opt.analysis.integers.access import AccessAnalysis, Affine
from tt_opt.analysis.integers.affine import CLAMPS, DIVISIONS, REMAINDERS, Order, order_of
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.conditions import Multiple, NotNegative
from tt_opt.analysis.integers.launch_scalars import LaunchScalars
from tt_opt.analysis.integers.polynomial import ONE, ZERO, Atom, Iteration, Poly, Widened
from tt_opt.analysis.integers.ranges import RULES, Range, swept
from tt_opt.analysis.launch_values import is_launch_invariant
from tt_opt.dialects import scf, tt
from tt_opt.ir.core import Op, Value

_OVERFLOWS = "its arithmetic overflows"
_MAX_FACTOR = 2**31 - 1
_MAX_TERM = 2**57  # The launcher computes in 64 bits, in which a polynomial's terms then add up safely.


class Unsuitable(Exception):
    """Says why no guard can make a rewrite safe."""


def is_invariant(atom: Atom) -> bool:
    return isinstance(atom, Value) and is_launch_invariant(atom)


def invariant_part(poly: Poly) -> Poly:
    return poly.substitute(lambda atom: Poly.of(atom) if is_invariant(atom) else ZERO)


class LaunchBounds:
    """Every factor of a polynomial is taken not to be negative; `conditions` collects what makes that so.

    What `access` says holds only after `require_no_overflow`, which must therefore be the last call.
    """

    def __init__(self, prelude: LaunchScalars, axis: AxisAnalysis, covered: dict[Atom, bool] | None = None) -> None:
        self.prelude, self.axis = prelude, axis
        self._covered = {} if covered is None else covered
        self.access = AccessAnalysis(symbolic=True, can_bound=self.covers)
        self.conditions: list[NotNegative] = []
        self.alignments: list[Multiple] = []
        self._atoms: dict[Atom, Range[Poly]] = {}
        self._orders: list[Order] = []

    def fresh(self, at: Op | None = None) -> LaunchBounds:
        """For the same kernel, with no conditions yet. Its ranges may hold only in the programs that get to `at`."""
        bounds = LaunchBounds(self.prelude, self.axis, self._covered)
        while at and (holder := at.parent_op):
            if isinstance(holder, scf.If) and (order := order_of(holder.condition)) and order.is_signed:
                bounds._orders.append(order if at.block.region is holder.then_region else order.negated)
            at = holder
        return bounds

    def require(self, margin: Poly, complaint: str) -> None:
        """That `margin` is not negative."""
        if margin.constant is None:
            self.conditions.append(NotNegative((margin,)))
        elif margin.constant < 0:
            raise Unsuitable(complaint)

    def is_multiple(self, poly: Poly, unit: int) -> bool:
        """By what is promised of its factors."""
        return poly.divisor(lambda value: self.axis[value].element_divisibility) % unit == 0

    def require_multiple(self, poly: Poly, unit: int, complaint: str) -> None:
        """Term by term, from what is promised of its factors, or else from those that the launcher can check."""
        for product, factor in poly.terms.items():
            if self.is_multiple(Poly([(product, factor)]), unit):
                continue
            invariant = [self._of_atom(atom).low for atom in product.atoms if is_invariant(atom)]
            wrapped = [atom.number for atom in product.atoms if isinstance(atom, Widened)]
            if invariant:
                self.alignments.append(Multiple(prod(invariant, start=Poly.of(abs(factor))), unit))
            elif wrapped:  # Wrapping leaves the low bits alone.
                self.require_multiple(wrapped[0] * factor, unit, complaint)
            else:
                raise Unsuitable(complaint)

    def require_no_overflow(self) -> None:
        for form, is_signed in self.access.assumed:  # Bounding these may add more.
            self._require_fit(form, 32)
            if not is_signed:
                self.require(self._of_form(form).low, "it reads a negative number as unsigned")

    def _require_fit(self, form: Affine, bits: int) -> None:
        """That no element wraps at `bits`."""
        atom = form.start.value
        if not form.varying and atom and atom.type.bits <= bits:
            return
        furthest = self.magnitude(form.start)
        for stride, size in zip(form.strides, form.shape):
            furthest += self.magnitude(stride * (size - 1))
        self.require(min(2 ** (bits - 1), _MAX_TERM) - 1 - furthest, _OVERFLOWS)

    def of(self, poly: Poly) -> Range[Poly]:
        low = high = ZERO
        for product, factor in poly.terms.items():
            ranges = [self._of_atom(atom) for atom in product.atoms]
            ends = [prod((r[end] for r in ranges), start=Poly.of(factor)) for end in (0, 1)]
            low, high = low + ends[factor < 0], high + ends[factor > 0]
        return Range(low, high)

    def covers(self, poly: Poly) -> bool:
        """Whether its range is known at launch. Asking adds no condition."""
        for atom in poly.atoms():
            if atom not in self._covered:
                self._covered[atom] = False
                with suppress(Unsuitable):
                    trial = self.fresh()
                    trial._of_atom(atom)
                    trial.require_no_overflow()
                    self._covered[atom] = True
        return all(self._covered[atom] for atom in poly.atoms())

    def magnitude(self, poly: Poly) -> Poly:
        """No sum of some of the terms is further from zero than this."""
        for product, factor in poly.terms.items():
            self._require_small_product(product.atoms, abs(factor))
        return self.of(Poly((product, abs(factor)) for product, factor in poly.terms.items())).high

    def _require_small_product(self, atoms: tuple[Atom, ...], factor: int) -> None:
        """The launcher's own multiplications must not overflow: each is of two numbers of 32 bits."""
        values = [atom.loop.induction if isinstance(atom, Iteration) else atom for atom in atoms]
        is_narrow = [isinstance(value, Value) and value.type.bits <= 32 for value in values]
        if all(is_narrow) and factor * _MAX_FACTOR ** len(atoms) <= _MAX_TERM:
            return
        so_far = ONE
        for index, atom in enumerate(atoms):
            high = self._of_atom(atom).high
            if len(atoms) > 1 and not is_narrow[index]:
                self.require(_MAX_FACTOR - high, _OVERFLOWS)
            if index > 1:
                self.require(_MAX_FACTOR - so_far, _OVERFLOWS)
            so_far *= high
        self.require(_MAX_TERM // factor - so_far, _OVERFLOWS)

    def _of_atom(self, atom: Atom) -> Range[Poly]:
        if atom not in self._atoms:
            self._atoms[atom] = self._derive(atom)
            self.require(self._atoms[atom].low, "its offset may be negative")
        return self._atoms[atom]

    def of_value(self, value: Value) -> Range[Poly]:
        """Of an integer, or of all elements of a tensor of them."""
        loop = value.block.parent_op
        if isinstance(loop, scf.For) and value is loop.induction:
            self._require_upwards(loop)
            return Range(self.of_value(loop.lower).low, self.of_value(loop.upper).high - 1)
        if is_invariant(value) and value.type.bits > 1:
            same = self.prelude.poly(Poly.of(value))
            return Range(same, same)
        form = self.access.affine(value)
        if not form.is_regular or form.spans:
            raise Unsuitable("its indices are not sums of products")
        self._require_fit(form, value.type.element.bits)
        return self._of_form(form)

    def _of_form(self, form: Affine) -> Range[Poly]:
        lengths = (self.of(stride * (size - 1)) for stride, size in zip(form.strides, form.shape))
        return swept(self.prelude, self.of(form.start), lengths)

    def _require_upwards(self, loop: scf.For) -> None:
        if loop.is_unsigned:
            raise Unsuitable("its loop counts without a sign")
        self.require(self.of_value(loop.step).low - 1, "its loop counts down")

    def _derive(self, atom: Atom) -> Range[Poly]:
        if isinstance(atom, Iteration):
            self._require_upwards(atom.loop)
            lower, upper, step = map(self.of_value, atom.loop.operands[:3])
            return Range(ZERO, self.prelude.quotient(self.prelude.max(upper.high - lower.low - 1, 0), step.low))
        op = atom.op if isinstance(atom, Value) else None
        if isinstance(op, tt.GridQuery):
            size = self.prelude.grid(op.axis)
            if isinstance(op, tt.GetProgramId):
                last = self.prelude.quotient(size - 1, Poly.of(op.programs_per_id))
                for order in self._orders:
                    if order.smaller is atom and is_invariant(order.larger):
                        limit = self.prelude.poly(Poly.of(order.larger)) - int(order.is_strict)
                        last = self.prelude.min(last, self.prelude.max(limit, 0))
                return Range(ZERO, last)
            return Range(size, size)
        if is_invariant(atom):
            same = self.prelude.poly(Poly.of(atom))
            return Range(same, same)
        if not isinstance(op, (*CLAMPS, *DIVISIONS)):
            source = op.name if op else "a carried or a loaded value"
            raise Unsuitable(f"its position comes from {source}, whose range is not known at launch")
        x, y = map(self.of_value, op.operands[-2:])
        if isinstance(op, DIVISIONS):
            self.require(x.low, "it divides a number that may be negative")
            self.require(y.low - 1, "it divides by a number that may not be positive")
            x = Range(ZERO, y.high if isinstance(op, REMAINDERS) else x.high)  # Looser, for guards with fewer ops.
        return RULES[type(op)](self.prelude, x, y)
