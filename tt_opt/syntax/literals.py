"""The meaning of the grammar's trees for types, attributes and locations."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from tt_opt.dialects.encodings import TensorMemory
from tt_opt.ir import types
from tt_opt.ir.attributes import UNIT, Dense, DenseArray, Dictionary, Number, Opaque, SymbolRef, Unit
from tt_opt.ir.limits import MAX_INTEGER_BITS, MAX_NESTING, MAX_RANK, MAX_TENSOR_ELEMENTS
from tt_opt.ir.locations import UNKNOWN, CallSiteLocation, FileLocation, FusedLocation, Location, NameLocation
from tt_opt.ir.types import Encoding, MemorySpace, Shape, Type
from tt_opt.syntax.encodings import read_encoding
from tt_opt.syntax.grammar import Tree
from tt_opt.syntax.layout_rules import buffer_fault
from tt_opt.syntax.numbers import LiteralError, read_integer, read_pattern, read_string, read_symbol
from tt_opt.syntax.old_encodings import UNPACKED
from tt_opt.syntax.releases import Evidence, current_name

_WORDS: dict[str, Type | bool | Unit] = {
    "true": True,
    "false": False,
    "unit": UNIT,
    "index": types.index,
    **types.FLOAT_TYPES,
}
_DESCRIPTORS = {kind.name: kind for kind in (types.TensorDescType, types.Im2colDescType)}
_SPACES = {space.name: space for space in (types.SHARED_MEMORY, types.TENSOR_MEMORY)}
_ALIAS = re.compile(r'"[^"]*"|([#!][\w$-]++)(?![.<])')


class Word(str):
    """A bare word that is no type, such as `mutable`."""


class Literals:
    """Each public method takes the children of the grammar rule that it is named after."""

    def __init__(self, resolve: Callable[[str], object], evidence: Evidence) -> None:
        self._resolve, self._evidence = resolve, evidence
        self._depth = 0

    def evaluate(self, tree: Tree | str | None) -> object:
        if tree is None or isinstance(tree, str):
            return tree
        self._depth += 1
        try:
            if self._depth > MAX_NESTING:
                raise LiteralError(f"this is nested more than {MAX_NESTING} deep")
            return getattr(self, tree.data)(*[self.evaluate(child) for child in tree.children])
        finally:
            self._depth -= 1

    # Types.

    def scalar_type(self, name: str) -> Type | Word | bool | Unit:
        if found := re.fullmatch(r"([su]?)i([0-9]{1,8})", name):
            if not 0 < int(found[2]) <= MAX_INTEGER_BITS:
                raise LiteralError(f"an integer has 1 to {MAX_INTEGER_BITS} bits, so there is no {name}")
            return types.IntType(int(found[2]), found[1])
        return _WORDS.get(name, Word(name))

    def types(self, *parts: object) -> tuple[Type, ...]:
        return tuple(map(as_type, parts))

    def function_type(self, inputs: tuple[Type, ...], results: object) -> Type:
        return types.FunctionType(inputs, results if isinstance(results, tuple) else (as_type(results),))

    def tensor_type(self, *parts: object) -> Type:
        shape, (element, *rest) = _split_shape(parts)
        return types.TensorType(shape, _as_element(element), _as_encoding(rest[0]) if rest else None)

    def foreign_type(self, text: str) -> Type:
        from tt_opt.syntax.vector_types import read_vector_type

        text = self._without_aliases(text)
        return read_vector_type(text, self.scalar_type) or types.OpaqueType(text)

    def dialect_type(self, spelled: str, *parts: object) -> Type:
        if "." not in spelled and not parts:
            return as_type(self._resolve(str(spelled)))
        name = current_name(spelled[1:], self._evidence)
        shape, rest = _split_shape(parts)
        parameters = rest[0] if rest and isinstance(rest[0], tuple) else ()
        if name == "ttg.async.token" and not parts:
            return types.TOKEN
        if name == "tt.ptr" and not shape and 1 <= len(parameters) <= 2:
            return self._pointer(*parameters)
        if name in _DESCRIPTORS and 1 <= len(parameters) <= 2:
            return self._descriptor(_DESCRIPTORS[name], shape, *parameters)
        if name == "ttg.memdesc" and parameters:
            if not shape:
                raise LiteralError("a !ttg.memdesc needs at least one dimension")
            return _memory(shape, *parameters)
        if name == "nvws.aref" and len(parameters) == 1 and isinstance(parameters[0], tuple):
            return types.ArefType(tuple(map(as_type, parameters[0])))
        if name.startswith(("tt.", "ttg.")) or parts:
            known = "!tt.ptr<f32>, !tt.tensordesc<…>, !ttg.memdesc<…> and !ttg.async.token"
            raise LiteralError(f"unknown or malformed type '{spelled}'; Triton's types are {known}")
        return types.OpaqueType(str(spelled))

    def _pointer(self, pointee: object, space: object = "") -> Type:
        if isinstance(space, str) and space in types.ADDRESS_SPACES:
            self._evidence.saw("named address space")
            return types.PointerType(as_type(pointee), types.ADDRESS_SPACES[space])
        if space != "" and not (isinstance(space, Number) and space.type.is_int):
            raise LiteralError(f"a pointer's address space is an integer, or one of {', '.join(types.ADDRESS_SPACES)}")
        return types.PointerType(as_type(pointee), space.pattern if isinstance(space, Number) else 1)

    def _descriptor(self, kind: type[Type], shape: Shape, element: object, encoding: object = None) -> Type:
        if shape:
            self._evidence.saw("bare descriptor shape")
            layout = None if encoding is None else _as_encoding(encoding)
            return kind(shape, _as_element(element), layout)
        if not isinstance(element, types.TensorType) or encoding is not None:
            raise LiteralError("a tensor descriptor needs a block, as in !tt.tensordesc<tensor<64x64xf16>>")
        return kind(element.shape, element.element, element.encoding)

    # Attributes.

    def number(self, text: str, type: object = None) -> int | Number:
        default = types.f64 if "." in text else types.i64
        type = default if type is None else as_type(type)
        pattern = read_pattern(text, type)
        if type is types.i1:
            return bool(pattern)
        return pattern if type is types.i32 else Number(pattern, type)

    def string(self, text: str) -> str:
        return read_string(text)

    def symbol(self, text: str) -> SymbolRef:
        return SymbolRef(read_symbol(text))

    def array(self, *parts: object) -> tuple[object, ...]:
        return parts

    def entry(self, key: str, value: object = UNIT) -> tuple[str, object]:
        return read_string(key) if key[0] == '"' else str(key), as_attribute(value)

    def dictionary(self, *entries: tuple[str, object]) -> Dictionary:
        found: dict[str, object] = {}
        for key, value in entries:
            if key in found:
                raise LiteralError(f"the attribute '{key}' is given twice")
            found[key] = value
        return Dictionary(found)

    def dense_array(self, name: str, *values: str) -> DenseArray:
        element = as_type(self.scalar_type(name))
        return DenseArray(tuple(read_pattern(value, element) for value in values), element)

    def dense(self, elements: str | tuple, type: object) -> Dense:
        if not isinstance(type, types.TensorType):
            raise LiteralError(f"dense<…> needs a tensor type, not {type}")
        if isinstance(elements, str) and elements[0] == '"':
            patterns = _unpack(read_string(elements), type)
        else:
            texts = flatten_elements(elements, type.shape) if isinstance(elements, tuple) else [elements]
            patterns = [read_pattern(text, type.element) for text in texts]
        return Dense(tuple(patterns[:1] if len(set(patterns)) == 1 else patterns), type)

    def foreign_attribute(self, text: str) -> Opaque:
        return Opaque(self._without_aliases(text))

    def dialect_attribute(self, spelled: str, parameters: tuple[object, ...] | None = None) -> object:
        if "." not in spelled and parameters is None:
            return self._resolve(str(spelled))
        name = current_name(spelled[1:], self._evidence)
        if parameters is None and name in _SPACES:
            return _SPACES[name]
        if parameters is None and not name.startswith(("ttg.", "ttng.", "gluon.")):
            return Opaque(str(spelled))
        return read_encoding(name, parameters or (), self._evidence)

    def parameters(self, *parts: object) -> tuple[object, ...]:
        return parts

    def keyword(self, name: str, value: object) -> Dictionary:
        return Dictionary({str(name): value})

    def sizes(self, text: str) -> Shape:
        return tuple(map(read_integer, text.split("x")))

    def paddings(self, *parts: str | Dictionary) -> Dictionary:
        *pairs, rest = parts
        if not isinstance(rest, Dictionary):
            raise LiteralError("expected a dictionary after the paddings")
        intervals, paddings = zip(*(map(read_integer, re.findall("[0-9]+", str(pair))) for pair in pairs))
        return Dictionary({"intervals": intervals, "paddings": paddings, **rest.entries})

    def _without_aliases(self, text: str) -> str:
        from tt_opt.syntax.spelling import Speller

        return _ALIAS.sub(lambda found: Speller().attribute(self._resolve(found[1])) if found[1] else found[0], text)

    # Locations.

    def unknown_location(self) -> Location:
        return UNKNOWN

    def aliased_location(self, name: str) -> Location:
        if not isinstance(location := self._resolve(str(name)), Location):
            raise LiteralError(f"{name} is not a location")
        return location

    def file_location(self, file: str, place: str) -> Location:
        line, column, *_ = *map(read_integer, re.findall("[0-9]+", place)), 0
        return FileLocation(read_string(file), line, column)

    def name_location(self, name: str, child: Location = UNKNOWN) -> Location:
        return NameLocation(read_string(name), child)

    def call_location(self, callee: Location, caller: Location) -> Location:
        return CallSiteLocation(callee, caller)

    def fused_location(self, metadata: object, *parts: Location) -> Location:
        return FusedLocation(parts, as_attribute(metadata))


def as_type(value: object) -> Type:
    if isinstance(value, Type):
        return value
    raise LiteralError(f"unknown type '{value}'" if isinstance(value, Word) else "expected a type")


def as_attribute(value: object) -> object:
    if isinstance(value, Word):
        raise LiteralError(f"expected an attribute value, found '{value}'")
    if isinstance(value, tuple):
        for part in value:
            as_attribute(part)
    return value


def _as_element(value: object) -> Type:
    element = as_type(value)
    if element.shape or element.is_tensor or isinstance(element, types.FunctionType):
        raise LiteralError(f"elements must be numbers or pointers, not {element}")
    return element


def _as_encoding(value: object) -> Encoding:
    if isinstance(value, Opaque):
        return types.OpaqueEncoding(value.text)
    if not isinstance(value, Encoding):
        raise LiteralError("expected a layout encoding after the element type")
    return value


def _split_shape(parts: tuple[object, ...]) -> tuple[Shape, tuple[object, ...]]:
    if not parts or getattr(parts[0], "type", None) != "SHAPE":
        return (), parts
    shape = tuple(map(read_integer, re.findall("[0-9]+", str(parts[0]))))
    if len(shape) > MAX_RANK:
        raise LiteralError(f"a tensor has at most {MAX_RANK} dimensions")
    if not 0 < math.prod(shape) <= MAX_TENSOR_ELEMENTS:
        raise LiteralError(f"a tensor has 1 to {MAX_TENSOR_ELEMENTS} elements, not {math.prod(shape)}")
    return shape, parts[1:]


def _memory(shape: Shape, element: object, *parameters: object) -> Type:
    rest = list(parameters)
    encoding = _as_encoding(rest.pop(0) if rest else None)
    if isinstance(encoding, TensorMemory) and encoding.col_stride == UNPACKED:
        encoding = encoding.replace(col_stride=max(4 // max(as_type(element).element_bytes, 1), 1))
    space = types.SHARED_MEMORY
    if rest and isinstance(rest[0], MemorySpace):
        space, rest = rest[0], rest[1:]
    mutable = bool(rest and rest[0] == "mutable" and rest.pop(0))
    whole = rest.pop(0) if rest else shape
    whole = (whole.pattern,) if isinstance(whole, Number) else whole
    if rest or not isinstance(whole, tuple) or not all(type(size) is int for size in whole):
        raise LiteralError("expected !ttg.memdesc<shape x type, encoding, memory space[, mutable][, allocated shape]>")
    buffer = types.MemDescType(shape, _as_element(element), encoding, space, mutable, () if whole == shape else whole)
    if fault := buffer_fault(buffer):
        raise LiteralError(fault)
    return buffer


def flatten_elements(elements: object, shape: Shape) -> list[str]:
    if not shape and isinstance(elements, str):
        return [elements]
    if not shape or not isinstance(elements, tuple) or len(elements) != shape[0]:
        raise LiteralError("the elements do not have the shape of the type")
    return [text for part in elements for text in flatten_elements(part, shape[1:])]


def _unpack(text: str, type: Type) -> list[int]:
    """The little-endian bytes that MLIR writes for a large constant."""
    if not re.fullmatch("0x([0-9a-fA-F]{2})+", text) or not (type.element.is_int or type.element.is_float):
        raise LiteralError('expected hexadecimal bytes, as in dense<"0x0100">')
    data, width = bytes.fromhex(text[2:]), type.element_bytes
    if type.element is types.i1 and len(data) == (type.size + 7) // 8:
        return [data[i // 8] >> i % 8 & 1 for i in range(type.size)]
    if len(data) not in (width, width * type.size):
        raise LiteralError(f"{len(data)} bytes do not make a {type}")
    words = (int.from_bytes(data[i : i + width], "little") for i in range(0, len(data), width))
    return [read_pattern(hex(word), type.element) for word in words]
