"""Attention's backward pass: first the dots of loaded tiles, then all arithmetic, then the dots that accumulate.

    s = dot(k, q);   p = f(s)                s = dot(k, q);  t = dot(v, do)
    dv += dot(p, do)                  =>     p = f(s);  ds = g(p, t)
    t = dot(v, do);  ds = g(p, t)            dv += dot(p, do);  dk += dot(ds, q)
    dk += dot(ds, q)

One warp group then has the tensor cores while the other computes, and `p` and `ds` take the registers of `s` and `t`.
Legal because the loop writes nothing, and no op moves past one that it needs or that needs it.
"""

from collections.abc import Sequence

from tt_opt.analysis.registers import OVERHEAD_REGISTERS, REGISTERS_PER_THREAD, registers_to_hold
from tt_opt.dialects import arith, scf, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op
from tt_opt.ir.traits import PURE
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining.dependences import consumers, in_order, producers, users_in
from tt_opt.passes.registry import register_pass
from tt_opt.passes.warp_specialization.channels import main_loops
from tt_opt.targets.options import Options


@register_pass("group-dots", target="nvidia")
def run(module: Module, options: Options) -> None:
    """In a loop of three dots or more, start those together that need no other, and the sums together after them."""
    for loop in [loop for kernel in tma_kernels(module) for loop in main_loops(kernel)]:
        dots = [op for op in loop.body if isinstance(op, ttng.WarpGroupDot)]
        if len(dots) < 3 or not loop.only_reads:
            continue
        openers = [dots[0], *(dot for dot in dots[1:] if _needs_only_tiles(dot, dots, loop))]
        if len(openers) == 1:
            continue
        live = {*loop.yielded, *(dot.result for dot in openers)}
        needed = OVERHEAD_REGISTERS + registers_to_hold(value for value in live if value.type.element.is_float)
        if needed > REGISTERS_PER_THREAD:
            loop.remark(f"the dots of this loop do not start together: that needs about {needed} registers")
            continue
        _to_the_front(loop, openers)
        sums = [dot for dot in dots if dot not in openers]
        if sums and all(dot.a.type.is_tensor and _is_only_carried(dot) for dot in sums):
            _to_the_back(loop, sums)
            if any(map(_needs_many_registers, loop.body)):
                _await_together(loop, openers)
            loop.attrs[markers.GROUPED_DOTS] = UNIT
        _delay_side_inputs(loop, dots)
        loop.remark(f"{len(openers)} dots of this loop start together")


def _needs_only_tiles(dot: ttng.WarpGroupDot, dots: list[ttng.WarpGroupDot], loop: scf.For) -> bool:
    sources = producers(loop, dot.operands, across_iterations=False)
    return not dot.a.type.is_tensor and not loop.contains(dot.c) and not any(other in sources for other in dots)


def _needs_many_registers(op: Op) -> bool:
    """A mask or a soft cap is needed twice, once for each result, and would have to be kept in between."""
    is_mask = isinstance(op, arith.Select) and op.condition.type.rank > 1
    return is_mask or markers.SOFT_CAP in op.attrs


def _is_only_carried(dot: Op) -> bool:
    return all(user is dot.block.terminator for user in dot.result.users)


def _with_sources(loop: scf.For, op: Op) -> list[Op]:
    return in_order(loop.body, [*producers(loop, op.free_values(), across_iterations=False), op])


def _to_the_front(loop: scf.For, ops: Sequence[Op]) -> None:
    front = dict.fromkeys(source for op in ops for source in _with_sources(loop, op))
    first_other = next(op for op in loop.body if op not in front)
    for op in front:
        op.move_before(first_other)


def _to_the_back(loop: scf.For, sums: list[ttng.WarpGroupDot]) -> None:
    """With the casts that make their operands."""
    casts: list[Op] = []
    for dot in sums:
        operand = dot.a
        while isinstance(operand.op, ttg.ConvertLayout | arith.TruncF) and len(operand.users) == 1:
            casts.append(operand.op)
            operand = operand.op.src
    for op in [*in_order(loop.body, casts), *sums[:-1]]:
        op.move_before(sums[-1])


def _await_together(loop: scf.For, openers: list[ttng.WarpGroupDot]) -> None:
    """A dot is waited for at its first use, and the last one finishes last. So its first use comes before any other."""
    first_use = in_order(loop.body, users_in(loop.body, openers[-1].result))[:1]
    if first_use and not any(dot in _with_sources(loop, first_use[0]) for dot in openers[:-1]):
        _to_the_front(loop, [*openers, *first_use])


def _delay_side_inputs(loop: scf.For, dots: list[ttng.WarpGroupDot]) -> None:
    """Masks and vectors of statistics take registers from when they are made, so that is just before they are used."""
    from_dots = {op for dot in dots for op in (dot, *consumers(dot))}
    for op in reversed(loop.body.without_terminator()):
        if op not in from_dots and op.traits & PURE and len(op.results) == 1 and op.result.type.is_tensor:
            for user in in_order(loop.body, users_in(loop.body, op.result))[:1]:
                op.move_before(user)
