"""Tensor maps, and the copies that TMA makes between global and shared memory."""

from tt_opt.dialects import ttng
from tt_opt.interp.blocks import Box, Descriptor
from tt_opt.interp.machine import Frame, evaluates, executes
from tt_opt.interp.mbarriers import Signal, barrier_at
from tt_opt.interp.numbers import Array
from tt_opt.interp.on_chip import Flight, Queue, UnfencedWrites, View
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type

Load = ttng.AsyncTmaCopyGlobalToLocal | ttng.AsyncTmaGather
Map = Descriptor | Array  # Or the address of a map that the program has written.


class TensorMaps(dict[int, Descriptor]):
    """The maps that a program has written, by address. Their outer strides count bytes."""


class Stores(Queue):
    pass


@executes(ttng.TensormapCreate)
def create_map(frame: Frame, op: ttng.TensormapCreate, address: Array, base: Array, *sizes: list[Array]) -> None:
    _, shape, strides, _ = (tuple(map(int, reversed(values))) for values in sizes)
    padding = "nan" if op.fill_mode else "zero"
    frame.program.state(TensorMaps)[int(address)] = Descriptor(int(base), shape, strides, padding)


@evaluates(ttng.TensormapFenceproxyAcquire)
def acquire_map(op: Op, address: Array) -> None:
    """A map is visible as soon as it is written."""


@evaluates(ttng.ReinterpretTensorDescriptor, ttng.TensorDescToTmaPtr)
def reinterpret(op: Op, address: Map) -> Map:
    return address


@evaluates(ttng.BoundedDescriptor)
def bounded(op: Op, desc: Map, *tensor: object) -> Map:
    return desc


def _tensor(frame: Frame, op: Op, desc: Map) -> tuple[Descriptor, Type]:
    """The tensor that the op's first operand describes, and the type of its blocks."""
    type = op.operands[0].type
    if isinstance(desc, Descriptor):
        return desc, type
    found = frame.program.state(TensorMaps).get(int(desc))
    if found is None:
        raise frame.error(op, f"'{op.name}' uses a tensor map that this program has not created")
    return found._replace(strides=(*(stride // type.element_bytes for stride in found.strides), 1)), type


def _block(frame: Frame, op: Op, desc: Map, coordinates: list[Array], view: View) -> Box:
    """A copy moves the shape of its buffer, which may be a piece of a block or lack its leading dimensions."""
    tensor, type = _tensor(frame, op, desc)
    shape = (1,) * (type.rank - view.cells.ndim) + view.cells.shape
    return tensor.block(type.with_shape(shape), coordinates)


def _rows(frame: Frame, op: Op, desc: Map, rows: Array, column: Array) -> Box:
    tensor, type = _tensor(frame, op, desc)
    return tensor.rows(type, rows, column)


def _start_load(frame: Frame, op: Load, box: Box, barrier: View, view: View) -> None:
    if getattr(op.dst.type.encoding, "fp4_padded", False):
        raise op.error("copies of padded fp4 cannot be interpreted")
    view.write(frame, op, box.load(frame.memory))
    sharing_ctas = 1 << sum(map(any, getattr(op.dst.type.encoding, "cga", ())))  # Each counts its own part.
    size = view.cells.size * view.dtype.itemsize // sharing_ctas
    Signal(frame, op, barrier_at(frame, op, barrier), [view], received_bytes=size).start()


@executes(ttng.AsyncTmaCopyGlobalToLocal)
def load(
    frame: Frame, op: Load, desc: Map, at: list[Array], barrier: View, view: View, predicate: Array, im2col: list[Array]
) -> None:
    if im2col:
        raise op.error("im2col copies cannot be interpreted")
    if predicate:
        _start_load(frame, op, _block(frame, op, desc, at, view), barrier, view)


@executes(ttng.AsyncTmaGather)
def gather(
    frame: Frame, op: Load, desc: Map, rows: Array, column: Array, barrier: View, view: View, predicate: Array
) -> None:
    if predicate:
        _start_load(frame, op, _rows(frame, op, desc, rows, column), barrier, view)


def _start_store(frame: Frame, op: Op, view: View) -> Array:
    stores = frame.warps.state(Stores)

    def check_landed() -> None:
        if stores:
            raise frame.error(stores[0].op, "the program ends while this may still be reading its shared memory")

    UnfencedWrites.check(frame, op, view)
    values = view.read(frame, op)
    stores.append(Flight(op, reads=[view]))
    frame.program.at_exit.append(check_landed)
    return values


@executes(ttng.AsyncTmaCopyLocalToGlobal)
def store(frame: Frame, op: Op, desc: Map, at: list[Array], view: View) -> None:
    _block(frame, op, desc, at, view).store(frame.memory, _start_store(frame, op, view))


@executes(ttng.AsyncTmaReduce)
def reduce(frame: Frame, op: ttng.AsyncTmaReduce, desc: Map, at: list[Array], view: View) -> None:
    _block(frame, op, desc, at, view).reduce(frame.memory, op.kind, _start_store(frame, op, view))


@executes(ttng.AsyncTmaScatter)
def scatter(frame: Frame, op: Op, desc: Map, rows: Array, column: Array, view: View) -> None:
    _rows(frame, op, desc, rows, column).store(frame.memory, _start_store(frame, op, view))


@executes(ttng.AsyncTmaStoreWait)
def wait_for_stores(frame: Frame, op: ttng.AsyncTmaStoreWait) -> None:
    frame.warps.state(Stores).land_all_but(op.pendings)
