"""Checking the arguments of a launch, and turning them into the numbers that a kernel receives.

This is on the path of every launch. Each parameter gets a closure that accepts the common cases with a few
comparisons; everything else, and every message, is left to slower code.
"""

import ctypes
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from tt_opt.codegen import artifacts
from tt_opt.ir import types
from tt_opt.runtime import dlpack

Converter = Callable[[Any], int | float]  # Users pass anything that quacks like a number or a tensor.
Dim3 = tuple[int, int, int]
Launcher = Callable[[Dim3, Sequence[object]], None]  # The module of each device has a class of this name.
# From the grid's sizes, the stream and the arguments: whether it has launched. See `direct`.
Direct = Callable[[int, int, int, int, Sequence[object]], bool]

DTYPES: dict[str, np.dtype] = {
    "i1": np.dtype(bool),
    "u1": np.dtype(bool),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "fp8e4b15": np.dtype(np.uint8),
}
_NARROW_FLOATS = {name: type for type, name in artifacts.FLOAT_NAMES.items() if type.bits < 32}
_UNSIGNED_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_DESCRIPTOR_ALIGNMENT = 16
_MISSING_SIZES = {1: (1, 1), 2: (1,), 3: ()}

# NumPy's C ABI puts the data pointer right after the object header. Reading it there is ten times faster than asking.
_DATA_OFFSET = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


class ArgumentError(TypeError, ValueError):
    """A launch was given the wrong number of arguments, or one of the wrong type, device or alignment."""


class LaunchError(RuntimeError):
    """A kernel could not be started, or failed while it ran."""


class FallbackNeeded(LaunchError):
    """The guards of a partial launch plan have failed. Nothing has been launched."""


@dataclass(frozen=True)
class Parameter(artifacts.Parameter):
    """With what Python's arguments are checked against."""

    position: int = 0

    @property
    def dtype(self) -> np.dtype:
        return DTYPES[self.element]

    @property
    def code(self) -> str:
        """The `struct` code for the converted value. Only fp32 and fp64 stay floats; the rest are bit patterns."""
        if self.is_buffer:
            return "Q"
        return {"fp32": "f", "fp64": "d"}.get(self.type) or _UNSIGNED_CODES[self.dtype.itemsize]

    @property
    def divisor(self) -> int:
        """What an integer or an address must be a multiple of."""
        if not self.is_buffer:
            return self.divisibility if self.type[0] in "iu" else 1
        return max(
            self.divisibility, _DESCRIPTOR_ALIGNMENT if self.type.startswith("tensordesc") else self.dtype.itemsize
        )

    def accepts(self, dtype: str) -> bool:
        """Whether a buffer may have the NumPy or torch dtype of this name. The IR's integers have no sign."""
        own, bits = self.dtype.name, self.dtype.itemsize * 8
        if own in ("float16", "float32", "float64"):
            return dtype == own
        if self.element in ("i8", "u8") and (dtype == "bool" or dtype.startswith(("float8", "float4"))):
            return True  # Packed formats and their scales are passed as bytes.
        return dtype in (own, f"int{bits}", f"uint{bits}")

    def check_dtype(self, dtype: str) -> None:
        if not self.accepts(dtype):
            raise self.error(f"holds {dtype}, but the kernel was compiled for {self.dtype.name}")

    def error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"argument {self.position} ({self.name}: {self.type}) {problem}")


