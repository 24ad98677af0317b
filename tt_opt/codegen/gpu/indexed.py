"""Accesses to shared memory at indices that the kernel computes: gathers, scatters and atomic updates."""

from collections.abc import Iterator
from functools import partial

from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.memory import from_acting_threads
from tt_opt.codegen.gpu.shared import past_padding, view_of, within
from tt_opt.codegen.llvm.spelling import atomic_update
from tt_opt.dialects import ttg
from tt_opt.ir.core import Value

Indexed = ttg.LocalGather | ttg.LocalScatter | ttg.LocalAtomicScatterRMW


def _places(e: Emitter, op: Indexed, buffer: Value) -> Iterator[tuple[str, str | None]]:
    """For each element that the thread holds, its address, and its CTA if that may be another one."""
    view, size = view_of(e, buffer), buffer.type.element_bytes
    place, bits = view.layout.offset_span.solve, len(view.layout.offset)
    axis = op.axis + len(view.layout.shape) - buffer.type.rank
    if axis < 0:
        raise op.error(f"{op.name} cannot go along the slots of a buffer; index those first")
    # The other coordinates are those of the element itself.
    layout = e.layout(op.indices.type).drop_dim(op.axis)
    layout = within(layout.remap(buffer.type.shape, lambda at: (*at[: op.axis], 0, *at[op.axis :])), view)
    blocks = [ours ^ theirs for ours, theirs in zip(layout.block, view.layout.block or [0] * len(layout.block))]
    by_thread = list(map(place, (*layout.thread, *blocks)))
    by_index = list(map(place, view.layout.steps_along(axis)[: buffer.type.shape[op.axis].bit_length() - 1]))
    is_remote = any(at >> bits for at in (*by_thread, *by_index, *map(place, layout.register)))
    if is_remote and isinstance(op, ttg.LocalAtomicScatterRMW):
        raise op.error("this update would go to the shared memory of another CTA; give both the same CGA layout")
    mine = e.linear(by_thread, e.position())
    for element, index in zip(layout.register_elements, e[op.indices], strict=True):
        index = e.resize(e.spell(op.indices.type), index, "i32")
        at = e.xor(e.xor(mine, place(element)), e.linear(by_index, index))
        offset = e.xor(e.times(e.binary("and", at, (1 << bits) - 1), size), view.twist)
        cta = e.xor(e.cta_rank(), e.binary("lshr", at, bits)) if is_remote else None
        yield e.add(view.address, past_padding(e, view.padding, offset)), cta


@lowers(ttg.LocalGather)
def _gather(e: Emitter, op: ttg.LocalGather) -> Values:
    type, size, places = e.spell(op.result.type), op.result.type.element_bytes, list(_places(e, op, op.src))
    with e.cluster_barriers_around(op, any(cta for _, cta in places)):
        return [e.unpack(type, e.load_shared(address, 0, size, cta), 1)[0] for address, cta in places]


@lowers(ttg.LocalScatter)
def _scatter(e: Emitter, op: ttg.LocalScatter) -> None:
    type, acts = e.spell(op.values.type), e.acts_in_cta(e.layout(op.values.type))
    size, places = op.values.type.element_bytes, list(_places(e, op, op.dst))
    with e.cluster_barriers_around(op, any(cta for _, cta in places)):
        for (address, cta), value in zip(places, e[op.values], strict=True):
            store = partial(e.store_in_cta, cta) if cta else e.store_shared
            store(address, 0, size, e.pack(type, [value]), acts)


@lowers(ttg.LocalAtomicScatterRMW)
def _update(e: Emitter, op: ttg.LocalAtomicScatterRMW) -> Values:
    """Each CTA updates its own buffer, so the order is that within a CTA."""
    type, layout = e.spell(op.values.type), e.layout(op.values.type)
    acts, old = e.acts_in_cta(layout), []
    for index, ((address, _), value) in enumerate(zip(_places(e, op, op.dst), e[op.values], strict=True)):
        pointer = e.pure(f"inttoptr i32 {address} to ptr addrspace(3)")
        update = f"atomicrmw {atomic_update(op.kind)} ptr addrspace(3) {pointer}, {type} {value} monotonic"
        enabled = e.both(acts, e[op.mask][index] if op.mask else "true")
        old += e.when(enabled, [type], partial(_one_value, e, update), ["zeroinitializer"])
    return from_acting_threads(e, op, old)


def _one_value(e: Emitter, instruction: str) -> Values:
    return [e.value(instruction)]
