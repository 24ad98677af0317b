"""`--steady-remainders`: drop from a remainder the multiples that a loop adds, as for the place of a token in its page.

    for j in range(n):                                for j in range(n):
        (j * 32 + arange(32)) % 16 * stride    =>         arange(32) % 16 * stride

It is then the same in all iterations, and so is the arithmetic on it. The divisor is a power of two, and no dividend
is negative, so the remainder is just the low bits, which the multiple leaves alone even if the sum wraps.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, scf
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Value, markers
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("steady-remainders", target="gpu")
def run(module: Module, options: Options) -> None:
    """Drop from a tensor's remainder the multiples of the divisor that a loop adds."""
    remainders = [op for op in module.find(arith.RemSI) if op.result.type.is_tensor and _terms(op)]
    if not remainders:
        return
    axis = AxisAnalysis(module)
    for op in remainders:
        moving, steady = _terms(op)
        divisor = arith.constant_value(op.rhs) or 0
        has_no_sign = axis[op.lhs].bounds.low >= 0 or markers.NOT_NEGATIVE in op.attrs
        is_multiple = divisor > 0 and axis[moving].element_divisibility % divisor == 0
        if has_no_sign and axis[steady].bounds.low >= 0 and is_multiple:
            op.remark("this remainder is the same in all iterations")
            op.lhs = steady


def _terms(op: arith.RemSI) -> list[Value]:
    """Of a dividend in a loop: the one that moves, and the one that does not. Else none."""
    loop, addition = op.enclosing(scf.For), op.lhs.defined_by(arith.AddI)
    if not loop or not addition:
        return []
    moving = [term for term in addition.operands if loop.contains(term)]
    return [*moving, *(term for term in addition.operands if term not in moving)] if len(moving) == 1 else []
