"""vLLM's routed and quantised products."""

import torch
import torch.nn.functional as F
import triton.language as tl

from jobs.common import BF16, FP8, FP16, FP32, Step, Steps, both_ways, ids, ints, job, rand
from jobs.vllm_files import vllm

LAYERS = "model_executor.layers."
EXPERTS, CHOSEN = 64, 8


def small_numbers(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return (ids(99, *shape) - 49).char() if dtype == torch.int8 else rand(*shape, dtype=dtype)


def routing(tokens: int, block: int) -> tuple[torch.Tensor, ...]:
    """The rows sorted by expert and padded to whole blocks, each block's expert, and the number of rows."""
    experts = torch.rand(tokens, EXPERTS).topk(CHOSEN).indices.flatten()
    rows = [(experts == expert).nonzero()[:, 0] for expert in range(EXPERTS)]
    rows = [F.pad(own, (0, -len(own) % block), value=len(experts)) for own in rows]
    owners = [expert for expert, own in enumerate(rows) for _ in range(len(own) // block)]
    return ints(torch.cat(rows)), ints(owners), ints([len(owners) * block])


def moe(tokens: int, tile: tuple[int, int, int], warps: int, kind: str = "bf16", K: int = 2048, N: int = 1536) -> Step:
    module, E = vllm(LAYERS + "fused_moe.fused_moe"), EXPERTS
    module.should_moe_wna16_use_cuda = lambda **sizes: False
    config = dict(zip(("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"), tile))
    config |= {"GROUP_SIZE_M": 16, "SPLIT_K": 1, "num_warps": warps, "num_stages": 3}
    a, a_scales, b_scales, block = rand(tokens, K, dtype=FP8 if kind == "fp8" else BF16), None, None, None
    if kind == "fp8":
        b, block = rand(E, N, K, dtype=FP8), [128, 128]
        a_scales, b_scales = rand(tokens, K // 128, dtype=FP32), rand(E, N // 128, K // 128, dtype=FP32)
    elif kind == "int4":
        b, b_scales, block = ids(256, E, N, K // 2).byte(), rand(E, N, K // 128, scale=0.01), [0, 128]
    elif kind == "int8":
        b, b_scales = small_numbers(E, N, K, dtype=torch.int8), rand(E, N, dtype=FP32, scale=0.01)
    else:
        b = rand(E, N, K)
    tensors = a, b, rand(tokens, CHOSEN, N), a_scales, b_scales, None, rand(tokens, CHOSEN, dtype=FP32)
    kinds = kind == "fp8", False, kind == "int8", kind == "int4", False
    rest = False, CHOSEN, config, tl.bfloat16, *kinds, block
    return both_ways(module.invoke_fused_moe_kernel, *tensors, *routing(tokens, tile[0]), *rest)


def block_scaled(M: int, dtype: torch.dtype = FP8) -> Step:
    if dtype == FP8:
        function = vllm(LAYERS + "quantization.utils.fp8_utils").w8a8_triton_block_scaled_mm
    else:
        function = vllm(LAYERS + "quantization.utils.int8_utils").w8a8_block_int8_matmul
    a, b = small_numbers(M, 7168, dtype=dtype), small_numbers(4096, 7168, dtype=dtype)
    return both_ways(function, a, b, rand(M, 56, dtype=FP32), rand(32, 56, dtype=FP32), [128, 128], BF16)


def awq(M: int, K: int = 4096, N: int = 11008, splits: int = 4) -> Step:
    weights, zeros = ints(ids(2**31 - 1, K, N // 8)), ints(ids(2**31 - 1, K // 128, N // 8))
    function, scales = (
        vllm(LAYERS + "quantization.awq_triton").awq_gemm_triton,
        rand(K // 128, N, dtype=FP16, scale=0.01),
    )
    return both_ways(function, rand(M, K, dtype=FP16), weights, scales, zeros, splits)


def row_scaled(M: int, K: int, N: int, dtype: torch.dtype) -> Step:
    function = vllm(LAYERS + "quantization.compressed_tensors.triton_scaled_mm").triton_scaled_mm
    a, b = small_numbers(M, K, dtype=dtype), small_numbers(N, K, dtype=dtype).T
    return both_ways(function, a, b, rand(M, 1, dtype=FP32), rand(N, 1, dtype=FP32), BF16)


@job("vllm")
def vllm_common_products() -> Steps:
    return {
        "vllm-moe": lambda: moe(4096, (128, 128, 64), 8),
        "vllm-moe-decode": lambda: moe(32, (16, 64, 128), 4),
        "vllm-moe-fp8": lambda: moe(4096, (64, 128, 128), 4, "fp8"),
        "vllm-block-fp8": lambda: block_scaled(4096),
        "vllm-block-fp8-decode": lambda: block_scaled(32),
        "vllm-awq": lambda: awq(16),
        "vllm-int8": lambda: row_scaled(2048, 4096, 4096, torch.int8),
    }


@job("vllm")
def vllm_more_products() -> Steps:
    return {
        "vllm-moe-default": lambda: moe(4096, (64, 64, 32), 4),
        "vllm-moe-middle": lambda: moe(512, (64, 128, 64), 4, K=4096, N=1024),
        "vllm-moe-short": lambda: moe(4096, (128, 256, 64), 8, K=768, N=2048),
        "vllm-moe-int4": lambda: moe(1024, (64, 64, 32), 4, "int4"),
        "vllm-moe-int4-decode": lambda: moe(32, (16, 32, 64), 4, "int4"),
        "vllm-awq-batch": lambda: awq(256, splits=1),
        "vllm-fp8-decode": lambda: row_scaled(16, 8192, 8192, FP8),
    }


@job("vllm", set_aside=True)
def vllm_other_products() -> Steps:
    return {
        "vllm-moe-small": lambda: moe(256, (64, 64, 128), 4, K=3072, N=2048),
        "vllm-moe-int8": lambda: moe(2048, (64, 128, 128), 4, "int8"),
        "vllm-moe-fp8-decode": lambda: moe(64, (16, 128, 128), 4, "fp8"),
        "vllm-block-int8": lambda: block_scaled(1000, torch.int8),
        "vllm-awq-single": lambda: awq(1, 14336, 4096, 8),
        "vllm-fp8-rows": lambda: row_scaled(3000, 2048, 6144, FP8),
    }
