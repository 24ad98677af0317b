"""Writing files so that a failure, or a kill, leaves either the old content or the new."""

import errno
import os
import stat
from collections.abc import Mapping
from contextlib import suppress

DRAFT_PREFIX = ".tt-"


def write_files(contents: Mapping[str, str | bytes]) -> None:
    """Write every file in full beside its place, and only then move them all in."""
    staged: dict[str, str] = {}
    streams: dict[str, bytes] = {}
    try:
        for path, content in contents.items():
            data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
            if is_stream(path):
                streams[path] = data
            else:
                target = os.path.realpath(path)
                draft = _draft_beside(target)
                staged[draft] = target
                _write_draft(draft, path, data)
        for path, data in streams.items():
            with open(path, "wb") as stream:
                stream.write(data)
        for draft, target in staged.items():
            os.replace(draft, target)
    finally:
        for draft in staged:
            with suppress(OSError):
                os.unlink(draft)


def is_stream(path: str) -> bool:
    """A device or a pipe, which cannot be replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def check_writable(path: str) -> None:
    """Fail now as `write_files` would later, for a command that takes long."""
    if os.path.isdir(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not is_stream(path):
        draft = _draft_beside(os.path.realpath(path))
        _write_draft(draft, path, b"")
        os.unlink(draft)


def _draft_beside(target: str) -> str:
    return os.path.join(os.path.dirname(target), f"{DRAFT_PREFIX}{os.urandom(8).hex()}.tmp")


def _write_draft(draft: str, path: str, data: bytes) -> None:
    try:
        with open(draft, "xb") as file:
            file.write(data)
        if os.path.exists(path):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
