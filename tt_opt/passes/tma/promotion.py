"""Promoting the pointer-and-mask accesses around loops of dots to TMA, behind conditions checked at launch.

                                                         guard: %a and %s are multiples of 16 bytes, nothing wraps
    %i = %row + arange(64)[:, None]                      %d = tt.make_tensor_descriptor %a, [%m, %k], [%s, 1]
    %j = %at + arange(64)[None, :]                =>     tt.descriptor_load %d[%row, %at]
    tt.load %a + %i * %s + %j, %i < %m & %j < %k, 0

Legal where the addresses are a parameter plus indices times strides, and the mask only bounds those indices: then both
reach the same elements, and TMA pads with zeros as the load did. TMA is not ordered with the threads' own accesses, so
further guards check that those are to other memory. If a guard fails, the launcher runs the kernel as it was.
"""

from functools import partial, reduce

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.conditions import Condition, Emitter, Multiple, NotNegative, Span
from tt_opt.analysis.integers.launch import LaunchBounds, Unsuitable
from tt_opt.analysis.integers.polynomial import ZERO, Atom, Iteration, Poly, Widened
from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.analysis.origins import parameters_behind
from tt_opt.analysis.tuning_hints import hint
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvidiaMma
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import RELAXED
from tt_opt.ir.types import TensorDescType, Type, i32, i64, pointee
from tt_opt.layout.gf2 import log2
from tt_opt.passes.guards.footprints import apart, bytes_reached
from tt_opt.passes.guards.guards import Prelude, can_guard, tma_kernels
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.passes.layouts.shared_layouts import transposed_shared
from tt_opt.passes.pipelining.dependences import first_dot_after, may_precede, readers_of
from tt_opt.passes.pipelining.fed_dots import bytes_of_operands, fed_loops, modifies_scores, operand_tiles
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.tma.gathers import tile_obstacle
from tt_opt.passes.tma.tensor_maps import NEAR_BITS, Access, OverflowCheck, TensorMapAccess, describe_access
from tt_opt.targets.options import Options

Plans = dict[Access, TensorMapAccess]
_SWAP = (1, 0)
_LEAST_SLOT_BYTES = 128  # TMA writes to multiples of this.
_NOWHERE = 1 << 13  # As the outermost coordinate of a roaming map, 2^47 bytes on: beyond all memory.


@register_pass(
    "promote-to-tma",
    target="nvidia",
    gathers=PassOption(bool, "leave the tiles that are no boxes to --gather-tiles, and promote the others"),
    short=PassOption(bool, "--gather-tiles will also take short loops"),
)
def run(module: Module, options: Options, gathers: bool = False, short: bool = False) -> None:
    """Turn the pointer-and-mask accesses around loops of dots into descriptor accesses, guarded at launch."""
    for kernel in filter(can_guard, tma_kernels(module)):
        loops = fed_loops(kernel, options)
        if not loops or module.num_ctas > 1:
            continue
        prelude = Prelude(kernel)
        plans, conditions = _plan(prelude, loops, options, gathers, short)
        prelude.require(conditions)
        descriptors: dict[object, Value] = {}
        counters: dict[scf.For, Value] = {}
        for op, plan in plans.items():
            key = (plan.base, plan.offset, tuple(dim[:3] for dim in plan.dims))
            if key not in descriptors:
                descriptors[key] = _make_descriptor(prelude, plan)
            op.remark(
                "this access goes through TMA; the plain kernel runs if a condition fails at launch", overrules=True
            )
            _replace(op, plan, descriptors[key], counters)
        erase_dead_values(kernel)
        erase_dead_ops(kernel)


def _plan(
    prelude: Prelude, loops: list[scf.For], options: Options, gathers: bool, short: bool
) -> tuple[Plans, list[Condition]]:
    """All tiles that the loops feed to dots and nobody gathers, or nothing. Others join if unlikely to fail."""
    kernel = prelude.kernel
    if any(stages_of(loop, options) * bytes_of_operands(loop) > target_of(kernel).shared_bytes for loop in loops):
        return {}, []
    needed = [load for loop in loops for load in operand_tiles(loop)]
    if not needed:
        return {}, []
    launch = LaunchBounds(prelude, AxisAnalysis(kernel))
    plans: Plans = {}
    alignments: list[Multiple] = []
    optional = [op for op in kernel.walk() if isinstance(op, Access) and op not in needed]
    for op in needed + [op for op in optional if _is_worthwhile(op, loops)]:
        try:
            if hint(op, "allow_tma") is False:
                raise Unsuitable("its hint forbids that")
            plan = describe_access(op, launch.fresh(op))
            if op not in needed and not set(plan.alignments) <= set(alignments):
                raise Unsuitable("its pointer, strides and bounds are not known to be multiples of 16")
        except Unsuitable as reason:
            op.remark(f"this access does not go through TMA: {reason}")
            if op in needed and (not gathers or tile_obstacle(op, loops, short)):
                if not (gathers and modifies_scores(op)):
                    return {}, []
                op.attrs[markers.LOOKUP] = UNIT  # As a rule from a small table, which stays in the L1 cache.
        else:
            plans[op] = plan
            alignments += plan.alignments
    if not any(op in plans for op in needed):
        return {}, []
    conditions: list[Condition] = []
    for op in list(plans):
        try:
            conditions += _separations(op, plans, launch)
        except Unsuitable as reason:
            op.remark(f"this access does not go through TMA: {reason}")
            if op in needed:
                return {}, []
            del plans[op]
        else:
            conditions += plans[op].conditions
    return plans, [*(multiple for plan in plans.values() for multiple in plan.alignments), *conditions]


