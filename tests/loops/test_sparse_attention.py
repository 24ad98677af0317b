"""Attention over lists of blocks, as FlexAttention's: lengths that are loaded, and user code between the dots."""

import ctypes

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import HALVES, Build, integers, poisoned, product
from support.loop_kernels import ttir
from support.simulated_driver import Driver, in_own_process, load_library
from triton.language.extra import libdevice

import tt_opt
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.compiler import run_passes
from tt_opt.dialects import ttg, ttng
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.runtime import cuda
from tt_opt.runtime.launches import Device, Resolver

LOG2_E = tl.constexpr(1.44269504)


@triton.jit
def forward(q, k, v, out, counts, blocks, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, MOD: tl.constexpr):
    """Each program has a list of four blocks, of which `counts` says how many are used."""
    program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    m, d = program * BM + tl.arange(0, BM)[:, None], tl.arange(0, D)[None, :]
    queries = tl.load(q + m * D + d)
    peak, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    mixed = tl.zeros((BM, D), tl.float32)
    for index in range(tl.load(counts + program)):
        n = tl.load(blocks + 4 * program + index) * BN + tl.arange(0, BN)
        score = tl.dot(queries, tl.load(k + n[:, None] * D + d).T) * 0.1
        if MOD == "cap":
            score = libdevice.tanh(score * 0.125) * 8
        if MOD == "table":
            score += tl.load(v + 256 + m - n[None, :])
        score = tl.where((m + n[None, :]) & 255 < 100, score, -1e30 if MOD == "finite" else float("-inf")) * LOG2_E
        new_peak = tl.maximum(peak, tl.max(score, 1))
        shift = tl.where(new_peak == float("-inf"), 0, new_peak)
        weight, decay = tl.exp2(score - shift[:, None]), tl.exp2(peak - shift)
        mixed = tl.dot(weight.to(tl.float16), tl.load(v + n[:, None] * D + d), mixed * decay[:, None])
        peak, total = new_peak, total * decay + tl.sum(weight, 1)
    tl.store(out + m * D + d, mixed / tl.where(total == 0, 1, total)[:, None])


@triton.jit
def backward(q, k, v, do, bias, dq, dk, dv, counts, T, D: tl.constexpr, BM: tl.constexpr, HALF: tl.constexpr):
    """Two kernels under an `if`, with the dots of attention's backward pass and a simpler function between them."""
    program, d = tl.program_id(0), tl.arange(0, D)[None, :]
    rows = tl.arange(0, BM)[:, None]
    first, second = tl.zeros((BM, D), tl.float32), tl.zeros((BM, D), tl.float32)
    if program >= HALF:
        own = ((program - HALF) * BM + rows) * D + d
        queries, gradients = tl.load(q + own), tl.load(do + own)
        for block in range(tl.load(counts + program)):
            n = block * 64 + tl.arange(0, 64)[:, None]
            keys = tl.load(k + n * D + d, n < T, 0.0)
            weight = tl.where(rows >= n.T, tl.dot(queries, keys.T), 0)
            slope = weight * tl.dot(gradients, tl.load(v + n * D + d, n < T, 0.0).T)
            first = tl.dot(slope.to(tl.float16), keys, first)
        tl.store(dq + own, first)
    else:
        own = (program * BM + rows) * D + d
        keys, values = tl.load(k + own), tl.load(v + own)
        for block in range(tl.load(counts + program)):
            m = block * 64 + tl.arange(0, 64)
            queries = tl.load(q + m[:, None] * D + d, m[:, None] < T, 0.0)
            shift = tl.load(bias + 1 + m, m < T, 0.0)
            weight = tl.where(m[None, :] >= rows, tl.dot(keys, queries.T), 0) + shift[None, :]
            gradients = tl.load(do + m[:, None] * D + d, m[:, None] < T, 0.0)
            first = tl.dot(weight.to(tl.float16), gradients, first)
            second = tl.dot((weight * tl.dot(values, gradients.T)).to(tl.float16), queries, second)
        tl.store(dv + own, first)
        tl.store(dk + own, second)


