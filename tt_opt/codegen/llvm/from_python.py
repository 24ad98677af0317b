"""LLVM IR from a small part of Python, for run-time support that would be unreadable as IR and must need no C compiler.

Every value is an i64. One that is annotated with a `Struct`, or made by `item`, is its address. There are `if`,
`while`, `for … in range(n)`, calls within the module, and constants from its globals.
`//` rounds towards zero.
"""

import ast
import ctypes
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Annotated, NamedTuple, TypeVar

from tt_opt.codegen.llvm.function import FunctionBody

Int32 = Annotated[int, ctypes.c_int32]
StructT = TypeVar("StructT", bound="Struct")

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.LShift: "shl",
    ast.RShift: "ashr",
}
_PREDICATES = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge"}


class Struct(ctypes.Structure):
    """Python and the native code share its memory. To assign one to a field is to copy it."""


def laid_out(struct: type[StructT]) -> type[StructT]:
    """Make fields of a class's annotations: `int`, `Int32` or another struct."""
    numbers = {int: ctypes.c_int64, Int32: ctypes.c_int32}
    struct._fields_ = [(name, numbers.get(type) or type) for name, type in struct.__annotations__.items()]
    return struct


def item(struct: type[StructT], array: int, index: int) -> StructT:
    return struct.from_address(array + index * ctypes.sizeof(struct))


def call(function: int, *arguments: int) -> int:
    """The C function at this address."""
    return int(ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(arguments))(function)(*arguments))


class _Value(NamedTuple):
    text: str
    struct: type[Struct] | None = None


def translate(module: ModuleType, prefix: str) -> str:
    """Functions whose names start with an underscore are inlined. The others are exported, with `prefix`."""
    functions = [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)]
    return "\n".join(_Function(vars(module), prefix).define(node) for node in functions)


