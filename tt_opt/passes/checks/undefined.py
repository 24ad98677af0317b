"""Following the elements that a load masks off without `other`, to see whether one reaches memory or an address.

    %x = tt.load %p, %mask             %x = tt.load %p, %mask;  %marks = select %mask, 0, this load's site
    %s = tt.reduce %x           =>     %s = tt.reduce %x;       %mark = max of %marks
    tt.store %q, %s                    if %mark > 0: ttc.check fault;  tt.store %q, %s

The kernel's own values do not change. Marks end at a call that stays one, and at ops that `marks.spreads` lacks.
"""

from collections.abc import Sequence

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.analysis.integers.nests import conjuncts
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.findings.sites import Site
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import ends
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import Type, f32, i1, i32
from tt_opt.passes.checks import marks
from tt_opt.passes.checks.companions import Companions
from tt_opt.passes.checks.probes import (
    Access,
    Sites,
    adding_sites,
    address,
    elementwise,
    highest,
    mask_of,
    own_ops,
    report_any,
)
from tt_opt.passes.cpu.dot_operands import widened
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("check-undefined", target="cpu")
def run(module: Module, options: Options) -> None:
    """For the device `check`: report a masked-off value without `other` that reaches a store or an address."""
    if not has_tiles(module, options):
        return
    ops = own_ops(module)
    with adding_sites(module) as sites:
        origins = _Origins(ops, sites)
        for op in ops:
            if isinstance(op, Access):
                origins.check(op)


def _that_count(b: Scalars, op: Op, given: list[Value]) -> list[Value]:
    """The operands' marks, but for those where the other operand decides alone, as in `False & x` and `0 * x`."""
    is_either = isinstance(op, arith.OrI) and op.result.type.element is i1
    if not (is_either or isinstance(op, arith.AndI | arith.MulI | arith.MulF | tt.Dot)):
        return given

    def leaves_open(b: Scalars, x: Value, mark: Value) -> Int:
        if not x.type.is_float:
            return b.select(b.compare("eq", x, int(is_either)), mark, 1)
        x = widened(b, x, f32) if x.type.bits < 32 else x
        return b.select(b(arith.CmpF, x, b.value(0, x.type), predicate="oeq"), mark, 1)

    counting = list(given)
    for own, other in [(own, other) for own, other in ((0, 1), (1, 0)) if marks.is_marked(given[own])]:
        is_open = elementwise(b, i32, leaves_open, op.operands[other], given[other])
        if isinstance(op, tt.Dot):  # It takes a whole row or column of zeros.
            rank = is_open.type.rank
            is_open = marks.along(b, highest(b, is_open, rank - 1 - own), rank - 2 + own, given[own].type)
        counting[own] = elementwise(
            b, i32, lambda b, x, mark: b.select(b.compare("ne", x, 0), mark, 0), is_open, given[own]
        )
    return counting


class _Origins(Companions):
    """An element's mark is the site of the load that left it undefined."""

    def __init__(self, ops: Sequence[Op], sites: Sites) -> None:
        super().__init__(ops)
        self._sites = sites

    def is_seed(self, op: Op) -> bool:
        return isinstance(op, tt.Load) and op.mask is not None and op.other is None

    def followed(self, op: Op) -> Sequence[Value]:
        if isinstance(op, tt.Load):
            return [op.other] if op.other else []
        return op.operands if marks.spreads(op) else []

    def type_for(self, type: Type) -> Type:
        return type.with_element(i32)

    def plain(self, b: Scalars, value: Value) -> Value:
        return marks.unmarked(b, value)

    def derive(self, b: Scalars, op: Op, result: Value) -> Value:
        if not isinstance(op, tt.Load):
            return marks.spread(b, op, result, _that_count(b, op, [self.of(b, operand) for operand in op.operands]))
        assert op.mask is not None
        text = "this load has no `other`, so what it masks off is undefined"
        outside = self.of(b, op.other) if op.other else b.value(self._sites.add(op, Site("cause", (), text)))
        return elementwise(b, i32, lambda b, is_on, mark: b.select(is_on, 0, mark), op.mask, outside)

    def check(self, op: Access) -> None:
        b, mask = Scalars.ahead_of(op), mask_of(op)
        uses = [(mask, None, "the mask"), (op.ptr, mask, "the address")] if mask else [(op.ptr, None, "the address")]
        if not isinstance(op, tt.Load):
            uses += [(value, mask, "the value") for value in op.operands[1:] if value is not mask]
        for value, guard, text in uses:
            if value not in self.affected or (guard and self._is_masked_off(value, guard)):
                continue
            found = self.of(b, value)
            if guard:
                found = elementwise(b, i32, lambda b, is_on, mark: b.select(is_on, mark, 0), guard, found)
            site = self._sites.add(op, Site("undefined", (), text, op.ptr.type.shape))
            report_any(b, site, found, lambda b, index: [address(b, b.extract(op.ptr, index))])

    def _is_masked_off(self, value: Value, mask: Value) -> bool:
        """The common case needs no code: it is computed element by element from loads under the same mask."""

        def parts(value: Value) -> list[Value]:
            operands = value.op.operands if value.op and value.op.traits & ELEMENTWISE else []
            return [operand for operand in operands if operand in self.affected]

        loads, needed = [end.defined_by(tt.Load) for end in ends(value, parts)], set(conjuncts(mask))
        return all(load and load.mask and needed.issuperset(conjuncts(load.mask)) for load in loads)
