"""Kernels with loops, written as users write them, for the tests of pipelining and of the Hopper passes."""

from functools import cache

import numpy as np
import triton
import triton.language as tl
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend

from support.loop_builds import cdiv, integers, poisoned, product


@cache
def ttir(kernel, signature, **constants):
    """What Triton's front end makes of a kernel. `signature` lists the other parameters, as in `*fp16:16 i32`."""
    names = [name for name in kernel.arg_names if name not in constants]
    entries = dict(zip(names, signature.split(), strict=True))
    types = {name: entries[name].partition(":")[0] if name in entries else "constexpr" for name in kernel.arg_names}
    hints = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in names if ":" in entries[name]}
    target = GPUTarget("cuda", 90, 32)
    backend, context = make_backend(target), ir.context()
    options = backend.parse_options({"sanitize_overflow": False})
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = ASTSource(kernel, types, constants, hints)
    module = source.make_ir(
        target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
    )
    return str(backend.make_ttir(module, {}, options, 90))


@triton.jit
def matmul(a, b, c, M, N, K, lda, ldb, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, TB: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    a_tile = a + m[:, None] * lda + k[None, :]
    b_tile = b + n[None, :] * ldb + k[:, None] if TB else b + k[:, None] * ldb + n[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        x = tl.load(a_tile, (m[:, None] < M) & (k[None, :] < K - start), 0.0)
        y = tl.load(b_tile, (k[:, None] < K - start) & (n[None, :] < N), 0.0)
        total = tl.dot(x.to(tl.float16), y.to(tl.float16), total) if x.dtype != y.dtype else tl.dot(x, y, total)
        a_tile += BK
        b_tile += BK if TB else BK * ldb
    tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty), (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def wrapping_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, MASKED: tl.constexpr):
    """Tiles in groups of rows, and indices that wrap in place of masks. Unless MASKED, the wrapped rows are stored."""
    per_group = 8 * tl.cdiv(N, BN)
    first_row = tl.program_id(0) // per_group * 8
    rows = min(tl.cdiv(M, BM) - first_row, 8)
    m = (first_row + tl.program_id(0) % per_group % rows) * BM + tl.arange(0, BM)
    n = tl.program_id(0) % per_group // rows * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    a_tile, b_tile = a + (m % M)[:, None] * K + k[None, :], b + k[:, None] * N + (n % N)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, BK)):
        x, y = tl.load(a_tile, k[None, :] < K - step * BK, 0.0), tl.load(b_tile, k[:, None] < K - step * BK, 0.0)
        total = tl.dot(x, y, total)
        a_tile += BK
        b_tile += BK * N
    mask = (m[:, None] < M) & (n[None, :] < N) if MASKED else n[None, :] < N
    tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty), mask)


