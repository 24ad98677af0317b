"""A product is rounded before the maximum of such products is subtracted from it, as in a softmax.

    s = x * c                          s = x * c
    p = exp(s - max(s))        =>      p = exp(s - max(s) {tt_opt.exact})

The maximum is one of the rounded products, so the difference is never positive. An FMA would subtract it from the
product as it was before rounding, and leave the rounding error. In a row that a bias such as -1e30 has masked, that is
huge, and its exponential is 0 or infinite. Not to fuse is always legal. It costs registers that attention lacks,
so a scaled dot with no bias may still be fused.
"""

from tt_opt.analysis.float_flow import is_maximum, is_plain_score, origins
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("round-before-maxima")
def run(module: Module, options: Options) -> None:
    """Keep a product from being fused with the subtraction of the greatest such product."""
    for op in module.find(arith.SubF):
        if any(map(_may_be_biased_product, origins(op.lhs))) and _is_greatest_product(op.rhs):
            op.attrs[markers.EXACT] = UNIT


def _is_product(value: Value) -> bool:
    return isinstance(value.op, arith.MulF)


def _may_be_biased_product(value: Value) -> bool:
    if not (product := value.defined_by(arith.MulF)):
        return False
    pairs = (product.lhs, product.rhs), (product.rhs, product.lhs)
    return not any(is_plain_score(score) and scale.defined_by(tt.Splat) for score, scale in pairs)


def _is_greatest_product(value: Value) -> bool:
    def chooses(op: Op) -> bool:
        return is_maximum(op) or isinstance(op, arith.MaximumF | arith.MaxNumF)

    is_greatest = any(origin.op and chooses(origin.op) for origin in origins(value))
    return is_greatest and any(map(_is_product, origins(value, chooses)))
