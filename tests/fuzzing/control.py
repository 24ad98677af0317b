"""Loops, branches and early returns."""

from contextlib import contextmanager
from math import inf, prod

from support.kernel_builder import Expr

from fuzzing import inline_ptx
from fuzzing.building import INT_MAX, INT_MIN, Counter, computes, exact_up_to
from fuzzing.collectives import dot
from tt_opt.dialects import arith, cf, scf, tt
from tt_opt.ir import Builder
from tt_opt.ir.types import i1

MOST_REPEATS = 48
MOST_TRIPS = 6


def return_early(g, condition=None):
    k = g.k
    leave, stay = k.function.region.add_block(), k.function.region.add_block()
    k.b.create(cf.CondBranch, (condition or g.value((), i1)).value).successors = [leave, stay]
    k.b.anchor.erase()
    Builder.at_end(leave).create(tt.Return)
    k.b = Builder.before(Builder.at_end(stay).create(tt.Return))


@contextmanager
def inside(g, block):
    terminator = Builder.at_end(block).create(scf.Yield)
    with g.scope(), g.k.inserting(Builder.before(terminator)):
        yield terminator


def may_loop(g):
    return prod(counter.count for counter in g.k.counters) * 4 <= MOST_REPEATS and len(g.scopes) < 4


@contextmanager
def loop(g, step=None, most_trips=MOST_TRIPS):
    rng, k = g.rng, g.k
    trips = min(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 6]), most_trips)
    op, counter = _grid_stride(g, trips) if not step and g.chance(0.07) else _counted(g, trips, step)
    for name, number, probability in [("tt.num_stages", rng.randint(1, 4), 0.3), ("tt.loop_unroll_factor", 2, 0.05)]:
        if g.chance(probability):
            op.attrs[name] = number
    k.counters.append(counter)
    with inside(g, op.body):
        if g.chance(0.02):
            inline_ptx.mark_synchronising(k)
        yield op
    k.counters.pop()


def _counted(g, trips, step):
    rng, k = g.rng, g.k
    first, step = (0, step) if step else (rng.choice([0, 0, 0, 3]), rng.choice([1, 1, 2, 3, *g.sizes]))
    length, direction = trips * step - rng.choice([0, 0, rng.randrange(step)]), -1 if g.chance(0.1) else 1
    if g.chance(0.1):  # Below zero, or near an end of i32, which a step beyond the last trip may pass.
        reach, end = (trips + 1) * step, INT_MAX if direction > 0 else INT_MIN + 1
        first = rng.choice([-3, -2 * step, INT_MAX - reach, INT_MIN + reach, end - direction * max(length, 0)])
    elif direction < 0:
        first = rng.choice([length, trips * step - step, 0])
    upper = k.number(first + direction * length)
    if g.chance(0.15) and abs(first) < 2**30:  # The trip count differs between programs.
        own = g.programs[0].value * (direction * step) + (first + direction * step)
        upper = k.op(arith.MinSI if direction > 0 else arith.MaxSI, upper, own)
    stride = k.unknown(direction * step) if direction < 0 or g.chance(0.1) else k.constant(step)
    lower = k.number(first) if first or g.chance(0.1) else k.constant(0)
    op = scf.for_loop(k.b, lower.value, upper.value, stride.value)
    return op, Counter(Expr(k, op.induction), max(trips, 1), first, direction * step, op)


def _grid_stride(g, count):
    """The programs along x share `count` trips. Nothing can be carried from tile to tile, which are not neighbours."""
    k = g.k
    op = scf.for_loop(k.b, k.program_id().value, k.number(count).value, g.num_programs("x").value)
    return op, Counter(Expr(k, op.induction), max(count, 1))


def carry(g, firsts, update, step=None):
    """`update(*values)` gives the next values."""
    with loop(g, step) as op:
        values = [Expr(g.k, op.add_carried(first.value)) for first in firsts]
        for value, following in zip(values, update(*values)):
            op.set_yielded(value.value.index - 1, following.value)
    return [Expr(g.k, op.results[value.value.index - 1]) for value in values]


def looped(g, shape, element, bound):
    if not may_loop(g) or not computes(element) or bound < 8:
        return None
    share, style = exact_up_to(element) // 8 if bound == inf else bound // 8, g.rng.random()
    share = share if element.is_float else inf

    def update(carried):
        if style < 0.4 and (total := dot(g, shape, element, 2 * share, carried)):
            return [total]
        g.scopes[-1].append((carried, 8 * share))
        return [carried + g.value(shape, element, share) if style < 0.8 else g.value(shape, element, 8 * share)]

    return carry(g, [g.value(shape, element, share)], update)[0]


def while_loop(k, inits, condition):
    """`condition(*values)` is the test. The caller fills the body, the block of `after`."""
    types = [init.type for init in inits]
    op = k.b.create(scf.While, [init.value for init in inits], types=types)
    before, _ = (region.add_block(types) for region in op.regions)
    with k.inserting(Builder.at_end(before)):
        k.b.create(scf.Condition, condition(*(Expr(k, arg) for arg in before.args)).value, list(before.args))
    return op


def repeated_while(g, shape, element, bound):
    if len(g.scopes) > 2:
        return None
    k, bound = g.k, min(bound, exact_up_to(element))
    inits = [k.number(g.rng.randrange(4)), g.value(shape, element, bound)]
    op = while_loop(k, inits, lambda left, value: left.compare("sgt", 0))
    left, value = (Expr(k, arg) for arg in op.after.block.args)
    with inside(g, op.after.block) as end:
        g.scopes[-1].append((value, bound))
        end.values = [(left - 1).value, g.value(shape, element, bound).value]
    return Expr(k, op.results[1])


def branched(g, shape, element, bound):
    if len(g.scopes) > 3:
        return None
    branch = g.k.b.create(scf.If, g.value((), i1).value, types=[element.with_shape(shape)])
    for region in branch.regions:
        with inside(g, region.add_block()) as end:
            end.values = [g.value(shape, element, bound).value]
    return Expr(g.k, branch.results[0])
