"""Putting a barrier wherever one thread may touch what another has touched since the last one.

    ttg.local_store %x, %a                 ttg.local_store %x, %a
    %y = ttg.local_load %a          =>     ttg.local_barrier          unless each thread reads just what it wrote
                                           %y = ttg.local_load %a

To the language an op is one step of the whole program, but warps run at their own pace. A barrier changes no value, and
cannot hang, since all threads of a partition take the same path. `hazards.py` knows the accesses on chip,
`footprints.py` those to global memory, and `pending.py` finds the places.

An atomic that releases or acquires does so for the whole program, although single threads carry it out. So all threads
meet between their earlier accesses to global memory and a release, and between an acquire and their later accesses.
"""

from collections.abc import Callable
from functools import cache, partial

from tt_opt.analysis.calls import may_run
from tt_opt.analysis.scratch import SIZE
from tt_opt.dialects import gpu, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers, traits
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.ir.traits import ACQUIRE, ACQUIRE_RELEASE, GLOBAL, READ, RELAXED, RELEASE, WRITE
from tt_opt.passes.registry import register_pass
from tt_opt.passes.synchronization.footprints import Footprint, Footprints
from tt_opt.passes.synchronization.hazards import Hazards
from tt_opt.passes.synchronization.overlaps import OverlapCheck
from tt_opt.passes.synchronization.pending import SEPARATES, Access, Conduct, Walk
from tt_opt.targets.options import Options

ConductOf = Callable[[Op], Conduct]

# Stand-ins for the order that other programs see: an access takes its place in it, and a signal waits for all of them.
_VISIBLE, _SIGNAL = Access(READ, "other programs"), Access(WRITE, "other programs")


@register_pass("insert-barriers", target="gpu", aliases=("test-print-membar",))
def run(module: Module, options: Options) -> None:
    """Put a barrier between conflicting accesses of different threads."""
    for function in module.definitions:
        if module.num_ctas > 1:
            _refuse_signals_of_partitions(function)
        footprints = Footprints(function, across_parameters=False)
        _order(function, Hazards(function), footprints, cache(partial(_in_global_memory, footprints)))


@register_pass("order-aliases", target="gpu")
def order_aliases(module: Module, options: Options) -> None:
    """Add the barriers that are needed if pointer parameters overlap; in a loop, only if they do.

    `run` takes different pointer parameters to be apart. They may be the same, or overlap.
    """
    _order_global_memory(module, across_parameters=True)


@register_pass("order-global-accesses", target="gpu")
def order_global_accesses(module: Module, options: Options) -> None:
    """Add only the barriers between accesses to global memory, for Triton, which adds only the others."""
    _order_global_memory(module, across_parameters=False)
    _order_global_memory(module, across_parameters=True)


def _order_global_memory(module: Module, across_parameters: bool) -> None:
    for function in module.definitions:
        footprints = Footprints(function, across_parameters)
        _order(function, None, footprints, footprints.conduct)


def _order(function: tt.Func, on_chip: Hazards | None, footprints: Footprints, in_global: ConductOf) -> None:
    """The stronger barriers come first, since they serve as weaker ones too."""
    has_ctas = module_of(function).num_ctas > 1
    if has_ctas:
        Walk(partial(_among_ctas, in_global), partial(_insert, gpu.Barrier)).function(function)
    Walk(cache(partial(_within_cta, on_chip, in_global)), partial(_insert, ttg.LocalBarrier)).function(function)
    _order_checked_loops(footprints, has_ctas)
    _withdraw_blocked_turns(function)


def _withdraw_blocked_turns(function: tt.Func) -> None:
    """A warp group that met a barrier during its turn would wait for ever for the one that waits for that turn."""
    dots = function.find(ttng.WarpGroupDot)
    for first in [dot for dot in dots if markers.TAKE_TURN in dot.attrs and markers.PASS_TURN not in dot.attrs]:
        last = next((op for op in first.following() if markers.PASS_TURN in op.attrs), first)
        if any(_has_barrier(inner) for op in first.following() if op.is_before(last) for inner in op.walk()):
            del first.attrs[markers.TAKE_TURN], last.attrs[markers.PASS_TURN]


def _insert(barrier: type[Op], op: Op) -> None:
    Builder.before(_place_for(op)).located_at(op).create(barrier)


