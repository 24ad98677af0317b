"""From a function's source to LLVM IR. Each variable gets a stack slot, which LLVM then turns into registers."""

import ast
import ctypes
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

from tt_opt.native.values import Struct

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
DECLARATIONS = """
declare float @llvm.fma.f32(float, float, float)
declare double @llvm.fma.f64(double, double, double)
declare i64 @llvm.smax.i64(i64, i64)
declare i64 @llvm.smin.i64(i64, i64)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
"""


def c_functions(functions: Iterable[Callable[..., int]], prefix: str) -> str:
    """A module that exports each with `prefix` before its name. They take numbers, and structs by their addresses."""
    definitions = []
    for function in functions:
        arguments = [_typed(f"%in{index}", kind) for index, kind in enumerate(parameter_types(function))]
        parameters, code = ", ".join(f"i64 {argument}" for argument in arguments), Translation()
        result = code.inline(function, arguments)
        definitions.append(code.define(f"protected i64 @{prefix}{function.__name__}({parameters})", f"i64 {result}"))
    return "\n".join([DECLARATIONS, *definitions])


def parameter_types(function: Callable[..., int]) -> list[type]:
    return [kind for name, kind in inspect.get_annotations(function, eval_str=True).items() if name != "return"]


@cache
def _definition(function: Callable[..., int]) -> ast.FunctionDef:
    """It is at the top level, and so ends at the first two blank lines. `inspect.getsource` is slow to find that."""
    lines, first = inspect.findsource(function)
    node = ast.parse("".join(lines[first:]).partition("\n\n\n")[0]).body[0]
    assert isinstance(node, ast.FunctionDef)
    return node


class ArrayValue(NamedTuple):
    data: str
    length: str
    item_bytes: str
    sizes: tuple[int, ...]  # What `item_bytes` can be.


class _StructValue(str):
    """The name of a number that is the address of a struct, or of a stack slot that holds one."""

    struct: type[Struct]


def _typed(name: str, kind: type | None) -> str:
    if kind is None or not issubclass(kind, Struct):
        return name
    value = _StructValue(name)
    value.struct = kind
    return value


def _struct_of(value: str) -> type[Struct] | None:
    return value.struct if isinstance(value, _StructValue) else None


class _Frame(NamedTuple):
    globals: dict[str, object]
    arrays: dict[str, ArrayValue]
    slots: dict[str, str]
    result: str
    end: str


