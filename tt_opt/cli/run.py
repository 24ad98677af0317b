"""`tt-run`: launch a kernel on arrays from files."""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.batch import Job
from tt_opt.cli.command import (
    FILE,
    INPUT_AT_FAULT,
    Command,
    Grid,
    Word,
    compile_options,
    options_from,
    spare_inputs,
    write_outputs,
)
from tt_opt.cli.failures import on_fatal_signal, reproducing
from tt_opt.codegen.artifacts import Artifacts, describe_kernel
from tt_opt.compiler import run_passes
from tt_opt.compiler.compilation import Request
from tt_opt.compiler.inputs import load_module, read_metadata
from tt_opt.compiler.stages import IMPORTS, level_of
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Position, Source
from tt_opt.syntax import read_source
from tt_opt.targets.options import Options

_DEVICES = ["interp", "cpu", "check", "sim", "cuda"]


@click.command("tt-run", cls=Command)
@click.argument("file", type=FILE)
@click.option("--grid", type=Grid(), required=True, help="How many programs to run.")
@click.option("--device", type=Word(_DEVICES), default="cpu", help="Where (default cpu).")
@click.option("--arg", multiple=True, metavar="VALUE", help="One for each parameter: a number or an .npy file.")
@click.option("--output-dir", "-o", type=click.Path(file_okay=False), metavar="DIR", help="Write arg<i>.npy here.")
@click.option("--metadata", type=FILE, metavar="FILE.json", help="Makes FILE a PTX file, which this describes.")
@click.option("--stats", is_flag=True, help="With sim: instructions, sectors and bank conflicts by source line.")
@click.option("--keep-going", is_flag=True, help="With sim: only warn of faults in the use of shared or tensor memory.")
@click.option("--tune", is_flag=True, help="With cuda: first find the fastest warps, stages and passes.")
@compile_options
def main(file: str, grid: tuple[int, int, int], arg: Sequence[str], output_dir: str | None, **flags: Any) -> None:
    """Run the kernel in FILE. The input files stay as they are; without --output-dir, changed buffers are shown.

    \b
    Devices:
      interp  the IR as it stands, in NumPy, with bounds checks
      cpu     native code
      check   native code that reports stray accesses, races and other bugs; TT_CHECK_JSON=FILE also writes JSON
      sim     the GPU code for --arch, simulated, with bounds and race checks
      cuda    the cubin, on a GPU

    \b
    Examples:
      tt-run add.ttir --grid 4 --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096 --output-dir results
      tt-run add.ttir --grid 4 --device sim --arch sm_80 --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096
      tt-run add.ptx --metadata add.json --grid 4 --device sim --arg=x.npy --arg=y.npy --arg=out.npy --arg=4096
    """
    from tt_opt.runtime.arguments import ArgumentError, LaunchError
    from tt_opt.tools.argument_files import npy_bytes, read_values

    source = read_source(file)
    with reproducing(source):
        try:
            values = read_values(arg)
            buffers = {index: value for index, value in enumerate(values) if hasattr(value, "shape")}
            paths = {index: os.path.join(output_dir, f"arg{index}.npy") for index in buffers} if output_dir else {}
            spare_inputs([arg[index] for index in buffers], paths.values())
            before = {} if output_dir else {index: buffer.tobytes() for index, buffer in buffers.items()}
            _launch(source, grid, values, flags)
        except ArgumentError as error:
            raise click.UsageError(str(error)) from None
        except LaunchError as error:
            raise CompileError(str(error), position=Position(source, 0)) from None
    if overrun := _overrun(values):
        raise _stray_access(source, overrun)
    if output_dir:
        os.makedirs(output_dir, exist_ok=True)
        write_outputs({path: npy_bytes(buffers[index]) for index, path in paths.items()})
    for index, old in before.items():
        if buffers[index].tobytes() != old:
            click.echo(f"arg{index} = {buffers[index]}")


