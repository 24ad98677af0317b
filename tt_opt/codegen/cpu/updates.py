"""`ttc.update` and `ttc.settle`. updates.ll, update_kind.ll and update_atomic.ll hold their logic, and explain it."""

from collections.abc import Iterable, Mapping

from tt_opt.codegen.cpu import runtime
from tt_opt.codegen.cpu.arena import Frame
from tt_opt.codegen.cpu.emitter import Emitter, Unit, emits, vector_of
from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import overload, quoted, scalar_type
from tt_opt.dialects import tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.types import Type, bf16, f16

_PAGE_BYTES, _GROUP = 4096, 8
_PRICE = 48  # Filling a private page and reading it again costs about as much as so many atomic instructions.
_INTRINSICS = {"max": "smax", "min": "smin", "umax": "umax", "umin": "umin"}


def _name(op: ttc.Update) -> str:
    return f".update.{op.kind}.{op.element}"


def _table(code: FunctionBody, frame: Frame) -> Typed:
    return "ptr", code.pure(f"getelementptr i8, ptr %arena, i64 {frame.updates}")


@emits(ttc.Update)
def _update(e: Emitter, op: ttc.Update) -> None:
    operands, count = (_table(e.code, e.frame), e.typed(op.addresses), e.typed(op.values)), op.count // op.run
    name, last = f"@{_name(op)}", ("i64", str(count))
    if op.run > 1:
        e.code.call("void", f"{name}.runs", *operands, last, ("i64", str(op.run * op.element.element_bytes)))
    elif count < _GROUP:
        e.code.call("void", f"{name}.scattered", *operands, ("i64", "0"), last)
    else:
        e.code.call("void", f"{name}.any", *operands, last)


@emits(ttc.Settle)
def _settle(e: Emitter, op: ttc.Settle) -> None:
    if e.frame.updates is not None:
        e.code.call("void", "@.settle_updates", _table(e.code, e.frame), e.typed(op.low), e.typed(op.high))


def start(e: Emitter, kernel: tt.Func) -> None:
    """Before a thread's first program."""
    price = _PRICE if markers.DEFERS_UPDATES in kernel.attrs else 0
    e.code.call("void", "@.start_updates", _table(e.code, e.frame), ("i32", str(price)))


def finish_symbol(kernel: tt.Func) -> str:
    """What the pool calls after a thread's last program."""
    return f"@{quoted(kernel.sym_name + '.finish')}" if kernel.find(ttc.Update) else "null"


def definitions(unit: Unit, kernels: Mapping[tt.Func, Frame], called: Iterable[tt.Func]) -> list[str]:
    if misplaced := [op for function in called for op in function.find(ttc.Update)]:
        raise misplaced[0].error("ttc.update must be in a kernel, not in a function that is called")
    kinds = {_name(op): op for kernel in kernels for op in kernel.find(ttc.Update)}
    if not kinds:
        return []
    return [
        runtime.source("updates.ll").substitute(attributes="#0"),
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
    size, group_bytes = op.element.element_bytes, ttc.WIDE_ATOMIC_BYTES if unit.target.has_wide_atomics else 8
    lanes = unit.target.vector_bytes // max(size, 4)
    text = runtime.source("update_kind.ll").substitute(
        attributes="#0",
        name=_name(op),
        type=f"i{op.element.bits}",
        size=size,
        lanes=lanes,
        vector=vector_of(lanes, f"i{op.element.bits}"),
        vector_bytes=lanes * size,
        group_bytes=group_bytes,
        group_lanes=group_bytes // size,
        word=_neutrals(op, 8 // size),
        key_mask=-_PAGE_BYTES | size - 1,
        key_bits=8 * number,
        offset_mask=_PAGE_BYTES - size,
    )
    atomics = [_atomic(op, width) for width in sorted({1, group_bytes // size})]
    return "\n".join([text, *atomics, *(_combiner(op, width) for width in sorted({1, group_bytes // size, lanes}))])


def _neutrals(op: ttc.Update, lanes: int) -> int:
    return sum(ttc.neutral_bits(op.kind, op.element) << lane * op.element.bits for lane in range(lanes))


def _atomic(op: ttc.Update, lanes: int) -> str:
    return runtime.source("update_atomic.ll").substitute(
        attributes="#0",
        name=_name(op),
        lanes=lanes,
        group=_shaped(lanes, f"i{op.element.bits}"),
        flags=_shaped(lanes, "i1"),
        integer=f"i{lanes * op.element.bits}",
        neutrals=_neutrals(op, lanes),
    )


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
