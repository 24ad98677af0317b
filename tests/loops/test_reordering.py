"""Kernels that could tell if their loads ran ahead, or their programs ran in pairs."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import HALVES, Build, integers, poisoned, product
from support.loop_kernels import ttir


@triton.jit
def layers(x, w, y, count, depth, STAGES: tl.constexpr):
    rows, columns = tl.arange(0, 16), tl.arange(0, 32)
    tile = rows[:, None] * 32 + columns
    for layer in tl.range(0, count, flatten=True):
        total = tl.zeros((16, 32), tl.float32)
        for k in tl.range(0, depth, num_stages=STAGES):
            weights = tl.load(w + k * 1024 + columns[:, None] * 32 + columns)
            total = tl.dot(tl.load(x + (layer * depth + k) * 512 + tile), weights, total)
        tl.store(y + (layer + 1) * depth * 512 + tile, (total > 0).to(tl.float16))


@pytest.mark.parametrize("inner_stages", [None, 3])
def test_a_flattened_nest_whose_stages_come_from_its_inner_loop_sees_its_own_stores(inner_stages):
    build = Build(ttir(layers, f"{HALVES} i32 i32", STAGES=inner_stages), stages=1)
    assert "async_copy_global_to_local" in build.fast_text
    x, w = integers(4, 2, 16, 32), integers(2, 32, 32)
    want = x.copy()
    for layer in range(3):
        want[layer + 1, 0] = sum(map(product, want[layer], w)) > 0
    build.check((1,), [x, w, x, 3, 2], 2, want)


@triton.jit
def counted_in_place(x, w, out):
    rows, columns = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 128)
    total = tl.full((64, 128), 1, tl.int32)
    for k in range(0, tl.load(out + tl.program_id(0) * 8192) * 128, 128):
        weights = tl.load(w + columns[None, :] * 256 + k + columns[:, None])
        total = tl.dot(tl.load(x + rows[:, None] * 256 + k + columns), weights, total, out_dtype=tl.int32)
    tl.store(out + rows[:, None] * 128 + columns, total)


def test_a_store_by_tma_may_overwrite_the_bound_of_its_loop():
    build = Build(ttir(counted_in_place, "*i8:16 *i8:16 *i32:16"))
    assert "async_tma_copy_local_to_global" in build.fast_text
    x, w, counts = integers(4, 64, 256, dtype=np.int8), integers(128, 256, dtype=np.int8), [0, 2, 0, 1]
    out = np.zeros((4, 64, 128), np.int32)
    out[:, 0, 0] = counts
    want = np.stack([1 + product(rows[:, : 128 * n], w[:, : 128 * n].T) for rows, n in zip(x, counts)])
    build.check((4,), [x, w, out], 2, want)


@triton.jit
def blend(x, w, out, table, alpha, beta, depth, blocks):
    rows, columns, inner = tl.arange(0, 64), tl.arange(0, 128), tl.arange(0, 64)
    m, n, tile = tl.program_id(0) % blocks, tl.program_id(0) // blocks, rows[:, None] * 128 + columns
    shared, total = tl.load(table + n * 8192 + tile), tl.zeros((64, 128), tl.float32)
    for k in range(0, depth, 64):
        weights = tl.load(w + (n * 128 + columns[None, :]) * depth + k + inner[:, None])
        total = tl.dot(tl.load(x + (m * 64 + rows[:, None]) * depth + k + inner), weights, total)
    tl.store(out + tl.program_id(0) * 8192 + tile, shared * beta + total * alpha)


def test_a_sum_of_two_products_has_the_same_bits_on_a_grid_with_room_for_pairs():
    build = Build(ttir(blend, "*fp16:16 *fp16:16 *fp32:16 *fp32:16 fp32 fp32 i32:16 i32"), enable=("pair-programs",))
    table = np.random.default_rng(0).random((64, 128), np.float32)
    args = [integers(256, 64), integers(128, 64), poisoned(4, 64, 128, dtype=np.float32), table, 0.7, 0.3, 64, 4]
    for few, many in zip(build.results((2,), args, 2), build.results((4,), args, 2)):
        np.testing.assert_allclose(few[0], table * 0.3 + product(args[0][:64], args[1].T) * 0.7, atol=1e-4)
        np.testing.assert_array_equal(few[:2], many[:2])
