"""Right kernels, of which Triton 3.6 makes PTX that is not. They take n x 64 halves in x and y, and a size."""

import triton
import triton.language as tl


@triton.jit
def causal_scores(x, y, n):
    row = tl.program_id(0) * 128
    queries = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [128, 64]).load([row, 0])
    keys, acc = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [64, 64]), tl.zeros([128, 64], tl.float32)
    rows = row + tl.arange(0, 128)
    for start in tl.range(0, n, 64, warp_specialize=True):
        scores = tl.dot(queries, keys.load([start, 0]).T)
        acc += tl.where(rows[:, None] >= start + tl.arange(0, 64)[None, :], scores, 0.0)
    tl.make_tensor_descriptor(y, [n, 64], [64, 1], [128, 64]).store([row, 0], acc.to(tl.float16))


@triton.jit
def sum_of_products(x, y, n):
    rows, columns = tl.arange(0, 8), tl.arange(0, 32)
    state = tl.exp2(tl.load(x + columns).to(tl.float32))[None, :] + tl.load(x + 64 + rows)[:, None]
    tl.store(y + rows, tl.sum(state * tl.exp2(tl.load(x + 128 + columns).to(tl.float32))[None, :], 1))


@triton.jit
def loop_without_iterations(x, y, n):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 64)
    queries, acc = tl.load(x + rows * 64 + columns), tl.zeros([128, 64], tl.float32)
    for start in range(256, n, 64):
        keys = tl.load(x + (start + columns[:, None]) * 64 + columns)
        acc = tl.dot(tl.dot(queries, keys).to(tl.float16), keys, acc * 0.5)
    tl.store(y + rows * 64 + columns, acc)


@triton.jit
def tensor_memory_reused(x, y, n):
    rows = tl.arange(0, 64)[:, None]
    square, wide = tl.load(x + rows * 64 + tl.arange(0, 64)), tl.load(x + rows * 128 + tl.arange(0, 128))
    first = tl.dot(square, wide)
    scores = tl.dot(square, square)
    tl.store(y + rows * 128 + tl.arange(0, 128), first * 0.5 + tl.dot((scores * 0.5).to(tl.float16), wide) * 0.5)
