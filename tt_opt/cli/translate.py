"""`tt-translate`: from a program to assembly or a binary."""

import json
import os
from typing import Any

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import FILE, Command, Word, compile_options, options_from, output_option, write_outputs
from tt_opt.compiler.inputs import load_module
from tt_opt.compiler.translation import translate
from tt_opt.ir.diagnostics import handle_diagnostics
from tt_opt.syntax import read_source

# For each format: its key among the artifacts, and the kind of target to assume.
_FORMATS = {
    "ttir": ("ttir", "gpu"),
    "ttgir": ("ttgir", "gpu"),
    "ttcir": ("tttcir", "cpu"),
    "llvm": ("llir", "gpu"),
    "ptx": ("ptx", "nvidia"),
    "cubin": ("cubin", "nvidia"),
    "amdgcn": ("amdgcn", "amd"),
    "hsaco": ("hsaco", "amd"),
    "asm": ("asm", "cpu"),
    "so": ("so", "cpu"),
}


@click.command("tt-translate", cls=Command)
@click.argument("format", type=Word(list(_FORMATS)))
@click.argument("file", type=FILE, default="-")
@output_option
@compile_options
@click.option("--metadata", type=FILE, metavar="FILE.json", help="Also write what a launcher needs.")
@click.option("--prefix", metavar="TEXT", help="Put this before the names that a library exports.")
def main(format: str, file: str, output: str, metadata: str | None, prefix: str | None, **flags: Any) -> None:
    """Run every stage that FILE still lacks, up to the format named first."""
    key, default_target = _FORMATS[format]
    module = load_module(read_source(file), flags["kernel"], flags["signature"])
    backend_options = {"prefix": prefix} if prefix else {}
    with handle_diagnostics(terminal.show if flags["explain"] else terminal.show_unless_remark):
        artifacts = translate(module, options_from(flags), key, default_target=default_target, **backend_options)
    contents = {output: artifacts.asm[key]}
    if format == "so" and output != "-":
        contents[f"{os.path.splitext(output)[0]}.h"] = artifacts.asm["header"]
    if metadata:
        contents[metadata] = json.dumps(artifacts.metadata, indent=2) + "\n"
    write_outputs(contents)
