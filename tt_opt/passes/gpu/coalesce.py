"""`--coalesce`: give each global access the layout in which a warp touches the fewest, widest pieces of memory."""

from tt_opt.analysis.axis import AxisAnalysis
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Blocked
from tt_opt.ir import Builder, Op
from tt_opt.ir.types import Type
from tt_opt.passes.gpu.accesses import VECTOR_BYTES, Access, Pattern, pattern_of, tensor_accesses, updated_in_place
from tt_opt.passes.gpu.blocked import row_major, threads_of, vector_layout
from tt_opt.passes.gpu.conversions import convert, relayout, retype
from tt_opt.targets.options import Options


def run(module: Module, options: Options) -> None:
    ops = module.walk()
    accesses = tensor_accesses(ops)
    axes = AxisAnalysis(module)
    patterns = {op: pattern_of(op, axes) for op in accesses}
    runs = {op: pattern.vector for op, pattern in patterns.items()}
    in_place = updated_in_place(accesses)
    for op in in_place:
        alike = [other for other in in_place if other.ptr.type.shape == op.ptr.type.shape]
        runs[op] = min(patterns[other].vector for other in alike if patterns[other].order == patterns[op].order)
    for op, pattern in patterns.items():
        layout = vector_layout(op.ptr.type.shape, runs[op], pattern.order, threads_of(op.ptr.type))
        op.remark(_describe(op, pattern, layout, axes))
        relayout(op, layout)
    for other in ops:
        _coalesce_descriptor_access(other)


def _describe(op: Access, pattern: Pattern, layout: Blocked, axes: AxisAnalysis) -> str:
    dim = pattern.order[0]
    width = layout.size_per_thread[dim] * pattern.element_bytes
    done = f"each thread moves {width} bytes at a time along dimension {dim}"
    if width == VECTOR_BYTES or isinstance(op, tt.Atomic) or layout.size_per_thread[dim] < pattern.vector:
        return done
    if not pattern.is_contiguous:
        return f"not vectorised: the addresses are not known to be contiguous; {done}"
    if axes.vector_width(op.ptr, dim) > pattern.vector:
        return (
            f"{done}, because the mask may change there; a bound that is known to be a multiple of 16 would allow more"
        )
    if axes[op.ptr].contiguity[dim] > pattern.vector:
        return f"{done}, because no better alignment is known; see tl.multiple_of"
    return done


def _coalesce_descriptor_access(op: Op) -> None:
    """These go through shared memory, in rows."""
    if isinstance(op, tt.DescriptorLoad | tt.DescriptorGather):
        retype(op.result, _rows(op.result.type))
    elif isinstance(op, tt.DescriptorStore | tt.DescriptorReduce | tt.DescriptorScatter):
        op.src = convert(Builder.before(op), op.src, _rows(op.src.type))


def _rows(type: Type) -> Blocked:
    return vector_layout(type.shape, VECTOR_BYTES // type.element_bytes, row_major(type.rank), threads_of(type))
