"""What `torch.compile` writes for whole models and for products."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from jobs.common import BF16, FP8, FP32, Step, Steps, both_ways, ids, job, rand


def train(model: torch.nn.Module, batch: int, length: int) -> Step:
    compiled, tokens = torch.compile(model.to("cuda", BF16).train()), ids(model.config.vocab_size, batch, length)
    return lambda: compiled(input_ids=tokens, labels=tokens).loss.backward()


@job("inductor")
def llama() -> Steps:
    from transformers import LlamaConfig, LlamaForCausalLM

    return {
        "llama": lambda: train(
            LlamaForCausalLM(
                LlamaConfig(
                    vocab_size=32000,
                    hidden_size=2048,
                    intermediate_size=5632,
                    num_hidden_layers=1,
                    num_attention_heads=32,
                    num_key_value_heads=8,
                    use_cache=False,
                )
            ),
            4,
            2048,
        )
    }


@job("inductor")
def gpt2() -> Steps:
    from transformers import GPT2Config, GPT2LMHeadModel

    return {
        "gpt2": lambda: train(
            GPT2LMHeadModel(GPT2Config(n_layer=1, use_cache=False, attn_implementation="eager")), 8, 1024
        )
    }


@job("inductor")
def vision() -> Steps:
    import timm
    from torchvision.models.resnet import Bottleneck

    nn = torch.nn

    def run(net: torch.nn.Module, *shape: int, **layout: Any) -> Step:
        return both_ways(torch.compile(net.to("cuda", BF16, **layout)), rand(*shape).to(**layout).requires_grad_())

    return {
        "resnet": lambda: run(
            nn.Sequential(
                nn.Conv2d(3, 256, 7, 2, 3),
                nn.BatchNorm2d(256),
                nn.ReLU(),
                nn.MaxPool2d(3, 2, 1),
                Bottleneck(256, 64),
                nn.AdaptiveAvgPool2d(1),
            ),
            32,
            3,
            224,
            224,
            memory_format=torch.channels_last,
        ),
        "swin": lambda: run(
            timm.models.swin_transformer.SwinTransformerBlock(96, (56, 56), 3, shift_size=3), 64, 56, 56, 96
        ),
    }


def tuned(function: Callable[..., Any], *args: torch.Tensor) -> Step:
    """With the best of Inductor's own templates in the place of each library call."""
    config = torch._inductor.config
    config.max_autotune_gemm_backends = config.max_autotune_conv_backends = "TRITON"
    config.test_configs.max_mm_configs = 8
    return both_ways(torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False), *args)


@job("inductor")
def templates() -> Steps:
    return {
        "linear-gelu": lambda: tuned(
            lambda x, w, b: F.gelu(F.linear(x, w, b)), rand(8192, 1024), rand(4096, 1024, scale=0.03), rand(4096)
        ),
        "decode-mm": lambda: tuned(lambda x, w: F.silu(F.linear(x, w)), rand(16, 4096), rand(14336, 4096, scale=0.02)),
        "bmm": lambda: tuned(lambda a, b: torch.bmm(a, b) * 0.5, rand(96, 512, 64), rand(96, 64, 512)),
        "conv": lambda: tuned(
            lambda x, w: F.conv2d(x, w, padding=1).relu(), rand(32, 128, 56, 56), rand(128, 128, 3, 3, scale=0.03)
        ),
        "strided-conv": lambda: tuned(
            lambda x, w: F.conv2d(x, w, stride=2, padding=1), rand(32, 256, 28, 28), rand(512, 256, 3, 3, scale=0.03)
        ),
    }


@job("inductor", set_aside=True)
def other_templates() -> Steps:
    def scaled(a: torch.Tensor, b: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        return torch._scaled_mm(a, b.T, rows, columns, out_dtype=BF16)

    return {
        "ragged-mm": lambda: tuned(lambda a, b: (a @ b).relu(), rand(5000, 1000), rand(1000, 3000, scale=0.03)),
        "fp8-mm": lambda: tuned(
            scaled,
            rand(4096, 4096, dtype=FP8),
            rand(2048, 4096, dtype=FP8),
            rand(4096, 1, dtype=FP32),
            rand(1, 2048, dtype=FP32),
        ),
        "int8-weights": lambda: tuned(
            lambda x, w, s: (x @ w.to(BF16)) * s, rand(32, 4096), (ids(99, 4096, 8192) - 49).char(), rand(8192)
        ),
        "wide-conv": lambda: tuned(
            lambda x, w: F.conv2d(x, w, padding=2), rand(64, 96, 40, 40), rand(192, 96, 5, 5, scale=0.02)
        ),
    }
