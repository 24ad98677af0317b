"""TTCIR. The body of a nest runs once, on arrays that hold a value for each of its indices."""

import re
from collections.abc import Sequence
from typing import cast
from weakref import WeakKeyDictionary

import ml_dtypes
import numpy as np

from tt_opt.dialects import libdevice, tt, ttc
from tt_opt.interp import combining, dots
from tt_opt.interp import libdevice as functions
from tt_opt.interp.blocks import ATOMIC_UPDATES
from tt_opt.interp.machine import Frame, Running, evaluates, executes
from tt_opt.interp.memory import Memory
from tt_opt.interp.numbers import Array, dtype_of, unsigned
from tt_opt.ir.core import Block, Op
from tt_opt.ir.types import Type, f32, pointee

_NUMBERS_IN_WORDS = {
    "bf16": (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    "i16": (np.int16, np.int16),
    "i8": (np.int8, np.int8),
    "u8i8": (np.uint8, np.int8),
}
_PANELS: WeakKeyDictionary[Memory, dict[tuple[Op | bytes, ...], Array]] = WeakKeyDictionary()


def _run_everywhere(frame: Frame, op: Op, block: Block, indices: Sequence[Array]) -> Running[list[Array]]:
    shape = np.broadcast_shapes(*(np.shape(index) for index in indices))
    outer = {value: frame.values[value] for value in op.free_values() if not value.type.is_tensor}
    frame.values.update({value: np.broadcast_to(scalar, shape) for value, scalar in outer.items()})
    observe, frame.observe = frame.observe, None
    try:
        yielded = yield from frame.run(block, [np.broadcast_to(index, shape) for index in indices])
    finally:
        frame.values.update(outer)
        frame.observe = observe
    return [np.broadcast_to(value, shape) for value in yielded]


def _indices(shape: Sequence[int]) -> list[Array]:
    return list(np.indices(shape, np.int32))


@executes(ttc.Generate)
def generate(frame: Frame, op: ttc.Generate) -> Running[list[Array]]:
    return (yield from _run_everywhere(frame, op, op.body, _indices(op.result.type.shape)))


@executes(ttc.Nest)
def nest(frame: Frame, op: ttc.Nest) -> Running[None]:
    yield from _run_everywhere(frame, op, op.body, _indices(op.shape))


@executes(ttc.Extract)
def extract(frame: Frame, op: ttc.Extract, src: Array, indices: list[Array]) -> Array:
    if any(np.any((index < 0) | (index >= size)) for index, size in zip(indices, src.shape)):
        raise frame.error(op, f"an index is outside {op.src.type}")
    return src[tuple(indices)]


@executes(ttc.Accumulate)
def accumulate(frame: Frame, op: ttc.Accumulate, values: list[Array], cells: list[Array], along: Array) -> list[Array]:
    inside = [value for inner in op.region.block for value in inner.operands]
    spread = {value: frame.values[value] for value in inside if not op.contains(value)}
    # The combiner sees other shapes than the nest.
    frame.values.update({value: np.ravel(array)[0] for value, array in spread.items()})
    running = combining.scan(frame, cast(tt.Scan, op), [np.broadcast_to(value, along.shape) for value in values])
    frame.values.update(spread)
    for cell, totals in zip(cells, running):
        frame.memory.store(np.broadcast_to(cell, along.shape).take(-1, op.axis), totals.take(-1, op.axis))
    return running


@evaluates(ttc.Check)
def check(op: ttc.Check, arguments: list[Array]) -> Array:
    """The interpreter makes its own checks."""
    return np.array(True)


@evaluates(ttc.Split, ttc.Hint, ttc.Settle)
def nothing(op: Op, *operands: Array) -> None:
    return None


@evaluates(ttc.Threads)
def threads(op: ttc.Threads) -> Array:
    return np.int32(1)


def _differs(a: Array, b: Array) -> Array:
    return ~np.isclose(a, b, 2.0**-22, 2.0**-148, equal_nan=True) if a.dtype == np.float32 else a != b


@executes(ttc.Version)
def version(frame: Frame, op: ttc.Version, general: Array, interior: Array, beyond: Array | None) -> Array:
    """Checks the promise that the vectoriser relies on."""
    owner = op.parent_op
    assert isinstance(owner, ttc.Nest)
    split, column = owner.find(ttc.Split)[0], frame.values[owner.indices[-1]]
    parts = [(interior, column < frame.values[split.interior]), (beyond, column >= frame.values[split.end])]
    if any(value is not None and np.any(inside & _differs(value, general)) for value, inside in parts):
        raise frame.error(op, "a version differs from the general value in its part of the row")
    return general


class _Buffers(dict[Op, Array]):
    """A program's latest buffer from each op. The one before it is freed, so that a stale pointer is caught."""


def _allocate(frame: Frame, op: Op, size: int, name: str) -> Array:
    latest = frame.program.state(_Buffers)
    if op in latest:
        frame.memory.free(latest[op])
    else:
        frame.program.at_exit.append(lambda: frame.memory.free(latest[op]))
    latest[op] = frame.memory.allocate(size * pointee(op.result.type).element_bytes, name)
    return latest[op]


@executes(ttc.Alloc)
def alloc(frame: Frame, op: ttc.Alloc) -> Array:
    return _allocate(frame, op, op.size, "a buffer")


@executes(ttc.Table)
def table(frame: Frame, op: ttc.Table) -> Array:
    element, count = pointee(op.result.type), len(op.patterns)
    address = _allocate(frame, op, count, "a table")
    patterns = np.array(op.patterns, np.int64).astype(f"i{element.element_bytes}")
    frame.memory.store(_vector(address, count, element), patterns)
    return address


@executes(ttc.Panel)
def panel(frame: Frame, op: ttc.Panel, keys: list[Array]) -> list[Array]:
    """Every panel is kept, so a key that says too little shows as a wrong result."""
    panels, key = _PANELS.setdefault(frame.memory, {}), (op, *(key.tobytes() for key in keys))
    is_new = key not in panels
    if is_new:
        panels[key] = frame.memory.allocate(op.size * pointee(op.result.type).element_bytes, "a panel")
    return [panels[key], np.bool_(is_new)]


def _vector(address: Array, count: int, element: Type) -> Array:
    return address + np.arange(count) * element.element_bytes


def _matrix(address: Array, rows: int, columns: int, stride: int, element: Type) -> Array:
    return _vector(address, columns, element) + np.arange(rows)[:, None] * int(stride) * element.element_bytes


@executes(ttc.Dot)
def dot(
    frame: Frame, op: ttc.Dot, acc: Array, steps: Array, rows: Array | None, columns: Array | None
) -> Running[None]:
    (m, n, k), element = op.shape, op.types[2]
    cells = _matrix(acc, m, n, n, element)
    total = np.zeros((m, n), dtype_of(element)) if op.overwrites else frame.memory.load(cells, dtype_of(element))
    for step in range(int(steps)):
        frame.count_iteration(op)
        (a,) = yield from _run_everywhere(frame, op, op.a.block, [np.int32(step), *_indices((m, k))])
        (b,) = yield from _run_everywhere(frame, op, op.b.block, [np.int32(step), *_indices((k, n))])
        total = dots.dot(a, b, total)
    frame.memory.store(cells[:rows, :columns], total[:rows, :columns])


def _add_product(frame: Frame, m: int, n: int, k: int, a: Array, a_stride: int, b: Array, c: Array) -> None:
    cells = [_matrix(a, m, k, a_stride, f32), _matrix(b, k, n, n, f32), _matrix(c, m, n, n, f32)]
    frame.memory.store(cells[2], dots.dot(*(frame.memory.load(matrix, dtype_of(f32)) for matrix in cells)))


@executes(ttc.Ukernel)
def ukernel(frame: Frame, op: ttc.Ukernel, a: Array, a_stride: Array, b: Array, c: Array, depth: Array) -> None:
    _add_product(frame, op.shape[0], op.shape[1], int(depth), a, int(a_stride), b, c)


class _XsmmKernels(list[tuple[int, int, int, int]]):
    """The sizes of each kernel that LIBXSMM was asked for. Its place here stands for its address."""


@executes(ttc.CallC)
def call(frame: Frame, op: ttc.CallC, arguments: list[Array]) -> Array | None:
    """Knows the functions that the passes call, with the arguments that they pass."""
    kernels = frame.program.state(_XsmmKernels)
    if function := libdevice.FUNCTIONS.get(op.computes):
        return functions.call(function, arguments).astype(dtype_of(op.result.type))
    if op.symbol == "dnnl_sgemm":
        _, _, m, n, k, _, a, a_stride, b, _, _, c, _ = arguments
        _add_product(frame, int(m), int(n), int(k), a, int(a_stride), b, c)
    elif op.symbol == "libxsmm_smmdispatch":
        a_stride = frame.memory.load(arguments[4], np.dtype(np.int32))
        kernels.append((int(arguments[1]), int(arguments[0]), int(arguments[2]), int(a_stride)))
        return np.int64(len(kernels))
    elif not op.symbol and 0 < arguments[0] <= len(kernels):
        m, n, k, stride = kernels[int(arguments[0]) - 1]
        _add_product(frame, m, n, k, arguments[2], stride, arguments[1], arguments[3])
    elif op.symbol not in ("omp_get_max_threads", "omp_set_num_threads"):
        raise op.error(f"the interpreter cannot call '{op.symbol}'")
    return np.int32(0) if op.results else None


@executes(ttc.Transpose)
def transpose(frame: Frame, op: ttc.Transpose, src: Array, dst: Array) -> None:
    (rows, columns), element = op.shape, pointee(op.src.type)
    values = frame.memory.load(_matrix(src, rows, columns, op.strides[0], element), dtype_of(element))
    frame.memory.store(_matrix(dst, columns, rows, op.strides[1], element), values.T)


@evaluates(ttc.Print)
def print_(op: ttc.Print, values: list[Array]) -> None:
    fields = re.findall(r"%[#\d]*l*(\w)", op.format.replace("%%", ""))
    numbers = [(unsigned(value) if field in "ux" else value).item() for field, value in zip(fields, values)]
    print(re.sub(r"(%%)|(%[#\d]*)ll", r"\1\2", op.format) % tuple(numbers), end="")


@executes(ttc.Load)
def load(frame: Frame, op: ttc.Load, pointer: Array, mask: Array | None, other: Array | None) -> Array:
    type = op.result.type
    loaded = frame.memory.load(_vector(pointer, type.size, type), dtype_of(type), mask, other)
    return frame.memory.from_integers(loaded) if type.element.is_pointer else loaded


@executes(ttc.Store)
def store(frame: Frame, op: ttc.Store, pointer: Array, value: Array, mask: Array | None, streams: Array | None) -> None:
    frame.memory.store(_vector(pointer, value.size, op.value.type), value, mask)


@executes(ttc.Update)
def update(frame: Frame, op: ttc.Update, addresses: Array, values: Array) -> None:
    """Nothing is held back, so `ttc.settle` has nothing to do."""
    runs = op.count // op.run
    starts = frame.memory.load(_vector(addresses, runs, op.values.type), dtype_of(op.values.type))
    cells = _vector(frame.memory.from_integers(starts)[:, None], op.run, op.element)
    numbers = frame.memory.load(_matrix(values, runs, op.run, op.run, op.element), dtype_of(op.element))
    matters = unsigned(numbers) != ttc.neutral_bits(op.kind, op.element)
    frame.memory.update(cells, matters, ATOMIC_UPDATES[op.kind], numbers)


@executes(ttc.WideExchange)
def wide_exchange(frame: Frame, op: ttc.WideExchange, pointer: Array, expected: Array, value: Array) -> list[Array]:
    if pointer % ttc.WIDE_ATOMIC_BYTES:
        raise frame.error(op, f"the address is not a multiple of {ttc.WIDE_ATOMIC_BYTES}")
    cells = _vector(pointer, value.size, op.value.type)
    found = frame.memory.load(cells, value.dtype)
    differs = np.any(found != expected)
    if not differs:
        frame.memory.store(cells, value)
    return [found, differs]


@evaluates(ttc.Shuffle)
def shuffle(op: ttc.Shuffle, lhs: Array, rhs: Array) -> Array:
    return np.concatenate([lhs, rhs])[list(op.lanes)]


@evaluates(ttc.AnyLane)
def any_lane(op: ttc.AnyLane, mask: Array) -> Array:
    return mask.any()


@evaluates(ttc.Scale)
def scale(op: ttc.Scale, x: Array, exponent: Array) -> Array:
    return (x.astype(np.longdouble) * np.exp2(exponent.astype(np.longdouble))).astype(x.dtype)


def _unpacked(kind: str, a: Array, b: Array) -> list[Array]:
    """The numbers in each word, along a new last dimension."""
    pairs = zip((a, b), _NUMBERS_IN_WORDS[kind])
    return [np.ascontiguousarray(words).view(dtype).reshape(*words.shape, -1) for words, dtype in pairs]


@evaluates(ttc.DotLanes)
def dot_lanes(op: ttc.DotLanes, acc: Array, a: Array, b: Array) -> Array:
    lhs, rhs = _unpacked(op.kind, a, b)
    return dots.dot(lhs[:, None, :], rhs[:, :, None], acc[:, None, None]).ravel()


@evaluates(ttc.TileZero)
def tile_zero(op: ttc.TileZero) -> Array:
    return np.zeros(ttc.TILE.shape, np.int32)


def _tile_bytes(address: Array, stride_bytes: Array) -> Array:
    return address + np.arange(64) + np.arange(16)[:, None] * int(stride_bytes)


@executes(ttc.TileLoad)
def tile_load(frame: Frame, op: ttc.TileLoad, pointer: Array, stride_bytes: Array) -> Array:
    return frame.memory.load(_tile_bytes(pointer, stride_bytes), np.dtype(np.int8)).view(np.int32)


@executes(ttc.TileStore)
def tile_store(frame: Frame, op: ttc.TileStore, pointer: Array, stride_bytes: Array, tile: Array) -> None:
    frame.memory.store(_tile_bytes(pointer, stride_bytes), np.ascontiguousarray(tile).view(np.int8))


@evaluates(ttc.TileDot)
def tile_dot(op: ttc.TileDot, acc: Array, a: Array, b: Array) -> Array:
    lhs, rhs = _unpacked(op.kind, a, b)
    sums = acc.view(np.float32) if op.kind == "bf16" else acc
    return dots.dot(lhs.reshape(16, -1), rhs.transpose(0, 2, 1).reshape(-1, 16), sums).view(np.int32)
