"""Index arithmetic, and packing elements into 32-bit words."""

from collections.abc import Sequence
from functools import cache

from tt_opt.codegen.llvm.function import FunctionBody
from tt_opt.layout.gf2 import union

Index = str | int  # An i32.
GLOBAL_POINTER = "ptr addrspace(1)"

_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, GLOBAL_POINTER: 64, "ptr": 64}


@cache
def bits_of(type: str) -> int:
    return _BITS.get(type) or int(type[1:])


def bytes_of(type: str) -> int:
    return (bits_of(type) + 7) // 8


class WordBuilder(FunctionBody):
    def __init__(self) -> None:
        super().__init__()
        self._unpacked_from: dict[tuple[str, ...], str] = {}
        self._places: dict[str, tuple[str, int]] = {}

    def binary(self, name: str, lhs: Index, rhs: Index) -> str:
        return self.pure(f"{name} i32 {lhs}, {rhs}")

    def add(self, lhs: Index, rhs: Index) -> str:
        return self._with_identity("add", str(lhs), str(rhs))

    def xor(self, lhs: Index, rhs: Index) -> str:
        return self._with_identity("xor", str(lhs), str(rhs))

    def _with_identity(self, name: str, lhs: str, rhs: str) -> str:
        if lhs.isdigit() and rhs.isdigit():
            return str(int(lhs) + int(rhs) if name == "add" else int(lhs) ^ int(rhs))
        if lhs == "0":
            return rhs
        return lhs if rhs == "0" else self.binary(name, lhs, rhs)

    def times(self, value: Index, factor: int) -> str:
        if str(value).isdigit():
            return str(int(value) * factor)
        return str(value) if factor == 1 else self.binary("mul", value, factor)

    def compare(self, predicate: str, lhs: Index, rhs: Index) -> str:
        return self.binary(f"icmp {predicate}", lhs, rhs)

    def has_no_bits(self, value: str, mask: int) -> str:
        return self.compare("eq", self.binary("and", value, mask), 0) if mask else "true"

    def both(self, first: str, second: str) -> str:
        if first == "true":
            return second
        return first if second == "true" else self.pure(f"and i1 {first}, {second}")

    def negate(self, condition: str) -> str:
        return {"true": "false", "false": "true"}.get(condition) or self.pure(f"xor i1 {condition}, true")

    def select(self, condition: str, type: str, if_true: Index, if_false: Index) -> str:
        if condition in ("true", "false") or if_true == if_false:
            return str(if_false if condition == "false" else if_true)
        return self.pure(f"select i1 {condition}, {type} {if_true}, {type} {if_false}")

    def cast(self, name: str, source: str, value: str, target: str) -> str:
        return value if source == target else self.pure(f"{name} {source} {value} to {target}")

    def resize(self, source: str, value: str, target: str, signed: bool = False) -> str:
        extension = "sext" if signed else "zext"
        return self.cast("trunc" if bits_of(target) < bits_of(source) else extension, source, value, target)

    def linear(self, bases: Sequence[int], index: str) -> str:
        """The XOR of the bases that the bits of `index` pick. Bits that move the same distance move together."""
        diagonals: dict[int, int] = {}
        for bit, base in enumerate(bases):
            for target in range(base.bit_length()):
                if base >> target & 1:
                    diagonals[target - bit] = diagonals.get(target - bit, 0) | 1 << bit
        total, used = "0", 0
        for distance, mask in diagonals.items():
            term = self.binary("and", index, mask)
            if distance:
                term = self.binary("shl nuw nsw" if distance > 0 else "lshr", term, abs(distance))
            moved = mask << distance if distance > 0 else mask >> -distance
            total = self._with_identity("xor" if used & moved else "or disjoint", total, term)
            used |= moved
        return total

    def xor_each(self, value: str, bases: Sequence[int], constants: Sequence[int]) -> list[str]:
        """`value ^ constant` for each, where `value` is made of `bases`. Where it can, it is written as a sum."""
        used = union(bases)
        return [
            self._with_identity("or disjoint", self.xor(value, constant & used), str(constant & ~used))
            for constant in constants
        ]

    def to_integer(self, type: str, value: str) -> str:
        return self.cast("ptrtoint" if type.startswith("ptr") else "bitcast", type, value, f"i{bits_of(type)}")

    def from_integer(self, type: str, value: str) -> str:
        return self.cast("inttoptr" if type.startswith("ptr") else "bitcast", f"i{bits_of(type)}", value, type)

    def pack(self, type: str, values: Sequence[str]) -> list[str]:
        """Words with the bytes that these elements have in memory. An incomplete word is filled from the low end."""
        if type == "i1":
            return self.pack("i8", [self.cast("zext", "i1", value, "i8") for value in values])
        bits = bits_of(type)
        if bits == 64:
            pairs = [self.cast("bitcast", "i64", self.to_integer(type, value), "<2 x i32>") for value in values]
            return [word for pair in pairs for word in self.elements(pair, "i32", 2)]
        count = 32 // bits
        return [self._word(type, tuple(values[at : at + count])) for at in range(0, len(values), count)]

    def _word(self, type: str, values: tuple[str, ...]) -> str:
        if word := self.word_of(values):
            return word
        count = 32 // bits_of(type)
        if len(values) == 1:
            return self.resize(f"i{bits_of(type)}", self.to_integer(type, values[0]), "i32")
        return self.cast("bitcast", f"<{count} x {type}>", self.vector(type, values, count), "i32")

    def word_of(self, values: Sequence[str]) -> str | None:
        """The word that these elements were unpacked from, if they were."""
        return self._unpacked_from.get(tuple(values))

    def place_in_word(self, type: str, value: str) -> tuple[str, int]:
        """A word that holds an integer of up to 32 bits, and the byte at which it starts there."""
        return self._places.get(value) or (self.resize(type, value, "i32"), 0)

    def word_by_word(self, values: Sequence[str]) -> list[str]:
        """The same elements, in the order in which they lie in the words that they were unpacked from."""
        return sorted(values, key=lambda value: self._places.get(value, ("", 0)))

    def is_lone_byte(self, type: str, value: str) -> bool:
        """Whether it has a register to itself."""
        return type == "i8" and value not in self._places

    def unpack(self, type: str, words: Sequence[str], count: int) -> list[str]:
        if type == "i1":
            return [self.pure(f"icmp ne i8 {value}, 0") for value in self.unpack("i8", words, count)]
        bits = bits_of(type)
        if bits == 64:
            pairs = [self.vector("i32", words[at : at + 2], 2) for at in range(0, len(words), 2)]
            return [self.from_integer(type, self.cast("bitcast", "<2 x i32>", pair, "i64")) for pair in pairs]
        in_word, values = 32 // bits, []
        for word in words:
            if min(count, in_word) == 1:
                part = [self.from_integer(type, self.resize("i32", word, f"i{bits}"))]
            else:
                vector = self.cast("bitcast", "i32", word, f"<{in_word} x {type}>")
                part = self.elements(vector, type, in_word, min(count, in_word))
            if len(part) == in_word and part[0] != word:
                self._unpacked_from[tuple(part)] = word
            if len(part) > 1:
                self._places.update((value, (word, index * bits // 8)) for index, value in enumerate(part))
            values += part
        return values

    def vector(self, type: str, values: Sequence[str], length: int) -> str:
        vector = "undef"
        for index, value in enumerate(values):
            vector = self.pure(f"insertelement <{length} x {type}> {vector}, {type} {value}, i32 {index}")
        return vector

    def elements(self, vector: str, type: str, length: int, count: int | None = None) -> list[str]:
        return [self.pure(f"extractelement <{length} x {type}> {vector}, i32 {i}") for i in range(count or length)]
