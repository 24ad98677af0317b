"""Reductions that a loop only accumulates: each thread keeps its own partial result, and they meet after the loop.

    for …: total = total + sum(x)     =>     for …: partial = partial + (the sum of this thread's part of x)
                                             total = sum(partial)

Terms that cancel within each sum(x) no longer do so within a thread, whose partial sum may grow far past the total.
So partial sums of floats are kept in f64, and sums of f64 and products of floats stay where they are.

`--defer-rescaled-sums` also takes `total = total * factor + sum(x)`, the denominator of an online softmax. That
multiplies each partial sum instead of their total, which rounds differently, so by default it is done only between
`wgmma`s, which wait for every shuffle, if registers allow, and where it saves the barriers between warps that share
the rows of a dot.
"""

from itertools import groupby
from typing import NamedTuple

from tt_opt.analysis.layouts import layout_of
from tt_opt.dialects import arith, scf, tt, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvidiaMma, Slice
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import Shape, Type, f32, f64, i32
from tt_opt.passes.layouts.conversions import convert, sole_source, unconverted
from tt_opt.passes.layouts.propagation import reshaped
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_IDENTITIES: dict[type[Op], float] = {arith.AddF: -0.0, arith.AddI: 0, arith.XOrI: 0, arith.MulI: 1}
_IDEMPOTENT = (
    *(arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF),
    *(arith.MaxSI, arith.MinSI, arith.MaxUI, arith.MinUI, arith.AndI, arith.OrI),
)


class Accumulation(NamedTuple):
    reduce: tt.Reduce
    combine: Op
    factor: Value | None


@register_pass("defer-rescaled-sums", target="gpu")
def run_rescaled(module: Module, options: Options) -> None:
    """Optional, as it changes rounding: keep the running sum of an online softmax per thread until its loop ends."""
    for function in module.functions:
        defer_reductions(function, rescaled=True)


def defer_reductions(function: tt.Func, rescaled: bool) -> bool:
    """Tells whether a tile is now reduced before a conversion, whose other users may then do better."""
    has_moved = False
    for loop in reversed(function.find(scf.For)):  # Inner loops first: their final reduction may be deferred again.
        for index in reversed(range(len(loop.results))):
            found = _accumulation(loop, index)
            spans_warps = found is not None and _spans_warps_of_a_dot(found.reduce)
            if found and found.factor is not None and not (rescaled or spans_warps or _has_room(loop, found.reduce)):
                found.reduce.remark("--enable defer-rescaled-sums would let threads meet only after the loop")
            elif found:
                found.reduce.remark("each thread accumulates its own part, and they meet only after the loop")
                if spans_warps:
                    found.reduce.set_operand(0, unconverted(found.reduce.operands[0]))
                    has_moved = True
                _defer(loop, index, found)
    return has_moved


def _has_room(loop: scf.For, reduce: tt.Reduce) -> bool:
    """Between `wgmma`s that pays, unless a warp group has several tiles of rows, and so no registers to spare."""
    return bool(loop.find(ttng.WarpGroupDot)) and len(layout_of(reduce.result.type).register) <= 1


def _spans_warps_of_a_dot(reduce: tt.Reduce) -> bool:
    """As in attention with few rows, whose warps share out the keys. They would meet at barriers for this sum."""
    type = unconverted(reduce.operands[0]).type
    layout = layout_of(type)
    return isinstance(type.encoding, NvidiaMma) and any(base & layout.dim_mask(reduce.axis) for base in layout.warp)


def _accumulation(loop: scf.For, index: int) -> Accumulation | None:
    total, carried = sole_source(loop.yielded[index]), loop.carried[index]
    combine = total.op if total else None
    if combine is None or not (type(combine) in _IDENTITIES or isinstance(combine, _IDEMPOTENT)):
        return None
    lhs, rhs = map(sole_source, combine.operands)
    for earlier, part in ((lhs, rhs), (rhs, lhs)):
        reduce = part and part.defined_by(tt.Reduce)
        if not (earlier and reduce and reduce.parent is loop.body and _can_defer(reduce, combine)):
            continue
        if earlier is carried and not (isinstance(combine, arith.AddF) and carried.type.element is f64):
            return Accumulation(reduce, combine, None)
        if isinstance(combine, arith.AddF) and isinstance(earlier.op, arith.MulF):
            for scaled, factor in (earlier.op.operands, earlier.op.operands[::-1]):
                if sole_source(scaled) is carried:
                    return Accumulation(reduce, combine, factor)
    return None


def _can_defer(reduce: tt.Reduce, combine: Op) -> bool:
    step, *rest = reduce.combiner
    if len(reduce.operands) != 1 or len(rest) != 1 or type(step) is not type(combine):
        return False
    if set(step.operands) != set(reduce.combiner.args) or rest[0].operands != step.results:
        return False
    layout = layout_of(reduce.operands[0].type)
    return any(base & layout.dim_mask(reduce.axis) for base in layout.thread)


