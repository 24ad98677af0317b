"""Kernels that are bound by memory, written as their authors usually write them."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def gated_gelu(gate, up, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    g = tl.load(gate + i, i < n).to(tl.float32)
    tl.store(out + i, 0.5 * g * (1 + tl.erf(g * 0.7071067811865476)) * tl.load(up + i, i < n), i < n)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + column
    row = tl.load(x + at, column < n, float("-inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), column < n)


@triton.jit
def layernorm(x, weight, bias, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + column, column < n
    row = tl.load(x + at, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / n, 0.0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(out + at, scaled * tl.load(weight + column, inside) + tl.load(bias + column, inside), inside)


@triton.jit
def rmsnorm_with_residual(x, residual, weight, summed, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * n + column, column < n
    row = tl.load(x + at, inside, 0.0).to(tl.float32) + tl.load(residual + at, inside, 0.0)
    tl.store(summed + at, row, inside)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row) / n + 1e-6) * tl.load(weight + column, inside), inside)


@triton.jit
def cross_entropy(logits, labels, loss, n, BLOCK: tl.constexpr):
    logits += tl.program_id(0).to(tl.int64) * n
    peak, total = float("-inf"), 0.0
    for start in range(0, n, BLOCK):
        column = start + tl.arange(0, BLOCK)
        part = tl.load(logits + column, column < n, float("-inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(part))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(part - new_peak))
        peak = new_peak
    chosen = tl.load(logits + tl.load(labels + tl.program_id(0))).to(tl.float32)
    tl.store(loss + tl.program_id(0), peak + tl.log(total) - chosen)


@triton.jit
def running_sum(x, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * n + column
    tl.store(out + at, tl.cumsum(tl.load(x + at, column < n, 0.0)), column < n)


@triton.jit
def column_sums(x, out, rows, n, BM: tl.constexpr, BN: tl.constexpr):
    column = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BN,), tl.float32)
    for start in range(0, rows, BM):
        row = start + tl.arange(0, BM)
        tile = tl.load(x + row[:, None] * n + column[None, :], (row[:, None] < rows) & (column[None, :] < n), 0.0)
        total += tl.sum(tile.to(tl.float32), 0)
    tl.store(out + column, total, column < n)


@triton.jit
def transpose(x, out, rows, n, BLOCK: tl.constexpr):
    row = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (row < rows) & (column < n)
    tl.store(out + column * rows + row, tl.load(x + row * n + column, inside), inside)


@triton.jit
def upsample(x, out, height, width, tall, wide, n, step_down, step_across, BLOCK: tl.constexpr):
    """Bilinear, from a flat index, as most kernels for images are written."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    plane, inside = x + i // (tall * wide) * height * width, i < n
    down = tl.maximum((i // wide % tall + 0.5) * step_down - 0.5, 0.0)
    across = tl.maximum((i % wide + 0.5) * step_across - 0.5, 0.0)
    top, left = down.to(tl.int32), across.to(tl.int32)
    right, share = tl.minimum(left + 1, width - 1), across - left
    upper, lower = plane + top * width, plane + tl.minimum(top + 1, height - 1) * width
    above = tl.load(upper + left, inside) * (1 - share) + tl.load(upper + right, inside) * share
    below = tl.load(lower + left, inside) * (1 - share) + tl.load(lower + right, inside) * share
    tl.store(out + i, above + (below - above) * (down - top), inside)
