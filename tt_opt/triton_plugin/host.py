"""The part of `torch.cuda` that Triton uses, for launches that have finished when they return."""

import threading
import time
from collections.abc import Callable, Sequence


class _Capture(threading.local):
    """While a thread captures a CUDA graph in host memory, this gets each launch, and its arguments, before it runs."""

    note_launch: Callable[[Callable[[], object], Sequence[object]], None] | None = None


capture = _Capture()


class Event:
    def __init__(self, *args: object, **keywords: object) -> None:
        self._seconds: float | None = None

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("Both events must be recorded before calculating elapsed time.")
        return (end_event._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: object = None) -> None:
        pass

    synchronize = wait


def synchronize() -> None:
    """Nothing is ever pending."""


def current_device() -> int:
    return 0
