"""Launching a CPU library from Python."""

import ctypes
import hashlib
import os
import signal
import struct
import tempfile
import threading
from collections.abc import Sequence
from functools import cache

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.cpu.statuses import IN_HANDLER, INTERRUPT_HOOK, INTERRUPTED, MEANINGS, OK, OPENMP_HOOK, POOL_POINTER
from tt_opt.codegen.memory_files import file_in_memory
from tt_opt.runtime.arguments import Dim3, Direct, LaunchError, Signature
from tt_opt.runtime.cpu_direct import direct_launch

_LAUNCHES_BEFORE_DIRECT = 3  # It takes as long to generate as a hundred launches.
_OPENMP_FUNCTIONS = ("GOMP_parallel", "omp_get_thread_num", "omp_get_max_threads")
_pool_owner: list[ctypes.CDLL] = []  # The first library. All share its pool.
_raised: list[BaseException] = []  # By the handler of SIGINT, during the main thread's launch.
_MEANINGS = MEANINGS | {IN_HANDLER: "a signal handler cannot launch a kernel while the one that it interrupted runs"}


@ctypes.CFUNCTYPE(ctypes.c_int)
def _deliver_interrupt() -> int:
    """The pool calls this on the main thread, with the program's own handler back in place. See interrupts.ll."""
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException as error:  # It cannot pass through C, so the launcher raises it again.
        _raised.append(error)
        return INTERRUPTED
    return OK


class Launcher:
    def __init__(self, artifacts: Artifacts) -> None:
        metadata = artifacts.metadata
        if len(kernels := metadata.get("kernels", ())) > 1:
            raise LaunchError(f"choose a kernel with --kernel: {', '.join(kernels)}")
        self.direct: Direct = lambda *_: False
        self._slow_launches = 0
        self.signature = Signature(metadata, "cpu")
        codes = [f"{p.code}{8 - struct.calcsize(p.code)}x" for p in self.signature.parameters]
        self._pack = struct.Struct(f"<3Q{''.join(codes)}").pack
        self.entry = load_library(artifacts.asm["so"], metadata["arch"])[f"tt_opt_launch_{metadata['name']}"]

    def __call__(self, grid: Dim3, args: Sequence[object]) -> None:
        if self.direct(grid[0], grid[1], grid[2], 0, args):
            return
        self.check(self.entry(self._pack(*grid, *self.signature.convert(args))))
        self._slow_launches += 1
        if self._slow_launches == _LAUNCHES_BEFORE_DIRECT:
            self.direct = direct_launch(self.signature, args, self._pack, self.entry, self.check)

    def check(self, status: int) -> None:
        if not status:
            return
        if _raised and threading.current_thread() is threading.main_thread():
            raise _raised.pop()
        raise LaunchError(f"{self.signature.name}: {_MEANINGS[status]}")


@cache  # A library is never unloaded: another one may be using its pool.
def load_library(code: bytes, arch: str) -> ctypes.CDLL:
    try:
        library = open_library(code)
    except OSError as error:
        raise LaunchError(f"the code for {arch} cannot be loaded on this machine: {error}") from None
    if not hasattr(library, POOL_POINTER):  # It is for a GPU, or from a release with another pool, which it keeps.
        return library
    if not _pool_owner:
        _pool_owner.append(library)
        hook = (ctypes.c_void_p * 2).in_dll(library, INTERRUPT_HOOK)
        hook[:] = [ctypes.cast(_deliver_interrupt, ctypes.c_void_p), threading.main_thread().ident]
    ctypes.c_void_p.in_dll(library, POOL_POINTER).value = ctypes.c_void_p.in_dll(_pool_owner[0], POOL_POINTER).value
    return library


def run_on_openmp_of(host: ctypes.CDLL) -> None:
    """Once a library is loaded: from now on, launches use the threads of the OpenMP runtime that `host` links to."""
    if hasattr(_pool_owner[0], OPENMP_HOOK):  # A stored library may be from before there was one.
        hook = (ctypes.c_void_p * len(_OPENMP_FUNCTIONS)).in_dll(_pool_owner[0], OPENMP_HOOK)
        hook[:] = [ctypes.cast(host[name], ctypes.c_void_p) for name in _OPENMP_FUNCTIONS]
        # In the child of a fork, libgomp would wait for ever for the parent's team.
        os.register_at_fork(after_in_child=lambda: ctypes.memset(hook, 0, ctypes.sizeof(hook)))


def open_library(code: bytes) -> ctypes.CDLL:
    """From memory; or, with TT_KEEP_LIBRARIES set, from a file in that folder, where perf and gdb can read it."""
    digest = hashlib.sha256(code).hexdigest()[:16]
    if folder := os.environ.get("TT_KEEP_LIBRARIES"):
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(os.path.abspath(folder), f"kernel-{digest}.so")
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
            draft.write(code)
        os.replace(draft.name, path)
        return ctypes.CDLL(path)
    with open(file_in_memory(), "wb") as file:
        file.write(code)
        file.flush()
        # The loader knows a library by its path, and descriptors are reused. So the path spells the digest.
        detour = f"{int(digest, 16):064b}".replace("0", "/").replace("1", "./")
        return ctypes.CDLL(f"/proc/self/fd/{detour}{file.fileno()}")
