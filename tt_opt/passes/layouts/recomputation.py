"""Making addresses and masks again in another layout, so that no thread has to get them from another."""

from collections.abc import Iterable

from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import scf, tt, ttg
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Encoding
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.passes.layouts.propagation import SAME, rule_of


def can_recompute(op: Op) -> bool:
    """Whether other warps can make an op's tensor for themselves, in any layout, without meeting."""
    if isinstance(op, ttg.ConvertLayout | tt.ExpandDims | tt.Trans | tt.Reshape | scf.For | scf.If):
        return True
    is_repeatable = not op.is_volatile if isinstance(op, tt.Load) else bool(op.traits & PURE)
    return is_repeatable and rule_of(op) is SAME


def recipe_of(values: Iterable[Value]) -> list[Op] | None:
    """The ops on tensors that these come from, if the same warps can run them all again in another layout."""

    def tensors_behind(value: Value) -> list[Value]:
        sources = passed_to(value) or (value.op.operands if value.op else [])
        return [source for source in sources if source.type.is_tensor]

    makers = [value.op or value.block.parent_op for value in reachable(values, tensors_behind)]
    recipe = [op for op in makers if op and can_recompute(op)]
    return recipe if len(recipe) == len(makers) else None


class Recomputer:
    """Each op is repeated next to itself."""

    def __init__(self) -> None:
        self._made: dict[tuple[Value, Encoding], Value] = {}

    def of(self, value: Value, encoding: Encoding) -> Value:
        value = unconverted(value)
        if not value.type.is_tensor:
            return value
        if (value, encoding) not in self._made:
            self._make(value, encoding)
        return self._made[value, encoding]

    def _make(self, value: Value, encoding: Encoding) -> None:
        op, type = value.op or value.block.parent_op, value.type.with_encoding(encoding)
        assert op is not None
        if isinstance(op, scf.For):
            index = value.index - (value.op is None)
            argument = op.add_carried(self.of(op.inits[index], encoding))
            self._made |= {(op.carried[index], encoding): argument, (op.results[index], encoding): op.results[-1]}
            op.set_yielded(argument.index - 1, self.of(op.yielded[index], encoding))
        elif isinstance(op, scf.If):
            ends = [region.block.terminator for region in op.regions]
            for end, passed in [(end, self.of(end.operands[value.index], encoding)) for end in ends]:
                scf.Yield.operand_fields[0].assign(end, [*end.operands, passed])
            self._made[value, encoding] = op.add_result(type)
        else:
            rule = rule_of(op)
            label = rule and rule.from_results(op, encoding)
            assert label is not None
            operands = [self.of(operand, label.operands) for operand in op.operands]
            self._made[value, encoding] = Builder.before(op).rebuild(op, operands, [type]).result
