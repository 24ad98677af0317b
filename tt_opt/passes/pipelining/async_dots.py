"""Letting `wgmma` run on until something needs its result, its operands or its slot.

    for:                                   for:
        acc = dot(a, b, acc)        =>         acc = dot(a, b, acc), asynchronous
                                               wait until 1 is in flight
                                           wait until 0 are

Dots finish in the order they start, so a wait says only how many may still be in flight. The wait for a dot sinks to
the first op that reads its result, other than to accumulate onto it, or that may change its operands. If no op of the
iteration does, the dot stays in flight until the next iteration has started its own.
"""

from collections.abc import Collection
from typing import NamedTuple

from tt_opt.analysis.origins import allocation_of
from tt_opt.dialects import arith, scf, ttg, ttng
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ANYWHERE, DOT_GROUP, HANDS_OVER, READ, SHARED
from tt_opt.ir.types import i1
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining import circular_buffers
from tt_opt.passes.pipelining.dependences import producers, users_in
from tt_opt.passes.pipelining.predication import skip_if_empty


class Flight(NamedTuple):
    dot: ttng.WarpGroupDot
    releases: list[ttng.ArriveBarrier]

    @property
    def buffers(self) -> list[Value]:
        return self.dot.accessed(SHARED, READ)


def make_dots_async(loop: scf.For, spare: Collection[Value] = ()) -> None:
    """A copy into a circular buffer of `spare` disturbs only the dots of earlier iterations."""
    dots = [op for op in loop.body if isinstance(op, ttng.WarpGroupDot)]
    if not dots or any(dot.is_async for dot in dots):
        return
    flying: list[Flight] = []
    for op in loop.body.without_terminator():
        if isinstance(op, ttng.ArriveBarrier) and markers.RELEASE in op.attrs:
            if flying:
                flying[-1].releases.append(op)
            continue
        _land(flying, [flight for flight in flying if _must_precede(flight, op, loop, spare)], op)
        if isinstance(op, ttng.WarpGroupDot) and not _accumulates_in_steps(op):
            op.is_async = True
            flying.append(Flight(op, []))
    _land(flying, [flight for flight in flying if not _may_cross_iterations(flight, loop)], loop.body.terminator)
    if flying:
        _land_in_next_iteration(flying, loop)
        flying[-1].dot.remark("this dot stays in flight while the next iteration starts")


def _accumulates_in_steps(dot: ttng.WarpGroupDot) -> bool:
    """Whether partial fp8 sums are added up outside the tensor core, which has to wait for each."""
    operand = dot.a.type
    return operand.element.is_float and operand.element.bits == 8 and dot.max_num_imprecise_acc <= operand.shape[1]


def _only_accumulates(value: Value, op: Op) -> bool:
    is_chained = isinstance(op, ttng.WarpGroupDot) and op.c is value and not _accumulates_in_steps(op)
    return is_chained and len(value.uses()) == 1


def _must_precede(flight: Flight, op: Op, loop: scf.For, spare: Collection[Value]) -> bool:
    result = flight.dot.result
    if _disturbs(op, [view for view in flight.buffers if buffer_of(view) not in spare]):
        return True
    if op is _refill_of(flight.dot.a, loop) or _takes_newer_registers(op, flight.dot):
        return True
    if op not in users_in(op.block, result) or _only_accumulates(result, op):
        return False
    return not (isinstance(op, scf.If) and _wait_inside(op, result))


def _takes_newer_registers(op: Op, flying: ttng.WarpGroupDot) -> bool:
    """ptxas may serialise all dots if two are in flight with A in registers, and the later A was made meanwhile."""
    if not isinstance(op, ttng.WarpGroupDot) or not (op.a.type.is_tensor and flying.a.type.is_tensor):
        return False
    maker = op.a.op
    return maker is not None and maker.block is op.block and flying.is_before(maker) and op.c is not flying.result


def _disturbs(op: Op, views: list[Value]) -> bool:
    if markers.OWN_FENCE in op.attrs:
        return False
    if any(inner.traits & HANDS_OVER and markers.SIGNAL not in inner.attrs for inner in op.walk()):
        return True
    if op.regions and op.find(ttng.WaitBarrier):
        return True
    buffers = [allocation_of(view) for view in views]
    for effect in op.effects():
        if effect.changes and effect.space == ANYWHERE and op.awaits != DOT_GROUP:
            return True
        if effect.changes and effect.space == SHARED and effect.value and buffers:
            written = allocation_of(effect.value)
            if written is None or written in buffers or None in buffers:
                return True
    return False


def _refill_of(operand: Value, loop: scf.For) -> Op | None:
    """For an operand in carried registers, the op that makes the next one and would like the same registers."""
    if operand.op or operand.block is not loop.body:
        return None
    following = loop.yielded[operand.index - 1]
    while isinstance(following.op, ttg.ConvertLayout):
        following = following.op.src
    return following.op


def _wait_inside(branch: scf.If, result: Value) -> bool:
    """Wait only in the iterations that take the one arm that reads the result: the epilogue of a flattened nest."""
    readers = [user for user in result.users if branch.contains(user)]
    arm = branch.then_region.block
    if any(isinstance(user, scf.Yield) or not user.ancestor_in(arm) for user in readers):
        return False
    result.replace_uses(Builder.at_start(arm)(ttng.WarpGroupDotWait, [result], pendings=0), readers)
    return True