class Signature:
    """The parameters of a kernel that runs on `device`, "cpu" or "cuda"; for "cuda", on this GPU and stream."""

    def __init__(self, metadata: artifacts.Metadata, device: str = "cpu", gpu: int = 0, stream: int = 0) -> None:
        self.name: str = metadata["name"]
        self.parameters = [Parameter(**described, position=i) for i, described in enumerate(metadata["parameters"])]
        self.converters = [_converter(parameter, device, gpu, stream) for parameter in self.parameters]

    def convert(self, args: Sequence[object]) -> list[float]:
        """One number per parameter, fit for its `code`: an address, a float, or an unsigned bit pattern."""
        if len(args) != len(self.converters):
            raise self.miscounted(args)
        return list(map(operator.call, self.converters, args))

    def miscounted(self, args: Sequence[object]) -> ArgumentError:
        listing = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in self.parameters)
        return ArgumentError(f"{self.name}({listing}) takes {len(self.parameters)} arguments, not {len(args)}")

    def convert_for_c(self, args: Sequence[object]) -> list[float]:
        """The same for the function of a library's header, which takes an f16 or a bf16 as a float."""
        return [
            _NARROW_FLOATS[parameter.type].from_bits(int(number)) if parameter.type in ("fp16", "bf16") else number
            for parameter, number in zip(self.parameters, self.convert(args))
        ]

    def pack(self, numbers: Sequence[float]) -> list[bytes]:
        return [struct.pack(f"<{parameter.code}", number) for parameter, number in zip(self.parameters, numbers)]


def in_order(metadata: artifacts.Metadata, args: Sequence[object], named: Mapping[str, object]) -> list[object]:
    kernel, rest = metadata["name"], [parameter["name"] for parameter in metadata["parameters"][len(args) :]]
    if unknown := [name for name in named if name not in rest]:
        raise ArgumentError(f"{kernel} has no parameter '{unknown[0]}' left to give; it has: {', '.join(rest)}")
    if missing := [name for name in rest if name not in named]:
        raise ArgumentError(f"{kernel} was not given: {', '.join(missing)}")
    return [*args, *(named[name] for name in rest)]


def grid_xyz(grid: object) -> Dim3:
    """A grid of one to three sizes as three."""
    if type(grid) is tuple and len(grid) == 1 and type(x := grid[0]) is int and not x >> 31:
        return x, 1, 1
    sizes = grid if isinstance(grid, (tuple, list)) else (grid,)
    try:
        x, y, z = tuple(sizes) + _MISSING_SIZES[len(sizes)]
        if not type(x) is type(y) is type(z) is int:
            x, y, z = map(operator.index, (x, y, z))
        if not (x | y | z) >> 31:
            return x, y, z
    except (KeyError, TypeError):
        pass
    raise ArgumentError(f"a grid is one to three integers from 0 to 2^31 - 1, not {grid!r}")


def host_array(arg: Any) -> np.ndarray:
    """A NumPy view of a buffer in host memory. Elements of types that NumPy lacks appear as bit patterns."""
    if isinstance(arg, np.ndarray):
        return arg
    device = arg.device.type if hasattr(arg, "is_cuda") else dlpack.describe(arg).device
    if device != "cpu":
        raise ArgumentError(f"an argument is on the device '{device}', but the kernel runs on 'cpu'")
    tensor = dlpack.describe(arg)
    if tensor.is_copy:
        raise ArgumentError("an argument exports only a copy of itself, which would be gone before the kernel runs")
    return tensor.host_view(arg)


def _converter(parameter: Parameter, device: str, gpu: int, stream: int) -> Converter:
    if parameter.is_buffer:
        return _buffer_converter(parameter, device, gpu, stream)
    return _float_converter(parameter) if parameter.type.startswith(("fp", "bf")) else _int_converter(parameter)


def _int_converter(parameter: Parameter) -> Converter:
    bits = int(parameter.type[1:])
    least, mask, divisor = -(1 << (bits - 1)), (1 << bits) - 1, parameter.divisibility

    def convert(arg: Any) -> int:
        if type(arg) is not int:
            try:
                arg = int(arg) if isinstance(arg, np.bool_) else operator.index(arg)
            except TypeError:
                raise parameter.error(f"must be an integer, not {_describe(arg)}") from None
        if not least <= arg <= mask:
            if bits == 1:  # As in C, any number but 0 is true.
                return 1
            raise parameter.error(f"is {arg}, which does not fit {bits} bits")
        if arg % divisor:
            raise parameter.error(f"is {arg}, but the kernel was compiled for a multiple of {divisor}")
        return arg & mask

    return convert


