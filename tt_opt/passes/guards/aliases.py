"""Making it true that different parameters are different memory, for the loops whose loads will start early.

    for i:                                  guard: x and y do not overlap, else the last resort runs
        a = load(x + f(i))          =>      for i: …
        store(y + g(i), dot(a, …))

Two parameters may be views of one buffer, and then an iteration may load what an earlier one stored. If the launcher
cannot know the addresses, the kernel compares them before the loop, and has a second copy of it with one stage. If
nobody can, the load keeps its place.
"""

from contextlib import suppress
from functools import partial, reduce
from itertools import product

from tt_opt.analysis.integers.access import AccessAnalysis, Affine
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.conditions import Emitter, NotNegative, Span
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable
from tt_opt.analysis.integers.polynomial import Poly, TripCount
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import GLOBAL, WRITE
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.guards.descriptor_aliases import guard_descriptors
from tt_opt.passes.guards.footprints import apart, apart_from_early_loads, bytes_reached
from tt_opt.passes.guards.guards import Prelude, guardable_kernels
from tt_opt.passes.layouts.accesses import Access
from tt_opt.passes.layouts.dots import has_dot
from tt_opt.passes.pipelining.dependences import consumers, in_order, innermost_loops, may_overwrite, producers
from tt_opt.passes.pipelining.fuse_nests import FLATTEN
from tt_opt.passes.pipelining.latencies import NUM_STAGES, stages_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.targets.options import Options

Pair = tuple[Access, tt.Load]  # A store or an atomic, and a load that might pass it.


@register_pass("guard-aliases", target="gpu")
def run(module: Module, options: Options) -> None:
    """Check that a loop's stores through one parameter do not reach what it will load early through another."""
    guard_descriptors(module, options)
    kernels = guardable_kernels(module)
    for function in list(module.functions):
        rivals = {loop: pairs for loop in _pipelined_loops(function, options) if (pairs := _rivals(loop))}
        if rivals and function in kernels:
            rivals = _guard_at_launch(function, rivals, options)
        for loop, pairs in rivals.items():
            _check_in_kernel(loop, pairs)


def _pipelined_loops(function: tt.Func, options: Options) -> list[scf.For]:
    """Those that may be. A nest that is to be flattened counts as one: its inner loop may yet be given stages."""
    inner = [loop for loop in innermost_loops(function) if NUM_STAGES in loop.attrs or has_dot(loop)]
    nests = [loop for loop in function.find(scf.For) if FLATTEN in loop.attrs and loop not in inner]
    return [*(loop for loop in inner if stages_of(loop, options) > 1), *nests]


def _rivals(loop: scf.For) -> list[Pair]:
    # `guard_descriptors` sees to the stores through descriptors.
    writers = [op for op in loop.walk() if isinstance(op, Access) and op.accessed(GLOBAL, WRITE)]
    loads = loop.find(tt.Load) if writers else []
    movable = [load for load in loads if not any(may_overwrite(op, load.ptr) for op in loop.body)]
    return [(writer, load) for load in movable for writer in writers]


def _guard_at_launch(kernel: tt.Func, rivals: dict[scf.For, list[Pair]], options: Options) -> dict[scf.For, list[Pair]]:
    """Returns the pairs that are left."""
    prelude = Prelude(kernel)
    launch = LaunchBounds(prelude, AxisAnalysis(kernel))
    conditions: list[NotNegative] = []
    left: dict[scf.For, list[Pair]] = {}
    for loop, pairs in rivals.items():
        lead = stages_of(loop, options) + len(loop.find(tt.Load))  # A load that another needs runs further ahead.
        for pair in pairs:
            try:
                conditions += _conditions(pair, loop, lead, launch)
            except Unsuitable:
                left.setdefault(loop, []).append(pair)
        if loop not in left:
            loop.remark("a guard checks that this loop's stores and loads do not overlap; else a slower kernel runs")
    prelude.require(conditions, last_resort=True)
    erase_dead_ops(kernel)
    return left


