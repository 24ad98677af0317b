"""The protocol: which request goes to which kind of file, and when diagnostics are sent."""

import asyncio
import os
import re
from collections.abc import Coroutine, Sequence

from lsprotocol import types
from pygls.capabilities import get_capability
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from tt_opt import __version__
from tt_opt.compiler.inputs import names_python
from tt_opt.ir.limits import MAX_FILE_BYTES
from tt_opt.lsp.documents import SOURCE, Document
from tt_opt.lsp.ir_files import IrFile
from tt_opt.lsp.python_files import EXPLAIN, PythonFile

_PAUSE_SECONDS = 0.1  # Of typing, before a file is checked.
_TURN_SECONDS = 0.001  # Between sections, for the thread that reads requests.


class Server(LanguageServer):
    def __init__(self) -> None:
        # pygls places partial changes by `splitlines`, which finds more lines than an editor does.
        super().__init__("tt-lsp", __version__, types.TextDocumentSyncKind.Full)
        self.ir_files: dict[str, IrFile] = {}
        self.python_files: dict[str, PythonFile] = {}
        self.explained: dict[str, dict[str, None]] = {}  # For each file, the kernels that the user has asked about.
        self._work: dict[str, asyncio.Task[None]] = {}

    def read(self, uri: str, pause: float) -> None:
        opened = self.workspace.get_text_document(uri)
        if len(opened.source) > MAX_FILE_BYTES:
            self.forget(uri)
            start, message = types.Position(0, 0), f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB"
            self.publish(uri, [types.Diagnostic(types.Range(start, start), message, source=SOURCE)])
            return
        document = Document(uri, opened.path, opened.source, opened.position_codec)
        if opened.language_id == "python" or names_python(opened.path):
            self.python_files[uri] = PythonFile(document)
            self.stop_work(uri)
            if uri in self.explained:
                self.show_python(uri)
            return
        roots = (to_fs_path(folder) for folder in [*self.workspace.folders, self.workspace.root_uri] if folder)
        folders = [*filter(None, roots), os.getcwd()]
        file = self.ir_files[uri] = IrFile(document, folders, self.ir_files.get(uri))
        self.start_work(uri, self._check(file, pause))

    def forget(self, uri: str) -> None:
        self.stop_work(uri)
        for files in (self.ir_files, self.python_files, self.explained):
            files.pop(uri, None)

    def start_work(self, uri: str, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """What was being done for the file is out of date."""
        self.stop_work(uri)
        task = self._work[uri] = asyncio.create_task(work)
        task.add_done_callback(self._report_failure)
        return task

    def stop_work(self, uri: str) -> None:
        if task := self._work.pop(uri, None):
            task.cancel()

    def _report_failure(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (failure := task.exception()):
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, f"tt-lsp failed: {failure!r}"))

    async def _check(self, file: IrFile, pause: float) -> None:
        await asyncio.sleep(pause)
        found = []
        for diagnostics in file.diagnostics():
            found += diagnostics
            await asyncio.sleep(_TURN_SECONDS)
        self.publish(file.document.uri, found)

    async def explain(self, uri: str) -> None:
        for kernel in list(self.explained[uri]):
            await self.python_files[uri].explain(kernel)
            self.show_python(uri)

    def show_python(self, uri: str) -> None:
        self.publish(uri, self.python_files[uri].diagnostics())
        if get_capability(self.client_capabilities, "workspace.inlay_hint.refresh_support"):
            self.workspace_inlay_hint_refresh(None)

    def publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        version = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(params: types.DidOpenTextDocumentParams) -> None:
    server.read(params.text_document.uri, pause=0)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(params: types.DidChangeTextDocumentParams) -> None:
    server.read(params.text_document.uri, _PAUSE_SECONDS)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(params: types.DidSaveTextDocumentParams) -> None:
    if (uri := params.text_document.uri) in server.explained:
        server.start_work(uri, server.explain(uri))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(params: types.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)
    server.publish(params.text_document.uri, [])


@server.command(EXPLAIN)
async def explain(uri: str, kernel: str) -> None:
    """The user's consent to run the file's definitions, now and at each save, until the file is closed."""
    if uri in server.python_files:
        server.explained[uri] = {kernel: None, **server.explained.get(uri, {})}
        await asyncio.wait([server.start_work(uri, server.explain(uri))])


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    file = server.ir_files.get(params.text_document.uri)
    paragraphs = file.hover(params.position) if file else []
    if not paragraphs:
        return None
    formats = get_capability(server.client_capabilities, "text_document.hover.content_format") or ()
    if types.MarkupKind.Markdown in formats:
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, _as_code_blocks(paragraphs)))
    return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, "\n\n".join(paragraphs)))


def _as_code_blocks(paragraphs: Sequence[str]) -> str:
    """They quote the user's files. Nothing inside a fence is markup, and only as long a fence can end it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(paragraphs)))])
    return "\n".join(f"{fence}text\n{paragraph}\n{fence}" for paragraph in paragraphs)


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(params: types.DefinitionParams) -> list[types.Location]:
    file = server.ir_files.get(params.text_document.uri)
    return file.definition(params.position) if file else []


@server.feature(types.TEXT_DOCUMENT_DECLARATION)
def declaration(params: types.DeclarationParams) -> list[types.Location]:
    file = server.ir_files.get(params.text_document.uri)
    return file.python_lines(params.position) if file else []


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(params: types.ReferenceParams) -> list[types.Location]:
    file = server.ir_files.get(params.text_document.uri)
    return file.mentions(params.position, with_definition=params.context.include_declaration) if file else []


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    file = server.ir_files.get(params.text_document.uri)
    return file.outline() if file else []


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
def inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
    file = server.python_files.get(params.text_document.uri)
    return file.inlay_hints(params.range) if file else []


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
def lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
    file = server.python_files.get(params.text_document.uri)
    return file.lenses() if file else []


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
def actions(params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
    """Ours are of no standard kind, so an editor that runs certain kinds by itself, as on saving, gets none."""
    file = server.python_files.get(params.text_document.uri)
    return file.actions(params.range.start.line) if file and not params.context.only else []
