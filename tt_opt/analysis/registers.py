"""Estimates of the registers that each thread needs."""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.scratch import SIZE
from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type

REGISTERS_PER_MULTIPROCESSOR = 1 << 16
REGISTERS_PER_THREAD = 255
MAX_REGISTERS = 248  # For a warp group that takes some from another.

OVERHEAD_REGISTERS = 48  # Addresses, cursors and temporaries.
STREAMING_OVERHEAD_REGISTERS = 24
_ADDRESS_REGISTERS = 16
_MANY_MASKS = 16
_FEW_LOADED_REGISTERS, _MANY_LOADED_REGISTERS = 16, 64


def registers_of(type: Type) -> int:
    """How many 32-bit registers of each thread a tensor takes, if narrow elements are packed."""
    return max(1, (type.element_bytes << len(layout_of(type).register)) // 4)


def registers_to_hold(values: Iterable[Value]) -> int:
    """Scalars do not count."""
    return sum(registers_of(value.type) for value in values if value.type.is_tensor)


def registers_to_stream(loop: scf.For) -> int:
    """With all loads of an iteration in flight. 0 if they are so few or so many that ptxas is best left to judge."""
    loaded = sum(registers_of(op.result.type) for op in loop.body if isinstance(op, tt.Load) and op.ptr.type.is_tensor)
    if not _FEW_LOADED_REGISTERS < loaded <= _MANY_LOADED_REGISTERS:
        return 0
    sums = [value.type for value in loop.carried if value.type.is_tensor and value.type.element.is_float]
    return STREAMING_OVERHEAD_REGISTERS + loaded + sum(map(registers_of, sums))


def registers_to_transpose(kernel: tt.Func) -> int:
    """With all loads in flight whose tiles go straight to shared memory, where the CTA waits for the last."""
    exchanged = [op.src for op in kernel.body if isinstance(op, ttg.ConvertLayout) and SIZE in op.attrs]
    loaded = registers_to_hold({tile for tile in exchanged if tile.defined_by(tt.Load)})
    return _ADDRESS_REGISTERS + loaded if _FEW_LOADED_REGISTERS < loaded <= _MANY_LOADED_REGISTERS else 0


def gathers_under_many_masks(loop: scf.For) -> bool:
    """Whether an iteration has far more masked loads of single elements than a thread has predicates."""
    layouts = [layout_of(op.ptr.type) for op in loop.body if isinstance(op, tt.Load) and op.mask and op.ptr.type.shape]
    single = [layout for layout in layouts if max(map(layout.run_length, range(len(layout.shape)))) == 1]
    return _MANY_MASKS <= sum(1 << len(layout.register) for layout in single) <= _MANY_LOADED_REGISTERS


def registers_needed(loop: scf.For) -> int:
    """What the loop carries, the results of the dots that it does not carry, and their left operands in registers."""
    dots = [op for op in loop.walk() if isinstance(op, tt.Dot | ttng.WarpGroupDot)]
    sums = {dot.c for dot in dots}
    values = [*loop.yielded, *(dot.result for dot in dots if dot.result not in sums)]
    # With grouped dots, the operands that an iteration computes take the place of the results that they come from.
    values += [dot.a for dot in dots if not (markers.GROUPED_DOTS in loop.attrs and loop.contains(dot.a))]
    carried = set(loop.carried)
    return OVERHEAD_REGISTERS + registers_to_hold(set(values) - carried)


def peak_registers(function: tt.Func) -> int:
    """With all computed tiles of floats that are alive at once. Loads, masks and indices are made where needed."""
    ops = function.walk()
    computing = [op for op in ops if op.operands and not isinstance(op, tt.Rearrangement | tt.Splat | tt.Load)]
    tiles = [value for op in computing for value in op.results if value.type.is_tensor and value.type.element.is_float]
    peak = peak_of(ops, {tile: registers_of(tile.type) for tile in tiles})
    return min(OVERHEAD_REGISTERS + peak, REGISTERS_PER_THREAD)


def peak_of(ops: list[Op], sizes: Mapping[Value, int]) -> int:
    """The largest sum of the sizes of results that are alive at once, each from its op to its last user."""
    positions = {op: position for position, op in enumerate(ops)}
    changes = [0] * len(ops)
    for value, size in sizes.items():
        if value.op and value.users:
            changes[positions[value.op]] += size
            changes[max(positions[user] for user in value.users)] -= size
    return max(accumulate(changes))
