"""Giving each buffer, and each op's scratch, an address in shared memory.

    %a = ttg.local_alloc   4 KiB           {allocation.offset = 0}
    %b = ttg.local_alloc   4 KiB    =>     {allocation.offset = 4096}
    … the last use of %a
    %c = ttg.local_alloc   4 KiB           {allocation.offset = 0}

Two share bytes only if they are never in use at once, which for an asynchronous op lasts until the wait for it.
--insert-barriers and --fence-insertion run afterwards, and order the accesses to bytes that change hands.
"""

from dataclasses import dataclass
from operator import attrgetter

from tt_opt.analysis.calls import callees_first, callees_in
from tt_opt.analysis.layouts import SWIZZLE_ROWS, buffer_bytes
from tt_opt.analysis.scratch import CAPTURE_BYTES, OFFSET, SIZE, may_need_scratch, round_up, runs_once, scratch_bytes
from tt_opt.analysis.shared_access import BANK_ROW_BYTES, VECTOR_BYTES
from tt_opt.dialects import encodings as enc
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.diagnostics import CompileError, OutOfChipMemory
from tt_opt.passes.registry import register_pass
from tt_opt.passes.shared_memory.buffers import Interval, Lifetimes
from tt_opt.targets.gpu import GpuTarget, gpu_named
from tt_opt.targets.options import Options

_MAX_ALIGNMENT = 1024
_SMALL_SCRATCH_BYTES = 1024
_FREE_BYTES_PER_WARP = 3072  # So much never keeps another CTA off a multiprocessor.


@dataclass
class _Buffer:
    op: Op
    size: int
    alignment: int
    live: Interval
    offset: int = 0

    def __post_init__(self) -> None:
        self.specialized, self.partition = self.op.enclosing(ttg.WarpSpecialize), ttg.partition_of(self.op)

    def clashes(self, other: "_Buffer") -> bool:
        """The regions of a `warp_specialize` all run at once."""
        is_beside = self.specialized is other.specialized and self.partition is not other.partition
        return is_beside or self.live.overlaps(other.live)


@register_pass("allocate-shared-memory", target="gpu", aliases=("allocate-shared-memory-nv",))
def run(module: Module, options: Options) -> None:
    """Give buffers and scratch their offsets in shared memory."""
    gpu = gpu_named(options.arch or module.target)
    assert gpu is not None
    calls = callees_in(module)
    done: set[tt.Func] = set()
    for function in callees_first(module.functions, calls):  # A call's scratch is all that its callee needs.
        for call in function.find(tt.Call):
            if (callee := calls[function].get(call)) is None or not callee.region.blocks:
                raise call.error(f"the function '{call.callee}' has no body in this module")
            if callee not in done:
                raise call.error(f"'{call.callee}' calls itself; recursion cannot be compiled for a GPU")
        function.attrs[SIZE] = _allocate(function, gpu, module.num_warps)
        done.add(function)
    module.attrs["ttg.shared"] = max((function.attrs[SIZE] for function in done), default=0)


def _alignment(op: ttg.LocalAlloc) -> int:
    """A hardware swizzle works on the address, so it repeats only every eight rows."""
    encoding = op.result.type.encoding
    if isinstance(encoding, enc.NvmmaShared):
        return max(op.alignment, BANK_ROW_BYTES, SWIZZLE_ROWS * encoding.swizzling_byte_width)
    size = buffer_bytes(op.result.type)
    natural = next(step for step in (_MAX_ALIGNMENT, BANK_ROW_BYTES, 0) if size >= step)
    return max(op.alignment, getattr(encoding, "alignment", 0), natural, min(size & -size, VECTOR_BYTES))


