"""Loads, stores and atomics in global memory."""

from collections.abc import Callable, Sequence

from tt_opt.analysis.exchange import is_plain
from tt_opt.analysis.scratch import SIZE, copy_bits
from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.analysis.tuning_hints import widest_vector
from tt_opt.codegen.gpu.conversion import exchange
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.shared import View, load_tensor, register_groups, store_tensor
from tt_opt.codegen.gpu.words import bytes_of
from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import ends
from tt_opt.ir.types import pointee
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import independent, log2

Groups = list[list[int]]
_MANY_MASKS = 8
# ptxas cannot move a load's uses up into a branch, so all elements and addresses are live at once. More would spill.
_MAX_MASKS = 32
_LONG_RUN = 4


def vector_bases(e: Emitter, pointer: Value, mask: Value | None, most: int) -> list[int]:
    """The register bases of the longest aligned run of neighbours that have one mask bit."""
    layout, best = e.layout(pointer.type), list[int]()
    for dim in range(pointer.type.rank):
        width = min(e.axis.vector_width(pointer, dim, mask), layout.run_length(dim), most)
        best = max(best, layout.steps_along(dim)[: log2(width)], key=len)
    return best


def _groups(e: Emitter, pointer: Value, mask: Value | None, most: int | None = None) -> Groups:
    most = most or VECTOR_BYTES // pointee(pointer.type).element_bytes
    return [group for group, _ in register_groups(e.layout(pointer.type), vector_bases(e, pointer, mask, most))]


