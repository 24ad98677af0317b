"""Processes that compile for this one.

They are started afresh and import only the compiler. A fork would inherit CUDA's state and the locks of other threads.
A worker is only ever a shortcut: whatever goes wrong in one, the caller compiles that job itself, and meets the error.
"""

import os
import pickle
import select
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache as remembered
from typing import NamedTuple

from tt_opt.compiler import cache
from tt_opt.compiler.compilation import Request, compile_entry, key_of
from tt_opt.compiler.semantics import whole_number
from tt_opt.ir.diagnostics import CompileError, OutOfChipMemory, dropped_diagnostics
from tt_opt.ir.locations import Source

_MAX_JOBS_BY_DEFAULT = 16
_IDLE_SECONDS = 60  # Then a worker gives its memory back.
_READY = b"tt-opt is ready\n"
_own = threading.local()  # Each thread of the pool talks to one worker.


class Overflow(NamedTuple):
    """The one error that is too common among a kernel's configs to compile twice for."""

    memory: str
    unit: str
    needed: int
    limit: int


Answer = cache.Entry | Overflow | None


def job_count() -> int:
    """How many compilations run at once, with the one in this process."""
    return whole_number("TT_COMPILE_JOBS") or min(len(os.sched_getaffinity(0)), _MAX_JOBS_BY_DEFAULT)


def submit(source: Source, request: Request) -> Future[Answer]:
    """Until a worker is ready for the job, it can be cancelled."""
    job = (source.name, source.text, source.first_line), request._replace(backend_options=dict(request.backend_options))
    return _pool(job_count() - 1).submit(_ask, pickle.dumps((*job, key_of("", request), dict(os.environ), os.getcwd())))


@remembered
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "tt-opt", initializer=_start_worker)


os.register_at_fork(after_in_child=_pool.cache_clear)


def _start_worker() -> None:
    """In a session of its own, so that Ctrl-C is for the program alone. It ends when its input does."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    pipe, nowhere, _own.worker = subprocess.PIPE, subprocess.DEVNULL, None
    with suppress(OSError):
        worker = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=nowhere, env=variables, start_new_session=True
        )
        assert worker.stdout
        if any(line.endswith(_READY) for line in worker.stdout):  # Python's start-up files may print before that.
            _own.worker = worker


def _ask(job: bytes) -> Answer:
    if _own.worker and _own.worker.poll() is not None:
        _start_worker()
    if worker := _own.worker:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            worker.stdin.write(job)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
    return None


def serve() -> None:
    sys.stdout.flush()
    with open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # What a pass prints must not get among the answers.
        answers.write(_READY)
        answers.flush()
        while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0] and sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def _answer(source: tuple[str, str, int], request: Request, key: str, variables: dict[str, str], folder: str) -> Answer:
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    if key_of("", request) != key:  # The program has passes of its own, or our files have changed since it started.
        return None
    try:
        with dropped_diagnostics():
            return compile_entry(Source(*source), request)
    except OutOfChipMemory as error:
        return Overflow(error.memory, error.unit, error.needed, error.limit)
    except CompileError:
        return None
