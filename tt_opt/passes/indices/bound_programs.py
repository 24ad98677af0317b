"""`--bound-programs`: check at launch that the grid is too small for any index to overflow.

    i = pid * 1024 + arange(1024)             guard: grid <= 2097152, else the last resort runs
    load(p + i % 112 + i / 112 * 96)    =>    assume(pid < 2097152);  the same load

Nothing is known of a product that may wrap, not even its sign. With a largest program number, every index that is made
from it has a range: its divisions need no correction for signs, and its comparisons and extensions can be decided.
The bound is as high as the kernel's own offsets allow, so the guard fails only where one of them is about to overflow.
"""

from bisect import bisect_left
from collections.abc import Iterable

from tt_opt.analysis.integers import bounds
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.bounds import Bounds
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable
from tt_opt.analysis.integers.ranges import Range
from tt_opt.dialects import arith, llvm, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import ends, reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import i32, i64
from tt_opt.passes.guards.guards import Prelude, can_guard
from tt_opt.passes.indices.kernels import streaming_kernels
from tt_opt.passes.mapping.sizes import rounds_in_some_order
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

Limits = dict[Value, int]  # The highest value of each program number.

_MAX_I32 = 2**31 - 1
# What overflows even while the blocks of all programs together are this small is no offset, but a hash or the like.
_FEW_ELEMENTS = 2**24


@register_pass("bound-programs", target="gpu")
def run(module: Module, options: Options) -> None:
    """Check at launch that the grid is too small for a divided index to overflow."""
    for kernel in filter(can_guard, streaming_kernels(module)):
        divisions = kernel.find(arith.DivSI, arith.RemSI)
        if kernel.find(scf.For):  # What is divided once, before a loop, costs too little.
            divisions = [op for op in divisions if op.enclosing(scf.For)]
        if dividends := [op.lhs for op in divisions if op.result.type.is_tensor and arith.constant_value(op.rhs)]:
            _bound(kernel, dividends)


def _bound(kernel: tt.Func, dividends: list[Value]) -> None:
    axis = AxisAnalysis(kernel)
    numbers = _program_numbers(kernel)
    offsets = [op.offset for op in kernel.find(tt.AddPtr)]
    bounded = [*dividends, *offsets]
    if any(map(rounds_in_some_order, kernel.walk())):
        # The last resort may add in another order, so it must not run for a grid in which nothing overflows.
        bounded = [value for value in dividends if _reaches_its_bound(value, numbers)]
        if not bounded:
            return
    indices = _Indices(kernel, numbers, bounded, axis)
    limits = indices.limits()
    hoped = indices.ranges(limits)
    gaining = [value for value in dividends if axis[value].bounds.low < 0 and _is_position(hoped.get(value))]
    if not gaining:  # A second kernel takes time to compile.
        return
    prelude = Prelude(kernel)
    launch = LaunchBounds(prelude, axis)
    try:
        for number, limit in limits.items():
            launch.require(limit - launch.of_value(number).high, "the grid is too large")
        launch.require_no_overflow()
    except Unsuitable:
        limits = {}
    else:
        prelude.require(launch.conditions, last_resort=True)
    for number, limit in limits.items():
        b = Builder.after(number)
        for predicate, end in (("sge", 0), ("sle", limit)):
            b.create(llvm.Assume, b(arith.CmpI, number, arith.constant(b, end), predicate=predicate))
        assert number.op is not None
        number.op.remark(f"a guard checks that this is at most {limit}, so that no index overflows")
    erase_dead_ops(kernel)


def _is_position(extent: Bounds | None) -> bool:
    return extent is not None and extent.low >= 0 and extent.high <= _MAX_I32


def _reaches_its_bound(value: Value, numbers: list[Value]) -> bool:
    """As `pid * 128 + arange(128)` does: it grows with one program number, and with nothing that is not known."""

    def operands(at: Value) -> list[Value]:
        is_rising = isinstance(at.op, arith.AddI | arith.MulI | tt.Rearrangement) and at not in numbers
        return at.op.operands if at.op and is_rising else []

    sources = ends(value, operands)
    others = [source for source in sources if source not in numbers]
    lowest = [at.op.start if isinstance(at.op, tt.MakeRange) else arith.constant_value(at) for at in others]
    return len(sources) - len(others) == 1 and all(number is not None and number >= 0 for number in lowest)


