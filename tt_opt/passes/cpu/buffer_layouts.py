"""Storing a tile's buffer column by column, if that is how the memory lies that it is used with.

A sum over the rows of a matrix is often written with the reduced axis last. Its accumulator then follows the matrix,
and no tile is transposed in each iteration of the loop.
"""

from collections.abc import Container

from tt_opt.analysis.integers.nests import Linearizer, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.analysis.pointer_base import base_of
from tt_opt.dialects import scf, tt, ttc
from tt_opt.ir.core import Op, Value
from tt_opt.passes.cpu.scalars import Scalars

MIN_VECTOR_LENGTH = 4
_ASSUMED_TRIP_COUNT = 8  # What a nest in a loop counts for.


def awkwardness(nest: ttc.Nest, dim: int, ignored: Container[Value] = ()) -> int:
    """What it costs to make `dim` the lanes. A load that is not contiguous can be transposed; a store cannot."""
    strides = local_strides(nest.body, nest.indices[dim])
    accesses = [op for op in nest.body if isinstance(op, tt.Load | tt.Store) and base_of(op.ptr) not in ignored]
    sources = dependences(nest.body)
    # Along `i // 8`, as in packed weights, lanes share what they load. That is second best to contiguous.
    shares = any(strides.get(op.ptr, 0) == 0 and nest.indices[dim] in sources.get(op.ptr, ()) for op in accesses)
    across = [op for op in accesses if strides.get(op.ptr, 0) not in (-1, 0, 1)]
    return shares + sum(6 if isinstance(op, tt.Store) else 2 for op in across)


def turn_buffers(function: tt.Func) -> None:
    nests = {alloc.result: found for alloc in function.find(ttc.Alloc) if (found := _nests_using(alloc))}
    groups: list[tuple[list[Value], set[ttc.Nest]]] = []  # Buffers that meet in a nest turn together.
    for buffer, users in nests.items():
        met = [group for group in groups if group[1] & users]
        joined = [buffer, *(other for group in met for other in group[0])], users.union(*(group[1] for group in met))
        groups = [*(group for group in groups if group not in met), joined]
    for group, users in groups:
        if sum(_weight(nest) * _gain(nest, group) for nest in users) > 0:
            for buffer in group:
                _turn(buffer)


def _long_dims(nest: ttc.Nest) -> list[int]:
    return [dim for dim, extent in enumerate(nest.shape) if extent > 1]


def _gain(nest: ttc.Nest, buffers: Container[Value]) -> int:
    rows, columns = _long_dims(nest)
    return awkwardness(nest, columns, buffers) - awkwardness(nest, rows, buffers)


def _weight(op: Op) -> int:
    loop = op.enclosing(scf.For)
    return _ASSUMED_TRIP_COUNT * _weight(loop) if loop else 1


def _nests_using(alloc: ttc.Alloc) -> set[ttc.Nest]:
    """Empty unless each use is an access, in a nest of one shape with two long sides, to the element at its index."""
    nests = set()
    for cell in alloc.result.users:
        nest = cell.parent_op
        if (
            not isinstance(cell, tt.AddPtr)
            or not isinstance(nest, ttc.Nest)
            or nest.arranged
            or len(_long_dims(nest)) != 2
        ):
            return set()
        if not all(isinstance(user, tt.Load | tt.Store) and place == 0 for user, place in cell.result.uses()):
            return set()
        linear = Linearizer(Scalars.ahead_of(nest), nest.body, dict(zip(nest.indices, nest.shape)), sees_wraps=False)
        form, (rows, columns) = linear.form(cell.result), _long_dims(nest)
        if form is None or form.start is not alloc.result:
            return set()
        if (form.strides[rows], form.strides[columns]) != (nest.shape[columns], 1):
            return set()
        nests.add(nest)
    shapes = {nest.shape for nest in nests}
    return nests if len(shapes) == 1 and all(n == 1 or n >= MIN_VECTOR_LENGTH for n in shapes.pop()) else set()


def _turn(buffer: Value) -> None:
    for cell in list(buffer.users):
        nest = cell.parent_op
        assert isinstance(nest, ttc.Nest)
        cell.replace_with(Scalars.ahead_of(cell).cell(buffer, nest.indices[::-1], nest.shape[::-1]))
