"""Where a function's buffers lie in the thread's arena. Those that are never live together share bytes."""

from typing import NamedTuple

from tt_opt.analysis.pointer_base import users_of_buffer
from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.types import pointee

LINE = 64
_MAX_BYTES_ON_STACK, _STACK_BYTES = 128, 8192
_UPDATES_BYTES = (32 << 10) + (4 << 20)  # What is known of 1024 private pages, and those.


class Frame(NamedTuple):
    offsets: dict[Op, int]  # A buffer that has none is on the stack, where LLVM can turn it into registers.
    own_bytes: int  # The frames of called functions follow.
    updates: int | None = None  # Where the table of updates.ll lies, if the function needs one.


class Cache(NamedTuple):
    """Where the panels of one `ttc.panel` lie, after the frames."""

    table: int
    slots: int
    capacity: int
    history: str  # The global variable that says whether the last launch reused any.


def bytes_of(op: ttc.Alloc | ttc.Panel) -> int:
    return -(-op.size * pointee(op.result.type).element_bytes // LINE) * LINE


def plan_frame(function: tt.Func) -> Frame:
    ops = function.walk()
    start = {op: place for place, op in enumerate(ops)}
    lives: dict[ttc.Alloc, tuple[int, int]] = {}
    stack = 0
    for alloc in function.find(ttc.Alloc):
        if bytes_of(alloc) <= _MAX_BYTES_ON_STACK and stack < _STACK_BYTES:
            stack += bytes_of(alloc)
            continue
        users = [user.ancestor_in(alloc.block) for user in users_of_buffer(alloc.result)]
        ends = [start[user.walk()[-1]] if user else len(ops) for user in users]
        is_local = None not in users
        lives[alloc] = start[alloc] if is_local else 0, max(ends, default=start[alloc])
    offsets: dict[Op, int] = {}
    for alloc, (first, last) in sorted(lives.items(), key=lambda item: -bytes_of(item[0])):
        rivals = [other for other, life in lives.items() if other in offsets and life[0] <= last and first <= life[1]]
        offset = 0
        for other in sorted(rivals, key=offsets.__getitem__):
            if offsets[other] < offset + bytes_of(alloc) + LINE:
                offset = max(offset, offsets[other] + bytes_of(other) + LINE)  # The gap staggers the cache sets.
        offsets[alloc] = offset
    end = max((offsets[alloc] + bytes_of(alloc) for alloc in lives), default=0)
    return Frame(offsets, end + _UPDATES_BYTES, end) if function.find(ttc.Update) else Frame(offsets, end)


def total_bytes(module: Module, frames: dict[str, Frame], function: tt.Func, callers: tuple[str, ...] = ()) -> int:
    """What a function needs together with those that it calls."""
    path, most = (*callers, function.sym_name), 0
    for call in function.find(tt.Call):
        callee = module.function(call.callee)
        if callee is None or not callee.region.blocks:
            raise call.error(f"'{call.callee}' has no body, and a CPU library cannot import a kernel's functions")
        if call.callee not in path:
            most = max(most, total_bytes(module, frames, callee, path))
        elif any(frames[name].own_bytes for name in path[path.index(call.callee) :]):
            raise call.error("a recursive function cannot have tiles on a CPU, where their memory is fixed in advance")
    return frames[function.sym_name].own_bytes + most
