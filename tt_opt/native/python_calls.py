"""Native functions that Python calls as it does its built-in ones. They take numbers and arrays."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import ParamSpec, get_args

from tt_opt.native.built_ins import built_in
from tt_opt.native.translation import DECLARATIONS, ArrayValue, Translation, parameter_types

_Parameters = ParamSpec("_Parameters")
_BUFFER = "{ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr}"  # Py_buffer: buf, obj, len, itemsize, …
_kept: list[object] = []  # The compilers own the machine code. Two threads may each make one.


def native(function: Callable[_Parameters, int]) -> Callable[_Parameters, int]:
    """The function is compiled when it is first called. It takes its arguments by position."""

    def first_call(*arguments: object) -> int:
        compiled = _compiler().compile(function)
        call.__setstate__((compiled, (), None, None))  # type: ignore[attr-defined]
        return compiled(*arguments)

    call = partial(first_call)  # One whose function can be replaced, and that adds no frame of its own.
    return call


class _Compiler:
    """One for all functions, as setting it up takes longer than compiling most of them."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features().flatten()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(features=features, opt=1)
        self._parse = partial(llvm.parse_assembly, context=llvm.create_context())
        self._passes = llvm.create_new_module_pass_manager()
        self._passes.add_sroa_pass()
        self._passes.add_simplify_cfg_pass()
        self._builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        self._engine = llvm.create_mcjit_compiler(self._parse(""), machine)
        self._numbers = count()
        self._lock = threading.Lock()

    def compile(self, function: Callable[..., int]) -> Callable[..., int]:
        """It becomes a built-in function, as a call through ctypes would take longer than most of the loops."""
        with self._lock:
            symbol = f"loop{next(self._numbers)}"
            module = self._parse(_Wrapper().of(function, symbol))
            self._passes.run(module, self._builder)
            # LLVM then allocates registers well but optimises no further, which would take longer than it saves.
            for attribute in ("noinline", "optnone"):
                module.get_function(symbol).add_function_attribute(attribute)
            self._engine.add_module(module)
            self._engine.finalize_object()
            return built_in(function.__name__, self._engine.get_function_address(symbol))


@cache
def _compiler() -> _Compiler:
    _kept.append(compiler := _Compiler())
    return compiler


def _python(name: str) -> str:
    """The address of something in Python's C API."""
    return f"inttoptr (i64 {ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value} to ptr)"


class _Wrapper(Translation):
    """Takes a function's arguments from Python's objects, and makes one of its result."""

    def of(self, function: Callable[..., int], symbol: str) -> str:
        """Wrong arguments, or an index out of bounds, raise an exception."""
        kinds = parameter_types(function)
        buffers = {index: self.slot(_BUFFER) for index, kind in enumerate(kinds) if kind is not int}
        for buffer in buffers.values():
            self.lines.append(f"store ptr null, ptr {self._member(buffer, 1)}")
        self.require(f"icmp eq i64 %count, {len(kinds)}")
        arguments: list[str | ArrayValue] = []
        for index, kind in enumerate(kinds):
            given = self.emit(f"load ptr, ptr {self.emit(f'getelementptr ptr, ptr %arguments, i64 {index}')}")
            if kind is int:
                arguments.append(self.emit(f"call i64 {_python('PyLong_AsLongLong')}(ptr {given})"))
            else:
                arguments.append(self._borrow(given, buffers[index], get_args(kind)[1:]))
        error = self.emit(f"call ptr {_python('PyErr_Occurred')}()")
        self.require(f"icmp eq ptr {error}, null")
        result = self.inline(function, arguments)
        number = self.emit(f"call ptr {_python('PyLong_FromLongLong')}(i64 {result})")
        self.lines += [
            "br label %done\ndone:\nbr label %exit\nfailed:",
            f"call void {_python('PyErr_SetNone')}(ptr inttoptr (i64 {id(IndexError)} to ptr))",
            f"br label %exit\nexit:\n%result = phi ptr [{number}, %done], [null, %failed]",
            *(f"call void {_python('PyBuffer_Release')}(ptr {buffer})" for buffer in buffers.values()),
        ]
        return DECLARATIONS + self.define(f"ptr @{symbol}(ptr %self, ptr %arguments, i64 %count)", "ptr %result")

    def _borrow(self, given: str, buffer: str, sizes: tuple[int, ...]) -> ArrayValue:
        status = self.emit(f"call i32 {_python('PyObject_GetBuffer')}(ptr {given}, ptr {buffer}, i32 0)")
        self.require(f"icmp eq i32 {status}, 0")
        data, size, item = (
            self.emit(f"load {type}, ptr {self._member(buffer, index)}")
            for type, index in (("ptr", 0), ("i64", 2), ("i64", 3))
        )
        fits = next(self.names)
        cases = " ".join(f"i64 {allowed}, label {fits}" for allowed in sizes)
        self.lines.append(f"switch i64 {item}, label %failed [{cases}]\n{fits[1:]}:")
        item = item if sizes[1:] else str(sizes[0])
        return ArrayValue(data, self.emit(f"udiv i64 {size}, {item}"), item, sizes)

    def _member(self, buffer: str, index: int) -> str:
        return self.emit(f"getelementptr {_BUFFER}, ptr {buffer}, i32 0, i32 {index}")
