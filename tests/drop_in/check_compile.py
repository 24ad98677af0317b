"""`torch.compile`, against PyTorch's eager mode."""

import copy

import pytest
import torch
import torch.nn.functional as F
from comparison import compare, random
from small_kernels import blocks_of, copy_tile, scale, scale_kernel
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close
from triton.tools.tensor_descriptor import TensorDescriptor


@pytest.fixture(autouse=True)
def through_inductor(launched, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.compiler.reset()
    yield
    assert any(name.startswith("triton_") for name in launched), "none of Inductor's kernels went through tt-opt"


def compare_training_steps(model, loss_of):
    def step(model):
        loss = loss_of(model)
        loss.backward()
        return loss, [parameter.grad for parameter in model.parameters()], list(model.buffers())

    model = model.cuda()
    assert_close(step(torch.compile(copy.deepcopy(model))), step(model), rtol=1e-3, atol=2e-5)


def compare_language_models(model):
    tokens = torch.randint(96, (2, 24), device="cuda")
    compare_training_steps(model, lambda model: model(input_ids=tokens, labels=tokens, use_cache=False).loss)


def test_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 72, "num_attention_heads": 4, "num_key_value_heads": 2}
    compare_language_models(LlamaForCausalLM(LlamaConfig(vocab_size=96, num_hidden_layers=2, **sizes)))


def test_gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    sizes = {"vocab_size": 96, "n_positions": 32, "n_embd": 32, "n_layer": 2, "n_head": 4}
    compare_language_models(GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).eval())


def test_a_convolutional_network():
    layers = [nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 12, 3), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, 5)]
    images, labels = torch.randn(4, 3, 12, 12, device="cuda"), torch.randint(5, (4,), device="cuda")
    compare_training_steps(nn.Sequential(*layers), lambda model: F.cross_entropy(model(images), labels))


@pytest.mark.parametrize("dynamic", [False, True])
def test_rows_strips_and_transposed_tiles(dynamic):
    """One of each kind of tile that Inductor's kernels get on a CPU, with sizes that fill none."""

    def function(x, bias):
        turned = torch.cat([-x[..., 20:], x[..., :20]], -1) * bias
        return F.layer_norm(turned, [40]), x.var((0, 1)), (x + 1).transpose(1, 2).contiguous(), (x * x).mean()

    compiled = torch.compile(function, dynamic=dynamic)
    for rows in (333, 333, 333, 333, 1000 if dynamic else 333):
        x, bias = random(3, rows, 40) + 5, random(40)
        assert_close(compiled(x, bias), function(x, bias))
    with torch.profiler.profile() as profile:  # On a CPU, those later calls took a shorter way, which it cannot see.
        compiled(x, bias)
    assert any(event.key.startswith("triton_") for event in profile.key_averages())


def test_more_rows_of_tiles_than_a_gpus_grid_has():
    """An odd number, which no grid of two layers fits. The row behind them must stay as it is."""
    rows = 65537
    x, memory = torch.ones(rows + 1, 9, 8, device="cuda"), torch.zeros(rows + 1, 8, device="cuda")
    torch.compile(lambda x, out: out.copy_(x.sum(1)))(x[:rows], memory[:rows])
    assert (memory[:rows] == 9).all() and not memory[rows].any()


def test_a_users_kernel(launched):
    @torch.compile(fullgraph=True)
    def function(x):
        return scale(x.sin() + torch.arange(x.shape[1], device="cuda"), 3.0).softmax(-1)

    x = torch.randn(5, 70, device="cuda")
    assert_close(function(x), ((x.sin() + torch.arange(70).cuda()) * 3).softmax(-1), rtol=1e-4, atol=1e-5)
    assert any(name.startswith("scale_kernel") for name in launched)


