"""Triton's own ops: functions, memory, shapes and collective operations on whole tensors."""

from collections.abc import Iterable, Sequence
from typing import Any

from tt_opt.dialects import arith, math
from tt_opt.dialects.encodings import Slice
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.fields import (
    Attr,
    BoolAttr,
    EnumAttr,
    FlagAttr,
    IntAttr,
    IntsAttr,
    Operand,
    Operands,
    OptionalOperand,
    RegionField,
    StrAttr,
    SymbolAttr,
    keywords,
)
from tt_opt.ir.traits import (
    COMMUTATIVE,
    ELEMENTWISE,
    GLOBAL,
    ISOLATED,
    OUTSIDE,
    PURE,
    READ,
    SAME_SHAPE,
    SAME_TYPE,
    TERMINATOR,
    WRITE,
    Effect,
)
from tt_opt.ir.types import FunctionType, Type, i32, pointee

CACHE_MODIFIERS = keywords("none ca cg wb cs wt cv", 1)
EVICTION_POLICIES = keywords("evict_normal evict_first evict_last", 1)
PADDINGS = keywords("zero nan", 1)
SEMANTICS = keywords("relaxed acquire release acq_rel", 1)
SCOPES = keywords("gpu cta sys", 1)
PRECISIONS = keywords("tf32 tf32x3 ieee bf16x3 bf16x6")
SCALED_TYPES = keywords("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16")
DESCRIPTOR_REDUCTIONS = keywords("add min max inc dec and or xor", 1)
AXES = keywords("x y z")


class Func(Op):
    """`arg_attrs` is empty, or holds a dict per parameter; replace them instead of changing them."""

    name = "tt.func"
    traits = ISOLATED
    sym_name = StrAttr()
    function_type = Attr[FunctionType]()
    sym_visibility = StrAttr(default="")
    arg_attrs = Attr[tuple[dict[str, Any], ...]](default=())
    res_attrs = Attr[tuple[dict[str, Any], ...]](default=())
    region = RegionField()

    @property
    def body(self) -> Block:
        return self.region.block

    @property
    def params(self) -> list[Value]:
        return self.body.args

    @property
    def is_public(self) -> bool:
        return self.sym_visibility in ("", "public")

    def param_attrs(self, index: int) -> dict[str, Any]:
        return self.arg_attrs[index] if self.arg_attrs else {}


class Call(Op):
    name = "tt.call"
    syntax = "$callee($arguments) {attrs} : signature"
    arguments = Operands()
    callee = SymbolAttr()


class Return(Op):
    name = "tt.return"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class GridQuery(Op):
    syntax = "$axis {attrs} : type($result)"
    traits = PURE
    axis = EnumAttr(AXES)

    def infer_types(self) -> Sequence[Type]:
        return [i32]


class GetProgramId(GridQuery):
    name = "tt.get_program_id"


class GetNumPrograms(GridQuery):
    name = "tt.get_num_programs"


class Print(Op):
    name = "tt.print"
    syntax = "$prefix {attrs} (? : $values : type($values) ?)"
    values = Operands()
    prefix = StrAttr()
    hex = BoolAttr(default=False).written()
    is_signed = IntsAttr("isSigned", ()).written()

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, OUTSIDE)]


class Assert(Op):
    name = "tt.assert"
    syntax = "$condition, $message {attrs} : type($condition)"
    condition = Operand()
    message = StrAttr()

    def effects(self) -> Iterable[Effect]:
        return [Effect(WRITE, OUTSIDE)]


class IntToPtr(arith.Cast):
    name = "tt.int_to_ptr"
    syntax = "$src {attrs} : type($src) -> type($result)"


class PtrToInt(arith.Cast):
    name = "tt.ptr_to_int"
    syntax = "$src {attrs} : type($src) -> type($result)"


class Bitcast(arith.Cast):
    name = "tt.bitcast"
    syntax = "$src {attrs} : type($src) -> type($result)"


class FpToFp(arith.Cast):
    """A float conversion that may involve fp8, which saturates, or a rounding mode."""

    name = "tt.fp_to_fp"
    syntax = "$src {attrs} (?, rounding = $rounding ?) : type($src) -> type($result)"
    rounding = EnumAttr(keywords("rtz rtne"), default="")