@triton.jit
def chunks(a, b, out, places, B: tl.constexpr):
    """Block pointers at loaded positions, as in flash-linear-attention's sequences of any lengths."""
    start, length = tl.load(places + 2 * tl.program_id(0)) * B, tl.load(places + 2 * tl.program_id(0) + 1)
    square = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    for row in range(start, start + 2 * B, B):
        tile = tl.make_block_ptr(a + 2 * B * B, (length, B), (B, 1), (row, 0), (B, B), (1, 0))
        total = tl.dot(tl.load(tile, boundary_check=(0, 1), padding_option="zero"), tl.load(b + square), total)
    tl.store(out + tl.program_id(0) * B * B + square, total)


@triton.jit
def segments(a, b, out, ends, count, B: tl.constexpr):
    """Finds its segment of rows by bisection, and sums its products in a `while` loop."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if tl.load(ends + middle + 1) <= tl.program_id(0) * B:
            low = middle + 1
        else:
            high = middle
    row, end = tl.load(ends + low), tl.load(ends + low + 1)
    rows, columns = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    total = tl.zeros((B, B), tl.float32)
    while row < end:
        tile = tl.load(a + (row + rows) * B + columns, row + rows < end, 0.0)
        total = tl.dot(tile, tl.load(b + rows * B + columns), total)
        row += B
    tl.store(out + (tl.program_id(0) * B + rows) * B + columns, total + row)


def forward_of(mod, d=32, bm=64, bn=64):
    return ttir(forward, HALVES + " *fp16:16 *i32:16 *i32:16", D=d, BM=bm, BN=bn, MOD=mod)


def backward_of(d, bm):
    return ttir(backward, HALVES + " *fp16:16" + " *fp32:16" * 4 + " *i32:16 i32", D=d, BM=bm, HALF=2)


def attend(q, k, v, first_row, blocks, mod):
    n = (64 * blocks[:, None] + np.arange(64)).ravel()
    score = product(q, k[n].T).astype(np.float64) * 0.1
    score = np.tanh(score / 8) * 8 if mod == "cap" else score
    m = first_row + np.arange(len(q))[:, None]
    score = score + v.ravel()[256 + m - n] if mod == "table" else score
    is_seen = (m + n) & 255 < 100
    score = np.where(is_seen, score, -1e30 if mod == "finite" else -np.inf)
    weight = np.exp(score - score.max(1, keepdims=True, initial=-1e35))
    return product(weight / np.maximum(weight.sum(1, keepdims=True), 1), v[n])


def problem(programs, mod):
    """The arguments of `forward`, and its output."""
    q, k, v = integers(programs, 64, 32) * 2, integers(256, 32, seed=1), integers(256, 32, seed=2)
    counts = np.resize(np.array([2, 1, 0, 0, 3, 0, 0, 1], np.int32), programs)
    blocks = (np.arange(4 * programs, dtype=np.int32) * 3 + 1).reshape(programs, 4) % 4
    blocks[0] = 1  # Some rows then see nothing but masked scores.
    want = np.array([attend(q[n], k, v, 64 * n, blocks[n, : counts[n]], mod) for n in range(programs)])
    return [q, k, v, poisoned(*q.shape), counts, blocks], want


@pytest.mark.parametrize(("mod", "grid"), [("plain", (3, 5)), ("cap", (2, 1)), ("finite", (1, 1)), ("table", (2, 1))])
def test_programs_of_loaded_lengths_are_drawn_from_a_counter(mod, grid):
    built, (args, want) = Build(forward_of(mod), stages=2), problem(grid[0] * grid[1], mod)
    assert "tt_opt.tickets" in built.fast_text and "tt_opt.overlapped" in built.fast_text
    built.check(grid, args, 3, want, 4e-3)
    assert not built.ran_plain


@triton.jit
def biased_softmax(q, bias, out, length):
    keys = tl.arange(0, 16)[None, :]
    tile = tl.arange(0, 16)[:, None] * 16 + keys
    score = tl.dot(tl.load(q + tile), tl.load(q + tile)) + tl.load(bias + tile)
    score = tl.where(keys < length, score * 0.125, float("-inf")) * LOG2_E
    weight = tl.exp2(score - tl.max(score, 1)[:, None])
    tl.store(out + tile, weight / tl.sum(weight, 1)[:, None])


def test_a_row_that_a_finite_bias_masks_off_gets_equal_weights():
    kernel, out = tt_opt.compile(ttir(biased_softmax, "*fp16 *fp32 *fp32 i32"), device="sim"), np.zeros((16, 16), "f4")
    kernel[1](integers(16, 16), np.full((16, 16), -1e30, "f4"), out, 8)
    np.testing.assert_allclose(out, np.tile([1 / 8] * 8 + [0] * 8, (16, 1)), rtol=1e-6)


@pytest.mark.parametrize("launcher", ["python", "library"])
@in_own_process
def test_launchers_zero_the_counter_if_there_are_more_programs_than_ctas(launcher, tmp_path):
    kernel, (args, want) = Build(forward_of("plain"), stages=2).translate("cubin"), problem(4, "plain")
    assert kernel.metadata["format_version"] == 3
    driver = Driver(tmp_path, 90, [kernel], args)
    if launcher == "python":
        launch, passed = cuda.Launcher(kernel, stream=0), [ctypes.c_void_p(arg.ctypes.data) for arg in args]
    else:
        launch, passed = load_library(tmp_path, [kernel]), args
    for programs, zeroings in ((1, 0), (4, 1)):
        assert not launch((programs, 1, 1), passed)
        assert driver.calls.count("cuMemsetD8Async") == zeroings
    np.testing.assert_allclose(args[3], want, rtol=0, atol=4e-3)


@pytest.mark.gpu
def test_each_replay_of_a_graph_draws_all_programs_again():
    torch = pytest.importorskip("torch")
    kernel, (args, want) = tt_opt.compile(forward_of("cap"), arch="sm_90"), problem(37 * 29, "cap")
    args, graph = [torch.from_numpy(arg).cuda() for arg in args], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[37, 29](*args)
    for launch in (graph.replay, graph.replay, lambda: kernel[37, 29](*args)):
        args[3].fill_(np.nan)
        launch()
        np.testing.assert_allclose(args[3].cpu().numpy(), want, rtol=0, atol=4e-3)


def test_both_halves_of_a_backward_pass_share_one_producer():
    built, length = Build(backward_of(32, 64), stages=2), 120
    assert "tt_opt.tickets" in built.fast_text and "async_copy_global_to_local" in built.fast_text
    q, k, v, do = (integers(128, 32, seed=seed) for seed in range(4))
    bias, counts = integers(129, dtype=np.float32), np.array([2, 1, 0, 2], np.int32)
    want = np.zeros((3, 2, 64, 32), np.float32)
    for program, count in enumerate(counts):
        own, seen = slice(program % 2 * 64, program % 2 * 64 + 64), slice(min(64 * count, length))
        if program >= 2:
            slope = np.tril(product(q[own], k[seen].T)) * product(do[own], v[seen].T)
            want[0, program - 2] = product(slope.astype(np.float16), k[seen])
        else:
            weight = np.triu(product(k[own], q[seen].T)) + bias[1:][seen]
            want[1, program] = product((weight * product(v[own], do[seen].T)).astype(np.float16), q[seen])
            want[2, program] = product(weight, do[seen])
    for index, output in enumerate(want):
        args = [q, k, v, do, bias, *(poisoned(128, 32, dtype=np.float32) for _ in want), counts, length]
        built.check((4,), args, 5 + index, output, simulate=index == 1)
        assert not built.ran_plain


def test_outputs_that_lie_side_by_side_pass_the_guards():
    resolver = Resolver(LaunchPlan.from_metadata(Build(backward_of(32, 64), stages=2).translate("ptx").metadata))
    size = 128 * 32 * 4
    for outputs in ([0, size, 2 * size], [2 * size, size, 0]):
        numbers = [*(index << 30 for index in range(1, 6)), *((9 << 30) + at for at in outputs), 7 << 30, 128]
        assert resolver.resolve((4, 1, 1), numbers, lambda _: Device(1, 1)).version == 0


@triton.jit
def stride_spelt_twice(a, b, out, pitch, K, PITCH: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    rows = b + i[:, None] * pitch + i[None, :]
    for k in range(0, K, 64):
        total = tl.dot(tl.load(a + i[:, None] * 64 + i[None, :] + k * 64), tl.load(rows, k + i[:, None] < K, 0), total)
        rows += 64 * PITCH
    tl.store(out + i[:, None] * 64 + i[None, :], total)


def test_no_tensor_map_starts_before_its_pointer():
    built = Build(ttir(stride_spelt_twice, "*fp16:16 *fp16:16 *fp32:16 i32:16 i32:16", PITCH=128))
    resolver, pointers = (
        Resolver(LaunchPlan.from_metadata(built.translate("ptx").metadata)),
        [1 << 32, 2 << 32, 3 << 32],
    )
    launch = resolver.resolve((1, 1, 1), [*pointers, 128, 1024], lambda _: Device(1, 1))
    assert all(encoding.address % (1 << 32) < 1 << 20 for encoding, _ in launch.tensor_maps)
    a, b = integers(2, 64, 64), integers(112, 128)
    want = product(a[0], b[:64, :64]) + product(a[1, :, :48], b[64:, :64])
    built.check((1,), [a, b, poisoned(64, 64, dtype=np.float32), 128, 112], 2, want)


def test_a_loaded_position_before_the_start_reads_zeros():
    built = Build(ttir(chunks, "*fp16:16 *fp16:16 *fp32:16 *i32:16", B=64), stages=2)
    assert "async_tma_copy_global_to_local" in built.fast_text
    a, b, places = integers(320, 64), integers(64, 64), np.array([[-1, 40], [-2, 100], [1, 150]], np.int32)
    want = []
    for start, length in places:
        rows = 64 * start + np.arange(128)
        want.append(product(np.where(((rows >= 0) & (rows < length))[:, None], a[128 + rows], 0), b))
    want = np.array(want).reshape(3, 2, 64, 64).sum(1)
    built.check((3,), [a, b, poisoned(3, 64, 64, dtype=np.float32), places], 2, want)
    assert not built.ran_plain


def test_while_loops_that_search_or_count_get_a_producer():
    built = Build(ttir(segments, "*fp16:16 *fp16:16 *fp32:16 *i32:16 i32", B=64), stages=2)
    assert "warp_specialize" in built.fast_text and "tt_opt.tickets" in built.fast_text
    a, b, ends = integers(320, 64), integers(64, 64), np.array([0, 10, 150, 150, 320], np.int32)
    want = []
    for segment in np.searchsorted(ends, 64 * np.arange(5), "right"):
        first, end = ends[segment - 1 : segment + 1]
        tiles = np.pad(a[first:end], ((0, (first - end) % 64), (0, 0))).reshape(-1, 64, 64)
        want.append(product(tiles.sum(0), b) + first + 64 * len(tiles))
    built.check((5,), [a, b, poisoned(5, 64, 64, dtype=np.float32), ends, 4], 2, np.array(want))
    assert not built.ran_plain


FULL_SIZE = {
    "forward": lambda: Build(forward_of("plain", d=64, bm=128, bn=128), warps=4),
    "backward": lambda: Build(backward_of(128, 128), warps=8),
}


@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_first_build_fits_the_registers_and_joins_no_warp_groups(name):
    built = FULL_SIZE[name]()
    assert built.module.num_warps == 8 and "tt_opt.tickets" in built.fast_text
    assembled = toolkit.assemble(built.translate("ptx").asm["ptx"], "sm_90a")
    assert not assembled.warnings
    assert assembled.spilled_bytes[name] <= 64
    run_passes(built.module, ["make-lowerable"], built.options)
    loops = [loop for loop in innermost_loops(built.module.kernel()) if loop.find(ttng.WarpGroupDot)]
    assert loops and not any(loop.find(ttg.LocalBarrier) for loop in loops)
