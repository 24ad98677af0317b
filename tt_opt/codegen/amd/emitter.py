"""AMD's answers to what the shared lowering asks of a vendor. All is plain LLVM: it has no assembler for inline asm."""

import math
from collections.abc import Sequence

from tt_opt.codegen.amd import printing
from tt_opt.codegen.gpu.emitter import Emitter, Rules, Values, lowers
from tt_opt.codegen.gpu.words import GLOBAL_POINTER, bits_of, bytes_of
from tt_opt.codegen.llvm.function import Typed
from tt_opt.codegen.llvm.spelling import ORDERINGS, atomic_update, constant
from tt_opt.dialects import arith, tt
from tt_opt.dialects import math as math_ops
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import f32

amd_lowers = Rules(lowers)

LDS, LDS_POINTER = "@tt$shared", "ptr addrspace(3)"
_ZEROS = "@tt$zeros"
SCOPES = {"cta": 'syncscope("workgroup") ', "gpu": 'syncscope("agent") ', "sys": ""}
# The DPP controls that XOR a lane's number: permutations of four lanes, and a rotation by half a row of 16.
_DPP_FOR_XOR = {1: 0b10_11_00_01, 2: 0b01_00_11_10, 3: 0b00_01_10_11, 7: 0x141, 8: 0x128, 15: 0x140}
_TRANSCENDENTAL: dict[type[Op], str] = {
    math_ops.Exp: "exp2",
    math_ops.Exp2: "amdgcn.exp2",
    math_ops.Log: "log",
    math_ops.Log2: "log2",
    math_ops.Rsqrt: "amdgcn.rsq",
}


