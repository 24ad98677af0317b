"""Following a tensor descriptor back, through loops, branches and calls, to where it was made."""

from collections.abc import Sequence
from typing import NamedTuple

from tt_opt.dialects import arith, cf, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.fields import OperandField
from tt_opt.ir.graphs import ends
from tt_opt.ir.types import FunctionType, TensorDescType


class Junction(NamedTuple):
    """Where control flow hands values over: from lists of operands to results and block arguments.

    All these lists end alike, so a value has the same place in each if places are counted from the end.
    """

    inlets: list[tuple[Op, OperandField]]
    outlets: list[Op | Block]


def values_of(outlet: Op | Block) -> list[Value]:
    return outlet.results if isinstance(outlet, Op) else outlet.args


def place_from_end(value: Value) -> int:
    """A negative index."""
    return value.index - len(values_of(value.op or value.block))


def descriptors_in(root: Op) -> list[Value]:
    return [value for value in root.defined_values() if isinstance(value.type, TensorDescType)]


def update_signatures(module: Module) -> None:
    """After parameters or returned values have been added, or have changed their types."""
    for function in module.functions:
        if not function.region.blocks:
            continue
        returns = function.find(tt.Return)
        results = tuple(value.type for value in returns[0].operands) if returns else function.function_type.results
        function.function_type = FunctionType(tuple(param.type for param in function.params), results)
        for name, count in (("arg_attrs", len(function.params)), ("res_attrs", len(results))):
            if known := function.attrs.get(name):
                function.attrs[name] = (*known, *({} for _ in range(count - len(known))))


class Flows:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._calls: dict[str, list[tt.Call]] = {}
        for call in module.find(tt.Call):
            self._calls.setdefault(call.callee, []).append(call)

    def sources(self, value: Value) -> list[Value]:
        """The values that this one may be, one step back."""
        if isinstance(value.op, arith.Select):
            return value.op.operands[1:]
        junction = self.junction(value)
        return [field.values(op)[place_from_end(value)] for op, field in junction.inlets] if junction else []

    def roots(self, value: Value) -> list[Value]:
        """The kernel parameters, and the results of ops that make descriptors, that this value may be."""
        return ends(value, self.sources)

    def junction(self, value: Value) -> Junction | None:
        owner = value.op or value.block.parent_op
        if isinstance(owner, scf.For):
            return _junction([owner, owner.body.terminator], [owner, owner.body])
        if isinstance(owner, scf.If):
            return _junction([region.block.terminator for region in owner.regions], [owner])
        if isinstance(owner, scf.While):
            if value.block is owner.before.block:
                return _junction([owner, owner.after.block.terminator], [owner.before.block])
            return _junction([owner.before.block.terminator], [owner, owner.after.block])
        if isinstance(owner, ttg.WarpSpecialize):
            return _junction([owner.default_region.block.terminator], [owner])
        if isinstance(owner, ttg.WarpSpecializePartitions) and owner.parent_op:
            return _junction([owner.parent_op], [region.block for region in owner.regions])
        if isinstance(owner, tt.Call) and (callee := self.module.function(owner.callee)):
            return _junction(callee.find(tt.Return), self._calls[owner.callee])
        if isinstance(owner, tt.Func):
            if value.block is owner.body:
                return _junction(self._calls.get(owner.sym_name, []), [owner.body])
            return _block_junction(owner, value.block)
        return None


def _junction(senders: Sequence[Op], outlets: Sequence[Op | Block]) -> Junction | None:
    return Junction([(op, op.operand_fields[-1]) for op in senders], list(outlets)) if senders else None


def _block_junction(function: tt.Func, block: Block) -> Junction | None:
    inlets: list[tuple[Op, OperandField]] = [
        (branch, branch.operand_fields[edge - len(branch.successors)])
        for branch in function.find(cf.BranchOp)
        for edge, successor in enumerate(branch.successors)
        if successor is block
    ]
    return Junction(inlets, [block]) if inlets else None
