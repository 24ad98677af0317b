"""A thread's addresses are a first one plus constants, but never across a wrap of their offsets."""

import re

import numpy as np
import pytest
import triton
import triton.language as tl
from support.gpu_running import DEVICES, compiled, launcher
from support.loop_kernels import ttir


@triton.jit
def copy_tiles(x, out, count):
    for tile in range(count):
        rows = (tile * 64 + tl.arange(0, 64)).to(tl.int64)
        offsets = rows[:, None] * 768 + tl.arange(0, 128)[None, :]
        tl.store(out + offsets, tl.load(x + offsets))


@triton.jit
def wrapping(x, out, start, lowest, TYPE: tl.constexpr, WIDEN: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    offsets = (start + tile).to(TYPE)
    has_wrapped = offsets.to(tl.int64) - lowest < 4096
    tl.store(out + tile, tl.load(x - lowest + (offsets.to(tl.int64) if WIDEN else offsets), has_wrapped, -1.0))


@pytest.mark.parametrize("device", DEVICES)
def test_rows_share_one_address(device):
    text = ttir(copy_tiles, "*fp16:16 *fp16:16 i32")
    llir = compiled(text, until="llir", keep_config=True).asm["llir"]
    assert {"12288", "86016"} <= set(re.findall(r"getelementptr i8, ptr addrspace\(1\) %\S+, i64 (\d+)", llir))
    x = np.random.default_rng(0).random((128, 768)).astype(np.float16)
    out = np.zeros_like(x)
    launcher(text, device)((1, 1, 1), [x, out, 2])
    np.testing.assert_array_equal(out, np.where(np.arange(768) < 128, x, 0))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "widen"), [("int32", False), ("int32", True), ("uint32", True), ("int16", False)])
def test_offsets_wrap_between_a_threads_rows(name, widen, device):
    text = ttir(wrapping, "*fp32:16 *fp32:16 i32:16 i64:16", TYPE=getattr(tl, name), WIDEN=widen)
    limits, before = np.iinfo(name), 1024 + 16
    x, out = np.arange(4096, dtype=np.float32), np.zeros(4096, np.float32)
    start = (limits.max + 1 - before + 2**31) % 2**32 - 2**31
    launcher(text, device)((1, 1, 1), [x, out, start, limits.min])
    np.testing.assert_array_equal(out, np.concatenate([np.full(before, -1), x[:-before]]))
