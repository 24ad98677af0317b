"""The operators of flash-linear-attention, forward and backward."""

from collections.abc import Callable

import torch

from jobs.common import FP32, Step, Steps, both_ways, ids, job, leaf, rand


def qkv(T: int = 4096, H: int = 16, D: int = 128) -> list[torch.Tensor]:
    return [leaf(2, T, H, D, scale=0.3) for _ in "qkv"]


def gate(*shape: int) -> torch.Tensor:
    return (-rand(*shape, dtype=FP32).abs() / 16).requires_grad_()


def strength(*shape: int) -> torch.Tensor:
    return rand(*shape).sigmoid().requires_grad_()


@job("fla")
def gla() -> Steps:
    from fla.ops import chunk_gla

    return {"fla-gla": lambda: both_ways(chunk_gla, *qkv(), gate(2, 4096, 16, 128))}


@job("fla")
def gated_delta() -> Steps:
    from fla.ops import chunk_gated_delta_rule

    return {
        "fla-gated-delta": lambda: both_ways(
            chunk_gated_delta_rule,
            *qkv(),
            gate(2, 4096, 16),
            strength(2, 4096, 16),
            use_qk_l2norm_in_kernel=True,
        )
    }


@job("fla")
def fla_others() -> Steps:
    from fla import ops
    from fla.modules.convolution import causal_conv1d
    from fla.modules.fused_norm_gate import rms_norm_gated

    return {
        "fla-attn": lambda: both_ways(ops.parallel_attn, *qkv()),
        "fla-retention": lambda: both_ways(ops.chunk_retention, *qkv()),
        "fla-recurrent": lambda: both_ways(ops.fused_recurrent_gla, *qkv(512), gate(2, 512, 16, 128)),
        "fla-norm-gate": lambda: both_ways(rms_norm_gated, leaf(131072, 128), leaf(131072, 128), leaf(128), None),
        "fla-conv": lambda: both_ways(causal_conv1d, leaf(2, 4096, 4096), leaf(4096, 4), leaf(4096), activation="silu"),
    }


@job("fla")
def fla_layers() -> Steps:
    from fla.modules import activations, fused_cross_entropy, layernorm, rotary

    return {
        "fla-rotary": lambda: both_ways(rotary.rotary_embedding, qkv()[0], rand(4096, 64), rand(4096, 64)),
        "fla-layernorm": lambda: both_ways(layernorm.layer_norm, leaf(16384, 1024), leaf(1024), leaf(1024)),
        "fla-swiglu": lambda: both_ways(activations.swiglu, leaf(4096, 5632), leaf(4096, 5632)),
        "fla-cross-entropy": lambda: both_ways(
            fused_cross_entropy.cross_entropy_loss, leaf(2048, 32000), ids(32000, 2048)
        ),
    }


@job("fla", set_aside=True)
def fla_other_layers() -> Steps:
    from fla.modules import activations, layernorm_gated, token_shift
    from fla.ops import hgrn, utils

    shape = 4, 2048, 2048
    return {
        "fla-token-shift": lambda: both_ways(token_shift.token_shift, leaf(*shape)),
        "fla-logsigmoid": lambda: both_ways(activations.logsigmoid, leaf(*shape)),
        "fla-gated-rms": lambda: both_ways(layernorm_gated.rmsnorm_fn, leaf(*shape), leaf(2048), None, leaf(*shape)),
        "fla-hgrn": lambda: both_ways(hgrn.chunk_hgrn, leaf(*shape), gate(*shape)),
        "fla-mean-pool": lambda: both_ways(utils.mean_pooling, qkv()[0], 64),
        "fla-cumsum": lambda: both_ways(utils.chunk_global_cumsum, rand(4, 2048, 16, 128)),
    }


@job("fla")
def delta_rule() -> Steps:
    from fla.ops import chunk_delta_rule

    return {
        "fla-delta": lambda: both_ways(
            chunk_delta_rule, *qkv(H=32, D=64), strength(2, 4096, 32), use_qk_l2norm_in_kernel=True
        )
    }


@job("fla")
def fla_ragged() -> Steps:
    from fla import ops

    def packed(function: Callable[..., object]) -> Step:
        starts = torch.tensor([0, 700, 1931, 2000, 5555, 8192], device="cuda")
        tensors = [leaf(1, 8192, 16, 128, scale=0.3) for _ in "qkv"]
        return both_ways(function, *tensors, gate(1, 8192, 16), cu_seqlens=starts)

    return {
        "fla-simple-gla-ragged": lambda: packed(ops.chunk_simple_gla),
        "fla-forgetting-ragged": lambda: packed(ops.parallel_forgetting_attn),
    }


@job("fla")
def rwkv() -> Steps:
    from fla.ops import chunk_rwkv6

    return {"fla-rwkv6": lambda: both_ways(chunk_rwkv6, *qkv(H=32, D=64), gate(2, 4096, 32, 64), leaf(32, 64))}


@job("fla", set_aside=True)
def comba() -> Steps:
    from fla.ops import chunk_comba

    def step() -> Step:
        q, k, v = qkv(2048)
        rest = leaf(*k.shape, scale=0.3), gate(2, 2048, 16), strength(2, 2048, 16)
        return both_ways(chunk_comba, q, k, v, *rest, use_qk_l2norm_in_kernel=True)

    return {"fla-comba": step}


@job("fla", set_aside=True)
def fla_other_dots() -> Steps:
    from fla import ops

    return {
        "fla-parallel-gla": lambda: both_ways(ops.parallel_simple_gla, *qkv(2048, D=64), gate(2, 2048, 16)),
        "fla-linear": lambda: both_ways(ops.chunk_linear_attn, *qkv(H=8, D=256), normalize=False),
    }


@job("fla", set_aside=True)
def fla_short_heads() -> Steps:
    from fla import ops

    return {
        "fla-lightning": lambda: both_ways(ops.chunk_lightning_attn, *qkv(H=32, D=64), 1, 8),
        "fla-short-attn": lambda: both_ways(ops.parallel_attn, *qkv(2048, 32, 64)),
    }
