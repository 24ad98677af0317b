"""The standard streams: messages go to standard error, in colour only if that is a terminal."""

import os
import re
import sys
from typing import TextIO

import click

from tt_opt.ir.diagnostics import Diagnostic

_SEVERITY_COLOURS = {"error": "red", "warning": "magenta", "remark": "blue", "note": "cyan"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def replace_closed_streams() -> None:
    """Python has None for a stream that the shell closed. Input is then empty, messages are lost, and output fails."""
    for name, access, mode in (("stdin", os.O_RDONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))


def drop_unwritable_output() -> None:
    """Python would try again as it exits, and end with a message and a status of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def show(message: object) -> None:
    text = str(message)
    if wants_colour(sys.stderr):
        text = re.sub(r"(?m)^(\S.*?: )?(error|warning|remark|note):", _colour_heading, text)
        text = re.sub(r"(?m)^ *\^$", lambda caret: click.style(caret[0], "green", bold=True), text)
    print(text, file=sys.stderr)


def _colour_heading(heading: re.Match[str]) -> str:
    severity = click.style(f"{heading[2]}:", _SEVERITY_COLOURS[heading[2]], bold=True)
    return click.style(heading[1] or "", bold=True) + severity


def show_unless_remark(diagnostic: Diagnostic) -> None:
    if diagnostic.severity != "remark":
        show(diagnostic)


def show_diff(text: str) -> None:
    lines = text.split("\n")
    if wants_colour(sys.stderr):
        lines = [click.style(line, _DIFF_COLOURS.get(line[:1])) for line in lines]
    print("\n".join(lines), file=sys.stderr)


def show_progress(status: str, *, last: bool = False) -> None:
    """One line that a terminal redraws; elsewhere, a line for each call."""
    if sys.stderr.isatty():
        print(f"\r{status}\x1b[K", end="\n" if last else "", file=sys.stderr, flush=True)
    else:
        print(status, file=sys.stderr)
