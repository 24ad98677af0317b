"""Bulk and tensor copies (TMA), and the making of tensor maps on the device."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tt_opt.ptxsim import tensor_map
from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.instructions.access import SCOPES, SEMANTICS, UPDATE_NAMES, take_cache_hints, update_function
from tt_opt.ptxsim.instructions.mbarriers import SHARED_SPACES, shared_address, use_mbarrier
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.instructions.warp import converges
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import RANK_SHIFT, check_alignment
from tt_opt.ptxsim.operands import Instruction, Modifiers, Reader, elements
from tt_opt.ptxsim.ordering import Accessor, Queue
from tt_opt.ptxsim.program import Action, align_up
from tt_opt.ptxsim.tensor_map import Tensor
from tt_opt.ptxsim.threads import Threads
from tt_opt.ptxsim.types import S32, TYPES, U16, U32, Array, Type

CHUNK_BYTES = 16
_BOX_ALIGNMENT = 128
_MAP_ALIGNMENT = 64
_FILL_NAN = 0x7FF7  # Repeated, this is a NaN in every float type.


class Issuer:
    """One thread that issues an instruction by itself."""

    def __init__(self, cta: Cta, thread: int) -> None:
        self.cta, self.thread = cta, thread
        self.threads = Threads(cta.thread_ids == thread)

    def __call__(self, read: Reader) -> int:
        return int(read(self.cta.registers)[self.thread])

    def enqueue(self, queue: Queue) -> Accessor:
        return self.cta.ordering.enqueue(queue, self.cta.warps(self.threads), self.thread & 31, self.cta.pc)

    @property
    def warp(self) -> int:
        return self.cta.first_warp + (self.thread >> 5)

    def _count(self, moved: Array) -> None:
        if self.cta.launch.stats:
            self.cta.launch.stats.bulk_access(self.cta.pc, moved.nbytes)

    def note_load(self, source: Array, who: Accessor) -> None:
        self._count(source)
        self.cta.cluster.global_races.load(who, _rows(source), source.shape[-1], self.warp)

    def store_later(self, target: Array, data: Array, reduction: str | None, type: Type, who: Accessor) -> None:
        """It is checked for races when it lands, with what its thread knew when it started."""
        self._count(target)
        races = self.cta.cluster.global_races

        def put() -> None:
            try:
                if reduction:
                    old, new = (np.ascontiguousarray(part).view(type.dtype) for part in (target, data))
                    target[...] = update_function(reduction, type)(old, new).view(np.uint8)
                    races.update(who, _rows(target), target.shape[-1], self.warp)
                else:
                    races.store(who, _rows(target), np.ascontiguousarray(data), self.warp)
            except Fault as fault:
                fault.site = self.cta.launch.program.site(who.step)
                raise

        self.cta.launch.bulk_stores.start(self.cta.id, self.thread, put)

    def check_aligned(self, address: int, alignment: int, space: str) -> None:
        check_alignment(self.threads.ids, np.array([address]), alignment, space)

    def ranks_in(self, mask: int) -> list[int]:
        ctas = len(self.cta.cluster.ctas)
        if mask >> ctas or not mask:
            raise Fault("invalid", f"the CTA mask {mask:#x} does not fit a cluster of {ctas}")
        return [rank for rank in range(ctas) if mask >> rank & 1]


def _rows(view: Array) -> Array:
    """The address of each run of bytes along the last axis."""
    addresses = np.array([view.ctypes.data])
    for count, stride in zip(view.shape[:-1], view.strides):
        addresses = (addresses[:, None] + np.arange(count) * stride).ravel()
    return addresses


def by_each_thread(issue: Callable[[Issuer], None]) -> Action:
    def run(cta: Cta, active: Threads) -> None:
        cta.launch.changes += 1
        for thread in active.ids.tolist():
            issue(Issuer(cta, thread))

    return run


def in_rank(address: Array | int, rank: int) -> Array | int:
    return address & ((1 << RANK_SHIFT) - 1) | rank << RANK_SHIFT


def land(issuer: Issuer, chunks: Array, data: Array, mbarrier: int, size_bytes: int) -> Accessor:
    """Write to shared memory so that only those who wait at the mbarrier may see it."""
    cta = issuer.cta
    barrier, warps = use_mbarrier(cta, issuer.threads, mbarrier), cta.warps(issuer.threads)
    who = cta.ordering.on_behalf(warps, barrier.agent, barrier.clock, issuer.thread & 31, cta.pc)
    cta.shared.write(issuer.threads.ids, chunks, data, who)
    barrier.collect(who.knowledge[0])
    barrier.expect(-size_bytes)
    return who


def _delivery(op: Modifiers, instruction: Instruction, operands: list[str]) -> Callable[..., Accessor]:
    """How a copy lands in shared memory and reports to its mbarrier. `operands` starts with that mbarrier."""
    op.require("mbarrier::complete_tx::bytes")
    mbarrier = shared_address(instruction, operands[0])
    mask = instruction.reader(operands[1], U16) if op.take("multicast::cluster") else None
    in_pairs = op.take("cta_group::1", "cta_group::2") == "cta_group::2"

    def deliver(issuer: Issuer, chunks: Array, data: Array, size_bytes: int) -> Accessor:
        """Returns who reads the source."""
        named = issuer(mbarrier)
        own, reports_to = int(chunks[0]) >> RANK_SHIFT, named >> RANK_SHIFT
        if not mask and own | in_pairs != reports_to | in_pairs:
            raise Fault("invalid", f"a copy to cluster rank {own} cannot report to an mbarrier of rank {reports_to}")
        for rank in issuer.ranks_in(issuer(mask)) if mask else [own]:
            place = int(in_rank(named, rank & ~1 | reports_to & 1 if in_pairs else rank))
            who = land(issuer, np.asarray(in_rank(chunks, rank)), data, place, size_bytes)
        # Any one of a multicast's mbarriers shows the end of the read, so that counts as the thread's own.
        return issuer.cta.warp_accessor(issuer.threads) if mask else who

    return deliver


def _read_for_store(issuer: Issuer, chunks: Array) -> tuple[Array, Accessor]:
    who = issuer.enqueue(Queue.BULK_STORES)
    return issuer.cta.shared.read(issuer.threads.ids, chunks, CHUNK_BYTES, who).view(np.uint8).ravel(), who


@decodes("cp.async.bulk", "cp.reduce.async.bulk")
def _bulk_copy(op: Modifiers, instruction: Instruction) -> Action:
    to_shared, from_shared = (op.require("global|shared::cta|shared::cluster")[0] != "global" for _ in range(2))
    reduction = op.require(UPDATE_NAMES)[0] if "reduce" in op.name and not to_shared else None
    if "reduce" in op.name and to_shared:
        raise Fault("unsupported", "a bulk reduction into shared memory")
    take_cache_hints(op)
    op.ignore("bulk_group", "noftz")
    target, source = (instruction.address(operand) for operand in instruction.operands[:2])
    size, type = instruction.reader(instruction.operands[2], U32), op.type if reduction else U32
    deliver = _delivery(op, instruction, instruction.operands[3:]) if to_shared else None

    def issue(issuer: Issuer) -> None:
        count, memory = issuer(size), issuer.cta.launch.memory
        if count % CHUNK_BYTES or not count:
            raise Fault("invalid", f"a bulk copy of {count} bytes: it must be a multiple of {CHUNK_BYTES}")
        offsets = np.arange(0, count, CHUNK_BYTES)
        issuer.check_aligned(issuer(source), CHUNK_BYTES, "source")
        issuer.check_aligned(issuer(target), CHUNK_BYTES, "destination")
        if not from_shared:
            data = memory.bytes_at(issuer.thread, issuer(source), count)
        elif deliver:  # Its end shows only on the destination's mbarrier, so the read counts as the thread's own.
            who = issuer.cta.warp_accessor(issuer.threads)
            data = issuer.cta.shared.read(issuer.threads.ids, issuer(source) + offsets, CHUNK_BYTES, who)
        else:
            data, who = _read_for_store(issuer, issuer(source) + offsets)
        if deliver:
            who = deliver(issuer, issuer(target) + offsets, data, count)
            if not from_shared:
                issuer.note_load(data, who)
        else:
            issuer.store_later(memory.bytes_at(issuer.thread, issuer(target), count, True), data, reduction, type, who)

    return by_each_thread(issue)


@decodes("st.async")
def _store_async(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("weak", "shared::cluster", "v2", "v4")
    address = instruction.address(instruction.operands[0])
    readers = instruction.readers(instruction.operands[1], op.type)
    size, deliver = len(readers) * op.type.bits // 8, _delivery(op, instruction, instruction.operands[2:])
    instruction.accesses_shared(size)

    def issue(issuer: Issuer) -> None:
        data = np.array([read(issuer.cta.registers)[issuer.thread] for read in readers])
        deliver(issuer, np.array([issuer(address) & 0xFFFFFFFF]), data, size)

    return by_each_thread(issue)


def _fetch_map(issuer: Issuer, address: int) -> Tensor:
    launch = issuer.cta.launch
    issuer.check_aligned(address, _MAP_ALIGNMENT, "tensor map")
    if issuer.cta.id not in launch.tensor_map_users.get(address, [issuer.cta.id]):
        raise Fault(
            "proxy-fence", "a tensor map made on the device is used without fence.proxy.tensormap to acquire it"
        )
    return tensor_map.decode(launch.memory.bytes_at(issuer.thread, address, tensor_map.SIZE_BYTES).tobytes())


def _overlaps(issuer: Issuer, tensor: Tensor, corners: list[list[int]], box: Array, is_store: bool) -> Iterator[tuple]:
    """For each corner, the part of its box that lies in the tensor: as a view of `box`, and of global memory."""
    if is_store:  # An H200 stores whole chunks, even past the end of a row.
        tensor = tensor._replace(sizes=[align_up(tensor.sizes[0], CHUNK_BYTES), *tensor.sizes[1:]])
    for corner, part in zip(corners, box):
        corner = [corner[0] * tensor.element_bits // 8, *corner[1:]]
        if corner[0] % CHUNK_BYTES:
            raise Fault("misaligned", f"the box starts {corner[0]} bytes into a row, which is not a multiple of 16")
        if is_store and min(corner) < 0:
            raise Fault("invalid", "a tensor store cannot start at a negative coordinate")
        starts = [max(start, 0) for start in corner]
        counts = [
            min(at + length, size) - start for at, length, size, start in zip(corner, tensor.box, tensor.sizes, starts)
        ]
        if min(counts) <= 0:
            continue
        address = tensor.address + sum(start * stride for start, stride in zip(starts, tensor.strides_bytes))
        address %= 2**64
        span = 1 + sum((count - 1) * stride for count, stride in zip(counts, tensor.strides_bytes))
        memory = issuer.cta.launch.memory.bytes_at(issuer.thread, address, span, is_store)
        inside = tuple(slice(start - at, start - at + count) for start, at, count in zip(starts, corner, counts))
        yield part[inside[::-1]], as_strided(memory, counts[::-1], tensor.strides_bytes[::-1])


def _nearest_tf32(bits: Array) -> Array:
    """Ties go to even. Infinities and NaNs stay as they are."""
    return np.where(np.isfinite(bits.view(np.float32)), (bits + 0xFFF + (bits >> 13 & 1)) >> 13 << 13, bits)


@decodes("cp.async.bulk.tensor", "cp.reduce.async.bulk.tensor")
def _tensor_copy(op: Modifiers, instruction: Instruction) -> Action:
    rank = int(op.require("([1-5])d")[1])
    is_load, _ = (op.require("global|shared::cta|shared::cluster")[0] != "global" for _ in range(2))
    mode = op.take("tile", "tile::gather4", "tile::scatter4", "im2col") or "tile"
    reduction = op.require(UPDATE_NAMES)[0] if "reduce" in op.name else None
    take_cache_hints(op)
    op.ignore("bulk_group")
    shared_operand, tensor_operand = instruction.operands[:2] if is_load else instruction.operands[1::-1]
    map_operand, position = elements(tensor_operand)
    start, map_address = instruction.address(shared_operand), instruction.address(map_operand)
    coordinates = instruction.readers(position, S32)
    rest = list(instruction.operands[2:])
    offsets = instruction.readers(rest.pop(1), U16) if mode == "im2col" else []
    deliver = _delivery(op, instruction, rest) if is_load else None

    def issue(issuer: Issuer) -> None:
        tensor, at = _fetch_map(issuer, issuer(map_address)), [issuer(read) for read in coordinates]
        corners = [at] if mode == "tile" else [[at[0], row] for row in at[1:]]
        if (mode == "im2col") != bool(tensor.pixel_box):
            raise Fault("invalid", "an im2col copy needs a tensor map that was made for that, and no other copy can")
        if tensor.pixel_box and len(at) == len(tensor.sizes):
            corners = tensor.pixel_box.corners(tensor.sizes, at, [issuer(read) for read in offsets])
        if {len(tensor.sizes), len(corners[0])} != {rank}:
            raise Fault("invalid", f"a copy of rank {rank} is given a tensor map of rank {len(tensor.sizes)}")
        if reduction == "add" and tensor.element == "s64":  # An H200 stops at an illegal instruction.
            raise Fault("invalid", "a tensor copy cannot add signed 64-bit integers; give its map the unsigned type")
        shape, is_padded = (len(corners), *tensor.box[::-1]), tensor.element == "b4_p64"
        issuer.check_aligned(issuer(start), _BOX_ALIGNMENT, "shared")
        chunks = issuer(start) + np.arange(0, prod(shape) << is_padded, CHUNK_BYTES)
        chunks = tensor_map.swizzled(chunks, tensor.swizzle_bytes)
        if deliver:
            box = np.full(prod(shape) // 2, _FILL_NAN * tensor.nan_fill, np.uint16).view(np.uint8).reshape(shape)
            parts = list(_overlaps(issuer, tensor, corners, box, False))
            for inside, memory in parts:
                inside[...] = memory
            if tensor.element == "tf32":
                box = _nearest_tf32(box.view(np.uint32)).view(np.uint8)
            who = deliver(issuer, chunks, np.pad(box.reshape(-1, 8), ((0, 0), (0, 8))) if is_padded else box, box.size)
            for _, memory in parts:
                issuer.note_load(memory, who)
        else:
            data, who = _read_for_store(issuer, chunks)
            for inside, memory in _overlaps(issuer, tensor, corners, data.reshape(shape), True):
                issuer.store_later(memory, inside, reduction, TYPES.get(tensor.element, U32), who)

    return by_each_thread(issue)


@decodes("tensormap.replace.tile")
def _replace(op: Modifiers, instruction: Instruction) -> Action:
    field = op.require("|".join(tensor_map.FIELDS.names or ()))[0]
    is_shared = op.take(*SHARED_SPACES, "global") != "global"
    op.require("b1024")
    place, *index, source = instruction.operands
    address, value = shared_address(instruction, place), instruction.reader(source, op.type)
    position = (0, instruction.integer(index[0])) if index else 0

    def issue(issuer: Issuer) -> None:
        cta, at = issuer.cta, issuer(address)
        if not is_shared:
            data = cta.launch.memory.bytes_at(issuer.thread, at, tensor_map.SIZE_BYTES, is_store=True)
            data.view(tensor_map.FIELDS)[field][position] = issuer(value)
            cta.launch.tensor_map_users[at] = set()
            return
        issuer.check_aligned(at, tensor_map.SIZE_BYTES, "shared")
        who, ids = cta.warp_accessor(issuer.threads), issuer.threads.ids
        data = cta.shared.read(ids, np.array([at]), tensor_map.SIZE_BYTES, who).ravel()
        data.view(tensor_map.FIELDS)[field][position] = issuer(value)
        cta.shared.write(ids, np.array([at]), data, who)

    return by_each_thread(issue)


@decodes("tensormap.cp_fenceproxy")
def _publish(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore("global", "shared::cta", "tensormap::generic", "sync", "aligned", *SCOPES, *SEMANTICS)
    target, source = instruction.address(instruction.operands[0]), instruction.address(instruction.operands[1])
    converges(instruction)

    def run(cta: Cta, active: Threads) -> None:
        for at, threads in active.group_by(target(cta.registers)):
            issuer = Issuer(cta, int(threads.ids[0]))
            issuer.check_aligned(at, tensor_map.SIZE_BYTES, "global")
            who, size = cta.warp_accessor(issuer.threads), tensor_map.SIZE_BYTES
            data = cta.shared.read(issuer.threads.ids, np.array([issuer(source)]), size, who)
            cta.launch.memory.bytes_at(issuer.thread, at, size, is_store=True)[:] = data.view(np.uint8)[0]
            cta.launch.tensor_map_users[at] = set()

    return run
