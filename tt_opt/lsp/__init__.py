"""`tt-lsp`, the language server. `server` speaks the protocol, `ir_files` and `python_files` know the answers."""
