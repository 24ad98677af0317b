"""`tt-run`: launch a kernel on arrays from files."""

import json
import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import FILE, Command, Grid, Word, compile_options, options_from, same_file, write_outputs
from tt_opt.codegen.artifacts import Artifacts, describe_kernel
from tt_opt.compiler.inputs import load_module
from tt_opt.compiler.settings import checked
from tt_opt.compiler.translation import translate
from tt_opt.ir.diagnostics import CompileError, handle_diagnostics
from tt_opt.ir.locations import Source
from tt_opt.syntax import read_source


@click.command("tt-run", cls=Command)
@click.argument("file", type=FILE)
@click.option("--grid", type=Grid(), required=True, help="How many programs to run.")
@click.option("--device", type=Word(["interp", "cpu", "sim", "cuda"]), default="cpu", help="Where (default cpu).")
@click.option("--arg", multiple=True, metavar="VALUE", help="One for each parameter: a number or an .npy file.")
@click.option("--output-dir", "-o", type=click.Path(file_okay=False), metavar="DIR", help="Write arg<i>.npy here.")
@click.option("--metadata", type=FILE, metavar="FILE.json", help="Makes FILE a PTX file, which this describes.")
@compile_options
def main(file: str, grid: tuple[int, int, int], arg: Sequence[str], output_dir: str | None, **flags: Any) -> None:
    """Run the kernel in FILE. The input files stay as they are; without --output-dir, changed buffers are shown.

    \b
    Devices:
      interp  the IR as it stands, in NumPy, with bounds checks
      cpu     native code
      sim     the GPU code for --arch, simulated, with bounds and race checks
      cuda    the cubin, on a GPU

    \b
    Examples:
      tt-run add.ttir --grid 4 --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096 --output-dir results
      tt-run add.ttir --grid 4 --device sim --arch sm_80 --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096
      tt-run add.ptx --metadata add.json --grid 4 --device sim --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096
    """
    from tt_opt.runtime.arguments import ArgumentError, LaunchError
    from tt_opt.tools.launch_values import npy_bytes, read_values

    try:
        values = read_values(arg)
        buffers = {index: value for index, value in enumerate(values) if hasattr(value, "shape")}
        paths = {index: os.path.join(output_dir, f"arg{index}.npy") for index in buffers} if output_dir else {}
        if clash := next((arg[i] for i in buffers if any(same_file(arg[i], p) for p in paths.values())), None):
            raise ArgumentError(f"the results would overwrite the input {clash}; choose another --output-dir")
        before = {} if output_dir else {index: buffer.tobytes() for index, buffer in buffers.items()}
        with handle_diagnostics(terminal.show if flags["explain"] else terminal.show_unless_remark):
            _launch(read_source(file), grid, values, flags)
    except ArgumentError as error:
        raise click.UsageError(str(error)) from None
    except LaunchError as error:
        raise CompileError(str(error)) from None
    if output_dir:
        os.makedirs(output_dir, exist_ok=True)
        write_outputs({path: npy_bytes(buffers[index]) for index, path in paths.items()})
    for index, old in before.items():
        if buffers[index].tobytes() != old:
            click.echo(f"arg{index} = {buffers[index]}")


def _launch(source: Source, grid: tuple[int, int, int], values: list[Any], flags: dict[str, Any]) -> None:
    from tt_opt.runtime.arguments import Signature

    device, options = flags["device"], checked(options_from(flags))
    if flags["metadata"]:
        if device != "sim":
            raise click.UsageError("a PTX file with --metadata runs only with --device sim")
        artifacts = Artifacts({"ptx": source.text}, _read_metadata(flags["metadata"]))
    else:
        module = load_module(source, flags["kernel"], flags["signature"])
        Signature(describe_kernel(module.kernel(options.kernel))).convert(values)
        if device == "interp":
            import_module("tt_opt.interp").run(module, grid, values, kernel=options.kernel)
            return
        artifacts = translate(module, options, default_target="cpu" if device == "cpu" else "gpu", device=device)
    runtime = import_module(f"tt_opt.runtime.{device}")
    if device == "cuda":
        runtime.launch_with_copies(artifacts, grid, values)
    else:
        runtime.Launcher(artifacts)(grid, values)


def _read_metadata(path: str) -> dict[str, Any]:
    from tt_opt.ir.locations import UNKNOWN, Position

    source = read_source(path)
    try:
        metadata = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise CompileError(f"the metadata is not JSON: {error.msg}", UNKNOWN, Position(source, error.pos)) from None
    if not isinstance(metadata, dict) or "name" not in metadata:
        raise CompileError("this is not a kernel's metadata: it has no name", UNKNOWN, Position(source, 0))
    return metadata
