"""For test_decoding.py."""

import triton
import triton.language as tl


@triton.jit
def ragged_products(x, w, lengths, out, visits, N):
    program = tl.program_id(0) + tl.num_programs(0) * (tl.program_id(1) + tl.num_programs(1) * tl.program_id(2))
    tl.atomic_add(visits + program, 1)
    length, n = tl.load(lengths + program), program * 16 + tl.arange(0, 16)
    if length == 3:
        return
    total, k = tl.zeros((16,), tl.float32), tl.arange(0, 16)
    rows = w + k[:, None] * N + n[None, :]
    for step in range(length):
        total += tl.sum(tl.load(rows) * tl.load(x + 16 * step + k)[:, None], 0)
        rows += 16 * N
    tl.store(out + n, total)


@triton.jit
def terms_by_pointers(x, w, out, first, end):
    k, n = tl.arange(0, 16)[:, None], tl.program_id(0) * 32 + tl.arange(0, 32)[None, :]
    terms, x, w = tl.zeros((16, 32), tl.float32), x + k, w + k * 96 + n
    for start in range(first, end, 16):
        terms += tl.load(w, k < end - start, 0.0) * tl.load(x, k < end - start, 0.0)
        x, w = x + 16, w + 16 * 96
    tl.store(out + k * 96 + n, terms)


@triton.jit
def rows_that_meet(x, w, out, K):
    n, total = tl.arange(0, 16), tl.zeros((16,), tl.float32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        total += tl.sum(tl.load(w + n[:, None] * K + k[None, :]) * tl.load(x + k)[None, :], 1)
        total -= tl.max(total, 0)
    tl.store(out + n, total)


@triton.jit
def gathered_rows(x, picks, w, out, K):
    m, n, total = tl.arange(0, 32), tl.arange(0, 16), tl.zeros((32, 16), tl.float32)
    rows = tl.load(picks + m)[:, None]
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(x + rows * K + k[None, :], (rows >= 0) & (k[None, :] < K), 0.0)
        total = tl.dot(left, tl.load(w + k[:, None] * 16 + n[None, :], k[:, None] < K, 0.0), total)
    tl.store(out + m[:, None] * 16 + n[None, :], total)


@triton.jit
def long_rows(x, w, out, N, K):
    n, k = tl.program_id(0) * 8 + tl.arange(0, 8), tl.arange(0, 1024)
    tile = tl.load(w + n[:, None] * K + k[None, :], (n[:, None] < N) & (k[None, :] < K), 0.0)
    tl.store(out + n, tl.sum(tile * tl.load(x + k, k < K, 0.0)[None, :], 1), n < N)


@triton.jit
def split_and_scaled(x, w, scales, out, M, N, K):
    """Nothing but A's mask tells how many rows there are."""
    m, n = tl.arange(0, 16)[:, None], tl.program_id(0) * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((16, 64), tl.float32)
    for start in range(tl.program_id(1) * 64, K, tl.num_programs(1) * 64):
        k = start + tl.arange(0, 64)
        product = tl.dot(tl.load(x + m * K + k[None, :], m < M, 0.0), tl.load(w + k[:, None] * N + n))
        total += product * tl.load(scales + start // 64)
    tl.atomic_add(out + m * N + n, total)


@triton.jit
def asserting(x, w, out, N, K, bad):
    n, total = tl.program_id(0) * 16 + tl.arange(0, 16), tl.zeros((16,), tl.float32)
    for start in range(0, K, tl.where(tl.program_id(0) == bad, 0, 16)):
        k = start + tl.arange(0, 16)[:, None]
        total += tl.sum(tl.load(w + k * N + n[None, :]) * tl.load(x + k), 0)
    tl.store(out + n, total)


@triton.jit
def paged(x, w, pages, out, M, K):
    m, n, total = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :], tl.zeros((16, 32), tl.float32)
    for start in range(0, K, 16):
        k = start + tl.arange(0, 16)
        right = tl.load(w + tl.load(pages + k)[:, None] * 32 + n).to(tl.float32)
        total = tl.dot(tl.load(x + m * K + k[None, :], m < M, 0.0), right, total)
    tl.store(out + m * 32 + n, total, m < M)


@triton.jit
def sum_and_maximum(a, b, c, d):
    return a + c, tl.maximum(b, d)


@triton.jit
def other_reductions(x, w, out, K):
    """One has the row's index among its terms, and one has the same term twice."""
    n, total = tl.arange(0, 32), tl.zeros((32,), tl.int32)
    for start in range(0, K, 32):
        k = start + tl.arange(0, 32)[:, None]
        terms = tl.load(w + k * 32 + n[None, :]) * tl.load(x + k)
        whole, largest = tl.reduce((terms, terms), 0, sum_and_maximum)
        total += 10000 * tl.argmax(terms, 0) + whole + 100 * largest
    tl.store(out + n, total)


@triton.jit
def weighted_by_index(x, w, out, K):
    n, total = tl.arange(0, 8), tl.zeros((8,), tl.int32)
    for start in range(0, K, 32):
        k = tl.arange(0, 32)[None, :]
        rows = w + n[:, None] * K + start + k
        total += tl.sum(tl.load(rows) * k, 1)
        total += tl.sum(tl.load(rows + 8 * K) * (start + k), 1)
        total += tl.sum(tl.load(rows + 16 * K) * (k // 4 + tl.load(x)), 1)
    tl.store(out + n, total)


@triton.jit
def short_rows(x, w, out, N, K):
    n, total = tl.arange(0, 8), tl.zeros((8,), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)[None, :]
        total += tl.sum(tl.load(w + n[:, None] * K + k, n[:, None] < N, 0.0) * tl.load(x + k), 1)
    tl.store(out + n, total, n < N)
