"""TTCIR, the IR for CPUs: loop nests over scalars, buffers, and at the end native vectors, which are small tensors."""

from collections.abc import Iterable, Sequence

from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.fields import (
    EnumAttr,
    FlagAttr,
    IntAttr,
    IntsAttr,
    Operand,
    Operands,
    OptionalOperand,
    RegionField,
    StrAttr,
    keywords,
)
from tt_opt.ir.traits import GLOBAL, ORDER, OUTSIDE, PURE, READ, RECURSIVE_EFFECTS, SAME_TYPE, TERMINATOR, WRITE, Effect
from tt_opt.ir.types import TensorType, Type, bf16, f16, f32, f64, i1, i32, i64, pointee

TILE = TensorType((16, 16), i32)  # An AMX register: 16 rows of 64 bytes, whatever they hold.


def _require(op: Op, condition: object, what: str) -> None:
    if not condition:
        raise op.error(f"{op.name} needs {what}")


def _is_address(value: Value) -> bool:
    return value.type.is_pointer and not pointee(value.type).is_tensor


def _check_body(op: Op, region: Region, parameters: Sequence[Type], yielded: Sequence[Type] | None) -> None:
    """`yielded` is None for one scalar of any type."""
    _require(op, len(region.blocks) == 1, "a region of one block")
    block = region.block
    _require(
        op, [arg.type for arg in block.args] == list(parameters), f"{len(parameters)} block arguments of its types"
    )
    types = [value.type for value in block.terminator.operands]
    fits = len(types) == 1 and not types[0].is_tensor if yielded is None else types == list(yielded)
    _require(op, isinstance(block.terminator, Yield) and fits, "a region that ends in a ttc.yield of its types")


def _check_shape(op: Op, shape: Sequence[int], rank: int | None = None) -> None:
    _require(op, rank in (None, len(shape)), f"{rank} sizes")
    _require(op, all(size > 0 and size & (size - 1) == 0 for size in shape), "sizes that are powers of two")


class Yield(Op):
    """Ends a region of a ttc op."""

    name = "ttc.yield"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class Indexed(Op):
    """An op whose body has an i32 index for each dimension. Each op in it runs for all indices before the next."""

    traits = RECURSIVE_EFFECTS
    region = RegionField()

    @property
    def body(self) -> Block:
        return self.region.block

    @property
    def indices(self) -> list[Value]:
        return self.body.args


class Generate(Indexed):
    """A tensor, as a function of its index."""

    name = "ttc.generate"
    syntax = "$region {attrs} : type($result)"

    def verify(self) -> None:
        _require(self, len(self.results) == 1 and self.result.type.is_tensor, "a tensor as its result")
        _check_body(self, self.region, [i32] * self.result.type.rank, [self.result.type.element])


class Extract(Op):
    """One element of a tensor."""

    name = "ttc.extract"
    syntax = "$src[$indices] {attrs} : type($src), type($indices)"
    traits = PURE
    src = Operand()
    indices = Operands()

    def infer_types(self) -> Sequence[Type]:
        return [self.src.type.element]

    def verify(self) -> None:
        types = [index.type for index in self.indices]
        _require(self, types and types == [i32] * self.src.type.rank, "an i32 index for each dimension of a tensor")
        _require(self, self.result.type is self.src.type.element, "the tensor's element type as its result")


class Nest(Indexed):
    """Loops over `shape`, of which the last becomes vector lanes.

    In an `independent` nest no store changes what another index loads. A `cold` one is rarely run, and kept small.
    """

    name = "ttc.nest"
    syntax = "$shape $arranged $independent $cold $region {attrs}"
    shape = IntsAttr()
    arranged = FlagAttr()
    independent = FlagAttr()
    cold = FlagAttr()

    def verify(self) -> None:
        _check_shape(self, self.shape)
        _check_body(self, self.region, [i32] * len(self.shape), [])


class Accumulate(Op):
    """Combines `values` along one index of its nest, leaves the totals in `cells`, and gives the running values."""

    name = "ttc.accumulate"
    syntax = "$values into $cells along $along $region {attrs} : type($values), type($cells), type($along)"
    values = Operands()
    cells = Operands(writes=GLOBAL)
    along = Operand()
    region = RegionField()
    reverse = False

    @property
    def axis(self) -> int:
        return self.along.index

    @property
    def is_scan(self) -> bool:
        return any(result.users for result in self.results)

    def infer_types(self) -> Sequence[Type]:
        return [value.type for value in self.values]

    def verify(self) -> None:
        nest, types = self.parent_op, self.infer_types()
        _require(self, isinstance(nest, Nest) and self.along in nest.indices, "an index of the nest that it is in")
        cells = [pointee(cell.type) for cell in self.cells if _is_address(cell)]
        _require(self, types and cells == types == [r.type for r in self.results], "a cell and a result for each value")
        _check_body(self, self.region, [*types, *types], types)


