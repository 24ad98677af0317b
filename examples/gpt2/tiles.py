"""Which tiles each kernel takes, by the size of its job. Those for a GPU were chosen by timing them on an H200."""

import os
from typing import NamedTuple

MULTIPROCESSORS = 132
CPU_THREADS = len(os.sched_getaffinity(0))


class Tile(NamedTuple):
    rows: int
    widths: tuple[int, ...]  # Of the one or two tiles that a program of a product takes.
    depth: int = 64
    warps: int = 4
    without: tuple[str, ...] = ()  # Passes to leave out.

    @property
    def columns(self) -> int:
        return sum(self.widths)


# In a single wave nothing hides a program's start and end, so more warps share them. A second team would stand idle.
ONE_TEAM = ("alternate-tiles",)
FOR_ONE_WAVE = (
    Tile(64, (32,), 128),
    Tile(64, (64,), 128),
    Tile(64, (128,), warps=8),
    Tile(128, (128,), warps=8, without=ONE_TEAM),
    Tile(128, (128, 64), warps=8, without=ONE_TEAM),
)
# With the rough share of the best speed that each can reach, since small tiles read more.
FOR_MANY_WAVES = {Tile(128, (128,)): 1.0, Tile(64, (128, 64)): 0.85, Tile(64, (64,)): 0.55}
ATTENTION = Tile(64, (64,))


def blocks(size: int, block: int) -> int:
    return -(-size // block)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def product(device: str, rows: int, columns: int, depth: int) -> Tile:
    """The widest that leaves each CPU thread a few. On a GPU, the smallest that makes one wave, or the quickest."""
    if device == "cpu":
        height, width = min(128, max(16, power_of_two(rows))), 128
        while columns % width or (width > 16 and blocks(rows, height) * columns // width < 3 * CPU_THREADS):
            width //= 2
        return Tile(height, (width,))

    def fits(tile: Tile) -> bool:
        return columns % tile.columns == 0 and depth % tile.depth == 0

    def waves(tile: Tile) -> int:
        return blocks(blocks(rows, tile.rows) * columns // tile.columns, MULTIPROCESSORS)

    def cost(tile: Tile) -> float:
        return waves(tile) * tile.rows * tile.columns / FOR_MANY_WAVES[tile]

    single = [tile for tile in FOR_ONE_WAVE if fits(tile) and waves(tile) == 1]
    return single[0] if single else min(filter(fits, FOR_MANY_WAVES), key=cost)


def matvec(device: str, depth: int) -> Tile:
    return Tile(1, (64 if device == "cpu" else blocks(4096, power_of_two(depth)),))


def recall(device: str) -> Tile:
    return Tile(1, (64,)) if device == "cpu" else Tile(1, (256,), warps=16)
