"""Warps and stages are hints, and a bet that ptxas shows to be lost is withdrawn. `keep_config` turns the hints off."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.corpus_cases import case
from support.gpu_running import DEVICES, check_case, compiled
from support.loop_builds import HALVES, integers, poisoned, product
from support.loop_kernels import ttir

import tt_opt
from tt_opt.codegen.nvidia import backend
from tt_opt.compiler import translation
from tt_opt.compiler.bets import Report
from tt_opt.ir.diagnostics import OutOfChipMemory, handle_diagnostics
from tt_opt.passes.registry import PipelineError
from tt_opt.passes.warp_specialization import dot_order
from tt_opt.runtime import cuda, sim
from tt_opt.syntax import parse
from tt_opt.targets.options import Options


@triton.jit
def staged_product(a, b, c, K, STAGES: tl.constexpr, LOOKS: tl.constexpr):
    rows, columns = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, K, 128, num_stages=STAGES):
        total = tl.dot(tl.load(a + rows * K + k + columns), tl.load(b + (k + rows) * 128 + columns), total)
    if LOOKS:
        total += tl.extra.cuda.smid()
    tl.store(c + rows * 128 + columns, total)


@triton.jit
def normalize(x, out, WAITS: tl.constexpr, LOOKS: tl.constexpr):
    at = tl.program_id(0) * 16384 + tl.arange(0, 16384)
    row = tl.load(x + at, volatile=WAITS)
    if LOOKS:
        row += tl.extra.cuda.smid()
    tl.store(out + at, row - tl.max(row))


@triton.jit
def attention_backward(q, k, v, do, dk, dv, peaks, deltas, T, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    n, d = tl.program_id(0) * BN + tl.arange(0, BN), tl.arange(0, D)
    own = n[:, None] * D + d[None, :]
    keys, values = tl.load(k + own), tl.load(v + own)
    dkeys, dvalues = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, T, BM):
        m = start + tl.arange(0, BM)
        tile = m[:, None] * D + d[None, :]
        queries, douts = tl.load(q + tile), tl.load(do + tile)
        p = tl.exp2(tl.dot(keys, tl.trans(queries)) - tl.load(peaks + m)[None, :])
        p = tl.where(m[None, :] >= n[:, None], p, 0.0)
        dvalues = tl.dot(p.to(tl.float16), douts, dvalues)
        ds = p * (tl.dot(values, tl.trans(douts)) - tl.load(deltas + m)[None, :])
        dkeys = tl.dot(ds.to(tl.float16), queries, dkeys)
    tl.store(dk + own, dkeys)
    tl.store(dv + own, dvalues)


def built(text, **options):
    """The artifacts, and all that was said on the way."""
    said = []
    with handle_diagnostics(said.append):
        artifacts = compiled(text, **options)
    return artifacts, "\n".join(f"{each.severity}: {each.message}" for each in said)


def run(artifacts, device, programs, args):
    if device == "sim":
        sim.Launcher(artifacts)((programs, 1, 1), args)
    else:
        cuda.launch_with_copies(artifacts, (programs, 1, 1), args)


def product_of(stages=None, looks=False):
    return ttir(staged_product, f"{HALVES} i32:16", STAGES=stages, LOOKS=looks)


def rows_of(waits=False, looks=False):
    return ttir(normalize, "*fp32:16 *fp32:16", WAITS=waits, LOOKS=looks)


@pytest.mark.parametrize(("own", "option"), [(None, 5), (5, 3)])
@pytest.mark.parametrize("device", DEVICES)
def test_stages_that_do_not_fit_become_as_many_as_do(own, option, device):
    artifacts, said = built(product_of(own), num_warps=8, num_stages=option)
    assert artifacts.metadata["num_stages"] == 3
    assert "warning: 5 stages need" in said and "the kernel is built with 3" in said
    a, b, c = integers(128, 512), integers(512, 128), poisoned(128, 128)
    run(artifacts, device, 1, [a, b, c, 512])
    np.testing.assert_array_equal(c, product(a, b))


@pytest.mark.parametrize(("looks", "keep_config"), [(True, False), (False, True)])
def test_stages_that_must_stay_are_an_error(looks, keep_config):
    with pytest.raises(OutOfChipMemory, match="with 2 stages fewer"):
        compiled(product_of(looks=looks), until="ptx", num_warps=8, num_stages=5, keep_config=keep_config)


@triton.jit
def scale_channels(x, weights, biases, out, n, width):
    for start in range(0, n, 16384):
        at = start + tl.arange(0, 16384)
        weight, bias = tl.load(weights + at // width, at < n), tl.load(biases + at // width, at < n)
        tl.store(out + at, tl.load(x + at, at < n) * weight + bias, at < n)


def test_many_masked_gathers_are_not_all_live_at_once():
    text = ttir(scale_channels, "*fp32:16 *fp32:16 *fp32:16 *fp32:16 i32:16 i32")
    assert built(text, num_warps=8, keep_config=True)[0].metadata["spills"] <= 128


def test_a_block_that_spills_on_32_warps_gets_fewer():
    text = ttir(scale_channels, "*fp32:16 *fp32:16 *fp32:16 *fp32:16 i32:16 i32")
    artifacts, _ = built(text, num_warps=32)
    assert artifacts.metadata["num_warps"] < 32
    assert artifacts.metadata["spills"] <= 128


@pytest.mark.parametrize("device", DEVICES)
def test_a_block_that_spills_gets_more_warps(device):
    artifacts, said = built(rows_of(), num_warps=2)
    assert [artifacts.metadata[key] for key in ("num_warps", "threads", "spills")] == [4, 128, 0]
    assert "remark: built again with 4 warps: with 2, each thread spilled" in said
    assert "warning" not in said
    x, out = integers(2, 16384, dtype=np.float32), poisoned(2, 16384, dtype=np.float32)
    run(artifacts, device, 2, [x, out])
    np.testing.assert_array_equal(out, x - x.max(1, keepdims=True))


@triton.jit
def long_rows(x, out):
    at = tl.program_id(0) * 32768 + tl.arange(0, 32768)
    row = tl.load(x + at)
    tl.store(out + at, row - tl.max(row))


@pytest.mark.parametrize("device", DEVICES)
def test_a_very_long_block_gets_all_threads_before_its_first_build(device):
    artifacts, said = built(ttir(long_rows, "*fp32:16 *fp32:16"), num_warps=4)
    assert artifacts.metadata["threads"] == 1024 and "built again" not in said
    x, out = integers(2, 32768, dtype=np.float32), poisoned(2, 32768, dtype=np.float32)
    run(artifacts, device, 2, [x, out])
    np.testing.assert_array_equal(out, x - x.max(1, keepdims=True))


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ({}, {"keep_config": True}),
        ({}, {"launch_cooperative_grid": True}),
        ({"waits": True}, {}),
        ({"looks": True}, {}),
    ],
)
def test_warps_that_must_stay_spill(kernel, options):
    artifacts, said = built(rows_of(**kernel), num_warps=2, **options)
    assert artifacts.metadata["threads"] == 64
    assert "warning: each thread spills" in said


def test_given_ttgir_keeps_its_warps_and_stages():
    wide = compiled(rows_of(), until="ttgir", num_warps=2).asm["ttgir"]
    assert built(wide)[0].metadata["threads"] == 64
    deep = compiled(product_of(), until="ttgir", num_warps=8, num_stages=5).asm["ttgir"]
    with pytest.raises(OutOfChipMemory):
        compiled(deep, until="ptx")


def test_a_chip_with_fewer_warps_uses_all_it_has():
    softmax = case("softmax")
    artifacts, said = built(softmax.ttir.read_text(), arch="gfx942", until="amdgcn", num_warps=32)
    assert (artifacts.metadata["num_warps"], artifacts.metadata["threads"]) == (16, 1024)
    assert "remark: a CTA has 16 warps in place of 32" in said
    args = softmax.arguments()
    sim.Launcher(artifacts)(softmax.grid, args)
    softmax.check(args)
    with pytest.raises(PipelineError, match="at most 16 on gfx942"):
        compiled(softmax.ttir.read_text(), "gfx942", "amdgcn", num_warps=32, keep_config=True)


@pytest.mark.parametrize("name", ["matmul_f16", "vector_add", "softmax", "grid_3d_scalar_store", "welford"])
def test_keep_config_gives_each_program_one_cta_of_its_warps(name):
    version = compiled(case(name).ttir.read_text(), until="ptx", num_warps=8, keep_config=True).metadata
    while version:
        assert (version["threads"], version["persistent"]) == (256, False)
        assert version["ctas"] == [["grid", 0], ["grid", 1], ["grid", 2]]
        version = version.get("fallback")
    check_case(case(name), "sim", num_warps=8, keep_config=True)


@pytest.mark.parametrize("device", DEVICES)
def test_an_attention_backward_loses_the_bets_that_make_it_spill(device, monkeypatch):
    text = ttir(attention_backward, f"{HALVES} {HALVES} *fp32:16 *fp32:16 i32:16", D=128, BM=128, BN=128)
    assert "do not start together" in built(text, until="ttgir", num_warps=8, num_stages=2)[1]
    monkeypatch.setattr(dot_order, "REGISTERS_PER_THREAD", 512)  # An estimate that turns out wrong.
    kept, said = built(text, num_warps=8, num_stages=2)
    assert "remark: built again without --group-dots" in said
    assert kept.metadata["spills"] < 500

    q, k, v, do = (integers(128, 128, seed=seed) / np.float16(8) for seed in range(4))
    peaks, deltas = (integers(128, dtype=np.float32, seed=seed) / np.float32(2) for seed in range(2))
    dk, dv = poisoned(128, 128), poisoned(128, 128)
    run(kept, device, 1, [q, k, v, do, dk, dv, peaks, deltas, 128])
    p = np.triu(np.exp2(product(k, q.T) - peaks))
    np.testing.assert_allclose(dv, product(p, do), atol=2e-2)
    np.testing.assert_allclose(dk, product(p * (product(v, do.T) - deltas), q), atol=2e-2)


def test_a_kernel_that_comes_out_well_is_built_once(monkeypatch):
    calls, translate = [], backend.translate
    monkeypatch.setattr(backend, "translate", lambda *args, **named: calls.append(args) or translate(*args, **named))
    module = parse(case("matmul_f16").ttir.read_text())
    assert translation.translate(module, Options("sm_90")).metadata["persistent"]
    assert [args[0] for args in calls] == [module]


def report(registers=64, spilled=0, serial=False, dots=False):
    return Report(dots, 128, registers, spilled, serial)


@pytest.mark.parametrize(
    ("bet", "plain", "is_lost"),
    [
        (report(255, 900), report(255, 400), True),
        (report(255, 900), report(255, 800), False),
        (report(255, serial=True, dots=True), report(255, 16, dots=True), True),
        (report(255, serial=True, dots=True), report(255, 900, dots=True), False),
        (report(200), report(48), True),
        (report(200), report(96), False),
    ],
)
def test_a_bet_is_lost_only_if_the_plain_build_is_clearly_better(bet, plain, is_lost):
    assert bet.trouble
    assert plain.is_better_than(bet) == is_lost


def test_a_text_that_is_read_again_gives_what_a_copied_module_does(monkeypatch):
    monkeypatch.setenv("TT_CACHE_DIR", "")
    text = ttir(staged_product, "*fp16:16 *fp16:16 *fp32:16 i32:16", STAGES=6, LOOKS=False)
    options, said = {"arch": "sm_80", "device": "sim", "enable_fp_fusion": False}, []
    with handle_diagnostics(said.append):
        read, copied = (tt_opt.compile(program, **options).asm for program in (text, parse(text)))
    assert sum("the kernel is built with" in each.message for each in said) == 2
    assert '"tt_opt.enable-fp-fusion" = false' in read["ttgir"] and read["ptx"] == copied["ptx"]
