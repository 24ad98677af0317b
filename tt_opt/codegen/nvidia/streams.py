"""What the loops without dots need: prefetches into L2, and comparisons that cost no registers."""

from tt_opt.codegen.gpu.emitter import Values, lowers
from tt_opt.codegen.gpu.memory import masks_of
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter, nvidia_lowers
from tt_opt.codegen.nvidia.ptx import Statement
from tt_opt.dialects import arith, scf, ttng
from tt_opt.ir import markers
from tt_opt.ir.types import i32, i64, pointee
from tt_opt.targets.gpu import SECTOR_BYTES


@nvidia_lowers(ttng.Prefetch)
def _prefetch(e: NvidiaEmitter, op: ttng.Prefetch) -> None:
    """One element stands for its neighbours in the same sector."""
    layout, size = e.layout(op.ptr.type), pointee(op.ptr.type).element_bytes
    runs = tuple(min(run, SECTOR_BYTES // size) for run in e.axis[op.ptr].contiguity)
    skipped, acts = layout.registers_within(runs) if op.ptr.type.shape else 0, e.acts(layout)
    pairs = enumerate(zip(e[op.ptr], masks_of(e, op.ptr, op.mask)))
    for pointer, mask in dict.fromkeys(pair for index, pair in pairs if not index & skipped):
        asm = Statement(e)
        asm.emit(f"{asm.guard(e.both(acts, mask))}prefetch.global.L2 [{asm.use(GLOBAL_POINTER, pointer)}];")


@nvidia_lowers(arith.CmpI)
def _compare(e: NvidiaEmitter, op: arith.CmpI) -> Values | None:
    """LLVM turns `i + offset == label` into `i == label - offset`, and keeps that difference in a register.

    In a group of iterations that is one for every element of every tile. So a move, which ptxas removes, hides the sum.
    """
    loop, type = op.enclosing(scf.For), op.lhs.type
    is_equality = op.predicate in ("eq", "ne") and type.is_tensor and type.element in (i32, i64)
    if not (is_equality and loop and markers.GROUPED in loop.attrs):
        rule = lowers.find(arith.CmpI)
        return rule and rule(e, op)

    def hidden(value: str) -> str:
        asm = Statement(e)
        code = f"mov.b{type.element.bits} {asm.result(e.spell(type))}, {asm.use(e.spell(type), value)};"
        return asm.emit(code, pure=True)[0]

    sides = [map(hidden, e[side]) if loop.contains(side) else e[side] for side in op.operands]
    return [e.pure(f"icmp {op.predicate} {e.spell(type)} {lhs}, {rhs}") for lhs, rhs in zip(*sides)]
