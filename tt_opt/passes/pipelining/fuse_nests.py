"""Flattening a nest marked `tt.flatten` into one loop, whose pipeline then runs on across the outer iterations.

    for i:                   for t:
        prologue                 if first: prologue
        for j: body      =>      body
        epilogue                 if last: epilogue

Every op runs in the order that it had, since the inner loop is never empty; if it would be, the nest runs instead.
Its bounds follow from `i` alone, so the iterations can be counted first. The prologue only reads, and nothing that the
body writes, so each part takes a copy of as much of it as it needs. What the body's loads need gets an `if` of its own,
which the pipeliner can run ahead.
"""

from collections.abc import Iterable, Sequence

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.ir.types import MemDescType, i1, i64
from tt_opt.passes.pipelining.dependences import LOOPS, in_order, producers
from tt_opt.passes.pipelining.transport import LOADS
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.simplify.licm import hoist_invariants
from tt_opt.targets.options import Options

FLATTEN = "tt.flatten"


@register_pass("fuse-nested-loops", target="gpu", aliases=("tritongpu-fuse-nested-loops",))
def run(module: Module, options: Options) -> None:
    """Flatten a nest marked tt.flatten into one loop, so that its pipeline does not drain.

    A producer warp already runs on across the iterations of a nest, so specialised kernels are left as they are.
    """
    nests = [loop for loop in module.find(scf.For) if FLATTEN in loop.attrs and not loop.enclosing(ttg.WarpSpecialize)]
    if nests:
        hoist_invariants(module)
    for outer in reversed(nests):
        inner = [op for op in outer.walk()[1:] if isinstance(op, LOOPS)]
        if reason := _obstacle(outer, inner):
            outer.remark(f"this nest is not flattened: {reason}")
            continue
        assert isinstance(inner[0], scf.For)
        outer.remark("this nest is flattened into one loop")
        inner[0].remark("this loop becomes one with the loop around it")
        del outer.attrs[FLATTEN]
        _flatten_unless_empty(outer, inner[0])
    if nests:
        erase_dead_values(module)


def _obstacle(outer: scf.For, loops: Sequence[Op]) -> str | None:
    if len(loops) != 1 or not isinstance(inner := loops[0], scf.For) or inner.block is not outer.body:
        return "it must hold exactly one `for` loop, outside any `if`"
    bounding = producers(outer, [inner.lower, inner.upper], across_iterations=False)
    inputs = {inner.lower, inner.upper, *(value for op in bounding for value in op.free_values())}
    if outer.contains(inner.step) or inputs & set(outer.carried) or any(op.effects() for op in bounding):
        return "the inner loop's step changes, or its bounds do not follow from the outer index alone"
    prologue = list(inner.preceding())
    if not all(op.only_reads for op in prologue) or (not inner.only_reads and any(op.effects() for op in prologue)):
        return "it writes to memory before its inner loop, or both reads there and writes within"
    if any(isinstance(value.type, MemDescType) and outer.contains(value) for value in inner.free_values()):
        return "an operand stays in shared memory for a whole outer iteration"
    return None


def _flatten_unless_empty(outer: scf.For, inner: scf.For) -> None:
    _sink_broadcasts(outer, inner)
    b = Builder.before(outer)
    is_uneven = outer.contains(inner.lower) or outer.contains(inner.upper)
    total, inner_runs = _count_unevenly(b, outer, inner) if is_uneven else (None, _runs(b, inner))
    flat, empty = scf.branch_in_place_of(outer, b(arith.AndI, _runs(b, outer), inner_runs))
    total = total or flat(arith.MulI, _iteration_count(flat, outer), _iteration_count(flat, inner))
    flat.create(scf.Yield, _Flattening(outer, inner, flat, total, is_uneven).results)
    if not is_uneven:
        inner.replace_with(*inner.inits)
    empty.create(scf.Yield, empty.insert(outer.detach()).results)