def _land(flying: list[Flight], needed: list[Flight], before: Op) -> None:
    """Wait for the dots in `needed`, and so for all older ones."""
    if not needed:
        return
    count = flying.index(needed[-1]) + 1
    landing, flying[:] = flying[:count], flying[count:]
    results = [f.dot.result for f in landing if not _is_chained(f.dot.result)]
    b = Builder.before(before).located_at(landing[-1].dot)
    wait_for_dots(b, results, [view for f in landing for view in f.buffers], len(flying))
    for release in [release for flight in landing for release in flight.releases]:
        release.move_before(before)


def _is_chained(value: Value) -> bool:
    return any(_only_accumulates(value, user) and user.attrs.get("isAsync") for user in value.users)


def wait_for_dots(b: Builder, values: list[Value], buffers: list[Value], pendings: int) -> Op:
    """Later ops read `values` through the wait. `buffers` are named so that they stay allocated until then."""
    wait = b.create(ttng.WarpGroupDotWait, [*values, *dict.fromkeys(buffers)], pendings=pendings)
    for value, passed in zip(values, wait.results):
        earlier = [user for user in value.users if (op := user.ancestor_in(wait.block)) and not wait.is_before(op)]
        value.replace_uses(passed, [user for user in value.users if user not in earlier])
    return wait


def _may_cross_iterations(flight: Flight, loop: scf.For) -> bool:
    dot = flight.dot
    if dot.a.type.is_tensor and _is_short_of_registers(loop):
        return False
    if any(loop.contains(buffer_of(view)) for view in flight.buffers):
        return False
    if any(not may_delay(release) for release in flight.releases):
        return False
    if dot.a.type.is_tensor and loop.contains(dot.a):
        # The next iteration rewrites these registers, which is safe only once it has waited for a younger dot.
        sources = producers(loop, [dot.a], across_iterations=False)
        if not any(isinstance(op, ttng.WarpGroupDotWait) for op in sources):
            return False
    yields = [index for index, value in enumerate(loop.yielded) if value is dot.result]
    return _is_chained(dot.result) or (len(yields) == 1 and loop.body.terminator not in loop.carried[yields[0]].users)


def _is_short_of_registers(loop: scf.For) -> bool:
    """For an operand that is in flight where an iteration starts, ptxas keeps registers in all of the loops around."""
    is_nested = loop.enclosing(scf.For) and loop.enclosing(ttg.WarpSpecialize)
    return markers.GROUPED_DOTS in loop.attrs or bool(is_nested and len(loop.find(ttng.WarpGroupDot)) > 2)


def may_delay(release: ttng.ArriveBarrier) -> bool:
    """The next iteration waits for its own slot first, so the circular buffer needs another."""
    return (
        release.attrs.get(markers.RELEASE, 0) > 0
        and not release.pred
        and isinstance(release.barrier.op, ttg.MemDescIndex)
    )


def _land_in_next_iteration(flying: list[Flight], loop: scf.For) -> None:
    indices = [index for index, value in enumerate(loop.yielded) if any(value is f.dot.result for f in flying)]
    arguments = [loop.carried[index] for index in indices]
    views = [view for flight in flying for view in flight.buffers]
    unread = [value for value in arguments if value.users and not _is_chained(value)]

    def ends_flight(op: Op) -> bool:
        reads = any(op in users_in(loop.body, value) for value in unread)
        return reads or isinstance(op, ttng.WarpGroupDotWait) or _disturbs(op, views) or op.next is None

    # ptxas cannot follow a wait that lands a result from the last iteration and leaves newer dots in flight.
    end = next(filter(ends_flight, loop.body))
    issued = [op for op in loop.body if isinstance(op, ttng.WarpGroupDot) and op.is_before(end)]
    if isinstance(end, ttng.WarpGroupDotWait) and (unread or len(issued) < 2):
        end.pendings = 0 if unread else end.pendings
        for value in unread:
            users = list(value.users)
            end.inputs = [*end.inputs, value]
            value.replace_uses(end.add_result(value.type), users)
        b = Builder.after(end)
    elif issued and not unread:
        b = Builder.after(issued[0])
        wait_for_dots(b, [issued[0].result], Flight(issued[0], []).buffers, pendings=1)
    else:
        b = Builder.before(end)
        wait_for_dots(b, unread or arguments, [], pendings=0)
    finish_after(loop, indices, [release for flight in flying for release in flight.releases], b)


def finish_after(loop: scf.For, indices: list[int], releases: list[ttng.ArriveBarrier], landed: Builder) -> None:
    """Wait after the loop for the results at `indices`. Releases move there, and to `landed` in the next iteration."""
    # ptxas serialises all dots if the initial accumulator meets one in flight, so the paths join after the wait.
    skip_if_empty(loop)
    after = Builder.after(loop)
    wait_for_dots(after, [loop.results[index] for index in indices], [], pendings=0)
    if releases:
        started = _delayed(loop, arith.constant(Builder.before(loop), 1, i1))
        for release in releases:
            view = release.barrier.op
            assert isinstance(view, ttg.MemDescIndex)
            previous = _delayed(loop, view.index)
            for builder, index, condition in (
                (landed, previous, started),
                (after, loop.results[previous.index - 1], None),
            ):
                barrier = circular_buffers.slot_at(builder, view.src, index)
                builder.create(ttng.ArriveBarrier, barrier, condition).attrs |= release.attrs
            release.erase()


def _delayed(loop: scf.For, value: Value) -> Value:
    """What a value was in the previous iteration; zero in the first."""
    argument = loop.add_carried(arith.constant(Builder.before(loop), 0, value.type))
    loop.set_yielded(argument.index - 1, value)
    return argument
