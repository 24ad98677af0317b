"""A set of the threads of one CTA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import numpy as np

from tt_opt.native import Units, native
from tt_opt.ptxsim.types import Array

WARP = 32
WARPGROUP = 128


_Value = TypeVar("_Value")


class _lazy(Generic[_Value]):  # noqa: N801
    """`cached_property` without its lock, which in Python 3.11 costs more than these values do."""

    def __init__(self, compute: Callable[[Threads], _Value]) -> None:
        self._compute = compute

    def __get__(self, threads: Threads, owner: type) -> _Value:
        value = threads.__dict__[self._compute.__name__] = self._compute(threads)
        return value


class Threads:
    """Immutable. `mask` covers whole warps, even if the CTA's last warp is not full."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.count = mask.tobytes().count(1)
        self.is_all = self.count == len(mask)
        self._last_selection: tuple[Array, bool, Threads] | None = None

    @_lazy
    def ids(self) -> Array:
        return self.mask.nonzero()[0]

    @_lazy
    def warp_of_each(self) -> Array:
        return self.ids >> 5

    @_lazy
    def slots(self) -> Array:
        """For each thread, 64 times its warp plus its lane."""
        return self.ids + (self.ids & -WARP)

    @_lazy
    def warps(self) -> Array:
        return self.lane_bits.nonzero()[0]

    @_lazy
    def warp_bits(self) -> int:
        return sum(1 << warp for warp in self.warps.tolist())

    @_lazy
    def warpgroups(self) -> list[int]:
        return sorted({warp >> 2 for warp in self.warps.tolist()})

    @_lazy
    def lane_bits(self) -> Array:
        """For each warp of the CTA, its lanes in this set."""
        return ballot(self.mask)

    def fills(self, group_size: int) -> bool:
        """Whether the set is made of whole warps, or of whole warpgroups."""
        if self.is_all:
            return not self.count % group_size
        return self.count == group_size * len(self.warps if group_size == WARP else self.warpgroups)

    def pick(self, values: Array) -> Array:
        return values if self.is_all else values[self.ids]

    def where(self, predicate: Array, negated: bool = False) -> Threads:
        """Runs of instructions share a guard, and registers are never changed in place, so the last answer is kept."""
        last = self._last_selection
        if last and last[0] is predicate and last[1] == negated:
            return last[2]
        if self.is_all and (1 if negated else 0) not in predicate.tobytes():
            return self
        selected = Threads(self.mask > predicate if negated else self.mask & predicate)
        if selected.count == self.count:
            return self
        self._last_selection = predicate, negated, selected
        return selected

    def without(self, other: Threads) -> Threads:
        return Threads(self.mask > other.mask)

    def group_by(self, values: Array) -> Iterator[tuple[int, Threads]]:
        """Each value that these threads hold in a register, with those that hold it."""
        own = self.pick(values)
        if is_uniform(own):
            yield int(own[0]), self
            return
        for value in np.unique(own):
            yield int(value), Threads(self.mask & (values == value))


@native
def is_uniform(values: Units) -> int:
    first = values[0]
    for index in range(len(values)):
        if values[index] != first:
            return 0
    return 1


def ballot(flags: Array) -> Array:
    """One word for each warp, with a bit for each lane."""
    return np.packbits(flags, bitorder="little").view(np.uint32)
