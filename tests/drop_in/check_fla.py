"""Operators of flash-linear-attention (`pip install fla-core`). A sequence has one whole chunk and a part of one."""

import torch
import torch.nn.functional as F
from comparison import compare, random
from fla import ops
from fla.modules import activations, convolution, fused_cross_entropy, fused_norm_gate, layernorm, rotary

LENGTH, HEADS, WIDTH = 80, 2, 32


def heads(length=LENGTH):
    return random(1, length, HEADS, WIDTH, dtype=torch.float16)


def unit_heads():
    return F.normalize(heads().float(), dim=-1).half()


def log_decay(*shape):
    return -random(1, *shape).abs() / 8


def recurrence(q, k, v, decay=None, beta=None):
    """A state of keys by values decays, takes each pair, and is read by the query. `beta` makes it a delta rule."""
    state, outputs = q.new_zeros(1, HEADS, WIDTH, WIDTH), []
    for t in range(q.shape[1]):
        if decay is not None:
            state = state * decay[:, t].exp().reshape(1, HEADS, -1, 1)
        value = v[:, t]
        if beta is not None:
            value = beta[:, t, :, None] * (value - torch.einsum("bhk,bhkv->bhv", k[:, t], state))
        state = state + k[:, t, :, :, None] * value[:, :, None]
        outputs.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state) / WIDTH**0.5)
    return torch.stack(outputs, 1)


def output_of(operator):
    return lambda *inputs: operator(*inputs)[0]


def test_gated_linear_attention():
    compare(output_of(ops.chunk_gla), recurrence, heads(), heads(), heads(), log_decay(LENGTH, HEADS, WIDTH))


def test_recurrent_gated_linear_attention():
    compare(output_of(ops.fused_recurrent_gla), recurrence, heads(9), heads(9), heads(9), log_decay(9, HEADS, WIDTH))


def test_retention():
    decay = (1 - 2.0 ** (-5 - torch.arange(HEADS, device="cuda"))).log().expand(1, LENGTH, HEADS)
    compare(output_of(ops.chunk_retention), lambda *qkv: recurrence(*qkv, decay), heads(), heads(), heads())


def test_gated_delta_rule():
    beta = random(1, LENGTH, HEADS, dtype=torch.float16).sigmoid()
    inputs = heads(), unit_heads(), heads(), log_decay(LENGTH, HEADS), beta
    compare(output_of(ops.chunk_gated_delta_rule), recurrence, *inputs)


def test_softmax_attention():
    def formula(*qkv):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in qkv), is_causal=True).transpose(1, 2)

    compare(ops.parallel_attn, formula, heads(), heads(), heads())


def test_causal_convolution():
    def formula(x, weight, bias):
        return F.silu(F.conv1d(F.pad(x.mT, (3, 0)), weight[:, None], bias, groups=48)).mT

    compare(
        lambda *inputs: convolution.causal_conv1d(*inputs, activation="silu")[0],
        formula,
        *(random(2, LENGTH, 48), random(48, 4), random(48)),
    )


def test_rotary_embedding():
    angles = random(LENGTH, WIDTH // 2)
    cos, sin = angles.cos(), angles.sin()

    def formula(x):
        low, high = x.chunk(2, -1)
        return torch.cat([low * cos[:, None] - high * sin[:, None], low * sin[:, None] + high * cos[:, None]], -1)

    compare(lambda x: rotary.rotary_embedding(x, cos, sin), formula, heads().float())


def test_layer_norm():
    compare(layernorm.layer_norm, lambda x, w, b: F.layer_norm(x, (72,), w, b), random(21, 72), random(72), random(72))


def test_gated_rms_norm():
    compare(
        lambda x, gate, w: fused_norm_gate.rms_norm_gated(x, gate, w, None),
        lambda x, gate, w: F.rms_norm(x, (72,), w, 1e-6) * F.silu(gate),
        *(random(21, 72), random(21, 72), random(72)),
    )


def test_swiglu():
    compare(activations.swiglu, lambda a, b: F.silu(a) * b, random(21, 72), random(21, 72))


def test_cross_entropy():
    labels = torch.randint(300, (21,), device="cuda")
    compare(
        lambda x: fused_cross_entropy.cross_entropy_loss(x, labels)[0],
        lambda x: F.cross_entropy(x, labels, reduction="none"),
        random(21, 300),
    )
