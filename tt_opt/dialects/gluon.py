"""The one op that Gluon adds to TTGIR. Its layouts that are still open are in `encodings`."""

from tt_opt.dialects.encodings import Open
from tt_opt.ir.constraints import TENSOR, require_alike
from tt_opt.ir.core import Op, Value
from tt_opt.ir.fields import Operand
from tt_opt.ir.traits import OUTSIDE


class SetAutoLayout(Op):
    """Its operand, which is to be computed in the result's layout. That holds even if nothing uses the result."""

    name = "gluon.set_auto_layout"
    syntax = "$src {attrs} : type($src) -> type($result)"
    orders = OUTSIDE
    src = Operand(TENSOR)
    gives = (TENSOR,)

    def verify(self) -> None:
        require_alike(self, "shape element", self.src.type, self.result.type)


def is_open(value: Value) -> bool:
    return isinstance(value.type.encoding, Open)


def has_open_layouts(root: Op) -> bool:
    return any(is_open(result) for op in root.walk() for result in op.results)
