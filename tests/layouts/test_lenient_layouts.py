"""TTGIR that Triton refuses and that runs here, as people may have written and stored it."""

import numpy as np
import pytest

import tt_opt
from tt_opt.syntax import parse
from tt_opt.syntax.strictness import reading_strictly
from tt_opt.syntax.triton_rules import verify_as_triton_does

KERNEL = """
#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#b = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#b3 = #ttg.blocked<{sizePerThread = [1, 1, 2], threadsPerWarp = [8, 4, 1], warpsPerCTA = [4, 1, 1], order = [2, 1, 0]}>
#m = #ttg.nvidia_mma<{versionMajor = 2, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 8]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!x = tensor<32x32xf32, #b>
!p = tensor<32x32x!tt.ptr<f32>, #b>
!pairs = tensor<32x32x2xf32, #b3>
!sums = tensor<32x32xf32, #m>
!whole = !ttg.memdesc<32x32xf32, #s, #ttg.shared_memory, mutable>
!rows = !ttg.memdesc<4x32xf32, #s, #ttg.shared_memory, mutable>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "cuda:80"} {
  tt.func public @k(%data: !tt.ptr<f32>) {
    %r = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32, #line>
    %i = tt.reshape %r : tensor<1024xi32, #line> -> tensor<32x32xi32, #b>
    %s = tt.splat %data : !tt.ptr<f32> -> !p
    %p = tt.addptr %s, %i : !p, tensor<32x32xi32, #b>
    %x = tt.load %p : !p
    BODY
    tt.store %p, %y : !p
    tt.return
  }
}
"""
JOIN = """%n = arith.negf %x : !x
    %j = tt.join %x, %n : !x -> !pairs
    %u, %y = tt.split %j : !pairs -> !x"""
SLICE = """%m = ttg.local_alloc %x : (!x) -> !whole
    %v = ttg.memdesc_subslice %m[0, 0] : !whole -> !rows
    %t = ttg.local_load %v : !rows -> tensor<4x32xf32, #b>
    %n = arith.negf %t : tensor<4x32xf32, #b>
    ttg.local_store %n, %v : tensor<4x32xf32, #b> -> !rows
    %y = ttg.local_load %m : !whole -> !x"""
STORE = """%y = "tt.map_elementwise"(%x, %p) <{pack = 1 : i32}> ({
    ^bb0(%e: f32, %q: !tt.ptr<f32>):
      tt.store %q, %e : !tt.ptr<f32>
      %n = arith.negf %e : f32
      tt.map_elementwise.return %n : f32
    }) : (!x, !p) -> !x"""


def square(*k_widths):
    a, b = (
        f"tensor<32x32xf32, #ttg.dot_op<{{opIdx = {i}, parent = #m, kWidth = {k}}}>>" for i, k in enumerate(k_widths)
    )
    return f"""%a = ttg.convert_layout %x : !x -> {a}
    %b = ttg.convert_layout %x : !x -> {b}
    %c = arith.constant dense<0.0> : !sums
    %d = tt.dot %a, %b, %c : {a} * {b} -> !sums
    %y = ttg.convert_layout %d : !sums -> !x"""


CASES = {
    "tt.trans leaves": ("%y = tt.trans %x {order = array<i32: 1, 0>} : !x -> !x", np.transpose),
    "tt.join leaves": (JOIN, np.negative),
    "same kWidth": (square(1, 2), lambda x: x @ x),
    "cannot be ieee": (square(1, 1), lambda x: x @ x),
    "cuts through": (SLICE, lambda x: np.vstack([-x[:4], x[4:]])),
    "cannot store": (STORE, np.negative),
}


@pytest.mark.parametrize("refusal", CASES)
def test_it_runs(refusal):
    body, reference = CASES[refusal]
    text, data = KERNEL.replace("BODY", body), np.random.default_rng(0).integers(-3, 4, (32, 32)).astype(np.float32)
    want = reference(data.copy())
    tt_opt.compile(text, device="sim")[1](data)
    np.testing.assert_array_equal(data, want)
    with pytest.raises(tt_opt.CompileError, match=refusal):
        verify_as_triton_does(parse(text))


def test_later_rows_that_cut_through_a_swizzle_are_refused():
    with pytest.raises(tt_opt.CompileError, match="cuts through"):
        parse(KERNEL.replace("BODY", SLICE.replace("[0, 0]", "[4, 0]")))


WGMMA = "#ttg.nvidia_mma<{versionMajor = 3, versionMinor = 0, warpsPerCTA = [4, 1], instrShape = [16, 32, 16]}>"


@pytest.mark.parametrize(
    "layout",
    [
        f"#ttg.dot_op<{{opIdx = 1, parent = {WGMMA}, kWidth = 2}}>",
        "#ttg.shared_linear<{offset = [[1]], alignment = 16}>",
    ],
)
def test_a_layout_that_only_triton_refuses_is_read(layout):
    text = f"#layout = {layout}\ntt.func @empty() {{\n tt.return\n}}"
    with reading_strictly(), pytest.raises(tt_opt.CompileError, match="opIdx|after the braces"):
        parse(text)
    assert parse(text).function("empty")
