"""`--check-by-execution`: interpreting the IR around each pass, to find the first that changes a result."""

import io
import math
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from tt_opt import interp
from tt_opt.compiler.planning import Run
from tt_opt.compiler.runner import Observer
from tt_opt.compiler.stages import IMPORTS, level_of
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import CompileError, Op
from tt_opt.ir.diagnostics import Diagnostic, dropped_diagnostics, report
from tt_opt.passes.registry import PipelineError
from tt_opt.syntax import print_module
from tt_opt.tools import made_up_inputs as made_up
from tt_opt.tools.tolerances import far_apart, tolerance_of

_GROWTH = 1000  # How many times more loop iterations a function may make once it is lowered.


class Outcome(NamedTuple):
    arrays: dict[str, np.ndarray]  # By a description: "result 0", "argument 2 (%out)".
    printed: list[str]


class Launch(NamedTuple):
    kernel: str
    grid: made_up.Grid
    args: list[Any]
    buffers: dict[int, tuple[str, np.dtype]]  # The description and the true dtype, by position.
    max_iterations: float

    def inputs(self) -> dict[str, np.ndarray]:
        return {label: self.args[index].view(dtype) for index, (label, dtype) in self.buffers.items()}

    def run(self, module: Module, growth: int = 1, check_claims: bool = True) -> Outcome:
        copies = {id(arg): arg.copy() for arg in self.args if isinstance(arg, np.ndarray)}
        args = [copies.get(id(arg), arg) for arg in self.args]
        with redirect_stdout(io.StringIO()) as printed, dropped_diagnostics():
            limit = self.max_iterations * growth
            results = interp.run(module, self.grid, args, self.kernel, max_iterations=limit, check_claims=check_claims)
        arrays = {f"result {index}": np.asarray(result) for index, result in enumerate(results)}
        return Outcome(arrays | self._replace(args=args).inputs(), sorted(printed.getvalue().splitlines()))

    def __str__(self) -> str:
        words = [f"{arg.dtype}{list(arg.shape)}" if isinstance(arg, np.ndarray) else str(arg) for arg in self.args]
        return f"@{self.kernel}({', '.join(words)}) on the grid {','.join(map(str, self.grid))}"


