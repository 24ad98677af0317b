"""One run of ptxas, which may start before its input exists.

ptxas takes over 10 ms to set itself up before it opens its input, a quarter of what an average kernel costs it.
So it starts while the passes are still at work, on a file that is a link to its standard input, and waits there.
Once it has written the cubin and its report, it takes another 2 ms to end. Only a thread waits for that.
"""

import fcntl
import os
import re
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
from tt_opt.codegen.nvidia.cubins import is_whole

# A third of its time would go to page faults. With these, glibc takes one large heap in huge pages.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"
_CHUNK_BYTES = 1 << 16
_ENTRY = re.compile(r"\.entry\s")
_REGISTERS = re.compile(rb"Used \d+ registers")
_FAILURE = re.compile(rb"(?:error|fatal) +:")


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
        self._text, self._cubin = (self.enter_context(_inheritable_file()) for _ in range(2))
        self._log, self._entries, self._has_reported = b"", -1, threading.Event()
        self._listener = threading.Thread(target=self._listen, name="ptxas", daemon=True)
        self._source = _link_to("/proc/self/fd/0")
        self.callback(self._source.unlink, missing_ok=True)
        tunables = ":".join(filter(None, [_MALLOC, os.environ.get("GLIBC_TUNABLES")]))  # The last one counts.
        with _starting:
            self._process = subprocess.Popen(
                [*command, self._source, "-o", _path_of(self._cubin)],
                env=os.environ | {"GLIBC_TUNABLES": tunables},
                stdin=subprocess.PIPE,
                bufsize=0,  # A buffer has a lock, which a child forked during a write could never take.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=(self._text.fileno(), self._cubin.fileno()),
            )
            _started.add(self._process)
        self.callback(self._stop)
        self._listener.start()

    def _listen(self) -> None:
        """The report is complete with the registers of the last entry point, or else when ptxas has ended."""
        assert self._process.stdout
        with self._process.stdout as pipe:
            while more := pipe.read(_CHUNK_BYTES):
                self._log += more
                if b" registers" in more and len(_REGISTERS.findall(self._log)) == self._entries:
                    self._has_reported.set()
        self._process.wait()
        self._has_reported.set()

    def _stop(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        if not self._has_reported.is_set():
            self._process.kill()
            self._process.wait()

    def feed(self, ptx: str) -> None:
        """The link now leads to a file, since ptxas reads its input a second time for the line information."""
        self._entries = len(_ENTRY.findall(ptx))
        self._text.write(text := ptx.encode())
        self._text.flush()
        _link_to(_path_of(self._text)).replace(self._source)
        assert self._process.stdin
        with self._process.stdin as pipe:
            _offer(text, pipe)

    def outcome(self) -> tuple[bytes, str]:
        """The cubin, which is empty if ptxas has failed, and what ptxas has said."""
        self._has_reported.wait()
        if _FAILURE.search(self._log) or not is_whole(_content_of(self._cubin)):
            self._listener.join()
        status, cubin = self._process.returncode or 0, _content_of(self._cubin)
        said = self._log.decode(errors="replace").replace(str(self._source), "kernel.ptx")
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


def _content_of(file: BinaryIO) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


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
