"""The part of `torch.cuda` that Triton uses, for launches that have finished when they return."""

import threading
import time
from collections.abc import Callable, Sequence


class _Capture(threading.local):
    """While a thread captures a CUDA graph in host memory, this gets each launch, and its arguments, before it runs."""

    note_launch: Callable[[Callable[[], object], Sequence[object]], None] | None = None


capture = _Capture()


class Event:
    def __init__(self, enable_timing: bool = True) -> None:
        self._seconds = 0.0

    def record(self) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        """In milliseconds."""
        return (end._seconds - self._seconds) * 1000


def synchronize() -> None:
    """Nothing is ever pending."""


def current_device() -> int:
    return 0