class ClampF(Op):
    name = "tt.clampf"
    syntax = "$src, $min, $max, propagateNan = $propagate_nan {attrs} : type($result)"
    traits = PURE | ELEMENTWISE | SAME_TYPE
    src = Operand()
    min = Operand()
    max = Operand()
    propagate_nan = EnumAttr({"none": 0, "all": 0xFFFF}, "propagateNan")


class PreciseSqrt(math.FloatUnary):
    name = "tt.precise_sqrt"


class PreciseDivF(arith.FloatBinary):
    name = "tt.precise_divf"


class MulHiUI(arith.IntBinary):
    name = "tt.mulhiui"
    traits = arith.IntBinary.traits | COMMUTATIVE


class ForeignElementwise(Op):
    traits = ELEMENTWISE | SAME_SHAPE
    arguments = Operands()
    pure = BoolAttr()

    def effects(self) -> Iterable[Effect]:
        return () if self.pure else super().effects()


class ExternElementwise(ForeignElementwise):
    name = "tt.extern_elementwise"
    syntax = "$arguments {attrs} : signature"
    libname = StrAttr()
    libpath = StrAttr()
    symbol = StrAttr()


class ElementwiseInlineAsm(ForeignElementwise):
    name = "tt.elementwise_inline_asm"
    syntax = "$asm_string {attrs} (? $arguments : type($arguments) ?) -> type(results)"
    asm_string = StrAttr()
    constraints = StrAttr()
    packed_element = IntAttr()


class MapElementwise(Op):
    name = "tt.map_elementwise"
    traits = PURE | SAME_SHAPE
    sources = Operands()
    pack = IntAttr()
    region = RegionField()


class MapElementwiseReturn(Op):
    name = "tt.map_elementwise.return"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class AddPtr(Op):
    """Moves a pointer by a signed number of elements."""

    name = "tt.addptr"
    syntax = "$ptr, $offset {attrs} : type($ptr), type($offset)"
    traits = PURE | ELEMENTWISE | SAME_SHAPE
    ptr = Operand()
    offset = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.ptr.type]


class Load(Op):
    """Masked-off elements touch no memory and give `other`, or zero."""

    name = "tt.load"
    syntax = (
        "$ptr (?, $mask ?) (?, $other ?) (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs}"
        " : type($ptr)"
    )
    traits = SAME_SHAPE
    ptr = Operand(reads=GLOBAL)
    mask = OptionalOperand()
    other = OptionalOperand()
    boundary_check = IntsAttr("boundaryCheck", ())
    padding = EnumAttr(PADDINGS, default="")
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")
    is_volatile = BoolAttr("isVolatile", False)

    def infer_types(self) -> Sequence[Type]:
        return [self.ptr.type.with_element(pointee(self.ptr.type))]

    def effects(self) -> Iterable[Effect]:
        read = Effect(READ, GLOBAL, self.ptr)
        return [read, Effect(WRITE, GLOBAL, self.ptr)] if self.is_volatile else [read]


class Store(Op):
    name = "tt.store"
    syntax = "$ptr, $value (?, $mask ?) (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs} : type($ptr)"
    traits = SAME_SHAPE
    ptr = Operand(writes=GLOBAL)
    value = Operand()
    mask = OptionalOperand()
    boundary_check = IntsAttr("boundaryCheck", ())
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")


class Atomic(Op):
    """Gives what memory held before."""

    traits = SAME_SHAPE
    ptr = Operand(reads=GLOBAL, writes=GLOBAL)
    sem = EnumAttr(SEMANTICS)
    scope = EnumAttr(SCOPES)

    def infer_types(self) -> Sequence[Type]:
        return [self.operands[1].type]


class AtomicRMW(Atomic):
    name = "tt.atomic_rmw"
    syntax = "$kind, $sem, $scope, $ptr, $value (?, $mask ?) {attrs} : signature"
    value = Operand()
    mask = OptionalOperand()
    kind = EnumAttr(keywords("and or xor add fadd max min umax umin exch", 1), "atomic_rmw_op")


