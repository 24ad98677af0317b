"""A warp group whose 64 rows are all padding leaves the tensor cores to the others.

    for k:  wait(full);  acc = dot(…, acc);  arrive(empty)        if any of this group's rows will be stored:
    store acc, mask=tokens < count                          =>        for k:  wait(full);  acc = dot(…);  arrive(empty)
                                                                  else:
                                                                      for k:  wait(full);  arrive(empty)

Experts and packed sequences fill only a part of their last tile. Legal because those rows of the sums reach only
elements that the stores mask off. The warp groups take different paths, so the loop must have no barrier.
"""

from functools import partial, reduce

from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.analysis.origins import roots_of
from tt_opt.analysis.registers import registers_to_hold
from tt_opt.analysis.row_flow import Rows, masks_reached
from tt_opt.analysis.scratch import is_arithmetic
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import Encoding, Type
from tt_opt.layout import LinearLayout
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.passes.layouts.recomputation import Recomputer, recipe_of
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.pipelining.fed_dots import fed_dots
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.passes.tensor_cores.accelerate_matmul import WGMMA_ROWS
from tt_opt.passes.warp_specialization.channels import FULL_SUMS
from tt_opt.passes.warp_specialization.persistence import dealt_programs
from tt_opt.passes.warp_specialization.tickets import draws_in, loop_over_tickets
from tt_opt.passes.warp_specialization.tile_order import ancestors
from tt_opt.targets.options import Options

_DOTS = (ttng.WarpGroupDot, ttng.WarpGroupDotWait, ttng.FenceAsyncShared)
_BY_EACH_WARP = (scf.Yield, ttng.WaitBarrier, ttng.ArriveBarrier, *_DOTS)


@register_pass("draw-padded-programs", target="nvidia")
def draw_padded_programs(module: Module, options: Options) -> None:
    """Let the CTAs of a product whose padding will be skipped draw their programs, so that they end together.

    Not with smaller tiles: the L2 cache then limits the speed, and serves CTAs worse that have fallen out of step.
    """
    for programs in [loop for kernel in tma_kernels(module) for loop in dealt_programs(kernel)]:
        loop = innermost_loops(programs)[0]
        if registers_to_hold(dot.result for dot in fed_dots(loop)) < FULL_SUMS or not masks_of_padding(loop):
            continue
        loop.remark("the CTAs draw their programs from a counter, since those with much padding end early")
        first, count, ctas = programs.operands[:3]
        drawn, b, number = loop_over_tickets(Builder.before(programs), first, ctas, count)
        drawn.attrs |= programs.attrs
        programs.induction.replace_uses(number)
        for op in programs.body.without_terminator():
            b.insert(op.detach())
        programs.erase()


