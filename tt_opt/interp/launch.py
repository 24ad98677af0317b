"""Binding a kernel's arguments and running its grid of programs."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from itertools import combinations

import numpy as np

from tt_opt.analysis.launch_values import fallback_of, versions_of
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.tt import Func, host_padding
from tt_opt.findings.reports import Finding, announce
from tt_opt.interp.blocks import Descriptor
from tt_opt.interp.cf import run_function
from tt_opt.interp.claims import Claims
from tt_opt.interp.llvm import GuardFailed
from tt_opt.interp.machine import (
    Contents,
    ExecutionError,
    Frame,
    Launch,
    Observer,
    Program,
    Running,
    Wait,
    Warps,
    interleave,
)
from tt_opt.interp.memory import Footprint, Memory
from tt_opt.interp.numbers import NotRepresentable, dtype_of, narrow
from tt_opt.interp.on_chip import View
from tt_opt.interp.races import Races
from tt_opt.ir import markers
from tt_opt.ir.core import Value
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.types import FloatType, IntType, MemDescType, TensorDescType, pointee

Grid = int | Sequence[int]

_RESIDENT_PROGRAMS = 2  # For a persistent kernel: few, so that each works on several tiles.
_WAITS_SHOWN = 8


def run(
    module: Module,
    grid: Grid,
    args: Sequence[object],
    kernel: str | None = None,
    *,
    observe: Observer | None = None,
    reachable: Iterable[np.ndarray] = (),
    max_iterations: float = math.inf,
    check_fences: bool = False,
    check_claims: bool = False,
    check_races: bool = False,
    footprint: Footprint | None = None,
) -> list[Contents]:
    """Run a kernel, changing the arrays among `args` in place. Returns what the function of program 0 returns.

    `observe(value, contents)` is called whenever a value gets its contents. `reachable` are further arrays, whose
    addresses the kernel reads from a table. `max_iterations` limits the loop iterations of all programs together.
    `check_fences` demands proxy fences, which TTGIR has only at the end of its stage. `check_claims` raises
    `FalseClaim` where a value is not as the integer analysis says. `check_races` reports races between programs,
    and makes this a checked launch, of which the pytest plug-in and `TT_CHECK_JSON` are told. `footprint` is filled in.
    """
    function, reachable = module.kernel(kernel), list(reachable)
    name = function.sym_name

    def attempt(function: Func) -> list[Contents]:
        claims = Claims(module).check if check_claims else None
        launch = Launch(module, (1, 1, 1), Memory(footprint), observe, max_iterations, check_fences, claims)
        with _announced(name) if check_races else nullcontext():
            return _run(launch, function, grid, args, reachable, check_races)

    versions = versions_of(function)
    if fallback_of(function) and _overlap(args):  # Each array gets addresses of its own here, so no guard would notice.
        versions = [] if fallback_of(versions[-1]) else versions[-1:]
    for version in versions:
        with suppress(GuardFailed):
            return attempt(version)
    raise function.error("a guard failed, and the kernel has no fallback")


def first_race(
    module: Module, kernel: str, grid: Grid, args: Sequence[object], reachable: list[np.ndarray], max_iterations: float
) -> Finding | None:
    """Run a kernel only to look for a race between its programs. Any other fault just ends the search."""
    launch = Launch(module, (1, 1, 1), Memory(), iterations_left=max_iterations)
    try:
        with redirect_stdout(None):
            _run(launch, module.kernel(kernel), grid, args, reachable, check_races=True)
    except CompileError as error:
        if isinstance(error, ExecutionError) and error.race:
            return error.finding(kernel)
    return None


@contextmanager
def _announced(kernel: str) -> Iterator[None]:
    try:
        yield
    except ExecutionError as error:
        if finding := error.finding(kernel):
            announce(kernel, finding)
        raise
    announce(kernel, None)


def _overlap(args: Sequence[object]) -> bool:
    arrays = {id(arg): arg for arg in args if isinstance(arg, np.ndarray)}.values()
    return any(np.may_share_memory(*pair) for pair in combinations(arrays, 2))


def _run(
    launch: Launch, function: Func, grid: Grid, args: Sequence[object], reachable: list[np.ndarray], check_races: bool
) -> list[Contents]:
    x, y, z, *_ = *([grid] if isinstance(grid, int) else grid), 1, 1
    expected = len(function.params)
    if markers.PERSISTENT in function.attrs and len(args) == expected - 3:
        args = [*args, x, y, z]
        x, y, z = min(x * y * z, _RESIDENT_PROGRAMS), 1, 1
    if len(args) != expected:
        raise function.error(f"{function.sym_name} takes {expected} arguments, not {len(args)}")
    launch.grid = x, y, z
    x = -(-x // function.programs_per_cta)
    returned: list[Contents] = []

    def program(id: tuple[int, int, int]) -> Running[None]:
        frame = Frame(launch, Program(id), Warps(launch.module.num_warps))
        results = yield from run_function(frame, function, arguments)
        for finish in frame.program.at_exit:
            finish()
        if not any(id):
            returned.extend(results)

    with np.errstate(all="ignore"):
        arguments = _bind(launch.memory, function, args)
        for index, array in enumerate(reachable):
            launch.memory.map(array, f"reachable array {index}")
        if check_races:
            launch.memory.races = Races(launch.memory, launch.grid, _smallest_element_bytes(launch.module))
        programs = (program((i, j, k)) for k, j, i in itertools.product(range(z), range(y), range(x)))
        for waits in interleave(launch, programs):
            if waits:
                raise _deadlock(waits)
    return returned


def _smallest_element_bytes(module: Module) -> int:
    """Of all that the module's accesses can have."""
    types = {value.type for op in module.walk() for value in op.operands}
    accessed = [pointee(type) for type in types if type.element.is_pointer]
    accessed += [type for type in types if isinstance(type, TensorDescType)]
    return min((type.element_bytes for type in accessed), default=1)


