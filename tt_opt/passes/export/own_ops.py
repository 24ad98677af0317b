"""`--replace-own-ops`: say in Triton's ops what only our back end understands.

    %p = arith.mulf %a, %b {tt_opt.exact}          =>     %p = tt.elementwise_inline_asm "mul.rn.f32 …" %a, %b
    %n = arith.negf %x                             =>     %n = arith.subf -0.0, %x
    ttng.prefetch %p, %mask                        =>     nothing

Triton ignores our attributes. Most only allow quicker code, and stay. The ops here would mean something else without
theirs, or Triton reads them but cannot compile them. Each replacement gives the same value and has the same effect.
"""

from collections.abc import Callable
from functools import singledispatch

from tt_opt.analysis.calls import callees_first, callees_in
from tt_opt.dialects import arith, math, tt, ttg, ttng
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type, f32, i32
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Settings
from tt_opt.targets.triton import triton_of

_INSTRUCTIONS = {"arith.addf": "add", "arith.subf": "sub", "arith.mulf": "mul"}
# The ops that Triton has only as functions of libdevice.
_FUNCTIONS: dict[type[Op], str] = {
    math.Atan2: "atan2",
    math.CopySign: "copysign",
    math.ExpM1: "expm1",
    math.Log10: "log10",
    math.Log1p: "log1p",
    math.PowF: "pow",
    math.Round: "round",
    math.RoundEven: "rint",
    math.Tan: "tan",
    math.Tanh: "tanh",
    math.Trunc: "trunc",
}


@register_pass("replace-own-ops", target="gpu")
def run(module: Module, options: Settings) -> None:
    """Replace the ops that Triton cannot compile, or would take for something else."""
    for op in module.walk():
        if type(op) in _FUNCTIONS:
            _call_library(op, _FUNCTIONS[type(op)], options)
        else:
            _replace(op, options)


def _call_library(op: Op, name: str, options: Settings) -> None:
    def call(b: Builder, operands: list[Value], type: Type) -> Value:
        suffix = "f" if type.element is f32 else ""
        symbol = f"__nv_{name}{suffix}" if options.family == "nvidia" else f"__ocml_{name}_{type.element}"
        return b(tt.ExternElementwise, operands, type=type, libname="", libpath="", symbol=symbol, pure=True)

    _replace_widened(op, call)


def _replace_widened(op: Op, compute: Callable[[Builder, list[Value], Type], Value]) -> None:
    """Narrower floats are computed as f32, which has digits enough for arithmetic to be rounded as if only once."""
    b, type = Builder.before(op), op.result.type
    if type.element.bits >= 32:
        op.replace_with(compute(b, op.operands, type))
        return
    wide = type.with_element(f32)
    result = compute(b, [b(arith.ExtF, value, type=wide) for value in op.operands], wide)
    op.replace_with(b(arith.TruncF, result, type=type))


@singledispatch
def _replace(op: Op, options: Settings) -> None:
    """Most ops stay."""
    if isinstance(op, (math.Ctlz, math.Cttz, math.CtPop, *ttng.OWN_OPS)):
        raise op.error(f"Triton cannot compile {op.name}")


@_replace.register
def _(op: ttng.Prefetch, options: Settings) -> None:
    op.erase()


@_replace.register
def _(op: tt.GridDependencyWait | tt.GridDependencyLaunchDependents, options: Settings) -> None:
    """Triton's launcher lets a kernel start early only if the kernel's author has asked for it."""
    kernel = op.enclosing(tt.Func)
    if kernel and markers.OVERLAPS_LAUNCH in kernel.attrs:
        op.erase()


@_replace.register
def _(op: tt.Func, options: Settings) -> None:
    """Triton does not align a callee's shared memory for the hardware's swizzle, so it has to inline that callee."""
    reached = callees_first([op], callees_in(module_of(op))) if op.attrs.get("noinline") else []
    buffers = [allocation.result for function in reached for allocation in function.find(ttg.LocalAlloc)]
    if any(isinstance(buffer.type.encoding, NvmmaShared) for buffer in buffers):
        op.attrs["noinline"] = False


@_replace.register
def _(op: tt.Histogram, options: Settings) -> None:
    if op.src.type.element.bits < 32:
        op.src = Builder.before(op)(arith.ExtUI, op.src, type=op.src.type.with_element(i32))


@_replace.register
def _(op: arith.Bitcast, options: Settings) -> None:
    op.replace_with(Builder.before(op)(tt.Bitcast, op.src, type=op.result.type))


@_replace.register
def _(op: arith.NegF, options: Settings) -> None:
    if not triton_of(options).negates_floats:
        b = Builder.before(op)
        op.replace_with(b(arith.SubF, arith.constant(b, -0.0, op.result.type), op.src))


@_replace.register
def _(op: arith.DivF, options: Settings) -> None:
    if op.result.type.element.bits < 32:
        _replace_widened(op, lambda b, operands, type: b(arith.DivF, *operands))


@_replace.register
def _(op: arith.AddF | arith.SubF | arith.MulF, options: Settings) -> None:
    """PTX never fuses an instruction that names its rounding. If nothing may fuse, Triton has an option for that."""

    def rounded(b: Builder, operands: list[Value], type: Type) -> Value:
        ptx = f"{_INSTRUCTIONS[op.name]}.rn.{type.element} $0, $1, $2;"
        return _inline_ptx(b, ptx, "=f,f,f" if type.element is f32 else "=d,d,d", operands, type)

    if markers.EXACT in op.attrs and options.family == "nvidia" and options.enable_fp_fusion is not False:
        _replace_widened(op, rounded)


@_replace.register
def _(op: ttng.FenceAsyncShared, options: Settings) -> None:
    if markers.GLOBAL_FENCE in op.attrs:
        _inline_ptx(Builder.before(op), "fence.proxy.async.global;", "=r", [], i32)
        op.erase()


@_replace.register
def _(op: ttng.AsyncTmaStoreWait, options: Settings) -> None:
    if op.attrs.pop(markers.UNTIL_WRITTEN, None):
        ptx = f"cp.async.bulk.wait_group {op.pendings}; fence.proxy.async.global;"
        _inline_ptx(Builder.before(op), ptx, "=r", [], i32)


def _inline_ptx(b: Builder, ptx: str, constraints: str, operands: list[Value], type: Type) -> Value:
    """Without operands it is there for its effect, but Triton still wants a result."""
    attributes = {"asm_string": ptx, "constraints": constraints, "packed_element": 1, "pure": bool(operands)}
    return b(tt.ElementwiseInlineAsm, operands, type=type, **attributes)
