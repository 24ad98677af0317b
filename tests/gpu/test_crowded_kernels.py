"""What keeps large tiles out of trouble on chips without `wgmma`. The inputs are small integers, so sums are exact."""

import ml_dtypes
import numpy as np
import pytest
from support.gpu_running import compiled
from support.kernel_builder import Kernel

from tt_opt import interp
from tt_opt.compiler import run_passes
from tt_opt.dialects import arith, tt, ttg
from tt_opt.ir.diagnostics import handle_diagnostics
from tt_opt.runtime import sim
from tt_opt.syntax import parse, print_module
from tt_opt.targets.options import Options

DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
FP8 = {"f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2}


def simulated(k, arch, args, **options):
    """The artifacts, and what the passes have said."""
    said = []
    with handle_diagnostics(lambda diagnostic: said.append(diagnostic.message)):
        artifacts = compiled(k.text, arch, "llir" if arch.startswith("gfx") else "ptx", **options)
    sim.Launcher(artifacts)((1, 1, 1), args)
    return artifacts, "\n".join(said)


def matrix(shape, element, seed):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(DTYPES[element])


@pytest.mark.parametrize(
    ("arch", "element", "total", "by_columns"),
    [("sm_75", "bf16", "f32", False), ("sm_80", "f32", "f32", True), ("sm_86", "f64", "f64", True)]
    + [("gfx1100", "f32", "f32", False)],
)
def test_a_long_dot_by_fma_is_a_loop(arch, element, total, by_columns):
    k = Kernel(f"*{element}:16 *{element}:16 *{total}:16 i32")
    a, b, out, depth = k.params

    def step(start, sums):
        left = k.load(a + (k.tile(64, 64, 192) + start))
        if by_columns:
            right = k.op(tt.Trans, k.load(b + (k.tile(64, 64, 192) + start)), order=(1, 0))
        else:
            right = k.load(b + (k.tile(64, 64) + start * 64))
        return [k.dot(left, right, sums)]

    (sums,) = k.loop(0, depth, 64, [k.constant(0, total, (64, 64))], step)
    k.store(out + k.tile(64, 64), sums)
    x, y, got = matrix((64, 192), element, 0), matrix((192, 64), element, 1), np.zeros((64, 64), DTYPES[total])
    args = [x.ravel(), (y.T if by_columns else y).ravel(), got.ravel(), 192]
    assert "is a loop that takes" in simulated(k, arch, args, num_warps=2, num_stages=2, keep_config=True)[1]
    np.testing.assert_array_equal(got, x.astype("f8") @ y.astype("f8"))


@pytest.mark.parametrize("arch", ["sm_75", "gfx1100"])
def test_a_chain_of_long_dots_by_fma(arch):
    k = Kernel("*f32:16 *f32:16")
    left, right = (k.load(k.params[0] + k.tile(rows, 64)) for rows in (32, 64))
    zeros = k.constant(0, "f32", (32, 64))
    rounded = k.dot(left, right, zeros).cast(arith.TruncF, "f16").cast(arith.ExtF, "f32")
    k.store(k.params[1] + k.tile(32, 64), k.dot(rounded, right, zeros))
    x, (emitted, interpreted) = matrix((64, 64), "f32", 0), np.zeros((2, 32, 64), np.float32)
    simulated(k, arch, [x.ravel(), emitted.ravel()], num_warps=1, keep_config=True)
    module = parse(k.text, "kernel")
    run_passes(module, ["make-ttir", "make-ttgir", "make-lowerable"], Options(arch=arch, num_warps=1, keep_config=True))
    assert [dot.a.type.is_tensor for dot in module.find(ttg.LocalDot)] == [False, True]
    interp.run(parse(print_module(module), "lowerable"), 1, [x.ravel(), interpreted.ravel()])
    np.testing.assert_array_equal([emitted, interpreted], [x[:32] @ x @ x] * 2)


@pytest.mark.parametrize("narrow", FP8)
@pytest.mark.parametrize(
    ("arch", "wide", "warps", "hint"),
    [("sm_80", "f16", 1, ":16"), ("sm_80", "f32", 8, ":16"), ("sm_75", "bf16", 2, ""), ("sm_75", "f64", 2, ":16")],
)
def test_every_fp8_is_widened_without_the_instruction(arch, narrow, wide, warps, hint):
    k = Kernel(f"*{narrow}{hint} *{wide}:16")
    k.store(k.params[1] + k.arange(256), k.load(k.params[0] + k.arange(256)).cast(tt.FpToFp, wide))
    numbers = np.random.default_rng(0).permutation(256).astype(np.uint8).view(FP8[narrow])
    got, want = np.zeros(256, DTYPES[wide]), numbers.astype("f4")
    simulated(k, arch, [numbers, got], num_warps=warps, keep_config=True)
    with np.errstate(invalid="ignore"):  # Some are signalling NaNs.
        got = got.astype("f4")
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("arch", ["sm_80", "gfx942"])
def test_operands_that_end_anywhere_are_loaded_in_vectors(arch):
    k = Kernel("*f16:16 *f32:16 i32")
    a, out, depth = k.params

    def step(start, sums):
        inside = ((k.arange(32) + start) < depth)[None, :].spread((32, 32))
        tile = k.load(a + (k.tile(32, 32, 96) + start), inside, 0)
        return [k.dot(tile, k.op(tt.Trans, tile, order=(1, 0)), sums)]

    k.store(out + k.tile(32, 32), *k.loop(0, depth, 32, [k.constant(0, "f32", (32, 32))], step))
    x, got = matrix((32, 96), "f16", 0), np.zeros((32, 32), np.float32)
    assert (
        "moves 16 bytes at a time" in simulated(k, arch, [x.ravel(), got.ravel(), 75], num_warps=1)[1].split("dot")[0]
    )
    np.testing.assert_array_equal(got, x[:, :75].astype("f4") @ x[:, :75].T)


@pytest.mark.parametrize("arch", ["sm_80", "gfx1100"])
def test_tiles_that_fill_the_registers_get_more_warps(arch):
    k = Kernel("*f32:16 *f32:16")
    x, y = (k.load(k.params[0] + k.arange(4096, start)) for start in (0, 4096))
    k.store(k.params[1] + k.arange(4096), x - y)
    numbers, got = matrix((2, 4096), "f32", 0), np.zeros(4096, np.float32)
    assert simulated(k, arch, [numbers.ravel(), got], num_warps=1)[0].metadata["num_warps"] == 8
    np.testing.assert_array_equal(got, numbers[0] - numbers[1])
