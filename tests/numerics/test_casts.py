import itertools

import numpy as np
import pytest

from tt_opt.compiler import run_passes
from tt_opt.interp import run
from tt_opt.interp.numbers import dtype_of
from tt_opt.ir import types
from tt_opt.syntax import parse
from tt_opt.targets.options import Options

FP8 = [types.f8e4m3, types.f8e5m2, types.f8e4m3fnuz, types.f8e5m2fnuz]
WIDER = [types.f16, types.bf16, types.f32, types.f64]
ALL_NARROW, NATIVE_F16 = "expand-casts", "expand-casts=" + "+".join(t.name for t in [*FP8, types.bf16])


def inputs(source):
    """Every value of a narrow type. For a wide one: every f16 and bf16, what lies halfway, and their neighbours."""
    dtype = dtype_of(source)
    if source.bits <= 16:
        return np.arange(1 << source.bits).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        patterns = np.concatenate([inputs(narrow)[::3].astype(dtype) for narrow in WIDER[:2]]).view(
            f"i{dtype.itemsize}"
        )
    halves = [0, *(1 << (source.mantissa_bits - bits - 1) for bits in (7, 10))]
    return np.resize([patterns + half + step for half in halves for step in (-1, 0, 1)], 1 << 19).view(dtype)


def cast(op, source, target, values, passes=(), suffix=""):
    before, after = (f"tensor<{len(values)}x{element}>" for element in (source, target))
    arrow = "->" if op.startswith("tt.") else "to"
    body = f"%y = {op} %x{suffix} : {before} {arrow} {after}\n tt.return %y : {after}"
    module = parse(f"tt.func @f(%x: {before}) -> {after} {{\n {body} \n}}", "cast")
    run_passes(module, list(passes), Options())
    return run(module, 1, [values])[0]


def assert_same_bits(got, want):
    with np.errstate(all="ignore"):
        is_nan = want != want
        np.testing.assert_array_equal(got != got, is_nan)
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}")[~is_nan], want.view(f"u{got.itemsize}")[~is_nan])


NARROWING = [(a, b) for a, b in itertools.product(WIDER, FP8 + WIDER[:2]) if a.bits > b.bits]


@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
@pytest.mark.parametrize(("source", "target"), NARROWING, ids=str)
def test_narrowing(source, target, rounding):
    arguments, suffix = ("tt.fp_to_fp", source, target, inputs(source)), f", rounding = {rounding}"
    assert_same_bits(cast(*arguments, [ALL_NARROW], suffix), cast(*arguments, [], suffix))


@pytest.mark.parametrize("flag", [ALL_NARROW, NATIVE_F16], ids=["integers", "through-f16"])
@pytest.mark.parametrize(("target", "source"), NARROWING, ids=str)
def test_widening_every_value(source, target, flag):
    values = inputs(source)
    with np.errstate(all="ignore"):
        want = values.astype(np.float32).astype(dtype_of(target))
    assert_same_bits(cast("tt.fp_to_fp", source, target, values, [flag]), want)


@pytest.mark.parametrize("op", ["arith.sitofp", "arith.uitofp"])
@pytest.mark.parametrize("target", WIDER[:2], ids=str)
@pytest.mark.parametrize("source", [types.i8, types.i32, types.i64], ids=str)
def test_integers_round_once(source, target, op):
    ties = [(odd << shift) + step for odd in (257, 259) for shift in range(56) for step in (-1, 0, 1)]
    values = np.resize(np.array([source.wrap(sign * n) for n in ties for sign in (1, -1)], dtype_of(source)), 1024)
    assert_same_bits(cast(op, source, target, values, [ALL_NARROW]), cast(op, source, target, values))


@pytest.mark.parametrize("passes", [[], [ALL_NARROW]], ids=["interpreted", "expanded"])
@pytest.mark.parametrize(
    ("target", "rounding", "values", "want"),
    [
        (types.f8e5m2, "rtne", [4.5, 5.5], [4, 6]),
        (types.f8e4m3, "rtne", [17.001, 31.5, 2**-10, 1000], [18, 32, 0, 448]),
        (types.f8e4m3, "rtne", [np.nan, -np.inf], [np.nan, -448]),
        (types.bf16, "rtne", [1.01171875], [1.015625]),
        (types.bf16, "rtz", [1.01171875], [1.0078125]),
    ],
)
def test_known_values(target, rounding, values, want, passes):
    got = cast("tt.fp_to_fp", types.f32, target, np.array(values, np.float32), passes, f", rounding = {rounding}")
    np.testing.assert_array_equal(got.astype(float), want)
