"""For test_batches.py."""

import triton
import triton.language as tl


@triton.jit
def tile_of_product(x, w, m, n, M, N, K, w_step, w_column, type: tl.constexpr):
    total = tl.zeros((m.shape[0], n.shape[1]), type)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        left = tl.load(x + m * K + k[None, :], (m >= 0) & (m < M) & (k[None, :] < K), 0.0)
        right = tl.load(w + k[:, None] * w_step + n * w_column, (k[:, None] < K) & (n < N), 0.0)
        total = tl.dot(left, right.to(left.dtype), total, input_precision="ieee", out_dtype=type)
    return total


@triton.jit
def dot(x, w, out, M, N, K, w_step, w_column, BM: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    total = tile_of_product(x, w, m, n, M, N, K, w_step, w_column, out.dtype.element_ty)
    tl.store(out + m * N + n, total, (m < M) & (n < N))


@triton.jit
def dot_that_stores_every_row(x, w, out, M, N, K, w_step, w_column, BM: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    tl.store(out + m * N + n, tile_of_product(x, w, m, n, M, N, K, w_step, w_column, tl.float32), n < N)


@triton.jit
def dot_from_the_last_row(x, w, out, M, N, K, w_step, w_column, BM: tl.constexpr):
    m = M - (tl.program_id(0) + 1) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    total = tile_of_product(x, w, m, n, M, N, K, w_step, w_column, tl.float32)
    tl.store(out + m * N + n, total, (m >= 0) & (n < N))


@triton.jit
def sums(x, w, out, M, N, K, w_step, w_column, BM: tl.constexpr):
    m, n, total = tl.program_id(0), tl.program_id(1) * 32 + tl.arange(0, 32), tl.zeros((32,), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)[:, None]
        right = tl.load(w + k * w_step + n[None, :] * w_column, (k < K) & (n[None, :] < N), 0.0)
        total += tl.sum(right.to(tl.float32) * tl.load(x + m * K + k, k < K, 0.0).to(tl.float32), 0)
    tl.store(out + m * N + n, total, n < N)


@triton.jit
def rows_times_vector(x, w, out, N, K, BK: tl.constexpr):
    n, total = tl.program_id(0) * 8 + tl.arange(0, 8), tl.zeros((8,), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        total += tl.sum(
            tl.load(w + n[:, None] * K + k, (n[:, None] < N) & (k < K), 0.0) * tl.load(x + k, k < K, 0.0), 1
        )
    tl.store(out + n, total, n < N)
