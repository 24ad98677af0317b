"""Unrolling the loops that carry `tt.loop_unroll_factor`.

    for %i = 0 to %n {factor = 2}            for %i = 0 to %n - %n % 2 step 2:  body(%i); body(%i + 1)
      body(%i)                        =>     for %i = %n - %n % 2 to %n:        body(%i)

The same iterations run in the same order. `split_point` sees to it that no bound overflows.
"""

from collections.abc import Mapping, Sequence

from tt_opt.dialects import arith, scf
from tt_opt.dialects.arith import constant
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.limits import MAX_FUNCTION_OPS
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options

FACTOR = "tt.loop_unroll_factor"
LARGEST_FACTOR = 4096
MAX_OPS = 200_000


@register_pass("loop-unroll", aliases=("triton-loop-unroll",))
def run(module: Module, options: Options) -> None:
    """Unroll the loops that carry `tt.loop_unroll_factor`."""
    loops = [loop for loop in reversed(module.find(scf.For)) if FACTOR in loop.attrs]
    if not loops:
        return
    factors = {loop: _take_factor(loop) for loop in loops}
    for function in module.functions:
        if _unrolled_size(function, factors) > MAX_FUNCTION_OPS:
            raise function.error(f"unrolling would give this function over {MAX_FUNCTION_OPS} ops; lower the factors")
    for loop, factor in factors.items():
        if factor > 1:
            _unroll(loop, factor)
    canonicalize(module)


def _take_factor(loop: scf.For) -> int:
    factor = loop.attrs.pop(FACTOR)
    factor = getattr(factor, "pattern", factor)
    if not isinstance(factor, int) or factor > LARGEST_FACTOR:
        raise loop.error(f"the unroll factor must be an integer of at most {LARGEST_FACTOR}, not {factor}")
    return factor


def _unrolled_size(op: Op, factors: Mapping[scf.For, int]) -> int:
    """Worked out beforehand, so that a refusal costs no unrolling."""
    inside = (inner for region in op.regions for block in region.blocks for inner in block)
    size = 1 + sum(_unrolled_size(inner, factors) for inner in inside)
    if not isinstance(op, scf.For) or (factor := factors.get(op, 1)) <= 1:
        return size
    if factor * size > MAX_OPS:
        raise op.error(f"unrolling this loop {factor} times would make over {MAX_OPS} ops; lower the factor")
    iterations = trip_count(op)
    return size * (iterations if iterations is not None and iterations <= factor else factor + 1)


def _unroll(loop: scf.For, factor: int) -> None:
    b = Builder.before(loop)
    iterations = trip_count(loop)
    if iterations is not None and iterations <= factor:
        loop.remark(f"unrolled all {iterations} iterations")
        loop.replace_with(*_repeat(b, loop, loop.lower, loop.inits, iterations))
        return
    loop.remark(f"unrolled {factor} times, with a second loop for the iterations left over")
    split, long_step = split_point(b, loop, factor)
    main = scf.for_loop(b, loop.lower, split, long_step, loop.inits)
    main.attrs = dict(loop.attrs)
    inner = Builder.at_end(main.body)
    inner.create(scf.Yield, _repeat(inner, loop, main.induction, main.carried, factor))
    loop.lower, loop.inits = split, main.results
    loop.attrs["tt.num_stages"] = 1


def split_point(b: Builder, loop: scf.For, factor: int) -> tuple[Value, Value]:
    """Where the last whole group ends, and the step of a group.

    The span is unsigned, since that of -2e9..2e9 does not fit an i32. A step too long to multiply gives no group.
    """
    type = loop.step.type
    maximum = arith.MaxUI if loop.is_unsigned else arith.MaxSI
    fits = b(arith.CmpI, loop.step, constant(b, ((1 << (type.bits - 1)) - 1) // factor, type), predicate="ule")
    long_step = b(arith.Select, fits, b(arith.MulI, loop.step, constant(b, factor, type)), loop.step)
    span = b(arith.SubI, b(maximum, loop.upper, loop.lower), loop.lower)
    groups = b(arith.DivUI, span, b(arith.MaxUI, long_step, constant(b, 1, type)))  # An empty loop may step by 0.
    covered = b(arith.MulI, groups, long_step)
    return b(arith.Select, fits, b(arith.AddI, loop.lower, covered), loop.lower), long_step


def _repeat(b: Builder, loop: scf.For, first: Value, carried: Sequence[Value], count: int) -> Sequence[Value]:
    for copy in range(count):
        induction = b(arith.AddI, first, b(arith.MulI, loop.step, constant(b, copy, first.type)))
        mapping = dict(zip(loop.body.args, [induction, *carried]))
        for op in loop.body.without_terminator():
            b.clone(op, mapping)
        carried = [mapping.get(value, value) for value in loop.yielded]
    return carried
