"""`tt-diff`: whether two kernels compute the same, and what each costs."""

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import (
    FILE,
    INPUT_AT_FAULT,
    Command,
    Word,
    compile_options,
    spare_inputs,
    with_options,
    write_outputs,
)
from tt_opt.cli.failures import INTERNAL_FAILURE, failure_text
from tt_opt.ir.diagnostics import CompileError

if TYPE_CHECKING:
    from tt_opt.tools.diff.comparison import Comparison, Trial

Flags = dict[str, Any]

SAME, DIFFERENT, TROUBLE = 0, 1, 2  # As for diff.

_side_options = with_options(
    click.option("--grid", metavar="X[,Y[,Z]]", help="Numbers, or formulas such as 'cdiv(n, 1024)' (default made up)."),
    click.option("--device", type=Word(["sim", "cpu", "interp"]), help="Where to run (default sim; cpu for CPU code)."),
    click.option("--metadata", type=FILE, metavar="FILE.json", help="For PTX, if it does not lie beside the file."),
    compile_options,
)


class _Diff(Command):
    """Status 1 says only that the kernels differ."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            status = super().invoke(ctx)
        except click.exceptions.Exit as exit:
            status = TROUBLE if exit.exit_code == INPUT_AT_FAULT else exit.exit_code
        except Exception as failure:
            if isinstance(failure, click.ClickException | BrokenPipeError) or os.environ.get("TT_TRACEBACK"):
                raise
            terminal.show(f"{failure_text(failure)}\nnote: this is a bug in tt-opt; TT_TRACEBACK=1 shows where")
            status = INTERNAL_FAILURE
        ctx.exit(status)


@click.command("tt-diff", cls=_Diff)
@click.argument("paths", metavar="A B", nargs=2, type=FILE)
@click.option("--a", "only_a", multiple=True, metavar="'FLAGS'", help="Flags from --grid on, for A alone.")
@click.option("--b", "only_b", multiple=True, metavar="'FLAGS'", help="The same for B.")
@click.option("--arg", multiple=True, metavar="VALUE", help="One for each parameter: a number, an .npy file, or _.")
@click.option("--tolerance", type=click.FloatRange(0, 1), metavar="SHARE", help="For floats (default by their types).")
@click.option(
    "--output-dir", "-o", type=click.Path(file_okay=False), metavar="DIR", help="Write the smallest case here."
)
@_side_options
def main(
    paths: Sequence[str], only_a: Sequence[str], only_b: Sequence[str], arg: Sequence[str], tolerance: float | None,
    output_dir: str | None, **shared: Any,
) -> int:  # fmt: skip
    """Say whether kernels A and B compute the same on made-up inputs, and compare what they cost.

    Each is a .py file, IR of any stage, PTX, or a folder of Triton's cache or dump. The status is 0 if they are the
    same but for rounding, 1 if they differ, and 2 if they could not be compared.

    \b
    Examples:
      tt-diff old.py new.py --kernel add --signature '*fp32:16,*fp32:16,*fp32:16,i32,1024'
      tt-diff matmul.ttir matmul.ttir --b='--num-warps 8 --disable pipeline'
      tt-diff cache-3.6 cache-3.9 --kernel softmax --grid n_rows
    """
    from tt_opt.cli.diff_sides import load_sides
    from tt_opt.runtime.arguments import ArgumentError, LaunchError
    from tt_opt.runtime.sim import SimulationError
    from tt_opt.tools.argument_files import read_some_values
    from tt_opt.tools.diff.cases import Cases
    from tt_opt.tools.diff.comparison import Comparison

    if all(path == "-" for path in paths):
        raise click.UsageError("only one of A and B can be standard input")
    flags = [_with_own(shared, name, own) for name, own in (("--a", only_a), ("--b", only_b))]
    try:
        sides = load_sides(paths, flags)
        for side in sides:
            click.echo(f"{side.label}: {side.description}")
        return _compare(Comparison(Cases(sides, read_some_values(arg)), tolerance), arg, output_dir)
    except ArgumentError as error:
        raise click.UsageError(str(error)) from None
    except SimulationError as error:
        terminal.show(error)
        return TROUBLE
    except LaunchError as error:
        raise CompileError(str(error)) from None


def _with_own(shared: Flags, name: str, texts: Sequence[str]) -> Flags:
    """One side's flags add to the lists among the shared ones, and replace the others."""
    try:
        words = [word for text in texts for word in shlex.split(text)]
    except ValueError as error:
        raise click.UsageError(f"{name}: {error}") from None
    try:
        ctx = click.command(name)(_side_options(lambda **flags: None)).make_context(name, words)
    except click.UsageError as error:
        raise click.UsageError(f"{name}: {error.format_message()}") from None
    given = [key for key in ctx.params if ctx.get_parameter_source(key) is click.core.ParameterSource.COMMANDLINE]
    if "load_pass" in given:
        raise click.UsageError(f"{name}: a loaded pass joins both sides; load it for both, and --disable it for one")
    own = {key: ctx.params[key] for key in given}
    return shared | {key: shared[key] + value if isinstance(value, tuple) else value for key, value in own.items()}


