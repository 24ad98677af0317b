"""Tensor maps. The hardware's encoding is not public, so the 128 bytes hold a layout of the simulator's own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.types import Array

SIZE_BYTES = 128
_MAX_PIXELS = 1024
# By the numbers of `tensormap.replace`. The last two are 4-bit elements: packed, and padded to a byte each.
ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16", "tf32", "tf32", "b4", "b4_p64")
_FROM_DRIVER = {8: 9, 9: 10, 10: 8}

FIELDS = np.dtype(
    {
        "names": [
            *("global_address", "global_stride", "global_dim", "box_dim", "element_stride", "rank", "elemtype"),
            *("interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode"),
            *("pixels", "lower_corner", "upper_corner"),  # For im2col.
        ],
        "formats": ["u8", "4u8", "5u4", "5u4", "5u4", *["u1"] * 6, "u2", "3i2", "3i2"],
        "itemsize": SIZE_BYTES,
    }
)


class TensorMap(NamedTuple):
    """As `cuTensorMapEncodeTiled` takes it: innermost first, no stride for that dimension, and the driver's enums."""

    address: int
    sizes: Sequence[int]
    strides_bytes: Sequence[int]
    box: Sequence[int]
    data_type: int
    swizzle: int
    nan_fill: bool = False
    # For im2col: the lower corner, the upper one and the element strides. `box` is then the channels and the pixels.
    pixel_box: Sequence[Sequence[int]] = ()

    def encode(self) -> bytes:
        rank = len(self.sizes)
        if not 1 <= rank <= 5 or not all(0 < size <= 1 << 32 for size in self.sizes):
            raise Fault("invalid", f"a tensor map cannot have the sizes {list(self.sizes)}")
        box = [self.box[0]] + [1] * (rank - 1) if self.pixel_box else self.box
        if (len(box), len(self.strides_bytes)) != (rank, rank - 1):
            raise Fault("invalid", f"a tensor map of rank {rank} needs {rank} sizes of its box and {rank - 1} strides")
        record = np.zeros((), FIELDS)
        record["global_address"], record["rank"] = self.address, rank - 1
        record["global_stride"][: rank - 1] = [stride % 2**64 for stride in self.strides_bytes]
        record["global_dim"][:rank] = [size % 2**32 for size in self.sizes]
        record["box_dim"][:rank], record["element_stride"] = box, 1
        if self.pixel_box:
            lower, upper, record["element_stride"][:rank] = self.pixel_box
            record["pixels"] = self.box[1]
            record["lower_corner"][: rank - 2], record["upper_corner"][: rank - 2] = lower, upper
        record["elemtype"] = _FROM_DRIVER.get(self.data_type, self.data_type)
        record["swizzle_mode"], record["fill_mode"] = self.swizzle, self.nan_fill
        decode(record.tobytes())
        return record.tobytes()


class PixelBox(NamedTuple):
    """Where an im2col copy takes its pixels. The lists are for the dimensions between the channels and the images."""

    pixels: int
    lower: list[int]
    upper: list[int]  # Counted from the tensor's end.
    steps: list[int]

    def corners(self, sizes: list[int], start: list[int], offsets: list[int]) -> list[list[int]]:
        """The coordinates of each pixel. They run through the box, row by row, and on into the next image."""
        (channel, *at, image), found = start, []
        ends = [size + upper for size, upper in zip(sizes[1:], self.upper)]
        if not all(lower <= coord < end for lower, coord, end in zip(self.lower, at, ends)):
            raise Fault("invalid", f"an im2col copy starts at {at}, outside its box from {self.lower} up to {ends}")
        for _ in range(self.pixels):
            found.append([channel, *(coord + offset for coord, offset in zip(at, offsets, strict=True)), image])
            for dim, step in enumerate(self.steps):
                at[dim] += step
                if at[dim] < ends[dim]:
                    break
                at[dim] = self.lower[dim]
            else:
                image += 1
        return found


class Tensor(NamedTuple):
    """A checked tensor map, innermost first. Along the innermost dimension everything counts bytes."""

    address: int
    sizes: list[int]
    strides_bytes: list[int]
    box: list[int]
    element: str
    element_bits: int
    swizzle_bytes: int
    nan_fill: bool
    pixel_box: PixelBox | None  # With one, `box` is a single pixel.


@lru_cache
def decode(data: bytes) -> Tensor:
    *fields, pixels, lower, upper = np.frombuffer(data, FIELDS)[0].item()
    address, strides, sizes, box, steps, rank, number, interleave, swizzle, atomicity, fill = fields
    inner = slice(rank - 1)
    pixel_box = PixelBox(pixels, *(each[inner].tolist() for each in (lower, upper, steps[1:]))) if pixels else None
    has_steps = set(steps[: rank + 1][:: max(rank, 1) if pixels else 1]) != {1}
    if rank > 4 or number >= len(ELEMENTS) or interleave or swizzle > 3 or atomicity or has_steps:
        raise Fault("unsupported", "this is no tensor map, or one with interleave, element strides or another swizzle")
    element = ELEMENTS[number]
    bits = int(element.lstrip("usbft").partition("_")[0])
    strides, sizes, box = strides[:rank].tolist(), sizes[: rank + 1].tolist(), box[: rank + 1].tolist()
    sizes = [size or 1 << 32 for size in sizes]  # The hardware holds each size less one.
    row_bytes, swizzle_bytes = box[0] if element == "b4_p64" else box[0] * bits // 8, 16 << swizzle
    is_padded = element == "b4_p64"
    unit = 32 if is_padded else 16
    rules = {
        f"its address {address:#x} is not a multiple of {unit}": address % unit,
        f"its strides {strides} are not multiples of {unit} bytes below 2^40": any(
            stride % unit or stride >> 40 for stride in strides
        ),
        f"its rows of {sizes[0]} elements of 4 bits are no whole bytes": bits == 4 and sizes[0] % 2,
        "padded elements of 4 bits need rows of a multiple of 128, and boxes of 128": is_padded
        and (sizes[0] % 128 or box[0] != 128),
        f"padded elements of 4 bits cannot have a swizzle of {swizzle_bytes} bytes": is_padded and swizzle in (1, 2),
        f"its box {box} has a size outside 1 to 256": not all(1 <= size <= 256 for size in box),
        f"a row of its box has {row_bytes} bytes, not a multiple of 16": row_bytes % 16,
        f"a row of its box has {row_bytes} bytes, and its swizzle {swizzle_bytes}": swizzle
        and row_bytes != swizzle_bytes,
        f"it takes {pixels} pixels, and at most {_MAX_PIXELS} are allowed": pixels > _MAX_PIXELS,
        f"it fills {element} elements with NaN": fill and "f" not in element,
    }
    if broken := next((problem for problem, applies in rules.items() if applies), None):
        raise Fault("invalid", f"bad tensor map: {broken}")
    sizes[0], box[0] = sizes[0] * bits // 8, box[0] * bits // 8
    return Tensor(address, sizes, [1, *strides], box, element, bits, swizzle_bytes, bool(fill), pixel_box)


def swizzled(addresses: Array, swizzle_bytes: int, phase: int = 0) -> Array:
    """The 16-byte chunks of each 128 bytes are permuted by the address bits above them. 16 bytes is no swizzle."""
    return addresses ^ ((((addresses >> 7) - phase) & (swizzle_bytes // 16 - 1)) << 4)
