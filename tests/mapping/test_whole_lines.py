"""Tiles of short rows have L2 fetch whole lines."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.gpu_running import DEVICES, compiled, launcher
from support.loop_builds import poisoned
from support.loop_kernels import ttir


@triton.jit
def band_sums(x, out, rows, CACHE: tl.constexpr):
    columns, total = tl.program_id(0) * 16 + tl.arange(0, 16)[None, :], tl.zeros((32, 16), tl.float32)
    for start in range(0, rows, 32):
        row = start + tl.arange(0, 32)[:, None]
        total += tl.load(x + row * 48 + columns, row < rows, 0, cache_modifier=CACHE, eviction_policy="evict_first")
    tl.store(out + columns, tl.sum(total, 0, keep_dims=True))


def text_of(cache=""):
    return ttir(band_sums, "*fp16:16 *fp32:16 i32", CACHE=cache)


@pytest.mark.parametrize("device", DEVICES)
def test_the_last_line_may_end_after_the_buffer(device):
    x, out = np.random.default_rng(0).integers(-9, 9, (77, 48)).astype(np.float16), poisoned(48, dtype=np.float32)
    launcher(text_of(), device)((3,), [x, out, len(x)])
    np.testing.assert_array_equal(out, x.sum(0, np.float32))


@pytest.mark.parametrize(("arch", "cache"), [("sm_75", ""), ("sm_90", ".cv"), ("sm_120", ".cg")])
def test_ptxas_takes_the_hint(arch, cache):
    kernel = compiled(text_of(cache), arch=arch)
    assert f"ld.global{cache}.L2::128B" in kernel.asm["ptx"]
    assert kernel.asm["cubin"]