def _bind(memory: Memory, function: Func, args: Sequence[object]) -> list[Contents]:
    bound = []
    for parameter, arg in zip(function.params, args):
        try:
            bound.append(_argument(memory, parameter, arg))
        except (TypeError, ValueError, NotRepresentable) as error:
            raise function.error(f"bad value for {_describe(parameter)} of type {parameter.type}: {error}") from None
    for index, parameter in enumerate(function.params):
        if isinstance(parameter.type, TensorDescType):
            bound[index] = _host_descriptor(function, parameter, bound)
    return bound


def _argument(memory: Memory, parameter: Value, arg: Contents) -> Contents:
    type = parameter.type
    if type.is_pointer or isinstance(type, TensorDescType):
        if arg is None:
            return np.int64(0)
        if not isinstance(arg, np.ndarray):
            raise TypeError("expected an array")
        return memory.map(arg, _describe(parameter))
    if isinstance(type, MemDescType):
        return View.of(type, np.asarray(arg).astype(dtype_of(type)))
    if type.shape:
        return np.broadcast_to(np.asarray(arg).astype(dtype_of(type)), type.shape)
    if isinstance(type, FloatType):
        return narrow(np.float64(arg), type)[()]
    if isinstance(type, IntType):
        return dtype_of(type).type(type.wrap(int(arg) if isinstance(arg, np.bool_) else operator.index(arg)))
    raise TypeError("a launch cannot pass one")


def _host_descriptor(function: Func, parameter: Value, bound: list[Contents]) -> Descriptor:
    """Its shape and strides are the parameters that follow it."""
    rank, first = parameter.type.rank, parameter.index + 1
    if [p.type.is_int for p in function.params[first : first + 2 * rank]] != [True] * (2 * rank):
        raise function.error(f"the descriptor {_describe(parameter)} is not followed by its shape and strides")
    sizes = tuple(map(int, bound[first : first + 2 * rank]))
    return Descriptor(int(bound[parameter.index]), sizes[:rank], sizes[rank:], host_padding(function, parameter.index))


def _describe(parameter: Value) -> str:
    name = parameter.loc.variable or parameter.name
    return f"argument {parameter.index}" + (f" ('{name}')" if name and name != f"arg{parameter.index}" else "")


def _deadlock(waits: Sequence[Wait]) -> ExecutionError:
    first, *others = waits
    error = first.frame.error(first.op, f"deadlock: {first.reason}", "deadlock")
    for frame, op, reason in others[:_WAITS_SHOWN]:
        error.note(f"meanwhile in program {frame.program.id}, {reason}", op.loc, op.position)
    return error
