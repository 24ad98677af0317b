"""What the commands share: their common options, their help, and how a failure reaches the user."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import click

from tt_opt import __version__
from tt_opt.cli import terminal
from tt_opt.cli.repeats import record_repeats, report_repeats
from tt_opt.compiler.files import write_files
from tt_opt.compiler.settings import checked
from tt_opt.ir.diagnostics import CompileError, handle_diagnostics, suggestion
from tt_opt.passes.loading import load_installed_passes, load_passes
from tt_opt.passes.registry import PipelineError, user_places
from tt_opt.targets.gpu import GPU_TARGETS
from tt_opt.targets.options import Options
from tt_opt.tools.explanation import explaining

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

INPUT_AT_FAULT = 1
FILE = click.Path(allow_dash=True, readable=False)  # Only completes names: reading gives the better messages.
_MAY_BE_EMPTY = ("command", "prefix", "signature", "enable", "disable", "pattern", "ptx_options")


class Command(click.Command):
    """Turns what goes wrong into a message and an exit status."""

    names_passes = False  # Whether a pass can be run by its flag.

    def __init__(self, *args: Any, **settings: Any) -> None:
        settings["context_settings"] = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
        super().__init__(*args, **settings)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        record_repeats(ctx, args)
        return super().parse_args(ctx, args)

    def repeatable(self, ctx: click.Context) -> tuple[str, ...]:
        """The options of which the command uses every value that is given."""
        return ()

    def invoke(self, ctx: click.Context) -> Any:
        terminal.replace_closed_streams()
        report_repeats(ctx, self.repeatable(ctx))
        for param in self.params:  # As from a shell variable that is not set.
            value = ctx.params.get(param.name or "")
            if param.name not in _MAY_BE_EMPTY and "" in (value if isinstance(value, tuple) else [value]):
                raise click.BadParameter("it is empty", ctx, param)
        try:
            with handle_diagnostics(terminal.show_unless_remark):
                self._load_passes(ctx)
                return super().invoke(ctx)
        except PipelineError as error:
            raise click.UsageError(str(error), ctx) from None
        except CompileError as error:
            terminal.show(error)
        except BrokenPipeError:
            raise  # click ends quietly, as `head` expects.
        except OSError as error:
            terminal.show(f"{error.filename or ctx.command_path}: error: {error.strerror or error}")
            terminal.drop_unwritable_output()
        raise click.exceptions.Exit(INPUT_AT_FAULT)

    def _load_passes(self, ctx: click.Context) -> None:
        if not (paths := ctx.params.get("load_pass")):
            return
        spare_inputs(paths, [ctx.params.get(name) for name in ("output", "report", "metadata")])
        load_installed_passes()
        load_passes(paths)
        if not (self.names_passes or user_places()):
            raise PipelineError(
                "--load-pass would do nothing: give the pass a place, with register_pass(..., after=PASS)"
            )


class Word(click.Choice):
    """A choice that suggests the nearest word."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value not in self.choices:
            hint = suggestion(value, list(self.choices)) or "."
            self.fail(f"'{value}' is not one of {', '.join(self.choices)}{hint}", param, ctx)
        return value


class Grid(click.ParamType):
    name = "X[,Y[,Z]]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, ...]:
        sizes = [size.strip() for size in value.split(",")]
        if len(sizes) > 3 or not all(size.isdecimal() and len(size) < 11 and int(size) < 1 << 31 for size in sizes):
            self.fail(f"'{value}' is not one to three integers from 0 to 2^31 - 1, such as 8,4", param, ctx)
        return (*map(int, sizes), 1, 1)[:3]


