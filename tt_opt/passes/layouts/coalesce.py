"""`--coalesce`: give each global access the layout in which a warp touches the fewest, widest pieces of memory.

    %x = tt.load %p : #one_per_thread     =>     %q = ttg.convert_layout %p : #four_per_thread
                                                 %y = tt.load %q
                                                 %x = ttg.convert_layout %y : #one_per_thread

A layout decides which thread accesses an element, never which elements are accessed, so a poor choice is only slow.
The exception is a buffer that the kernel both loads and stores. Nothing orders the accesses of different threads, so
those that run the same way get one layout. `--remove-layout-conversions` deletes most of the conversions.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.origins import passed_to
from tt_opt.analysis.shared_access import VECTOR_BYTES, WORD_BYTES
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Blocked
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Type, pointee
from tt_opt.passes.layouts.accesses import Access, Pattern, pattern_of, tensor_accesses, updated_in_place
from tt_opt.passes.layouts.blocked import blocked_layout, row_major, threads_of, vector_layout
from tt_opt.passes.layouts.conversions import convert, relayout, retype
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("coalesce", target="gpu", aliases=("tritongpu-coalesce",))
def run(module: Module, options: Options) -> None:
    """Lay out global accesses as wide vectors, with neighbouring lanes on neighbouring addresses."""
    ops = module.walk()
    accesses = tensor_accesses(ops)
    axes = AxisAnalysis(module)
    patterns = {op: pattern_of(op, axes) for op in accesses}
    runs = {op: pattern.vector for op, pattern in patterns.items()}
    for function in module.functions:  # A kernel's fallback knows less, and must not hold it back.
        in_place = updated_in_place(tensor_accesses(function.walk()))
        for op in in_place:
            alike = [other for other in in_place if other.ptr.type.shape == op.ptr.type.shape]
            runs[op] = min(patterns[other].vector for other in alike if patterns[other].order == patterns[op].order)
    for op, pattern in patterns.items():
        layout = vector_layout(op.ptr.type.shape, runs[op], pattern.order, threads_of(op.ptr.type))
        if _is_small_operand(op, pattern, layout):
            layout = _in_words(op.ptr.type, pattern)
        op.remark(_describe(op, pattern, layout, axes))
        relayout(op, layout)
    for other in ops:
        if other.traits & PURE:
            continue
        _coalesce_descriptor_access(other)
        if isinstance(other, Access) and not (other.ptr.type.is_tensor or pointee(other.ptr.type).is_tensor):
            other.remark(_describe_scalar(other))


def _is_small_operand(op: Access, pattern: Pattern, layout: Blocked) -> bool:
    """Such as a row of scales. Left to a thread each, its elements would be too narrow for an asynchronous copy."""
    loop, run = op.parent_op, layout.size_per_thread[pattern.order[0]]
    is_narrow = run * pattern.element_bytes < WORD_BYTES <= pattern.vector * pattern.element_bytes
    return (
        is_narrow
        and isinstance(op, tt.Load)
        and isinstance(loop, scf.For)
        and loop.only_reads
        and bool(loop.find(tt.Dot))
    )


def _in_words(type: Type, pattern: Pattern) -> Blocked:
    runs = [WORD_BYTES // pattern.element_bytes if dim == pattern.order[0] else 1 for dim in range(type.rank)]
    return blocked_layout(type.shape, runs, pattern.order, threads_of(type))


def _describe_scalar(op: Access) -> str:
    if isinstance(op, tt.Load):
        return "a scalar: every thread loads it from the same address"
    return f"a scalar: one thread {'stores it' if isinstance(op, tt.Store) else 'does the atomic'} for the program"


def _describe(op: Access, pattern: Pattern, layout: Blocked, axes: AxisAnalysis) -> str:
    dim = pattern.order[0]
    width = layout.size_per_thread[dim] * pattern.element_bytes
    done = f"each thread moves {width} bytes at a time along dimension {dim}"
    if width == VECTOR_BYTES or isinstance(op, tt.Atomic) or layout.size_per_thread[dim] < pattern.vector:
        return done
    if not pattern.is_contiguous:
        return f"not vectorised: the addresses are not known to be contiguous; {done}"
    if axes.vector_width(op.ptr, dim) > pattern.vector:
        advice = _blame(op.mask, axes) or "a bound that is known to be a multiple of 16 would allow more"
        return f"{done}, because the mask may change there; {advice}"
    if axes[op.ptr].contiguity[dim] > pattern.vector:
        return f"{done}, because no better alignment is known; {_blame(op.ptr, axes) or 'see tl.multiple_of'}"
    return done


def _blame(value: Value | None, axes: AxisAnalysis) -> str | None:
    """Name the kernel's parameters that `value` comes from by a way on which nothing is a multiple of 16."""

    def is_suspect(value: Value) -> bool:
        return value.type.element.bits <= 1 or min(axes[value].divisibility) < VECTOR_BYTES

    suspects = reachable(filter(is_suspect, [value] if value else []), lambda at: filter(is_suspect, _sources(at)))
    parameters = [at for at in suspects if at.op is None and isinstance(at.block.parent_op, tt.Func)]
    names = [f"`{at.loc.variable or at.name or f'arg{at.index}'}`" for at in parameters]
    verb = "is not known to be a multiple" if len(names) == 1 else "are not known to be multiples"
    return f"{', '.join(sorted(names))} {verb} of 16" if names else None


def _sources(value: Value) -> list[Value]:
    owner = value.op or value.block.parent_op
    if isinstance(owner, scf.For):
        return passed_to(value) or [owner.lower, owner.step]
    return value.op.operands if value.op and value.op.traits & PURE else []


def _coalesce_descriptor_access(op: Op) -> None:
    """These go through shared memory, in rows."""
    if isinstance(op, tt.DescriptorLoad | tt.DescriptorGather):
        op.remark("this tile arrives through its descriptor, by way of shared memory")
        retype(op.result, _rows(op.result.type))
    elif isinstance(op, tt.DescriptorStore | tt.DescriptorReduce | tt.DescriptorScatter):
        op.remark("this tile leaves through its descriptor, by way of shared memory")
        op.src = convert(Builder.before(op), op.src, _rows(op.src.type))


def _rows(type: Type) -> Blocked:
    return vector_layout(type.shape, VECTOR_BYTES // type.element_bytes, row_major(type.rank), threads_of(type))
