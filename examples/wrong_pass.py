"""A pass that is wrong on purpose, for --check-by-execution and tt-reduce to find."""

import tt_opt
from tt_opt.dialects import arith
from tt_opt.ir import Builder


@tt_opt.register_pass("add-to-subtract")
def run(module, options):
    for op in module.find(arith.AddF):
        op.replace_with(Builder.before(op)(arith.SubF, op.lhs, op.rhs))
