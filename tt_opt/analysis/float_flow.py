"""Where a float comes from and where it goes, and so how much of its precision anybody can see."""

from collections.abc import Callable, Iterator
from math import frexp, inf

from tt_opt.dialects import arith, libdevice, math, scf, tt
from tt_opt.dialects.arith import constant_value
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import f16

_MAXIMA = (arith.MaximumF, arith.MaxNumF)
_EXTREMA = (*_MAXIMA, arith.MinimumF, arith.MinNumF)
_ARITHMETIC = (arith.AddF, arith.SubF, arith.MulF, arith.DivF, math.Fma)
_KEEP_RELATIVE_ERROR = (arith.NegF, math.AbsF, *_EXTREMA, tt.ClampF)
_ROOTS = ("sqrt", "rsqrt")
_SMOOTH_FUNCTIONS = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "erf", *_ROOTS)
_NARROW_BITS = 16


def function_of(op: Op | None) -> str | None:
    """The name of the function that a `math` op or a call of libdevice computes, such as "exp"."""
    if isinstance(op, tt.ExternElementwise):
        known = libdevice.FUNCTIONS.get(op.symbol)
        is_well_formed = known and libdevice.lookup(op.symbol, [operand.type.element for operand in op.operands])
        return known.operation if known and is_well_formed and op.pure else None
    return op.name.removeprefix("math.") if isinstance(op, math.FloatUnary) else None


def combined_by(op: Op | None) -> Op | None:
    """The one op that a reduction of one tensor combines two elements with."""
    if not isinstance(op, tt.Reduce) or len(op.sources) != 1 or len(op.region.blocks) != 1:
        return None
    step = op.combiner.terminator.operands[0].op
    return step if step and set(step.operands) == set(op.combiner.args) else None


def is_sum(op: Op | None) -> bool:
    """Whether this is a reduction that adds floats."""
    return isinstance(combined_by(op), arith.AddF)


def is_maximum(op: Op | None) -> bool:
    """Whether this is a reduction that finds the greatest float."""
    return isinstance(combined_by(op), _MAXIMA)


def is_plain_score(value: Value) -> bool:
    """Whether this is a dot's result with no bias, and no finite number for "masked off". Those may be huge."""
    choice = value.defined_by(arith.Select)
    if choice and constant_value(choice.false_value) == -inf:
        return is_plain_score(choice.true_value)
    if isinstance(value.op, tt.Dot):  # A bias that is added to a dot has become its accumulator.
        return is_plain_score(value.op.c)
    return constant_value(value) == 0 or function_of(value.op) == "tanh"


def unbroadcast(value: Value) -> Value:
    """What `value` repeats, or else itself."""
    return value.op.src if isinstance(value.op, tt.Broadcast | tt.Splat) else value


def row_reduction(value: Value) -> tt.Reduce | None:
    """The reduction whose result `value` repeats along the rows that it was found in."""
    value = unbroadcast(value)
    if not isinstance(value.op, tt.ExpandDims):
        return None if value.type.is_tensor else value.defined_by(tt.Reduce)
    reduction = value.op.src.defined_by(tt.Reduce)
    return reduction if reduction and reduction.axis == value.op.axis else None


def carrying_loop(value: Value) -> scf.For | None:
    """The loop that hands `value` from one iteration to the next."""
    loop = value.block.parent_op
    return loop if value.op is None and isinstance(loop, scf.For) and value is not loop.induction else None


def _copied_from(value: Value) -> list[Value]:
    """The values among whose elements each element of `value` is; none if it is computed."""
    op = value.op
    if loop := carrying_loop(value):
        return [loop.inits[value.index - 1], loop.yielded[value.index - 1]]
    if isinstance(op, scf.For):
        return [op.carried[value.index]]
    if isinstance(op, scf.If):
        return [region.block.terminator.operands[value.index] for region in op.regions]
    if isinstance(op, arith.Select):
        return [op.true_value, op.false_value]
    return [op.src] if isinstance(op, tt.Rearrangement) else []


def _copies(user: Op, index: int) -> list[Value]:
    """The values into which a user merely copies its float operand; none if it does more with it."""
    outer = user.parent_op
    if isinstance(user, scf.For):
        place = index - len(user.operands) + len(user.inits)
        return [user.carried[place], user.results[place]]
    if isinstance(user, scf.Yield) and isinstance(outer, scf.For):
        return [outer.carried[index], outer.results[index]]
    if isinstance(user, scf.Yield) and isinstance(outer, scf.If):
        return [outer.results[index]]
    return [user.result] if isinstance(user, arith.Select | tt.Rearrangement) else []


