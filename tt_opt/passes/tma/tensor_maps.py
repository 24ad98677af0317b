"""Describing a pointer-and-mask access as a box of a tensor map that the launcher can build.

A masked dimension becomes a dimension of the map whose extent is the mask's bound. What is left of the offset moves
the box along the innermost dimension if that has no mask, and else along one more dimension, in steps of 16 bytes:

    k + head * T * 64 + (n + i) * 64 + j,  n + i < T     =>     shape [T, any], strides [64, 1], at [n, head * T * 64]

An offset that comes from memory, or may be negative, gets two dimensions that reach every address. For a mask's
bound that comes from memory, the dimension is as long as the tile, and the box is pushed over its end by the rows that
are masked off, while the offset takes as many rows back.

No guard can bound a loaded number. So the position of such a tile is computed with the kernel's own wrapping, and the
kernel checks that no index wraps within the tile.
"""

from typing import NamedTuple

from tt_opt.analysis.integers.conditions import Multiple, NotNegative, Span
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable, invariant_part
from tt_opt.analysis.integers.polynomial import ONE, ZERO, Poly, Widened
from tt_opt.analysis.integers.ranges import Range
from tt_opt.analysis.launch_values import is_launch_invariant
from tt_opt.dialects import tt
from tt_opt.ir.core import Value
from tt_opt.ir.types import pointee
from tt_opt.passes.pipelining.transport import fills_with_zeros
from tt_opt.passes.tma.wrapped_indices import is_discarded, is_overflow, wrapped_dims

ALIGNMENT_BYTES = 16
NEAR_BITS = 30  # Two dimensions of this size, in steps of 16 bytes, span all 64 bits of an address.
_MAX_DIMS = 5
_UNBOUNDED = Poly.of(2**31 - 1)
_MISALIGNED = f"its rows do not start at multiples of {ALIGNMENT_BYTES} bytes"
_NEGATIVE = "its position may be negative"

Access = tt.Load | tt.Store


class Dim(NamedTuple):
    size: int
    extent: Poly
    stride: Poly
    coord: Poly
    coord_unit: int = 1  # `coord` is to be divided by this.
    is_clamped: bool = False  # If so, `coord` is to be kept between 0 and `size`, and `roaming` has to make up for it.
    gaps: tuple[Poly, ...] = ()  # Of a clamped one: if any is positive, the whole tile is masked off.


class OverflowCheck(NamedTuple):
    span: Span
    limits: list[Poly | None]  # For each index of its `reach`, how many the mask lets through.


class TensorMapAccess(NamedTuple):
    base: Value
    offset: Poly  # In elements, and the same in the whole launch.
    dims: list[Dim]  # Outermost first.
    is_transposed: bool  # Whether the tile's first dimension is the map's last.
    conditions: list[NotNegative]
    alignments: list[Multiple]
    bytes_reached: Range[Poly] | None = None
    roaming: Poly | None = None  # An offset of unknown range, which the two outermost dimensions share.
    overflow_checks: tuple[OverflowCheck, ...] = ()


