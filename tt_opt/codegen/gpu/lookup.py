"""Gathers and histograms, whose addresses depend on the data."""

from tt_opt.analysis.collectives import gathers_within_warps
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.shared import View, load_tensor, store_tensor
from tt_opt.dialects import tt
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span, all_combinations, powers_of_two


def _row_major(e: Emitter, op: tt.Gather | tt.Histogram, shape: tuple[int, ...], size: int) -> View:
    return View(LinearLayout(shape, offset=powers_of_two(1, size)), e.shared_address(op))


@lowers(tt.Gather)
def _gather(e: Emitter, op: tt.Gather) -> Values:
    source, wanted, type = e.layout(op.src.type), e.layout(op.indices.type), e.spell(op.src.type)
    length = op.src.type.shape[op.axis]
    indices = [e.binary("and", e.resize(e.spell(op.indices.type), index, "i32"), length - 1) for index in e[op.indices]]
    rows = wanted.remap(source.shape, lambda coords: [0 if dim == op.axis else at for dim, at in enumerate(coords)])
    if gathers_within_warps(op):
        return _gather_by_shuffles(e, op, rows, indices)
    view, size = _row_major(e, op, source.shape, op.src.type.size), op.src.type.element_bytes
    store_tensor(e, source, type, e[op.src], view)
    e.barrier()
    bases = rows.thread + rows.block
    starts = e.xor_each(e.linear(bases, e.position()), bases, rows.register_elements)
    offsets = [e.add(start, e.times(index, 1 << source.shifts[op.axis])) for start, index in zip(starts, indices)]
    addresses = [e.add(view.address, e.times(offset, size)) for offset in offsets]
    return [e.unpack(type, e.load_shared(address, 0, size), 1)[0] for address in addresses]


def _gather_by_shuffles(e: Emitter, op: tt.Gather, rows: LinearLayout, indices: Values) -> Values:
    """Each register that might hold the element is fetched from the lane that would have it."""
    source, type, values = e.layout(op.src.type), e.spell(op.src.type), e[op.src]
    lane_bits, mask = len(source.lane), source.dim_mask(op.axis)
    places = list(map(Span(source.lane + source.register).solve, source.steps_along(op.axis)))
    same_row = e.binary("and", e.lane(), sum(1 << bit for bit, base in enumerate(source.lane) if not base & mask))
    candidates = all_combinations(place >> lane_bits for place in places if place >> lane_bits)
    results = []
    for row, index in zip(rows.register_elements, indices):
        lane = e.xor(same_row, e.linear([place % (1 << lane_bits) for place in places], index))
        register, first = e.linear([place >> lane_bits for place in places], index), source.register_span.solve(row)
        result, *others = e.shuffle_elements(type, [values[first ^ candidate] for candidate in candidates], lane)
        for candidate, value in zip(candidates[1:], others):
            result = e.select(e.compare("eq", register, candidate), type, value, result)
        results.append(result)
    return results


@lowers(tt.Histogram)
def _histogram(e: Emitter, op: tt.Histogram) -> Values:
    source, bins, type = e.layout(op.src.type), op.result.type, e.spell(op.result.type)
    view, threads = _row_major(e, op, bins.shape, bins.size), e.group.size * e.gpu.warp_size
    mine = e.add(view.address, e.times(e.thread(), bins.element_bytes))
    for first in range(0, bins.size, threads):
        is_bin = e.compare("ult", e.thread(), bins.size - first)
        e.store_shared(mine, first * bins.element_bytes, bins.element_bytes, e.pack(type, ["0"]), is_bin)
    e.barrier()
    acts = e.acts_in_cta(source)
    for index, value in enumerate(e[op.src]):
        wide = e.resize(e.spell(op.src.type), value, "i64")
        counts = e.both(
            e.both(acts, e[op.mask][index] if op.mask else "true"), e.pure(f"icmp ult i64 {wide}, {bins.size}")
        )
        e.add_shared(e.add(view.address, e.times(e.resize("i64", wide, "i32"), bins.element_bytes)), type, counts)
    e.barrier()
    return load_tensor(e, e.layout(bins), type, view)
