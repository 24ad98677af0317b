"""From the arguments that Triton passes at a launch to those of the IR function."""

import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p
from typing import Any

Extractor = Callable[[Sequence[Any]], Sequence[Any]]


def _pointer(arg: Any) -> Any:
    """Besides tensors, Triton takes what `triton.reinterpret` gives, addresses, and anything with `data_ptr`."""
    if arg is None or hasattr(arg, "is_cuda"):
        return arg
    if hasattr(getattr(arg, "base", None), "is_cuda"):  # What torch has no name for stays as bit patterns.
        return arg.base.view(getattr(sys.modules["torch"], arg.dtype.codegen_name(), arg.base.dtype))
    return c_void_p(arg if isinstance(arg, int) else arg.data_ptr())


def _descriptor(arg: Any) -> list[Any]:
    if getattr(arg, "padding", "zero") != "zero" or getattr(arg, "round_f32_to_tf32", False):
        raise NotImplementedError("tt-opt has no NaN padding or rounding on a host descriptor; make it in the kernel")
    return [_pointer(arg.base), *arg.shape, *arg.strides]


def _parameters(kinds: Sequence[Any], constants: set[Any], path: tuple[int, ...] = ()) -> Iterator[tuple[Any, str]]:
    """The place and type of each argument that reaches the kernel."""
    for index, kind in enumerate(kinds):
        here = (*path, index)
        if isinstance(kind, tuple) and here not in constants:
            yield from _parameters(kind, constants, here)
        elif here not in constants and kind not in ("constexpr", None):
            yield here, kind


def _extractor(source: Any) -> Extractor:
    """One expression for the whole list, as this runs at every launch."""
    names = list(source.signature)
    constants = {(names.index(key),) if isinstance(key, str) else key for key in getattr(source, "constants", ())}
    parts = []
    for path, kind in _parameters(list(source.signature.values()), constants):
        form = "pointer({})" if kind.startswith("*") else "*descriptor({})" if kind.startswith("tensordesc") else "{}"
        parts.append(form.format("args" + "".join(f"[{index}]" for index in path)))
    return eval(f"lambda args: [{', '.join(parts)}]", {"pointer": _pointer, "descriptor": _descriptor})


class Launch:
    """What Triton calls for each launch. Its `function` is one of our launchers, which finds the stream itself."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self._extract = _extractor(source)

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: Any,
        packed: Any,
        launch_metadata: Any,
        on_enter: Any,
        on_exit: Any,
        *args: Any,
    ) -> None:
        if on_enter is not None:
            on_enter(launch_metadata)
        function((x, y, z), self._extract(args))
        if on_exit is not None:
            on_exit(launch_metadata)
