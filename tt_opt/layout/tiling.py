"""Building a layout from the inside out."""

from collections.abc import Iterable, Sequence
from operator import mod
from typing import Self

from tt_opt.layout.gf2 import log2
from tt_opt.layout.linear import LinearLayout


class Tiling:
    """A tile that grows as bits are given to inputs, and is finally fitted to a shape.

    Tiling(2).grow("register", 1, 2).grow("lane", 1, 4).grow("lane", 0, 8).fit((16, 8), "register", (1, 0))
    """

    def __init__(self, rank: int, inputs: Iterable[str] = ("register", "lane", "warp")) -> None:
        self.sizes = [1] * rank
        self.bases: dict[str, list[Sequence[int]]] = {name: [] for name in inputs}

    def grow(self, name: str, dim: int, factor: int) -> Self:
        """Further bits of an input make the tile `factor` times as long."""
        for _ in range(log2(factor)):
            coords = [0] * len(self.sizes)
            coords[dim] = self.sizes[dim]
            self.bases[name].append(coords)
            self.sizes[dim] *= 2
        return self

    def grow_all(
        self, name: str, factors: Sequence[int], order: Iterable[int], copies_along: int | None = None
    ) -> Self:
        for dim in order:
            if dim == copies_along:
                self.copy(name, factors[dim])
            else:
                self.grow(name, dim, factors[dim])
        return self

    def copy(self, name: str, count: int) -> Self:
        """Further bits of an input select `count` copies."""
        self.bases[name] += [[0] * len(self.sizes)] * log2(count)
        return self

    def add(self, name: str, coords: Sequence[int]) -> Self:
        self.bases[name].append(coords)
        self.sizes = [max(size, 1 << coord.bit_length()) for size, coord in zip(self.sizes, coords)]
        return self

    def cover(self, shape: Sequence[int], name: str, order: Iterable[int]) -> Self:
        """Repeat the tile, by further bits of one input, until it is no smaller than `shape`."""
        for dim in order:
            self.grow(name, dim, max(1, shape[dim] // self.sizes[dim]))
        return self

    def fit(
        self, shape: Sequence[int], name: str, order: Iterable[int], cga: Sequence[Sequence[int]] = ()
    ) -> LinearLayout:
        """Cover each CTA's share of `shape`. Where the tile is larger than that, it holds copies."""
        share = shape_per_cta(shape, cga)
        self.cover(share, name, order)
        whole = LinearLayout(shape)
        inputs = {
            input: [whole.element(map(mod, base, share)) for base in bases] for input, bases in self.bases.items()
        }
        blocks = [whole.element([tiles * size for tiles, size in zip(base, share)]) for base in cga]
        return LinearLayout(shape, **{"block": blocks, **inputs})


def shape_per_cta(shape: Sequence[int], cga: Sequence[Sequence[int]]) -> tuple[int, ...]:
    if not cga:
        return tuple(shape)
    splits = [1 << max((base[dim] for base in cga), default=0).bit_length() for dim in range(len(shape))]
    return tuple(max(1, size // split) for size, split in zip(shape, splits))
