"""Waiting for TMA stores to reach global memory, wherever the program could tell that they have not.

    ttng.async_tma_copy_local_to_global …            ttng.async_tma_copy_local_to_global …
    tt.atomic_rmw release %flag               =>     ttng.async_tma_store_wait, until written
                                                     gpu.barrier
                                                     tt.atomic_rmw release %flag

Such a store is written some time after it has read its buffer, in no order with anything else, and only the thread
that started it can wait for that. So every thread waits until its own are written, and then all meet. That only takes
away orders in which things may happen, so it is always legal.
"""

from functools import cache
from typing import NamedTuple

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.polynomial import Iteration
from tt_opt.analysis.launch_values import versions_of
from tt_opt.analysis.origins import address_of, parameters_behind, roots_of
from tt_opt.dialects import gpu, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.ttg import partition_of
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import PURE, RELAXED, STORE_GROUP, WRITE
from tt_opt.passes.pipelining.dependences import LOOPS, share_a_loop
from tt_opt.passes.registry import register_pass
from tt_opt.passes.synchronization.pending import SEPARATES, Conduct, Walk
from tt_opt.targets.options import Options


class Write(NamedTuple):
    """A store that may still be on its way."""

    op: Op
    address: Value
    repeated_by: Op | None = None  # The outermost loop that may have gone on to another iteration since.

    def conflicts_with(self, earlier: object) -> bool:
        return False  # What it has to wait for is asked by its `_Observer`.

    def in_next_iteration(self, loop: Op) -> "Write | None":
        """The iterations of a loop over programs are in no order."""
        return None if markers.PROGRAM_LOOP in loop.attrs else self._replace(repeated_by=loop)


class _Observer(NamedTuple):
    """An op that might notice an unfinished store, of the warps that run `waiter`."""

    rules: "_Rules"
    op: Op
    waiter: Op

    def conflicts_with(self, earlier: object) -> bool:
        if not isinstance(earlier, Write) or partition_of(earlier.op) is not partition_of(self.waiter):
            return False
        return self.rules.must_precede(earlier, self.op)

    def in_next_iteration(self, loop: Op) -> None:
        return None


@register_pass("complete-tma-stores", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Wait for TMA stores to reach global memory before whatever may publish, read or overwrite them."""
    for function in module.functions:
        if any(op.completion == STORE_GROUP for op in function.walk()):
            Walk(_Rules(module).conduct, _finish_before).function(function)


def _after_partitions(end: Op) -> list[Op]:
    """What may run once a partition has ended."""
    op = end.enclosing(ttg.WarpSpecialize) or end
    outside = [other for other in (op.enclosing(tt.Func) or op).walk() if not op.contains(other)]
    if any(isinstance(other, LOOPS) for other in outside):
        return outside
    return [other for other in outside if not ((holder := other.ancestor_in(op.block)) and holder.is_before(op))]


def _finish_before(op: Op) -> None:
    b = Builder.before(op)
    b.create(ttng.AsyncTmaStoreWait, pendings=0).attrs[markers.UNTIL_WRITTEN] = UNIT
    if not isinstance(op, gpu.Barrier):
        b.create(gpu.Barrier)


class _Rules:
    def __init__(self, module: Module) -> None:
        self._access, self._parameters_behind = AccessAnalysis(symbolic=True), cache(parameters_behind)
        kernels = [function for function in module.functions if function.is_public]
        self._entries = {version for kernel in kernels for version in versions_of(kernel)}

    def conduct(self, op: Op) -> Conduct | None:
        if op.awaits == STORE_GROUP and markers.UNTIL_WRITTEN in op.attrs and not op.groups_left_in_flight():
            return SEPARATES
        if isinstance(op, scf.If):
            return None
        # Only a partition's own warps can wait for its stores, so they do so before they end.
        ends_partition = isinstance(op, ttg.WarpReturn)
        ops = _after_partitions(op) if ends_partition else op.walk()
        observers = [_Observer(self, other, op) for other in ops if not other.regions and _may_observe(other)]
        address = address_of(op) if op.completion == STORE_GROUP else None
        return Conduct(observers, [Write(op, address)] if address else [], separates=ends_partition)

    def must_precede(self, write: Write, op: Op) -> bool:
        if isinstance(op, tt.Return):
            return op.enclosing(tt.Func) not in self._entries  # The end of a kernel completes its stores.
        if op.ordering() != RELAXED or not (address := address_of(op)):
            return True
        if _commute(write.op, op) or self._are_apart(write, op):
            return False
        # Two parameters may be one buffer, unless --promote-to-tma or --guard-aliases has seen to it that they are not.
        is_promoted = all(root.op and markers.PROMOTED in root.op.attrs for root in roots_of(write.address))
        if not is_promoted and not share_a_loop(write.op, op):
            return True
        ours, theirs = self._parameters_behind(write.address), self._parameters_behind(address)
        return not (ours and theirs and ours.isdisjoint(theirs) and op.enclosing(tt.Func) in self._entries)

    def _are_apart(self, write: Write, later: Op) -> bool:
        """Whether two stores through one descriptor are known to be further apart than their sizes."""
        earlier, loop = write.op, write.repeated_by
        if not (isinstance(earlier, ttng.TmaBlockStore) and isinstance(later, ttng.TmaBlockStore)):
            return False
        descriptor = _descriptor_of(later)
        if descriptor is not _descriptor_of(earlier) or (loop and loop.contains(descriptor)):
            return False
        sizes = [reversed(store.src.type.shape) for store in (earlier, later)]
        for first, second in zip(earlier.coords[::-1], later.coords[::-1]):
            size = max(next(shape, 1) for shape in sizes)
            start = self._access.affine(first).start
            distance = (self._access.affine(second).start - start).constant
            if distance is None:
                continue
            if loop is None and abs(distance) >= size:
                return True
            if isinstance(loop, scf.For) and loop.contains(later):
                step, rest = start.split(Iteration(loop))
                if not rest.depends_on(loop) and abs(step.constant or 0) >= size + abs(distance):
                    return True
        return False


def _may_observe(op: Op) -> bool:
    """An access, a signal to other programs, code that we cannot look into, or the way back to a caller."""
    if op.traits & PURE:
        return isinstance(op, tt.Return)
    writes_anywhere = any(effect.kind == WRITE and effect.value is None for effect in op.effects())
    return bool(address_of(op)) or op.ordering() != RELAXED or writes_anywhere or isinstance(op, tt.Return)


def _descriptor_of(access: Op) -> Value:
    bounded = access.operands[0].defined_by(ttng.BoundedDescriptor)
    return (bounded or access).operands[0]


def _commute(one: Op, other: Op) -> bool:
    return isinstance(one, ttng.AsyncTmaReduce) and isinstance(other, ttng.AsyncTmaReduce) and one.kind == other.kind
