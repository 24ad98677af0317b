"""`tt-lit update`: replacing a test's CHECK lines by those that its RUN lines call for."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence

from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import UNKNOWN, Position, Source
from tt_opt.tools.lit.check_lines import Section, sections_of
from tt_opt.tools.lit.run_lines import RunLine, run_lines, run_shell, shell_script

_FUNCTION = re.compile(r'\s*(?:\w+\.func (?:\w+ )*@|entry @|define [^@]*@|def )"?([\w$.]+)')
_BELONGS_TO_NEXT_LINE = re.compile(r"\s*(?:@|//\s*expected-)")
_SUFFIXES = r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:\{LITERAL\})?"

Key = tuple[str | None, int]  # A function's name, and how many of that name came before it.


def updated_text(source: Source) -> str:
    runs = list(run_lines(source))
    checked = [run for run in runs if run.prefixes]
    if not checked:
        message = "no RUN line ends in FileCheck; start the file with: // RUN: tt-opt %s --PASS | FileCheck %s"
        raise CompileError(message, UNKNOWN, Position(source, 0))
    if (place := source.text.find("\ufffd")) >= 0:
        raise CompileError("this is not UTF-8, so rewriting the file would lose it", UNKNOWN, Position(source, place))
    prefixes = "|".join(re.escape(prefix) for run in checked for prefix in run.prefixes)
    is_check = re.compile(rf"\s*(?://|;+|#+)?\s*(?:{prefixes}){_SUFFIXES}:")
    lines = [line for line in source.text.removesuffix("\n").split("\n") if not is_check.match(line)]
    functions = {index: match[1] for index, line in enumerate(lines) if (match := _FUNCTION.match(line))}
    outputs = _outputs(source.name, runs)
    inserted: dict[int, list[str]] = defaultdict(list)
    for prefix, sections in _by_prefix(checked, outputs).items():
        for place, section in _placed(sections, functions, len(lines)):
            while 0 < place < len(lines) and _BELONGS_TO_NEXT_LINE.match(lines[place - 1]):
                place -= 1
            inserted[place] += _comment_lines(section, prefix, checked[0].comment)
    merged = [text for index, line in enumerate([*lines, None]) for text in (*inserted[index], line)]
    return "".join(f"{line}\n" for line in merged if line is not None)


def _outputs(path: str, runs: Sequence[RunLine]) -> list[dict[Key, Section]]:
    """Lines without a FileCheck run too, since they may write files that later ones read."""
    outputs = []
    with tempfile.TemporaryDirectory() as folder:
        temporary = os.path.join(folder, "test.tmp")
        for run in runs:
            done = run_shell(shell_script(run.command, path, temporary))
            if done.returncode:
                message = f"this command ends with status {done.returncode}:\n{done.stderr or done.stdout}".rstrip()
                raise CompileError(message, UNKNOWN, run.position)
            if not run.prefixes:
                continue
            if not done.stdout.strip():
                raise CompileError("this command prints nothing to check", UNKNOWN, run.position)
            sections: dict[Key, Section] = {}
            for section in sections_of(done.stdout.replace(temporary, os.path.abspath(path)), os.path.abspath(path)):
                sections[section.name, sum(name == section.name for name, _ in sections)] = section
            outputs.append(sections)
    return outputs


def _by_prefix(runs: Sequence[RunLine], outputs: Sequence[dict[Key, Section]]) -> dict[str, dict[Key, Section]]:
    """Each run checks a function under the first of its prefixes on which all runs with that prefix agree."""
    chosen: dict[str, dict[Key, Section]] = defaultdict(dict)
    for run, output in zip(runs, outputs):
        for key, section in output.items():
            for prefix in run.prefixes:
                if all(theirs.get(key) == section for other, theirs in zip(runs, outputs) if prefix in other.prefixes):
                    chosen[prefix][key] = section
                    break
            else:
                subject = f"@{section.name}" if section.name else "their output"
                message = f"RUN lines that share {run.prefixes[-1]} differ in {subject}; give each a --check-prefix"
                raise CompileError(message, UNKNOWN, run.position)
    return chosen


def _placed(sections: dict[Key, Section], functions: dict[int, str], end: int) -> list[tuple[int, Section]]:
    """The line before which each section goes. FileCheck reads in order, so that never decreases."""
    placed, latest = [], 0
    for (name, occurrence), section in sections.items():
        own = [index for index, function in functions.items() if function == name][occurrence:]
        origins = own or [index for index, function in functions.items() if name and function in name]
        if name is None or not functions:
            placed.append((end, section))
        elif origins:  # Anything else is the run-time library's.
            latest = max(latest, origins[0])
            placed.append((latest, section))
    return placed or [(end, section) for section in sections.values()]


def _comment_lines(section: Section, prefix: str, comment: str) -> list[str]:
    width = len(f"{prefix}-LABEL:")
    return [f"{comment} {f'{prefix}{suffix}:':<{width}} {pattern}".lstrip() for suffix, pattern in section.checks]
