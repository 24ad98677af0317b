"""One run of ptxas, which may start before its input exists.

ptxas takes over 10 ms to set itself up before it opens its input, a quarter of what an average kernel costs it.
So it starts while the passes are still at work, on a file that is a link to its standard input, and waits there.
"""

import fcntl
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO
from weakref import WeakSet

from tt_opt.codegen.memory_files import file_in_memory

# A third of its time would go to page faults. With these, glibc takes one large heap in huge pages.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"


class PtxasProcess(ExitStack):
    """`command` lacks the names of the files. Those are in memory; on the disk there is only a link to the input."""

    def __init__(self, command: Sequence[str]) -> None:
        super().__init__()
        try:
            self._start(command)
        except BaseException:  # Ctrl-C too. No `with` holds this object yet.
            self.close()
            raise

    def _start(self, command: Sequence[str]) -> None:
        self._text, self._cubin, self._log = (self.enter_context(_inheritable_file()) for _ in range(3))
        self._source = _link_to("/proc/self/fd/0")
        self.callback(self._source.unlink, missing_ok=True)
        tunables = ":".join(filter(None, [_MALLOC, os.environ.get("GLIBC_TUNABLES")]))  # The last one counts.
        with _starting:
            self._process = subprocess.Popen(
                [*command, self._source, "-o", _path_of(self._cubin)],
                env=os.environ | {"GLIBC_TUNABLES": tunables},
                stdin=subprocess.PIPE,
                bufsize=0,  # A buffer has a lock, which a child forked during a write could never take.
                stdout=self._log,
                stderr=self._log,
                pass_fds=(self._text.fileno(), self._cubin.fileno()),
            )
            _started.add(self._process)
        self.enter_context(self._process)
        self.callback(self._process.kill)

    def feed(self, ptx: str) -> None:
        """The link now leads to a file, since ptxas reads its input a second time for the line information."""
        self._text.write(text := ptx.encode())
        self._text.flush()
        _link_to(_path_of(self._text)).replace(self._source)
        assert self._process.stdin
        with self._process.stdin as pipe:
            _offer(text, pipe)

    def outcome(self) -> tuple[bytes, str]:
        """The cubin, which is empty if ptxas has failed, and what ptxas has said."""
        status = self._process.wait()
        cubin, log = (Path(_path_of(file)).read_bytes() for file in (self._cubin, self._log))
        said = log.decode(errors="replace").replace(str(self._source), "kernel.ptx")
        if status < 0:
            said += f"ptxas was ended by signal {-status}"
        return b"" if status else cubin, said


def _offer(text: bytes, pipe: IO[bytes]) -> None:
    """A ptxas that came late reads the file instead. The SIGPIPE would kill a program that does not ignore it."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        while text:
            text = text[pipe.write(text) :]
    except BrokenPipeError:
        signal.sigtimedwait([signal.SIGPIPE], 0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _inheritable_file() -> BinaryIO:
    """Its number is not that of a standard stream, even if this process has closed one."""
    with open(file_in_memory(), "wb") as file:
        return open(fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3), "wb")


def _path_of(file: BinaryIO) -> str:
    """In this process, and in a child that inherits the file."""
    return f"/proc/self/fd/{file.fileno()}"


def _link_to(target: str) -> Path:
    link = Path(tempfile.gettempdir(), f"tt-opt-{os.urandom(8).hex()}.ptx")
    link.symlink_to(target)
    return link


_started = WeakSet[subprocess.Popen[bytes]]()
_starting = threading.RLock()  # A fork waits until a new pipe is among those.


def _close_inherited_inputs() -> None:
    """If another thread forks meanwhile, the child's copy of the pipe would keep ptxas waiting."""
    for process in _started:
        if process.stdin:
            process.stdin.close()


os.register_at_fork(after_in_child=_close_inherited_inputs)
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)
