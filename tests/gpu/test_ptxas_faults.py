"""Kernels that some releases of ptxas get wrong."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from support.gpu_running import compiled, launcher
from support.loop_builds import HALVES, integers, poisoned, product
from support.loop_kernels import ttir

from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.ptxas_faults import has_dropped_wgmmas, safe_ptx


@triton.jit
def short_product(a, b, c):
    m, n, k = tl.arange(0, 128), tl.arange(0, 32), tl.arange(0, 16)
    total = tl.dot(tl.load(a + m[:, None] * 16 + k[None, :]), tl.load(b + k[:, None] * 32 + n[None, :]))
    tl.store(c + m[:, None] * 32 + n[None, :], total.to(tl.float16))


@pytest.mark.parametrize("is_alone", [False, True])
def test_every_wgmma_is_in_the_cubin(is_alone, monkeypatch):
    if is_alone:
        monkeypatch.setenv("TT_PTXAS", toolkit.ptxas_path())
    asm = compiled(ttir(short_product, HALVES)).asm
    assert asm["ptx"].count("wgmma.mma_async") == 2
    assert not has_dropped_wgmmas(asm["ptx"], asm["cubin"], (13, 5))
    assert has_dropped_wgmmas(asm["ptx"] * 8, asm["cubin"], (13, 5))


@pytest.mark.gpu
def test_both_halves_of_a_short_product():
    a, b, c = integers(128, 16), integers(16, 32), poisoned(128, 32)
    launcher(ttir(short_product, HALVES), "cuda")((1,), [a, b, c])
    np.testing.assert_array_equal(c, product(a, b))


@triton.jit
def triangle_both_ways(a, b, c):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    x, y = tl.load(a + tile), tl.load(b + tile)
    lower = tl.where(i[:, None] > i[None, :], tl.dot(x, y), 0).to(tl.float16)  # One of its registers is always zero.
    first = tl.dot(lower, y)
    tl.store(c + tile, (tl.dot(tl.trans(lower), x, tl.load(c + tile).to(tl.float32)) + 2 * first).to(tl.float16))


def test_a_store_shares_no_constant_with_a_wgmma():
    ptx = safe_ptx(compiled(ttir(triangle_both_ways, HALVES)).asm["ptx"], (13, 5))
    zeros = set(re.findall(r"mov.b32\s+(%r\d+), 0;", ptx))
    operands = re.findall(r"wgmma.mma_async[^}]*\}, \{([^}]*)\}", ptx)
    with_zero = [words for words in operands if zeros & set(words.split(", "))]
    assert with_zero and "hidden_" in ptx
    assert not set(with_zero) & set(re.findall(r"stmatrix[^{]*\{([^}]*)\}", ptx))


@pytest.mark.gpu
def test_a_triangle_that_is_also_transposed():
    a, b = np.random.default_rng(0).integers(-1, 2, (2, 64, 64)).astype(np.float16)
    c, lower = np.ones((64, 64), np.float16), np.tril(product(a, b), -1)
    launcher(ttir(triangle_both_ways, HALVES), "cuda")((1,), [a, b, c])
    np.testing.assert_array_equal(c, 1 + 2 * lower.astype(float) @ b + lower.T.astype(float) @ a)