class AmdEmitter(Emitter):
    rules = amd_lowers

    def intrinsic(self, result: str, name: str, *arguments: Typed, pure: bool = False) -> str:
        return self.call(result, f"@llvm.amdgcn.{name}", *arguments, pure=pure)

    def hidden_argument(self, type: str, offset: int) -> str:
        """One of the arguments that the runtime adds, at its offset in version 5 of the code object."""
        base = self.intrinsic("ptr addrspace(4)", "implicitarg.ptr", pure=True)
        return self.pure(
            f"load {type}, ptr addrspace(4) {self.pure(f'getelementptr i8, ptr addrspace(4) {base}, i64 {offset}')}"
        )

    def hardware_thread(self) -> str:
        return self.intrinsic("i32", "workitem.id.x", pure=True)

    def program_id(self, axis: str) -> str:
        return self.intrinsic("i32", f"workgroup.id.{axis}", pure=True)

    def program_count(self, axis: str) -> str:
        return self.hidden_argument("i32", 4 * "xyz".index(axis))

    def shared_base(self) -> str:
        return "0"

    def barrier(self) -> None:
        self.do('fence syncscope("workgroup") release')
        self.intrinsic("void", "s.barrier")
        self.do('fence syncscope("workgroup") acquire')

    def shuffle(self, word: str, lane: str | int) -> str:
        """From the cheapest: a modifier of the next instruction; LDS's crossbar without an address; with one."""
        if lane in _DPP_FOR_XOR:
            controls = [("i32", str(number)) for number in (_DPP_FOR_XOR[int(lane)], 15, 15)]
            return self.intrinsic("i32", "update.dpp.i32", ("i32", "poison"), ("i32", word), *controls, ("i1", "true"))
        if isinstance(lane, int) and lane < 32:
            return self.intrinsic("i32", "ds.swizzle", ("i32", word), ("i32", str(lane << 10 | 31)))
        source = self.xor(self.lane(), lane) if isinstance(lane, int) else lane
        return self.intrinsic("i32", "ds.bpermute", ("i32", self.times(source, 4)), ("i32", word))

    # Memory.

    def _load(self, pointer: Typed, size: int, volatile: bool = False, metadata: str = "") -> Values:
        type = _moved_type(size)
        data = self.value(f"load {'volatile ' if volatile else ''}{type}, {' '.join(pointer)}, align {size}{metadata}")
        return self.elements(data, "i32", size // 4) if size > 4 else [self.resize(type, data, "i32")]

    def _store(self, pointer: Typed, size: int, words: Values, metadata: str = "") -> None:
        type = _moved_type(size)
        data = self.vector("i32", words, len(words)) if size > 4 else self.resize("i32", words[0], type)
        self.do(f"store {type} {data}, {' '.join(pointer)}, align {size}{metadata}")

    def _in_lds(self, address: str, offset: int = 0) -> Typed:
        base = self.pure(f"getelementptr inbounds nuw i8, {LDS_POINTER} {LDS}, i32 {address}")
        return LDS_POINTER, self.pure(f"getelementptr inbounds nuw i8, {LDS_POINTER} {base}, i32 {offset}")

    def load_shared(self, address: str, offset: int, size: int, cta: str | None = None) -> Values:
        return self._load(self._in_lds(address, offset), size)

    def store_shared(self, address: str, offset: int, size: int, words: Values, condition: str) -> None:
        with self.only_if(condition):
            self._store(self._in_lds(address, offset), size, words)

    def add_shared(self, address: str, type: str, condition: str) -> None:
        with self.only_if(condition):
            self.value(f"atomicrmw add {' '.join(self._in_lds(address))}, {type} 1 {SCOPES['cta']}monotonic")

    def _streaming(self, op: tt.Load | tt.Store) -> str:
        return f", !nontemporal {self.line_table.node('!{i32 1}')}" if op.cache == "cs" else ""

    def load_global(self, op: tt.Load, pointer: str, size: int, condition: str, otherwise: Values) -> Values:
        """A masked-off lane reads zeros of our own. A branch would split the loop, and make each wait a full one."""
        self.globals[_ZEROS] = f"{_ZEROS} = internal addrspace(1) constant [4 x i32] zeroinitializer, align 16"
        source = GLOBAL_POINTER, self.select(condition, GLOBAL_POINTER, pointer, _ZEROS)
        words = self._load(source, size, op.is_volatile or op.cache == "cv", self._streaming(op))
        if op.other is None or _is_all_zeros(op.other):
            return words
        return [self.select(condition, "i32", word, other) for word, other in zip(words, otherwise)]

    def store_global(self, op: tt.Store, pointer: str, size: int, words: Values, condition: str) -> None:
        with self.only_if(condition):
            self._store((GLOBAL_POINTER, pointer), size, words, self._streaming(op))

    def atomic_width(self, op: tt.Atomic) -> int:
        return 2 if isinstance(op, tt.AtomicRMW) and op.kind == "fadd" and op.value.type.element.bits == 16 else 1

    def to_memory(self, type: str, value: str) -> str:
        """As an integer of whole bytes."""
        return self.resize(f"i{bits_of(type)}", self.to_integer(type, value), f"i{8 * bytes_of(type)}")

    def from_memory(self, type: str, value: str) -> str:
        return self.from_integer(type, self.resize(f"i{8 * bytes_of(type)}", value, f"i{bits_of(type)}"))

    def atomic(self, op: tt.Atomic, pointer: str, operands: Sequence[Values], condition: str) -> Values:
        element, count = self.spell(op.result.type), len(operands[0])
        size, ordering = bytes_of(element) * count, SCOPES[op.scope] + ORDERINGS[op.sem]
        kind = op.kind if isinstance(op, tt.AtomicRMW) else "cas"
        is_arithmetic = op.result.type.element.is_float and kind in ("fadd", "max", "min")
        if is_arithmetic and element == "i8":
            raise op.error(f"{self.gpu.arch} has no atomic arithmetic on {op.result.type.element}")
        if is_arithmetic:
            kind, type = f"f{kind[-3:]}", element if count == 1 else f"<{count} x {element}>"
            given = [operands[0][0] if count == 1 else self.vector(element, operands[0], count)]
        else:
            type, given = f"i{8 * size}", [self.to_memory(element, value) for (value,) in operands]
        listed = ", ".join([f"{GLOBAL_POINTER} {pointer}", *(f"{type} {value}" for value in given)])

        def update() -> Values:
            if kind != "cas":
                return [self.value(f"atomicrmw {atomic_update(kind)} {listed} {ordering}, align {size}")]
            on_failure = "acquire" if "acq" in op.sem else "monotonic"
            pair = self.value(f"cmpxchg {listed} {ordering} {on_failure}, align {size}")
            return [self.pure(f"extractvalue {{{type}, i1}} {pair}, 0")]

        (old,) = self.when(condition, [type], update, ["zeroinitializer"])
        if count > 1:
            return self.elements(old, element, count)
        return [old if is_arithmetic else self.from_memory(element, old)]

    # Numbers and text.

    def _atomic_access(self, op: tt.Atomic, type: str, pointer: str, order: str) -> str:
        ordering = "monotonic" if op.sem == "relaxed" else order
        return f"{GLOBAL_POINTER} {pointer} {SCOPES[op.scope]}{ordering}, align {bytes_of(type)}"

    def load_atomic(self, op: tt.Atomic, type: str, pointer: str, condition: str) -> str:
        bits = f"i{8 * bytes_of(type)}"
        load = f"load atomic {bits}, {self._atomic_access(op, type, pointer, 'acquire')}"
        return self.from_memory(type, *self.when(condition, [bits], lambda: [self.value(load)], ["0"]))

    def store_atomic(self, op: tt.Atomic, type: str, pointer: str, value: str, condition: str) -> None:
        with self.only_if(condition):
            data = f"i{8 * bytes_of(type)} {self.to_memory(type, value)}"
            self.do(f"store atomic {data}, {self._atomic_access(op, type, pointer, 'release')}")

    def nanoseconds(self) -> str:
        return self.pure(f"mul i64 {self.call('i64', '@llvm.readsteadycounter')}, {self.gpu.clock_nanoseconds}")

    def special_elementwise(self, op: Op, operands: Sequence[Values]) -> Values | None:
        name, type = _TRANSCENDENTAL.get(op.__class__), self.spell(op.result.type)
        if name is None:
            return None
        results = []
        for value in operands[0]:
            value = self.cast("fpext", type, value, "float")
            if isinstance(op, math_ops.Exp):
                value = self.pure(f"fmul contract float {value}, {constant(f32.round(math.log2(math.e)), f32)}")
            value = self.call("float", f"@llvm.{name}.f32", ("float", value), pure=True)
            results.append(self.cast("fptrunc", "float", value, type))
        return results

    def print_line(self, op: Op, format: str, arguments: Sequence[Typed]) -> None:
        printing.append_record(self, self.hidden_argument(GLOBAL_POINTER, printing.BUFFER_OFFSET), format, arguments)

    def fail_assertion(self, op: tt.Assert) -> None:
        place = next(iter(op.loc.frames()), op.position.location if op.position else "unknown")
        self.print_line(op, f"{place}: assertion failed: {op.message}\n".replace("%", "%%"), [])
        self.call("void", "@llvm.trap")


def _moved_type(size: int) -> str:
    return f"<{size // 4} x i32>" if size > 4 else f"i{8 * size}"


def _is_all_zeros(value: Value) -> bool:
    return repr(arith.constant_value(value)) in ("0", "0.0")
