"""`--merge-neighbouring-loads`: load as one vector what several strided loads take from it in turns.

    a = load(p + 2 * i)                     v = load(p + 2 * i[::8, None] + arange(16))
    b = load(p + 2 * i + 1)          =>     a, b = split(reshape(v, (n, 2)))

Such are the windows of a pool, and the halves of complex numbers. Alone, each load moves one element at a time. The new
one reads just the addresses that they did: their offsets differ by constants and leave no gap, and they have one mask.
Nothing is written between them.
"""

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.analysis.hints import has_hints
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.digits import Digits, Placed, Sum
from tt_opt.analysis.observation import unrepeated
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Value
from tt_opt.ir.types import i32
from tt_opt.layout.gf2 import log2
from tt_opt.passes.indices.kernels import streaming_kernels
from tt_opt.passes.indices.splitting import Splitter, parts_of, stretched
from tt_opt.passes.layouts.accesses import tensor_accesses, updated_in_place
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.simplify.cse import eliminate_common_subexpressions
from tt_opt.targets.options import Options

_STRIDES = (2, 4)


@register_pass("merge-neighbouring-loads", target="gpu")
def run(module: Module, options: Options) -> None:
    """Load as one vector what strided loads take from it in turns."""
    for kernel in streaming_kernels(module):
        in_place = set(updated_in_place(tensor_accesses(kernel.walk())))  # Their elements must stay with one thread.
        blocks = [block for op in kernel.walk() for region in op.regions for block in region.blocks]
        rows = [[load for load in row if load not in in_place] for block in blocks for row in _alike(block)]
        if not any(len(row) > 1 for row in rows):
            continue
        digits = Digits(kernel, AxisAnalysis(kernel))
        groups = [group for row in rows for group in _interleaved(row, digits)]
        merged = [pair for group in groups for pair in zip(group, _merge(group, digits))]
        for load, value in merged:
            load.replace_with(value)
        if merged:
            canonicalize(kernel)
            eliminate_common_subexpressions(kernel)


def _alike(block: Block) -> list[list[tt.Load]]:
    """Loads that differ only in their i32 offsets, with no write or assertion between them."""
    rows: dict[object, list[tt.Load]] = {}
    writes = 0
    for op in block:
        writes += op.may_change_global_memory() or may_guard_loads(op)
        if not isinstance(op, tt.Load) or op.observes_other_programs() or has_hints(op):
            continue
        address = op.ptr.defined_by(tt.AddPtr)
        if address and isinstance(address.ptr.op, tt.Splat) and address.offset.type.element is i32:
            rows.setdefault((writes, address.ptr, op.mask, op.other, op.cache, op.evict), []).append(op)
    return list(rows.values())


def _address(load: tt.Load) -> tt.AddPtr:
    assert isinstance(load.ptr.op, tt.AddPtr)
    return load.ptr.op


def _offset(load: tt.Load) -> Placed:
    return Placed.whole(_address(load).offset)


def _interleaved(loads: list[tt.Load], digits: Digits) -> list[list[tt.Load]]:
    """Those that fill each other's gaps, by their offsets. Each group starts at a multiple of its stride."""
    by_offset: dict[tuple[object, int], tt.Load] = {}
    for load in loads:
        form = digits.sum(_offset(load))
        is_strided = _offset(load).value in digits.transparent and form.factor_of(0) in _STRIDES
        if is_strided and _run_bits(form, digits) and not _reads_memory(_offset(load)):
            by_offset[frozenset(form.terms), form.constant] = load
    groups = []
    for (terms, start), load in by_offset.items():
        stride = digits.sum(_offset(load)).factor_of(0)
        places = [(terms, start + place) for place in range(stride)]
        is_aligned = start % stride == 0 and digits.axis[_offset(load).value].element_divisibility >= stride
        if is_aligned and all(place in by_offset for place in places):
            groups.append([by_offset[place] for place in places])
    return groups


def _reads_memory(offset: Placed) -> bool:
    return any(isinstance(part.value.op, tt.Load) and part.value.type.is_tensor for part in parts_of([offset]))


def _run_bits(form: Sum, digits: Digits) -> int:
    """For how many of a position's low bits the offset just moves on by its stride."""
    others = digits.bits_of_terms(term for term, _ in form.terms if not isinstance(term, int))
    count = 0
    while form.factor_of(count) == form.factor_of(0) << count and not others >> count & 1:
        count += 1
    return count


def _merge(group: list[tt.Load], digits: Digits) -> list[Value]:
    """The new load has a row for each run, and stands where the earliest of the group does."""
    first = next(op for op in group[0].block if isinstance(op, tt.Load) and op in group)
    b, offset, stride = Builder.before(first), _offset(first), len(group)
    shape, size = first.result.type.shape, first.result.type.size
    lowest = digits.sum(offset).plus(Sum((), -group.index(first)))
    run = 1 << _run_bits(lowest, digits)
    splitter, rows = Splitter(digits, parts_of([offset]), log2(run)), (size // run, run * stride)
    starts = stretched(b, splitter.sum(b, lowest, size - run), splitter.shape(size - run))
    starts = b(tt.Reshape, starts, type=i32.with_shape((size // run, 1)))
    along = b(tt.ExpandDims, b(tt.MakeRange, start=0, end=run * stride), axis=0)
    offsets = b(arith.AddI, stretched(b, starts, rows), stretched(b, along, rows))
    pointers = b(tt.AddPtr, stretched(b, unrepeated(_address(first).ptr), rows), offsets)

    def repeated(value: Value) -> Value:
        copies = stretched(b, b(tt.ExpandDims, value, axis=len(shape)), (*shape, stride))
        return b(tt.Reshape, copies, type=value.type.with_shape(rows))

    load = b.rebuild(first, [pointers, *map(repeated, first.operands[1:])], [first.result.type.with_shape(rows)])
    first.remark(f"this and {stride - 1} more with a stride of {stride} are one load of neighbours")
    parts = [b(tt.Reshape, load.result, type=load.result.type.with_shape((*shape, *(2,) * log2(stride))))]
    while len(parts) < stride:  # Each split takes the lowest bit of the place that is left.
        halves = [b.create(tt.Split, part).results for part in parts]
        parts = [pair[half] for half in (0, 1) for pair in halves]
    return parts
