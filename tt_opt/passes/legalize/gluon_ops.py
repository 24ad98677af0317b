"""`--expand-gluon-ops`: spell out the ops that stand for several plain ones.

    %x, %m = ttng.tmem_load %t {redOp = max}      =>     %x = ttng.tmem_load %t;  %m = tt.reduce max %x, axis = 1
    ttng.packed_arith add %a, %b                  =>     arith.addf %a, %b

The plain ops give the same bits: a maximum does not depend on the order, and a packed op rounds each half by itself.
"""

from tt_opt.dialects import arith, math, tt, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_PACKED: dict[str, type[Op]] = {
    "add": arith.AddF,
    "sub": arith.SubF,
    "mul": arith.MulF,
    "fma": math.Fma,
    "min": arith.MinNumF,
    "max": arith.MaxNumF,
}
_KEEPING_NAN: dict[str, type[Op]] = {"min": arith.MinimumF, "max": arith.MaximumF}


@register_pass("expand-gluon-ops", target="gpu")
def run(module: Module, options: Options) -> None:
    """Spell out packed arithmetic, and the reductions of loads from tensor memory."""
    for op in module.walk():
        if isinstance(op, ttng.PackedArith):
            _unpack(op)
        elif isinstance(op, ttng.TmemLoad) and op.reduction:
            _reduce_afterwards(op)


def _unpack(op: ttng.PackedArith) -> None:
    b, type, operands = Builder.before(op), op.result.type, []
    for value in op.values:
        element = value.type.element
        if not (element.is_float and element.bits >= 16 and (value.type is type or element.bits < type.element.bits)):
            raise op.error(f"no GPU of ours has packed arithmetic from {element} to {type.element}")
        operands.append(value if value.type is type else b(arith.ExtF, value, type=type))
    op.replace_with(b(_PACKED[op.kind], *operands))


def _reduce_afterwards(load: ttng.TmemLoad) -> None:
    b, name, reduced = Builder.after(load), load.reduction, load.results[-1]
    assert name is not None
    del load.attrs["redOp"]
    source = b(math.AbsF, load.result) if load.attrs.pop("abs", False) else load.result
    reduce = b.create(tt.Reduce, [source], axis=1)
    body = Builder.at_end(reduce.region.add_block([source.type.element] * 2))
    combine = (_KEEPING_NAN if load.attrs.pop("NaN", False) else _PACKED)[name]
    body.create(tt.ReduceReturn, [body(combine, *body.block.args)])
    reduced.replace_uses(reduce.result)
    load.remove_result(reduced.index)
