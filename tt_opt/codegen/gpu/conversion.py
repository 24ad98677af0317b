"""Changing a tensor's layout: by renaming registers, by shuffles, or through shared memory."""

from collections.abc import Sequence

from tt_opt.analysis.conversion import REGISTERS, travel
from tt_opt.analysis.exchange import plan_exchange, without_registers
from tt_opt.analysis.scratch import SIZE, part_offsets
from tt_opt.analysis.shuffles import Shuffle, plan_shuffle
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.shapes import renamed
from tt_opt.codegen.gpu.shared import View, load_tensor, reaches_other_ctas, register_groups, store_tensor
from tt_opt.dialects import ttg
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span, all_combinations, independent


@lowers(ttg.ConvertLayout)
def _convert(e: Emitter, op: ttg.ConvertLayout) -> Values:
    source, target, values = e.layout(op.src.type), e.layout(op.result.type), e[op.src]
    if travel(source, target) == REGISTERS:
        return renamed(values, source, target)
    if plan := plan_shuffle(source, target, op.src.type.element_bytes):
        return _by_shuffles(e, plan, source, target, e.spell(op.src.type), values)
    return _in_rounds(e, op, source, target)


def _in_rounds(e: Emitter, op: ttg.ConvertLayout, source: LinearLayout, target: LinearLayout) -> Values:
    type, values = e.spell(op.src.type), e[op.src]
    plan = plan_exchange(source, target, op.src.type.element_bytes, e.gpu, op.attrs[SIZE])
    view = View(plan.shared, e.shared_address(op))
    stored, loaded = without_registers(source, plan.rounds), without_registers(target, plan.rounds)
    is_remote = reaches_other_ctas(loaded, plan.shared)
    meet = e.cluster_barrier if is_remote else e.barrier
    results = [""] * len(target.register_elements)
    for round, first in enumerate(all_combinations(plan.rounds)):
        if round and not is_remote:
            meet()
        part = [values[source.register_span.solve(first ^ element)] for element in stored.register_elements]
        store_tensor(e, stored, type, part, view)
        meet()
        for element, value in zip(loaded.register_elements, load_tensor(e, loaded, type, view)):
            results[target.register_span.solve(first ^ element)] = value
        if is_remote:  # No CTA may reuse its memory, or end, while another still reads it.
            meet()
    return results


def exchange(
    e: Emitter, op: Op, source: LinearLayout, target: LinearLayout, types: Sequence[Type], tensors: Sequence[Values]
) -> list[Values]:
    """Several tensors at once, through the op's scratch. Of the threads that hold copies, the first one's count."""
    views = [
        View(plan_exchange(source, target, type.element_bytes, e.gpu).shared, e.shared_address(op, offset))
        for type, offset in zip(types, part_offsets(source, target, types, e.gpu))
    ]
    is_remote = reaches_other_ctas(target, views[0].layout)
    for type, values, view in zip(types, tensors, views):
        store_tensor(e, source, e.spell(type), values, view)
    (e.cluster_barrier if is_remote else e.barrier)()
    results = [load_tensor(e, target, e.spell(type), view) for type, view in zip(types, views)]
    if is_remote:
        e.cluster_barrier()
    return results


def _by_shuffles(
    e: Emitter, plan: Shuffle, source: LinearLayout, target: LinearLayout, type: str, values: Values
) -> Values:
    packets = [e.pack(type, [values[index] for index in group]) for group, _ in register_groups(source, plan.word)]
    packets = _reordered(e, packets, plan.before)
    own_lane = tuple(1 << bit if bit < len(source.lane) else 0 for bit in range(len(plan.lane_by_position)))
    received = []
    for sent, lane in zip(all_combinations(plan.sent), all_combinations(plan.lane_by_round)):
        if plan.lane_by_position == own_lane:
            received.append([e.shuffle(word, lane) for word in packets[sent]] if lane else packets[sent])
        else:
            other = e.xor(e.linear(plan.lane_by_position, e.position()), lane)
            received.append([e.shuffle(word, other) for word in packets[sent]])
    results = [""] * len(target.register_elements)
    for (group, _), words in zip(register_groups(target, plan.word), _reordered(e, received, plan.after)):
        for index, value in zip(group, e.unpack(type, words, len(group))):
            results[index] = value
    return results


def _reordered(e: Emitter, packets: list[Values], bases: Sequence[int]) -> list[Values]:
    """Packet i becomes packet `i ^ f(position)`: one conditional swap for each dimension of `f`."""
    swaps = independent(bases)
    picks = [Span(swaps).solve(base) for base in bases]
    for bit, swap in enumerate(swaps):
        stays = e.compare("eq", e.linear([pick >> bit & 1 for pick in picks], e.position()), 0)
        packets = [
            [e.select(stays, "i32", own, other) for own, other in zip(packet, packets[index ^ swap])]
            for index, packet in enumerate(packets)
        ]
    return packets
