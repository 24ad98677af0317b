"""TMA promotion and its guards, warp specialisation, persistence, multicast and overlapped attention."""

from itertools import pairwise

import numpy as np
import pytest
from support import loop_kernels as kernels
from support.loop_builds import HALVES, Build, cdiv, integers, poisoned, product
from support.loop_kernels import ttir

from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.compiler import run_passes
from tt_opt.dialects import ttg, ttng
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.runtime.launches import Device, Resolver

SIZES = " i32:16" * 3


def matmul(bm, bn, bk, transposed=False, signature=HALVES + " i32:16" * 5):
    return ttir(kernels.matmul, signature, BM=bm, BN=bn, BK=bk, TB=transposed)


def attention(form, d=64, bm=128, bn=128):
    return ttir(kernels.attention, HALVES + " *fp16:16 i32 fp32", D=d, BM=bm, BN=bn, FORM=form)


def test_guards_choose_the_plain_kernel_for_odd_strides_and_bases():
    built = Build(matmul(64, 64, 32, signature="*fp16 *fp16 *fp16 i32 i32 i32 i32 i32"))
    resolver = Resolver(LaunchPlan.from_metadata(built.translate("ptx").metadata))
    for lda, start, is_plain in ((72, 0, False), (71, 0, True), (72, 3, True)):
        a, b = integers(start + 50 * lda)[start:].reshape(50, lda), integers(69, 40)
        built.check((1, 1), [a, b, poisoned(50, 37), 50, 37, 69, lda, 40], 2, product(a[:, :69], b[:, :37]))
        # The interpreter gives every buffer an aligned address, so ask the launcher.
        numbers = [a.ctypes.data, b.ctypes.data, 1 << 20, 50, 37, 69, lda, 40]
        assert (resolver.resolve((1, 1, 1), numbers, lambda version: Device(1, 1)).version == 1) == is_plain


def test_a_negative_stride_is_left_to_the_plain_kernel():
    built = Build(matmul(64, 64, 32))
    a, b = integers(1, 64), integers(64, 64)
    for lda in (0, -64):
        built.check((1, 1), [a, b, poisoned(1, 64), 1, 64, 64, lda, 64], 2, product(a, b), simulate=False)
        assert built.ran_plain


def test_wrapped_rows_that_nobody_stores_need_no_guard():
    built = Build(ttir(kernels.wrapping_matmul, HALVES + SIZES, BM=64, BN=64, BK=32, MASKED=True))
    a, b = integers(144, 48), integers(48, 80)
    built.check((6,), [a, b, poisoned(144, 80), 144, 80, 48], 2, product(a, b))
    assert not built.ran_plain


@pytest.mark.parametrize(("rows", "is_plain"), [(512, False), (80, True)])
def test_wrapped_rows_that_are_stored_are_guarded(rows, is_plain):
    built = Build(ttir(kernels.wrapping_matmul, HALVES + SIZES, BM=64, BN=64, BK=32, MASKED=False))
    a, b, tiles = integers(rows, 32), integers(32, 64), cdiv(rows, 64)
    want = product(a[np.arange(64 * tiles) % rows], b)
    built.check((tiles,), [a, b, poisoned(64 * tiles, 64), rows, 64, 32], 2, want)
    assert built.ran_plain == is_plain


def test_a_tile_position_worked_out_twice_is_still_the_same():
    built = Build(ttir(kernels.twice_counted_matmul, HALVES + SIZES, B=64))
    a, b = integers(144, 128), integers(80, 128)
    built.check((2,), [a, b, poisoned(144, 80), 144, 80, 128], 2, product(a, b.T))
    assert "warp_specialize" in built.fast_text
    assert not built.ran_plain


def test_a_batch_gets_a_dimension_of_its_own_and_early_returns_stay():
    built = Build(ttir(kernels.batched_matmul, HALVES + " i32 i32:16", B=64))
    assert "tensordesc<tensor<1x64x64xf16" in built.fast_text
    assert "tt_opt.persistent" in built.fast_text
    a, b = integers(3, 70, 80), integers(3, 80, 64)
    built.check((3, 3), [a, b, poisoned(3, 70, 64), 70, 80], 2, product(a, b))
    assert not built.ran_plain


def test_an_output_that_is_also_an_input_is_guarded():
    built = Build(ttir(kernels.tile_loop_matmul, HALVES + SIZES, BM=64, BN=64, BK=32))
    a, b = integers(256, 64), integers(64, 64)
    for output, is_plain in ((poisoned(256, 64), False), (a, True)):
        built.check((2,), [a, b, output, 256, 64, 64], 2, product(a, b))
        assert built.ran_plain == is_plain


