"""What there is to say about a type's layout, and about all layouts of a module."""

from collections import Counter

from tt_opt.analysis.layouts import UnsupportedEncoding, layout_of
from tt_opt.dialects import ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Op, Type
from tt_opt.ir.locations import FileLocation
from tt_opt.ir.types import Encoding, MemDescType, TensorType
from tt_opt.syntax.printer import Printer
from tt_opt.syntax.spelling import Speller
from tt_opt.targets.gpu import DEFAULT_GPU, GpuTarget, gpu_named
from tt_opt.tools.explanation import place_at
from tt_opt.tools.layouts.costs import is_shared, move_cost, walk_costs
from tt_opt.tools.layouts.pictures import Picture, basis_lines, picture_of


def describe_layout(type: Type, max_rows: int, max_columns: int) -> list[str | Picture]:
    try:
        layout = layout_of(type)
    except UnsupportedEncoding as reason:
        return [f"no picture: {reason}"]
    conflicts = walk_costs(layout, type.element_bytes) if is_shared(layout) else []
    return [*basis_lines(layout), *conflicts, picture_of(layout, type.element_bytes, max_rows, max_columns)]


def describe_move(source: Type, target: Type, gpu: GpuTarget) -> list[str]:
    try:
        return move_cost(layout_of(source), layout_of(target), source.element_bytes, gpu)
    except UnsupportedEncoding as reason:
        return [f"unknown: {reason}"]


def types_with_layouts(module: Module) -> dict[str, Type]:
    """By a title, the largest tensor or buffer that has each encoding. Slices follow from their parents."""
    largest: dict[Encoding, Type] = {}
    for op in module.walk():
        for type in (value.type for value in (*op.operands, *op.results)):
            if isinstance(type, TensorType | MemDescType) and type.encoding and type.encoding.name != "ttg.slice":
                largest[type.encoding] = max(largest.get(type.encoding, type), type, key=_interest)
    printer, in_full = Printer(module, False, False, module.release), Speller(module.release)
    printer.operation(module)  # Gives out the aliases.
    return {f"{printer.spell[type]}: {in_full[encoding]}": type for encoding, type in largest.items()}


def _interest(type: Type) -> tuple[int, bool]:
    return type.size, type.element.is_float


def moves_of(module: Module) -> Counter[tuple[FileLocation | None, str, tuple[str, ...]]]:
    """The place, the name and the cost of the ops that move a tensor between layouts."""
    gpu = gpu_named(module.target) or DEFAULT_GPU
    costs = ((op, tuple(cost_of(op, gpu))) for op in module.walk())
    return Counter((place_at(op.loc, op.position), op.name, cost) for op, cost in costs if cost)


def cost_of(op: Op, gpu: GpuTarget) -> list[str]:
    """Nothing for an op that moves no tensor between layouts."""
    if not (isinstance(op, ttg.ConvertLayout | ttg.LocalLoad | ttg.LocalAlloc | ttg.LocalStore) and op.operands):
        return []
    source, target = op.operands[0].type, (op.operands[1] if isinstance(op, ttg.LocalStore) else op.result).type
    return describe_move(source, target, gpu) if source.encoding and target.encoding else []
