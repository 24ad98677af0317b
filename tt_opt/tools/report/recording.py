"""Compiling a module while keeping each step's text, with the source lines that each line of it came from."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from tt_opt.codegen.artifacts import Metadata
from tt_opt.compiler.inputs import is_python, names_python
from tt_opt.compiler.planning import Run, plan
from tt_opt.compiler.runner import Observer, execute
from tt_opt.compiler.settings import settle
from tt_opt.compiler.stages import level_of
from tt_opt.compiler.surroundings import assembler
from tt_opt.compiler.translation import OUTPUTS, translate
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError, Diagnostic, handle_diagnostics
from tt_opt.ir.locations import UNKNOWN, Source
from tt_opt.passes.invocations import Invocation
from tt_opt.syntax import print_module, read_source
from tt_opt.targets.options import Options

Place = tuple[str, int]  # A file's name without its folder, which assembly may spell otherwise, and a line.


class Line(NamedTuple):
    text: str
    places: tuple[Place, ...] = ()


class Snapshot(NamedTuple):
    label: str
    seconds: float
    lines: list[Line]


@dataclass
class Recording(Observer):
    title: str
    sources: dict[str, str]  # By the name that places use.
    module: Module
    arch: str = ""
    snapshots: list[Snapshot] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    assembly: Snapshot = Snapshot("assembly", 0, [])
    metadata: Metadata = field(default_factory=dict)
    failure: str = ""
    started: float = 0
    running: str = ""  # The pass that has begun and not ended.

    def before(self, run: Run, module: Module) -> None:
        self.started, self.running = time.perf_counter(), run.label

    def after(self, run: Run, module: Module) -> None:
        self.running = ""
        self.snapshots.append(Snapshot(run.label, time.perf_counter() - self.started, _ir_lines(module)))
        self.started = time.perf_counter()


def unread(source: Source, failure: str) -> Recording:
    name = os.path.basename(source.name)
    text = "\n" * (source.first_line - 1) + source.text
    lines = [Line(line, ((name, number),)) for number, line in enumerate(source.text.splitlines(), source.first_line)]
    return Recording(name, {name: text}, Module.empty(), snapshots=[Snapshot("input", 0, lines)], failure=failure)


def record(
    source: Source, module: Module, steps: Sequence[Invocation], options: Options, default_target: str, failure: str
) -> Recording:
    kernels = [function.sym_name for function in module.functions if function.is_public]
    title = options.kernel or ", ".join(kernels) or os.path.basename(source.name)
    recording = Recording(title, _sources(source, module), module, failure=failure)
    recording.snapshots.append(Snapshot("input", 0, _ir_lines(module)))
    try:
        with handle_diagnostics(recording.diagnostics.append):
            runs = plan(module, steps, options)
            execute(module, runs, [recording])
            if failure and steps:  # They are at fault, so their result is not fit to be compiled.
                return recording
            arch = runs[-1].settings.arch if runs else options.arch
            options = settle(module, level_of(module), options._replace(arch=arch), [default_target])
            recording.arch = options.arch
            _, assembly, binary, *_ = OUTPUTS[options.family]
            can_assemble = binary == "cubin" and assembler()  # Only ptxas knows the registers.
            recording.started = time.perf_counter()
            artifacts = translate(module, options, binary if can_assemble else assembly, observers=[recording])
        seconds = time.perf_counter() - recording.started
        recording.assembly = Snapshot(assembly, seconds, _assembly_lines(artifacts.asm[assembly]))
        recording.metadata = artifacts.metadata
    except CompileError as error:
        recording.failure = failure or str(error)
    except Exception:
        if not failure:  # Otherwise this is that failure again.
            raise
    return recording


def _sources(source: Source, module: Module) -> dict[str, str]:
    """The Python files that the IR names. If none can be read, the IR's own text takes their place."""
    texts = {os.path.basename(source.name): source.text} if is_python(source, None) else {}
    ops = module.walk()
    for path in dict.fromkeys(frame.file for op in ops for frame in reversed(op.loc.frames())):
        name, beside = os.path.basename(path), os.path.dirname(source.name)
        for candidate in (path, os.path.join(beside, path), os.path.join(beside, name)):
            if name not in texts and names_python(name) and os.path.isfile(candidate):
                with suppress(CompileError):
                    texts[name] = read_source(candidate).text
    own = {os.path.basename(frames[-1].file) for op in ops if (frames := op.loc.frames())}
    if own & texts.keys():
        return texts
    for op in ops:
        op.loc = op.position.location if op.position else UNKNOWN
    return {os.path.basename(source.name): "\n" * (source.first_line - 1) + source.text}


def _ir_lines(module: Module) -> list[Line]:
    text = print_module(module, debuginfo=True)
    definitions = dict(re.findall(r"(?m)^(#loc\d*) = (.*)", text))

    @cache
    def places(location: str) -> tuple[Place, ...]:
        found: list[Place] = []
        for file, line, alias in re.findall(r'"((?:[^"\\]|\\.)*)"(?::(\d+))?|(#loc\d*)', location):
            if alias:
                found += places(definitions[alias])
            elif line:
                found.append((_name_of(file), int(line)))
        return tuple(found)

    located = [line for line in text.splitlines() if not line.startswith("#loc")]
    plain = print_module(module).splitlines()
    return [
        Line(line, places(full.rpartition(" loc(")[2]) if full != line else ()) for line, full in zip(plain, located)
    ]


def _name_of(quoted: str) -> str:
    """Undo the escapes of IR (`\\C3`) and of assembly (`\\303`)."""

    def byte(escape: re.Match[bytes]) -> bytes:
        octal, hexadecimal, character = escape.groups()
        return character or bytes([int(octal, 8) if octal else int(hexadecimal, 16)])

    raw = re.sub(rb"\\(?:([23][0-7]{2})|([0-9A-F]{2})|(.))", byte, quoted.encode(errors="replace"))
    return os.path.basename(raw.decode(errors="replace"))


def _assembly_lines(text: str) -> list[Line]:
    files = {
        number: _name_of(name) for number, name in re.findall(r'(?m)^\s*\.file\s+(\d+).*"((?:[^"\\\n]|\\.)*)"', text)
    }
    lines: list[Line] = []
    places: tuple[Place, ...] = ()
    for line in re.split(r"(?m)^\s*\.section\s+\.debug_", text)[0].splitlines():
        if directive := re.match(r"\s*\.loc\s+(\d+)\s+(\d+)", line):
            places = ((files.get(directive[1], ""), int(directive[2])),)
        elif re.match(r"\$L__func_end|\.Lfunc_end", line):
            places = ()
        elif line.strip() and not re.match(r"\s*(\.cfi_|\.file|\.Ltmp|\$L__tmp|// (begin|end) inline asm)", line):
            lines.append(Line(line.expandtabs(4), places))
    return lines
