"""Compiling all configs of a Triton kernel at once. Those that Triton's front end cannot tell apart share its run."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial

from triton.compiler import ASTSource

from tt_opt.compiler.batches import compiled_ahead

# By the hash of a source: the options that the front end has read for it, and the module that it has made.
_Modules = dict[str, list[tuple[dict[str, object], object]]]
_modules: ContextVar[_Modules | None] = ContextVar("modules", default=None)


@contextmanager
def compiled_side_by_side(kernel: str, builds: Sequence[Callable[[], object]]) -> Iterator[None]:
    """As `compiled_ahead`, for builds that go through Triton."""
    _share_front_end()
    token = _modules.set({})
    try:
        with compiled_ahead(builds, partial(_show_count, kernel)):
            yield
    finally:
        _modules.reset(token)
        show_progress("")


def show_progress(line: str) -> None:
    """On a terminal, in place of the line before."""
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)


def _show_count(kernel: str, done: int, total: int) -> None:
    show_progress(f"tt-opt: compiled {done} of {total} builds of {kernel}")


class _Watched:
    """Options that note which of them are read. Few kernels ask for their warps, and so most configs share a module."""

    def __init__(self, options: object, read: dict[str, object]) -> None:
        self._options, self._read = options, read

    def __getattr__(self, name: str) -> object:
        return self._read.setdefault(name, getattr(self._options, name))


@cache
def _share_front_end() -> None:
    make = ASTSource.make_ir

    def make_ir(source: ASTSource, *arguments: object) -> object:
        if (modules := _modules.get()) is None:
            return make(source, *arguments)
        *target, options, functions, module_map, context = arguments  # Triton 3.4 passes no target.
        made = modules.setdefault(source.hash(), [])
        for read, module in made:
            if all(getattr(options, name) == value for name, value in read.items()):
                return module
        read = {}
        made.append((read, module := make(source, *target, _Watched(options, read), functions, module_map, context)))
        return module

    ASTSource.make_ir = make_ir
