"""The steps from which our own math functions of f32 are put together."""

from tt_opt.codegen.gpu.emitter import Emitter
from tt_opt.codegen.llvm.spelling import constant
from tt_opt.ir.types import f32


def number(value: str | float) -> str:
    return value if isinstance(value, str) else constant(f32.round(value), f32)


def intrinsic(e: Emitter, name: str, *operands: str | float) -> str:
    return e.call("float", f"@llvm.{name}", *(("float", number(value)) for value in operands), pure=True)


def fma(e: Emitter, *operands: str | float) -> str:
    return intrinsic(e, "fma.f32", *operands)


def absolute(e: Emitter, x: str) -> str:
    return intrinsic(e, "fabs.f32", e.pure(f"freeze float {x}"))  # An element that nothing uses may be poison.


def is_at_least(e: Emitter, x: str, limit: float) -> str:
    return e.pure(f"fcmp oge float {x}, {number(limit)}")


def polynomial(e: Emitter, coefficients: tuple[float, ...], x: str) -> str:
    leading, *rest = coefficients
    total = number(leading)
    for coefficient in rest:
        total = fma(e, total, x, coefficient)
    return total
