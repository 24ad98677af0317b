"""Finding the stores, and the reductions, that can share one nest.

    store %p, f(%x)                              ttc.nest { ^(%i): %v = %x[%i]
    store %q, g(%x)                    =>                          store %p[%i], f(%v);  store %q[%i], g(%v) }

In nests of their own, the second would load `%x` again, or need a buffer for it since the first might overwrite it.
A store waits for the next only past ops that cannot tell. A reduction comes early only with ops that touch no memory.
"""

from collections.abc import Iterator

from tt_opt.dialects import tt, ttc
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.combiners import is_straight
from tt_opt.passes.cpu.scalars import needed_ops

_MAX_STORES, _MAX_REDUCTIONS = 6, 3  # More would run out of registers.


def store_groups(block: Block) -> Iterator[list[tt.Store]]:
    """All stores, in order. Those of a group may run where its last one stands, which is its largest."""
    group: list[tt.Store] = []
    for op in block:
        if not (_may_join(group, op) if isinstance(op, tt.Store) else _is_formula(op)):
            yield from _without_tail(group)
            group = []
        if isinstance(op, tt.Store):
            group.append(op)
    yield from _without_tail(group)


def is_single(store: tt.Store) -> bool:
    """Such as a row's mean, which norms store before the row."""
    return store.ptr.type.size == 1


def _without_tail(group: list[tt.Store]) -> Iterator[list[tt.Store]]:
    end = max((place + 1 for place, store in enumerate(group) if not is_single(store)), default=0)
    yield from [group[:end]] if end else []
    yield from ([store] for store in group[end:])


def _is_formula(op: Op) -> bool:
    return None not in buffers.reads(op) if isinstance(op, ttc.Generate) else _only_computes(op)


def _only_computes(op: Op) -> bool:
    return bool(op.traits & PURE) or (isinstance(op, tt.ExternElementwise) and not op.effects())


def _origins(value: Value, block: Block) -> list[Value]:
    """What the value is made of, through the formulas of a block."""

    def sources(part: Value) -> list[Value]:
        return part.op.free_values() if part.op and part.block is block and _is_formula(part.op) else []

    return list(reachable([value], sources))


def _may_join(group: list[tt.Store], store: tt.Store) -> bool:
    """Only if it gains. Stores through one pointer tend to interleave, which the test for overlaps cannot tell."""
    if any(buffers.memory_of(each.ptr) for each in (*group, store)):
        return False  # The formulas in between may read the program's own buffers.
    if not group or len(group) == _MAX_STORES or is_single(store):
        return len(group) < _MAX_STORES
    tiles, block = [other for other in group if not is_single(other)], store.block
    if any(other.ptr.type.shape != store.ptr.type.shape for other in tiles):
        return False
    own = {part for part in _origins(store.ptr, block) if part.type.element.is_pointer}
    is_apart = all(own.isdisjoint(_origins(other.ptr, block)) for other in tiles)
    return is_apart and any(
        isinstance(part.op, tt.Load) and part.type.size > 1 for part in _origins(store.value, block)
    )


def gather_reductions(first: tt.Reduce) -> list[tt.Reduce]:
    """The reduction and the next ones of its shape, if they do not need its result. Their operands move ahead of it."""
    group, between = [first], []
    for op in first.following():
        if len(group) == _MAX_REDUCTIONS or not (_only_computes(op) or isinstance(op, tt.Reduce)):
            break
        between.append(op)
        if isinstance(op, tt.Reduce):
            if not _is_alike(op, first):
                break
            needed = [x for x in needed_ops(first.block, op.free_values()) if x is first or x in between]
            if any(isinstance(x, tt.Reduce) or x.traits & MAY_TRAP for x in needed):
                break
            for each in needed:
                each.move_before(first)
                between.remove(each)
            group.append(op)
    return group


def is_plain_reduction(op: tt.Reduce) -> bool:
    return is_straight(op.region) and not isinstance(op.sources[0].op, tt.Reshape)


def _is_alike(op: tt.Reduce, other: tt.Reduce) -> bool:
    return is_plain_reduction(op) and op.axis == other.axis and op.sources[0].type.shape == other.sources[0].type.shape
