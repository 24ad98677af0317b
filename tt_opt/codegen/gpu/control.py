"""Functions, loops and branches. All threads of a group take the same path."""

from collections.abc import Iterable, Sequence
from functools import reduce

from tt_opt.analysis.scratch import OFFSET
from tt_opt.codegen.gpu.emitter import Emitter, Values, lowers
from tt_opt.codegen.gpu.words import bits_of
from tt_opt.codegen.llvm.function import Label
from tt_opt.dialects import arith, cf, gpu, llvm, scf, tt, ttg
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.types import TOKEN, MemDescType, Type


def carrier_types(e: Emitter, type: Type) -> list[str]:
    """How a value crosses from one block to another. Small elements go packed, or each would fill a register."""
    if type is TOKEN:
        return []
    if isinstance(type, MemDescType):
        return ["i32"] * (1 + bool(type.alloc_shape))
    spelling, count = e.spell(type), e.count(type)
    bits = bits_of(spelling)
    return ["i32"] * (count * bits // 32) if _goes_packed(bits, count) else [spelling] * count


def _goes_packed(bits: int, count: int) -> bool:
    return bits in (8, 16) and count * bits >= 32


def to_carriers(e: Emitter, type: Type, values: Values) -> Values:
    if type is TOKEN or isinstance(type, MemDescType):
        return values[: len(carrier_types(e, type))]
    spelling = e.spell(type)
    return e.pack(spelling, values) if _goes_packed(bits_of(spelling), len(values)) else values


def from_carriers(e: Emitter, type: Type, carriers: Values) -> Values:
    if type is TOKEN or isinstance(type, MemDescType):
        return [*carriers, "0"][:2] if carriers else []
    spelling, count = e.spell(type), e.count(type)
    return e.unpack(spelling, carriers, count) if _goes_packed(bits_of(spelling), count) else carriers


def _label(e: Emitter, values: Iterable[Value]) -> Label:
    return e.label([spelling for value in values for spelling in carrier_types(e, value.type)])


def _passed(e: Emitter, values: Iterable[Value]) -> Values:
    return [carrier for value in values for carrier in to_carriers(e, value.type, e[value])]


def _arrive(e: Emitter, label: Label, values: Iterable[Value]) -> list[Values]:
    carriers, received = e.start(label), []
    for value in values:
        count = len(carrier_types(e, value.type))
        received.append(from_carriers(e, value.type, carriers[:count]))
        carriers = carriers[count:]
    return received


def _finish(e: Emitter, label: Label, op: Op) -> None:
    e.values.update(zip(op.results, _arrive(e, label, op.results)))


def emit_function(e: Emitter, function: tt.Func, arguments: Sequence[Values]) -> None:
    entry, *others = _in_dominance_order(function.region)
    e.labels.update({block: _label(e, block.args) for block in others})
    e.emit_body(entry, arguments)
    e.emit(entry.terminator)
    for block in others:
        with e.scope():
            e.emit_body(block, _arrive(e, e.labels[block], block.args))
            e.emit(block.terminator)


def _in_dominance_order(region: Region) -> list[Block]:
    """The reachable blocks, each after one that branches to it, and so after all that dominate it."""
    order = [region.block]
    for block in order:
        order += [successor for successor in dict.fromkeys(block.terminator.successors) if successor not in order]
    return order


@lowers(tt.Call)
def _call(e: Emitter, op: tt.Call) -> None:
    """The callee is emitted in place, with the call's scratch as its shared memory."""
    callee = e.module.function(op.callee)
    assert callee is not None
    after = _label(e, op.results)
    caller = e.return_to, e.frame_offset
    e.return_to, e.frame_offset = after, e.frame_offset + op.attrs.get(OFFSET, 0)
    emit_function(e, callee, [e[argument] for argument in op.operands])
    e.return_to, e.frame_offset = caller
    _finish(e, after, op)


@lowers(tt.Return)
def _return(e: Emitter, op: tt.Return) -> None:
    if e.return_to:
        e.jump(e.return_to, _passed(e, op.operands))
    else:
        e.finish_kernel()


@lowers(cf.Branch)
def _branch(e: Emitter, op: cf.Branch) -> None:
    e.jump(e.labels[op.successors[0]], _passed(e, op.operands))


@lowers(cf.CondBranch)
def _conditional_branch(e: Emitter, op: cf.CondBranch) -> None:
    """Each edge gets a block of its own, since both may lead to one block with different values."""
    edges = [e.label(), e.label()]
    e.branch(e.scalar(op.condition), *map(e.edge, edges))
    for index, edge in enumerate(edges):
        e.start(edge)
        with e.scope():
            e.jump(e.labels[op.successors[index]], _passed(e, op.arguments_for(index)))


@lowers(scf.If)
def _if(e: Emitter, op: scf.If) -> None:
    arms, after = [e.label(), e.label()], _label(e, op.results)
    e.branch(e.scalar(op.condition), *map(e.edge, arms))
    for arm, region in zip(arms, op.regions):
        e.start(arm)
        with e.scope():
            if region.blocks:
                e.emit_body(region.block, [])
            if markers.SHORT_PATH in op.attrs and region is op.then_region:
                e.asm("", "", [], [])  # Else LLVM moves the ends past the branch, where they make no FMA with the rest.
            e.jump(after, _passed(e, region.block.terminator.operands if region.blocks else []))
    _finish(e, after, op)


@lowers(scf.For)
def _for(e: Emitter, op: scf.For) -> None:
    """The test at the bottom looks at the index before its step, which might overflow."""
    type = e.spell(op.induction.type)
    lower, upper, step = map(e.scalar, (op.lower, op.upper, op.step))
    sign = "u" if "unsignedCmp" in op.attrs else "s"
    steps_by_one = arith.constant_value(op.step) == 1
    last = e.call(type, f"@llvm.{sign}sub.sat.{type}", (type, upper), (type, step), pure=True)
    body, after = _label(e, op.body.args), _label(e, op.results)
    inits = _passed(e, op.inits)
    e.branch(e.pure(f"icmp {sign}lt {type} {lower}, {upper}"), e.edge(body, [lower, *inits]), e.edge(after, inits))
    with e.scope():
        e.emit_body(op.body, _arrive(e, body, op.body.args))
        index, yielded = e.scalar(op.induction), _passed(e, op.yielded)
        following = e.pure(f"add n{sign}w {type} {index}, {step}")
        test = f"ne {type} {following}, {upper}" if steps_by_one else f"{sign}lt {type} {index}, {last}"
        goes_on = reduce(e.both, _reasons_to_go_on(e, op), e.pure(f"icmp {test}"))
        e.branch(goes_on, e.edge(body, [following, *yielded]), e.edge(after, yielded))
        _annotate_back_edge(e, op)
    _finish(e, after, op)


def _reasons_to_go_on(e: Emitter, loop: scf.For) -> Values:
    """A loop over drawn programs counts to a bound that it seldom needs."""
    tests = [op for op in loop.body if markers.GOES_ON in op.attrs] if markers.PROGRAM_LOOP in loop.attrs else []
    return [e.scalar(op.result) for op in tests]


def _annotate_back_edge(e: Emitter, loop: Op) -> None:
    if scf.keeps_invariants(loop):
        e.hint_loop("llvm.licm.disable")


@lowers(scf.While)
def _while(e: Emitter, op: scf.While) -> None:
    test, body, after = _label(e, op.inits), e.label(), e.label()
    e.jump(test, _passed(e, op.inits))
    (condition,), *forwarded = e.emit_body(op.before.block, _arrive(e, test, op.inits))
    e.branch(condition, e.edge(body), e.edge(after))
    e.start(body)
    with e.scope():
        e.emit_body(op.after.block, forwarded)
        e.jump(test, _passed(e, op.after.block.terminator.operands))
        _annotate_back_edge(e, op)
    e.start(after)
    e.values.update(zip(op.results, forwarded))


@lowers(gpu.Barrier)
def _program_barrier(e: Emitter, op: gpu.Barrier) -> None:
    if e.module.num_ctas > 1 and not op.enclosing(ttg.WarpSpecialize):
        e.cluster_barrier()
    else:
        e.barrier()


@lowers(ttg.LocalBarrier)
def _local_barrier(e: Emitter, op: ttg.LocalBarrier) -> None:
    e.barrier()


@lowers(tt.GetProgramId)
def _program_id(e: Emitter, op: tt.GetProgramId) -> Values:
    return [e.program_id(op.axis)]


@lowers(tt.GetNumPrograms)
def _program_count(e: Emitter, op: tt.GetNumPrograms) -> Values:
    return [e.program_count(op.axis)]


@lowers(llvm.Assume)
def _assume(e: Emitter, op: llvm.Assume) -> None:
    e.call("void", "@llvm.assume", ("i1", e.scalar(op.condition)))
