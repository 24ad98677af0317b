"""MLIR's own types for registers and memory, which triton-cpu's IR has in place of tensors and tensors of pointers."""

from __future__ import annotations

from tt_opt.ir.types import Encoding, Shape, Speller, TensorType, Type

Number = int | None  # None is `?`: known only at run time.


class VectorType(TensorType):
    """It counts as a tensor, so that the rules of `arith`, `math` and `scf` hold for it."""

    def with_element(self, element: Type) -> Type:
        return VectorType(self.shape, element)

    def with_shape(self, shape: Shape, encoding: Encoding | None = None) -> Type:
        return VectorType(shape, self.element) if shape else self.element

    def spell(self, nested: Speller) -> str:
        return f"vector<{self.spell_body(nested)}>"


class AmxTileType(VectorType):
    dialect: str = "x86.amx"  # Before LLVM 23, "amx".

    def spell(self, nested: Speller) -> str:
        return f"!{self.dialect}.tile<{self.spell_body(nested)}>"


class MemRefType(Type):
    """An array in memory. Without `strides` it is dense and row-major, and without `sizes` even its rank is unknown."""

    item: Type
    sizes: tuple[Number, ...] | None
    strides: tuple[Number, ...] | None = None
    offset: Number = 0

    def spell(self, nested: Speller) -> str:
        sizes = "*x" if self.sizes is None else "".join(f"{_spell(size)}x" for size in self.sizes)
        if self.strides is None:
            return f"memref<{sizes}{nested(self.item)}>"
        offset = "" if self.offset == 0 else f", offset: {_spell(self.offset)}"
        return f"memref<{sizes}{nested(self.item)}, strided<[{', '.join(map(_spell, self.strides))}]{offset}>>"


def _spell(number: Number) -> str:
    return "?" if number is None else str(number)
