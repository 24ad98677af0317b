"""What the flags about source locations do to a module as it is read."""

from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.locations import UNKNOWN


def strip_locations(module: Module) -> None:
    for op in module.walk():
        op.loc = UNKNOWN
        for argument in _arguments_of(op):
            argument.argument_loc = UNKNOWN


def name_after_locations(module: Module) -> None:
    for op in module.walk():
        for value in [*op.results, *_arguments_of(op)]:
            value.name = value.loc.variable or value.name


def _arguments_of(op: Op) -> list[Value]:
    return [value for region in op.regions for block in region.blocks for value in block.args]
