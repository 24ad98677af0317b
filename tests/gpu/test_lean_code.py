"""Shortcuts of the layout passes and the NVIDIA back end: each shows in the code, and leaves the result as it was."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.gpu_running import DEVICES, compiled, launcher
from support.loop_builds import Build, integers, poisoned
from support.loop_kernels import matmul, ttir

from tt_opt import Options, ptxsim, run_passes
from tt_opt.analysis.layouts import layout_of
from tt_opt.codegen.nvidia.register_budget import with_more_registers
from tt_opt.codegen.nvidia.toolkit import Assembled
from tt_opt.dialects import scf, tt, ttg
from tt_opt.ir import types
from tt_opt.passes.layouts.blocked import order_of
from tt_opt.runtime.arguments import DTYPES
from tt_opt.syntax import parse


@triton.jit
def sigmoid_and_power(x, sigmoids, powers):
    i = tl.arange(0, 128)
    tl.store(sigmoids + i, tl.sigmoid(tl.load(x + i)))
    tl.store(powers + i, tl.exp(tl.load(x + i)))


@triton.jit
def row_sums(x, out, n, BLOCK: tl.constexpr, SKIP: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * n + i, (i < n) & (i >= SKIP) if SKIP else i < n, 0.0)
    tl.store(out + tl.program_id(0), tl.sum(total))


@triton.jit
def convert(x, out, SHIFT: tl.constexpr):
    i = tl.arange(0, 1024)
    tl.store(out + i, (tl.load(x + i) >> SHIFT).to(out.dtype.element_ty))


@triton.jit
def dropout(x, out, kept, seed):
    i = tl.arange(0, 4096)
    keep = tl.rand(seed, i) > 0.5
    tl.store(kept + i, keep)
    tl.store(out + i, tl.where(keep, tl.load(x + i), 0.0))


@triton.jit
def wrapped_rows(x, out, n):
    i, j = (tl.program_id(0) * 64 + tl.arange(0, 64))[:, None], tl.arange(0, 64)[None, :]
    tl.store(out + i % n + j * n, tl.load(x + i % n + j * n))


@triton.jit
def two_stretches(q, k, out, middle, end):
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i[None, :]
    queries, total = tl.load(q + tile), tl.zeros((64, 64), tl.float32)
    for step in range(middle):
        total += tl.dot(queries, tl.load(k + step * 4096 + tile))
    for step in range(middle, end):
        total -= tl.dot(queries, tl.load(k + step * 4096 + tile))
    tl.store(out + tile, total)


@pytest.mark.parametrize("device", DEVICES)
def test_only_a_power_that_is_added_to_one_drops_its_denormals(device):
    text = ttir(sigmoid_and_power, "*fp32:16 *fp32:16 *fp32:16")
    ptx = compiled(text).asm["ptx"]
    assert ptx.count("ex2.approx.ftz.f32") == ptx.count("ex2.approx.f32") == 1
    x = np.concatenate([[0.0, -0.0, np.inf, -np.inf], np.linspace(-95, 80, 124)]).astype(np.float32)
    sigmoids, powers = np.empty_like(x), np.empty_like(x)
    launcher(text, device, "sm_90")((1, 1, 1), [x, sigmoids, powers])
    wide = x.astype(np.float64)
    np.testing.assert_allclose(sigmoids, 1 / (1 + np.exp(-wide)), rtol=2e-5, atol=1e-38)
    np.testing.assert_allclose(powers, np.exp(wide), rtol=2e-5, atol=3e-45)


@pytest.mark.parametrize("skip", [0, 3])
def test_unaligned_rows_are_read_without_masks_up_to_their_edge(skip):
    text = ttir(row_sums, "*fp16:16 *fp32:16 i32", BLOCK=1024, SKIP=skip)
    built = Build(text, disable=["group-iterations"])
    unmasked = [line for line in built.translate("ptx").asm["ptx"].splitlines() if line.strip().startswith("ld.global")]
    assert bool(unmasked) == (not skip)
    for n in (5, 1023, 1025, 2945):
        x = integers(3, n)
        built.check((3,), [x, poisoned(3, dtype=np.float32), n], 1, x[:, skip:].astype(np.float32).sum(1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("target", ["fp16", "bf16", "fp32"])
@pytest.mark.parametrize("source", ["i8", "u8", "i16", "u16", "i32", "u32", "i32 >> 8"])
def test_integers_become_floats_with_one_rounding(source, target, device):
    name, _, shift = source.partition(" >> ")
    x = np.random.default_rng(0).integers(0, 1 << 32, 1024) >> np.arange(1024) % 24
    x[:256], x[256:259] = np.arange(256), (65519, 65520, (1 << 30) + (1 << 22) + 1)  # The last is just above a tie.
    x, out = x.astype(DTYPES[name]), np.empty(1024, DTYPES[target])
    launcher(ttir(convert, f"*{name}:16 *{target}:16", SHIFT=int(shift or 0)), device)((1, 1, 1), [x, out])
    rounded = {"fp16": types.f16, "bf16": types.bf16, "fp32": types.f32}[target].round
    assert out.astype(np.float64).tolist() == [rounded(float(number >> int(shift or 0))) for number in x.tolist()]


def test_random_numbers_are_computed_once_for_two_layouts():
    text = ttir(dropout, "*fp32:16 *fp32:16 *i8:16 i32")
    assert 0 < len(Build(text).module.find(tt.MulHiUI)) <= len(parse(text, "dropout.ttir").find(tt.MulHiUI))


def test_lanes_follow_the_index_that_is_not_scaled():
    (load,) = Build(ttir(wrapped_rows, "*fp32:16 *fp32:16 i32")).module.find(tt.Load)
    assert order_of(load.result.type)[0] == 0


def test_a_large_operand_of_two_loops_is_read_again_in_both():
    built = Build(ttir(two_stretches, "*fp16:16 *fp16:16 *fp32:16 i32 i32"), "sm_80", warps=1, disable=["prefetch"])
    assert all(load.enclosing(scf.For) for load in built.module.find(ttg.LocalLoad))
    q, k = integers(64, 64), integers(3, 64, 64)
    want = q.astype(np.float32) @ (k[0] - k[1] - k[2])
    built.check((1,), [q, k, poisoned(64, 64, dtype=np.float32), 1, 3], 2, want)


@pytest.mark.parametrize(("registers", "spilled", "ctas"), [(32, 0, None), (80, 16, 5), (32, 9000, 2), (255, 64, None)])
def test_a_kernel_that_spilled_gets_the_registers_that_it_lacked(registers, spilled, ctas):
    text = ttir(sigmoid_and_power, "*fp32:16 *fp32:16 *fp32:16")
    ptx, name = compiled(text).asm["ptx"], "sigmoid_and_power"
    assembled = Assembled(b"", {name: registers}, {name: spilled}, [])
    roomy = with_more_registers(ptx, assembled, {name: parse(text, "kernel.ttir").kernel()})
    assert roomy.replace(f".minnctapersm {ctas}\n", "") == ptx
    assert (roomy != ptx) == bool(ctas)
    assert ptxsim.Kernel(roomy, name, "kernel.ptx").required_block[0] == 128


@triton.jit
def enlarge(x, out, height, width, wide):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    plane, row, column = i // (wide * height), i // wide % height, i % wide
    tl.store(out + i, tl.load(x + (plane * height + height - 1 - row) * width + column * width // wide))


@pytest.mark.parametrize("device", DEVICES)
def test_a_thread_holds_the_neighbours_that_share_their_quotients(device):
    text = ttir(enlarge, "*fp16:16 *fp16:16 i32 i32 i32:16")
    (load,) = Build(text).module.kernel().find(tt.Load)
    assert layout_of(load.result.type).run_length(0) == 8
    x, out = integers(4, 16, 7), poisoned(4, 16, 48, dtype=np.float16)
    launcher(text, device)((3,), [x, out, 16, 7, 48])
    np.testing.assert_array_equal(out, x[:, ::-1, np.arange(48) * 7 // 48])


@triton.jit
def gathered_keys_and_values(q, k, v, table, out, length):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    queries = tl.load(q + i[:, None] * 64 + i[None, :])
    for start in range(0, length, 64):
        rows = tl.load(table + start + i) * 64
        scores = tl.dot(queries, tl.load(k + rows[None, :] + i[:, None]))
        total += tl.dot((scores > 0).to(tl.float16), tl.load(v + rows[:, None] + i[None, :]))
    tl.store(out + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_row_numbers_are_loaded_once_for_transposed_keys_and_for_values(arch):
    text = ttir(gathered_keys_and_values, "*fp16:16 *fp16:16 *fp16:16 *i32:16 *fp32:16 i32")
    built = Build(text, arch, disable=("gather-tiles",))
    (loop,) = built.module.find(scf.For)
    assert len(loop.find(tt.Load)) == 1
    assert len(loop.find(ttg.AsyncCopyGlobalToLocal)) == 2
    q, (k, v), table = integers(64, 64), integers(2, 300, 64), np.arange(256, dtype=np.int32) * 7 % 300
    want = (q.astype(np.float32) @ k[table].T > 0).astype(np.float32) @ v[table]
    built.check((1,), [q, k, v, table, poisoned(64, 64, dtype=np.float32), 256], 4, want)


@pytest.mark.parametrize(("size", "overlaps", "padded"), [(64, False, True), (128, True, False)])
def test_a_specialised_kernel_overlaps_only_where_it_fills_a_multiprocessor(size, overlaps, padded):
    text = ttir(matmul, "*fp16:16 " * 3 + "i32:16 " * 5, BM=size, BN=size, BK=32, TB=False)
    metadata = compiled(text, until="ptx").metadata
    assert bool(metadata["overlaps_up_to_ctas"]) == overlaps
    assert bool(metadata["shared_to_overlap"]) == padded
    assert 2 * max(metadata["shared"], metadata["shared_to_overlap"]) > 227 * 1024
    assert not metadata["fallback"]["shared_to_overlap"]


def test_each_group_of_warps_finds_its_tile_before_it_waits_for_the_previous_kernel():
    text = ttir(matmul, "*fp16:16 " * 3 + "i32:16 " * 5, BM=128, BN=128, BK=32, TB=False)
    module = parse(text)
    run_passes(module, ["make-lowerable"], Options(arch="sm_90"))
    (special,) = module.find(ttg.WarpSpecialize)
    accesses = [op for op in special.walk() if op.name.startswith("ttng.async_tma_copy")]
    waits = special.find(tt.GridDependencyWait)
    assert accesses and isinstance(special.next, tt.GridDependencyWait)
    for access in accesses:
        wait = next(wait for wait in waits if (later := access.ancestor_in(wait.block)) and wait.is_before(later))
        assert wait.enclosing(scf.For)


@triton.jit
def look_nibbles_up(packed, table, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(table + (tl.load(packed + i // 2) >> i % 2 * 4 & 15)))


@pytest.mark.parametrize("device", DEVICES)
def test_a_small_table_is_read_in_the_layout_of_the_store(device):
    text = ttir(look_nibbles_up, "*u8:16 *fp32:16 *fp16:16")
    module = Build(text).module
    assert layout_of(module.find(tt.Store)[0].value.type).run_length(0) == 8
    assert not module.find(ttg.ConvertLayout)
    packed, table = np.arange(1024).astype(np.uint8), integers(16, dtype=np.float32)
    launcher(text, device)((2,), [packed, table, out := poisoned(1024, 2)])
    np.testing.assert_array_equal(out, table[np.stack([packed & 15, packed >> 4], 1)])


@triton.jit
def scale_channels(x, scales, shifts, out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    scale, shift = tl.load(scales + i // 48 % 20), tl.load(shifts + i // 48 // 10)
    tl.store(out + i, tl.load(x + i).to(tl.float32) * scale + shift)


def test_shared_quotients_do_not_make_stores_fill_half_sectors():
    built = Build(ttir(scale_channels, "*fp16:16 *fp32:16 *fp32:16 *fp32:16"))
    assert layout_of(built.module.find(tt.Store)[0].value.type).run_length(0) == 4
    x, (scales, shifts), rows = integers(64, 48), integers(2, 20, dtype=np.float32), np.arange(64)[:, None]
    want = x * scales[rows % 20] + shifts[rows // 10]
    built.check((3,), [x, scales, shifts, poisoned(64, 48, dtype=np.float32)], 3, want)


@triton.jit
def sum_taps(x, places, out, n, planes, TAPS: tl.constexpr):
    i = tl.arange(0, 512)
    place, total = tl.load(places + i), tl.zeros((512,), tl.float32)
    for plane in tl.range(planes, num_stages=1):
        for tap in tl.static_range(TAPS):
            total += tl.load(x + plane * n + place + tap, place + tap < n, 0.0)
    tl.store(out + i, total)


@pytest.mark.parametrize(("taps", "is_told"), [(1, False), (4, True)])
def test_ptxas_is_told_its_budget_for_a_loop_of_many_masked_gathers(taps, is_told):
    artifacts = compiled(ttir(sum_taps, "*fp32 *i32 *fp32 i32 i32", TAPS=taps), disable=frozenset(["group-iterations"]))
    assert (".minnctapersm" in artifacts.asm["ptx"]) == is_told
    assert not artifacts.metadata["spills"]


@triton.jit
def outer_products(x, y, out, steps):
    i, total = tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
    for step in range(steps):
        total += tl.load(x + step * 32 + i)[:, None] * tl.load(y + step * 32 + i)[None, :]
    tl.store(out + i[:, None] * 32 + i[None, :], total)


@pytest.mark.parametrize("steps", [1, 9])
def test_short_vectors_that_feed_a_large_state_are_loaded_early(steps):
    built = Build(ttir(outer_products, "*fp32:16 *fp32:16 *fp32:16 i32"))
    assert built.module.find(ttg.AsyncCopyGlobalToLocal)
    x, y = integers(2, steps, 32, dtype=np.float32)
    built.check((1,), [x, y, poisoned(32, 32, dtype=np.float32), steps], 2, x.T @ y)
