"""Ops that apply a region of scalar code to the elements of tensors."""

from collections.abc import Callable, Sequence

import numpy as np

from tt_opt.dialects import builtin, tt
from tt_opt.interp.cf import run_blocks
from tt_opt.interp.machine import Frame, executes
from tt_opt.interp.numbers import Array
from tt_opt.ir.core import Op, Region
from tt_opt.ir.traits import CONSTANT, ELEMENTWISE, TERMINATOR

Columns = list[Array]


def _is_elementwise(region: Region, depth: int = 0) -> bool:
    """Whether running the region on whole arrays is the same as running it on each element."""

    def fits(op: Op) -> bool:
        if isinstance(op, tt.Call):
            callee = builtin.module_of(op).function(op.callee)
            return callee is not None and depth < 16 and _is_elementwise(callee.region, depth + 1)
        return bool(op.traits & (ELEMENTWISE | CONSTANT | TERMINATOR)) and not op.successors

    return bool(region.blocks) and all(map(fits, region.block))


def _lift(frame: Frame, region: Region) -> Callable[[Sequence[Array]], Columns]:
    """The region as a function of arrays of one shape."""
    is_elementwise = _is_elementwise(region)

    def once(arguments: Sequence[Array]) -> Columns:
        running = run_blocks(frame, region.block, arguments)
        try:
            while not next(running):
                pass
        except StopIteration as done:
            return done.value
        raise frame.error(region.op, "deadlock: the region waits for another program", "deadlock")

    def apply(arrays: Sequence[Array]) -> Columns:
        shape, observe, frame.observe = arrays[0].shape, frame.observe, None
        try:
            if is_elementwise:
                return [np.broadcast_to(result, shape) for result in once(arrays)]
            rows = [once([array[index] for array in arrays]) for index in np.ndindex(shape)]
            return [np.array(column, column[0].dtype).reshape(shape) for column in zip(*rows)]
        finally:
            frame.observe = observe

    return apply


@executes(tt.Reduce)
def reduce(frame: Frame, op: tt.Reduce, sources: Columns) -> Columns:
    """Combines neighbours in a tree, which keeps the order of the operands."""
    combine = _lift(frame, op.region)
    parts = [np.moveaxis(source, op.axis, 0) for source in sources]
    while (count := len(parts[0])) > 1:
        merged = combine([part[: count - 1 : 2] for part in parts] + [part[1::2] for part in parts])
        parts = [np.concatenate([new, old[-1:]]) for new, old in zip(merged, parts)] if count % 2 else merged
    return [part[0] for part in parts]


@executes(tt.Scan)
def scan(frame: Frame, op: tt.Scan, sources: Columns) -> Columns:
    combine, direction = _lift(frame, op.region), -1 if op.reverse else 1
    parts = [np.moveaxis(source, op.axis, 0)[::direction] for source in sources]
    reach = 1
    while reach < len(parts[0]):
        merged = combine([part[:-reach] for part in parts] + [part[reach:] for part in parts])
        parts = [np.concatenate([old[:reach], new]) for new, old in zip(merged, parts)]
        reach *= 2
    return [np.moveaxis(part[::direction], 0, op.axis) for part in parts]


@executes(tt.MapElementwise)
def map_elementwise(frame: Frame, op: tt.MapElementwise, sources: Columns) -> Columns:
    """The region takes `pack` neighbouring elements of each source, and gives as many of each result."""
    pack = op.pack
    outputs = _lift(frame, op.region)([source.ravel()[i::pack] for source in sources for i in range(pack)])
    return [
        np.stack(outputs[i * pack : (i + 1) * pack], -1).reshape(result.type.shape)
        for i, result in enumerate(op.results)
    ]
