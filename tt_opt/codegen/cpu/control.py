"""Control flow, calls, and the ops that reach outside the kernel."""

from tt_opt.codegen.cpu import job
from tt_opt.codegen.cpu.emitter import Emitter, emits, spell
from tt_opt.codegen.cpu.outlining import emit_block
from tt_opt.codegen.cpu.runtime import pause_instruction
from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.dialects import arith, cf, scf, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op, Region
from tt_opt.ir.types import Type

_PAUSES_PER_YIELD, _PAUSES_PER_RESCUE = 1 << 7, 1 << 17


def function_symbol(name: str) -> str:
    return f"@{quoted(name + '.body')}"


def result_type(types: list[Type]) -> str:
    return f"{{{', '.join(map(spell, types))}}}"


def _types(e: Emitter, op: Op) -> list[str]:
    return [e.type_of(result.type) for result in op.results]


@emits(scf.For)
def _for(e: Emitter, op: scf.For) -> list[str]:
    """The test is at the bottom, and looks at the distance that is left: the next index may not fit its type."""
    code, (type, lower), upper, step = e.code, e.typed(op.lower), e[op.upper], e[op.step]
    inits = [e[value] for value in op.inits]
    less = "ult" if "unsignedCmp" in op.attrs else "slt"
    enters = code.pure(f"icmp {less} {type} {lower}, {upper}")
    if arith.constant_value(op.step) is None and less == "slt":
        enters = code.pure(f"and i1 {enters}, {code.pure(f'icmp sgt {type} {step}, 0')}")
    body, after = code.label([type, *_types(e, op)]), code.label(_types(e, op))
    code.branch(enters, code.edge(body, [lower, *inits]), code.edge(after, inits))
    index, *carried = code.start(body)
    with code.scope():
        if markers.MAY_LAST in op.attrs:
            stop_if_told(e)
        yielded = emit_block(e, op.body, [index, *carried])
        following = code.value(f"add {'nsw' if less == 'slt' else 'nuw'} {type} {index}, {step}")
        if _cannot_overflow(op):
            goes_on = code.value(f"icmp {less} {type} {following}, {upper}")
        else:
            goes_on = code.value(f"icmp ugt {type} {code.value(f'sub {type} {upper}, {index}')}, {step}")
        code.branch(goes_on, code.edge(body, [following, *yielded]), code.edge(after, yielded))
        if markers.ROLLED in op.attrs:
            code.mark_back_edge(e.unit.lines.loop_node("llvm.loop.unroll.disable"))
    return code.start(after)


def _cannot_overflow(loop: scf.For) -> bool:
    lower, upper, step = (arith.constant_value(bound) for bound in loop.operands[:3])
    if step is None:
        return False
    rounded = loop.upper.defined_by(arith.AndI)
    is_rounded = rounded is not None and arith.constant_value(rounded.rhs) == -step and step & (step - 1) == 0
    ends_at_the_bound = step == 1 or (lower == 0 and is_rounded)
    has_room = upper is not None and upper >= 0 and 0 <= upper + step < 1 << loop.upper.type.bits - 1
    return ends_at_the_bound or has_room


def _expected(e: Emitter, condition: str, usual: str) -> str:
    return e.code.call("i1", "@llvm.expect.i1", ("i1", condition), ("i1", usual), pure=True)


@emits(scf.If)
def _if(e: Emitter, op: scf.If) -> list[str]:
    def emit_arm(holds: bool) -> list[str]:
        region = op.then_region if holds else op.else_region
        return emit_block(e, region.block) if region.blocks else []

    condition = e[op.condition]
    if op.else_region.blocks and any(markers.RARE in inner.attrs for inner in op.else_region.block):
        condition = _expected(e, condition, "true")
    return e.code.either(condition, _types(e, op), emit_arm)


@emits(scf.While)
def _while(e: Emitter, op: scf.While) -> list[str]:
    code = e.code
    test = code.label([spell(value.type) for value in op.inits])
    body, after = code.label(_types(e, op)), code.label(_types(e, op))
    code.jump(test, [e[value] for value in op.inits])
    with code.scope():
        arguments = code.start(test)
        if markers.MAY_LAST in op.attrs:
            stop_if_told(e)
        goes_on, *values = emit_block(e, op.before.block, arguments)
        code.branch(goes_on, code.edge(body, values), code.edge(after, values))
        code.jump(test, emit_block(e, op.after.block, code.start(body)))
    return code.start(after)


def emit_region(e: Emitter, region: Region, arguments: list[str]) -> None:
    """The blocks of a function, each after those that dominate it."""
    order: list[Block] = []

    def visit(block: Block) -> None:
        if block not in e.labels:
            e.labels[block] = e.code.label([spell(argument.type) for argument in block.args])
            for successor in block.terminator.successors:
                visit(successor)
            order.append(block)

    visit(region.block)
    e.code.jump(e.labels[region.block], arguments)
    for block in reversed(order):
        with e.code.scope():
            operands, end = emit_block(e, block, e.code.start(e.labels[block])), block.terminator
            if not isinstance(end, cf.BranchOp):
                e.leave([e.typed(value) for value in end.operands])
                continue
            if any(order.index(successor) >= order.index(block) for successor in end.successors):
                stop_if_told(e)  # A jump back.
            # Each edge gets a block of its own: two may lead to the same place with different values.
            edges = [e.code.label() for _ in end.successors]
            if len(edges) > 1:
                e.code.branch(operands[0], *map(e.code.edge, edges))
            else:
                e.code.jump(edges[0])
            for number, (edge, successor) in enumerate(zip(edges, end.successors)):
                e.code.start(edge)
                e.code.jump(e.labels[successor], [e[value] for value in end.arguments_for(number)])