def describe_access(op: Access, bounds: LaunchBounds) -> TensorMapAccess:
    """Raises `Unsuitable`. `bounds` must have collected no conditions yet."""
    shape, element = op.ptr.type.shape, pointee(op.ptr.type)
    form = bounds.access.affine(op.ptr)
    if not 1 <= len(shape) < _MAX_DIMS or element.is_pointer or element.bits < 8:
        raise Unsuitable("TMA is used for tiles of numbers with 1 to 4 dimensions")
    if isinstance(op, tt.Load) and (op.is_volatile or not fills_with_zeros(op)):
        raise Unsuitable("it is volatile, or its masked-off elements are not zero")
    if not form.is_regular or not form.base or not is_launch_invariant(form.base):
        raise Unsuitable("its addresses are not a parameter plus indices times strides")
    unit = ALIGNMENT_BYTES // element.element_bytes
    is_transposed = len(shape) == 2 and form.strides[0] == 1 and form.strides[1] != 1
    inner = 0 if is_transposed else len(shape) - 1
    if form.strides[inner] != 1 or shape[inner] < unit:
        raise Unsuitable(f"no dimension is known to have stride 1 over {ALIGNMENT_BYTES} bytes or more")

    limits = _limits(op, bounds)
    dims = [
        _dim(op, dim, Poly.of(unit) if size == 1 else stride, limit, dim == inner, bounds)
        for dim, (size, stride, limit) in enumerate(zip(shape, form.strides, limits))
    ]
    rest = form.start - sum((dim.coord * dim.stride for dim in dims if not dim.is_clamped), ZERO)
    offset = _offset_of_base(rest, unit, bounds)
    moving = rest - offset
    bounds.require_multiple(rest, unit, _MISALIGNED)
    address = bounds.prelude.address(form.base)
    if bounds.axis[form.base].divisibility[0] % ALIGNMENT_BYTES:
        bounds.alignments.append(Multiple(address, ALIGNMENT_BYTES))
    plan = TensorMapAccess(form.base, offset, dims, is_transposed, bounds.conditions, bounds.alignments)
    checks = _overflow_checks(op, limits, bounds)
    is_unbounded = not bounds.covers(rest) or _is_negative(bounds.of(moving).low)  # As `(pid - half) * 64` may be.
    if checks or is_unbounded or any(dim.is_clamped for dim in dims):
        if len(dims) + 2 > _MAX_DIMS:
            raise Unsuitable("its position is loaded, and its tile has too many dimensions for that")
        anywhere = [Dim(1, Poly.of(1 << NEAR_BITS), Poly.of(step), ZERO) for step in (unit << NEAR_BITS, unit)]
        bounds.require_no_overflow()
        dims = anywhere + dims[:: -1 if is_transposed else 1]
        return plan._replace(dims=dims, roaming=moving, overflow_checks=checks)

    bounds.require(bounds.of(moving).low, _NEGATIVE)
    # Coordinates have 32 bits.
    furthest = sum((dim.stride * (dim.coord + dim.size) for dim in dims), ZERO)
    bounds.require(_UNBOUNDED - bounds.magnitude(furthest) - bounds.magnitude(rest), "its offsets overflow")
    first = bounds.of(rest).low
    last = bounds.of(rest + sum((dim.stride * (dim.extent - 1) for dim in dims), ONE)).high
    reached = Range(*(address + end * element.element_bytes for end in (first, last)))

    if moving and dims[inner].extent == shape[inner] and not dims[inner].coord:
        dims[inner] = dims[inner]._replace(extent=_UNBOUNDED, coord=moving)
        moving = ZERO
    dims = dims[::-1] if is_transposed else dims
    if moving:
        dims.insert(0, Dim(1, _UNBOUNDED, Poly.of(unit), moving, unit))
    bounds.require_no_overflow()
    return plan._replace(dims=dims, bytes_reached=reached)


def _offset_of_base(position: Poly, unit: int, bounds: LaunchBounds) -> Poly:
    """Where the map starts. Never before the pointer: a GPU may fault on an unmapped base that no box reaches."""
    offset = invariant_part(position)
    way_back = _way_back(position - offset, bounds)
    bounds.require_multiple(way_back, unit, _MISALIGNED)
    offset -= way_back
    if _is_negative(offset):
        return ZERO
    bounds.require(offset, _NEGATIVE)
    return offset


def _is_negative(number: Poly) -> bool:
    """If its factors are positive, as sizes and strides are."""
    return bool(number.terms) and all(factor < 0 for factor in number.terms.values())


def _way_back(position: Poly, bounds: LaunchBounds) -> Poly:
    """How far a position falls below zero, as in a loop that runs backwards. The map then starts that much earlier."""
    falling = Poly((product, factor) for product, factor in position.terms.items() if factor < 0)
    return -bounds.of(falling).low if bounds.covers(position) else ZERO


def _overflow_checks(op: Access, limits: list[Poly | None], bounds: LaunchBounds) -> tuple[OverflowCheck, ...]:
    access = bounds.access
    form, box = access.affine(op.ptr), access.box(op.mask, op.ptr.type.shape)
    checks = []
    for span in dict.fromkeys([*form.spans, *box.spans]):
        if not is_overflow(span) or _stays_in_aligned_block(span, bounds):
            continue
        for stride, _ in span.reach:
            bounds.require(bounds.of(stride).low, "an index runs backwards")
        dims = sorted(wrapped_dims(op.ptr, span, access))
        strides = [stride for stride, _ in span.reach]
        # An offset may wrap in masked-off elements. An index of the mask may not: it would then let them through.
        is_offset = len(dims) == len(strides) == 1 or strides == [form.strides[dim] for dim in dims]
        is_maskable = is_offset and span not in box.spans
        checks.append(OverflowCheck(span, [limits[dim] for dim in dims] if is_maskable else [None] * len(strides)))
    return tuple(checks)


