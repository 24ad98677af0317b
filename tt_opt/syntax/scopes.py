"""The names of values and blocks, while a file is read."""

from __future__ import annotations

import re

from tt_opt.ir.core import Block, Value
from tt_opt.ir.diagnostics import suggestion
from tt_opt.ir.types import OpaqueType, Type
from tt_opt.syntax.cursor import Cursor, Use

NOT_YET_KNOWN = OpaqueType("a type that is not yet known")
_NUMBERED = re.compile(r"%(?:arg)?[0-9]|.*[^\x00-\x7f]")


class Scope:
    """One region's. All regions of a function share `values`; each takes its own names out again at its end."""

    def __init__(self, cursor: Cursor, outer: Scope | None, isolated: bool, has_branches: bool) -> None:
        self._cursor, self._outer = cursor, outer
        shared = None if isolated else outer
        self.values: dict[str, Value] = shared.values if shared else {}
        # Blocks may be written in any order, so where there are several a value may be used above its definition.
        self._awaited: dict[str, tuple[Use, Value]] = shared._awaited if shared else {}
        self._may_await: bool = has_branches or bool(shared and shared._may_await)
        self._is_outermost = shared is None
        self._first_own = len(self.values)
        self._blocks: dict[str, Block] = {}
        self._awaited_blocks: dict[str, int] = {}

    def define(self, name: str, offset: int, values: list[Value]) -> None:
        if name in self.values:
            raise self._cursor.error(f"{name} is defined twice", offset)
        first = self.values[name] = values[0]
        if self._cursor.named is not None:
            self._cursor.named[offset] = values
        if not _NUMBERED.match(name):
            first.name = name[1:]
        if len(values) > 1:
            for number, value in enumerate(values):
                self.values[f"{name}#{number}"] = value
        if self._awaited:
            self._settle(name, first)
            for number, value in enumerate(values):
                self._settle(f"{name}#{number}", value)

    def _settle(self, name: str, value: Value) -> None:
        if name in self._awaited:
            use, stand_in = self._awaited.pop(name)
            if stand_in.type not in (NOT_YET_KNOWN, value.type):
                raise self.mismatch(use, value.type, stand_in.type)
            stand_in.replace_uses(value)

    def look_up(self, use: Use, written: Type | None) -> Value:
        value = self.values.get(use.name) or self.values.get(use.name.removesuffix("#0"))
        if value is None:
            if not self._may_await:
                raise self._undefined(use)
            value = self._awaited.setdefault(use.name, (use, Value(NOT_YET_KNOWN, Block(), 0)))[1]
            if value.type is NOT_YET_KNOWN and written:
                value.type = written
        if written and value.type is not written:
            raise self.mismatch(use, value.type, written)
        return value

    def mismatch(self, use: Use, actual: Type, written: Type) -> Exception:
        return self._cursor.error(f"{use.name} has the type {actual}, but is used as {written}", use.offset)

    def _undefined(self, use: Use) -> Exception:
        name, _, number = use.name.partition("#")
        if number and name in self.values:
            return self._cursor.error(f"{name} has no result number {number}", use.offset)
        scope = self._outer
        while scope and use.name not in scope.values:
            scope = scope._outer
        if scope:
            return self._cursor.error(f"{use.name} is defined outside this isolated region", use.offset)
        return self._cursor.error(f"{use.name} is not defined here{suggestion(use.name, self.values)}", use.offset)

    def block(self, label: str, offset: int, *, defining: bool) -> Block:
        if defining and label in self._blocks and self._awaited_blocks.pop(label, None) is None:
            raise self._cursor.error(f"the block {label} is defined twice", offset)
        if not defining and label not in self._blocks:
            self._awaited_blocks[label] = offset
        return self._blocks.setdefault(label, Block())

    def close(self) -> None:
        for label, offset in self._awaited_blocks.items():
            raise self._cursor.error(f"the block {label} is not defined in this region", offset)
        if self._is_outermost:
            for use, _ in self._awaited.values():
                raise self._undefined(use)
        while len(self.values) > self._first_own:
            self.values.popitem()
