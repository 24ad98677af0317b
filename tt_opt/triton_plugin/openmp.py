"""A program that has PyTorch runs our kernels on PyTorch's threads. openmp.ll says why."""

import ctypes
import os
import sys
from functools import cache

_PROCESS = os.getpid()


def share_threads() -> None:
    """Not in the child of a fork, where the parent's threads are gone."""
    torch = sys.modules.get("torch")
    if torch and os.getpid() == _PROCESS and torch.backends.openmp.is_available():
        _run_on(torch._C.__file__)


@cache
def _run_on(path: str) -> None:
    from tt_opt.runtime import cpu

    cpu.run_on_openmp_of(ctypes.CDLL(path))
