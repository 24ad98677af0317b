"""Compiling the simulator's inner loops, which are written in a small part of Python, with LLVM.

Every number is a signed 64-bit integer. An array is any contiguous buffer, indexed flat and with its bounds checked.
There are `if`, `while`, `for … in range(…)`, `len`, `max`, the module's constants, and calls of other such functions,
which are inlined. `//` rounds towards zero. It is separate from the compiler's emitters, as the simulator judges those.
"""

import ast
import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import count
from typing import Annotated, NamedTuple, ParamSpec

from tt_opt.ptxsim.types import Array

# By the size of an element. Narrow ones are read as unsigned.
Bytes = Annotated[Array, 1]
Words = Annotated[Array, 4]
Longs = Annotated[Array, 8]
Units = Annotated[Array, 1, 2, 4, 8]

_Parameters = ParamSpec("_Parameters")
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_PREDICATES = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}
_FLOATS = {"fma_f32": ("float", "f32", 32), "fma_f64": ("double", "f64", 64)}
_DECLARATIONS = """
declare float @llvm.fma.f32(float, float, float)
declare double @llvm.fma.f64(double, double, double)
declare i64 @llvm.smax.i64(i64, i64)
"""
_METH_FASTCALL = 0x80
_BUFFER = "{ptr, ptr, i64, i64, i32, i32, ptr, ptr, ptr, ptr, ptr}"  # Py_buffer: buf, obj, len, itemsize, …
_kept: list[object] = []  # The compilers own the machine code. Two threads may each make one.


def fma_f32(a: int, b: int, c: int) -> int:
    """On bit patterns, rounded to nearest."""
    raise TypeError("only native code can call this")


def fma_f64(a: int, b: int, c: int) -> int:
    raise TypeError("only native code can call this")


def native(function: Callable[_Parameters, int]) -> Callable[_Parameters, int]:
    """The function is compiled when it is first called. It takes its arguments by position."""

    def first_call(*arguments: object) -> int:
        compiled = _compiler().compile(function)
        call.__setstate__((compiled, (), None, None))  # type: ignore[attr-defined]
        return compiled(*arguments)

    call = partial(first_call)  # One whose function can be replaced, and that adds no frame of its own.
    return call


class _Method(ctypes.Structure):
    """PyMethodDef"""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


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
        self._methods: list[_Method] = []  # Python's functions point at them.
        self._lock = threading.Lock()

    def compile(self, function: Callable[..., int]) -> Callable[..., int]:
        """It becomes a built-in function, as a call through ctypes would take longer than most of the loops."""
        with self._lock:
            symbol = f"loop{len(self._methods)}"
            module = self._parse(_Translation().of(function, symbol))
            self._passes.run(module, self._builder)
            # LLVM then allocates registers well but optimises no further, which would take longer than it saves.
            for attribute in ("noinline", "optnone"):
                module.get_function(symbol).add_function_attribute(attribute)
            self._engine.add_module(module)
            self._engine.finalize_object()
            method = _Method(function.__name__.encode(), self._engine.get_function_address(symbol), _METH_FASTCALL)
            self._methods.append(method)
        new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
        return new(ctypes.addressof(method), None, None)


@cache
def _compiler() -> _Compiler:
    _kept.append(compiler := _Compiler())
    return compiler


def _python(name: str) -> str:
    """The address of something in Python's C API."""
    return f"inttoptr (i64 {ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value} to ptr)"


@cache
def _definition(function: Callable[..., int]) -> ast.FunctionDef:
    """It is at the top level, and so ends at the first two blank lines. `inspect.getsource` is slow to find that."""
    lines, first = inspect.findsource(function)
    node = ast.parse("".join(lines[first:]).partition("\n\n\n")[0]).body[0]
    assert isinstance(node, ast.FunctionDef)
    return node


class _Array(NamedTuple):
    data: str
    length: str
    item_bytes: str
    sizes: tuple[int, ...]  # What `item_bytes` can be.


class _Frame(NamedTuple):
    globals: dict[str, object]
    arrays: dict[str, _Array]
    slots: dict[str, str]
    result: str
    end: str


