"""PyTorch's FlexAttention, forward and backward."""

from collections.abc import Callable

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from jobs.common import BF16, FP8, FP16, Step, Steps, both_ways, job, rand

Modifier = Callable[..., torch.Tensor]


def flex(
    heads: int,
    groups: int,
    queries: int,
    keys: int,
    width: int,
    mask_mod: Modifier | None = None,
    score_mod: Modifier | None = None,
    batch: int = 4,
    dtype: torch.dtype = BF16,
) -> Step:
    mask = mask_mod and create_block_mask(mask_mod, None, None, queries, keys)
    trains = queries >= 128 and dtype != FP8
    shapes = (heads, queries), (groups, keys), (groups, keys)
    q, k, v = (rand(batch, *shape, width, dtype=dtype, grad=trains) for shape in shapes)
    return both_ways(torch.compile(flex_attention, dynamic=False), q, k, v, score_mod, mask, enable_gqa=heads > groups)


def causal(batch: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    return query >= key


@job("flex")
def flex_causal() -> Steps:
    return {
        "flex-causal": lambda: flex(16, 16, 4096, 4096, 128, causal),
        "flex-decode": lambda: flex(32, 8, 1, 8192, 128, batch=16),
    }


@job("flex")
def flex_varied() -> Steps:
    document = torch.arange(4096, device="cuda") // 700
    return {
        "flex-documents": lambda: flex(
            16, 4, 4096, 4096, 64, lambda b, h, q, k: (document[q] == document[k]) & (q >= k)
        ),
        "flex-window": lambda: flex(
            16,
            8,
            4096,
            4096,
            128,
            lambda b, h, q, k: (q >= k) & (q - k < 1024),
            lambda s, b, h, q, k: 30 * torch.tanh(s / 30),
        ),
    }


@job("flex")
def flex_shapes() -> Steps:
    return {
        "flex-full": lambda: flex(16, 16, 2048, 2048, 64),
        "flex-wide": lambda: flex(8, 4, 2048, 2048, 256, causal),
        "flex-alibi": lambda: flex(
            16, 16, 3000, 3000, 128, causal, lambda s, b, h, q, k: s + (k - q) * torch.exp2(-(h + 1) / 2)
        ),
    }


@job("flex", set_aside=True)
def flex_other_masks() -> Steps:
    return {
        "flex-prefix": lambda: flex(32, 8, 2048, 2048, 128, lambda b, h, q, k: (q >= k) | (k < 600), dtype=FP16),
        "flex-band": lambda: flex(12, 12, 8192, 8192, 64, lambda b, h, q, k: (q - k).abs() <= 512, batch=2),
        "flex-fp8": lambda: flex(16, 16, 4096, 4096, 128, causal, dtype=FP8),
    }


@job("flex", set_aside=True)
def flex_other_shapes() -> Steps:
    slope = rand(16).float().abs()
    return {
        "flex-cross": lambda: flex(16, 16, 4096, 1000, 128),
        "flex-frames": lambda: flex(
            16, 16, 2500, 2500, 64, lambda b, h, q, k: q // 250 >= k // 250, lambda s, b, h, q, k: s * slope[h]
        ),
        "flex-draft": lambda: flex(16, 4, 4, 4096, 64, batch=64),
    }
