"""Loads, stores and atomics.

Where the CPU has no masked instruction, LLVM would emit a branch for each lane. A loop over the active lanes is as
fast, and compiles in a fraction of the time.
"""

from collections.abc import Callable
from functools import partial

from tt_opt.analysis.pointer_base import base_of
from tt_opt.codegen.cpu.arena import bytes_of
from tt_opt.codegen.cpu.emitter import Emitter, emits, in_memory, spell, vector_of
from tt_opt.codegen.llvm.spelling import ORDERINGS, atomic_update, overload
from tt_opt.dialects import arith, tt, ttc
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type, i32, pointee

_COMPILER_FENCE = 'fence syncscope("singlethread") seq_cst'  # No instruction, but LLVM does not look across it.
_CHOICES = (arith.Select, arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF)


@emits(ttc.Alloc)
def _alloc(e: Emitter, op: ttc.Alloc) -> str:
    if op not in e.frame.offsets:
        return e.code.stack_slot(f"[{bytes_of(op)} x i8]")
    return e.code.pure(f"getelementptr inbounds i8, ptr %arena, i64 {e.frame.offsets[op]}")


@emits(ttc.Table)
def _table(e: Emitter, op: ttc.Table) -> str:
    bits = 8 * pointee(op.result.type).element_bytes
    elements = ", ".join(f"i{bits} {pattern % (1 << bits)}" for pattern in op.patterns)
    return e.unit.data(f"[{len(op.patterns)} x i{bits}]", f"[{elements}]")


@emits(ttc.Prefetch)
def _prefetch(e: Emitter, op: ttc.Prefetch) -> None:
    e.code.do(f"call void @llvm.prefetch.p0(ptr {e[op.ptr]}, i32 0, i32 {4 - op.level}, i32 1)")


def _stored(e: Emitter, type: Type, value: str) -> str:
    return e.code.pure(f"zext {spell(type)} {value} to {in_memory(type)}") if type.element.bits == 1 else value


def _suffix(type: Type) -> str:
    return overload(in_memory(type)).replace("ptr", "p0")


