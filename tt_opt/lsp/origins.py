"""Finding the Python file that a location names, which may have been written down on another machine."""

import linecache
import os
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from tt_opt.ir.locations import FileLocation, Location


def frames_here(location: Location, folders: Sequence[str]) -> Iterator[FileLocation]:
    """The frames whose files can be found, innermost first, with their paths on this machine."""
    for frame in location.frames():
        if path := _find(frame.file, folders):
            yield frame.replace(file=path)


def _find(path: str, folders: Sequence[str]) -> str | None:
    """The path itself, or else the longest end of it that one of the folders has."""
    parts = PurePosixPath(path).parts
    candidates = (os.path.join(folder, *parts[start:]) for start in range(len(parts)) for folder in folders)
    return next((os.path.abspath(candidate) for candidate in candidates if os.path.isfile(candidate)), None)


def quote(location: Location, folders: Sequence[str]) -> str:
    """Each frame, with its line of source if that can be found."""
    lines: list[str] = []
    for frame in location.frames():
        lines.append(f"{'called from' if lines else 'from'} {frame.file}:{frame.line}")
        if path := _find(frame.file, folders):
            linecache.checkcache(path)
            lines.append(f"    {linecache.getline(path, frame.line).strip()}")
    return "\n".join(lines)
