"""The rules that Triton has and our back ends do not need. Only tests of diagnostics are held to them."""

from contextlib import suppress

from tt_opt.analysis.layouts import UnsupportedEncoding, layout_of
from tt_opt.analysis.operand_layouts import needed_layouts
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.encodings import Blocked, DotOperand, NvidiaMma
from tt_opt.ir.core import Op
from tt_opt.ir.types import f32
from tt_opt.syntax.slice_rules import refuse_cut_swizzle


def verify_as_triton_does(module: Op) -> None:
    """For a module that has passed `verify`."""
    for op in module.walk():
        with suppress(UnsupportedEncoding):
            if isinstance(op, tt.Trans | tt.Join | tt.Split):
                _verify_threads(op)
            elif isinstance(op, tt.Dot):
                _verify_dot(op)
            elif isinstance(op, ttg.MemDescSubslice):
                refuse_cut_swizzle(op)
            elif isinstance(op, tt.Store) and op.enclosing(tt.MapElementwise):
                raise op.error("tt.map_elementwise may run its body more than once for an element, so it cannot store")


def _verify_threads(op: Op) -> None:
    """A transpose, a join and a split only rename a thread's registers."""
    is_blocked = all(isinstance(value.type.encoding, Blocked) for value in (op.operands[0], op.result))
    if is_blocked and needed_layouts(op)[0].thread != layout_of(op.operands[0].type).thread:
        raise op.error(
            f"{op.name} leaves each element with its thread, but the layout of its result gives some to others; "
            "use a ttg.convert_layout for that"
        )


def _verify_dot(op: tt.Dot) -> None:
    a, b = op.a.type, op.b.type
    if isinstance(op.c.type.encoding, NvidiaMma) and isinstance(a.encoding, DotOperand):
        if isinstance(b.encoding, DotOperand) and a.encoding.k_width != b.encoding.k_width:
            raise op.error("the operands of tt.dot need the same kWidth")
        if a.element is f32 and op.input_precision == "ieee":
            raise op.error("#ttg.nvidia_mma multiplies f32 only as tf32, so inputPrecision cannot be ieee")
