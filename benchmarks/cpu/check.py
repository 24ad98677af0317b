"""Times the device `check` against unchecked CPU code and against TRITON_INTERPRET=1, in CPU seconds of one thread.

python benchmarks/cpu/check.py [WORD …] [--interpreter]

Each workload runs in the variant that is fastest unchecked. Triton's interpreter would take hours, so it runs a few
programs of the grid, and its time is scaled up. It computes bf16 as integers, so those rows are left out.
With NumPy 2.4, Triton 3.6's interpreter fails on loops, so put a later Triton on PYTHONPATH.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import Any

import tt_opt

_SECONDS, _INTERPRETED_PROGRAMS = 0.1, 2


def best_seconds(call: Callable[[], object], least_runs: int = 3) -> float:
    times: list[float] = []
    while len(times) < least_runs or sum(times) < _SECONDS:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def interpreted_seconds(workload: Any, variant: Any) -> float:
    """The difference between two short grids, so that the cost of a launch is not scaled up too."""
    import kernels

    *whole, last = variant.grid  # Along the first of two axes, programs may differ in their work.
    few = 1 if whole else _INTERPRETED_PROGRAMS
    grids = [(*whole, few), (*whole, 2 * few)]
    kernel, args = getattr(kernels, variant.kernel), [*workload.args, *variant.constants]
    one, two = (best_seconds(partial(kernel[grid], *args), 2) for grid in grids)
    return (two - one) / few * last


def measure(workload: Any, with_interpreter: bool) -> tuple[float, float, float | None]:
    from run import KERNELS, is_right, signature

    args = [arg for arg in workload.args if not (isinstance(arg, int) and arg == 1)]

    def seconds(variant: Any, device: str) -> float:
        spelling = signature(workload.args, variant.constants)
        launch = tt_opt.compile(KERNELS, kernel=variant.kernel, signature=spelling, device=device)[variant.grid]
        workload.out.fill_(77)
        launch(*args)
        if not is_right(workload.out, workload.expected):
            raise SystemExit(f"{variant} gives a wrong result on {device}")
        return best_seconds(partial(launch, *args))

    unchecked, variant = min((seconds(variant, "cpu"), variant) for variant in workload.variants)
    can_interpret = with_interpreter and "bfloat16" not in str(workload.args[0].dtype)
    return unchecked, seconds(variant, "check"), interpreted_seconds(workload, variant) if can_interpret else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the workloads whose names have one of these")
    parser.add_argument("--interpreter", action="store_true", help="also time Triton's interpreter")
    options = parser.parse_args()
    os.environ.update(TT_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TRITON_INTERPRET="1")
    from workloads import WORKLOADS

    print(
        "| workload | unchecked, ms | checked, ms | ratio | times as fast as the interpreter |\n" + "| --- " * 5 + "|"
    )
    ratios = []
    for name, make in WORKLOADS.items():
        if any(word in name for word in options.words or [""]):
            unchecked, checked, interpreted = measure(make(), options.interpreter)
            ratios.append(checked / unchecked)
            gain = f"{interpreted / checked:.0f}" if interpreted else ""
            print(f"| {name} | {1e3 * unchecked:.3g} | {1e3 * checked:.3g} | {ratios[-1]:.2f} | {gain} |", flush=True)
    print(f"| **geometric mean** | | | **{geometric_mean(ratios):.2f}** | |")


if __name__ == "__main__":
    main()
