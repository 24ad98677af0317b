"""Raising triton-cpu's vectors and memrefs to the tensors and pointers that our CPU pipeline starts from.

    %m = triton_cpu.ptr_to_memref %p : memref<16xf32>
    %v = vector.maskedload %m[%c0], %mask, %zero        =>     %v = tt.load (%p + arange(16)), %mask, %zero
    %x = vector.extract %v[3]                                  %x = ttc.extract %v[3]

A vector is a tensor of the same shape, an `index` is an i64, and a memref is a pointer with sizes and strides.
Each rule is its op's definition in those terms: in TTIR where that can say it, and else in TTCIR's formulas and
buffers. What triton-cpu has unrolled stays unrolled.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import IMPORTED
from tt_opt.ir.types import FunctionType, TensorType, Type, i64, index
from tt_opt.ir.vector_types import VectorType
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.passes.triton_cpu import accesses, arithmetic, products, shapes, views
from tt_opt.targets.options import Options

_RULES = views.RULES | accesses.RULES | shapes.RULES | arithmetic.RULES | products.RULES


@register_pass("import-triton-cpu")
def run(module: Module, options: Options) -> None:
    """Raise triton-cpu's vectors and memrefs to tensors and pointers."""
    for op in module.walk():
        _retype(op)
    views.find_memory(module)
    for op in module.walk():
        rule = next((_RULES[kind] for kind in type(op).__mro__ if kind in _RULES), None)
        if rule and op.parent and (values := rule(Scalars.ahead_of(op), op)) is not None:
            op.replace_with(*values)
    erase_dead_ops(module)  # The views, which each access has looked through.
    for op in module.walk():
        if op.traits & IMPORTED:
            raise op.error(f"the result of {op.name} is used in a way that cannot be compiled")


def _retype(op: Op) -> None:
    arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
    for value in (*op.results, *arguments):
        value.type = _raised(op, value.type)
    if isinstance(op, tt.Func):
        lists = op.function_type.inputs, op.function_type.results
        op.function_type = FunctionType(*(tuple(_raised(op, type) for type in types) for types in lists))


def _raised(op: Op, type: Type) -> Type:
    if not isinstance(type, VectorType):
        return type.with_element(i64) if type.element is index else type
    if type.size & (type.size - 1):
        raise op.error(f"{type} cannot be compiled: its sizes must be powers of two")
    return TensorType(type.shape, _raised(op, type.element))
