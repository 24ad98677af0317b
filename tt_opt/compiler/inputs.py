"""Reading a program: IR of any stage, or Python source."""

import json
import os
import re

from tt_opt.codegen.artifacts import Metadata
from tt_opt.compiler.settings import DEFAULT_ARCH
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Position, Source
from tt_opt.passes.registry import PipelineError
from tt_opt.syntax import parse, read_source
from tt_opt.targets.options import Options

SPLIT_MARKER = "// -----"


def names_python(path: str) -> bool:
    return path.lower().endswith(".py")


def is_python(source: Source, signature: str | None) -> bool:
    return names_python(source.name) or (signature is not None and not os.path.splitext(source.name)[1])


def load_module(
    source: Source,
    options: Options | None = None,
    signature: str | None = None,
    default_target: str = "gpu",
    *,
    allow_unregistered: bool = False,
) -> Module:
    """Python source may ask what it is compiled for; the checked options, or else `default_target`, answer."""
    if is_python(source, signature):
        from tt_opt.frontend import load_kernel

        options = options or Options()
        options = options._replace(arch=options.arch or DEFAULT_ARCH[default_target])
        return load_kernel(source, options.kernel, signature, options)
    if signature is not None:
        raise PipelineError(f"a signature is for a .py file; the IR in {source.name} has its types already")
    padding = "\n" * (source.first_line - 1)  # A part of a split file keeps its line numbers.
    module = parse(padding + source.text, source.name, allow_unregistered=allow_unregistered)
    if options and options.kernel and module.functions:  # Tile IR has none until it is imported.
        module.kernel(options.kernel)  # Fails if there is none of that name.
    return module


def holds_only_comments(source: Source) -> bool:
    return all(line.lstrip().startswith("//") for line in source.text.split("\n") if line.strip())


def read_metadata(path: str) -> Metadata:
    source = read_source(path)
    try:
        metadata = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise CompileError(f"the metadata is not JSON: {error.msg}", position=Position(source, error.pos)) from None
    if not isinstance(metadata, dict) or "name" not in metadata:
        raise CompileError("this is not a kernel's metadata: it has no name", position=Position(source, 0))
    return metadata


def split_source(source: Source) -> list[Source]:
    parts, line = [], source.first_line
    for text in re.split(rf"(?m)^[ \t]*{SPLIT_MARKER}[ \t\r]*$", source.text):
        parts.append(Source(source.name, text, line))
        line += text.count("\n")
    return parts
