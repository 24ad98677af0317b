"""Two programs that read the same operand run as one, so that it crosses from the L2 cache only once.

                                           if both reach the loop, and `x` is the same for both:
    for k:                                   for k:
      acc = dot(x[k], w[k, n], acc)   =>       acc = dot(x[k], w[k, n], acc);  acc' = dot(x[k], w[k, n'], acc')
    store acc                                store acc;  store acc'
                                           else: one after the other

The chip merges the requests of several multiprocessors for one box, but not for gathered rows, which then keep the L2
cache busy. Which programs share an operand is a guess, but the kernel compares all that its address comes from.
Programs are in no order, so theirs may be interleaved, and each still makes the same operations. The programs of a
last, incomplete wave of pairs run alone.
"""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import takewhile

from tt_opt.analysis.float_flow import origins
from tt_opt.analysis.integers.affine import QUOTIENTS
from tt_opt.analysis.origins import passed_to
from tt_opt.analysis.registers import registers_needed, registers_to_hold
from tt_opt.analysis.scratch import warps_at
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import i1
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining.dependences import innermost_loops, may_precede
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.tma.gathers import is_gathered
from tt_opt.passes.warp_specialization.channels import Declined, can_produce, least_plan, may_be_written, slice_for
from tt_opt.passes.warp_specialization.occupancy import has_room_for_pairs, max_registers
from tt_opt.passes.warp_specialization.persistence import dealt_programs
from tt_opt.passes.warp_specialization.warp_specialize import copy_slice
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_LEAST_SHARE = 1 / 3  # Of a program's bytes.
_MAX_DISTANCE = 64


@register_pass("pair-programs", target="nvidia", boxes=PassOption(bool, "also those that share a box, in any tiles"))
def run(module: Module, options: Options, boxes: bool = False) -> None:
    """Run two programs of a persistent product as one wherever they turn out to share gathered rows."""
    for kernel in tma_kernels(module):
        for programs in dealt_programs(kernel):
            loop, *others = innermost_loops(programs)
            if others or loop.enclosing(scf.For) is not programs or not _is_product(loop):
                continue
            if not boxes and not (any(map(is_gathered, loop.body)) and has_room_for_pairs(loop)):
                continue
            try:
                distance, shared = _guess_partner(programs, loop, boxes)
                keys = _keys(kernel, programs, loop, shared, options)
            except Declined as reason:
                loop.remark(f"programs do not run in pairs: {reason}")
                continue
            loop.remark(f"two programs that are {distance} apart run as one if they share an operand")
            _pair(programs, loop, keys, distance)
            erase_dead_values(kernel)
            erase_dead_ops(kernel)


def _is_product(loop: scf.For) -> bool:
    dots = loop.find(ttng.WarpGroupDot)
    sums = all(isinstance(user, scf.Yield | ttng.WarpGroupDot) for dot in dots for user in dot.result.users)
    return bool(dots) and sums and not any(dot.a.type.is_tensor for dot in dots)


def _guess_partner(programs: scf.For, loop: scf.For, boxes: bool) -> tuple[int, list[Op]]:
    """How far apart the programs seem to be that share tiles, and those tiles. Raises `Declined`."""
    tiles = [op for op in loop.body if can_produce(op)]
    for distance, remainder in [(1, None), *_short_cycles(programs)]:
        shared = [tile for tile in tiles if _seems_shared(tile, programs.induction, remainder)]
        is_large = _LEAST_SHARE * _bytes_of(tiles) <= _bytes_of(shared) < _bytes_of(tiles)
        if is_large and (boxes or any(map(is_gathered, shared))):
            return distance, shared
    raise Declined("no large operand seems to be the same in programs that are near each other")


def _short_cycles(programs: scf.For) -> list[tuple[int, Op]]:
    """The remainders of scalars, each with its usual period: `n % min(rest, 8)` mostly comes round after 8."""
    cycles: list[tuple[int, Op]] = []
    for op in programs.walk():
        if isinstance(op, arith.RemSI | arith.RemUI) and not op.result.type.is_tensor:
            limits = op.rhs.op.operands if isinstance(op.rhs.op, arith.MinSI | arith.MinUI) else [op.rhs]
            cycles += [(n, op) for n in map(arith.constant_value, limits) if n and 1 < n <= _MAX_DISTANCE]
    return cycles


def _bytes_of(tiles: list[Op]) -> int:
    return sum(tile.result.type.size_bytes for tile in tiles)


