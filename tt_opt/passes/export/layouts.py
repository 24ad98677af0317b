"""`--fit-triton-layouts`: convert operands wherever Triton insists on another layout than we do.

    %y = tt.reshape %x : #a -> #b      =>     %t = ttg.convert_layout %x : #a -> #linear
                                              %u = tt.reshape %t : #linear -> #linear1
                                              %y = ttg.convert_layout %u : #linear1 -> #b

Triton compares the two sides of an op that moves elements register by register, and its releases count a thread's
copies of one element differently. Layouts without such copies suit them all. A conversion changes no value, and these
only rename registers.
"""

from contextlib import suppress

from tt_opt.analysis.layouts import (
    UnsupportedEncoding,
    cuts_swizzle,
    layout_of,
    linear_encoding,
    with_repeated_registers,
)
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Linear, NvidiaMma
from tt_opt.ir.core import Op
from tt_opt.ir.types import Type, f64
from tt_opt.passes.layouts.conversions import convert_operands, retype
from tt_opt.passes.layouts.propagation import rule_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores.accelerate_matmul import use_fma
from tt_opt.targets.options import Settings
from tt_opt.targets.triton import Triton, triton_of


@register_pass("fit-triton-layouts", target="gpu")
def run(module: Module, options: Settings) -> None:
    """Convert the operands of the ops that Triton would refuse or miscompile in their layouts."""
    triton = triton_of(options)
    for op in module.walk():
        if all(value.type.encoding for value in (*op.operands, *op.results)):
            with suppress(UnsupportedEncoding):  # A layout that we only read is not one that we have chosen.
                _fit(op, triton)


def _fit(op: Op, triton: Triton) -> None:
    if isinstance(op, tt.Broadcast) and not triton.broadcasts_across_encodings:
        convert_operands(op, op.result.type.encoding)
    elif isinstance(op, tt.Reshape | tt.Trans | tt.Join | tt.Split) and not _is_as_inferred(op, triton):
        _use_plain_layouts(op)
    elif isinstance(op, ttg.MemDescSubslice) and cuts_swizzle(op.src.type, op.result.type.shape):
        raise op.error("Triton takes no slice that cuts through a swizzle")
    elif isinstance(op, tt.Dot) and not _has_instruction(op, triton):
        op.warn("this dot leaves the tensor cores: its layouts are for another instruction than that Triton uses")
        use_fma(op)


def _is_as_inferred(op: Op, triton: Triton) -> bool:
    source, result, rule = op.operands[0].type, op.result.type, rule_of(op)
    assert rule and source.encoding and result.encoding
    if op.attrs.get("allow_reorder"):
        return True
    if not triton.counts_repeated_registers and any(map(_lists_copies, (source, result))):
        return False
    inferred = rule.from_operands(op, source.encoding)
    written = with_repeated_registers(result.encoding, result.shape)
    return inferred is not None and with_repeated_registers(inferred.results, result.shape) == written


def _lists_copies(type: Type) -> bool:
    return isinstance(type.encoding, Linear) and with_repeated_registers(type.encoding, type.shape) != layout_of(type)


def _use_plain_layouts(op: Op) -> None:
    """Only the result of a split says where its halves lie."""
    rule = rule_of(op)
    assert rule
    side, derive = (op.result, rule.from_results) if isinstance(op, tt.Split) else (op.operands[0], rule.from_operands)
    label = derive(op, linear_encoding(layout_of(side.type)))
    assert label
    convert_operands(op, label.operands)
    for result in op.results:
        retype(result, label.results)


def _has_instruction(dot: tt.Dot, triton: Triton) -> bool:
    mma = dot.result.type.encoding
    if dot.a.type.element is not f64 or not isinstance(mma, NvidiaMma):
        return True
    return mma.instr_shape[-2] == triton.f64_rows and dot.a.type.shape[-1] >= triton.f64_depth
