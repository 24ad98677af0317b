"""Matrix products, written as their authors usually write them."""

import triton
import triton.language as tl


@triton.jit
def grouped_tile(tile, M, N, BM: tl.constexpr, BN: tl.constexpr):
    per_group = 8 * tl.cdiv(N, BN)
    first = tile // per_group * 8
    height = min(tl.cdiv(M, BM) - first, 8)
    return first + tile % per_group % height, tile % per_group // height


@triton.jit
def matmul(
    a, b, c, M, N, K, a_row, a_step, b_step, b_column, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    IEEE: tl.constexpr,
):  # fmt: skip
    tile_m, tile_n = grouped_tile(tl.program_id(0), M, N, BM, BN)
    m, n, k = tile_m * BM + tl.arange(0, BM), tile_n * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (m % M)[:, None] * a_row + k[None, :] * a_step
    b += k[:, None] * b_step + (n % N)[None, :] * b_column
    total = tl.zeros((BM, BN), tl.int32 if c.dtype.element_ty.is_int() else tl.float32)
    for step in range(tl.cdiv(K, BK)):
        left, right = tl.load(a, k[None, :] < K - step * BK, 0.0), tl.load(b, k[:, None] < K - step * BK, 0.0)
        total = tl.dot(left, right, total, input_precision="ieee" if IEEE else "tf32", out_dtype=total.dtype)
        a += BK * a_step
        b += BK * b_step
    tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def persistent_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """On host descriptors; B is stored by columns."""
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), tl.num_programs(0), flatten=True):
        tile_m, tile_n = grouped_tile(tile, M, N, BM, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            total = tl.dot(a.load([tile_m * BM, step * BK]), b.load([tile_n * BN, step * BK]).T, total)
        c.store([tile_m * BM, tile_n * BN], total.to(c.dtype))


@triton.jit
def int4_matmul(a, packed, scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Eight weights share an i32 along K, and 128 share a scale."""
    m, n, k = tl.program_id(1) * BM + tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        left = tl.load(a + m[:, None] * K + (start + k)[None, :], m[:, None] < M, 0.0)
        words = tl.load(packed + ((start + k) // 8)[:, None] * N + n[None, :])
        weights = ((words >> (k % 8 * 4)[:, None] & 15) - 8).to(tl.float16)
        total = tl.dot(left, weights * tl.load(scales + start // 128 * N + n)[None, :], total)
    tl.store(c + m[:, None] * N + n[None, :], total, m[:, None] < M)