def _is_worthwhile(op: Access, loops: list[scf.For]) -> bool:
    """In the loops, any tensor on its way to a dot. Outside, an operand that stays in shared memory, or a result."""
    if any(loop.contains(op) for loop in loops):
        type = op.result.type if isinstance(op, tt.Load) else i32
        return type.size_bytes >= _LEAST_SLOT_BYTES and first_dot_after(op) is not None
    if isinstance(op, tt.Load):
        buffers = [user.result for user in op.result.users if isinstance(user, ttg.LocalAlloc)]
        readers = [reader for buffer in buffers for reader in readers_of(buffer)]
        return any(isinstance(reader, ttng.WarpGroupDot | ttng.TcGen5Mma) for reader in readers)
    value = op.value
    while value.op and not _is_sum(value) and value.op.operands and not value.op.regions:
        value = value.op.operands[0]
    return _is_sum(value)


def _is_sum(value: Value) -> bool:
    """Whether it lies in registers as tensor cores have left it, or comes from tensor memory."""
    return isinstance(value.type.encoding, NvidiaMma) or bool(value.op and value.op.find(ttng.TmemLoad))


def _rivals(op: Access, kernel: tt.Func) -> list[Op]:
    """What TMA might swap with `op`: writes and waits before a load, which it starts early, and all after a store."""
    found = []
    for other in kernel.walk():
        if other.regions or other is op:
            continue
        if isinstance(op, tt.Store):
            is_rival = any(effect.may_be_global for effect in other.effects()) and may_precede(op, other)
        else:
            is_rival = other.may_change_global_memory() and may_precede(other, op)
        if is_rival:
            found.append(other)
    return found


def _separations(op: Access, plans: Plans, launch: LaunchBounds) -> list[NotNegative]:
    """That `op` and its rivals touch different bytes. Two parameters may be views of one buffer, at any distance."""
    conditions = []
    for other in _rivals(op, launch.prelude.kernel):
        keeps_order = Unsuitable(f"it must keep its order with a {other.name} of the same program")
        # Another program may write our tile and then raise a flag, or read our tile once we have raised one.
        signals = isinstance(op, tt.Store) and other.ordering() != RELAXED
        if signals or other.observes_other_programs() or not isinstance(other, Access | tt.Atomic):
            raise keeps_order
        ours, theirs = plans[op].bytes_reached, parameters_behind(other.ptr)
        if not ours or not theirs or theirs & (parameters_behind(op.ptr) or set()):
            raise keeps_order
        plan = plans.get(other) if isinstance(other, Access) else None
        if plan and plan.bytes_reached:
            conditions += [*plan.conditions, apart(ours, plan.bytes_reached)]
            continue
        bounds = launch.fresh(other)
        try:
            reached = bytes_reached(other, bounds)
        except Unsuitable:
            raise keeps_order from None
        conditions += [*bounds.conditions, apart(ours, reached)]
    return conditions


def _make_descriptor(prelude: Prelude, plan: TensorMapAccess) -> Value:
    b, base = prelude.b, prelude.value(plan.base)

    def number(poly: Poly) -> Value:
        return prelude.emitter.value(prelude.poly(poly))

    descriptor = b.create(
        tt.MakeTensorDescriptor,
        b(tt.AddPtr, base, number(plan.offset)) if plan.offset else base,
        [b(arith.TruncI, number(dim.extent), type=i32) for dim in plan.dims],
        [number(dim.stride) for dim in plan.dims],
        type=TensorDescType(tuple(dim.size for dim in plan.dims), pointee(base.type)),
    )
    descriptor.attrs |= {markers.ON_HOST: UNIT, markers.PROMOTED: UNIT}
    return descriptor.result


