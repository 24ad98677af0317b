"""`--group-iterations`: run a streaming loop's iterations several at a time, loads first and without their masks.

    for i in range(0, n, 64):                 for i in range(0, whole, 128):      all of its tiles are full
        mask = i + arange(64) < n                 a, b = load(x + i), load(x + i + 64)
        a = load(x + i, mask)           =>        acc += a;  acc += b
        acc = select(mask, acc + a, acc)      for i in range(whole, n, 64):       as it was
                                                  …

A thread then has the loads of a whole group in flight. Every element goes through the same ops in the same order, and
the layouts are already chosen, so no result changes. A load passes the stores of earlier iterations only if a test
before the loop shows that they do not touch it. If that fails `whole` is 0, and the second loop does everything.
"""

from collections.abc import Sequence
from functools import partial, reduce

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.bounds import any_value
from tt_opt.analysis.integers.conditions import Emitter
from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.registers import (
    REGISTERS_PER_MULTIPROCESSOR,
    STREAMING_OVERHEAD_REGISTERS,
    registers_of,
    registers_to_hold,
)
from tt_opt.analysis.scratch import warps_at
from tt_opt.dialects import arith, llvm, scf, tt, ttg
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.types import i64
from tt_opt.passes.mapping.full_iterations import edges_of, full_iterations, switches_of
from tt_opt.passes.mapping.fusions import settle_fusions
from tt_opt.passes.mapping.overtaking import Overtaking
from tt_opt.passes.mapping.sizes import programs_that_masks_allow
from tt_opt.passes.mapping.streams import moving_loads, streaming_loops, works_by_rows
from tt_opt.passes.pipelining.dependences import producers
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.simplify.cse import eliminate_common_subexpressions
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Settings

_MAX_SIZE = 8
_MAX_SIZE_WITH_STORES = 4  # What is to be stored waits in registers too.
_LOADED_REGISTERS = 36  # Of a group. A grid too small to fill the GPU needs that much in flight.
_LOADED_REGISTERS_OF_FULL_CTA = 16  # With 1,024 threads each has only 64 in all.
_FEW_WARPS, _MAX_WARPS = 16, 32
_MULTIPROCESSORS = 132  # Of an H100; a guess at speed only.
_MAX_CTAS_OF_FEW_PROGRAMS = 4
_MAX_GROUP_WORK = 2400  # See `_work_of`. It bounds the size of the code, and the time to compile it.
_MIN_ITERATIONS_TO_TEST = 4  # A shorter loop gains less than the test for aliases costs.


@register_pass("group-iterations", target="nvidia", size=PassOption(int, "the most iterations in a group"))
def run(module: Module, options: Settings, size: int = _MAX_SIZE) -> None:
    """Unroll the loops without dots, with the loads first, and without masks in all but the last iterations."""
    loops = [loop for loop in streaming_loops(module) if moving_loads(loop) or _reads_shared(loop)]
    if not (loops := [loop for loop in loops if not works_by_rows(loop) and _work_of(loop) <= _MAX_GROUP_WORK]):
        return
    axis = AxisAnalysis(module)
    # One by one: what is known of a loop's addresses may refer to the number of iterations of the loop before.
    if [loop for loop in loops if _Grouping(loop, axis, size).run(options)]:
        canonicalize(module)
        eliminate_common_subexpressions(module)


