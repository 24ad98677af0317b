"""Time the same TTIR through tt-opt and through Triton on a Hopper GPU, beside cuBLAS, cuDNN or a plain copy.

Each compiler gets its best of a workload's warps and stages. Every result is checked against Triton's first. A timing
is the median of interleaved replays of CUDA graphs, so launch overhead is not in it; that is measured by itself.
"""

import fnmatch
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import torch
import triton
from builds import TRITON, Build, launcher, with_triton, with_tt_opt
from report import print_summary, row_text, write_plot
from workloads import WORKLOADS, Workload, binary, memory_kernels

import tt_opt

GRAPH_MS = 2
ROUNDS = 9


def precompile(job: tuple[str, Build]) -> str | None:
    """Fill the compilers' caches. Returns why a build is impossible, if it is."""
    name, build = job
    with torch.device("meta"):
        workload = WORKLOADS[name]()
    try:
        if build.compiler != TRITON:
            with_tt_opt(workload, build)
        elif (kernel := with_triton(workload, build)).metadata.shared > 232_448:
            return "too much shared memory"
        elif torch.cuda.device_count():
            triton.runtime.driver.active.launcher_cls(kernel.src, kernel.metadata)
    except tt_opt.CompileError as error:
        return str(error)
    return None


def timer(run: Callable[[], Any]) -> Callable[[], float]:
    """A function that gives the milliseconds of one run."""

    def timed(action: Callable[[], Any]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        action()
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    run()
    repeats, graph = max(2, min(200, round(GRAPH_MS / timed(run)))), torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(repeats):
        run()
    graph.capture_end()
    return lambda: (graph.replay(), timed(graph.replay))[1] / repeats


def interleaved(timers: dict[Any, Callable[[], float]], rounds: int) -> dict[Any, float]:
    times: dict[Any, list[float]] = {key: [] for key in timers}
    for round in range(rounds):
        for key in list(timers)[:: 1 if round % 2 else -1]:
            times[key].append(timers[key]())
    return {key: statistics.median(values) for key, values in times.items()}


def results_of(workload: Workload, run: Callable[[], None], before: list[torch.Tensor]) -> list[torch.Tensor]:
    for output, saved in zip(workload.outputs, before):
        output.copy_(saved)
    run()
    return [output.double() for output in workload.outputs]


def without_idle_variants(workload: Workload, builds: list[Build]) -> list[Build]:
    """Only the variants that change the code are timed."""
    code: dict[str, list[str]] = {}
    for build in [build for build in builds if build.compiler != TRITON]:
        code.setdefault(build.compiler, []).append(with_tt_opt(workload, build).asm["ptx"])
    return [build for build in builds if build.compiler in (TRITON, "") or code[build.compiler] != code[""]]


def measure(name: str, builds: list[Build]) -> dict[str, Any]:
    workload = WORKLOADS[name]()
    builds = without_idle_variants(workload, builds)
    runs, before = {build: launcher(workload, build) for build in builds}, [x.clone() for x in workload.outputs]
    wanted = results_of(workload, runs[builds[0]], before)
    for build, run in runs.items():
        for got, want in zip(results_of(workload, run, before), wanted):
            if not (error := float((got - want).norm() / want.norm())) < 2e-3:
                raise click.ClickException(f"{name}: {build} is off by {error:.3g} of the result's norm")
    timers: dict[Any, Callable[[], float]] = {build: timer(run) for build, run in runs.items()}
    sweep = interleaved(timers, 3)
    best = {build.compiler: build for build in sorted(builds, key=lambda build: -sweep[build])}
    finalists = {compiler: timers[build] for compiler, build in best.items()}
    if (same := best[TRITON]._replace(compiler="")) in timers:
        finalists["same options"] = timers[same]
    if not workload.flops:
        source, target = torch.randint(256, (2, workload.moved_bytes // 32 * 16), dtype=torch.uint8)
        workload.library = lambda: torch.neg(source.view(torch.int32), out=target.view(torch.int32))
    if workload.library:
        finalists["library"] = timer(workload.library)
    return {
        "ms": interleaved(finalists, ROUNDS),
        "settings": {compiler: build[1:] for compiler, build in best.items()},
        "sweep": {" ".join(map(str, build)).strip(): ms for build, ms in sweep.items()},
        "work": workload.flops or workload.moved_bytes,
        "unit": "TFLOP/s" if workload.flops else "TB/s",
    }


def launch_overheads() -> dict[str, float]:
    """Microseconds of the host's time for a launch, as users write it."""
    with torch.device("cuda"):
        tiny = binary(memory_kernels.add, torch.float32, 1024, 1024)
    ours, (x, y, out, n, block) = with_tt_opt(tiny, Build("", 4, 1)), tiny.args
    launches = {TRITON: lambda: tiny.kernel[1,](x, y, out, n, block), "tt-opt": lambda: ours[1,](x, y, out, n)}
    launches["torch.add"] = lambda: torch.add(x, y, out=out)

    def host_time(launch: Callable[[], Any]) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            launch()
        return (time.perf_counter() - start) / 500 * 1e6

    return interleaved({key: lambda launch=launch: host_time(launch) for key, launch in launches.items()}, ROUNDS)


def measure_all(builds: dict[str, list[Build]], output: Path) -> list[str]:
    """Returns what gave wrong results, and so has no timing."""
    output.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "triton": triton.__version__, "workloads": {}}
    results["launch_us"], faults = launch_overheads(), []
    with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        for name, candidates in builds.items():
            try:
                results["workloads"][name] = measure(name, candidates)
            except click.ClickException as fault:
                faults.append(fault.message)
                continue
            print(row_text(name, results["workloads"][name]), flush=True)
            (output / "results.json").write_text(json.dumps(results))
    (output / "table.md").write_text(print_summary(results))
    write_plot(results, output / "plot.svg")
    return faults


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option("--variant", "variants", multiple=True, help="Also time with passes switched: =-overlap-dots,+x.")
@click.option("--output", type=click.Path(path_type=Path), default="gpu-results", help="Where to write table and plot.")
@click.option("--compile-only", is_flag=True, help="Stop before the GPU is needed.")
def main(patterns: tuple[str, ...], variants: tuple[str, ...], output: Path, compile_only: bool) -> None:
    names = [name for name in WORKLOADS if any(fnmatch.fnmatch(name, f"*{p}*") for p in patterns or [""])]
    with torch.device("meta"):
        workloads = {name: WORKLOADS[name]() for name in names}
    jobs = [
        (name, Build(compiler, *setting))
        for name, workload in workloads.items()
        for compiler in (TRITON, "", *variants)
        for setting in workload.settings
    ]
    with multiprocessing.get_context("fork").Pool() as pool:
        obstacles = dict(zip(jobs, pool.map(precompile, jobs, chunksize=1)))
    faults = [f"{job}: {why}" for job, why in obstacles.items() if why and "shared memory" not in why]
    if not compile_only:
        faults += measure_all(
            {name: [b for (n, b), why in obstacles.items() if n == name and not why] for name in names}, output
        )
    if faults:
        raise click.ClickException("\n".join(faults))


if __name__ == "__main__":
    main()
