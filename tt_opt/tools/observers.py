"""Observers that show, time and verify the work of each pass."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from tt_opt.compiler.planning import Run
from tt_opt.compiler.runner import Observer
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.syntax import verify

Printer = Callable[[Module], str]
Sink = Callable[[str], None]

EVERY_PASS = "*"


class Timer(Observer):
    def __init__(self) -> None:
        self.seconds: list[tuple[str, float]] = []
        self._started = 0.0

    def before(self, run: Run, module: Module) -> None:
        self._started = time.perf_counter()

    def after(self, run: Run, module: Module) -> None:
        self.seconds.append((run.label, time.perf_counter() - self._started))

    @contextmanager
    def timing(self, label: str) -> Iterator[None]:
        """What is timed inside has its own rows, and does not count for this one."""
        started, first = time.perf_counter(), len(self.seconds)
        yield
        inside = sum(seconds for _, seconds in self.seconds[first:])
        self.seconds.append((label, time.perf_counter() - started - inside))

    def table(self) -> str:
        total = sum(seconds for _, seconds in self.seconds) or 1e-9
        rows = [*self.seconds, ("Total", total)]
        lines = [f"{seconds * 1000:10.2f} ms {seconds / total:7.1%}  {label}" for label, seconds in rows]
        return "\n".join(["===--- Execution time report ---===", *lines])


class Dumper(Observer):
    """`before` and `after` hold the flags of passes, or `EVERY_PASS`."""

    def __init__(self, printer: Printer, sink: Sink, *, before: set[str], after: set[str], only_changes: bool) -> None:
        self._printer, self._sink, self.before_these, self.after_these = printer, sink, before, after
        self._only_changes, self._text_before = only_changes, ""
        self._seen = {EVERY_PASS}
        self._latest: tuple[Run, Module] | None = None
        self._is_running = False

    def before(self, run: Run, module: Module) -> None:
        self._seen.add(run.info.flag)
        self._latest, self._is_running = (run, module), True
        if self.before_these & {run.info.flag, EVERY_PASS}:
            self._dump("Before", run, module)
        if self._only_changes:
            self._text_before = self._printer(module)

    def after(self, run: Run, module: Module) -> None:
        self._is_running = False
        is_wanted = self.after_these & {run.info.flag, EVERY_PASS}
        if is_wanted and not (self._only_changes and self._printer(module) == self._text_before):
            self._dump("After", run, module)

    def forget_module(self) -> None:
        self._latest = None

    def dump_failure(self) -> None:
        """The IR as the latest pass left it, whether that failed or a later step did."""
        if self._latest:
            with suppress(Exception):  # Half-changed IR may not print, which must not hide the failure itself.
                self._dump("After", *self._latest, outcome=" Failed" if self._is_running else "")

    def never_run(self) -> list[str]:
        return sorted((self.before_these | self.after_these) - self._seen)

    def _dump(self, moment: str, run: Run, module: Module, outcome: str = "") -> None:
        heading = f"// -----// IR Dump {moment} {run.label}{outcome} ({run.invocation.flag}) //----- //"
        self._sink(f"{heading}\n{self._printer(module)}")


class Differ(Observer):
    def __init__(self, printer: Printer, sink: Sink) -> None:
        self._printer, self._sink = printer, sink
        self._text = ""

    def start(self, module: Module) -> None:
        self._text = self._printer(module)

    def after(self, run: Run, module: Module) -> None:
        from tt_opt.tools.changes import unified

        old, self._text = self._text, self._printer(module)
        if hunks := list(unified(old.splitlines(), self._text.splitlines())):
            self._sink("\n".join([f"// ----- after --{run.invocation.flag} -----", *hunks]))


class Verifier(Observer):
    def after(self, run: Run, module: Module) -> None:
        verify_result(module, [run])


def verify_result(module: Module, runs: Sequence[Run]) -> None:
    try:
        verify(module)
    except CompileError as error:
        culprit = f"{runs[0].label} ran" if len(runs) == 1 else "the passes ran; --verify-each names the one at fault"
        raise error.note(f"the IR was valid until {culprit}") from None
