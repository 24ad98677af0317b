"""The instructions that triton-cpu multiplies matrices with: AMX, and dot products and conversions of AVX."""

from collections.abc import Sequence

from tt_opt.dialects import tt
from tt_opt.dialects.memref import INDEX, MEMREF, item_of, sizes_of
from tt_opt.dialects.vector import VECTOR, Computation, VectorAccess
from tt_opt.ir.constraints import Constraint, require_shape, require_type
from tt_opt.ir.core import Op
from tt_opt.ir.fields import FlagAttr, Operand, Operands, OptionalOperand
from tt_opt.ir.traits import GLOBAL, IMPORTED
from tt_opt.ir.types import Type, f32

TILE = Constraint("a tile", lambda type: VECTOR.allows(type) and type.rank == 2)
ROW = Constraint("a vector of one dimension", lambda type: VECTOR.allows(type) and type.rank == 1)


def per_word(type: Type) -> int:
    """How many neighbours along K these instructions take from each 32-bit word."""
    return max(32 // type.element.bits, 1)


class TileZero(Computation):
    name = "x86.amx.tile_zero"
    syntax = "{attrs} : type($result)"
    gives = (TILE,)


class TileAccess(VectorAccess):
    """The rows are `stride` elements apart, or as far as those of the memref."""

    stride: OptionalOperand

    def require_tile(self, tile: Type) -> None:
        self.require_data(tile)
        if not self.stride and len(sizes_of(self.base)) < 2:
            raise self.error(f"{self.name} needs a stride, or a memref with rows")


class TileLoad(TileAccess):
    name = "x86.amx.tile_load"
    syntax = "$base[$indices] (?, $stride ?) {attrs} : type($base) into type($result)"
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)
    stride = OptionalOperand(INDEX)
    gives = (TILE,)

    def verify(self) -> None:
        self.require_tile(self.result.type)


class TileStore(TileAccess):
    name = "x86.amx.tile_store"
    syntax = "$base[$indices], $value (?, $stride ?) {attrs} : type($base), type($value)"
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)
    value = Operand(TILE)
    stride = OptionalOperand(INDEX)

    def verify(self) -> None:
        self.require_tile(self.value.type)


class TileProduct(Computation):
    """acc + lhs @ rhs, where each 32-bit word of `rhs` holds neighbours along K."""

    lhs = Operand(TILE)
    rhs = Operand(TILE)
    acc = Operand(TILE)

    def infer_types(self) -> Sequence[Type]:
        return [self.acc.type]

    def verify(self) -> None:
        (rows, columns), count = self.rhs.type.shape, per_word(self.rhs.type)
        tt.require_product(self, self.lhs.type.shape, (rows * count, columns // count), self.acc.type.shape)


class TileMulF(TileProduct):
    name = "x86.amx.tile_mulf"
    syntax = "$lhs, $rhs, $acc {attrs} : type(operands)"


class TileMulI(TileProduct):
    name = "x86.amx.tile_muli"
    syntax = "$lhs $is_lhs_unsigned, $rhs $is_rhs_unsigned, $acc {attrs} : type(operands)"
    is_lhs_unsigned = FlagAttr("isZextLhs", "zext")
    is_rhs_unsigned = FlagAttr("isZextRhs", "zext")


class LaneDot(Computation):
    """Adds to each lane of `acc` the products of the numbers in the same 32-bit word of `a` and of `b`."""

    syntax = "$acc, $a, $b {attrs} : type($a) -> type($result)"
    acc = Operand(ROW)
    a = Operand(ROW)
    b = Operand(ROW)

    def verify(self) -> None:
        require_type(self, "result", self.result, self.acc.type)
        require_type(self, "right operand", self.b, self.a.type)
        require_shape(self, self.a.type, [self.acc.type.size * per_word(self.a.type)])


class DotBf16(LaneDot):
    name = "x86.avx512.dot"


class DotInt8(LaneDot):
    name = "x86.avx.dot.i8"


class WideDotInt8(LaneDot):
    name = "x86.avx10.dot.i8"


class WideningLoad(Op):
    """Lane `i` is the element `first + step * i` of the memory, as an f32."""

    syntax = "$base {attrs} : type($base) -> type($result)"
    traits = IMPORTED
    base = Operand(MEMREF, reads=GLOBAL)
    gives = (ROW,)
    first, step = 0, 2

    def verify(self) -> None:
        if self.result.type.element is not f32 or not item_of(self.base).is_float or item_of(self.base).bits != 16:
            raise self.error(f"{self.name} converts f16 or bf16 to f32")


class BroadcastToF32(WideningLoad):
    name = "x86.avx.bcst_to_f32.packed"
    step = 0


class EvenToF32(WideningLoad):
    name = "x86.avx.cvt.packed.even.indexed_to_f32"


class OddToF32(WideningLoad):
    name = "x86.avx.cvt.packed.odd.indexed_to_f32"
    first = 1
