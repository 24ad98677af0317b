"""The launches on which two kernels are compared."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tt_opt.analysis.hints import promised_divisor
from tt_opt.codegen.artifacts import as_json
from tt_opt.dialects import tt
from tt_opt.interp.memory import Footprint
from tt_opt.ir.types import TensorDescType
from tt_opt.runtime.arguments import Dim3, Signature
from tt_opt.tools import made_up_inputs as made_up
from tt_opt.tools.diff.edges import Filling, fillings, thresholds
from tt_opt.tools.diff.parameters import common_parameters, model_function, whole_functions
from tt_opt.tools.diff.sides import Side
from tt_opt.tools.diff.strides import stride_parameters, with_strides

_MAX_SIZE = 1 << 14
_MAX_THRESHOLDS = 8
_CHUNK_BYTES = 16  # TMA writes whole ones.


class Plan(NamedTuple):
    """All that a case is made from."""

    recipe: made_up.Recipe
    programs: Dim3  # Unless the user gives the grid.
    sizes: Mapping[int, int] = {}  # By position, in place of the recipe's.
    ones: frozenset[int] = frozenset()  # The arrays that hold nothing else.
    filling: Filling | None = None  # In place of the recipe's data.
    is_edge: bool = False  # Then only the IR runs.


class Case(NamedTuple):
    plan: Plan
    grids: list[Dim3]  # For each side.
    args: list[Any]


class Cases:
    """`given` has None for each value to make up."""

    def __init__(self, sides: Sequence[Side], given: Sequence[Any]) -> None:
        self.sides, self.parameters = sides, common_parameters(sides, given)
        self._functions = whole_functions(sides)
        self.function = model_function(self._functions, self.parameters)
        self.given = list(given) or [None] * len(self.parameters)
        signature = Signature({"name": self.function.sym_name, "parameters": as_json(self.parameters)})
        for convert, value in zip(signature.converters, self.given):
            if value is not None:
                convert(value)
        params, free = self.function.params, [index for index, value in enumerate(self.given) if value is None]
        descriptors = [param for param in params if isinstance(param.type, TensorDescType)]
        geometry = {each.index + 1 + offset for each in descriptors for offset in range(2 * each.type.rank)}
        integers = [i for i in free if params[i].type.is_int and params[i].type.bits > 1 and i not in geometry]
        self._strides = [index for index in stride_parameters(self.function) if index in integers]
        self.sizes = [index for index in integers if index not in self._strides]
        self.arrays = [index for index in free if params[index].type.is_pointer]
        self.is_given = not free
        for side in sides if free else ():
            side.distrust_inputs()

    def plans(self) -> Iterator[Plan]:
        """From the largest down. The first has sizes of two and a half tiles, so that its third program has an edge."""
        results = (result for function in self._functions for op in function.walk() for result in op.results)
        extents = [extent for result in results for extent in result.type.shape]
        size = min(5 * max(extents, default=0) // 2 + 3, _MAX_SIZE)
        by_tiles = made_up.Recipe(len(made_up.RECIPES), size, 0, 5, True, 3)
        recipes = sorted([by_tiles, *made_up.RECIPES], key=lambda recipe: -recipe.size)
        if self.function.find(tt.MakeTensorDescriptor):  # Its tensor must not be empty.
            recipes = [recipe for recipe in recipes if recipe.size]
        if not self.function.find(tt.Atomic):  # Zeros are for locks. Elsewhere they may be divisors.
            recipes = [recipe._replace(unlocked=False) for recipe in recipes]
        for recipe in recipes[: 1 if self.is_given else None]:
            grids = [made_up.made_up_grid(function, recipe) for function in self._functions or [self.function]]
            x, y, z = map(max, zip(*grids))
            yield Plan(recipe, (x, y, z))

    def edge_plans(self, case: Case) -> Iterator[Plan]:
        """Each changes one thing in a case that suits the kernels."""
        plan = case.plan._replace(is_edge=True)
        arrays = {index: array for index, array in self.typed(case.args).items() if self.given[index] is None}
        for filling in fillings(self._functions, arrays):
            yield plan._replace(filling=filling)
        sizes = {index: case.args[index] for index in self.sizes}
        for index, constant in [each for each in thresholds(self._functions) if each[0] in sizes][:_MAX_THRESHOLDS]:
            multiple = self.multiple_of(index)
            for count in range((constant - 1) // multiple, constant // multiple + 2):
                yield plan._replace(sizes=sizes | {index: count * multiple})

    def multiple_of(self, index: int) -> int:
        return promised_divisor(self.function, index)

    def build(self, plan: Plan, buffer_size: int) -> Case:
        """Its arrays end where the accesses of the first kernel's IR do, so that the second may reach no further."""
        given = [plan.sizes.get(index, value) for index, value in enumerate(self.given)]
        args = made_up.made_up_arguments(self.function, plan.recipe, buffer_size, given)
        if filling := plan.filling:
            for index in filling.arrays:
                args[index] = filling.data_like(args[index], np.random.default_rng(index))
        for index in plan.ones:
            args[index] = np.ones_like(args[index])
        numbers = {p.name: arg for p, arg in zip(self.parameters, args) if isinstance(arg, int)}
        grids = [side.grid.at(numbers) if side.grid else plan.programs for side in self.sides]
        probed = 0 if self.sides[0].module else 1

        def reach(args: list[Any]) -> dict[int, int] | None:
            run = self.sides[probed].interpret(grids[probed], args, footprint := Footprint(), check_races=False)
            if run is None or run.failure:
                return None
            return {index: footprint.reach_bytes(run.args[index]) // args[index].itemsize for index in self.arrays}

        args = with_strides(self.function, args, self._strides, plan.recipe.spread > 0, reach)
        for index, count in ((reach(args) if self.arrays and not probed else None) or {}).items():
            chunk = _CHUNK_BYTES // args[index].itemsize
            args[index] = args[index][: max(-(-count // chunk), 1) * chunk]
        return Case(plan, grids, args)

    def typed(self, args: Sequence[Any]) -> dict[int, np.ndarray]:
        """The arrays, by position."""
        pairs = zip(self.function.params, args)
        return {p.index: arg.view(made_up.true_dtype(p, arg)) for p, arg in pairs if isinstance(arg, np.ndarray)}
