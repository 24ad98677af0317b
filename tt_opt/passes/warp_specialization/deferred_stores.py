"""A persistent product keeps its results in registers, and stores them in pieces during the next program's dots.

    for programs:                                for programs, carrying %held:
      for k:  acc = dot(…, acc)          =>        for k:  acc = dot(…, acc);  if a piece of %held is due:  store it
      store truncf(acc)                            store the pieces that are left;  %held = truncf(acc)
                                                 store %held

A multiprocessor takes as long to write a large tile as its tensor cores take for two or three iterations. Legal because
the stores are the last that a program does to memory, and programs are in no order.

A store must still follow what other threads of its program have done, and the circular buffer sees to that. A slot is
filled again only when all warps have handed it back, so a warp that finds it full again knows that all others have left
the earlier iterations. Each store waits for one such lap. One that is left over when the loop ends gets a barrier.
"""

from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.registers import registers_of, registers_to_hold
from tt_opt.analysis.scratch import SIZE, is_arithmetic
from tt_opt.analysis.shuffles import plan_shuffle
from tt_opt.dialects import arith, scf, tt, ttg, ttng, ub
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import READ, SHARED, WRITE
from tt_opt.passes.pipelining.dependences import innermost_loops, may_precede
from tt_opt.passes.pipelining.slices import ColumnSlices, is_pointwise, narrowest_in_registers
from tt_opt.passes.pipelining.threaded_values import Update, thread_values
from tt_opt.passes.registry import register_pass
from tt_opt.passes.warp_specialization.channels import FULL_SUMS
from tt_opt.passes.warp_specialization.persistence import programs_in
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_PIECE_REGISTERS = 16
_SPARE_REGISTERS = 24  # For cursors, addresses and the piece on its way.


class _Store(NamedTuple):
    op: tt.Store
    width: int  # Of a piece, in columns.
    times: range  # For each piece, the iteration of the next program that stores it.


class _Epilogue(NamedTuple):
    programs: scf.For
    product: Op  # The loop, or the branch around it, in the block of the stores.
    stores: list[_Store]
    recipe: list[Op]  # What is put off with the stores: their addresses, masks and shuffles.
    held: list[Value]  # What those are made from.

    @property
    def end(self) -> int:
        return self.stores[-1].times.stop


