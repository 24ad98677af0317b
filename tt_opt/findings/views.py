"""A tensor that a kernel may touch, and the way from an address back to an index in its shape."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Element:
    """`index` may lie outside `shape`. It is None for an address between two elements."""

    tensor: str
    shape: tuple[int, ...]
    index: tuple[int, ...] | None

    def __str__(self) -> str:
        if self.index is None:
            return f"a gap between the elements of {self.tensor}"
        return f"{self.tensor}[{', '.join(map(str, self.index))}]"


class View(NamedTuple):
    name: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In bytes.
    item_bytes: int
    is_read_only: bool = False

    @property
    def low(self) -> int:
        return self.address + sum(min(stride, 0) * max(size - 1, 0) for size, stride in zip(self.shape, self.strides))

    @property
    def high(self) -> int:
        """The address after its last byte."""
        if 0 in self.shape:
            return self.low
        return (
            self.low + sum(abs(stride) * (size - 1) for size, stride in zip(self.shape, self.strides)) + self.item_bytes
        )

    def pieces(self) -> tuple[int, list[tuple[int, int]]]:
        """The bytes of a piece without gaps, and the stride and count of each way in which it repeats, widest first.

        Dimensions that overlap or interleave count as one piece.
        """
        piece = extent = self.item_bytes
        repeats: list[tuple[int, int]] = []
        for stride, size in sorted((abs(stride), size) for size, stride in zip(self.shape, self.strides) if size > 1):
            is_apart = stride > extent or (stride == extent and bool(repeats))
            extent += stride * (size - 1)
            piece, repeats = (piece, [(stride, size), *repeats]) if is_apart else (extent, [])
        return piece, repeats

    def element_at(self, address: int) -> Element:
        """The dimension with the widest stride takes what lies before or behind the tensor."""
        shape, strides = self.shape or (1,), self.strides or (self.item_bytes,)
        moving = [dim for dim, size in enumerate(shape) if size != 1 and strides[dim]]
        index, rest = [0] * len(shape), address - self.low
        for dim in sorted(moving, key=lambda dim: -abs(strides[dim])):
            steps, rest = divmod(rest, abs(strides[dim]))
            index[dim] = steps if strides[dim] > 0 else shape[dim] - 1 - steps
        if not moving:
            index[-1], rest = divmod(rest, self.item_bytes)
        return Element(self.name, self.shape, tuple(index) if rest < self.item_bytes else None)
