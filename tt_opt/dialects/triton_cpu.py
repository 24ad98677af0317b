"""The ops of the project triton-cpu, and those of `arith` and `math` that it writes and Triton does not."""

from collections.abc import Iterable, Sequence

from tt_opt.dialects import tt
from tt_opt.dialects.memref import INDEX, MEMREF, item_of, sizes_of
from tt_opt.dialects.vector import VECTOR
from tt_opt.ir.constraints import (
    BLOCK_POINTER,
    DATA,
    DESCRIPTOR,
    FLOATS,
    I1,
    INT,
    INTS,
    POINTER,
    TENSOR,
    Constraint,
    is_block_pointer,
    require_count,
    require_types,
)
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Attr, BoolAttr, IntsAttr, Operand, Operands, OptionsAttr, StrAttr
from tt_opt.ir.traits import ANYTHING, GLOBAL, IMPORTED, OUTSIDE, PURE, SAME_SHAPE, SAME_TYPE, Effect
from tt_opt.ir.types import Type, index, pointee

_ARRAY = Constraint("a tensor descriptor or a block pointer", lambda t: DESCRIPTOR.allows(t) or is_block_pointer(t))


class PtrToMemRef(Op):
    """The memory from a pointer on. The elements may be of another type."""

    name = "triton_cpu.ptr_to_memref"
    syntax = "$src {attrs} : ptr_type($src) -> type($result)"
    traits = IMPORTED | PURE
    src = Operand(POINTER)
    gives = (MEMREF,)


class ExtractMemRef(Op):
    """The whole array behind a descriptor or a block pointer."""

    name = "triton_cpu.extract_memref"
    syntax = "$src {attrs} : short_type($src) -> type($result)"
    traits = IMPORTED | PURE
    src = Operand(_ARRAY)
    gives = (MEMREF,)

    def verify(self) -> None:
        block = pointee(self.src.type) if self.src.type.is_pointer else self.src.type
        require_count(self, "dimensions in its result", sizes_of(self.result), block.rank)


class ExtractIndices(Op):
    """Where the block of a block pointer starts."""

    name = "triton_cpu.extract_indices"
    syntax = "$src {attrs} : ptr_type($src) -> type(results)"
    traits = IMPORTED | PURE
    src = Operand(BLOCK_POINTER)

    def verify(self) -> None:
        require_types(self, "results", self.results, [index] * pointee(self.src.type).rank)


def _require_whole(op: Op, memref: Value, tensor: Type) -> None:
    """A buffer holds pointers as integers."""
    item, element = item_of(memref), tensor.element
    if sizes_of(memref) != tensor.shape or not (item is element or (element.is_pointer and item.bits == element.bits)):
        raise op.error(f"{memref.type} cannot hold {tensor}")


class Load(Op):
    """A whole buffer, as a tensor."""

    name = "triton_cpu.load"
    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = IMPORTED
    src = Operand(MEMREF, reads=GLOBAL)
    gives = (TENSOR,)

    def verify(self) -> None:
        _require_whole(self, self.src, self.result.type)


class Store(Op):
    name = "triton_cpu.store"
    syntax = "$src, $dst {attrs} : type(operands)"
    traits = IMPORTED
    src = Operand(TENSOR)
    dst = Operand(MEMREF, writes=GLOBAL)

    def verify(self) -> None:
        _require_whole(self, self.dst, self.src.type)


class Print(Op):
    """Prints a scalar, a buffer, or only the prefix."""

    name = "triton_cpu.print"
    syntax = tt.Print.syntax
    traits = IMPORTED
    orders = OUTSIDE
    values = Operands(reads=GLOBAL)
    prefix = StrAttr()
    hex = BoolAttr()
    is_signed = IntsAttr("isSigned")


class Assert(Op):
    name = "triton_cpu.assert"
    syntax = tt.Assert.syntax
    traits = IMPORTED
    orders = OUTSIDE
    condition = Operand(I1)
    message = StrAttr()


class Dot(Op):
    """`tt.dot` on vectors."""

    name = "triton_cpu.dot"
    syntax = tt.Dot.syntax
    traits = IMPORTED | PURE
    a = Operand(VECTOR)
    b = Operand(VECTOR)
    c = Operand(VECTOR)
    input_precision = tt.Dot.attr_fields["input_precision"]
    max_num_imprecise_acc = tt.Dot.attr_fields["max_num_imprecise_acc"]
    gives = (VECTOR,)

    def verify(self) -> None:
        require_types(self, "results", self.results, [self.c.type])
        tt.require_product(self, self.a.type.shape, self.b.type.shape, self.c.type.shape)


class ExternElementwise(Op):
    """Calls a function of SLEEF. In its `symbol`, `%(numel)` stands for the number of lanes."""

    name = "triton_cpu.extern_elementwise"
    syntax = "$arguments {attrs} : signature"
    traits = IMPORTED | SAME_SHAPE
    arguments = Operands(DATA)
    symbol = StrAttr()
    pure = BoolAttr()
    gives = (DATA,)

    def effects(self) -> Iterable[Effect]:
        return () if self.pure else ANYTHING


class BrgemmCreate(Op):
    """A handle for a library's sum of matrix products. `lda`, `ldb` and `ldc` are the strides of the rows."""

    name = "triton_cpu.brgemm_create"
    traits = IMPORTED | PURE
    m, n, k, batch = Operand(INT), Operand(INT), Operand(INT), Operand(INT)
    lda, ldb, ldc = Operand(INT), Operand(INT), Operand(INT)
    options = Operands(INT)
    a_type = Attr[object]("dtypeA")
    b_type = Attr[object]("dtypeB")
    c_type = Attr[object]("dtypeC")
    gives = (INDEX,)


class BrgemmExecute(Op):
    """Adds `count` products to `c`. From each to the next, `a` and `b` move on by their steps."""

    name = "triton_cpu.brgemm_execute"
    traits = IMPORTED
    handle = Operand(INDEX)
    a = Operand(MEMREF, reads=GLOBAL)
    b = Operand(MEMREF, reads=GLOBAL)
    c = Operand(MEMREF, reads=GLOBAL, writes=GLOBAL)
    a_step_bytes, b_step_bytes, b_block_bytes, count = Operand(INT), Operand(INT), Operand(INT), Operand(INT)
    skips_packing = Operand(I1)
    gives = ()


class MulUIExtended(Op):
    """The low and the high half of a product."""

    name = "arith.mului_extended"
    syntax = "$lhs, $rhs {attrs} : type($lhs)"
    traits = IMPORTED | PURE | SAME_TYPE
    lhs = Operand(INTS)
    rhs = Operand(INTS)

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type] * 2


class MathFunction(Op):
    """One that Triton reaches through libdevice."""

    syntax = "$src $fastmath {attrs} : type($result)"
    traits = IMPORTED | PURE | SAME_TYPE
    src = Operand()
    fastmath = OptionsAttr("fastmath", "fastmath")
    gives = (FLOATS,)


for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt", "cosh", "sinh"):
    type(_name.title(), (MathFunction,), {"name": f"math.{_name}"})
