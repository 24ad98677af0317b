"""Many compilations at once. LLVM's calls share one lock, so each worker is a process."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import INPUT_AT_FAULT, diagnostics_shown
from tt_opt.cli.failures import INTERNAL_FAILURE, reproducing_with_llvm
from tt_opt.cli.watching import Watch
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.compiler.inputs import load_module
from tt_opt.compiler.translation import IR_STAGES
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Source
from tt_opt.tools.debug_info import strip_locations


class Job(NamedTuple):
    source: Source
    request: Request
    explain: bool = False
    module: Module | None = None  # If it is loaded already.
    watch_flags: Mapping[str, Any] = {}

    def compile(self) -> Artifacts:
        watch = Watch(self.watch_flags)
        with reproducing_with_llvm(self.source), diagnostics_shown(self.explain):
            with watch.compilation(), watch.timer.timing("parsing, trial builds and code generation"):
                program = self._program()
                artifacts = compile_program(program, self.request, cached=not self.explain, observers=watch.observers)
            watch.conclude()
            if (until := self.request.until) and any(until in stages for stages in IR_STAGES.values()):
                artifacts.asm[until] = watch.restyled(artifacts.asm[until])
            return artifacts

    def _program(self) -> Source | Module:
        if not self.watch_flags.get("strip_debuginfo"):
            return self.module or self.source
        request = self.request
        module = self.module or load_module(self.source, request.options, request.signature, request.default_target)
        strip_locations(module)
        return module


class Failure(NamedTuple):
    """One that has been reported."""

    status: int = INTERNAL_FAILURE
    message: str = "error: internal failure; this is a bug in tt-opt"


_jobs: Sequence[Job] = ()  # Workers inherit them: IR does not pickle.


def compile_all(jobs: Sequence[Job], workers: int) -> list[Artifacts | Failure]:
    global _jobs
    _jobs = jobs
    if len(jobs) == 1:
        return [_attempt(0)]
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    results: list[Artifacts | Failure] = [Failure()] * len(jobs)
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


def _attempt(index: int) -> Artifacts | Failure:
    try:
        return _jobs[index].compile()
    except CompileError as error:
        terminal.show(error)
        return Failure(INPUT_AT_FAULT, str(error))
    except click.exceptions.Exit as failure:
        return Failure(failure.exit_code)
