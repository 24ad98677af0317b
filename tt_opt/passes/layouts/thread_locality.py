"""`--optimize-thread-locality`: make reductions, scans and gathers talk less between threads.

    tt.reduce %x, axis 1 : warpsPerCTA = [1, 4]     =>     tt.reduce %x, axis 1 : warpsPerCTA = [4, 1]

Each warp then has whole rows, and needs no shared memory to combine them. This changes only how the terms are grouped,
which Triton leaves open. A gather is marked `efficient_layout` only where every element that a warp can ask for is in
that warp. A very long scan gets longer runs of neighbours in each thread, and so fewer totals to pass on.
Sums that a loop accumulates are the subject of deferred_reductions.py.
"""

from collections.abc import Iterator
from math import prod

from tt_opt.analysis.layouts import to_linear
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Blocked
from tt_opt.ir.types import Shape, Type
from tt_opt.layout.tiling import shape_per_cta
from tt_opt.passes.layouts.blocked import Threads, threads_of
from tt_opt.passes.layouts.deferred_reductions import defer_reductions
from tt_opt.passes.layouts.layout_costs import SHUFFLE
from tt_opt.passes.layouts.layout_graph import LayoutGraph
from tt_opt.passes.layouts.layout_search import Search
from tt_opt.passes.layouts.propagation import Label
from tt_opt.passes.layouts.remove_conversions import apply_labels
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.options import Options

_LANES_PER_LINE = 8  # With 16 bytes each, they fill a cache line.
_MAX_SHUFFLED_REGISTERS = 4
_THROUGH_SHARED = 30.0  # What a gather costs there: barriers, and reads that fall on the same banks.
_MANY_RUNS = 32  # Of one thread in a scan. With more it spills, and LLVM and ptxas take many seconds.
_LONGER_RUNS = 16  # They then become at most so many times as long.
_ROUND_BYTES = 16384  # The most shared memory that this change of layout may need.
_MAX_RANK = 4  # Beyond it lie the hypercubes of sorting networks, which combine along every dimension in turn.


@register_pass(
    "optimize-thread-locality",
    target="gpu",
    aliases=("tritongpu-optimize-thread-locality",),
    staged=PassOption(bool, "keep the layouts of the loads that --pipeline will take over"),
)
def run(module: Module, options: Options, staged: bool = False) -> None:
    """Keep reductions, scans and gathers within threads and warps, and combine a loop's sums only after it."""
    for function in module.functions:
        if defer_reductions(function, rescaled=False):
            search = Search(LayoutGraph(function, staged))
            search.improve(search.anchors())
            apply_labels(search)
        alternatives = {op: layouts for op in function.find(tt.Combining) if (layouts := _alternatives(op))}
        gathers = {op: layout for op in function.find(tt.Gather) if (layout := _warp_local_layout(op))}
        if alternatives or gathers:
            search = Search(LayoutGraph(function, staged))
            changed = [_localize_combinations(search, alternatives)]
            changed += [_localize_gather(search, gather, layout) for gather, layout in gathers.items()]
            if any(changed):
                apply_labels(search)


def _localize_combinations(search: Search, alternatives: dict[tt.Combining, list[Blocked]]) -> bool:
    nodes = {node.op: node for node in search.graph.nodes}
    seeds = [
        (nodes[op], label)
        for op, layouts in alternatives.items()
        for layout in layouts
        if (rule := nodes[op].rule) and (label := rule.from_operands(op, layout))
    ]
    changed = search.improve(seeds)
    for op in alternatives:
        if nodes[op].label != nodes[op].original:
            op.remark("laid out so that fewer threads share each row that is combined here")
    return changed


