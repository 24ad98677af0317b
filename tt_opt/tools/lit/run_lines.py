"""Reading the RUN lines of a lit test, and running them outside `lit`."""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

from tt_opt.ir.locations import Position, Source

_RUN = re.compile(r"(?m)^[ \t]*(?P<comment>//|;+|#+)?[ \t]*RUN:(?P<command>.*)$")
_FILECHECK = re.compile(r"\|\s*(?:FileCheck|filecheck)\b(?P<arguments>[^|]*)$")
_NOT = 'not() { if [ "$1" = --crash ]; then shift; fi; ! "$@"; }'


class RunLine(NamedTuple):
    command: str  # Without the FileCheck at its end.
    prefixes: tuple[str, ...]  # Empty if the output does not go to a FileCheck of this file.
    comment: str
    position: Position


def run_lines(source: Source) -> Iterator[RunLine]:
    pending = ""
    for match in _RUN.finditer(source.text):
        command = pending + match["command"].strip()
        pending = f"{command[:-1]} " if command.endswith("\\") else ""
        if not pending:
            check = _FILECHECK.search(command)
            named = re.findall(r"-check-prefix(?:es)?[= ]\s*['\"]?([\w,-]+)", check["arguments"]) if check else []
            prefixes = tuple(",".join(named or ["CHECK"]).split(",")) if check else ()
            command = command[: check.start()] if check else command
            yield RunLine(command.strip(), prefixes, match["comment"] or "", Position(source, match.start("command")))


def search_path() -> str:
    """A PATH on which the commands are those of this installation."""
    import sysconfig

    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


def helper_commands() -> dict[str, str]:
    """Stand-ins for those of LLVM's tools that are not installed."""
    from shutil import which

    modules = {"FileCheck": "filecheck", "split-file": "tt_opt.tools.lit.split_file"}
    return {rf"(?<![\w./-]){name}(?![\w./-])": f"%python -m {to}" for name, to in modules.items() if not which(name)}


def shell_script(command: str, path: str, temporary: str, folder: str | None = None) -> str:
    """`command` as `sh` can run it. `folder` is the test's own, if `path` is that of a copy."""
    folder = folder or os.path.dirname(os.path.abspath(path))
    meanings = {"%s": os.path.abspath(path), "%t": temporary, "%S": folder, "%p": folder, "%python": sys.executable}
    for pattern, replacement in helper_commands().items():
        command = re.sub(pattern, replacement, command)
    command = re.sub(r"%(python|[stSp%])", lambda word: shlex.quote(meanings.get(word[0], "%")), command)
    return f"{_NOT}; {command}"


def run_shell(script: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    """A script that takes too long is ended with all that it started, and counts as killed."""
    with subprocess.Popen(
        script,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "PATH": search_path()},
        process_group=0,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as interruption:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(interruption, KeyboardInterrupt):
                raise
            output, errors = "", f"it did not end within {timeout:g} s"
    return subprocess.CompletedProcess(script, process.returncode, output, errors)
