"""`--expand-unsupported-ops`: spell out the float operations that an NVIDIA chip has no instruction for.

    tt.fp_to_fp %x : f32 -> f8E4M3FN     =>     integer arithmetic on the bits of %x      (before sm_89)
    arith.addf %a, %b : f8E5M2           =>     arith.truncf (arith.addf (arith.extf %a), (arith.extf %b))

Each replacement rounds as the op itself would, so the bits of the result are the same.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import types
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.passes.legalize.bf16 import widen_bf16_fma
from tt_opt.passes.legalize.fp8 import is_fp8, widen_fp8
from tt_opt.passes.registry import register_pass
from tt_opt.targets.gpu import GpuTarget
from tt_opt.targets.options import Settings


@register_pass("expand-unsupported-ops", target="nvidia")
def run(module: Module, options: Settings) -> None:
    """Spell out the float conversions that the chip has no instruction for."""
    gpu = options.gpu
    widen_fp8(module)
    if not gpu.has_bf16:
        widen_bf16_fma(module)
    for op in module.find(*tt.FLOAT_CASTS):
        if not _has_instruction(gpu, op):
            from tt_opt.passes.numerics.expand import expand_conversion  # Few kernels need it, and it is large.

            op.replace_with(expand_conversion(Builder.before(op), op, op.src))


def _has_instruction(gpu: GpuTarget, op: Op) -> bool:
    source, target = op.operands[0].type.element, op.result.type.element
    truncates = op.attrs.get("rounding") == "rtz"
    if not (is_fp8(source) or is_fp8(target)):
        if truncates and target is types.bf16 and not gpu.has_bf16:
            return False  # LLVM spells out only the rounding to nearest.
        return not truncates or source is types.f32 or target.bits > source.bits or target is types.f32
    narrow, wide = (source, target) if is_fp8(source) else (target, source)
    if narrow not in (types.f8e4m3, types.f8e5m2) or not wide.is_float or is_fp8(wide):
        return False
    # Without the instruction, the emitter widens two numbers at a time.
    return narrow is source or (gpu.has_fp8 and isinstance(op, tt.FpToFp) and not truncates and wide is not types.f64)
