"""Many compilations at once. LLVM's calls share one lock, so each worker is a process."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import INPUT_AT_FAULT, diagnostics_shown
from tt_opt.cli.failures import INTERNAL_FAILURE, reproducing_with_llvm
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Source


class Job(NamedTuple):
    source: Source
    request: Request
    explain: bool = False
    module: Module | None = None  # If it is loaded already.

    def compile(self) -> Artifacts:
        with reproducing_with_llvm(self.source), diagnostics_shown(self.explain):
            return compile_program(self.module or self.source, self.request, cached=not self.explain)


_jobs: Sequence[Job] = ()  # Workers inherit them: IR does not pickle.


def compile_all(jobs: Sequence[Job], workers: int) -> list[Artifacts | int]:
    """For each job its artifacts, or the exit status for a failure, which has been reported."""
    global _jobs
    _jobs = jobs
    if len(jobs) == 1:
        return [_attempt(0)]
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    results: list[Artifacts | int] = [INTERNAL_FAILURE] * len(jobs)
    pool = ProcessPoolExecutor(min(workers or os.cpu_count() or 1, len(jobs)), multiprocessing.get_context("fork"))
    try:
        indices = {pool.submit(_attempt, index): index for index in range(len(jobs))}
        for done, future in enumerate(as_completed(indices), 1):
            results[indices[future]] = future.result()
            job = jobs[indices[future]]
            status = f"[{done}/{len(jobs)}] {job.source.name} {job.request.options.arch or ''}"
            terminal.show_progress(status.rstrip(), last=done == len(jobs))
    except BrokenExecutor:
        terminal.show("error: a worker died, so the files that were still to come are not compiled")
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _attempt(index: int) -> Artifacts | int:
    try:
        return _jobs[index].compile()
    except CompileError as error:
        terminal.show(error)
        return INPUT_AT_FAULT
    except click.exceptions.Exit as failure:
        return failure.exit_code
