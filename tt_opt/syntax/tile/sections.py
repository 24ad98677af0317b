"""The container of Tile IR's bytecode: its header, sections and tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

MAGIC = b"\x7fTileIR\0"
STRINGS, FUNCTIONS, CONSTANTS, TYPES, GLOBALS = 1, 2, 4, 5, 6
_VERSIONS = range(1, 6)
_IS_ALIGNED = 0x80


class Damaged(Exception):
    """The bytecode cannot be read."""


class Bytes:
    """A stretch of the file that is read from its start. Nothing outside it is ever read."""

    def __init__(self, data: bytes, start: int, end: int) -> None:
        self._data, self._start, self._at, self._end = data, start, start, end

    def damaged(self, reason: str) -> Damaged:
        return Damaged(f"the Tile IR bytecode is corrupt at byte {self._at}: {reason}")

    @property
    def at_end(self) -> bool:
        return self._at >= self._end

    def part(self, length: int) -> Bytes:
        if not 0 <= length <= self._end - self._at:
            if self._end == len(self._data):
                raise Damaged(f"the Tile IR bytecode is truncated: it ends after {self._end} bytes")
            raise self.damaged("an entry runs past its end")
        self._at += length
        return Bytes(self._data, self._at - length, self._at)

    def take(self, length: int) -> bytes:
        return self.part(length).rest()

    def rest(self) -> bytes:
        return self._data[self._at : self._end]

    def align(self, alignment: int) -> None:
        self.part((self._start - self._at) % max(alignment, 1))

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise self.damaged("a number is too long")

    def signed(self) -> int:
        value = self.varint()
        return ~(value >> 1) if value & 1 else value >> 1

    def count(self) -> int:
        """How many things follow, each of at least a byte."""
        if (count := self.varint()) > self._end - self._at:
            raise self.damaged(f"there is no room for {count} items")
        return count

    def integers(self, width: int) -> tuple[int, ...]:
        return tuple(int.from_bytes(self.take(width), "little", signed=True) for _ in range(self.count()))

    def choose(self, choices: Sequence[T], what: str) -> T:
        if (number := self.varint()) >= len(choices):
            raise self.damaged(f"there is no {what} number {number}")
        return choices[number]


class Sections(dict[int, Bytes]):
    def __init__(self, data: bytes) -> None:
        file = Bytes(data, 0, len(data))
        major, self.minor_version, _, _ = file.take(len(MAGIC) + 4)[len(MAGIC) :]
        if major != 13 or self.minor_version not in _VERSIONS:
            raise Damaged(f"this is Tile IR bytecode {major}.{self.minor_version}; 13.1 to 13.5 can be read")
        while tag := file.byte():
            length = file.varint()
            if tag & _IS_ALIGNED:
                file.align(file.varint())
            self[tag & ~_IS_ALIGNED] = file.part(length)
        if FUNCTIONS not in self:
            raise file.damaged("it has no section of functions")

    def table(self, section: int, offset_bytes: int) -> list[Bytes]:
        data = self.get(section)
        if data is None or not (count := data.count()):
            return []
        data.align(offset_bytes)
        offsets = [int.from_bytes(data.take(offset_bytes), "little") for _ in range(count)]
        return [data.part(end - start) for start, end in zip(offsets, [*offsets[1:], len(data.rest())])]