class Split(Op):
    """Cuts a row of its nest in three: the last index is below `interior`, below `end`, or beyond."""

    name = "ttc.split"
    syntax = "$interior, $end {attrs} : type($interior), type($end)"
    orders = OUTSIDE
    interior = Operand()
    end = Operand()

    def verify(self) -> None:
        _require(self, isinstance(self.parent_op, Nest) and self.parent_op.shape, "a nest around it")
        _require(self, self.interior.type is self.end.type is i32, "i32 bounds")


class Version(Op):
    """Gives `general`, which equals `interior` in the first part of a split row and `beyond` in the last."""

    name = "ttc.version"
    syntax = "$general interior $interior (? beyond $beyond ?) {attrs} : type(operands)"
    general = Operand()
    interior = Operand()
    beyond = OptionalOperand()

    def infer_types(self) -> Sequence[Type]:
        return [self.general.type]

    def effects(self) -> Iterable[Effect]:
        return [Effect(READ, OUTSIDE)]  # It holds only in its own nest, so it is neither moved nor shared.

    def verify(self) -> None:
        _require(self, isinstance(self.parent_op, Nest) and self.parent_op.find(Split), "a split nest around it")
        _require(self, all(value.type is self.result.type for value in self.operands), "operands of one type")


class Alloc(Op):
    """A buffer of `size` elements, private to the program and aligned to a cache line."""

    name = "ttc.alloc"
    syntax = "$size {attrs} : type($result)"
    allocates = GLOBAL
    size = IntAttr()

    def verify(self) -> None:
        _require(self, self.size > 0 and _is_address(self.result), "a positive size, and a pointer as its result")


class Table(Op):
    """The address of constant elements, which are given as their bit patterns."""

    name = "ttc.table"
    syntax = "$patterns {attrs} : type($result)"
    traits = PURE
    patterns = IntsAttr(bits=64)

    def verify(self) -> None:
        _require(self, self.patterns and _is_address(self.result), "elements, and a pointer as its result")


class Dot(Op):
    """Adds `steps` products of an M x K and a K x N matrix to the row-major buffer `acc`, or `overwrites` it with one.

    The regions give the elements of the matrices, by step, row and column.
    Only the first `rows` and `columns` of the result need be computed.
    """

    name = "ttc.dot"
    syntax = (
        "$shape $overwrites $acc steps $steps (? rows $rows ?) (? columns $columns ?) $a * $b {attrs} : type(operands)"
    )
    acc = Operand(reads=GLOBAL, writes=GLOBAL)
    steps = Operand()
    rows = OptionalOperand()
    columns = OptionalOperand()
    shape = IntsAttr()  # M, N, K
    overwrites = FlagAttr()
    a = RegionField()
    b = RegionField()

    @property
    def types(self) -> tuple[Type, Type, Type]:
        """Of the elements of a, b and the accumulator."""
        a, b = (region.block.terminator.operands[0].type for region in self.regions)
        return a, b, pointee(self.acc.type)

    def effects(self) -> Iterable[Effect]:
        inside = [effect for region in self.regions for op in region.block for effect in op.effects()]
        return [*super().effects(), *inside]

    def verify(self) -> None:
        _check_shape(self, self.shape, 3)
        _require(
            self, _is_address(self.acc) and all(x.type is i32 for x in self.operands[1:]), "a pointer and i32 counts"
        )
        for region in self.regions:
            _check_body(self, region, [i32] * 3, None)
        a, b, acc = self.types
        is_float = a.is_float and b.is_float and acc in (f32, f64)
        _require(self, is_float or (a.is_int and b.is_int and acc.is_int), "floats summed in f32 or f64, or integers")


class Panel(Op):
    """A buffer that the thread keeps for the launch, found by `keys`; and whether it is new, and so must be filled."""

    name = "ttc.panel"
    syntax = "$size ($keys) {attrs} : signature"
    keys = Operands()
    size = IntAttr()

    def verify(self) -> None:
        _require(self, len(self.results) == 2 and _is_address(self.result), "a pointer and an i1 as its results")
        _require(self, self.size > 0 and self.results[1].type is i1, "a positive size, and an i1 as its second result")
        _require(self, not any(key.type.is_tensor for key in self.keys), "scalar keys")


