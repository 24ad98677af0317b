"""What a host descriptor says only at a launch: its padding, whether its loads round to tf32, and its im2col box.

We compile these in, so the launches that ask for one run another version of the kernel.
"""

from collections.abc import Sequence

from tt_opt.compiler import run_passes
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.ir.types import TensorDescType, i32
from tt_opt.triton_plugin.launching import DescriptorMode

_EXPONENT = 0x7F800000
_DROPPED_BITS = 13


def descriptor_parameters(module: Module) -> list[Value]:
    return [param for param in module.kernel().params if isinstance(param.type, TensorDescType)]


def apply_modes(module: Module, modes: Sequence[DescriptorMode]) -> None:
    """`modes` has one entry for each of the kernel's descriptors."""
    if any(mode.rounds_to_tf32 for mode in modes) and not module.target:
        run_passes(module, ["inline", "canonicalize"], quiet=True)
    kernel = module.kernel()
    attrs = [dict(kernel.param_attrs(param.index)) for param in kernel.params]
    for param, mode in zip(descriptor_parameters(module), modes, strict=True):
        if mode.padding != "zero":
            attrs[param.index][markers.HOST_PADDING] = mode.padding
        if mode.pixel_box:
            attrs[param.index][markers.PIXEL_BOX] = mode.pixel_box
        if mode.rounds_to_tf32 and module.target:  # TTGIR has said that TMA is to do its loads.
            attrs[param.index][markers.HOST_TF32] = UNIT
        elif mode.rounds_to_tf32:
            _round_loads(param)
    kernel.arg_attrs = tuple(attrs)


def _round_loads(descriptor: Value) -> None:
    for user in list(descriptor.users):
        if isinstance(user, tt.DescriptorLoad | tt.DescriptorGather):
            readers = list(user.result.users)
            user.result.replace_uses(_nearest_tf32(Builder.after(user), user.result), readers)
        elif not isinstance(user, tt.DescriptorStore | tt.DescriptorScatter):
            raise user.error("a descriptor with round_f32_to_tf32 can only be loaded from and stored to")


def _nearest_tf32(b: Builder, value: Value) -> Value:
    """Ties go to even. Infinities and NaNs stay as they are."""
    bits = b(tt.Bitcast, value, type=value.type.with_element(i32))

    def number(pattern: int) -> Value:
        return arith.constant(b, pattern, bits.type)

    is_odd = b(arith.AndI, b(arith.ShRUI, bits, number(_DROPPED_BITS)), number(1))
    raised = b(arith.AddI, bits, b(arith.AddI, is_odd, number((1 << _DROPPED_BITS - 1) - 1)))
    rounded = b(tt.Bitcast, b(arith.AndI, raised, number(-1 << _DROPPED_BITS)), type=value.type)
    is_special = b(arith.CmpI, b(arith.AndI, bits, number(_EXPONENT)), number(_EXPONENT), predicate="eq")
    return b(arith.Select, is_special, value, rounded)
