"""The declarations in an op's class body. Each one also reads and writes its part of an op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from tt_opt.ir.attributes import Opaque
from tt_opt.ir.constraints import ANY, Constraint
from tt_opt.ir.traits import FREE, ON_CHIP, ORDER, READ, RESET, SHARED, SIGNAL, TMEM, WRITE, Effect
from tt_opt.ir.types import TENSOR_MEMORY, MemDescType

if TYPE_CHECKING:
    from tt_opt.ir.core import Op, Region, Value

T = TypeVar("T")
REQUIRED: Any = object()  # In place of a default, of whatever type.
_EFFECT_KINDS = {"reads": READ, "writes": WRITE, "frees": FREE, "orders": ORDER, "signals": SIGNAL, "resets": RESET}
_effect = partial(tuple.__new__, Effect)  # Twice as fast as the constructor.


class Field:
    name: str
    index: int  # Among the op's fields of the same family.

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class OperandField(Field):
    """`accepts` limits its type. Each keyword is a kind of effect, and names the space that it has through this."""

    fixed: ClassVar[bool] = False

    def __init__(self, accepts: Constraint = ANY, **effects: str) -> None:
        self.accepts = accepts
        self.declared = [Effect(_EFFECT_KINDS[verb], space) for verb, space in effects.items()]

    def effects(self, op: Op) -> list[Effect]:
        found, values = [], self.values(op)
        for kind, space, _ in self.declared:
            for value in values:
                if space != ON_CHIP:
                    found.append(_effect((kind, space, value)))
                elif isinstance(value.type, MemDescType):
                    found.append(_effect((kind, TMEM if value.type.space is TENSOR_MEMORY else SHARED, value)))
        return found

    def span(self, op: Op) -> slice:
        """Where this field's values are in `op.operands`."""
        if op.segments is None:
            return slice(self.index, self.index + 1)
        start = sum(op.segments[: self.index])
        return slice(start, start + op.segments[self.index])

    def values(self, op: Op) -> list[Value]:
        if op.segments is None:
            return [op.operands[self.index]]
        start = sum(op.segments[: self.index])
        return op.operands[start : start + op.segments[self.index]]

    def assign(self, op: Op, values: Sequence[Value]) -> None:
        operands = list(op.operands)
        operands[self.span(op)] = values
        if op.segments is not None:
            op.segments = (*op.segments[: self.index], len(values), *op.segments[self.index + 1 :])
        op.set_operands(operands)


class Operand(OperandField):
    fixed = True

    def __get__(self, op: Op, owner: type | None = None) -> Value:
        return op.operands[self.index if op.segments is None else sum(op.segments[: self.index])]

    def __set__(self, op: Op, value: Value) -> None:
        op.set_operand(self.span(op).start, value)


class OptionalOperand(OperandField):
    def __get__(self, op: Op, owner: type | None = None) -> Value | None:
        values = self.values(op)
        return values[0] if values else None

    def __set__(self, op: Op, value: Value | None) -> None:
        self.assign(op, () if value is None else (value,))


class Operands(OperandField):
    def __get__(self, op: Op, owner: type | None = None) -> list[Value]:
        return self.values(op)

    def __set__(self, op: Op, values: Sequence[Value]) -> None:
        self.assign(op, values)


class Attr(Field, Generic[T]):
    """An attribute that holds a plain Python value. `spelling` is its name in IR text, if that differs.

    `op.attrs` is keyed by the spelling, and lacks an attribute that was never given: reading it gives the default.
    """

    always_written = False

    def __init__(self, spelling: str = "", default: T = REQUIRED) -> None:
        self.spelling, self.default = spelling, default

    def written(self) -> Self:
        """Mark an attribute that Triton requires, so that the text has it even where it has its default."""
        self.always_written = True
        return self

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.spelling = name, self.spelling or name

    def __get__(self, op: Op, owner: type | None = None) -> T:
        return op.attrs.get(self.spelling, self.default)

    def __set__(self, op: Op, value: T) -> None:
        if value is None:
            op.attrs.pop(self.spelling, None)
        else:
            op.attrs[self.spelling] = value


class IntAttr(Attr[int]):
    def __init__(self, spelling: str = "", default: int = REQUIRED, bits: int = 32) -> None:
        super().__init__(spelling, default)
        self.bits = bits


class BitsAttr(IntAttr):
    """An integer that the text may spell as the names of its bits: `local|global_read`."""

    def __init__(self, numbers: dict[str, int], spelling: str = "") -> None:
        super().__init__(spelling)
        self.numbers = numbers

    def names(self, value: int) -> str:
        exact = [name for name, bits in self.numbers.items() if bits == value]
        single = [name for name, bits in self.numbers.items() if bits.bit_count() == 1 and bits & value]
        return "|".join(exact or single or ["none"])


class OptionsAttr(Attr[Opaque]):
    """Promises such as `overflow<nsw>` and `fastmath<fast>`, which are kept as they were written."""

    def __init__(self, keyword: str, spelling: str) -> None:
        super().__init__(spelling, Opaque(f"#arith.{keyword}<none>"))
        self.keyword = keyword


class BoolAttr(Attr[bool]):
    pass


class FlagAttr(Attr[bool]):
    """A unit attribute: true if present. `keyword` is what stands for it in custom form, if not its name."""

    def __init__(self, spelling: str = "", keyword: str = "") -> None:
        super().__init__(spelling, False)
        self.keyword = keyword


class StrAttr(Attr[str]):
    pass


class SymbolAttr(Attr[str]):
    """A reference to a function, held as its name."""


class IntsAttr(Attr[tuple[int, ...]]):
    """`array<i32: …>`."""

    def __init__(self, spelling: str = "", default: tuple[int, ...] = REQUIRED, bits: int = 32) -> None:
        super().__init__(spelling, default)
        self.bits = bits


class EnumAttr(Attr[str]):
    """One of some keywords, held as the keyword; generic form writes its number. A default of "" means absent."""

    def __init__(self, numbers: dict[str, int], spelling: str = "", default: str = REQUIRED, bits: int = 32) -> None:
        super().__init__(spelling, default)
        self.numbers, self.bits = numbers, bits


class TaggedEnumAttr(EnumAttr):
    """One that the generic form writes as its keyword in a template, such as `#gpu<dim {}>`."""

    def __init__(self, numbers: dict[str, int], template: str) -> None:
        super().__init__(numbers)
        self.template = template


def keywords(names: str, first: int = 0) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split(), first)}


class RegionField(Field):
    def __get__(self, op: Op, owner: type | None = None) -> Region:
        return op.regions[self.index]
