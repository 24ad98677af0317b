"""Kernels whose stores, or reductions, share a nest."""

import triton
import triton.language as tl


@triton.jit
def two_stores(x, first, second, stride, first_columns, second_columns, ROWS: tl.constexpr, CROSSES: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, 32)[None, :]
    value = tl.load(x + rows * stride + columns)
    tl.store(first + rows * stride + columns, value + 1, columns < first_columns)
    places = columns * ROWS + rows if CROSSES else rows * stride + columns
    tl.store(second + places, value * 3, columns < second_columns)


@triton.jit
def mean_between_rows(x, first, mean, second, n):
    i = tl.arange(0, 64)
    value = tl.load(x + i, i < n, 0)
    total = tl.sum(value, 0)
    tl.store(first + i, value + 1, i < n)
    tl.store(mean, total)
    tl.store(second + i, value - total, i < n)


@triton.jit
def three_reductions(x, out, n, AXIS: tl.constexpr):
    """The third needs the first."""
    i = tl.arange(0, 64)
    places = i[:, None] * 64 + i[None, :]
    value = tl.load(x + places % 100, places < n, 0)
    total, peak = tl.sum(value, AXIS), tl.max(value * 3, AXIS)
    tl.store(out + i, total + peak + tl.min(value - tl.expand_dims(total, AXIS), AXIS))
