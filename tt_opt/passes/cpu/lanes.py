"""Running the scalar body of a nest on several consecutive indices at once.

A value stays scalar for as long as its lanes differ only by known amounts. That is what shows an access to be
contiguous, or to be a shuffle of a contiguous one. Where an i32 is widened, the amounts stay known only if it does not
wrap between the lanes. Unless its alignment proves that, an access tests it, and else goes element by element.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import NamedTuple

from tt_opt.analysis.integers import divisibility
from tt_opt.analysis.integers.strides import coefficients
from tt_opt.dialects import arith, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Region, Value, ValueMap
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.types import IntType, Type, i32, pointee
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, is_number
from tt_opt.targets.cpu import CACHE_LINE_BYTES

_FARTHEST_LANE = 1 << 20  # Lanes further apart may wrap differently, so they are computed one by one.
_MIN_RUN_LENGTH = 4


class Lanes(NamedTuple):
    """A vector; or a scalar to which each lane adds its offset, if there are any."""

    value: Value
    offsets: tuple[int, ...] = ()
    is_loaded: bool = False
    conditions: tuple[Int, ...] = ()  # The offsets hold only if these do.
    exact: Value | None = None  # The vector, if there are conditions.

    @property
    def is_vector(self) -> bool:
        return self.value.type.is_tensor

    @property
    def is_uniform(self) -> bool:
        return not self.offsets and not self.is_vector


def _patterned(value: Value, offsets: Sequence[int]) -> Lanes | None:
    if max(map(abs, offsets)) > _FARTHEST_LANE:
        return None
    return Lanes(value, tuple(offsets) if any(offsets) else ())


def shuffle(b: Scalars, lanes: Sequence[int], lhs: Value, rhs: Value | None = None) -> Value:
    if tuple(lanes) == tuple(range(lhs.type.size)):
        return lhs
    return b.emit(ttc.Shuffle, lhs, rhs or lhs, lanes=tuple(lanes))


def joined(b: Scalars, vectors: list[Value]) -> Value:
    return reduce_in_pairs(lambda low, high: shuffle(b, range(2 * low.type.size), low, high), vectors)


def transposed(b: Scalars, rows: list[Value]) -> list[Value]:
    """Of a square. Shuffles across 16 bytes are dear, so they only exchange whole squares of that width."""
    size, element = len(rows), rows[0].type.element
    half, side = size // 2, min(size, 16 // element.element_bytes)
    while half >= side:  # Each round exchanges the off-diagonal quarters of squares half as large as the last.
        low = [size + lane - half if lane & half else lane for lane in range(size)]
        high = [size + lane if lane & half else lane + half for lane in range(size)]
        rows = [shuffle(b, high if i & half else low, rows[i & ~half], rows[i | half]) for i in range(size)]
        half //= 2
    zipped = [lane - lane % side + lane % side // 2 + lane % 2 * size for lane in range(size)]
    zips = zipped, [lane + side // 2 for lane in zipped]
    uppers = [i - i % side + i % side // 2 for i in range(size)]
    for _ in range(side.bit_length() - 1):  # Each round interleaves the upper rows of each square with the lower.
        rows = [shuffle(b, zips[i % 2], rows[upper], rows[upper + side // 2]) for i, upper in enumerate(uppers)]
    return rows


def splat(b: Scalars, scalar: Value, width: int) -> Value:
    type = scalar.type.with_shape((width,))
    if isinstance(scalar.op, arith.Constant):
        return b.emit(arith.Constant, value=scalar.op.value, type=type)
    return b.emit(tt.Splat, scalar, type=type)


def combine(b: Scalars, region: Region, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
    """Run a combiner on vectors."""
    vectors = Vectoriser(b, earlier[0].type.size, {})
    vectors.lanes.update(zip(region.block.args, map(Lanes, (*earlier, *later))))
    for op in region.block.without_terminator():
        vectors.emit(op)
    return [vectors.vector(value) for value in region.block.terminator.operands]


class Vectoriser:
    """`scalars` maps the values that are the same in all lanes, and already computed."""

    def __init__(self, b: Scalars, width: int, scalars: ValueMap) -> None:
        self.b, self.width, self.scalars = b, width, scalars
        self.lanes: dict[Value, Lanes] = {}
        self.streams: dict[Op, Callable[[Scalars, Value], Value]] = {}  # Whether a store streams, by its address.

    def __getitem__(self, value: Value) -> Lanes:
        return self.lanes.get(value) or Lanes(self.scalars.get(value, value))

    def vector(self, value: Value) -> Value:
        lanes, b = self[value], self.b
        if lanes.is_vector or lanes.exact:
            return lanes.exact or lanes.value
        vector = splat(b, lanes.value, self.width)
        if not lanes.offsets:
            return vector
        is_pointer = vector.type.element.is_pointer
        steps = b.emit(
            arith.Constant, value=lanes.offsets, type=vector.type.with_element(i32) if is_pointer else vector.type
        )
        return b.emit(tt.AddPtr if is_pointer else arith.AddI, vector, steps)

    def _type(self, value: Value) -> Type:
        return value.type.with_shape((self.width,))

    def emit(self, op: Op) -> None:
        self.b.located_at(op)
        if isinstance(op, tt.Store):
            self._store(op)
        elif isinstance(op, ttc.Prefetch):
            self._prefetch(op)
        else:
            self.lanes[op.result] = self._load(op) if isinstance(op, tt.Load) else self._compute(op)

    def _compute(self, op: Op) -> Lanes:
        operands = [self[value] for value in op.operands]
        if isinstance(op, arith.Select) and isinstance(known := folded(operands[0].value), int):
            return operands[1 if known else 2]
        is_loaded = any(lanes.is_loaded for lanes in operands)
        if all(lanes.is_uniform for lanes in operands):
            return Lanes(self.b.copy(op, [lanes.value for lanes in operands])[0])
        pattern = None if any(lanes.is_vector for lanes in operands) else self._keep_pattern(op, operands)
        conditions = self._conditions(op, operands) if pattern else ()
        if pattern and not conditions:
            return pattern
        vectors = [self.vector(value) for value in op.operands]
        if isinstance(op, arith.Select) and operands[0].is_uniform:
            vectors[0] = operands[0].value
        vector = self.b.rebuild(op, vectors, [self._type(op.result)]).result
        if pattern and pattern.offsets:
            return pattern._replace(conditions=conditions, exact=vector)
        return Lanes(vector, (), is_loaded)

    def _conditions(self, op: Op, operands: list[Lanes]) -> tuple[Int, ...]:
        """Those of the operands, and that one which the op widens does not wrap. Offsets into a buffer never do."""
        conditions = [condition for lanes in operands for condition in lanes.conditions]
        last = operands[-1]
        widens = isinstance(op, arith.ExtSI) or (isinstance(op, tt.AddPtr) and memory_of(op.ptr) is None)
        if widens and last.offsets and last.value.type is i32 and not self._span(last):
            if (highest := max(last.offsets)) > 0:
                conditions.append(self.b.compare("slt", last.value, (1 << 31) - highest))
            if (lowest := min(last.offsets)) < 0:
                conditions.append(self.b.compare("sge", last.value, -(1 << 31) - lowest))
        return tuple(dict.fromkeys(condition for condition in conditions if condition is not True))

    def _keep_pattern(self, op: Op, operands: list[Lanes]) -> Lanes | None:
        type = op.result.type
        if len(operands) > 2 or type.bits < 32 or type.is_float or any(lanes.value.type.is_float for lanes in operands):
            return None
        x, y = (lanes.offsets or (0,) * self.width for lanes in (operands[0], operands[-1]))
        lhs, rhs = (folded(lanes.value) if lanes.is_uniform else lanes.value for lanes in (operands[0], operands[-1]))
        factors = coefficients(op, lhs, rhs)
        if factors is None:
            return self._keep_bits(op, operands[0], rhs) if isinstance(rhs, int) else None
        if isinstance(op, arith.ExtUI) and not self._span(operands[0]):
            return None
        offsets = [factors[0] * a + factors[1] * b for a, b in zip(x, y)]
        if max(map(abs, offsets)) > _FARTHEST_LANE:
            return None
        return _patterned(self.b.copy(op, [lanes.value for lanes in operands])[0], offsets)

    def _span(self, lanes: Lanes) -> int:
        """A power of two above all offsets that divides the scalar, so that their sum has no carries; or 0."""
        span = 1 << max(lanes.offsets).bit_length()
        return span if min(lanes.offsets) >= 0 and divisibility.of_scalar(lanes.value) >= span else 0

    def _keep_bits(self, op: Op, lanes: Lanes, constant: int) -> Lanes | None:
        span, b, base = self._span(lanes), self.b, lanes.value
        assert isinstance(base.type, IntType)
        if not span:
            return None
        if isinstance(op, arith.XOrI | arith.OrI):
            low = constant & (span - 1)
            offsets = [offset ^ low if isinstance(op, arith.XOrI) else offset | low for offset in lanes.offsets]
            return _patterned(b.emit(type(op), base, b.value(constant - low, base.type)), offsets)
        if isinstance(op, arith.AndI):
            high = b.value(b.bit_and(base, constant & -span), base.type)
            return _patterned(high, [offset & constant for offset in lanes.offsets])
        if isinstance(op, arith.ShRUI | arith.ShRSI) and 0 <= constant < base.type.bits:
            offsets = [offset >> constant for offset in lanes.offsets]
        elif isinstance(op, arith.DivUI | arith.RemUI) and constant > 0 and 0 in (constant % span, span % constant):
            offsets = [divmod(offset, constant)[isinstance(op, arith.RemUI)] for offset in lanes.offsets]
        else:
            return None
        return _patterned(b.emit(type(op), base, b.value(constant, base.type)), offsets)

    def _mask(self, op: tt.Load | tt.Store) -> Value | None:
        """In the original body; None if it is true."""
        return None if op.mask is None or is_number(self[op.mask].value, 1) and self[op.mask].is_uniform else op.mask

    def _load(self, op: tt.Load) -> Lanes:
        b, pointer, mask = self.b, self[op.ptr], self._mask(op)
        if mask and is_number(self[mask].value, 0):
            return self[op.other] if op.other else Lanes(_zero(b, op.result.type))
        guards = [value for value in (mask, op.other) if value] if mask else []
        if all(self[value].is_uniform for value in (op.ptr, *guards)):
            op.remark("one element is loaded for all lanes")
            return Lanes(b(tt.Load, pointer.value, *(self[value].value for value in guards)))
        vectors, offsets = [self.vector(value) for value in guards], pointer.offsets
        if pointer.is_uniform:
            op.remark("one element is loaded for all lanes")
            element = splat(b, b(tt.Load, pointer.value, b(ttc.AnyLane, vectors[0])), self.width)
            other = vectors[1] if op.other else splat(b, _zero(b, op.result.type), self.width)
            return Lanes(b(arith.Select, vectors[0], element, other), (), True)
        is_close = offsets and max(offsets) - min(offsets) < 4 * self.width
        if offsets == tuple(range(self.width)):
            op.remark("loaded in contiguous vectors")
        elif is_close:
            op.remark("loaded in contiguous vectors, from which the lanes are picked")
        else:
            return Lanes(self._scattered(tt.Load, op, vectors).result, (), True)
        (loaded,) = self._unless_wrapped(op, vectors, partial(self._load_nearby, pointer, op.result.type, vectors))
        return Lanes(loaded, (), True)

    def _unless_wrapped(
        self, op: tt.Load | tt.Store, vectors: list[Value], by_offsets: Callable[[Scalars], list[Value]]
    ) -> list[Value]:
        """The results of the access, which `by_offsets` emits for the case that the pointer's offsets hold."""
        pointer = self[op.ptr]
        if not pointer.conditions:
            return by_offsets(self.b)
        usual, wrapped = self.b.branch(self.b.all(pointer.conditions), [self._type(value) for value in op.results])
        access = wrapped.create(type(op), pointer.exact, *vectors)
        access.attrs[markers.RARE] = UNIT
        wrapped.finish(access.results)
        return usual.finish(by_offsets(usual))

    def _load_nearby(self, pointer: Lanes, element: Type, guards: list[Value], b: Scalars) -> list[Value]:
        """Load from the lowest lane to the highest, in one or two pieces, and pick the lanes."""
        if pointer.offsets == tuple(range(self.width)):
            return [b(ttc.Load, pointer.value, *guards, type=element.with_shape((self.width,)))]
        low, high, mask = min(pointer.offsets), max(pointer.offsets) + 1, guards[0] if guards else None
        size = 1 << (high - low).bit_length() - 1
        owners, pieces = defaultdict[int, list[int]](list), []
        for lane, offset in enumerate(pointer.offsets):
            owners[offset].append(lane)
        for start in dict.fromkeys((low, high - size)):
            spread = mask and _wanted(b, mask, [owners[start + place] for place in range(size)])
            pieces.append(b(ttc.Load, b.offset(pointer.value, start), spread, type=element.with_shape((size,))))
        lanes = [at - low if at < low + size else at - high + 2 * size for at in pointer.offsets]
        picked = shuffle(b, lanes, *pieces)
        return [b(arith.Select, mask, picked, guards[1]) if len(guards) > 1 else picked]

    def _scattered(self, kind: type[Op], op: tt.Load | tt.Store, operands: list[Value]) -> Op:
        pointer = self[op.ptr]
        access = self.b.create(kind, self.vector(op.ptr), *operands)
        if pointer.is_vector and not pointer.is_loaded:
            access.attrs[markers.MAYBE_CONTIGUOUS] = UNIT
            op.remark("where a test finds the addresses not contiguous, this access goes element by element")
        else:
            op.remark("this access goes element by element: neighbouring lanes' addresses are not contiguous")
        return access

    def _prefetch(self, op: ttc.Prefetch) -> None:
        pointer = self[op.ptr]
        for offset in pointer.offsets[:: CACHE_LINE_BYTES // pointee(op.ptr.type).element_bytes]:
            self.b.create(ttc.Prefetch, self.b.offset(pointer.value, offset), level=op.level)

    def _store(self, op: tt.Store) -> None:
        pointer, mask = self[op.ptr], self._mask(op)
        if mask and is_number(self[mask].value, 0):
            return
        vectors, offsets = [self.vector(value) for value in (op.value, mask) if value], pointer.offsets
        may_stream = op in self.streams and not mask and offsets == tuple(range(self.width))

        def in_runs(b: Scalars) -> list[Value]:
            for run in runs:
                address = b.offset(pointer.value, offsets[run[0]])
                if may_stream:
                    b.create(ttc.Store, address, vectors[0], None, self.streams[op](b, address))
                else:
                    b.create(ttc.Store, address, *(shuffle(b, run, vector) for vector in vectors))
            return []

        if runs := _runs(offsets):
            self._unless_wrapped(op, vectors, in_runs)
        else:
            self._scattered(tt.Store, op, vectors)


def _wanted(b: Scalars, mask: Value, owners: list[list[int]]) -> Value:
    """For each element, whether the mask is true in any of the lanes that read it."""
    return reduce(partial(b, arith.OrI), [_spread(b, mask, lanes) for lanes in zip_longest(*owners)])


def _spread(b: Scalars, mask: Value, lanes: Sequence[int | None]) -> Value:
    """Lanes of a mask, with false in the gaps. LLVM aborts on some shuffles of i1 with false, hence the `and`."""
    picked = shuffle(b, [lane or 0 for lane in lanes], mask)
    if None not in lanes:
        return picked
    return b(
        arith.AndI, picked, b(arith.Constant, value=tuple(int(lane is not None) for lane in lanes), type=picked.type)
    )


def _runs(offsets: Sequence[int]) -> list[list[int]]:
    """The lanes in equal groups whose offsets are consecutive. None, if such groups would be short."""
    order, size = sorted(range(len(offsets)), key=offsets.__getitem__), len(offsets)
    while size and size >= min(_MIN_RUN_LENGTH, len(offsets)):
        runs = [order[start : start + size] for start in range(0, len(offsets), size)]
        if all(offsets[lane] == offsets[run[0]] + i for run in runs for i, lane in enumerate(run)):
            return runs
        size //= 2
    return []


def _zero(b: Scalars, type: Type) -> Value:
    return b.emit(tt.IntToPtr, b.value(0, IntType(64)), type=type) if type.is_pointer else b.value(0, type)
