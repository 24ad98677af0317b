"""Merging neighbouring ops into one that does the work of both."""

from tt_opt.analysis.hints import has_hints
from tt_opt.dialects import arith, tt
from tt_opt.dialects.arith import constant, constant_value
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import Outcome, Rewriter, pattern, rewrite
from tt_opt.ir.types import IntType, f32, f64, i64
from tt_opt.targets.options import Options

_SMALLEST_DOT = 16


def run(module: Module, options: Options) -> None:
    rewrite(module, PATTERNS)


def _only_for(value: Value, user: Op) -> bool:
    """Whether merging the value's op into `user` neither repeats its work nor moves it into a loop."""
    return len(value.uses()) == 1 and value.block is user.parent


@pattern(arith.AddF, arith.AddI)
def accumulate_in_dot(op: arith.Binary, rw: Rewriter) -> Outcome:
    """dot(a, b, 0) + c is dot(a, b, c), unless the dot may add imprecisely."""
    for product, addend in (op.operands, op.operands[::-1]):
        dot = product.op
        if not isinstance(dot, tt.Dot | tt.DotScaled) or constant_value(dot.c) != 0 or not _only_for(product, op):
            continue
        if not (isinstance(dot, tt.Dot) and dot.max_num_imprecise_acc):
            merged = rw.clone(dot)
            merged.c = addend
            return merged.result
    return None


@pattern(tt.AddPtr)
def merge_offsets(op: tt.AddPtr, rw: Rewriter) -> Outcome:
    """Two steps are one only if their sum cannot wrap: two of 1.5e9 elements do not fit an i32."""
    inner = op.ptr.defined_by(tt.AddPtr)
    if not inner or has_hints(inner) or inner.offset.type is not op.offset.type:
        return None
    first, second, type = constant_value(inner.offset), constant_value(op.offset), op.offset.type
    assert isinstance(type.element, IntType)
    if None not in (first, second) and type.element.bits > 1 and type.element.wrap(first + second) == first + second:
        op.set_operands([inner.ptr, constant(rw, first + second, type)])
    elif type is i64 and _only_for(op.ptr, op):
        op.set_operands([inner.ptr, rw(arith.AddI, inner.offset, op.offset)])
    else:
        return None
    return True


@pattern(arith.Select)
def select_in_load(op: arith.Select, rw: Rewriter) -> Outcome:
    """select(m, load(p, m), x) is load(p, m, x). The load stays where it is, so x must exist there."""
    load = op.true_value.defined_by(tt.Load)
    if not load or not load.mask or not _only_for(load.result, op) or has_hints(load):
        return None
    if op.condition is not load.mask and not (isinstance(load.mask.op, tt.Splat) and load.mask.op.src is op.condition):
        return None
    source = op.false_value.op
    if source and source.parent is load.parent and not source.is_before(load):
        return None
    load.other = op.false_value
    return load.result


@pattern(tt.Reduce)
def multiply_matrices(op: tt.Reduce, rw: Rewriter) -> Outcome:
    """sum(a[:, :, None] * b[None, :, :], axis=1) is a dot, at full precision."""
    product, type = op.sources[0].defined_by(arith.MulF), op.result.type
    if not product or op.axis != 1 or type.rank != 2 or type.encoding or type.element not in (f32, f64):
        return None
    if not _is_sum(op) or min(product.result.type.shape) < _SMALLEST_DOT:
        return None
    for left, right in (product.operands, product.operands[::-1]):
        a, b = _repeated_along(left, 2), _repeated_along(right, 0)
        if a and b:
            op.remark("this sum of products became a dot")
            return rw(tt.Dot, a, b, constant(rw, 0, type), input_precision="ieee")
    return None


def _is_sum(op: tt.Reduce) -> bool:
    add, end = op.combiner.first, op.combiner.terminator
    return isinstance(add, arith.AddF) and end.operands == [add.result] and {*add.operands} == {*op.combiner.args}


def _repeated_along(value: Value, axis: int) -> Value | None:
    expand = value.op.src.defined_by(tt.ExpandDims) if isinstance(value.op, tt.Broadcast) else None
    shape = value.type.shape[:axis] + value.type.shape[axis + 1 :]
    return expand.src if expand and expand.axis == axis and expand.src.type.shape == shape else None


@pattern(tt.Reshape)
def load_without_unit_dimensions(op: tt.Reshape, rw: Rewriter) -> Outcome:
    """A descriptor load can itself drop leading dimensions of size 1."""
    load, type = op.src.defined_by(tt.DescriptorLoad), op.result.type
    if not load or len(op.src.uses()) > 1 or type.encoding or op.src.type.shape[-type.rank :] != type.shape:
        return None
    load.result.type = type
    return load.result


PATTERNS = [accumulate_in_dot, merge_offsets, select_in_load, multiply_matrices, load_without_unit_dimensions]