def masks_of(e: Emitter, pointer: Value, mask: Value | None) -> Values:
    count = e.count(pointer.type)
    return ["true"] * count if mask is None else e[mask] * (count // len(e[mask]))


def _falls_with_each_index(e: Emitter, mask: Value) -> bool:
    """Whether the mask is true at all lower indices wherever it is true, as `start + arange(n) < bound` is."""

    def parts(whole: Value) -> list[Value]:
        is_made_of_parts = isinstance(whole.op, arith.AndI | tt.Broadcast | tt.ExpandDims) and not _is_even(e, whole)
        return whole.op.operands if whole.op and is_made_of_parts else []

    return all(_is_even(e, part) or _is_upper_bound(e, part) for part in ends(mask, parts))


def _is_even(e: Emitter, mask: Value) -> bool:
    return not mask.type.shape or e.axis[mask].constancy == mask.type.shape


def _is_upper_bound(e: Emitter, mask: Value) -> bool:
    op, shape = mask.op, mask.type.shape
    if not isinstance(op, arith.CmpI) or op.predicate not in ("slt", "sle") or e.axis[op.rhs].constancy != shape:
        return False
    index = e.axis[op.lhs]
    varying = [dim for dim, size in enumerate(shape) if index.constancy[dim] < size]
    # A run that starts at a multiple of its length cannot wrap.
    return len(varying) == 1 and min(index.contiguity[varying[0]], index.divisibility[varying[0]]) >= shape[varying[0]]


def _with_whole_vectors(
    e: Emitter, op: tt.Load | tt.Store, types: Sequence[str], emit: Callable[[Groups, Values], Values]
) -> Values:
    """A thread whose elements are all enabled uses the vectors that only the mask rules out, or at least no masks."""
    if pointee(op.ptr.type).is_tensor:
        raise op.error("a block pointer must be rewritten before layouts are chosen (--rewrite-tensor-pointer)")
    most = widest_vector(op, VECTOR_BYTES // pointee(op.ptr.type).element_bytes)
    masks, narrow, wide = masks_of(e, op.ptr, op.mask), *(_groups(e, op.ptr, mask, most) for mask in (op.mask, None))
    deciding = list(dict.fromkeys(masks))
    is_long_row = _MANY_MASKS <= len(deciding) <= _MAX_MASKS and op.enclosing(scf.For) is not None
    has_one_edge = op.mask is not None and _falls_with_each_index(e, op.mask) and is_plain(e.layout(op.ptr.type))
    if len(wide) == len(narrow) and not (is_long_row and has_one_edge):
        return emit(narrow, masks)
    all_enabled = "true"
    for mask in masks[-1:] if has_one_edge else deciding:
        all_enabled = e.both(all_enabled, mask)
    unmasked = ["true"] * len(masks)
    return e.either(all_enabled, types, lambda holds: emit(wide, unmasked) if holds else emit(narrow, masks))


def _leaders(e: Emitter, op: tt.Load) -> dict[int, int]:
    """For each later register of a run that is loaded by bytes or halves, the run's first.

    Requests for a sector that is still on its way slow the memory down. So these wait for the first, and then find
    their data in the cache. In a loop, that would hold up the loads behind them for too long.
    """
    layout, info = e.layout(op.ptr.type), e.axis[op.ptr]
    if op.result.type.element_bytes > 2 or op.cache != "none" or op.is_volatile or op.enclosing(scf.For):
        return {}
    for dim in range(op.ptr.type.rank):
        run = min(info.contiguity[dim], layout.run_length(dim))
        if run >= _LONG_RUN and info.aligned_run(dim) == 1:
            runs = register_groups(layout, layout.steps_along(dim)[: log2(run)])
            return {register: group[0] for group, _ in runs for register in group[1:]}
    return {}


@lowers(tt.Load)
def _load(e: Emitter, op: tt.Load) -> None:
    type, pointers = e.spell(op.result.type), e[op.ptr]
    count = len(pointers)
    others = e[op.other] * (count // len(e[op.other])) if op.other else None
    values, leaders = [""] * count, _leaders(e, op)

    def emit(groups: Groups, masks: Values) -> Values:
        loaded = dict[tuple[str, ...], Values]()
        for group in sorted(groups, key=lambda group: group[0] in leaders):
            size = len(group) * bytes_of(type)
            otherwise = e.pack(type, [others[index] for index in group]) if others else ["0"] * max(1, size // 4)
            pointer, mask = pointers[group[0]], masks[group[0]]
            if group[0] in leaders:
                pointer = e.once_loaded(e.pack(type, [values[leaders[group[0]]]])[0], pointer)
            if (key := (pointer, mask, *otherwise)) not in loaded:
                loaded[key] = e.unpack(type, e.load_global(op, pointer, size, mask, otherwise), len(group))
            for index, value in zip(group, loaded[key]):
                values[index] = value
        return e.pack(type, values)

    def finish() -> None:
        e.values[op.result] = e.unpack(type, words, count)

    block = e.block
    words = _with_whole_vectors(e, op, ["i32"] * max(1, count * bytes_of(type) // 4), emit)
    if op.is_volatile:  # Threads that saw different values would take different paths, past different barriers.
        e.values[op.result] = from_acting_threads(e, op, e.unpack(type, words, count))
    elif e.block == block:
        e.values[op.result] = values
    else:
        e.postponed[op.result] = finish


@lowers(tt.Store)
def _store(e: Emitter, op: tt.Store) -> None:
    type, pointers, values = e.spell(op.value.type), e[op.ptr], e[op.value]
    acts = e.acts(e.layout(op.ptr.type))

    def emit(groups: Groups, masks: Values) -> Values:
        for group in groups:
            words = e.pack(type, [values[index] for index in group])
            e.store_global(op, pointers[group[0]], len(group) * bytes_of(type), words, e.both(acts, masks[group[0]]))
        return []

    _with_whole_vectors(e, op, [], emit)


@lowers(tt.AtomicRMW, tt.AtomicCAS)
def _atomic(e: Emitter, op: tt.Atomic) -> Values:
    mask = op.mask if isinstance(op, tt.AtomicRMW) else None
    operands = [e[op.value]] if isinstance(op, tt.AtomicRMW) else [e[value] for value in op.operands[1:]]
    layout, pointers, masks = e.layout(op.ptr.type), e[op.ptr], masks_of(e, op.ptr, mask)
    old = [""] * len(pointers)
    for group in _groups(e, op.ptr, mask, e.atomic_width(op)):
        parts = [[values[index] for index in group] for values in operands]
        results = e.atomic(op, pointers[group[0]], parts, e.both(e.acts(layout), masks[group[0]]))
        for index, value in zip(group, results):
            old[index] = value
    return from_acting_threads(e, op, old)


def from_acting_threads(e: Emitter, op: Op, old: Values) -> Values:
    """The result of an atomic or of a volatile load, also in the threads that hold copies."""
    layout = e.layout(op.result.type)
    copies = copy_bits(layout)
    if isinstance(op, ttg.LocalAtomicScatterRMW):  # Each CTA has acted on memory of its own.
        copies %= 1 << len(layout.thread)
    if not op.result.users or not copies:
        return old
    if SIZE not in op.attrs:
        return e.shuffle_elements(e.spell(op.result.type), old, e.binary("and", e.lane(), ~copies))
    if copies >> len(layout.thread):
        return _from_first_cta(e, op, layout, old)
    return exchange(e, op, layout, layout, [op.result.type], [old])[0]


def _from_first_cta(e: Emitter, op: Op, layout: LinearLayout, values: Values) -> Values:
    """Each CTA reads from the one that acted. To say so, CTAs that hold copies are given elements of their own."""
    if op.enclosing(ttg.WarpSpecialize):
        raise op.error("the CTAs of a program cannot meet inside ttg.warp_specialize, to share this op's result")
    type, size = e.spell(op.result.type), 1 << sum(map(log2, layout.shape))
    copies = copy_bits(layout) >> len(layout.thread)
    reader = layout.reshape([size << len(layout.block)])
    apart = [size << bit if copies >> bit & 1 else base for bit, base in enumerate(layout.block)]
    writer = reader.with_inputs(block=apart)
    shared = LinearLayout(reader.shape, offset=independent(layout.register + layout.thread), block=apart)
    view = View(shared, e.shared_address(op))
    store_tensor(e, writer, type, values, view)
    e.cluster_barrier()
    results = load_tensor(e, reader, type, view)
    e.cluster_barrier()
    return results