def fail_if(e: Emitter, condition: str, message: tt.Assert | None = None) -> None:
    with e.code.leaving(condition):
        if message:
            place = "".join(f"{frame}: " for frame in message.loc.frames()[:1])
            text = f"{place}assertion failed: {message.message}".replace("%", "%%") + " (program id (%d, %d, %d))\n"
            arguments = ("i32", "2"), ("ptr", e.unit.string(text)), *(("i32", id) for id in e.ids)
            e.code.call("i32 (i32, ptr, ...)", e.unit.c_function("dprintf", "i32", "i32", "ptr", "..."), *arguments)
        e.fail()


def stop_if_told(e: Emitter) -> None:
    """Leave the program if another one has failed, or if Ctrl-C ends the launch."""
    status = e.code.value(f"load atomic i32, ptr {e.status} monotonic, align 4")
    with e.code.only_if(_expected(e, e.code.value(f"icmp ne i32 {status}, 0"), "false")):
        attend = job.field(e.code, "ptr", job.JOB, e.job, job.ATTEND)
        verdict = e.code.call("i32", attend, ("ptr", e.job), attributes=" cold")
        fail_if(e, e.code.value(f"icmp ne i32 {verdict}, 0"))


@emits(tt.Assert)
def _assert(e: Emitter, op: tt.Assert) -> None:
    fail_if(e, e.code.pure(f"icmp eq {' '.join(e.typed(op.condition))}, 0"), op)


@emits(tt.Call)
def _call(e: Emitter, op: tt.Call) -> list[str]:
    arena = e.code.pure(f"getelementptr i8, ptr %arena, i64 {e.frame.own_bytes}")
    type = result_type([result.type for result in op.results])
    arguments = ("ptr", e.context), ("ptr", arena), *map(e.typed, op.operands)
    results = e.code.call(type, function_symbol(op.callee), *arguments)
    failed = job.field(e.code, "i32", job.CONTEXT, e.context, job.FAILED)
    fail_if(e, e.code.pure(f"icmp ne i32 {failed}, 0"))
    return [e.code.pure(f"extractvalue {type} {results}, {index}") for index in range(len(op.results))]


@emits(tt.GridQuery)
def _grid_query(e: Emitter, op: tt.GridQuery) -> str:
    return (e.ids if isinstance(op, tt.GetProgramId) else e.grid)[tt.AXES[op.axis]]


@emits(ttc.Threads)
def _threads(e: Emitter, op: ttc.Threads) -> str:
    return job.field(e.code, "i32", job.JOB, e.job, job.THREADS)


@emits(ttc.Turn)
def _turn(e: Emitter, op: ttc.Turn) -> None:
    """A program that is in no group just goes on."""


@emits(ttc.CallC)
def _call_c(e: Emitter, op: ttc.CallC) -> str:
    result, arguments = spell(op.result.type) if op.results else "void", list(map(e.typed, op.arguments))
    e.unit.libraries[op.library] = None
    if not op.symbol:
        return e.code.call(result, arguments[0][1], *arguments[1:])
    return e.code.call(result, e.unit.c_function(op.symbol, result, *(type for type, _ in arguments)), *arguments)


@emits(ttc.Print)
def _print(e: Emitter, op: ttc.Print) -> None:
    arguments = ("ptr", e.unit.string(op.format)), *map(e.typed, op.values)
    e.code.call("i32 (ptr, ...)", e.unit.c_function("printf", "i32", "ptr", "..."), *arguments)


@emits(ttc.Pause)
def _pause(e: Emitter, op: ttc.Pause) -> None:
    """The program that is waited for may need this very core, or may not have been started."""
    code, slot = e.code, e.code.stack_slot("i32")
    code.do(pause_instruction(e.target.triple))
    code.lines.insert(2, f"  store i32 0, ptr {slot}")
    count = code.value(f"add i32 {code.value(f'load i32, ptr {slot}')}, 1")
    code.do(f"store i32 {count}, ptr {slot}")

    def every(pauses: int) -> str:
        return code.value(f"icmp eq i32 {code.value(f'and i32 {count}, {pauses - 1}')}, 0")

    with code.only_if(every(_PAUSES_PER_YIELD)):
        code.call("i32", e.unit.c_function("sched_yield", "i32"))
        with code.only_if(every(_PAUSES_PER_RESCUE)):
            code.call("void", job.field(code, "ptr", job.JOB, e.job, job.RESCUE), ("ptr", e.job))
        stop_if_told(e)
