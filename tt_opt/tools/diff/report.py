"""The verdict, in words."""

from collections.abc import Iterator, Sequence

import numpy as np

from tt_opt.compiler.stages import Level, level_of
from tt_opt.tools.diff.cases import Case, Cases
from tt_opt.tools.diff.comparison import Comparison, Trial
from tt_opt.tools.diff.coverage import unreached
from tt_opt.tools.tolerances import far_apart

_MAX_SHOWN = 16  # Elements of an array.
_MAX_LINES = 4


def launch_text(cases: Cases, case: Case) -> str:
    arrays = cases.typed(case.args)
    values = [
        f"{arrays[index].dtype}{list(arrays[index].shape)}" if index in arrays else f"{arg:.9g}"
        for index, arg in enumerate(case.args)
    ]
    listed = ", ".join(f"{parameter.name}={value}" for parameter, value in zip(cases.parameters, values))
    first, second = (",".join(map(str, grid)) for grid in case.grids)
    return f"({listed}) on the grid {first}" + ("" if first == second else f" for A and {second} for B")


def sameness(comparison: Comparison, trials: Sequence[Trial], edge_trials: Sequence[Trial]) -> Iterator[str]:
    yield _closeness(comparison, trials)
    if edge_trials:
        count = sum(trial.is_fit for trial in edge_trials)
        yield f"their IR also agrees on {count} of {len(edge_trials)} sets with edge values"
    # At later stages the compiler has added branches of its own.
    written = [side for side in comparison.sides if side.module and level_of(side.module) is Level.TTIR]
    ops = (op for side in written if side.module for op in unreached(side.module, side.computed))
    if lines := list(dict.fromkeys(f"{frame.file}:{frame.line}" for op in ops for frame in op.loc.frames()[-1:])):
        more = ", …" if len(lines) > _MAX_LINES else ""
        yield f"no input reached the code at {', '.join(lines[:_MAX_LINES])}{more}; try other --arg or --grid"


def _closeness(comparison: Comparison, trials: Sequence[Trial]) -> str:
    fit = [trial for trial in trials if trial.is_fit]
    inputs = "the given inputs" if comparison.cases.is_given else f"{len(fit)} of {len(trials)} sets of inputs"
    inputs += " (the others were dropped)" if len(fit) < len(trials) else ""
    count, furthest = 0, (0.0, "")
    for trial in fit:
        first, second = (comparison.cases.typed(run.args) for run in trial.runs)
        for index in first:
            a, b = first[index].ravel(), second[index].ravel()
            places = np.flatnonzero(a.view(f"u{a.itemsize}") != b.view(f"u{a.itemsize}"))
            with np.errstate(all="ignore"):
                gaps = np.nan_to_num(np.abs(a[places].astype(np.float64) - b[places].astype(np.float64)))
            if places.size:
                place, count = places[gaps.argmax()], count + places.size
                furthest = max(furthest, (gaps.max(), f"{a[place]!s} and {b[place]!s}"))
    if not count:
        return f"the same, bit for bit, on {inputs}"
    how_many = "1 element differs" if count == 1 else f"{count:,} elements differ"
    allowed = f"a share of {comparison.tolerance:.2g} is allowed"
    return f"the same but for rounding, on {inputs}: {how_many}, at most as {furthest[1]} do ({allowed})"


def difference(comparison: Comparison, trial: Trial) -> Iterator[str]:
    cases, failures = comparison.cases, [run.failure for run in trial.runs]
    if trial.has_failed:
        failing, other = ("A", "B") if failures[0] else ("B", "A")
        yield f"different: {failing} fails where {other} does not"
        yield from (failure.report for failure in failures if failure)
    else:
        yield from _wrong_element(comparison, trial)
    yield f"{'the case' if cases.is_given else 'the smallest case found'}: {launch_text(cases, trial.case)}"
    plan = trial.case.plan
    for index, array in cases.typed(trial.case.args).items():
        if index in plan.ones:
            yield f"  {cases.parameters[index].name} = 1 in every element"
        elif array.size <= _MAX_SHOWN:
            yield f"  {cases.parameters[index].name} = [{', '.join(map(str, array.ravel()))}]"
        elif plan.filling and index in plan.filling.arrays:
            yield f"  {cases.parameters[index].name} holds {plan.filling.description}"
    if _is_written_by_one(cases, trial) and not all(side.grid for side in comparison.sides):
        yield "note: the grid is made up; if the kernels share out their work differently, give each its --grid"


def _is_written_by_one(cases: Cases, trial: Trial) -> bool:
    initial, a, b = (cases.typed(args) for args in (trial.case.args, *(run.args for run in trial.runs)))
    return any(((a[i] == initial[i]) | (b[i] == initial[i]))[wrong].all() for i, wrong in trial.wrong.items())


def _wrong_element(comparison: Comparison, trial: Trial) -> Iterator[str]:
    cases, index = comparison.cases, min(trial.wrong)
    place = tuple(np.argwhere(trial.wrong[index])[0].tolist())
    initial, a, b = (cases.typed(args)[index] for args in (trial.case.args, *(run.args for run in trial.runs)))
    count = sum(int(each.sum()) for each in trial.wrong.values())
    first, second = (
        f"{x[place]!s}" + (" (as before the launch)" if x[place] == initial[place] else "") for x in (a, b)
    )
    more = f"; {count:,} elements differ" if count > 1 else ""
    yield f"different: {cases.parameters[index].name}{list(place)} is {first} in A and {second} in B{more}"
    for side, result, run in zip(comparison.sides, (a, b), trial.interpreted):
        meant = cases.typed(run.args)[index] if run else result
        if far_apart(meant, result, initial, comparison.usual_tolerance)[place]:
            yield f"{side.label}'s code does not compute what its own IR does, which gives {meant[place]!s}"
