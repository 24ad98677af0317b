"""Messages on standard error, in colour only if that is a terminal."""

import os
import re
import sys
from typing import TextIO

import click

from tt_opt.ir.diagnostics import Diagnostic

_SEVERITY_COLOURS = {"error": "red", "warning": "magenta", "remark": "blue", "note": "cyan"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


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
