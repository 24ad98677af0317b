"""Kernels for the tests beside this file. They are compiled from the file."""

import triton
import triton.language as tl


@triton.jit
def count(x, out, N: tl.constexpr, BINS: tl.constexpr):
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(x + tl.arange(0, N)), BINS))


@triton.jit
def look_up(table, at, gathered, loaded, N: tl.constexpr, SIZE: tl.constexpr):
    lanes = tl.arange(0, N)
    indices = tl.load(at + lanes)
    tl.store(gathered + lanes, tl.gather(tl.load(table + tl.arange(0, SIZE)), indices, 0))
    tl.store(loaded + lanes, tl.load(table + indices))


@triton.jit
def walk(bounds, out):
    start, end, step = tl.load(bounds), tl.load(bounds + 1), tl.load(bounds + 2)
    trips, last = 0, start
    for index in range(start, end, step):
        trips += 1
        last = index
    tl.store(out, trips)
    tl.store(out + 1, last)
    down = 0
    for _ in range(end, start, -1):
        down += 1
    tl.store(out + 2, down)


@triton.jit
def fp8_arithmetic(x, y, out):
    lanes = tl.arange(0, 256)
    a, b = tl.load(x + lanes), tl.load(y + lanes)
    tl.store(out + lanes, tl.abs(a))
    tl.store(out + 256 + lanes, a + b)
    tl.store(out + 512 + lanes, a * b)
    tl.store(out + 768 + lanes, tl.maximum(a, b))


@triton.jit
def running_column_sums(x, out, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(out + at, tl.associative_scan(tl.load(x + at), 0, plus))


@triton.jit
def plus(a, b):
    return a + b


@triton.jit
def sum_of_squares(x, out, N: tl.constexpr):
    values = tl.load(x + tl.arange(0, N))
    tl.store(out, tl.sum(values * values))


@triton.jit
def sum_of_sums(x, out, trips, N: tl.constexpr):
    total = tl.load(out)
    for trip in range(trips):
        total += tl.sum(tl.load(x + trip * N + tl.arange(0, N)))
    tl.store(out, total)


@triton.jit
def product_of_products(x, out, trips, N: tl.constexpr):
    total = tl.load(out)
    for trip in range(trips):
        total *= tl.reduce(tl.load(x + trip * N + tl.arange(0, N)), 0, times)
    tl.store(out, total)


@triton.jit
def times(a, b):
    return a * b


@triton.jit
def add_product(a, b, c, K: tl.constexpr, FORM: tl.constexpr):
    side, depth = tl.arange(0, 16), tl.arange(0, K)
    left = tl.load(a + side[:, None] * K + depth[None, :])
    right = tl.load(b + depth[:, None] * 16 + side[None, :])
    cells = c + side[:, None] * 16 + side[None, :]
    total = tl.load(cells)
    if FORM == "after":
        total += tl.dot(left, right, input_precision="ieee", out_dtype=total.dtype)
    elif FORM == "inside":
        total = tl.dot(left, right, total)
    else:
        total += tl.sum(left[:, :, None] * right[None, :, :], 1)
    tl.store(cells, total)


@triton.jit
def scaled_product(a, scales, b, c):
    side, depth = tl.arange(0, 32), tl.arange(0, 64)
    left = tl.load(a + side[:, None] * 32 + side[None, :])
    factors = tl.load(scales + side[:, None] * 2 + tl.arange(0, 2)[None, :])
    right = tl.load(b + depth[:, None] * 32 + side[None, :])
    tl.store(c + side[:, None] * 32 + side[None, :], tl.dot_scaled(left, factors, "e2m1", right, None, "fp16"))


@triton.jit
def padded_block(desc, out):
    tl.store(out + tl.arange(0, 8), desc.load([0]))


@triton.jit
def running_sums(x, out, n, BLOCK: tl.constexpr, REVERSE: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.cumsum(tl.load(x + i, i < n, 0), 0, reverse=REVERSE), i < n)
