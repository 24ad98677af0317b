"""Kernels for the tests of libraries."""

import triton
import triton.language as tl


@triton.jit
def accumulate(total, x, copy, half, real, grid_x, wide, flag, BLOCK: tl.constexpr):
    """Has a scalar of each kind, and one whose name the grid has too."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i)
    tl.store(total + i, tl.load(total + i) + value * half + real + grid_x + (wide >> 60) + flag)
    tl.store(copy + i, value * 2)


@triton.jit
def count(x, bins, BLOCK: tl.constexpr):
    tl.atomic_add(bins + tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), 1)


@triton.jit
def constants(out, nothing, pair, SIZE: tl.constexpr, TEXT: tl.constexpr, TYPE: tl.constexpr, EPS: tl.constexpr = 0.1):
    tl.store(out, SIZE)
