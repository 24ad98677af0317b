"""What lies between the products and convolutions of well-known models, at those models' widths.

A `leaf` among the arguments makes it a training step. Every third graph is set aside. None has dropout, as no two
compilers draw the same numbers.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from cases.common import BF16, Work, case, ids, leaf, rand, rms_norm, rotate

graph, graph_aside = case("graph"), case("graph", set_aside=True)


# Norms.


@graph
def llama_rms_norm() -> Work:
    return Work(rms_norm, [rand(1, 512, 4096, dtype=BF16), rand(4096, dtype=BF16)])


@graph
def gpt2_add_layer_norm() -> Work:
    def function(x: Tensor, skip: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        total = x + skip
        return total, F.layer_norm(total, [768], weight, bias)

    return Work(function, [leaf(2, 512, 768), leaf(2, 512, 768), leaf(768), leaf(768)])


@graph_aside
def qwen_head_norm() -> Work:
    return Work(rms_norm, [leaf(1, 512, 16, 128), leaf(128)])


@graph
def bert_embeddings() -> Work:
    def function(tokens: Tensor, words: Tensor, places: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(F.embedding(tokens, words) + places, [768], weight, bias, 1e-12)

    return Work(function, [ids(8192, 8, 128), rand(8192, 768), rand(128, 768), rand(768), rand(768)])


@graph
def unet_group_norm() -> Work:
    return Work(lambda x, w, b: F.silu(F.group_norm(x, 32, w, b)), [leaf(2, 320, 64, 64), leaf(320), leaf(320)])


@graph_aside
def convnext_channel_norm() -> Work:
    def function(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.layer_norm(x.permute(0, 2, 3, 1), [96], weight, bias, 1e-6)

    return Work(function, [leaf(4, 96, 56, 56), leaf(96), leaf(96)])


@graph
def resnet_batch_norm() -> Work:
    def function(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return F.batch_norm(x, None, None, weight, bias, training=True).relu()

    return Work(function, [leaf(8, 64, 56, 56, channels_last=True), leaf(64), leaf(64)])


@graph
def resnet_block_end() -> Work:
    def function(x: Tensor, skip: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (F.batch_norm(x, mean, variance, weight, bias) + skip).relu()

    images = [rand(4, 512, 28, 28, channels_last=True) for _ in range(2)]
    return Work(function, [*images, rand(512), rand(512).exp(), rand(512), rand(512)])


@graph_aside
def cyclegan_instance_norm() -> Work:
    return Work(lambda x: F.leaky_relu(F.instance_norm(x), 0.2), [leaf(1, 128, 128, 128)])


# Activations and gates.


@graph
def gpt2_gelu() -> Work:
    return Work(lambda x, bias: F.gelu(x + bias, approximate="tanh"), [leaf(512, 3072), leaf(3072)])


@graph
def llama_swiglu() -> Work:
    return Work(lambda gate, up: F.silu(gate) * up, [leaf(256, 5632, dtype=BF16), leaf(256, 5632, dtype=BF16)])


@graph_aside
def bert_gelu() -> Work:
    return Work(lambda x, bias: F.gelu(x + bias), [rand(8, 128, 3072), rand(3072)])


@graph
def mobilenet_excite() -> Work:
    def function(x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        active = F.hardswish(x)
        return active.mean((2, 3)), active * F.hardsigmoid(scale)

    return Work(function, [rand(8, 672, 14, 14), rand(8, 672, 1, 1)])


@graph
def lstm_cell() -> Work:
    def function(inputs: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        enter, forget, new, leave = (inputs + hidden).chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * cell.tanh(), cell

    return Work(function, [leaf(64, 4096), leaf(64, 4096), leaf(64, 1024)])


@graph_aside
def conformer_glu() -> Work:
    return Work(lambda x: F.glu(x, 1), [leaf(4, 1024, 500)])


# Softmaxes.


@graph
def gpt2_causal_softmax() -> Work:
    def function(scores: Tensor, is_seen: Tensor) -> Tensor:
        return torch.where(is_seen, scores / 8, -1e30).softmax(-1)

    return Work(function, [leaf(1, 12, 512, 512), torch.ones(512, 512, dtype=torch.bool).tril()])


@graph
def vit_softmax() -> Work:
    return Work(lambda scores: (scores * 0.125).softmax(-1), [rand(4, 12, 197, 197)])


@graph_aside
def swin_softmax() -> Work:
    return Work(lambda scores, bias: (scores + bias).softmax(-1), [leaf(128, 3, 49, 49), leaf(3, 49, 49)])


# Losses.


@graph
def gpt2_cross_entropy() -> Work:
    return Work(lambda logits, labels: F.cross_entropy(logits, labels), [leaf(64, 50257), ids(50257, 64)])


@graph
def distillation_loss() -> Work:
    def function(student: Tensor, teacher: Tensor) -> Tensor:
        return F.kl_div((student / 2).log_softmax(-1), (teacher / 2).softmax(-1), reduction="batchmean")

    return Work(function, [leaf(64, 30522), rand(64, 30522)])


@graph_aside
def retinanet_focal_loss() -> Work:
    def function(logits: Tensor, targets: Tensor) -> Tensor:
        chance = logits.sigmoid()
        missed = 1 - (chance * targets + (1 - chance) * (1 - targets))
        return (F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * missed**2).sum()

    return Work(function, [leaf(16384, 80), (rand(16384, 80) > 2).float()])


# Attention's rearrangements.


@graph
def llama_rotary() -> Work:
    def function(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        return rotate(q.transpose(1, 2), cos, sin), rotate(k.transpose(1, 2), cos, sin)

    return Work(function, [leaf(1, 512, 32, 64), leaf(1, 512, 8, 64), rand(512, 64), rand(512, 64)])


@graph
def bert_split_heads() -> Work:
    def function(qkv: Tensor, bias: Tensor) -> list[Tensor]:
        q, k, v = (qkv + bias).view(8, 128, 3, 12, 64).permute(2, 0, 3, 1, 4)
        return [q.contiguous(), k.transpose(2, 3).contiguous(), v.contiguous()]

    return Work(function, [rand(8, 128, 2304), rand(2304)])


@graph
def gptj_rotary() -> Work:
    def function(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
        return x * cos.repeat_interleave(2, -1) + turned * sin.repeat_interleave(2, -1)

    return Work(function, [rand(2, 512, 16, 64), rand(512, 1, 32), rand(512, 1, 32)])


# Pools and resampling.


@graph
def resnet_max_pool() -> Work:
    return Work(lambda x: F.max_pool2d(x.relu(), 3, 2, 1), [leaf(2, 64, 112, 112, channels_last=True)])


@graph
def yolo_upsample_cat() -> Work:
    def function(coarse: Tensor, fine: Tensor) -> Tensor:
        return torch.cat([F.interpolate(F.silu(coarse), scale_factor=2.0), fine], 1)

    return Work(function, [rand(2, 256, 40, 40), rand(2, 128, 80, 80)])


@graph
def densenet_average_pool() -> Work:
    return Work(lambda x: F.avg_pool2d(x, 2), [leaf(4, 128, 56, 56)])


@graph
def deeplab_bilinear() -> Work:
    return Work(lambda x: F.interpolate(x, size=(260, 260), mode="bilinear"), [rand(1, 21, 65, 65)])


@graph
def swin_shifted_windows() -> Work:
    def function(x: Tensor) -> Tensor:
        return x.roll((-3, -3), (1, 2)).view(4, 8, 7, 8, 7, 96).transpose(2, 3).reshape(-1, 49, 96)

    return Work(function, [leaf(4, 56, 56, 96)])


@graph_aside
def srgan_pixel_shuffle() -> Work:
    return Work(lambda x, slope: F.prelu(F.pixel_shuffle(x, 2), slope), [rand(1, 256, 96, 96), rand(1)])


# Optimisers and the like.


@graph
def adamw() -> Work:
    def function(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> tuple[Tensor, ...]:
        mean.lerp_(gradient, 0.1)
        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        return weight.mul_(1 - 1e-5).addcdiv_(mean, square.sqrt() / 0.8 + 1e-8, value=-1e-3), mean, square

    return Work(function, [rand(768, 2304), rand(768, 2304), rand(768, 2304), rand(768, 2304).exp()])


@graph
def clip_gradients() -> Work:
    def function(*gradients: Tensor) -> list[Tensor]:
        norm = torch.stack([gradient.norm() for gradient in gradients]).norm()
        return [gradient * (1 / (norm + 1e-6)).clamp(max=1) for gradient in gradients]

    return Work(function, [rand(768, 2304), rand(2304), rand(768, 768), rand(768)])


@graph_aside
def sgd_momentum() -> Work:
    def function(weight: Tensor, gradient: Tensor, speed: Tensor) -> tuple[Tensor, Tensor]:
        speed.mul_(0.9).add_(gradient + 1e-4 * weight)
        return weight.sub_(0.01 * speed), speed

    return Work(function, [rand(512, 512, 3, 3) for _ in range(3)])


@graph
def sentence_pooling() -> Work:
    def function(states: Tensor, is_token: Tensor) -> Tensor:
        mask = is_token.unsqueeze(-1).to(states.dtype)
        return F.normalize((states * mask).sum(1) / mask.sum(1).clamp(min=1e-9), dim=1)

    return Work(function, [rand(32, 128, 384), ids(2, 32, 128)])


@graph
def llama_decoding_norm() -> Work:
    """One token: nearly all of it is the call."""
    return Work(lambda x, skip, w: rms_norm(x + skip, w), [rand(1, 1, 2048), rand(1, 1, 2048), rand(2048)])


@graph_aside
def dit_modulation() -> Work:
    def function(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        return F.layer_norm(x, [1152], eps=1e-6) * (1 + scale) + shift

    return Work(function, [rand(4, 256, 1152, dtype=BF16), *rand(2, 4, 1, 1152, dtype=BF16)])


@graph_aside
def t5_position_bias() -> Work:
    def function(scores: Tensor, buckets: Tensor, table: Tensor) -> Tensor:
        return (scores + F.embedding(buckets, table).permute(2, 0, 1)).softmax(-1)

    return Work(function, [rand(2, 12, 256, 256), ids(32, 256, 256), rand(32, 12)])


@graph_aside
def convnext_response_norm() -> Work:
    def function(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        size = x.norm(dim=(1, 2), keepdim=True)
        return weight * (x * (size / (size.mean(-1, keepdim=True) + 1e-6))) + bias + x

    return Work(function, [leaf(2, 28, 28, 768), leaf(768), leaf(768)])


@graph_aside
def yolo_boxes() -> Work:
    def function(x: Tensor, grid: Tensor, anchors: Tensor) -> Tensor:
        place, size, scores = x.view(1, 3, 85, 80, 80).permute(0, 1, 3, 4, 2).sigmoid().split([2, 2, 81], 4)
        return torch.cat([(place * 2 + grid) * 8, (size * 2) ** 2 * anchors, scores], 4).view(1, -1, 85)

    return Work(function, [rand(1, 255, 80, 80), rand(1, 3, 80, 80, 2), rand(1, 3, 80, 80, 2)])