def test_an_empty_tensor_gets_no_tensor_map_from_the_launcher():
    built = Build(ttir(kernels.descriptor_matmul, HALVES + SIZES, BM=64, BN=64, BK=32))
    assert "tensormap_create" not in built.fast_text
    for depth, is_plain in ((80, False), (0, True)):
        a, b = integers(80, depth), integers(64, depth)
        built.check((2, 1), [a, b, poisoned(80, 64), 80, 64, depth], 2, product(a, b.T), simulate=not is_plain)
        assert built.ran_plain == is_plain


@pytest.mark.parametrize("grid", [(1, 1), (3, 1), (11, 2)])
def test_a_persistent_kernel_runs_every_program_once(grid):
    built = Build(matmul(64, 32, 32, transposed=True), stages=2)
    assert "tt_opt.persistent" in built.fast_text
    rows, columns = 64 * grid[0] - 16, 32 * grid[1]
    a, b = integers(rows, 96), integers(columns, 96)
    built.check(grid, [a, b, poisoned(rows, columns), rows, columns, 96, 96, 96], 2, product(a, b.T))


@pytest.mark.parametrize("enable", [(), ("multicast-loads",)])
def test_two_teams_take_tiles_in_turn(enable):
    built = Build(matmul(128, 64, 64), stages=2, enable=enable)
    assert "partition1" in built.fast_text
    for grid, depth in (((2, 1), 16), ((5, 2), 80), ((3, 2), 576)):
        rows, columns = 128 * grid[0] - 16, 64 * grid[1]
        a, b = integers(rows, depth), integers(depth, columns)
        built.check(grid, [a, b, poisoned(rows, columns), rows, columns, depth, depth, columns], 2, product(a, b))


def test_deep_rings_leave_room_for_an_epilogue_that_tma_cannot_store():
    built = Build(matmul(128, 64, 128, signature=HALVES + " i32:16 i32 i32:16 i32:16 i32:16"), stages=2)
    assert "warp_specialize" in built.fast_text
    a, b = integers(128, 144), integers(144, 48)
    built.check((1, 1), [a, b, poisoned(128, 37), 128, 37, 144, 144, 48], 2, product(a, b[:, :37]))


def test_an_epilogue_is_computed_piece_by_piece():
    built = Build(
        ttir(kernels.activated_matmul, HALVES + " *fp16:16 i32:16", BM=64, BN=128),
        disable=["alternate-tiles"],
    )
    assert built.fast_text.count("arith.cmpf") == built.fast_text.count("async_tma_copy_local_to_global") == 2
    a, b, bias = integers(192, 64), integers(64, 128), integers(128)
    total = product(a, b) + bias
    want = np.where(total > 0, total, total / 4) + np.arange(192)[:, None] % 2
    built.check((3,), [a, b, bias, poisoned(192, 128), 64], 3, want)


def test_a_tile_too_large_for_the_staging_buffer_leaves_in_pieces():
    built = Build(matmul(128, 256, 64), warps=8, stages=4)
    assert built.fast_text.count("async_tma_copy_local_to_global") == 4
    a, b = integers(272, 80), integers(80, 208)
    built.check((3, 1), [a, b, poisoned(272, 208), 272, 208, 80, 80, 208], 2, product(a, b))


