"""Layouts, which change no value; shared memory; and partitions, which run as coroutines."""

import numpy as np

from tt_opt.dialects import ttg
from tt_opt.interp import dots
from tt_opt.interp.arith import float_result
from tt_opt.interp.cf import run_blocks
from tt_opt.interp.machine import Contents, Frame, Running, Warps, evaluates, executes, interleave
from tt_opt.interp.numbers import Array, dtype_of, narrow
from tt_opt.interp.on_chip import Flight, Queue, UnfencedWrites, View, gpu_cells
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Region


@evaluates(ttg.ConvertLayout)
def convert_layout(op: Op, src: Array) -> Array:
    return src


@evaluates(ttg.Fp4ToFp)
def fp4_to_fp(op: ttg.Fp4ToFp, src: Array) -> Array:
    return dots.unpack_fp4(src, op.axis).astype(dtype_of(op.result.type))


@evaluates(ttg.UpcastMxfp)
def upcast_mxfp(op: ttg.UpcastMxfp, src: Array, scale: Array) -> Array:
    values = dots.scaled(np.swapaxes(src, op.k_dim, -1), scale, op.fp_type)
    return narrow(np.swapaxes(values, op.k_dim, -1), float_result(op))


@evaluates(ttg.LocalBarrier, ttg.Barrier)
def local_barrier(op: Op) -> None:
    """The threads of a partition already move as one."""


@executes(ttg.GlobalScratchAlloc)
def allocate_scratch(frame: Frame, op: ttg.GlobalScratchAlloc) -> Array:
    if markers.TICKETS not in op.attrs:
        return frame.memory.allocate(op.nbytes, "the scratch memory")
    if frame.launch.tickets is None:
        frame.launch.tickets = frame.memory.allocate(op.nbytes, "the counter of programs", byte=0)
    return frame.launch.tickets


@executes(ttg.LocalAlloc)
def allocate(frame: Frame, op: Op, contents: Array | None) -> View:
    view = View.of(op.result.type, contents)
    if contents is not None:
        UnfencedWrites.add(frame, op, view)
    return view


@executes(ttg.LocalDealloc)
def deallocate(frame: Frame, op: Op, view: View) -> None:
    view.claim(frame, op, True, verb="frees")
    view.allocation.freed_by = op


@executes(ttg.LocalLoad)
def load(frame: Frame, op: Op, view: View, token: None) -> Array:
    return view.read(frame, op)


@executes(ttg.LocalDot)
def dot(frame: Frame, op: Op, a: Array | View, b: View, c: Array) -> Array:
    return dots.dot(a.read(frame, op) if isinstance(a, View) else a, b.read(frame, op), c)


@executes(ttg.LocalStore)
def store(frame: Frame, op: Op, values: Array, view: View) -> None:
    view.write(frame, op, values)
    UnfencedWrites.add(frame, op, view)


@executes(ttg.LocalGather)
def gather(frame: Frame, op: ttg.LocalGather, view: View, indices: Array, token: None) -> Array:
    return np.take_along_axis(view.read(frame, op), _checked(frame, op, view, indices), op.axis)


@executes(ttg.LocalScatter)
def scatter(frame: Frame, op: ttg.LocalScatter, view: View, values: Array, indices: Array, token: None) -> None:
    contents = view.read(frame, op)
    np.put_along_axis(contents, _checked(frame, op, view, indices), values, op.axis)
    store(frame, op, contents, view)


def _checked(frame: Frame, op: ttg.LocalGather | ttg.LocalScatter, view: View, indices: Array) -> Array:
    if indices.min() < 0 or indices.max() >= view.cells.shape[op.axis]:
        raise frame.error(op, f"an index is outside a buffer that has {view.cells.shape[op.axis]} along axis {op.axis}")
    return indices


@executes(ttg.MemDescIndex)
def index(frame: Frame, op: Op, view: View, slot: Array) -> View:
    if not 0 <= slot < len(view.cells):
        raise frame.error(op, f"slot {slot} is outside a buffer that has {len(view.cells)}")
    return view.select(view.cells[slot, ...].reshape(op.result.type.shape))


@evaluates(ttg.MemDescSubslice)
def subslice(op: ttg.MemDescSubslice, view: View) -> View:
    box = tuple(slice(start, start + size) for start, size in zip(op.offsets, op.result.type.shape, strict=True))
    return view.select(view.cells[box])


@evaluates(ttg.MemDescTrans)
def transpose(op: ttg.MemDescTrans, view: View) -> View:
    return view.select(view.cells.transpose(op.order))


@evaluates(ttg.MemDescReshape)
def reshape(op: Op, view: View) -> View:
    return view.select(view.cells.reshape(op.result.type.shape))


@executes(ttg.MemDescReinterpret)
def reinterpret(frame: Frame, op: Op, view: View) -> View:
    type, dtype, cells = op.result.type, dtype_of(op.result.type), gpu_cells(op.result.type)
    if cells is None or not view.allocation.lies_as_on_gpu:
        raise op.error("the interpreter can reinterpret only shared memory that is dense and lies in one CTA")
    first = view.byte_range[0] // dtype.itemsize
    if (first + type.size) * dtype.itemsize > view.allocation.data.size:
        raise frame.error(op, f"the new view reaches beyond its buffer of {view.allocation.data.size} bytes")
    return View(view.allocation, first + cells, dtype)


class Copies(Queue):
    """The `cp.async` copies of a group of warps, with a marker at the end of each committed group."""


@executes(ttg.AsyncCopyGlobalToLocal)
def async_copy(frame: Frame, op: Op, pointers: Array, view: View, mask: Array | None, other: Array | None) -> None:
    view.write(frame, op, frame.memory.load(pointers, view.dtype, mask, other))
    frame.warps.state(Copies).append(Flight(op, writes=[view]))


@executes(ttg.AsyncCommitGroup)
def commit_group(frame: Frame, op: Op, tokens: list[None]) -> None:
    frame.warps.state(Copies).append(Flight(op))


@executes(ttg.AsyncWait)
def async_wait(frame: Frame, op: ttg.AsyncWait, tokens: list[None]) -> None:
    copies = frame.warps.state(Copies)
    groups = [flight for flight in copies if isinstance(flight.op, ttg.AsyncCommitGroup)]
    if len(groups) > op.num:
        copies.land_through(groups[-op.num - 1])


@executes(ttg.WarpSpecialize)
def warp_specialize(frame: Frame, op: ttg.WarpSpecialize, captures: list[Contents]) -> Running[list[Contents]]:
    op.refuse_branches()
    results: list[Contents] = []

    def default() -> Running[None]:
        results.extend((yield from run_blocks(frame, op.default_region.block, [])))

    def partition(region: Region, count: int) -> Running[None]:
        yield from run_blocks(Frame(frame.launch, frame.program, Warps(count), frame.depth), region.block, captures)

    yield from interleave(frame.launch, [default(), *map(partition, op.partitions, op.partition_num_warps)])
    return results
