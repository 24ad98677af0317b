"""Strides under which no two elements of a tensor share an address. With others, a result would depend on timing."""

from collections.abc import Callable, Sequence
from typing import Any

from tt_opt.analysis.hints import promised_divisor
from tt_opt.dialects import arith, llvm, tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable

# How many elements of each array a run reaches, by its position. None if the run fails.
Reach = Callable[[list[Any]], dict[int, int] | None]

_ON_THE_WAY = arith.AddI | arith.SubI | arith.MulI | arith.ExtSI | arith.ExtUI | arith.CmpI | tt.Rearrangement
_GAPS = 5  # Different ones. More than a tensor usually has strides.
ROW_ALIGNMENT = 16  # In elements: enough for TMA.


def stride_parameters(function: tt.Func) -> list[int]:
    """The integers that go only into addresses, and into assumptions."""

    def onward(value: Value) -> list[Value]:
        return [user.result for user in value.users if isinstance(user, _ON_THE_WAY)]

    def is_stride(param: Value) -> bool:
        uses = [(user, value) for value in reachable([param], onward) for user in value.users]
        ends = [_is_in_address(*use) for use in uses if not isinstance(use[0], _ON_THE_WAY | llvm.Assume)]
        return bool(ends) and all(ends)

    return [param.index for param in function.params if param.type.is_int and param.type.bits > 1 and is_stride(param)]


def _is_in_address(user: Op, value: Value) -> bool:
    if isinstance(user, tt.MakeTensorPtr | tt.MakeTensorDescriptor):
        return list(user.operands).count(value) == list(user.strides).count(value)
    return isinstance(user, tt.AddPtr)


def with_strides(function: tt.Func, args: list[Any], strides: Sequence[int], has_gaps: bool, reach: Reach) -> list[Any]:
    """Each stride steps over all that the later ones reach, which runs of the kernel find out. Gaps tell strides apart.

    An address is linear in a stride. So doubling one adds to the reach its highest index, times the stride.
    """
    units = {index: max(promised_divisor(function, index), ROW_ALIGNMENT) for index in strides}
    probe = [units.get(index, arg) for index, arg in enumerate(args)]
    if not strides or (base := reach(probe)) is None:
        return args
    highest = {}
    for index, unit in units.items():
        further = reach([*probe[:index], 2 * unit, *probe[index + 1 :]]) or base
        highest[index] = {array: max(further[array] - base[array], 0) // unit for array in base}
    spans = {array: max(base[array] - sum(units[i] * highest[i][array] for i in strides), 1) for array in base}
    args = list(args)
    for index in reversed(strides):
        span = max((spans[array] for array in base if highest[index][array]), default=1)
        multiple = units[index] if span > 1 else promised_divisor(function, index)
        gap = 1 + strides.index(index) % _GAPS if has_gaps else 0
        args[index] = (-(-span // multiple) + gap) * multiple
        spans = {array: spans[array] + args[index] * highest[index][array] for array in base}
    return args
