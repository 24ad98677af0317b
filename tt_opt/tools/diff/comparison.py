"""Running both kernels on a case, and telling a difference from rounding and from unfit inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tt_opt.compiler.stages import level_of
from tt_opt.ir.types import FloatType
from tt_opt.syntax import print_module
from tt_opt.tools.diff.cases import Case, Cases, Plan
from tt_opt.tools.diff.sides import UNFIT, Run
from tt_opt.tools.made_up_inputs import BUFFER_SIZES, stored_type
from tt_opt.tools.tolerances import far_apart, tolerance_for, tolerance_of

Elements = dict[int, np.ndarray]  # A mask, by the position of each array.

_EDGE_SIZE = 64  # Edge values go into the smallest set that has such sizes.
_EDGE_NUDGES = 8


class Trial(NamedTuple):
    case: Case
    runs: list[Run]
    interpreted: list[Run | None]  # What each side's own IR gives.
    is_fit: bool  # Whether the inputs suit the kernels.
    wrong: Elements = {}  # Those that differ by more than rounding.

    @property
    def has_failed(self) -> bool:
        return any(run.failure for run in self.runs)

    @property
    def has_effect(self) -> bool:
        pairs = zip(self.case.args, self.runs[0].args)
        return any(isinstance(old, np.ndarray) and old.tobytes() != new.tobytes() for old, new in pairs)

    @property
    def is_telling(self) -> bool:
        return self.is_fit and not self.has_failed and self.has_effect

    @property
    def differs(self) -> bool:
        return self.is_fit and (self.has_failed or bool(self.wrong))


class Comparison:
    def __init__(self, cases: Cases, tolerance: float | None) -> None:
        self.cases, self.sides = cases, cases.sides
        self.usual_tolerance = self._usual_tolerance()
        self.tolerance = self.usual_tolerance if tolerance is None else tolerance

    def _usual_tolerance(self) -> float:
        """Of PTX alone it is known only what its arrays hold."""
        if modules := [side.module for side in self.sides if side.module]:
            return max(map(tolerance_of, modules))
        types = [stored_type(param.type) for param in self.cases.function.params]
        return max(
            (tolerance_for(type, type.mantissa_bits) for type in types if isinstance(type, FloatType)), default=0
        )

    def trials(self) -> list[Trial]:
        """A kernel may count on its grid having no program too many."""
        found = []
        for plan in self.cases.plans():
            trial = self.trial(plan)
            if not trial.is_fit and plan.programs != (1, 1, 1) and not all(side.grid for side in self.sides):
                trial = max(trial, self.trial(plan._replace(programs=(1, 1, 1))), key=lambda each: each.is_fit)
            found.append(trial)
        return found

    def edge_trials(self, trials: Sequence[Trial]) -> list[Trial]:
        """Compilers may differ on what such values lead to. So only the IR is compared, if it is not the same text."""
        bases = [trial.case for trial in trials if trial.is_telling and all(trial.interpreted)]
        if not bases or len({print_module(side.module) for side in self.sides if side.module}) == 1:
            return []
        base = next((case for case in reversed(bases) if case.plan.recipe.size >= _EDGE_SIZE), bases[0])
        return [self.trial(plan) for plan in self.cases.edge_plans(base)]

    def unfinished(self, trials: Sequence[Trial]) -> Trial | None:
        """One that only one kernel has ended. It says nothing between stages, as a later one has more loops."""
        levels = [level_of(side.module) for side in self.sides if side.module]
        halves = (trial for trial in trials if sum(bool(run.failure) for run in trial.runs) == 1)
        return next(halves, None) if levels[:1] == levels[1:] else None

    def trial(self, plan: Plan) -> Trial:
        for buffer_size in BUFFER_SIZES if self.cases.arrays else BUFFER_SIZES[:1]:
            case = self.cases.build(plan, buffer_size)
            first = self._run(0, case)
            if not (first[0].failure and first[0].failure.kind == "out-of-bounds"):
                break
        second = self._run(1, case)
        runs, interpreted = [first[0], second[0]], [first[1], second[1]]
        kinds = [run.failure.kind for run in runs if run.failure]
        # The simulator divides by zero, and takes one thread's two stores to a place in order. Only IR shows those.
        is_one_sided = None in interpreted and any(run and run.failure for run in interpreted)
        excuses = (UNFIT, "race", "undefined") if is_one_sided else (UNFIT,)
        if kinds:
            return Trial(case, runs, interpreted, is_fit=len(kinds) == 1 and kinds[0] not in excuses)
        wrong = self._far_apart(case, runs[0], runs[1], self.tolerance)
        if wrong and interpreted[0] and interpreted[1]:
            wrong = _without(wrong, self._undefined(case, runs, interpreted[0], interpreted[1], wrong))
            if not wrong:
                return Trial(case, runs, interpreted, is_fit=False)
        if wrong and self.tolerance:
            wrong = _without(wrong, self._within_reach_of_rounding(case, *runs))
        return Trial(case, runs, interpreted, True, wrong)

    def _run(self, index: int, case: Case) -> tuple[Run, Run | None]:
        side, grid = self.sides[index], case.grids[index]
        interpreted = side.interpret(grid, case.args)
        if interpreted and (interpreted.failure or not side.code or case.plan.is_edge):
            return interpreted, interpreted
        return side.execute(grid, case.args), interpreted

    def _far_apart(self, case: Case, one: Run, other: Run, tolerance: float) -> Elements:
        initial, first, second = map(self.cases.typed, (case.args, one.args, other.args))
        changed = [index for index in initial if first[index].tobytes() != second[index].tobytes()]
        return _without({i: far_apart(first[i], second[i], initial[i], tolerance) for i in changed}, {})

    def _undefined(self, case: Case, runs: Sequence[Run], in_a: Run, in_b: Run, wrong: Elements) -> Elements:
        """Where the two IRs agree, and the code departs from them through no fault of a compiler's.

        That is so if both sides depart, or if the interpreter has met something undefined.
        """
        departs = [self._far_apart(case, *pair, self.usual_tolerance) for pair in zip((in_a, in_b), runs)]
        if not (in_a.has_met_undefined and in_b.has_met_undefined):
            wrong = {index: departs[0][index] & departs[1][index] for index in departs[0] if index in departs[1]}
        return _without(wrong, self._far_apart(case, in_a, in_b, self.tolerance))

    def _within_reach_of_rounding(self, case: Case, first: Run, second: Run) -> Elements:
        """Where a sum cancels or a comparison is close, one rounding moves a result far, even if it is an integer.

        So a result is also right if it lies among those that the first kernel gives for inputs a little to each side.
        With edge values, a few of those may show too little. If it moves far, any number will do.
        """
        seeds = range(_EDGE_NUDGES if case.plan.is_edge else 1)
        nudged = (case._replace(args=self._nudged(case.args, seed, sign)) for seed in seeds for sign in (1, -1))
        nearby = [run for each in nudged if not (run := self._run(0, each)[0]).failure]
        results, found = [self.cases.typed(run.args) for run in (first, *nearby)], {}
        for index, array in self.cases.typed(second.args).items():
            with np.errstate(all="ignore"):
                values = np.array([result[index] for result in results]).astype(np.float64)
                low, high, got = values.min(0), values.max(0), array.astype(np.float64)
            found[index] = (low < high) & (low <= got) & (got <= high)
            if case.plan.is_edge:
                moved = np.any([far_apart(results[0][index], each[index], None, self.tolerance) for each in results], 0)
                found[index] |= moved & (np.isfinite(got) | ~np.isfinite(values).all(0))
        return found

    def _nudged(self, args: Sequence[Any], seed: int, sign: int) -> list[Any]:
        """Equal numbers move alike, so that a tie stays one. With seed 0, all move as far as they may."""
        random, nudged = np.random.default_rng(seed), {}
        for index, array in self.cases.typed(args).items():
            if array.dtype.kind not in "biu":
                with np.errstate(all="ignore"):
                    numbers, places = np.unique(array.astype(np.float64), return_inverse=True)
                    shares = random.uniform(-1, 1, numbers.shape)
                    numbers *= 1 + sign * self.tolerance / 4 * (shares if seed else np.sign(shares))
                    moved = numbers.astype(array.dtype)[places].reshape(array.shape)
                nudged[id(args[index])] = moved.view(args[index].dtype)
        return [nudged.get(id(arg), arg) for arg in args]


def _without(elements: Elements, excused: Elements) -> Elements:
    left = {index: each & ~excused[index] if index in excused else each for index, each in elements.items()}
    return {index: each for index, each in left.items() if each.any()}
