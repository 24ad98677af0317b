"""A pass of one's own: `tt-opt FILE --load-pass examples/shift_pass.py --multiply-to-shift`."""

import tt_opt
from tt_opt.dialects import arith
from tt_opt.ir import pattern, rewrite


@pattern(arith.MulI)
def by_power_of_two(op, builder):
    factor = arith.constant_value(op.rhs)
    if factor is None or factor <= 0 or factor.bit_count() != 1:
        return None
    op.remark(f"the multiplication by {factor} is now a shift")
    return builder(arith.ShLI, op.lhs, arith.constant(builder, factor.bit_length() - 1, op.result.type))


@tt_opt.register_pass("multiply-to-shift")
def run(module, options):
    """Multiply by a power of two with a shift."""
    rewrite(module, [by_power_of_two])