def _keys(kernel: tt.Func, programs: scf.For, loop: scf.For, shared: list[Op], options: Options) -> list[Value]:
    """The scalars that must be equal in both programs. Raises `Declined`."""
    shared_bytes, all_bytes = _bytes_of(shared), _bytes_of([op for op in loop.body if can_produce(op)])
    if registers_needed(loop) + registers_to_hold(loop.yielded) > max_registers(warps_at(loop) // WARPS_PER_GROUP):
        raise Declined("their sums would not fit in the registers")
    plan = least_plan(kernel, options, stores_in_pieces=True)
    beside = plan.other_bytes + plan.staging_bytes
    if stages_of(loop, options) * (2 * all_bytes - shared_bytes) + beside > target_of(loop).shared_bytes:
        raise Declined("their tiles would not fit in shared memory")
    earlier = [op for op in programs.walk() if not op.regions and may_precede(op, loop)]
    if not loop.only_reads or any(op.may_change_global_memory() for op in earlier):
        raise Declined("a program writes to memory before its loop has ended")

    def is_key(value: Value) -> bool:
        return not value.type.is_tensor and value.type.is_int and loop.ancestor_in(value.block) is not None

    inputs = [*loop.operands[:3], *(value for tile in shared for value in tile.operands)]
    found = reachable(inputs, lambda value: [] if is_key(value) else _sources(value))
    keys = [value for value in found if is_key(value) and programs.induction in reachable([value], _sources)]
    if may_be_written(keys, kernel):
        raise Declined("a program may overwrite the position of a tile")
    if _may_fuse_differently(programs, loop, keys):
        raise Declined("a sum of two products might be rounded differently in a pair")
    return keys


def _may_fuse_differently(programs: scf.For, loop: scf.For, keys: list[Value]) -> bool:
    """Of `a * b + c * d`, LLVM fuses the product with fewer uses, and one that a pair shares has twice as many."""

    def products(term: Value) -> list[Value]:
        found = origins(term, lambda op: isinstance(op, arith.NegF | ttg.ConvertLayout))
        return [value for value in found if isinstance(value.op, arith.MulF)]

    def is_shared(product: Value) -> bool:
        sources = reachable([product], lambda value: [] if value in keys else _sources(value))
        loads = [value.op for value in sources if isinstance(value.op, tt.Load)]
        return programs.induction not in sources and not any(may_precede(loop, load) for load in loads)

    sums = [(products(op.lhs), products(op.rhs)) for op in programs.walk() if isinstance(op, arith.AddF | arith.SubF)]
    return any(is_shared(product) for left, right in sums if left and right for product in left + right)


def _sources(value: Value) -> list[Value]:
    owner = value.op or value.block.parent_op
    if isinstance(owner, scf.For) and value is owner.induction:
        return []
    if isinstance(owner, scf.For | scf.If):
        return [*passed_to(value), *owner.operands[: 3 if isinstance(owner, scf.For) else 1]]
    return value.op.free_values() if value.op else []


def _seems_shared(tile: Op, number: Value, remainder: Op | None) -> bool:
    """A quotient of the program's number changes seldom, and `remainder` is the same in the partner.

    A loaded number, such as an expert's, may change at every other program. Pairs that share nothing run one after the
    other, so those that do share would no longer meet in the L2 cache.
    """

    def without_quotients(value: Value) -> list[Value]:
        is_quotient = isinstance(value.op, QUOTIENTS) and not value.type.is_tensor
        if remainder and value.op and value.op.operands == remainder.operands:
            is_quotient = value.op is remainder  # The quotient that goes with it is one more in the partner.
        return [] if is_quotient else passed_to(value) or _sources(value)

    lookups = [value for value in reachable(tile.operands, _sources) if isinstance(value.op, tt.Load)]
    return number not in reachable([*tile.operands, *lookups], without_quotients)


def _pair(programs: scf.For, loop: scf.For, keys: list[Value], distance: int) -> None:
    """The loop over programs comes to count the pairs, and after them the programs that are left."""
    work, b = programs.body.without_terminator(), Builder.before(programs.body.terminator)
    users = list(programs.induction.users)
    number, gap = _number_pairs(programs, distance)
    programs.induction.replace_uses(number, users)
    yes = arith.constant(Builder.before(programs), 1, i1)
    signature = _passed_out(loop, [yes, *keys], programs.body)

    # What both programs work out first stays where it is. The rest moves into the arms of the choice.
    head = _scalars_before(work, loop)
    rest = [op for op in work if op not in head]
    partner: ValueMap = {number: Builder.after(gap)(arith.AddI, number, gap)}
    for op in head:  # Side by side, so that their divisions overlap.
        Builder.after(op).clone(op, partner)
    ours: ValueMap = {}
    theirs, needed = dict(partner), slice_for([], signature)
    for known in (ours, theirs):
        copy_slice(rest, b, needed, known, {})
    equal = [b(arith.CmpI, ours.get(value, value), theirs.get(value, value), predicate="eq") for value in signature]
    has_partner = b(arith.CmpI, gap, arith.constant(b, 0), predicate="ne")
    tests = [has_partner, ours.get(signature[0], yes), *equal]
    choice = b.create(scf.If, reduce(partial(b, arith.AndI), tests), types=[])
    together, apart = (Builder.before(Builder.at_end(arm.add_block()).create(scf.Yield)) for arm in choice.regions)

    copies: ValueMap = {}
    _copy_path(rest, loop, together, copies)
    _add_partner(together.block, number, partner, [copies.get(key, key) for key in keys])
    zero, one = arith.constant(apart, 0), arith.constant(apart, 1)
    each = scf.for_loop(apart, zero, apart(arith.Select, has_partner, arith.constant(apart, 2), one), one)
    each.attrs[markers.PROGRAM_LOOP] = UNIT
    alone = Builder.before(Builder.at_end(each.body).create(scf.Yield))
    copies = {number: alone(arith.AddI, number, alone(arith.MulI, each.induction, gap))}
    for op in work:
        alone.clone(op, copies)
    for op in reversed(rest):
        op.erase()


def _number_pairs(programs: scf.For, distance: int) -> tuple[Value, Value]:
    """The first program of an iteration, and how much further its partner is; 0 if it has none."""
    b = Builder.before(programs)
    apart, zero = arith.constant(b, distance), arith.constant(b, 0)
    pairs = b(arith.MulI, b(arith.DivUI, programs.upper, b(arith.AddI, programs.step, programs.step)), programs.step)
    pairs = b(arith.SubI, pairs, b(arith.RemUI, pairs, apart))
    programs.upper = b(arith.SubI, programs.upper, pairs)
    b, index = Builder.at_start(programs.body), programs.induction
    is_pair = b(arith.CmpI, index, pairs, predicate="ult")
    skipped = b(arith.Select, is_pair, b(arith.SubI, index, b(arith.RemUI, index, apart)), pairs)
    number = b(arith.AddI, index, skipped)
    return number, b(arith.Select, is_pair, apart, zero)


def _scalars_before(work: list[Op], loop: scf.For) -> dict[Op, None]:
    """The ops that come before the loop in every program, and that only compute or load scalars."""
    head: dict[Op, None] = {}
    for op in takewhile(lambda op: op is not loop and not op.contains(loop), work):
        is_ready = all(value.op in head or value.op not in work for value in op.free_values())
        is_scalar = not any(value.type.is_tensor for value in op.results)
        if is_ready and is_scalar and op.results and all(map(_only_computes, op.walk())):
            head[op] = None
    return head


def _only_computes(op: Op) -> bool:
    return bool(op.traits & PURE) or isinstance(op, tt.Load | scf.If | scf.Yield)


def _passed_out(op: Op, values: list[Value], program: Block) -> list[Value]:
    """What the values are in a program that reaches `op`; zeros in any other."""
    branch = op.parent_op
    if op.block is program or branch is None:
        return values
    for region in branch.regions:
        if not region.blocks:
            Builder.at_end(region.add_block()).create(scf.Yield)
        end = region.block.terminator
        assert isinstance(end, scf.Yield)
        zeros = (arith.constant(Builder.before(end), 0, value.type) for value in values)
        end.values = [*end.values, *(values if region.block is op.block else zeros)]
    return _passed_out(branch, [branch.add_result(value.type) for value in values], program)


def _copy_path(ops: Iterable[Op], loop: scf.For, b: Builder, mapping: ValueMap) -> None:
    """A program that is known to reach the loop, without the branches on its way there."""
    for op in ops:
        if op is loop or not op.contains(loop):
            b.clone(op, mapping)
            continue
        arm = next(region.block for region in op.regions if region.blocks and loop.ancestor_in(region.block))
        _copy_path(arm.without_terminator(), loop, b, mapping)
        mapping |= {result: mapping.get(value, value) for result, value in zip(op.results, arm.terminator.operands)}


def _add_partner(program: Block, number: Value, mapping: ValueMap, keys: list[Value]) -> None:
    """Up to the end of the loop only what differs is made twice. The epilogues follow one another, whole."""
    (loop,) = [op for op in program if isinstance(op, scf.For)]
    mapping.update((key, key) for key in keys)
    epilogue = [op for op in program.without_terminator() if loop.is_before(op)]

    def differs(values: Iterable[Value]) -> bool:
        return number in reachable(values, lambda value: [] if value in keys else _sources(value))

    def repeat(ops: list[Op], b: Builder) -> None:
        for op in [op for op in ops if differs(op.free_values())]:
            b.clone(op, mapping)
            mapping.update((key, key) for key in keys)

    repeat([op for op in program if op.is_before(loop)], Builder.before(loop))
    own = [index for index, argument in enumerate(loop.carried) if differs([argument])]
    first = len(loop.carried)
    for index in own:
        mapping[loop.carried[index]] = loop.add_carried(mapping.get(loop.inits[index], loop.inits[index]))
        mapping[loop.results[index]] = loop.results[-1]
    repeat(loop.body.without_terminator(), Builder.before(loop.body.terminator))
    for place, index in enumerate(own, first):
        loop.set_yielded(place, mapping.get(loop.yielded[index], loop.yielded[index]))
    for op in epilogue:
        Builder.before(program.terminator).clone(op, mapping)
