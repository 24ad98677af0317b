"""`--delay-stores`: let a loop store its results while the tensor cores work on its next dot.

    tt.store %p, (ttg.convert_layout %state)           %x = dot %a, %state, asynchronous
    %x = dot %a, %state, asynchronous           =>     tt.store %p, (ttg.convert_layout %state)
    wait for %x                                        wait for %x

In a recurrence each dot waits for the one before, and nothing waits for the stores. A store passes no other op that
touches global memory or orders it, so nobody can tell that it is late.
"""

from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op
from tt_opt.ir.traits import RELAXED
from tt_opt.passes.layouts.reorder import is_read_only
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("delay-stores", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Move the stores of a loop to where it waits for a wgmma."""
    for store in reversed(module.find(tt.Store)):
        if isinstance(store.parent_op, scf.For) and (place := _idle_place(store)):
            store.remark("this store runs while the next dot does")
            maker = store.value.op
            store.move_before(place)
            if maker and _only_prepares(maker, store):
                maker.move_before(store)


def _idle_place(store: Op) -> Op | None:
    """Just after the dots that start next."""
    last_dot = None
    for op in store.following():
        is_obstacle = op.regions or op.ordering() != RELAXED or any(effect.may_be_global for effect in op.effects())
        if isinstance(op, ttng.WarpGroupDot) and op.is_async:
            last_dot = op
        elif last_dot and (is_obstacle or isinstance(op, ttng.WarpGroupDotWait)):
            return op if isinstance(op, tt.Store) else last_dot.next
        elif is_obstacle and not isinstance(op, tt.Reduce):
            return None
    return None


def _only_prepares(maker: Op, store: Op) -> bool:
    if maker.block is not store.block or list(maker.result.users) != [store]:
        return False
    return isinstance(maker, ttg.ConvertLayout) or (isinstance(maker, ttg.LocalLoad) and is_read_only(maker.src))
