"""Functions out of NVIDIA's libdevice, as text. That is far quicker than linking the whole library into each kernel."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from tt_opt.codegen.llvm import machine
from tt_opt.ir.diagnostics import CompileError

_SYMBOL = re.compile(r'@("[^"]+"|[\w.$]+)')
_ATTACHMENTS = re.compile(r" #\d+|, ![\w.]+ !\d+|^; .*\n", re.MULTILINE)
_QUERY = re.compile(r'(?:tail )?call i32 @__nvvm_reflect\([^@\n]*@("[^"]+"|[\w.$]+).*')


class Libdevice(NamedTuple):
    """A file, and the answers to its questions about the target."""

    path: str
    capability: int
    flushes_denormals: bool


@cache
def _library(path: str) -> llvm.ModuleRef:
    with open(path, "rb") as file:
        return machine.read(file.read())


@cache
def _definition(symbol: str, library: Libdevice) -> str:
    answers = {"__CUDA_FTZ": int(library.flushes_denormals), "__CUDA_ARCH": 10 * library.capability}
    try:
        function = _library(library.path).get_function(symbol)
    except NameError:
        return _ATTACHMENTS.sub("", _variable(symbol, library.path))

    def answer(query: re.Match[str]) -> str:
        question = _variable(query[1].strip('"'), library.path)
        return f"add i32 0, {next((value for name, value in answers.items() if name in question), 0)}"

    text = str(function)
    inlining = "noinline" if "noinline" in text.partition("define")[0] else "alwaysinline"
    text = _QUERY.sub(answer, _ATTACHMENTS.sub("", text))
    text = text.replace(" = fmul float ", " = fmul contract float ")  # A last product may join the caller's sum.
    return re.sub(r"define (?:internal |linkonce_odr )?(.*) \{", rf"define internal \1 {inlining} {{", text, count=1)


@cache
def _variable(symbol: str, path: str) -> str:
    for variable in _library(path).global_variables:
        if variable.name == symbol:
            return str(variable)
    raise CompileError(f"{path} has no '{symbol}'; a newer CUDA toolkit may")


def definitions(symbols: Iterable[str], library: Libdevice) -> str:
    """These functions, and all that they use."""
    found = dict.fromkeys(symbols, "")
    pending = list(found)
    while pending:
        symbol = pending.pop()
        found[symbol] = _definition(symbol, library)
        used = [name.strip('"') for name in _SYMBOL.findall(found[symbol]) if not name.startswith("llvm.")]
        pending += [name for name in dict.fromkeys(used) if name not in found and name not in pending]
    text = "\n".join(found.values())
    return "\n".join([*(record for name, record in _records(library.path) if f"%{name} " in text), text])


@cache
def _records(path: str) -> list[tuple[str, str]]:
    return [(record.name, str(record)) for record in _library(path).struct_types if record.name]
