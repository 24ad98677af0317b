"""Evaluating a launch plan for a grid and arguments, to what the driver, or the simulator, is given."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tt_opt.codegen.nvidia.launch_plan import Configuration, Encoding, LaunchPlan, TensorMap
from tt_opt.runtime.arguments import ArgumentError, Dim3, FallbackNeeded
from tt_opt.runtime.expressions import Evaluators
from tt_opt.targets.cuda_driver import LARGEST_GRID


class Device(NamedTuple):
    """The values of `("device", 0)` and `("device", 1)` for one version."""

    multiprocessors: int
    resident_clusters: int


class Launch(NamedTuple):
    version: int  # An index into the plan's.
    configuration: Configuration[int]
    tensor_maps: list[tuple[Encoding[int], bool]]  # Each, and whether it needs mending.


class _TensorMapResolver:
    def __init__(self, tensor_map: TensorMap, arch: str, evaluator: Evaluators) -> None:
        self._map, self._evaluator = tensor_map, evaluator
        self._encoding = address, sizes, strides, *_ = tensor_map.encoding
        self._evaluate = evaluator(tensor_map.is_valid, tensor_map.needs_mending(arch), address, *sizes, *strides)

    def __call__(self, grid: Dim3, numbers: Sequence[float]) -> tuple[Encoding[int], bool]:
        is_valid, needs_mending, address, *rest = self._evaluate(numbers, grid, ())
        rank = len(self._map.shape)
        if not is_valid:
            given = tuple(self._evaluator(*self._map.shape, *self._map.strides)(numbers, grid, ()))
            raise ArgumentError(
                f"a tensor descriptor has shape {given[:rank]} and strides {given[rank:]}: sizes must be positive, the "
                "last stride 1, and the others multiples of 16 bytes below 2^40"
            )
        return Encoding(address, tuple(rest[:rank]), tuple(rest[rank:]), *self._encoding[3:]), bool(needs_mending)


class Resolver:
    """A launch depends only on the device, the grid, and the parameters at the positions in `inputs`."""

    def __init__(self, plan: LaunchPlan) -> None:
        self.plan, evaluator = plan, Evaluators(plan.parameters)
        self._applies = [evaluator(version.applies) for version in plan.versions]
        self._configurations = [evaluator(*plan.configuration(version)) for version in plan.versions]
        self._tensor_maps = [
            [_TensorMapResolver(tensor_map, plan.arch, evaluator) for tensor_map in version.tensor_maps]
            for version in plan.versions
        ]
        self.inputs = sorted(evaluator.inputs)

    def resolve(self, grid: Dim3, numbers: Sequence[float], device_for: Callable[[int], Device]) -> Launch:
        """`numbers` are as `Signature.convert` gives them. `device_for` is asked about the version that is chosen."""
        version = self._first_that_applies(grid, numbers)
        try:
            configuration = Configuration(*self._configurations[version](numbers, grid, device_for(version)))
            if not configuration.fits:
                raise ArgumentError(f"the grid {grid} is too large: a GPU takes at most {LARGEST_GRID}")
            return Launch(version, configuration, [resolve(grid, numbers) for resolve in self._tensor_maps[version]])
        except ZeroDivisionError:
            raise ArgumentError(f"with these arguments {self.plan.name} divides a size by zero") from None

    def _first_that_applies(self, grid: Dim3, numbers: Sequence[float]) -> int:
        for version, applies in enumerate(self._applies):
            try:
                if applies(numbers, grid, ())[0]:
                    return version
            except ZeroDivisionError:
                continue  # That fails a guard.
        if self.plan.is_partial:
            raise FallbackNeeded(
                f"these arguments need a fallback of {self.plan.name}, which this build lacks; see TT_ALL_VERSIONS"
            )
        raise ArgumentError(f"the arguments do not meet the conditions that {self.plan.name} was compiled for")
