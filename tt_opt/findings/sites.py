"""The places at which checks were compiled into a kernel. Its code names each by a number, from 1."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tt_opt.ir.locations import UNKNOWN, CallSiteLocation, FileLocation, Location

LOAD, STORE, ATOMIC, POLL = range(4)  # How an access conflicts with others. A poll does with none.
MASKED = -(1 << 63)  # In place of the address of an element that is masked off.
WRAPPED = MASKED + 1  # In place of one whose offset has overflowed.
BOX_RANK = 3


class Site(NamedTuple):
    """It goes through JSON, so its sequences may be lists."""

    role: str  # "access", "loop", "cause", or the kind of finding that it reports.
    frames: Sequence[tuple[str, int, int]]
    text: str = ""  # Its part of a message.
    shape: Sequence[int] = ()
    causes: Sequence[int] = ()  # The sites that a report of it points to.
    # For an access.
    kind: int = LOAD
    item_bytes: int = 0
    kernel: str = ""  # Empty in a called function.
    parameters: Sequence[int] | None = None  # Those that its pointer may come from, if that is known.
    acquires: bool = False
    releases: bool = False
    is_watched: bool = False  # A loop may be waiting for its memory to change.
    is_spread: bool = False  # It loads a scalar that all threads use.
    is_box: bool = False  # Its mask is no more than bounds on each index.
    steps: Sequence[int] = ()  # How far apart in the tile the neighbours along each side of that box are.

    @property
    def loc(self) -> Location:
        places: list[Location] = [FileLocation(*frame) for frame in self.frames]
        return reduce(CallSiteLocation, places) if places else UNKNOWN
