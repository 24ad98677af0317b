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


def collect_young_garbage(is_long_wait: bool) -> None:
    """For a moment of waiting. The look that follows a pause then has little left to do."""
    is_second_generation_due = gc.get_count()[1] >= gc.get_threshold()[1]  # It holds the IR of earlier compilations.
    gc.collect(1 if is_second_generation_due and is_long_wait else 0)