@register_pass("defer-stores", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Let a persistent product store each program's results while it runs the dots of the next."""
    for special in module.find(ttg.WarpSpecialize) if module.num_warps == 2 * WARPS_PER_GROUP else ():
        if epilogue := _epilogue_of(special):
            epilogue.stores[0].op.remark("these results stay in registers, and are stored during the next program")
            _defer(epilogue)
            erase_dead_ops(special)


def _epilogue_of(special: ttg.WarpSpecialize) -> _Epilogue | None:
    """Only with sums so large that there is no room for a second team or CTA, whose dots would fill the pause."""
    programs = programs_in(special.default_region.block)
    if programs is None or not special.actual_registers or len(special.partition_num_warps) != 1:
        return None
    if any(markers.HELD_BACK in op.attrs or _writes_asynchronously(op) for op in programs.walk()):
        return None
    loops = [loop for loop in innermost_loops(programs) if _only_makes_full_sums(loop)]
    if len(loops) != 1 or not (product := _just_before_stores(loops[0], programs)):
        return None
    stores = [op for op in _tail_of(product) if isinstance(op, tt.Store)]
    if not stores or any(store.value.type.rank != 2 for store in stores) or not (lap := _lap_of(product)):
        return None
    scheduled = _schedule(stores, lap)
    recipe, held = _recipe_of(scheduled, programs)
    fits = FULL_SUMS + registers_to_hold(held) + _SPARE_REGISTERS <= special.actual_registers[0]
    return _Epilogue(programs, product, scheduled, recipe, held) if fits else None


def _writes_asynchronously(op: Op) -> bool:
    """The waits that order such a write before a store do not reach into the next program."""
    return op.is_asynchronous() and op.may_change_global_memory()


def _only_makes_full_sums(loop: scf.For) -> bool:
    makers = [op for op in loop.walk() if op is not loop and any(value.type.is_tensor for value in op.results)]
    others = [op for op in makers if not isinstance(op, ttng.WarpGroupDot | ttng.WarpGroupDotWait)]
    return bool(makers) and not others and registers_to_hold(loop.carried) == FULL_SUMS


def _just_before_stores(loop: scf.For, programs: scf.For) -> Op | None:
    """The loop or a branch around it, if its block goes on with stores, and the program does nothing after that."""
    product: Op = loop
    while isinstance(product.parent_op, scf.If) and not any(isinstance(op, tt.Store) for op in product.following()):
        product = product.parent_op
    outer, later = product.parent_op, list[Op]()
    while isinstance(outer, scf.If):
        later += outer.following()
        outer = outer.parent_op
    is_last = not any(op.find(scf.For) or any(effect.may_be_global for effect in op.effects()) for op in later)
    return product if outer is programs and is_last else None


def _tail_of(product: Op) -> list[Op]:
    """The stores, barriers and arithmetic with which its block ends."""
    tail: list[Op] = []
    for op in product.following():
        tail = [*tail, op] if isinstance(op, tt.Store | ttg.LocalBarrier) or is_arithmetic(op) else []
    return tail


def _lap_of(product: Op) -> int:
    """How many iterations it takes to come back to a slot. 0 unless every path is one loop that takes slots."""
    loops = product.find(scf.For)
    further = [[op.attrs[markers.RELEASE] for op in loop.body if markers.RELEASE in op.attrs] for loop in loops]
    is_plain = all(further) and not any(may_precede(one, other) for one, other in permutations(loops, 2))
    return 1 + max(map(max, further)) if is_plain and loops == innermost_loops(product) else 0


def _schedule(stores: list[tt.Store], lap: int) -> list[_Store]:
    scheduled: list[_Store] = []
    for store in stores:
        tile, columns = store.value, store.value.type.shape[1]
        source = tile.op.src if isinstance(tile.op, ttg.ConvertLayout) else tile
        share = columns * _PIECE_REGISTERS // registers_of(tile.type)
        width = min(columns, max(share, narrowest_in_registers(tile.type), narrowest_in_registers(source.type)))
        start = lap + (scheduled[-1].times.stop if scheduled else 0)
        scheduled.append(_Store(store, width, range(start, start + columns // width)))
    return scheduled


def _results_of(store: _Store) -> Value:
    """As they are before the shuffles, if each piece can be shuffled by itself."""
    tile = store.op.value
    if not isinstance(tile.op, ttg.ConvertLayout) or not is_arithmetic(tile.op):
        return tile
    shape = (tile.type.shape[0], store.width)
    source, target = (layout_of(value.type.replace(shape=shape)) for value in (tile.op.src, tile))
    return tile.op.src if plan_shuffle(source, target, tile.type.element_bytes) else tile


def _recipe_of(stores: list[_Store], programs: scf.For) -> tuple[list[Op], list[Value]]:
    """Addresses and masks are made again from scalars and loaded rows, which take few registers."""
    results = set(map(_results_of, stores))

    def is_put_off(value: Value) -> bool:
        op = value.op
        if op is None or value in results or not programs.contains(op) or not is_arithmetic(op):
            return False
        return value.type.is_tensor or not op.operands

    operands = [value for store in stores for value in store.op.operands]
    needed = list(reachable(operands, lambda value: value.op.operands if value.op and is_put_off(value) else []))
    makers = {value.op for value in needed if is_put_off(value)}
    held = [value for value in needed if programs.contains(value) and not is_put_off(value)]
    return [op for op in programs.walk() if op in makers], held


def _defer(epilogue: _Epilogue) -> None:
    """A clock counts the iterations since the results were held, and stops when the last piece has gone."""
    programs, product = epilogue.programs, epilogue.product
    b, tail, loops = Builder.before(programs), _tail_of(product), product.find(scf.For)
    stopped, nothing = arith.constant(b, epilogue.end), [b(ub.Poison, type=value.type) for value in epilogue.held]
    last = thread_values(programs.block, nothing, {product.block.terminator: lambda _: epilogue.held})
    earlier = programs.carried[len(programs.carried) - len(nothing) :]

    def tick(loop: scf.For, state: Sequence[Value]) -> list[Value]:
        (clock,), b = state, Builder.before(loop.body.terminator)
        running = _only_if(b, clock, "ult", epilogue.end)
        for store in epilogue.stores:
            for time in store.times:
                _store_piece(_only_if(running, clock, "eq", time), epilogue, store, time, earlier)
        return [b(arith.MinUI, b(arith.AddI, clock, arith.constant(b, 1)), stopped)]

    def restart(state: Sequence[Value]) -> list[Value]:
        b = Builder.after(product)
        _store_the_rest(b, epilogue, state[0], earlier)
        return [arith.constant(b, 0)]

    for loop in loops:
        loop.attrs |= scf.NO_LICM  # There are no registers for the addresses of all pieces.
    sites: dict[Op, Update] = {loop.body.terminator: partial(tick, loop) for loop in loops}
    (clock,) = thread_values(programs.block, [stopped], sites | {product.block.terminator: restart})
    _store_the_rest(Builder.after(programs), epilogue, clock, last)
    gone = (tt.Store,) if any(map(_shares_memory, programs.walk())) else (tt.Store, ttg.LocalBarrier)
    for op in [op for op in tail if isinstance(op, gone)]:
        op.erase()


def _shares_memory(op: Op) -> bool:
    """Whether the op may rely on the barriers around the stores. Each thread hands a ticket back for itself."""
    if isinstance(op, ttg.LocalLoad):
        return not any(markers.TICKETS in later.attrs for later in op.following())
    is_ordered_by_slots = isinstance(op, ttng.WarpGroupDot | ttng.WarpGroupDotWait | ttng.BarrierOp)
    return SIZE in op.attrs or not (op.regions or is_ordered_by_slots) and bool(op.accessed(SHARED, READ, WRITE))


def _only_if(b: Builder, clock: Value, predicate: str, time: int) -> Builder:
    branch = b.create(scf.If, b(arith.CmpI, clock, arith.constant(b, time), predicate=predicate), types=[])
    return Builder.before(Builder.at_end(branch.then_region.add_block()).create(scf.Yield))


def _store_the_rest(b: Builder, epilogue: _Epilogue, clock: Value, held: Sequence[Value]) -> None:
    for store in epilogue.stores:
        unfinished = _only_if(b, clock, "ult", store.times.stop)
        unfinished.create(ttg.LocalBarrier)
        for time in store.times:
            _store_piece(_only_if(unfinished, clock, "ule", time), epilogue, store, time, held)


def _store_piece(b: Builder, epilogue: _Epilogue, store: _Store, time: int, held: Sequence[Value]) -> None:
    b, copies = b.located_at(store.op), dict(zip(epilogue.held, held))
    made = [b.clone(op, copies) for op in epilogue.recipe]
    tile = copies.get(store.op.value, store.op.value)

    def can_narrow(op: Op) -> bool:
        """A part of another conversion might need shared memory."""
        if isinstance(op, ttg.ConvertLayout):
            return op.result is tile
        return isinstance(op, tt.Broadcast) or is_pointwise(op, store.width)

    slices = ColumnSlices(b, [*filter(can_narrow, made)], store.width)
    operands = [slices.part(copies.get(value, value), store.times.index(time)) for value in store.op.operands]
    b.rebuild(store.op, operands, []).attrs[markers.HELD_BACK] = UNIT
