"""Tensors of integers or pointers as base + start + sum(index * stride), and how they are rearranged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from tt_opt.analysis.integers.affine import Form
from tt_opt.analysis.integers.conditions import Span
from tt_opt.analysis.integers.polynomial import ZERO, Poly
from tt_opt.dialects import tt
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Shape


@dataclass(frozen=True, kw_only=True)
class Affine(Form[Poly, Span]):
    """Element i is `base + start + sum(i[d] * strides[d])`, in elements, provided that all `spans` hold.

    Along an `irregular` dimension there is no stride. Unless `is_regular`, only the other strides mean anything.
    """

    shape: Shape
    base: Value | None = None
    irregular: frozenset[int] = frozenset()
    is_regular: bool = True

    @property
    def varying(self) -> frozenset[int]:
        """The dimensions along which elements may differ."""
        return self.irregular | {dim for dim, stride in enumerate(self.strides) if stride and self.shape[dim] > 1}

    @property
    def is_uniform(self) -> bool:
        return self.is_regular and not self.varying

    def within(self, low: int | None, limit: Poly | None, *, wrap: bool = False) -> Span:
        reach = tuple(
            (stride, Poly.of(size - 1)) for stride, size in zip(self.strides, self.shape) if stride and size > 1
        )
        return Span(self.start, reach, low, limit, wrap)

    def given(self, spans: Iterable[Span]) -> Self:
        unproved = [span for span in spans if not span.known]
        return super().given(unproved) if unproved else self

    def combined(self, other: Self, combine: Callable[[Poly, Poly], Poly]) -> Self:
        both = super().combined(other, combine)
        if self.is_regular and other.is_regular:
            return both
        irregular = self.irregular | other.irregular
        strides = tuple(ZERO if dim in irregular else stride for dim, stride in enumerate(both.strides))
        return both.replace(strides=strides, irregular=irregular, is_regular=False)


def uniform(shape: Shape, start: Poly, base: Value | None = None) -> Affine:
    return _zeros(shape).replace(start=start, base=base)


@cache
def _zeros(shape: Shape) -> Affine:
    return Affine(ZERO, (ZERO,) * len(shape), shape=shape)


def opaque(shape: Shape, operands: Sequence[Affine] | None = None) -> Affine:
    """Any tensor, or any elementwise function of `operands`."""
    if operands is None:
        return _anything(shape)
    result = _anything(shape).replace(irregular=frozenset().union(*(form.varying for form in operands)))
    return result.given(span for form in operands for span in form.spans)


@cache
def _anything(shape: Shape) -> Affine:
    irregular = frozenset(dim for dim, size in enumerate(shape) if size > 1)
    return _zeros(shape).replace(irregular=irregular, is_regular=False)


def widen(form: Affine, bits: int, signed: bool = True) -> Affine:
    """The extended value. Start and strides wrap as the narrow arithmetic does; the span covers the rest."""
    if bits >= 64:
        return form
    strides = tuple(stride.widened(bits) for stride in form.strides)
    wide = form.replace(start=form.start.widened(bits, signed), strides=strides)
    if not form.is_regular:
        return wide if bits >= 32 else opaque(form.shape, [form])
    low = -signed << (bits - 1)
    return wide.given([wide.within(low, Poly.of(low + (1 << bits)))]) if wide.varying else wide


def source_axes(op: Op) -> list[int | None] | None:
    """For each axis of a rearrangement's result, the operand's axis that it runs along, or None if it repeats."""
    old, new = op.operands[0].type.shape, op.result.type.shape
    match op:
        case tt.Splat() | tt.Unsplat():
            return [None] * len(new)
        case tt.ExpandDims():
            return [*range(op.axis), None, *range(op.axis, len(old))]
        case tt.Broadcast():
            return [dim if size == old[dim] else None for dim, size in enumerate(new)]
        case tt.Trans():
            return list(op.order)
    return None


def rearranged(op: Op, form: Affine) -> Affine | None:
    """The form of the result of a splat, broadcast, reshape or the like."""
    shape, sources = op.result.type.shape, source_axes(op)
    if sources is None:
        return _reshaped(form, shape) if isinstance(op, tt.Reshape) and not op.allow_reorder else None
    strides = tuple(ZERO if dim is None else form.strides[dim] for dim in sources)
    irregular = frozenset(dim for dim, source in enumerate(sources) if source in form.irregular)
    return form.replace(shape=shape, strides=strides, irregular=irregular)


def _reshaped(form: Affine, shape: Shape) -> Affine:
    runs: list[tuple[int, Poly | None]] = []  # Sizes and strides of what moves evenly, innermost first.
    for dim in reversed(range(len(form.shape))):
        size, stride = form.shape[dim], None if dim in form.irregular else form.strides[dim]
        inner = runs[-1][1] if runs else None
        if inner is not None and stride == inner * runs[-1][0]:
            runs[-1] = (runs[-1][0] * size, inner)
        elif size > 1:
            runs.append((size, stride))
    strides: list[Poly | None] = []
    for size in reversed(shape):
        length, stride = runs.pop(0) if size > 1 else (1, ZERO)
        while length % size:
            length, stride = length * runs.pop(0)[0], None
        if length > size:
            runs.insert(0, (length // size, None if stride is None else stride * size))
        strides.insert(0, stride)
    irregular = frozenset(dim for dim, stride in enumerate(strides) if stride is None)
    is_regular = form.is_regular and not irregular
    known = tuple(stride or ZERO for stride in strides)
    return form.replace(shape=shape, strides=known, irregular=irregular, is_regular=is_regular)
