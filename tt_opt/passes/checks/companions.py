"""A second value that travels beside one of the kernel's, through its loops and branches too."""

from collections.abc import Sequence

from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import scf
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import Type
from tt_opt.passes.cpu.scalars import Scalars

_FLOW = scf.For | scf.While | scf.If


class Companions:
    """Values that a seed flows into have one. It is built when it is first asked for."""

    def __init__(self, ops: Sequence[Op]) -> None:
        arguments = [arg for op in ops if isinstance(op, _FLOW) for r in op.regions for b in r.blocks for arg in b.args]
        flows_into: dict[Value, list[Value]] = {}
        for value in [*arguments, *(result for op in ops for result in op.results)]:
            for source in self.sources(value):
                flows_into.setdefault(source, []).append(value)
        seeds = [op.result for op in ops if self.is_seed(op)]
        self.affected = set(reachable(seeds, lambda value: flows_into.get(value, ())))
        self._known: dict[Value, Value] = {}

    def is_seed(self, op: Op) -> bool:
        raise NotImplementedError

    def followed(self, op: Op) -> Sequence[Value]:
        """The operands whose companions go into those of the results."""
        raise NotImplementedError

    def type_for(self, type: Type) -> Type:
        raise NotImplementedError

    def plain(self, b: Scalars, value: Value) -> Value:
        """What stands in for the companion of a value that has none."""
        raise NotImplementedError

    def derive(self, b: Scalars, op: Op, result: Value) -> Value:
        raise NotImplementedError

    def sources(self, value: Value) -> Sequence[Value]:
        if isinstance(value.op or value.block.parent_op, _FLOW):
            return passed_to(value)
        return self.followed(value.op) if value.op else ()

    def of(self, b: Scalars, value: Value) -> Value:
        """`b` is where it will be used."""
        if value not in self.affected:
            return self.plain(b, value)
        if value not in self._known:
            owner = value.op or value.block.parent_op
            assert owner is not None
            if isinstance(owner, _FLOW):
                self._pass_along(owner, value)
            else:
                self._known[value] = self.derive(Scalars.behind(owner), owner, value)
        return self._known[value]

    def _pass_along(self, op: scf.For | scf.While | scf.If, value: Value) -> None:
        """The receivers come first, since in a loop what is sent is made from them."""
        type = self.type_for(value.type)
        if isinstance(op, scf.For):
            place = value.index if value.op else value.index - 1
            first = self.of(Scalars.ahead_of(op), op.inits[place])
            if value not in self._known:  # An outer loop may have led back here.
                carried = self._known[op.carried[place]] = op.add_carried(first)
                self._known[op.results[place]] = op.results[-1]
                op.set_yielded(carried.index - 1, self.of(Scalars.ahead_of(op.body.terminator), op.yielded[place]))
        elif isinstance(op, scf.If):
            self._known[value] = op.add_result(type)
            self._send([(region.block.terminator, value.index) for region in op.regions])
        elif value.op is None and value.block is op.before.block:
            self._known[value] = value.block.add_arg(type)
            self._send([(op, value.index), (op.after.block.terminator, value.index)])
        else:
            after: Block = op.after.block
            self._known[after.args[value.index]] = after.add_arg(type)
            self._known[op.results[value.index]] = op.add_result(type)
            self._send([(op.before.block.terminator, value.index + 1)])

    def _send(self, operands: list[tuple[Op, int]]) -> None:
        """Each place is taken before any is filled, as filling one may add further places."""
        places = []
        for op, index in operands:
            field = op.operand_fields[-1]
            field.assign(op, [*field.values(op), op.operands[index]])
            places.append(len(op.operands) - 1)
        for (op, index), place in zip(operands, places):
            op.set_operand(place, self.of(Scalars.ahead_of(op), op.operands[index]))
