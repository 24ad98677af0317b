"""One run of ptxas, which may start before its input exists.

ptxas takes over 10 ms to set itself up before it opens its input, a quarter of what an average kernel costs it.
So it starts while the passes are still at work, on a file that is a link to its standard input, and waits there.
"""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

# A third of its time would go to page faults. With these, glibc takes one large heap in huge pages.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"


class PtxasProcess(ExitStack):
    """`command` lacks the names of the files. Those are in memory; on the disk there is only a link to the input."""

    def __init__(self, command: Sequence[str]) -> None:
        super().__init__()
        self._text, self._cubin, self._log = (self.enter_context(_file_in_memory()) for _ in range(3))
        self._source = _link_to("/proc/self/fd/0")
        self.callback(self._source.unlink, missing_ok=True)
        tunables = ":".join(filter(None, [_MALLOC, os.environ.get("GLIBC_TUNABLES")]))  # The last one counts.
        self._process = subprocess.Popen(
            [*command, self._source, "-o", _path_of(self._cubin)],
            env=os.environ | {"GLIBC_TUNABLES": tunables},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            pass_fds=(self._text.fileno(), self._cubin.fileno()),
        )
        self.enter_context(self._process)
        self.callback(self._process.kill)
        _started.add(self._process)

    def feed(self, ptx: str) -> None:
        """The link now leads to a file, since ptxas reads its input a second time for the line information."""
        self._text.write(text := ptx.encode())
        self._text.flush()
        _link_to(_path_of(self._text)).replace(self._source)
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # A ptxas that came late has read the file.
            pipe.write(text)

    def outcome(self) -> tuple[bytes, str]:
        """The cubin, which is empty if ptxas has failed, and what ptxas has said."""
        has_failed = self._process.wait()
        cubin, log = (Path(_path_of(file)).read_bytes() for file in (self._cubin, self._log))
        return b"" if has_failed else cubin, log.decode(errors="replace").replace(str(self._source), "kernel.ptx")


def _file_in_memory() -> BinaryIO:
    """Its number is not that of a standard stream, even if this process has closed one."""
    with open(os.memfd_create("ptxas"), "wb") as file:
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "wb")


def _path_of(file: BinaryIO) -> str:
    """In this process, and in a child that inherits the file."""
    return f"/proc/self/fd/{file.fileno()}"


def _link_to(target: str) -> Path:
    link = Path(tempfile.gettempdir(), f"tt-opt-{os.urandom(8).hex()}.ptx")
    link.symlink_to(target)
    return link


_started = WeakSet[subprocess.Popen[bytes]]()


def _close_inherited_inputs() -> None:
    """If another thread forks meanwhile, the child's copy of the pipe would keep ptxas waiting."""
    for process in _started:
        if process.stdin:
            process.stdin.close()


os.register_at_fork(after_in_child=_close_inherited_inputs)
