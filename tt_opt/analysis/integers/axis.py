"""What is known of every value while compiling: its range, and where it counts up, is aligned, or repeats.

The rules are in axis_rules.py. This walk applies them until the facts of loops and branches no longer change.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache

from tt_opt.analysis.hints import HINTS, has_hints, read_hint
from tt_opt.analysis.integers import bounds as bounds_rules
from tt_opt.analysis.integers.axis_rules import AxisInfo, derive, either, shared, uniform, unknown, whole
from tt_opt.analysis.integers.bounds import any_value
from tt_opt.analysis.integers.divisibility import of_sum, power_dividing
from tt_opt.analysis.integers.floats import truncated_bounds
from tt_opt.analysis.integers.ranges import Range
from tt_opt.dialects import arith, cf, llvm, scf, tt, ttg, ub
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import MemDescType

__all__ = ["AxisAnalysis", "AxisInfo"]

_TESTS = (arith.CmpI, arith.RemSI)


class AxisAnalysis:
    """`analysis[value]` gives the `AxisInfo` of any value in a module or function, also of one made later.

    The facts of `trusted` values rest on a hint, an assumption, or on poison never being looked at.
    """

    def __init__(self, root: Op) -> None:
        self._facts: dict[Value, AxisInfo] = {}
        self._joined: dict[Value, AxisInfo] = {}  # For a block argument, all that has flowed into it.
        self.trusted: set[Value] = set()
        self._undefined: set[Value] = set()  # Arguments into which only poison has flowed.
        functions = [root] if isinstance(root, tt.Func) else [op for op in root.regions[0].block if op.regions]
        self._calls: dict[str, list[tt.Call]] = {}
        if len(functions) > 1:
            for call in root.find(tt.Call):
                self._calls.setdefault(call.callee, []).append(call)
        self._visited: dict[Op, bool] = {}  # True once finished.
        self._derived_from: dict[Op, list[AxisInfo]] = {}  # When a loop is walked again, most ops stay as they are.
        # The values that an assumption may be about. Of those that are made later, any may be.
        self._tested: set[Value] | None = _tested_values(root)
        for function in functions:
            if isinstance(function, tt.Func):
                self._visit_function(function)
        self._tested = None

    def __getitem__(self, value: Value) -> AxisInfo:
        info = self._facts.get(value)
        if info is None and value.op and not value.op.regions:
            self._visit_op(value.op)
            info = self._facts.get(value)
        return info or unknown(value.type)

    def vector_width(self, pointer: Value, dim: int, mask: Value | None = None) -> int:
        """How many neighbours along `dim` one aligned access may move, under one bit of the mask."""
        width = self[pointer].aligned_run(dim)
        return min(width, self[mask].constancy[dim]) if mask and mask.type.is_tensor else width

    def _visit_function(self, function: tt.Func) -> None:
        if function in self._visited or not function.region.blocks:
            return
        self._visited[function] = False
        calls = [] if function.is_public else self._calls.get(function.sym_name, [])
        callers = [caller for call in calls if (caller := call.enclosing(tt.Func))]
        for caller in callers:
            self._visit_function(caller)
        if all(self._visited[caller] for caller in callers):
            for call in calls:
                self._flow(call.operands, function.params)
        for index, parameter in enumerate(function.params):
            self._record(parameter, self[parameter], function.param_attrs(index))
        self._visit_region(function.region)
        self._visited[function] = True

    def _visit_region(self, region: Region) -> None:
        changed = True
        while changed:
            changed = False
            for block in region.blocks:
                self._visit_block(block)
                branch = block.last
                if isinstance(branch, cf.BranchOp):
                    for index, successor in enumerate(branch.successors):
                        changed |= self._flow(branch.arguments_for(index), successor.args)

    def _visit_block(self, block: Block) -> None:
        op = block.first
        while op is not None:
            if op.regions:
                self._visit_nested(op)
            elif op.results and type(op.results[0].type) is not MemDescType:
                self._visit_op(op)
            op = op.next

    def _visit_op(self, op: Op) -> None:
        result, facts = op.results[0], self._facts
        if self._undefined and isinstance(op, arith.Select) and not op.condition.type.is_tensor:
            self._derived_from.pop(op, None)
            self._choose(op, [[op.true_value], [op.false_value]])
            return
        operands = [facts.get(value) or self[value] for value in op.operands]
        if type(op) is arith.FPToSI:
            info = derive(op, operands)._replace(bounds=truncated_bounds(op, lambda value: self[value].bounds))
        elif self._derived_from.get(op) == operands:
            return
        else:
            info, self._derived_from[op] = derive(op, operands), operands
        for other in op.results[1:]:
            facts[other] = info if other.type is result.type else unknown(other.type)
        if self._tested is None or result in self._tested or (op.attrs and has_hints(op)):
            self._record(result, info)
        else:  # Most ops: nothing can have been promised of their result.
            facts[result] = info

    def _record(self, value: Value, derived: AxisInfo, hints: Mapping[str, object] | None = None) -> None:
        """Add what the kernel's author has promised to what follows from the rules."""
        if (op := value.op) and op.attrs and len(op.results) == 1 and has_hints(op):
            hints = op.attrs
        info = _with_hints(derived, value, hints) if hints else derived
        if value.type.is_int and value.type.bits > 1:
            info = _with_assumptions(info, value)
        self._facts[value] = info if info is derived and op and not op.regions else shared(info)
        if info is not derived and info != derived:
            self.trusted.add(value)

    def _visit_nested(self, op: Op) -> None:
        if isinstance(op, scf.For):
            self._record(op.induction, self._induction(op))
            self._flow(op.inits, op.carried)
            self._visit_block(op.body)
            while self._flow(op.yielded, op.carried):
                self._visit_block(op.body)
            self._choose(op, [op.carried])
        elif isinstance(op, scf.While):
            before, after = op.before.block, op.after.block
            self._flow(op.inits, before.args)
            while True:
                self._visit_block(before)
                self._copy(before.terminator.operands[1:], after.args)
                self._visit_block(after)
                if not self._flow(after.terminator.operands, before.args):
                    break
            self._choose(op, [after.args])
        else:
            if isinstance(op, ttg.WarpSpecialize):
                for partition in op.partitions:
                    self._copy(op.captures, partition.block.args)
            for region in op.regions:
                self._visit_region(region)
            if isinstance(op, scf.If) and op.results:
                self._choose(op, [region.block.terminator.operands for region in op.regions])
            elif isinstance(op, ttg.WarpSpecialize):
                self._choose(op, [op.default_region.block.terminator.operands])
            elif len(op.results) == 1:
                self._record(op.result, unknown(op.result.type))

    def _induction(self, loop: scf.For) -> AxisInfo:
        lower, upper, step = self[loop.lower], self[loop.upper], self[loop.step]
        divisibility = of_sum(lower.divisibility[0], step.divisibility[0])
        high = max((upper.bounds.high - 1) // divisibility * divisibility, lower.bounds.low)
        bounds = Range(lower.bounds.low, high)
        if step.bounds.low < 0 and markers.NOT_NEGATIVE not in loop.attrs:  # It may count down.
            bounds = bounds_rules.either(lower.bounds, upper.bounds)
        is_unsigned = loop.is_unsigned and min(lower.bounds.low, upper.bounds.low) < 0
        return uniform(loop.induction.type, divisibility, any_value(loop.induction.type) if is_unsigned else bounds)

    def _is_defined(self, value: Value) -> bool:
        return not isinstance(value.op, ub.Poison) and value not in self._undefined

    def _copy(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        for source, target in zip(sources, targets):
            self._facts[target] = self[source]

    def _choose(self, op: Op, alternatives: list[list[Value]]) -> None:
        for result, sources in zip(op.results, zip(*alternatives)):
            infos = [self[source] for source in sources if self._is_defined(source)]
            self._record(result, either(result.type, infos[0], infos[-1]) if infos else unknown(result.type))
            if len(infos) < len(sources):
                self.trusted.add(result)

    def _flow(self, sources: Sequence[Value], targets: Sequence[Value]) -> bool:
        """Weaken the targets' facts to cover the sources. Returns whether any changed."""
        changed = False
        for source, target, new in zip(sources, targets, [self[source] for source in sources]):
            old = self._joined.get(target)
            if not self._is_defined(source):
                self.trusted.add(target)
                self._undefined.update([] if old else [target])
                continue
            self._undefined.discard(target)
            if old is not None and new != old:
                bounds = bounds_rules.widened(old.bounds, new.bounds, target.type)
                new = either(target.type, old, new)._replace(bounds=bounds)
            if new != old:
                self._joined[target] = self._facts[target] = shared(new)
                changed = True
        return changed


def _with_hints(info: AxisInfo, value: Value, attrs: Mapping[str, object]) -> AxisInfo:
    is_remainder = isinstance(value.op, arith.RemSI) and value.type.is_tensor
    return _as_promised(info, whole(value.type), is_remainder, *map(attrs.get, HINTS))


@lru_cache(maxsize=1024)  # Most parameters have the same promise.
def _as_promised(info: AxisInfo, sizes: tuple[int, ...], is_remainder: bool, *hints: object) -> AxisInfo:
    contiguity, divisibility, constancy = (read_hint(dict(zip(HINTS, hints)), name, len(sizes)) for name in HINTS)
    if info.constant is not None:
        return info
    if is_remainder and max(*info.contiguity, *contiguity) == 1:
        divisibility = contiguity  # The promise is about the starts of runs, which we could not prove to be runs.
    return info._replace(
        contiguity=tuple(map(max, info.contiguity, map(min, contiguity, sizes))),
        divisibility=tuple(map(max, info.divisibility, divisibility)),
        constancy=tuple(map(max, info.constancy, map(min, constancy, sizes))),
    )


def _tested_values(root: Op) -> set[Value]:
    return {test.operands[0] for test in root.find(*_TESTS)} if root.find(llvm.Assume) else set()


def _is_assumed(condition: Value, block: Block) -> bool:
    """An assumption holds for a value only if it is reached whenever the value is made: in the same block."""

    def conjunctions(value: Value) -> list[Value]:
        return [user.result for user in value.users if isinstance(user, arith.AndI) and user.parent is block]

    users = (user for value in reachable([condition], conjunctions) for user in value.users)
    return any(isinstance(user, llvm.Assume) and user.parent is block for user in users)


def _with_assumptions(info: AxisInfo, value: Value) -> AxisInfo:
    """Use `assume(value >= c)`, `assume(value < c)` and `assume(value % c == 0)`."""
    for user in value.users:
        if not isinstance(user, _TESTS) or user.operands[0] is not value:
            continue
        number = arith.constant_value(user.operands[1])
        if number is None:
            continue
        if isinstance(user, arith.RemSI):
            tests = [test for test in user.result.users if isinstance(test, arith.CmpI) and test.predicate == "eq"]
            if any(arith.constant_value(t.rhs) == 0 and _is_assumed(t.result, value.block) for t in tests):
                info = info._replace(divisibility=(max(info.divisibility[0], power_dividing(number)),))
        elif _is_assumed(user.result, value.block):
            low, high = info.bounds
            if user.predicate in ("sge", "sgt"):
                low = max(low, number + (user.predicate == "sgt"))
            elif user.predicate in ("sle", "slt"):
                high = min(high, number - (user.predicate == "slt"))
            if low <= high:
                info = info._replace(bounds=Range(low, high))
    return info
