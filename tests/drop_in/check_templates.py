"""On the device `cpu`, `torch.compile` makes products and convolutions into kernels. Whole numbers keep them exact."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch._inductor.utils import run_and_get_code
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close

MAY_LAUNCH_NOTHING = True  # Inductor's launches take a short way on this device.


def whole(*shape, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(dtype)


def check(function, *args, **options):
    """Returns Inductor's code."""
    torch.compiler.reset()
    results, code = run_and_get_code(torch.compile(function, **options), *args)
    assert_close(results, function(*args), rtol=0, atol=0)
    return "".join(code)


def test_products_with_their_epilogues():
    def layers(x, w, bias, p, q):
        return torch.addmm(bias, x, w.T, alpha=2, beta=3).relu(), p.mT @ q

    batches = whole(2, 64, 3, dtype=torch.bfloat16), whole(2, 64, 40, dtype=torch.bfloat16)
    code = check(layers, whole(150, 72), whole(50, 72), whole(50), *batches, dynamic=True)
    assert "extern_kernels." not in code and code.count("@triton.jit") == 2


def test_the_gradient_of_tied_embeddings():
    def gradient(rows, tokens, of_logits, states):
        return torch.ops.aten.embedding_dense_backward(rows, tokens, 256, 3, False) + of_logits.T @ states

    code = check(gradient, whole(80, 64), torch.arange(80) % 7, whole(80, 256), whole(80, 64))
    assert code.count("empty_strided_cpu((256, 64)") == 1 and "program_id(0).to(INDEX_DTYPE) * COLUMNS" in code


def test_a_table_of_sines_is_computed_once():
    def rotate(x, angles):
        return x * angles.sin()

    torch.compiler.reset()
    args = whole(4, 8, 32), whole(8, 32)
    result, (code,) = run_and_get_code(torch.compile(rotate), *args)
    assert_close(result, rotate(*args))
    assert "empty_strided_cpu((8, 32)" in code


@pytest.mark.parametrize("dynamic", [False, True])
def test_tiles_in_planes(dynamic):
    def windows(x):
        return x.roll((-3, -3), (1, 2)).unflatten(2, (-1, 7)).unflatten(1, (-1, 7)).transpose(2, 3).contiguous()

    assert "ZBLOCK" in check(windows, whole(3, 21, 35, 24), dynamic=dynamic)


def test_what_stays_with_the_library():
    def products(a, b, c):
        return a @ b, torch.addmm(c, a, a.T, beta=0)

    assert "@triton.jit" not in check(products, whole(40, 64), whole(64, 8), torch.full((40,), torch.nan))
    code = check(torch.mm, whole(40, 64), whole(64, 64), options={"max_autotune_gemm_backends": "ATEN"})
    assert "extern_kernels.mm" in code


def test_a_search_leaves_out_inductors_cpp(monkeypatch):
    monkeypatch.setattr("torch._inductor.codegen.cpp_bmm_template.CppBmmTemplate.add_choices", None)
    options = {"max_autotune_gemm": True, "max_autotune_gemm_backends": "ATEN,CPP"}
    assert "extern_kernels.bmm" in check(torch.bmm, whole(2, 32, 32), whole(2, 32, 32), options=options)


def test_a_strided_convolution():
    test_a_convolution_and_its_gradients((3, 2), (2, 3), (1, 0))


@pytest.mark.parametrize(("taps", "stride", "padding"), [(1, 1, 0), (3, 1, 1), (1, 2, 0)], ids=str)
def test_a_convolution_and_its_gradients(taps, stride, padding):
    def both_ways(x, weight, bias, gradient):
        how = [(pair, pair) if isinstance(pair, int) else pair for pair in (stride, padding, 1)]
        gradients = torch.ops.aten.convolution_backward(gradient, x, weight, [96], *how, False, [0, 0], 1, [True] * 3)
        return F.conv2d(x, weight, bias, stride, padding).relu(), *gradients

    x, weight = whole(3, 32, 23, 19), whole(96, 32, *((taps, taps) if isinstance(taps, int) else taps))
    args = x, weight, whole(96), whole(*F.conv2d(x, weight, None, stride, padding).shape)
    if taps == 3:
        check(both_ways, *args)  # By default, the library has a part.
    code = check(both_ways, *args, options={"max_autotune_conv_backends": "TRITON"})
    assert "extern_kernels." not in code and "= torch.ops.aten.convolution_backward.default(" not in code


@pytest.mark.parametrize("how", ["causal", "masked"])
def test_attention_and_its_gradients(how):
    def attend(q, k, v, mask):
        return 2 * F.scaled_dot_product_attention(q, k, v, mask, is_causal=how == "causal", enable_gqa=True)

    def with_gradients(function):
        result = function(q, k, v, mask)
        return result, torch.autograd.grad(result, (q, k, v), gradient)

    q, k, v = (torch.randn(2, heads, length, 32).requires_grad_() for heads, length in ((4, 150), (2, 600), (2, 600)))
    gradient, mask = torch.randn(q.shape), None
    if how == "masked":  # With whole tiles and whole rows that see nothing.
        mask = torch.randn(150, 600).masked_fill(torch.ones(150, 600).triu(-5).bool(), -torch.inf)
    torch.compiler.reset()
    compiled = torch.compile(attend, dynamic=how == "causal")
    results, code = run_and_get_code(with_gradients, compiled)
    assert_close(results, with_gradients(attend), rtol=1e-5, atol=2e-5)
    assert len(code) == 2 and "= torch.ops.aten._scaled_dot" not in "".join(code)

    # What is not finite spreads from hidden tiles as it does in ATen.
    values = (torch.nan, torch.inf) if how == "masked" else (torch.nan,)
    for tensor, row, value in product((q, k, v, gradient), (3, 140, -1), values):
        tensor.data[0, 0, row, 5] = value
        assert_close(with_gradients(compiled), with_gradients(attend), rtol=1e-5, atol=2e-5, equal_nan=True)
        tensor.data[0, 0, row, 5] = 1


@pytest.mark.parametrize(("queries", "block", "width"), [(160, 128, 32), (3, 128, 24), (40, (32, 20), 16)], ids=str)
def test_flex_attention_on_host_tensors(queries, block, width):
    q, k, v = (torch.randn(1, 2, length, width) for length in (queries, 160, 160))
    mask = create_block_mask(lambda batch, head, i, j: i >= j, None, None, queries, 160, "cpu", block)
    torch.compiler.reset()
    result, (code,) = run_and_get_code(torch.compile(flex_attention), q, k, v, block_mask=mask)
    assert_close(result, F.scaled_dot_product_attention(q, k, v, is_causal=True))
    assert "triton_tem_fused" in code
