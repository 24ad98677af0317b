"""Moving runs of finished ops into functions. Whatever they use becomes a parameter: tiles, pointers, descriptors."""

from support.kernel_builder import Expr

from tt_opt.dialects import arith, cf, scf, tt
from tt_opt.ir import Builder
from tt_opt.ir.traits import TERMINATOR
from tt_opt.ir.types import FunctionType, i1


def outline(k, ops, wanted=()):
    """Replaces the ops by a call, which is returned. Its first results stand for the values `wanted`."""
    inner = dict.fromkeys(nested for op in ops for nested in op.walk())
    made = dict.fromkeys(result for op in ops for result in op.results)
    used = [value for op in ops for value in (*op.operands, *op.free_values()) if value not in made]
    constants = [value.op for value in dict.fromkeys(used) if value.defined_by(arith.Constant)]
    arguments = [value for value in dict.fromkeys(used) if value.op not in constants]
    results = [*wanted, *(v for v in made if v not in wanted and any(user not in inner for user in v.users))]
    signature = FunctionType(*(tuple(value.type for value in values) for values in (arguments, results)))
    function = Builder.at_end(k.module.body).create(
        tt.Func, sym_name=f"f{len(k.module.functions)}", function_type=signature, sym_visibility="private"
    )
    function.attrs["noinline"] = k.chance(0.5)
    b = Builder.at_end(function.region.add_block(signature.inputs))
    mapping = dict(zip(arguments, function.params))
    for op in (*constants, *ops):
        last = b.clone(op, mapping)
    end = b.create(tt.Return, [mapping[value] for value in results])
    if isinstance(last, scf.If) and k.chance(0.8):
        _return_early(function, last, end)
    call = Builder.after(ops[-1]).create(tt.Call, arguments, types=signature.results, callee=function.sym_name)
    for old, new in zip(results, call.results):
        old.replace_uses(new)
    for op in reversed(ops):
        op.erase()
    return call


def _return_early(function, branch, end):
    """Each side of the function's last op gets a return of its own."""
    sides = [function.region.add_block() for _ in branch.regions]
    for region, side in zip(branch.regions, sides):
        given = {}
        if region.blocks:
            given = dict(zip(branch.results, region.block.terminator.operands))
            for op in region.block.without_terminator():
                side.insert(op.detach())
        Builder.at_end(side).create(tt.Return, [given.get(value, value) for value in end.operands])
    Builder.before(end).create(cf.CondBranch, branch.condition).successors = sides
    end.erase()
    branch.erase()


def outline_some(k):
    """Any run will do: in a loop, in the region of a reduction, or in a function that was made before."""
    for _ in range(k.rng.choice([1, 1, 2, 3, 5])):
        ops = [op for op in k.module.walk()[1:] if not op.traits & TERMINATOR and not isinstance(op, tt.Func)]
        weights = [1 + 30 * isinstance(op, scf.If) + 8 * bool(op.regions or any(op.effects())) for op in ops]
        run, length = k.rng.choices(ops, weights), k.rng.choice([1, 2, 5, 10, 30, 100])
        while len(run) < length and run[0].prev:
            run.insert(0, run[0].prev)
        outline(k, run)


def _last_made(b):
    return b.anchor.prev if b.anchor else b.block.last


def called_twice(g, shape, element, bound):
    """f(f(x)), for a function that is generated around x."""
    if len(g.scopes) > 3:
        return None
    k, first = g.k, g.value(shape, element, bound)
    if first.value.defined_by(arith.Constant):
        return first
    before = _last_made(k.b)
    with g.scope():
        result = k.make(arith.Select, g.value(shape, i1), first, g.value(shape, element, bound))
    ops = [_last_made(k.b)]
    while ops[0].prev not in (before, None):
        ops.insert(0, ops[0].prev)
    call = outline(k, ops, [result.value])
    return Expr(k, k.b.clone(call, {first.value: call.results[0]}).results[0])
