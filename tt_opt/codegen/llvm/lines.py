"""The debug metadata that leads a profiler or a debugger from an instruction to the kernel's source line."""

import os

from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.ir.core import Op
from tt_opt.ir.locations import FileLocation, Location


class LineTable:
    """`kind` is LLVM's `emissionKind`; ptxas optimises only with DebugDirectivesOnly."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._nodes: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._attachments: dict[Location, str] = {}
        self._unit = self._function = self._function_file = ""

    def node(self, text: str) -> str:
        return self._nodes.setdefault(text, f"!{len(self._nodes)}")

    def loop_node(self, hint: str) -> str:
        """LLVM tells loops apart by a node that names itself."""
        listed = self.node(f"!{{!{quoted(hint)}}}")
        return self.node(f"distinct !{{!{len(self._nodes)}, {listed}}}")

    def start_function(self, name: str, op: Op) -> str:
        """The attachment for a function's heading."""
        place = _place_of(op)
        self._attachments = {}
        self._function_file = file = self._file(place.file)
        self._unit = self._unit or self.node(
            f'distinct !DICompileUnit(language: DW_LANG_C, file: {file}, producer: "tt-opt", isOptimized: true, '
            f"emissionKind: {self._kind})"
        )
        signature = self.node("!DISubroutineType(types: !{})")
        self._function = self.node(
            f"distinct !DISubprogram(name: {quoted(name)}, scope: {file}, file: {file}, line: {place.line}, "
            f"type: {signature}, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {self._unit})"
        )
        return f"!dbg {self._function}"

    def attachment(self, op: Op) -> str:
        """What follows an instruction that comes from `op`."""
        if op.loc in self._attachments:
            return self._attachments[op.loc]
        place = _place_of(op)
        scope, file = self._function, self._file(place.file)
        if file != self._function_file:
            scope = self.node(f"!DILexicalBlockFile(scope: {scope}, file: {file}, discriminator: 0)")
        line, column = place.line & 0x7FFFFFFF, min(place.column, 0xFFFF)
        attachment = f", !dbg {self.node(f'!DILocation(line: {line}, column: {column}, scope: {scope})')}"
        if op.loc.frames():
            self._attachments[op.loc] = attachment
        return attachment

    def _file(self, path: str) -> str:
        if path not in self._files:
            folder, name = os.path.split("".join(c if c.isprintable() and c not in '"\\' else "?" for c in path))
            self._files[path] = self.node(f"!DIFile(filename: {quoted(name)}, directory: {quoted(folder)})")
        return self._files[path]

    def text(self, *module_flags: str) -> str:
        flags = [self.node(flag) for flag in ('!{i32 2, !"Debug Info Version", i32 3}', *module_flags)]
        named = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{', '.join(flags)}}}"]
        return "\n".join([*named, *(f"{name} = {text}" for text, name in self._nodes.items())])


def _place_of(op: Op) -> FileLocation:
    """The kernel's source if the IR names it, else the line of IR."""
    if frames := op.loc.frames():
        return frames[0]
    return op.position.location if op.position else FileLocation("<unknown>", 0, 0)
