"""Compiling one kernel of a Python file for its remarks.

That runs statements of the file, so it has a process of its own, which may print, hang or crash. The process reads the
file's text from standard input, and writes its messages as JSON.
"""

import argparse
import asyncio
import json
import os
import shlex
import sys
from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.ir.diagnostics import CompileError, Diagnostic, handle_diagnostics
from tt_opt.ir.locations import Source
from tt_opt.passes.registry import PipelineError
from tt_opt.targets.options import Options
from tt_opt.tools.explanation import by_kernel

_MAX_SECONDS = 120


class Message(NamedTuple):
    severity: str
    text: str
    row: int | None = None  # None if it is about no line of this file.


async def explain(path: str, text: str, kernel: str, flags: str) -> list[Message]:
    pipe = asyncio.subprocess.PIPE
    command = [sys.executable, "-P", "-m", __name__, path, kernel, flags]  # -P: not the current folder's modules.
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, errors = await asyncio.wait_for(process.communicate(text.encode(errors="replace")), _MAX_SECONDS)
    except TimeoutError:
        return [Message("error", f"compiling did not end within {_MAX_SECONDS} s")]
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode or not output:
        last_words = errors.decode(errors="replace").strip().rpartition("\n")[2]
        return [Message("error", f"compiling ended with status {process.returncode}: {last_words}".rstrip(": "))]
    return [Message(*fields) for fields in json.loads(output)]


class _Flags(argparse.ArgumentParser):
    """Only those that choose what is compiled: a comment must not name a file to load or to write."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("--arch")
        self.add_argument("--keep-config", action="store_true")
        for name in ("--num-warps", "--num-stages", "--num-ctas", "--maxnreg"):
            self.add_argument(name, type=int)
        for name in ("--signature", "--enable", "--disable"):
            self.add_argument(name, action="append", default=[])

    def error(self, message: str) -> NoReturn:
        raise PipelineError(message)


def _request(kernel: str, flags: str) -> Request:
    try:
        words = shlex.split(flags)
    except ValueError as error:
        raise PipelineError(str(error).lower()) from None
    values = vars(_Flags().parse_args(words))
    signature = ",".join(part.strip(", ") for part in values.pop("signature"))
    for switch in ("enable", "disable"):
        values[switch] = frozenset(name for names in values[switch] for name in names.split(","))
    return Request(Options(kernel=kernel, **values), signature, until="llir")


def _compile(source: Source, kernel: str, flags: str) -> Iterable[Message]:
    said: list[Diagnostic] = []
    try:
        with handle_diagnostics(said.append):
            compile_program(source, _request(kernel, flags), cached=False)
    except PipelineError as error:
        return [Message("error", f"in the tt-opt comment: {error}")]
    except CompileError as error:
        said.append(error.diagnostic)
    return [_message(diagnostic, source.name) for diagnostic in by_kernel(said)[0]]


def with_notes(diagnostic: Diagnostic) -> str:
    return "\n".join([diagnostic.message, *(f"note: {note.message}" for note in diagnostic.notes)])


def _message(diagnostic: Diagnostic, path: str) -> Message:
    """A remark goes to the kernel's own line, as that is where it holds. A fault goes to where it is."""
    frames = diagnostic.loc.frames()
    rows = [frame.line - 1 for frame in frames if frame.file == path]
    text = with_notes(diagnostic)
    if diagnostic.severity == "remark":
        rows.reverse()
    elif frames and frames[0].file != path:
        text += f"\nnote: at {frames[0]}"
    return Message(diagnostic.severity, text, rows[0] if rows else None)


def main(path: str, kernel: str, flags: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the file prints must not mix with the answer.
    with answers:
        json.dump(_compile(Source(path, sys.stdin.buffer.read().decode()), kernel, flags), answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
