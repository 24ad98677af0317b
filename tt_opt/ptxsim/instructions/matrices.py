"""What the tensor-core instructions share: operands in shared memory, register fragments, and the product itself."""

from functools import cache, lru_cache

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import RANK_SHIFT
from tt_opt.ptxsim.ordering import Accessor
from tt_opt.ptxsim.tensor_map import swizzled
from tt_opt.ptxsim.types import STORAGE, Array, Type

ROW_BYTES = 32  # One instruction takes this much of each row along K, whatever the type.


class Descriptor:
    """A matrix in shared memory, made of core matrices of 8 rows by 16 bytes."""

    def __init__(self, bits: int, swizzle_bytes: int, rank: int, thread: int) -> None:
        self.threads = np.array([thread])
        self.start, self.leading, self.stride = ((bits >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
        self.phase, self.swizzle_bytes, self.rank = bits >> 49 & 7, swizzle_bytes, rank

    def read_k_major(self, cta: Cta, who: Accessor, rows: int, chunks: int = 2, used_bytes: int = 16) -> Array:
        """The first `used_bytes` of each 16-byte chunk of each row."""
        offsets = _k_major(self.swizzle_bytes, self.leading, self.stride, rows, chunks)
        return self._read(cta, who, offsets, used_bytes).reshape(rows, -1)

    def read(self, cta: Cta, who: Accessor, rows: int, element_bytes: int, is_mn_major: bool) -> Array:
        """The bytes of the matrix, a row for each index of M or N."""
        if not is_mn_major:
            return self.read_k_major(cta, who, rows)
        offsets = _mn_major(self.swizzle_bytes, self.leading, self.stride, rows, element_bytes)
        columns = self._read(cta, who, offsets, 16).reshape(len(offsets), -1).view(STORAGE[8 * element_bytes])
        return columns[:, :rows].T.copy().view(np.uint8)

    def _read(self, cta: Cta, who: Accessor, offsets: Array, size: int) -> Array:
        addresses = swizzled(offsets.ravel() + (self.start + (self.rank << RANK_SHIFT)), self.swizzle_bytes, self.phase)
        return cta.shared.read(self.threads, addresses, size, who).view(np.uint8)


@lru_cache
def _k_major(width: int, leading: int, stride: int, rows: int, chunks: int) -> Array:
    row = np.arange(rows)[:, None]
    return row % 8 * width + row // 8 * stride + np.arange(chunks) * (leading if width == 16 else 16)


@lru_cache
def _mn_major(width: int, leading: int, stride: int, rows: int, element_bytes: int) -> Array:
    k, along = np.arange(ROW_BYTES // element_bytes)[:, None], np.arange(0, rows * element_bytes, 16)
    across, down = (stride, leading) if width == 16 else (leading, stride)
    return along % width + along // width * across + k % 8 * width + k // 8 * down


@cache
def _halves_as_f32() -> Array:
    """Looking them up is quicker than NumPy's conversion."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def as_numbers(data: Array, type: Type) -> Array:
    """Views contiguous `data` as elements, in a type that holds their products' sums as the hardware does or better."""
    if type.name == "tf32":
        return (data.view(np.uint32) & 0xFFFFE000).view(np.float32)
    if type.name == "f16":
        return _halves_as_f32().take(data.view(np.uint16))
    return data.view(type.dtype).astype(np.float32 if type.is_float and type.name != "f64" else np.float64)


def accumulate(product: Array, addend: Array | None, result: Type, saturates: bool) -> Array:
    total = product if addend is None else product + addend
    if result.is_float:
        return total.astype(result.dtype, copy=False)
    return (np.clip(total, -(2**31), 2**31 - 1) if saturates else total).astype(np.int64).astype(np.int32)


def left_matrix(fragments: Array, halves: int) -> Array:
    """From [register, warp, group, lane in group, element] to [warp, row, k].

    A group of four lanes holds a row. Registers alternate between the `halves` of 8 rows, then go on along K.
    """
    registers, warps, _, _, width = fragments.shape
    by_half = fragments.reshape(registers // halves, halves, warps, 8, 4, width)
    return by_half.transpose(2, 1, 3, 0, 4, 5).reshape(warps, 8 * halves, -1)


def to_fragments(matrix: Array, registers: int, is_packed: bool) -> Array:
    """From [warp, row, column] to an accumulator's [register, thread × element]. A lane holds pairs of columns."""
    warps, rows, columns = matrix.shape
    if registers << is_packed != rows * columns // 32:
        raise Fault("invalid", f"{registers} registers do not hold an accumulator of {columns} columns")
    return matrix.take(_fragment_order(warps, rows, columns, is_packed)).reshape(registers, -1)


@lru_cache(16)
def _fragment_order(warps: int, rows: int, columns: int, is_packed: bool) -> Array:
    """Taking the elements in this order is quicker than copying a view with such short rows."""
    pairs = np.arange(warps * rows * columns).reshape(warps, rows // 8, 8, columns // 8, 4, 2)
    return pairs.transpose((3, 1, 0, 2, 4, 5) if is_packed else (3, 1, 5, 0, 2, 4)).ravel()
