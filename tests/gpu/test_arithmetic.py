"""The passes of tt_opt/passes/arithmetic, and the back end's shorter sequences, keep what a kernel computes."""

import functools
import itertools
from math import erfc, inf, nan

import ml_dtypes
import numpy as np
import pytest
from support import float_idioms as idioms
from support.gpu_running import DEVICES, compiled, launcher
from support.kernel_builder import Kernel

import tt_opt
from tt_opt import interp
from tt_opt.dialects import arith, tt
from tt_opt.dialects.math import Exp2
from tt_opt.syntax import parse

PASSES = frozenset({"merge-comparisons", "shorten-online-softmax", "approximate-math", "straighten-sines"})
SPECIALS = [0.0, -0.0, inf, -inf, nan, 1e-40, -1e-40, 1e-30, 3e38, -3e38, 88.5, -88.5, 89, -89, -92, -103]
BLOCK = 1024
on_devices = pytest.mark.parametrize("device", DEVICES)


def elementwise(function, result="f32"):
    k = Kernel(f"*f32:16 *{result}:16")
    at = k.program_id() * BLOCK + k.arange(BLOCK)
    value = function(k.load(k.params[0] + at))
    k.store(k.params[1] + at, value if result == "f32" else value.cast(arith.TruncF, result))
    return k.text


