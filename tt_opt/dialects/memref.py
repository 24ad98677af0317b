"""The ops of MLIR's `memref` dialect that triton-cpu writes: buffers, their elements, and views of them."""

from collections.abc import Sequence
from typing import cast

from tt_opt.ir.attributes import DYNAMIC, Number
from tt_opt.ir.constraints import Constraint, exactly, require_count, require_type, require_types
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Attr, EnumAttr, IntAttr, IntsAttr, Operand, Operands, keywords
from tt_opt.ir.traits import GLOBAL, IMPORTED, OUTSIDE, PURE
from tt_opt.ir.types import Type, i64, index
from tt_opt.ir.vector_types import MemRefType

INDEX = exactly(index)
ANY_MEMREF = Constraint("a memref", lambda type: isinstance(type, MemRefType))
MEMREF = Constraint("a memref with sizes", lambda type: isinstance(type, MemRefType) and type.sizes is not None)


def item_of(memref: Value) -> Type:
    return cast(MemRefType, memref.type).item


def sizes_of(memref: Value) -> tuple[int | None, ...]:
    return cast(MemRefType, memref.type).sizes or ()


def mixed(op: Op, name: str) -> list[Value | int]:
    """The list that the text writes as `[%i, 0]`, and that the op holds in the fields `name` and `static_name`."""
    values = iter(getattr(op, name))
    return [next(values) if number == DYNAMIC else number for number in getattr(op, f"static_{name}")]


def require_mixed(op: Op, name: str, count: int | None = None) -> None:
    numbers = getattr(op, f"static_{name}")
    require_count(op, f"operands for its {name}", getattr(op, name), numbers.count(DYNAMIC))
    if count is not None:
        require_count(op, name, numbers, count)


def integers(op: Op, name: str, array: object) -> list[int]:
    """Those of an attribute such as `[0, 16]`."""
    if not isinstance(array, tuple) or not all(isinstance(x, Number) and x.type is i64 for x in array):
        raise op.error(f"the {name} of {op.name} must be an array of integers")
    return [number.pattern for number in array]


class Allocation(Op):
    syntax = "($sizes)(?[$symbols]?) {attrs} : type($result)"
    traits = IMPORTED
    allocates = GLOBAL
    sizes = Operands(INDEX)
    symbols = Operands(INDEX)
    gives = (MEMREF,)

    def verify(self) -> None:
        require_count(self, "sizes", self.sizes, sizes_of(self.result).count(None))


class Alloca(Allocation):
    name = "memref.alloca"


class Alloc(Allocation):
    name = "memref.alloc"


class Dealloc(Op):
    name = "memref.dealloc"
    syntax = "$base {attrs} : type($base)"
    traits = IMPORTED
    base = Operand(ANY_MEMREF, frees=GLOBAL)
    gives = ()


class Access(Op):
    """Starts at the element `indices` of the memref `base`. A subclass declares the two, in the order of its own."""

    traits = IMPORTED
    base: Operand
    indices: Operands

    def verify(self) -> None:
        require_count(self, "indices", self.indices, len(sizes_of(self.base)))


class Load(Access):
    name = "memref.load"
    syntax = "$base[$indices] {attrs} : type($base)"
    base = Operand(MEMREF, reads=GLOBAL)
    indices = Operands(INDEX)

    def infer_types(self) -> Sequence[Type]:
        return [item_of(self.base)]


class Store(Access):
    name = "memref.store"
    syntax = "$value, $base[$indices] {attrs} : type($base)"
    value = Operand()
    base = Operand(MEMREF, writes=GLOBAL)
    indices = Operands(INDEX)

    def verify(self) -> None:
        super().verify()
        require_type(self, "value", self.value, item_of(self.base))


class Prefetch(Access):
    name = "memref.prefetch"
    syntax = "$base[$indices], $purpose, locality<$locality>, $cache {attrs} : type($base)"
    orders = OUTSIDE
    base = Operand(MEMREF)
    indices = Operands(INDEX)
    purpose = EnumAttr(keywords("read write"), "isWrite", bits=1)
    locality = IntAttr("localityHint")
    cache = EnumAttr(keywords("instr data"), "isDataCache", bits=1)


class View(Op):
    traits = IMPORTED | PURE
    src = Operand(MEMREF)
    gives = (MEMREF,)

    def verify(self) -> None:
        if item_of(self.src) is not item_of(self.result):
            raise self.error(f"{self.name} needs the same element type in {self.src.type} and {self.result.type}")


class Cast(View):
    """Forgets sizes or strides, or claims them."""

    name = "memref.cast"
    syntax = "$src {attrs} : type($src) to type($result)"
    src = Operand(ANY_MEMREF)
    gives = (ANY_MEMREF,)

    def verify(self) -> None:
        super().verify()
        if MEMREF.allows(self.src.type) and MEMREF.allows(self.result.type):
            require_count(self, "dimensions in its result", sizes_of(self.result), len(sizes_of(self.src)))


class SubView(View):
    """The result may leave out dimensions of size 1."""

    name = "memref.subview"
    syntax = "$src[mixed($offsets)] [mixed($sizes)] [mixed($strides)] {attrs} : type($src) to type($result)"
    offsets = Operands(INDEX)
    sizes = Operands(INDEX)
    strides = Operands(INDEX)
    static_offsets = IntsAttr(bits=64)
    static_sizes = IntsAttr(bits=64)
    static_strides = IntsAttr(bits=64)

    def verify(self) -> None:
        super().verify()
        for name in ("offsets", "sizes", "strides"):
            require_mixed(self, name, len(sizes_of(self.src)))


class Regrouping(View):
    """Each dimension of the one with fewer stands for a group of neighbouring dimensions of the other."""

    reassociation = Attr[object]()

    @property
    def groups(self) -> list[list[int]]:
        arrays = self.reassociation if isinstance(self.reassociation, tuple) else [None]
        return [integers(self, "groups", array) for array in arrays]

    def require_groups(self, coarse: Value, fine: Value) -> None:
        require_count(self, "groups", self.groups, len(sizes_of(coarse)))
        listed = [dim for group in self.groups for dim in group]
        if not all(self.groups) or (listed and listed != list(range(len(sizes_of(fine))))):
            raise self.error(f"the groups of {self.name} must list the dimensions of {fine.type} in order")


class ExpandShape(Regrouping):
    name = "memref.expand_shape"
    syntax = "$src $reassociation output_shape [mixed($output_shape)] {attrs} : type($src) into type($result)"
    output_shape = Operands(INDEX)
    static_output_shape = IntsAttr(bits=64)

    def verify(self) -> None:
        super().verify()
        require_mixed(self, "output_shape", len(sizes_of(self.result)))
        self.require_groups(self.src, self.result)


class CollapseShape(Regrouping):
    name = "memref.collapse_shape"
    syntax = "$src $reassociation {attrs} : type($src) into type($result)"

    def verify(self) -> None:
        super().verify()
        self.require_groups(self.result, self.src)


class ExtractStridedMetadata(Op):
    """Gives the start of the memory, the offset from there, the sizes and the strides."""

    name = "memref.extract_strided_metadata"
    syntax = "$src : type($src) -> type(results) {attrs}"
    traits = IMPORTED | PURE
    src = Operand(MEMREF)

    def verify(self) -> None:
        numbers = [index] * (1 + 2 * len(sizes_of(self.src)))
        require_types(self, "results", self.results, [MemRefType(item_of(self.src), ()), *numbers])
