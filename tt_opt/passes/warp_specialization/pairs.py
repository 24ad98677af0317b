"""Two neighbouring programs that read the same operand run as one, so that it crosses from the L2 cache only once.

                                           if both reach the loop, and `w` is the same for both:
    for k:                                   for k:
      acc = dot(x[m, k], w[k], acc)   =>       acc = dot(x[m, k], w[k], acc);  acc' = dot(x[m', k], w[k], acc')
    store acc                                store acc;  store acc'
                                           else: each as before

With small tiles a multiprocessor cannot fetch as fast as it multiplies. Which operand neighbours share is a guess,
but the kernel compares all that its address comes from. Programs are in no order, so theirs may be interleaved, and
each still makes the same operations. The programs of a last, incomplete wave of pairs run alone.
"""

from collections.abc import Iterable
from functools import partial, reduce

from tt_opt.analysis.float_flow import origins
from tt_opt.analysis.integers.affine import QUOTIENTS
from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import i1
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining.dependences import innermost_loops, may_precede
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.dead_values import erase_dead_values
from tt_opt.passes.warp_specialization.channels import Declined, can_produce, least_plan, may_be_written, slice_for
from tt_opt.passes.warp_specialization.occupancy import has_room_for_pairs
from tt_opt.passes.warp_specialization.planning import Decision
from tt_opt.passes.warp_specialization.warp_specialize import copy_slice
from tt_opt.targets.gpu import WARPS_PER_GROUP
from tt_opt.targets.options import Options

_LEAST_SHARE = 1 / 3  # Of a program's bytes.


@register_pass("pair-programs", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Run two programs of a persistent product as one wherever they turn out to share an operand."""
    for kernel in tma_kernels(module):
        decision = Decision.of(kernel)
        for programs in [loop for loop in kernel.find(scf.For) if markers.PROGRAM_LOOP in loop.attrs]:
            loop, *others = innermost_loops(programs)
            is_strided = programs.lower.defined_by(tt.GetProgramId) and loop.enclosing(scf.For) is programs
            if not decision or not is_strided or others or not _is_product(loop):
                continue
            try:
                keys = _keys(kernel, programs, loop, decision, options)
            except Declined as reason:
                loop.remark(f"programs do not run in pairs: {reason}")
                continue
            loop.remark("two neighbouring programs run as one if they share an operand")
            _pair(programs, loop, keys)
            erase_dead_values(kernel)
            erase_dead_ops(kernel)


def _is_product(loop: scf.For) -> bool:
    dots = loop.find(ttng.WarpGroupDot)
    sums = all(isinstance(user, scf.Yield | ttng.WarpGroupDot) for dot in dots for user in dot.result.users)
    return bool(dots) and sums and not any(dot.a.type.is_tensor for dot in dots)


def _keys(kernel: tt.Func, programs: scf.For, loop: scf.For, decision: Decision, options: Options) -> list[Value]:
    """The scalars that must be equal in both programs. Raises `Declined`."""
    tiles = {op: op.result.type.size_bytes for op in loop.body if can_produce(op)}
    shared = [tile for tile in tiles if _seems_shared(tile, programs.induction)]
    shared_bytes, all_bytes = sum(tiles[tile] for tile in shared), sum(tiles.values())
    if not _LEAST_SHARE * all_bytes <= shared_bytes < all_bytes:
        raise Declined("no large operand seems to be the same in neighbours")
    if decision.ctas > 1 or not has_room_for_pairs(loop, module_of(kernel).num_warps // WARPS_PER_GROUP):
        raise Declined("the registers are better spent on a second CTA or team")
    plan = least_plan(kernel, options, stores_in_pieces=True)
    beside = 2 * (plan.other_bytes + plan.staging_bytes)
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


def _seems_shared(tile: Op, number: Value) -> bool:
    """A quotient of the program's number changes seldom.

    A loaded number, such as an expert's, may change at every other program. Pairs that share nothing run one after the
    other, so those that do share would no longer meet in the L2 cache.
    """

    def without_quotients(value: Value) -> list[Value]:
        is_quotient = isinstance(value.op, QUOTIENTS) and not value.type.is_tensor
        return [] if is_quotient else passed_to(value) or _sources(value)

    lookups = [value for value in reachable(tile.operands, _sources) if isinstance(value.op, tt.Load)]
    return number not in reachable([*tile.operands, *lookups], without_quotients)


def _pair(programs: scf.For, loop: scf.For, keys: list[Value]) -> None:
    """A CTA takes two neighbours in two iterations. If the first has run both, the second does nothing."""
    work, end, step = programs.body.without_terminator(), programs.body.terminator, programs.step
    users = list(programs.induction.users)
    outside = Builder.before(programs)
    one, no, yes = arith.constant(outside, 1), arith.constant(outside, 0, i1), arith.constant(outside, 1, i1)
    wave = outside(arith.AddI, step, step)
    in_whole_waves = outside(arith.SubI, programs.upper, outside(arith.RemUI, programs.upper, wave))
    is_first, is_left = programs.add_carried(yes), programs.add_carried(yes)

    signature = _passed_out(loop, [yes, *keys], programs.body)
    needed = slice_for([], signature)

    b = Builder.before(end)
    has_neighbour = b(arith.CmpI, programs.induction, in_whole_waves, predicate="ult")
    shift = b(arith.Select, is_first, programs.lower, b(arith.SubI, b(arith.AddI, programs.lower, one), step))
    number = b(arith.Select, has_neighbour, b(arith.AddI, programs.induction, shift), programs.induction)
    following = b(arith.AddI, number, one)
    programs.induction.replace_uses(number, users)
    test = b.create(scf.If, b(arith.AndI, has_neighbour, is_first), types=[i1])
    choice = b.create(scf.If, test.result, types=[])
    programs.set_yielded(is_first.index - 1, b(arith.XOrI, is_first, yes))
    programs.set_yielded(is_left.index - 1, b(arith.XOrI, test.result, yes))

    mapping: ValueMap = {}
    together = Builder.before(Builder.at_end(choice.then_region.add_block()).create(scf.Yield))
    _copy_path(work, loop, together, mapping)
    _add_partner(together.block, {number: following}, [mapping.get(key, key) for key in keys])

    otherwise = Builder.before(Builder.at_end(choice.else_region.add_block()).create(scf.Yield))
    alone = otherwise.create(scf.If, is_left, types=[]).then_region.add_block()
    for op in work:
        alone.insert(op.detach())
    Builder.at_end(alone).create(scf.Yield)

    b = Builder.at_end(test.then_region.add_block())
    ours: ValueMap = {}
    theirs: ValueMap = {number: following}
    for known in (ours, theirs):
        copy_slice(work, b, needed, known, {})
    equal = [b(arith.CmpI, ours.get(value, value), theirs.get(value, value), predicate="eq") for value in signature]
    b.create(scf.Yield, [reduce(partial(b, arith.AndI), equal, ours.get(signature[0], yes))])
    Builder.at_end(test.else_region.add_block()).create(scf.Yield, [no])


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


def _add_partner(program: Block, mapping: ValueMap, keys: list[Value]) -> None:
    """Up to the end of the loop only what differs is made twice. The epilogues follow one another, whole."""
    (loop,) = [op for op in program if isinstance(op, scf.For)]
    numbers, epilogue = set(mapping), [op for op in program.without_terminator() if loop.is_before(op)]

    def differs(values: Iterable[Value]) -> bool:
        sources = reachable(values, lambda value: [] if value in keys else _sources(value))
        return not numbers.isdisjoint(sources)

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
