"""`tt-lsp`: the language server."""

import click

from tt_opt.cli.command import Command, version_option


@click.command("tt-lsp", cls=Command)
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing; some editors pass it.")
@version_option
def main() -> None:
    """Serve an editor on standard input and output: errors, definitions, uses, layouts and facts in IR and in Triton's
    logs, and the remarks of --explain in Python files.

    \b
    Examples:
      vim.lsp.config('tt_lsp', { cmd = { 'tt-lsp' }, filetypes = { 'mlir', 'python' } })
      vim.lsp.enable('tt_lsp')
    """
    from tt_opt.lsp.server import server

    server.start_io()
