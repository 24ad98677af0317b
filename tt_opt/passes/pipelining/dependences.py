"""What depends on what in a loop: through values, also carried ones, and through memory."""

from collections.abc import Iterable
from itertools import pairwise

from tt_opt.analysis.origins import parameters_behind
from tt_opt.dialects import scf, tt
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import ASYNC_PROXY, GLOBAL, PURE, VIEW, WRITE
from tt_opt.passes.layouts.accesses import Access
from tt_opt.passes.layouts.dots import has_dot

LOOPS = (scf.For, scf.While)


def innermost_loops(root: Op) -> list[scf.For]:
    loops = [op for op in root.holders() if isinstance(op, LOOPS)]  # Each stands right before those inside it.
    outer = {loop for loop, following in pairwise(loops) if loop.contains(following)}
    return [loop for loop in loops if isinstance(loop, scf.For) and loop not in outer]


def producers(loop: scf.For, values: Iterable[Value], *, across_iterations: bool = True) -> dict[Op, None]:
    """The ops of the loop's body that `values` are computed from, in this iteration or, if asked, in earlier ones."""
    body, induction = loop.body, loop.induction

    def sources(value: Value) -> list[Value]:
        if value.block is not body or value is induction:
            return []
        if value.op:
            return value.op.free_values()
        return [loop.yielded[value.index - 1]] if across_iterations else []

    return {value.op: None for value in reachable(values, sources) if value.op and value.op.parent is body}


def users_in(block: Block, value: Value) -> list[Op]:
    """The ops of `block` that use a value, themselves or in their regions."""
    return [op for user in value.users if (op := user.ancestor_in(block))]


def consumers(op: Op) -> list[Op]:
    """The later ops of the same block that depend on `op`, in order."""
    reached = {user for result in op.results for user in users_in(op.block, result)}
    ordered = []
    for later in op.following():
        if later in reached:
            ordered.append(later)
            reached.update(user for result in later.results for user in users_in(op.block, result))
    return ordered


def first_dot_after(op: Op) -> Op | None:
    return next(filter(has_dot, consumers(op)), None)


def in_order(block: Block, ops: Iterable[Op]) -> list[Op]:
    wanted = set(ops)
    return [op for op in block if op in wanted]


def readers_of(view: Value) -> list[Op]:
    """The ops that use a buffer, directly or through views of it."""
    return [op for user in view.users for op in (readers_of(user.result) if user.traits & VIEW else [user])]


def share_a_loop(one: Op, other: Op) -> bool:
    holder = one.parent_op
    while holder and not (isinstance(holder, LOOPS) and holder.contains(other)):
        holder = holder.parent_op
    return holder is not None


def may_precede(first: Op, second: Op) -> bool:
    """Whether one program may run `first` and later `second`."""
    holder: Op | None = first
    while holder is not None and not isinstance(holder, tt.Func):
        if isinstance(holder, LOOPS) and holder.contains(second) and markers.PROGRAM_LOOP not in holder.attrs:
            return True
        later = second.ancestor_in(holder.block)
        if later and holder.is_before(later):
            return True
        holder = holder.parent_op
    return holder is not None and len(holder.regions[0].blocks) > 1


def may_overwrite(writer: Op, pointer: Value) -> bool:
    """Whether an op may change what `pointer` reads, so that the read cannot move above it.

    Different parameters count as different memory, since --guard-aliases sees to that for the loops that are pipelined.
    It compares the addresses of pointers and of descriptors; a write of any other kind overwrites everything. So does a
    barrier, and a wait for another program: what that one wrote may be read only after it, whatever the flag's address.
    """
    if markers.OWN_FENCE in writer.attrs or (writer.traits & PURE and not writer.regions):
        return False
    if any(op.observes_other_programs() or _is_unguarded_write(op) for op in writer.walk()):
        return True
    for effect in writer.effects():
        if effect.changes and effect.may_be_global:
            written, read = effect.value and parameters_behind(effect.value), parameters_behind(pointer)
            if not written or not read or written & read:
                return True
    return False


def _is_unguarded_write(op: Op) -> bool:
    """A TMA store was a store through a descriptor when the guards were made."""
    is_guarded = isinstance(op, Access | tt.DescriptorAccess) or op.traits & ASYNC_PROXY
    return not is_guarded and not op.regions and bool(op.accessed(GLOBAL, WRITE))
