"""Autotuning with workers, fallbacks that are built on demand, and a cache that is warmed for a GPU."""

import io
import os
import sys
from contextlib import redirect_stderr

import torch
import triton
import triton.language as tl

from tt_opt.compiler import compilation

ON_CPU = os.environ["TT_TRITON_DEVICE"] == "cpu"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@triton.jit
def accumulate(x, total, counts, BLOCK: tl.constexpr, SLOW: tl.constexpr):
    tl.static_assert(BLOCK > 8)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    for _ in range(SLOW):
        tl.atomic_add(total, 0.0)
    tl.atomic_add(total, tl.sum(tl.load(x + i)))
    tl.store(counts + i, tl.load(counts + i) + 1)


def tune(**keywords):
    """The tuner, and the slowness, warps and stages of every run."""
    slow, runs = 100_000 if ON_CPU else 100, []
    configs = [
        triton.Config({"BLOCK": block, "SLOW": steps}, warps, stages)
        for block, steps in ((8, 0), (32, slow), (32, 0))
        for warps in (1, 2)
        for stages in (2, 3)
    ]
    tuner = triton.autotune(configs, key=[], reset_to_zero=["total"], restore_value=["counts"], **keywords)(accumulate)

    def note(*args, **named):
        if sys._getframe(2).f_code.co_name == "kernel_call" and named["BLOCK"] > 8:
            runs.append((bool(named["SLOW"]), named["num_warps"], named["num_stages"]))

    accumulate.pre_run_hooks[:] = [note]
    total, counts = torch.ones(1), torch.zeros(64)
    tuner[lambda meta: (64 // meta["BLOCK"],)](torch.ones(64), total, counts)
    assert total.item() == 64 and counts.eq(1).all()
    assert list(tuner.configs_timings) == configs and tuner.configs_timings[configs[0]][0] == float("inf")
    return tuner, runs


def check_tuning():
    with redirect_stderr(Terminal()) as said:
        tuner, runs = tune()
    assert "builds of accumulate" in said.getvalue() and said.getvalue().endswith("\r\x1b[K")
    assert tuner.best_config.kwargs == {"BLOCK": 32, "SLOW": 0}
    assert {stages for _, _, stages in runs} == {2}, "twins are timed once"
    assert not ON_CPU or {warps for _, warps, _ in runs} == {1}
    again, runs = tune()
    assert not runs and str(again.best_config) == str(tuner.best_config), "the choice is on disk"
    own, runs = tune(do_bench=lambda call, quantiles: [call() or 1.0] * 3)
    assert own.best_config.kwargs["SLOW"] and len(runs) == len(set(runs)), "the user's timer decides"


@triton.jit
def write_number(out, NUMBER: tl.constexpr):
    tl.store(out, NUMBER)


def check_that_a_cpu_tunes_only_while_it_pays():
    configs = [triton.Config({"NUMBER": number}) for number in range(4)]
    for launches, tried in (("1", {0, 3}), ("1000000000", {0, 1, 2, 3})):
        os.environ.update(TT_EXPECTED_LAUNCHES=launches, TT_COMPILE_JOBS="2")
        tuner = triton.autotune(configs, key=[])(write_number)
        tuner[(1,)](torch.zeros(1, dtype=torch.int32))
        assert {n for n, config in enumerate(configs) if tuner.configs_timings[config][0] < float("inf")} == tried


@triton.jit
def write_warps(out):
    tl.store(out, tl.extra.cuda.num_warps())


def check_a_front_end_that_reads_the_warps():
    out, seen = torch.zeros(1, dtype=torch.int32), []
    configs = [triton.Config({}, warps) for warps in (1, 2)]
    triton.autotune(configs, key=[], post_hook=lambda *_, exception: seen.append(out.item()))(write_warps)[(1,)](out)
    assert set(seen) == {1, 2}


@triton.jit
def rotate(x, out, shift, size):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + (i + shift) % size + size))


def check_fallbacks():
    x, out = torch.arange(2048.0), torch.zeros(1024)
    for shift, needs_fallback in ((32, False), (-48, True), (64, True)):
        function = rotate[(1,)](x, out, shift, 16).function
        assert function.metadata["is_partial"] and function.needed_fallbacks == needs_fallback
        assert out.equal((torch.arange(1024.0) + shift).fmod(16) + 16)
    assert rotate[(1,)](x, out, 0, 16, all_versions=True).function.metadata["fallback"]


def check_the_shipped_cache():
    """As on a GPU, up to the loading of the cubin."""
    compilation.translate = None
    source = triton.compiler.ASTSource(write_warps, {"out": "*i32"}, attrs={(0,): [["tt.divisibility", 16]]})
    kernel = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32))
    assert b"\x7fELF" in kernel.kernel


if __name__ == "__main__":
    if sys.argv[1:] == ["warm"]:
        write_warps[(1,)](torch.zeros(1, dtype=torch.int32, device="cuda"))
    elif sys.argv[1:] == ["shipped"]:
        check_the_shipped_cache()
    else:
        check_tuning()
        if ON_CPU:
            check_that_a_cpu_tunes_only_while_it_pays()
        else:
            check_a_front_end_that_reads_the_warps()
            check_fallbacks()
    print("nothing waits")
