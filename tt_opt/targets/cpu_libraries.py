"""Finding the optional libraries that generated code can call."""

import ctypes
import os
import sys
from functools import cache
from typing import NamedTuple

from tt_opt.targets.cpu import CpuTarget, cpu_named


class Library(NamedTuple):
    title: str
    files: tuple[str, ...]
    installation: str


LIBRARIES = {
    "onednn": Library(
        "oneDNN",
        ("libdnnl.so.3", "libdnnl.so.2"),
        "`pip install onednn-cpu-gomp` or `apt install libdnnl2`",
    ),
    "xsmm": Library("LIBXSMM 1.x", ("libxsmm.so.1", "libxsmm.so"), "`conda install -c conda-forge libxsmm=1.17`"),
    "sleef": Library("SLEEF", ("libsleef.so.3",), "`apt install libsleef3` or `conda install -c conda-forge sleef`"),
    "libmvec": Library("libmvec", ("libmvec.so.1",), "glibc 2.22 or later, on x86-64"),
    "libm": Library("libm", ("libm.so.6",), "glibc"),
}


def candidates(name: str) -> list[str]:
    folders = [*os.environ.get("TT_LIBRARY_PATH", "").split(":"), os.path.join(sys.prefix, "lib")]
    files = LIBRARIES[name].files
    paths = [os.path.join(os.path.abspath(folder), file) for folder in folders if folder for file in files]
    return [*filter(os.path.exists, paths), *files]


@cache
def _load(path: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(path, os.RTLD_LAZY)
    except OSError:
        return None


def locate(name: str) -> str | None:
    """The library's path; or just its file name, if the dynamic loader finds it unaided."""
    return next((path for path in candidates(name) if _load(path)), None)


def exports(name: str, symbol: str) -> bool:
    path = locate(name)
    return path is not None and hasattr(_load(path), symbol)


def is_for_this_machine(target: CpuTarget) -> bool:
    host = cpu_named("native")
    return host is not None and host.triple == target.triple


def complaint(name: str, target: CpuTarget) -> str | None:
    """What to say if the library is missing. Code for another kind of machine will look for it there."""
    if not is_for_this_machine(target) or locate(name):
        return None
    library = LIBRARIES[name]
    return (
        f"{library.title} ({library.files[0]}) is not installed; get it with {library.installation}, "
        "or name its folder in TT_LIBRARY_PATH"
    )