@pytest.mark.parametrize(("rows", "columns", "is_plain"), [(128, 192, False), (192, 128, False), (192, 64, True)])
def test_pairs_multicast_whichever_tiles_they_share(rows, columns, is_plain):
    text = ttir(kernels.wrapping_matmul, HALVES + SIZES, BM=64, BN=64, BK=32, MASKED=True)
    built = Build(text, stages=2, enable=["multicast-loads"])
    assert "tt_opt.multicast" in built.fast_text
    a, b = integers(rows, 160), integers(160, columns)
    built.check((rows * columns // 4096,), [a, b, poisoned(rows, columns), rows, columns, 160], 2, product(a, b))
    assert built.ran_plain == is_plain


def attend(q, k, v, scale, is_causal):
    score = product(q, k.swapaxes(1, 2)) * scale
    score = np.where(np.tri(q.shape[1], dtype=bool) | (not is_causal), score, -np.inf)
    weight = np.exp2(score - score.max(-1, keepdims=True))
    return product(weight / weight.sum(-1, keepdims=True), v)


@pytest.mark.parametrize("form", ["full", "causal", "split"])
def test_overlapped_attention(form):
    built = Build(attention(form), warps=8, stages=2)
    assert "tt_opt.take_turn" in built.fast_text
    for heads, length, scale, simulate in ((1, 40, 0.25, True), (3, 300, 0.125, True), (1, 400, -0.125, False)):
        q, k, v = (integers(heads, length, 64, seed=seed) for seed in range(3))
        args = [q, k, v, poisoned(heads, length, 64), length, scale]
        built.check((cdiv(length, 128), heads), args, 3, attend(q, k, v, scale, form != "full"), 4e-3, simulate)
        assert not built.ran_plain


def test_attention_with_few_rows_streams_its_keys_and_keeps_its_queries():
    built = Build(attention("causal", d=128, bm=16, bn=32), stages=1)
    loop = innermost_loops(built.module.functions[0])[0]
    assert len(loop.find(ttg.AsyncCopyGlobalToLocal)) == 2
    assert [op.result.type.shape for op in loop.find(ttg.LocalLoad)] == [(128, 32), (32, 128), (16, 32)]
    assert [op.src.type.element.bits for op in loop.find(ttg.LocalAlloc)] == [16]  # Summed before warps swap them.
    q, k, v = (integers(1, 100, 128, seed=seed) for seed in range(3))
    built.check((7, 1), [q, k, v, poisoned(1, 100, 128), 100, 0.125], 3, attend(q, k, v, 0.125, True), 4e-3)


def test_sequences_whose_starts_and_lengths_are_loaded_go_through_tma():
    signature = HALVES + " *fp16:16 *i32:16 i32:16 fp32"
    built = Build(ttir(kernels.packed_attention, signature, D=64, BM=64, BN=64))
    assert "warp_specialize" in built.fast_text and "async_tma_copy_local_to_global" in built.fast_text
    starts = np.cumsum([0, 5, 0, 130, 64], dtype=np.int32)
    q, k, v = (integers(starts[-1] + 3, 2, 64, seed=seed) for seed in range(3))
    v[starts[-1] :] = np.nan  # A row past a sequence's end must not be read, even to be multiplied by zero.
    want = poisoned(*q.shape)
    for rows in [slice(*ends) for ends in pairwise(starts) if ends[0] < ends[1]]:
        want[rows] = attend(*(x[rows].swapaxes(0, 1) for x in (q, k, v)), 0.125, True).swapaxes(0, 1)
    built.check((3, 2, 4), [q, k, v, poisoned(*q.shape), starts, 128, 0.125], 3, want, 4e-3)
    assert not built.ran_plain


def test_pointers_that_move_by_loaded_steps_go_through_tma():
    built = Build(ttir(kernels.jumping_matmul, "*fp16:16 *fp16:16 *i32:16 *fp32:16 i32", B=64))
    assert "warp_specialize" in built.fast_text
    a, b, jumps = integers(4, 64, 64), integers(300, 64), np.array([200, -137, 1, -1000], np.int32)
    want = sum(product(tile, b[row : row + 64]) for tile, row in zip(a, (0, 200, 63, 64)))
    built.check((1,), [a, b, jumps, poisoned(64, 64, dtype=np.float32), 4], 3, want)
    assert not built.ran_plain


def test_two_ctas_are_preferred_where_one_would_idle():
    quantised = matmul(128, 128, 64, signature="*fp16:16 *i8:16 *fp16:16" + " i32:16" * 5)
    assert "warp_specialize" not in Build(quantised, warps=8).fast_text
    assert "warp_specialize" in Build(matmul(128, 128, 64), warps=8).fast_text
    assert 2 * Build(attention("full", 128, 64, 64)).translate("ptx").metadata["shared"] < 232448


def test_overlap_and_turns_change_no_bit():
    q, k, v = (integers(1, 448, 64, seed=seed) / 3 for seed in range(3))
    args = [q, k, v, poisoned(448, 64), 448, 0.3]
    fast, slow = (Build(attention("causal"), warps=8, disable=off) for off in ((), ("overlap-dots", "version-masks")))
    np.testing.assert_array_equal(*(next(built.results((4, 1), args, 3)) for built in (fast, slow)))


FULL_SIZE = {
    "matmul": lambda: Build(matmul(128, 256, 64), warps=8, stages=4, enable=["multicast-loads"]),
    "fp8": lambda: Build(matmul(128, 256, 128, True, "*fp8e4nv:16 *fp8e4nv:16 *fp16:16" + " i32:16" * 5), warps=8),
    "wide": lambda: Build(matmul(64, 256, 32), stages=4),
    "nest": lambda: Build(
        ttir(kernels.tile_loop_matmul, HALVES + SIZES, BM=128, BN=128, BK=64), warps=8, disable=["promote-to-tma"]
    ),
    "attention": lambda: Build(attention("causal", d=128, bn=128), warps=8, stages=2),
}


@pytest.mark.parametrize("name", FULL_SIZE)
def test_ptxas_neither_spills_nor_serialises(name):
    assembled = toolkit.assemble(FULL_SIZE[name]().translate("ptx").asm["ptx"], "sm_90a")
    assert not assembled.warnings
    assert not any(assembled.spilled_bytes.values())


@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_no_barrier_joins_all_consumers_in_the_main_loop(name):
    built = FULL_SIZE[name]()
    run_passes(built.module, ["make-lowerable"], built.options)
    loops = [loop for loop in innermost_loops(built.module.kernel()) if loop.find(ttng.WarpGroupDot)]
    assert loops
    assert not any(loop.find(ttg.LocalBarrier) for loop in loops)