def _runs(b: Builder, loop: scf.For, bounds: Sequence[Value] = ()) -> Value:
    return b(arith.CmpI, *(bounds or (loop.lower, loop.upper)), predicate="slt")


def _count_unevenly(b: Builder, outer: scf.For, inner: scf.For) -> Sequence[Value]:
    """The iterations of all the inner loops together, and whether each has some."""
    counting = scf.for_loop(
        b, outer.lower, outer.upper, outer.step, [arith.constant(b, 0, i64), arith.constant(b, 1, i1)]
    )
    b, (total, all_run) = Builder.at_end(counting.body), counting.carried
    bounds = _computed_again(b, outer, [inner.lower, inner.upper], {outer.induction: counting.induction})
    total = b(arith.AddI, total, _iteration_count(b, inner, bounds))
    b.create(scf.Yield, [total, b(arith.AndI, all_run, _runs(b, inner, bounds))])
    return counting.results


def _computed_again(b: Builder, outer: scf.For, values: Iterable[Value], mapping: ValueMap) -> list[Value]:
    """Copies of values of the outer body."""
    values = list(values)
    for op in in_order(outer.body, producers(outer, values, across_iterations=False)):
        if op.result not in mapping:
            b.clone(op, mapping)
    return [mapping.get(value, value) for value in values]


def _sink_broadcasts(outer: scf.For, inner: scf.For) -> None:
    """It is cheaper to carry what is repeated than its repetitions."""
    for op in reversed(list(outer.body)):
        repeats = isinstance(op, tt.Broadcast | tt.Splat | tt.ExpandDims)
        if repeats and (users := [user for user in op.result.users if inner.contains(user)]):
            op.result.replace_uses(Builder.at_start(inner.body).clone(op).result, users)


def _iteration_count(b: Builder, loop: scf.For, bounds: Sequence[Value] = ()) -> Value:
    lower, upper = bounds or (loop.lower, loop.upper)
    span = b(arith.SubI, b(arith.MaxSI, upper, lower), lower)
    span, step = (v if v.type is i64 else b(arith.ExtUI, v, type=i64) for v in (span, loop.step))
    return b(arith.CeilDivUI, span, step)


