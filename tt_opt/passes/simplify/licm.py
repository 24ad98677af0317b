"""Moving what a loop computes the same way each time to before the loop.

    for i in range(lo, hi):             %x = load %p, mask = lo < hi
      %x = load %p              =>      for i in range(lo, hi):
      use %x, i                           use %x, i

An op whose operands all come from outside the loop gives the same in every iteration; a load does if nothing in the
loop may change global memory. Before the loop it runs even if the loop does not, so it must be harmless there: a
division that might trap stays, and a load is masked off. A load stays behind an assertion, which may be what keeps it
in bounds. A loop with `disable_licm` is left alone.
"""

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options


@register_pass("licm", aliases=("triton-licm", "loop-invariant-code-motion"))
def run(module: Module, options: Options) -> None:
    """Move invariant computations and loads out of loops."""
    hoist_invariants(module)


def hoist_invariants(root: Op) -> None:
    for op in reversed(root.find(scf.For, scf.While)):  # Inner loops first, so that an op can leave several.
        if isinstance(op, scf.For | scf.While) and not scf.keeps_invariants(op):
            _hoist_from(op)


def can_speculate(op: Op) -> bool:
    """Whether the op may run where it otherwise would not."""
    if op.regions:
        inside = [inner for region in op.regions for block in region.blocks for inner in block]
        return (bool(op.traits & PURE) or isinstance(op, scf.If)) and all(map(can_speculate, inside))
    if op.traits & MAY_TRAP:
        # No target traps on a tensor's division, since masked-off lanes often divide by zero.
        varies = any(
            value.type.is_tensor and not isinstance(value.op, tt.Splat | arith.Constant) for value in op.operands
        )
        return varies or arith.constant_value(op.operands[-1]) not in (None, 0, -1)
    return not isinstance(op, tt.Gather) and (bool(op.traits & PURE) or not op.effects())


def _hoist_from(loop: scf.For | scf.While) -> None:
    always_runs = isinstance(loop, scf.For) and bool(trip_count(loop))
    for block in [region.block for region in loop.regions]:
        for op in block.without_terminator():
            if not op.results or any(value.block is block for value in op.free_values()):
                continue
            if can_speculate(op) or (always_runs and op.traits & PURE):
                op.move_before(loop)
            elif isinstance(op, tt.Load) and isinstance(loop, scf.For) and _can_leave(op, loop):
                op.move_before(loop)
                if not always_runs:
                    _mask_unless_loop_runs(op, loop)


def _can_leave(load: tt.Load, loop: scf.For) -> bool:
    is_block_pointer = load.result.type.is_tensor and not load.ptr.type.is_tensor
    return not (is_block_pointer or loop.may_change_global_memory() or any(map(may_guard_loads, load.preceding())))


def _mask_unless_loop_runs(load: tt.Load, loop: scf.For) -> None:
    b = Builder.before(load)
    runs = b(arith.CmpI, loop.lower, loop.upper, predicate="ult" if loop.is_unsigned else "slt")
    if not loop.is_unsigned and (arith.constant_value(loop.step) or 0) <= 0:
        is_down = b(arith.CmpI, loop.step, arith.constant(b, 0, loop.step.type), predicate="slt")
        runs = b(arith.Select, is_down, b(arith.CmpI, loop.lower, loop.upper, predicate="sgt"), runs)
    if load.ptr.type.is_tensor:
        runs = b(tt.Splat, runs, type=load.ptr.type.with_element(runs.type))
    load.mask = b(arith.AndI, load.mask, runs) if load.mask else runs
