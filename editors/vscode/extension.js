// VS Code starts a language server only through an extension. This one does nothing else.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("tt-lsp").get("path");
  const documentSelector = [{ language: "triton-ir" }, { language: "mlir" }, { language: "python", scheme: "file" }];
  client = new LanguageClient("tt-lsp", { command }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
