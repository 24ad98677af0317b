"""`tt-translate`: from a program to assembly or a binary."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import click

from tt_opt.cli.batch import Failure, Job, compile_all
from tt_opt.cli.command import (
    FILE,
    Command,
    Word,
    compile_options,
    options_from,
    output_option,
    report_option,
    same_file,
    spare_inputs,
    standard_input,
    write_outputs,
)
from tt_opt.cli.failures import reproducing_with_llvm
from tt_opt.cli.libraries import build_libraries, check_archs, variants_of
from tt_opt.cli.repeats import all_values
from tt_opt.cli.watching import Watch, watch_options
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.compilation import Request
from tt_opt.compiler.files import is_stream
from tt_opt.compiler.inputs import load_module
from tt_opt.compiler.settings import checked_arch
from tt_opt.syntax import read_source


class Format(NamedTuple):
    key: str  # Among the artifacts.
    default_target: str
    suffix: str


FORMATS = {
    "ttir": Format("ttir", "gpu", ".ttir"),
    "ttgir": Format("ttgir", "gpu", ".ttgir"),
    "ttcir": Format("tttcir", "cpu", ".ttcir"),
    "llvm": Format("llir", "gpu", ".ll"),
    "ptx": Format("ptx", "nvidia", ".ptx"),
    "cubin": Format("cubin", "nvidia", ".cubin"),
    "amdgcn": Format("amdgcn", "amd", ".amdgcn"),
    "hsaco": Format("hsaco", "amd", ".hsaco"),
    "asm": Format("asm", "cpu", ".s"),
    "so": Format("so", "cpu", ".so"),
}


class _Translate(Command):
    def repeatable(self, ctx: click.Context) -> tuple[str, ...]:
        return ("kernel", "signature", "arch") if ctx.params["format"] == "so" else ()


@click.command("tt-translate", cls=_Translate)
@click.argument("format", type=Word([*FORMATS, "inspect"]), metavar="FORMAT")
@click.argument("files", type=FILE, nargs=-1, metavar="FILE...")
@output_option
@click.option("--output-dir", type=click.Path(file_okay=False), metavar="DIR", help="Write one file for each input.")
@click.option(
    "-j", "--jobs", type=click.IntRange(0), default=0, metavar="N", help="Compile N at once (default: cores)."
)
@click.option("--metadata", type=FILE, metavar="FILE.json", help="Also write what a launcher needs.")
@click.option("--prefix", metavar="TEXT", help="Put this before the names that a library exports.")
@report_option
@watch_options
@compile_options
def main(format: str, files: Sequence[str], output: str, output_dir: str | None, **flags: Any) -> None:
    """Run every stage that FILE still lacks.

    \b
    Formats:
      ttir, ttgir, ttcir, llvm   the IR of that stage
      ptx, cubin                 for NVIDIA GPUs (default sm_90)
      amdgcn, hsaco              for AMD GPUs (default gfx942)
      asm                        for CPUs (default native)
      so                         a C library and its header, for a CPU or for NVIDIA GPUs
      inspect                    show what a cubin, hsaco or .so holds

    \b
    Examples:
      tt-translate ptx matmul.ttir --num-warps 8 --metadata matmul.json
      tt-translate so matmul.ttir -o libmatmul.so
      tt-translate so add.ttir matmul.ttir --arch sm_80,sm_90 -o libkernels.so
      tt-translate so kernels.ttir --kernel add --kernel softmax -o libkernels.so
      tt-translate so f32.ttir f16.ttir --kernel add:add_f32 --kernel add:add_f16 -o libadd.so
      tt-translate so matmul.ttir --arch x86-64-v3,x86-64-v4,sapphirerapids -o libmatmul.so
      tt-translate cubin kernels/*.ttir -j 8 --output-dir build
      tt-translate ttir kernels.py --kernel add --signature '*fp32:16,*fp32:16,i32,1024'
    """
    files = files or [standard_input()]
    if format == "inspect":
        from tt_opt.tools.inspection import describe_binary

        spare_inputs(files, [output])
        write_outputs({output: "\n".join(describe_binary(path, _read_binary(path)) for path in files)})
        return
    lists = (all_values("arch") if format == "so" else []) or filter(None, [flags["arch"]])
    archs = list(dict.fromkeys(checked_arch(arch.strip()) for names in lists for arch in names.split(",")))
    variants = variants_of(all_values("kernel"), all_values("signature")) if format == "so" else []
    _check_usage(format, files, archs, output, output_dir, flags)
    key, default_target, suffix = FORMATS[format]
    kernel = variants[0].kernel if variants else flags["kernel"]
    options = options_from(flags | {"arch": archs[0] if archs else None, "kernel": kernel})
    prefix = {"prefix": flags["prefix"]} if flags["prefix"] else {}
    request = Request(options, flags["signature"], key, default_target, backend_options=prefix)
    jobs = [Job(read_source(path), request, flags["explain"], watch_flags=flags) for path in files]
    paths = _paths_in(output_dir, files, suffix) if output_dir else [output]
    headers = {path: header for path in paths if format == "so" and (header := _header_of(path))}
    spare_inputs(files, [*headers.values(), flags["metadata"], flags["report"]])
    spare_inputs([file for file in files if not format.startswith("tt") or file.lower().endswith(".py")], paths)
    workers = 1 if Watch(flags).observers else flags["jobs"]  # Several would mix what they show.
    if format == "so":
        inputs = [[job] for job in jobs] if output_dir else [jobs]
        results = build_libraries(inputs, variants, archs, flags["prefix"] or "", workers)
    else:
        results = compile_all(jobs, workers)
    failures = [result for result in results if isinstance(result, Failure)]
    made = {path: result for path, result in zip(paths, results) if isinstance(result, Artifacts)}
    contents = {path: artifacts.asm[key] for path, artifacts in made.items()}
    contents |= {headers[path]: artifacts.asm["header"] for path, artifacts in made.items() if path in headers}
    if flags["metadata"] and len(made) == len(paths):
        metadata = {path: artifacts.metadata for path, artifacts in made.items()}
        contents[flags["metadata"]] = json.dumps(metadata if output_dir else metadata[output], indent=2) + "\n"
    if flags["report"]:
        contents[flags["report"]] = _report(jobs[0], failures[0].message if failures else "")
    for path in made if output_dir else ():
        os.makedirs(os.path.dirname(path), exist_ok=True)
    write_outputs(contents)
    raise click.exceptions.Exit(max((failure.status for failure in failures), default=0))


def _check_usage(
    format: str, files: Sequence[str], archs: Sequence[str], output: str, output_dir: str | None, flags: dict[str, Any]
) -> None:
    is_one_library = format == "so" and not output_dir
    named = [output, flags["metadata"], flags["report"], _header_of(output) if is_one_library else None]
    written = [path for path in named if path and path != os.devnull and not (path == "-" and output_dir)]
    problems = {
        "give either -o or --output-dir": output_dir and output != "-",
        "--output-dir names each output after its input, so that must be a file": output_dir and "-" in files,
        "several inputs need --output-dir, unless they go into one `so`": (
            len(files) > 1 and not (output_dir or is_one_library)
        ),
        "only a `so` can hold several architectures": len(archs) > 1 and format != "so",
        "--report shows one compilation": flags["report"]
        and max(len(files), len(archs), len(set(all_values("kernel")))) > 1,
        "--metadata describes machine code; ask for llvm or a later format": flags["metadata"] and "tt" in format,
        "--prefix is for the names that a `so` exports": flags["prefix"] and format not in ("so", "asm", "llvm"),
        "two outputs would go to the same file": any(same_file(*pair) for pair in combinations(written, 2)),
    }
    if problem := next((problem for problem, is_so in problems.items() if is_so), None):
        raise click.UsageError(problem)
    check_archs(archs)


def _header_of(library: str) -> str | None:
    """A library that goes to a device or a pipe has no place beside it."""
    if library == "-" or is_stream(library):
        return None
    folder, name = os.path.split(library)
    return os.path.join(folder, re.sub(r"(?<=.)\.so(\.\d+)*$", "", name, flags=re.IGNORECASE) + ".h")


def _paths_in(folder: str, files: Sequence[str], suffix: str) -> list[str]:
    """The inputs' folders are kept, as far as they differ."""
    root = os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in files])
    paths = [os.path.join(folder, os.path.splitext(os.path.relpath(file, root))[0] + suffix) for file in files]
    if clash := next((path for path, count in Counter(paths).items() if count > 1), None):
        raise click.UsageError(f"two inputs would both be written to {clash}")
    return paths


def _report(job: Job, failure: str) -> str:
    from tt_opt.tools.report import report_page

    request, module = job.request, None
    with reproducing_with_llvm(job.source):
        try:
            module = load_module(job.source, request.options, request.signature, request.default_target)
        except Exception:
            if not failure:
                raise
        return report_page(job.source, module, [], request.options, request.default_target, failure)


def _read_binary(path: str) -> bytes:
    with click.open_file(path, "rb") as file:
        return bytes(file.read())