class Transpose(Op):
    """Copies a matrix of `shape` between buffers, turning rows into columns. `strides` are those of their rows."""

    name = "ttc.transpose"
    syntax = "$shape $src to $dst strides $strides {attrs} : type($src), type($dst)"
    src = Operand(reads=GLOBAL)
    dst = Operand(writes=GLOBAL)
    shape = IntsAttr()
    strides = IntsAttr()

    def verify(self) -> None:
        _check_shape(self, self.shape, 2)
        _require(self, len(self.strides) == 2, "two strides")
        _require(self, _is_address(self.src) and self.src.type is self.dst.type, "two pointers of one type")


class Ukernel(Op):
    """c += a @ b on row-major f32 matrices, by a library. Only a's rows are not dense."""

    name = "ttc.ukernel"
    syntax = "$library $shape $a, $a_stride, $b, $c, $depth {attrs} : type(operands)"
    a = Operand(reads=GLOBAL)
    a_stride = Operand()
    b = Operand(reads=GLOBAL)
    c = Operand(reads=GLOBAL, writes=GLOBAL)
    depth = Operand()
    library = EnumAttr(keywords("onednn xsmm"))
    shape = IntsAttr()  # M, N

    def verify(self) -> None:
        _check_shape(self, self.shape, 2)
        matrices = (self.a, self.b, self.c)
        _require(self, all(_is_address(m) and pointee(m.type) is f32 for m in matrices), "pointers to f32")
        _require(self, self.a_stride.type is self.depth.type is i32, "an i32 stride and depth")


class CallC(Op):
    """Calls a C function of the shared library `library`. Without a `symbol`, the first argument is its address.

    A function that `computes` the same as one of libdevice has no effects.
    """

    name = "ttc.call"
    syntax = "$symbol($arguments) {attrs} : signature"
    arguments = Operands()
    symbol = StrAttr()
    library = StrAttr(default="")
    computes = StrAttr(default="")

    def effects(self) -> Iterable[Effect]:
        return () if self.computes else super().effects()

    def verify(self) -> None:
        _require(self, len(self.results) <= 1, "at most one result")
        _require(self, self.symbol or (self.arguments and _is_address(self.arguments[0])), "a symbol or an address")


class Print(Op):
    """C's printf, for i32, i64 and f64."""

    name = "ttc.print"
    syntax = "$format {attrs} (? , $values : type($values) ?)"
    orders = OUTSIDE
    values = Operands()
    format = StrAttr()

    def verify(self) -> None:
        fields = self.format.replace("%%", "").count("%")
        _require(self, fields == len(self.values), f"{fields} values for its format")


HOOKS = keywords("begin box each barrier exchange fault wait")


class Check(Op):
    """Tells the checker of the device `check` what the program does at a `site`. Gives whether that settles it.

    The checker may end the program here. It only reads the buffers among the arguments.
    """

    name = "ttc.check"
    syntax = "$hook $site ($arguments) {attrs} : signature"
    arguments = Operands()
    hook = EnumAttr(HOOKS)
    site = IntAttr()

    def effects(self) -> Iterable[Effect]:
        return [Effect(ORDER, OUTSIDE), *(Effect(READ, GLOBAL, x) for x in self.arguments if x.type.is_pointer)]

    def verify(self) -> None:
        _require(self, all(x.type is i64 or _is_address(x) for x in self.arguments), "i64 numbers and pointers")
        _require(self, [result.type for result in self.results] == [i1], "an i1 as its result")


class Hint(Op):
    orders = OUTSIDE


class Pause(Hint):
    """Says that the program is waiting for another one."""

    name = "ttc.pause"
    syntax = "{attrs}"


class Prefetch(Hint):
    """Starts fetching a cache line into the cache of `level` 1 or 2. Any address will do."""

    name = "ttc.prefetch"
    syntax = "$ptr level $level {attrs} : type($ptr)"
    ptr = Operand()
    level = IntAttr()

    def verify(self) -> None:
        _require(self, _is_address(self.ptr) and self.level in (1, 2), "a pointer, and level 1 or 2")


class Turn(Hint):
    """The program is about to read short rows, the first being `size` bytes at `ptr`. See `--group-programs`."""

    name = "ttc.turn"
    syntax = "$ptr, $size {attrs} : type($ptr)"
    ptr = Operand()
    size = IntAttr()

    def verify(self) -> None:
        _require(self, _is_address(self.ptr) and self.size > 0, "a pointer and a positive size")


