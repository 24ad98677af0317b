"""vLLM's kernels for attention and for experts. VLLM_DIR names the folder `vllm` of its wheel."""

import sys
from itertools import accumulate
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import triton.language as tl
from comparison import assert_near, random

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks" / "field"))
from jobs.common import ints
from jobs.vllm_files import vllm

HALF, PAGE, PAGES, HEADS, KEY_HEADS, WIDTH, SCALE = torch.float16, 16, 4, 4, 2, 32, 0.2


def paged_cache(sequences):
    """Keys, values, and the pages of each sequence."""
    keys, values = (random(sequences * PAGES, PAGE, KEY_HEADS, WIDTH, dtype=HALF) for _ in range(2))
    return keys, values, ints(torch.randperm(sequences * PAGES).view(sequences, PAGES))


def attention(queries, keys, values, pages, length):
    """Of one sequence, whose last tokens the queries are."""
    k, v = (x[pages].flatten(0, 1)[:length].repeat_interleave(HEADS // KEY_HEADS, 1).double() for x in (keys, values))
    scores = torch.einsum("qhd,khd->hqk", queries.double(), k) * SCALE
    is_seen = torch.ones(len(queries), length, dtype=torch.bool, device="cuda").tril(length - len(queries))
    return torch.einsum("hqk,khd->qhd", scores.masked_fill(~is_seen, -torch.inf).softmax(-1), v)


@pytest.mark.parametrize("counts", [(19, 1, 7), (1, 1, 1)], ids=["prefill", "decode"])
def test_unified_attention(counts):
    lengths, (keys, values, table) = (19, 61, 40), paged_cache(3)
    q = random(sum(counts), HEADS, WIDTH, dtype=HALF)
    out, starts = torch.empty_like(q), ints([0, *accumulate(counts)])
    vllm("attention.ops.triton_unified_attention").unified_attention(
        *(q, keys, values, out, starts, max(counts), ints(lengths), max(lengths), SCALE),
        *(True, (-1, -1), table, 0, None, None, None),
    )
    expected = [attention(own, keys, values, *rest) for own, *rest in zip(q.split(counts), table, lengths)]
    assert_near(out, torch.cat(expected), HALF)


def test_split_decoding():
    lengths, (keys, values, table), q = (61, 23), paged_cache(2), random(2, HEADS, WIDTH, dtype=HALF)
    out, log_sums, parts = torch.empty_like(q), random(2, HEADS), random(2, HEADS, 2, WIDTH + 1)
    vllm("attention.ops.triton_decode_attention").decode_attention_fwd(
        q, keys, values, out, log_sums, table, ints(lengths), parts, 2, SCALE, PAGE
    )
    expected = [attention(own, keys, values, *rest) for own, *rest in zip(q.split(1), table, lengths)]
    assert_near(out, torch.cat(expected), HALF)


@pytest.mark.parametrize("is_fp8", [False, True], ids=["fp16", "fp8 in blocks"])
def test_experts(is_fp8):
    tokens, experts, chosen, depth, width, tile = 21, 4, 2, 128, 64, 16
    weights, routes = torch.rand(tokens, experts, device="cuda").topk(chosen)
    rows = [(routes.flatten() == expert).nonzero()[:, 0] for expert in range(experts)]
    rows = [F.pad(own, (0, -len(own) % tile), value=routes.numel()) for own in rows]
    owners = [expert for expert, own in enumerate(rows) for _ in range(len(own) // tile)]
    dtype = torch.float8_e4m3fn if is_fp8 else HALF
    a, b = random(tokens, depth, dtype=dtype), random(experts, width, depth, dtype=dtype)
    a_scales, b_scales = (random(tokens, 2), random(experts, 1, 2)) if is_fp8 else (None, None)
    out = torch.empty(tokens, chosen, width, dtype=HALF, device="cuda")
    config = {"BLOCK_SIZE_M": tile, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 64, "GROUP_SIZE_M": 2, "SPLIT_K": 1}
    vllm("model_executor.layers.fused_moe.fused_moe").invoke_fused_moe_kernel(
        *(a, b, out, a_scales, b_scales, None, weights, ints(torch.cat(rows)), ints(owners)),
        *(ints([len(owners) * tile]), True, chosen, config, tl.float16, is_fp8, False, False, False, False),
        [64, 64] if is_fp8 else None,
    )
    a, b = a.double(), b.double()
    if is_fp8:
        a, b = a * a_scales.repeat_interleave(64, -1), b * b_scales.repeat_interleave(64, -1)
    assert_near(out, torch.einsum("tk,tenk->ten", a, b[routes]) * weights[..., None], HALF)