class AtomicCAS(Atomic):
    name = "tt.atomic_cas"
    syntax = "$sem, $scope, $ptr, $expected, $value {attrs} : signature"
    expected = Operand()
    value = Operand()


class MakeTensorPtr(Op):
    name = "tt.make_tensor_ptr"
    syntax = "$base, [$shape], [$strides], [$offsets] {attrs} : ptr_type($result)"
    traits = PURE
    base = Operand()
    shape = Operands()
    strides = Operands()
    offsets = Operands()
    order = IntsAttr()


class Advance(Op):
    name = "tt.advance"
    syntax = "$ptr, [$offsets] {attrs} : ptr_type($ptr)"
    traits = PURE
    ptr = Operand()
    offsets = Operands()

    def infer_types(self) -> Sequence[Type]:
        return [self.ptr.type]


class MakeTensorDescriptor(Op):
    name = "tt.make_tensor_descriptor"
    syntax = "$base, [$shape], [$strides] {attrs} : ptr_type($base), desc_type($result)"
    traits = PURE
    base = Operand()
    shape = Operands()
    strides = Operands()
    padding = EnumAttr(PADDINGS, default="zero")


class DescriptorLoad(Op):
    name = "tt.descriptor_load"
    syntax = (
        "$desc[$indices] (? cacheModifier = $cache ?) (? evictionPolicy = $evict ?) {attrs}"
        " : type($desc) -> type($result)"
    )
    desc = Operand(reads=GLOBAL)
    indices = Operands()
    cache = EnumAttr(CACHE_MODIFIERS, default="none")
    evict = EnumAttr(EVICTION_POLICIES, default="evict_normal")


class DescriptorStore(Op):
    name = "tt.descriptor_store"
    syntax = "$desc[$indices], $src {attrs} : type($desc), type($src)"
    desc = Operand(writes=GLOBAL)
    src = Operand()
    indices = Operands()


class DescriptorReduce(Op):
    name = "tt.descriptor_reduce"
    syntax = "$kind, $desc[$indices], $src {attrs} : type($desc), type($src)"
    desc = Operand(reads=GLOBAL, writes=GLOBAL)
    src = Operand()
    indices = Operands()
    kind = EnumAttr(DESCRIPTOR_REDUCTIONS)


class DescriptorGather(Op):
    name = "tt.descriptor_gather"
    syntax = "$desc[$x_offsets, $y_offset] {attrs} : signature"
    desc = Operand(reads=GLOBAL)
    x_offsets = Operand()
    y_offset = Operand()


class DescriptorScatter(Op):
    name = "tt.descriptor_scatter"
    syntax = "$desc[$x_offsets, $y_offset], $src {attrs} : type(operands)"
    desc = Operand(writes=GLOBAL)
    x_offsets = Operand()
    y_offset = Operand()
    src = Operand()


class MakeRange(Op):
    name = "tt.make_range"
    syntax = "{attrs} : type($result)"
    traits = PURE
    start = IntAttr()
    end = IntAttr()

    def infer_types(self) -> Sequence[Type]:
        return [i32.with_shape((self.end - self.start,))]


class Rearrangement(Op):
    """Moves or repeats the elements of one value without changing them."""

    syntax = "$src {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand()


class Splat(Rearrangement):
    name = "tt.splat"


class Unsplat(Rearrangement):
    name = "tt.unsplat"
    syntax = "$src {attrs} : type($src)"

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element]


class ExpandDims(Rearrangement):
    name = "tt.expand_dims"
    axis = IntAttr()

    def infer_types(self) -> Sequence[Type]:
        source = self.src.type
        parent = source.encoding.parent if isinstance(source.encoding, Slice) else None
        return [source.with_shape((*source.shape[: self.axis], 1, *source.shape[self.axis :]), parent)]


class Broadcast(Rearrangement):
    name = "tt.broadcast"


class Reshape(Rearrangement):
    name = "tt.reshape"
    syntax = "$src $allow_reorder $efficient_layout {attrs} : type($src) -> type($result)"
    allow_reorder = FlagAttr()
    efficient_layout = FlagAttr()