class Threads(Op):
    """How many threads share the launch."""

    name = "ttc.threads"
    syntax = "{attrs}"
    traits = PURE

    def infer_types(self) -> Sequence[Type]:
        return [i32]


def _check_access(op: Op, pointer: Value, vector: Type, mask: Value | None) -> None:
    _require(op, _is_address(pointer) and vector.rank == 1, "a pointer and a vector")
    _require(op, pointee(pointer.type) is vector.element, "a pointer to the vector's element type")
    _require(op, mask is None or mask.type is vector.with_element(i1), "a mask with an i1 for each lane")


class Load(Op):
    """A vector of consecutive elements. Masked-off lanes touch no memory and give `other`, or zero."""

    name = "ttc.load"
    syntax = "$ptr (? mask $mask ?) (? other $other ?) {attrs} : type(operands) -> type($result)"
    ptr = Operand(reads=GLOBAL)
    mask = OptionalOperand()
    other = OptionalOperand()

    def verify(self) -> None:
        _check_access(self, self.ptr, self.result.type, self.mask)
        _require(self, self.other is None or self.other.type is self.result.type, "`other` of the result's type")


class Store(Op):
    """Stores a vector in consecutive elements.

    If `streams` is true, the address is a multiple of 16, and the store bypasses the caches.
    """

    name = "ttc.store"
    syntax = "$ptr, $value (? mask $mask ?) (? streams $streams ?) {attrs} : type(operands)"
    ptr = Operand(writes=GLOBAL)
    value = Operand()
    mask = OptionalOperand()
    streams = OptionalOperand()

    def verify(self) -> None:
        _check_access(self, self.ptr, self.value.type, self.mask)
        _require(self, not self.streams or (self.streams.type is i1 and not self.mask), "no mask if it may stream")


WIDE_ATOMIC_BYTES = 16


class WideExchange(Op):
    """Compare-and-swap on 16 aligned bytes. Gives what was there, and whether that differed from `expected`."""

    name = "ttc.wide_exchange"
    syntax = "$ptr, $expected, $value {attrs} : type(operands)"
    ptr = Operand(reads=GLOBAL, writes=GLOBAL)
    expected = Operand()
    value = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [self.value.type, i1]

    def verify(self) -> None:
        type = self.value.type
        _check_access(self, self.ptr, type, None)
        is_wide = type.element.is_int and type.size * type.element.bits == 8 * WIDE_ATOMIC_BYTES
        _require(self, is_wide and self.expected.type is type, f"two vectors of {WIDE_ATOMIC_BYTES} bytes of integers")
        _require(self, [result.type for result in self.results] == [type, i1], "such a vector and an i1 as its results")


UPDATES = keywords("and or xor add fadd max min umax umin")


def neutral_bits(kind: str, element: Type) -> int:
    """Of the value that changes nothing. For a sum of floats that is -0."""
    ones, sign = (1 << element.bits) - 1, 1 << element.bits - 1
    return {"and": ones, "umin": ones, "fadd": sign, "max": sign, "min": sign - 1}.get(kind, 0)


class Update(Op):
    """Combines `count` values with memory, each atomically, and after the program's earlier stores.

    Both operands are buffers. Each address is that of a `run` of consecutive values. A neutral value touches no memory.
    """

    name = "ttc.update"
    syntax = "$kind $count by $run $addresses, $values {attrs} : type(operands)"
    addresses = Operand(reads=GLOBAL)
    values = Operand(reads=GLOBAL)
    kind = EnumAttr(UPDATES)
    count = IntAttr()
    run = IntAttr()

    @property
    def element(self) -> Type:
        return pointee(self.values.type)

    def effects(self) -> Iterable[Effect]:
        return (*super().effects(), Effect(READ, GLOBAL), Effect(WRITE, GLOBAL))

    def verify(self) -> None:
        _check_shape(self, [self.count, self.run])
        _require(self, self.run <= self.count, "a run that is no longer than its count")
        is_paired = all(map(_is_address, self.operands)) and pointee(self.addresses.type) is self.values.type
        _require(self, is_paired, "a buffer of pointers, and a buffer of what they point to")
        is_int = self.element.is_int and self.element.bits >= 8
        _require(self, self.element in (f16, bf16, f32, f64) if self.kind == "fadd" else is_int, "elements of its kind")


class Settle(Op):
    """Applies the updates that the thread holds back for the addresses from `low` up to `high`."""

    name = "ttc.settle"
    syntax = "$low, $high {attrs} : type(operands)"
    orders = GLOBAL
    low = Operand()
    high = Operand()

    def verify(self) -> None:
        _require(self, self.low.type is self.high.type is i64, "i64 addresses")


