"""Producer warps that gather the tiles which are no boxes."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import HALVES, Build, cdiv, integers, poisoned, product
from support.loop_kernels import experts, routed, ttir

SIZE = 64


def build_experts(rows, is_scaled=False, enable=("gather-tiles",), **options):
    signature = f"{HALVES} *fp32:16 *i32:16 *i32:16 *i32:16 i32 i32:16 i32:16"
    text = ttir(experts, signature, BM=rows, BN=128, SCALED=is_scaled)
    return Build(text, warps=rows // 16, enable=enable, **options)


def test_two_teams_take_gathered_tiles_past_early_returns():
    build = build_experts(128, disable=("pair-programs",))
    assert "async_copy_mbarrier_arrive" in build.fast_text and "async_tma_copy" in build.fast_text
    assert "partition1" in build.fast_text
    owners = [0, -1, 2, 2, 1]
    args, want = routed(128, owners, used=4, depth=144)
    build.check((len(owners) * 2,), args, 2, want)
    assert not build.ran_plain


@cache
def paired_experts():
    return build_experts(128)


@pytest.mark.parametrize("padding", [(0, 64), (0, 63), (100, 1), (63, 64)])
def test_a_warp_group_skips_its_rows_only_if_all_are_padding(padding):
    build = paired_experts()
    assert "instrShape = [16, 256, 16]" in build.text and "tt_opt.tickets" in build.fast_text
    assert "vote.sync.any" in build.translate("ptx").asm["ptx"]
    owners = [0, -1, 2, 1]
    args, want = routed(128, owners, used=3, depth=80, columns=272, padding=padding)  # Every third pair shares nothing.
    build.check((len(owners) * 3,), args, 2, want)
    assert not build.ran_plain


@triton.jit
def experts_in_bands(x, w, out, tokens, count, blocks, N, K, STORES_ALL: tl.constexpr):
    i, k, in_band = tl.arange(0, 128), tl.arange(0, 64), tl.program_id(0) % (4 * tl.cdiv(N, 128))
    first = tl.program_id(0) // (4 * tl.cdiv(N, 128)) * 4
    height = min(blocks - first, 4)
    block, columns = first + in_band % height, in_band // height * 128 + i[None, :]
    rows, total = tl.load(tokens + block * 128 + i)[:, None], tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        weights = tl.load(w + (start + k[:, None]) * N + columns)
        total = tl.dot(tl.load(x + rows % count * K + start + k[None, :]), weights, total)
    tl.store(out + (block * 128 + i[:, None]) * N + columns, total.to(tl.float16), (rows < count) | STORES_ALL)


@pytest.mark.parametrize("stores_all", [False, True])
def test_programs_that_are_a_band_apart_run_as_one(stores_all):
    text = ttir(experts_in_bands, f"{HALVES} *i32:16 i32 i32 i32:16 i32:16", STORES_ALL=stores_all)
    build = Build(text, warps=8, enable=("gather-tiles",))
    assert "instrShape = [16, 256, 16]" in build.text
    assert ("vote.sync.any" in build.translate("ptx").asm["ptx"]) != stores_all
    x, w, tokens = integers(600, 64), integers(64, 256), np.arange(6 * 128, dtype=np.int32)
    want = np.where((tokens[:, None] < len(x)) | stores_all, product(x[tokens % len(x)], w), np.nan)
    build.check((12,), [x, w, poisoned(*want.shape), tokens, len(x), 6, 256, 64], 2, want)
    assert not build.ran_plain


@triton.jit
def rows_chosen_late(x, w, out, tokens, count, K):
    i, j, k = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    rows, total = tl.load(tokens + tl.program_id(0) * 128 + i)[:, None], tl.zeros((128, 256), tl.float32)
    is_stored = rows < count
    for start in range(0, K, 64):
        weights = tl.load(w + (start + k[:, None]) * 256 + j[None, :])
        total = tl.dot(tl.load(x + rows % count * K + start + k[None, :]), weights, total)
    if tl.program_id(0) == 0:
        total *= 2
    else:
        is_stored &= i[:, None] > 0
    tl.store(out + rows * 256 + j[None, :], total.to(tl.float16), is_stored)


def test_a_mask_from_a_branch_on_the_sums_is_not_needed_before_them():
    build = Build(ttir(rows_chosen_late, f"{HALVES} *i32:16 i32 i32:16"), warps=8, enable=("gather-tiles",))
    x, w = integers(150, 64), integers(64, 256)
    want = product(x, w) * np.repeat([2, np.nan, 1], [128, 1, 21])[:, None]
    build.check((2,), [x, w, poisoned(*want.shape), np.arange(256, dtype=np.int32), len(x), 64], 2, want)
    assert not build.ran_plain


def test_scales_travel_with_the_gathered_rows():
    build = build_experts(64, is_scaled=True)
    assert build.fast_text.count("async_copy_global_to_local") == 2
    args, want = routed(64, [1, -1, 0], used=3, depth=400, columns=112)
    build.check((3,), args, 2, want * args[3][0, :, None])


@triton.jit
def paged_attention(q, k, v, out, pages, length, PAGE: tl.constexpr, B: tl.constexpr):
    i = tl.arange(0, B)
    tile = (tl.program_id(0) * B + i[:, None]) * B + i[None, :]
    queries, total = tl.load(q + tile), tl.zeros((B, B), tl.float32)
    for start in range(0, length * (tl.program_id(0) % 2), B):
        exists = start + i < length
        rows = tl.load(pages + (start + i) // PAGE, exists, 0) * PAGE + (start + i) % PAGE
        scores = tl.dot(queries, tl.load(k + rows[None, :] * B + i[:, None], exists[None, :], 0.0))
        values = tl.load(v + rows[:, None] * B + i[None, :], exists[:, None], 0.0)
        total = tl.dot(tl.maximum(scores, 0).to(tl.float16), values, total)
    tl.store(out + tile, total)


@pytest.mark.parametrize("length", [0, 200])
def test_pages_smaller_than_a_tile_are_gathered(length):
    build = Build(ttir(paged_attention, f"{HALVES} *fp32:16 *i32:16 i32", PAGE=16, B=SIZE))
    assert build.fast_text.count("async_copy_mbarrier_arrive") >= 2
    q, k, v = integers(4 * SIZE, SIZE), integers(256, SIZE), integers(256, SIZE, seed=1)
    pages = np.random.default_rng(0).permutation(16).astype(np.int32)[: max(1, cdiv(length, 16))].copy()
    rows = (pages[:, None] * 16 + np.arange(16)).ravel()[:length]
    want = product(np.maximum(product(q, k[rows].T), 0), v[rows]) * (np.arange(len(q)) // SIZE % 2)[:, None]
    build.check((4,), [q, k, v, poisoned(*q.shape, dtype=np.float32), pages, length], 3, want)


def test_neighbours_that_share_their_rows_run_as_one():
    build = build_experts(64, enable=("gather-tiles", "pair-programs"))
    assert build.fast_text.count("ttng.warp_group_dot ") == 3  # A pair's two, and a single one's.
    owners = [0, -1, 2, 1, 0]
    args, want = routed(64, owners, used=4, depth=80, columns=272)
    build.check((len(owners) * 3,), args, 2, want)


@triton.jit
def blocks_of_experts(x, w, out, owners, K: tl.constexpr):
    i, j = tl.arange(0, 64), tl.arange(0, 128)
    rows, total = tl.program_id(0) * 64 + i[:, None], tl.zeros((64, 128), tl.float32)
    w += tl.load(owners + tl.program_id(0)) * 128 * K
    for k in range(0, K, 64):
        total = tl.dot(tl.load(x + rows * K + k + i[None, :]), tl.load(w + j[None, :] * K + k + i[:, None]), total)
    tl.store(out + rows * 128 + j[None, :], total.to(tl.float16))


def test_neighbours_whose_operand_is_looked_up_run_alone():
    build = Build(ttir(blocks_of_experts, f"{HALVES} *i32:16", K=1024), enable=("pair-programs",))
    assert "partition1" in build.fast_text
    assert build.fast_text.count("ttng.warp_group_dot ") == 2  # One for each team.


@pytest.mark.parametrize(("depth", "is_plain"), [(448, True), (464, False)])
def test_a_short_loop_is_left_to_the_plain_kernel(depth, is_plain):
    build = build_experts(128, enable=())
    args, want = routed(128, [1], used=1, depth=depth, columns=128)
    build.check((1,), args, 2, want, simulate=False)
    assert build.ran_plain == is_plain


@triton.jit
def branching_attention(q, k, v, out, length, B: tl.constexpr):
    i = tl.arange(0, B)
    tile = i[:, None] * B + i[None, :]
    queries, total = tl.load(q + tile), tl.zeros((B, B), tl.float32)
    for start in range(0, length, B):
        is_last, exists = start + B > length, start + i[:, None] < length
        keys = tl.load(k + start * B + tile, exists, 0.0) if is_last else tl.load(k + start * B + tile)
        scores = tl.dot(queries, keys.T).to(tl.float16)
        values = tl.load(v + start * B + tile, exists, 0.0) if is_last else tl.load(v + start * B + tile)
        total = tl.dot(scores, values, total)
    tl.store(out + tile, total)


def test_loads_under_branches_start_before_the_first_dot():
    build = Build(ttir(branching_attention, f"{HALVES} *fp32:16 i32", B=SIZE), stages=1)
    assert "tt.load" not in build.text.partition("warp_group_dot")[2]
    q, k, v = integers(SIZE, SIZE), integers(100, SIZE), integers(100, SIZE, seed=1)
    build.check((1,), [q, k, v, poisoned(SIZE, SIZE, dtype=np.float32), 100], 3, product(product(q, k.T), v))


@triton.jit
def weight_gradients(x, dy, out, tokens, starts, B: tl.constexpr):
    first, i, k = tl.load(starts + tl.program_id(0)), tl.arange(0, B), tl.arange(0, 32)
    count, total = tl.load(starts + tl.program_id(0) + 1) - first, tl.zeros((B, B), tl.float32)
    if count == 1:
        return
    for start in range(0, count, 32):
        exists = start + k < count
        rows = tl.load(tokens + first + start + k, exists, 0)
        left = tl.load(dy + (first + start + k)[None, :] * B + i[:, None], exists[None, :], 0.0)
        total = tl.dot(left, tl.load(x + rows[:, None] * B + i[None, :], exists[:, None], 0.0), total)
    tl.store(out + (tl.program_id(0) * B + i[:, None]) * B + i[None, :], total.to(tl.float16))


def test_two_teams_take_programs_that_are_drawn():
    build = Build(ttir(weight_gradients, f"{HALVES} *i32:16 *i32:16", B=128), warps=8)
    assert "partition1" in build.fast_text and "tt_opt.tickets" in build.fast_text
    starts = np.cumsum([0, 70, 1, 0, 33, 1, 5, 40], dtype=np.int32)
    x, dy = integers(starts[-1], 128), integers(starts[-1], 128, seed=1)
    tokens = np.random.default_rng(0).permutation(starts[-1]).astype(np.int32)
    want = np.stack([product(dy[a:b].T, x[tokens[a:b]]) for a, b in pairwise(starts)])
    want[np.diff(starts) == 1] = np.nan
    build.check((len(want),), [x, dy, poisoned(*want.shape), tokens, starts], 2, want)
    assert not build.ran_plain
