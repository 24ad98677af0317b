"""`cp.async`, which copies from global to shared memory through no register, and `st.async`."""

from tt_opt.analysis.shared_access import VECTOR_BYTES, WORD_BYTES
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.memory import vector_bases
from tt_opt.codegen.gpu.shared import access_to, pieces, view_of, within
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.mbarriers import address_of, sharers
from tt_opt.codegen.nvidia.ptx import Statement, access_type
from tt_opt.dialects import arith, ttg, ttng
from tt_opt.ir.types import FloatType
from tt_opt.layout.gf2 import log2


@nvidia_lowers(ttg.AsyncCopyGlobalToLocal)
def _copy(e: NvidiaEmitter, op: ttg.AsyncCopyGlobalToLocal) -> Values:
    view, size, type = view_of(e, op.dst), op.dst.type.element_bytes, e.spell(op.dst.type.element)
    own = e.layout(op.src.type)
    layout = within(own, view)
    access = access_to(view, layout, size, matrices=False)
    in_global = [layout.register[own.register.index(base)] for base in vector_bases(e, op.src, op.mask, VECTOR_BYTES)]
    shared_run = 0
    while shared_run < len(access.registers) and in_global[shared_run : shared_run + 1] == [
        access.registers[shared_run]
    ]:
        shared_run += 1
    run = max(shared_run, min(log2(op.contiguity), len(access.registers)))  # The pipeliner may have known more.
    access, run_bytes = access._replace(registers=access.registers[:run]), size << run
    is_async = e.gpu.has_cp_async and run_bytes >= WORD_BYTES
    acts = e.acts_in_cta(layout)
    for piece in pieces(e, layout, view, access, size):
        first = piece.registers[0]
        pointer, enabled = e[op.src][first], e[op.mask][first % len(e[op.mask])] if op.mask else "true"
        if piece.cta:
            raise op.error("this copy would go to the shared memory of another CTA; give both the same CGA layout")
        if is_async and _fills_with_zeros(op):
            _start(e, op, piece.address, piece.offset, pointer, run_bytes, acts, enabled)
            continue
        words = e.pack(type, [e[op.other][index] if op.other else "zeroinitializer" for index in piece.registers])
        if is_async:
            _start(e, op, piece.address, piece.offset, pointer, run_bytes, e.both(acts, enabled), "true")
            e.store_shared(piece.address, piece.offset, run_bytes, words, e.both(acts, e.negate(enabled)))
        else:  # A plain copy is complete at any later wait.
            asm = Statement(e)
            operands = f"{asm.results('i32', words)}, [{asm.use(GLOBAL_POINTER, pointer)}]"
            words = asm.emit(f"{asm.guard(enabled)}ld.global.{access_type(run_bytes)} {operands};")
            e.store_shared(piece.address, piece.offset, run_bytes, words, acts)
    return []


def _fills_with_zeros(op: ttg.AsyncCopyGlobalToLocal) -> bool:
    if op.other is None or op.mask is None:
        return True
    value, element = arith.constant_value(op.other), op.other.type.element
    return value is not None and (element.to_bits(value) if isinstance(element, FloatType) else value) == 0


def _start(
    e: NvidiaEmitter,
    op: ttg.AsyncCopyGlobalToLocal,
    address: str,
    offset: int,
    pointer: str,
    size: int,
    acts: str,
    reads: str,
) -> None:
    asm = Statement(e)
    level = "cg" if size == VECTOR_BYTES and op.cache != "ca" else "ca"
    operands = f"{asm.at(address, offset)}, [{asm.use(GLOBAL_POINTER, pointer)}], {size}"
    if reads != "true":  # As a size of 0, LLVM would make one select of each part of the mask.
        operands += f", {asm.use('i1', e.negate(reads))}"
    asm.emit(f"{asm.guard(acts)}cp.async.{level}.shared.global {operands};")


@nvidia_lowers(ttg.AsyncCommitGroup)
def _commit(e: NvidiaEmitter, op: ttg.AsyncCommitGroup) -> Values:
    if e.gpu.has_cp_async:
        e.ptx("cp.async.commit_group;")
    return []


@nvidia_lowers(ttg.AsyncWait)
def _wait(e: NvidiaEmitter, op: ttg.AsyncWait) -> Values:
    if e.gpu.has_cp_async:
        e.ptx(f"cp.async.wait_group {op.num};")
    return []


@nvidia_lowers(ttng.AsyncSharedStore)
def _store_and_signal(e: NvidiaEmitter, op: ttng.AsyncSharedStore) -> None:
    """The bytes count at the mbarrier of the CTA that they go to."""
    view, size = view_of(e, op.dst), op.dst.type.element_bytes
    layout = within(e.layout(op.src.type), view)
    access = access_to(view, layout, size, matrices=False)
    if e.module.num_ctas == 1 or access.run_bytes < WORD_BYTES or sharers(e, op.barrier):
        raise op.error(f"{op.name} needs several CTAs with an mbarrier each, and runs of 4 bytes in a thread")
    name = f"st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.{access_type(access.run_bytes)}"
    for piece in pieces(e, layout, view, access, size):
        asm, cta = Statement(e), piece.cta or e.cta_rank()
        words = e.pack(e.spell(op.src.type), [e[op.src][index] for index in piece.registers])
        values = asm.uses("i32", words) if len(words) > 1 else asm.use("i32", words[0])
        place, barrier = asm.at(e.in_cta(piece.address, cta), piece.offset), e.in_cta(address_of(e, op.barrier), cta)
        asm.emit(f"{asm.guard(e.acts_in_cta(layout))}{name} {place}, {values}, {asm.at(barrier)};")
