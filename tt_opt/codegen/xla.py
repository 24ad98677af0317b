"""The handler through which XLA, and so `jax.jit`, calls a function of a library.

    ffi_call("add", out_type)(x, y, grid_x=3, grid_y=1, grid_z=1, n=3000)    =>    add(3, 1, 1, x, y, out, 3000)

The pointers that the kernel only reads are the operands, and those that it may write are the results. A further operand
must be aliased with a result, whose first contents it gives. The grid and the scalars are attributes.

The structures and numbers are those of xla/ffi/api/c_api.h, which jaxlib ships.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from tt_opt.codegen import c_interface
from tt_opt.codegen.artifacts import Metadata, Parameter, parameters_of
from tt_opt.codegen.llvm.function import FunctionBody, Typed
from tt_opt.codegen.llvm.spelling import quoted

HANDLER_PREFIX = "tt_opt_xla_"
GRID = [Parameter(f"grid_{axis}", "u32") for axis in "xyz"]

_API_MAJOR, _API_MINOR = 0, 3  # XLA refuses a handler that claims a later version than its own.
# Nearly every structure starts with its size and a list of extensions.
_LIST = "{i64, ptr, i64, ptr, ptr}"  # Of operands or results: their number, their kinds, their addresses.
_ATTRIBUTES = "{i64, ptr, i64, ptr, ptr, ptr}"  # Their number, kinds, names and addresses, sorted by name.
_FRAME = f"{{i64, ptr, ptr, ptr, i32, {_LIST}, {_LIST}, {_ATTRIBUTES}}}"
_EXTENSION, _API, _CONTEXT, _OPERANDS, _RESULTS, _ATTRS = 1, 2, 3, 5, 6, 7
_COUNT, _BUFFERS, _KINDS, _NAMES, _VALUES = 2, 4, 3, 4, 5
_BUFFER, _SCALAR, _NAME = "{i64, ptr, i32, ptr}", "{i32, ptr}", "{ptr, i64}"
_VERSION = "{i64, ptr, i32, i32}"
_QUERY, _ANSWER = "{i64, i32, ptr, ptr}", f"{{i64, {_VERSION}, i32}}"  # The metadata extension, and the metadata.
_FUNCTIONS, _CREATE_ERROR, _GET_STREAM = f"{{i64, ptr, {_VERSION}, ptr, ptr, ptr, ptr, ptr, ptr}}", 4, 8
_ERROR_ARGUMENTS, _STREAM_ARGUMENTS = "{i64, ptr, ptr, i32}", "{i64, ptr, ptr, ptr}"
_IS_QUERY, _IS_SCALAR, _INVALID_ARGUMENT, _INTERNAL = 1, 3, 3, 13

# XLA's numbers for the types of elements. As from Python, an integer's sign does not matter, a narrow float may come
# as its bits, and packed formats as bytes.
_BYTES, _HALVES = (2, 6), (3, 7)
_FP8 = {"fp8e4nv": 20, "fp8e5": 19, "fp8e4b8": 25, "fp8e5b16": 24, "fp8e4b15": 23}
_ELEMENTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("i1", "u1"), (1, *_BYTES)),
    **dict.fromkeys(("i8", "u8"), (1, *_BYTES, *_FP8.values(), 28, 29, 33)),
    **dict.fromkeys(("i16", "u16"), _HALVES),
    **dict.fromkeys(("i32", "u32"), (4, 8)),
    **dict.fromkeys(("i64", "u64"), (5, 9)),
    **{name: (number, *_BYTES) for name, number in _FP8.items()},
    "fp16": (10,),
    "fp32": (11,),
    "fp64": (12,),
    "bf16": (16, *_HALVES),
}
# The types that an attribute may have, and how each is widened to an i64 or a double.
_INTEGERS = {1: ("i8", "zext"), 4: ("i32", "sext"), 8: ("i32", "zext"), 5: ("i64", "bitcast"), 9: ("i64", "bitcast")}
_FLOATS = {11: ("float", "fpext"), 12: ("double", "bitcast")}

_ENVIRONMENT, _DEFAULT_ENVIRONMENT = "[32 x i8]", "inttoptr (i64 -1 to ptr)"  # glibc's fenv_t and FE_DFL_ENV.
_MESSAGE_BYTES = 256
_DECLARATIONS = (
    "declare i32 @fegetenv(ptr)",
    "declare i32 @fesetenv(ptr)",
    "declare i32 @snprintf(ptr, i64, ptr, ...)",
)


def scalars_by_attribute(parameters: Sequence[Parameter]) -> dict[str, Parameter]:
    """The grid's sizes and the scalars, in order. An attribute has its parameter's name, with `_` until unique."""
    scalars: dict[str, Parameter] = {}
    for parameter in [*GRID, *(parameter for parameter in parameters if not parameter.is_buffer)]:
        name = parameter.name
        while name in scalars:
            name += "_"
        scalars[name] = parameter
    return scalars


def handlers(kernels: Mapping[str, Metadata], meanings: Mapping[int, str], takes_stream: bool) -> str:
    """LLVM IR for a module that defines the C function of each key. `meanings` are those of the functions' statuses."""
    strings: dict[str, str] = {}
    functions = [_Handler(name, strings).define(kernel, meanings, takes_stream) for name, kernel in kernels.items()]
    constants = [f"{name} = private constant {contents}" for contents, name in strings.items()]
    return "\n".join([*functions, *constants, *_DECLARATIONS])


