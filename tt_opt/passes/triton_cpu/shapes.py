"""Constants, rearrangements, and parts of vectors."""

from collections.abc import Sequence
from itertools import product

from tt_opt.dialects import arith, tt, vector
from tt_opt.dialects.memref import mixed
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, Type, i32
from tt_opt.passes.cpu.scalars import Int, Scalars, row_major_strides
from tt_opt.passes.triton_cpu.tensors import Rules, all_of, compared, ramp, reshaped, resized, spread, transposed


def _constant(b: Scalars, op: arith.Constant) -> list[Value] | None:
    """MLIR folds ranges into lists of numbers. As ranges again, they show which accesses are contiguous."""
    type, numbers = op.result.type, op.value
    if not isinstance(numbers, tuple) or not type.element.is_int or type.element.bits < 32:
        return None
    strides = row_major_strides(type.shape)
    steps = [numbers[stride] - numbers[0] if size > 1 else 0 for size, stride in zip(type.shape, strides)]
    terms = product(*([step * i for i in range(size)] for size, step in zip(type.shape, steps)))
    if any(number != numbers[0] + sum(term) for number, term in zip(numbers, terms)):
        return None
    return [ramp(b, type.shape, steps, numbers[0], type.element)]


def _mask(b: Scalars, op: vector.ConstantMask | vector.CreateMask) -> list[Value]:
    bounds: Sequence[Int] = op.bounds
    return [all_of(b, [compared(b, op.result.type.shape, dim, 0, "slt", bound) for dim, bound in enumerate(bounds)])]


def _interleave(b: Scalars, op: vector.Interleave) -> list[Value]:
    return [reshaped(b, b(tt.Join, op.lhs, op.rhs), op.result.type.shape)]


def _deinterleave(b: Scalars, op: vector.Deinterleave) -> list[Value]:
    return b.create(tt.Split, reshaped(b, op.src, (*op.result.type.shape, 2))).results


