"""Checking a module: the rules that hold for every op, and then each op's own."""

from __future__ import annotations

from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import DenseArray, Dictionary, SymbolRef, Unit
from tt_opt.ir.constraints import require_alike, require_types
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.diagnostics import suggestion
from tt_opt.ir.dominance import dominator_tree
from tt_opt.ir.traits import ISOLATED, SAME_SHAPE, SAME_TYPE, TERMINATOR
from tt_opt.syntax.field_rules import verify_attributes, verify_field_names
from tt_opt.syntax.formats import writes_results
from tt_opt.syntax.layout_rules import Launch, type_fault

Visible = dict[Value, None]

_MARKER_VALUES: dict[markers.Kind, type | tuple[type, ...]] = {
    markers.Kind.FLAG: Unit,
    markers.Kind.BOOL: bool,
    markers.Kind.INT: int,
    markers.Kind.INTS: (tuple, DenseArray),
    markers.Kind.STRING: (str, SymbolRef),
    markers.Kind.DICTIONARY: Dictionary,
    markers.Kind.HINT: object,
}


def verify(module: Op) -> None:
    """Raise a `CompileError` at the first op that breaks a rule."""
    _Verifier().operation(module, dict.fromkeys(module.free_values() if module.parent else ()), Launch())


def verify_inputs(op: Op) -> None:
    """That operands and attributes are such that the op's result types can be inferred."""
    verify_attributes(op)
    for field in op.operand_fields:
        for value in field.values(op):
            if not field.accepts.allows(value.type):
                wanted = field.accepts.description
                raise op.error(f"the operand '{field.name}' of {op.name} must be {wanted}, not {value.type}")


def _verify_markers(op: Op, attrs: dict[str, object], place: str) -> None:
    for name, value in attrs.items():
        if not name.startswith(markers.PREFIXES):
            continue
        marker = markers.MARKERS.get(name)
        if marker is None:
            raise op.error(f"no attribute is called '{name}'{suggestion(name, markers.MARKERS)}")
        if marker.ops and place not in marker.ops:
            raise op.error(f"the attribute '{name}' belongs on {' or '.join(marker.ops)}, not on {place}")
        if not isinstance(value, _MARKER_VALUES[marker.kind]):
            raise op.error(f"the attribute '{name}' must be {marker.kind.value}")


class _Verifier:
    def __init__(self) -> None:
        self._signatures: set[tuple[object, ...]] = set()  # Those found good.

    def operation(self, op: Op, visible: Visible, launch: Launch) -> None:
        verify_field_names(op)
        signature: list[object] = [type(op), op.segments, launch, len(op.regions), len(op.successors), len(op.operands)]
        for value in op.operands:
            if value not in visible:
                name = f"%{value.name}" if value.name else f"operand {op.operands.index(value)}"
                raise op.error(f"{name} of {op.name} is not defined before this use on every path")
            signature.append(value.type)
        for value in op.results:
            signature.append(value.type)
        if (key := tuple(signature)) not in self._signatures:
            _verify_signature(op, launch)
            self._signatures.add(key)
        elif op.attr_fields:
            verify_attributes(op)
        if op.attrs:
            _verify_markers(op, op.attrs, op.name)
        if isinstance(op, tt.Func):
            for index in range(len(op.function_type.inputs)):
                _verify_markers(op, op.param_attrs(index), markers.PARAMETER)
        for number, region in enumerate(op.regions):
            self._region(region, {} if op.traits & ISOLATED else visible, _launch_inside(op, number, launch))
        op.verify()
        if isinstance(op, ttg.MemDescSubslice) and op.src.type.encoding:
            from tt_opt.syntax.slice_rules import verify_slice

            verify_slice(op)

    def _region(self, region: Region, visible: Visible, launch: Launch) -> None:
        count = len(visible)
        if len(region.blocks) == 1:
            self._block(region.block, region, visible, launch)
        elif region.blocks:
            self._branches(region, visible, launch)
        _forget(visible, count)

    def _branches(self, region: Region, visible: Visible, launch: Launch) -> None:
        tree = dominator_tree(region)
        waiting = [(region.block, len(visible))]
        while waiting:
            block, count = waiting.pop()
            _forget(visible, count)
            self._block(block, region, visible, launch)
            waiting += [(child, len(visible)) for child in reversed(tree[block])]
        for block in region.blocks:  # What no branch reaches may use any value.
            visible.update(dict.fromkeys([*block.args, *(result for op in block for result in op.results)]))
        for block in region.blocks:
            if block not in tree:
                self._block(block, region, visible, launch)

    def _block(self, block: Block, region: Region, visible: Visible, launch: Launch) -> None:
        for value in block.args:
            visible[value] = None
        op = block.first
        while op is not None:
            self.operation(op, visible, launch)
            for value in op.results:
                visible[value] = None
            if op.traits & TERMINATOR and op.next is not None:
                raise op.error(f"{op.name} must be the last operation of its block")
            op = op.next
        last, owner = block.last, region.op
        if isinstance(owner, Module):
            if last and last.traits & TERMINATOR:
                raise last.error(f"{last.name} cannot stand outside a function")
        elif owner.is_registered and not (last and (last.traits & TERMINATOR or not last.is_registered)):
            raise (last or owner).error(f"a block of {owner.name} must end with a terminator")
        for successor in last.successors if last else ():
            if successor is region.block or successor.region is not region:
                raise block.terminator.error("a branch must go to a block of its region other than the first")


