"""A row has the same bits in any batch, and a column in any tile. Random numbers show the order of a sum."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.cpu_running import build

import tt_opt
from tt_opt.frontend import load_kernel
from tt_opt.syntax import read_source

KERNELS = Path(__file__).with_name("batch_kernels.py")
DTYPES = {"fp64": np.float64, "fp32": np.float32, "fp16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8}
BATCHES = (1, 2, 3, 5, 16, 17, 40, 100)
RNG = np.random.default_rng(0)


def built(kernel, signature, arch, **options):
    text = tt_opt.print_module(load_kernel(read_source(str(KERNELS)), kernel, signature))
    return build(text, ["make-target-ttcir"], arch, **options)


def numbers(type, *shape):
    return (RNG.standard_normal(shape) * (20 if type == "i8" else 1)).astype(DTYPES[type])


def product_of(kernel, x_type, w_type, is_by_columns, arch, height, **options):
    """A function of two matrices."""
    sum_type, strides = "fp64" if x_type == "fp64" else "fp32", "1,i32" if is_by_columns else "i32,1"
    launch = built(kernel, f"*{x_type},*{w_type},*{sum_type},i32,i32,i32,{strides},{height}", arch, **options)

    def product(x, w):
        (m, k), n = x.shape, w.shape[1]
        out = np.zeros((m + height, n), DTYPES[sum_type])
        stored = np.ascontiguousarray(w.T if is_by_columns else w)
        launch[-(-m // height), -(-n // 32)](x.copy(), stored, out, m, n, k, stored.shape[1])
        return out[:m]

    return product


def assert_same_bits(product, x, w):
    whole = product(x, w)
    want = x.astype(float) @ w.astype(float)
    is_finite = np.isfinite(want)
    np.testing.assert_allclose(whole[is_finite], want[is_finite], atol=1e-5 * abs(want[is_finite]).max())
    for m in BATCHES:
        np.testing.assert_array_equal(product(x[-m:], w), whole[-m:], f"{m} rows")
    for m in (1, 5):  # These columns move between whole tiles and one that a mask cuts.
        np.testing.assert_array_equal(product(x[:m], w[:, 29:]), whole[:m, 29:])


@pytest.mark.parametrize("is_by_columns", [False, True])
@pytest.mark.parametrize(
    ("kernel", "x_type", "w_type", "arch", "height"),
    [
        ("dot", "fp32", "fp32", "haswell", 16),
        ("dot", "fp32", "fp32", "haswell", 64),
        ("dot", "bf16", "bf16", "haswell", 16),
        ("sums", "fp32", "fp32", "haswell", 1),
        *(
            pytest.param(*case, marks=pytest.mark.sweep)
            for case in [
                ("dot", "bf16", "bf16", "haswell", 32),
                ("dot", "bf16", "bf16", "znver4", 16),
                ("dot", "bf16", "bf16", "znver4", 32),
                ("dot", "bf16", "i8", "skylake-avx512", 16),
                ("dot", "fp16", "fp16", "x86-64", 16),
                ("dot", "fp16", "fp16", "neoverse-v1", 32),
                ("dot", "fp64", "fp64", "haswell", 4),
                ("sums", "bf16", "bf16", "skylake-avx512", 1),
            ]
        ),
    ],
)
def test_products(kernel, x_type, w_type, arch, height, is_by_columns):
    product = product_of(kernel, x_type, w_type, is_by_columns, arch, height)
    for k in (128, 4296):
        assert_same_bits(product, numbers(x_type, 100, k), numbers(w_type, k, 72))


def test_an_infinity_in_another_column():
    x, w = numbers("fp32", 100, 2100), numbers("fp32", 2100, 72)
    w[1500, 3] = np.inf
    assert_same_bits(product_of("dot_that_stores_every_row", "fp32", "fp32", False, "haswell", 16), x, w)


@pytest.mark.parametrize(("arch", "options"), [("znver4", {}), ("sapphirerapids", {"scalarise_amx": True})])
def test_subnormal_numbers_in_other_rows_and_columns(arch, options):
    x, w = numbers("bf16", 100, 128), numbers("bf16", 128, 72)
    x[70, 5] = w[9, 3] = 2.0**-130
    assert_same_bits(product_of("dot", "bf16", "bf16", False, arch, 32, **options), x, w)


def test_a_tile_whose_first_row_is_masked_off():
    x, w = numbers("fp32", 100, 256), numbers("fp32", 256, 72)
    assert_same_bits(product_of("dot_from_the_last_row", "fp32", "fp32", False, "haswell", 32), x, w)


@pytest.mark.parametrize("length", [64, 1024])
def test_rows_of_a_matrix_times_a_vector(length):
    x, w, sums = numbers("fp32", 2000), numbers("fp32", 17, 2000), np.zeros((17, 17), np.float32)
    kernel = built("rows_times_vector", f"*fp32,*fp32,*fp32,i32,i32,{length}", "haswell")
    for rows in range(1, 18):
        kernel[-(-rows // 8)](x, w, sums[rows - 1], rows, 2000)
    np.testing.assert_array_equal(sums, np.tril(sums[-1:].repeat(17, 0)))
