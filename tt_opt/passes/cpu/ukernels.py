"""Dots by a library: operands are packed as f32, and each chunk of K is one call. This takes two passes.

    ttc.dot %acc { a } { b }   =>   for each chunk of K:  pack A and B    =>   …
                                      ttc.ukernel onednn A, B, %acc              ttc.call "dnnl_sgemm"(…)

Only for sums in f32, whose operands all widen exactly. The call computes `acc += A * B` on the calling thread, and
writes nothing of the kernel's but `acc`.
"""

from functools import partial

from tt_opt.analysis.cpu_target import target_of
from tt_opt.dialects import ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import PointerType, Type, f32, i8, i32, i64
from tt_opt.passes.cpu import dot_operands
from tt_opt.passes.cpu.dot_operands import Chunk, Packing
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets import cpu_libraries
from tt_opt.targets.options import Options

_CHUNK_DEPTH = 256


@register_pass(
    "dot-to-ukernel",
    target="cpu",
    aliases=("triton-cpu-convert-dot-to-ukernels",),
    library=PassOption(str, "the library to call", ("onednn", "xsmm")),
)
def convert_dots(module: Module, options: Options, library: str = "onednn") -> None:
    """Multiply with oneDNN or LIBXSMM. Optional."""
    target = target_of(module, options)
    for dot in module.find(ttc.Dot):
        if dot.types[2] is not f32:
            dot.remark(f"not by {cpu_libraries.LIBRARIES[library].title}, which is called only for sums in f32")
            continue
        if complaint := cpu_libraries.complaint(library, target):
            dot.warn(complaint)
        dot.remark(f"multiplied by {cpu_libraries.LIBRARIES[library].title}")
        dot_operands.clear_accumulator(Scalars.ahead_of(dot), dot)
        packing = Packing(f32, dot.shape[1], _CHUNK_DEPTH, has_dense_rows=True)
        dot_operands.lower(dot, packing, partial(_multiply, dot, library))
    erase_dead_ops(module)


def _multiply(dot: ttc.Dot, library: str, b: Scalars, chunk: Chunk) -> None:
    stride, depth = b.value(b.resize(chunk.a_stride, i32)), b.value(chunk.depth)
    b.create(ttc.Ukernel, chunk.a, stride, chunk.b, chunk.sums, depth, library=library, shape=dot.shape[:2])


@register_pass("ukernels-to-calls", target="cpu", aliases=("triton-cpu-ukernels-to-calls",))
def convert_to_calls(module: Module, options: Options) -> None:
    """Turn `ttc.ukernel` into calls of the library's C functions."""
    target_of(module, options)
    for op in module.find(ttc.Ukernel):
        (_call_onednn if op.library == "onednn" else _call_xsmm)(Scalars.ahead_of(op), op)
        op.erase()


def _call(b: Scalars, op: ttc.Ukernel, symbol: str, arguments: list[Value], *results: Type) -> list[Value]:
    return b.create(ttc.CallC, arguments, symbol=symbol, library=op.library, types=results).results


def _call_onednn(b: Scalars, op: ttc.Ukernel) -> None:
    """The programs already keep every core busy, so oneDNN must not start threads of its own."""
    m, n = (b.value(size, i64) for size in op.shape)
    k, stride = (b.value(b.resize(size, i64), i64) for size in (op.depth, op.a_stride))
    plain, one = b.value(ord("N")), b.value(1, f32)
    uses_openmp = cpu_libraries.exports("onednn", "omp_set_num_threads")
    if uses_openmp:
        threads = _call(b, op, "omp_get_max_threads", [], i32)
        _call(b, op, "omp_set_num_threads", [b.value(1)])
    _call(b, op, "dnnl_sgemm", [plain, plain, m, n, k, one, op.a, stride, op.b, n, one, op.c, n], i32)
    if uses_openmp:
        _call(b, op, "omp_set_num_threads", threads)


def _call_xsmm(b: Scalars, op: ttc.Ukernel) -> None:
    """LIBXSMM is column-major, so it computes the transposed product. Null pointers choose its defaults."""
    m, n = map(b.value, op.shape)
    stride, flags = b.alloc(i32, 1), b.alloc(i32, 1)
    b.store(stride, op.a_stride)
    b.store(flags, b.value(0))
    null = b.value(0, i64)
    arguments = [n, m, op.depth, null, stride, null, null, null, flags, flags]
    (kernel,) = _call(b, op, "libxsmm_smmdispatch", arguments, PointerType(i8))
    _call(b, op, "", [kernel, op.b, op.a, op.c])