def _conditions(pair: Pair, loop: scf.For, lead: int, launch: LaunchBounds) -> list[NotNegative]:
    """That the two never meet or, as in an update in place, not within `lead` iterations."""
    bounds = launch.fresh()
    margins = apart(*(bytes_reached(op, bounds) for op in pair)).margins
    conditions = bounds.conditions
    if FLATTEN not in loop.attrs:
        with suppress(Unsuitable):
            nearby = launch.fresh()
            tests = apart_from_early_loads(*pair, loop, lead, nearby)
            nearby.require_no_overflow()
            margins += tuple(margin for test in tests for margin in test.margins)
            conditions += nearby.conditions
    return [*conditions, NotNegative(margins)]


def _check_in_kernel(loop: scf.For, pairs: list[Pair]) -> None:
    if FLATTEN in loop.attrs and loop not in innermost_loops(loop):
        loop.remark("this nest is not flattened: its stores may overlap its loads")
        del loop.attrs[FLATTEN]
        return
    access = AccessAnalysis()
    accesses = dict.fromkeys(op for pair in pairs for op in pair)
    known = {op: sweeps for op in accesses if (sweeps := _sweeps_of(op, loop, access))}
    for writer, load in pairs:
        if writer not in known or load not in known:
            load.attrs[markers.IN_ORDER] = UNIT
    if not (pairs := [pair for pair in pairs if markers.IN_ORDER not in pair[1].attrs]):
        return
    b = Builder.before(loop)
    numbers = Emitter(b)
    tests = [numbers.holds(span for pair in pairs for op in pair for sweep in known[op] for span in sweep.spans)]
    for pair in pairs:
        for ends in product(*([_bytes_swept(b, op, sweep, loop) for sweep in known[op]] for op in pair)):
            tests.append(b(arith.OrI, *(numbers.holds([_below(*order)]) for order in (ends, ends[::-1]))))
    _keep_plain_loop(loop, reduce(partial(b, arith.AndI), tests))


def _sweeps_of(op: Access, loop: scf.For, access: AccessAnalysis) -> list[Affine]:
    """Even walks that cover its addresses, if there are such. `min(i, n)` is always one of its operands."""
    makers = in_order(loop.body, producers(loop, [op.ptr], across_iterations=False))
    clamps = [maker for maker in makers if isinstance(maker, arith.MinSI | arith.MaxSI) and not maker.result.type.shape]
    pointers, probes = [op.ptr], list[Op]()
    if len(clamps) == 1 and op.block is loop.body and all(map(can_speculate, makers)):
        pointers = []
        for side in clamps[0].operands:
            copies = {clamps[0].result: side}
            moved = [maker for maker in consumers(clamps[0]) if maker in makers]
            probes += [Builder.before(op).clone(maker, copies) for maker in moved]
            pointers.append(copies[op.ptr])
    sweeps = [access.over_loop(access.affine(pointer), loop) for pointer in pointers]
    for probe in reversed(probes):
        probe.erase()
    regular = [sweep for sweep in sweeps if sweep and sweep.base]
    return regular if len(regular) == len(sweeps) else []


def _bytes_swept(b: Builder, op: Access, sweep: Affine, loop: scf.For) -> tuple[Span, int]:
    """The addresses of the elements that an access touches in all iterations, and their size."""
    size = pointee(op.ptr.type).element_bytes
    lasts = [Poly.of(TripCount(loop)) - 1, *(Poly.of(length - 1) for length in sweep.shape[1:])]
    start = Poly.of(b(tt.PtrToInt, sweep.base, type=i64)) + sweep.start * size
    return Span(start, tuple((stride * size, last) for stride, last in zip(sweep.strides, lasts)), None, None), size


def _below(low: tuple[Span, int], high: tuple[Span, int]) -> Span:
    (lower, size), (higher, _) = low, high
    reach = (*higher.reach, *((-stride, last) for stride, last in lower.reach))
    return Span(higher.start - lower.start - size, reach, 0, None)


def _keep_plain_loop(loop: scf.For, is_apart: Value) -> None:
    loop.remark("if its stores and loads turn out to overlap, a copy of this loop without a pipeline runs")
    fast, slow = scf.branch_in_place_of(loop, is_apart)
    plain = slow.clone(loop)
    plain.attrs[NUM_STAGES] = 1
    slow.create(scf.Yield, plain.results)
    fast.create(scf.Yield, fast.insert(loop.detach()).results)
