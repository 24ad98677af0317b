"""Liger Kernel's operators, forward and backward."""

import torch

from jobs.common import FP32, Step, Steps, both_ways, ids, job, leaf, rand


@job("liger")
def liger() -> Steps:
    import liger_kernel.transformers.functional as L

    M, N, V = 8192, 4096, 128256
    return {
        "liger-rms": lambda: both_ways(L.liger_rms_norm, leaf(M, N), leaf(N), 1e-6),
        "liger-layernorm": lambda: both_ways(L.liger_layer_norm, leaf(M, N), leaf(N), leaf(N), 1e-5),
        "liger-add-rms": lambda: both_ways(L.liger_fused_add_rms_norm, leaf(M, N), leaf(M, N), leaf(N), 1e-6),
        "liger-swiglu": lambda: both_ways(L.liger_swiglu, leaf(4096, 14336), leaf(4096, 14336)),
        "liger-geglu": lambda: both_ways(L.liger_geglu, leaf(4096, 11008), leaf(4096, 11008)),
        "liger-rope": lambda: both_ways(
            L.liger_rope, leaf(4, 32, 2048, 128), leaf(4, 8, 2048, 128), *rand(2, 1, 2048, 128)
        ),
        # It overwrites its logits, so each step gets a copy.
        "liger-ce": lambda: both_ways(lambda x, y: L.liger_cross_entropy(x.clone(), y), leaf(1024, V), ids(V, 1024)),
        "liger-kl": lambda: both_ways(
            L.liger_kl_div,
            rand(1024, 32000, dtype=FP32).log_softmax(-1).requires_grad_(),
            rand(1024, 32000, dtype=FP32).softmax(-1),
            reduction="batchmean",
        ),
        "liger-groupnorm": lambda: both_ways(
            L.liger_group_norm,
            leaf(32, 128, 4096, dtype=FP32),
            leaf(128, dtype=FP32),
            leaf(128, dtype=FP32),
            128,
            32,
            1e-5,
        ),
    }


@job("liger", set_aside=True)
def liger_others() -> Steps:
    import liger_kernel.transformers.functional as L

    def chances() -> torch.Tensor:
        return rand(512, 50304, dtype=FP32).softmax(-1)

    M, N = 8192, 2560
    return {
        "liger-softmax": lambda: both_ways(L.liger_softmax, leaf(1024, 32768)),
        "liger-jsd": lambda: both_ways(L.liger_jsd, chances().log().requires_grad_(), chances().log()),
        "liger-tvd": lambda: both_ways(L.liger_tvd, chances().requires_grad_(), chances()),
        "liger-dyt": lambda: both_ways(L.liger_dyt, leaf(M, N), leaf(1), leaf(N), leaf(N)),
        "liger-poly-norm": lambda: both_ways(L.liger_poly_norm, leaf(M, N), leaf(3), leaf(())),
        "liger-relu-squared": lambda: both_ways(L.liger_relu_squared, leaf(M, N)),
        "liger-head-rms": lambda: both_ways(L.liger_rms_norm, leaf(131072, 128), leaf(128), 1e-6),
    }


@job("liger")
def liger_experts() -> Steps:
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    def step() -> Step:
        weights, experts = rand(4096, 32).softmax(-1).topk(4)
        up, down = leaf(32, 2048, 2048, scale=0.02), leaf(32, 2048, 1024, scale=0.02)
        return both_ways(
            LigerFusedMoEFunction.apply, leaf(4096, 2048), up, down, experts.int(), weights.requires_grad_()
        )

    return {"liger-experts": step}
