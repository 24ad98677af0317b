"""Operators of Liger Kernel and flash-linear-attention, as they are for a GPU, each with its meaning in PyTorch.

The `naive` references are the library's own, and compute in f32 whatever they are given.
"""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name

import torch
import torch.nn.functional as F
from torch import Tensor

from cases.common import Function, Work, case, ids, leaf, rand, rms_norm, rotate

operator, operator_aside = case("operator"), case("operator", set_aside=True)


def imported(name: str, **keywords: object) -> Callable[[], Function]:
    return lambda: partial(resolve_name(name), **keywords)


def liger(name: str, **keywords: object) -> Callable[[], Function]:
    return imported(f"liger_kernel.transformers.functional:liger_{name}", **keywords)


def without_state(name: str) -> Function:
    return lambda *args: resolve_name(name)(*args)[0]


@operator
def liger_rms_norm() -> Work:
    return Work(rms_norm, [leaf(512, 2048), leaf(2048)], liger("rms_norm", eps=1e-6, in_place=False))


@operator
def liger_layer_norm() -> Work:
    args = [leaf(1024, 768), leaf(768), leaf(768)]
    return Work(lambda x, w, b: F.layer_norm(x, [768], w, b), args, liger("layer_norm", eps=1e-5))


@operator_aside
def liger_geglu() -> Work:
    return Work(lambda a, b: F.gelu(a, approximate="tanh") * b, [rand(256, 6912), rand(256, 6912)], liger("geglu"))


@operator
def liger_swiglu() -> Work:
    return Work(lambda a, b: F.silu(a) * b, [rand(256, 5632), rand(256, 5632)], liger("swiglu"))


@operator
def liger_cross_entropy() -> Work:
    return Work(F.cross_entropy, [rand(128, 32000), ids(32000, 128)], liger("cross_entropy"))


@operator_aside
def liger_softmax() -> Work:
    return Work(lambda x: x.softmax(-1), [leaf(1024, 1024)], liger("softmax"))


@operator
def fla_rotary() -> Work:
    def function(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return rotate(x, *(torch.cat([half, half], -1)[:, None] for half in (cos, sin)))

    args = [leaf(1, 512, 16, 128), rand(512, 64), rand(512, 64)]
    return Work(function, args, imported("fla.modules.rotary:rotary_embedding"))


@operator
def fla_gated_norm() -> Work:
    library = imported("fla.modules.fused_norm_gate:rms_norm_gated", bias=None)
    return Work(lambda x, g, w: rms_norm(x, w) * F.silu(g), [leaf(8192, 128), leaf(8192, 128), leaf(128)], library)


@operator_aside
def fla_recurrent_gla() -> Work:
    args = [*rand(3, 1, 256, 8, 64), -rand(1, 256, 8, 64).abs() / 16]
    reference = without_state("fla.ops.gla.naive:naive_recurrent_gla")
    return Work(reference, args, lambda: without_state("fla.ops.gla:fused_recurrent_gla"))


@operator
def fla_chunk_simple_gla() -> Work:
    args = [*rand(3, 1, 512, 8, 64), -rand(1, 512, 8).abs() / 16]
    reference = without_state("fla.ops.simple_gla.naive:naive_chunk_simple_gla")
    return Work(reference, args, lambda: without_state("fla.ops.simple_gla:chunk_simple_gla"))


@operator
def fla_swiglu() -> Work:
    args = [leaf(256, 5632), leaf(256, 5632)]
    return Work(lambda a, b: F.silu(a) * b, args, imported("fla.modules.activations:swiglu"))


@operator_aside
def fla_l2_norm() -> Work:
    def function(x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) + 1e-6)

    return Work(function, [leaf(8192, 128)], imported("fla.modules.l2norm:l2norm"))
