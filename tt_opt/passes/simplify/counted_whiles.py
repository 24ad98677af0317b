"""A `while` loop with dots that only counts up to a bound becomes a `for` loop, which the later passes can take apart.

    while i < n:                     for j in range(i, n, 64):
        body(i)               =>         body(j)
        i += 64

They differ only if `i + step` overflows. With a step that is a power of two, `i` then comes round to the same numbers,
of which none reaches `n`: such a loop never ends.
"""

from tt_opt.analysis.integers.affine import order_of
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.targets.options import Options


@register_pass("count-while-loops", target="gpu")
def run(module: Module, options: Options) -> None:
    """Turn a while loop with dots into a for loop, if it counts to a fixed bound by a power of two."""
    changed = False
    for loop in [loop for loop in module.find(scf.While) if loop.find(tt.Dot)]:
        if counted := _counter(loop):
            loop.remark("this while loop only counts, and so is treated as a for loop")
            _replace(loop, *counted)
            changed = True
        else:
            loop.remark("this while loop stays one: it does not count to a fixed bound by a power of two")
    if changed:
        canonicalize(module)


def _counter(loop: scf.While) -> tuple[int, Value, int] | None:
    """Which of the carried values counts, its bound, and its step."""
    test, body = loop.before.block, loop.after.block
    condition, *passed = test.terminator.operands
    order = order_of(condition)
    if not (order and order.is_strict and order.is_signed) or test.without_terminator() != [condition.op]:
        return None
    if order.smaller not in passed or loop.contains(order.larger) or not set(passed) <= set(test.args):
        return None
    following = body.terminator.operands[order.smaller.index].defined_by(arith.AddI)
    if not following or following.lhs is not body.args[passed.index(order.smaller)]:
        return None
    step = arith.constant_value(following.rhs) or 0
    return (order.smaller.index, order.larger, step) if step > 0 and step & (step - 1) == 0 else None


def _replace(loop: scf.While, index: int, bound: Value, step: int) -> None:
    """The counter is still carried too, for those who read it after the loop."""
    b, body = Builder.before(loop), loop.after.block
    passed = [value.index for value in loop.before.block.terminator.operands[1:]]
    counted = scf.for_loop(b, loop.inits[index], bound, arith.constant(b, step, bound.type), loop.inits)
    counted.attrs |= loop.attrs
    for argument, source in zip(body.args, passed):
        argument.replace_uses(counted.induction if source == index else counted.carried[source])
    for op in list(body):
        counted.body.insert(op.detach())
    loop.replace_with(*(counted.results[source] for source in passed))
