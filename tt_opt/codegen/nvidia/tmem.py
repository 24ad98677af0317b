"""Tensor memory: claiming it for the kernel, views of it, and moving tensors between it and registers."""

from collections.abc import Iterator

from tt_opt.analysis.tensor_memory import (
    COLUMN_OFFSET,
    ROW,
    TOTAL_COLUMNS,
    Access,
    address_in,
    columns_of,
    is_tmem,
    plan_access,
    tmem_layout,
)
from tt_opt.codegen.gpu.emitter import Values, lowers
from tt_opt.codegen.gpu.shared import register_groups
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import TOKEN
from tt_opt.layout.gf2 import all_combinations

# They order the tensor core's work against a barrier between threads.
BEFORE_SYNC, AFTER_SYNC = "tcgen05.fence::before_thread_sync;", "tcgen05.fence::after_thread_sync;"

_BASE, _CTA_GROUP = "tensor memory", "cta group"


def shared_bytes_to_claim(kernel: tt.Func) -> int:
    """The hardware answers through a word of shared memory."""
    return 4 if TOTAL_COLUMNS in module_of(kernel).attrs else 0


def claim_tensor_memory(e: NvidiaEmitter, kernel: tt.Func, warps: int) -> None:
    """At the kernel's start, while all `warps` are together and nothing else is in shared memory."""
    if not shared_bytes_to_claim(kernel):
        return
    columns = e.module.attrs[TOTAL_COLUMNS]
    is_paired = any(op.attrs.get("two_ctas") for op in e.module.walk())
    group = e.state[_CTA_GROUP] = f"cta_group::{1 + is_paired}"
    with e.only_if(e.compare("eq", e.hardware_warp(), 0)):
        asm = Statement(e)
        asm.emit(f"tcgen05.alloc.{group}.sync.aligned.shared::cta.b32 {asm.at(e.shared_base())}, {columns};")
        e.ptx(f"tcgen05.relinquish_alloc_permit.{group}.sync.aligned; {BEFORE_SYNC}")
    e.named_barrier(0, 32 * warps)
    e.ptx(AFTER_SYNC)
    base = e.state[_BASE] = e.shuffle(e.load_shared(e.shared_base(), 0, 4)[0], "0")
    e.ptx("fence.proxy.async.shared::cta;")  # TMA may be the next to write that word.
    e.named_barrier(0, 32 * warps)

    def release() -> None:
        if is_paired and markers.COOPERATING not in e.module.attrs:  # Or else they have just met.
            e.cluster_barrier()
        else:
            e.barrier()
        with e.only_if(e.compare("eq", e.hardware_warp(), 0)):
            asm = Statement(e)
            asm.emit(f"{AFTER_SYNC} tcgen05.dealloc.{group}.sync.aligned.b32 {asm.use('i32', base)}, {columns};")

    e.before_exit.append(release)


def cta_group(e: NvidiaEmitter, op: Op) -> str:
    """All `tcgen05` instructions of a kernel must agree on it."""
    if _CTA_GROUP not in e.state:
        lacking = "the kernel" if e.gpu.has_tcgen05 else e.gpu.arch
        raise op.error(f"{op.name} needs tensor memory, which {lacking} lacks")
    return str(e.state[_CTA_GROUP])


def set_tokens(e: NvidiaEmitter, op: Op) -> None:
    e.values.update((result, []) for result in op.results if result.type is TOKEN)


@nvidia_lowers(ttng.TmemAlloc)
def _allocate(e: NvidiaEmitter, op: ttng.TmemAlloc) -> Values:
    cta_group(e, op)
    set_tokens(e, op)
    e.values[op.result] = [e.add(e.state[_BASE], op.attrs[COLUMN_OFFSET]), "0"]
    if op.src:
        _store(e, op.src, op.result)
    return e[op.result]


