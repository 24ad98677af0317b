"""An editor for tests and benchmarks: pygls's client, talking to a `tt-lsp` process over its standard streams."""

import asyncio
import sys
from collections import defaultdict

from lsprotocol import types
from pygls.lsp.client import LanguageClient

MARKDOWN = types.ClientCapabilities(
    text_document=types.TextDocumentClientCapabilities(
        hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown])
    )
)
TIMEOUT = 120


class Editor:
    def __init__(self, capabilities=MARKDOWN):
        self.loop, self.client = asyncio.new_event_loop(), LanguageClient("editor", "1")
        self.published, self.complaints = defaultdict(asyncio.Queue), []

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def publish(params):
            self.published[params.uri].put_nowait(list(params.diagnostics))

        @self.client.feature(types.WINDOW_SHOW_MESSAGE)
        def complain(params):
            self.complaints.append(params.message)

        self.wait(self.client.start_io(sys.executable, "-c", "from tt_opt.cli.lsp import main; main()", "--stdio"))
        self.ask(types.INITIALIZE, types.InitializeParams(capabilities))
        self.client.initialized(types.InitializedParams())

    def wait(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, TIMEOUT))

    def ask(self, method, params):
        async def exchange():
            return await self.client.protocol.send_request_async(method, params)

        return self.wait(exchange())

    def open(self, path, text):
        return OpenFile(self, path.as_uri(), text)

    def quit(self):
        self.ask(types.SHUTDOWN, None)
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()


class OpenFile:
    def __init__(self, editor, uri, text):
        self.editor, self.client, self.uri, self.text, self.version = editor, editor.client, uri, text, 1
        self.id = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "", 1, text)))

    def change(self, text):
        self.text, self.version = text, self.version + 1
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        name = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, changes))

    def save(self):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.id))

    def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    def diagnostics(self):
        """The next that the server sends."""
        return self.editor.wait(self.editor.published[self.uri].get())

    def place(self, marked):
        """Where the `|` stands in a piece of the text, counted in UTF-16."""
        before = self.text[: self.text.index(marked.replace("|", "")) + marked.index("|")]
        return types.Position(before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2)

    def hover(self, marked):
        answer = self.editor.ask(types.TEXT_DOCUMENT_HOVER, types.HoverParams(self.id, self.place(marked)))
        return answer.contents.value if answer else ""

    def definition(self, marked):
        return self._places(types.TEXT_DOCUMENT_DEFINITION, types.DefinitionParams(self.id, self.place(marked)))

    def declaration(self, marked):
        return self._places(types.TEXT_DOCUMENT_DECLARATION, types.DeclarationParams(self.id, self.place(marked)))

    def uses(self, marked):
        params = types.ReferenceParams(types.ReferenceContext(False), self.id, self.place(marked))
        return self._places(types.TEXT_DOCUMENT_REFERENCES, params)

    def _places(self, method, params):
        """A position in this file, or the address and the line from 1 of another."""
        found = self.editor.ask(method, params)
        return [at.range.start if at.uri == self.uri else (at.uri, at.range.start.line + 1) for at in found]

    def outline(self):
        return self.editor.ask(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, types.DocumentSymbolParams(self.id))

    def actions(self, marked):
        place = self.place(marked)
        params = types.CodeActionParams(self.id, types.Range(place, place), types.CodeActionContext([]))
        return self.editor.ask(types.TEXT_DOCUMENT_CODE_ACTION, params)

    def lenses(self):
        return self.editor.ask(types.TEXT_DOCUMENT_CODE_LENS, types.CodeLensParams(self.id))

    def inlay_hints(self):
        whole = types.Range(types.Position(0, 0), types.Position(self.text.count("\n"), 0))
        return self.editor.ask(types.TEXT_DOCUMENT_INLAY_HINT, types.InlayHintParams(self.id, whole))

    def run(self, command):
        self.editor.ask(types.WORKSPACE_EXECUTE_COMMAND, types.ExecuteCommandParams(command.command, command.arguments))
