"""Calling passes in order, with observers around each."""

from collections.abc import Sequence

from tt_opt.compiler.flags import read_flags
from tt_opt.compiler.planning import Run, plan
from tt_opt.compiler.settings import checked
from tt_opt.dialects.builtin import Module
from tt_opt.ir.collector import collector_paused
from tt_opt.ir.diagnostics import CompileError
from tt_opt.passes.loading import load_installed_passes, user_code_error
from tt_opt.passes.registry import PipelineError, user_passes
from tt_opt.targets.options import Options


class Observer:
    """Is shown the module before the first pass, around each, and after the last."""

    def start(self, module: Module) -> None: ...
    def before(self, run: Run, module: Module) -> None: ...
    def after(self, run: Run, module: Module) -> None: ...
    def finish(self, module: Module) -> None: ...


def run_passes(
    module: Module,
    passes: Sequence[str],
    options: Options | None = None,
    observers: Sequence[Observer] = (),
    *,
    quiet: bool = False,
) -> None:
    """Change `module` in place by passes spelt as on the command line: `["coalesce", "pipeline=3"]`.

    Passes that these depend on run first; `quiet` drops the note that says so.
    """
    load_installed_passes()
    wanted = read_flags(passes, checked(options or Options()))
    if wanted.lowers_for:
        raise PipelineError("LLVM IR is no module for passes to change; `tt_opt.compile` gives it, as asm['llir']")
    execute(module, plan(module, wanted.steps, wanted.options, quiet=quiet), observers)


def execute(module: Module, runs: Sequence[Run], observers: Sequence[Observer] = ()) -> None:
    with collector_paused():
        for observer in observers:
            observer.start(module)
        for run in runs:
            options = run.invocation.options
            keywords = {name.replace("-", "_"): value for name, value in options} if options else {}
            for observer in reversed(observers):  # The first observer is the closest to the pass on both sides.
                observer.before(run, module)
            try:
                run.info.function(module, run.settings, **keywords)
            except CompileError:
                raise
            except Exception as failure:
                _blame_user(run, failure)
                _blame_layout(module, failure)
                failure.add_note(f"while running {run.label}")
                raise
            for observer in observers:
                observer.after(run, module)
        for observer in observers:
            observer.finish(module)


def _blame_user(run: Run, failure: Exception) -> None:
    """An exception in a user's pass is an error at the last line of that pass's file that it went through."""
    in_pass = failure.__traceback__ and failure.__traceback__.tb_next
    if in_pass and run.info in user_passes():
        raise user_code_error(failure, [in_pass.tb_frame.f_code.co_filename]) or failure from failure


def _blame_layout(module: Module, failure: Exception) -> None:
    """A pass may run on a module with layouts that we only read and print, for as long as it does not look at them."""
    from tt_opt.analysis.layouts import UnsupportedEncoding
    from tt_opt.compiler.admission import require_layouts

    if isinstance(failure, UnsupportedEncoding):
        require_layouts(module)
