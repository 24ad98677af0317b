"""The descriptors through which `wgmma` and `tcgen05.mma` find an operand in shared memory."""

from functools import cache
from typing import NamedTuple

from tt_opt.analysis.layouts import SWIZZLE_ROWS, layout_of
from tt_opt.ir.types import Type
from tt_opt.layout.gf2 import powers_of_two

CHUNK_BYTES = 16  # Descriptors count in these.


class MatrixLayout(NamedTuple):
    """How the tile of one instruction lies, in the PTX manual's terms."""

    is_k_major: bool
    swizzle_bytes: int  # 16 for none.
    leading_bytes: int
    stride_bytes: int

    def offset(self, mn: int, k: int, element_bytes: int) -> int:
        """Where the hardware looks for an element."""
        width = self.swizzle_bytes
        along, across = (k * element_bytes, mn) if self.is_k_major else (mn * element_bytes, k)
        swapped = not self.is_k_major and width == CHUNK_BYTES
        next_run, next_rows = (self.stride_bytes, self.leading_bytes) if swapped else self[2:]
        plain = along % width + along // width * next_run + across % 8 * width + across // 8 * next_rows
        return plain ^ (plain >> 7) % (width // CHUNK_BYTES) * CHUNK_BYTES

    def fields(self) -> int:
        """The two strides, at their places in a descriptor."""
        return self.leading_bytes // CHUNK_BYTES << 16 | self.stride_bytes // CHUNK_BYTES << 32


def byte_offset(type: Type, k_dim: int, mn: int, k: int) -> int:
    """Of an element of a two-dimensional operand, in this CTA's part of it."""
    layout = layout_of(type)
    offset = layout.offset_span.solve(layout.element([mn, k] if k_dim else [k, mn]))
    return offset % (1 << len(layout.offset)) * type.element_bytes


@cache
def matrix_layout(type: Type, k_dim: int, mn_size: int, k_size: int) -> MatrixLayout | None:
    """The hardware layout that agrees with an operand's over a tile of this size, if there is one."""
    size = type.element_bytes
    steps = [(mn, 0) for mn in powers_of_two(1, mn_size)] + [(0, k) for k in powers_of_two(1, k_size)]
    for is_k_major in (True, False):
        for width in (128, 64, 32, CHUNK_BYTES):
            run, rows = ((0, width // size), (SWIZZLE_ROWS, 0))
            if not is_k_major:
                run, rows = run[::-1], rows[::-1]
            strides = [byte_offset(type, k_dim, *step) if step in steps else CHUNK_BYTES for step in (run, rows)]
            if not is_k_major and width == CHUNK_BYTES:
                strides.reverse()
            candidate = MatrixLayout(is_k_major, width, *strides)
            if all(candidate.offset(*step, size) == byte_offset(type, k_dim, *step) for step in steps):
                return candidate
    return None