class _Handler(FunctionBody):
    """A function of the call frame, which returns an error or null."""

    def __init__(self, name: str, strings: dict[str, str]) -> None:
        super().__init__()
        self.name, self._strings = name, strings
        self._error_arguments = self.stack_slot(_ERROR_ARGUMENTS)

    def define(self, kernel: Metadata, meanings: Mapping[int, str], takes_stream: bool) -> str:
        parameters = parameters_of(kernel)
        self._answer_query()
        buffers, scalars = self._buffers(parameters), self._scalars(scalars_by_attribute(parameters))
        values = [next(buffers if parameter.is_buffer else scalars) for parameter in [*GRID, *parameters]]
        types = ["i32"] * len(GRID) + [type for type, _ in c_interface.parameters_from_c(kernel)]
        if takes_stream:
            status = self.call("i32", f"@{self.name}", self._stream(), *zip(types, values))
        else:
            with self._default_environment():
                status = self.call("i32", f"@{self.name}", *zip(types, values))
        self._report(status, meanings)
        return f"define ptr @{HANDLER_PREFIX}{self.name}(ptr %frame) nounwind {{\n{self}\n}}"

    # Memory.

    def _address(self, structure: str, pointer: str, *path: int) -> str:
        return self.pure(f"getelementptr {structure}, ptr {pointer}, i32 0, {', '.join(f'i32 {i}' for i in path)}")

    def _field(self, type: str, structure: str, pointer: str, *path: int) -> str:
        return self.value(f"load {type}, ptr {self._address(structure, pointer, *path)}")

    def _item(self, type: str, index: int, *path: int) -> str:
        """Of an array that the frame points to."""
        return self._field(type, f"[0 x {type}]", self._field("ptr", _FRAME, "%frame", *path), index)

    def _fill(self, structure: str, pointer: str, values: Sequence[Typed]) -> None:
        for index, (type, value) in enumerate(values):
            self.do(f"store {type} {value}, ptr {self._address(structure, pointer, index)}")

    def _string(self, text: str) -> str:
        contents = f"[{len(text.encode()) + 1} x i8] c{quoted(text + chr(0))}"
        return self._strings.setdefault(contents, f"@tt.xla.{len(self._strings)}")

    # Calls to XLA.

    def _call_xla(self, function: int, arguments: str) -> str:
        callee = self._field("ptr", _FUNCTIONS, self._field("ptr", _FRAME, "%frame", _API), function)
        return self.call("ptr", callee, ("ptr", arguments))

    def _fail(self, code: int, message: str) -> None:
        """XLA copies the message."""
        values = [("i64", "28"), ("ptr", "null"), ("ptr", message), ("i32", str(code))]
        self._fill(_ERROR_ARGUMENTS, self._error_arguments, values)
        self.do(f"ret ptr {self._call_xla(_CREATE_ERROR, self._error_arguments)}")

    def _require(self, condition: str, complaint: str) -> None:
        with self.leaving(self.value(condition), when=False):
            self._fail(_INVALID_ARGUMENT, self._string(f"{self.name}: {complaint}"))

    def _require_among(self, given: Typed, choices: Sequence[int | str], complaint: str) -> None:
        matches = "false"
        for choice in choices:
            matches = self.value(f"or i1 {matches}, {self.value(f'icmp eq {given[0]} {given[1]}, {choice}')}")
        self._require(f"icmp ne i1 {matches}, false", complaint)

    def _answer_query(self) -> None:
        """When a handler is registered, XLA calls it to ask for its version and its traits. Ours has none of those."""
        extension = self._field("ptr", _FRAME, "%frame", _EXTENSION)
        with self.only_if(self.value(f"icmp ne ptr {extension}, null")):
            kind = self._field("i32", _QUERY, extension, 1)
            with self.leaving(self.value(f"icmp eq i32 {kind}, {_IS_QUERY}")):
                answer = self._field("ptr", _QUERY, extension, 3)
                version = [("i64", "24"), ("ptr", "null"), ("i32", str(_API_MAJOR)), ("i32", str(_API_MINOR))]
                self._fill(_VERSION, self._address(_ANSWER, answer, 1), version)
                self.do(f"store i32 0, ptr {self._address(_ANSWER, answer, 2)}")
                self.do("ret ptr null")

    def _stream(self) -> Typed:
        context = self._field("ptr", _FRAME, "%frame", _CONTEXT)
        values = [("i64", "32"), ("ptr", "null"), ("ptr", context), ("ptr", "null")]
        arguments = self.stack_slot(_STREAM_ARGUMENTS, values)
        error = self._call_xla(_GET_STREAM, arguments)
        with self.leaving(self.value(f"icmp ne ptr {error}, null")):
            self.do(f"ret ptr {error}")
        return "ptr", self._field("ptr", _STREAM_ARGUMENTS, arguments, 3)

    # The arguments.

    def _buffers(self, parameters: Sequence[Parameter]) -> Iterator[str]:
        """The address for each pointer."""
        pointers = [parameter for parameter in parameters if parameter.is_buffer]
        read, written = ([each for each in pointers if each.written is flag] for flag in (False, True))
        operands, results = (self._field("i64", _FRAME, "%frame", part, _COUNT) for part in (_OPERANDS, _RESULTS))
        usage = f"its operands are ({_listed(read)}), then any that are aliased with its results ({_listed(written)})"
        self._require(f"icmp eq i64 {results}, {len(written)}", usage)
        self._require(f"icmp ule i64 {self.value(f'sub i64 {operands}, {len(read)}')}, {len(written)}", usage)
        inputs = [self._buffer(_OPERANDS, index, parameter) for index, parameter in enumerate(read)]
        outputs = [self._buffer(_RESULTS, index, parameter) for index, parameter in enumerate(written)]
        for index in range(len(read), len(pointers)):
            with self.only_if(self.value(f"icmp ugt i64 {operands}, {index}")):
                address = self._field("ptr", _BUFFER, self._item("ptr", index, _OPERANDS, _BUFFERS), 3)
                self._require_among(("ptr", address), outputs, usage)
        return iter([(outputs if parameter.written else inputs).pop(0) for parameter in pointers])

    def _buffer(self, part: int, index: int, parameter: Parameter) -> str:
        buffer, accepted = self._item("ptr", index, part, _BUFFERS), _ELEMENTS[parameter.element]
        type = "i32", self._field("i32", _BUFFER, buffer, 2)
        self._require_among(type, accepted, f"{parameter.name} must hold {parameter.element}")
        address = self._field("ptr", _BUFFER, buffer, 3)
        self._require_multiple(self.value(f"ptrtoint ptr {address} to i64"), parameter, "the address of ")
        return address

    def _require_multiple(self, number: str, parameter: Parameter, what: str = "") -> None:
        if (divisor := parameter.divisibility) > 1:
            remainder = self.value(f"srem i64 {number}, {divisor}")
            self._require(f"icmp eq i64 {remainder}, 0", f"{what}{parameter.name} must be a multiple of {divisor}")

    def _scalars(self, scalars: Mapping[str, Parameter]) -> Iterator[str]:
        """Each as the C function takes it. Since XLA sorts attributes, it is known where each must stand."""
        usage, values = f"its attributes are the numbers {', '.join(scalars)}", {}
        self._require(f"icmp eq i64 {self._field('i64', _FRAME, '%frame', _ATTRS, _COUNT)}, {len(scalars)}", usage)
        for index, name in enumerate(sorted(scalars, key=str.encode)):
            given, text = self._item("ptr", index, _ATTRS, _NAMES), name.encode()
            self._require(f"icmp eq i64 {self._field('i64', _NAME, given, 1)}, {len(text)}", usage)
            letters = self.value(f"load i{8 * len(text)}, ptr {self._field('ptr', _NAME, given, 0)}, align 1")
            self._require(f"icmp eq i{8 * len(text)} {letters}, {int.from_bytes(text, 'little')}", usage)
            self._require(f"icmp eq i32 {self._item('i32', index, _ATTRS, _KINDS)}, {_IS_SCALAR}", usage)
            values[name] = self._scalar(self._item("ptr", index, _ATTRS, _VALUES), scalars[name])
        return iter([values[name] for name in scalars])

    def _scalar(self, attribute: str, parameter: Parameter) -> str:
        type = c_interface.llvm_type(parameter.type)
        if type in ("float", "double"):
            real = self._widened(attribute, _FLOATS, "double", f"{parameter.name} must be a float of 32 or 64 bits")
            return real if type == "double" else self.value(f"fptrunc double {real} to float")
        number = self._widened(attribute, _INTEGERS, "i64", f"{parameter.name} must be an integer of 32 or 64 bits")
        self._require_multiple(number, parameter)
        if type == "i64":
            return number
        bits = int(type[1:])
        least, most = (0, 1) if parameter.type[1:] == "1" else (-(1 << bits - 1), (1 << bits) - 1)
        distance = self.value(f"sub i64 {number}, {least}")
        self._require(f"icmp ule i64 {distance}, {most - least}", f"{parameter.name} does not fit {parameter.type}")
        return self.value(f"trunc i64 {number} to {type}")

    def _widened(self, attribute: str, kinds: Mapping[int, tuple[str, str]], wide: str, complaint: str) -> str:
        given, address = self._field("i32", _SCALAR, attribute, 0), self._field("ptr", _SCALAR, attribute, 1)
        found = self.label([wide])
        for number, (type, cast) in kinds.items():
            with self.leaving(self.value(f"icmp eq i32 {given}, {number}")):
                self.jump(found, [self.value(f"{cast} {type} {self.value(f'load {type}, ptr {address}')} to {wide}")])
        with self.scope():
            self._fail(_INVALID_ARGUMENT, self._string(f"{self.name}: {complaint}"))
        return self.start(found)[0]

    # The call.

    @contextmanager
    def _default_environment(self) -> Iterator[None]:
        """XLA's threads flush subnormal numbers. A kernel must not, and new workers would inherit the habit."""
        saved = ("ptr", self.stack_slot(_ENVIRONMENT))
        self.call("i32", "@fegetenv", saved)
        self.call("i32", "@fesetenv", ("ptr", _DEFAULT_ENVIRONMENT))
        yield
        self.call("i32", "@fesetenv", saved)

    def _report(self, status: str, meanings: Mapping[int, str]) -> None:
        with self.leaving(self.value(f"icmp eq i32 {status}, 0")):
            self.do("ret ptr null")
        meaning, message = self._string("the launch failed"), self.stack_slot(f"[{_MESSAGE_BYTES} x i8]")
        for number, text in meanings.items():
            is_meant = self.value(f"icmp eq i32 {status}, {number}")
            meaning = self.value(f"select i1 {is_meant}, ptr {self._string(text)}, ptr {meaning}")
        form = f"ptr {message}, i64 {_MESSAGE_BYTES}, ptr {self._string(f'{self.name}: %s (status %d)')}"
        self.value(f"call i32 (ptr, i64, ptr, ...) @snprintf({form}, ptr {meaning}, i32 {status})")
        self._fail(_INTERNAL, message)


def _listed(parameters: Sequence[Parameter]) -> str:
    return ", ".join(parameter.name for parameter in parameters)