class Translation:
    """The body of one LLVM function. An index out of bounds leads to its block `%failed`."""

    def __init__(self) -> None:
        self.slots: list[str] = []
        self.lines: list[str] = []
        self.names = (f"%v{number}" for number in count())
        self.frames: list[_Frame] = []

    def define(self, heading: str, result: str) -> str:
        return "\n".join([f"define {heading} nounwind {{", *self.slots, *self.lines, f"ret {result}", "}"])

    def emit(self, instruction: str) -> str:
        name = next(self.names)
        self.lines.append(f"{name} = {instruction}")
        return name

    def slot(self, type: str = "i64") -> str:
        name = next(self.names)
        self.slots.append(f"{name} = alloca {type}")
        return name

    def _jump(self, target: str, then: str) -> None:
        """Ends a block, and starts the block `then`."""
        self.lines.append(f"br label {target}\n{then[1:]}:")

    def require(self, comparison: str, otherwise: str = "%failed") -> None:
        holds, onward = self.emit(comparison), next(self.names)
        self.lines.append(f"br i1 {holds}, label {onward}, label {otherwise}\n{onward[1:]}:")

    def inline(self, function: Callable[..., int], arguments: Sequence[str | ArrayValue]) -> str:
        node, frame = _definition(function), _Frame(function.__globals__, {}, {}, self.slot(), next(self.names))
        self.frames.append(frame)
        for parameter, argument in zip(node.args.args, arguments, strict=True):
            if isinstance(argument, ArrayValue):
                frame.arrays[parameter.arg] = argument
            else:
                self._assign(ast.Name(parameter.arg), argument)
        self.lines.append(f"store i64 0, ptr {frame.result}")
        self._run(node.body[1:] if ast.get_docstring(node) else node.body)
        self._jump(frame.end, frame.end)
        self.frames.pop()
        return self.emit(f"load i64, ptr {frame.result}")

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
                self._test(test, first)
                self._run(body)
                self._jump(second, first)
                self._run(otherwise)
                self._jump(second, second)
            case ast.While(test, body, []):
                self._jump(first, first)
                self._test(test, second)
                self._run(body)
                self._jump(first, second)
            case ast.For(target, ast.Call(ast.Name("range"), [*start, end]), body, []) if len(start) < 2:
                self._assign(target, self._value(start[0]) if start else "0")
                step = ast.Assign([target], ast.BinOp(target, ast.Add(), ast.Constant(1)))
                self._statement(ast.While(ast.Compare(target, [ast.Lt()], [end]), [*body, step], []))
            case _:
                raise NotImplementedError(ast.unparse(node))

    def _test(self, node: ast.expr, otherwise: str) -> None:
        """Goes on if it is true. Little is optimised later, so a condition is not first made into a number."""
        match node:
            case ast.Compare(left, [operator], [right]):
                predicate = _PREDICATES[type(operator)]
                self.require(f"icmp {predicate} i64 {self._value(left)}, {self._value(right)}", otherwise)
            case ast.UnaryOp(ast.Not(), operand):
                self._test(operand, onward := next(self.names))
                self._jump(otherwise, onward)
            case ast.BoolOp(ast.And(), operands):
                for operand in operands:
                    self._test(operand, otherwise)
            case ast.BoolOp(ast.Or(), operands):
                onward = next(self.names)
                for operand in operands:
                    self._test(ast.UnaryOp(ast.Not(), operand), onward)
                self._jump(otherwise, onward)
            case _:
                self.require(f"icmp ne i64 {self._value(node)}, 0", otherwise)

    def _assign(self, target: ast.expr, value: str) -> None:
        if isinstance(target, ast.Name):
            slots = self.frames[-1].slots
            slots[target.id] = slots.get(target.id) or _typed(self.slot(), _struct_of(value))
            self.lines.append(f"store i64 {value}, ptr {slots[target.id]}")
            return

        def store(type: str, place: str) -> None:
            self.lines.append(f"store {type} {self._resize('trunc', value, 'i64', type)}, ptr {place}, align 1")

        if not isinstance(target, ast.Attribute):
            self._element(target, store)
            return
        address, kind = self._field(target)
        if issubclass(kind, Struct):
            operands = f"ptr {self._pointer(address)}, ptr {self._pointer(value)}, i64 {ctypes.sizeof(kind)}"
            self.lines.append(f"call void @llvm.memmove.p0.p0.i64({operands}, i1 0)")
        else:
            store(f"i{8 * ctypes.sizeof(kind)}", self._pointer(address))

    def _pointer(self, address: str) -> str:
        return self.emit(f"inttoptr i64 {address} to ptr")

    def _field(self, node: ast.Attribute) -> tuple[str, "type[ctypes._CData]"]:
        """Its address and its type."""
        owner = self._value(node.value)
        assert isinstance(owner, _StructValue), ast.unparse(node)
        kinds = {field[0]: field[1] for field in owner.struct._fields_}
        return self.emit(f"add i64 {owner}, {getattr(owner.struct, node.attr).offset}"), kinds[node.attr]

    def _resize(self, how: str, value: str, source: str, target: str) -> str:
        return value if source == target else self.emit(f"{how} {source} {value} to {target}")

    def _element(self, node: ast.expr, access: Callable[[str, str], None]) -> None:
        """Calls `access` with the type and the place, for each size that the element can have."""
        assert isinstance(node, ast.Subscript), ast.unparse(node)
        array, index, end = self.frames[-1].arrays[ast.unparse(node.value)], self._value(node.slice), next(self.names)
        self.require(f"icmp ult i64 {index}, {array.length}")
        for size in array.sizes:
            other = end if size == array.sizes[-1] else next(self.names)
            if other != end:
                self.require(f"icmp eq i64 {array.item_bytes}, {size}", other)
            access(f"i{8 * size}", self.emit(f"getelementptr i{8 * size}, ptr {array.data}, i64 {index}"))
            self._jump(end, other)

    def _value(self, node: ast.expr) -> str:
        frame = self.frames[-1]
        match node:
            case ast.Constant(int(number)):
                return f"{number:d}"
            case ast.Name(name) if name in frame.slots:
                return _typed(self.emit(f"load i64, ptr {frame.slots[name]}"), _struct_of(frame.slots[name]))
            case ast.Name(name):
                return f"{frame.globals[name]:d}"
            case ast.Attribute():
                address, kind = self._field(node)
                if issubclass(kind, Struct):
                    return _typed(address, kind)
                integer = f"i{8 * ctypes.sizeof(kind)}"
                loaded = self.emit(f"load {integer}, ptr {self._pointer(address)}, align 1")
                return self._resize("sext", loaded, integer, "i64")
            case ast.Subscript():
                slot = self.slot()

                def load(type: str, place: str) -> None:
                    loaded = self.emit(f"load {type}, ptr {place}, align 1")
                    self.lines.append(f"store i64 {self._resize('zext', loaded, type, 'i64')}, ptr {slot}")

                self._element(node, load)
                return self.emit(f"load i64, ptr {slot}")
            case ast.BinOp(left, operator, right):
                return self.emit(f"{_OPERATORS[type(operator)]} i64 {self._value(left)}, {self._value(right)}")
            case ast.Compare(left, [operator], [right]):
                holds = self.emit(f"icmp {_PREDICATES[type(operator)]} i64 {self._value(left)}, {self._value(right)}")
                return self.emit(f"zext i1 {holds} to i64")
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.BoolOp(operator, operands):
                slot, end = self.slot(), next(self.names)
                for operand in operands:
                    value = self._value(operand)
                    self.lines.append(f"store i64 {value}, ptr {slot}")
                    self.require(f"icmp {'ne' if isinstance(operator, ast.And) else 'eq'} i64 {value}, 0", end)
                self._jump(end, end)
                return self.emit(f"load i64, ptr {slot}")
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                return frame.arrays[name].length
            case ast.Call(ast.Name("item"), [ast.Name(name), array, index]):
                struct = frame.globals[name]
                assert isinstance(struct, type)
                offset = ast.BinOp(index, ast.Mult(), ast.Constant(ctypes.sizeof(struct)))
                return _typed(self._value(ast.BinOp(array, ast.Add(), offset)), struct)
            case ast.Call(ast.Name("addressof"), [operand]):
                return str(self._value(operand))
            case ast.Call(ast.Name("call"), [function, *operands]):
                numbers = ", ".join([f"i64 {self._value(operand)}" for operand in operands])
                return self.emit(f"call i64 {self._pointer(self._value(function))}({numbers})")
            case ast.Call(ast.Name(name), operands):
                return self._call(name, [frame.arrays.get(getattr(x, "id", "")) or self._value(x) for x in operands])
        raise NotImplementedError(ast.unparse(node))

    def _call(self, name: str, arguments: list[str | ArrayValue]) -> str:
        if name in ("min", "max"):
            return self.emit(f"call i64 @llvm.s{name}.i64(i64 {arguments[0]}, i64 {arguments[1]})")
        if name in _FLOATS:
            type, suffix, bits = _FLOATS[name]
            patterns = [self._resize("trunc", str(argument), "i64", f"i{bits}") for argument in arguments]
            numbers = ", ".join(f"{type} {self.emit(f'bitcast i{bits} {x} to {type}')}" for x in patterns)
            result = self.emit(f"call {type} @llvm.fma.{suffix}({numbers})")
            return self._resize("zext", self.emit(f"bitcast {type} {result} to i{bits}"), f"i{bits}", "i64")
        callee = self.frames[-1].globals[name]
        assert callable(callee)
        return self.inline(callee, arguments)
