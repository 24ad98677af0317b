"""Types, attributes and locations as text, and the aliases that stand for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tt_opt.dialects.encodings import TensorMemory
from tt_opt.ir import types
from tt_opt.ir.attributes import UNIT, Dense, DenseArray, Dictionary, Number, Opaque, SymbolRef
from tt_opt.ir.locations import CallSiteLocation, FileLocation, FusedLocation, Location, NameLocation
from tt_opt.ir.types import Encoding, MemorySpace, Shape, Type
from tt_opt.syntax.encodings import alias_of, spell_encoding
from tt_opt.syntax.numbers import spell_name, spell_pattern, spell_string
from tt_opt.syntax.old_encodings import UNPACKED
from tt_opt.syntax.releases import DEFAULT, Release, name_in, writes

Spelled = Type | Encoding | MemorySpace | Location


class Speller(dict[Spelled, str]):
    """`speller[x]` is the text of a type, encoding or location, worked out once."""

    def __init__(self, release: Release = DEFAULT, use_aliases: bool = False) -> None:
        self.release, self._use_aliases = release, use_aliases
        self._counts: dict[str, int] = {}
        self._layouts: list[tuple[int, str, int, str]] = []
        self._depths: dict[object, int] = {}
        self.location_aliases: list[str] = []

    def __missing__(self, value: Spelled) -> str:
        if isinstance(value, Type):
            text = self._type(value)
        elif isinstance(value, Location):
            text = self._location(value)
            if self._use_aliases:
                alias = f"#loc{len(self.location_aliases) or ''}"
                self.location_aliases.append(f"{alias} = loc({text})")
                text = alias
        elif isinstance(value, MemorySpace):
            has_alias = value is types.SHARED_MEMORY and not writes(self.release, "long dialect names")
            text = self._aliased(value, "smem" if has_alias else "", f"#{name_in(self.release, value.name)}")
        elif isinstance(value, types.OpaqueEncoding):
            text = value.text
        else:
            text = self._aliased(value, alias_of(value), spell_encoding(value, self.attribute, self.release))
        self[value] = text
        return text

    def _aliased(self, value: Encoding | MemorySpace, stem: str, text: str) -> str:
        depth = self._depths[value] = 1 + max([0, *(self._depths.get(part, 0) for part in value.fields().values())])
        if not (stem and self._use_aliases):
            return text
        number = self._counts[stem] = self._counts.get(stem, -1) + 1
        alias = f"#{stem}{number or ''}"
        self._layouts.append((depth, stem, number, f"{alias} = {text}"))
        return alias

    @property
    def layout_aliases(self) -> list[str]:
        return [definition for *_, definition in sorted(self._layouts)]

    def _type(self, type: Type) -> str:
        if isinstance(type, types.TensorDescType) and writes(self.release, "bare descriptor shape"):
            return f"!{type.name}<{type.spell_body(self.__getitem__)}>"
        if isinstance(type, types.MemDescType):
            return f"!{name_in(self.release, 'ttg.memdesc')}<{self._with_packing(type).spell_body(self.__getitem__)}>"
        if isinstance(type, types.PointerType) and writes(self.release, "named address space"):
            for name, number in types.ADDRESS_SPACES.items():
                if number == type.address_space != 1:
                    return f'!tt.ptr<{self[type.pointee]}, "{name}">'
        if type is types.TOKEN:
            return f"!{name_in(self.release, 'ttg.async.token')}"
        return type.spell(self.__getitem__)

    def _with_packing(self, type: types.MemDescType) -> types.MemDescType:
        layout = type.encoding
        if isinstance(layout, TensorMemory) and writes(self.release, "unpacked tensor memory"):
            is_unpacked = layout.col_stride * type.element.bits >= 32
            return type.replace(encoding=layout.replace(col_stride=UNPACKED if is_unpacked else 1))
        return type

    def _location(self, location: Location) -> str:
        match location:
            case FileLocation():
                return f"{spell_string(location.file)}:{location.line}:{location.column}"
            case NameLocation():
                child = "" if type(location.child) is Location else f"({self[location.child]})"
                return spell_string(location.name) + child
            case CallSiteLocation():
                return f"callsite({self[location.callee]} at {self[location.caller]})"
            case FusedLocation():
                metadata = "" if location.metadata is None else f"<{self.attribute(location.metadata)}>"
                return f"fused{metadata}[{self.join(location.parts)}]"
        return "unknown"

    def join(self, values: Iterable[Spelled]) -> str:
        return ", ".join([self[value] for value in values])

    def dictionary(self, entries: Mapping[str, object]) -> str:
        if writes(self.release, "long dialect names"):
            entries = {name_in(self.release, key): value for key, value in entries.items()}
        parts = [
            spell_name(key) if entries[key] is UNIT else f"{spell_name(key)} = {self.attribute(entries[key])}"
            for key in sorted(entries)
        ]
        return f"{{{', '.join(parts)}}}"

    def attribute(self, value: object) -> str:
        match value:
            case bool():
                return "true" if value else "false"
            case int():
                return f"{value} : i32"
            case str():
                return spell_string(value)
            case Number():
                return f"{spell_pattern(value.pattern, value.type)} : {self[value.type]}"
            case Dense():
                elements = spell_elements(value.patterns, value.type.shape, value.type.element)
                return f"dense<{elements}> : {self[value.type]}"
            case DenseArray():
                elements = ", ".join(spell_pattern(pattern, value.element) for pattern in value.values)
                return f"array<{value.element}{': ' if elements else ''}{elements}>"
            case tuple() | list():
                return f"[{', '.join(map(self._in_array, value))}]"
            case Dictionary():
                return self.dictionary(value.entries)
            case dict():
                return self.dictionary(value)
            case SymbolRef():
                return "@" + spell_name(value.name)
            case Opaque():
                return value.text
            case float():
                return self.attribute(Number(types.f64.to_bits(value), types.f64))
            case Location():
                return f"loc({self[value]})"
            case Type() | Encoding() | MemorySpace():
                return self[value]
        assert value is UNIT, f"{value!r} is not an attribute"
        return "unit"

    def _in_array(self, value: object) -> str:
        return str(value.pattern) if isinstance(value, Number) and value.type is types.i64 else self.attribute(value)


def spell_elements(patterns: tuple[int, ...], shape: Shape, element: Type) -> str:
    if len(set(patterns)) == 1:
        return spell_pattern(patterns[0], element)
    texts = [spell_pattern(pattern, element) for pattern in patterns]
    for size in reversed(shape):
        texts = [f"[{', '.join(texts[start : start + size])}]" for start in range(0, len(texts), size)]
    return texts[0]
