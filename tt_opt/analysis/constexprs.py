"""The values that a signature gave to a kernel's parameters, as the IR keeps them for the kernel's callers."""

import math
from collections.abc import Mapping

from tt_opt.dialects import tt
from tt_opt.ir import markers, types
from tt_opt.ir.attributes import UNIT, Dictionary, Number

Constant = bool | int | float | str | None


def record_constexprs(kernel: tt.Func, values: Mapping[str, Constant]) -> None:
    if values:
        kernel.attrs[markers.CONSTEXPRS] = Dictionary({name: _as_attribute(value) for name, value in values.items()})


def constexprs_of(kernel: tt.Func) -> dict[str, Constant]:
    entries = kernel.attrs.get(markers.CONSTEXPRS, Dictionary({})).entries
    return {name: _as_constant(entries[name]) for name in sorted(entries)}


def _as_attribute(value: Constant) -> object:
    if value is None:
        return UNIT
    if isinstance(value, float):
        return Number(types.f64.to_bits(value), types.f64)
    if isinstance(value, bool | str) or value == types.i32.wrap(value):
        return value
    return Number(value, types.i64) if value == types.i64.wrap(value) else str(value)


def _as_constant(attribute: object) -> Constant:
    if not isinstance(attribute, Number):
        return attribute if isinstance(attribute, bool | int | str) else None
    if not isinstance(attribute.type, types.FloatType):
        return attribute.pattern
    value = attribute.type.from_bits(attribute.pattern)
    return value if math.isfinite(value) else str(value)  # JSON has no such numbers.
