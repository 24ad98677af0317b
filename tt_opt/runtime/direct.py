"""The short way from Python to a launch: one generated function packs the arguments, and native code does the rest.

    def launch(x, y, z, stream, args):
        a0, a1 = args
        if current_device() == gpu and a0.dtype is dtype0 and a0.get_device() == gpu:
            return not native(pack(no_scratch, table, stream, x, y, z, a0.data_ptr(), a1))

It knows only arguments like those of the launch that it was made at. It launches nothing for others, and says so.
"""

import ctypes
import platform
import struct
from collections.abc import Callable, Sequence
from typing import Protocol

from tt_opt.codegen.artifacts import Artifacts, as_json
from tt_opt.codegen.nvidia.direct_launch import SYMBOL, WORDS_PER_VERSION, build
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.compiler import cache
from tt_opt.runtime.arguments import Direct, Signature
from tt_opt.runtime.cpu import open_library
from tt_opt.runtime.launches import Device


class Memory(Protocol):
    def data_ptr(self) -> int: ...


Allocate = Callable[[int, int], Memory | None]  # So many bytes, for a launch on that stream.

_WORD = struct.Struct("=Q")
_FLOAT_CODES = {"fp32": "f4x", "fp64": "d"}
_TEMPLATE = """
def launch(x, y, z, stream, args):
    try:
        [{names}] = args
        if not ({checks}):
            return False
        status = native(words := pack(0, table, stream, x, y, z, {values}))
    except (AttributeError, TypeError, ValueError, OverflowError, error):
        return False
    return not status or status < 0 and with_scratch(-status, stream, words)
"""


class NativePlan:
    """For one GPU. Its table has the versions that are loaded there."""

    def __init__(self, plan: LaunchPlan, signature: Signature, gpu: int) -> None:
        self.gpu, self._signature = gpu, signature
        self._table = (ctypes.c_uint64 * (WORDS_PER_VERSION * len(plan.versions)))()
        self._native = open_library(_library(plan, [each.divisor for each in signature.parameters]))[SYMBOL]

    def add(self, version: int, handle: int, facts: Device) -> None:
        start = version * WORDS_PER_VERSION
        self._table[start + 1 : start + WORDS_PER_VERSION] = list(facts)
        self._table[start] = handle  # Last: another thread may be launching.

    def direct(
        self, args: Sequence[object], stream: int, current_device: Callable[[], int], allocate: Allocate
    ) -> Direct:
        """The signature, which is for this stream, has accepted `args`."""

        def with_scratch(size: int, stream: int, words: bytes) -> bool:
            scratch = allocate(size, stream)
            return scratch is not None and not self._native(_WORD.pack(scratch.data_ptr()) + words[_WORD.size :])

        parameters, checks, values = self._signature.parameters, ["current_device() == gpu"], []
        scope = {"current_device": current_device, "gpu": self.gpu, "native": self._native, "error": struct.error}
        for index, (parameter, arg, convert) in enumerate(zip(parameters, args, self._signature.converters)):
            if parameter.is_buffer and getattr(arg, "is_cuda", False):
                scope[f"dtype{index}"] = getattr(arg, "dtype")  # noqa: B009
                checks.append(f"a{index}.dtype is dtype{index} and a{index}.get_device() == gpu")
                values.append(f"a{index}.data_ptr()")
            elif parameter.type in _FLOAT_CODES or parameter.type[0] in "iu":
                values.append(f"a{index}")
            else:
                scope[f"convert{index}"] = convert
                checks += [f"stream == {stream:d}"] if parameter.is_buffer else []  # DLPack is told the stream.
                values.append(f"convert{index}(a{index})")
        codes = "".join(_FLOAT_CODES.get(parameter.type, "q") for parameter in parameters)
        scope |= {"pack": struct.Struct(f"=3Q3q{codes}").pack, "table": ctypes.addressof(self._table)}
        scope["with_scratch"] = with_scratch  # It also keeps the table alive.
        names = ", ".join(f"a{index}" for index in range(len(parameters)))
        exec(_TEMPLATE.format(names=names, checks=" and ".join(checks), values=", ".join(values)), scope)
        return scope["launch"]  # type: ignore[return-value]


def _library(plan: LaunchPlan, divisors: list[int]) -> bytes:
    key = cache.key_of("launcher", as_json(plan), divisors, platform.machine())
    if not (entry := cache.load(key)):
        cache.store(key, entry := cache.Entry(Artifacts({"so": build(plan, divisors)}, {}), []))
    return bytes(entry.artifacts.asm["so"])
