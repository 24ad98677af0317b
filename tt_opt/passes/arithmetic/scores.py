"""Less arithmetic on attention's scores, between the dot that makes them and their exponential.

    s = select(mask, x * c, -inf) * d                  t = select(mask, x, -inf)
    m = max(s)                               =>        m = max(t) * cd
    p = exp2(s - m)                                    p = exp2(fma(t, cd, -m))

A positive constant keeps order and -inf, so it moves past the select and the maximum exactly. Merging two constants
rounds their product in place of `x * c`, which leaves the bound on the error as it was.

A `tanh` on the way is a soft cap. It is marked, and is then quicker for small arguments, and as accurate.
"""

from math import inf

from tt_opt.analysis.float_flow import destinations, function_of, is_maximum, is_plain_score
from tt_opt.dialects import arith, math, tt
from tt_opt.dialects.arith import constant_value
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import f32
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Settings

_MODERATE = 2.0**32  # Products of two such scales are far from both ends of f32.


@register_pass("simplify-scores", target="nvidia")
def run(module: Module, options: Settings) -> None:
    """Merge the constant scales between a dot and an exponential, and shorten the usual case of a soft cap."""
    scores = {op for dot in module.find(tt.Dot) for op in _arithmetic_on(dot.result)}
    ops = [op for op in module.walk() if op in scores and op.result.type.element is f32 and _is_exponent(op.result)]
    for op in ops:
        if function_of(op) == "tanh" and "fast" not in op.attrs.get("symbol", ""):
            op.attrs[markers.SOFT_CAP] = UNIT
            op.remark("threads in which all arguments of this tanh are small take a shorter path")
        elif isinstance(op, arith.MulF) and _scaled(op.result):
            _absorb_scale(op)
            if is_plain_score(op.lhs):  # With a bias the error of m is huge, and an FMA would show it.
                _scale_last(op)
    if ops:
        erase_dead_ops(module)


def _is_before_power(op: Op) -> bool:
    return bool(op.traits & ELEMENTWISE) and function_of(op) not in ("exp", "exp2")


def _arithmetic_on(scores: Value) -> list[Op]:
    values = [scores]
    for value in values:
        values += [user.result for user in value.users if _is_before_power(user) and user.result not in values]
    return [value.op for value in values if value.op]


def _is_exponent(value: Value) -> bool:
    return any(function_of(op) in ("exp", "exp2") for op in destinations(value, _is_before_power))


def _scaled(value: Value) -> tuple[Value, float] | None:
    """The tensor and the positive constant whose product this is."""
    product = value.defined_by(arith.MulF)
    scale = constant_value(product.rhs) if product else None
    if not (product and scale and value.type.element is f32) or markers.EXACT in product.attrs:
        return None
    return (product.lhs, scale) if 1 / _MODERATE < scale < _MODERATE else None


def _absorb_scale(product: arith.MulF) -> None:
    choice = product.lhs.defined_by(arith.Select)
    is_masked = choice and constant_value(choice.false_value) == -inf and len(choice.result.users) == 1
    inner, outer = _scaled(choice.true_value if choice and is_masked else product.lhs), _scaled(product.result)
    # A first scale above 1 may overflow where a second below 1 would have brought the number back.
    if not (inner and outer) or inner[1] > 1 > outer[1]:
        return
    if choice:
        choice.true_value = inner[0]
    else:
        product.lhs = inner[0]
    product.rhs = arith.constant(Builder.before(product), f32.round(inner[1] * outer[1]), product.result.type)
    product.remark("two scales of these scores are now one")


def _scale_last(product: arith.MulF) -> None:
    for user in list(product.result.users):
        b, users = Builder.after(user), [later for result in user.results for later in result.users]
        if is_maximum(user):
            user.set_operand(0, product.lhs)
            scale = arith.constant(b, constant_value(product.rhs), user.result.type)
            user.result.replace_uses(b(arith.MulF, user.result, scale), users)
        elif isinstance(user, arith.SubF) and user.rhs is not product.result:
            # Spelled out, since LLVM would move the product back into the select.
            user.replace_with(b(math.Fma, product.lhs, product.rhs, b(arith.NegF, user.rhs)))
