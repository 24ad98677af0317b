"""Whether what only Triton refuses is refused here too. It is in tests of diagnostics, and nowhere else."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

IS_STRICT = ContextVar("is_strict", default=False)


@contextmanager
def reading_strictly(is_strict: bool = True) -> Iterator[None]:
    token = IS_STRICT.set(is_strict)
    try:
        yield
    finally:
        IS_STRICT.reset(token)