def origins(value: Value, looks_through: Callable[[Op], bool] = lambda op: False) -> Iterator[Value]:
    """The values that `value` is made of, by copying and by the ops that the search looks through."""
    seen, pending = {value}, [value]
    while pending:
        value = pending.pop()
        sources = _copied_from(value)
        if not sources and value.op and looks_through(value.op):
            sources = value.op.operands
        if not sources:
            yield value
        pending += [source for source in sources if source not in seen]
        seen.update(sources)


def destinations(value: Value, looks_through: Callable[[Op], bool] = lambda op: False) -> Iterator[Op]:
    """The ops at which `value` ends up, by copying and by the ops that the search looks through."""
    seen, pending = {value}, [value]
    while pending:
        for user, index in pending.pop().uses():
            results = _copies(user, index)
            if not results and looks_through(user):
                results = user.results
            if not results:
                yield user
            pending += [result for result in results if result not in seen]
            seen.update(results)


def is_never_negative(value: Value) -> bool:
    """Whether each element is zero, positive or NaN."""

    def is_square(op: Op | None) -> bool:
        return isinstance(op, arith.MulF) and op.lhs is op.rhs

    def keeps_sign(op: Op) -> bool:
        return is_sum(op) or (isinstance(op, arith.AddF | arith.MulF) and not is_square(op))

    def holds(origin: Value) -> bool:
        number = arith.constant_value(origin)
        if number is not None:
            return not number < 0
        return is_square(origin.op) or function_of(origin.op) in ("exp", "exp2", "absf")

    return all(map(holds, origins(value, keeps_sign)))


def is_rounded(value: Value) -> bool:
    """Whether `value` comes from arithmetic that rounds, and so may be off by half a unit in its last place already.

    A product with a power of two is exact, and so, as a rule, are sums and products of 16-bit floats.
    """

    def is_exact(op: Op) -> bool:
        numbers = [arith.constant_value(operand) for operand in op.operands]
        if isinstance(op, arith.MulF | arith.DivF):
            return any(number is not None and abs(frexp(number)[0]) == 0.5 for number in numbers)
        return isinstance(op, arith.NegF) or (isinstance(op, arith.AddF | arith.SubF) and 0 in numbers)

    def rounds(origin: Value) -> bool:
        return isinstance(origin.op, _ARITHMETIC) and not all(map(_is_short, origins(origin, adds_or_multiplies)))

    def adds_or_multiplies(op: Op) -> bool:
        return is_exact(op) or isinstance(op, arith.AddF | arith.SubF | arith.MulF | math.Fma)

    return all(isinstance(origin.op, arith.Constant) or rounds(origin) for origin in origins(value, is_exact))


def _is_short(value: Value) -> bool:
    """Whether it is an integer, or has no more digits than a 16-bit float."""
    number = arith.constant_value(value)
    if number is not None:
        return f16.round(digits := frexp(number)[0]) == digits
    return isinstance(value.op, arith.ExtF | tt.FpToFp | arith.SIToFP | arith.UIToFP)


def narrows(op: Op) -> bool:
    """Whether it rounds to 16 bits or fewer."""
    return isinstance(op, arith.TruncF | tt.FpToFp) and op.result.type.element.bits <= _NARROW_BITS


def is_narrowed(value: Value) -> bool:
    """Whether all that depends on `value` does so continuously, and is rounded to 16 bits or fewer before it is seen.

    Terms may cancel on the way. A comparison, a cast to an integer or a store of f32 makes the answer no.
    """

    def is_continuous(op: Op) -> bool:
        is_elementary = isinstance(op, (*_ARITHMETIC, *_KEEP_RELATIVE_ERROR)) or function_of(op) in _SMOOTH_FUNCTIONS
        return is_elementary or is_sum(op) or is_maximum(op)

    return all(map(narrows, destinations(value, is_continuous)))


def is_narrowed_without_growth(value: Value) -> bool:
    """Whether `value` is narrowed, and nothing on the way amplifies its relative error."""

    def keeps_relative_error(op: Op) -> bool:
        if isinstance(op, arith.MulF | arith.DivF):
            return not _compounds(op)
        if isinstance(op, arith.AddF) or is_sum(op):  # Terms of one sign cannot cancel.
            return all(map(is_never_negative, op.operands))
        return isinstance(op, _KEEP_RELATIVE_ERROR) or function_of(op) in _ROOTS or is_maximum(op)

    return all(map(narrows, destinations(value, keeps_relative_error)))


def _compounds(product: Op) -> bool:
    """Whether a product feeds itself around a loop, so that the errors of its factors add up without limit."""
    if product.enclosing(scf.For) is None:
        return False
    return product in destinations(product.result, lambda op: op is not product)
