"""Time TTIR to cubin over the corpus, through tt-opt and through Triton: uncached, in a warm process. Needs no GPU.

The figures are CPU seconds, with those of ptxas.
"""

import json
import os
import resource
import tempfile
import time
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget

import tt_opt

CASES = sorted((Path(__file__).parents[2] / "tests/corpus/cases").iterdir())


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main():
    os.environ |= {"TT_CACHE_DIR": "", "TRITON_ALWAYS_COMPILE": "1"}
    compilers = {
        "Triton": lambda path, options: triton.compile(str(path), GPUTarget("cuda", 90, 32), options),
        "tt-opt": lambda path, options: tt_opt.compile(path, arch="sm_90", device="cuda", **options),
        "tt-opt with all fallbacks": lambda path, options: tt_opt.compile(path, arch="sm_90", **options),
    }
    totals = dict.fromkeys(compilers, 0.0)
    for index, case in enumerate([*CASES[::20], *CASES]):
        spec = json.loads((case / "case.json").read_text())
        options = {key: spec[key] for key in ("num_warps", "num_stages", "num_ctas")}
        for name, compile in compilers.items():
            start = cpu_seconds()
            compile(case / "kernel.ttir", options)
            totals[name] += (cpu_seconds() - start) * (index >= len(CASES[::20]))  # The first ones warm up.
    for name, seconds in totals.items():
        print(f"{len(CASES)} kernels, {name}: {seconds:.1f} s ({seconds / totals['Triton']:.2f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        main()
