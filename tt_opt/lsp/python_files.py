"""The answers for a Python file, in the protocol's terms. Only `explain` runs any of the file."""

import textwrap
from functools import cached_property

from lsprotocol import types

from tt_opt.lsp import explaining
from tt_opt.lsp.documents import SEVERITIES, SOURCE, Document
from tt_opt.lsp.explaining import Message
from tt_opt.lsp.kernels import Kernel, guessed_comment, kernels_in, parse_python

EXPLAIN = "tt-lsp.explain"

_LABEL_WIDTH = 100


class PythonFile:
    """One version of it. What was said about an earlier one may no longer hold, so each starts with no messages."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._messages: dict[str, list[tuple[int, Message]]] = {}  # For each kernel, with their rows.

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        tree = parse_python(self.document.text if "jit" in self.document.text else "")
        return {kernel.node.name: kernel for kernel in kernels_in(tree, self.document.lines)}

    async def explain(self, name: str) -> None:
        if kernel := self._kernels.get(name):
            flags = " ".join(kernel.flags.values())
            messages = await explaining.explain(self.document.path, self.document.text, name, flags)
            own_row = kernel.node.lineno - 1
            self._messages[name] = [(own_row if item.row is None else item.row, item) for item in messages]

    def _all_messages(self) -> list[tuple[int, Message]]:
        return [item for messages in self._messages.values() for item in messages]

    def diagnostics(self) -> list[types.Diagnostic]:
        return [
            types.Diagnostic(self.document.line_range(row), message.text, SEVERITIES[message.severity], source=SOURCE)
            for row, message in self._all_messages()
        ]

    def inlay_hints(self, within: types.Range) -> list[types.InlayHint]:
        """Editors show a diagnostic of the lowest kind as little more than a dot, so remarks also end their lines."""
        remarks: dict[int, list[str]] = {}
        for row, message in self._all_messages():
            if message.severity == "remark" and within.start.line <= row <= within.end.line:
                remarks.setdefault(row, []).append(message.text)
        return [
            types.InlayHint(
                self.document.line_range(row).end,
                textwrap.shorten("; ".join(texts), _LABEL_WIDTH, placeholder=" …"),
                padding_left=True,
            )
            for row, texts in remarks.items()
        ]

    def lenses(self) -> list[types.CodeLens]:
        kernels = (kernel for kernel in self._kernels.values() if kernel.flags)
        return [types.CodeLens(self.document.line_range(kernel.row), self._command(kernel)) for kernel in kernels]

    def actions(self, row: int) -> list[types.CodeAction | types.Command]:
        return [
            self._action(kernel)
            for kernel in self._kernels.values()
            if min([kernel.row, *kernel.flags]) <= row < (kernel.node.end_lineno or 0)
        ]

    def _action(self, kernel: Kernel) -> types.CodeAction | types.Command:
        if kernel.flags:
            return self._command(kernel)
        start = self.document.position(kernel.row, 0)
        edit = types.TextEdit(types.Range(start, start), guessed_comment(kernel, parse_python(self.document.text)))
        title = f"tt-opt: draft a signature for {kernel.node.name}"
        return types.CodeAction(title, edit=types.WorkspaceEdit({self.document.uri: [edit]}))

    def _command(self, kernel: Kernel) -> types.Command:
        title = f"tt-opt: explain {kernel.node.name} (runs this file's definitions)"
        return types.Command(title, EXPLAIN, arguments=[self.document.uri, kernel.node.name])
