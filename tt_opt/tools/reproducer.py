"""A reproducer is a lit test that fails: the input as it was read, then the command as a RUN line, then the failure."""

import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from tt_opt import __version__
from tt_opt.compiler.inputs import is_python, load_module
from tt_opt.ir.locations import Source
from tt_opt.syntax import print_module
from tt_opt.targets.options import Options


def write_reproducer(
    source: Source, command: Sequence[str], failure: str, options: Options, signature: str | None
) -> str:
    """Return the path of the new file. In `command`, `%s` stands for the input."""
    text, comment, suffix = source.text, "//", ".mlir"
    if is_python(source, signature):
        comment, suffix = "#", ".py"
        with suppress(Exception):  # IR needs no other files. If the front end is what failed, there is none.
            text = print_module(load_module(source, options, signature), debuginfo=True)
            comment, suffix = "//", ".mlir"
    if signature and suffix == ".py":
        command = [*command, f"--signature={signature}"]
    words = " ".join(word if word in ("%s", "%t") else shlex.quote(word).replace("%", "%%") for word in command)
    trailer = [f"RUN: {words}", f"tt-opt {__version__} failed so:", *failure.splitlines()]
    handle, path = tempfile.mkstemp(suffix, "tt-opt-reproducer-")
    with os.fdopen(handle, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(re.sub(r"(?m)^(\s*(?://|#)\s*)RUN:", r"\1was run as:", text).rstrip("\n") + "\n")
        file.writelines(f"{comment} {line}\n" for line in "\n".join(trailer).split("\n"))
    return path


def stored_pipeline(source: Source) -> str | None:
    """The pipeline in the trailer of one of MLIR's reproducers, which Triton writes too."""
    match = re.search(r'mlir_reproducer\s*:\s*\{[^"]*?pipeline\s*:\s*"((?:[^"\\]|\\.)*)"', source.text)
    return match[1] if match else None
