"""`tt-opt`: run passes on IR."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import FILE, INPUT_AT_FAULT, Grid, compile_options, options_from, output_option, write_outputs
from tt_opt.cli.pass_flags import PassCommand, load_passes, user_code_error
from tt_opt.compiler.inputs import SPLIT_MARKER, load_module, split_source
from tt_opt.compiler.planning import plan
from tt_opt.compiler.runner import Observer, collector_paused, execute
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError, Diagnostic, handle_diagnostics
from tt_opt.ir.locations import Source
from tt_opt.passes.info import Step
from tt_opt.syntax import print_module, read_source, verify
from tt_opt.tools import observers

if TYPE_CHECKING:
    from tt_opt.tools.execution_check import ExecutionCheck


@click.command("tt-opt", cls=PassCommand, options_metavar="[--PASS[=VALUE]]... [OPTIONS]")
@click.argument("file", type=FILE, required=False)
@output_option
@compile_options
@click.option("--list-passes", is_flag=True, help="Show every stage and pass.")
@click.option("--print-pipeline", is_flag=True, help="Show the passes that would run, and stop.")
@click.option("--pass-pipeline", metavar="TEXT", help="Passes in MLIR's form: 'builtin.module(inline,cse)'.")
@click.option("--load-pass", multiple=True, type=FILE, metavar="FILE.py", help="Add the passes of a Python file.")
@click.option("--split-input-file", is_flag=True, help=f"Treat the parts between '{SPLIT_MARKER}' lines apart.")
@click.option("--verify-diagnostics", is_flag=True, help="Check messages against 'expected-error {{…}}' comments.")
@click.option("--allow-unregistered-dialect", is_flag=True, help="Keep unknown ops that are in generic form.")
@click.option("--verify-each", is_flag=True, help="Verify after every pass, not only after the last.")
@click.option("--check-by-execution", is_flag=True, help="Name the first pass that changes a result.")
@click.option("--arg", multiple=True, metavar="VALUE", help="For that check: a number, an .npy file, or _ to make up.")
@click.option("--grid", type=Grid(), help="For that check: the programs to run.")
@click.option("--print-changed", is_flag=True, help="Show a diff for each pass that changes the IR.")
@click.option("--mlir-print-ir-before-all", is_flag=True, help="Show the IR before each pass.")
@click.option("--mlir-print-ir-after-all", is_flag=True, help="Show the IR after each pass.")
@click.option("--mlir-timing", is_flag=True, help="Show the time that each pass takes.")
@click.option("--mlir-print-op-generic", is_flag=True, help="Print ops in generic form.")
@click.option("--mlir-print-debuginfo", is_flag=True, help="Print source locations.")
@click.option("--mlir-disable-threading", is_flag=True, hidden=True)
@click.option("--syntax", metavar="RELEASE", help="Print as this Triton release does, such as 3.6.")
@click.pass_context
def main(ctx: click.Context, /, file: str | None, output: str, **flags: Any) -> None:
    """Run passes on FILE (or standard input), in the order given. With none, parse, verify and print.

    \b
    Examples:
      tt-opt matmul.ttir --coalesce --pipeline=3
      tt-opt matmul.ttir --make-ttgir --arch sm_80 --num-warps 8 --explain
      tt-opt matmul.ttir --make-ttgir --print-changed --check-by-execution
      tt-opt kernels.py --kernel add --signature '*fp32:16,*fp32:16,i32,1024' --make-ttir
    """
    assert isinstance(ctx.command, PassCommand)
    load_passes(flags["load_pass"])
    steps = ctx.command.steps(ctx)
    if flags["list_passes"]:
        from tt_opt.tools.reference import pass_listing

        write_outputs({output: pass_listing()})
    elif flags["print_pipeline"]:
        module = _load(read_source(file), flags) if file else Module.empty()
        write_outputs({output: "".join(f"{run.label}\n" for run in plan(module, steps, options_from(flags)))})
    elif file is None and sys.stdin.isatty():
        raise click.UsageError("name a file to read, or - for standard input")
    else:
        with collector_paused():
            texts = _Job(steps, flags).process(read_source(file or "-"))
        if None in texts and not (output == "-" and flags["split_input_file"]):
            ctx.exit(INPUT_AT_FAULT)
        write_outputs({output: f"\n{SPLIT_MARKER}\n".join(text or "" for text in texts)})
        ctx.exit(INPUT_AT_FAULT if None in texts else 0)


def _load(source: Source, flags: dict[str, Any]) -> Module:
    unregistered = flags["allow_unregistered_dialect"]
    return load_module(source, flags["kernel"], flags["signature"], allow_unregistered=unregistered)


def _execution_check(flags: dict[str, Any]) -> "ExecutionCheck":
    from tt_opt.tools.execution_check import ExecutionCheck
    from tt_opt.tools.launch_values import read_values

    values = iter(read_values([word for word in flags["arg"] if word != "_"]))
    args = [None if word == "_" else next(values) for word in flags["arg"]]
    return ExecutionCheck(flags["kernel"], args, flags["grid"])


class _Job:
    """The passes and flags of one command line, applied to each part of its input."""

    def __init__(self, steps: Sequence[Step], flags: dict[str, Any]) -> None:
        self.steps, self.flags = steps, flags
        self.timer = observers.Timer()
        self.observers: list[Observer] = [self.timer]
        if flags["mlir_print_ir_before_all"] or flags["mlir_print_ir_after_all"]:
            before, after = flags["mlir_print_ir_before_all"], flags["mlir_print_ir_after_all"]
            self.observers.append(observers.Dumper(self._print, terminal.show, before=before, after=after))
        if flags["print_changed"]:
            self.observers.append(observers.Differ(self._print, terminal.show_diff))
        if flags["verify_each"] or flags["check_by_execution"]:
            self.observers.append(observers.Verifier())
        self.check = _execution_check(flags) if flags["check_by_execution"] else None
        self.observers += [self.check] if self.check else []

    def process(self, source: Source) -> list[str | None]:
        """The output for each part, or None for one that failed."""
        parts = split_source(source) if self.flags["split_input_file"] else [source]
        process = self._process_expecting if self.flags["verify_diagnostics"] else self._process_reporting
        texts = [process(part) for part in parts]
        if self.check and None not in texts:
            self.check.require_comparison()
        if self.flags["mlir_timing"]:
            terminal.show(self.timer.table())
        return texts

    def _process_reporting(self, part: Source) -> str | None:
        try:
            with ExitStack() as stack:
                if self.flags["explain"]:
                    stack.enter_context(handle_diagnostics(terminal.show))
                return self._transform(part)
        except CompileError as error:
            terminal.show(error)
            return None

    def _process_expecting(self, part: Source) -> str | None:
        from tt_opt.tools.expectations import mismatches

        seen: list[Diagnostic] = []
        text = ""
        try:
            with handle_diagnostics(seen.append):
                text = self._transform(part)
        except CompileError as error:
            seen.append(error.diagnostic)
        problems = mismatches(part, seen)
        for problem in problems:
            terminal.show(problem)
        return None if problems else text

    def _transform(self, part: Source) -> str:
        with self.timer.timing("parse and verify"):
            module = _load(part, self.flags)
        runs = plan(module, self.steps, options_from(self.flags))
        try:
            execute(module, runs, self.observers)
        except CompileError:
            raise
        except Exception as failure:
            raise user_code_error(failure, self.flags["load_pass"]) or failure from None
        if runs:
            with self.timer.timing("verify"):
                verify(module)
        with self.timer.timing("print"):
            return self._print(module)

    def _print(self, module: Module) -> str:
        generic, debuginfo = self.flags["mlir_print_op_generic"], self.flags["mlir_print_debuginfo"]
        return print_module(module, generic=generic, debuginfo=debuginfo, version=self.flags["syntax"])
