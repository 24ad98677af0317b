"""Time TTIR to cubin over the corpus, through tt-opt and through Triton: uncached, in a warm process. Needs no GPU."""

import json
import os
import tempfile
import time
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget

import tt_opt

CASES = sorted((Path(__file__).parents[2] / "tests/corpus/cases").iterdir())


def main():
    os.environ |= {"TT_CACHE_DIR": "", "TRITON_ALWAYS_COMPILE": "1"}
    compilers = {
        "Triton": lambda path, options: triton.compile(str(path), GPUTarget("cuda", 90, 32), options),
        "tt-opt": lambda path, options: tt_opt.compile(path, arch="sm_90", **options),
    }
    totals = dict.fromkeys(compilers, 0.0)
    for index, case in enumerate([*CASES[::20], *CASES]):
        spec = json.loads((case / "case.json").read_text())
        options = {key: spec[key] for key in ("num_warps", "num_stages", "num_ctas")}
        for name, compile in compilers.items():
            start = time.perf_counter()
            compile(case / "kernel.ttir", options)
            totals[name] += (time.perf_counter() - start) * (index >= len(CASES[::20]))  # The first ones warm up.
    ratio = totals["tt-opt"] / totals["Triton"]
    print(f"{len(CASES)} kernels: Triton {totals['Triton']:.1f} s, tt-opt {totals['tt-opt']:.1f} s ({ratio:.2f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRITON_CACHE_DIR"] = folder
        main()
