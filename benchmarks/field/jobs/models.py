"""Further models under `torch.compile`: one or two layers of each, forward and backward."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from jobs.common import BF16, Step, Steps, both_ways, job, rand
from jobs.inductor import train


def compiled(net: nn.Module, *shape: int, channels_last: bool = False) -> Step:
    layout: dict[str, Any] = {"memory_format": torch.channels_last} if channels_last else {}
    return both_ways(torch.compile(net.to("cuda", BF16, **layout)), rand(*shape).to(**layout).requires_grad_())


class UNetLevel(nn.Module):
    """Down, up, and the skip connection around both."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.AvgPool2d(2), nn.Conv2d(width, width, 3, 1, 1))
        self.out = nn.Sequential(nn.GroupNorm(32, 2 * width), nn.SiLU(), nn.Conv2d(2 * width, width, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.out(torch.cat([x, F.interpolate(self.down(x), scale_factor=2.0)], 1))


@job("inductor")
def bert() -> Steps:
    from transformers import BertConfig, BertForMaskedLM

    config = BertConfig(num_hidden_layers=1, attn_implementation="eager")
    return {"bert": lambda: train(BertForMaskedLM(config), 16, 512)}


@job("inductor")
def convnets() -> Steps:
    import timm

    return {
        "convnext": lambda: compiled(timm.models.convnext.ConvNeXtBlock(128), 32, 128, 56, 56, channels_last=True),
        "unet": lambda: compiled(UNetLevel(128), 16, 128, 64, 64),
    }


@job("inductor")
def mobile() -> Steps:
    from timm.models._efficientnet_blocks import InvertedResidual, SqueezeExcite

    def block() -> nn.Module:
        return InvertedResidual(40, 40, 5, exp_ratio=6, act_layer=nn.SiLU, se_layer=SqueezeExcite)

    return {"efficientnet": lambda: compiled(block(), 128, 40, 28, 28)}


@job("inductor")
def gemma() -> Steps:
    from transformers import Gemma2Config, Gemma2ForCausalLM

    sizes = {"vocab_size": 64000, "hidden_size": 1152, "intermediate_size": 6912, "head_dim": 128}
    config = Gemma2Config(num_hidden_layers=1, use_cache=False, attn_implementation="eager", **sizes)
    return {"gemma2": lambda: train(Gemma2ForCausalLM(config), 4, 1024)}


@job("inductor", set_aside=True)
def t5() -> Steps:
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(num_layers=1, feed_forward_proj="gated-gelu", use_cache=False, decoder_start_token_id=0)
    return {"t5": lambda: train(T5ForConditionalGeneration(config), 16, 512)}


@job("inductor", set_aside=True)
def transformers_for_images() -> Steps:
    import timm

    vit = {"depth": 1, "embed_dim": 768, "num_heads": 12, "init_values": 0.1, "qk_norm": True}
    return {
        "vit": lambda: compiled(timm.models.VisionTransformer(**vit), 64, 3, 224, 224),
        "mixer": lambda: compiled(timm.models.mlp_mixer.MixerBlock(512, 196), 64, 196, 512),
    }


@job("inductor")
def other_convnets() -> Steps:
    from timm.models import regnet
    from torchvision.models.densenet import _DenseBlock
    from torchvision.models.shufflenetv2 import InvertedResidual

    return {
        "regnet": lambda: compiled(regnet.Bottleneck(104, 208, 2, group_size=8), 64, 104, 56, 56, channels_last=True),
        "densenet": lambda: compiled(_DenseBlock(2, 128, 4, 32, 0.0), 64, 128, 28, 28),
        "shufflenet": lambda: compiled(InvertedResidual(116, 116, 1), 128, 116, 28, 28, channels_last=True),
    }


@job("inductor")
def qwen() -> Steps:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    sizes = {"vocab_size": 48000, "hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16}
    config = Qwen3Config(num_hidden_layers=1, num_key_value_heads=8, use_cache=False, **sizes)
    return {"qwen3": lambda: train(Qwen3ForCausalLM(config), 8, 1024)}


@job("inductor", set_aside=True)
def small_convnets() -> Steps:
    from timm.models import ghostnet, repvit

    return {
        "repvit": lambda: compiled(repvit.RepVitMlp(80, 160, nn.GELU), 64, 80, 28, 28, channels_last=True),
        "ghostnet": lambda: compiled(ghostnet.GhostBottleneck(24, 72, 24), 64, 24, 56, 56),
    }
