"""`tt-opt`: run passes on IR."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tt_opt.cli import logs, terminal
from tt_opt.cli.command import (
    FILE,
    INPUT_AT_FAULT,
    Grid,
    Word,
    compile_options,
    diagnostics_shown,
    options_from,
    output_option,
    report_option,
    same_file,
    spare_inputs,
    standard_input,
    write_outputs,
)
from tt_opt.cli.failures import failure_text, reproducing, reproducing_with_llvm
from tt_opt.cli.pass_flags import PassCommand
from tt_opt.cli.watching import Watch, watch_options
from tt_opt.compiler.flags import Wanted, read_flags
from tt_opt.compiler.inputs import SPLIT_MARKER, holds_only_comments, load_module, names_python, split_source
from tt_opt.compiler.planning import Run, plan
from tt_opt.compiler.runner import execute
from tt_opt.compiler.stages import Level, level_of
from tt_opt.dialects.builtin import Module
from tt_opt.ir.collector import collector_paused
from tt_opt.ir.diagnostics import CompileError, Diagnostic, handle_diagnostics, report
from tt_opt.ir.locations import Position, Source
from tt_opt.passes import registry
from tt_opt.passes.invocations import Invocation, pipeline_flags
from tt_opt.passes.loading import load_installed_passes
from tt_opt.syntax import read_source
from tt_opt.syntax.files import pick_dump
from tt_opt.syntax.releases import RELEASES, release_named
from tt_opt.syntax.strictness import reading_strictly
from tt_opt.targets.options import Options
from tt_opt.tools import observers
from tt_opt.tools.debug_info import name_after_locations, strip_locations

if TYPE_CHECKING:
    from tt_opt.tools.execution_check import ExecutionCheck

_LAST_STAGES = ("make-ttgir", "make-target-ttcir")


@click.command("tt-opt", cls=PassCommand, options_metavar="[--PASS[=VALUE]]... [OPTIONS]")
@click.argument("file", type=FILE, required=False)
@output_option
@compile_options
@click.option("--list-passes", is_flag=True, help="Show every stage and pass.")
@click.option("--print-pipeline", is_flag=True, help="Show the passes that would run, and stop.")
@click.option("--dump-pass-pipeline", is_flag=True, help="Show the passes on standard error, and run them.")
@click.option("--pass-pipeline", metavar="TEXT", help="Passes in MLIR's form: 'builtin.module(inline,cse)'.")
@click.option("--run-reproducer", is_flag=True, help="Run the pipeline stored in one of MLIR's reproducers.")
@click.option("--split-input-file", is_flag=True, help=f"Treat the parts between '{SPLIT_MARKER}' lines apart.")
@click.option("--ir-dump", type=logs.Sections(), help="Of a log's 'IR Dump' sections: read one, compare two, or list.")
@click.option("--verify-diagnostics", is_flag=True, help="Check messages against 'expected-error {{…}}' comments.")
@click.option("--only-expected", is_flag=True, hidden=True)  # For --verify-diagnostics=only-expected.
@click.option("--allow-unregistered-dialect", is_flag=True, help="Keep unknown ops that are in generic form.")
@click.option("--verify-each", is_flag=True, help="Verify after every pass, not only after the last.")
@click.option("--check-by-execution", is_flag=True, help="Name the first pass that changes a result.")
@click.option("--arg", multiple=True, metavar="VALUE", help="For that check: a number, an .npy file, or _ to make up.")
@click.option("--grid", type=Grid(), help="For that check: the programs to run.")
@report_option
@watch_options
@click.option("--mlir-use-nameloc-as-prefix", is_flag=True, help="Name values after the variables in their locations.")
@click.option("--mlir-disable-threading", is_flag=True, hidden=True)
@click.option(
    "--syntax",
    type=Word([f"{major}.{minor}" for major, minor in RELEASES]),
    metavar="RELEASE",
    help="Write IR that this Triton release compiles, such as 3.6.",
)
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
    load_installed_passes()
    options = options_from(flags | {"for_triton": flags["syntax"] and release_named(flags["syntax"])})
    named = ctx.command.pass_flags(ctx)
    if (flags["arg"] or flags["grid"]) and not flags["check_by_execution"]:
        raise click.UsageError("--arg and --grid are for --check-by-execution")
    has_parts = flags["split_input_file"] or len(flags["ir_dump"] or ()) > 1
    if flags["report"] and (same_file(flags["report"], output) or has_parts):
        raise click.UsageError("--report shows one module, and needs a file of its own")
    wanted = read_flags(named, options)
    replaces_ir = file and not names_python(file) and not wanted.lowers_for
    spare_inputs([file], [flags["report"], None if replaces_ir else output])
    spare_inputs(flags["arg"], [flags["report"], output])
    if flags["list_passes"]:
        from tt_opt.tools.reference import pass_listing

        write_outputs({output: pass_listing()})
    elif flags["print_pipeline"]:
        module = _load(_sections(file, flags)[0], wanted, flags) if file else Module.empty()
        write_outputs({output: _listing(plan(module, wanted.steps, wanted.options))})
    elif flags["ir_dump"] == ():
        write_outputs({output: logs.listing(read_source(file or standard_input()))})
    else:
        source, *compared = _sections(file or standard_input(), flags)
        if flags["run_reproducer"]:
            wanted = read_flags([*_stored_flags(source), *named], options)
        job = _Job(wanted, flags)
        try:
            with collector_paused(), reproducing(source):
                texts = job.compare(source, *compared) if compared else job.process(source)
        except click.exceptions.Exit:  # A bug of ours, which has been reported.
            write_outputs(job.pages)
            raise
        if None in texts and not (output == "-" and flags["split_input_file"]):
            write_outputs(job.pages)
            ctx.exit(INPUT_AT_FAULT)
        write_outputs({output: f"\n{SPLIT_MARKER}\n".join(text or "" for text in texts), **job.pages})
        ctx.exit(INPUT_AT_FAULT if None in texts else 0)


def _sections(file: str, flags: dict[str, Any]) -> list[Source]:
    """Those that `--ir-dump` names, or else the whole file."""
    whole = read_source(file)
    return [pick_dump(whole, number) for number in flags["ir_dump"] or ()] or [whole]


def _listing(runs: Sequence[Run]) -> str:
    return "".join(f"{run.label}\n" for run in runs)


def _load(source: Source, wanted: Wanted, flags: dict[str, Any]) -> Module:
    if flags["split_input_file"] and holds_only_comments(source):
        return Module.empty()
    targets = (registry.find(step.flag).target for step in wanted.steps)
    target = next((target for target in targets if target != "any"), wanted.lowers_for or "gpu")
    unregistered = flags["allow_unregistered_dialect"]
    with reading_strictly(flags["verify_diagnostics"]):
        module = load_module(source, wanted.options, flags["signature"], target, allow_unregistered=unregistered)
    if flags["verify_diagnostics"]:
        from tt_opt.syntax.triton_rules import verify_as_triton_does

        verify_as_triton_does(module)
    if flags["mlir_use_nameloc_as_prefix"]:
        name_after_locations(module)
    if flags["strip_debuginfo"]:
        strip_locations(module)
    return module


def _stored_flags(source: Source) -> list[str]:
    from tt_opt.tools.reproducer import stored_pipeline

    if (pipeline := stored_pipeline(source)) is None:
        raise CompileError("the file has no mlir_reproducer block with a pipeline", position=Position(source, 0))
    return pipeline_flags(pipeline)


def _execution_check(flags: dict[str, Any]) -> "ExecutionCheck":
    from tt_opt.runtime.arguments import ArgumentError
    from tt_opt.tools.argument_files import read_some_values
    from tt_opt.tools.execution_check import ExecutionCheck

    try:
        args = read_some_values(flags["arg"])
    except ArgumentError as error:
        raise click.UsageError(str(error)) from None
    return ExecutionCheck(flags["kernel"], args, flags["grid"])


def _explain_the_rest(source: Source, module: Module, options: Options) -> None:
    """Vector widths and shared memory are decided on the way to LLVM IR."""
    from tt_opt.compiler.translation import translate

    try:
        with reproducing_with_llvm(source):
            translate(module.clone(), options, "llir")
    except CompileError as error:
        error.diagnostic.severity = "warning"
        report(error.note("so --explain says nothing of the later stages").diagnostic)


class _Job:
    """The passes and flags of one command line, applied to each part of its input."""

    def __init__(self, wanted: Wanted, flags: dict[str, Any]) -> None:
        self.wanted, self.steps, self.options, self.flags = wanted, wanted.steps, wanted.options, flags
        self.pages: dict[str, str] = {}
        self.watch = Watch(flags)
        self.timer, self.observers = self.watch.timer, list(self.watch.observers)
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
        self.watch.conclude()
        return texts

    def compare(self, *sections: Source) -> list[str | None]:
        """The difference between the outputs for two sections of a log, or None if one failed."""
        texts = [text for section in sections if (text := self._process_reporting(section)) is not None]
        self.watch.conclude()
        return [logs.difference(list(sections), texts) if len(texts) == len(sections) else None]

    def _process_reporting(self, part: Source) -> str | None:
        try:
            with diagnostics_shown(self.flags["explain"]):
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
        problems = mismatches(part, seen, only_expected=self.flags["only_expected"])
        for problem in problems:
            terminal.show(problem)
        return None if problems else text

    def _transform(self, part: Source) -> str:
        original = None
        try:
            with self.watch.compilation():
                with self.timer.timing("parse and verify"):
                    module = _load(part, self.wanted, self.flags)
                original = module.clone() if self.flags["report"] else None
                self._run_passes(part, module)
                lowered = self._lower(part, module)
        except Exception as failure:
            self._report(part, original, failure_text(failure))
            raise
        self._report(part, original)
        with self.timer.timing("print"):
            return self.watch.print(module) if lowered is None else lowered

    def _lower(self, part: Source, module: Module) -> str | None:
        """LLVM IR, if a flag asks for that."""
        if not self.wanted.lowers_for:
            return None
        from tt_opt.tools.fragments import llvm_of

        with reproducing_with_llvm(part), self.timer.timing("code generation"):
            return llvm_of(module, self.options, self.wanted.lowers_for, self.watch.observers)

    def _run_passes(self, part: Source, module: Module) -> None:
        runs = plan(module, self.steps, self.options)
        if self.flags["dump_pass_pipeline"]:
            terminal.show(_listing(runs).rstrip())
        try:
            execute(module, runs, self.observers)
            if self.options.for_triton and level_of(module) is Level.TTGIR:
                exports = plan(module, [Invocation("export-ttgir")], self.options)
                execute(module, exports, self.observers)
                runs += exports
        except CompileError:
            raise
        except Exception as failure:
            raise self._unfit(part, runs) or failure from None
        if runs:
            with self.timer.timing("verify"):
                observers.verify_result(module, runs)
        is_whole = not self.steps or self.steps[-1].flag in _LAST_STAGES
        if self.flags["explain"] and is_whole and not self.wanted.lowers_for:
            _explain_the_rest(part, module, runs[-1].settings if runs else self.options)

    def _unfit(self, part: Source, runs: Sequence[Run]) -> CompileError | None:
        """Passes are tried on TTGIR that no back end would take. If one fails on that, the input is at fault."""
        from tt_opt.compiler.admission import require_known_gpu

        module = _load(part, self.wanted, self.flags)
        try:
            require_known_gpu(module, level_of(module), runs[0].settings)
        except CompileError as error:
            return error
        return None

    def _report(self, part: Source, module: Module | None, failure: str = "") -> None:
        if path := self.flags["report"]:
            from tt_opt.tools.report import report_page

            with reproducing_with_llvm(part):
                self.pages[path] = report_page(part, module, self.steps, self.options, failure=failure)