def _launch(source: Source, grid: tuple[int, int, int], values: list[Any], flags: dict[str, Any]) -> None:
    from tt_opt.runtime.arguments import Signature

    device, options = flags["device"], options_from(flags)
    if flags["stats"] and device != "sim":
        raise click.UsageError("--stats needs --device sim")
    if flags["keep_going"] and device != "sim":
        raise click.UsageError("--keep-going needs --device sim")
    if flags["tune"] and device != "cuda":
        raise click.UsageError("--tune needs --device cuda")
    if flags["explain"] and (device == "interp" or flags["metadata"]):
        raise click.UsageError("--explain is about a compilation, and nothing is compiled here")
    if flags["load_pass"] and (device == "interp" or flags["metadata"]):
        raise click.UsageError("--load-pass joins a compilation, and nothing is compiled here")
    if options.extern_libs and device == "interp":
        raise click.UsageError("the interpreter cannot run the LLVM code of an --extern-lib")
    if not flags["metadata"] and source.name.lower().endswith(".ptx"):
        raise click.UsageError("a PTX file needs --metadata FILE.json and --device sim")
    if flags["metadata"]:
        if device != "sim":
            raise click.UsageError("a PTX file with --metadata runs only with --device sim")
        key = "amdgcn" if ".amdgcn_target" in source.text else "ptx"
        artifacts = Artifacts({key: source.text}, read_metadata(flags["metadata"]))
    elif device == "interp":
        module = load_module(source, options, flags["signature"], "cpu")
        if step := IMPORTS.get(level_of(module)):
            run_passes(module, [step.flag], options)
        Signature(describe_kernel(module.kernel(options.kernel))).convert(values)
        import_module("tt_opt.interp").run(module, grid, values, kernel=options.kernel, check_races=True)
        return
    else:
        request = Request(
            options, flags["signature"], default_target="cpu" if device in ("cpu", "check") else "gpu", device=device
        )
        request = _tuned(source, request, grid, values) if flags["tune"] else request
        artifacts = Job(source, request, flags["explain"]).compile()

    def last_words(signal: str) -> int:
        cause = _overrun(values) or "probably read or wrote outside its arguments"
        terminal.show(_stray_access(source, f"crashed with {signal}: it {cause}"))
        return INPUT_AT_FAULT

    runtime = import_module(f"tt_opt.runtime.{device}")
    if device == "cuda":
        runtime.launch_with_copies(artifacts, grid, values)
    elif device == "sim":
        path = source.name if flags["metadata"] else None
        launcher = runtime.Launcher(artifacts, path, flags["stats"], flags["keep_going"])
        try:
            launcher(grid, values)
        except runtime.SimulationError as error:
            terminal.show(error)
            raise click.exceptions.Exit(INPUT_AT_FAULT) from None
        finally:
            for fault in (launcher.passed_over or {}).values():
                terminal.show(fault.describe("warning"))
        if launcher.stats:
            click.echo(launcher.stats)
    elif device == "check":
        try:
            runtime.Launcher(artifacts)(grid, values)
        except runtime.CheckError as error:
            terminal.show(error)
            raise click.exceptions.Exit(INPUT_AT_FAULT) from None
    else:
        with on_fatal_signal(last_words):
            runtime.Launcher(artifacts)(grid, values)


def _tuned(source: Source, request: Request, grid: tuple[int, int, int], values: list[Any]) -> Request:
    from tt_opt.runtime import cuda_bench, tuning

    def build(options: Options) -> Artifacts:
        return Job(source, request._replace(options=options), False).compile()

    given = request.options._replace(arch=request.options.arch or cuda_bench.current_arch())
    with cuda_bench.gpu_bench(grid, values) as bench:
        best = tuning.best_options(build, given, bench, lambda line: click.echo(line, err=True))
    return request._replace(options=best)


def _overrun(values: Sequence[Any]) -> str | None:
    from tt_opt.tools.argument_files import is_overrun

    damaged = (index for index, value in enumerate(values) if hasattr(value, "shape") and is_overrun(value))
    return next((f"wrote outside argument {index}" for index in damaged), None)


def _stray_access(source: Source, what: str) -> CompileError:
    error = CompileError(f"the kernel {what}", position=Position(Source(source.name, ""), 0))
    return error.note("--device interp checks each access, and names the one at fault")
