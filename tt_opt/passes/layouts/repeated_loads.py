"""`--shrink-repeated-loads`: load once what a tile would read from the same address several times in a row.

    k = arange(0, 64)                            k = arange(0, 8) * 8
    tl.load(p + k[:, None] // 8 * n + j)   =>    tl.load(p + k[:, None] // 8 * n + j), each row repeated 8 times

Such are weights packed eight to a word. The small load takes an eighth of the instructions, and of the shared memory if
it is pipelined. It is legal where axis analysis finds pointer, mask and `other` all constant along each run, and the
load is not volatile.
"""

from collections.abc import Sequence

from tt_opt.analysis.hints import has_hints
from tt_opt.analysis.integers.affine import QUOTIENTS
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import Type
from tt_opt.layout.gf2 import log2
from tt_opt.passes.layouts.accesses import repeated_runs
from tt_opt.passes.layouts.plain_ops import repeat_elements
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.targets.options import Options


@register_pass("shrink-repeated-loads", target="gpu")
def run(module: Module, options: Options) -> None:
    """Load once what a tile would read from one address several times in a row, such as packed weights."""
    ops = module.walk()
    loads = [op for op in ops if isinstance(op, tt.Load) and op.ptr.type.is_tensor and not op.is_volatile]
    divides = any(isinstance(op, QUOTIENTS) and op.result.type.is_tensor for op in ops)
    loads = [op for op in loads if not op.ptr.type.encoding and (divides or isinstance(op.ptr.op, tt.Broadcast))]
    # The back end does as much for a plain vector, without a second copy of its index arithmetic.
    loads = [load for load in loads if load.ptr.type.rank > 1 or load.enclosing(scf.For)]
    if not loads:
        return
    axes = AxisAnalysis(module)
    runs = {load: repeated_runs(load, axes) for load in loads}
    shrunk = [_shrink(load, run, axes) for load, run in runs.items() if max(run) > 1]
    if any(shrunk):
        erase_dead_values(module)


def _shrink(load: tt.Load, runs: Sequence[int], axes: AxisAnalysis) -> bool:
    dim = runs.index(max(runs))
    sampler = _Sampler(runs[dim], axes)
    if has_hints(load) or not all(sampler.can_sample(value, dim) for value in load.operands):
        return False
    b = Builder.before(load)
    operands = [sampler.sample(value, dim) for value in load.operands]
    small = b.rebuild(load, operands, [sampler.type_of(load.result, dim)])
    load.remark(f"runs of {runs[dim]} elements along dimension {dim} have one address, which is loaded once")
    load.replace_with(repeat_elements(b, small.result, dim, runs[dim]))
    return True


class _Sampler:
    """Recomputes index arithmetic for every `stride`-th position along one dimension."""

    def __init__(self, stride: int, axes: AxisAnalysis) -> None:
        self.stride, self.axes = stride, axes
        self.checked: set[tuple[Value, int]] = set()
        self.made: dict[tuple[Value, int], Value] = {}

    def type_of(self, value: Value, dim: int) -> Type:
        shape = value.type.shape
        return value.type.with_shape((*shape[:dim], shape[dim] // self.stride, *shape[dim + 1 :]))

    def can_sample(self, value: Value, dim: int) -> bool:
        if not _varies(value, dim) or (value, dim) in self.checked:
            return True
        self.checked.add((value, dim))
        op, loop = value.op, value.block.parent_op
        if op is None:
            if not isinstance(loop, scf.For):
                return False
            return all(self.can_sample(values[value.index - 1], dim) for values in (loop.inits, loop.yielded))
        if isinstance(op, arith.Constant):
            return arith.constant_value(value) is not None
        is_index_op = isinstance(op, tt.MakeRange | tt.Splat | tt.Broadcast | tt.ExpandDims)
        if has_hints(op) or not (is_index_op or (op.traits & ELEMENTWISE and op.traits & PURE)):
            return False
        return all(self.can_sample(operand, _operand_dim(op, dim)) for operand in op.operands)

    def sample(self, value: Value, dim: int) -> Value:
        if not _varies(value, dim):
            return value
        if (value, dim) in self.made:
            return self.made[value, dim]
        op, loop, type = value.op, value.block.parent_op, self.type_of(value, dim)
        if op is None:
            assert isinstance(loop, scf.For)
            made = self.made[value, dim] = loop.add_carried(self.sample(loop.inits[value.index - 1], dim))
            loop.set_yielded(made.index - 1, self.sample(loop.yielded[value.index - 1], dim))
        elif isinstance(op, tt.MakeRange):
            b = Builder.before(op)
            steps = b(arith.MulI, b(tt.MakeRange, start=0, end=type.size), arith.constant(b, self.stride, type))
            made = b(arith.AddI, steps, arith.constant(b, op.start, type)) if op.start else steps
        elif self._counts_samples(op, dim):
            made = self._quotient(op.operands[0], dim, Builder.before(op))
        else:
            operands = [self.sample(operand, _operand_dim(op, dim)) for operand in op.operands]
            made = self.made.get((value, dim)) or Builder.before(op).rebuild(op, operands, [type]).result
        self.made[value, dim] = made
        return made

    def _counts_samples(self, op: Op, dim: int) -> bool:
        """Whether it divides a run by the stride. The samples then count up too, and the analyses should see that."""
        divisor = arith.constant_value(op.rhs) if isinstance(op, QUOTIENTS) else None
        if divisor != (log2(self.stride) if isinstance(op, arith.ShRSI | arith.ShRUI) else self.stride):
            return False
        return self.axes[op.operands[0]].bounds.low >= 0 and self._is_run(op.operands[0], dim)

    def _is_run(self, value: Value, dim: int) -> bool:
        """Whether it is a range plus multiples of the stride, none of them negative. Such a sum wraps below zero."""
        op, facts = value.op, self.axes[value]
        if facts.bounds.low < 0:
            return False
        if not _varies(value, dim) or isinstance(op, tt.Splat | arith.Constant):
            return facts.element_divisibility >= self.stride
        if isinstance(op, tt.MakeRange):
            return op.start % self.stride == 0
        is_linear = isinstance(op, tt.ExpandDims | tt.Broadcast | arith.AddI | arith.ExtSI)
        return op is not None and is_linear and all(self._is_run(term, _operand_dim(op, dim)) for term in op.operands)

    def _quotient(self, value: Value, dim: int, b: Builder) -> Value:
        """The samples of such a run, over the stride."""
        op = value.op
        if op is None or not _varies(value, dim):
            return b(arith.DivSI, value, arith.constant(b, self.stride, value.type))
        type = self.type_of(value, dim)
        if isinstance(op, tt.MakeRange):
            return b(tt.MakeRange, start=op.start // self.stride, end=op.end // self.stride)
        if isinstance(op, arith.Constant):
            return arith.constant(b, arith.constant_value(value) // self.stride, type)
        return b.rebuild(op, [self._quotient(term, _operand_dim(op, dim), b) for term in op.operands], [type]).result


def _varies(value: Value, dim: int) -> bool:
    return value.type.is_tensor and value.type.shape[dim] > 1


def _operand_dim(op: Op, dim: int) -> int:
    return dim - (dim > op.axis) if isinstance(op, tt.ExpandDims) else dim
