"""Products with few rows, and programs that take turns. Small whole numbers make the results exact."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.cpu_running import build

import tt_opt
from tt_opt import interp
from tt_opt.frontend import load_kernel
from tt_opt.syntax import read_source

PRODUCTS = Path(__file__).parents[2] / "benchmarks" / "cpu" / "decoding_kernels.py"
KERNELS = Path(__file__).with_name("decoding_kernels.py")
DTYPES = {"fp32": np.float32, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i32": np.int32}
RNG = np.random.default_rng(0)
GROUP, BN, BK = 16, 32, 64


def lowered(path, kernel, signature, arch):
    """The last TTCIR, for the interpreter, which finds stray accesses; and that as code for this machine."""
    module = load_kernel(read_source(str(path)), kernel, signature)
    tt_opt.run_passes(module, ["make-target-ttcir"], tt_opt.Options(arch=arch), quiet=True)
    tt_opt.verify(module)
    return module, build(tt_opt.print_module(module))


def whole(*shape, type="fp32"):
    return RNG.integers(-8, 8, shape).astype(DTYPES[type])


def product(x_type, w_type, is_by_columns, m, n, k):
    """The arguments of a kernel of the benchmark, and its result."""
    x, w, scales = whole(m, k, type=x_type), whole(k, n, type=w_type), whole(k // GROUP + 1, n)
    if w_type == "i32":
        expected = x.astype(float) @ (w * scales.repeat(GROUP, 0)[:k])
        w = ((w + 8).reshape(-1, 8, n) << np.arange(0, 32, 4)[:, None]).sum(1).astype(np.int32)
    else:
        scales = scales[:1]
        expected = x.astype(float) @ w.astype(float) * (scales if w_type == "i8" != x_type else 1)
    strides = [len(w), len(scales)] if is_by_columns else [n, n]
    stored = [np.ascontiguousarray(array.T if is_by_columns else array) for array in (w, scales)]
    return [x, *stored, np.full((m, n), 77, np.int32 if x_type == "i8" else np.float32), m, n, k, *strides], expected


@pytest.mark.parametrize("is_by_columns", [False, True])
@pytest.mark.parametrize(
    ("kernel", "x_type", "w_type", "arch"),
    [
        ("padded_dot", "fp32", "fp32", "haswell"),
        ("padded_dot", "bf16", "i8", "skylake-avx512"),
        ("padded_dot", "i8", "i8", "haswell"),
        pytest.param("padded_dot", "i8", "i8", "neoverse-v1", marks=pytest.mark.sweep),
        ("padded_dot", "fp32", "i32", "haswell"),
        ("sum_in_loop", "bf16", "bf16", "haswell"),
        ("sum_in_loop", "fp32", "i32", "x86-64"),
        ("sum_after_loop", "i8", "i8", "haswell"),
        pytest.param("sum_after_loop", "bf16", "bf16", "neoverse-v1", marks=pytest.mark.sweep),
    ],
)
def test_products_with_edges_on_every_side(kernel, x_type, w_type, arch, is_by_columns):
    types = f"*{x_type},*{w_type},*fp32,*{'i32' if x_type == 'i8' else 'fp32'},i32,i32,i32"
    strides = "1,i32,1,i32" if is_by_columns else "i32,1,i32,1"
    module, native = lowered(PRODUCTS, kernel, f"{types},{strides},{GROUP * (w_type == 'i32')},{BN},{BK}", arch)
    assert ("ttc.threads" in tt_opt.print_module(module)) != is_by_columns
    for m in (1, 2, 3, 16, 19) if kernel == "padded_dot" else (1,):
        for n, k in ((32, 64), (8, 128), (64, 24), (64, 0), (200, 328), (4200, 128), (32, 8264)):
            args, expected = product(x_type, w_type, is_by_columns, m, n, k)
            native[-(-m // 16), -(-n // BN)](*args)
            np.testing.assert_array_equal(args[3], expected, str((m, n, k)))
    args, expected = product(x_type, w_type, is_by_columns, 3 if kernel == "padded_dot" else 1, 40, 72)
    interp.run(module, (1, 2), args)
    np.testing.assert_array_equal(args[3], expected)


def test_programs_that_take_turns_may_each_go_their_own_way():
    module, native = lowered(KERNELS, "ragged_products", "*fp32,*fp32,*i32,*fp32,*i32,i32", "haswell")
    assert "ttc.threads" in tt_opt.print_module(module)
    for grid in ((5, 1, 1), (7, 3, 2), (300, 1, 1)):
        programs = np.prod(grid)
        x, w, lengths = whole(64), whole(64, 16 * programs), RNG.integers(-1, 5, programs, np.int32)
        ends = 16 * lengths.clip(0).repeat(16)
        expected = np.where(lengths.repeat(16) == 3, 77, (x[:, None] * w * (np.arange(64)[:, None] < ends)).sum(0))
        for run in [native[grid], *([lambda *args: interp.run(module, (5,), args)] if programs == 5 else [])]:
            out, visits = np.full(16 * programs, 77, np.float32), np.zeros(programs, np.int32)
            run(x, w, lengths, out, visits, 16 * programs)
            np.testing.assert_array_equal(out, expected)
            np.testing.assert_array_equal(visits, 1)


def test_eight_iterations_at_a_time_add_in_the_order_of_the_loop():
    signature = "*fp32,*fp32,*fp32,i32,i32"
    module, native = lowered(KERNELS, "terms_by_pointers", signature, "haswell")
    plain = tt_opt.compile(KERNELS, kernel="terms_by_pointers", signature=signature, disable=["stream-vector-products"])
    for first, k in itertools.product((0, -40, 2**31 - 600), (0, 100, 128, 130, 255, 256, 599)):
        x, w = RNG.standard_normal(k + 1, np.float32), RNG.standard_normal((k + 1, 96), np.float32)
        got, want = np.zeros((2, 16, 96), np.float32)
        native[3](x, w, got, first, first + k)
        plain[3](x, w, want, first, first + k)
        np.testing.assert_array_equal(got, want)
        np.testing.assert_allclose(got.sum(0), x[:k] @ w[:k], atol=1e-4)
    interp.run(module, (3,), [x, w, got, first, first + k])


def test_rows_that_meet_in_the_loop_are_not_run_in_bands():
    x, w, out = whole(128), whole(16, 128), np.zeros(16, np.float32)
    tt_opt.compile(KERNELS, kernel="rows_that_meet", signature="*fp32,*fp32,*fp32,i32")[1](x, w, out, 128)
    expected = np.zeros(16)
    for k in range(0, 128, 32):
        expected += w[:, k : k + 32] @ x[k : k + 32]
        expected -= expected.max()
    np.testing.assert_array_equal(out, expected)


def test_gathered_rows_that_are_missing_or_cut_short():
    module, native = lowered(KERNELS, "gathered_rows", "*fp32,*i32,*fp32,*fp32,i32", "haswell")
    assert "!tt.ptr<!tt.ptr<f32>>" in tt_opt.print_module(module)
    for k, run in ((1100, native[1]), (40, lambda *args: interp.run(module, (1,), args))):
        x, picks, w, out = whole(9, k), RNG.integers(-2, 9, 32, np.int32), whole(k, 16), whole(32, 16)
        run(x, picks, w, out, k)
        np.testing.assert_array_equal(out, np.where(picks[:, None] < 0, 0, x[picks]) @ w)


def test_long_rows_side_by_side():
    x, w, out = whole(771), whole(13, 771), whole(13)
    tt_opt.compile(KERNELS, kernel="long_rows", signature="*fp32,*fp32,*fp32,i32,i32")[2](x, w, out, 13, 771)
    np.testing.assert_array_equal(out, w @ x)


def test_rows_of_zeros_still_meet_an_infinity():
    module, native = lowered(KERNELS, "split_and_scaled", "*fp32,*fp32,*fp32,*fp32,i32,i32,i32", "haswell")
    assert "ttc.threads" in tt_opt.print_module(module)
    for m in (0, 1, 3, 16):
        x, w, scales, out = whole(16, 192), whole(192, 256), whole(3), np.zeros((16, 256), np.float32)
        w[70, 100] = np.inf
        native[4, 2](x, w, scales, out, m, 256, 192)
        with np.errstate(invalid="ignore"):
            terms = np.where(np.arange(16)[:, None] < m, x, 0)[:, :, None] * w
            np.testing.assert_array_equal(out, (terms.reshape(16, 3, 64, -1).sum(2) * scales[:, None]).sum(1))


def test_a_program_of_a_group_fails_its_own_assertion(capfd):
    module, native = lowered(KERNELS, "asserting", "*fp32,*fp32,*fp32,i32,i32,i32", "haswell")
    assert "ttc.threads" in tt_opt.print_module(module)
    out = np.full(128, 77, np.float32)
    with pytest.raises(tt_opt.LaunchError):
        native[8](whole(32), whole(32, 128), out, 128, 32, 1)
    assert "must not be zero (program id (1, 0, 0))" in capfd.readouterr().err and (out[16:32] == 77).all()


def test_no_index_is_loaded_for_a_prefetch():
    module, _ = lowered(KERNELS, "paged", "*fp32,*i8,*i32,*fp32,i32,i32", "haswell")
    x, w, pages, out = whole(1, 32), whole(5, 32, type="i8"), RNG.integers(0, 5, 32, np.int32), whole(1, 32)
    interp.run(module, (1,), [x, w, pages, out, 1, 32])
    np.testing.assert_array_equal(out, x @ w[pages])


@pytest.mark.parametrize("kernel", ["other_reductions", "weighted_by_index"])
def test_products_whose_terms_are_indices_too(kernel):
    module = load_kernel(read_source(str(KERNELS)), kernel, "*i32,*i32,*i32,i32")
    x, w, got, want = whole(64, type="i32"), whole(64, 32, type="i32"), *np.zeros((2, 32), np.int32)
    interp.run(module, (1,), [x, w, want, 64])
    tt_opt.compile(module)[1](x, w, got, 64)
    np.testing.assert_array_equal(got, want)


def test_a_short_row_has_the_same_sum_in_a_tile_that_is_cut_short():
    x, w, sums = RNG.standard_normal(512, np.float32), RNG.standard_normal((8, 512), np.float32), []
    kernel = tt_opt.compile(KERNELS, kernel="short_rows", signature="*fp32,*fp32,*fp32,i32,i32")
    for rows in (7, 8):
        sums.append(np.zeros(8, np.float32))
        kernel[1](x, w, sums[-1], rows, 512)
    np.testing.assert_array_equal(sums[0][:7], sums[1][:7])
