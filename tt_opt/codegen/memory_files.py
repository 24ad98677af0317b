"""Files that exist only in memory, for tools and loaders that want a path."""

import ctypes
import os

_CLOSE_ON_EXEC = 1
_LIBC = ctypes.CDLL(None, use_errno=True)


def file_in_memory() -> int:
    """Python lacks `os.memfd_create` where it was built against an old C library, as conda-forge's is."""
    descriptor = _LIBC.memfd_create(b"tt-opt kernel", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(descriptor)
