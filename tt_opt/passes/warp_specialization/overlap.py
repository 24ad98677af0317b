"""Chained dots, as in attention: running the softmax of one iteration while the tensor cores work on others.

    s = dot(q, k[i])                  s = dot(q, k[i + 1])           in flight
    p, a = softmax(s)         =>      o = dot(p, v[i], o * a)        in flight
    o = dot(p, v[i], o * a)           p, a = softmax(s)              once s has landed

Legal if the loop writes nothing and the first dot never depends on the second. No operation changes, nor the order of
any sum. It pays only with a producer warp, so it is done only in the kernels that `--plan-specialization` has chosen.
"""

from tt_opt.analysis.registers import registers_needed
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining.dependences import producers
from tt_opt.passes.pipelining.expander import expand
from tt_opt.passes.pipelining.predication import skip_if_empty
from tt_opt.passes.pipelining.schedule import COMPUTE, EARLY, FIRST, LAST_STAGE, LATE, Place, put
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tma.gathers import gathering_work, is_gathered
from tt_opt.passes.warp_specialization.channels import main_loops
from tt_opt.passes.warp_specialization.occupancy import max_registers
from tt_opt.passes.warp_specialization.planning import Decision
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options


@register_pass("overlap-dots", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Run the softmax between two chained dots while the tensor cores work on the neighbouring iterations."""
    for kernel in tma_kernels(module):
        chained = [loop for loop in main_loops(kernel) if _chained_dots(loop)]
        if not chained or not (decision := Decision.of(kernel)):
            continue
        groups = module.num_warps // WARPS_PER_GROUP
        for loop, reason in [(loop, _obstacle(loop, decision, groups)) for loop in chained]:
            if reason:
                loop.remark(f"the dots of this loop are not overlapped: {reason}")
            else:
                loop.remark("what lies between this loop's dots now runs while the tensor cores work")
                _overlap(loop)
        erase_dead_ops(kernel)


def _chained_dots(loop: scf.For) -> list[ttng.WarpGroupDot]:
    dots = loop.find(ttng.WarpGroupDot)
    is_pair = len(dots) == 2 and all(dot.block is loop.body and not dot.is_async for dot in dots)
    return dots if is_pair and dots[0] in producers(loop, [dots[1].a], across_iterations=False) else []


def _obstacle(loop: scf.For, decision: Decision, groups: int) -> str | None:
    first, second = _chained_dots(loop)
    if not loop.only_reads:
        return "it writes to memory"
    if second in producers(loop, [*first.operands, second.a]):
        return "the first needs the second's result of the iteration before"
    early, addresses = producers(loop, [second.a]), gathering_work(loop)
    if any(op in early and op not in addresses and op.result.type.shape for op in producers(loop, [second.b])):
        return "both read the same tile"
    own_loads = [op for op in loop.find(tt.Load) if not is_gathered(op) and op not in addresses]
    if not second.a.type.is_tensor or any(
        op.result.type.is_tensor and markers.LOOKUP not in op.attrs for op in own_loads
    ):
        return "it passes an operand through shared memory, or loads a tensor without TMA"
    if (needed := registers_needed(loop)) > max_registers(groups):
        return f"both results in flight need about {needed} registers; use more warps or a smaller tile"
    if decision.consumer_registers < needed:
        return "its tiles are so small that a second CTA, which needs the registers, overlaps them better"
    return None


def _overlap(loop: scf.For) -> None:
    first, second = _chained_dots(loop)
    body = loop.body.without_terminator()
    before_first = {**producers(loop, first.operands), first: None}
    early = producers(loop, [second.a])
    second_load = [op for op in producers(loop, [second.b]) if op.result.type.shape and op not in early]
    with_second = {second, *second_load}
    for op in body:
        if op in before_first:
            put(op, Place(0, FIRST))
        elif op in with_second or not with_second.isdisjoint(producers(loop, op.free_values())):
            put(op, Place(1, EARLY))
        else:
            put(op, Place(0, COMPUTE))
    # The next operand is made last, when the second dot has let go of the registers that it will take.
    operand = second.a
    while operand.op and len(operand.users) == 1 and isinstance(operand.op, ttg.ConvertLayout | arith.Cast):
        put(operand.op, Place(0, LATE))
        operand = operand.op.src
    loop.attrs |= {LAST_STAGE: 1, markers.OVERLAPPED: UNIT}
    skip_if_empty(loop)
    expand(loop, drain=True)
