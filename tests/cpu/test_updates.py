"""Atomics that threads gather privately, on more threads than cores; and joins and sorts beside the interpreter."""

import ctypes
import mmap
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.corpus_cases import case
from support.cpu_running import run_on_aarch64

import tt_opt
from tt_opt import interp

KERNELS = Path(__file__).with_name("update_kernels.py")


def compiled(kernel, signature, **options):
    return tt_opt.compile(KERNELS, kernel=kernel, signature=signature, **options)


def agree(kernel, grid, *args):
    """With the interpreter, to the bit. An array that is given twice stays one."""
    copies = {id(arg): arg.copy() for arg in args if isinstance(arg, np.ndarray)}
    interp.run(tt_opt.parse(kernel.asm["ttir"]), grid, [copies.get(id(arg), arg) for arg in args])
    kernel[grid](*args)
    assert all(arg.tobytes() == copies[id(arg)].tobytes() for arg in args if id(arg) in copies)


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    monkeypatch.setenv("TT_NUM_THREADS", "4")


def scattering(dtype, run, cells, n, rows=24):
    """Sums that are exact in any order, with runs that cross pages. What is not added to is a NaN that would change."""
    rng, bits = np.random.default_rng(0), f"u{np.dtype(dtype).itemsize}"
    index, x = rng.integers(0, cells - run, -(-n // run)), rng.integers(-1, 2, n).astype(dtype)
    if run == 1:  # Three in four indices are in rows, which only a test at run time can find.
        groups = index[: n // (4 * rows) * 4 * rows].reshape(-1, 4, rows)[:, 1:]
        groups[:] = groups[..., :1] % (cells - rows) + np.arange(rows)
    places = (index[:, None] + np.arange(run)).ravel()[:n]
    out = np.full(cells, np.array(np.inf, dtype).view(bits) + 1).view(dtype)
    out[places] = 1
    want = out.copy()
    want[places] = (1 + np.bincount(places, x.astype(float)))[places]
    return [out, index, x, n], want


@pytest.mark.parametrize(
    ("name", "dtype", "run"),
    [("fp32", np.float32, 1), ("fp64", np.float64, 32), ("bf16", ml_dtypes.bfloat16, 1), ("fp16", np.float16, 16)],
)
def test_no_sum_is_lost_and_nothing_else_is_touched(name, dtype, run, monkeypatch):
    kernel = compiled("scatter", f"*{name},*i64,*{name},i32,{run},256")
    assert f"ttc.update fadd 256 by {run}" in kernel.asm["tttcir"]
    assert [each.get("written") for each in kernel.metadata["parameters"]] == [True, False, False, None]
    # The large ones have more pages than a thread has slots.
    for count, cells, rows in [("1", 5000, 24), ("4", 5000, 24), ("4", 3 << 20, 24), ("4", 3 << 20, 1)]:
        monkeypatch.setenv("TT_NUM_THREADS", count)
        args, want = scattering(dtype, run, cells, 400_003, rows)
        kernel[-(-400_003 // 256)](*args)
        assert args[0].tobytes() == want.tobytes()


@pytest.mark.parametrize(("name", "dtype", "run"), [("bf16", ml_dtypes.bfloat16, 1), ("fp16", np.float16, 16)])
def test_narrow_sums_are_rounded_to_nearest(name, dtype, run):
    """Each cell gets many zeros, which make its page a busy one, and one other term. So no order changes the sum."""
    rng, cells, rounds = np.random.default_rng(0), 4096, 64
    out, terms = (rng.normal(size=(2, cells)) * 2.0 ** rng.integers(-20, 12, cells)).astype(dtype)
    x, want = np.zeros((rounds, cells), dtype), (out.astype(float) + terms.astype(float)).astype(dtype)
    x[rng.integers(rounds, size=cells), np.arange(cells)] = terms
    index = np.tile(np.arange(0, cells, run), rounds)
    compiled("scatter", f"*{name},*i64,*{name},i32,{run},256")[x.size // 256](out, index, x, x.size)
    np.testing.assert_array_equal(out.astype(float), want.astype(float))


def contest(run):
    """A kernel, its arguments, and what a launch adds. A fork shares the output, of which some pages get private."""
    kernel = compiled("scatter", f"*fp32,*i64,*fp32,i32,{run},256")
    out, n = np.frombuffer(mmap.mmap(-1, 4 << 17), np.float32), 1 << 14
    index = np.random.default_rng(0).integers(0, np.resize([100, len(out) - run], n // run))
    return (
        kernel,
        [out, index, np.ones(n, np.float32), n],
        np.bincount((index[:, None] + np.arange(run)).ravel(), minlength=len(out)),
    )


def keep_adding(launch):
    """Long enough to be preempted often, even on one core. Returns the number of launches."""
    launches, end = 0, time.thread_time() + 0.15
    while time.thread_time() < end:
        launch()
        launches += 1
    return launches


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("run", "count"), [(1, "1"), (32, "2")])
def test_two_processes_lose_no_update(run, count, monkeypatch):
    monkeypatch.setenv("TT_NUM_THREADS", count)
    (kernel, args, each), theirs = contest(run), np.frombuffer(mmap.mmap(-1, 8), np.int64)
    launch = partial(kernel[args[-1] // 256], *args)
    child = get_context("fork").Process(target=lambda: theirs.fill(keep_adding(launch)))
    child.start()
    ours = keep_adding(launch)
    child.join()
    assert child.exitcode == 0
    np.testing.assert_array_equal(args[0], (ours + theirs[0]) * each)


@pytest.mark.parametrize(("run", "count"), [(1, "2"), (32, "1")])
def test_two_libraries_with_their_own_pools_lose_no_update(run, count, monkeypatch, tmp_path):
    monkeypatch.setenv("TT_NUM_THREADS", count)
    kernel, (out, index, x, n), each = contest(run)

    def through_c(name):
        (tmp_path / name).write_bytes(kernel.asm["so"])
        function, pointers = ctypes.CDLL(tmp_path / name).scatter, [a.ctypes for a in (out, index, x)]
        return lambda: function(n // 256, 1, 1, *pointers, n)

    with ThreadPoolExecutor(2) as threads:
        launches = sum(threads.map(keep_adding, [through_c("a.so"), through_c("b.so")]))
    np.testing.assert_array_equal(out, launches * each)


def test_a_flat_index_makes_runs_only_above_zero():
    kernel = compiled("add_rows_flat", "*i32,*i64,i32,48")
    assert "ttc.update add 64 by 16" in kernel.asm["tttcir"]
    agree(kernel, 8, np.zeros(2000, np.int32), np.arange(16) * 7 % 10, -4)


def test_on_a_cpu_without_wide_atomics():
    for name, dtype, run in [("fp64", np.float64, 1), ("fp32", np.float32, 8)]:
        args, want = scattering(dtype, run, 5000, 100_003)
        compiled("scatter", f"*{name},*i64,*{name},i32,{run},256", arch="x86-64")[-(-100_003 // 256)](*args)
        assert args[0].tobytes() == want.tobytes()


def test_on_aarch64(tmp_path):
    args, want = scattering(np.float16, 1, 5000, 100_003)
    kernel = compiled("scatter", "*fp16,*i64,*fp16,i32,1,256", arch="aarch64")
    assert run_on_aarch64(kernel, (-(-100_003 // 256), 1, 1), args, tmp_path) == 0
    assert args[0].tobytes() == want.tobytes()


def test_every_kind_in_shared_pages():
    rng, cells, programs = np.random.default_rng(0), 700, 3000
    index, x = (
        rng.integers(0, cells - 9, 64 * programs, np.int32),
        rng.integers(-(2**31), 2**31, 64 * programs, np.int32),
    )
    out, unsigned = (rng.integers(-(2**31), 2**31, (count, cells), np.int32) for count in (6, 2))
    real = np.full(cells + 1, -4, np.float32)
    want = out.copy(), unsigned.copy(), real.copy()
    updates = (np.add, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.maximum, np.minimum)
    for row, update, values in zip(want[0], updates, (x, x | -256, x & 255, x, x, x)):
        update.at(row, index, values)
    for row, update in zip(want[1], (np.maximum, np.minimum)):
        update.at(row.view(np.uint32), index, x.view(np.uint32))
    np.maximum.at(want[2], index, x.astype(np.float32))
    want[2][cells] += programs
    kernel = compiled("every_kind", f"*i32,*u32,*fp32,*i32,*i32,{cells}")
    assert "ttc.defers_updates" in kernel.asm["tttcir"]
    kernel[programs](out, unsigned, real, index, x)
    for got, wanted in zip((out, unsigned, real), want):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("how", ["load", "gather", "scalar", "store", "minimum"])
def test_a_program_sees_its_own_atomics(how):
    kernel = compiled("add_and_look", f"*i32,*i32,*i32,*i32,i32,'{how}'")
    cells, seen = np.zeros((2, 2 * 1024), np.int32)
    assert "ttc.defers_updates" in kernel.asm["tttcir"]
    agree(kernel, 2, cells, cells, np.arange(2 * 1024, dtype=np.int32) ^ 3, seen, 120)


def test_the_checker_gets_the_atomics_as_written():
    assert "ttc.update" not in compiled("scatter", "*fp32,*i64,*fp32,i32,1,256", device="check").asm["tttcir"]


@pytest.mark.parametrize("n", [0, 37, 127])
def test_joins_of_joins_in_place(n):
    memory = np.arange(512, dtype=np.float32)
    agree(compiled("join_four", "*fp32,*fp32,*fp32,i32,4,32"), 1, memory, -memory, memory, n)


@pytest.mark.parametrize("written_by", ["us", "triton"])
def test_a_sort_treats_nans_and_zeros_as_written(written_by):
    if written_by == "us":
        kernel, grid, args = compiled("sort_and_top", "*fp32,*fp32,32"), 1, [*np.zeros((2, 72), np.float32)]
    else:
        recorded = case("sort_rows_descending")
        kernel, grid, args = tt_opt.compile(recorded.ttir, arch="native"), recorded.grid, recorded.arguments()
    args[0][...] = np.random.default_rng(0).choice([0.0, -0.0, 0.0, -0.0, 1, -1, 2, np.inf, np.nan], args[0].shape)
    agree(kernel, grid, *args)
