"""The scalar regions of reductions, scans and maps. Straight code can run on vectors; the rest becomes a function."""

from collections.abc import Sequence
from itertools import count
from math import inf, nan

from tt_opt.dialects import arith, math, scf, tt
from tt_opt.dialects.builtin import module_of
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Region, Value
from tt_opt.ir.traits import CONSTANT, ELEMENTWISE, TERMINATOR
from tt_opt.ir.types import FunctionType

_EXACT = (
    *(arith.Constant, arith.Select, arith.NegF, arith.ExtF, arith.Bitcast, tt.Bitcast, math.AbsF),
    *(arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF),
)
_IDENTITIES: dict[type[Op], float] = {
    arith.AddF: -0.0,
    arith.MulF: 1,
    arith.MaxNumF: nan,
    arith.MinNumF: nan,
    arith.MaximumF: -inf,
    arith.MinimumF: inf,
    **dict.fromkeys((arith.AddI, arith.OrI, arith.XOrI, arith.MaxUI), 0),
    **dict.fromkeys((arith.AndI, arith.MinUI), -1),
}


def is_straight(region: Region) -> bool:
    return len(region.blocks) == 1 and all(op.traits & (ELEMENTWISE | CONSTANT | TERMINATOR) for op in region.block)


def needs_tree(op: Op) -> bool:
    """Whether the op's combiner rounds, so that the shape of the sum decides its error."""
    inside = [inner for inner in op.regions[0].block if not isinstance(inner, _EXACT)]
    return any(result.type.is_float for inner in inside for result in inner.results)


def only_op(combiner: Region) -> Op | None:
    """The op that makes the result of the two arguments, if the combiner holds nothing else."""
    op, *rest = combiner.block
    is_plain = len(rest) == 1 and rest[0].operands == op.results and set(op.operands) == set(combiner.block.args)
    return op if is_plain else None


def identity_of(combiner: Region) -> float | None:
    op = only_op(combiner)
    return _IDENTITIES.get(type(op)) if op else None


def outline(op: Op) -> tuple[tt.Func, list[Value]]:
    """A function with the op's region as its body, and the outer values that are its last arguments."""
    module, region = module_of(op), op.regions[0]
    inside = [inner for block in region.blocks for outer in block for inner in outer.walk()]
    extras = list({value: None for inner in inside for value in inner.operands if not op.contains(value)})
    terminators = [block.terminator for block in region.blocks]
    ends = [end for end in terminators if not end.successors and not isinstance(end, scf.Yield)]
    types = FunctionType(tuple(v.type for v in (*region.block.args, *extras)), tuple(v.type for v in ends[0].operands))
    name = next(name for number in count() if not module.function(name := f"region.{number}"))
    b = Builder.at_end(module.body).located_at(op)
    function = b.create(tt.Func, sym_name=name, function_type=types, sym_visibility="private")
    function.region.take_blocks(region)
    for value in extras:
        value.replace_uses(function.body.add_arg(value.type), [user for user in inside if value in user.operands])
    for end in ends:
        Builder.before(end).create(tt.Return, end.operands)
        end.erase()
    return function, extras


def call(b: Builder, function: tt.Func, arguments: Sequence[Value]) -> list[Value]:
    return b.create(tt.Call, arguments, callee=function.sym_name, types=function.function_type.results).results