class Trans(Rearrangement):
    """Result dimension i is source dimension `order[i]`. The result's encoding is not inferred."""

    name = "tt.trans"
    order = IntsAttr()

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.with_shape(tuple(self.src.type.shape[dim] for dim in self.order))]


class Cat(Op):
    """Concatenates, in any order."""

    name = "tt.cat"
    syntax = "$lhs, $rhs {attrs} : type($lhs) -> type($result)"
    traits = PURE
    lhs = Operand()
    rhs = Operand()


class Join(Op):
    """Stacks two tensors along a new last dimension. The result's encoding is not inferred."""

    name = "tt.join"
    syntax = "$lhs, $rhs {attrs} : type($lhs) -> type($result)"
    traits = PURE
    lhs = Operand()
    rhs = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_shape((*self.lhs.type.shape, 2))]


class Split(Op):
    name = "tt.split"
    syntax = "$src {attrs} : type($src) -> type(halves)"
    traits = PURE
    src = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.with_shape(self.src.type.shape[:-1])] * 2


class Dot(Op):
    """a @ b + c."""

    name = "tt.dot"
    syntax = "$a, $b, $c (?, inputPrecision = $input_precision ?) {attrs} : type($a) * type($b) -> type($result)"
    traits = PURE
    a = Operand()
    b = Operand()
    c = Operand()
    input_precision = EnumAttr(PRECISIONS, "inputPrecision", "ieee")
    max_num_imprecise_acc = IntAttr("maxNumImpreciseAcc", 0)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]


class DotScaled(Op):
    """A dot of microscaled operands: each scale is a power of two that multiplies 32 elements along K."""

    name = "tt.dot_scaled"
    syntax = (
        "$a (? scale $a_scale ?), $b (? scale $b_scale ?), $c lhs = $a_elem_type rhs = $b_elem_type {attrs}"
        " : type($a) (?, type($a_scale) ?) * type($b) (?, type($b_scale) ?) -> type($result)"
    )
    traits = PURE
    a = Operand()
    b = Operand()
    c = Operand()
    a_scale = OptionalOperand()
    b_scale = OptionalOperand()
    a_elem_type = EnumAttr(SCALED_TYPES)
    b_elem_type = EnumAttr(SCALED_TYPES)
    fast_math = BoolAttr("fastMath", False).written()
    lhs_k_pack = BoolAttr(default=True)
    rhs_k_pack = BoolAttr(default=True)

    def infer_types(self) -> Sequence[Type]:
        return [self.c.type]


class Combining(Op):
    """An op whose region combines two tuples of scalars, the earlier one first."""

    traits = PURE
    sources = Operands()
    axis = IntAttr()
    region = RegionField()

    @property
    def combiner(self) -> Block:
        return self.region.block


class Reduce(Combining):
    name = "tt.reduce"

    def infer_types(self) -> Sequence[Type]:
        first = self.sources[0].type
        shape = first.shape[: self.axis] + first.shape[self.axis + 1 :]
        encoding = first.encoding and Slice(self.axis, first.encoding)
        return [source.type.with_shape(shape, encoding) for source in self.sources]


class Scan(Combining):
    name = "tt.scan"
    reverse = BoolAttr()

    def infer_types(self) -> Sequence[Type]:
        return [source.type for source in self.sources]


class ReduceReturn(Op):
    name = "tt.reduce.return"
    syntax = "$values {attrs} : type($values)"
    traits = PURE | TERMINATOR
    values = Operands()


class ScanReturn(Op):
    name = "tt.scan.return"
    syntax = "$values {attrs} : type($values)"
    traits = PURE | TERMINATOR
    values = Operands()


class Histogram(Op):
    name = "tt.histogram"
    syntax = "$src (?, $mask ?) {attrs} : type($src) -> type($result)"
    traits = PURE
    src = Operand()
    mask = OptionalOperand()


class Gather(Op):
    name = "tt.gather"
    syntax = "$src[$indices] {attrs} : signature"
    traits = PURE
    src = Operand()
    indices = Operand()
    axis = IntAttr()
    efficient_layout = FlagAttr()

    def infer_types(self) -> Sequence[Type]:
        return [self.indices.type.with_element(self.src.type.element)]
