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


@triton.jit
def histogram(x, bins, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(bins + tl.load(x + i, i < n), 1, i < n)


@triton.jit
def scatter_add(x, index, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + tl.load(index + i, i < n), tl.load(x + i, i < n), i < n)


@triton.jit
def add_rows(x, index, out, rows, columns, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    tl.atomic_add(out + tl.load(index + row) * columns + i, tl.load(x + row * columns + i, i < columns), i < columns)


@triton.jit
def add_rows_flat(x, index, out, rows, columns, COLUMNS: tl.constexpr, BLOCK: tl.constexpr):
    """As torch.compile writes it."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < rows * COLUMNS
    tl.atomic_add(out + tl.load(index + i // COLUMNS, inside) * COLUMNS + i % COLUMNS, tl.load(x + i, inside), inside)


@triton.jit
def column_sums(x, out, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0) * ROWS, tl.program_id(0) * ROWS + ROWS):
        tl.atomic_add(out + i, tl.load(x + row * columns + i, i < columns), i < columns, sem="relaxed")


@triton.jit
def split_k(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(tl.program_id(2) * BK, K, tl.num_programs(2) * BK):
        ks = k + tl.arange(0, BK)
        x = tl.load(a + rows * K + ks[None, :], (rows < M) & (ks[None, :] < K), 0.0)
        acc = tl.dot(x, tl.load(b + ks[:, None] * N + cols, (ks[:, None] < K) & (cols < N), 0.0), acc)
    tl.atomic_add(c + rows * N + cols, acc, (rows < M) & (cols < N))


@triton.jit
def deinterleave(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    even, odd = tl.split(tl.load(x + 2 * i[:, None] + tl.arange(0, 2)[None, :], i[:, None] < n))
    tl.store(out + i, even, i < n)
    tl.store(out + n + i, odd, i < n)


@triton.jit
def interleave(x, y, out, n, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)
    tl.store(out + j, tl.interleave(tl.load(x + i, i < n), tl.load(y + i, i < n)), j < 2 * n)


@triton.jit
def rotate_pairs(x, cos, sin, out, HEADS: tl.constexpr, D: tl.constexpr):
    """Rotary embeddings, for the heads of one token."""
    token, half = tl.program_id(0), tl.arange(0, D // 2)[None, :]
    i = token * HEADS * D + tl.arange(0, HEADS)[:, None] * D + tl.arange(0, D)[None, :]
    c, s = tl.load(cos + token * (D // 2) + half), tl.load(sin + token * (D // 2) + half)
    real, imaginary = tl.split(tl.reshape(tl.load(x + i), (HEADS, D // 2, 2)))
    tl.store(out + i, tl.reshape(tl.join(real * c - imaginary * s, real * s + imaginary * c), (HEADS, D)))


@triton.jit
def unpack_nibbles(x, out, n, scale, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)
    packed = tl.load(x + i, i < n)
    tl.store(out + j, tl.interleave(packed & 15, (packed >> 4) & 15).to(tl.float32) * scale, j < 2 * n)


@triton.jit
def sort_rows(x, out, ROWS: tl.constexpr, N: tl.constexpr):
    i = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * N + tl.arange(0, N)[None, :]
    tl.store(out + i, tl.sort(tl.load(x + i)))


@triton.jit
def top_of_rows(x, out, ROWS: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    tl.store(out + rows * K + tl.arange(0, K)[None, :], tl.topk(tl.load(x + rows * N + tl.arange(0, N)[None, :]), K))
