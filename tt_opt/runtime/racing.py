"""Finding the fastest of many candidates with few runs.

They run in turns, so that a clock that rises or a neighbour that wakes slows them all alike. After each round, one
whose best time is clearly behind the leader's usual time drops out. So the runs go to the candidates that are close.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from statistics import median
from typing import TypeVar

from tt_opt.codegen.artifacts import Metadata

T = TypeVar("T", bound=Hashable)

# For each round: the most runs of a candidate, and how far behind it may be afterwards.
_ROUNDS = ((1, 2.0), (4, 1.15), (12, 1.04), (32, 1.0))
_MILLISECONDS_PER_ROUND = 25  # For each candidate. A long run says more than a short one.


def race(candidates: Sequence[T], time: Callable[[list[T]], list[float]]) -> dict[T, list[float]]:
    """Each candidate's milliseconds. `time` runs those in a list, in order. They must have run once already."""
    times: dict[T, list[float]] = {candidate: [] for candidate in candidates}
    left, runs_that_fit = list(candidates), 1
    for runs, margin in _ROUNDS:
        turns = left * min(runs, runs_that_fit)
        for candidate, milliseconds in zip(turns, time(turns), strict=True):
            times[candidate].append(milliseconds)
        lead = min(median(times[candidate]) for candidate in left)
        left = [candidate for candidate in left if min(times[candidate]) <= margin * lead]
        if len(left) == 1:
            break
        runs_that_fit = 1 + int(_MILLISECONDS_PER_ROUND / max(lead, 1e-3))
    return times


def fingerprint(code: bytes, metadata: Metadata) -> str:
    """Is equal for builds that run alike. The stages count only through the code that they give."""
    launch = {key: value for key, value in metadata.items() if key != "num_stages"}
    return hashlib.sha256(code + repr(launch).encode()).hexdigest()
