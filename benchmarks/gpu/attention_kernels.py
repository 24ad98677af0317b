"""Attention, written as its authors usually write it. Tensors are (heads, T, D)."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def attend(q, k, v, state, m, first, end, scale, MASKED: tl.constexpr, D: tl.constexpr, BN: tl.constexpr):
    out, peak, total = state
    d = tl.arange(0, D)
    for start in range(first, end, BN):
        n = start + tl.arange(0, BN)
        score = tl.dot(q, tl.load(k + n[:, None] * D + d[None, :]).T)
        if MASKED:
            score = tl.where(n[None, :] <= m[:, None], score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1) * scale)
        p, fade = tl.exp2(score * scale - new_peak[:, None]), tl.exp2(peak - new_peak)
        total, peak = total * fade + tl.sum(p, 1), new_peak
        out = tl.dot(p.to(q.dtype), tl.load(v + n[:, None] * D + d[None, :]), out * fade[:, None])
    return out, peak, total


@triton.jit
def forward(
    q, k, v, o, lse, T, scale, CAUSAL: tl.constexpr, SPLIT: tl.constexpr, D: tl.constexpr, BM: tl.constexpr,
    BN: tl.constexpr,
):  # fmt: skip
    """With SPLIT, the blocks on the diagonal have a loop of their own; without, every block is masked."""
    first, head = tl.program_id(0) * BM, tl.program_id(1) * T * D
    m = first + tl.arange(0, BM)
    rows = head + m[:, None] * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + rows)
    state = tl.zeros((BM, D), tl.float32), tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    if SPLIT or not CAUSAL:
        state = attend(queries, k + head, v + head, state, m, 0, first if CAUSAL else T, scale * LOG2_E, False, D, BN)
    if CAUSAL:
        start = first if SPLIT else 0
        state = attend(queries, k + head, v + head, state, m, start, first + BM, scale * LOG2_E, True, D, BN)
    out, peak, total = state
    tl.store(o + rows, out / total[:, None])
    tl.store(lse + tl.program_id(1) * T + m, peak + tl.log2(total))


@triton.jit
def backward_keys(q, k, v, do, lse, delta, dk, dv, T, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, d = tl.program_id(1) * T, tl.arange(0, D)
    n = tl.program_id(0) * BN + tl.arange(0, BN)
    keys_at = (head + n)[:, None] * D + d[None, :]
    keys, values = tl.load(k + keys_at), tl.load(v + keys_at)
    d_keys, d_values = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(tl.program_id(0) * BN, T, BM):
        m = start + tl.arange(0, BM)
        rows = (head + m)[:, None] * D + d[None, :]
        queries, d_out = tl.load(q + rows), tl.load(do + rows)
        p = tl.exp2(tl.dot(keys, queries.T) * (scale * LOG2_E) - tl.load(lse + head + m)[None, :])
        p = tl.where(n[:, None] <= m[None, :], p, 0.0)
        d_values = tl.dot(p.to(d_out.dtype), d_out, d_values)
        d_score = p * (tl.dot(values, d_out.T) - tl.load(delta + head + m)[None, :])
        d_keys = tl.dot(d_score.to(queries.dtype), queries, d_keys)
    tl.store(dk + keys_at, d_keys * scale)
    tl.store(dv + keys_at, d_values)


@triton.jit
def backward_queries(q, k, v, do, lse, delta, dq, T, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, d = tl.program_id(1) * T, tl.arange(0, D)
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    rows = (head + m)[:, None] * D + d[None, :]
    queries, d_out, d_queries = tl.load(q + rows), tl.load(do + rows), tl.zeros((BM, D), tl.float32)
    row_lse, row_delta = tl.load(lse + head + m), tl.load(delta + head + m)
    for start in range(0, (tl.program_id(0) + 1) * BM, BN):
        n = start + tl.arange(0, BN)
        keys_at = (head + n)[:, None] * D + d[None, :]
        keys = tl.load(k + keys_at)
        p = tl.exp2(tl.dot(queries, keys.T) * (scale * LOG2_E) - row_lse[:, None])
        p = tl.where(n[None, :] <= m[:, None], p, 0.0)
        d_score = p * (tl.dot(d_out, tl.load(v + keys_at).T) - row_delta[:, None])
        d_queries = tl.dot(d_score.to(keys.dtype), keys, d_queries)
    tl.store(dq + rows, d_queries * scale)


@triton.jit
def paged_decode(
    q, k, v, pages, lengths, o, most_pages, scale, GROUP: tl.constexpr, D: tl.constexpr, PAGE: tl.constexpr
):
    """One program for each sequence and group of query heads, over a cache of (page, PAGE, D)."""
    sequence, d = tl.program_id(0), tl.arange(0, D)
    rows = (sequence * GROUP + tl.arange(0, GROUP))[:, None] * D + d[None, :]
    queries, length = tl.load(q + rows), tl.load(lengths + sequence)
    out, total = tl.zeros((GROUP, D), tl.float32), tl.zeros((GROUP,), tl.float32)
    peak, slot = tl.full((GROUP,), float("-inf"), tl.float32), tl.arange(0, PAGE)
    for index in range(tl.cdiv(length, PAGE)):
        at = (tl.load(pages + sequence * most_pages + index) * PAGE + slot)[:, None] * D + d[None, :]
        filled = index * PAGE + slot < length
        score = tl.dot(queries, tl.load(k + at, filled[:, None], 0.0).T) * scale
        score = tl.where(filled[None, :], score, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(score, 1))
        p, fade = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        total, peak = total * fade + tl.sum(p, 1), new_peak
        out = tl.dot(p.to(queries.dtype), tl.load(v + at, filled[:, None], 0.0), out * fade[:, None])
    tl.store(o + rows, out / total[:, None])
