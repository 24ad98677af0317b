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
