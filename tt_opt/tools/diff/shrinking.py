"""Looking for the smallest case on which two kernels differ."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tt_opt.tools.diff.comparison import Comparison, Trial


def smallest(comparison: Comparison, trial: Trial) -> Trial:
    """Fewer programs, then each size, then plainer data, while they differ. No failure replaces a wrong result."""
    cases = comparison.cases

    def accepts(**changes: Any) -> bool:
        nonlocal trial
        candidate = comparison.trial(trial.case.plan._replace(**changes))
        if is_kept := candidate.differs and (trial.has_failed or not candidate.has_failed):
            trial = candidate
        return is_kept

    def with_programs(axis: int, count: int) -> bool:
        programs = trial.case.plan.programs
        return accepts(programs=(*programs[:axis], count, *programs[axis + 1 :]))

    def with_size(index: int, count: int) -> bool:
        return accepts(sizes={**trial.case.plan.sizes, index: count * cases.multiple_of(index)})

    # The recipe gives a size by how many it has made up before, so all are fixed first.
    fixed = {index: trial.case.args[index] for index in cases.sizes}
    trial, before = trial._replace(case=trial.case._replace(plan=trial.case.plan._replace(sizes=fixed))), None
    while trial.case.plan != before:  # One size may have held another up.
        before = trial.case.plan
        for axis in range(0 if all(side.grid for side in cases.sides) else 3):
            _lower(trial.case.plan.programs[axis], partial(with_programs, axis))
        for index in cases.sizes:
            _lower(trial.case.args[index] // cases.multiple_of(index), partial(with_size, index))
    for index in cases.arrays:
        accepts(ones=trial.case.plan.ones | {index})
    return trial


def _lower(count: int, accepts: Callable[[int], bool]) -> None:
    """Offers counts from 1 up, as small cases are quick to run: doubling, and then halving the gap that is left."""
    refused, step = 0, 1
    while refused + 1 < count:
        candidate = min(refused + step, (refused + count + 1) // 2, count - 1)
        if accepts(candidate):
            count = candidate
        else:
            refused, step = candidate, 2 * step
