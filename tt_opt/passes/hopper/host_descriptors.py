"""Letting the launcher build, once, the descriptors that every program would build alike."""

from tt_opt.analysis.access_polynomial import Poly
from tt_opt.analysis.launch_values import is_launch_invariant
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.attributes import UNIT
from tt_opt.passes.guarded.guards import NotNegative, Prelude, can_guard, tma_kernels
from tt_opt.targets.options import Options

ON_HOST = "tt_opt.on_host"  # On a `tt.make_tensor_descriptor` that --tma-lowering leaves to the launcher.


def run(module: Module, options: Options) -> None:
    """Legal if all operands come from parameters alone. The driver refuses an empty tensor, so that is guarded."""
    for kernel in filter(can_guard, tma_kernels(module)):
        movable = []
        for op in kernel.find(tt.MakeTensorDescriptor):
            if not all(map(is_launch_invariant, op.operands)):
                op.remark("each program builds this descriptor itself, because it is not the same in all of them")
            elif ON_HOST not in op.attrs:
                op.remark("the launcher builds this descriptor, so that the programs need not")
                movable.append(op)
        prelude = Prelude(kernel)
        margins = [prelude.poly(Poly.of(size)) - 1 for op in movable for size in op.shape]
        prelude.require(NotNegative((margin,)) for margin in margins if (margin.constant or 0) <= 0 and margin)
        for op in movable:
            moved = prelude.value(op.result)
            assert moved.op is not None
            moved.op.attrs[ON_HOST] = UNIT
            op.result.replace_uses(moved)
        for op in movable:
            op.erase()
