"""`tt-lit`: run and write lit tests."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import click

from tt_opt.cli import terminal
from tt_opt.cli.command import FILE, INPUT_AT_FAULT, Command, version_option, write_outputs
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Source

_SITE_CONFIGURATION = "from tt_opt.tools.lit.suite import configure\nconfigure(config, {!r}, {!r})\n"


@click.group("tt-lit", context_settings={"help_option_names": ["-h", "--help"]})
@version_option
def main() -> None:
    """Run and write lit tests, in any folder.

    \b
    Examples:
      tt-lit run tests/
      tt-lit update tests/hoist.mlir
    """


@main.command(cls=Command)
@click.argument("paths", nargs=-1, type=click.Path(exists=True))
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Tests to run at once (default: all cores).")
@click.option("--filter", "pattern", metavar="REGEX", help="Only tests whose path matches.")
@click.option("-v", "-a", "--verbose", is_flag=True, help="Also show the commands of tests that pass.")
def run(paths: Sequence[str], jobs: int | None, pattern: str | None, verbose: bool) -> None:
    """Run the files under PATHS (default: this folder) that have RUN lines.

    \b
    Examples:
      tt-lit run
      tt-lit run tests/hoist.mlir -v
    """
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise click.UsageError(f"--filter is no regular expression: {error}") from None
    paths = [os.path.abspath(path) for path in paths or ["."]]
    root = os.path.commonpath([path if os.path.isdir(path) else os.path.dirname(path) for path in paths])
    flags = ["-a" if verbose else "-v", *([f"-j{jobs}"] if jobs else []), *([f"--filter={pattern}"] if pattern else [])]
    with tempfile.TemporaryDirectory(prefix="tt-lit-") as folder:
        with open(os.path.join(folder, "lit.site.cfg.py"), "w", encoding="utf-8") as file:
            file.write(_SITE_CONFIGURATION.format(root, folder))
        tests = [os.path.normpath(os.path.join(folder, os.path.relpath(path, root))) for path in paths]
        status = subprocess.call([sys.executable, "-c", "from lit.main import main; main()", *flags, *tests])
    sys.exit(status and INPUT_AT_FAULT)


@main.command(cls=Command)
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--check", is_flag=True, help="Change nothing, but fail if a file is out of date.")
def update(files: Sequence[str], check: bool) -> None:
    """Write or refresh the CHECK lines of FILES from their RUN lines. Other comments stay.

    \b
    Examples:
      tt-lit update tests/hoist.mlir
      tt-lit update --check tests/*.mlir
    """
    from tt_opt.syntax import read_source
    from tt_opt.tools.lit.update import updated_text

    if "-" in files:
        raise click.UsageError("a test's RUN lines name its file, so it cannot come from standard input")
    failed = False
    for path in files:
        try:
            source = read_source(path)
            text = updated_text(Source(path, source.text))
            if text != source.text and check:
                raise CompileError(f"{path} is out of date")
            if text != source.text:
                write_outputs({path: text})
                terminal.show(f"updated {path}")
        except CompileError as error:
            terminal.show(error)
            failed = True
    sys.exit(INPUT_AT_FAULT if failed else 0)