@register_pass("skip-padded-rows", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Let a warp group skip the dots of a product if a loaded mask keeps all of its rows from being stored."""
    for special in filter(draws_in, module.find(ttg.WarpSpecialize)):  # Else the other CTAs would end no sooner.
        for loop in innermost_loops(special):
            if not _is_done(loop) and (masks := masks_of_padding(loop)) and (stretch := _until_summed(loop)):
                loop.remark("a warp group skips these dots if none of its rows will be stored")
                _skip_unless(_is_any_row_stored(loop, masks), stretch)
                erase_dead_ops(special)


def _is_done(loop: scf.For) -> bool:
    return isinstance(branch := loop.parent_op, scf.If) and ttng.AnyInWarp in map(type, ancestors([branch.condition]))


def masks_of_padding(loop: scf.For) -> list[Value]:
    """For each store that a product's rows reach, the loaded mask of those rows. Empty unless each has one."""
    dots = loop.find(ttng.WarpGroupDot)
    if len({dot.result.type for dot in dots}) != 1 or any(dot.a.type.is_tensor for dot in dots):
        return []
    if not any(_rows_of_groups(dots[0].result.type)):
        return []
    reached = [masks_reached(dot.result, 0, lambda carrier: carrier is loop) for dot in dots]
    if not all(reached):
        return []
    masks = [_loaded_row_mask(rows, loop) for stores in reached for rows in stores or ()]
    found = list(dict.fromkeys(mask for mask in masks if mask))
    return found if all(masks) and not _updates_in_place(loop.enclosing(tt.Func) or loop, found) else []


def _updates_in_place(kernel: Op, masks: list[Value]) -> bool:
    """Other threads will load the masks again. The first load's barriers order that too, unless it needed none."""
    read = {root for op in ancestors(masks) if isinstance(op, tt.Load) for root in roots_of(op.ptr)}
    return any(not read.isdisjoint(roots_of(op.ptr)) for op in kernel.walk() if isinstance(op, tt.Store | tt.Atomic))


def _rows_of_groups(sums: Type) -> list[int]:
    """How many rows lie between two warp groups, for each bit of their number."""
    layout = layout_of(sums)
    return [layout.coords(base)[0] for base in layout.warp[2:]]


def _loaded_row_mask(rows: Rows, loop: scf.For) -> Value | None:
    """A factor of a store's mask that is the same along each row, and that can be worked out before the loop."""
    mask, dim = rows
    shape = tuple(size if axis == dim else 1 for axis, size in enumerate(mask.type.shape))

    def factors(value: Value) -> list[Value]:
        return value.op.operands if isinstance(value.op, arith.AndI | tt.Broadcast | ttg.ConvertLayout) else []

    for factor in reachable([mask], factors):
        if (dim, factor.type.shape) != (0, shape) or len(shape) != 2 or recipe_of([factor]) is None:
            continue
        if any(isinstance(op, tt.Load) for op in ancestors([factor])) and _made_late([factor], loop) is not None:
            return unconverted(factor)
    return None


def _made_late(values: list[Value], loop: scf.For) -> list[Op] | None:
    """The ops that would have to move for these to exist before the loop. None unless they can."""
    late = reachable(values, lambda value: value.op.operands if value.op and not _exists_at(value, loop) else [])
    makers = [value.op for value in late if not _exists_at(value, loop)]
    movable = [op for op in makers if op and can_speculate(op) and not op.regions]  # Regions use more than operands.
    return movable if len(movable) == len(makers) else None


def _exists_at(value: Value, op: Op) -> bool:
    holder = op.ancestor_in(value.block)
    return holder is not None and (value.op is None or value.op.is_before(holder))


def _until_summed(loop: scf.For) -> list[Op]:
    """The loop and what follows it, up to the wait for its last dots. Empty if the warp groups meet in there."""
    waits = [user for result in loop.results for user in result.users if isinstance(user, ttng.WarpGroupDotWait)]
    if len(set(waits)) != 1 or waits[0].block is not loop.block or not set(waits[0].operands) <= set(loop.results):
        return []
    # A sum from before the loop might still be in flight, and an idle group waits for no dots.
    if any(value.type.is_tensor and not value.defined_by(arith.Constant) for value in loop.free_values()):
        return []
    stretch = [loop, *(op for op in loop.following() if op.is_before(waits[0])), waits[0]]
    for op in (inner for outer in stretch for inner in outer.walk() if inner is not loop):
        if markers.TAKE_TURN in op.attrs or not (is_arithmetic(op) or isinstance(op, _BY_EACH_WARP)):
            return []
    return stretch


def _is_any_row_stored(loop: scf.For, masks: list[Value]) -> Value:
    """Each warp looks at all rows of its group, so the four agree without meeting."""
    encoding = _by_groups(loop.find(ttng.WarpGroupDot)[0].result.type)
    recomputer, b = Recomputer(), Builder.before(loop)
    own = [recomputer.of(mask, encoding) for mask in masks]
    late, copies = set(_made_late(own, loop) or ()), ValueMap()
    for op in [op for op in (loop.enclosing(tt.Func) or loop).walk() if op in late]:
        b.clone(op, copies)
    return reduce(partial(b, arith.OrI), [b(ttng.AnyInWarp, copies.get(mask, mask)) for mask in own])


def _by_groups(sums: Type) -> Encoding:
    """For a column of the sums."""
    layout = layout_of(sums)
    further = [row for base in layout.register if (row := layout.coords(base)[0]) >= WGMMA_ROWS]
    inputs = {"register": [32, *further], "lane": [1, 2, 4, 8, 16], "warp": [0, 0, *_rows_of_groups(sums)]}
    return linear_encoding(LinearLayout((sums.shape[0], 1), **inputs))


def _skip_unless(is_needed: Value, stretch: list[Op]) -> None:
    inside = {op for outer in stretch for op in outer.walk()}
    results = [value for op in stretch for value in op.results if not inside.issuperset(value.users)]
    branch = Builder.before(stretch[0]).create(scf.If, is_needed, types=[value.type for value in results])
    for old, new in zip(results, branch.results):
        old.replace_uses(new, [user for user in old.users if user not in inside])
    working, idle = (Builder.at_end(region.add_block()) for region in branch.regions)
    copies: ValueMap = {}
    for op in stretch:
        idle.clone(op, copies)
        working.insert(op.detach())
    working.create(scf.Yield, results)
    idle.create(scf.Yield, [copies[value] for value in results])
    for op in [op for outer in idle.block for op in outer.walk()]:
        if isinstance(op, ttng.WarpGroupDot | ttng.WarpGroupDotWait):
            op.replace_with(*([op.c] if isinstance(op, ttng.WarpGroupDot) else op.operands))