@triton.jit
def tile_loop_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Persistent as written."""
    for tile in tl.range(tl.program_id(0), M // BM * (N // BN), tl.num_programs(0), flatten=True):
        m, n = tile // (N // BN) * BM + tl.arange(0, BM), tile % (N // BN) * BN + tl.arange(0, BN)
        k = tl.arange(0, BK)
        a_tile = a + m[:, None] * K + k[None, :]
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, K, BK):
            total = tl.dot(tl.load(a_tile), tl.load(b + (start + k)[:, None] * N + n[None, :]), total)
            a_tile += BK
        tl.store(c + m[:, None] * N + n[None, :], total.to(c.dtype.element_ty))


@triton.jit
def twice_counted_matmul(a, b, c, M, N, K, B: tl.constexpr):
    """The store works its tile out from a counter of its own, and the loads clamp their indices."""
    stored, i = tl.program_id(0) - 2, tl.arange(0, B)
    for tile in range(tl.program_id(0), tl.cdiv(M, B) * tl.cdiv(N, B), 2):
        m, n = tile // tl.cdiv(N, B) * B + i, tile % tl.cdiv(N, B) * B + i
        m, n = tl.where(m < M, m, 0), tl.where(n < N, n, 0)
        total = tl.zeros((B, B), tl.float32)
        for start in range(0, K, B):
            x, y = (
                tl.load(a + m[:, None] * K + (start + i)[None, :]),
                tl.load(b + n[None, :] * K + (start + i)[:, None]),
            )
            total = tl.dot(x, y, total)
        stored += 2
        m, n = stored // tl.cdiv(N, B) * B + i, stored % tl.cdiv(N, B) * B + i
        tl.store(c + m[:, None] * N + n[None, :], total, (m[:, None] < M) & (n[None, :] < N))


@triton.jit
def batched_matmul(a, b, c, M, K, B: tl.constexpr):
    """Programs past the last row return at once."""
    if tl.program_id(0) * B >= M:
        return
    batch, i = tl.program_id(1), tl.arange(0, B)
    m = tl.program_id(0) * B + i
    total = tl.zeros((B, B), tl.float32)
    for start in range(0, K, B):
        k = start + i
        x = tl.load(a + (batch * M + m)[:, None] * K + k[None, :], (m[:, None] < M) & (k[None, :] < K), 0.0)
        total = tl.dot(x, tl.load(b + (batch * K + k)[:, None] * B + i[None, :], k[:, None] < K, 0.0), total)
    tl.store(c + (batch * M + m)[:, None] * B + i[None, :], total, m[:, None] < M)


@triton.jit
def descriptor_matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    x, y = (
        tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK]),
        tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK]),
    )
    m, n = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        total = tl.dot(x.load([m, start]), y.load([n, start]).T, total)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN]).store([m, n], total.to(c.dtype.element_ty))


@triton.jit
def activated_matmul(a, b, bias, c, K, BM: tl.constexpr, BN: tl.constexpr):
    m, n, k = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, 32)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 32):
        x, y = tl.load(a + m[:, None] * K + (start + k)[None, :]), tl.load(b + (start + k)[:, None] * BN + n[None, :])
        total = tl.dot(x, y, total)
    total += tl.load(bias + n)[None, :]
    tl.store(c + m[:, None] * BN + n[None, :], tl.where(total > 0, total, total * 0.25) + m[:, None] % 2)


@triton.jit
def two_products(a, b, c, K, B: tl.constexpr):
    """One tile of A feeds two dots, whose results are both carried."""
    i = tl.arange(0, B)
    left, right = tl.zeros((B, B), tl.float32), tl.zeros((B, B), tl.float32)
    for start in range(0, K, B):
        x = tl.load(a + i[:, None] * K + (start + i)[None, :])
        rows = b + (start + i)[:, None] * 2 * B + i[None, :]
        left, right = tl.dot(x, tl.load(rows), left), tl.dot(x, tl.load(rows + B), right)
    tl.store(c + i[:, None] * B + i[None, :], left - 2 * right)


@triton.jit
def mixed_sum(a, b, c, K, B: tl.constexpr):
    """Two dots onto one sum, of which only the second may stay in flight: the first has A in registers."""
    i = tl.arange(0, B)
    total = tl.zeros((B, B), tl.float32)
    for start in range(0, K, B):
        x, y = tl.load(a + i[:, None] * K + (start + i)[None, :]), tl.load(b + (start + i)[:, None] * B + i[None, :])
        total = tl.dot(x, y, tl.dot(x + x, y, total))
    tl.store(c + i[:, None] * B + i[None, :], total)


@triton.jit
def paged_matmul(a, b, pages, c, count, B: tl.constexpr):
    """Where each tile of B lies is itself loaded."""
    i = tl.arange(0, B)
    total = tl.zeros((B, B), tl.float32)
    for step in range(count):
        y = tl.load(b + tl.load(pages + step) * B * B + i[:, None] * B + i[None, :])
        total = tl.dot(tl.load(a + step * B * B + i[:, None] * B + i[None, :]), y, total)
    tl.store(c + i[:, None] * B + i[None, :], total)


@triton.jit
def jumping_matmul(a, b, jumps, c, count, B: tl.constexpr):
    """The pointers into B move by loaded steps, forward and back."""
    i = tl.arange(0, B)
    total, tile = tl.zeros((B, B), tl.float32), b + i[:, None] * B + i[None, :]
    for step in range(count):
        total = tl.dot(tl.load(a + step * B * B + i[:, None] * B + i[None, :]), tl.load(tile), total)
        tile += tl.load(jumps + step) * B
    tl.store(c + i[:, None] * B + i[None, :], total)


@triton.jit
def packed_attention(q, k, v, out, starts, stride, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Causal, for sequences of any lengths that lie end to end. The grid is blocks, heads and sequences."""
    first = tl.load(starts + tl.program_id(2))
    length = tl.load(starts + tl.program_id(2) + 1) - first
    if tl.program_id(0) * BM >= length:
        return
    m, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + (first + m[:, None]) * stride + d, m[:, None] < length, 0.0)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    mixed = tl.zeros((BM, D), tl.float32)
    for start in range(0, tl.minimum(length, (tl.program_id(0) + 1) * BM), BN):
        n = start + tl.arange(0, BN)
        at, is_key = (first + n[:, None]) * stride + d, n[:, None] < length
        score = tl.dot(queries, tl.load(k + at, is_key, 0.0).T) * scale
        score = tl.where(n[None, :] <= m[:, None], score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp2(score - new_peak[:, None]), tl.exp2(peak - new_peak)
        mixed = tl.dot(weight.to(tl.float16), tl.load(v + at, is_key, 0.0), mixed * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weight, 1)
    tl.store(out + (first + m[:, None]) * stride + d, mixed / total[:, None], m[:, None] < length)


@triton.jit
def _attend(q, k, v, o, peak, total, m, first, last, T, scale, BN: tl.constexpr, MASK: tl.constexpr):
    d = tl.arange(0, q.shape[1])
    for start in range(first, last, BN):
        n = start + tl.arange(0, BN)
        rows = n[:, None] * q.shape[1] + d[None, :]
        score = tl.dot(q, tl.load(k + rows, n[:, None] < T, 0.0).T) * scale
        if MASK == "causal":
            score = tl.where((n[None, :] < T) & (n[None, :] <= m[:, None]), score, float("-inf"))
        elif MASK == "bound":
            score = tl.where(n[None, :] < T, score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        weight, decay = tl.exp2(score - new_peak[:, None]), tl.exp2(peak - new_peak)
        o = tl.dot(weight.to(q.dtype), tl.load(v + rows, n[:, None] < T, 0.0), o * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weight, 1)
    return o, peak, total


@triton.jit
def attention(q, k, v, out, T, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, FORM: tl.constexpr):
    """FORM is "full", "causal", or "split": causal, with one loop for the blocks that need no mask."""
    head, top = tl.program_id(1) * T * D, tl.program_id(0) * BM
    m = top + tl.arange(0, BM)
    rows = head + m[:, None] * D + tl.arange(0, D)[None, :]
    x = tl.load(q + rows, m[:, None] < T, 0.0)
    o, peak, total = (
        tl.zeros((BM, D), tl.float32),
        tl.full((BM,), float("-inf"), tl.float32),
        tl.zeros((BM,), tl.float32),
    )
    if FORM == "split":
        o, peak, total = _attend(x, k + head, v + head, o, peak, total, m, 0, top, T, scale, BN, "none")
    first, last = top if FORM == "split" else 0, T if FORM == "full" else min(T, top + BM)
    mask: tl.constexpr = "bound" if FORM == "full" else "causal"
    o, peak, total = _attend(x, k + head, v + head, o, peak, total, m, first, last, T, scale, BN, mask)
    tl.store(out + rows, (o / total[:, None]).to(x.dtype), m[:, None] < T)


@triton.jit
def experts(
    x, w, out, scales, tokens, owners, used, count, N, K, BM: tl.constexpr, BN: tl.constexpr, SCALED: tl.constexpr
):
    block, part = tl.program_id(0) // tl.cdiv(N, BN), tl.program_id(0) % tl.cdiv(N, BN)
    if block >= tl.load(used):
        return
    rows, columns, k = tl.load(tokens + block * BM + tl.arange(0, BM)), part * BN + tl.arange(0, BN), tl.arange(0, 64)
    results, is_stored = out + rows[:, None] * N + columns[None, :], (rows[:, None] < count) & (columns[None, :] < N)
    owner = tl.load(owners + block)
    if owner == -1:
        tl.store(results, 0.0, is_stored)
        return
    xs, ws = x + rows[:, None] * K + k[None, :], w + (owner * N + columns[None, :] % N) * K + k[:, None]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, 64):
        a = tl.load(xs, (rows[:, None] < count) & (k[None, :] < K - start), 0.0)
        b = tl.load(ws, k[:, None] < K - start, 0.0)
        if SCALED:
            total += tl.dot(a, b) * tl.load(scales + start // 64 * count + rows, rows < count, 0.0)[:, None]
        else:
            total = tl.dot(a, b, total)
        xs, ws = xs + 64, ws + 64
    tl.store(results, total.to(tl.float16), is_stored)


def routed(rows, owners, used, depth, columns=144, padding=(0, 8)):
    """The arguments of `experts`, with that padding before and after each block's rows, and its unscaled result."""
    count = len(owners) * (rows - sum(padding))
    x, w = integers(count, depth), integers(3, columns, depth)
    tokens = np.random.default_rng(0).permutation(count).astype(np.int32).reshape(len(owners), -1)
    want = poisoned(count, columns)
    for own, owner in list(zip(tokens, owners))[:used]:
        want[own] = product(x[own], w[owner].T) * (owner >= 0)
    padded = np.pad(tokens, ((0, 0), padding), constant_values=count)
    scales = np.tile(integers(count, dtype=np.float32), (cdiv(depth, 64), 1))
    tables = [padded, np.array(owners, np.int32), np.array([used], np.int32)]
    return [x, w, poisoned(count, columns), scales, *tables, count, columns, depth], want