class _Function:
    def __init__(self, scope: dict[str, object], prefix: str) -> None:
        self.scope, self.prefix, self.code = scope, prefix, FunctionBody()
        self.variables: dict[str, _Value] = {}  # Their stack slots.

    def define(self, node: ast.FunctionDef) -> str:
        names = [parameter.arg for parameter in node.args.args]
        for name in names:
            self._assign(ast.Name(name), _Value(f"%in.{name}", _struct(self.scope[node.name].__annotations__[name])))
        self._run(node.body[1:] if ast.get_docstring(node) else node.body)
        self.code.do("ret i64 0")
        linkage, inlining = ("internal", "alwaysinline") if node.name.startswith("_") else ("protected", "")
        parameters = ", ".join(f"i64 %in.{name}" for name in names)
        return f"define {linkage} i64 @{self.prefix}{node.name}({parameters}) nounwind {inlining} {{\n{self.code}\n}}"

    def _run(self, statements: list[ast.stmt]) -> list[str]:
        for statement in statements:
            self._statement(statement)
        return []

    def _statement(self, node: ast.stmt) -> None:
        code = self.code
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                code.do(f"ret i64 {self._value(value).text if value else 0}")
                code.start(code.label())
            case ast.If(test, body, otherwise):
                code.either(self._truth(test), [], lambda holds: self._run(body if holds else otherwise))
            case ast.While(test, body, []):
                head = code.label()
                code.jump(head)
                code.start(head)
                with code.leaving(self._truth(test)):
                    self._run(body)
                    code.jump(head)
            case ast.For(target, ast.Call(ast.Name("range"), [end]), body, []):
                self._assign(target, _Value("0"))
                step = ast.Assign([target], ast.BinOp(target, ast.Add(), ast.Constant(1)))
                self._statement(ast.While(ast.Compare(target, [ast.Lt()], [end]), [*body, step], []))
            case _:
                raise AssertionError(f"cannot be native: {ast.unparse(node)}")

    def _assign(self, target: ast.expr, value: _Value) -> None:
        if isinstance(target, ast.Name):
            if target.id not in self.variables:
                self.variables[target.id] = _Value(self.code.stack_slot("i64"), value.struct)
            self.code.do(f"store i64 {value.text}, ptr {self.variables[target.id].text}")
            return
        assert isinstance(target, ast.Attribute)
        address, field = self._field(target)
        pointer, size = self._pointer(address), ctypes.sizeof(field)
        if _struct(field):
            source = "ptr", self._pointer(value.text)
            self.code.call("void", "@llvm.memmove.p0.p0.i64", ("ptr", pointer), source, ("i64", str(size)), ("i1", "0"))
        else:
            number = value.text if size == 8 else self.code.value(f"trunc i64 {value.text} to i{8 * size}")
            self.code.do(f"store i{8 * size} {number}, ptr {pointer}, align 1")

    def _pointer(self, address: str) -> str:
        return self.code.value(f"inttoptr i64 {address} to ptr")

    def _field(self, node: ast.Attribute) -> tuple[str, type]:
        owner = self._value(node.value)
        assert owner.struct is not None, ast.unparse(node)
        types = {field[0]: field[1] for field in owner.struct._fields_}
        return self.code.value(f"add i64 {owner.text}, {getattr(owner.struct, node.attr).offset}"), types[node.attr]

    def _truth(self, node: ast.expr) -> str:
        return self.code.value(f"icmp ne i64 {self._value(node).text}, 0")

    def _number(self, condition: str) -> _Value:
        return _Value(self.code.value(f"zext i1 {condition} to i64"))

    def _value(self, node: ast.expr) -> _Value:
        code = self.code
        match node:
            case ast.Constant(int(number)):
                return _Value(str(int(number)))
            case ast.Name(name) if name in self.variables:
                slot = self.variables[name]
                return _Value(code.value(f"load i64, ptr {slot.text}"), slot.struct)
            case ast.Name(name):
                return _Value(f"{self.scope[name]:d}")
            case ast.Attribute():
                address, field = self._field(node)
                if _struct(field):
                    return _Value(address, field)
                bits = 8 * ctypes.sizeof(field)
                loaded = code.value(f"load i{bits}, ptr {self._pointer(address)}, align 1")
                return _Value(loaded if bits == 64 else code.value(f"sext i{bits} {loaded} to i64"))
            case ast.BinOp(left, operator, right):
                x, y = self._value(left).text, self._value(right).text
                return _Value(code.value(f"{_OPERATORS[type(operator)]} i64 {x}, {y}"))
            case ast.Compare(left, [operator], [right]):
                x, y = self._value(left).text, self._value(right).text
                return self._number(code.value(f"icmp {_PREDICATES[type(operator)]} i64 {x}, {y}"))
            case ast.UnaryOp(ast.Not(), operand):
                return self._number(code.value(f"xor i1 {self._truth(operand)}, true"))
            case ast.BoolOp(operator, [first, *rest]):
                value, further = self._value(first).text, ast.BoolOp(operator, rest) if rest[1:] else rest[0]
                goes_on = code.value(f"icmp {'ne' if isinstance(operator, ast.And) else 'eq'} i64 {value}, 0")
                return _Value(code.either(goes_on, ["i64"], lambda on: [self._value(further).text if on else value])[0])
            case ast.Call(ast.Name(name), arguments):
                return self._call(name, arguments)
        raise AssertionError(f"cannot be native: {ast.unparse(node)}")

    def _call(self, name: str, nodes: list[ast.expr]) -> _Value:
        code = self.code
        if name == "item":
            struct = self.scope[ast.unparse(nodes[0])]
            assert isinstance(struct, type)
            offset = ast.BinOp(nodes[2], ast.Mult(), ast.Constant(ctypes.sizeof(struct)))
            return _Value(self._value(ast.BinOp(nodes[1], ast.Add(), offset)).text, struct)
        arguments = [("i64", self._value(node).text) for node in nodes]
        if name == "addressof":
            return _Value(arguments[0][1])
        if name == "call":
            return _Value(code.call("i64", self._pointer(arguments[0][1]), *arguments[1:]))
        callee = f"@llvm.s{name}.i64" if name in ("min", "max") else f"@{self.prefix}{name}"
        return _Value(code.call("i64", callee, *arguments))


def _struct(annotation: Callable[..., object]) -> type[Struct] | None:
    return annotation if isinstance(annotation, type) and issubclass(annotation, Struct) else None
