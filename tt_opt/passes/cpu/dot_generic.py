"""Dots of any shape and type as plain loops, which are then vectorised like all others.

    ttc.dot %acc { a } { b }     =>     for each chunk of K:  pack A and B
                                          for %m:  for %k:  ttc.nest { ^(%n): %acc[%m, %n] += A[%m, %k] * B[%k, %n] }

This is the definition of a dot, with the operands widened exactly to the type of the sum. The nest is `independent`
because each of its iterations updates another cell of a buffer that no operand reads.
"""

from functools import partial

from tt_opt.analysis.cpu_target import target_of
from tt_opt.dialects import ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import i64
from tt_opt.passes.cpu import dot_operands
from tt_opt.passes.cpu.dot_operands import Chunk, Packing
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_CHUNK_DEPTH = 128


@register_pass("dot-to-generic", target="cpu", aliases=("triton-cpu-convert-dot-generic",))
def run(module: Module, options: Options) -> None:
    """Multiply with plain loops."""
    target_of(module, options)
    for dot in module.find(ttc.Dot):
        dot.remark("multiplied by plain loops")
        dot_operands.clear_accumulator(Scalars.ahead_of(dot), dot)
        dot_operands.lower(dot, Packing(dot.types[2], dot.shape[1], _CHUNK_DEPTH), partial(_multiply, dot))
    erase_dead_ops(module)


def _multiply(dot: ttc.Dot, b: Scalars, chunk: Chunk) -> None:
    m, n, _ = dot.shape
    b = b.loop(0, dot.rows or m)
    row = b.block.args[0]
    lhs, sums = b.offset(chunk.a, b.mul(b.resize(row, i64), chunk.a_stride)), b.offset(chunk.sums, b.mul(row, n))
    step = b.loop(0, chunk.depth)
    factor, rhs = step.load(step.offset(lhs, step.args[0])), step.offset(chunk.b, step.mul(step.args[0], n))
    body = step.nest([n], independent=True)
    add, multiply = dot_operands.add_and_multiply(factor.type)
    cell = body.offset(sums, body.args[0])
    body.store(cell, body(add, body.load(cell), body(multiply, factor, body.load(body.offset(rhs, body.args[0])))))
