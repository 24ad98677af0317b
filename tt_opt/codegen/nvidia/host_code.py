"""The pieces of a GPU library's host functions: calls to the driver, early returns, and launch expressions."""

from collections.abc import Mapping, Sequence

from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import quoted
from tt_opt.codegen.nvidia.launch_plan import Expression

INVALID_VALUE, INSUFFICIENT_DRIVER, NO_DEVICE, INVALID_DEVICE, NO_BINARY_FOR_GPU = 1, 35, 100, 101, 209
MEANINGS = {
    INVALID_VALUE: "an argument is not the promised multiple, a descriptor is invalid, or the grid is too large",
    INSUFFICIENT_DRIVER: "the driver is too old for the library",
    NO_DEVICE: "there is no driver, or no GPU",
    NO_BINARY_FOR_GPU: "the library has no code for this GPU",
}

_BINARY = ("add", "sub", "mul", "and", "or", "xor")  # LLVM has the same names.
_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "slt", "le": "sle", "gt": "sgt", "ge": "sge"}


class HostModule:
    """Definitions as text. Only the driver's functions that they call are looked up."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.driver_functions = {"cuInit": None}

    def variable(self, type: str, value: str = "zeroinitializer", kind: str = "global") -> str:
        name = f"@tt.data.{len(self.definitions)}"
        self.definitions.append(f"{name} = internal {kind} {type} {value}, align 64")
        return name

    def string(self, text: str) -> str:
        return self.variable(f"[{len(text.encode()) + 1} x i8]", "c" + quoted(text + "\0"), "constant")

    def data(self, contents: bytes) -> str:
        return self.variable(f"[{len(contents)} x i8]", 'c"\\' + contents.hex("\\") + '"', "constant")

    def define(self, name: str, parameters: Sequence[Typed], body: FunctionBody, is_exported: bool = False) -> str:
        listed = ", ".join(f"{type} {value}" for type, value in parameters)
        self.definitions.append(
            f"define {'' if is_exported else 'internal '}i32 {name}({listed}) nounwind {{\n{body}\n}}"
        )
        return name

    def text(self) -> str:
        body, found = FunctionBody(), "true"
        for name in self.driver_functions:
            self.definitions.append(f"@tt.driver.{name} = internal global ptr null")
            address = body.call("ptr", "@dlsym", ("ptr", "%handle"), ("ptr", self.string(name)))
            body.do(f"store ptr {address}, ptr @tt.driver.{name}")
            found = body.value(f"and i1 {found}, {body.value(f'icmp ne ptr {address}, null')}")
        finder = f"define internal i1 @tt.find_driver_functions(ptr %handle) nounwind {{\n{body}\n  ret i1 {found}\n}}"
        return "\n".join([*self.definitions, finder])


class HostFunction(FunctionBody):
    """The body of a function that returns a CUresult."""

    def __init__(self, module: HostModule) -> None:
        super().__init__()
        self.module = module

    def array(self, element: str, values: Sequence[str | int]) -> Typed:
        return "ptr", self.stack_slot(f"[{len(values)} x {element}]", [(element, str(value)) for value in values])

    def check(self, status: str) -> None:
        self.return_if(self.value(f"icmp ne i32 {status}, 0"), status)

    def driver(self, name: str, *arguments: Typed) -> str:
        self.module.driver_functions[name] = None
        return self.call("i32", self.value(f"load ptr, ptr @tt.driver.{name}"), *arguments)

    def query(self, type: str, name: str, *arguments: Typed) -> str:
        """For the calls whose first parameter receives the answer."""
        answer = self.stack_slot(type)
        self.check(self.driver(name, ("ptr", answer), *arguments))
        return self.value(f"load {type}, ptr {answer}")

    def any_of(self, conditions: Sequence[str]) -> str:
        result = "false"
        for condition in conditions:
            result = self.pure(f"or i1 {result}, {condition}")
        return result


class Expressions:
    """Evaluates those of a launch plan in i64. `inputs` has the values of "parameter", "grid" and "device"."""

    def __init__(self, body: HostFunction, inputs: Mapping[str, Sequence[str]]) -> None:
        self.body, self.inputs = body, inputs
        self.failures: list[str] = []  # The tests for a division by zero.

    def fails(self, condition: Expression) -> str:
        """An i1: the condition is false, or something that was evaluated so far divides by zero."""
        is_false = self.body.pure(f"icmp eq i64 {self(condition)}, 0")
        return self.body.any_of([is_false, *self.failures])

    def __call__(self, expression: Expression) -> str:
        if isinstance(expression, int):
            return str(int(expression))
        name, bits = expression[:2]
        if name in self.inputs:
            return self.inputs[name][bits]
        pure, value = self.body.pure, self._apply(name, *map(self, expression[2:]))
        if bits == 64:
            return value
        return pure(f"{'sext' if bits > 1 else 'zext'} i{bits} {pure(f'trunc i64 {value} to i{bits}')} to i64")

    def _apply(self, name: str, a: str, b: str, c: str = "") -> str:
        pure = self.body.pure
        if name in _BINARY:
            return pure(f"{name} i64 {a}, {b}")
        if name in _COMPARISONS:
            return pure(f"zext i1 {pure(f'icmp {_COMPARISONS[name]} i64 {a}, {b}')} to i64")
        if name in ("min", "max"):
            return self.body.call("i64", f"@llvm.s{name}.i64", ("i64", a), ("i64", b), pure=True)
        if name == "select":
            return pure(f"select i1 {pure(f'icmp ne i64 {a}, 0')}, i64 {b}, i64 {c}")
        quotient = self._divide(a, b)
        remainder = pure(f"sub i64 {a}, {pure(f'mul i64 {quotient}, {b}')}")
        if name == "ceildiv":
            same_sign = self._apply("ge", self._apply("xor", remainder, b), "0")
            return self._apply("add", quotient, self._apply("and", same_sign, self._apply("ne", remainder, "0")))
        return {"div": quotient, "rem": remainder}[name]

    def _divide(self, a: str, b: str) -> str:
        """The processor traps on a divisor of 0, and may on one of -1."""
        pure = self.body.pure
        is_zero, negates = pure(f"icmp eq i64 {b}, 0"), pure(f"icmp eq i64 {b}, -1")
        self.failures.append(is_zero)
        divisor = pure(f"select i1 {self.body.any_of([is_zero, negates])}, i64 1, i64 {b}")
        return pure(f"select i1 {negates}, i64 {pure(f'sub i64 0, {a}')}, i64 {pure(f'sdiv i64 {a}, {divisor}')}")
