"""Values that must not matter."""

from tt_opt.ir.constraints import ANY
from tt_opt.ir.core import Op
from tt_opt.ir.traits import PURE


class Poison(Op):
    name = "ub.poison"
    syntax = "{attrs} : type($result)"
    traits = PURE
    gives = (ANY,)
