"""Streams. All work is done when its call returns, so there is never anything to wait for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tt_opt.triton_plugin.host import Event
from tt_opt.triton_plugin.host_cuda.tensors import GPU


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
