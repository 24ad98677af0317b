"""How a library's kernels look from C: their names, their parameters and the header. Names from the input stay text."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy

from tt_opt.analysis.constexprs import Constant
from tt_opt.codegen.artifacts import Metadata, parameters_of
from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.ir.diagnostics import CompileError

METADATA_SYMBOL = "tt_opt_metadata"

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq"""
# What every program gets from static libraries and from the linker.
_LINKED_IN = "atexit at_quick_exit pthread_atfork _start _init _fini _end _edata __bss_start __dso_handle"
_PREDEFINED = "main std linux unix NULL _Bool CUstream"
_RESERVED = {*_KEYWORDS.split(), *_PREDEFINED.split(), *_LINKED_IN.split()}
_STDINT_MACROS = r"(U?INT(_LEAST|_FAST)?(\d+|PTR|MAX)|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)"
_RESERVED_FORMS = re.compile(rf"tt_opt_.*|.*_t|{_STDINT_MACROS}")
_C_LIBRARIES = ("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
_RENAMED = "under another name, with --kernel KERNEL:NAME"
_FLOATS = {"fp16": "float", "bf16": "float", "fp32": "float", "fp64": "double"}


def exported_name(kernel: str, prefix: str, imported: Sequence[str] = ()) -> str:
    """`imported` are the C functions that the library itself calls."""
    name = prefix + kernel
    if not _IDENTIFIER.fullmatch(name):
        advice = "give another --prefix" if _IDENTIFIER.fullmatch(kernel) else f"export it {_RENAMED}"
        raise CompileError(f"a library cannot export {name!r}, which is not a C identifier; {advice}")
    if name in _RESERVED or name in imported or _RESERVED_FORMS.fullmatch(name) or _is_in_c_library(name):
        advice = "give another --prefix" if prefix else "give a --prefix"
        raise CompileError(f"a library cannot export '{name}', which C already uses; {advice}")
    return name


def clash(name: str) -> str:
    return f"two kernels are called '{name}'; export one {_RENAMED}"


def _is_in_c_library(name: str) -> bool:
    """An export of such a name would take its place in the whole program. Lacking glibc, this asks the process."""
    import ctypes

    libraries = []
    for file in _C_LIBRARIES:
        with suppress(OSError):
            libraries.append(ctypes.CDLL(file))
    if not libraries and os.name == "posix":
        libraries.append(ctypes.CDLL(None))
    for library in libraries:
        with suppress(AttributeError):
            return bool(library[name])
    return False


def c_type(spelling: str) -> str:
    """An f16 or a bf16 is passed as a `float`, and an fp8 as its bits."""
    if spelling.startswith(("*", "tensordesc")):
        return "void *"
    if spelling.startswith(("fp", "bf")):
        return _FLOATS.get(spelling, "uint8_t")
    integer = "uint" if spelling[0] == "u" else "int"
    return "bool" if spelling[1:] == "1" else f"{integer}{spelling[1:]}_t"


def llvm_type(spelling: str) -> str:
    """Of the parameter that receives that `c_type`."""
    type, named = c_type(spelling), {"void *": "ptr", "bool": "i8", "float": "float", "double": "double"}
    return named.get(type) or f"i{type.strip('uint_')}"


def parameters_from_c(kernel: Metadata) -> list[Typed]:
    """The LLVM parameters that receive those of the header."""
    return [(llvm_type(parameter.type), f"%arg{index}") for index, parameter in enumerate(parameters_of(kernel))]


def as_kernel_takes(body: FunctionBody, parameter: Typed, spelling: str) -> Typed:
    """Rounds a `float` to the bits of an f16 or a bf16, without the library calls that LLVM would make for it."""
    if spelling not in ("fp16", "bf16"):
        return parameter

    def i32(operation: str, lhs: str, rhs: str | int) -> str:
        return body.pure(f"{operation} i32 {lhs}, {rhs}")

    def choose(condition: str, if_true: str | int, if_false: str) -> str:
        return body.pure(f"select i1 {condition}, i32 {if_true}, i32 {if_false}")

    bits, dropped = body.pure(f"bitcast float {parameter[1]} to i32"), 13 if spelling == "fp16" else 16
    size = i32("and", bits, 0x7FFFFFFF)
    half_unit = i32("add", i32("and", i32("lshr", size, dropped), 1), (1 << dropped - 1) - 1)
    rounded = i32("lshr", i32("add", size, half_unit), dropped)
    if spelling == "fp16":
        rounded = i32("sub", rounded, (127 - 15) << 10)
        rounded = choose(i32("icmp sgt", rounded, 0x7C00), 0x7C00, rounded)
        # Next to 0.5 a float's last bit is worth 2^-24, as is a subnormal f16's.
        shifted = body.pure(f"fadd float {body.pure(f'bitcast i32 {size} to float')}, 0.5")
        subnormal = i32("sub", body.pure(f"bitcast float {shifted} to i32"), 0x3F000000)
        rounded = choose(i32("icmp ult", size, (127 - 14) << 23), subnormal, rounded)
    rounded = choose(i32("icmp ugt", size, 0x7F800000), 0x7FFF, rounded)
    signed = i32("or", rounded, i32("and", i32("lshr", bits, 16), 0x8000))
    return "i16", body.pure(f"trunc i32 {signed} to i16")


def with_same_writes(kernels: Sequence[Metadata]) -> list[Metadata]:
    """Those of one name are versions behind one function. It may write through a pointer if any of them may."""
    written = {(each["name"], i) for each in kernels for i, entry in enumerate(parameters_of(each)) if entry.written}
    described = deepcopy(list(kernels))
    for kernel in described:
        for index, entry in enumerate(kernel["parameters"]):
            if (kernel["name"], index) in written:
                entry["written"] = True
    return described


def metadata_definition(kernels: Sequence[Metadata]) -> str:
    """The exported JSON text that says what a library holds."""
    text = json.dumps(kernels) + "\0"
    return f"@{METADATA_SYMBOL} = constant [{len(text)} x i8] c{quoted(text)}"


def header(kernels: Mapping[str, Metadata], about: str, leading: Sequence[str], declarations: str = "") -> str:
    """`kernels` is keyed by exported name. `leading` are the C parameters before each kernel's own."""
    uses = Counter([*kernels, *(macro for name, kernel in kernels.items() for macro, _ in _macros(name, kernel))])
    prototypes = "\n\n".join(
        _constants(name, kernel, uses) + _prototype(name, kernel, leading) for name, kernel in kernels.items()
    )
    return (
        f"/* Made by tt-translate. {about} */\n#pragma once\n\n#include <stdbool.h>\n#include <stdint.h>\n\n"
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n\n{declarations}{prototypes}\n\n#ifdef __cplusplus\n}}\n#endif\n'
    )


def _label(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", name)


def _macros(name: str, kernel: Metadata) -> list[tuple[str, Constant]]:
    return [(f"{name}_{_label(key).replace('.', '_')}", value) for key, value in kernel.get("constexprs", {}).items()]


def _constants(name: str, kernel: Metadata, uses: Mapping[str, int]) -> str:
    """A macro for each constexpr. One whose name would mean two things is only shown."""
    lines = []
    for macro, value in _macros(name, kernel):
        if value is None:
            lines.append(f"/* {macro} is None. */")
        elif uses[macro] > 1 or macro in _RESERVED or _RESERVED_FORMS.fullmatch(macro):
            lines.append(f"/* {macro} is {_literal(value)}, but that name is taken. */")
        else:
            lines.append(f"#define {macro} {_literal(value)}")
    return "".join(f"{line}\n" for line in lines)


def _literal(value: bool | int | float | str) -> str:
    if isinstance(value, str):  # Octal escapes end by themselves, and leave nothing that could end a comment.
        text = re.sub(rb"[^A-Za-z0-9_ .,:+-]", lambda byte: b"\\%03o" % ord(byte[0]), value.encode(errors="replace"))
        return f'"{text.decode()}"'
    if value == -(1 << 63) and isinstance(value, int):  # C reads the sign after the number, which would not fit.
        return "INT64_MIN"
    return f"({value})" if str(value).startswith("-") else json.dumps(value)


def _prototype(name: str, kernel: Metadata, leading: Sequence[str]) -> str:
    """The kernel's own names are only in comments, where no macro of the user's can touch them."""
    lines = [f"    {', '.join(leading)}"]
    for parameter in parameters_of(kernel):
        label, written = _label(parameter.name), ", written" if parameter.written else ""
        promise = f", a multiple of {parameter.divisibility}" if parameter.divisibility > 1 else ""
        lines.append(f"    {c_type(parameter.type)} /* {label}: {parameter.type}{promise}{written} */")
    return f"int {name}(\n" + ",\n".join(lines) + ");"
