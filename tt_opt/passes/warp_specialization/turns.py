"""Two warp groups take turns to start their dots, so that one's softmax always falls into the other's dots.

    dot …;  dot …;  softmax     =>     dot … {tt_opt.take_turn};  dot … {tt_opt.pass_turn};  softmax

This only restricts when they run. It cannot deadlock, as long as they do not meet at a barrier during a turn.
"""

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op
from tt_opt.ir.traits import ELEMENTWISE, VIEW
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_TWO_GROUPS = 8


@register_pass("alternate-consumers", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Let the two warp groups of a loop with overlapped or grouped dots take turns at the tensor cores."""
    for special in module.find(ttg.WarpSpecialize) if module.num_warps == _TWO_GROUPS else ():
        for loop in innermost_loops(special):
            if not (dots := _dots_of_a_turn(loop)):
                continue
            turn = [op for op in loop.body if dots[0].is_before(op) and op.is_before(dots[-1])]
            if all(map(_needs_no_barrier, turn)):
                special.attrs[markers.TURNS] = UNIT
                dots[0].attrs[markers.TAKE_TURN] = dots[-1].attrs[markers.PASS_TURN] = UNIT
                loop.remark("the two warp groups take turns at the tensor cores")


def _dots_of_a_turn(loop: scf.For) -> list[ttng.WarpGroupDot]:
    """Of grouped dots only the first group, since the arithmetic comes before the second.

    With two sums or more, the tensor cores have enough to do, and turns only cost time.
    """
    dots = [op for op in loop.body if isinstance(op, ttng.WarpGroupDot)]
    if markers.GROUPED_DOTS in loop.attrs:
        first_group = [dot for dot in dots if dot.result not in loop.yielded]
        return first_group if len(dots) - len(first_group) == 1 else []
    return dots if markers.OVERLAPPED in loop.attrs else []


def _needs_no_barrier(op: Op) -> bool:
    local = tt.Splat | tt.Broadcast | tt.ExpandDims | arith.Constant | ttng.WaitBarrier | ttng.ArriveBarrier
    is_scalar_load = isinstance(op, tt.Load) and not op.result.type.is_tensor and not op.is_volatile
    return is_scalar_load or bool(op.traits & (ELEMENTWISE | VIEW)) or isinstance(op, local | ttng.WarpGroupDotWait)
