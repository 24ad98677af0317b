"""Products of a few rows with a large matrix of weights, written as they would be for a GPU.

The weights are K x N or N x K, as their strides say. With a GROUP they are int4, eight along K to a word, with a scale
for each group of so many. Weights of int8 have a scale for each column, unless the rows are integers too.
"""

import triton
import triton.language as tl


@triton.jit
def weights(w, scales, k, n, N, K, w_step, w_column, s_step, s_column, GROUP: tl.constexpr):
    live = (k < K) & (n < N)
    if GROUP:
        words = tl.load(w + k // 8 * w_step + n * w_column, live, 0)
        scale = tl.load(scales + k // GROUP * s_step + n * s_column, live, 0.0)
        tile = ((words >> k % 8 * 4 & 15) - 8) * scale
    else:
        tile = tl.load(w + k * w_step + n * w_column, live, 0.0)
    return tile


@triton.jit
def padded_dot(
    x, w, scales, out, M, N, K, w_step, w_column, s_step, s_column,
    GROUP: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    m, n = tl.program_id(0) * 16 + tl.arange(0, 16), tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((16, BN), tl.int32 if x.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        left = tl.load(x + m[:, None] * K + k[None, :], (m[:, None] < M) & (k[None, :] < K), 0.0)
        right = weights(w, scales, k[:, None], n[None, :], N, K, w_step, w_column, s_step, s_column, GROUP)
        total = tl.dot(left, right.to(left.dtype), total, input_precision="ieee", out_dtype=total.dtype)
    if w.dtype.element_ty == tl.int8 and total.dtype == tl.float32:
        total *= tl.load(scales + n, n < N)[None, :]
    tl.store(out + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def sum_in_loop(
    x, w, scales, out, M, N, K, w_step, w_column, s_step, s_column,
    GROUP: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BN,), tl.int32 if x.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        right = weights(w, scales, k[None, :], n[:, None], N, K, w_step, w_column, s_step, s_column, GROUP)
        total += tl.sum(right.to(total.dtype) * tl.load(x + k, k < K, 0.0).to(total.dtype)[None, :], 1)
    if w.dtype.element_ty == tl.int8 and total.dtype == tl.float32:
        total *= tl.load(scales + n, n < N)
    tl.store(out + n, total, n < N)


@triton.jit
def sum_after_loop(
    x, w, scales, out, M, N, K, w_step, w_column, s_step, s_column,
    GROUP: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    terms = tl.zeros((BN, BK), tl.int32 if x.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        right = weights(w, scales, k[None, :], n[:, None], N, K, w_step, w_column, s_step, s_column, GROUP)
        terms += right.to(terms.dtype) * tl.load(x + k, k < K, 0.0).to(terms.dtype)[None, :]
    total = tl.sum(terms, 1)
    if w.dtype.element_ty == tl.int8 and total.dtype == tl.float32:
        total *= tl.load(scales + n, n < N)
    tl.store(out + n, total, n < N)
