"""Where a pointer comes from, and where it goes."""

from collections.abc import Iterator

from tt_opt.dialects import scf, tt, ttc
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable


def base_of(pointer: Value) -> Value:
    """The pointer before all offsets and casts."""
    while isinstance(pointer.op, tt.AddPtr) or (isinstance(pointer.op, tt.Bitcast) and pointer.op.src.type.is_pointer):
        pointer = pointer.op.operands[0]
    return pointer


def users_of_buffer(buffer: Value) -> list[Op]:
    """The ops that use the buffer's address, or a pointer that may be made from it."""
    return [user for pointer in reachable([buffer], _made_from) for user in pointer.users]


def _made_from(pointer: Value) -> Iterator[Value]:
    for user in pointer.users:
        owner = user.parent_op if isinstance(user, scf.Yield) and user.parent_op else user
        if isinstance(user, tt.Store) and user.value is pointer:  # It may be needed for as long as that buffer is.
            yield base_of(user.ptr)
        elif not isinstance(user, tt.Load | ttc.Load):
            yield from (value for value in owner.results if value.type.element.is_pointer)
