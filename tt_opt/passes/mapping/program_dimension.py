"""Running several programs as one, by giving each value that differs between them a leading dimension.

    %id = tt.get_program_id x : i32                 %id = (first + 0, first + 1, …) : tensor<4xi32>
    %x = tt.load %p : tensor<128x…>           =>    %x = tt.load %p, %exists : tensor<4x128x…>
    %s = tt.reduce %x, axis 0 : f32                 %s = tt.reduce %x, axis 1 : tensor<4xf32>

No op mixes the new dimension with another, so each program computes what it did alone.
"""

from collections.abc import Iterator

from tt_opt.analysis.hints import HINTS, read_hint
from tt_opt.dialects import arith, llvm, scf, tt
from tt_opt.ir import markers
from tt_opt.ir.attributes import Dense
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import Shape, i32

_Masked = tt.Load | tt.Store | tt.AtomicRMW
_WithAxis = tt.Combining | tt.ExpandDims | tt.Gather
_Liftable = _Masked | _WithAxis | tt.Rearrangement | tt.Join | tt.Split | tt.Assert | llvm.Assume | scf.Yield


def differing_values(kernel: tt.Func) -> dict[Value, None]:
    """The values that may differ between neighbours along x, as an ordered set."""
    sources = [op.result for op in kernel.find(tt.GetProgramId) if op.axis == "x"]
    sources += [result for op in kernel.find(tt.Atomic) for result in op.results]
    return dict.fromkeys(reachable(sources, _reached_from))


def _reached_from(value: Value) -> Iterator[Value]:
    for user, index in value.uses():
        owner = user.parent_op if isinstance(user, scf.Yield) else user
        if isinstance(owner, scf.For):
            carried = index if isinstance(user, scf.Yield) else index - 3
            yield from (owner.carried[carried], owner.results[carried]) if carried >= 0 else ()
        elif isinstance(user, scf.Yield):
            yield from owner.results[index : index + 1] if owner else ()
        else:
            yield from user.results


def obstacle(kernel: tt.Func, differing: dict[Value, None]) -> tuple[Op, str] | None:
    """An op that keeps the programs from running as one, and why."""
    for op in kernel.walk()[1:]:
        differs = any(operand in differing for operand in op.operands)
        if op.observes_other_programs() or isinstance(op, scf.While):
            return op, "it may wait for another program"
        if op.observes_hardware() or isinstance(op, tt.Print | tt.Call):
            return op, f"{op.name} could notice"
        if isinstance(op, scf.For | scf.If):
            deciding = op.operands[:3] if isinstance(op, scf.For) else op.operands
            if any(value in differing for value in deciding):
                return op, "its programs take different paths"
        elif op.successors or (isinstance(op, tt.Atomic) and not isinstance(op, tt.AtomicRMW)):
            return op, f"{op.name} cannot be masked"
        elif differs and not can_lift(op):
            return op, f"{op.name} has no form for several programs"
    return None


def can_lift(op: Op) -> bool:
    if op.enclosing(tt.Combining) or op.enclosing(tt.MapElementwise):  # Their regions compute on scalars.
        return False
    if isinstance(op, tt.ElementwiseInlineAsm) and op.packed_element > 1:  # A pack could hold two programs.
        return False
    return isinstance(op, _Liftable) or bool(op.traits & ELEMENTWISE)


def add_program_dimension(kernel: tt.Func, differing: dict[Value, None], count: int) -> None:
    """Afterwards `tt.get_program_id x` numbers the groups of `count` programs."""
    kernel.attrs[markers.PROGRAMS_PER_CTA] = count
    ops = kernel.walk()[1:]
    b = Builder.at_start(kernel.body)
    first = b(arith.MulI, b(tt.GetProgramId, axis="x"), arith.constant(b, count))
    row = i32.with_shape((count,))
    ids = b(arith.AddI, b(tt.Splat, first, type=row), b(tt.MakeRange, start=0, end=count))
    exists = b(arith.CmpI, ids, b(tt.Splat, b(tt.GetNumPrograms, axis="x"), type=row), predicate="slt")
    for value in differing:
        value.type = value.type.with_shape((count, *value.type.shape))
    lifter = Lifter(differing | {ids: None}, count, exists)
    for op in ops:
        if isinstance(op, tt.GetProgramId) and op.axis == "x":
            op.replace_with(ids)
        else:
            lifter.lift(op)


