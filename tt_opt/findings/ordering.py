"""Which accesses of other programs a program comes after, by releases and acquires.

A vector clock for each address would grow with the grid. So each release only points at those that it comes after, and
a program searches that graph when two accesses conflict. What it has searched, it does not search again.

Only accesses that the shadow memory still remembers can conflict. From time to time a sweep merges the releases that
lead to the same ones of those, so that the graph is bounded by the memory touched, however many programs have run.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from tt_opt.ir.graphs import reachable

MIN_GROWTH = 4096  # Between two sweeps, in releases and their edges.
MIN_WINDOW = 256
_ACCESSES_PER_GROWTH = 8  # A sweep reads so many remembered accesses in the time that one release takes.
_MAX_SHORTCUTS = 16
_NOBODY = _OWN = -1  # In place of a program, and of an address.


@dataclass(slots=True, eq=False)
class Release:
    """It covers the accesses of `program` after `since` and up to `time`, and all that the `earlier` ones cover."""

    number: int  # Higher than those of the earlier ones.
    earlier: tuple["Release", ...]
    program: int = _NOBODY
    since: int = 0
    time: int = 0
    shortcuts: tuple[tuple[int, int], ...] = ()  # Programs and times that a search of the earlier ones would find.


class Releases:
    """Of one launch. `remembered()` gives the programs and the times of all past accesses that may be asked about."""

    def __init__(self, remembered: Callable[[], tuple[np.ndarray, np.ndarray]]) -> None:
        self.latest: dict[int, Release] = {}  # By address. Each leads to the earlier ones there.
        self.numbers, self.sweeps = count(), 0
        self._remembered, self._room = remembered, MIN_GROWTH

    def note_growth(self, size: int) -> None:
        """A sweep waits until the growth has paid for it, so that time stays linear."""
        self._room -= size
        if self._room < 0:
            programs, times = self._remembered()
            releases = sorted(self._reachable(), key=lambda release: release.number)
            needed = _covering(releases, programs, times)
            # A graph that is large for what it has to tell gets a wider window, and in the end one that is never full.
            _merge(releases, needed, MIN_WINDOW * (1 + len(releases) // (1 + len(needed) + len(self.latest))))
            left = sum(1 + len(release.earlier) for release in self._reachable())
            self._room = max(MIN_GROWTH, left, len(times) // _ACCESSES_PER_GROWTH)
            self.sweeps += 1

    def _reachable(self) -> list[Release]:
        return list(reachable(self.latest.values(), lambda release: release.earlier))


def _covering(releases: Sequence[Release], programs: np.ndarray, times: np.ndarray) -> set[Release]:
    """Those that are the first of their program after one of these accesses."""
    accesses = np.sort(programs.astype(np.int64) << 32 | times)
    spans = np.array([(each.program, each.since, each.time) for each in releases], np.int64).reshape(-1, 3)
    first, end = (accesses.searchsorted((spans[:, 0] << 32) + spans[:, side], "right") for side in (1, 2))
    return {releases[index] for index in np.flatnonzero(first < end).tolist()}


def _merge(releases: Sequence[Release], needed: set[Release], window: int) -> None:
    """Turn each edge to the oldest release that leads to the same `needed` ones, or drop it if it leads to none.

    Every release still leads to the needed ones that it did, so whoever holds one may go on using it. What one leads to
    is a set of bits. After `window` bits they start afresh, and an older release gets one bit for all that it leads to.
    """
    stand_ins: dict[Release, Release] = {}
    bits: dict[Release, int] = {}
    oldest: dict[int, Release] = {}  # By its bits.
    used = 0
    for release in releases:
        if used > window:
            bits, oldest, used = {}, {}, 0
        release.earlier = tuple(dict.fromkeys(stand_ins[each] for each in release.earlier if each in stand_ins))
        leads_to = 0
        for each in [*release.earlier, release] if release in needed else release.earlier:
            if each not in bits:
                bits[each] = 1 << used | (leads_to if each is release else 0)
                oldest[bits[each]], used = each, used + 1
            leads_to |= bits[each]
        if leads_to:
            stand_ins[release] = oldest.setdefault(leads_to, release)
            bits.setdefault(stand_ins[release], leads_to)


class History:
    """Of one program. Its time is any positive number that does not fall, and that rises after each release."""

    def __init__(self, program: int, releases: Releases) -> None:
        self.program, self._releases, self._released = program, releases, 0
        self._heads: dict[int, Release] = {}  # By address. All that it comes after can be reached from these.
        self._shortcuts: dict[int, int] = {}  # What it asked for, the next holder of a lock will probably ask for too.
        self._start_search()

    def _start_search(self) -> None:
        self._seen, self._unsearched = set(self._heads.values()), deque(self._heads.values())
        self._times: dict[int, int] = {}
        self._sweeps = self._releases.sweeps

    def acquire(self, address: int) -> None:
        if self._sweeps != self._releases.sweeps:  # The old search would keep alive what has been swept away.
            self._start_search()
        if (release := self._releases.latest.get(address)) and release not in self._seen:
            self._seen.add(release)
            self._heads[address] = release
            self._unsearched.appendleft(release)

    def release(self, addresses: list[int], time: int) -> None:
        """Whoever acquires one of them later also comes after the earlier releases there."""
        latest, numbers, heads = self._releases.latest, self._releases.numbers, tuple(self._heads.values())
        own = Release(next(numbers), heads, self.program, self._released, time, tuple(self._shortcuts.items()))
        joined: dict[Release, Release] = {}  # A tile of atomics finds the same release at many addresses.
        for address in addresses:
            before = latest.get(address)
            if before is None or before in self._seen or before is self._heads.get(_OWN):
                latest[address] = own
            else:
                latest[address] = joined[before] = joined.get(before) or Release(next(numbers), (own, before))
        self._heads, self._released = {_OWN: own}, time
        self._releases.note_growth(1 + len(heads) + 3 * len(joined))

    def comes_after(self, program: int, time: int) -> bool:
        times = self._times
        while times.get(program, -1) < time:
            if not self._unsearched:
                return False
            release = self._unsearched.popleft()
            for other, covered in ((release.program, release.time), *release.shortcuts):
                times[other] = max(covered, times.get(other, -1))
            fresh = [earlier for earlier in release.earlier if earlier not in self._seen]
            self._seen.update(fresh)
            self._unsearched += fresh
        if len(self._shortcuts) < _MAX_SHORTCUTS:
            self._shortcuts[program] = times[program]
        return True
