"""Math functions and float conversions as plain arithmetic, for targets with no library or instruction for them."""

from tt_opt.passes.numerics.expand import convert_float, expand_conversion, expand_function, operation_of
from tt_opt.passes.numerics.lanes import Abilities

__all__ = ["Abilities", "convert_float", "expand_conversion", "expand_function", "operation_of"]
