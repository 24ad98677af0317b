"""The kernel that takes longest from TTIR to a binary with all its fallbacks, for each target. Needs no GPU.

The kernels are those of the corpus, of gpu/ and of cpu/, at each of their settings. A refusal is timed like a build.
The seconds are the CPU's, in a warm process without a cache, and include those of ptxas.
"""

import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import click
from gpu.compile_time import CASES, clocks

import tt_opt
from tt_opt.ir.diagnostics import dropped_diagnostics
from tt_opt.targets.gpu import GPU_TARGETS

HERE = Path(__file__).parent


class Case(NamedTuple):
    ttir: str
    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None


def of_gpu_benchmark() -> dict[Case, str]:
    sys.path.insert(0, str(HERE / "gpu"))
    import torch
    from builds import ttir_of
    from workloads import WORKLOADS

    with torch.device("meta"):
        made = {name: make() for name, make in WORKLOADS.items()}
    return {Case(ttir_of(each), *setting): name for name, each in made.items() for setting in each.settings}


def of_cpu_benchmark() -> dict[Case, str]:
    sys.path.insert(0, str(HERE / "cpu"))
    from run import build, signature

    found = {}
    for suite in ("workloads", "irregular"):
        for name, make in import_module(suite).WORKLOADS.items():
            workload = make()
            for variant in workload.variants:
                found[Case(build(variant.kernel, signature(workload.args, variant.constants)).asm["ttir"])] = name
    return found


def case_of(ttir: str, spec: dict[str, int]) -> Case:
    return Case(ttir, spec["num_warps"], spec["num_stages"], spec["num_ctas"])


def all_cases(rows: Path | None) -> dict[Case, str]:
    specs = {folder: json.loads((folder / "case.json").read_text()) for folder in CASES}
    found = {case_of((folder / "kernel.ttir").read_text(), spec): folder.name for folder, spec in specs.items()}
    for gather in (of_gpu_benchmark, of_cpu_benchmark):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:  # Each folder has its own `workloads`.
            found |= process.submit(gather).result()
    launches = [json.loads(line) for line in rows.read_text().splitlines()] if rows else []
    return found | {case_of(row["ttir"], row): f"{row['step']}: {row['kernel']}" for row in launches if "error" in row}


def seconds_for(case: Case, arch: str) -> float:
    options = case._asdict() if arch in GPU_TARGETS else {"ttir": case.ttir}
    before = clocks()[1]
    with dropped_diagnostics(), suppress(tt_opt.CompileError):
        tt_opt.compile(options.pop("ttir"), arch=arch, **options)
    return clocks()[1] - before


@click.command(help=__doc__)
@click.argument("archs", nargs=-1)
@click.option("--rows", type=click.Path(exists=True, path_type=Path), help="Also those of field/run.py's rows.jsonl.")
def main(archs: tuple[str, ...], rows: Path | None) -> None:
    cases = all_cases(rows)
    os.environ["TT_CACHE_DIR"] = ""
    click.echo(f"| {len(cases)} kernels | in all | the longest | which |\n| --- | ---: | ---: | --- |")
    for arch in archs or (*GPU_TARGETS, "native"):
        seconds = {case: seconds_for(case, arch) for case in cases}
        worst = max(seconds, key=seconds.__getitem__)
        click.echo(f"| `{arch}` | {sum(seconds.values()):.0f} s | {seconds[worst]:.1f} s | {cases[worst]} |")


if __name__ == "__main__":
    main()