class _Translation:
    def __init__(self) -> None:
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.names = (f"%v{number}" for number in count())
        self.frames: list[_Frame] = []

    def of(self, function: Callable[..., int], symbol: str) -> str:
        """Wrong arguments, or an index out of bounds, raise an exception."""
        kinds = [kind for name, kind in inspect.get_annotations(function, eval_str=True).items() if name != "return"]
        buffers = {index: self._slot(_BUFFER) for index, kind in enumerate(kinds) if kind is not int}
        for buffer in buffers.values():
            self.lines.append(f"store ptr null, ptr {self._member(buffer, 1)}")
        self._require(f"icmp eq i64 %count, {len(kinds)}")
        arguments: list[str | _Array] = []
        for index, kind in enumerate(kinds):
            given = self._emit(f"load ptr, ptr {self._emit(f'getelementptr ptr, ptr %arguments, i64 {index}')}")
            if kind is int:
                arguments.append(self._emit(f"call i64 {_python('PyLong_AsLongLong')}(ptr {given})"))
            else:
                arguments.append(self._borrow(given, buffers[index], kind.__metadata__))
        error = self._emit(f"call ptr {_python('PyErr_Occurred')}()")
        self._require(f"icmp eq ptr {error}, null")
        result = self._inline(function, arguments)
        number = self._emit(f"call ptr {_python('PyLong_FromLongLong')}(i64 {result})")
        self.lines += [
            "br label %done\ndone:\nbr label %exit\nfailed:",
            f"call void {_python('PyErr_SetNone')}(ptr inttoptr (i64 {id(IndexError)} to ptr))",
            f"br label %exit\nexit:\n%result = phi ptr [{number}, %done], [null, %failed]",
            *(f"call void {_python('PyBuffer_Release')}(ptr {buffer})" for buffer in buffers.values()),
        ]
        body = "\n".join([*self.slots, *self.lines, "ret ptr %result"])
        return f"{_DECLARATIONS}define ptr @{symbol}(ptr %self, ptr %arguments, i64 %count) nounwind {{\n{body}\n}}"

    def _borrow(self, given: str, buffer: str, sizes: tuple[int, ...]) -> _Array:
        status = self._emit(f"call i32 {_python('PyObject_GetBuffer')}(ptr {given}, ptr {buffer}, i32 0)")
        self._require(f"icmp eq i32 {status}, 0")
        data, size, item = (
            self._emit(f"load {type}, ptr {self._member(buffer, index)}")
            for type, index in (("ptr", 0), ("i64", 2), ("i64", 3))
        )
        fits = next(self.names)
        cases = " ".join(f"i64 {allowed}, label {fits}" for allowed in sizes)
        self.lines.append(f"switch i64 {item}, label %failed [{cases}]\n{fits[1:]}:")
        item = item if sizes[1:] else str(sizes[0])
        return _Array(data, self._emit(f"udiv i64 {size}, {item}"), item, sizes)

    def _member(self, buffer: str, index: int) -> str:
        return self._emit(f"getelementptr {_BUFFER}, ptr {buffer}, i32 0, i32 {index}")

    def _emit(self, instruction: str) -> str:
        name = next(self.names)
        self.lines.append(f"{name} = {instruction}")
        return name

    def _slot(self, type: str = "i64") -> str:
        name = next(self.names)
        self.slots.append(f"{name} = alloca {type}")
        return name

    def _jump(self, target: str, then: str) -> None:
        """Ends a block, and starts the block `then`."""
        self.lines.append(f"br label {target}\n{then[1:]}:")

    def _require(self, comparison: str, otherwise: str = "%failed") -> None:
        holds, onward = self._emit(comparison), next(self.names)
        self.lines.append(f"br i1 {holds}, label {onward}, label {otherwise}\n{onward[1:]}:")

    def _inline(self, function: Callable[..., int], arguments: list[str | _Array]) -> str:
        node, frame = _definition(function), _Frame(function.__globals__, {}, {}, self._slot(), next(self.names))
        self.frames.append(frame)
        for parameter, argument in zip(node.args.args, arguments, strict=True):
            if isinstance(argument, _Array):
                frame.arrays[parameter.arg] = argument
            else:
                self._assign(ast.Name(parameter.arg), argument)
        self.lines.append(f"store i64 0, ptr {frame.result}")
        self._run(node.body[1:] if ast.get_docstring(node) else node.body)
        self._jump(frame.end, frame.end)
        self.frames.pop()
        return self._emit(f"load i64, ptr {frame.result}")

    def _run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        first, second = next(self.names), next(self.names)
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, number in zip(targets, [self._value(value) for value in values], strict=True):
                    self._assign(target, number)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                self.lines.append(f"store i64 {self._value(value) if value else 0}, ptr {self.frames[-1].result}")
                self._jump(self.frames[-1].end, first)
            case ast.If(test, body, otherwise):
                self._require(f"icmp ne i64 {self._value(test)}, 0", first)
                self._run(body)
                self._jump(second, first)
                self._run(otherwise)
                self._jump(second, second)
            case ast.While(test, body, []):
                self._jump(first, first)
                self._require(f"icmp ne i64 {self._value(test)}, 0", second)
                self._run(body)
                self._jump(first, second)
            case ast.For(target, ast.Call(ast.Name("range"), [*start, end]), body, []) if len(start) < 2:
                self._assign(target, self._value(start[0]) if start else "0")
                step = ast.Assign([target], ast.BinOp(target, ast.Add(), ast.Constant(1)))
                self._statement(ast.While(ast.Compare(target, [ast.Lt()], [end]), [*body, step], []))
            case _:
                raise NotImplementedError(ast.unparse(node))

    def _assign(self, target: ast.expr, value: str) -> None:
        if isinstance(target, ast.Name):
            slots = self.frames[-1].slots
            slots[target.id] = slots.get(target.id) or self._slot()
            self.lines.append(f"store i64 {value}, ptr {slots[target.id]}")
            return

        def store(type: str, place: str) -> None:
            self.lines.append(f"store {type} {self._resize('trunc', value, 'i64', type)}, ptr {place}, align 1")

        self._element(target, store)

    def _resize(self, how: str, value: str, source: str, target: str) -> str:
        return value if source == target else self._emit(f"{how} {source} {value} to {target}")

    def _element(self, node: ast.expr, access: Callable[[str, str], None]) -> None:
        """Calls `access` with the type and the place, for each size that the element can have."""
        assert isinstance(node, ast.Subscript), ast.unparse(node)
        array, index, end = self.frames[-1].arrays[ast.unparse(node.value)], self._value(node.slice), next(self.names)
        self._require(f"icmp ult i64 {index}, {array.length}")
        for size in array.sizes:
            other = end if size == array.sizes[-1] else next(self.names)
            if other != end:
                self._require(f"icmp eq i64 {array.item_bytes}, {size}", other)
            access(f"i{8 * size}", self._emit(f"getelementptr i{8 * size}, ptr {array.data}, i64 {index}"))
            self._jump(end, other)

    def _value(self, node: ast.expr) -> str:
        frame = self.frames[-1]
        match node:
            case ast.Constant(int(number)):
                return f"{number:d}"
            case ast.Name(name) if name in frame.slots:
                return self._emit(f"load i64, ptr {frame.slots[name]}")
            case ast.Name(name):
                return f"{frame.globals[name]:d}"
            case ast.Subscript():
                slot = self._slot()

                def load(type: str, place: str) -> None:
                    loaded = self._emit(f"load {type}, ptr {place}, align 1")
                    self.lines.append(f"store i64 {self._resize('zext', loaded, type, 'i64')}, ptr {slot}")

                self._element(node, load)
                return self._emit(f"load i64, ptr {slot}")
            case ast.BinOp(left, operator, right):
                return self._emit(f"{_OPERATORS[type(operator)]} i64 {self._value(left)}, {self._value(right)}")
            case ast.Compare(left, [operator], [right]):
                holds = self._emit(f"icmp {_PREDICATES[type(operator)]} i64 {self._value(left)}, {self._value(right)}")
                return self._emit(f"zext i1 {holds} to i64")
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.BoolOp(operator, operands):
                slot, end = self._slot(), next(self.names)
                for operand in operands:
                    value = self._value(operand)
                    self.lines.append(f"store i64 {value}, ptr {slot}")
                    self._require(f"icmp {'ne' if isinstance(operator, ast.And) else 'eq'} i64 {value}, 0", end)
                self._jump(end, end)
                return self._emit(f"load i64, ptr {slot}")
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                return frame.arrays[name].length
            case ast.Call(ast.Name(name), operands):
                return self._call(name, [frame.arrays.get(getattr(x, "id", "")) or self._value(x) for x in operands])
        raise NotImplementedError(ast.unparse(node))

    def _call(self, name: str, arguments: list[str | _Array]) -> str:
        if name == "max":
            return self._emit(f"call i64 @llvm.smax.i64(i64 {arguments[0]}, i64 {arguments[1]})")
        if name in _FLOATS:
            type, suffix, bits = _FLOATS[name]
            patterns = [self._resize("trunc", str(argument), "i64", f"i{bits}") for argument in arguments]
            numbers = ", ".join(f"{type} {self._emit(f'bitcast i{bits} {x} to {type}')}" for x in patterns)
            result = self._emit(f"call {type} @llvm.fma.{suffix}({numbers})")
            return self._resize("zext", self._emit(f"bitcast {type} {result} to i{bits}"), f"i{bits}", "i64")
        callee = self.frames[-1].globals[name]
        assert callable(callee)
        return self._inline(callee, arguments)
