"""NVIDIA's tensor cores and tensor memory."""

from collections.abc import Callable, Sequence

import numpy as np

from tt_opt.dialects import arith, ttng
from tt_opt.dialects.encodings import TensorMemoryScales
from tt_opt.interp import dots, tma  # noqa: F401  (`tma` registers its ops)
from tt_opt.interp.machine import Contents, Frame, evaluates, executes
from tt_opt.interp.mbarriers import Signal, barrier_at, holds
from tt_opt.interp.numbers import Array
from tt_opt.interp.on_chip import Flight, Queue, UnfencedWrites, View
from tt_opt.interp.ttg import Copies
from tt_opt.ir.core import Op
from tt_opt.ir.traits import RECURSIVE_EFFECTS


@executes(ttng.FenceAsyncShared)
def fence(frame: Frame, op: Op) -> None:
    frame.program.state(UnfencedWrites).clear()


@executes(ttng.AsyncCopyMbarrierArrive)
def arrive_after_copies(frame: Frame, op: ttng.AsyncCopyMbarrierArrive, view: View) -> None:
    barrier, threads = barrier_at(frame, op, view), frame.warps.count * frame.launch.module.threads_per_warp
    if not op.no_increment:
        barrier.missing_arrivals += threads
    Signal(frame, op, barrier, arrivals=threads).start(frame.warps.state(Copies))


def _operand(frame: Frame, op: Op, operand: Array | View, queue: Queue | None = None) -> Array:
    if not isinstance(operand, View):
        return operand
    UnfencedWrites.check(frame, op, operand)
    return operand.read(frame, op, queue)


def _views(*operands: Array | View) -> list[View]:
    return [operand for operand in operands if isinstance(operand, View)]


class Dots(Queue):
    """The `wgmma`s of a group of warps."""

    def __init__(self) -> None:
        self.unready: dict[int, tuple[Array, Flight]] = {}  # By identity: results that have come through no wait.

    def screen(self, frame: Frame, op: Op) -> None:
        """Only another dot may compute with such a result. Control flow may pass it on."""
        if op.traits & RECURSIVE_EFFECTS or isinstance(op, ttng.WarpGroupDotWait | arith.Select):
            return
        for operand in (op.a, op.b) if isinstance(op, ttng.WarpGroupDot) else op.operands:
            if found := self.unready.get(id(frame.values[operand])):
                error = frame.error(op, f"'{op.name}' uses the result of a dot that may still be running")
                dot = found[1].op
                raise error.note("it must first pass a wait that covers this dot", dot.loc, dot.position)


@executes(ttng.WarpGroupDot)
def warp_group_dot(
    frame: Frame, op: ttng.WarpGroupDot, a: Array | View, b: Array | View, c: Array, use_c: Array | None
) -> Array:
    running = frame.warps.state(Dots)
    result = dots.dot(_operand(frame, op, a), _operand(frame, op, b), c if holds(use_c) else np.zeros_like(c))
    if op.is_async:
        running.append(Flight(op, reads=_views(a, b)))
        running.unready.pop(id(c), None)  # Its registers now hold the new result.
        running.unready[id(result)] = result, running[-1]
        frame.screen = running.screen
    else:
        running.land_all_but(0)
    return result


@executes(ttng.WarpGroupDotWait)
def wait_for_dots(frame: Frame, op: ttng.WarpGroupDotWait, inputs: list[Contents]) -> list[Contents]:
    running = frame.warps.state(Dots)
    running.land_all_but(op.pendings)
    for value in inputs:
        if id(value) in running.unready and running.unready[id(value)][1].has_landed:
            del running.unready[id(value)]
    return inputs


def _with_token(op: Op, result: Contents) -> list[Contents]:
    return [result, None][: len(op.results)]


@evaluates(ttng.TmemAlloc)
def allocate(op: Op, contents: Array | None) -> list[Contents]:
    return _with_token(op, View.of(op.result.type, contents))


@executes(ttng.TmemLoad)
def load(frame: Frame, op: Op, view: View, token: None) -> list[Contents]:
    return _with_token(op, view.read(frame, op))


