"""`--reorder-instructions`: overlap the latencies of loads, and hold operands in registers no longer than needed.

    %a = tt.load %p                      %a = tt.load %p
    %sa = ttg.local_alloc %a             %b = tt.load %q
    %b = tt.load %q               =>     %sa = ttg.local_alloc %a
    %x = ttg.local_load %sa              …
    …                                    %x = ttg.local_load %sa
    tt.dot %x, …                         tt.dot %x, …

Ops only move later, and never past a user. A conversion is pure. A `ttg.local_alloc` writes a new buffer, which only
its users can see. A `ttg.local_load` moves only if nothing writes or frees its buffer.
"""

from tt_opt.analysis.registers import registers_needed, registers_of
from tt_opt.dialects import scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import DotOperand
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import MemDescType
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MAX_RESIDENT_WORDS = 16  # Registers that an operand may occupy throughout a loop.
_MAX_WORDS_IF_ROOMY, _ROOMY_REGISTERS = 32, 144


@register_pass(
    "reorder-instructions",
    target="gpu",
    aliases=("tritongpu-reorder-instructions", "tritonamdgpu-reorder-instructions"),
)
def run(module: Module, options: Options) -> None:
    """Start loads early, and bring operands into registers late."""
    for op in reversed(module.find(ttg.ConvertLayout, ttg.MemDescTrans, ttg.LocalLoad, ttg.LocalAlloc)):
        if isinstance(op, ttg.ConvertLayout | ttg.MemDescTrans):
            _sink_to_first_user(op)
        elif isinstance(op, ttg.LocalLoad) and is_read_only(op.src):
            for load in _sink_into_loops(op):
                for own in _one_for_each_dot(load):
                    _sink_to_first_user(own)
        elif isinstance(op, ttg.LocalAlloc) and op.src is not None:
            _store_after_loads(op)


def is_read_only(buffer: Value) -> bool:
    """Nothing writes such a buffer after it is made, and it lives until its last use."""
    while isinstance(buffer.op, ttg.MemDescView):
        buffer = buffer.op.src
    assert isinstance(buffer.type, MemDescType)
    is_freed = any(isinstance(user, ttg.LocalDealloc) for user in buffer.users)
    return isinstance(buffer.op, ttg.LocalAlloc) and not buffer.type.mutable and not is_freed


def _first_user(op: Op) -> Op | None:
    """The first op of the same block that uses the result, or holds one that does."""
    holders = {user.ancestor_in(op.block) for user in op.result.users}
    return next((later for later in op.following() if later in holders), None)


def _sink_to_first_user(op: Op) -> None:
    """A conversion's scratch memory can then reuse that of buffers which are freed on the way."""
    user = _first_user(op)
    if user is not None and not isinstance(user, scf.Yield):
        op.move_before(user)


def _sink_into_loops(load: Op) -> list[Op]:
    """A large operand that every iteration uses is read again each time, which leaves its registers to the rest."""
    if not isinstance(load.result.type.encoding, DotOperand) or registers_of(load.result.type) <= _MAX_RESIDENT_WORDS:
        return [load]
    users: dict[Op | None, list[Op]] = {}
    for user in load.result.users:
        users.setdefault(user.ancestor_in(load.block), []).append(user)
    loops = [loop for loop in users if isinstance(loop, scf.For) and loop not in load.result.users]
    if not loops or len(loops) < len(users):
        return [load]
    if registers_of(load.result.type) <= _MAX_WORDS_IF_ROOMY and all(map(_is_roomy, loops)):
        return [load]
    load.remark("this operand stays in shared memory during the loop, to save registers")
    copies = [Builder.at_start(loop.body).located_at(load).clone(load) for loop in loops]
    for loop, copy in zip(loops, copies):
        load.result.replace_uses(copy.result, users[loop])
    load.erase()
    return [inner for copy in copies for inner in _sink_into_loops(copy)]


def _one_for_each_dot(load: Op) -> list[Op]:
    """Reading a large operand again takes less than holding it from one dot to the next."""
    users = list(load.result.users)
    is_shared = len(users) > 1 and all(isinstance(user, tt.Dot) and user.block is load.block for user in users)
    if not is_shared or registers_of(load.result.type) < _MAX_RESIDENT_WORDS:
        return [load]
    copies = [Builder.after(load).clone(load) for _ in users[1:]]
    for user, copy in zip(users[1:], copies):
        load.result.replace_uses(copy.result, [user])
    return [load, *copies]


def _is_roomy(loop: scf.For) -> bool:
    """As attention with few rows is. Each of its warps would read all of the queries again."""
    return registers_needed(loop) <= _ROOMY_REGISTERS


def _store_after_loads(alloc: ttg.LocalAlloc) -> None:
    """Storing a loaded tile waits for it. Loads that follow should be on their way by then."""
    end, last_load = _first_user(alloc), None
    for op in alloc.following():
        if op is end or not (op.traits & PURE or isinstance(op, tt.Load | ttg.LocalAlloc)):
            break
        if isinstance(op, tt.Load):
            last_load = op
    if last_load is not None:
        alloc.move_after(last_load)
