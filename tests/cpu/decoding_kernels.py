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