def _warp_local_layout(gather: tt.Gather) -> Blocked | None:
    """A layout in which a warp holds whole rows of the source, in few enough registers to shuffle each of them."""
    type, axis = gather.src.type, gather.axis
    if gather.efficient_layout or not isinstance(type.encoding, Blocked):
        return None
    threads, order = threads_of(type), type.encoding.order
    run = max(type.shape[axis] // threads.lanes, 1)
    if run > _MAX_SHUFFLED_REGISTERS:
        return None
    runs = tuple(run if dim == axis else 1 for dim in range(type.rank))
    wishes = [(axis, threads.lanes), *((dim, threads.total) for dim in order if dim != axis)]
    old = type.encoding.replace(size_per_thread=runs, order=(axis, *(dim for dim in order if dim != axis)))
    layout = _filled(old, shape_per_cta(type.shape, old.cga), threads, wishes)
    return layout if gather.indices.type.shape[axis] <= type.shape[axis] or layout.warps_per_cta[axis] == 1 else None


def _localize_gather(search: Search, gather: tt.Gather, layout: Blocked) -> bool:
    """Shuffles replace the way through shared memory, if the ops around can take the layout for less than it saves."""
    nodes = [node for node in search.graph.nodes if node.op is gather]
    shuffles = layout.size_per_thread[gather.axis] << len(to_linear(layout, gather.indices.type.shape).register)
    reward = nodes[0].weight * (_THROUGH_SHARED - SHUFFLE * shuffles)
    if not search.pays_to_force([(node, Label(layout, layout)) for node in nodes], reward):
        return False
    gather.efficient_layout = True
    gather.remark("gathered by shuffles within each warp, not through shared memory")
    return True


def _alternatives(op: tt.Combining) -> list[Blocked]:
    type = op.operands[0].type
    if not isinstance(type.encoding, Blocked) or not 0 < type.rank <= _MAX_RANK:
        return []
    longer = _with_longer_runs(type.encoding, type, op.axis) if isinstance(op, tt.Scan) else []
    if type.rank == 1:
        return longer
    current = _threads_along(type.encoding, type.shape, op.axis)
    layouts = dict.fromkeys(_off_axis(type.encoding, type.shape, op.axis, threads_of(type)))
    return [layout for layout in layouts if _threads_along(layout, type.shape, op.axis) < current] + longer


def _with_longer_runs(old: Blocked, type: Type, axis: int) -> list[Blocked]:
    """In a scan, each of a thread's runs takes shuffles, and registers for the totals of all warps."""
    layout = to_linear(old, type.shape)
    held = 1 << sum(bool(base & layout.dim_mask(axis)) for base in layout.register)
    tile_bytes = threads_of(type).total * prod(old.size_per_thread) * type.element_bytes
    factor = min(_LONGER_RUNS, _ROUND_BYTES // tile_bytes)
    if held // old.size_per_thread[axis] <= _MANY_RUNS or factor < 2:
        return []
    runs = tuple(run * factor if dim == axis else run for dim, run in enumerate(old.size_per_thread))
    return [old.replace(size_per_thread=runs)]


def _threads_along(encoding: Blocked, shape: Shape, axis: int) -> tuple[int, int]:
    layout = to_linear(encoding, shape)
    warps, lanes = (sum(bool(base & layout.dim_mask(axis)) for base in bases) for bases in (layout.warp, layout.lane))
    return warps, lanes


def _off_axis(old: Blocked, shape: Shape, axis: int, threads: Threads) -> Iterator[Blocked]:
    """Layouts that stay coalesced, but put the threads that are not needed for that on other dimensions."""
    inner = old.order[0]
    share = shape_per_cta(shape, old.cga)
    others = [dim for dim in old.order if dim != axis]
    if axis == inner:
        for lanes in (threads.lanes, _LANES_PER_LINE):
            yield _filled(old, share, threads, [(axis, lanes), *((dim, threads.total) for dim in [*others, axis])])
        return
    for run in {old.size_per_thread[inner], max(1, old.size_per_thread[inner] // 2)}:
        runs = tuple(run if dim == inner else size for dim, size in enumerate(old.size_per_thread))
        wishes = [(dim, threads.total) for dim in [*others, axis]]
        yield _filled(old.replace(size_per_thread=runs), share, threads, wishes)


def _filled(old: Blocked, share: Shape, threads: Threads, wishes: list[tuple[int, int]]) -> Blocked:
    """Hands out lanes and then warps: to each dimension in turn as many as it has room for, up to its wish."""
    lanes, warps = [1] * len(share), [1] * len(share)
    for bit in range(threads.total.bit_length() - 1):
        roomy = (
            dim for dim, most in wishes if lanes[dim] * warps[dim] < min(most, share[dim] // old.size_per_thread[dim])
        )
        (lanes if 1 << bit < threads.lanes else warps)[next(roomy, old.order[-1])] *= 2
    return old.replace(threads_per_warp=tuple(lanes), warps_per_cta=tuple(warps))
