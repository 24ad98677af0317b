"""Leaving no pointer state in tensors: loops carry scalar offsets, and addresses are functions of the index.

    scf.for iter_args(%p = %first)             scf.for iter_args(%moved = 0 : i64)
      tt.load %p                         =>      tt.load (ttc.generate { ^(%i): %first[%i] + %moved })
      yield %p + splat %step                     yield %moved + %step

A pointer has 64 bits and its offset is extended to as many, so steps that are summed in i64 reach the same addresses.
"""

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.rewriter import rewrite
from tt_opt.ir.types import i64
from tt_opt.passes.cpu.elementwise import convert_formula
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.indices import extrema
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.carry_offsets import carry_offsets, is_uniform, scalar_of
from tt_opt.targets.options import Options


@register_pass("convert-pointer-ops", target="cpu", aliases=("triton-cpu-convert-ptr-ops",))
def run(module: Module, options: Options) -> None:
    """Carry scalar offsets through loops in place of pointer tensors, and write addresses as formulas."""
    if not has_tiles(module, options):
        return
    for access in module.walk():
        if isinstance(access, tt.Load | tt.Store) and not access.ptr.type.is_tensor:
            access.remark(f"a scalar {'load' if isinstance(access, tt.Load) else 'store'}")
    rewrite(module, extrema.PATTERNS)  # Later passes see through a clamp, but not through its spelling as products.
    carry_offsets(module)
    for op in module.walk():
        _merge_steps(op)
    for op in module.find(tt.AddPtr):
        if op.result.type.is_tensor:
            convert_formula(op)


def _is_step(op: Op | None) -> bool:
    """Whether the op moves all elements of a tensor by the same amount."""
    return isinstance(op, tt.AddPtr | arith.AddI) and op.result.type.is_tensor and is_uniform(op.operands[1])


def _merge_steps(op: Op) -> None:
    """(p + a) + b => p + (a + b). An unrolled loop makes a long chain of steps, which each access would go through."""
    inner = op.operands[0].op if _is_step(op) else None
    if inner is None or not _is_step(inner):
        return
    b, type = Scalars.ahead_of(op), i64 if isinstance(op, tt.AddPtr) else op.result.type.element
    total = b.value(b.add(scalar_of(b, inner.operands[1], type), scalar_of(b, op.operands[1], type)), type)
    op.set_operands([inner.operands[0], b(tt.Splat, total, type=op.result.type.with_element(type))])
