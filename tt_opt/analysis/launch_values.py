"""Scalars that the launcher can work out before a kernel starts, as expressions that fit in JSON.

An expression is an integer, `("parameter", index)`, `("grid", axis)`, or `(operation, bits, operand, …)`. Integers are
signed and wrap at `bits`, except that an i1 is 0 or 1. A pointer is its address. Dividing by zero fails a guard.
"""

from tt_opt.dialects import arith, llvm, tt
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import pointee

Expression = int | tuple[str, int, *tuple["Expression", ...]]

_OPERATIONS = {
    arith.AddI: "add",
    arith.SubI: "sub",
    arith.MulI: "mul",
    arith.DivSI: "div",
    arith.RemSI: "rem",
    arith.CeilDivSI: "ceildiv",
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
    arith.MinSI: "min",
    arith.MaxSI: "max",
    arith.Select: "select",
}
_COMPARISONS = {"eq": "eq", "ne": "ne", "slt": "lt", "sle": "le", "sgt": "gt", "sge": "ge"}
_MAX_STEPS = 2000


class _NotInvariant(Exception):
    pass


def is_launch_invariant(value: Value) -> bool:
    return launch_expression(value) is not None


def launch_expression(value: Value, is_launched: bool = False) -> Expression | None:
    """The parameters of a private function come from a call, unless it has a fallback or `is_launched` as one."""
    try:
        return _expression(value, [_MAX_STEPS], is_launched)
    except (_NotInvariant, RecursionError):
        return None


def operand_expressions(op: Op) -> list[Expression]:
    kernel = op.enclosing(tt.Func)
    is_launched = any(fallback_of(other) is kernel for other in module_of(op).functions)
    expressions = [found for value in op.operands if (found := launch_expression(value, is_launched)) is not None]
    if len(expressions) < len(op.operands):
        raise op.error(f"the launcher works out this {op.name}, so it may depend only on the kernel's parameters")
    return expressions


def guards_of(kernel: tt.Func) -> list[Expression]:
    return [operand_expressions(op)[0] for op in kernel.find(llvm.Assume) if markers.GUARD in op.attrs]


def fallback_of(kernel: tt.Func) -> tt.Func | None:
    if markers.FALLBACK not in kernel.attrs:
        return None
    plain = module_of(kernel).function(getattr(kernel.attrs[markers.FALLBACK], "name", kernel.attrs[markers.FALLBACK]))
    if plain is None:
        raise kernel.error(f"{markers.FALLBACK} must name a function of this module")
    return plain


def versions_of(kernel: tt.Func) -> list[tt.Func]:
    """The kernel, its fallback, and that one's: a launch runs the first whose guards hold. None is deferred."""
    versions = [kernel]
    while (fallback := fallback_of(versions[-1])) and markers.DEFERRED not in fallback.attrs:
        if fallback in versions:
            raise fallback.error(f"{markers.FALLBACK} leads back to this function")
        versions.append(fallback)
    return versions


def all_versions(module: Module) -> list[tt.Func]:
    """Those of every kernel that has a body."""
    return [version for kernel in module.definitions if kernel.is_public for version in versions_of(kernel)]


def _expression(value: Value, budget: list[int], is_launched: bool) -> Expression:
    budget[0] -= 1
    op, bits = value.op, value.type.bits
    if budget[0] < 0 or not (value.type.is_int or value.type.is_pointer):
        raise _NotInvariant
    if op is None:
        kernel = value.block.parent_op
        if not isinstance(kernel, tt.Func) or value.block is not kernel.body:
            raise _NotInvariant
        if not (is_launched or kernel.is_public or markers.FALLBACK in kernel.attrs):
            raise _NotInvariant
        is_grid_size = markers.GRID_SIZE in kernel.param_attrs(value.index)
        return ("grid", value.index - len(kernel.params) + 3) if is_grid_size else ("parameter", value.index)
    if isinstance(op, arith.Constant):
        return int(op.value)
    kernel = op.enclosing(tt.Func)
    if isinstance(op, tt.GetNumPrograms) and kernel and markers.PERSISTENT not in kernel.attrs:
        return "grid", tt.AXES[op.axis]
    operands = [_expression(operand, budget, is_launched) for operand in op.operands]
    source_bits = op.operands[0].type.bits if operands else 0
    if type(op) in _OPERATIONS:
        return _OPERATIONS[type(op)], bits, *operands
    if isinstance(op, arith.CmpI) and op.predicate in _COMPARISONS and (source_bits > 1 or op.predicate[0] != "s"):
        return _COMPARISONS[op.predicate], 1, *operands
    if isinstance(op, tt.AddPtr):
        return "add", 64, operands[0], ("mul", 64, operands[1], pointee(value.type).element_bytes)
    if isinstance(op, arith.ExtUI):
        return "and", bits, operands[0], (1 << source_bits) - 1
    if isinstance(op, arith.ExtSI) or (isinstance(op, arith.IndexCast) and bits >= source_bits):
        return operands[0] if source_bits > 1 else ("sub", bits, 0, operands[0])
    if isinstance(op, arith.TruncI):
        return "add", bits, operands[0], 0
    if isinstance(op, tt.PtrToInt | tt.IntToPtr | tt.Bitcast) and bits == source_bits:
        return operands[0]
    raise _NotInvariant