@nvidia_lowers(ttg.MemDescIndex)
def _slot(e: NvidiaEmitter, op: ttg.MemDescIndex) -> Values | None:
    if not is_tmem(op.src.type):
        rule = lowers.find(ttg.MemDescIndex)
        return rule and rule(e, op)
    index = e.resize(e.spell(op.index.type), e.scalar(op.index), "i32")
    return [e.add(e.scalar(op.src), e.times(index, columns_of(op.result.type))), "0"]


@nvidia_lowers(ttng.TmemSubslice)
def _slice(e: NvidiaEmitter, op: ttng.TmemSubslice) -> Values:
    whole, part = tmem_layout(op.src.type), tmem_layout(op.result.type)
    steps = [step for dim in (0, 1) for step in part.steps_along(dim)]
    if any(address_in(part, step) != address_in(whole, whole.element(part.coords(step))) for step in steps):
        raise op.error("this slice of tensor memory does not have the layout that its type says")
    start = address_in(whole, whole.element((0, op.offset) if op.dim else (op.offset, 0)))
    if start >= ROW and not op.dim:
        raise op.error("a slice of rows must start at a block of tensor memory")
    return [e.add(e.scalar(op.src), start), "0"]


def _instructions(e: NvidiaEmitter, access: Access, buffer: Value) -> Iterator[tuple[list[int | None], str, int]]:
    """For each: the register that fills each slot of its words, or None for padding; its address and its offset."""
    memory, real = tmem_layout(buffer.type), [base for base in access.together if base]
    picks = [1 << real.index(base) if base else 1 << len(real) + bit for bit, base in enumerate(access.together)]
    address = e.add(e.scalar(buffer), e.linear(access.by_warp, e.warp()))
    for registers, element in register_groups(access.layout, real):
        slots = [registers[pick] if pick < len(registers) else None for pick in all_combinations(picks)]
        yield slots, address, address_in(memory, element)


def _planned(buffer: Value, tensor: Value) -> tuple[Access, str, str]:
    access = plan_access(buffer.type, tensor.type)
    assert access is not None, "--allocate-tensor-memory converts the layouts that no instruction takes"
    upper_half = f", {access.upper_half}" if access.atom.name == "16x32bx2" else ""
    return access, f"sync.aligned.{access.atom.name}.x{access.repeats}.b32", upper_half


def _store(e: NvidiaEmitter, tensor: Value, buffer: Value) -> None:
    (access, name, upper_half), type, values = _planned(buffer, tensor), e.spell(tensor.type), e[tensor]
    e.ptx(AFTER_SYNC)
    for slots, address, offset in _instructions(e, access, buffer):
        words = e.pack(type, [values[slots[0] or 0] if slot is None else values[slot] for slot in slots])
        asm = Statement(e)
        asm.emit(f"tcgen05.st.{name} {asm.at(address, offset)}{upper_half}, {asm.uses('i32', words)};")
    e.ptx(f"tcgen05.wait::st.sync.aligned; {BEFORE_SYNC}")


@nvidia_lowers(ttng.TmemStore)
def _tmem_store(e: NvidiaEmitter, op: ttng.TmemStore) -> None:
    set_tokens(e, op)
    with e.only_if(e.scalar(op.pred)):
        _store(e, op.src, op.dst)


@nvidia_lowers(ttng.TmemLoad)
def _tmem_load(e: NvidiaEmitter, op: ttng.TmemLoad) -> Values:
    """The loads and their wait are one statement, so that nothing reads the registers in between."""
    set_tokens(e, op)
    (access, name, upper_half), type = _planned(op.src, op.result), op.result.type
    asm, lines, places = Statement(e), [AFTER_SYNC], []
    for slots, address, offset in _instructions(e, access, op.src):
        words = asm.results("i32", [None] * (len(slots) * type.element_bytes // 4))
        lines.append(f"tcgen05.ld.{name} {words}, {asm.at(address, offset)}{upper_half};")
        places += slots
    loaded = asm.emit("\n\t".join([*lines, f"tcgen05.wait::ld.sync.aligned; {BEFORE_SYNC}"]))
    values = dict(zip(places, e.unpack(e.spell(type), loaded, len(places))))
    return [values[register] for register in range(e.count(type))]
