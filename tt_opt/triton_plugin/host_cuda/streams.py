"""Streams and events. All work is done when its call returns, so there is never anything to wait for."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tt_opt.triton_plugin.host_cuda.tensors import GPU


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


class Stream:
    device, device_index, cuda_stream, priority = GPU, 0, 0, 0

    def __init__(self, *args: object, **keywords: object) -> None:
        pass

    def __enter__(self) -> Self:
        self._outer = current_stream()
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(self._outer)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def synchronize(self, other: object = None) -> None:
        pass

    wait_event = wait_stream = synchronize


_default, _thread = Stream(), threading.local()


def default_stream(device: object = None) -> Stream:
    return _default


def current_stream(device: object = None) -> Stream:
    return getattr(_thread, "stream", _default)


def set_stream(stream: Stream) -> None:
    _thread.stream = stream


@contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    outer = current_stream()
    set_stream(stream or outer)
    try:
        yield
    finally:
        set_stream(outer)
