"""Attribute values that no Python type spells.

An attribute that an op declares holds a plain value (see `Attr`). One that it does not declare holds a `bool`, a
`str`, an `int` (meaning `N : i32`), a tuple (meaning `[…]`), a type, an encoding, or one of the classes here.
"""

from typing import Any

from tt_opt.ir.interning import Interned
from tt_opt.ir.types import Type


class Unit(Interned):
    """The value of an attribute that says everything by being present."""


class Number(Interned):
    """A typed number, held as its bit pattern if it is a float, so that 0.0 and -0.0 stay apart."""

    pattern: int
    type: Type


class DenseArray(Interned):
    """`array<i32: 1, 0>`."""

    values: tuple[int, ...]
    element: Type


class Dense(Interned):
    """`dense<…> : tensor<…>`, with one pattern for a splat and else one per element, in row-major order."""

    patterns: tuple[int, ...]
    type: Type


class SymbolRef(Interned):
    name: str


class Dictionary:
    """`{name = value, …}` as a value. Not interned, because Python takes `true` and `1` for the same key."""

    __slots__ = ("entries",)

    def __init__(self, entries: dict[str, Any]) -> None:
        self.entries = entries

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dictionary) and self.entries == other.entries

    def __hash__(self) -> int:
        return hash(frozenset(self.entries))


class Opaque(Interned):
    """An attribute known only by its text."""

    text: str


UNIT = Unit()
DYNAMIC = -(1 << 63)  # In an array of integers, as MLIR has it: an operand gives this one.
