"""Float conversions and math functions, in whatever form suits the CPU: an instruction, a formula or a library call.

    decompose-fp-conversions:   arith.extf %x : bf16 to f32     =>   the bits of %x, shifted left by 16
    inline-math:                math.exp %x                     =>   a polynomial, times a power of two
    math-to-veclib:             math.exp %x : tensor<8xf32>     =>   ttc.call "Sleef_expf8_u10"(%x)

A conversion gives the same bits as the instruction would. A math function is not defined to the last bit, so a formula
or a library may stand for it if it is as accurate as a GPU's. A function that the user links is left alone.
"""

from tt_opt.analysis.cpu_target import target_of
from tt_opt.dialects import arith, libdevice, math, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reduce_in_pairs
from tt_opt.ir.types import Type, f16, f32, f64
from tt_opt.passes.cpu.lanes import shuffle
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.numerics.expand import expand_conversion, expand_function, operation_of
from tt_opt.passes.numerics.lanes import Abilities
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets import cpu_libraries
from tt_opt.targets.cpu import CpuTarget
from tt_opt.targets.options import LINKED, Options

_LIBRARY_FUNCTIONS = """sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 exp10 expm1 log log2
    log10 log1p pow erf erfc cbrt hypot fmod tgamma"""
_SLEEF_ACCURACY = {"erfc": "_u15", "hypot": "_u05", "fmod": ""}
_VANISHING_EXPONENT = -151
_LIBMVEC_CLASSES = {16: "b", 32: "d", 64: "e"}


def _scale(b: Builder, x: Value, exponent: Value) -> Value | None:
    """An underflow takes a hundred cycles, and every masked-off lane of a softmax has one. Scaling a zero does not."""
    if x.type.element is not f32:
        return None
    vanishes = b(arith.CmpF, exponent, arith.constant(b, _VANISHING_EXPONENT, x.type), predicate="ole")
    return b(ttc.Scale, b(arith.Select, vanishes, arith.constant(b, 0, x.type), x), exponent)


def _abilities(target: CpuTarget) -> Abilities:
    return Abilities(
        has_fma=target.has_fma,
        has_f16_casts=target.converts_f16,
        scale=_scale if target.has("avx512f") else None,
        any_lane=lambda b, mask: b(ttc.AnyLane, mask),
    )


@register_pass("decompose-fp-conversions", target="cpu", aliases=("triton-cpu-decompose-fp-conversions",))
def decompose_conversions(module: Module, options: Options) -> None:
    """Do with integer arithmetic the fp16, bf16 and fp8 conversions that the CPU has no instruction for."""
    target = target_of(module, options)
    abilities = _abilities(target)
    for op in module.walk():
        if isinstance(op, tt.FLOAT_CASTS) and not _is_an_instruction(op, abilities):
            op.replace_with(expand_conversion(Builder.before(op), op, op.src, abilities))


def _is_an_instruction(op: arith.Cast, abilities: Abilities) -> bool:
    types = {op.src.type.element, op.result.type.element}
    if isinstance(op, tt.FpToFp):
        return False
    return all(type.is_int or type.bits >= 32 for type in types) or (types == {f16, f32} and abilities.has_f16_casts)


@register_pass(
    "inline-math", needs=("lower-vectors", "convert-unsupported-ops"), target="cpu", aliases=("triton-cpu-inline-math",)
)
def inline_math(module: Module, options: Options) -> None:
    """Replace math functions by the formulas that suit the CPU. Translating does this to those that are left."""
    abilities = _abilities(target_of(module, options))
    for op in module.walk():
        if isinstance(op, tt.ExternElementwise) and op.symbol.startswith(LINKED):
            continue
        if isinstance(op, tt.ExternElementwise) or operation_of(op, abilities):
            op.replace_with(expand_function(Builder.before(op), op, op.operands, abilities))


@register_pass(
    "math-to-veclib",
    target="cpu",
    aliases=("triton-cpu-math-to-vec-lib",),
    library=PassOption(str, "the library to call", ("sleef", "libmvec")),
)
def call_libraries(module: Module, options: Options, library: str = "sleef") -> None:
    """Call SLEEF or libmvec for math functions, or else libm. Optional.

    What no library has is left to the inline formulas and to LLVM's intrinsics.
    """
    target = target_of(module, options)
    for op in module.walk():
        operation = operation_of(op) if not isinstance(op, math.Fma) else None
        if not operation or operation not in _LIBRARY_FUNCTIONS.split() or op.result.type.element not in (f32, f64):
            continue
        type = op.result.type
        lanes = target.vector_bytes // type.element_bytes
        while lanes > type.size and lanes * type.element_bytes > 16:
            lanes //= 2
        symbol = _vector_symbol(library, operation, type, lanes, len(op.operands))
        if lanes <= type.size and _is_there(library, symbol, target):
            op.replace_with(_call_in_pieces(op, library, symbol, operation, lanes))
        else:
            if lanes <= type.size:
                op.remark(f"{cpu_libraries.LIBRARIES[library].title} is missing or lacks {symbol}, so libm is called")
            op.replace_with(_call_in_pieces(op, "libm", _name_in_c(operation, type), operation, 1))


def _name_in_c(operation: str, type: Type) -> str:
    return f"{operation}f" if type.element is f32 else operation


def _vector_symbol(library: str, operation: str, type: Type, lanes: int, arity: int) -> str:
    is_single = type.element is f32
    if library == "sleef":
        return f"Sleef_{operation}{'f' if is_single else 'd'}{lanes}{_SLEEF_ACCURACY.get(operation, '_u10')}"
    return f"_ZGV{_LIBMVEC_CLASSES[lanes * type.element_bytes]}N{lanes}{'v' * arity}_{_name_in_c(operation, type)}"


def _is_there(library: str, symbol: str, target: CpuTarget) -> bool:
    return cpu_libraries.exports(library, symbol) if cpu_libraries.is_for_this_machine(target) else library == "sleef"


def _call_in_pieces(op: Op, library: str, symbol: str, operation: str, lanes: int) -> Value:
    b, type = Scalars.ahead_of(op), op.result.type
    twin = libdevice.FUNCTIONS[f"__nv_{_name_in_c(operation, type)}"].symbol

    def call(arguments: list[Value]) -> Value:
        return b(ttc.CallC, arguments, symbol=symbol, library=library, computes=twin, type=arguments[0].type)

    if not type.is_tensor:
        return call(op.operands)
    if lanes == 1:
        results = [call([b.extract(x, [lane]) for x in op.operands]) for lane in range(type.size)]
        pieces = [b(tt.Splat, result, type=type.with_shape((1,))) for result in results]
    else:
        starts = range(0, type.size, lanes)
        pieces = [call([shuffle(b, range(start, start + lanes), x) for x in op.operands]) for start in starts]
    return reduce_in_pairs(lambda low, high: shuffle(b, range(2 * low.type.size), low, high), pieces)
