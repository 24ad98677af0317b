"""Which accesses of other programs a program comes after, by releases and acquires.

A vector clock for each address would grow with the grid. So each release only points at those that it comes after, and
a program searches that graph when two accesses conflict. What it has searched, it does not search again.
"""

from collections import deque
from dataclasses import dataclass

_MAX_SHORTCUTS = 16


@dataclass(slots=True, eq=False)
class Release:
    times: dict[int, int]  # By program: it covers the accesses up to that time.
    earlier: tuple["Release", ...]


Releases = dict[int, Release]  # The latest at each address, for one launch.


class History:
    """Of one program. Its time is any number that does not fall, and that rises after each release."""

    def __init__(self, program: int, releases: Releases) -> None:
        self.program, self._releases = program, releases
        self._heads: list[Release] = []  # All that it comes after can be reached from these.
        self._seen: set[Release] = set()
        self._unsearched: deque[Release] = deque()
        self._times: dict[int, int] = {}
        self._shortcuts: dict[int, int] = {}  # What it asked for, the next holder of a lock will probably ask for too.

    def acquire(self, address: int) -> None:
        if (release := self._releases.get(address)) and release not in self._seen:
            self._seen.add(release)
            self._heads.append(release)
            self._unsearched.appendleft(release)

    def release(self, addresses: list[int], time: int) -> None:
        """Whoever acquires one of them later also comes after the earlier releases there."""
        own = Release({**self._shortcuts, self.program: time}, tuple(self._heads))
        self._heads = [own]
        self._seen.add(own)
        for address in addresses:
            before = self._releases.get(address)
            self._releases[address] = own if before is None or before in self._seen else Release({}, (own, before))

    def comes_after(self, program: int, time: int) -> bool:
        while self._times.get(program, -1) < time:
            if not self._unsearched:
                return False
            release = self._unsearched.popleft()
            for other, covered in release.times.items():
                self._times[other] = max(covered, self._times.get(other, -1))
            fresh = [earlier for earlier in release.earlier if earlier not in self._seen]
            self._seen.update(fresh)
            self._unsearched += fresh
        if len(self._shortcuts) < _MAX_SHORTCUTS:
            self._shortcuts[program] = self._times[program]
        return True
