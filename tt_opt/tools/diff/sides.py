"""One of the two kernels, and running it."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from tt_opt import interp, ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.interp.memory import Footprint
from tt_opt.ir.core import Value
from tt_opt.ir.diagnostics import CompileError, dropped_diagnostics
from tt_opt.runtime import cpu, sim
from tt_opt.runtime.arguments import ArgumentError, Dim3
from tt_opt.tools.diff.grids import GridFormula
from tt_opt.tools.diff.undefined import Watch
from tt_opt.tools.made_up_inputs import MAX_ITERATIONS

UNFIT = "limit"  # The kind of a failure that says nothing about the kernel, as when a run is too long.
_STEPS_PER_ITERATION = 1000


class Failure(NamedTuple):
    kind: str
    report: str


class Run(NamedTuple):
    args: list[Any]  # As the kernel has left them.
    failure: Failure | None = None
    has_met_undefined: bool = False  # Such as a clamp whose bounds are the wrong way round.


@dataclass
class Side:
    """`module` is its earliest IR, if there is any. Without `code`, it runs in the interpreter."""

    label: str
    description: str
    module: Module | None
    function: tt.Func | None
    code: Artifacts | None
    device: str
    grid: GridFormula | None
    path: str | None = None  # Of given PTX.

    def __post_init__(self) -> None:
        self._trusts_inputs = True
        self.computed: set[Value] = set()  # By any run of the IR on made-up inputs.
        self.launcher = self.new_launcher() if self.code else None

    def new_launcher(self, stats: bool = False) -> sim.Launcher | cpu.Launcher:
        assert self.code is not None
        if self.device == "cpu":
            return cpu.Launcher(self.code)
        # Triton's PTX has faults that leave its results as they are, and those are what is compared.
        is_tritons = "format_version" not in self.code.metadata
        return sim.Launcher(self.code, self.path, stats, keep_going=is_tritons)

    def passed_over(self) -> list[ptxsim.Fault]:
        """The first of each kind that the simulator has gone past."""
        faults = self.launcher.passed_over if isinstance(self.launcher, sim.Launcher) else None
        return list({fault.kind: fault for fault in reversed((faults or {}).values())}.values())

    def distrust_inputs(self) -> None:
        """Made-up ones may make a loop endless, or a divisor zero, which gives each compiler another result."""
        self._trusts_inputs = False
        if isinstance(self.launcher, sim.Launcher):
            self.launcher.max_steps = MAX_ITERATIONS * _STEPS_PER_ITERATION

    def interpret(
        self, grid: Dim3, args: Sequence[Any], footprint: Footprint | None = None, check_races: bool = True
    ) -> Run | None:
        """None if there is no IR that the interpreter can run, and the simulator has to do without."""
        if self.module is None or self.function is None:
            return None
        copies, watch = copied(args), None if self._trusts_inputs else Watch(self.module)
        limit, observe = (MAX_ITERATIONS, watch.observe) if watch else (inf, None)
        try:
            with quietly():
                interp.run(
                    self.module, grid, copies, self.function.sym_name, max_iterations=limit,
                    check_races=check_races, footprint=footprint, observe=observe,
                )  # fmt: skip
        except interp.ExecutionError as error:
            return Run(copies, Failure("race" if error.race else error.kind or UNFIT, str(error)))
        except CompileError:
            if self.device == "sim":
                return None
            raise
        if watch is None:
            return Run(copies)
        self.computed |= watch.computed
        return Run(copies, has_met_undefined=watch.has_met_undefined)

    def execute(self, grid: Dim3, args: Sequence[Any]) -> Run:
        """Native code checks nothing, so the interpreter must have found these arguments safe."""
        assert self.launcher is not None
        copies = copied(args)
        try:
            with quietly():
                self.launcher(grid, copies)
        except sim.SimulationError as error:
            if error.kind == "unsupported":
                raise
            return Run(copies, Failure(UNFIT if error.kind == "steps" else error.kind, str(error)))
        except ArgumentError as error:
            return Run(copies, Failure(UNFIT, f"error: {error}"))
        return Run(copies)


@contextmanager
def quietly() -> Iterator[None]:
    """What a kernel prints is not compared."""
    with redirect_stdout(io.StringIO()), dropped_diagnostics():
        yield


def copied(args: Sequence[Any]) -> list[Any]:
    """The arrays are aligned as a GPU's are. One that is given twice stays one."""
    copies = {}
    for array in (arg for arg in args if isinstance(arg, np.ndarray)):
        copies[id(array)] = ptxsim.allocate(array.nbytes).view(array.dtype).reshape(array.shape)
        copies[id(array)][...] = array
    return [copies.get(id(arg), arg) for arg in args]
