"""Kernels that some releases of ptxas get wrong."""

import re
import subprocess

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


@triton.jit
def running_sums(a, b, c):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    x, y = tl.load(a + tile), tl.load(b + tile)
    first = tl.dot(x, y)
    before = tl.maximum(first, 0).to(tl.float16)
    tl.store(c + tile, before)
    after = tl.maximum(tl.dot(y, x, first), 0).to(tl.float16)
    tl.store(c + 4096 + tile, after)


STEP = """
    wgmma.fence.sync.aligned;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {{%r0, %r1, %r2, %r3}}, %rd{n}, %rd{n}, {adds}, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0;
    max.f32 %r4, %r0, 0f00000000;
    st.global.b32 [%rd0+{offset}], %r4;"""
CHAIN = """.version 8.4
.target sm_90a
.address_size 64
.visible .entry chain(.param .u64 out)
{{
    .reg .b32 %r<5>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd0, [out];
    ld.global.v2.u64 {{%rd1, %rd2}}, [%rd0+16];
    ld.global.u64 %rd3, [%rd0+32];{steps}
    ret;
}}
"""


def test_ptxas_tells_a_sum_from_those_before(tmp_path):
    """If it does not, it has no use for the later dots, and leaves them out."""
    ptx = CHAIN.format(steps="".join(STEP.format(n=n + 1, adds=min(n, 1), offset=4 * n) for n in range(3)))

    def drops_dots(text):
        (source := tmp_path / "chain.ptx").write_text(text)
        subprocess.run([toolkit.ptxas_path(), "--gpu-name=sm_90a", source, "-o", tmp_path / "cubin"], check=True)
        return has_dropped_wgmmas(ptx, (tmp_path / "cubin").read_bytes(), (13, 5))

    assert drops_dots(ptx)
    assert not drops_dots(safe_ptx(ptx, (13, 5)))


@pytest.mark.parametrize("device", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_sum_before_and_after_a_second_dot(device):
    a, b, c = integers(64, 64), integers(64, 64, seed=1), poisoned(2, 64, 64)
    launcher(ttir(running_sums, HALVES), device)((1,), [a, b, c])
    np.testing.assert_array_equal(c, np.maximum([product(a, b), product(a, b) + product(b, a)], 0))
