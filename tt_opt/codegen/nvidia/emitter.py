"""NVIDIA's answers to what the shared lowering asks of a vendor."""

from collections.abc import Callable, Sequence
from typing import Any

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.shared_access import SharedAccess
from tt_opt.codegen.gpu.emitter import Emitter, Rules, Values, lowers
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.llvm.function import Typed
from tt_opt.codegen.llvm.lines import LineTable
from tt_opt.codegen.nvidia import atomics, division, numerics, products
from tt_opt.codegen.nvidia.ptx import Statement, access_type
from tt_opt.dialects import arith, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers, types
from tt_opt.ir.core import Op
from tt_opt.targets.gpu import LINE_BYTES, MAX_THREADS, GpuTarget

nvidia_lowers = Rules(lowers)

_REDUCTIONS: dict[type[Op], str] = {
    arith.AddI: "add",
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
    arith.MinSI: "min",
    arith.MaxSI: "max",
    arith.MinUI: "umin",
    arith.MaxUI: "umax",
}
_ALL_LANES = ("i32", "-1")


class NvidiaEmitter(Emitter):
    rules = nvidia_lowers

    def __init__(self, module: Module, gpu: GpuTarget, lines: LineTable, axis: AxisAnalysis) -> None:
        super().__init__(module, gpu, lines, axis)
        self.globals["@tt$shared"] = "@tt$shared = external addrspace(3) global [0 x i8], align 1024"
        self.state: dict[Any, Any] = {}  # What a family of rules remembers about the kernel, under a key of its own.
        self.before_exit: list[Callable[[], None]] = []  # They emit what the kernel's own warps must do last.
        self.threads = MAX_THREADS  # In a CTA, at most.

    def ptx(self, code: str) -> None:
        Statement(self).emit(code)

    def register(self, name: str) -> str:
        return self.pure(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()")

    def hardware_thread(self) -> str:
        return self.pure(f"call range(i32 0, {self.threads}) i32 @llvm.nvvm.read.ptx.sreg.tid.x()")

    def hardware_warp(self) -> str:
        """Through a shuffle, ptxas knows that all lanes agree, and keeps what follows from it in uniform registers."""
        if "warp" not in self.known:
            self.known["warp"] = self.shuffle(self.binary("lshr", self.hardware_thread(), 5), "0")
        return str(self.known["warp"])

    def warp(self) -> str:
        return self.add(self.hardware_warp(), -self.group.first) if self.group.size > 1 else "0"

    def one_lane(self) -> str:
        """True in one lane of each warp, always the same."""
        if not self.gpu.has_tma:
            return self.compare("eq", self.lane(), 0)
        elected = self.call("{i32, i1}", "@llvm.nvvm.elect.sync", _ALL_LANES)
        return self.pure(f"extractvalue {{i32, i1}} {elected}, 1")

    def leader(self, condition: str = "true") -> str:
        """True in one thread of the group, if `condition` is."""
        in_first_warp = self.compare("eq", self.warp(), 0) if self.group.size > 1 else "true"
        return self.both(self.both(condition, in_first_warp), self.one_lane())

    def program_id(self, axis: str) -> str:
        return self.register(f"{'clusterid' if self.module.num_ctas > 1 else 'ctaid'}.{axis}")

    def program_count(self, axis: str) -> str:
        return self.register(f"{'nclusterid' if self.module.num_ctas > 1 else 'nctaid'}.{axis}")

    def cta_rank(self) -> str:
        return self.register("cluster.ctarank")

    def shared_base(self) -> str:
        return self.pure("ptrtoint ptr addrspace(3) @tt$shared to i32")

    def barrier(self) -> None:
        if self.group.size == 1:
            self.warp_barrier()
        else:
            self.named_barrier(self.group.barrier_id, 32 * self.group.size)

    def warp_barrier(self) -> None:
        self.call("void", "@llvm.nvvm.bar.warp.sync", _ALL_LANES)

    def named_barrier(self, number: str | int, threads: int) -> None:
        self.call("void", "@llvm.nvvm.barrier.cta.sync.aligned.count", ("i32", str(number)), ("i32", str(threads)))

    def cluster_barrier(self) -> None:
        self.ptx("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;")

    def shuffle(self, word: str, lane: str | int) -> str:
        intrinsic = f"@llvm.nvvm.shfl.sync.{'bfly' if isinstance(lane, int) else 'idx'}.i32"
        return self.call("i32", intrinsic, _ALL_LANES, ("i32", word), ("i32", str(lane)), ("i32", "31"))

    def reduce_lanes(self, combine: Op, value: str, lane_bits: int) -> str | None:
        fits = type(combine) in _REDUCTIONS and combine.result.type is types.i32 and lane_bits == 31
        if not (fits and self.gpu.has_redux):
            return None
        return self.call("i32", f"@llvm.nvvm.redux.sync.{_REDUCTIONS[type(combine)]}", ("i32", value), _ALL_LANES)

    def in_cta(self, address: str, cta: str) -> str:
        """The address, in the cluster's window, of the same place in another CTA."""
        asm = Statement(self)
        code = f"mapa.shared::cluster.u32 {asm.result('i32')}, {asm.use('i32', address)}, {asm.use('i32', cta)};"
        return asm.emit(code, pure=True)[0]

    def load_shared(self, address: str, offset: int, size: int, cta: str | None = None) -> Values:
        asm, space = Statement(self), "shared::cluster" if cta else "shared"
        source = asm.at(self.in_cta(address, cta) if cta else address, offset)
        return asm.emit(f"ld.{space}.{access_type(size)} {asm.results('i32', [None] * max(1, size // 4))}, {source};")

    def store_shared(self, address: str, offset: int, size: int, words: Values, condition: str) -> None:
        asm = Statement(self)
        operands = f"{asm.at(address, offset)}, {asm.uses('i32', words)}"
        asm.emit(f"{asm.guard(condition)}st.shared.{access_type(size)} {operands};")

    def store_in_cta(self, cta: str, address: str, offset: int, size: int, words: Values, condition: str) -> None:
        asm = Statement(self)
        operands = f"{asm.at(self.in_cta(address, cta), offset)}, {asm.uses('i32', words)}"
        asm.emit(f"{asm.guard(condition)}st.shared::cluster.{access_type(size)} {operands};")

    def add_shared(self, address: str, type: str, condition: str) -> None:
        asm = Statement(self)
        asm.emit(f"{asm.guard(condition)}red.shared.add.u{type[1:]} {asm.at(address)}, 1;")

    def load_matrices(self, access: SharedAccess, address: str, offset: int, count: int) -> Values:
        asm = Statement(self)
        return asm.emit(f"ld{_matrix(access, count)} {asm.results('i32', [None] * count)}, {asm.at(address, offset)};")

    def store_matrices(self, access: SharedAccess, address: str, offset: int, words: Values, condition: str) -> None:
        asm = Statement(self)
        operands = f"{asm.at(address, offset)}, {asm.uses('i32', words)}"
        asm.emit(f"{asm.guard(condition)}st{_matrix(access, len(words))} {operands};")

    def cache_hint(self, asm: Statement, evict: str) -> tuple[str, str]:
        """The qualifier and the last operand that give an access an eviction policy in L2."""
        if evict == "evict_normal" or not self.gpu.has_eviction_policies:
            return "", ""
        maker = Statement(self)
        (policy,) = maker.emit(f"createpolicy.fractional.L2::{evict}.b64 {maker.result('i64')}, 1.0;", pure=True)
        return ".L2::cache_hint", f", {asm.use('i64', policy)}"

    def _cache_options(self, asm: Statement, op: tt.Load | tt.Store, allowed: tuple[str, ...]) -> tuple[str, str]:
        """PTX takes a cache operator or an eviction priority for L1, but not both."""
        qualifier, operand = self.cache_hint(asm, op.evict)
        if op.cache in allowed:
            return f".{op.cache}{qualifier}", operand
        return qualifier and f".L1::{op.evict}{qualifier}", operand

    def load_global(self, op: tt.Load, pointer: str, size: int, condition: str, otherwise: Values) -> Values:
        asm = Statement(self)
        results = asm.results("i32", [None if condition == "true" else word for word in otherwise])
        qualifiers, policy = ("", "") if op.is_volatile else self._cache_options(asm, op, ("ca", "cg", "cs", "cv"))
        if markers.WHOLE_LINES in op.attrs:
            qualifiers += f".L2::{LINE_BYTES}B"
        name = f"ld{'.volatile' if op.is_volatile else ''}.global{qualifiers}.{access_type(size)}"
        return asm.emit(f"{asm.guard(condition)}{name} {results}, [{asm.use(GLOBAL_POINTER, pointer)}]{policy};")

    def once_loaded(self, word: str, pointer: str) -> str:
        """It adds a zero that depends on the word, and that ptxas cannot tell is zero."""
        asm = Statement(self)
        (size,) = asm.emit(f"mov.u32 {asm.result('i32')}, %dynamic_smem_size;", pure=True)
        zero = self.binary("and", word, self.binary("lshr", size, 24))
        return self.pure(f"getelementptr i8, {GLOBAL_POINTER} {pointer}, i32 {zero}")

    def store_global(self, op: tt.Store, pointer: str, size: int, words: Values, condition: str) -> None:
        asm = Statement(self)
        qualifiers, policy = self._cache_options(asm, op, ("wb", "cg", "cs", "wt"))
        operands = f"[{asm.use(GLOBAL_POINTER, pointer)}], {asm.uses('i32', words)}{policy}"
        asm.emit(f"{asm.guard(condition)}st.global{qualifiers}.{access_type(size)} {operands};")

    def atomic_width(self, op: tt.Atomic) -> int:
        return atomics.width(self.gpu, op)

    def atomic(self, op: tt.Atomic, pointer: str, operands: Sequence[Values], condition: str) -> Values:
        return atomics.emit(self, op, pointer, operands, condition)

    def load_atomic(self, op: tt.Atomic, type: str, pointer: str, condition: str) -> str:
        return atomics.load(self, op, type, pointer, condition)

    def store_atomic(self, op: tt.Atomic, type: str, pointer: str, value: str, condition: str) -> None:
        atomics.store(self, op, type, pointer, value, condition)

    def nanoseconds(self) -> str:
        return self.call("i64", "@llvm.nvvm.read.ptx.sreg.globaltimer")

    def special_elementwise(self, op: Op, operands: Sequence[Values]) -> Values | None:
        if isinstance(op, division.Division):
            return division.divide(self, op, *operands)
        if isinstance(op, arith.MulI | tt.MulHiUI):
            return products.half_of_wide_product(self, op, operands)
        return numerics.special_elementwise(self, op, operands)

    def print_line(self, op: Op, format: str, arguments: Sequence[Typed]) -> None:
        self.globals["@vprintf"] = "declare i32 @vprintf(ptr, ptr)"
        record = "{" + ", ".join(type for type, _ in arguments) + "}"
        buffer = f"%arguments{len(self.lines)}"
        self.lines.insert(1, f"  {buffer} = alloca {record}, align 8")
        for index, (type, value) in enumerate(arguments):
            self.do(
                f"store {type} {value}, ptr {self.pure(f'getelementptr {record}, ptr {buffer}, i32 0, i32 {index}')}"
            )
        self.call("i32", "@vprintf", ("ptr", self.string(format)), ("ptr", buffer))

    def fail_assertion(self, op: tt.Assert) -> None:
        self.globals["@__assertfail"] = "declare void @__assertfail(ptr, ptr, i32, ptr, i64)"
        place = next(iter(op.loc.frames()), op.position.location if op.position else None)
        function = op.enclosing(tt.Func)
        message, file, name = (
            ("ptr", self.string(text))
            for text in (op.message, place.file if place else "unknown", function.sym_name if function else "")
        )
        self.call("void", "@__assertfail", message, file, ("i32", str(place.line if place else 0)), name, ("i64", "1"))

    def finish_kernel(self) -> None:
        for emit in self.before_exit:
            emit()
        super().finish_kernel()


def _matrix(access: SharedAccess, count: int) -> str:
    return f"matrix.sync.aligned.m8n8.x{count}{'.trans' if access.kind == 'transposed' else ''}.shared.b16"
