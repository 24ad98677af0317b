"""A thread's addresses as a first one plus constants, which cost no registers: they become immediate offsets.

    %row = %first + arange(128)                  %p0 = %base + %row0 * 768
    %p = %base + %row * 768             =>       %p1 = %p0 + 6144,  %p2 = %p0 + 12288, …

A thread's elements of a range are constants apart. Sums, and products with constants, keep that, whatever wraps. An
extension keeps it only if the two numbers are not on different sides of a wrap, which the integer analysis must show.

Distances are noted for LLVM's values, so they follow an element through every op that only rearranges a tensor.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from tt_opt.analysis.integers.affine import LINEAR
from tt_opt.analysis.integers.numbers import wrapped
from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.dialects import arith, scf, tt, ttng
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import pointee
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import union

_IMMEDIATE_LIMIT = 1 << 23  # Bytes. A longer distance takes an addition, and so registers, all the same.


class _Place(NamedTuple):
    """Two numbers with one anchor are as far apart as their distances, modulo the size of their type."""

    anchor: Hashable
    distance: int


def _place(e: Emitter, value: str) -> _Place:
    if value.lstrip("-").isdigit():
        return _Place(None, int(value))
    return e.known.get((_Place, value)) or _Place(value, 0)


def _note(e: Emitter, value: str, place: _Place) -> None:
    """It is forgotten with the branch that it was noted in, as the analysis may have gone by what is assumed there."""
    e.known.setdefault((_Place, value), place)


def note_range(e: Emitter, values: Values, layout: LinearLayout) -> None:
    """The bits of an index that no thread's number touches are added to the others."""
    shared, firsts = union(layout.thread + layout.block), dict[int, _Place]()
    for value, element in zip(values, layout.register_elements):
        first = firsts.setdefault(element & shared, _Place(value, element))
        _note(e, value, _Place(first.anchor, element - first.distance))


def keeps_distances(op: Op) -> bool:
    if not (op.result.type.is_tensor and isinstance(op, LINEAR)):
        return False
    return all(value.type.element.bits != 1 for value in (op.result, *op.operands))


def with_distances(e: Emitter, op: Op, operands: Sequence[Values], compute: Callable[..., str]) -> Values:
    """The elements of a linear op. An address is made from the first one that it is a known distance from."""
    places = [[_place(e, value) for value in values] for values in operands]
    if isinstance(op, tt.AddPtr | arith.ExtSI | arith.ExtUI):
        places[-1] = _extended(e, op.operands[-1], places[-1], is_signed=not isinstance(op, arith.ExtUI))
    firsts: dict[Hashable, tuple[str, int]] = {}
    values: Values = []
    # Else LLVM moves each element of the range out of all loops, into registers that the dots need.
    loop = op.enclosing(scf.For) if isinstance(op, arith.AddI | arith.SubI) else None
    is_index_beside_dots = bool(loop and loop.find(ttng.WarpGroupDot))
    for row, (x, y) in zip(zip(*operands), zip(places[0], places[-1])):
        anchor, distance = _combined(op, x, y)
        first, start = firsts.get(anchor, ("", 0))
        if first and isinstance(op, tt.AddPtr) and 0 < abs(distance - start) < _IMMEDIATE_LIMIT:
            value = e.pure(f"getelementptr i8, {GLOBAL_POINTER} {first}, i32 {distance - start}")
        elif first and is_index_beside_dots:
            step = wrapped(distance - start, op.result.type.element.bits)
            value = e.pure(f"add {e.spell(op.result.type)} {first}, {step}")
        else:
            value = compute(*row)
        if first:
            origin = _place(e, first)
            _note(e, value, _Place(origin.anchor, origin.distance + distance - start))
        else:
            firsts[anchor] = value, distance
        values.append(value)
    return values


def _combined(op: Op, x: _Place, y: _Place) -> _Place:
    """From those of the first and the last operand. Its anchor means something only among the elements of this op."""
    match op:
        case tt.AddPtr():
            return _Place((x.anchor, y.anchor), x.distance + y.distance * pointee(op.ptr.type).element_bytes)
        case arith.AddI():
            return _Place((x.anchor, y.anchor), x.distance + y.distance)
        case arith.SubI():
            return _Place((x.anchor, y.anchor), x.distance - y.distance)
        case arith.MulI() if x.anchor is None or y.anchor is None:
            factor, other = (y, x) if y.anchor is None else (x, y)
            return _Place((other.anchor, factor.distance), other.distance * factor.distance)
        case arith.ShLI() if y.anchor is None and 0 <= y.distance < op.result.type.element.bits:
            return _Place((x.anchor, y.distance), x.distance << y.distance)
        case arith.MulI() | arith.ShLI():
            return _Place((x, y), 0)
    return x


def _extended(e: Emitter, source: Value, places: list[_Place], is_signed: bool) -> list[_Place]:
    """The places of the elements as 64-bit numbers.

    Across a wrap, two numbers would be the whole range less their distance apart. The bounds may be too narrow for
    that. If not, a run that starts at a multiple of its length still has no wrap in it.
    """
    bits, info = source.type.element.bits, e.axis[source]
    if bits == 64:
        return places
    span = info.bounds.high - info.bounds.low if is_signed or info.bounds.low >= 0 else 1 << bits
    extended = _from_firsts(places, bits)
    if all(span + abs(place.distance) < 1 << bits for place in extended):
        return extended
    within = e.layout(source.type).registers_within([info.aligned_run(dim) for dim in range(source.type.rank)])
    in_runs = [_Place((anchor, register & ~within), distance) for register, (anchor, distance) in enumerate(places)]
    return _from_firsts(in_runs, bits)


def _from_firsts(places: list[_Place], bits: int) -> list[_Place]:
    """Each distance counts from the first element with that anchor, the shorter way round."""
    starts = dict(reversed(places))
    return [_Place(anchor, wrapped(distance - starts[anchor], bits)) for anchor, distance in places]