def _allocate(function: tt.Func, gpu: GpuTarget, num_warps: int) -> int:
    lifetimes = Lifetimes(function)
    buffers, scratch = [], []
    for op in filter(attrgetter("attrs"), lifetimes.ops):
        op.attrs.pop(OFFSET, None)
        op.attrs.pop(SIZE, None)
    for op in function.find(ttg.LocalAlloc):
        live = lifetimes.of.get(op, lifetimes.extent(op))
        buffers.append(_Buffer(op, buffer_bytes(op.result.type), _alignment(op), live))
    for op in may_need_scratch(function):
        if size := scratch_bytes(op, gpu, 0):
            scratch.append(_Buffer(op, size, _scratch_alignment(op, size), lifetimes.extent(op)))
    if any(not runs_once(op) for op in function.find(ttg.WarpSpecialize)):  # The further warps are told what to run.
        buffers.append(_Buffer(function, CAPTURE_BYTES, CAPTURE_BYTES, lifetimes.extent(function)))
    buffers += scratch
    total = _first_fit(buffers)
    if total > gpu.shared_bytes:
        raise _too_much(buffers, total, gpu)
    _use_spare_room(buffers, scratch, max(total, min(num_warps * _FREE_BYTES_PER_WARP, gpu.shared_bytes // 4)), gpu)
    heading = f"shared memory of @{function.sym_name}"
    for buffer in buffers:
        buffer.op.attrs[OFFSET] = buffer.offset
        buffer.op.remark(f"{heading}: {buffer.size} bytes at {buffer.offset} hold {_contents(buffer.op)}")
    for buffer in scratch:
        buffer.op.attrs[SIZE] = buffer.size
    total = max((buffer.offset + buffer.size for buffer in buffers), default=0)
    function.remark(f"{heading}: {total} bytes in all, of the {gpu.shared_bytes} that {gpu.arch} allows")
    return total


def _contents(op: Op) -> str:
    if not isinstance(op, ttg.LocalAlloc):
        return f"the scratch of {op.name}"
    count = _slots(op)
    tile = "x".join(map(str, (*op.result.type.shape[count > 1 :], op.result.type.element)))
    return f"{count} stages of {tile}" if count > 1 else f"a {tile} buffer"


def _scratch_alignment(op: Op, size: int) -> int:
    if isinstance(op, tt.Call):
        return _MAX_ALIGNMENT
    return BANK_ROW_BYTES if size >= BANK_ROW_BYTES or isinstance(op, ttng.TensormapCreate) else VECTOR_BYTES


def _first_fit(buffers: list[_Buffer]) -> int:
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: (-buffer.alignment, -buffer.size)):
        buffer.offset = _lowest_gap(buffer.size, buffer.alignment, [other for other in placed if buffer.clashes(other)])
        placed.append(buffer)
    return max((buffer.offset + buffer.size for buffer in buffers), default=0)


def _lowest_gap(size: int, alignment: int, taken: list[_Buffer]) -> int:
    offset = 0
    for other in sorted(taken, key=lambda other: other.offset):
        if offset + size <= other.offset:
            break
        offset = max(offset, round_up(other.offset + other.size, alignment))
    return offset


def _use_spare_room(buffers: list[_Buffer], scratch: list[_Buffer], room: int, gpu: GpuTarget) -> None:
    """Save barriers: work in fewer rounds, and keep clear of the scratch that the op before may still be reading."""
    for index, buffer in enumerate(scratch):
        taken = [other for other in buffers if other is not buffer and buffer.clashes(other)]
        size = scratch_bytes(buffer.op, gpu)
        while size > buffer.size and _lowest_gap(size, buffer.alignment, taken) + size > room:
            size //= 2
        size = max(size, buffer.size)
        recent = scratch[:index] if size <= _SMALL_SCRATCH_BYTES else scratch[index - 1 : index]
        for avoided in (taken + recent, taken + recent[-1:], taken):
            offset = _lowest_gap(size, buffer.alignment, avoided)
            if offset + size <= room:
                buffer.offset, buffer.size = offset, size
                break


def _too_much(buffers: list[_Buffer], total: int, gpu: GpuTarget) -> CompileError:
    buffers = sorted(buffers, key=lambda buffer: -buffer.size)
    largest = buffers[0].op
    error = OutOfChipMemory("shared memory", "bytes", total, gpu.shared_bytes, gpu.arch, largest)
    slots = {id(buffer): _slots(buffer.op) for buffer in buffers}
    for buffer in buffers:
        error.note(f"{buffer.size} bytes hold {_contents(buffer.op)}", buffer.op.loc, buffer.op.position)
    for fewer in range(1, max(slots.values())):
        for buffer in buffers:
            if slots[id(buffer)] > 1:
                buffer.size -= buffer.size // slots[id(buffer)]
                slots[id(buffer)] -= 1
        if (needed := _first_fit(buffers)) <= gpu.shared_bytes:
            stages = "1 stage" if fewer == 1 else f"{fewer} stages"
            return error.note(f"with {stages} fewer (--num-stages, or --pipeline=N) it would fit, in {needed} bytes")
    shrink = 1 << (_first_fit(buffers) // gpu.shared_bytes).bit_length()
    stages = " with one stage" if any(_slots(buffer.op) > 1 for buffer in buffers) else ""
    return error.note(f"blocks of 1/{shrink} the size would fit{stages}")


def _slots(op: Op) -> int:
    is_indexed = isinstance(op, ttg.LocalAlloc) and any(
        isinstance(user, ttg.MemDescIndex | ttg.WarpSpecialize) for user in op.result.users
    )
    return op.result.type.shape[0] if is_indexed and op.result.type.rank > 1 and op.result.type.shape[0] <= 16 else 1
