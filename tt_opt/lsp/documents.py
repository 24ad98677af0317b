"""An open file, and its positions: we count characters after a byte-order mark, and an editor may count otherwise."""

from lsprotocol import types
from pygls.workspace import PositionCodec

from tt_opt.syntax.files import normalise

SOURCE = "tt-opt"  # What an editor shows beside each of our diagnostics.
SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
    "remark": types.DiagnosticSeverity.Hint,
}


class Document:
    """One version of a file. Rows and columns count from 0."""

    def __init__(self, uri: str, path: str, text: str, codec: PositionCodec) -> None:
        self.uri, self.path, self.text, self._codec = uri, path, normalise(text), codec
        self.lines = self.text.split("\n")  # Not `splitlines`: to an editor, a form feed ends no line.
        self._mark = "\ufeff" if text.startswith("\ufeff") else ""

    def column_at(self, position: types.Position) -> int:
        mark = self._mark if position.line == 0 else ""
        line = mark + self.line(position.line) + "\n"
        column = self._codec.position_from_client_units([line], types.Position(0, position.character)).character
        return max(column - len(mark), 0)

    def position(self, row: int, column: int) -> types.Position:
        mark = self._mark if row == 0 else ""
        return types.Position(row, self._codec.client_num_units(mark + self.line(row)[:column]))

    def line(self, row: int) -> str:
        return self.lines[row] if row < len(self.lines) else ""

    def line_range(self, row: int) -> types.Range:
        """Without the indentation."""
        line = self.line(row)
        return types.Range(self.position(row, len(line) - len(line.lstrip())), self.position(row, len(line)))