def _forget(visible: Visible, count: int) -> None:
    while len(visible) > count:
        visible.popitem()


def _launch_inside(op: Op, region: int, outside: Launch) -> Launch:
    if isinstance(op, Module) and op.num_warps:
        launch = Launch(op.num_warps, op.threads_per_warp, op.num_ctas)
        for what, count in zip(("num-warps", "threads-per-warp", "num-ctas"), launch):
            if count < 1 or count & (count - 1):
                raise op.error(f"ttg.{what} must be a power of two, not {count}")
        return launch
    if isinstance(op, ttg.WarpSpecializePartitions) and isinstance(op.parent_op, ttg.WarpSpecialize):
        return outside._replace(warps=(*op.parent_op.partition_num_warps[region : region + 1], 0)[0])
    warps = op.attrs.get("ttg.num-warps")
    return outside._replace(warps=warps) if type(warps) is int else outside


def _verify_signature(op: Op, launch: Launch) -> None:
    """The rules that depend on nothing but the op's kind and types."""
    if not op.is_registered:
        return
    if len(op.regions) != len(op.region_fields) and not op.has_any_regions:
        raise op.error(f"{op.name} has {len(op.region_fields)} regions, not {len(op.regions)}")
    if len(op.successors) != op.successor_count:
        raise op.error(f"{op.name} has {op.successor_count} successors, not {len(op.successors)}")
    verify_inputs(op)
    if op.gives is not None:
        if len(op.results) != len(op.gives):
            raise op.error(f"{op.name} has {len(op.gives)} results, not {len(op.results)}")
        for result, constraint in zip(op.results, op.gives):
            if not constraint.allows(result.type):
                raise op.error(f"the result of {op.name} must be {constraint.description}, not {result.type}")
    if op.syntax and not writes_results(op.syntax):
        require_types(op, "results", op.results, op.infer_types())
    types = [value.type for value in op.operands + op.results]
    tensors = [type for type in types if type.is_tensor]
    if op.traits & SAME_TYPE and len(set(types)) > 1:
        first, second = list(dict.fromkeys(types))[:2]
        raise op.error(f"{op.name} needs one type for its operands and result, not {first} and {second}")
    for type in tensors if op.traits & SAME_SHAPE else ():
        require_alike(op, "shape encoding", tensors[0], type)
    for type in types:
        if fault := type_fault(type, launch if op.name.startswith("tt") else Launch()):
            raise op.error(fault)