def test_a_triton_op_with_dynamic_shapes(launched):
    @torch.library.triton_op("drop_in::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        out = torch.empty(x.shape, device=x.device)
        torch.library.wrap_triton(scale_kernel)[blocks_of(x.numel())](x.contiguous(), out, 2.0, x.numel(), 64)
        return out

    doubled.register_autograd(lambda context, grad: doubled(grad))
    function = torch.compile(lambda x: doubled(x.cos()).sum(), fullgraph=True, dynamic=True)
    for size in (100, 37):
        x = torch.randn(size, device="cuda", requires_grad=True)
        function(x).backward()
        assert_close(x.grad, -2 * x.sin())
    assert any(name.startswith("scale_kernel") for name in launched)


def test_host_descriptors():
    @torch.compile(fullgraph=True)
    def function(x):
        out = torch.zeros_like(x)
        copy_tile[(1,)](TensorDescriptor.from_tensor(x + 1, [8, 32]), TensorDescriptor.from_tensor(out, [8, 32]))
        return out

    x = torch.randn(8, 64, device="cuda")
    assert_close(function(x), F.pad(x[:, :32] + 1, (0, 32)))


def test_cuda_graphs():
    function = torch.compile(lambda x: scale(x.relu(), 2.0).sum(-1), mode="reduce-overhead")
    for _ in range(4):
        x = torch.randn(6, 50, device="cuda")
        assert_close(function(x), 2 * x.relu().sum(-1))


def test_a_compiled_function_in_a_graph_of_the_programs_own():
    function, x = torch.compile(lambda x: (x * x).sum(-1)), torch.zeros(6, 50, device="cuda")
    function(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = function(x)
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [200] * 6


def test_autocast():
    layer, x = nn.Linear(16, 16).cuda(), torch.randn(8, 16, device="cuda")

    def function(x):
        with torch.autocast("cuda", torch.bfloat16):
            return layer(x).relu()

    assert_close(torch.compile(function, fullgraph=True)(x), function(x), rtol=2**-6, atol=2**-7)


def test_inductors_own_matmul(launched, monkeypatch):
    monkeypatch.setenv("TT_CHECKS", "no-promises")  # The template's `tl.max_contiguous` is false where rows wrap.
    a, b = (torch.randint(-4, 5, shape, device="cuda").half() for shape in ((40, 32), (32, 24)))
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 2}
    assert_close(torch.compile(lambda a, b: (a @ b).relu(), options=options)(a, b), (a @ b).relu())
    assert any(name.startswith("triton_tem_fused") for name in launched)


@pytest.mark.parametrize("queries", [160, 1], ids=["training", "decoding"])
def test_flex_attention(launched, queries):
    def is_seen(batch, head, i, j):
        return i + 160 - queries >= j

    def formula(q, k, v):
        i, j = torch.arange(queries, device="cuda")[:, None], torch.arange(160, device="cuda")
        return F.scaled_dot_product_attention(
            q, k, v, ((i - j) / 64).to(q.dtype).masked_fill(~is_seen(0, 0, i, j), -torch.inf)
        )

    mask, attend = create_block_mask(is_seen, None, None, queries, 160, device="cuda"), torch.compile(flex_attention)
    compare(
        lambda *qkv: attend(*qkv, lambda score, batch, head, i, j: score + (i - j) / 64, mask),
        formula,
        *(random(1, 2, length, 32, dtype=torch.float16) for length in (queries, 160, 160)),
    )
    assert sum(name.startswith("triton_tem_fused") for name in set(launched)) == 2


def test_compile_workers():
    from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers
    from torch._inductor.utils import fresh_cache

    x, counters = torch.randn(6, 50, device="cuda"), torch._dynamo.utils.counters
    with fresh_cache(), torch._inductor.config.patch(compile_threads=2):
        AsyncCompile.wakeup()
        AsyncCompile.wait_pool_ready()
        assert AsyncCompile.use_process_pool()
        before = counters["inductor"]["async_compile_cache_miss"]  # A first compilation replaces the inner counter.
        assert_close(torch.compile(lambda x: x.tanh().amax(0))(x), x.tanh().amax(0))
        assert counters["inductor"]["async_compile_cache_miss"] > before
    shutdown_compile_workers()
