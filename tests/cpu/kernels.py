"""Kernels that probe what the CPU passes assume: about overlaps, strides, wraps, and what programs share."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def copy_2d(x, out, shift, M, N, x_row, x_column, out_row, out_column, BM: tl.constexpr, BN: tl.constexpr):
    m, n = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :]
    live = (m < M) & (n < N)
    tl.store(out + shift + m * out_row + n * out_column, tl.load(x + m * x_row + n * x_column, live) + 1, live)


@triton.jit
def rearrange_in_place(x, y, N: tl.constexpr):
    i = tl.arange(0, N)
    square = i[:, None] * N + i[None, :]
    tl.store(y + square, tl.trans(tl.load(x + square)))
    tl.store(y + i, tl.load(x + N - 1 - i))
    tl.store(y + 3 * N + i % 3, tl.load(y + 3 * N + i % 3) + 1)
    old = tl.load(x + N + i)
    tl.store(y + N + i, 0)
    tl.store(y + (old & (N - 1)) * 0 + 2 * N + i, old, old > tl.load(x + 2 * N + (i ^ 1)))


@triton.jit
def wrapped(x, out, start, period, limit, BLOCK: tl.constexpr, PERIOD: tl.constexpr):
    i = start + tl.arange(0, BLOCK)
    out += tl.arange(0, BLOCK)
    tl.store(out, tl.load(x + 512 + i % period + 7 * (i // period % 8), i < limit, -1))
    tl.store(out + BLOCK, tl.load(x + 512 + i % PERIOD - i // PERIOD % 4, (i >= limit - 70) & (2 * i <= limit), -2))
    tl.store(out + 2 * BLOCK, tl.where(i.to(tl.uint32) < limit.to(tl.uint32), 1, 0) + tl.where(limit - i > 3, 2, 0))
    tl.store(out + 3 * BLOCK, tl.where(period > 1, i, 4))


@triton.jit
def row_statistics(x, out, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """The first three may be reduced inside the loop. The last starts at 1, and the one before it is read there."""
    rows, zeros = tl.arange(0, ROWS), tl.zeros((ROWS, BLOCK), tl.int32)
    total, masked, highest, read, biased = zeros, zeros, zeros - 5, zeros, zeros + 1
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)[None, :]
        value = tl.load(x + rows[:, None] * n + i, i < n, -9)
        total += value + read
        masked = tl.where(i < n, masked + value, masked)
        highest, read, biased = tl.maximum(highest, value), read + value, biased + value
    results = tl.sum(total, 1), tl.sum(masked, 1), tl.max(highest, 1), tl.sum(read, 1), tl.sum(biased, 1)
    for which in tl.static_range(5):
        tl.store(out + which * ROWS + rows, results[which])


@triton.jit
def divide(x, divisors, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0) * BLOCK + i, tl.load(x + i) / tl.load(divisors + tl.program_id(0)))


@triton.jit
def matmul(a, b, c, M, N, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (m % M)[:, None] * a_row + k[None, :] * a_step
    b += k[:, None] * b_step + (n % N)[None, :] * b_column
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for step in range(tl.cdiv(K, BK)):
        left, right = tl.load(a, k[None, :] < K - step * BK, 0.0), tl.load(b, k[:, None] < K - step * BK, 0.0)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
        a += BK * a_step
        b += BK * b_step
    tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def repeated_product(a, b, c, trips, step, N: tl.constexpr):
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    for trip in range(trips):
        product = tl.dot(tl.load(a + square), tl.load(b + square), input_precision="ieee")
        tl.store(c + trip * step + square, product % 5)


@triton.jit
def gather_and_exp(x, indices, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.exp(tl.load(x + tl.load(indices + i))))


@triton.jit
def big_temporary(x, out, trips, N: tl.constexpr):
    i = tl.arange(0, N)
    total = tl.zeros((N,), tl.float32)
    for trip in range(trips):
        square = tl.cumsum(tl.load(x + i)[:, None] + tl.zeros((N, N), tl.float32) + trip % 2, 0)
        total += tl.max(square, 0)
    tl.store(out + i, total)


@triton.jit
def count_under_lock(lock, count):
    while tl.atomic_cas(lock, 0, 1) != 0:
        pass
    tl.store(count, tl.load(count) + 1)
    tl.atomic_xchg(lock, 0)


@triton.jit
def pass_along(flags, BACKWARDS: tl.constexpr):
    """Each program waits for the one before it, or for the one after it."""
    me = tl.num_programs(0) - 1 - tl.program_id(0) if BACKWARDS else tl.program_id(0)
    while tl.atomic_add(flags + me, 0) == 0:
        pass
    tl.atomic_xchg(flags + me + 1, tl.load(flags + me) + 1)


@triton.jit(debug=True)
def talk(x, limit):
    value = tl.load(x + tl.arange(0, 2))
    tl.device_print("100% x", value)
    tl.device_print("bits", value.to(tl.int16), hex=True)
    tl.device_assert(value < limit, "too large")


@triton.jit
def flat_indexing(x, out, start, period, limit, BLOCK: tl.constexpr, PERIOD: tl.constexpr, WIDE: tl.constexpr):
    """As torch.compile writes a permutation with a broadcast, an embedding, a pooling, a concatenation and a sum."""
    j = tl.arange(0, BLOCK)
    i = start + (j.to(tl.int64) if WIDE else j)
    n = PERIOD if PERIOD else period
    column, row, live = i % n, i // n % 5, i < limit
    tl.store(out + j, tl.load(x + 1024 + column + 100 * row, live, -1) + tl.load(x + 1024 + row, live), live)
    tl.store(out + BLOCK + j, tl.load(x + 1024 + tl.load(x + 1024 + row, live) % 64 + column, live & (column > 2), -2))
    tl.store(out + 2 * BLOCK + j, tl.load(x + 1024 + 2 * column + (3 * i + 1) // n % 7, live, -3))
    left, right = tl.load(x + 1024 + column, live & (column < 20), 5), tl.load(x + 999 + row - column, column >= 20, 6)
    tl.store(out + 3 * BLOCK + j, tl.where(column < 20, left, right), live)
    tl.store(out + 4 * BLOCK, tl.sum(tl.load(x + 1024 + column + 100 * row, live, 3)))


@triton.jit
def gather_rows(x, rows, out, n, M: tl.constexpr, N: tl.constexpr):
    m, i = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    tl.store(out + m * N + i, tl.load(x + tl.load(rows + m, m < n, 0) * N + i) + 1)


@triton.jit
def networks(x, out, M: tl.constexpr, N: tl.constexpr):
    m = tl.arange(0, M)[:, None]
    i = m * N + tl.arange(0, N)[None, :]
    tile = tl.load(x + i)
    tl.store(out + i, tl.sort(tile))
    tl.store(out + M * N + i, tl.flip(tile, 0) + tl.flip(tile, 1))
    tl.store(out + 2 * M * N + m * 4 + tl.arange(0, 4)[None, :], tl.topk(tile, 4))


@triton.jit
def add_rows_atomically(x, out, n, row_stride, stride, M: tl.constexpr, N: tl.constexpr, TIMES: tl.constexpr):
    m, i = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    for _ in tl.static_range(TIMES):
        tl.atomic_add(out + m * row_stride + i * stride, tl.load(x + m * N + i), i < n)


@triton.jit
def column_sums(x, out, columns, rows, N: tl.constexpr, R: tl.constexpr):
    n, r = tl.arange(0, N)[:, None], tl.arange(0, R)[None, :]
    total, peak = tl.zeros((N, R), tl.int32), tl.zeros((N, R), tl.int32)
    for start in range(0, rows, R):
        tile = tl.load(x + n + (start + r) * columns, (n < columns) & (start + r < rows), 0)
        total, peak = total + tile * peak, tl.maximum(peak, tile)
    tl.store(out + n, tl.sum(total, 1)[:, None])
    tl.store(out + N + n * R + r, peak)


@triton.jit
def two_products(x, out, K, N: tl.constexpr):
    square = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    up, gate = tl.zeros((N, N), tl.float32), tl.zeros((N, N), tl.float32)
    for start in range(0, K, N):
        left = tl.load(x + start * N + square)
        up += tl.dot(left, tl.load(x + 2000 + start * N + square))
        gate += tl.dot(left, tl.load(x + 4000 + start * N + square))
    tl.store(out + square, up * gate)


@triton.jit
def clamped(x, out, start, n, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    i = start + j
    tl.store(out + j, tl.load(x + 400 + tl.maximum(tl.minimum(i + 1, n - 1), 0)))
    tl.store(out + BLOCK + j, tl.load(x + 400 + tl.where(i < n, i, 7), i >= 0, -1))
    tl.store(out + 2 * BLOCK + j, tl.load(x + 400 + tl.where(i >= n, 5, i), i > -400, -2), tl.minimum(n, i) < 90)


@triton.jit
def running_maximum(x, out, rows, N: tl.constexpr):
    i = tl.arange(0, N)
    peak = tl.load(x + i)
    for row in range(1, rows):
        peak = tl.maximum(tl.load(x + row * N + i), peak)
    tl.store(out + i, peak)


@triton.jit
def widened(out, start, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, (start + i).to(tl.int64) * 2 + 1)


@triton.jit
def repeat_under_a_mask(x, chosen, out, n, STEP: tl.constexpr, TIMES: tl.constexpr):
    i = tl.arange(0, 64)
    is_read = (tl.load(chosen + i) > 0) & (i < n)
    tl.store(out + i, tl.load(x + i // TIMES * STEP, is_read, -1))


@triton.jit
def transposed_product(a, b, first, second, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    m, n = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((32, 64), tl.float32)
    for start in range(0, K, 16):
        k = start + tl.arange(0, 16)
        total = tl.dot(tl.load(a + m + k[None, :] * M), tl.load(b + k[:, None] * N + n), total)
    total += tl.load(b + n)
    tl.store(first + m * N + n, total)
    tl.store(second + m * N + n, libdevice.floor(total))
