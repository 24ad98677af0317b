"""Persistent products that store a program's results during the next one's dots."""

from functools import cache

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import HALVES, Build, integers, product
from support.loop_kernels import experts, routed, ttir

import tt_opt
from tt_opt.compiler.translation import translate
from tt_opt.dialects import scf
from tt_opt.ir.diagnostics import handle_diagnostics
from tt_opt.runtime.cuda import launch_with_copies
from tt_opt.runtime.sim import Launcher
from tt_opt.syntax import parse

EXPERTS = f"{HALVES} *fp32:16 *i32:16 *i32:16 *i32:16 i32 i32:16 i32:16"


def deferring(text):
    build = Build(text, warps=8, enable=("gather-tiles", "defer-stores"))
    assert "tt_opt.held_back" in build.lowerable_text
    return build


@cache
def build_experts(columns):
    return deferring(ttir(experts, EXPERTS, BM=128, BN=columns, SCALED=False))


# None, some or all of the pieces leave during the loop. A tile of 128 columns is half of a pair, with its own store.
@pytest.mark.parametrize(("columns", "iterations"), [(256, 1), (256, 7), (256, 10), (128, 6), (128, 12), (128, 14)])
def test_every_piece_is_stored_however_long_the_next_loop_is(columns, iterations):
    owners = [0, 2, -1, 1, 0, 1]
    args, want = routed(128, owners, used=5, depth=64 * iterations - 16, columns=240, padding=(0, 70))
    build = build_experts(columns)
    build.check((len(owners) * 256 // columns,), args, 2, want)
    assert not build.ran_plain


@pytest.mark.gpu
@pytest.mark.parametrize(("columns", "iterations"), [(256, 6), (256, 9), (128, 11), (128, 13)])
def test_more_programs_than_multiprocessors(columns, iterations):
    owners = [0, 2, -1, 1, 0] * 30
    args, want = routed(128, owners, used=148, depth=64 * iterations, columns=512, padding=(0, 70))
    launch_with_copies(build_experts(columns).translate("cubin"), (len(owners) * 512 // columns, 1, 1), args)
    np.testing.assert_array_equal(args[2], want)


@triton.jit
def overwrites_its_rows(x, w, out, tokens, K):
    i, j, k = tl.arange(0, 128), tl.arange(0, 256), tl.arange(0, 64)
    block = tl.program_id(0) * 128
    rows, total = tl.load(tokens + block + i)[:, None], tl.zeros((128, 256), tl.float32)
    for start in range(0, K, 64):
        weights = tl.load(w + (start + k[:, None]) * 256 + j[None, :])
        total = tl.dot(tl.load(x + rows * K + start + k[None, :]), weights, total)
    tl.store(out + tl.load(tokens + block + 127 - i)[:, None] * 256 + j[None, :], (total * 0).to(tl.int8))
    tl.store(out + rows * 256 + j[None, :], total.to(tl.int8))


@pytest.mark.parametrize("iterations", [2, 8, 14])
def test_two_stores_to_one_tile_from_different_warps_keep_their_order(iterations):
    build = deferring(ttir(overwrites_its_rows, "*fp16:16 *fp16:16 *i8:16 *i32:16 i32:16"))
    x, w = integers(5 * 128, 64 * iterations) // 2, integers(64 * iterations, 256).clip(-1, 1) * np.float16(0.25)
    tokens = np.arange(len(x), dtype=np.int32)[::-1].copy()
    want = product(x, w).astype(np.int8)
    build.check((5,), [x, w, np.full(want.shape, 99, np.int8), tokens, len(w)], 2, want)
    assert not build.ran_plain


def test_only_this_bet_is_withdrawn_if_the_results_do_not_fit(monkeypatch):
    monkeypatch.setattr(scf, "NO_LICM", {})  # The addresses of all pieces then take registers too.
    said = []
    with handle_diagnostics(said.append):
        kernel = tt_opt.compile(ttir(experts, EXPERTS, BM=128, BN=128, SCALED=False), arch="sm_90", num_warps=8)
    rebuilds = [each.message for each in said if "built again" in each.message]
    assert len(rebuilds) == 1 and "without --defer-stores: each thread spilled" in rebuilds[0]
    assert kernel.metadata["spills"] == 0 and "vote.sync.any" in kernel.asm["ptx"]


def test_a_loop_over_drawn_programs_ends_with_the_last_of_them():
    build, instructions = build_experts(256), []
    args, want = routed(128, [0] * 40, used=1, depth=64, columns=240)
    for text in (build.text, build.text.replace("{tt_opt.goes_on}", "")):
        launch = Launcher(translate(parse(text, "kernel.ttgir"), build.options, "ptx"), stats=True)
        launch((40, 1, 1), args)
        np.testing.assert_array_equal(args[2], want)
        instructions.append(launch.stats.total["instructions"])
    assert instructions[0] < 0.9 * instructions[1]
