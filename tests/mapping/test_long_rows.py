"""Rows that are kept in shared memory, or shifted to a boundary, give the bits that they gave before."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.gpu_running import DEVICES, compiled, launcher
from support.loop_builds import Build
from support.loop_kernels import ttir

from tt_opt import interp
from tt_opt.syntax import parse


@triton.jit
def normalise(x, y, note, pitch, n, N: tl.constexpr, BLOCK: tl.constexpr):
    """Two passes over a row, with a store between them. Its length is N or, if that is 0, n."""
    x, y, length = x + tl.program_id(0) * pitch, y + tl.program_id(0) * pitch, N or n
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, length, BLOCK):
        k = start + tl.arange(0, BLOCK)
        values = tl.load(x + k, k < length, 0.0)
        totals = tl.where(k < length, totals * 0.9 + values * values, totals)
    total = tl.sum(totals)
    tl.store(note + tl.program_id(0), total)
    for start in range(0, length, BLOCK):
        k = start + tl.arange(0, BLOCK)
        tl.store(y + k, tl.load(x + k, k < length, 1.0) * total, k < length)


def kernel(length, block, aligned=True):
    sizes = "i32:16 i32:16" if aligned else "i32 i32"
    return ttir(normalise, f"*fp32:16 *fp32:16 *fp32 {sizes}", N=length, BLOCK=block)


def numbers(count):
    return np.random.default_rng(count).random(count, np.float32) / 64


def memory_after(run, places, pitch, length, rows=2):
    """All three arrays lie in one buffer, at these places."""
    memory = numbers(max(places) + rows * pitch)
    run((rows, 1, 1), [*(memory[place:] for place in places), pitch, length])
    return memory


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("length", "known", "block", "warps", "aligned"),
    [
        pytest.param(10_000, True, 1024, 8, True, id="whole"),
        pytest.param(70_000, True, 2048, 8, True, id="in part"),
        pytest.param(10_001, True, 1024, 8, False, id="unaligned"),
        pytest.param(20_000, False, 8192, 32, True, id="shorter than the buffer"),
    ],
)
def test_a_kept_row_gives_the_same_bits(device, length, known, block, warps, aligned):
    text = kernel(length if known else 0, block, aligned)
    assert "cp.async" in compiled(text, until="ptx", num_warps=warps).asm["ptx"]
    outputs = []
    for disable in ((), ("keep-rows",)):
        outputs.append(np.zeros(2 * length, np.float32))
        args = [numbers(2 * length), outputs[-1], np.zeros(2, np.float32), length, length]
        launcher(text, device, num_warps=warps, disable=frozenset(disable))((2,), args)
    assert outputs[0].all()
    np.testing.assert_array_equal(*outputs)


@pytest.mark.parametrize("device", DEVICES)
def test_a_row_that_no_cta_could_keep_is_spread_over_a_cluster(device):
    length = 120_000
    text, x, y, totals = kernel(length, 4096), numbers(2 * length), np.zeros(2 * length, np.float32), numbers(2)
    metadata = compiled(text, until="ptx", num_warps=16).metadata
    assert (metadata["num_ctas"], metadata["threads"]) == (8, 128)
    assert 8 * metadata["shared"] >= 7 / 8 * 4 * length  # The rest is given up for one more CTA on a multiprocessor.
    launcher(text, device, num_warps=16)((2,), [x, y, totals, length, length])
    want = (x.reshape(2, -1).astype(np.float64) ** 2 * 0.9 ** (np.arange(length)[::-1] // 4096)).sum(1)
    np.testing.assert_allclose(totals, want, rtol=1e-5)
    np.testing.assert_array_equal(y, x * totals.repeat(length))


@pytest.mark.parametrize(("length", "block"), [(10_000, 1024), (120_000, 4096), (10_001, 1024), (1301, 256)])
def test_stores_that_reach_the_row_are_seen(length, block):
    text, far = kernel(length, block, aligned=length % 16 == 0), 2**17
    run, reference = launcher(text, "sim", num_warps=8), parse(text, "kernel.ttir")
    in_place, ahead, behind, between = (0, 0, far), (0, 4, far), (4, 0, far), (0, far, 700)
    for places in (in_place, ahead, behind, between):
        want = memory_after(lambda grid, args: interp.run(reference, grid, args), places, length, length, rows=1)
        np.testing.assert_allclose(memory_after(run, places, length, length, rows=1), want, rtol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("length", [0, 3, 256, 1021, 1301])
def test_a_shifted_row_gives_the_same_bits_at_any_address(device, length):
    text, rows, pitch = kernel(0, 256, aligned=False), 9, 1307
    x, y = np.tile(numbers(pitch), (rows, 1)), np.full((rows, pitch), 7, np.float32)
    totals = np.full(rows, np.nan, np.float32)
    launcher(text, device, num_warps=2)((rows,), [x, y, totals, pitch, length])
    tiles = np.append(x[0, :length], np.zeros(-length % 256)).reshape(-1, 256)
    later = (length - 1 - np.arange(tiles.size).reshape(tiles.shape)) // 256
    np.testing.assert_allclose(totals[0], (tiles**2 * 0.9**later).sum(), rtol=1e-5)
    np.testing.assert_array_equal(totals, np.full(rows, totals[0]))
    np.testing.assert_array_equal(y, np.where(np.arange(pitch) < length, x * totals[0], 7))


@triton.jit
def rows_in_turn(x, y, found, first, last, step, n, PROMISES: tl.constexpr):
    for row in range(first, last, step):
        is_large = tl.zeros([256], tl.int1)
        for start in range(0, n, 256):
            k = start + tl.arange(0, 256)
            k = tl.max_contiguous(tl.multiple_of(k, 256), 256) if PROMISES else k
            values = tl.load(x + k, k < n)
            tl.store(y + row * n + k, values + row, k < n)
            is_large = tl.where(k < n, values > 0.01, is_large)
        tl.store(found + row * 256 + tl.arange(0, 256), is_large.to(tl.float32))


@pytest.mark.parametrize("promises", [False, True], ids=["plain", "promises about the tiles"])
@pytest.mark.parametrize("rows", [range(3), range(2, -1, -1)], ids=["up", "down"])
def test_a_shift_suits_any_order_of_rows_and_breaks_no_promise(rows, promises):
    step = "i32" if rows.step < 0 else None
    constants = {"PROMISES": promises} | ({} if step else {"step": 1})
    text = ttir(rows_in_turn, f"*fp32:16 *fp32:16 *fp32:16 i32 i32 {step or ''} i32", **constants)
    x, y, found = numbers(1027), np.zeros((3, 1027), np.float32), np.zeros((3, 256), np.float32)
    launcher(text, "sim", num_warps=2)((1,), [x, y, found, rows.start, rows.stop, *([-1] if step else []), 1027])
    np.testing.assert_array_equal(y, x + np.arange(3, dtype=np.float32)[:, None])
    np.testing.assert_array_equal(found, np.tile(np.roll(x[-256:], 3) > 0.01, (3, 1)))


def test_a_row_that_is_stored_in_halves_of_vectors_gets_half_the_warps():
    text = ttir(normalise, "*fp32:16 *fp16:16 *fp32 i32:16 i32:16", N=20_000, BLOCK=2048)
    assert compiled(text, until="ptx", num_warps=16).metadata["threads"] == 256
    assert compiled(text, until="ptx", num_warps=16, keep_config=True).metadata["threads"] == 512
    assert compiled(kernel(20_000, 2048), until="ptx", num_warps=16).metadata["threads"] == 512


@triton.jit
def largest(x, out, n, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    tl.store(out + tl.program_id(0), tl.max(tl.load(x + tl.program_id(0) * n + k, k < n, 0.0)))


@pytest.mark.parametrize("device", DEVICES)
def test_prefetching_for_later_programs_changes_nothing(device):
    text, rows = ttir(largest, "*fp64:16 *fp64:16 i32:16", BLOCK=32768), 34
    assert "prefetch.global.L2" in compiled(text, until="ptx", num_warps=32).asm["ptx"]
    x, out = numbers(rows * 48).astype(np.float64).reshape(rows, 48), np.zeros(rows)
    launcher(text, device, num_warps=32)((rows,), [x, out, 48])
    np.testing.assert_array_equal(out, x.max(1))


def test_a_shifted_row_moves_as_vectors():
    text = kernel(0, 256, aligned=False)
    for disable, has_vectors in (((), True), (("align-rows",), False)):
        ptx = Build(text, warps=2, disable=disable).translate("ptx").asm["ptx"]
        assert ("ld.global.v4" in ptx, "st.global.v4" in ptx) == (has_vectors, has_vectors)


@pytest.mark.parametrize(
    ("length", "block", "warps"), [(2048, 1024, 8), (1 << 20, 2048, 8), (0, 1024, 8), (50_000, 1024, 4)]
)
def test_shared_memory_is_not_spent_where_it_would_not_pay(length, block, warps):
    assert "local_alloc" not in Build(kernel(length, block), warps=warps).text


@triton.jit
def moments(x, out, n, scale):
    k = tl.arange(0, 32768)
    values = tl.load(x + tl.program_id(0) * n + k, k < n, 0.0).to(tl.float32) * scale
    centred = values - tl.sum(values) / 32768
    largest = tl.max(centred)
    tl.store(out + tl.program_id(0), tl.sum(tl.exp(centred - largest)) + tl.sum(values * values))


@pytest.mark.parametrize("device", DEVICES)
def test_a_parked_row_gives_the_same_result(device):
    text, x, out = ttir(moments, "*fp16:16 *fp32 i32:16 fp32"), (64 * numbers(64_000)).astype(np.float16), numbers(2)
    assert compiled(text, until="ptx", num_warps=16).metadata["shared"] >= 2 * 32768
    launcher(text, device, num_warps=16)((2,), [x, out, 32_000, 1.5])
    values = np.pad(x.reshape(2, -1).astype(np.float64) * 1.5, ((0, 0), (0, 768)))
    np.testing.assert_allclose(out, np.exp(values - values.max(1)[:, None]).sum(1) + (values**2).sum(1), rtol=1e-5)


@triton.jit
def less_total(x, y, out, N: tl.constexpr):
    x, y, out = x + tl.program_id(0) * N, y + tl.program_id(0) * N, out + tl.program_id(0) * N
    totals = tl.zeros([2048], tl.float32)
    for start in range(0, N, 2048):
        totals += tl.load(x + start + tl.arange(0, 2048))
    total = tl.sum(totals)
    for start in range(0, N, 2048):
        k = start + tl.arange(0, 2048)
        tl.store(out + k, tl.load(x + k) - tl.load(y + k) * total)


@pytest.mark.parametrize("device", DEVICES)
def test_a_row_that_is_new_to_the_storing_loop_is_prefetched(device):
    length = 24_576
    text = ttir(less_total, "*fp32:16 *fp32:16 *fp32:16", N=length)
    assert "prefetch.global.L2" in compiled(text, until="ptx", num_warps=16).asm["ptx"]
    assert "prefetch" not in compiled(kernel(length, 2048), until="ptx", num_warps=16).asm["ptx"]
    (x, y), out = numbers(4 * length).reshape(2, 2, length), np.zeros((2, length), np.float32)
    launcher(text, device, num_warps=16)((2,), [x, y, out])
    np.testing.assert_allclose(out, x - y * x.sum(1, np.float64)[:, None], atol=1e-5)


@triton.jit
def scaled_columns(x, y, scales, totals, COLUMNS: tl.constexpr):
    column = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    inside, total = column < COLUMNS, tl.zeros([64, 64], tl.float32)
    scale, shift = tl.load(scales + column, inside), tl.load(scales + COLUMNS + column, inside)
    for start in range(0, 512, 64):
        at = column + (start + tl.arange(0, 64)[None, :]) * COLUMNS
        values = tl.load(x + at, inside) * scale + shift
        tl.store(y + at, values, inside)
        total += values
    tl.store(totals + column, tl.sum(total, 1)[:, None], inside)


def test_groups_leave_room_for_a_single_wave_of_programs():
    def loads(programs):
        text = ttir(scaled_columns, "*fp32:16 *fp32:16 *fp32:16 *fp32:16", COLUMNS=64 * programs)
        return compiled(text, until="ttgir", num_warps=16).asm["ttgir"].count("tt.load")

    assert loads(200) < loads(100) == loads(2000)
