"""Each fast path beside the inputs for which it must not be taken. The interpreter says what is right."""

import itertools
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from support.cpu_running import KERNELS, build

import tt_opt
from tt_opt import interp
from tt_opt.compiler.translation import translate
from tt_opt.frontend import load_kernel
from tt_opt.syntax import read_source

RNG = np.random.default_rng(0)


@cache
def ttir(kernel, signature):
    return tt_opt.print_module(load_kernel(read_source(str(KERNELS)), kernel, signature))


def agree(kernel, signature, launches, grid=(1,), **building):
    """`launches` gives a memory and a function that makes the arguments, as views of it."""
    compiled, module = build(ttir(kernel, signature), **building), tt_opt.parse(ttir(kernel, signature), kernel)
    for memory, arguments in launches:
        got, want = memory.copy(), memory.copy()
        compiled[grid](*arguments(got))
        interp.run(module, grid, arguments(want))
        np.testing.assert_array_equal(got, want, str([arg for arg in arguments(got) if np.isscalar(arg)]))


def test_a_store_that_overlaps_its_load_waits_for_it():
    launches = [
        (np.arange(1000, dtype=np.int32), lambda m, at=at, n=n: [m[300:], m[700:], m[at:], n])
        for at, n in itertools.product((0, 173, 299, 300, 301, 309, 427, 428), (128, 77))
    ]
    agree("add", "*i32,*i32,*i32,i32,128", launches)


@pytest.mark.parametrize("type", ["i8", "i32"])
def test_run_time_strides_and_overlaps_in_two_dimensions(type):
    strides = [(64, 1), (1, 16), (130, 2), (64, -1)]
    launches = [
        (
            RNG.integers(0, 100, 9000).astype(f"int{type[1:]}"),
            lambda m, rest=(shift, *size, *x, *out): [m[:], m[:], *rest],
        )
        for shift, size, x, out in itertools.product((64, 65, 5000), ((16, 64), (9, 37), (0, 5)), strides[:3], strides)
    ]
    agree("copy_2d", f"*{type},*{type},{'i32,' * 7}16,64", launches)


@pytest.mark.parametrize(("step", "times"), [(1, 2), (2, 2), (3, 4), (2, 1)])
def test_lanes_that_read_one_element_under_different_masks(step, times):
    launches = [
        (RNG.integers(-9, 9, 300, np.int32), lambda m, n=n: [m[128:], m[:], m[64:], n]) for n in (64, 57, 28, 3)
    ]
    agree("repeat_under_a_mask", f"*i32,*i32,*i32,i32,{step},{times}", launches)


def test_rearranging_in_place():
    agree("rearrange_in_place", "*i32,*i32,32", [(RNG.integers(0, 999, 1024, np.int32), lambda m: [m, m])])


@pytest.mark.parametrize("constant_period", [12, 16, 96, 200])
def test_masks_and_wraps_at_every_boundary(constant_period):
    starts, limits = (0, 5, 64, -40, -256, 2**31 - 50, -(2**31)), (0, 3, 64, 100, 400, -20, 2**31 - 1, -(2**31))
    launches = [
        (np.arange(2000, dtype=np.int32), lambda m, rest=rest: [m[:1000], m[1000:], *rest])
        for rest in itertools.product(starts, (1, 50, 128, 300, -7), limits)
    ]
    agree("wrapped", f"*i32,*i32,i32,i32,i32,128,{constant_period}", launches)


@pytest.mark.parametrize(("constant_period", "is_wide"), [(0, 0), (0, 1), (49, 0), (64, 0), (300, 1)])
def test_rows_cut_where_a_remainder_wraps(constant_period, is_wide):
    starts, limits = (0, 45, -70, 2**31 - 100), (0, 130, 2**31 - 1)
    periods = (1,) if constant_period else (3, 24, 100, 400, -30)
    launches = [
        (RNG.integers(0, 999, 4100, np.int32), lambda m, rest=rest, at=at: [m, m[at:], *rest])
        for at, *rest in itertools.product((3000, 1030), starts, periods, limits)
    ]
    agree("flat_indexing", f"*i32,*i32,i32,i32,i32,256,{constant_period},{is_wide}", launches)


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_clamped_indices(type):
    launches = [
        (np.arange(2000, dtype=np.int32), lambda m, rest=rest, at=at: [m, m[at:], *rest])
        for at, *rest in itertools.product((1000, 405), (0, 3, -9, -300, 150, 2**31 - 50), (0, 1, 77, 128, 400))
    ]
    agree("clamped", f"*i32,*i32,{type},{type},128", launches)


def test_an_index_that_wraps_before_it_is_widened():
    launches = [(np.zeros(64, np.int64), lambda m, start=start: [m, start]) for start in (3, 2**31 - 21)]
    agree("widened", "*i64,i32,64", launches)


def test_gathered_rows_that_the_store_overlaps():
    launches = [
        (np.array([*rows, *range(2000)], np.int32), lambda m, at=at, n=n: [m[200:], m, m[at:], n])
        for rows in ((0, 1, 2, 3), (3, 9, 0, 8), (4, 1, 5, 5))
        for at, n in itertools.product((2, 20, 140, 200, 232, 327, 328, 490, 1500), (4, 1))
    ]
    agree("gather_rows", "*i32,*i32,*i32,i32,4,32", launches)