def _coordinates(b: Builder, plan: TensorMapAccess, counters: dict[scf.For, Value]) -> list[Value]:
    def counted(atom: Atom) -> Poly:
        if isinstance(atom, Iteration) and atom.loop not in counters:
            counters[atom.loop] = _count_iterations(atom.loop)
        if isinstance(atom, Widened):
            return atom.number.substitute(counted).widened(atom.bits, atom.signed)
        return Poly.of(counters[atom.loop] if isinstance(atom, Iteration) else atom)

    def passes(check: OverflowCheck) -> Value:
        reach, none_loaded = [], []
        for (stride, last), limit in zip(check.span.reach, check.limits):
            if limit is not None:  # Only elements that the mask lets through count.
                count = with_number(arith.MinSI, emitter.value(limit.substitute(counted)), (last.constant or 0) + 1)
                none_loaded.append(b(arith.CmpI, count, emitter.value(ZERO), predicate="sle"))
                last = Poly.of(count) - 1
            reach.append((stride, last))
        span = Span(check.span.start.substitute(counted), tuple(reach), None, check.span.limit)
        return reduce(partial(b, arith.OrI), none_loaded, emitter.holds([span]))

    def with_number(kind: type[Op], value: Value, number: int) -> Value:
        return b(kind, value, arith.constant(b, number, i64))

    emitter, coords, taken_back = Emitter(b), [], ZERO
    for dim in plan.dims:
        coord = emitter.value(dim.coord.substitute(counted))
        if dim.coord_unit > 1:
            coord = with_number(arith.ShRSI, coord, log2(dim.coord_unit))
        if dim.is_clamped:
            coord = with_number(arith.MinSI, with_number(arith.MaxSI, coord, 0), dim.size)
            for gap in dim.gaps:
                is_cut_off = b(arith.CmpI, emitter.value(gap.substitute(counted)), emitter.value(ZERO), predicate="sgt")
                coord = b(arith.Select, is_cut_off, arith.constant(b, dim.size, i64), coord)
            taken_back += Poly.of(coord) * dim.stride
        coords.append(coord)
    if plan.roaming is not None:
        offset = emitter.value(plan.roaming.substitute(counted) - taken_back)
        for index, dim in enumerate(plan.dims[:2]):
            steps = with_number(arith.ShRSI, offset, log2(dim.stride.constant or 1))
            coords[index] = with_number(arith.AndI, steps, (1 << NEAR_BITS) - 1)
    coords = [b(arith.TruncI, coord, type=i32) for coord in coords]
    if not plan.overflow_checks:
        return coords
    # TMA cannot follow an index that wraps in the middle of a tile. Rather than move other data, it is made to fault.
    is_whole = reduce(partial(b, arith.AndI), map(passes, plan.overflow_checks))
    nowhere = [_NOWHERE, *(0 for _ in coords[1:])]
    return [b(arith.Select, is_whole, coord, arith.constant(b, other)) for coord, other in zip(coords, nowhere)]


def _replace(op: Access, plan: TensorMapAccess, descriptor: Value, counters: dict[scf.For, Value]) -> None:
    b = Builder.before(op)
    coords = _coordinates(b, plan, counters)
    if isinstance(op, tt.Store):
        tile = unconverted(op.value)
        tile = b(tt.Trans, tile, order=_SWAP, type=_transposed(tile.type)) if plan.is_transposed else tile
        b.create(tt.DescriptorStore, descriptor, tile, coords)
        op.erase()
        return
    type = op.result.type
    load = b.create(tt.DescriptorLoad, descriptor, coords, type=_transposed(type) if plan.is_transposed else type)
    load.result.name = op.result.name
    if plan.is_transposed:
        _transpose_in_shared_memory(op.result, load.result)
    op.replace_with(b(tt.Trans, load.result, order=_SWAP, type=type) if plan.is_transposed else load.result)


def _count_iterations(loop: scf.For) -> Value:
    counter = loop.add_carried(arith.constant(Builder.before(loop), 0))
    b = Builder.before(loop.body.terminator)
    loop.set_yielded(counter.index - 1, b(arith.AddI, counter, arith.constant(b, 1)))
    return counter


def _transposed(type: Type) -> Type:
    return type.with_shape(type.shape[::-1], linear_encoding(layout_of(type).transpose(_SWAP)))


def _transpose_in_shared_memory(tile: Value, loaded: Value) -> None:
    """A column-major buffer of `tile` is a row-major one of what TMA loads, seen transposed."""
    for buffer in [user for user in tile.users if isinstance(user, ttg.LocalAlloc)]:
        type = buffer.result.type
        if getattr(type.encoding, "transposed", False) or getattr(type.encoding, "order", ()) == (0, 1):
            b = Builder.before(buffer)
            row_major = type.replace(shape=type.shape[::-1], encoding=transposed_shared(type.encoding, _SWAP))
            buffer.replace_with(b(ttg.MemDescTrans, b(ttg.LocalAlloc, loaded, type=row_major), order=_SWAP, type=type))