def _stays_in_aligned_block(span: Span, bounds: LaunchBounds) -> bool:
    """As `block * 64 + arange(64)` does. Numbers wrap at multiples of any power of two."""
    length = sum((stride * last for stride, last in span.reach), ZERO).constant
    start = span.start.atom.number if isinstance(span.start.atom, Widened) else span.start
    if length is None or any((stride.constant or 0) < 0 for stride, _ in span.reach):
        return False
    return bounds.is_multiple(start, 1 << length.bit_length())


def _dim(op: Access, dim: int, stride: Poly, limit: Poly | None, is_inner: bool, bounds: LaunchBounds) -> Dim:
    unit = ALIGNMENT_BYTES // pointee(op.ptr.type).element_bytes
    size = op.ptr.type.shape[dim]
    gaps = _gaps(bounds.access.box(op.mask, op.ptr.type.shape).lower[dim], size, is_inner, bounds)
    if stride != invariant_part(stride):
        raise Unsuitable("a stride differs between programs")
    bounds.require(bounds.of(stride).low - 1, "it repeats elements")
    if not is_inner:
        bounds.require_multiple(stride, unit, _MISALIGNED)
        if gaps or (limit is not None and not bounds.covers(limit)):
            masked_off = ZERO if limit is None else size - limit
            return Dim(size, Poly.of(size), stride, masked_off, is_clamped=True, gaps=gaps)
    extent = Poly.of(size) if limit is None else invariant_part(limit)
    if limit is not None:
        extent += _way_back(extent - limit, bounds)
    if not (extent.value and extent.value.type.bits <= 32):
        bounds.require(_UNBOUNDED - bounds.of(extent).high, "its mask's bound is too large")
    coord = ZERO if limit is None else extent - limit
    bounds.require(bounds.of(coord).low, _NEGATIVE)
    bounds.require(_UNBOUNDED - bounds.of(coord).high, "its offsets overflow")
    bounds.require(bounds.of(extent).low - 1, "its mask is never true")
    if is_inner:
        bounds.require_multiple(coord, unit, _MISALIGNED)
        if isinstance(op, tt.Store):
            bounds.require_multiple(extent, unit, f"its rows do not end at multiples of {ALIGNMENT_BYTES} bytes")
    return Dim(size, extent, stride, coord)


def _gaps(lowers: list[Poly], size: int, is_inner: bool, bounds: LaunchBounds) -> tuple[Poly, ...]:
    """Of the mask's lower bounds on an index, those that come from memory. They must cut off all of a tile or none."""
    gaps = []
    for lower in lowers:
        unwrapped = lower.substitute(lambda atom: atom.number if isinstance(atom, Widened) else Poly.of(atom))
        if not is_inner and not bounds.covers(lower) and bounds.is_multiple(unwrapped, size):
            gaps.append(lower)
        else:
            bounds.require(-bounds.of(lower).high, "its mask cuts off the start of a tile")
    return tuple(gaps)


def _limits(op: Access, bounds: LaunchBounds) -> list[Poly | None]:
    """For each dimension, how many of the tile's indices are in bounds."""
    access = bounds.access
    box = access.box(op.mask, op.ptr.type.shape)
    if not box.is_box or box.conditions:
        raise Unsuitable("its mask is more than bounds on each index")
    limits = [list(uppers) for uppers in box.upper]
    for span in dict.fromkeys([*access.affine(op.ptr).spans, *box.spans]):
        if is_overflow(span):
            continue
        dims = wrapped_dims(op.ptr, span, access)
        if span.low is not None:
            bounds.require(bounds.of(span.start - span.low).low, "an index that wraps may be negative")
        if any((stride.constant or 0) <= 0 for stride, _ in span.reach):
            raise Unsuitable("an index wraps around")
        if span.limit is None:
            continue
        count = span.limit - span.start
        is_plain = isinstance(op, tt.Load) and len(dims) == 1 and [stride for stride, _ in span.reach] == [1]
        if is_plain and span not in box.spans and is_discarded(op.result, min(dims), count, access):
            limits[min(dims)].append(count)
        else:
            end = span.start + sum((stride * last for stride, last in span.reach), ZERO)
            bounds.require(bounds.of(span.limit).low - 1 - bounds.of(end).high, "an index wraps around")
    limits = [list(dict.fromkeys(found)) for found in limits]
    if any(len(found) > 1 for found in limits):
        raise Unsuitable("its mask bounds one index twice")
    return [found[0] if found else None for found in limits]