class Lifter:
    """Adapts each op to operands and results that already have the new dimension."""

    def __init__(self, differing: dict[Value, None], count: int, exists: Value | None = None) -> None:
        self.differing, self.count, self.exists = differing, count, exists

    def lift(self, op: Op) -> None:
        b = Builder.before(op)
        if isinstance(op, scf.For | scf.Yield):
            self._lift_carried(b, op)
        elif not (isinstance(op, tt.Atomic) or any(operand in self.differing for operand in op.operands)):
            return  # All the programs would compute, load or store the same.
        elif isinstance(op, llvm.Assume):
            op.erase()
        elif isinstance(op, tt.Splat):
            self._replace(op, _spread(b, op.src, op.result.type.shape))
        elif isinstance(op, tt.Unsplat):
            self._replace(op, b(tt.Reshape, op.src, type=op.result.type))
        else:
            op.set_operands([self.lifted(b, operand) for operand in op.operands])
            self._adapt(b, op)
            _lift_hints(op)

    def _lift_carried(self, b: Builder, op: scf.For | scf.Yield) -> None:
        owner = op if isinstance(op, scf.For) else op.parent_op
        assert owner is not None
        for index, result in enumerate(owner.results, len(op.operands) - len(owner.results)):
            if result in self.differing:
                op.set_operand(index, self.lifted(b, op.operands[index]))

    def _replace(self, op: Op, value: Value) -> None:
        self.differing[value] = None
        op.replace_with(value)

    def lifted(self, b: Builder, value: Value) -> Value:
        if value in self.differing:
            return value
        type = value.type.with_shape((self.count, *value.type.shape))
        if (constant := value.defined_by(arith.Constant)) and not isinstance(constant.value, tuple):
            return b(arith.Constant, value=constant.value, type=type)
        splat = value.defined_by(tt.Splat)
        if splat or not value.type.is_tensor:
            return b(tt.Splat, splat.src if splat else value, type=type)
        return b(tt.Broadcast, b(tt.ExpandDims, value, axis=0), type=type)

    def _adapt(self, b: Builder, op: Op) -> None:
        if isinstance(op, _WithAxis):
            op.axis += 1
        elif isinstance(op, tt.Trans):
            op.order = (0, *(dim + 1 for dim in op.order))
        elif isinstance(op, tt.Reshape):
            for name in ("allow_reorder", "efficient_layout"):  # Another order could mix the programs.
                op.attrs.pop(name, None)
        elif isinstance(op, arith.Select):
            op.condition = _spread(b, op.condition, op.result.type.shape)
        elif self.exists and not op.traits & PURE:
            self._mask_missing_programs(b, op, self.exists)

    def _mask_missing_programs(self, b: Builder, op: Op, exists: Value) -> None:
        """The last CTA may have fewer programs than the others."""
        if isinstance(op, _Masked):
            exists = _spread(b, exists, op.ptr.type.shape)
            op.mask = b(arith.AndI, op.mask, exists) if op.mask else exists
        elif isinstance(op, tt.Assert):
            is_missing = b(arith.XOrI, exists, arith.constant(b, 1, exists.type))
            op.condition = b(arith.OrI, op.condition, _spread(b, is_missing, op.condition.type.shape))


def _spread(b: Builder, value: Value, shape: Shape) -> Value:
    """Repeat one scalar for each program over that program's part of a tensor."""
    while value.type.rank < len(shape):
        value = b(tt.ExpandDims, value, axis=value.type.rank)
    return value if value.type.shape == shape else b(tt.Broadcast, value, type=value.type.with_shape(shape))


def _lift_hints(op: Op) -> None:
    for name in [name for name in HINTS if name in op.attrs and op.results]:
        rank = op.result.type.rank
        if rank > 1:
            numbers = (1, *read_hint(op.attrs, name, rank - 1))
            op.attrs[name] = Dense(numbers, i32.with_shape((rank,)))
        elif name != "tt.divisibility":
            del op.attrs[name]