def _program_numbers(kernel: tt.Func) -> list[Value]:
    """Program ids, but `y + z * num_programs(y)` as a whole: that is how a long axis is folded into two."""
    of_grid: dict[Value, None] = {}
    for op in kernel.body:
        combines = isinstance(op, arith.AddI | arith.MulI) and all(value in of_grid for value in op.operands)
        if combines or isinstance(op, tt.GridQuery):
            of_grid[op.result] = None
    return [
        value
        for value in of_grid
        if not isinstance(value.op, tt.GetNumPrograms)
        and any(not user.results or user.results[0] not in of_grid for user in value.users)
    ]


class _Indices:
    """The arithmetic from the program numbers to the offsets, and how large it would get if nothing wrapped."""

    def __init__(self, kernel: tt.Func, numbers: list[Value], bounded: list[Value], axis: AxisAnalysis) -> None:
        self.axis = axis
        used = set(reachable(bounded, lambda at: at.op.operands if at.op and at.op.traits & PURE else ()))
        self.numbers = [number for number in numbers if number in used]
        self.ops: list[Op] = []
        reached = set(self.numbers)
        for op in kernel.walk():
            is_new = _is_followed(op) and op.result in used and op.result not in reached
            if is_new and not reached.isdisjoint(op.operands):
                reached.add(op.result)
                self.ops.append(op)
        block = max(value.type.size for value in bounded)
        self.least = max(_FEW_ELEMENTS // block, 1)

    def ranges(self, limits: Limits) -> dict[Value, Bounds]:
        """Numbers without a limit are 0."""
        known = {number: Range(0, limits.get(number, 0)) for number in self.numbers}
        for op in self.ops:
            operands = [known.get(value) or self.axis[value].bounds for value in op.operands[-2:]]
            known[op.result] = bounds.of_binary(op, i64, *operands) if len(operands) == 2 else operands[0]
        return known

    def limits(self) -> Limits:
        """Each as high as it may be while the others are 0, and then all lowered alike."""
        alone: Limits = {}
        kept: list[Value] = []
        for number in self.numbers:
            values = self._fitting({number: self.least})
            alone |= self._lowered({number: _MAX_I32 - 1}, values)
            kept = [value for value in kept if value in values] if kept else values
        # Products of two program numbers would leave too few of either.
        share = {number: limit // (2 * len(alone)) for number, limit in alone.items()}
        return self._lowered(alone, set(kept) & set(self._fitting(share)))

    def _fitting(self, limits: Limits) -> list[Value]:
        known = self.ranges(limits)
        return [value for value in known if value.type.element is i32 and _magnitude(known[value]) <= _MAX_I32]

    def _lowered(self, limits: Limits, values: Iterable[Value]) -> Limits:
        """By the same factor, until the values just fit."""
        highest = max(limits.values(), default=0)

        def scaled(top: int) -> Limits:
            return {number: max(limit * top // highest, min(limit, self.least)) for number, limit in limits.items()}

        def overflows(top: int) -> bool:
            known = self.ranges(scaled(top))
            return any(_magnitude(known[value]) > _MAX_I32 for value in values)

        return scaled(bisect_left(range(highest), True, key=overflows) - 1) if overflows(highest) else limits


def _is_followed(op: Op) -> bool:
    """Not `i % n` for an unknown n: it may well stay small while i grows, and would set far too low a limit."""
    if isinstance(op, arith.AddI | arith.SubI | arith.MulI | arith.MinSI | arith.MaxSI):
        return True
    if isinstance(op, arith.IntBinary):
        return arith.constant_value(op.rhs) is not None
    return isinstance(op, arith.Select | arith.ExtSI | tt.Rearrangement)


def _magnitude(extent: Bounds) -> int:
    return max(extent.high, -extent.low)
