"""vLLM's kernels for attention, Mamba and caches."""

import torch

from jobs.common import BF16, FP8, FP16, FP32, Step, Steps, both_ways, ids, ints, job, rand
from jobs.vllm_files import vllm

MAMBA = "model_executor.layers.mamba.ops."
PAGE = 16


def page_table(batch: int, keys: int) -> torch.Tensor:
    return ints(torch.randperm(batch * keys // PAGE).view(batch, -1))


def unified(batch: int, queries: int, keys: int, width: int = 128, window: int = -1, dtype: torch.dtype = BF16) -> Step:
    attend = vllm("attention.ops.triton_unified_attention").unified_attention
    q, (k, v) = rand(batch * queries, 32, width), rand(2, batch * keys // PAGE, PAGE, 8, width, dtype=dtype)
    starts, lengths = ints(range(0, batch * queries + 1, queries)), ints([keys] * batch)
    scale = torch.ones(1, device="cuda") if dtype == FP8 else None
    options = width**-0.5, True, (window, -1), page_table(batch, keys), 0, None, scale, scale
    return both_ways(attend, q, k, v, torch.empty_like(q), starts, queries, lengths, keys, *options)


def split_decode(batch: int, keys: int, heads: int, groups: int, key_width: int, width: int) -> Step:
    """The values are the first columns of the keys, as in latent attention."""
    attend = vllm("attention.ops.triton_decode_attention").decode_attention_fwd
    q, cache = rand(batch, heads, key_width), rand(batch * keys // PAGE, PAGE, groups, key_width)
    results = rand(batch, heads, width), rand(batch, heads)
    where, parts = (page_table(batch, keys), ints([keys] * batch)), rand(batch, heads, 4, width + 1, dtype=FP32)
    return both_ways(attend, q, cache, cache[..., :width], *results, *where, parts, 4, 0.04, PAGE)


def with_prefix() -> Step:
    attend, B, new, keys = vllm("attention.ops.prefix_prefill").context_attention_fwd, 4, 1000, 3008
    q, k, v, pages = rand(B * new, 32, 128), rand(B * new, 8, 128), rand(B * new, 8, 128), B * keys // PAGE
    caches, one = (rand(pages, 8, 16, PAGE, 8), rand(pages, 8, 128, PAGE)), torch.ones(1, device="cuda")
    where = page_table(B, keys), ints(range(0, B * new + 1, new)), ints([keys] * B), keys, new
    return both_ways(attend, q, k, v, torch.empty_like(q), "auto", *caches, *where, one, one)


def chunk_scan(heads: int, width: int, state: int, chunk: int) -> Step:
    scan, T = vllm(MAMBA + "ssd_combined").mamba_chunk_scan_combined_varlen, 8192
    x, half = rand(T, heads, width), T // chunk // 2
    inputs = x, rand(T, heads) - 3, -rand(heads, dtype=FP32).exp(), rand(T, 8, state), rand(T, 8, state)
    tables = [0, T // 2, T], range(0, T + 1, chunk), [half - 1, 2 * half - 1], [0] * half + [1] * half
    return both_ways(scan, *inputs, chunk, *map(ints, tables), torch.empty_like(x), D=rand(heads), dt_softplus=True)


@job("vllm")
def vllm_attention() -> Steps:
    return {
        "vllm-prefill": lambda: unified(4, 2048, 2048),
        "vllm-prefix-prefill": with_prefix,
        "vllm-decode": lambda: unified(128, 1, 2048),
        "vllm-decode-split": lambda: unified(8, 1, 8192),
        "vllm-decode-fp8": lambda: unified(128, 1, 2048, dtype=FP8),
        "vllm-mla-decode": lambda: split_decode(32, 4096, 16, 1, 576, 512),
    }


@job("vllm", set_aside=True)
def vllm_other_attention() -> Steps:
    return {
        "vllm-window-prefill": lambda: unified(2, 1500, 4096, width=64, window=1023),
        "vllm-wide-decode": lambda: unified(96, 1, 1024, width=256),
        "vllm-grouped-decode": lambda: split_decode(64, 2048, 32, 4, 128, 128),
        "vllm-small-mamba": lambda: chunk_scan(32, 128, 64, 128),
    }


@job("vllm")
def vllm_mamba() -> Steps:
    H = 64

    def update() -> Step:
        x = rand(128, H, 64)
        return both_ways(
            vllm(MAMBA + "mamba_ssm").selective_state_update,
            rand(128, H, 64, 128),
            x,
            rand(128, H, 64) - 3,
            -rand(H, 64, 128, dtype=FP32).exp(),
            rand(128, 8, 128),
            rand(128, 8, 128),
            rand(H, 64),
            dt_bias=rand(H, 64),
            dt_softplus=True,
            out=torch.empty_like(x),
        )

    return {"vllm-mamba-update": update, "vllm-mamba-scan": lambda: chunk_scan(H, 64, 128, 256)}


@job("vllm")
def vllm_caches() -> Steps:
    T, H, D = 8192, 8, 128

    def store() -> Step:
        write = vllm("attention.ops.triton_reshape_and_cache_flash").triton_reshape_and_cache_flash
        caches, slots, one = rand(2, 1024, 16, H, D), torch.randperm(16384, device="cuda")[:T], rand(1, dtype=FP32)
        return both_ways(write, rand(T, H, D), rand(T, H, D), *caches, slots, "auto", one, one)

    def quantize() -> Step:
        rows = rand(4096, 8192)[:, :7168]  # Contiguous rows would go to a CUDA kernel.
        function = vllm("model_executor.layers.quantization.utils.fp8_utils").per_token_group_quant_fp8
        return both_ways(function, rows, 128, use_ue8m0=False)

    return {"vllm-cache-store": store, "vllm-group-quant": quantize}


@job("vllm", set_aside=True)
def vllm_others() -> Steps:
    layers, T, H = "model_executor.layers.", 4096, 32

    def merge() -> Step:
        parts = [x for _ in range(2) for x in (rand(T, H, 128), rand(H, T, dtype=FP32))]
        return both_ways(vllm("attention.ops.triton_merge_attn_states").merge_attn_states, rand(T, H, 128), *parts)

    def dequantize() -> Step:
        weights, zeros = ints(ids(2**31 - 1, 4096, 1376)), ints(ids(2**31 - 1, 32, 1376))
        function = vllm(layers + "quantization.awq_triton").awq_dequantize_triton
        return both_ways(function, weights, rand(32, 11008, dtype=FP16, scale=0.01), zeros)

    def gated_norm() -> Step:
        function = vllm(layers + "mamba.ops.layernorm_gated").rms_norm_gated
        return both_ways(function, rand(T, 4096), rand(4096), None, rand(T, 4096), group_size=512)

    return {"vllm-merge-states": merge, "vllm-awq-dequantize": dequantize, "vllm-gated-norm": gated_norm}