def _either(e: Emitter, condition: str, type: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
    """A branch. `type` is that of the value that both sides give, or empty."""

    def emit_arm(holds: bool) -> list[str]:
        value = then() if holds else otherwise()
        return [value] if type else []

    return "".join(e.code.either(condition, [type] if type else [], emit_arm))


def _all(e: Emitter, lanes: int, mask: str) -> str:
    return e.code.call("i1", f"@llvm.vector.reduce.and.v{lanes}i1", (vector_of(lanes, "i1"), mask), pure=True)


def _from_one_base(addresses: Value) -> tuple[Value, Value] | None:
    """A scalar pointer and a vector of offsets, if the addresses are their sum."""
    sum = addresses.defined_by(tt.AddPtr)
    if sum and isinstance(sum.ptr.op, tt.Splat) and sum.offset.type.element.bits >= 32:
        return sum.ptr.op.src, sum.offset
    return None


class _Access:
    """A load, which has `other` as its `contents`, or a store, of a vector."""

    def __init__(self, e: Emitter, type: Type, contents: str, mask: str | None, is_load: bool) -> None:
        self.e, self.type, self.contents, self.mask, self.is_load = e, type, contents, mask, is_load
        self.vector, self.lanes, self.align = in_memory(type), type.size, f"align {type.element_bytes}"
        self.result = self.vector if is_load else ""

    def whole(self, pointer: str) -> str:
        if self.is_load:
            return self.e.code.value(f"load {self.vector}, ptr {pointer}, {self.align}")
        self.e.code.do(f"store {self.vector} {self.contents}, ptr {pointer}, {self.align}")
        return ""

    def streamed(self, pointer: str) -> str:
        """The fences keep LLVM from merging this with the plain store on the other side of the branch."""
        hint = self.e.unit.lines.node("!{i32 1}")
        store = f"store {self.vector} {self.contents}, ptr {pointer}, align 16, !nontemporal {hint}"
        for line in (_COMPILER_FENCE, store, _COMPILER_FENCE):
            self.e.code.do(line)
        return ""

    def _intrinsic(self, name: str, pointer_type: str, pointer: str) -> str:
        callee = f"@llvm.masked.{name}.{_suffix(self.type)}.{overload(pointer_type).replace('ptr', 'p0')}"
        address, contents = (f"{pointer_type} {self.align}", pointer), (self.vector, self.contents)
        mask = vector_of(self.lanes, "i1"), self.mask or "splat (i1 true)"
        if self.is_load:
            return self.e.code.call(self.vector, callee, address, mask, contents)
        return self.e.code.call("void", callee, contents, address, mask)

    def contiguous(self, pointer: str) -> str:
        e = self.e
        if self.mask is None:
            return self.whole(pointer)
        has_instruction = e.target.has_masked_access(self.type.element_bytes) and self.lanes > 1
        masked = partial(self._intrinsic, "load" if self.is_load else "store", "ptr", pointer)
        if has_instruction and (self.is_load or not e.target.has_slow_masked_stores):
            return masked()

        def address(lane: str) -> str:
            return e.code.pure(f"getelementptr {in_memory(self.type.element)}, ptr {pointer}, i64 {lane}")

        is_whole = _all(e, self.lanes, self.mask)
        partly = masked if has_instruction else partial(self._lane_by_lane, address)
        return _either(e, is_whole, self.result, lambda: self.whole(pointer), partly)

    def scattered(self, addresses: Value) -> str:
        e, type, pointers = self.e, vector_of(self.lanes, "ptr"), self.e[addresses]
        has_instruction = e.target.has("avx512f") or (self.is_load and e.target.has("avx2") and not e.target.is_amd)
        if not has_instruction and (sum := _from_one_base(addresses)):
            unmasked, masked = partial(self._unrolled, e[sum[0]], sum[1]), partial(self.in_a_loop, addresses)
            if self.mask is None:
                return unmasked()
            if self.is_load:
                return _either(e, _all(e, self.lanes, self.mask), self.result, unmasked, masked)
        if self.mask is None or (e.target.has("avx512f") and self.type.element_bytes >= 4 and self.lanes >= 8):
            return self._intrinsic("gather" if self.is_load else "scatter", type, pointers)
        return self.in_a_loop(addresses)

    def in_a_loop(self, addresses: Value) -> str:
        e, type = self.e, vector_of(self.lanes, "ptr")
        slot = e.code.stack_slot(type)
        e.code.do(f"store {type} {e[addresses]}, ptr {slot}")
        return self._lane_by_lane(
            lambda lane: e.code.value(f"load ptr, ptr {e.code.pure(f'getelementptr ptr, ptr {slot}, i64 {lane}')}")
        )

    def _unrolled(self, base: str, offsets: Value) -> str:
        """LLVM would make a vector of addresses first, and then take it apart."""
        code, element, result = self.e.code, in_memory(self.type.element), "poison"
        for lane in range(self.lanes):
            offset = code.pure(f"extractelement {' '.join(self.e.typed(offsets))}, i32 {lane}")
            address = code.pure(f"getelementptr {element}, ptr {base}, {spell(offsets.type.element)} {offset}")
            if self.is_load:
                value = code.value(f"load {element}, ptr {address}, {self.align}")
                result = code.pure(f"insertelement {self.vector} {result}, {element} {value}, i32 {lane}")
            else:
                value = code.pure(f"extractelement {self.vector} {self.contents}, i32 {lane}")
                code.do(f"store {element} {value}, ptr {address}, {self.align}")
        return result if self.is_load else ""

    def probably_contiguous(self, addresses: Value) -> str:
        code, pointers, sum = self.e.code, self.e[addresses], _from_one_base(addresses)
        first = code.pure(f"extractelement {vector_of(self.lanes, 'ptr')} {pointers}, i32 0")
        # Offsets from one base are narrower than addresses, and so cheaper to compare.
        type, compared = self.e.typed(sum[1] if sum else addresses)
        lead = self.e.shuffle(type, compared, "poison", [0] * self.lanes)
        element = "i64" if compared == pointers else type.split()[-1].rstrip(">")
        steps = f"<{', '.join(f'{element} {lane}' for lane in range(self.lanes))}>"
        if compared == pointers:
            expected = code.pure(
                f"getelementptr {in_memory(self.type.element)}, {type} {lead}, <{self.lanes} x i64> {steps}"
            )
        else:
            expected = code.pure(f"add {type} {lead}, {steps}")
        is_run = _all(self.e, self.lanes, code.pure(f"icmp eq {type} {compared}, {expected}"))
        if sum and sum[1].type.element is i32:  # Offsets that count up through 2^31 jump back by 2^32 elements.
            lowest = code.pure(f"extractelement {type} {compared}, i32 0")
            is_run = code.pure(f"and i1 {is_run}, {code.pure(f'icmp sle i32 {lowest}, {(1 << 31) - self.lanes}')}")
        return _either(self.e, is_run, self.result, lambda: self.contiguous(first), lambda: self.scattered(addresses))

    def _lane_by_lane(self, address: Callable[[str], str]) -> str:
        code, element, word = self.e.code, in_memory(self.type.element), f"i{self.lanes}"
        slot = self.e.code.stack_slot(self.vector)
        code.do(f"store {self.vector} {self.contents}, ptr {slot}")
        test, copy, after = code.label([word]), code.label(), code.label()
        code.jump(test, [self.e.bitcast(vector_of(self.lanes, "i1"), self.mask, word) if self.mask else "-1"])
        (left,) = code.start(test)
        code.branch(code.value(f"icmp ne {word} {left}, 0"), code.edge(copy), code.edge(after))
        code.start(copy)
        with code.scope():
            lane = code.value(f"call {word} @llvm.cttz.{word}({word} {left}, i1 true)")
            if self.lanes != 64:
                lane = code.value(f"{'zext' if self.lanes < 64 else 'trunc'} {word} {lane} to i64")
            places = address(lane), code.value(f"getelementptr {element}, ptr {slot}, i64 {lane}")
            source, destination = places if self.is_load else places[::-1]
            value = code.value(f"load {element}, ptr {source}, {self.align}")
            code.do(f"store {element} {value}, ptr {destination}, {self.align}")
            code.jump(test, [code.value(f"and {word} {left}, {code.value(f'add {word} {left}, -1')}")])
        code.start(after)
        return code.value(f"load {self.vector}, ptr {slot}") if self.is_load else ""


def _access_vector(access: _Access, op: Op) -> str:
    pointer = op.operands[0]
    if not pointer.type.is_tensor:
        return access.contiguous(access.e[pointer])
    if markers.RARE in op.attrs:
        return access.in_a_loop(pointer)
    return access.probably_contiguous(pointer) if markers.MAYBE_CONTIGUOUS in op.attrs else access.scattered(pointer)


@emits(tt.Load, ttc.Load)
def _load(e: Emitter, op: tt.Load | ttc.Load) -> str:
    type, mask = op.result.type, e[op.mask] if op.mask else None
    other = _stored(e, type, e[op.other]) if op.other else "zeroinitializer"

    def scalar() -> str:
        access = f"{in_memory(type)}, ptr {e[op.ptr]}, align {type.element_bytes}"
        if not (isinstance(op, tt.Load) and op.is_volatile):
            return e.code.value(f"load {access}")
        # It may be waiting for another program. LLVM would still move plain accesses across it, and so would aarch64.
        e.code.do(_COMPILER_FENCE)
        value = e.code.value(f"load volatile {access}")
        e.code.do("fence acquire")
        return value

    if type.is_tensor:
        value = _access_vector(_Access(e, type, other, mask, is_load=True), op)
    else:
        value = _either(e, mask, in_memory(type), scalar, lambda: other) if mask else scalar()
    return e.code.pure(f"icmp ne {in_memory(type)} {value}, zeroinitializer") if type.element.bits == 1 else value


def _may_store_what_is_there(op: ttc.Store) -> bool:
    """LLVM makes a masked store of that, as in a running maximum, even where those are slow."""
    choice = op.value.op
    loads = [value.op for value in choice.operands] if isinstance(choice, _CHOICES) else []
    return any(isinstance(load, ttc.Load) and base_of(load.ptr) is base_of(op.ptr) for load in loads)


@emits(tt.Store, ttc.Store)
def _store(e: Emitter, op: tt.Store | ttc.Store) -> None:
    type, mask = op.value.type, e[op.mask] if op.mask else None
    value = _stored(e, type, e[op.value])
    if e.target.has_slow_masked_stores and isinstance(op, ttc.Store) and _may_store_what_is_there(op):
        e.code.do(_COMPILER_FENCE)
    if isinstance(op, ttc.Store) and op.streams and e.target.is_x86:
        access = _Access(e, type, value, None, is_load=False)
        _either(e, e[op.streams], "", lambda: access.streamed(e[op.ptr]), lambda: access.whole(e[op.ptr]))
    elif type.is_tensor:
        _access_vector(_Access(e, type, value, mask, is_load=False), op)
    else:
        with e.code.only_if(mask or "true"):
            e.code.do(f"store {in_memory(type)} {value}, ptr {e[op.ptr]}, align {type.element_bytes}")


def _check_atomic(op: tt.Atomic) -> None:
    type = op.ptr.type.with_element(pointee(op.ptr.type))
    adds_narrow_floats = isinstance(op, tt.AtomicRMW) and op.kind == "fadd" and type.bits < 32
    if type.is_tensor or type.bits < 8 or adds_narrow_floats or getattr(op, "mask", None):
        raise op.error(f"a CPU has no such atomic on {type}")


@emits(tt.AtomicRMW)
def _atomic(e: Emitter, op: tt.AtomicRMW) -> str:
    _check_atomic(op)
    type, value = e.typed(op.value)
    used = type if op.kind in ("fadd", "exch") else f"i{op.value.type.bits}"
    operands = f"ptr {e[op.ptr]}, {used} {e.bitcast(type, value, used)}"
    found = e.code.value(f"atomicrmw {atomic_update(op.kind)} {operands} {ORDERINGS[op.sem]}")
    return e.bitcast(used, found, type)


@emits(tt.AtomicLoad)
def _atomic_load(e: Emitter, op: tt.AtomicLoad) -> str:
    _check_atomic(op)
    ordering, type = "acquire" if op.sem.startswith("acq") else "monotonic", op.result.type
    return e.code.value(f"load atomic {spell(type)}, ptr {e[op.ptr]} {ordering}, align {type.element_bytes}")


@emits(tt.AtomicStore)
def _atomic_store(e: Emitter, op: tt.AtomicStore) -> None:
    _check_atomic(op)
    ordering, (type, value) = "release" if op.sem in ("release", "acq_rel") else "monotonic", e.typed(op.value)
    e.code.do(f"store atomic {type} {value}, ptr {e[op.ptr]} {ordering}, align {op.value.type.element_bytes}")


@emits(tt.AtomicCAS)
def _compare_and_swap(e: Emitter, op: tt.AtomicCAS) -> str:
    _check_atomic(op)
    word = "ptr" if op.value.type.is_pointer else f"i{op.value.type.bits}"
    expected, new = (e.bitcast(*e.typed(value), word) for value in (op.expected, op.value))
    orderings = f"{ORDERINGS[op.sem]} {'acquire' if op.sem.startswith('acq') else 'monotonic'}"
    pair = e.code.value(f"cmpxchg ptr {e[op.ptr]}, {word} {expected}, {word} {new} {orderings}")
    return e.bitcast(word, e.code.pure(f"extractvalue {{{word}, i1}} {pair}, 0"), spell(op.result.type))


@emits(ttc.WideExchange)
def _wide_exchange(e: Emitter, op: ttc.WideExchange) -> list[str]:
    if not e.target.has_wide_atomics:
        raise op.error("ttc.wide_exchange needs x86-64-v2 or aarch64")
    expected, new = (e.bitcast(*e.typed(value), "i128") for value in (op.expected, op.value))
    pair = e.code.value(f"cmpxchg ptr {e[op.ptr]}, i128 {expected}, i128 {new} acq_rel acquire, align 16")
    found, is_done = e.code.fields(pair, "{i128, i1}", 2)
    return [e.bitcast("i128", found, spell(op.value.type)), e.code.pure(f"xor i1 {is_done}, true")]
