"""Compare the interpreter with the compiled code on random kernels, and reduce what differs."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from fuzzing import trials
from fuzzing.comparing import Failure
from fuzzing.tally import Tally, features
from fuzzing.workers import STOP_SIGNALS, Worker, check_all

GPUS = ("sm_90", "sm_100", "sm_80", "gfx942", "sm_90", "sm_89", "sm_100", "gfx1100", "sm_86")
DEFAULT_TARGETS = "cpu," + "/".join(f"sim:{arch}" for arch in GPUS)


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--on", metavar="TARGET,…", help="cpu[:ARCH], or sim, cuda, cubin, hsaco, interp or triton with :ARCH.")
@click.option("--seed", default=0, help="The first kernel's seed; the others follow.")
@click.option("--count", default=100, help="How many kernels.")
@click.option("--dots", is_flag=True, help="Only kernels around dots, in the styles of libraries.")
@click.option("--jobs", "-j", default=1, help="How many processes.")
@click.option("--reduce", "seconds", default=0.0, metavar="SECONDS", help="Reduce a failure of each kind for so long.")
@click.option("--output-dir", "-o", default="fuzz-failures", type=click.Path(file_okay=False, path_type=Path))
def main(files, on, seed, count, dots, jobs, seconds, output_dir):
    """Fuzz, or run the saved failures FILES again. Without --on: the CPU, and the simulated GPUs in turn.

    Targets joined by / take turns, one for each kernel. Ctrl-C or SIGTERM ends the run with its tally.

    \b
    Examples:
      python tests/fuzz.py --count 8000 -j 8
      python tests/fuzz.py --on cpu,sim:sm_80/sim:sm_90 --reduce 60
      python tests/fuzz.py --dots --on sim:sm_90
      python tests/fuzz.py --count 2000 -j 16 --on cuda:sm_90
      python tests/fuzz.py fuzz-failures/17-sim-sm_90.mlir --on interp:sm_90
    """
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    workers = [Worker() for _ in range(jobs)]
    if files:
        sys.exit(max(_replay(workers[0], path, on, seconds) for path in files))
    on = on or DEFAULT_TARGETS
    generate = partial(trials.generate, only_dots=dots, large_grids="cuda:" in on)
    sys.exit(_fuzz(workers, generate, on.split(","), range(seed, seed + count), seconds, output_dir))


def _fuzz(workers, generate, targets, seeds, seconds, folder):
    """The exit status: 1 after a failure, and else 130 if the run was stopped."""
    tally, turns = Tally(), [target.split("/") for target in targets]
    tasks = ((seed, generate(seed), [choices[seed % len(choices)] for choices in turns]) for seed in seeds)
    with suppress(KeyboardInterrupt):
        for seed, trial, checks in check_all(workers, tasks):
            for finding in tally.add(seed, trial, checks):
                _save(folder / finding.file_name, trial, finding.target, finding.failure)
    click.echo("\n".join(tally.lines()))
    if len(tally.seeds) < len(seeds):
        return 1 if tally.kinds else 130
    for kind in tally.kinds if seconds else ():
        finding = tally.smallest(kind)[0]
        trial, failure = workers[0].reduce(finding.trial, finding.target, finding.failure, seconds)
        _save(folder / finding.file_name, trial, finding.target, failure)
    return int(bool(tally.kinds))


def _save(path, trial, target, failure):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"// {line}\n" for line in failure.details.splitlines()) + trial.to_file(target))
    click.echo(f"{path}: {failure.symptom} ({len(trial.text.splitlines())} lines: {', '.join(features(trial))})")


def _replay(worker, path, on, seconds):
    trial, own_target = trials.from_file(path.read_text())
    failed = False
    for target in on.split(",") if on else [own_target]:
        outcome = worker.check(trial, target)
        if isinstance(outcome, Failure) and seconds:
            trial, outcome = worker.reduce(trial, target, outcome, seconds)
            _save(path, trial, target, outcome)
        failed |= isinstance(outcome, Failure)
        click.echo(f"{path}: {target}: {getattr(outcome, 'details', outcome or 'agrees')}")
    return failed


if __name__ == "__main__":
    main()
