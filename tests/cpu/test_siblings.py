"""Stores that share a nest keep their order, however they overlap. The interpreter says what is right."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import tt_opt
from tt_opt import interp
from tt_opt.frontend import load_kernel
from tt_opt.syntax import read_source

KERNELS = Path(__file__).with_name("sibling_kernels.py")
RNG = np.random.default_rng(0)


def agree(kernel, signature, memory, launches):
    module = load_kernel(read_source(str(KERNELS)), kernel, signature)
    compiled = tt_opt.compile(module, arch="native")
    for starts, numbers in launches:
        got, want = memory.copy(), memory.copy()
        compiled[1](*(got[start:] for start in starts), *numbers)
        interp.run(module, (1,), [*(want[start:] for start in starts), *numbers])
        np.testing.assert_array_equal(got, want, str((starts, numbers)))


@pytest.mark.parametrize(("rows", "crosses"), [(1, 0), (8, 0), (8, 1)])
def test_two_stores_over_each_other_and_their_load(rows, crosses):
    starts = itertools.product([300], (0, 299, 300, 301, 900), (0, 300, 305, 899, 900, 901, 1400))
    launches = itertools.product(starts, [(32, 32, 32), (40, 19, 32), (32, 32, 7)])
    agree("two_stores", f"*i32,*i32,*i32,i32,i32,i32,{rows},{crosses}", np.arange(2000, dtype=np.int32), launches)


def test_a_single_store_keeps_its_place_between_rows():
    launches = itertools.product(
        itertools.product([0], (0, 100, 210), (5, 105, 205, 263, 299), (0, 200)), [(64,), (30,)]
    )
    agree("mean_between_rows", "*i32,*i32,*i32,*i32,i32", np.arange(300, dtype=np.int32), launches)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("type", ["i32", "fp32"])
def test_reductions_side_by_side(type, axis):
    memory = RNG.integers(-99, 99, 200).astype(np.int32 if type == "i32" else np.float32)
    agree("three_reductions", f"*{type},*{type},i32,{axis}", memory, [((0, 100), (n,)) for n in (4096, 1000, 0)])
