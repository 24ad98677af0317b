"""One run of ptxas, which may start before its input exists.

ptxas takes some 15 ms to set itself up before it opens its input, which is a third of what an average kernel costs it.
So it starts while LLVM is still at work, on a file that is a link to its standard input, and waits there.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

# A third of its time would go to page faults. With these, glibc takes one large heap in huge pages.
_MALLOC = f"glibc.malloc.hugetlb=1:glibc.malloc.top_pad={64 << 20}:glibc.malloc.mmap_threshold={32 << 20}"


class PtxasProcess:
    """`command` lacks the names of the files."""

    def __init__(self, command: Sequence[str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tt-opt-")
        self._source, self._cubin, self._log = (
            Path(self._folder.name, f"kernel.{end}") for end in ("ptx", "cubin", "log")
        )
        self._source.symlink_to("/dev/stdin")
        tunables = ":".join(filter(None, [_MALLOC, os.environ.get("GLIBC_TUNABLES")]))  # The last one counts.
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*command, self._source.name, "-o", self._cubin.name],
                cwd=self._folder.name,
                env=os.environ | {"GLIBC_TUNABLES": tunables},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        _started.add(self._process)

    def feed(self, ptx: str) -> None:
        """The link gives way to a real file, since ptxas reads its input a second time for the line information."""
        text, draft = ptx.encode(), self._source.with_suffix(".new")
        draft.write_bytes(text)
        draft.replace(self._source)
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:  # A ptxas that came late has read the file.
            pipe.write(text)

    def outcome(self) -> tuple[bytes | None, str]:
        """The cubin, unless ptxas has failed, and what ptxas has said."""
        has_succeeded = self._process.wait() == 0 and self._cubin.exists()
        return self._cubin.read_bytes() if has_succeeded else None, self._log.read_text(errors="replace")

    def close(self) -> None:
        with self._folder, self._process:
            self._process.kill()


_started = WeakSet[subprocess.Popen[bytes]]()


def _close_inherited_inputs() -> None:
    """If another thread forks meanwhile, the child's copy of the pipe would keep ptxas waiting."""
    for process in _started:
        if process.stdin:
            process.stdin.close()


os.register_at_fork(after_in_child=_close_inherited_inputs)
