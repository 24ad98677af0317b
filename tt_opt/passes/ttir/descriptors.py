"""Rewriting tensor descriptors into tensors of pointers with masks, for targets without TMA.

    %d = tt.make_tensor_descriptor %base, [%n], [%s]            %i = %at + arange(64)
    tt.descriptor_load %d[%at]                           =>     tt.load %base + %i * %s, 0 <= %i < %n, padding

The mask does what TMA does at the tensor's bounds: a load gets the padding there, and a store is dropped. Where a
descriptor passes through a loop, a branch or a call, its numbers pass in its place.
"""

from collections.abc import Callable, Sequence
from functools import partial

from tt_opt.dialects import arith, tt
from tt_opt.dialects.arith import constant
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, PointerType, i1, i64
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.ttir.descriptor_parts import Parts, describe_in_kernel, host_descriptors, part_types
from tt_opt.passes.ttir.unbundle import unbundle
from tt_opt.passes.ttir.windows import counted_from, padding, window
from tt_opt.targets.options import Options
from tt_opt.targets.triton import triton_of

_ACCESSES = (tt.DescriptorLoad, tt.DescriptorStore, tt.DescriptorReduce, tt.DescriptorGather, tt.DescriptorScatter)


@register_pass("rewrite-tensor-descriptor", aliases=("triton-rewrite-tensor-descriptor-to-pointer",))
def run(module: Module, options: Options) -> None:
    """Turn tensor descriptors into tensors of pointers with masks, for targets without TMA."""
    paddings: dict[Op, Value] = {}
    for function in module.definitions:
        for parameter in host_descriptors(function):
            made = describe_in_kernel(function, parameter)
            if options.for_triton:
                paddings[made] = _add_tritons_parameters(function, made, triton_of(options).descriptor_flags)
    if unbundle(module, part_types, partial(_lower, paddings)):
        canonicalize(module)


def _add_tritons_parameters(kernel: tt.Func, made: tt.MakeTensorDescriptor, flags: int) -> Value:
    """After the base, Triton's launcher passes the shape and the strides once more, and flags. Gives the padding's."""
    place, types = made.base.index + 1, [*[i64] * (2 * made.result.type.rank), *[i1] * flags]
    added = [Value(type, kernel.body, 0) for type in types]
    kernel.params[place:place] = added
    for index, parameter in enumerate(kernel.params):
        parameter.index = index
    kernel.arg_attrs = (*kernel.arg_attrs[:place], *({} for _ in added), *kernel.arg_attrs[place:])
    kernel.function_type = kernel.function_type.replace(inputs=tuple(value.type for value in kernel.params))
    return added[-flags]


def _lower(paddings: dict[Op, Value], b: Builder, op: Op, parts_of: Callable[[Value], list[Value]]) -> Sequence[Value]:
    if isinstance(op, tt.MakeTensorDescriptor):
        return [*op.operands, paddings.get(op) or constant(b, op.padding == "nan", i1)]
    if not isinstance(op, _ACCESSES):
        raise op.error(f"{op.name} needs TMA, which this target lacks")
    return access_by_pointers(b, op, Parts.of(parts_of(op.desc)))


def access_by_pointers(b: Builder, op: Op, parts: Parts) -> Sequence[Value]:
    """What replaces the results of a load, store, reduction, gather or scatter."""
    if isinstance(op, tt.DescriptorLoad | tt.DescriptorStore | tt.DescriptorReduce):
        type = (op.result if isinstance(op, tt.DescriptorLoad) else op.src).type
        dropped = len(op.indices) - type.rank
        indices = op.indices[:dropped] + [counted_from(b, *pair) for pair in zip(op.indices[dropped:], type.shape)]
    else:
        assert isinstance(op, tt.DescriptorGather | tt.DescriptorScatter)
        type = (op.result if isinstance(op, tt.DescriptorGather) else op.src).type
        indices = [op.x_offsets, counted_from(b, op.y_offset, type.shape[1])]
    if type.encoding:
        raise op.error("this target has no TMA, and descriptors can become pointers only before layouts are chosen")
    pointers, mask = window(b, parts.base, parts.shape, parts.strides, indices, range(len(indices)))
    if isinstance(op, tt.DescriptorReduce) and op.kind in ("min", "max") and type.element.is_float:
        _float_extreme(b, op, pointers, mask)
        return []
    if isinstance(op, tt.DescriptorReduce):
        b(tt.AtomicRMW, pointers, op.src, mask, kind=_atomic_kind(op), sem="release", scope="gpu")
        return []
    if isinstance(op, tt.DescriptorStore | tt.DescriptorScatter):
        return b.create(tt.Store, pointers, op.src, mask).results
    outside = b(arith.Select, parts.pads_with_nan, padding(b, type, True), padding(b, type, False))
    load = b.create(tt.Load, pointers, mask, outside)
    load.attrs = dict(op.attrs)
    return load.results


def _float_extreme(b: Builder, op: tt.DescriptorReduce, pointers: Value, mask: Value | None) -> None:
    """The bits of floats are in order as signed integers if they are positive, and else in reverse as unsigned ones."""
    integer = IntType(op.src.type.element.bits)
    bits = b(tt.Bitcast, op.src, type=op.src.type.with_element(integer))
    pointers = b(tt.Bitcast, pointers, type=pointers.type.with_element(PointerType(integer)))
    counts = b(arith.CmpF, op.src, op.src, predicate="ord")  # TMA passes over a NaN.
    counts = b(arith.AndI, counts, mask) if mask else counts
    for predicate, kind in (("sge", op.kind), ("slt", "umin" if op.kind == "max" else "umax")):
        has_sign = b(arith.CmpI, bits, constant(b, 0, bits.type), predicate=predicate)
        b(tt.AtomicRMW, pointers, bits, b(arith.AndI, counts, has_sign), kind=kind, sem="release", scope="gpu")


def _atomic_kind(op: tt.DescriptorReduce) -> str:
    element = op.desc.type.element
    if isinstance(element, IntType) and op.kind not in ("inc", "dec"):
        return f"u{op.kind}" if op.kind in ("min", "max") and element.signedness == "u" else op.kind
    if op.kind == "add":
        return "fadd"
    raise op.error(f"a descriptor's '{op.kind}' of {element} needs TMA, which this target lacks")
