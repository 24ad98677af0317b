"""Replacing each value of a composite type by its parts, through loops, branches and calls."""

from collections.abc import Callable, Sequence

from tt_opt.dialects import arith, cf, scf, tt, ub
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.types import FunctionType, Type

PartTypes = Callable[[Type], Sequence[Type]]  # Empty for a type that stays.
Parts = Callable[[Value], list[Value]]
# Replaces an op that makes or uses a composite, and gives the parts of its result, or its new results.
Lower = Callable[[Builder, Op, Parts], Sequence[Value]]

_FORWARDING = (scf.For, scf.While, scf.If, scf.Yield, scf.Condition, cf.BranchOp, tt.Call, tt.Return)


def unbundle(module: Module, part_types: PartTypes, lower: Lower) -> bool:
    """Returns whether there was any composite."""
    if not any(map(part_types, {value.type for value in module.defined_values()})):
        return False
    ops = module.walk()
    parts: dict[Value, list[Value]] = {}
    for op in ops:
        for block in [block for region in op.regions for block in region.blocks]:
            if any(part_types(argument.type) for argument in block.args):
                if isinstance(op, tt.Func) and block is op.body and op.arg_attrs:
                    counts = [len(part_types(parameter.type)) for parameter in op.params]
                    op.arg_attrs = tuple(a for old, n in zip(op.arg_attrs, counts) for a in [{}] * n or [old])
                block.args = _expand(block, block.args, part_types, parts)
        if isinstance(op, _FORWARDING) and any(part_types(result.type) for result in op.results):
            op.results = _expand(op, op.results, part_types, parts)
    touched = [op for op in ops if any(part_types(value.type) for value in (*op.operands, *op.results))]
    replaced: dict[Op, None] = {}

    def parts_of(value: Value) -> list[Value]:
        if not part_types(value.type):
            return [value]
        if value not in parts:
            assert value.op is not None
            replaced[value.op] = None
            parts[value] = list(_make(value.op, part_types, lower, parts_of))
        return parts[value]

    for op in touched:
        if isinstance(op, _FORWARDING):
            for field in op.operand_fields:
                field.assign(op, [part for value in field.values(op) for part in parts_of(value)])
        elif op.results and part_types(op.result.type):
            parts_of(op.result)
        else:
            op.replace_with(*lower(Builder.before(op), op, parts_of))
    for op in replaced:
        op.set_operands([])
    for op in replaced:
        op.erase()
    for function in module.functions:
        _update_signature(function, part_types)
    return bool(parts)


def _expand(
    owner: Op | Block, values: list[Value], part_types: PartTypes, parts: dict[Value, list[Value]]
) -> list[Value]:
    expanded = []
    for value in values:
        if types := part_types(value.type):
            parts[value] = [Value(type, owner, 0, value.name) for type in types]
        expanded += parts.get(value, [value])
    for index, value in enumerate(expanded):
        value.index = index
    return expanded


def _make(op: Op, part_types: PartTypes, lower: Lower, parts_of: Parts) -> Sequence[Value]:
    b = Builder.before(op)
    if isinstance(op, ub.Poison):
        return [b(ub.Poison, type=type) for type in part_types(op.result.type)]
    if isinstance(op, arith.Select):
        return [b(arith.Select, op.condition, *pair) for pair in zip(parts_of(op.true_value), parts_of(op.false_value))]
    return lower(b, op, parts_of)


def _update_signature(function: tt.Func, part_types: PartTypes) -> None:
    old = function.function_type
    inputs, results = (
        tuple(part for type in types for part in part_types(type) or [type]) for types in (old.inputs, old.results)
    )
    function.function_type = FunctionType(inputs, results)
    if results != old.results:
        function.attrs.pop("res_attrs", None)
