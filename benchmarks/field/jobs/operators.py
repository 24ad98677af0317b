"""Single operators under `torch.compile`, forward and backward."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from jobs.common import FP32, Step, Steps, both_ways, ids, job, leaf, rand


def compiled(function: Callable[..., Any], *args: torch.Tensor) -> Step:
    return both_ways(torch.compile(function, dynamic=False), *args)


@job("inductor")
def long_rows() -> Steps:
    return {
        "softmax-32000": lambda: compiled(lambda x: x.softmax(-1), leaf(2048, 32000)),
        "softmax-65536": lambda: compiled(lambda x: x.softmax(-1), leaf(512, 65536, dtype=FP32)),
        "softmax-128000": lambda: compiled(lambda x: x.softmax(-1), leaf(1024, 128000)),
        "log-softmax-100277": lambda: compiled(lambda x: x.log_softmax(-1), leaf(1024, 100277)),
        "cross-entropy-50257": lambda: compiled(
            lambda x, y: F.cross_entropy(x, y), leaf(2048, 50257), ids(50257, 2048)
        ),
        "cross-entropy-128000": lambda: compiled(
            lambda x, y: F.cross_entropy(x.float(), y), leaf(1024, 128000), ids(128000, 1024)
        ),
    }


@job("inductor")
def reshaping() -> Steps:
    return {
        "pad": lambda: compiled(lambda x: F.pad(x, (1, 1, 1, 1)).relu(), leaf(32, 64, 112, 112)),
        "bilinear": lambda: compiled(
            lambda x: F.interpolate(x, scale_factor=2.0, mode="bilinear"), rand(16, 128, 64, 64)
        ),
        "max-pool": lambda: compiled(lambda x: F.max_pool2d(x, 2), leaf(32, 64, 112, 112)),
        "permute": lambda: compiled(lambda x: x.permute(0, 2, 3, 1).contiguous().tanh(), leaf(64, 96, 56, 56)),
        "cat": lambda: compiled(lambda x, y: torch.cat([x.sigmoid(), y * 2], -1), leaf(16384, 768), leaf(16384, 256)),
        "short-softmax": lambda: compiled(lambda x: (x * 0.125).softmax(-1), leaf(64, 12, 197, 197)),
    }


@job("inductor", set_aside=True)
def other_operators() -> Steps:
    return {
        "pixel-shuffle": lambda: compiled(lambda x: F.mish(F.pixel_shuffle(x, 2)), leaf(16, 256, 64, 64)),
        "reflect-pad": lambda: compiled(lambda x: F.pad(x, (3, 3, 3, 3), "reflect"), leaf(16, 64, 128, 128)),
        "avg-pool": lambda: compiled(lambda x: F.avg_pool2d(x, 3, 1, 1), leaf(64, 192, 35, 35)),
        "instance-norm": lambda: compiled(lambda x: F.leaky_relu(F.instance_norm(x)), leaf(16, 64, 128, 128)),
        "glu": lambda: compiled(lambda x: F.glu(x).cumsum(-1), leaf(8192, 2048)),
        "normalize": lambda: compiled(lambda x: F.normalize(x, dim=-1), leaf(262144, 96)),
    }
