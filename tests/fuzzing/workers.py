"""Checking in a child process, because a fault in LLVM or in generated code ends the process that meets it."""

import multiprocessing
import signal

from fuzzing import trials
from tt_opt.syntax import parse, print_module
from tt_opt.tools.reducer import reduce_module

PATIENCE_SECONDS = 120  # Of CPU time.


def _serve(connection):
    while True:
        trial, target = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
        try:
            connection.send(trials.check(trial, target))
        except trials.Unfit as reason:
            connection.send(reason)


class Worker:
    def __init__(self):
        self.process = self.connection = None

    def check(self, trial, target):
        """Returns None, a `Failure` or an `Unfit`."""
        if self.process is None:
            context = multiprocessing.get_context("fork")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self.process.start()
            theirs.close()
        self.connection.send((trial, target))
        try:
            outcome = self.connection.recv()
        except EOFError:
            self.process.join()
            code = self.process.exitcode
            symptom = "no end" if code == -signal.SIGPROF else f"the process dies with status {code}"
            self.close()
            return trials.Failure(symptom, symptom)
        if isinstance(outcome, trials.Failure) and "CUDA error" in outcome.details:  # The context is spoilt.
            self.close()
        return outcome

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None

    def reduce(self, trial, target, failure):
        """A smaller trial with the same symptom, and its failure."""

        def fails(candidate):
            nonlocal trial, failure
            outcome = self.check(candidate, target)
            if same := isinstance(outcome, trials.Failure) and outcome.symptom == failure.symptom:
                trial, failure = candidate, outcome
            return same

        def simplify_settings():
            plain = {"first_passes": (), "disabled": (), "last_passes": (), "num_ctas": 1, "num_stages": 1}
            plain |= {"enabled": (), "layout_seed": 0}
            for name, value in (plain | {"grid": (1, 1, 1)}).items():
                if getattr(trial, name) != value:
                    fails(trial._replace(**{name: value}))

        simplify_settings()
        best = reduce_module(parse(trial.text, "fuzzed.ttir"), lambda text: fails(trial._replace(text=text)))
        fails(trial._replace(text=print_module(best)))
        simplify_settings()
        return trial, failure
