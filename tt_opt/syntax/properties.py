"""An op's declared attributes: plain Python values in memory, typed attributes in the text."""

from __future__ import annotations

from collections.abc import Collection

from tt_opt.dialects import arith, tt
from tt_opt.ir import types
from tt_opt.ir.attributes import UNIT, Dense, DenseArray, Dictionary, Number, Opaque, SymbolRef
from tt_opt.ir.core import Op
from tt_opt.ir.fields import (
    REQUIRED,
    Attr,
    BoolAttr,
    EnumAttr,
    FlagAttr,
    IntAttr,
    IntsAttr,
    OptionsAttr,
    StrAttr,
    SymbolAttr,
    TaggedEnumAttr,
)
from tt_opt.ir.interning import per_class
from tt_opt.ir.types import FloatType, IntType, Type
from tt_opt.syntax.numbers import LiteralError

_EXPECTATIONS = {
    IntAttr: "an integer",
    BoolAttr: "true or false",
    FlagAttr: "given without a value",
    StrAttr: "a string",
    SymbolAttr: "a function's @name",
    IntsAttr: "an array<i32: …>",
}


@per_class
def declared(kind: type[Op]) -> dict[str, Attr]:
    """By the name in the text."""
    return {field.spelling: field for field in kind.attr_fields.values()}


@per_class
def has_attributes_to_add(kind: type[Op]) -> bool:
    """Whether the text has attributes that the op may lack in memory."""
    return any(field.always_written for field in kind.attr_fields.values())


def to_plain(kind: type[Op], entries: dict[str, object]) -> dict[str, object]:
    fields = declared(kind)
    plain = {key: _plain(kind, fields[key], value) if key in fields else value for key, value in entries.items()}
    return {key: value for key, value in plain.items() if key not in fields or _is_written(fields[key], value, True)}


def _is_written(field: Attr, value: object, is_present: bool) -> bool:
    """A dotted name is not the op's own, so Triton gives it no default."""
    if value is REQUIRED:
        return False
    return field.always_written or value != field.default or (is_present and "." in field.spelling)


def to_typed(op: Op, leave_out: Collection[str] = ()) -> dict[str, object]:
    """The attributes to write: not those that have their default, unless Triton needs them."""
    fields = declared(type(op))
    typed = {key: value for key, value in op.attrs.items() if key not in fields}
    for key, field in fields.items():
        value = op.attrs.get(key, field.default)
        if key not in leave_out and _is_written(field, value, key in op.attrs):
            typed[key] = _typed(op, field, value)
    return typed


def _plain(kind: type[Op], field: Attr, value: object) -> object:
    number = value.pattern if isinstance(value, Number) and value.type.is_int else value
    match field:
        case IntAttr() if type(number) is int:
            return number
        case EnumAttr() if type(number) is (bool if field.bits == 1 else int):
            for keyword, known in field.numbers.items():
                if known == number:
                    return keyword
        case TaggedEnumAttr() if isinstance(value, Opaque):
            for keyword in field.numbers:
                if field.template.format(keyword) == value.text:
                    return keyword
        case BoolAttr() if type(value) is bool:
            return value
        case FlagAttr() if value is UNIT or type(value) is bool:
            return value is not False
        case StrAttr() if type(value) is str:
            return value
        case OptionsAttr() if isinstance(value, Opaque) and value.text.startswith(f"#arith.{field.keyword}<"):
            return value
        case SymbolAttr() if isinstance(value, SymbolRef):
            return value.name
        case IntsAttr() if isinstance(value, DenseArray) and value.element.is_int:
            return value.values
    if type(field) is Attr:
        return _plain_structure(kind, field, value)
    raise LiteralError(f"the attribute '{field.spelling}' of {kind.name} must be {_expectation(field)}")


def _expectation(field: Attr) -> str:
    if isinstance(field, EnumAttr):
        return "one of " + ", ".join(f"{number} ({keyword})" for keyword, number in field.numbers.items())
    if isinstance(field, OptionsAttr):
        return f"#arith.{field.keyword}<…>"
    return next(words for family, words in _EXPECTATIONS.items() if isinstance(field, family))


def _plain_structure(kind: type[Op], field: Attr, value: object) -> object:
    if kind is arith.Constant:
        return constant_parts(value)[0]
    if kind is tt.Func and field.name == "function_type" and not isinstance(value, types.FunctionType):
        raise LiteralError("the attribute 'function_type' of tt.func must be a function type")
    if kind is tt.Func and field.name != "function_type":
        if not isinstance(value, tuple) or not all(isinstance(part, Dictionary) for part in value):
            raise LiteralError(f"the attribute '{field.name}' of tt.func must be an array of dictionaries")
        return tuple(dict(part.entries) for part in value)
    return value


def _typed(op: Op, field: Attr, value: object) -> object:
    match field, value:
        case TaggedEnumAttr(), _:
            return Opaque(field.template.format(value))
        case EnumAttr(), str():
            return _integer(field.numbers[value], field.bits)
        case IntAttr(), int():
            return _integer(value, field.bits)
        case FlagAttr(), _:
            return UNIT
        case SymbolAttr(), str():
            return SymbolRef(value)
        case IntsAttr(), tuple() | list():
            return DenseArray(tuple(value), IntType(field.bits))
    return constant_attribute(value, op.result.type) if isinstance(op, arith.Constant) else value


def _integer(number: int, bits: int) -> int | Number:
    if bits == 1:
        return bool(number)
    return number if bits == 32 else Number(number, IntType(bits))


def constant_parts(attribute: object) -> tuple[float | tuple[float, ...], Type]:
    """The `value` and the result type of the constant that an attribute describes."""
    if isinstance(attribute, int):
        return int(attribute), types.i1 if isinstance(attribute, bool) else types.i32
    if not isinstance(attribute, Number | Dense):
        raise LiteralError("a constant is a number, as in `1 : i32`, or a tensor, as in `dense<1> : tensor<4xi32>`")
    patterns = attribute.patterns if isinstance(attribute, Dense) else (attribute.pattern,)
    element = attribute.type.element
    values = tuple(map(element.from_bits, patterns)) if isinstance(element, FloatType) else patterns
    return values[0] if len(values) == 1 else values, attribute.type


def constant_attribute(value: object, type: Type) -> Dense | Number | bool:
    values = value if isinstance(value, tuple) else (value,)
    patterns = tuple(map(type.element.to_bits if isinstance(type.element, FloatType) else int, values))
    if type.is_tensor:
        return Dense(patterns, type)
    return bool(value) if type is types.i1 else Number(patterns[0], type)