@executes(ttng.TmemStore)
def store(frame: Frame, op: Op, view: View, token: None, values: Array, predicate: Array) -> None:
    if predicate:
        view.write(frame, op, values)


@evaluates(ttng.TmemWait)
def wait_for_tensor_memory(op: Op) -> None:
    """Loads and stores of tensor memory finish at once."""


@evaluates(ttng.TmemSubslice)
def subslice(op: ttng.TmemSubslice, view: View) -> View:
    axis = op.dim - 2
    return view.select(view.cells.take(range(op.offset, op.offset + op.result.type.shape[axis]), axis))


class TensorCoreWork(Queue):
    """The `tcgen05` MMAs, copies and commits of a group of warps, which run in order."""


def _commit(frame: Frame, op: Op, barrier: View) -> None:
    Signal(frame, op, barrier_at(frame, op, barrier), arrivals=1).start(frame.warps.state(TensorCoreWork))


@executes(ttng.TcGen5Commit)
def commit(frame: Frame, op: Op, barrier: View, predicate: Array | None, descs: list[View]) -> None:
    if holds(predicate):
        _commit(frame, op, barrier)


@executes(ttng.TmemCopy)
def copy(frame: Frame, op: ttng.TmemCopy, source: View, target: View, barrier: View | None) -> None:
    work = frame.warps.state(TensorCoreWork)
    values = _operand(frame, op, source, work)
    if isinstance(op.dst.type.encoding, TensorMemoryScales):  # They come in blocks of 32 x 4 rows by 4 columns.
        values = values.reshape(-1, target.cells.shape[-1] // 4, 32, 4, 4).transpose(0, 3, 2, 1, 4)
    target.write(frame, op, values, work)
    work.append(Flight(op, [source], [target]))
    if barrier:
        _commit(frame, op, barrier)


def _mma(
    frame: Frame,
    op: ttng.TcGen5Mma | ttng.TcGen5MmaScaled,
    product: Callable[..., Array],
    inputs: Sequence[View],
    accumulator: View,
    control: Sequence[Contents],
) -> None:
    accumulates, predicate, barriers, barrier_predicates = control
    if not predicate:
        return
    work = frame.warps.state(TensorCoreWork)
    old = accumulator.read(frame, op, work)
    operands = [_operand(frame, op, view, work) for view in inputs]
    accumulator.write(frame, op, product(old if accumulates else np.zeros_like(old), *operands), work)
    work.append(Flight(op, inputs, [accumulator]))
    for barrier, signals in zip(barriers, barrier_predicates, strict=True):
        if signals:
            _commit(frame, op, barrier)
    if not op.is_async:
        work.land_all_but(0)


@executes(ttng.TcGen5Mma)
def mma(frame: Frame, op: ttng.TcGen5Mma, a: View, b: View, d: View, token: None, *control: Contents) -> None:
    _mma(frame, op, lambda c, a, b: dots.dot(a, b, c), [a, b], d, control)


@executes(ttng.TcGen5MmaScaled)
def scaled_mma(frame: Frame, op: ttng.TcGen5MmaScaled, a: View, b: View, d: View, token: None, *rest: Contents) -> None:
    def product(c: Array, a: Array, b: Array, a_scale: Array, b_scale: Array) -> Array:
        packed_along_k = a.shape[0] == c.shape[0], b.shape[1] == c.shape[1]
        return dots.scaled_dot(a, b, c, (a_scale, b_scale), (op.a_type, op.b_type), packed_along_k)

    _mma(frame, op, product, [a, b, *rest[:2]], d, rest[2:])


@evaluates(ttng.Prefetch)
def prefetch(op: ttng.Prefetch, pointers: Array, mask: Array) -> None:
    """There is no cache."""


@evaluates(ttng.AnyInWarp)
def any_in_warp(op: ttng.AnyInWarp, mask: Array) -> Array:
    """There are no warps, so all count as one."""
    return np.asarray(mask.any())