def _complete_arch(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [arch for arch in (*GPU_TARGETS, "native", "x86-64-v3", "x86-64-v4") if arch.startswith(start)]


def with_options(*options: Callable[[Any], Any]) -> Callable[[FunctionT], FunctionT]:
    def decorate(function: FunctionT) -> FunctionT:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


version_option = click.version_option(__version__, message="%(prog)s %(version)s")
output_option = click.option("-o", "--output", type=FILE, default="-", metavar="FILE", help="Write here.")
report_option = click.option("--report", type=FILE, metavar="FILE.html", help="Show the whole compilation as one page.")
compile_options = with_options(
    click.option(
        "--arch",
        metavar="NAME",
        shell_complete=_complete_arch,
        help=f"{', '.join(GPU_TARGETS)}, native, or an LLVM CPU name.",
    ),
    click.option("--num-warps", type=int, metavar="N", help="Warps in a CTA (default 4)."),
    click.option("--num-stages", type=int, metavar="N", help="Stages of a software pipeline (default 3)."),
    click.option("--num-ctas", type=int, metavar="N", help="CTAs in a cluster (default 1)."),
    click.option(
        "--keep-config", is_flag=True, help="Exactly these warps and stages, and a CTA for each program, or an error."
    ),
    click.option("--maxnreg", type=int, metavar="N", help="The most registers for a thread."),
    click.option("--kernel", metavar="NAME", help="The kernel, in a .py file or in a module with several."),
    click.option("--signature", metavar="TYPES", help="For a .py file: '*fp32:16,*fp32:16,i32,1024'."),
    click.option("--load-pass", multiple=True, type=FILE, metavar="FILE.py", help="Add the passes of a Python file."),
    click.option("--enable", multiple=True, metavar="PASS", help="Add an optional pass to its stage."),
    click.option("--disable", multiple=True, metavar="PASS", help="Leave a pass out of its stage."),
    click.option(
        "--fp-fusion/--no-fp-fusion",
        "enable_fp_fusion",
        default=None,
        help="Let a multiply and an add round once (default), or not.",
    ),
    click.option(
        "--reflect-ftz/--no-reflect-ftz",
        "enable_reflect_ftz",
        default=None,
        help="Let libdevice take denormals for zero (default), or not.",
    ),
    click.option(
        "--extern-lib",
        "extern_libs",
        type=FILE,
        multiple=True,
        metavar="FILE",
        help="Link functions from this LLVM bitcode or text.",
    ),
    click.option("--ptx-options", metavar="FLAGS", help="Further flags for ptxas."),
    click.option("--ptx-version", type=int, metavar="N", help="The version that the PTX states: 87 for 8.7."),
    click.option(
        "--cooperative",
        "launch_cooperative_grid",
        is_flag=True,
        default=None,
        help="Run all programs at the same time, or fail.",
    ),
    click.option(
        "--launch-pdl", is_flag=True, default=None, help="Let the kernel start before the one ahead of it ends."
    ),
    click.option("--explain", is_flag=True, help="Say at each source line what was done, and why not more."),
    version_option,
)


def options_from(values: Mapping[str, Any]) -> Options:
    """The `Options` among the values of `compile_options`, checked."""
    given = {name: values[name] for name in Options._fields if name in values}
    return checked(Options(**{**given, "enable": _flags(values["enable"]), "disable": _flags(values["disable"])}))


def _flags(lists: Iterable[str]) -> frozenset[str]:
    return frozenset(flag.strip() for names in lists for flag in names.split(",") if flag.strip())


def diagnostics_shown(explain: bool) -> AbstractContextManager[None]:
    return explaining(terminal.show) if explain else nullcontext()


def standard_input() -> str:
    """The input of a command that names none."""
    if sys.stdin.isatty():
        raise click.UsageError("name a file to read, or - for standard input")
    return "-"


def write_outputs(contents: Mapping[str, str | bytes]) -> None:
    """Write all of the files or none; the path `-` is standard output."""
    printed = contents.get("-")
    if isinstance(printed, bytes) and sys.stdout.isatty():
        raise click.UsageError("the output is binary; name a file for it with -o")
    write_files({path: content for path, content in contents.items() if path != "-"})
    if printed is not None:
        sys.stdout.flush()
        sys.stdout.buffer.write(printed.encode("utf-8", "surrogateescape") if isinstance(printed, str) else printed)
        sys.stdout.buffer.flush()


def same_file(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def spare_inputs(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    """Refuse to write over a file that is read."""
    files = {os.path.realpath(path): path for path in inputs if path and path != "-" and os.path.isfile(path)}
    for output in outputs:
        if output and output != "-" and (lost := files.get(os.path.realpath(output))):
            raise click.UsageError(f"the output would overwrite the input {lost}")
