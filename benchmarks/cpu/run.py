"""Times tt-opt's CPU code beside the fastest of PyTorch, NumPy and oneDNN, with the same threads, in one run.

python benchmarks/cpu/run.py [WORD …] [--suite irregular] [--threads N] [--arch CPU] [--seconds S] [--output DIR]
"""

import argparse
import json
import os
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import tt_opt

KERNELS = Path(__file__).with_name("kernels.py")
_NAMES = {"float32": "fp32", "bfloat16": "bf16", "int8": "i8", "int32": "i32", "int64": "i64"}
_ROUNDS = 3
_SETTLE_SECONDS = 0.03  # For the last contestant's threads to stop spinning.


def signature(args: list[Any], constants: tuple[int, ...]) -> str:
    """Specialised as Triton would: for multiples of 16, and for integers that are 1."""

    def spell(arg: Any) -> str:
        if isinstance(arg, int):
            return "1" if arg == 1 else "i32" if arg % 16 else "i32:16"
        return "fp32" if isinstance(arg, float) else f"*{_NAMES[str(arg.dtype).removeprefix('torch.')]}:16"

    return ",".join([*map(spell, args), *map(str, constants)])


def build(kernel: str, spelling: str, arch: str = "native") -> Any:
    return tt_opt.compile(KERNELS, kernel=kernel, signature=spelling, arch=arch)


def fill_cache(arch: str, kernel: str, spelling: str) -> None:
    build(kernel, spelling, arch)


def is_right(result: Any, expected: Any) -> bool:
    import torch

    result = torch.as_tensor(result)
    tolerance = 8e-3 if result.dtype is torch.bfloat16 else 1e-5
    return bool((result.float() - expected).norm() <= tolerance * expected.norm())


def seconds_of(contestants: dict[str, Callable[[], Any]], budget: float) -> dict[str, float]:
    """Contestants take turns. Each one's figure is the median of its best turn; those far behind get only one."""
    best = dict.fromkeys(contestants, float("inf"))
    # One thread can be timed by its own clock, which stops while other processes have the core.
    clock = time.thread_time if os.environ["TT_NUM_THREADS"] == "1" else time.perf_counter
    for _ in range(_ROUNDS):
        for name, call in contestants.items():
            if 4 * min(best.values()) < best[name] < float("inf"):
                continue
            time.sleep(_SETTLE_SECONDS)
            times, end = [], clock() + budget / _ROUNDS
            while len(times) < 3 or clock() < end:
                start = clock()
                call()
                times.append(clock() - start)
            best[name] = min(best[name], median(times))
    return best


def measure(workload: Any, budget: float, arch: str, compilers: ProcessPoolExecutor) -> dict[str, Any]:
    from workloads import FILLING

    spellings = [signature(workload.args, variant.constants) for variant in workload.variants]
    list(compilers.map(partial(fill_cache, arch), [variant.kernel for variant in workload.variants], spellings))
    args = [arg for arg in workload.args if not (isinstance(arg, int) and arg == 1)]
    ours = {}
    for variant, spelling in zip(workload.variants, spellings):
        launch = build(variant.kernel, spelling, arch)[variant.grid]
        workload.out.fill_(FILLING)
        launch(*args)
        if not is_right(workload.out, workload.expected):
            raise SystemExit(f"{variant} gives a wrong result")
        ours[f"{variant.kernel}:{'x'.join(map(str, variant.constants))}"] = lambda launch=launch: launch(*args)
    peers = {name: call for name, call in workload.peers.items() if is_right(call(), workload.expected)}
    rates = {name: workload.work / s / 1e9 for name, s in seconds_of(ours | peers, budget).items()}
    best, peer = max(ours, key=rates.get), max(peers, key=rates.get)
    return {"unit": workload.unit, "rates": rates, "ours": best, "peer": peer, "ratio": rates[best] / rates[peer]}


def launch_microseconds() -> dict[str, float]:
    import torch

    x, y, out = torch.randn(128), torch.randn(128), torch.empty(128)
    kernel = build("add", signature([x, y, out, 128], (1024,)))
    calls = {"tt-opt": lambda: kernel[(1,)](x, y, out, 128), "torch.add": lambda: torch.add(x, y)}
    time.sleep(_SETTLE_SECONDS)
    turns = [{name: 1e4 * timeit.timeit(call, number=100) for name, call in calls.items()} for _ in range(300)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def row(name: str, result: dict[str, Any]) -> str:
    rates = result["rates"]
    ours, peer = (f"{rates[result[side]]:.4g}" for side in ("ours", "peer"))
    return f"| {name} | {result['unit']} | {ours} | {peer} ({result['peer']}) | {result['ratio']:.2f} |"


def write_plot(results: dict[str, Any], title: str, path: Path) -> None:
    from matplotlib import figure

    plot = figure.Figure(figsize=(8, 1 + 0.25 * len(results)), layout="constrained")
    axes = plot.subplots()
    axes.barh(list(results), [result["ratio"] for result in results.values()], color="#3b7dd8")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xlabel=f"speed relative to the fastest library\n{title}", ylim=(len(results), -1))
    plot.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the workloads whose names hold one of these")
    parser.add_argument(
        "--suite", choices=("workloads", "irregular"), default="workloads", help="the file of workloads"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.3, help="for each contestant on each workload")
    parser.add_argument("--arch", default="native", help="for tt-opt; ONEDNN_MAX_CPU_ISA limits the libraries")
    parser.add_argument("--all", action="store_true", help="also show every block size and every peer")
    parser.add_argument("--output", type=Path, help="a folder for the table, the plot and the figures")
    flags = parser.parse_args()
    for variable in ("TT_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(flags.threads)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")  # By default its idle threads spin for a tenth of a second.
    import peak
    import torch

    from tt_opt.targets.cpu import cpu_named

    lines, results = ["| workload | unit | tt-opt | fastest library | ratio |", "| --- " * 5 + "|"], {}
    with ProcessPoolExecutor(min(flags.threads, 4), get_context("spawn")) as compilers:
        for name, make in import_module(flags.suite).WORKLOADS.items():
            if not flags.words or any(word in name for word in flags.words):
                results[name] = result = measure(make(), flags.seconds, flags.arch, compilers)
                lines.append(row(name, result))
                details = [f"{key} {rate:.4g}" for key, rate in result["rates"].items() if flags.all]
                print(lines[-1], ", ".join(details), flush=True)
    ratios = [result["ratio"] for result in results.values()]
    title = f"{cpu_named(flags.arch).tune}, {flags.threads} threads, PyTorch {torch.__version__}"
    summary = [
        f"Geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}. {title}.",
        f"The FMA peak is {peak.fma_gflops(flags.threads):.0f} GFLOP/s.",
        "A small launch takes "
        + ", ".join(f"{us:.1f} µs in {name}" for name, us in launch_microseconds().items())
        + ".",
    ]
    print("\n".join(summary))
    if flags.output:
        flags.output.mkdir(parents=True, exist_ok=True)
        (flags.output / "cpu.md").write_text("\n".join([*lines, "", *summary, ""]))
        (flags.output / "cpu.json").write_text(json.dumps(results, indent=1))
        write_plot(results, title, flags.output / "cpu.svg")


if __name__ == "__main__":
    main()
