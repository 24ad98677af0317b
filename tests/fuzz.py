"""Compare the interpreter with the compiled code on random kernels, and reduce what differs."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import multiprocessing
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import click
from fuzzing import trials
from fuzzing.workers import Worker

EVERY_TARGET = "cpu,sim:sm_80,sim:sm_86,sim:sm_89,sim:sm_90,sim:sm_100,sim:gfx942,sim:gfx1100"
_worker = cache(Worker)


def _try_seed(targets, seed):
    trial, alternatives = trials.generate(seed), [target.split("/") for target in targets]
    targets = [choices[seed % len(choices)] for choices in alternatives]
    return seed, trial, {target: _worker().check(trial, target) for target in targets}


def _save(path, trial, target, failure):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"// {line}\n" for line in failure.details.splitlines()) + trial.to_file(target))
    click.echo(f"{path}: {target}: {failure.symptom}")


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--on", metavar="TARGET,…", help="cpu[:ARCH], sim:ARCH, cuda:ARCH, cubin:ARCH, interp:ARCH, triton:ARCH.")
@click.option("--seed", default=0, help="The first kernel's seed; the others follow.")
@click.option("--count", default=100, help="How many kernels.")
@click.option("--jobs", "-j", default=1, help="How many processes.")
@click.option("--reduce/--no-reduce", "reduces", default=None, help="Default: the first failure of each symptom.")
@click.option("--output-dir", "-o", default="fuzz-failures", type=click.Path(file_okay=False, path_type=Path))
def main(files, on, seed, count, jobs, reduces, output_dir):
    """Fuzz, or run the saved failures FILES again. Without --on: the CPU and every simulated GPU.

    Targets joined by / take turns, one for each kernel.

    \b
    Examples:
      python tests/fuzz.py --count 5000 -j 8
      python tests/fuzz.py --on cpu,sim:sm_80/sim:sm_90
      python tests/fuzz.py --count 500 -j 16 --on cuda:sm_90 --no-reduce
      python tests/fuzz.py fuzz-failures/17-sim-sm_90.mlir --on interp:sm_90
    """
    if files:
        sys.exit(max(_replay(path, on, reduces) for path in files))
    targets, started = (on or EVERY_TARGET).split(","), time.monotonic()
    tally, symptoms = defaultdict(Counter), Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for number, trial, outcomes in (pool.map if jobs > 1 else map)(
            partial(_try_seed, targets), range(seed, seed + count)
        ):
            for target, outcome in outcomes.items():
                if not isinstance(outcome, trials.Failure):
                    tally[target][str(outcome or "agree")] += 1
                    continue
                tally[target]["FAIL"] += 1
                symptoms[outcome.symptom] += 1
                is_reduced = symptoms[outcome.symptom] == 1 if reduces is None else reduces
                saved, outcome = _worker().reduce(trial, target, outcome) if is_reduced else (trial, outcome)
                _save(output_dir / f"{number}-{target.replace(':', '-')}.mlir", saved, target, outcome)
    for target, counts in sorted(tally.items()):
        click.echo(f"{target}: " + ", ".join(f"{number} {name}" for name, number in counts.most_common()))
    click.echo(f"{count} kernels in {time.monotonic() - started:.0f} s")
    sys.exit(bool(symptoms))


def _replay(path, on, reduces):
    trial, own_target = trials.from_file(path.read_text())
    failed = False
    for target in on.split(",") if on else [own_target]:
        outcome = _worker().check(trial, target)
        if isinstance(outcome, trials.Failure) and reduces:
            trial, outcome = _worker().reduce(trial, target, outcome)
            _save(path, trial, target, outcome)
        failed |= isinstance(outcome, trials.Failure)
        click.echo(f"{path}: {target}: {getattr(outcome, 'details', outcome or 'agrees')}")
    return failed


if __name__ == "__main__":
    main()
