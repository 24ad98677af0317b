"""`tt-reduce`: shrink IR for as long as it shows a fault."""

import os
import re
import shlex
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from subprocess import CompletedProcess

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import FILE, Command, output_option, spare_inputs, version_option, write_outputs
from tt_opt.compiler.files import check_writable
from tt_opt.compiler.inputs import is_python, load_module
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import UNKNOWN, Position, Source
from tt_opt.syntax import print_module, read_source
from tt_opt.targets.options import Options
from tt_opt.tools.lit.run_lines import RunLine, run_lines, run_shell, shell_script
from tt_opt.tools.reducer import count_ops, reduce_module


@click.command("tt-reduce", cls=Command)
@click.argument("file", type=FILE)
@click.option("--test", metavar="'COMMAND {}'", help="Exits 0 if the file put in place of {} shows the fault.")
@output_option
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="For one run of the test.")
@click.option("--kernel", metavar="NAME", help="The kernel, in a .py file.")
@click.option("--signature", metavar="TYPES", help="For a .py file: '*fp32:16,*fp32:16,i32,1024'.")
@version_option
def main(
    file: str, test: str | None, output: str, timeout: float | None, kernel: str | None, signature: str | None
) -> None:
    """Shrink the IR in FILE, keeping it valid, for as long as the test exits 0.

    Without --test, FILE is a reproducer or a lit test, and its RUN lines must keep failing with the same error.
    After Ctrl-C, the best so far is written.

    \b
    Examples:
      tt-reduce big.ttir --test 'tt-translate ptx {} | grep -q ld.local' -o small.ttir
      tt-reduce big.ttir --test 'tt-opt {} --combine --check-by-execution 2>&1 | grep -q "changes the result"'
      tt-reduce /tmp/tt-opt-reproducer-x1y2.mlir -o small.mlir
    """
    source = read_source(file)
    spare_inputs([file] if is_python(source, signature) else [], [output])
    if output != "-":
        check_writable(output)
    runs = [] if test else list(run_lines(source))
    if not test and not runs:
        raise click.UsageError(f"{source.name} has no RUN line, so --test must say what to keep")
    if test and "{}" not in test:
        test += " {}"
    best = [load_module(source, Options(kernel=kernel), signature)]
    with tempfile.TemporaryDirectory(prefix="tt-reduce-") as folder:
        tester = _Tester(source, test, runs, folder, timeout)
        tester.calibrate(print_module(best[0]))

        def progress(module: Module) -> None:
            best.append(module)
            terminal.show_progress(f"{count_ops(module)} ops after {tester.count} tests")

        with suppress(KeyboardInterrupt):
            reduce_module(best[0], tester.is_interesting, progress)
    terminal.show_progress(f"from {count_ops(best[0])} to {count_ops(best[-1])} ops in {tester.count} tests", last=True)
    write_outputs({output: "".join(f"// RUN: {run.command}\n" for run in runs) + print_module(best[-1])})


class _Tester:
    def __init__(
        self, source: Source, test: str | None, runs: Sequence[RunLine], folder: str, timeout: float | None
    ) -> None:
        suffix = "" if is_python(source, None) else os.path.splitext(source.name)[1]
        self._source, self._test, self._timeout = source, test, timeout
        self._path = os.path.join(folder, f"candidate{suffix or '.mlir'}")
        if test:
            self._script = test.replace("{}", shlex.quote(self._path))
        else:
            home, commands = os.path.dirname(os.path.abspath(source.name)), " && ".join(run.command for run in runs)
            script = shell_script(commands, self._path, os.path.join(folder, "output"), home)
            self._script = f"export TMPDIR={shlex.quote(folder)}; {script}"  # Each run writes a reproducer.
        self._wanted: tuple[int, str] = (0, "")
        self.count = 0

    def calibrate(self, text: str) -> None:
        started = time.monotonic()
        done = self._run(text)
        if bool(self._test) == bool(done.returncode):
            problem = f"the test exits {done.returncode}, not 0," if self._test else "the RUN lines do not fail"
            error = CompileError(f"{problem} on the whole input", UNKNOWN, Position(self._source, 0))
            raise error.note(done.stderr.strip()) if done.stderr.strip() else error
        self._wanted = self._symptom(done)
        self._timeout = self._timeout or 10 + 10 * (time.monotonic() - started)

    def is_interesting(self, text: str) -> bool:
        return self._symptom(self._run(text)) == self._wanted

    def _run(self, text: str) -> CompletedProcess[str]:
        self.count += 1
        write_outputs({self._path: text})
        return run_shell(self._script, self._timeout)

    def _symptom(self, done: CompletedProcess[str]) -> tuple[int, str]:
        """The status, and the first error up to where it names values, less its numbers."""
        error = None if self._test else re.search(r"error: (internal failure[^:]*: \w+|[^:%\n]*)", done.stderr)
        return done.returncode, re.sub(r"\d+", "", error[1]) if error else ""
