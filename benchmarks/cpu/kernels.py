"""The kernels, written as they would be for a GPU: pointers and masks, and nothing packed in advance."""

import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def gelu(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(out + i, 0.5 * value * (1 + tl.erf(value * 0.7071067811865476)), i < n)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < columns, -float("inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(out + start + i, e / tl.sum(e, 0), i < columns)


@triton.jit
def layernorm(x, weight, bias, out, columns, eps, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * columns, tl.arange(0, BLOCK)
    live = i < columns
    row = tl.load(x + start + i, live, 0.0).to(tl.float32)
    centred = tl.where(live, row - tl.sum(row, 0) / columns, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / columns + eps)
    tl.store(out + start + i, centred * scale * tl.load(weight + i, live) + tl.load(bias + i, live), live)


@triton.jit
def cross_entropy(logits, labels, loss, classes, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits += row.to(tl.int64) * classes
    peak, total = -float("inf"), 0.0
    for start in range(0, classes, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(logits + i, i < classes, -float("inf"))
        higher = tl.maximum(peak, tl.max(x, 0))
        peak, total = higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(x - higher), 0)
    tl.store(loss + row, peak + tl.log(total) - tl.load(logits + tl.load(labels + row)))


@triton.jit
def transpose(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    tile = tl.load(x + m[:, None] * N + n[None, :], (m[:, None] < M) & (n[None, :] < N))
    tl.store(out + n[:, None] * M + m[None, :], tl.trans(tile), (n[:, None] < N) & (m[None, :] < M))


@triton.jit
def matmul(a, b, c, M, N, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """With the grouped order and the wrapping offsets of Triton's tutorial."""
    per_group = 8 * tl.cdiv(N, BN)
    first = tl.program_id(0) // per_group * 8
    height = min(tl.cdiv(M, BM) - first, 8)
    m = (first + tl.program_id(0) % per_group % height) * BM + tl.arange(0, BM)
    n, k = tl.program_id(0) % per_group // height * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (m % M)[:, None] * a_row + k[None, :] * a_step
    b += k[:, None] * b_step + (n % N)[None, :] * b_column
    total = tl.zeros((BM, BN), tl.int32 if c.dtype.element_ty.is_int() else tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left, right = tl.load(a, k[None, :] < K - step * BK, 0.0), tl.load(b, k[:, None] < K - step * BK, 0.0)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
        a += BK * a_step
        b += BK * b_step
    tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def masked_matmul(
    a, b, c, M, N, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """On a plain two-dimensional grid."""
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.int32 if c.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(a + m[:, None] * a_row + k[None, :] * a_step, (m[:, None] < M) & (k[None, :] < K), 0.0)
        right = tl.load(b + k[:, None] * b_step + n[None, :] * b_column, (k[:, None] < K) & (n[None, :] < N), 0.0)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
    tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def causal_attention(q, k, v, out, T, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, m, d = tl.program_id(1) * T, tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    rows = (head + m)[:, None] * D + d[None, :]
    query = tl.load(q + rows, m[:, None] < T, 0.0)
    peak, total = tl.full((BM,), -float("inf"), tl.float32), tl.zeros((BM,), tl.float32)
    result = tl.zeros((BM, D), tl.float32)
    for start in range(0, tl.minimum(T, (tl.program_id(0) + 1) * BM), BN):
        n = start + tl.arange(0, BN)
        keys = (head + n)[:, None] * D + d[None, :]
        score = tl.dot(query, tl.trans(tl.load(k + keys, n[:, None] < T, 0.0)), input_precision="ieee")
        score = tl.where(n[None, :] <= m[:, None], score * (scale * 1.4426950408889634), -float("inf"))
        higher = tl.maximum(peak, tl.max(score, 1))
        weight, fade = tl.exp2(score - higher[:, None]), tl.exp2(peak - higher)
        values = tl.load(v + keys, n[:, None] < T, 0.0)
        result = tl.dot(weight.to(values.dtype), values, result * fade[:, None], input_precision="ieee")
        peak, total = higher, total * fade + tl.sum(weight, 1)
    tl.store(out + rows, result / total[:, None], m[:, None] < T)