def _compare(comparison: "Comparison", words: Sequence[str], output_dir: str | None) -> int:
    from tt_opt.tools.diff import costs, report, shrinking

    trials = comparison.trials()
    edge_trials = [] if any(trial.differs for trial in trials) else comparison.edge_trials(trials)
    differing = [trial for trial in (*trials, *reversed(edge_trials)) if trial.differs]
    telling = [trial for trial in trials if trial.is_telling]
    if not differing and (trial := comparison.unfinished(trials)):
        raise _not_compared(comparison, trial, "it is open whether they differ: only one of the kernels ends")
    if not (differing or telling):
        trial = max(trials, key=lambda each: (each.has_failed, not each.is_fit))
        otherwise = "store nothing" if trial.is_fit else "do something undefined"
        problem = f"nothing was compared: the kernels {'fail' if trial.has_failed else otherwise}"
        raise _not_compared(comparison, trial, problem)
    if differing:
        smallest = shrinking.smallest(comparison, differing[-1])
        click.echo("\n".join(report.difference(comparison, smallest)))
        if output_dir:
            _write_case(smallest, words, output_dir)
    else:
        click.echo("\n".join(report.sameness(comparison, trials, edge_trials)))
    if telling:
        case = telling[0].case
        first, second = (costs.costs_of(side, grid, case.args) for side, grid in zip(comparison.sides, case.grids))
        click.echo(f"\ncosts of {report.launch_text(comparison.cases, case)}:")
        click.echo("\n".join(costs.table(first, second)))
    for side in comparison.sides:
        for fault in side.passed_over():
            terminal.show(fault.describe(f"warning: in {side.label}"))
    return DIFFERENT if differing else SAME


def _not_compared(comparison: "Comparison", trial: "Trial", problem: str) -> CompileError:
    from tt_opt.tools.diff.report import launch_text

    if failure := next((run.failure for run in trial.runs if run.failure), None):
        terminal.show(failure.report)
    error = CompileError(f"{problem} on these inputs")
    error.note(f"they ran as {launch_text(comparison.cases, trial.case)}")
    return error.note("give inputs that suit them with --arg and --grid")


def _write_case(trial: "Trial", given: Sequence[str], folder: str) -> None:
    from tt_opt.tools.argument_files import npy_bytes

    arrays, words = {}, []
    for index, value in enumerate(trial.case.args):
        if given and given[index] != "_":
            words.append(given[index])
        elif hasattr(value, "shape"):
            words.append(os.path.join(folder, f"arg{index}.npy"))
            is_numpys = value.dtype.isbuiltin == 1
            arrays[words[-1]] = npy_bytes(value if is_numpys else value.view(f"u{value.itemsize}"))
        else:
            words.append(repr(value))
    spare_inputs(given, arrays)
    os.makedirs(folder, exist_ok=True)
    write_outputs(arrays)
    for_a, for_b = (f"--grid={','.join(map(str, grid))}" for grid in trial.case.grids)
    click.echo(f"for tt-run or tt-diff: {shlex.join([for_a, *(f'--arg={word}' for word in words)])}")
    if for_b != for_a:
        click.echo(f"B takes {for_b}; for tt-diff, add --b={for_b}")
