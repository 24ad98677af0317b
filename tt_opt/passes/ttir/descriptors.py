"""Rewriting tensor descriptors into tensors of pointers with masks, for targets without TMA."""

from collections.abc import Sequence

from tt_opt.dialects import arith, tt
from tt_opt.dialects.arith import constant
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import IntType, PointerType, TensorDescType, Type, i1, i32, i64
from tt_opt.passes.common.canonicalize import canonicalize
from tt_opt.passes.ttir.unbundle import Parts, unbundle
from tt_opt.passes.ttir.windows import counted_from, padding, window
from tt_opt.targets.options import Options

_ALIGNMENT_BYTES = 16  # Of a host descriptor's base and of all its strides but the last, which is 1.


def run(module: Module, options: Options) -> None:
    for function in module.functions:
        if function.is_public and function.region.blocks:
            for parameter in function.params:
                if isinstance(parameter.type, TensorDescType):
                    _describe_on_device(function, parameter)
    if unbundle(module, _part_types, _lower):
        canonicalize(module)


def _part_types(type: Type) -> Sequence[Type]:
    """The base, extents, strides, and whether the padding is NaN."""
    if not isinstance(type, TensorDescType):
        return ()
    element = IntType(type.element.bits) if type.element.is_int else type.element
    return [PointerType(element), *[i32] * type.rank, *[i64] * type.rank, i1]


def _describe_on_device(kernel: tt.Func, parameter: Value) -> None:
    """The parameter becomes the base pointer. Its extents and strides are the parameters that follow it."""
    type, first = parameter.type, parameter.index + 1
    base_type, *number_types, _ = _part_types(type)
    numbers = kernel.params[first : first + 2 * type.rank]
    if [number.type for number in numbers] != number_types:
        raise kernel.error(
            f"parameter {parameter.index} is a tensor descriptor, which this target can use only if {type.rank} i32"
            f" extents and {type.rank} i64 strides follow it, as they do since Triton 3.4"
        )
    extents, strides = numbers[: type.rank], numbers[type.rank : -1]
    attrs = [kernel.param_attrs(index) for index in range(len(kernel.params))]
    attrs[parameter.index] = {"tt.divisibility": _ALIGNMENT_BYTES}
    for stride in strides:
        attrs[stride.index] = {"tt.divisibility": _ALIGNMENT_BYTES // type.element_bytes} | attrs[stride.index]
    kernel.arg_attrs = tuple(attrs)
    users = list(parameter.users)
    parameter.type = base_type
    kernel.function_type = kernel.function_type.replace(inputs=tuple(value.type for value in kernel.params))
    b = Builder.at_start(kernel.body)
    made = b(tt.MakeTensorDescriptor, parameter, extents, [*strides, constant(b, 1, i64)], type=type)
    parameter.replace_uses(made, users)


def _lower(b: Builder, op: Op, parts_of: Parts) -> Sequence[Value]:
    if isinstance(op, tt.MakeTensorDescriptor):
        return [*op.operands, constant(b, op.padding == "nan", i1)]
    if isinstance(op, tt.DescriptorLoad | tt.DescriptorStore | tt.DescriptorReduce):
        type = (op.result if isinstance(op, tt.DescriptorLoad) else op.src).type
        dropped = len(op.indices) - type.rank
        indices = op.indices[:dropped] + [counted_from(b, *pair) for pair in zip(op.indices[dropped:], type.shape)]
    elif isinstance(op, tt.DescriptorGather | tt.DescriptorScatter):
        type = (op.result if isinstance(op, tt.DescriptorGather) else op.src).type
        indices = [op.x_offsets, counted_from(b, op.y_offset, type.shape[1])]
    else:
        raise op.error(f"{op.name} needs TMA, which this target lacks")
    if type.encoding:
        raise op.error("this target has no TMA, and descriptors can become pointers only before layouts are chosen")
    base, *numbers, is_nan = parts_of(op.desc)
    rank = len(indices)
    pointers, mask = window(b, base, numbers[:rank], numbers[rank:], indices, range(rank))
    if isinstance(op, tt.DescriptorReduce):
        b(tt.AtomicRMW, pointers, op.src, mask, kind=_atomic_kind(op), sem="release", scope="gpu")
        return []
    if isinstance(op, tt.DescriptorStore | tt.DescriptorScatter):
        return b.create(tt.Store, pointers, op.src, mask).results
    load = b.create(tt.Load, pointers, mask, b(arith.Select, is_nan, padding(b, type, True), padding(b, type, False)))
    load.attrs = dict(op.attrs)
    return load.results


def _atomic_kind(op: tt.DescriptorReduce) -> str:
    element = op.desc.type.element
    if isinstance(element, IntType) and op.kind not in ("inc", "dec"):
        return f"u{op.kind}" if op.kind in ("min", "max") and element.signedness == "u" else op.kind
    if op.kind == "add":
        return "fadd"
    raise op.error(f"a descriptor's '{op.kind}' of {element} needs TMA, which this target lacks")
