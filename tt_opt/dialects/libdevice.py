"""The functions that `tt.extern_elementwise` calls: NVIDIA's libdevice, and AMD's names for the same ones."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tt_opt.ir.types import Type, f32, f64, i32, i64

# A type is one letter: i and l are signed integers of 32 and 64 bits, u and w unsigned ones, f and d floats.
TYPES: dict[str, Type] = {"i": i32, "u": i32, "l": i64, "w": i64, "f": f32, "d": f64}
ROUNDINGS = ("rn", "rz", "rd", "ru")


class Function(NamedTuple):
    name: str  # In `triton.language.extra.libdevice`, where one name stands for several types.
    symbol: str
    parameters: str
    result: str
    operation: str  # What it computes, whatever the types, the rounding and the accuracy.
    rounding: str = "rn"


_UNARY = """floor ceil trunc round rint nearbyint sqrt rsqrt cbrt rcbrt exp exp2 exp10 expm1 log log2 log10 log1p logb
    sin cos tan sinpi cospi asin acos atan sinh cosh tanh asinh acosh atanh erf erfc erfcx erfinv erfcinv normcdf
    normcdfinv lgamma tgamma j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1"""

# Those with a symbol NAMEf for floats and NAME for doubles, by signature; x stands for that type.
_PAIRS = {
    "x:x": _UNARY,
    "xx:x": "copysign nextafter atan2 hypot rhypot fmod remainder pow fdim",
    "xxx:x": "fma norm3d rnorm3d",
    "xxxx:x": "norm4d rnorm4d",
    "xi:x": "ldexp scalbn",
    "ix:x": "jn yn",
    "x:l": "llrint llround",
    "x:i": "ilogb",
}

# NAME[=OPERATION], then SYMBOL:PARAMETERS:RESULT for each overload.
_IRREGULAR = """
    abs abs:i:i llabs:l:l fabsf:f:f fabs:d:d
    clz clz:i:i clzll:l:i
    popc popc:i:i popcll:l:i
    ffs ffs:i:i ffsll:l:i
    brev brev:i:i brevll:l:l
    byte_perm byte_perm:iii:i
    mulhi mulhi:ii:i umulhi:uu:u mul64hi:ll:l umul64hi:ww:w
    mul24 mul24:ii:i umul24:uu:u
    sad sad:iiu:i usad:uuu:u
    hadd hadd:ii:i uhadd:uu:u
    rhadd rhadd:ii:i urhadd:uu:u
    pow=powi powif:fi:f powi:di:d
    isnan isnanf:f:i isnand:d:i
    isinf isinff:f:i isinfd:d:i
    signbit signbitf:f:i signbitd:d:i
    finitef=isfinite finitef:f:i
    isfinited=isfinite isfinited:d:i
    saturatef=saturate saturatef:f:f
    rcp64h rcp64h:d:d
    rsqrt_rn frsqrt_rn:f:f
    hiloint2double hiloint2double:ii:d
    double2loint double2loint:d:i
    double2hiint double2hiint:d:i
    int_as_float=bitcast int_as_float:i:f
    uint_as_float=bitcast uint_as_float:u:f
    float_as_int=bitcast float_as_int:f:i
    float_as_uint=bitcast float_as_uint:f:u
    longlong_as_double=bitcast longlong_as_double:l:d
    double_as_longlong=bitcast double_as_longlong:d:l
    fast_dividef=div fast_fdividef:ff:f
    fast_powf=pow fast_powf:ff:f
"""
_FAST = ("sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10")
_ROUNDED = {"add": 2, "sub": 2, "mul": 2, "div": 2, "rcp": 1, "sqrt": 1}
_INTEGER_NAMES = {"int": "i", "uint": "u", "ll": "l", "ull": "w"}
_FLOAT_NAMES = {"float": "f", "double": "d"}


def _functions() -> Iterator[Function]:
    for signature, names in _PAIRS.items():
        for name in names.split():
            for code, suffix in (("f", "f"), ("d", "")):
                parameters, result = signature.replace("x", code).split(":")
                yield Function(name, f"__nv_{name}{suffix}", parameters, result, name)
    for line in _IRREGULAR.strip().splitlines():
        heading, *overloads = line.split()
        name, _, operation = heading.partition("=")
        for symbol, parameters, result in (overload.split(":") for overload in overloads):
            yield Function(name, f"__nv_{symbol}", parameters, result, operation or name)
    for name in _FAST:
        yield Function(f"fast_{name}f", f"__nv_fast_{name}f", "f", "f", name)
    for mode in ROUNDINGS:
        yield from _rounded_functions(mode)


def _rounded_functions(mode: str) -> Iterator[Function]:
    for code in "fd":
        for name, count in _ROUNDED.items():
            yield Function(f"{name}_{mode}", f"__nv_{code}{name}_{mode}", code * count, code, name, mode)
        yield Function(f"fma_{mode}", f"__nv_{'fmaf' if code == 'f' else 'fma'}_{mode}", code * 3, code, "fma", mode)
    codes = _INTEGER_NAMES | _FLOAT_NAMES
    casts = [("double", "float")]
    for integer in _INTEGER_NAMES:
        casts += [("float", integer), ("double", integer), (integer, "float")]
        if mode == "rn" or integer.endswith("ll"):  # A double holds every 32-bit integer.
            casts.append((integer, "double"))
    for source, target in casts:
        name = f"{source}2{target}_{mode}"
        yield Function(name, f"__nv_{name}", codes[source], codes[target], "convert", mode)


FUNCTIONS = {function.symbol: function for function in _functions()}

_AMD_SYMBOL = re.compile(r"__(?:ocml|ockl|triton_hip)_(?:fast_)?(\w+?)(?:_[fiu]\d+)?")
_AMD_OPERATIONS = {
    "iabs": "abs",
    "fabs": "abs",
    "popcount": "popc",
    "pown": "powi",
    "i0": "cyl_bessel_i0",
    "i1": "cyl_bessel_i1",
    "expf": "exp",
    "tanhf": "tanh",
    "fdividef": "div",
}


def lookup(symbol: str, parameters: list[Type]) -> Function | None:
    """The function behind a call with these element types."""
    candidates = [FUNCTIONS[symbol]] if symbol in FUNCTIONS else []
    if match := _AMD_SYMBOL.fullmatch(symbol):
        operation = _AMD_OPERATIONS.get(match[1], match[1])
        candidates = [function for function in FUNCTIONS.values() if function.operation == operation]
    return next((f for f in candidates if [TYPES[code] for code in f.parameters] == parameters), None)
