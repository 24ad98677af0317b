"""Making it true that different parameters are different memory, where TMA lets accesses pass each other.

    for tile:                                 guard: the tensors of x and y do not overlap, else the last resort
        acc = dot(x.load(…), …)        =>            runs, with pointers in place of its descriptors
        y.store(…, acc)

A producer warp loads tiles long before the stores of earlier ones are written. Where the launcher cannot know the
tensors, a barrier after the store keeps the order instead.
"""

from itertools import product

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.conditions import NotNegative
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable
from tt_opt.analysis.integers.polynomial import ONE, ZERO, Poly
from tt_opt.analysis.integers.ranges import Range
from tt_opt.analysis.launch_values import is_launch_invariant, versions_of
from tt_opt.analysis.origins import address_of
from tt_opt.dialects import gpu, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import GLOBAL, WRITE
from tt_opt.passes.guards.footprints import apart, bytes_reached
from tt_opt.passes.guards.guards import Prelude, guardable_kernels
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.pipelining.dependences import may_overwrite, may_precede, share_a_loop
from tt_opt.passes.ttir.descriptor_parts import PartFinder, host_descriptors
from tt_opt.passes.ttir.descriptors import access_by_pointers
from tt_opt.targets.options import Options


def guard_descriptors(module: Module, options: Options) -> None:
    kernels = guardable_kernels(module)
    for function in list(module.functions):
        if options.for_triton and host_descriptors(function):
            continue  # Triton's launcher passes tensor maps, which show no address. It takes them to be apart itself.
        pairs = _rivals(function)
        if pairs and function in kernels and not module.num_warps:  # In TTGIR it is too late for pointers.
            pairs = _guard_at_launch(module, function, pairs)
            if markers.LAST_RESORT in (last := versions_of(function)[-1]).attrs:
                _use_pointers(module, last)
        for writer in dict.fromkeys(writer for writer, _ in pairs):
            writer.remark("a barrier follows this store, since a later access may overlap it")
            Builder.after(writer).create(gpu.Barrier)


def _rivals(function: tt.Func) -> list[tuple[Op, Op]]:
    """The writes and later accesses, one of them by TMA, that a loop or a producer warp may reorder."""
    ops = function.walk()
    if not any(isinstance(op, tt.DescriptorAccess) for op in ops):
        return []
    has_dots = has_dot(function)
    # The asynchronous copies of given TTGIR stay where they are.
    accesses = [op for op in ops if address_of(op) and not op.is_asynchronous()]
    writers = [op for op in accesses if op.accessed(GLOBAL, WRITE)]
    readers = [op for op in accesses if op not in writers]
    pairs: list[tuple[Op, Op]] = []
    for writer, later in product(writers, [*readers, *writers]):
        starts_early = isinstance(later, tt.DescriptorAccess) and later in readers
        if not (starts_early or isinstance(writer, tt.DescriptorAccess)):
            continue
        may_be_produced = has_dots and isinstance(later, tt.DescriptorLoad) and may_precede(writer, later)
        if (may_be_produced or share_a_loop(writer, later)) and not may_overwrite(writer, later.operands[0]):
            pairs.append((writer, later))
    return pairs


def _guard_at_launch(module: Module, kernel: tt.Func, pairs: list[tuple[Op, Op]]) -> list[tuple[Op, Op]]:
    """Returns the pairs that are left."""
    finder = PartFinder(module)
    for op in [op for pair in pairs for op in pair if isinstance(op, tt.DescriptorAccess)]:
        if finder.can_find(op.operands[0]):
            finder.open_parameters(op.operands[0])
    for made in finder.from_parameters:  # The host had to get these right in any case.
        made.attrs[markers.ON_HOST] = UNIT
    prelude = Prelude(kernel)
    launch = LaunchBounds(prelude, AxisAnalysis(kernel))
    conditions: list[NotNegative] = []
    left = []
    for pair in pairs:
        bounds = launch.fresh()
        try:
            one, other = (_bytes_reached(op, bounds) for op in pair)
        except Unsuitable:
            left.append(pair)
        else:
            conditions += [*bounds.conditions, apart(one, other)]
    prelude.require(conditions, last_resort=True)
    erase_dead_ops(kernel)
    return left


def _bytes_reached(op: Op, bounds: LaunchBounds) -> Range[Poly]:
    if not isinstance(op, tt.DescriptorAccess):
        return bytes_reached(op, bounds)
    made = op.operands[0].defined_by(tt.MakeTensorDescriptor)
    pointer = bounds.access.affine(made.base) if made else None
    if not made or not pointer or not pointer.base or not is_launch_invariant(pointer.base):
        raise Unsuitable("its tensor is not known at launch")
    first, end = bounds.of(pointer.start)
    end += ONE
    for size, stride in zip(map(bounds.of_value, made.shape), map(bounds.of_value, made.strides)):
        bounds.require(stride.low, "it runs backwards")
        end += bounds.prelude.max(size.high - 1, ZERO) * stride.high
    bounds.require_no_overflow()
    address, size_bytes = bounds.prelude.address(pointer.base), made.result.type.element_bytes
    return Range(address + first * size_bytes, address + end * size_bytes)


def _use_pointers(module: Module, function: tt.Func) -> None:
    finder = PartFinder(module)
    for op in function.walk():
        if isinstance(op, tt.DescriptorAccess) and finder.can_find(op.operands[0]):
            parts = finder.find(op)
            op.replace_with(*access_by_pointers(Builder.before(op), op, parts))
    erase_dead_ops(function)