def _float_converter(parameter: Parameter) -> Converter:
    narrow = _NARROW_FLOATS.get(parameter.type)
    largest = types.f32.largest if parameter.type == "fp32" else float("inf")

    def convert(arg: Any) -> int | float:
        if type(arg) is not float:
            if not hasattr(arg, "__float__") or getattr(arg, "ndim", 0) > 0:
                raise parameter.error(f"must be a number, not {_describe(arg)}")
            arg = float(arg)
        if narrow:
            return narrow.to_bits(arg)
        return arg if -largest <= arg <= largest else types.f32.round(arg)  # `struct` refuses to overflow.

    return convert


def _buffer_converter(parameter: Parameter, device: str, gpu: int, stream: int) -> Converter:
    alignment = parameter.divisor
    numpy_dtypes: set[np.dtype] = set()  # Those already found acceptable.
    torch_dtypes: set[object] = set()
    torch_classes: set[type] = set()
    on_gpu, ndarray, may_be_written = device == "cuda", np.ndarray, parameter.written is not False

    def check(dtype: str, where: str, index: int | None = None, is_read_only: bool = False) -> None:
        if where != device:
            raise parameter.error(f"is on the device '{where}', but the kernel runs on '{device}'")
        if on_gpu and index not in (None, gpu):
            raise parameter.error(f"is on the device 'cuda:{index}', but the kernel is launched on 'cuda:{gpu}'")
        parameter.check_dtype(dtype)
        if is_read_only and may_be_written:
            raise parameter.error("is read-only, but the kernel may write to it")

    def first_address(arg: Any) -> int:
        if isinstance(arg, np.ndarray):
            dtype = arg.dtype.name if arg.dtype.isnative else f"byte-swapped {arg.dtype.name}"
            check(dtype, "cpu", is_read_only=not arg.flags.writeable)
            numpy_dtypes.add(arg.dtype)
            return _word_at(id(arg) + _DATA_OFFSET).value
        if hasattr(arg, "data_ptr") and hasattr(arg, "is_cuda"):
            dtype = str(arg.dtype).removeprefix("torch.")
            if on_gpu and arg.is_cpu and arg.is_pinned():  # Every GPU can reach pinned host memory.
                check(dtype, "cuda")
            else:
                check(dtype, arg.device.type, arg.device.index)
            torch_dtypes.add(arg.dtype)
            torch_classes.add(type(arg))
            return int(arg.data_ptr())
        if hasattr(arg, "__dlpack__"):
            tensor = dlpack.describe(arg, (gpu, stream) if on_gpu else None)
            check(tensor.dtype, tensor.device, tensor.gpu, tensor.is_read_only)
            if tensor.is_copy:
                raise parameter.error("exports only a copy of itself, which would be gone before the kernel runs")
            return tensor.address
        if arg is None or isinstance(arg, ctypes.c_void_p):
            return (arg and arg.value) or 0
        raise parameter.error(f"must be an array or a tensor, not {_describe(arg)}")

    def convert(arg: Any) -> int:
        if type(arg) is ndarray and arg.dtype in numpy_dtypes and (not may_be_written or arg.flags.writeable):
            address = _word_at(id(arg) + _DATA_OFFSET).value
        elif (
            type(arg) in torch_classes
            and arg.dtype in torch_dtypes
            and (arg.get_device() == gpu if on_gpu else arg.is_cpu)
        ):
            address = arg.data_ptr()
        else:
            address = first_address(arg)
        if address % alignment and 0 not in getattr(arg, "shape", ()):
            raise parameter.error(
                f"starts at {address:#x}, but the kernel was compiled for an address that is a multiple of {alignment}"
            )
        return address

    return convert


def _describe(arg: object) -> str:
    kind = "an array" if isinstance(arg, np.ndarray) else f"a {type(arg).__name__}"
    return repr(arg) if isinstance(arg, int | float | str) else kind
