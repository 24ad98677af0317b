"""Checking in child processes, because a fault in LLVM or in generated code ends the process that meets it."""

import atexit
import gc
import multiprocessing
import signal
import time
from collections import deque
from contextlib import suppress
from multiprocessing.connection import wait
from typing import NamedTuple

from fuzzing import trials
from fuzzing.comparing import Failure
from tt_opt.syntax import parse, print_module
from tt_opt.tools.reducer import reduce_module

PATIENCE_SECONDS = 60  # Of CPU time. A kernel that sleeps for ever gets ten times as long on the clock.
CHECKS_PER_PROCESS = 1000  # Loaded kernels are never unloaded, and only young garbage is collected.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Check(NamedTuple):
    outcome: Failure | trials.Unfit | None
    seconds: float
    reached: list[str]


def _serve(connection, parents_end):
    parents_end.close()
    for number in STOP_SIGNALS:  # They may be sent to the whole process group, but stopping is up to the parent.
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    gc.disable()  # Left to itself, the collector goes through the compiler's caches again and again.
    with suppress(EOFError, BrokenPipeError):
        while True:
            trial, target = connection.recv()
            signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
            signal.alarm(10 * PATIENCE_SECONDS)
            started, reached = time.process_time(), []
            try:
                outcome = trials.check(trial, target, reached)
            except trials.Unfit as reason:
                outcome = reason
            signal.alarm(0)
            connection.send((outcome, time.process_time() - started, reached))
            gc.collect(generation=0)


class Worker:
    def __init__(self):
        self.process, self.connection, self.checks = None, None, 0
        self.seconds, self.reached = 0, []  # The CPU time of the last check, and the fast paths that it took.
        atexit.register(self.close)

    def start(self, trial, target):
        if self.process is None:
            context = multiprocessing.get_context("fork")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.connection))
            self.process.start()
            theirs.close()
        self.connection.send((trial, target))
        self.checks, self.seconds, self.reached = self.checks + 1, 0, []

    def outcome(self):
        """Returns None, a `Failure` or an `Unfit`."""
        try:
            outcome, self.seconds, self.reached = self.connection.recv()
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            is_late = -code in (signal.SIGPROF, signal.SIGALRM)
            symptom = "no end" if is_late else f"the process dies with status {code}"
            self.close()
            return Failure(symptom, symptom)
        spoils_context = isinstance(outcome, Failure) and "CUDA error" in outcome.details
        if spoils_context or self.checks == CHECKS_PER_PROCESS:
            self.close()
        return outcome

    def check(self, trial, target):
        self.start(trial, target)
        return self.outcome()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process, self.checks = None, 0

    def reduce(self, trial, target, failure, seconds):
        """The smallest trial with the same symptom that is found in that time, and its failure."""
        deadline = time.monotonic() + seconds

        def fails(candidate):
            nonlocal trial, failure
            if time.monotonic() > deadline:
                raise TimeoutError
            outcome = self.check(candidate, target)
            if same := isinstance(outcome, Failure) and outcome.symptom == failure.symptom:
                trial, failure = candidate, outcome
            return same

        def simplify_settings():
            plain = {"first_passes": (), "disabled": (), "last_passes": (), "num_ctas": 1, "num_stages": 1}
            plain |= {"enabled": (), "layout_seed": 0}
            for name, value in (plain | {"grid": (1, 1, 1)}).items():
                if getattr(trial, name) != value:
                    fails(trial._replace(**{name: value}))

        def is_interesting(text):
            """Without its barriers, a kernel with aliased arguments would fail by a race of its own."""
            may_race = "_from" in text and text.count("gpu.barrier") < trial.text.count("gpu.barrier")
            return not may_race and fails(trial._replace(text=text))

        with suppress(TimeoutError):
            simplify_settings()
            fails(trial._replace(text=print_module(reduce_module(parse(trial.text, "fuzzed.ttir"), is_interesting))))
            simplify_settings()
        return trial, failure


def check_all(workers, tasks):
    """`tasks` gives a key, a trial and its targets. Yields the key, the trial, and a `Check` for each target.

    One worker checks all targets of a trial, so the interpreter runs it once.
    """
    busy = {}

    def give_work(worker):
        if task := next(tasks, None):
            key, trial, targets = task
            busy[worker] = key, trial, deque(targets), {}
            worker.start(trial, targets[0])

    for worker in workers:
        give_work(worker)
    while busy:
        ready = wait([worker.connection for worker in busy])
        for worker in [worker for worker in busy if worker.connection in ready]:
            key, trial, targets, checks = busy[worker]
            target = targets.popleft()
            checks[target] = Check(worker.outcome(), worker.seconds, worker.reached)
            if targets:
                worker.start(trial, targets[0])
                continue
            del busy[worker]
            give_work(worker)
            yield key, trial, checks
