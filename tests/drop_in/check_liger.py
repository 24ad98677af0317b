"""Operators of Liger Kernel (`pip install liger-kernel`)."""

import torch
import torch.nn.functional as F
from comparison import compare, random
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.dyt import LigerDyTFunction
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.geglu import LigerGELUMulFunction
from liger_kernel.ops.group_norm import LigerGroupNormFunction
from liger_kernel.ops.kl_div import LigerKLDivLossFunction
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

ROWS, COLUMNS = 37, 200


def matrix():
    return random(ROWS, COLUMNS)


def vector():
    return random(COLUMNS)


def test_rms_norm():
    compare(
        lambda x, w: LigerRMSNormFunction.apply(x, w, 1e-6),
        lambda x, w: F.rms_norm(x, (COLUMNS,), w, 1e-6),
        *(matrix(), vector()),
    )


def test_layer_norm():
    compare(
        lambda x, w, b: LigerLayerNormFunction.apply(x, w, b, 1e-5),
        lambda x, w, b: F.layer_norm(x, (COLUMNS,), w, b),
        *(matrix(), vector(), vector()),
    )


def test_group_norm():
    compare(
        lambda x, w, b: LigerGroupNormFunction.apply(x, w, b, 6, 2, 1e-5),
        lambda x, w, b: F.group_norm(x, 2, w, b),
        *(random(3, 6, 50), random(6), random(6)),
    )


def test_dynamic_tanh():
    compare(LigerDyTFunction.apply, lambda x, a, w, b: (a * x).tanh() * w + b, matrix(), random(1), vector(), vector())


def test_swiglu():
    compare(LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, matrix(), matrix())


def test_geglu():
    compare(LigerGELUMulFunction.apply, lambda a, b: F.gelu(a, approximate="tanh") * b, matrix(), matrix())


def test_softmax():
    compare(LigerSoftmaxFunction.apply, lambda x: x.softmax(-1), matrix())


def test_rope():
    angles = random(1, 9, 8).repeat(1, 1, 2)

    def rotated(x):
        return x * angles.cos() + torch.cat([-x[..., 8:], x[..., :8]], -1) * angles.sin()

    compare(
        lambda q, k: torch.cat(LigerRopeFunction.apply(q, k, angles.cos(), angles.sin()), 1),
        lambda q, k: rotated(torch.cat([q, k], 1)),
        *(random(2, 4, 9, 16), random(2, 2, 9, 16)),
    )


def test_cross_entropy():
    labels = torch.randint(COLUMNS, (ROWS,), device="cuda")
    compare(
        lambda x: LigerCrossEntropyFunction.apply(x, labels, None)[0], lambda x: F.cross_entropy(x, labels), matrix()
    )


def test_fused_linear_cross_entropy():
    labels = torch.randint(COLUMNS, (ROWS,), device="cuda")
    compare(
        lambda x, w: LigerFusedLinearCrossEntropyFunction.apply(x, w, labels)[0],
        lambda x, w: F.cross_entropy(x @ w.T, labels),
        *(random(ROWS, 64), random(COLUMNS, 64, scale=0.1)),
    )


def test_kl_divergence():
    target = matrix().softmax(-1)
    compare(
        lambda x: LigerKLDivLossFunction.apply(x.log_softmax(-1), target),
        lambda x: F.kl_div(x.log_softmax(-1), target.double(), reduction="batchmean"),
        matrix(),
    )
