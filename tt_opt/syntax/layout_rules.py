"""The rules for an encoding by itself, and for one on a type in a module."""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

from tt_opt.dialects import encodings
from tt_opt.dialects.encodings import Distributed, DotOperand, Linear, Slice
from tt_opt.ir.types import TENSOR_MEMORY, Encoding, MemDescType, OpaqueEncoding, Type, parameter_name

_POWERS_OF_TWO = (
    *("size_per_thread", "threads_per_warp", "warps_per_cta"),
    *("vec", "per_phase", "max_phase", "intervals", "paddings"),
)
_PER_DIMENSION = ("size_per_thread", "threads_per_warp", "warps_per_cta", "order", "tiles_per_warp")
_BASES = ("register", "lane", "warp", "block", "offset", "cga", "warp_bases")
_CHOICES: dict[str, tuple[int, ...]] = {
    "op_idx": (0, 1),
    "swizzling_byte_width": (0, 32, 64, 128),
    "element_bit_width": (1, 4, 8, 16, 32, 64),
    "block_m": (64, 128),
    "version_major": (1, 2, 3),
}
_MFMA_TILES = ((32, 32), (16, 16), (64, 4), (4, 64), (4, 4))
_WMMA_DEPTHS = {1: (16,), 2: (16, 32), 3: (4, 32, 64, 128)}  # By version.
_WMMA_K_WIDTHS = {1: (8, 16), 2: (4, 8, 16)}


class Launch(NamedTuple):
    """What a tensor is spread over. A zero is not known."""

    warps: int = 0
    threads_per_warp: int = 0
    ctas: int = 0


def _is_power_of_two(number: int) -> bool:
    return number > 0 and not number & (number - 1)


def _ranks(encoding: Encoding) -> set[int]:
    fields = encoding.fields()
    if isinstance(encoding, Slice | DotOperand):
        return {rank - isinstance(encoding, Slice) for rank in _ranks(encoding.parent)}
    ranks = {len(fields[name]) for name in _PER_DIMENSION if fields.get(name)}
    return ranks | {len(basis) for name in _BASES for basis in fields.get(name, ())}


@cache
def encoding_fault(encoding: Encoding) -> str | None:
    if isinstance(encoding, OpaqueEncoding):
        return None
    for field, value in encoding.fields().items():
        if fault := _parameter_fault(field, value):
            return f"'{parameter_name(field)}' of #{encoding.name} must {fault}"
    if fault := _own_fault(encoding):
        return fault
    ranks = _ranks(encoding)
    if len(ranks) > 1 or (isinstance(encoding, encodings.Blocked) and () in list(encoding.fields().values())[:4]):
        return f"the parameters of #{encoding.name} must all have one entry for each dimension"
    if isinstance(encoding, Slice) and any(rank < 1 or encoding.dim > rank for rank in ranks):
        return f"#ttg.slice cannot take dimension {encoding.dim} out of a parent of rank {min(ranks) + 1}"
    return encoding_fault(encoding.parent) if isinstance(encoding, Slice | DotOperand) else None


def _own_fault(encoding: Encoding) -> str | None:
    match encoding:
        case encodings.AmdWmma() if encoding.version < 1:
            return "the versions of #ttg.amd_wmma start at 1"
        case encodings.AmdWmma(version=1 | 2 | 3, instr_shape=(_, _, k)) if k not in _WMMA_DEPTHS[encoding.version]:
            return f"version {encoding.version} of #ttg.amd_wmma has no instruction {list(encoding.instr_shape)}"
        case encodings.AmdMfma() if encoding.version > 4:
            return "the versions of #ttg.amd_mfma end at 4"
        case encodings.AmdMfma() if encoding.instr_shape[:2] not in _MFMA_TILES:
            return f"#ttg.amd_mfma has no instruction {list(encoding.instr_shape)}"
        case encodings.AmdMfma() if encoding.element_bit_width < 32:
            return "the sums of #ttg.amd_mfma have an elementBitWidth of 32 or 64"
        case DotOperand():
            return _operand_fault(encoding.parent, encoding.k_width)
        case encodings.PaddedShared():
            return _padding_fault(encoding)
    return None


