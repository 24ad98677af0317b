"""Types, constants and names in LLVM's syntax."""

import re
import struct
from functools import lru_cache

from tt_opt.ir import types
from tt_opt.ir.types import FloatType, Type

_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_FLOATS = {types.f16: "half", types.bf16: "bfloat", types.f32: "float", types.f64: "double"}

ORDERINGS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release", "acq_rel": "acq_rel"}


def scalar_type(type: Type) -> str:
    """For the elements of `type`. LLVM has no fp8, so those are bytes."""
    element = type.element
    if element.is_pointer:
        return "ptr"
    return _FLOATS.get(element) or f"i{element.bits}"  # type: ignore[call-overload]


def constant(value: float, type: Type) -> str:
    element = type.element
    if not isinstance(element, FloatType):
        return ("false", "true")[int(value) & 1] if element.bits == 1 else str(int(value))
    if element.bits >= 32:  # Both are written as the bits of a double.
        return f"0x{struct.unpack('<Q', struct.pack('<d', value))[0]:016X}"
    pattern = element.to_bits(value)
    prefix = "0xH" if element is types.f16 else "0xR"
    return f"{prefix}{pattern:04X}" if element.bits == 16 else str(pattern)


def overload(type: str) -> str:
    """The suffix of an intrinsic for a type: `f32` for `float`, `v4i32` for `<4 x i32>`."""
    if vector := re.fullmatch(r"<(\d+) x (.+)>", type):
        return f"v{vector[1]}{overload(vector[2])}"
    return {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}.get(type, type)


@lru_cache(maxsize=1024)
def quoted(text: str) -> str:
    """A string literal or a name. Whatever the text holds, it stays text."""
    data = _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % ord(byte[0]), text.encode("utf-8", "surrogateescape"))
    return f'"{data.decode()}"'


def atomic_update(kind: str) -> str:
    """What `atomicrmw` calls one of Triton's kinds."""
    return "xchg" if kind == "exch" else kind
