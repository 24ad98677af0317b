"""From the arguments that Triton passes at a launch to those of the IR function."""

import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any, NamedTuple

from triton import knobs

if TYPE_CHECKING:
    from triton.compiler import ASTSource
    from triton.tools.tensor_descriptor import TensorDescriptor

    from tt_opt.triton_plugin.translation import Function

Extractor = Callable[[Sequence[object]], Sequence[object]]
Hook = Callable[[object], None] | None
Kind = str | tuple["Kind", ...] | None  # A type in Triton's signature.
Place = tuple[int, ...]  # The index of an argument, and then those within its tuples.


class DescriptorMode(NamedTuple):
    padding: str = "zero"
    rounds_to_tf32: bool = False
    pixel_box: tuple[int, ...] = ()  # For im2col, as `markers.PIXEL_BOX` has it.


def _pointer(arg: Any) -> object:
    """Besides tensors, Triton takes what `triton.reinterpret` gives, addresses, and anything with `data_ptr`."""
    if arg is None or hasattr(arg, "is_cuda"):
        return arg
    if hasattr(getattr(arg, "base", None), "is_cuda"):
        return _reinterpreted(arg.base, arg.dtype)
    if hasattr(arg, "__dlpack__"):  # It knows its device, its stream, and whether it may be written.
        return arg
    return c_void_p(arg if isinstance(arg, int) else arg.data_ptr())


def _reinterpreted(tensor: Any, dtype: Any) -> object:
    """The same memory, with elements of a type of torch's or Triton's. What torch has no name for goes as bytes."""
    torch = sys.modules["torch"]
    if not isinstance(dtype, torch.dtype):
        is_byte = dtype.is_fp8() or dtype.is_int1()
        dtype = torch.uint8 if is_byte else getattr(torch, dtype.codegen_name(), torch.int64)  # Or else a pointer.
    if dtype.itemsize == tensor.element_size():
        return tensor.view(dtype)
    start, storage = tensor.storage_offset() * tensor.element_size(), tensor.untyped_storage()
    rest = tensor.new_empty(0, dtype=torch.uint8).set_(storage, start, (storage.nbytes() - start,))
    return rest[: len(rest) - len(rest) % dtype.itemsize].view(dtype)


def _descriptor(arg: "TensorDescriptor") -> list[object]:
    return [_pointer(arg.base), *arg.shape, *arg.strides]


def _plain_descriptor(arg: "TensorDescriptor") -> Sequence[object]:
    """Nothing for one with another `DescriptorMode`. Native code then declines the launch, as arguments are missing."""
    given = vars(arg)
    if given.get("padding", "zero") != "zero" or given.get("round_f32_to_tf32") or "pixel_box_lower_corner" in given:
        return ()
    return arg.base, *arg.shape, *arg.strides


def _parameters(kinds: Sequence[Kind], constants: set[Place], path: Place = ()) -> Iterator[tuple[Place, str]]:
    """The place and type of each argument that reaches the kernel."""
    for index, kind in enumerate(kinds):
        here = (*path, index)
        if here in constants or kind is None or kind == "constexpr":
            continue
        if isinstance(kind, tuple):
            yield from _parameters(kind, constants, here)
        else:
            yield here, kind


def _extractors(source: "ASTSource") -> tuple[Extractor, Extractor, Extractor | None]:
    """For the kernel's arguments, for those as they are given, and for its descriptors. Each is one expression."""
    names = list(source.signature)
    constants = {(names.index(key),) if isinstance(key, str) else key for key in getattr(source, "constants", ())}
    arguments, given, descriptors = [], [], []
    for path, kind in _parameters(list(source.signature.values()), constants):
        argument = "args" + "".join(f"[{index}]" for index in path)
        if kind.startswith("tensordesc"):
            arguments.append(f"*descriptor({argument})")
            given.append(f"*plain({argument})")
            descriptors.append(argument)
        else:
            arguments.append(f"pointer({argument})" if kind.startswith("*") else argument)
            given.append(argument)

    def listing(parts: Sequence[str]) -> Extractor:
        scope = {"pointer": _pointer, "descriptor": _descriptor, "plain": _plain_descriptor}
        return eval(f"lambda args: [{', '.join(parts)}]", scope)

    return listing(arguments), listing(given), listing(descriptors) if descriptors else None


def _mode(descriptor: Any) -> DescriptorMode:
    """Older releases lack some of these."""
    given, pixel_box = vars(descriptor), ()
    if "pixel_box_lower_corner" in given:
        steps = descriptor.element_strides or [1] * len(descriptor.shape)
        pixel_box = (*descriptor.pixel_box_lower_corner, *descriptor.pixel_box_upper_corner, *steps)
    return DescriptorMode(given.get("padding", "zero"), given.get("round_f32_to_tf32", False), pixel_box)


def _print_changed_config(metadata: Any) -> None:
    """Beside the autotuner's own lines, which name a config by what it asks for."""
    asked, built = (
        (metadata.requested_num_warps, metadata.requested_num_stages),
        (metadata.num_warps, metadata.num_stages),
    )
    if asked != built:
        config = "num_warps: {}, num_stages: {}".format
        print(f"tt-opt: {metadata.name} with {config(*asked)} runs with {config(*built)}")


def skip_descriptions_for_no_hook() -> None:
    """Triton describes every launch to its hooks, even if their chains are empty."""
    from triton.compiler import CompiledKernel

    describe, hooks = CompiledKernel.launch_metadata, knobs.runtime

    def launch_metadata(kernel: CompiledKernel, *args: object) -> object:
        is_hooked = getattr(hooks.launch_enter_hook, "calls", True) or getattr(hooks.launch_exit_hook, "calls", True)
        return describe(kernel, *args) if is_hooked or kernel.module is None else None  # It also loads the kernel.

    CompiledKernel.launch_metadata = launch_metadata


class Launch:
    """What Triton calls for each launch."""

    def __init__(self, source: "ASTSource", metadata: Any) -> None:
        self._arguments, self.given, self._descriptors = _extractors(source)
        self.takes_plain_arguments = not self._descriptors and not any(
            isinstance(kind, tuple) for kind in source.signature.values()
        )
        if knobs.autotuning.print:
            _print_changed_config(metadata)

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: "Function",
        packed: object,
        launch_metadata: object,
        on_enter: Hook,
        on_exit: Hook,
        *args: object,
    ) -> None:
        if on_enter is not None and getattr(on_enter, "calls", True):  # Triton's chains of hooks are mostly empty.
            on_enter(launch_metadata)
        direct = getattr(function.launcher, "direct", None)  # The devices that check have none.
        if not (direct and direct(x, y, z, stream, self.given(args))):
            modes = tuple(map(_mode, self._descriptors(args))) if self._descriptors else ()
            function.launch((x, y, z), self._arguments(args), stream, modes)
        if on_exit is not None and getattr(on_exit, "calls", True):
            on_exit(launch_metadata)
