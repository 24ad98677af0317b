"""tt-python: run a Python program with its Triton kernels going through tt-opt."""

import os
import sys

import click

from tt_opt.cli.command import Command, Word, version_option
from tt_opt.ir.diagnostics import suggestion
from tt_opt.triton_plugin.selection import AUTOTUNE_MODES, DEVICES, BadSetting, choose

_EXAMPLES = """\b
Examples:
  tt-python train.py --epochs 3
  tt-python --device check -m pytest tests
  tt-python --device sim --arch sm_100 -m pytest tests
  tt-python --device cpu --autotune each matmul.py
"""


@click.command(
    "tt-python", cls=Command, epilog=_EXAMPLES, options_metavar="[OPTIONS] SCRIPT | -m MODULE", no_args_is_help=True
)
@click.option(
    "--device",
    type=Word(list(DEVICES)),
    help="Native code, native code that looks for bugs, the simulator of a GPU, or a GPU. By default a GPU if there "
    "is one, else cpu.",
)
@click.option(
    "--arch", metavar="NAME", help="The GPU that torch.cuda answers for (default sm_90), or an LLVM CPU name."
)
@click.option(
    "--autotune",
    type=Word(AUTOTUNE_MODES),
    help="Time all configs, take the first that fits (default on check and sim), or run each once and compare.",
)
@version_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[ARGUMENT]...")
def main(device: str | None, arch: str | None, autotune: str | None, command: tuple[str, ...]) -> None:
    """Run an unmodified Python program, and the processes that it starts, with every Triton kernel going through
    tt-opt, those of torch.compile included. Without a GPU, its "cuda" tensors live in host memory."""
    if not command:
        raise click.UsageError("name a script to run, or a module after -m")
    if command[0].startswith("--"):  # Python's own options, such as -m and -u, are passed on.
        name = command[0].partition("=")[0]
        raise click.UsageError(f"no such option '{name}'{suggestion(name, ['--device', '--arch', '--autotune'])}")
    try:
        variables = choose(device, arch, autotune).variables
    except BadSetting as error:
        raise click.UsageError(str(error)) from None
    os.execve(sys.executable, [sys.executable, *command], os.environ | variables)


main.allow_interspersed_args, main.ignore_unknown_options = False, True