def _bitcast(b: Scalars, op: vector.BitCast) -> list[Value]:
    have, want = op.src.type.element.bits, op.result.type.element.bits
    source = _as_bits(b, op.src, IntType(have))

    def piece(inner: Scalars, index: list[Value]) -> Value:
        *row, column = index
        whole = inner.extract(source, [*row, inner.div(column, have // want)])
        shift = inner.resize(inner.mul(inner.rem(column, have // want), want), whole.type)
        return resized(inner, inner(arith.ShRUI, whole, inner.value(shift, whole.type)), IntType(want))

    def joined(inner: Scalars, index: list[Value]) -> Value:
        *row, column = index
        total: Int = 0
        for place in range(want // have):
            part = inner.extract(source, [*row, inner.add(inner.mul(column, want // have), place)])
            total = inner.add(total, inner.mul(resized(inner, part, IntType(want), is_signed=False), 1 << place * have))
        return inner.value(total)

    if have != want:
        source = b.generate(op.result.type.with_element(IntType(want)), piece if have > want else joined)
    return [_as_bits(b, source, op.result.type.element)]


def _as_bits(b: Scalars, value: Value, element: Type) -> Value:
    return value if value.type.element is element else b(tt.Bitcast, value, type=value.type.with_element(element))


def _shuffle(b: Scalars, op: vector.Shuffle) -> list[Value]:
    """Through a buffer: as formulas, a tree of shuffles would compute its sources twice as often at each level."""
    rows = tuple(max(row, 0) for row in op.mask)
    sources = op.operands if max(rows) >= op.lhs.type.shape[0] else [op.lhs]
    buffer = b.alloc(op.result.type.element, sum(source.type.size for source in sources))
    for source, start in zip(sources, (0, op.lhs.type.size)):
        b.write([b.offset(buffer, start)], [source])
    table = b.create(arith.Constant, value=rows if len(set(rows)) > 1 else rows[0], type=i32.with_shape((len(rows),)))
    chosen = (_constant(b, table) or table.results)[0]

    def element(inner: Scalars, index: list[Value]) -> Value:
        return inner.load(inner.cell(buffer, [inner.extract(chosen, index[:1]), *index[1:]], op.result.type.shape))

    return [b.generate(op.result.type, element)]


def _corner(b: Scalars, op: Op, whole: Type) -> list[Int]:
    """Where a part starts. An index outside the vector has no meaning, but must not reach beyond its memory."""
    if isinstance(op, vector.Slicing):
        places: Sequence[Int] = op.corner
    elif isinstance(op, vector.ExtractElement | vector.InsertElement):
        places = [op.place]
    else:
        places = mixed(op, "place")
    corner = [b.rem(b.resize(place, i32), size) for place, size in zip(places, whole.shape)]
    return corner + [0] * (whole.rank - len(corner))


def _shifted(b: Scalars, corner: Sequence[Int], index: Sequence[Int]) -> list[Int]:
    """The index in the whole for one in a part, which may lack leading dimensions."""
    return [b.add(start, own) for start, own in zip(corner, [0] * (len(corner) - len(index)) + list(index))]


def _extract(b: Scalars, op: vector.Extract | vector.ExtractElement | vector.ExtractStridedSlice) -> list[Value]:
    corner = _corner(b, op, op.src.type)
    return [b.generate(op.result.type, lambda inner, index: inner.extract(op.src, _shifted(inner, corner, index)))]


_Insertion = vector.Insert | vector.InsertElement | vector.InsertStridedSlice


def _insert(b: Scalars, op: _Insertion) -> None:
    """A vector is built by a chain of these, each on the result of the one before. They all write to one buffer."""
    type = op.result.type
    buffer = b.alloc(type.element, type.size)
    b.write([buffer], [op.dest])
    while following := _next_link(op):
        _write_part(op, buffer)
        op.result.replace_uses(op.dest)
        op.erase()
        op = following
    _write_part(op, buffer)
    op.replace_with(Scalars.ahead_of(op).read(buffer, type))


def _next_link(op: _Insertion) -> _Insertion | None:
    """The insertion that alone uses this one's result."""
    [(user, place), *others] = op.result.uses() or [(op, 0)]
    return user if isinstance(user, _Insertion) and place == 1 and not others and user.block is op.block else None


def _write_part(op: _Insertion, buffer: Value) -> None:
    b = Scalars.ahead_of(op)
    corner = _corner(b, op, op.result.type)
    body = b.nest(op.src.type.shape) if op.src.type.is_tensor else b
    index = body.block.args if op.src.type.is_tensor else []
    body.store(body.cell(buffer, _shifted(body, corner, index), op.result.type.shape), body.extract(op.src, index))


def _element(b: Scalars, op: vector.ToElements, result: Value) -> Value:
    return b.extract(op.src, b.unflatten(result.index, op.src.type.shape))


def _to_elements(b: Scalars, op: vector.ToElements) -> None:
    """The op stays for `_from_elements` to see."""
    for result in op.results:
        if users := [user for user in result.users if not isinstance(user, vector.FromElements)]:
            result.replace_uses(_element(b, op, result), users)


def _from_elements(b: Scalars, op: vector.FromElements) -> list[Value]:
    """MLIR writes a vector of rows as all elements of all rows. Each row is written in one piece again."""
    buffer, elements, place = b.alloc(op.result.type.element, op.result.type.size), op.elements, 0
    while place < len(elements):
        part, cell = elements[place], b.offset(buffer, place)
        source = part.defined_by(vector.ToElements)
        if source and elements[place : place + len(source.results)] == source.results:
            b.write([cell], [source.src])
            place += len(source.results)
        else:
            b.store(cell, _element(b, source, part) if source else part)
            place += 1
    return [b.read(buffer, op.result.type)]


RULES: Rules = {
    arith.Constant: _constant,
    vector.Step: lambda b, op: [ramp(b, op.result.type.shape, [1], 0, op.result.type.element)],
    vector.ConstantMask: _mask,
    vector.CreateMask: _mask,
    vector.FromElements: _from_elements,
    vector.ToElements: _to_elements,
    vector.Broadcast: lambda b, op: [spread(b, op.src, op.result.type.shape)],
    vector.ShapeCast: lambda b, op: [reshaped(b, op.src, op.result.type.shape)],
    vector.BitCast: _bitcast,
    vector.Transpose: lambda b, op: [transposed(b, op.src, op.permutation)],
    vector.Shuffle: _shuffle,
    vector.Interleave: _interleave,
    vector.Deinterleave: _deinterleave,
    vector.Extract: _extract,
    vector.ExtractElement: _extract,
    vector.ExtractStridedSlice: _extract,
    vector.Insert: _insert,
    vector.InsertElement: _insert,
    vector.InsertStridedSlice: _insert,
}
