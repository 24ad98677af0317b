"""Files as people have them: any line ending or byte-order mark, and sometimes not IR at all."""

import codecs
import os
import re
import sys

from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.limits import MAX_FILE_BYTES
from tt_opt.ir.locations import Position, Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY_FORMATS = {
    b"\x7fELF": "a compiled binary (ELF)",
    b"ML\xefR": "MLIR bytecode",
    b"BC\xc0\xde": "LLVM bitcode",
    b"\x1f\x8b": "compressed with gzip",
    b"PK\x03\x04": "a zip archive",
    b"\x93NUMPY": "a NumPy array",
}
# Triton's pipeliner also dumps between its own steps, under "SoftwarePipeliner internal IR Dump After: LowerLoops".
_DUMP_HEADING = re.compile(r"^// -+// (?:\w+ internal )?IR Dump (.*?)(?://-+ //)?$", re.MULTILINE)
_SECTIONS_SHOWN = 5
# As MLIR prints one: only its first and last line and the labels of blocks are not indented. Aliases follow it.
_WHOLE_MODULE = re.compile(r"^module\b.*\{\n(?>[ ^].*\n)++\}.*\n(?>(?:#\w+ = .*)?\n)*+(?![#{/]|module\b)", re.MULTILINE)
_GIVE_TTIR = "give the kernel's .ttir or .ttgir instead"
_MISTAKES = {
    r"^(<{7} |={7}$|>{7} )": "this is a Git conflict marker; resolve the conflict first",
    r"^[ \t]*\.(version \d|target sm_|visible \.entry)": f"this is PTX, not Triton IR; {_GIVE_TTIR}",
    r"^[ \t]*\.(amdgcn_target|amdhsa_kernel) ": f"this is AMDGCN assembly, not Triton IR; {_GIVE_TTIR}",
    r"^(; ModuleID|source_filename =|target (triple|datalayout) =|define .*@)": (
        f"this is LLVM IR, not Triton IR; {_GIVE_TTIR}"
    ),
    r"^(import \w|from [\w.]+ import |@triton\.jit)": "this is Python, not Triton IR; give it as a .py file",
}


def read_source(path: str | os.PathLike[str]) -> Source:
    """The text of a file, or of standard input for "-"."""
    name = "<stdin>" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"cannot read {name}: {error.strerror}") from None
    return Source(name, decode(data, name))


def decode(data: bytes, name: str) -> str:
    start = Position(Source(name, ""), 0)
    if len(data) > MAX_FILE_BYTES:
        raise CompileError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", position=start)
    if data.startswith(b"\x7fTile"):
        return _disassemble(data, start)
    for magic, kind in _BINARY_FORMATS.items():
        if data.startswith(magic):
            raise CompileError(f"the file is {kind}, not IR text", position=start)
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    text = data.decode(encoding, errors="replace")
    if "\0" in text:
        raise CompileError("the file is binary, or is UTF-16 without a byte-order mark", position=start)
    return normalise(text)


def _disassemble(data: bytes, start: Position) -> str:
    """Tile IR's bytecode becomes text at once, so that messages have a line to show."""
    from tt_opt.syntax.printer import print_module
    from tt_opt.syntax.tile.bytecode import read_bytecode
    from tt_opt.syntax.tile.sections import Damaged
    from tt_opt.syntax.verifier import verify

    try:
        module = read_bytecode(data)
        verify(module)
    except Damaged as error:
        raise CompileError(str(error), position=start) from None
    except CompileError as error:
        raise CompileError(f"the Tile IR bytecode is invalid: {error.diagnostic.message}", position=start) from None
    return print_module(module)


def normalise(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def find_mistake(source: Source) -> CompileError | None:
    """Why a text that did not parse is not IR at all, if that is so."""
    for pattern, message in _MISTAKES.items():
        if found := re.search(pattern, source.text, re.MULTILINE):
            return CompileError(message, position=Position(source, found.start()))
    return None


def refuse_log(source: Source) -> None:
    headings = list(_DUMP_HEADING.finditer(source.text)) if "IR Dump" in source.text else []
    if len(headings) > 1:
        message = (
            f"this is a log with {len(headings)} 'IR Dump' sections; pick one with tt-opt --ir-dump N (-1 for the last)"
        )
        error = CompileError(message, position=Position(source, headings[1].start()))
        for number, heading in enumerate(list_dumps(source)[:_SECTIONS_SHOWN], 1):
            error.note(f"section {number} is {heading}")
        raise error.note("--ir-dump list shows all") if len(headings) > _SECTIONS_SHOWN else error


def split_log(source: Source) -> list[Source]:
    """The 'IR Dump' sections of a log. Each begins at the start of its heading's line."""
    starts = [heading.start() for heading in _DUMP_HEADING.finditer(source.text)]
    sections, line, counted = [], source.first_line, 0
    for start, end in zip(starts, [*starts[1:], len(source.text)]):
        line, counted = line + source.text.count("\n", counted, start), start
        sections.append(Source(source.name, _without_trailing_output(source.text[start:end]), line))
    return sections


def _without_trailing_output(section: str) -> str:
    """Whatever else the program has written to standard error stands between the sections."""
    module = _WHOLE_MODULE.search(section)
    return section[: module.end()] if module else section


def list_dumps(source: Source) -> list[str]:
    """What the heading of each section says, such as "Before CSE (cse)"."""
    headings = _DUMP_HEADING.finditer(source.text)
    return [heading[1].replace("('builtin.module' operation)", "").strip() for heading in headings]


def pick_dump(source: Source, number: int) -> Source:
    """One section of a log, counted from 1, or from the end if negative."""
    sections = split_log(source)
    if not 0 < abs(number) <= len(sections):
        message = f"there is no section {number}: the file has {len(sections)} 'IR Dump' sections"
        raise CompileError(message, position=Position(source, 0))
    return sections[number - (number > 0)]
