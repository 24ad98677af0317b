"""Flattening tensors that have an axis for each bit of the index, as `tl.sort`, `tl.topk` and `tl.flip` make them.

As loops such a tensor would be a nest of many levels with two iterations each. Flat, a step of a sorting network is
one row in which element i meets element i ^ bit, which is a shuffle or a plain load.
"""

from collections.abc import Sequence

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import Type
from tt_opt.passes.cpu.combiners import is_straight, only_op
from tt_opt.passes.cpu.scalars import Int, Scalars, row_major_strides

_COMMUTATIVE = (arith.XOrI, arith.AddI, arith.AndI, arith.OrI)
_SAME_ORDER = (tt.Reshape, tt.ExpandDims)


def flatten_cubes(module: Module) -> None:
    if choices := [op for op in module.find(arith.Select) if _is_cube(op.result.type)]:
        axis = AxisAnalysis(module)
        for choice in choices:
            _choose_last(choice, axis)
    flattener = _Flattener()
    for op in module.walk():
        if len(op.results) == 1 and _is_cube(op.result.type):
            flattener.convert(op)
    if flattener.converted:
        flattener.connect()
        erase_dead_ops(module)


def _choose_last(op: arith.Select, axis: AxisAnalysis) -> None:
    """A step takes the smaller or the larger of a pair, by a direction that depends on the index.

    Each is one instruction, and so is the choice between them. Working the direction into the comparison's mask takes
    many more. LLVM would go back to that, unless told to keep the ops apart.
    """
    b, arms, test = Scalars.ahead_of(op), op.operands[1:], op.condition.op

    def compares_arms(value: Value) -> bool:
        return isinstance(value.op, arith.CmpF | arith.CmpI) and set(value.op.operands) == set(arms)

    def pick(comparison: Value, choices: Sequence[Value]) -> Value:
        picked = b.create(arith.Select, comparison, *choices)
        picked.attrs[markers.EXACT] = UNIT
        return picked.result

    if isinstance(test, arith.Select) and all(map(compares_arms, test.operands[1:])):
        op.replace_with(b(arith.Select, test.condition, *(pick(each, arms) for each in test.operands[1:])))
    elif isinstance(test, arith.CmpI) and test.predicate == "ne" and isinstance(test.lhs.op, arith.ExtUI):
        comparison, direction = test.lhs.op.src, test.rhs  # Triton writes `(x > y) != direction`.
        low, high = axis[direction].bounds
        if compares_arms(comparison) and low >= 0 and high <= 1:
            is_turned = b(arith.CmpI, direction, b.value(0, direction.type), predicate="ne")
            op.replace_with(b(arith.Select, is_turned, pick(comparison, arms[::-1]), pick(comparison, arms)))


def _is_cube(type: Type) -> bool:
    return type.rank > 2 and max(type.shape) <= 2 and not type.element.is_pointer


def _flat_type(type: Type) -> Type:
    return type.with_shape((type.size,))


def _joins_pairs(op: Op | None) -> bool:
    return isinstance(op, tt.Reduce) and len(op.sources) == 1 and op.sources[0].type.shape[op.axis] == 2


class _Flattener:
    """Builds a flat twin beside each op. The originals die once their users outside have been connected."""

    def __init__(self) -> None:
        self.converted: dict[Value, Value] = {}
        self.stored: dict[Value, Value] = {}  # Twins that read a buffer, for the ops that come after it is filled.

    def flat(self, b: Scalars, value: Value) -> Value:
        if twin := self.stored.get(value) or self.converted.get(value):
            return twin
        if value.type.rank <= 1:
            return value
        return b(tt.Reshape, value, type=_flat_type(value.type))

    def convert(self, op: Op) -> None:
        b, type = Scalars.ahead_of(op), _flat_type(op.result.type)
        if isinstance(op, _SAME_ORDER):
            twin = self.flat(b, op.operands[0])
        elif isinstance(op, tt.Broadcast):
            twin = self._exchange(b, op) or self._broadcast(b, op)
        elif isinstance(op, tt.Reduce) and _joins_pairs(op) and is_straight(op.region):
            twin = self._halve(b, op)
        elif isinstance(op, tt.Splat | arith.Constant) or (op.traits & ELEMENTWISE and op.traits & PURE):
            twin = b.rebuild(op, [self.flat(b, value) for value in op.operands], [type]).result
        else:
            return
        self.converted[op.result] = twin

    def connect(self) -> None:
        for value, twin in self.converted.items():
            for user in dict.fromkeys(value.users):
                if not user.results or user.results[0] not in self.converted:
                    is_reshape = isinstance(user, tt.Reshape)
                    shaped = twin if is_reshape else Scalars.ahead_of(user)(tt.Reshape, twin, type=value.type)
                    value.replace_uses(shaped, [user])

    def _broadcast(self, b: Scalars, op: tt.Broadcast) -> Value:
        source, shape = self.flat(b, op.src), op.src.type.shape
        strides = zip(shape, row_major_strides(op.result.type.shape), row_major_strides(shape))
        moves: dict[int, int] = {}  # The bits of the index that move down by each factor.
        for size, own, theirs in strides:
            if size > 1:
                moves[own // theirs] = moves.get(own // theirs, 0) | own

        def element(inner: Scalars, index: list[Value]) -> Value:
            place: Int = 0
            for factor, bits in moves.items():
                place = inner.add(place, inner.div(inner.bit_and(index[0], bits), factor))
            return inner.extract(source, [place])

        return b.generate(_flat_type(op.result.type), element)

    def _halve(self, b: Scalars, op: tt.Reduce) -> Value:
        source, bit = self.flat(b, op.sources[0]), row_major_strides(op.sources[0].type.shape)[op.axis]

        def element(inner: Scalars, index: list[Value]) -> Value:
            place = inner.add(index[0], inner.bit_and(index[0], -bit))
            return inner.apply(op.region, [inner.extract(source, [inner.add(place, step)]) for step in (0, bit)])[0]

        return b.generate(_flat_type(op.result.type), element)

    def _exchange(self, b: Scalars, op: tt.Broadcast) -> Value | None:
        """Both elements of each pair get what the pair reduces to."""
        reduction = op.src.op.operands[0].op if isinstance(op.src.op, _SAME_ORDER) else None
        if not isinstance(reduction, tt.Reduce) or not _joins_pairs(reduction):
            return None
        (cube,), axis = reduction.sources, reduction.axis
        kept = tuple(1 if dim == axis else size for dim, size in enumerate(cube.type.shape))
        if cube.type is not op.result.type or op.src.type.shape != kept or cube.block is not op.block:
            return None
        if not isinstance(only_op(reduction.region), _COMMUTATIVE):
            return None
        source, bit = self._stored(b, cube), row_major_strides(cube.type.shape)[axis]

        def element(inner: Scalars, index: list[Value]) -> Value:
            places = index[0], inner.emit(arith.XOrI, index[0], inner.value(bit))
            return inner.apply(reduction.region, [inner.extract(source, [place]) for place in places])[0]

        return b.generate(source.type, element)

    def _stored(self, b: Scalars, cube: Value) -> Value:
        """From here on the tensor is read from a buffer: each element is needed twice."""
        cast, type = cube.op, _flat_type(cube.type)
        if isinstance(cast, tt.Bitcast | arith.Bitcast) and cast.src.block is cube.block and _is_cube(cast.src.type):
            twin = b.rebuild(cast, [self._stored(b, cast.src)], [type]).result
        else:
            buffer = b.alloc(type.element, type.size)
            b.write([buffer], [self.flat(b, cube)])
            twin = b.read(buffer, type)
        self.stored[cube] = twin
        return twin
