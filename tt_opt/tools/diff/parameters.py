"""The parameters that two kernels have in common, as a function to make up inputs for."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tt_opt.codegen.artifacts import FLOAT_NAMES, Parameter, kernel_parameters, parameters_of
from tt_opt.compiler import run_passes
from tt_opt.compiler.stages import Level, level_of
from tt_opt.dialects import tt
from tt_opt.ir.diagnostics import CompileError, dropped_diagnostics
from tt_opt.ir.graphs import reachable
from tt_opt.passes.registry import PipelineError
from tt_opt.runtime.arguments import DTYPES
from tt_opt.syntax import parse
from tt_opt.tools.diff.sides import Side
from tt_opt.tools.diff.strides import ROW_ALIGNMENT

_IR_NAMES = {name: str(type) for type, name in FLOAT_NAMES.items()}


def common_parameters(sides: Sequence[Side], given: Sequence[Any]) -> list[Parameter]:
    """With the first names that are known, and all that either kernel is promised."""
    known = [parameters for side in sides if (parameters := _parameters(side)) is not None]
    if not known:
        if not given or any(value is None for value in given):
            raise PipelineError(
                "PTX does not say what its pointers point at: put its .ttir beside it, or give each --arg"
            )
        return [Parameter(f"arg{index}", _type_of(value)) for index, value in enumerate(given)]
    first, last = known[0], known[-1]
    if [_signless(p.type) for p in first] != [_signless(p.type) for p in last]:
        one, other = (", ".join(parameter.type for parameter in each) for each in known)
        raise CompileError(f"the kernels take different parameters: A takes ({one}), and B ({other})")
    if given and len(given) != len(first):
        raise PipelineError(f"the kernels take {len(first)} --arg values, not {len(given)}; _ is made up")
    return [Parameter(a.name, a.type, max(a.divisibility, b.divisibility)) for a, b in zip(first, last)]


def _parameters(side: Side) -> Sequence[Parameter] | None:
    if side.function:
        return kernel_parameters(side.function)
    return parameters_of(side.code.metadata) if side.code and "parameters" in side.code.metadata else None


def _signless(type: str) -> str:
    return re.sub(r"\bu(?=\d)", "i", type)


def _type_of(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return "fp32" if isinstance(value, float) else "i64"
    if value.dtype not in DTYPES.values():
        raise PipelineError(f"no kernel takes an array of {value.dtype}")
    return "*" + next(name for name, dtype in DTYPES.items() if dtype == value.dtype)


def whole_functions(sides: Sequence[Side]) -> list[tt.Func]:
    """A copy of each side's IR, in one piece. The earliest stage comes first."""
    functions = []
    having = [(side.module.clone(), side.function.sym_name) for side in sides if side.module and side.function]
    for module, name in sorted(having, key=lambda each: level_of(each[0])):
        if level_of(module) is Level.TTIR:
            with dropped_diagnostics():
                run_passes(module, ["inline", "canonicalize"])
        functions.append(module.kernel(name))
    return functions


def model_function(functions: Sequence[tt.Func], parameters: Sequence[Parameter]) -> tt.Func:
    """The first of them, which gets the common promises. Without IR, a function that does nothing."""
    if functions:
        function = functions[0]
    else:
        listed = ", ".join(f"%arg{index}: {_ir_type(parameter.type)}" for index, parameter in enumerate(parameters))
        function = parse(f"tt.func public @kernel({listed}) {{ %0 = tt.get_program_id x : i32\n tt.return }}").kernel()
    attrs = [dict(function.param_attrs(param.index)) for param in function.params]
    strides = [stride for op in function.find(tt.MakeTensorDescriptor) for stride in op.strides]
    for_tma = set(reachable(strides, lambda value: value.op.operands if value.op else ()))
    for param, each, parameter in zip(function.params, attrs, parameters):
        each["tt.divisibility"] = max(
            parameter.divisibility, ROW_ALIGNMENT if param in for_tma and param.type.is_int else 1
        )
    function.arg_attrs = tuple(attrs)
    return function


def _ir_type(type: str) -> str:
    if type.startswith("*"):
        return f"!tt.ptr<{_ir_type(type[1:])}>"
    if match := re.fullmatch(r"tensordesc<(\w+)\[(.*)\]>", type):
        return f"!tt.tensordesc<tensor<{match[2].replace(',', 'x')}x{_ir_type(match[1])}>>"
    return _IR_NAMES.get(type) or _signless(type)
