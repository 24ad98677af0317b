"""Compiling many variants of a kernel side by side, for code that is written to compile one after another.

    with compiled_ahead(builds):    # Each build runs up to its compilation, which goes to a worker.
        for build in builds:
            build()                 # Now that compilation only waits for its result.

Builds that come to the same compilation share it.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from tt_opt.compiler import cache, workers
from tt_opt.compiler.compilation import Request, compile_entry, delegating_to
from tt_opt.ir.core import Op
from tt_opt.ir.diagnostics import OutOfChipMemory, dropped_diagnostics
from tt_opt.ir.locations import Source

Progress = Callable[[int, int], None]  # So many are done, of so many.


class _Noted(BaseException):
    """Ends a build at its compilation. It is no `Exception`, which a library in between would log as a failure."""


@contextmanager
def compiled_ahead(builds: Sequence[Callable[[], object]], progress: Progress = lambda *_: None) -> Iterator[None]:
    """The builds must be harmless to repeat. Their errors and warnings come when they are."""
    batch = _Batch(progress)
    try:
        for build in builds:
            with delegating_to(batch.note), dropped_diagnostics(), suppress(_Noted, Exception):
                build()
        with delegating_to(batch.outcome):
            yield
    finally:
        for answer in batch.answers.values():
            answer.cancel()


class _Batch:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._has_workers = progress, workers.job_count() > 1
        self._jobs: dict[str, tuple[Source, Request]] = {}
        self._own: dict[str, cache.Entry | Exception] = {}  # What this process has compiled.
        self.answers: dict[str, Future[workers.Answer]] = {}

    def note(self, key: str, source: Source, request: Request) -> None:
        self._jobs[key] = source, request
        if self._has_workers and len(self._jobs) > 1:  # A batch of one starts no process.
            self.answers |= {new: workers.submit(*job) for new, job in self._jobs.items() if new not in self.answers}
        raise _Noted

    def outcome(self, key: str, source: Source, request: Request) -> cache.Entry | None:
        if key not in self._jobs:
            return None
        self._work_until_done(key)
        outcome = self._own.get(key) or self.answers[key].result()
        if isinstance(outcome, workers.Overflow):
            raise OutOfChipMemory(*outcome, request.options.arch or "the GPU", Op())
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _work_until_done(self, wanted: str) -> None:
        """This process takes the jobs that no worker has begun, so it never waits for one to start."""
        for key in (wanted, *self._jobs):
            self._progress(sum(map(self._is_done, self._jobs)), len(self._jobs))
            if self._is_done(wanted):
                return
            if key not in self._own and (key not in self.answers or self.answers[key].cancel()):
                try:
                    with dropped_diagnostics():
                        self._own[key] = compile_entry(*self._jobs[key])
                except Exception as error:  # It is for the build that asks for this job.
                    self._own[key] = error

    def _is_done(self, key: str) -> bool:
        return key in self._own or (key in self.answers and self.answers[key].done())
