"""Compiled kernels on disk.

An entry is one file, moved into place whole, that starts with a digest of its key and content. So processes need no
lock, and a damaged entry is merely a miss. Entries hold code that we run: a folder that others can write is not used.
Besides the user's own folder there may be shipped ones, which are only read.
"""

import hashlib
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from glob import escape, glob
from typing import NamedTuple

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.compiler.files import DRAFT_PREFIX, write_files

DEFAULT_SIZE_MB = 512
_SUFFIX = ".ttc"
_DIGEST_BYTES = 32
_ABANDONED_AFTER_SECONDS = 3600
_TRIMS_PER_FILL = 64  # Trimming reads the whole folder, so it waits until this share of the limit is new.
_untrimmed_bytes: dict[str, int] = {}  # By folder.


class StoredWarning(NamedTuple):
    message: str
    place: tuple[str, int, int] | None  # File, line and column.


class Entry(NamedTuple):
    artifacts: Artifacts
    warnings: list[StoredWarning]  # Repeated on every use.


def key_of(*parts: object) -> str:
    """A name for what this installation makes of `parts`."""
    return hashlib.sha256(json.dumps([_installation(), *parts], default=sorted).encode()).hexdigest()


def file_digest(path: str) -> str | None:
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def is_on() -> bool:
    return bool(_root() or os.environ.get("TT_CACHE_READ_ONLY"))


def load(key: str) -> Entry | None:
    if (folder := _folder()) and (entry := _read(path := os.path.join(folder, key + _SUFFIX), key, is_shipped=False)):
        with suppress(OSError):
            os.utime(path)  # The entries that were used longest ago go first.
        return entry
    roots = filter(None, os.environ.get("TT_CACHE_READ_ONLY", "").split(os.pathsep))
    paths = (os.path.join(folder, key + _SUFFIX) for root in roots for folder in _shipped_folders(root))
    return next(filter(None, (_read(path, key, is_shipped=True) for path in paths)), None)


def _read(path: str, key: str, is_shipped: bool) -> Entry | None:
    """Others can reach the files of a shipped folder, so there the file that was opened is checked too."""
    try:
        with open(path, "rb") as file:
            if is_shipped and not _is_trusted(os.fstat(file.fileno())):
                _warn_once(f"cache entries in {os.path.dirname(path)} are not used: others can write to them")
                return None
            digest, content = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    if digest != _digest(key, content):
        return None
    head, _, binaries = content.partition(b"\n")
    asm, metadata, warnings = json.loads(head)
    asm = {name: binaries[slice(*item)] if isinstance(item, list) else item for name, item in asm.items()}
    return Entry(Artifacts(asm, metadata), [StoredWarning(*warning) for warning in warnings])


def store(key: str, entry: Entry) -> None:
    """A cache that cannot be written only makes the next compilation slower."""
    if (folder := _folder()) is None:
        return
    asm, binaries = dict(entry.artifacts.asm), b""
    for name, item in asm.items():
        if isinstance(item, bytes):
            asm[name] = [len(binaries), len(binaries) + len(item)]
            binaries += item
    content = json.dumps([asm, entry.artifacts.metadata, entry.warnings]).encode() + b"\n" + binaries
    with suppress(OSError):
        write_files({os.path.join(folder, key + _SUFFIX): _digest(key, content) + content})
        _untrimmed_bytes[folder] = _untrimmed_bytes.get(folder, _limit()) + len(content)
        if _untrimmed_bytes[folder] * _TRIMS_PER_FILL >= _limit():
            _untrimmed_bytes[folder] = 0
            _trim(folder)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _root() -> str:
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tt-opt")
    return os.environ.get("TT_CACHE_DIR", usual)


def _folder() -> str | None:
    if not (root := _root()):
        return None
    folder = os.path.join(root, f"kernels-{os.getuid()}")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
    except OSError:
        return None
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022
    return folder if is_private else None


def _shipped_folders(root: str) -> Iterator[str]:
    """`root` was the TT_CACHE_DIR of whoever filled it."""
    if not (folders := sorted(glob(os.path.join(escape(root), "kernels-*")))):
        _warn_once(f"TT_CACHE_READ_ONLY names {root}, which holds no cache")
    for folder in folders:
        if not os.access(folder, os.X_OK):
            _warn_once(f"the cache {folder} cannot be read; run `chmod -R a+rX` on it")
        elif _is_trusted(os.lstat(folder)):
            yield folder
        else:
            _warn_once(f"the cache {folder} is not used: it must be yours or root's, and no one else may write to it")


def _is_trusted(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.getuid()) and not status.st_mode & 0o022


@cache
def _warn_once(message: str) -> None:
    """Not as a diagnostic: those are dropped while a tuner tries its candidates."""
    print(f"warning: {message}", file=sys.stderr)


def _limit() -> int:
    size = os.environ.get("TT_CACHE_SIZE_MB", "")
    return (int(size) if size.isdecimal() else DEFAULT_SIZE_MB) << 20


def _trim(folder: str) -> None:
    room, entries = _limit(), []
    for file in os.scandir(folder):
        with suppress(OSError):  # Another process may be trimming too.
            status = file.stat()
            if file.name.endswith(_SUFFIX):
                entries.append((status.st_mtime_ns, status.st_size, file.path))
            elif file.name.startswith(DRAFT_PREFIX) and time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                os.unlink(file.path)
    for _, size_bytes, path in sorted(entries, reverse=True):
        room -= size_bytes
        if room < 0:
            with suppress(OSError):
                os.unlink(path)


@cache
def _installation() -> str:
    """Our own files and LLVM's release, so that neither an edit nor an upgrade meets stale code."""
    import llvmlite

    digest, package = hashlib.sha256(llvmlite.__version__.encode()), os.path.dirname(os.path.dirname(__file__))
    for path in sorted(_source_files(package)):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            digest.update(os.fsencode(path.removeprefix(package)) + b"\0" + file.read())
    return digest.hexdigest()


def _source_files(folder: str) -> Iterator[str]:
    for file in os.scandir(folder):
        if not file.is_dir():
            yield file.path
        elif file.name != "__pycache__":
            yield from _source_files(file.path)