class _Grouping:
    def __init__(self, loop: scf.For, axis: AxisAnalysis, max_size: int) -> None:
        self.loop, self.bounds = loop, axis[loop.induction].bounds
        self.overtaking = Overtaking(loop)
        self.trips = _safe_trip_count(loop)
        self.early = [load for load in moving_loads(loop) if self._can_start_early(load)]
        self.gathers = [] if self.overtaking.writers else _gathers_of(loop, self.early)
        self.size = self._best_size(max_size) if self.early or _reads_shared(loop) else 1
        if self.size == 1:
            self.early, self.gathers = [], []
        is_whole = self.size == self.trips  # One group takes the ragged iteration too, and its masks are constants.
        self.edges = [] if is_whole else edges_of(loop)
        self.switches = {} if is_whole else switches_of(loop, _masks_of(loop), axis)

    def _can_start_early(self, load: tt.Load) -> bool:
        if self.overtaking.writers and (self.trips or _MIN_ITERATIONS_TO_TEST) < _MIN_ITERATIONS_TO_TEST:
            return False
        return all(map(can_speculate, producers(self.loop, load.operands))) and self.overtaking.can_test(load)

    def _best_size(self, max_size: int) -> int:
        """As many iterations as registers allow, or fewer if that leaves fewer round trips to memory in all."""
        # Indices are used up by the time that what they gather arrives.
        first = _registers_loaded([*self.early, *self.loop.find(ttg.LocalLoad)])
        registers = max(first, _registers_loaded(self.gathers))
        # A kernel that keeps its row has few warps. Each is slow in what groups leave over.
        kernel = self.loop.enclosing(tt.Func)
        has_few_warps = kernel is not None and markers.KEEPS_ROWS in kernel.attrs and warps_at(kernel) <= _FEW_WARPS
        budget = _LOADED_REGISTERS if warps_at(self.loop) < _MAX_WARPS else _LOADED_REGISTERS_OF_FULL_CTA
        if kernel and (room := _room_in_one_wave(kernel, self.loop)):
            budget = min(budget, room)
        largest = min(max_size, budget // registers, _MAX_GROUP_WORK // _work_of(self.loop))
        if (self.overtaking.writers and registers > 1) or has_few_warps:
            largest = min(largest, _MAX_SIZE_WITH_STORES)
        if largest <= 1 or (trips := self.trips) is None:
            return 1 << max(largest, 1).bit_length() - 1
        lower, upper, step = map(arith.constant_value, self.loop.operands[:3])
        full = (upper - lower) // step
        sizes = range(1, largest + 1)
        return trips if trips <= largest else min(sizes, key=lambda size: trips - full // size * (size - 1))

    def run(self, options: Settings) -> bool:
        """Whether it has changed anything."""
        loop = self.loop
        # Dropping the masks alone pays only where the loop does not wait for global memory.
        if self.size == 1 and not (self.edges and _reads_shared(loop)):
            loop.remark("this loop's iterations are not grouped: none of its loads can, or needs to, start earlier")
            return False
        loop.remark(self._describe())
        settle_fusions(loop, options)
        b = Builder.before(loop)
        end, long_step = self._end_of_groups(b)
        main = scf.for_loop(b, loop.lower, end, long_step, loop.inits)
        main.attrs = loop.attrs | {markers.GROUPED: UNIT}
        inner = Builder.at_end(main.body)
        carried, copies = self._group(inner, main.induction, main.carried)
        inner.create(scf.Yield, carried)
        # An assertion may be what keeps a load in bounds. It goes first, or as soon as its indices are loaded.
        asserts = [op for op in loop.body if isinstance(op, tt.Assert)]
        first = [op for op in asserts if all(map(can_speculate, producers(loop, op.operands)))]
        for ops in (self.gathers, asserts if self.gathers else [], self.early, first):  # The last ends up first.
            _move_to_top(main, [iteration[op] for iteration in copies for op in ops])
        loop.lower, loop.inits = end, main.results
        loop.attrs[markers.LEFTOVER] = UNIT
        self._restate_bounds(Builder.at_start(loop.body), loop.induction)
        return True

    def _describe(self) -> str:
        how = f"in groups of {self.size}, loads first" if self.size > 1 else "one by one"
        masks = ", without masks while its tiles are full" if self.edges else ""
        test = ", if its stores turn out not to touch those loads" if self.early and self.overtaking.writers else ""
        return f"this loop's iterations run {how}{masks}{test}"

    def _end_of_groups(self, b: Builder) -> tuple[Value, Value]:
        """Where the second loop takes over, and the step of the first."""
        loop, numbers, type = self.loop, Emitter(b), self.loop.step.type
        count = self._whole_steps(b) if self.trips is None else arith.constant(b, self.trips, i64)
        for edge in self.edges:
            count = b(arith.MinUI, count, full_iterations(numbers, edge))
        largest_step = arith.constant(b, any_value(type).high // self.size, type)
        long_step = b(arith.MulI, b(arith.MinSI, loop.step, largest_step), arith.constant(b, self.size, type))
        tests = [b(arith.CmpI, loop.step, largest_step, predicate="ule")]
        for box in self.switches.values():
            tests += [*box.conditions, numbers.holds(box.all_true() or ())]
        if self.early:
            tests.append(self.overtaking.is_safe(numbers, self.early, self.size - 1))
        groups = b(arith.DivUI, count, arith.constant(b, self.size, i64))
        groups = b(arith.Select, reduce(partial(b, arith.AndI), tests), groups, arith.constant(b, 0, i64))
        groups = groups if type is i64 else b(arith.TruncI, groups, type=type)
        return b(arith.AddI, loop.lower, b(arith.MulI, groups, long_step)), long_step

    def _whole_steps(self, b: Builder) -> Value:
        """How many steps fit between the bounds, as an unsigned i64. One more might make the index wrap."""
        lower, upper, step = self.loop.operands[:3]
        distance = b(arith.SubI, b(arith.MaxSI, upper, lower), lower)
        count = b(arith.DivUI, distance, b(arith.MaxSI, step, arith.constant(b, 1, step.type)))
        return count if step.type is i64 else b(arith.ExtUI, count, type=i64)

    def _group(self, b: Builder, first: Value, carried: Sequence[Value]) -> tuple[Sequence[Value], list[dict[Op, Op]]]:
        """Returns what the last iteration yields, and for each iteration the copies of the ops."""
        loop, clones = self.loop, list[dict[Op, Op]]()
        switched_on = {mask: arith.constant(b, 1, mask.type) for mask in self.switches}
        for number in range(self.size):
            index = b(arith.AddI, first, b(arith.MulI, loop.step, arith.constant(b, number, first.type)))
            self._restate_bounds(b, index)
            copies: ValueMap = dict(zip(loop.body.args, [index, *carried])) | switched_on
            clones.append({op: b.clone(op, copies) for op in loop.body.without_terminator()})
            known = {edge.mask: 1 for edge in self.edges} | dict.fromkeys(_first_tests(loop) if number else (), 0)
            for test, outcome in known.items():
                constant = arith.constant(Builder.after(copies[test]), outcome, test.type)
                copies[test].replace_uses(constant)
                copies[test] = constant
            carried = [copies.get(value, value) for value in loop.yielded]
        return carried, clones

    def _restate_bounds(self, b: Builder, index: Value) -> None:
        """What was known of the index no longer follows from the bounds of its loop, and vectors may depend on it."""
        for predicate, bound, limit in zip(("sge", "sle"), self.bounds, any_value(index.type)):
            if bound != limit:
                b.create(llvm.Assume, b(arith.CmpI, index, arith.constant(b, bound, index.type), predicate=predicate))


def _gathers_of(loop: scf.For, early: list[tt.Load]) -> list[tt.Load]:
    """The loads that can follow the early ones. The assertions that may keep them in bounds must be able to, too."""
    gathers: list[tt.Load] = []
    loads = moving_loads(loop)
    for op in loop.body:
        if op in early or not (op in loads or op.find(tt.Assert)):
            continue
        can_follow = all(maker in early or can_speculate(maker) for maker in producers(loop, op.operands))
        if isinstance(op, tt.Load):
            gathers += [op] if can_follow else []
        elif op.regions or not can_follow:
            return []
    return gathers


def _room_in_one_wave(kernel: tt.Func, loop: scf.For) -> int:
    """The registers that loads may take if all programs are to run at once, or 0 if that is not known to be possible.

    A second wave of a few long programs would cost more than groups gain.
    """
    ctas = -(-(programs_that_masks_allow(kernel) or 0) // _MULTIPROCESSORS)
    if not 1 < ctas <= _MAX_CTAS_OF_FEW_PROGRAMS:
        return 0
    makers = [value.op for value in loop.free_values() if value.type.is_tensor and value.type.element.is_float]
    held = [*loop.carried, *(op.src for op in makers if isinstance(op, tt.Broadcast))]
    taken = STREAMING_OVERHEAD_REGISTERS + registers_to_hold(held)
    room = REGISTERS_PER_MULTIPROCESSOR // (ctas * warps_at(loop) * module_of(loop).threads_per_warp) - taken
    return max(1, room) if room >= 0 else 0


def _registers_loaded(loads: Sequence[Op]) -> int:
    return sum(registers_of(load.result.type) if load.result.type.shape else 1 for load in loads)


def _reads_shared(loop: scf.For) -> bool:
    return bool(loop.find(ttg.LocalLoad))


def _masks_of(loop: scf.For) -> list[Value]:
    """Those of its loads. A load from shared memory has none, so there those of what the loop stores and carries."""
    masks = [load.mask for load in moving_loads(loop)]
    if _reads_shared(loop):
        masks += [store.mask for store in loop.find(tt.Store)]
        masks += [choice.condition for value in loop.yielded if (choice := value.defined_by(arith.Select))]
    return [mask for mask in masks if mask]


def _work_of(loop: scf.For) -> int:
    """The elements that a thread computes in an iteration."""
    types = [op.result.type for op in loop.walk()[1:] if op.results and not isinstance(op, tt.Rearrangement)]
    return sum(1 << len(layout_of(type).register) if type.is_tensor and type.shape else 1 for type in types)


def _safe_trip_count(loop: scf.For) -> int | None:
    """If it is a constant, and the index after the last iteration does not wrap."""
    if not (trips := trip_count(loop)):
        return None
    end = arith.constant_value(loop.lower) + trips * arith.constant_value(loop.step)
    return trips if end <= any_value(loop.step.type).high else None


def _first_tests(loop: scf.For) -> list[Value]:
    """The comparisons that ask whether this is the first iteration, as Welford's algorithm does."""
    tests = [op for op in loop.induction.users if isinstance(op, arith.CmpI) and op.predicate == "eq"]
    return [op.result for op in tests if loop.lower in op.operands]


def _move_to_top(loop: scf.For, ops: list[Op]) -> None:
    """With all that they need, and in the order that they have."""
    wanted = {*ops, *producers(loop, [value for op in ops for value in op.operands], across_iterations=False)}
    anchor = next(op for op in loop.body if op not in wanted)
    for op in [op for op in loop.body if op in wanted and anchor.is_before(op)]:
        op.move_before(anchor)
