"""What an op may demand of the types of its operands and results, and the checks that verifiers share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tt_opt.ir import types
from tt_opt.ir.types import MemDescType, TensorDescType, Type

if TYPE_CHECKING:
    from tt_opt.ir.core import Block, Op, Region, Value


class Constraint(NamedTuple):
    description: str
    allows: Callable[[Type], bool]


def exactly(wanted: Type) -> Constraint:
    return Constraint(str(wanted), lambda type: type is wanted)


def _elements(description: str, allows: Callable[[Type], bool]) -> Constraint:
    return Constraint(f"{description} or a tensor of them", lambda t: allows(t.element if t.is_tensor else t))


def _tensor_of(description: str, allows: Callable[[Type], bool]) -> Constraint:
    return Constraint(f"a tensor of {description}", lambda type: type.is_tensor and allows(type.element))


def _memory(space: types.MemorySpace) -> Callable[[Type], bool]:
    return lambda type: isinstance(type, MemDescType) and type.space is space


def is_block_pointer(type: Type) -> bool:
    return isinstance(type, types.PointerType) and type.pointee.is_tensor


ANY = Constraint("anything", lambda type: True)
I1, I32, I64, A_TOKEN = map(exactly, (types.i1, types.i32, types.i64, types.TOKEN))
INT = Constraint("an integer", lambda type: type.is_int)
SCALAR = Constraint("a scalar", lambda type: not type.shape)
POINTER = Constraint("a pointer", lambda type: type.is_pointer)
BLOCK_POINTER = Constraint("a block pointer", is_block_pointer)
BOOLS = _elements("an i1", lambda type: type is types.i1)
INTS = _elements("an integer", lambda type: type.is_int)
FLOATS = _elements("a float", lambda type: type.is_float)
NUMBERS = _elements("a number", lambda type: type.is_int or type.is_float)
POINTERS = _elements("a pointer", lambda type: type.is_pointer)
DATA = _elements("a number, a pointer", lambda type: type.is_int or type.is_float or type.is_pointer)
TENSOR = Constraint("a tensor", lambda type: type.is_tensor)
INT_TENSOR = _tensor_of("integers", lambda type: type.is_int)
FLOAT_TENSOR = _tensor_of("floats", lambda type: type.is_float)
NUMBER_TENSOR = _tensor_of("numbers", lambda type: type.is_int or type.is_float)
POINTER_TENSOR = _tensor_of("pointers", lambda type: type.is_pointer)
DESCRIPTOR = Constraint("a tensor descriptor", lambda type: isinstance(type, TensorDescType))
# Triton 3.2 and 3.3 pass a descriptor as a pointer.
ANY_DESCRIPTOR = Constraint(DESCRIPTOR.description, lambda type: type.is_pointer or isinstance(type, TensorDescType))
MEMORY = Constraint("a !ttg.memdesc", lambda type: isinstance(type, MemDescType))
IN_SHARED = Constraint("a !ttg.memdesc in shared memory", _memory(types.SHARED_MEMORY))
IN_TMEM = Constraint("a !ttg.memdesc in tensor memory", _memory(types.TENSOR_MEMORY))
TENSOR_OR_MEMORY = Constraint("a tensor or a !ttg.memdesc", lambda type: type.is_tensor or MEMORY.allows(type))
MBARRIER = Constraint(
    "a !ttg.memdesc of i64 in shared memory", lambda t: IN_SHARED.allows(t) and t.element is types.i64
)


def require_type(op: Op, what: str, value: Value | None, wanted: Type) -> None:
    if value is not None and value.type is not wanted:
        raise op.error(f"the {what} of {op.name} must have the type {wanted}, not {value.type}")


def require_types(op: Op, what: str, values: Sequence[Value], wanted: Sequence[Type]) -> None:
    found = [value.type for value in values]
    if found != list(wanted):
        expected, given = (", ".join(map(str, types)) for types in (wanted, found))
        raise op.error(f"the {what} of {op.name} must be ({expected}), not ({given})")


def require_alike(op: Op, aspects: str, first: Type, second: Type) -> None:
    """`aspects` names some of "shape", "element", "encoding", "rank" and "size"."""
    for aspect in aspects.split():
        if getattr(first, aspect) != getattr(second, aspect):
            what = {"element": "element type", "size": "number of elements"}.get(aspect, aspect)
            raise op.error(f"{op.name} needs the same {what} in {first} and {second}")


def require_shape(op: Op, type: Type, wanted: Sequence[int]) -> None:
    if type.shape != tuple(wanted):
        raise op.error(f"{op.name} needs the shape {'x'.join(map(str, wanted)) or 'of a scalar'} in {type}")


def require_axis(op: Op, axis: int, rank: int) -> None:
    if not 0 <= axis < rank:
        raise op.error(f"the axis of {op.name} must be from 0 to {rank - 1}, not {axis}")


def require_permutation(op: Op, order: Sequence[int], rank: int) -> None:
    if sorted(order) != list(range(rank)):
        raise op.error(f"the order of {op.name} must be a permutation of 0 to {rank - 1}, not {list(order)}")


def require_count(op: Op, what: str, values: Sequence[object], rank: int) -> None:
    if len(values) != rank:
        raise op.error(f"{op.name} needs {rank} {what}, not {len(values)}")


def require_mutable(op: Op, memory: Value) -> None:
    if isinstance(memory.type, MemDescType) and not memory.type.mutable:
        raise op.error(f"{op.name} writes to memory that is not mutable: {memory.type}")


def require_block(op: Op, region: Region, arguments: Sequence[Type], ending: type[Op]) -> Block:
    """The region's only block, which takes `arguments` and ends in `ending`."""
    if len(region.blocks) != 1:
        raise op.error(f"a region of {op.name} must have one block, not {len(region.blocks)}")
    require_types(op, "block arguments", region.block.args, arguments)
    require_endings(op, region, ending)
    return region.block


def require_endings(op: Op, region: Region, ending: type[Op]) -> list[Op]:
    """The ops that leave the region."""
    exits = [block.terminator for block in region.blocks if not block.terminator.successors]
    for last in exits:
        if not isinstance(last, ending):
            raise last.error(f"a region of {op.name} must end with {ending.name}, not {last.name}")
    return exits
