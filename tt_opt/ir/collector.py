"""Keeping Python's cycle collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """The IR is full of cycles that stay alive: looking for garbage among them takes time and finds little."""
    if was_enabled := gc.isenabled():  # Else another thread's pause may end right now, and must not be undone.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_young_garbage() -> None:
    """For a moment of waiting. The look that follows a pause then has little left to do."""
    gc.collect(0)