def _defer(loop: scf.For, index: int, found: Accumulation) -> None:
    reduce, combine, axis = found.reduce, found.combine, found.reduce.axis
    own = _reduce_in_threads(Builder.before(reduce), reduce)
    element = own.type.element
    working = _working_type(found, element)
    own, init = _cast(Builder.before(reduce), own, working), _cast(Builder.before(loop), loop.inits[index], working)
    partial = loop.add_carried(_first_partial(Builder.before(loop), init, own.type, axis, combine))
    partial.name = loop.carried[index].name
    b, earlier = Builder.before(combine), partial
    if found.factor is not None:
        earlier = b(arith.MulF, partial, _spread(b, _cast(b, found.factor, working), own.type, axis))
    loop.set_yielded(partial.index - 1, b.rebuild(combine, [earlier, own], [own.type]).result)
    b, result = Builder.after(loop).located_at(reduce), loop.results[index]
    total = _cast(b, _reduced(b, reduce, loop.results[-1], axis), element)
    result.replace_uses(convert(b, total, result.type.encoding))
    loop.set_yielded(index, loop.inits[index])
    erase_dead_ops(loop)
    loop.remove_carried(index)


def _working_type(found: Accumulation, element: Type) -> Type:
    if not isinstance(found.combine, arith.AddF):
        return element
    return f64 if found.factor is None or element is f64 else f32


def _reduce_in_threads(b: Builder, reduce: tt.Reduce) -> Value:
    """Cut the axis into runs of bits that are all in registers or all in threads, and reduce along the former."""
    value, axis = reduce.operands[0], reduce.axis
    layout, shape = layout_of(value.type), value.type.shape
    in_registers = [step in layout.register for step in reversed(layout.steps_along(axis))]
    runs = [(is_local, 1 << len(list(bits))) for is_local, bits in groupby(in_registers)]
    value = _reshape(b, value, (*shape[:axis], *(size for _, size in runs), *shape[axis + 1 :]))
    dim = axis
    for is_local, _ in runs:
        if is_local:
            value = _reduced(b, reduce, value, dim)
        else:
            dim += 1
    return _reshape(b, value, (*shape[:axis], 1 << in_registers.count(False), *shape[axis + 1 :]))


def _reshape(b: Builder, value: Value, shape: Shape) -> Value:
    type = value.type
    assert type.encoding is not None
    if type.shape == shape:
        return value
    return b(tt.Reshape, value, type=type.with_shape(shape, reshaped(type.encoding, type.shape, shape)))


def _reduced(b: Builder, model: tt.Reduce, value: Value, axis: int) -> Value:
    copy = b.create(tt.Reduce, [value], axis=axis)
    element, step = value.type.element, model.combiner.first
    assert step is not None
    body = Builder.at_end(copy.region.add_block([element, element])).located_at(step)
    body.create(tt.ReduceReturn, body.rebuild(step, copy.combiner.args, [element]).results)
    return copy.result


def _cast(b: Builder, value: Value, element: Type) -> Value:
    if value.type.element is element:
        return value
    kind = arith.ExtF if element.bits > value.type.element.bits else arith.TruncF
    return b(kind, value, type=value.type.with_element(element))


def _spread(b: Builder, value: Value, type: Type, axis: int) -> Value:
    """A value per row, repeated along the axis."""
    if not value.type.is_tensor:
        return b(tt.Splat, value, type=type)
    assert type.encoding is not None
    return b(tt.Broadcast, b(tt.ExpandDims, convert(b, value, Slice(axis, type.encoding)), axis=axis), type=type)


def _first_partial(b: Builder, init: Value, type: Type, axis: int, combine: Op) -> Value:
    """One thread of each row starts from the loop's initial value, and the others from the identity."""
    everywhere = _spread(b, init, type, axis)
    identity = _IDENTITIES.get(combine.__class__)
    if identity is None or arith.constant_value(unconverted(init)) == identity:
        return everywhere
    encoding = type.encoding
    assert encoding is not None
    others = [dim for dim in range(type.rank) if dim != axis]
    for dim in reversed(others):
        encoding = Slice(dim, encoding)
    place = b(tt.MakeRange, start=0, end=type.shape[axis], type=i32.with_shape((type.shape[axis],), encoding))
    is_first = b(arith.CmpI, place, arith.constant(b, 0, place.type), predicate="eq")
    for dim in others:
        is_first = b(tt.ExpandDims, is_first, axis=dim)
    if is_first.type.shape != type.shape:
        is_first = b(tt.Broadcast, is_first, type=type.with_element(is_first.type.element))
    return b(arith.Select, is_first, everywhere, arith.constant(b, identity, type))
