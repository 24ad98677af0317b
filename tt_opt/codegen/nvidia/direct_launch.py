"""A launch plan as one native function, for Python to call when it launches a kernel often.

It does the usual launch, with the code that a library has for it. Anything else it declines before it has started the
kernel: a bad argument, an empty grid, a version that is not loaded. Python then takes its time.
"""

from collections.abc import Sequence

from tt_opt.codegen.artifacts import Parameter
from tt_opt.codegen.nvidia.host_code import INVALID_VALUE, Expressions, HostFunction, HostModule
from tt_opt.codegen.nvidia.host_launch import GRID, STREAM, as_i64, launch_version
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.targets.cuda_driver import LARGEST_GRID

SYMBOL = "tt_opt_launch"
WORDS_PER_VERSION = 3  # In the table: the handle, or 0 until it is loaded, and the two facts of the device.
_MAX_SCRATCH_BYTES = (1 << 31) - 1


def build(plan: LaunchPlan, divisors: Sequence[int]) -> bytes:
    """A library. Its function reads 64-bit words: the addresses of scratch memory and table, stream, grid, arguments.

    An argument must be a multiple of its divisor. A float stands at the start of its word. The result is a CUresult,
    or else minus the bytes of scratch memory with which to call it again.
    """
    from tt_opt.codegen.nvidia.library import linked  # It imports LLVM, which a process with a warm cache goes without.

    module = HostModule()
    f = HostFunction(module)
    f.check(f.call("i32", "@tt.driver"))
    scratch, table, stream, *words = _words(f, "%words", 0, 3 + len(GRID) + len(plan.parameters))
    grid, arguments = words[: len(GRID)], words[len(GRID) :]
    f.do(f"{STREAM[1]} = inttoptr i64 {stream} to ptr")
    for (_, name), size in zip(GRID, grid):
        f.do(f"{name} = trunc i64 {size} to i32")
    mistakes = [_is_outside(f, size, 1, LARGEST_GRID[0]) for size in grid]
    mistakes += [mistake for each in zip(arguments, plan.parameters, divisors) for mistake in _mistakes(f, *each)]
    f.return_if(f.any_of(mistakes), INVALID_VALUE)
    inputs = {"parameter": [_value(f, *each) for each in zip(arguments, plan.parameters)], "grid": grid}
    taken, versions = [("i64", value) for value in inputs["parameter"]], f.value(f"inttoptr i64 {table} to ptr")
    for index, version in enumerate(plan.versions):
        with f.only_if(f.pure(f"xor i1 {Expressions(f, inputs).fails(version.applies)}, true")):
            handle, *facts = _words(f, versions, index * WORDS_PER_VERSION, WORDS_PER_VERSION)
            f.return_if(f.value(f"icmp eq i64 {handle}, 0"), INVALID_VALUE)
            kernel, evaluate = f.value(f"inttoptr i64 {handle} to ptr"), Expressions(f, inputs | {"device": facts})
            if version.global_scratch_size:
                _ask_for_scratch(f, scratch, evaluate(plan.configuration(version).scratch_bytes))
            f.return_if("true", launch_version(f, plan, version, kernel, taken, evaluate, scratch))
    f.do(f"ret i32 {INVALID_VALUE}")
    module.define(f"@{SYMBOL}", [("ptr", "%words")], f, is_exported=True)
    return linked(module, is_optimised=False)


def _ask_for_scratch(f: HostFunction, address: str, size: str) -> None:
    f.return_if(_is_outside(f, size, 1, _MAX_SCRATCH_BYTES), INVALID_VALUE)
    f.return_if(f.value(f"icmp eq i64 {address}, 0"), f.value(f"sub i32 0, {f.value(f'trunc i64 {size} to i32')}"))


def _words(f: HostFunction, address: str, first: int, count: int) -> list[str]:
    places = (f.value(f"getelementptr i64, ptr {address}, i32 {first + index}") for index in range(count))
    return [f.value(f"load i64, ptr {place}, align 1") for place in places]


def _integer_bits(parameter: Parameter) -> int:
    """64 for all that takes a word as it is."""
    return 64 if parameter.is_buffer or parameter.type.startswith(("fp", "bf")) else int(parameter.type[1:])


def _is_outside(f: HostFunction, word: str, least: int, most: int) -> str:
    return f.pure(f"icmp ugt i64 {f.pure(f'sub i64 {word}, {least}')}, {most - least}")


def _mistakes(f: HostFunction, word: str, parameter: Parameter, divisor: int) -> list[str]:
    """As in Python, an integer may be given with or without a sign."""
    bits = _integer_bits(parameter)
    mistakes = [f.pure(f"icmp ne i64 {f.pure(f'srem i64 {word}, {divisor}')}, 0")] if divisor > 1 else []
    return mistakes if bits == 64 else [*mistakes, _is_outside(f, word, -(1 << bits - 1), (1 << bits) - 1)]


def _value(f: HostFunction, word: str, parameter: Parameter) -> str:
    bits = _integer_bits(parameter)
    return word if bits == 64 else as_i64(f, (f"i{bits}", f.pure(f"trunc i64 {word} to i{bits}")), parameter)