def _place_for(op: Op) -> Op:
    """Before the arithmetic of a store, a barrier waits for the other warps to issue their loads, not for the data."""
    if isinstance(op, tt.Store):
        while op.prev and op.prev.traits & traits.PURE and not op.prev.regions and not _has_barrier(op.prev):
            op = op.prev
    return op


def _has_barrier(op: Op) -> bool:
    """Whether all threads of a CTA that run the op meet in it, after its accesses to global memory."""
    return bool(op.traits & traits.CTA_BARRIER or (op.traits & traits.EXCHANGES and SIZE in op.attrs))


def _among_ctas(in_global: ConductOf, op: Op) -> Conduct | None:
    """Only a barrier of the whole program orders its CTAs, and all their warps are together only outside partitions."""
    if op.regions:
        return None
    if op.enclosing(ttg.WarpSpecialize):
        return Conduct((), in_global(op).leaves)
    return SEPARATES if op.traits & traits.PROGRAM_BARRIER else in_global(op)


def _within_cta(hazards: Hazards | None, in_global: ConductOf, op: Op) -> Conduct | None:
    on_chip, off_chip = hazards.of(op) if hazards else Conduct(), in_global(op)
    starts = [*on_chip.starts, *off_chip.starts]
    if _has_barrier(op):
        return Conduct(starts, () if isinstance(op, ttg.WarpSpecialize) else on_chip.leaves, separates=True)
    leaves = [*on_chip.leaves, *off_chip.leaves]
    return Conduct(starts, leaves) if starts or leaves else None


def _order_checked_loops(footprints: Footprints, has_ctas: bool) -> None:
    """What is left by now are the pairs that `Footprint.is_left_to_check`."""
    for loop, sweeps in footprints.sweeps.items():
        swept = {op: footprint for op in sweeps if (footprint := footprints.of(op))}
        if not swept:
            continue
        is_among_ctas = has_ctas and not loop.enclosing(ttg.WarpSpecialize)
        barrier = gpu.Barrier if is_among_ctas else ttg.LocalBarrier
        check = OverlapCheck(loop, list(swept.values()))
        Walk(partial(_unchecked, swept, is_among_ctas), partial(_insert_if_overlapping, check, barrier)).loop(loop)


def _unchecked(swept: dict[Op, Footprint], is_among_ctas: bool, op: Op) -> Conduct | None:
    if op.attrs.get(markers.IF_OVERLAPPING) == next(iter(swept.values())).across_parameters:
        return SEPARATES
    accesses = [swept[op]._replace(sweep=None)] if op in swept else []
    own = Conduct(accesses, accesses)
    return _among_ctas(lambda op: own, op) if is_among_ctas else _within_cta(None, lambda op: own, op)


def _insert_if_overlapping(check: OverlapCheck, barrier: type[Op], op: Op) -> None:
    branch = Builder.before(_place_for(op)).located_at(op).create(scf.If, check.may_overlap, types=[])
    branch.attrs[markers.IF_OVERLAPPING] = check.across_parameters
    _insert(barrier, Builder.at_end(branch.then_region.add_block()).located_at(op).create(scf.Yield))


def _in_global_memory(footprints: Footprints, op: Op) -> Conduct:
    # Besides accesses, these count: the waits that end one, and the ops that let other warps go on to theirs.
    completes = op.awaits in (traits.COPY_GROUP, traits.STORE_GROUP) or op.traits & traits.HANDS_OVER
    if not completes and not may_run(op, _accesses_global_memory):
        return Conduct()
    ordering = ACQUIRE_RELEASE if op.is_opaque else op.ordering()
    own = footprints.conduct(op)
    before = _SIGNAL if ordering in (RELEASE, ACQUIRE_RELEASE) else _VISIBLE
    after = _SIGNAL if ordering in (ACQUIRE, ACQUIRE_RELEASE) else _VISIBLE
    return Conduct([*own.starts, before], [*own.leaves, after])


def _accesses_global_memory(op: Op) -> bool:
    return any(effect.space == GLOBAL for effect in op.effects())


def _refuse_signals_of_partitions(function: tt.Func) -> None:
    for op in function.walk():
        if isinstance(op, tt.Atomic) and op.sem != RELAXED and op.enclosing(ttg.WarpSpecialize):
            raise op.error(
                f"an atomic that is '{op.sem}' must order all CTAs of the program, which cannot meet inside "
                "ttg.warp_specialize; make it 'relaxed', move it out, or use one CTA"
            )