def _operand_fault(parent: Encoding, k_width: int) -> str | None:
    match parent:
        case encodings.Blocked() if k_width:
            return "a #ttg.dot_op with a blocked parent has no kWidth"
        case encodings.NvidiaMma(version_major=1):
            return "a #ttg.dot_op for version 1 of #ttg.nvidia_mma has no kWidth" if k_width else None
        case encodings.NvidiaMma() | encodings.AmdMfma() | encodings.AmdWmma() if not k_width:
            return f"a #ttg.dot_op with the parent #{parent.name} needs a kWidth"
        case encodings.AmdWmma() if k_width not in _WMMA_K_WIDTHS.get(parent.version, (k_width,)):
            widths = ", ".join(map(str, _WMMA_K_WIDTHS[parent.version]))
            return f"the kWidth for version {parent.version} of #ttg.amd_wmma is one of {widths}"
    return None


def _padding_fault(encoding: encodings.PaddedShared) -> str | None:
    if len(set(encoding.intervals)) < len(encoding.intervals):
        return "#ttg.padded_shared names an interval twice"
    if encoding.offset and (encoding.order or encoding.shape):
        return "#ttg.padded_shared has either 'offset' and 'block', or 'order' and 'shape'"
    if encoding.shape and len(encoding.shape) != len(encoding.order):
        return "the 'order' and the 'shape' of #ttg.padded_shared must have the same rank"
    if any(sum(step.bit_count() for step in basis) > 1 for basis in encoding.offset):
        return "#ttg.padded_shared does not swizzle, so each of its bases is a power of two along one dimension"
    return None


def buffer_fault(type: MemDescType) -> str | None:
    """The bases of a padded layout cover one slot exactly."""
    encoding, whole = type.encoding, type.alloc_shape or type.shape
    if not (isinstance(encoding, encodings.PaddedShared) and encoding.offset):
        return None
    covered = tuple(1 << max(steps).bit_length() for steps in zip(*encoding.offset))
    if type.rank - len(covered) not in (0, 1):
        return f"a buffer in a padded layout of rank {len(covered)} has that rank, or one more for its slots"
    if not encoding.block and whole[-len(covered) :] != covered:
        return f"the bases of this padded layout cover {list(covered)}, but the buffer's shape is {list(whole)}"
    return None


def _parameter_fault(field: str, value: Any) -> str | None:
    if field in _POWERS_OF_TWO and not all(map(_is_power_of_two, value if isinstance(value, tuple) else (value,))):
        return "hold only powers of two"
    if field == "order" and sorted(value) != list(range(len(value))):
        return "be a permutation of the dimensions"
    if field in _CHOICES and value not in _CHOICES[field]:
        return f"be one of {', '.join(map(str, _CHOICES[field]))}"
    if field == "parent" and not isinstance(value, Distributed | OpaqueEncoding):
        return "be a layout of registers"
    return None


def _spread(encoding: Encoding) -> Launch:
    while isinstance(encoding, Slice | DotOperand):
        encoding = encoding.parent
    if isinstance(encoding, Linear):
        return Launch(1 << len(encoding.warp), 1 << len(encoding.lane), 1 << len(encoding.block))
    fields = encoding.fields()
    if "warps_per_cta" not in fields:
        return Launch()
    lanes = 64 if isinstance(encoding, encodings.AmdMfma) else math.prod(fields.get("threads_per_warp", (32,)))
    return Launch(math.prod(fields["warps_per_cta"]), lanes, 1 << len(fields["cga"]))


@cache
def type_fault(type: Type, launch: Launch) -> str | None:
    encoding = type.encoding
    if encoding is None or isinstance(encoding, OpaqueEncoding):
        return None
    if fault := encoding_fault(encoding):
        return fault
    if not type.is_tensor:
        in_tmem = isinstance(type, MemDescType) and type.space is TENSOR_MEMORY
        if isinstance(encoding, Distributed) or in_tmem == isinstance(encoding, encodings.Shared):
            return f"#{encoding.name} is no layout of {'tensor' if in_tmem else 'shared'} memory, in {type}"
        return None
    if not isinstance(encoding, Distributed):
        return f"a tensor needs a layout of registers, not #{encoding.name}"
    if _ranks(encoding) - {type.rank}:
        return f"the encoding has rank {min(_ranks(encoding))}, but the tensor has rank {type.rank}: {type}"
    if not _is_power_of_two(type.size):
        return f"the sizes of a tensor with a layout must be powers of two: {type}"
    for what, have, want in zip(("warps", "threads per warp", "CTAs"), _spread(encoding), launch):
        if have and want and have != want:
            return f"the layout has {have} {what}, but the code around it has {want}: {type}"
    return None
