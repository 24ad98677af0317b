"""Atomics in global memory."""

from collections.abc import Sequence

from tt_opt.codegen.gpu.emitter import Emitter, Values
from tt_opt.codegen.gpu.words import GLOBAL_POINTER, bytes_of
from tt_opt.codegen.llvm.spelling import ORDERINGS, atomic_update
from tt_opt.codegen.nvidia.ptx import Statement, braced
from tt_opt.dialects import tt
from tt_opt.ir import types
from tt_opt.targets.gpu import GpuTarget

# For each kind, PTX's operation with the letter of its type.
_KINDS = {
    "and": "and.b",
    "or": "or.b",
    "xor": "xor.b",
    "exch": "exch.b",
    "add": "add.u",
    "fadd": "add.f",
    "max": "max.s",
    "min": "min.s",
    "umax": "max.u",
    "umin": "min.u",
}
_LLVM_SCOPES = {"cta": 'syncscope("block")', "gpu": 'syncscope("device")', "sys": ""}


def width(gpu: GpuTarget, op: tt.Atomic) -> int:
    element = op.result.type.element
    if not isinstance(op, tt.AtomicRMW) or op.kind != "fadd" or element.bits not in (16, 32):
        return 1
    if gpu.has_vector_atomics:
        return 128 // element.bits
    return 2 if element is types.f16 else 1


def _has_instruction(gpu: GpuTarget, op: tt.Atomic) -> bool:
    element = op.result.type.element
    if isinstance(op, tt.AtomicRMW) and op.kind == "fadd":
        return element is not types.bf16 or gpu.has_vector_atomics
    return element.bits >= (32 if isinstance(op, tt.AtomicRMW) else 16)


def emit(e: Emitter, op: tt.Atomic, pointer: str, operands: Sequence[Values], condition: str) -> Values:
    element, type, count = op.result.type.element, e.spell(op.result.type), len(operands[0])
    if element.bits < (16 if element.is_float else 8):
        raise op.error(f"{e.gpu.arch} has no atomic operations on {element}")
    if not _has_instruction(e.gpu, op):
        return [_by_llvm(e, op, pointer, [value for (value,) in operands], condition)]
    operation = f"{_KINDS[op.kind] if isinstance(op, tt.AtomicRMW) else 'cas.b'}{element.bits}"
    is_packed = element.bits == 16 and count > 1
    register = "i32" if is_packed else f"i{element.bits}"
    words = [e.pack(type, part) if is_packed else [e.to_integer(type, value) for value in part] for part in operands]
    if operation == "add.f16":
        operation = f"add.noftz.{element}{'x2' if is_packed else ''}"
    if len(words[0]) > 1:
        operation = f"{operation.rpartition('.')[0]}.v{len(words[0])}.{operation.rpartition('.')[2]}"

    def listed(names: Sequence[str]) -> str:
        return braced(names) if len(names) > 1 else names[0]

    asm = Statement(e)
    rest = ", ".join(listed([asm.use(register, word) for word in part]) for part in words)
    tail, guard = f"{op.sem}.{op.scope}.global.{operation}", asm.guard(condition)
    address = f"[{asm.use(GLOBAL_POINTER, pointer)}]"
    if not op.result.users and op.sem in ("relaxed", "release") and not operation.startswith(("exch", "cas")):
        asm.emit(f"{guard}red.{tail} {address}, {rest};")
        return ["undef"] * count
    old = asm.emit(f"{guard}atom.{tail} {listed([asm.result(register, '0') for _ in words[0]])}, {address}, {rest};")
    return e.unpack(type, old, count) if is_packed else [e.from_integer(type, value) for value in old]


def _by_llvm(e: Emitter, op: tt.Atomic, pointer: str, operands: Values, condition: str) -> str:
    """LLVM makes a compare-and-swap loop over the word."""
    type = e.spell(op.result.type)
    order = f"{_LLVM_SCOPES[op.scope]} {ORDERINGS[op.sem]}"
    listed = ", ".join([f"{GLOBAL_POINTER} {pointer}", *(f"{type} {value}" for value in operands)])

    def update() -> Values:
        if isinstance(op, tt.AtomicRMW):
            return [e.value(f"atomicrmw {atomic_update(op.kind)} {listed} {order}")]
        pair = e.value(f"cmpxchg {listed} {order} monotonic")
        return [e.pure(f"extractvalue {{{type}, i1}} {pair}, 0")]

    return e.when(condition, [type], update, ["zeroinitializer"])[0]


def _access(op: tt.Atomic, type: str, order: str) -> tuple[str, str]:
    """The suffix of an atomic load or store, and the type of its register."""
    suffix = f"{'relaxed' if op.sem == 'relaxed' else order}.{op.scope}.global.u{8 * bytes_of(type)}"
    return suffix, "i64" if bytes_of(type) == 8 else "i32"


def load(e: Emitter, op: tt.Atomic, type: str, pointer: str, condition: str) -> str:
    asm, (suffix, holder) = Statement(e), _access(op, type, "acquire")
    operands = f"{asm.result(holder, '0')}, [{asm.use(GLOBAL_POINTER, pointer)}]"
    (word,) = asm.emit(f"{asm.guard(condition)}ld.{suffix} {operands};")
    return e.from_integer(type, word) if holder == "i64" else e.unpack(type, [word], 1)[0]


def store(e: Emitter, op: tt.Atomic, type: str, pointer: str, value: str, condition: str) -> None:
    asm, (suffix, holder) = Statement(e), _access(op, type, "release")
    word = e.to_integer(type, value) if holder == "i64" else e.pack(type, [value])[0]
    asm.emit(f"{asm.guard(condition)}st.{suffix} [{asm.use(GLOBAL_POINTER, pointer)}], {asm.use(holder, word)};")
