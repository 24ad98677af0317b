"""`ttc.update` and `ttc.settle`. updates.ll and update_kind.ll hold their logic, and explain it."""

from collections.abc import Iterable, Mapping

from tt_opt.codegen.cpu import job, runtime
from tt_opt.codegen.cpu.arena import Frame
from tt_opt.codegen.cpu.emitter import Emitter, Unit, emits, vector_of
from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import overload, quoted, scalar_type
from tt_opt.dialects import tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.types import Type, bf16, f16

_PAGE_BYTES, _GROUP = 4096, 8
# In cache lines that are updated under a lock: what a private page costs, and what a lock does for a run or an element.
_PRICE, _RUN_COST, _LONE_COST = 96, 1, 6
_INTRINSICS = {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}


def _name(op: ttc.Update) -> str:
    return f".update.{op.kind}.{op.element}"


def _table(code: FunctionBody, frame: Frame) -> Typed:
    return "ptr", code.pure(f"getelementptr i8, ptr %arena, i64 {frame.updates}")


@emits(ttc.Update)
def _update(e: Emitter, op: ttc.Update) -> None:
    operands, count = (_table(e.code, e.frame), e.typed(op.addresses), e.typed(op.values)), op.count // op.run
    name, last = f"@{_name(op)}", ("i64", str(count))
    is_left = "true"
    if _may_be_sparse(op):
        is_left = e.code.value(f"xor i1 {e.code.call('i1', f'{name}.if_sparse', *operands, last)}, true")
    with e.code.only_if(is_left):
        if op.run > 1:
            e.code.call("void", f"{name}.runs", *operands, last, ("i64", str(op.run * op.element.element_bytes)))
        elif count < _GROUP:
            e.code.call("void", f"{name}.scattered", *operands, ("i64", "0"), last)
        else:
            e.code.call("void", f"{name}.any", *operands, last)


def _may_be_sparse(op: ttc.Update) -> bool:
    """The answer is the same for all updates of a kernel."""
    kernel = op.enclosing(tt.Func)
    updates = kernel.find(ttc.Update) if kernel else []
    return all(each.run == 1 for each in updates) and any(each.count >= _GROUP for each in updates)


@emits(ttc.Settle)
def _settle(e: Emitter, op: ttc.Settle) -> None:
    if e.frame.updates is not None:
        e.code.call("void", "@.settle_updates", _table(e.code, e.frame), e.typed(op.low), e.typed(op.high))


def start(e: Emitter, kernel: tt.Func) -> None:
    """Before a thread's first program. A launch that pauses, here or in a call, may get more threads on the way."""
    is_alone = e.code.value(f"icmp eq i32 {job.field(e.code, 'i32', job.JOB, e.job, job.THREADS)}, 1")
    is_alone = "false" if any(isinstance(op, ttc.Pause | tt.Call) for op in kernel.walk()) else is_alone
    price = _PRICE if markers.DEFERS_UPDATES in kernel.attrs else 0
    decision = "ptr", job.address(e.code, job.JOB, e.job, job.WAY_TO_UPDATE)
    e.code.call("void", "@.start_updates", _table(e.code, e.frame), ("i1", is_alone), ("i64", str(price)), decision)


def finish_symbol(kernel: tt.Func) -> str:
    """What the pool calls after a thread's last program."""
    return f"@{quoted(kernel.sym_name + '.finish')}" if kernel.find(ttc.Update) else "null"


def definitions(unit: Unit, kernels: Mapping[tt.Func, Frame], called: Iterable[tt.Func]) -> list[str]:
    if misplaced := [op for function in called for op in function.find(ttc.Update)]:
        raise misplaced[0].error("ttc.update must be in a kernel, not in a function that is called")
    kinds = {_name(op): op for kernel in kernels for op in kernel.find(ttc.Update)}
    if not kinds:
        return []
    for function in ("getpid", "sched_yield"):
        unit.c_function(function, "i32")
    pause = runtime.pause_instruction(unit.target.triple)
    return [
        runtime.source("updates.ll").substitute(attributes="#0", pause=pause),
        *(_for_kind(unit, op, number) for number, op in enumerate(kinds.values(), 1)),
        *(_finish(kernel, frame) for kernel, frame in kernels.items() if frame.updates is not None),
    ]