def apply(text, x, dtype, device, **options):
    result = np.zeros(len(x), dtype)
    launcher(text, device, **options)((len(x) // BLOCK,), [x, result])
    return result


def arguments():
    sizes = np.geomspace(1e-6, 120, BLOCK - len(SPECIALS) // 2)
    return np.concatenate([SPECIALS, sizes, -sizes]).astype(np.float32)


@on_devices
@pytest.mark.parametrize("name", idioms.ACTIVATIONS)
@pytest.mark.parametrize(("result", "dtype"), [("bf16", ml_dtypes.bfloat16), ("f16", np.float16)])
def test_a_narrowed_activation_at_most_rounds_the_other_way(name, result, dtype, device):
    text, x = elementwise(idioms.ACTIVATIONS[name], result), arguments()
    assert compiled(text, until="ptx").asm["ptx"] != compiled(text, until="ptx", disable=PASSES).asm["ptx"]
    got, want = (apply(text, x, dtype, device, disable=off).astype(np.float64) for off in (frozenset(), PASSES))
    format = ml_dtypes.finfo(dtype)
    # Where 1 cancels, libdevice's result too is only right to a unit in the last place of 1.
    cancelled = {"gelu": 2.0**-21, "tanh_gelu": 2.0**-21}.get(name, 0)
    least = float(format.smallest_subnormal)
    normal = ~(abs(x) < 2.0**-126) | (x == 0)  # libdevice may take the others for zero.
    np.testing.assert_allclose(got[normal], want[normal], rtol=float(format.eps), atol=cancelled + least)
    assert (np.signbit(got) == np.signbit(want))[x == 0].all()
    assert np.isclose(got, want, rtol=0, atol=cancelled, equal_nan=True).mean() > 0.99


@on_devices
def test_one_plus_erf_is_right_to_a_unit_and_does_not_cancel(device):
    text = elementwise(lambda x: idioms.call("erf", x) + 1)
    x = np.concatenate([arguments(), np.linspace(-4, 4, 8 * BLOCK, dtype=np.float32)])
    got, want = apply(text, x, np.float32, device), np.vectorize(erfc)(-x.astype(np.float64))
    assert (np.isnan(got) == np.isnan(x)).all()
    assert not (abs(got - want) > np.where(want < 1, 2.0**-24, 2.0**-23)).any()
    np.testing.assert_allclose(got[x > -3.5], want[x > -3.5], rtol=2.0**-7)  # libdevice has 4 bits left there.


@on_devices
def test_one_plus_tanh_is_right_to_16_bits_in_its_tail(device):
    x = np.linspace(-40, 12, BLOCK, dtype=np.float32)
    got = apply(elementwise(lambda x: idioms.call("tanh", x) + 1, "bf16"), x, ml_dtypes.bfloat16, device)
    np.testing.assert_allclose(got.astype(np.float64), 2 / (1 + np.exp(-2.0 * x.astype(np.float64))), rtol=2.0**-8)


@on_devices
@pytest.mark.parametrize("exponent", [lambda x: x * 2, lambda x: x * x], ids=["doubled", "squared"])
def test_a_power_of_an_exact_number_keeps_its_bits_where_it_cancels(exponent, device):
    def remainder(x):
        power = idioms.call("exp", exponent(x.cast(arith.TruncF, "bf16").cast(arith.ExtF, "f32")))
        return power - x.kernel.load(x.kernel.params[0] + x.kernel.arange(BLOCK) + BLOCK)

    x = np.linspace(2, 8, BLOCK).astype(ml_dtypes.bfloat16).astype(np.float32)
    text, both = elementwise(remainder, "bf16"), np.concatenate([x, np.exp(exponent(x)) * np.float32(1.00001)])
    got, want = np.zeros((2, BLOCK), ml_dtypes.bfloat16)
    launcher(text, device)((1,), [both, got])
    launcher(text, device, disable=PASSES)((1,), [both, want])
    np.testing.assert_array_equal(got, want)


@on_devices
@pytest.mark.parametrize("searched", ["row", "masked row", "other row", "row under another mask"])
def test_a_sum_of_powers_is_accurate_whatever_the_maximum_is_of(searched, device):
    k = Kernel("*f32:16 *f32:16")
    x, mask = k.load(k.params[0] + k.tile(32, 8)), (k.arange(8)[None, :] < 5).spread((32, 8))
    other_mask = (k.arange(8)[None, :] >= 5).spread((32, 8))
    masked, elsewhere = (idioms.where(condition, x, -inf) for condition in (mask, other_mask))
    among = {"row": x, "masked row": masked, "other row": x * 0, "row under another mask": elsewhere}[searched]
    powers = idioms.call("exp", x - k.reduce(among, idioms.extremum, axis=1)[:, None])
    k.store(k.params[1] + k.arange(32), k.reduce(powers if among is x else idioms.where(mask, powers, 0), axis=1))
    assert ("fma.rm" in compiled(k.text, until="ptx").asm["ptx"]) == ("other" in searched)  # libdevice's expf has one.
    data, (got, want) = (
        np.random.default_rng(0).uniform(0, 80, (32, 8)).astype(np.float32),
        np.zeros((2, 32), np.float32),
    )
    launcher(k.text, device)((1,), [data, got])
    interp.run(parse(k.text), (1,), [data, want])
    np.testing.assert_allclose(got, want, rtol=2.0**-21)


@on_devices
@pytest.mark.parametrize("name", [name for name in idioms.ACTIVATIONS if name != "gelu"])
def test_an_activation_stored_as_f32_keeps_its_bits(name, device):
    text, x = elementwise(idioms.ACTIVATIONS[name]), arguments()
    got, want = (apply(text, x, np.float32, device, disable=off) for off in (frozenset(), PASSES))
    # The simulator rounds a quotient once even if it is subnormal, which the hardware does not.
    np.testing.assert_allclose(got, want, rtol=0, atol=2.0**-149 * (device == "sim"))


@pytest.mark.parametrize("option", ["enable_fp_fusion", "enable_reflect_ftz"])
def test_the_options_for_exact_results_keep_libdevice(option):
    text = elementwise(lambda x: idioms.ACTIVATIONS["gelu"](idioms.call("sin", x)), "bf16")
    ours, plain = (compiled(text, until="ptx", disable=off, **{option: False}) for off in (frozenset(), PASSES))
    assert ours.asm["ptx"] == plain.asm["ptx"]


@on_devices
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_are_right_to_two_units_whatever_their_neighbours(name, device):
    rng = np.random.default_rng(0)
    near_zeros = rng.integers(-67000, 67000, BLOCK // 2) * np.pi / 2
    x = np.concatenate([SPECIALS[:5], [105615, 105614.99, 1e9, -3e38], near_zeros, rng.normal(size=BLOCK) * 5])
    x = x[:BLOCK].astype(np.float32)
    other = "sin" if name == "cos" else "cos"  # It shares the branch.
    text = elementwise(lambda x: idioms.where(idioms.call(other, x).compare("ogt", 2), 0, idioms.call(name, x)))
    got = apply(text, x, np.float32, device)
    with np.errstate(invalid="ignore"):
        want = getattr(np, name)(x.astype(np.float64))
        assert not (abs(got - want) > 2 * abs(np.spacing(want.astype(np.float32)))).any()
    assert (np.isnan(got) == np.isnan(want)).all()
    assert (np.signbit(got[:2]) == np.signbit(want[:2])).all()
    x[::2] = 1e20
    np.testing.assert_array_equal(apply(text, x, np.float32, device)[1::2], got[1::2])


def online_softmax(rows, columns, width):
    k = Kernel("*f32:16 *f32:16 *f32:16")
    data, maxima, sums = k.params

    def step(start, *carried):
        mask = (k.arange(width)[None, :] + start < columns).spread((rows, width))
        return idioms.softmax_step(*carried, k.load(data + k.tile(rows, width, columns) + start, mask, 0), mask)

    first = [k.constant(-inf, "f32", (rows, width)), k.constant(0, "f32", (rows, width))]
    last = k.loop(0, columns, width, first, step) if columns > width else step(k.constant(0), *first)
    for pointer, value in zip((maxima, sums), idioms.softmax_total(*last)):
        k.store(pointer + k.arange(rows), value)
    return k.text


@on_devices
@pytest.mark.parametrize("columns", [50, 300])
def test_online_softmax(columns, device):
    x = np.random.default_rng(0).normal(size=(16, columns)).astype(np.float32) * 6
    x[0], x[1, :-1], x[2, 1:], x[3, ::2] = -inf, -inf, -inf, -inf
    x[4, 3], x[5, -1], x[6, 3], x[7, -1] = inf, inf, nan, nan
    x[8], x[9], x[10], x[11, :2] = np.sort(x[8]), 7, x[10] * 1e30, (3e38, -3e38)
    text, got, want = online_softmax(16, columns, 64), *np.zeros((2, 2, 16), np.float32)
    assert "fma.rm" not in compiled(text, until="ptx").asm["ptx"]  # libdevice's expf has one.
    launcher(text, device)((1,), [x, *got])
    interp.run(parse(text), (1,), [x, *want])
    np.testing.assert_array_equal(got[0], want[0])
    np.testing.assert_allclose(got[1], want[1], rtol=2.0**-21)
    assert got[1, 0] == columns


@on_devices
def test_a_nan_among_infinities_spoils_a_total_also_if_the_maximum_skips_it(device):
    k = Kernel("*f32:16 *f32:16")
    first = [k.constant(number, "f32", (2, 64)) for number in (-inf, 0)]
    last = idioms.softmax_step(*first, k.load(k.params[0] + k.tile(2, 64)))
    k.store(k.params[1] + k.arange(2), idioms.softmax_total(*last, lambda a, b: k.op(arith.MaxNumF, a, b))[1])
    x, got = np.full((2, 64), -inf, np.float32), np.zeros(2, np.float32)
    x[0, 9] = nan
    launcher(k.text, device)((1,), [x, got])
    np.testing.assert_array_equal(got, [nan, 64])


@on_devices
def test_a_row_is_divided_by_its_total_and_by_an_integer_without_tests(device):
    k = Kernel("*f32:16 i32")
    at = k.params[0] + k.tile(4, 64)
    x, first = k.load(at), [k.constant(number, "f32", (4, 64)) for number in (-inf, 0)]
    largest, total = idioms.softmax_total(*idioms.softmax_step(*first, x))
    shares = idioms.call("exp", x - largest[:, None]) // total[:, None] // k.params[1].cast(arith.SIToFP, "f32")
    k.store(at, shares.cast(arith.TruncF, "bf16").cast(arith.ExtF, "f32"))
    assert "div.full" not in compiled(k.text, until="ptx").asm["ptx"]
    for count in (-7, 0, 2**31 - 1):
        got = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
        got[0, 0], got[1], got[2, 0] = -inf, -inf, inf
        want = got.copy()
        launcher(k.text, device)((1,), [got, count])
        interp.run(parse(k.text), (1,), [want, count])
        np.testing.assert_allclose(got, want, rtol=2.0**-7)


@on_devices
@pytest.mark.parametrize("is_of_the_row", [True, False])
def test_a_total_is_inverted_without_tests_only_if_it_has_the_term_one(is_of_the_row, device):
    k = Kernel("*f32:16")
    at = k.params[0] + k.tile(4, 64)
    x = k.load(at)
    largest = k.reduce(x if is_of_the_row else x + 370, idioms.extremum, axis=1)  # Then all terms are subnormal.
    powers = idioms.call("exp", (x - largest[:, None]) * 0.25)
    k.store(at, (powers // k.reduce(powers, axis=1)[:, None]).cast(arith.TruncF, "bf16").cast(arith.ExtF, "f32"))
    assert ("div.full" in compiled(k.text, until="ptx").asm["ptx"]) != is_of_the_row
    got = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
    got[0, 0], got[1], got[2, 0] = -inf, -inf, inf
    want = got.copy()
    launcher(k.text, device)((1,), [got])
    interp.run(parse(k.text), (1,), [want])
    np.testing.assert_allclose(got, want, rtol=2.0**-7)


@on_devices
def test_merged_comparisons_choose_alike_for_all_pairs(device):
    """One kernel has a condition for each way to treat NaN that can be merged, and one that cannot."""
    pairs = np.array(list(itertools.product([-inf, -1, -0.0, 0.0, 1, 2, inf, nan], repeat=2)), np.float32).T.copy()
    k = Kernel("*f32:16 *f32:16 *f32:16")
    a, b = (k.load(pointer + k.arange(64)) for pointer in k.params[:2])
    first, second = a.compare("une", a), b.compare("une", b)
    cases = list(itertools.product(["ogt", "ule"], [arith.OrI, arith.AndI, arith.XOrI], ["ugt", "ult", "sge", "eq"]))
    for row, (relation, logic, among_nans) in enumerate(cases):
        condition = k.op(logic, a.compare(relation, b), first.compare(among_nans, second))
        k.store(k.params[2] + k.arange(64) + 64 * row, idioms.where(condition, 1, 2))
    got, want = np.zeros((2, len(cases), 64), np.float32)
    launcher(k.text, device)((1,), [*pairs, got])
    interp.run(parse(k.text), (1,), [*pairs, want])
    np.testing.assert_array_equal(got, want)


@on_devices
def test_a_pool_finds_its_maximum_once_for_value_and_index(device):
    windows = np.array(list(itertools.product([-0.0, 0.0, 1, nan], repeat=4)), np.float32).T.copy()
    k = Kernel("*f32:16 *f32:16")
    first, *others = (k.load(k.params[0] + k.arange(256) + 256 * place) for place in range(4))
    value, best, index = functools.reduce(idioms.extremum, others, first), first, k.constant(0, "f32", (256,))
    for place, x in enumerate(others, 1):
        keeps = k.op(arith.OrI, best.compare("oge", x), best.compare("une", best))
        best, index = idioms.where(keeps, best, x), idioms.where(keeps, index, place)
    k.store(k.params[1] + k.arange(256), value)
    k.store(k.params[1] + k.arange(256) + 256, index)
    selects = [compiled(k.text, until="ptx", disable=off).asm["ptx"].count("selp") for off in (frozenset(), PASSES)]
    assert selects[0] < selects[1]
    got, want = np.zeros((2, 2, 256), np.float32)
    launcher(k.text, device)((1,), [windows, got])
    interp.run(parse(k.text), (1,), [windows, want])
    np.testing.assert_array_equal(got, want)
    assert (np.signbit(got) == np.signbit(want)).all()


@on_devices
def test_a_relu_keeps_the_sign_of_zero(device):
    text = elementwise(lambda x: idioms.extremum(x.kernel.constant(0, "f32", (BLOCK,)), x))
    assert np.signbit(apply(text, np.full(BLOCK, -0.0, np.float32), np.float32, device)).all()


@on_devices
def test_both_halves_of_a_product_come_from_one_instruction(device):
    k = Kernel("*i32:16 *i32:16")
    a, b = (k.load(pointer + k.arange(128)) for pointer in k.params)
    k.store(k.params[0] + k.arange(128), k.op(tt.MulHiUI, a, b))
    k.store(k.params[1] + k.arange(128), b * a)
    assert "mul.lo" not in compiled(k.text, until="ptx").asm["ptx"]
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, 128), np.uint32)
    wide = x.astype(np.uint64) * y
    launcher(k.text, device)((1,), [x.view(np.int32), y.view(np.int32)])
    np.testing.assert_array_equal(x.astype(np.uint64) << 32 | y, wide)


@on_devices
def test_a_count_that_is_the_same_in_a_thread_is_divided_by_once(device):
    k = Kernel("*f32:16 *f32:16 i32")

    def step(row, mean, count):
        count += 1
        return [mean + (k.load(k.params[0] + row * BLOCK + k.arange(BLOCK)) - mean) // count, count]

    mean, _ = k.loop(0, k.params[2], 1, [k.constant(0, "f32", (BLOCK,))] * 2, step)
    k.store(k.params[1] + k.arange(BLOCK), mean)
    divisions = [line for line in compiled(k.text, until="ptx").asm["ptx"].splitlines() if "div.full" in line]
    assert 8 * len({line.split()[-1] for line in divisions}) <= len(divisions)
    x, got = np.random.default_rng(0).normal(size=(5, BLOCK)).astype(np.float32), np.zeros(BLOCK, np.float32)
    launcher(k.text, device)((1,), [x, got, 5])
    np.testing.assert_allclose(got, x.mean(0), atol=1e-6)


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_a_row_that_a_huge_bias_has_masked_gets_equal_weights(device):
    k = Kernel("*f32:16 *f32:16")
    scores = k.load(k.params[0] + k.tile(16, 64)) * 0.18033688
    largest = k.reduce(scores, lambda a, b: k.op(arith.MaxNumF, a, b), axis=1)
    k.store(k.params[1] + k.tile(16, 64), k.op(Exp2, scores - largest[:, None]))
    x, got = np.repeat(-np.logspace(9, 38, 16, dtype=np.float32), 64), np.zeros(16 * 64, np.float32)
    if device == "cpu":
        tt_opt.compile(k.text, arch="native")[1](x, got)
    else:
        launcher(k.text, device)((1,), [x, got])
    assert np.all(got == 1)