@pytest.mark.parametrize(("type", "shape"), [("fp32", "2,64"), ("i8", "4,8")])
def test_sorting_networks(type, shape):
    memory = RNG.integers(-50, 50, 500).astype(DTYPES[type])
    agree("networks", f"*{type},*{type},{shape}", [(memory, lambda m: [m, m[128:]]), (memory, lambda m: [m, m])])


@pytest.mark.parametrize("type", ["fp32", "bf16", "i32", "i64"])
@pytest.mark.parametrize("times", [1, 2])  # For --batch-atomics, and for --merge-atomics.
def test_atomics_on_runs_of_any_alignment_and_stride(type, times):
    """The terms are small, so that bf16 holds every partial sum exactly, in any order."""
    launches = [
        (RNG.integers(-2, 3, 900).astype(DTYPES[type]), lambda m, rest=rest, at=at: [m, m[200 + at :], *rest])
        for at, *rest in itertools.product((0, 1, 3), (0, 2, 13, 32), (0, 37), (1, 2, 0))
    ]
    agree("add_rows_atomically", f"*{type},*{type},i32,i32,i32,4,32,{times}", launches, grid=(3,))


@pytest.mark.parametrize("times", [1, 2])
def test_no_thread_loses_an_atomic_sum(times):
    x, out = np.ones(128, np.float32), np.zeros(40, np.float32)
    build(ttir("add_rows_atomically", f"*fp32,*fp32,i32,i32,i32,4,32,{times}"))[50000](x, out, 32, 1, 1)
    np.testing.assert_array_equal(out[:35], 50000 * times * np.convolve(np.ones(32), np.ones(4)))


def test_an_accumulator_that_follows_the_columns():
    launches = [(RNG.integers(-99, 99, 2000, np.int32), lambda m, n=n: [m[400:], m, n, 21]) for n in (32, 19)]
    agree("column_sums", "*i32,*i32,i32,i32,32,8", launches)


def test_reducing_inside_the_loop():
    launches = [(RNG.integers(-99, 9, 2000, np.int32), lambda m, n=n: [m[20:], m[:20], n]) for n in (0, 1, 128, 333)]
    agree("row_statistics", "*i32,*i32,i32,4,128", launches)
    module = tt_opt.parse(ttir("row_statistics", "*i32,*i32,i32,4,128"), "kernel")
    tt_opt.run_passes(module, ["convert-reduction-op"], quiet=True)
    (loop,) = (op for op in module.walk() if op.name == "scf.for")
    assert sorted(result.type.rank for result in loop.results) == [1, 1, 1, 2, 2]


def test_dividing_a_row_by_one_number_rounds_as_a_division_does():
    special = [0, -0.0, np.inf, -np.inf, np.nan, 3e38, 1e-20, 1, 3, -7]
    x, divisors = (
        np.array([*special, *RNG.normal(size=n - 10) * 10 ** RNG.uniform(-9, 9, n - 10)], np.float32)
        for n in (1024, 300)
    )
    out = np.empty((300, 1024), np.float32)
    build(ttir("divide", "*fp32,*fp32,*fp32,1024"))[300](x, divisors, out)
    with np.errstate(all="ignore"):
        want = x / divisors[:, None]
    np.testing.assert_array_equal(out, want)
    np.testing.assert_array_equal(np.signbit(out[:, :2][want[:, :2] == 0]), np.signbit(want[:, :2][want[:, :2] == 0]))