class _Flattening:
    def __init__(self, outer: scf.For, inner: scf.For, b: Builder, iterations: Value, is_uneven: bool) -> None:
        self.outer, self.inner = outer, inner
        start = arith.constant(b, 0, inner.lower.type) if is_uneven else inner.lower  # Of the index that is carried.
        self.loop = scf.for_loop(b, arith.constant(b, 0, i64), iterations, arith.constant(b, 1, i64))
        self.loop.attrs = outer.attrs | inner.attrs
        self.b = b = Builder.before(Builder.at_end(self.loop.body).create(scf.Yield))
        i, carried = self.loop.add_carried(outer.lower), self.loop.add_carried(start)
        state = [self.loop.add_carried(init) for init in outer.inits]
        self.results = [self.loop.results[argument.index - 1] for argument in state]
        self.start: ValueMap = {outer.induction: i, **dict(zip(outer.carried, state))}
        lower, upper = _computed_again(b, outer, [inner.lower, inner.upper], dict(self.start))
        j = b(arith.AddI, lower, carried) if is_uneven else carried
        self.first = b(arith.CmpI, carried, start, predicate="eq")
        self.last = b(arith.CmpI, b(arith.SubI, upper, j), inner.step, predicate="ule")
        self._carry(i, b(arith.Select, self.last, b(arith.AddI, i, outer.step), i))
        self._carry(carried, b(arith.Select, self.last, start, b(arith.AddI, carried, inner.step)))

        mapping: ValueMap = {inner.induction: j}
        slots = self._prologue(mapping)
        for op in inner.body.without_terminator():
            b.clone(op, mapping)
        self._epilogue(slots, [mapping.get(value, value) for value in inner.yielded], state)

    def _carry(self, argument: Value, following: Value) -> None:
        self.loop.set_yielded(argument.index - 1, following)

    def _if(self, condition: Value, otherwise: list[Value]) -> tuple[scf.If, Builder]:
        branch = self.b.create(scf.If, condition, types=[value.type for value in otherwise])
        Builder.at_end(branch.else_region.add_block()).create(scf.Yield, otherwise)
        return branch, Builder.at_end(branch.then_region.add_block())

    def _prologue(self, mapping: ValueMap) -> list[Value]:
        """Fills `mapping` with what the body reads, and returns the arguments that carry the inner loop's values."""
        outer, inner, before = self.outer, self.inner, Builder.before(self.loop)
        inputs = {v: v for op in inner.body for v in op.free_values() if v.block is outer.body}
        sources = inputs | dict(zip(inner.carried, inner.inits))
        at_first = {outer.induction: outer.lower, **dict(zip(outer.carried, outer.inits))}
        held = dict(
            zip(sources, map(self.loop.add_carried, _computed_again(before, outer, sources.values(), at_first)))
        )
        mapping |= held
        loads = [op for op in inner.body if isinstance(op, LOADS)]
        addresses = {
            v for op in (*loads, *producers(inner, [v for op in loads for v in op.operands])) for v in op.free_values()
        }
        fresh = [value for value, source in sources.items() if outer.contains(source)]
        for group in ([v for v in fresh if v in addresses], [v for v in fresh if v not in addresses]):
            if group:
                branch, b = self._if(self.first, [held[value] for value in group])
                b.create(scf.Yield, _computed_again(b, outer, [sources[value] for value in group], dict(self.start)))
                mapping |= zip(group, branch.results)
        for value in inputs:
            self._carry(held[value], mapping[value])
        return [held[argument] for argument in inner.carried]

    def _epilogue(self, slots: list[Value], ends: list[Value], state: list[Value]) -> None:
        outer, inner = self.outer, self.inner
        # For an argument: its value after the inner loop's last iteration, and after the others.
        through_branch: dict[Value, tuple[Value, Value]] = {}
        for slot, init, end in zip(slots, inner.inits, ends):
            if outer.contains(init) or self._starts_afresh(slot, init):
                self._carry(slot, end)
            elif isinstance(end.op, arith.AddI | arith.SubI) or end.type.element.is_pointer:
                self._carry(slot, self.b(arith.Select, self.last, init, end))
            else:
                through_branch[slot] = init, end
        for argument, following in zip(state, outer.yielded):
            if all(
                op.traits & (PURE | MAY_TRAP) == PURE for op in producers(outer, [following], across_iterations=False)
            ):
                (computed,) = _computed_again(self.b, outer, [following], dict(self.start))
                self._carry(argument, self.b(arith.Select, self.last, computed, argument))
            else:
                through_branch[argument] = following, argument
        branch, b = self._if(self.last, [other for _, other in through_branch.values()])
        mapping = self.start | dict(zip(inner.results, ends))
        late = [op for op in outer.body.without_terminator() if inner.is_before(op)]
        inputs = [value for op in (*late, outer.body.terminator) for value in op.free_values()]
        _computed_again(
            b, outer, [value for value in inputs if value.op is not inner and value.op not in late], mapping
        )
        for op in late:
            b.clone(op, mapping)
        b.create(scf.Yield, [mapping.get(value, value) for value, _ in through_branch.values()])
        for argument, result in zip(through_branch, branch.results):
            self._carry(argument, result)

    def _starts_afresh(self, accumulator: Value, init: Value) -> bool:
        """`wgmma` can ignore its accumulator, which is better than clearing registers that may be in flight."""
        dot, *others = [op for op in accumulator.users if op is not self.loop.body.terminator] or [self.loop]
        if others or not isinstance(dot, ttng.WarpGroupDot) or dot.c is not accumulator or dot.use_c:
            return False
        if arith.constant_value(init) != 0:
            return False
        b = Builder.before(dot)
        dot.use_c = b(arith.XOrI, self.first, arith.constant(b, 1, i1))
        return True