class ExecutionCheck(Observer):
    """`args` has None for each value to make up. One check may see several modules; `require_comparison` ends it."""

    def __init__(self, kernel: str | None = None, args: Sequence[Any] = (), grid: made_up.Grid | None = None) -> None:
        self._kernel, self._args, self._grid = kernel, args, grid
        self._trials: list[tuple[Launch, Outcome]] = []
        self._text, self._is_waiting = "", False
        self._tolerance = 0.0
        self._unchecked: list[CompileError] = []
        self.comparisons = 0

    def start(self, module: Module) -> None:
        self._text, self._trials = print_module(module), []
        self._is_waiting = level_of(module) in IMPORTS
        if self._is_waiting:
            return
        self._tolerance = tolerance_of(module)
        is_chosen = self._kernel or self._args
        for function in [module.kernel(self._kernel)] if is_chosen else module.functions:
            if (is_chosen or function.is_public) and function.region.blocks:
                try:
                    self._trials += self._trials_of(module, function)
                except CompileError as error:
                    self._unchecked.append(error)

    def after(self, run: Run, module: Module) -> None:
        if self._is_waiting:
            self.start(module)
            return
        self.comparisons += len(self._trials)
        old, self._text = self._text, print_module(module)
        if self._text == old:
            return
        self._tolerance = max(self._tolerance, tolerance_of(module))
        for index, (launch, before) in enumerate(self._trials):
            try:
                # The claims cost more than the run, so each function has them checked on one set of inputs.
                is_first = index == 0 or self._trials[index - 1][0].kernel != launch.kernel
                outcome = launch.run(module, _GROWTH, check_claims=is_first)
            except CompileError as error:
                error.diagnostic.message = f"{run.label} makes @{launch.kernel} fail: {error.diagnostic.message}"
                raise error.note(f"it ran before that pass, as {launch}") from None
            if difference := _difference(before, outcome, launch.inputs(), self._tolerance):
                place: Op = module.function(launch.kernel) or module
                message = f"{run.label} changes the result of @{launch.kernel}: {difference}"
                raise place.error(message).note(f"it ran as {launch}")
            self._trials[index] = launch, outcome

    def require_comparison(self) -> None:
        """Fail if nothing at all was compared, and warn of each function that was not."""
        if not self.comparisons:
            reason = self._unchecked[0] if self._unchecked else CompileError("no pass ran on a public function")
            reason.diagnostic.message = f"--check-by-execution compared nothing: {reason.diagnostic.message}"
            raise reason
        for error in self._unchecked:
            message = f"not checked by execution: {error.diagnostic.message}"
            report(Diagnostic("warning", message, error.diagnostic.loc, error.diagnostic.position))

    def _trials_of(self, module: Module, function: tt.Func) -> list[tuple[Launch, Outcome]]:
        count = len(made_up.launch_parameters(function))
        if self._args and len(self._args) != count:
            raise PipelineError(f"@{function.sym_name} takes {count} --arg values, not {len(self._args)}")
        is_given = bool(self._args or not count) and all(arg is not None for arg in self._args)
        trials, fault = [], None
        for recipe in made_up.RECIPES[: 1 if is_given else None]:
            for size in made_up.BUFFER_SIZES[: 1 if is_given else None]:
                launch = self._launch(
                    function, recipe, size, math.inf if is_given and self._args else made_up.MAX_ITERATIONS
                )
                try:
                    trials.append((launch, launch.run(module)))
                except CompileError as error:
                    fault = fault or error.note(f"it ran as {launch}")
                    if "out of bounds" in error.diagnostic.message:
                        continue
                break
        if any(_has_effect(launch, outcome) for launch, outcome in trials):
            return trials
        fault = fault or function.error(f"@{function.sym_name} stores, returns and prints nothing")
        raise fault if is_given else fault.note("give inputs that suit it with --arg and --grid")

    def _launch(self, function: tt.Func, recipe: made_up.Recipe, size: int, max_iterations: float) -> Launch:
        args = made_up.made_up_arguments(function, recipe, size, self._args)
        buffers = {}
        for param, arg in zip(function.params, args):
            if isinstance(arg, np.ndarray) and not param.type.is_tensor:
                label = f"argument {param.index} (%{param.name})" if param.name else f"argument {param.index}"
                buffers[param.index] = label, made_up.true_dtype(param, arg)
        grid = self._grid or made_up.made_up_grid(function, recipe)
        return Launch(function.sym_name, grid, args, buffers, max_iterations)


def _has_effect(launch: Launch, outcome: Outcome) -> bool:
    inputs = launch.inputs()
    changed = (label not in inputs or a.tobytes() != inputs[label].tobytes() for label, a in outcome.arrays.items())
    return bool(outcome.printed) or any(changed)


def _difference(before: Outcome, after: Outcome, inputs: dict[str, np.ndarray], tolerance: float) -> str | None:
    if before.arrays.keys() != after.arrays.keys():
        return "the number of results differs"
    for label, old in before.arrays.items():
        new = after.arrays[label]
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            return f"{label} was {old.dtype}{list(old.shape)} and is now {new.dtype}{list(new.shape)}"
        if old.tobytes() == new.tobytes():
            continue
        wrong = far_apart(old, new, inputs.get(label), tolerance)
        if wrong.any():
            place = tuple(int(index) for index in np.argwhere(wrong)[0])
            element = f"element {list(place)} of {label}" if place else label
            count = f" ({wrong.sum()} elements differ)" if wrong.sum() > 1 else ""
            return f"{element} was {old[place]!s} and is now {new[place]!s}{count}"
    return None if before.printed == after.printed else "it prints something else"