def aligned(array):
    room = np.empty(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


LOWERINGS = {
    "native": {},
    "avx512": {"passes": ["make-target-ttcir"], "lowered_for": "znver4"},
    "amx": {"passes": ["dot-to-amx"], "scalarise_amx": True},
}
DTYPES = {"fp32": np.float32, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i32": np.int32, "i64": np.int64}
FACTORS = ["fp32", "bf16", "i8"]


@pytest.mark.parametrize(
    ("lowering", "type", "blocks"),
    [
        *itertools.product(["native", "avx512"], FACTORS, [(32, 32, 32)]),
        *itertools.product(["native"], FACTORS, [(16, 64, 16)]),
        *itertools.product(["amx"], ["bf16", "i8"], [(32, 16, 16)]),
        ("amx", "bf16", (32, 16, 64)),
    ],
)
def test_matmul_over_chunks_edges_and_layouts(lowering, type, blocks):
    """Launched twice with new contents each time, so that a panel kept from the launch before would show."""
    acc = np.int32 if type == "i8" else np.float32
    signature = f"*{type},*{type},*{'i32' if type == 'i8' else 'fp32'},{'i32,' * 7}{','.join(map(str, blocks))}"
    kernel = build(ttir("matmul", signature), **LOWERINGS[lowering])
    shapes = [(64, 64, 128), (50, 70, 2200), (33, 17, 0), (1, 130, 45)]
    for (m, n, k), turn_a, turn_b in itertools.product(shapes, (False, True), (False, True)):
        a = aligned(np.zeros((k, m), DTYPES[type])).T if turn_a else aligned(np.zeros((m, k), DTYPES[type]))
        b = np.zeros((n, k), DTYPES[type]).T if turn_b else np.zeros((k, n), DTYPES[type])
        for _ in range(2):
            a[...], b[...] = (
                RNG.integers(-128, 128, x.shape) if type == "i8" else RNG.integers(-8, 8, x.shape) for x in (a, b)
            )
            c, strides = np.full((m, n), 7, acc), [s // a.itemsize for s in (*a.strides, *b.strides)]
            kernel[-(-m // blocks[0]), -(-n // blocks[1])](a, b, c, m, n, k, *strides)
            np.testing.assert_array_equal(c, a.astype(np.float64) @ b.astype(np.float64))


def test_two_products_in_one_loop():
    launches = [(RNG.integers(-5, 5, 9000).astype(np.float32), lambda m, k=k: [m[256:], m, k]) for k in (0, 16, 80)]
    agree("two_products", "*fp32,*fp32,i32,16", launches)


def test_a_product_that_overwrites_its_sums():
    kernel = build(ttir("transposed_product", "*fp32,*fp32,*fp32,*fp32,64,128,48"))
    a, b = (RNG.integers(-8, 8, (48, width)).astype(np.float32) for width in (64, 128))
    results = np.empty((2, 64, 128), np.float32)
    kernel[2, 2](a, b, *results)
    np.testing.assert_array_equal(results, [a.T @ b + b[0]] * 2)


def test_more_panels_than_a_thread_keeps():
    kernel = build(ttir("matmul", "*fp32,*fp32,*fp32,i32,i32,i32,i32,1,i32,1,16,16,16"))
    a, b = RNG.integers(-8, 8, (48, 16)).astype(np.float32), RNG.integers(-8, 8, (16, 40000)).astype(np.float32)
    for _ in range(2):
        c = np.empty((48, 40000), np.float32)
        kernel[3, 2500](a, b, c, 48, 40000, 16, 16, 40000)
        np.testing.assert_array_equal(c, a @ b)


def test_a_panel_is_packed_again_after_a_store_to_its_source():
    launches = [
        (
            RNG.integers(0, 5, 9 * 1024).astype(np.float32),
            lambda m, at=at, step=step: [m[:1024], m[4096:], m[at:], 4, step],
        )
        for at, step in ((4096, 0), (0, 0), (5120, 1024), (3072, 1024), (2049, 512), (5119, 0))
    ]
    agree("repeated_product", "*fp32,*fp32,*fp32,i32,i32,32", launches)


@pytest.mark.parametrize("offset", [0, 4, 5])
def test_an_output_too_large_for_the_caches(offset):
    n = (13 << 20) + 3
    x, out = np.arange(n, dtype=np.float32), aligned(np.zeros(n + 32, np.float32))
    build(ttir("add", "*fp32,*fp32,*fp32,i32,1024"))[-(-n // 1024)](x, x, out[offset:], n)
    assert np.array_equal(out[offset : offset + n], 2 * x) and not out[offset + n :].any() and not out[:offset].any()


def test_a_running_maximum_takes_no_masked_store_on_amd():
    module = tt_opt.parse(ttir("running_maximum", "*fp32,*fp32,i32,256"), "kernel")
    assembly = translate(module, tt_opt.Options(arch="znver3"), "asm").asm["asm"]
    assert "vmaxps" in assembly and "maskmov" not in assembly


def test_code_does_not_grow_with_the_block():
    small, large = (build(ttir("gather_and_exp", f"*fp32,*i32,*fp32,{1 << bits}")) for bits in (7, 16))
    assert large.asm["llir"].count("\n") < 1.2 * small.asm["llir"].count("\n")
    x, indices, out = (
        RNG.normal(size=99).astype(np.float32),
        RNG.integers(0, 99, 1 << 16, np.int32),
        np.empty(1 << 16, np.float32),
    )
    large[1](x, indices, out)
    np.testing.assert_allclose(out, np.exp(x[indices]), rtol=1e-6)


def test_a_fused_multiply_add_of_bf16_rounds_once():
    """The product lies halfway between two numbers, and only an addend too small for an f64 says which is nearer."""
    text = """tt.func public @fma(%p: !tt.ptr<bf16>, %q: !tt.ptr<bf16>, %r: !tt.ptr<bf16>) {
      %a = tt.load %p : !tt.ptr<bf16>
      %b = tt.load %q : !tt.ptr<bf16>
      %c = tt.load %r : !tt.ptr<bf16>
      %sum = math.fma %a, %b, %c : bf16
      tt.store %r, %sum : !tt.ptr<bf16>
      tt.return
    }"""
    kernel = build(text)
    for addend, nearest in ((2.0**-100, 290), (-(2.0**-100), 288)):
        a, b, c = (np.array([number], ml_dtypes.bfloat16) for number in (17, 17, addend))
        kernel[(1,)](a, b, c)
        assert c[0] == nearest
