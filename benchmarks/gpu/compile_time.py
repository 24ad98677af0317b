"""Time TTIR to cubin over the corpus, through tt-opt and through Triton. Needs no GPU, but two idle cores.

Both run in one warm process, a kernel at a time, write line information, and fill a cache that starts empty.
The CPU seconds include those of ptxas.
"""

import json
import os
import resource
import tempfile
import threading
import time
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget

import tt_opt

CASES = sorted((Path(__file__).parents[2] / "tests/corpus/cases").iterdir())
COMPILERS = {
    "Triton": lambda path, options: triton.compile(str(path), GPUTarget("cuda", 90, 32), options),
    "tt-opt": lambda path, options: tt_opt.compile(path, arch="sm_90", device="cuda", **options),
    "tt-opt with all fallbacks": lambda path, options: tt_opt.compile(path, arch="sm_90", **options),
}


def clocks():
    wall = time.perf_counter()
    for thread in threading.enumerate():
        if thread.name == "ptxas":  # A process that has delivered its cubin counts only once it has ended.
            thread.join()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, time.process_time() + children.ru_utime + children.ru_stime


def seconds(cases):
    """For each compiler, wall time and CPU time. They take turns, so that a busy moment slows all alike."""
    totals = dict.fromkeys(COMPILERS, (0.0, 0.0))
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TT_CACHE_DIR": f"{folder}/tt-opt", "TRITON_CACHE_DIR": f"{folder}/triton"}
        for case in cases:
            spec = json.loads((case / "case.json").read_text())
            options = {key: spec[key] for key in ("num_warps", "num_stages", "num_ctas")}
            for name, compile in COMPILERS.items():
                before = clocks()
                compile(case / "kernel.ttir", options)
                totals[name] = [total + end - start for total, start, end in zip(totals[name], before, clocks())]
    return totals


if __name__ == "__main__":
    seconds(CASES[::20])  # Warms the process up.
    totals = seconds(CASES)
    print(f"| {len(CASES)} kernels | wall time | CPU time |\n| --- | ---: | ---: |")
    for name, times in totals.items():
        cells = [f"{own:.1f} s ({own / tritons:.2f}x)" for own, tritons in zip(times, totals["Triton"])]
        print(f"| {name} | {' | '.join(cells)} |")