class Shuffle(Op):
    """A vector of chosen `lanes` of two others, which are numbered through."""

    name = "ttc.shuffle"
    syntax = "$lhs, $rhs $lanes {attrs} : type($lhs), type($rhs)"
    traits = PURE
    lhs = Operand()
    rhs = Operand()
    lanes = IntsAttr()

    def infer_types(self) -> Sequence[Type]:
        return [self.lhs.type.with_shape((len(self.lanes),))]

    def verify(self) -> None:
        _require(self, self.lhs.type is self.rhs.type and self.lhs.type.rank == 1, "two vectors of one type")
        _require(self, self.lanes and all(0 <= n < 2 * self.lhs.type.size for n in self.lanes), "lanes that exist")
        _require(self, self.result.type is self.infer_types()[0], "a result with one element for each lane")


class AnyLane(Op):
    """Whether a mask has a lane that is true."""

    name = "ttc.any_lane"
    syntax = "$mask {attrs} : type($mask)"
    traits = PURE
    mask = Operand()

    def infer_types(self) -> Sequence[Type]:
        return [i1]

    def verify(self) -> None:
        _require(self, self.mask.type.rank == 1 and self.mask.type.element is self.result.type is i1, "a vector of i1")


class Scale(Op):
    """x * 2^exponent, rounded once, for a whole exponent: AVX-512's `vscalefps`."""

    name = "ttc.scale"
    syntax = "$x, $exponent {attrs} : type(operands)"
    traits = PURE | SAME_TYPE
    x = Operand()
    exponent = Operand()

    def verify(self) -> None:
        _require(self, self.result.type.rank <= 1 and self.result.type.element is f32, "an f32 or a vector of them")


PRODUCTS = keywords("bf16 i16 i8 u8i8")


class DotLanes(Op):
    """Adds to each lane of `acc` the products of the two or four numbers in the same 32-bit lane of `a` and of `b`."""

    name = "ttc.dot_lanes"
    syntax = "$kind $acc, $a, $b {attrs} : type(operands)"
    traits = PURE
    acc = Operand()
    a = Operand()
    b = Operand()
    kind = EnumAttr(PRODUCTS)

    def infer_types(self) -> Sequence[Type]:
        return [self.acc.type]

    def verify(self) -> None:
        acc = self.acc.type
        _require(self, acc.rank == 1 and acc.element is (f32 if self.kind == "bf16" else i32), "f32 or i32 sums")
        _require(self, self.a.type is self.b.type is acc.with_element(i32), "vectors of as many i32")
        _require(self, self.result.type is acc, "a result of the accumulator's type")


class TileOp(Op):
    """An AMX instruction. None is pure: tiles cannot be copied, so they are neither shared nor hoisted."""

    def verify(self) -> None:
        values = [*self.operands, *self.results]
        _require(self, all(value.type is TILE for value in values if value.type.is_tensor), f"tiles of type {TILE}")

    def infer_types(self) -> Sequence[Type]:
        return [TILE]


class TileZero(TileOp):
    """A tile of zeros."""

    name = "ttc.tile_zero"
    syntax = "{attrs}"
    allocates = OUTSIDE


class TileLoad(TileOp):
    """Loads 16 rows of 64 bytes, `stride_bytes` apart. A `streaming` load passes by the first-level cache."""

    name = "ttc.tile_load"
    syntax = "$ptr, $stride_bytes $streaming {attrs} : type(operands)"
    ptr = Operand(reads=GLOBAL)
    stride_bytes = Operand()
    streaming = FlagAttr()


class TileStore(TileOp):
    """Stores 16 rows of 64 bytes, `stride_bytes` apart."""

    name = "ttc.tile_store"
    syntax = "$ptr, $stride_bytes, $tile {attrs} : type(operands)"
    ptr = Operand(writes=GLOBAL)
    stride_bytes = Operand()
    tile = Operand()

    def infer_types(self) -> Sequence[Type]:
        return []


class TileDot(TileOp):
    """acc + a @ b, where each 32-bit word of `a` and of `b` holds two bf16 or four i8 that are neighbours along K."""

    name = "ttc.tile_dot"
    syntax = "$kind $acc, $a, $b {attrs} : type(operands)"
    allocates = OUTSIDE
    acc = Operand()
    a = Operand()
    b = Operand()
    kind = EnumAttr(keywords("bf16 i8"))