def _finish(kernel: tt.Func, frame: Frame) -> str:
    code = FunctionBody()
    code.call("void", "@.flush_updates", _table(code, frame))
    return f"define internal void {finish_symbol(kernel)}(ptr %arena) #0 {{\n{code}\n  ret void\n}}"


def _for_kind(unit: Unit, op: ttc.Update, number: int) -> str:
    if op.element is f16 and not unit.target.converts_f16:
        raise op.error("ttc.update on f16 needs F16C or aarch64")
    size, bits, neutral = op.element.element_bytes, op.element.bits, ttc.neutral_bits(op.kind, op.element)
    lanes = unit.target.vector_bytes // max(size, 4)
    text = runtime.source("update_kind.ll").substitute(
        attributes="#0",
        name=_name(op),
        type=f"i{bits}",
        size=size,
        lanes=lanes,
        vector=vector_of(lanes, f"i{bits}"),
        vector_bytes=lanes * size,
        neutral=neutral,
        word=sum(neutral << shift for shift in range(0, 64, bits)),
        key_mask=-_PAGE_BYTES | size - 1,
        key_bits=8 * number,
        offset_mask=_PAGE_BYTES - size,
        run_cost=_RUN_COST,
        lone_cost=_LONE_COST,
    )
    return "\n".join([text, _combiner(op, 1), _combiner(op, lanes)])


def _combiner(op: ttc.Update, lanes: int) -> str:
    code, type = FunctionBody(), _shaped(lanes, f"i{op.element.bits}")
    if op.kind == "fadd":
        result = _float_sum(code, op.element, lanes)
    elif op.kind in _INTRINSICS:
        result = code.call(type, f"@llvm.{_INTRINSICS[op.kind]}.{overload(type)}", (type, "%a"), (type, "%b"))
    else:
        result = code.value(f"{op.kind} {type} %a, %b")
    code.do(f"ret {type} {result}")
    return f"define internal {type} @{_name(op)}.of_{lanes}({type} %a, {type} %b) alwaysinline #0 {{\n{code}\n}}"


def _shaped(lanes: int, element: str) -> str:
    return vector_of(lanes, element) if lanes > 1 else element


def _float_sum(code: FunctionBody, element: Type, lanes: int) -> str:
    """Of the bits in %a and %b. LLVM would call a library to round to bf16."""
    bits, words = _shaped(lanes, f"i{element.bits}"), _shaped(lanes, "i32")

    def add(integers: str, real: str, a: str, b: str) -> str:
        x, y = (code.value(f"bitcast {integers} {value} to {real}") for value in (a, b))
        return code.value(f"bitcast {real} {code.value(f'fadd {real} {x}, {y}')} to {integers}")

    def with_number(operation: str, x: str, number: int) -> str:
        return code.value(f"{operation} {words} {x}, {f'splat (i32 {number})' if lanes > 1 else number}")

    if element is not bf16:
        return add(bits, _shaped(lanes, scalar_type(element)), "%a", "%b")
    a, b = (with_number("shl", code.value(f"zext {bits} {x} to {words}"), 16) for x in ("%a", "%b"))
    total = add(words, _shaped(lanes, "float"), a, b)
    # To nearest, ties to even. A NaN stays one: it comes from a bf16 or is the default, so its low bits are zero.
    half_unit = with_number("add", with_number("and", with_number("lshr", total, 16), 1), 0x7FFF)
    rounded = with_number("lshr", code.value(f"add {words} {total}, {half_unit}"), 16)
    return code.value(f"trunc {words} {rounded} to {bits}")
