"""The program's place in the grid, loop ranges, compiler hints and debugging."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TextIO

from tt_opt.dialects import gpu, llvm, scf, tt
from tt_opt.frontend.language.arguments import Operand, StaticInt, StaticInts
from tt_opt.frontend.language.casts import cast
from tt_opt.frontend.language.dtypes import LanguageError, int1, int32
from tt_opt.frontend.language.shapes import integers, item
from tt_opt.frontend.language.values import (
    Tensor,
    as_literal,
    builtin,
    builtin_named,
    choice,
    create,
    emission,
    emit,
    static_int,
    to_tensor,
)
from tt_opt.ir.attributes import UNIT, Dense


def _axis_name(axis: StaticInt) -> str:
    return "xyz"[choice(static_int(axis, "the axis"), range(3), "the axis")]


@builtin
def program_id(axis: StaticInt) -> Tensor:
    return emit(tt.GetProgramId, dtype=int32, shape=(), axis=_axis_name(axis))


@builtin
def num_programs(axis: StaticInt) -> Tensor:
    return emit(tt.GetNumPrograms, dtype=int32, shape=(), axis=_axis_name(axis))


@dataclass(frozen=True)
class Range:
    """The bounds of a loop that runs at run time, and the attributes that it gets."""

    start: Operand
    end: Operand
    step: Operand
    attrs: dict[str, object]


@builtin
def range_(
    arg1: Operand,
    arg2: Operand | None = None,
    step: Operand | None = None,
    num_stages: StaticInt | None = None,
    loop_unroll_factor: StaticInt | None = None,
    disallow_acc_multi_buffer: bool = False,
    flatten: bool = False,
    warp_specialize: bool = False,
    disable_licm: bool = False,
) -> Range:
    counts = {"num_stages": num_stages, "loop_unroll_factor": loop_unroll_factor}
    flags = {
        "disallow_acc_multi_buffer": disallow_acc_multi_buffer,
        "flatten": flatten,
        "warp_specialize": warp_specialize,
    }
    attrs: dict[str, object] = {f"tt.{name}": static_int(n, name) for name, n in counts.items() if n is not None}
    attrs |= {f"tt.{name}": UNIT for name, is_set in flags.items() if is_set}
    attrs |= scf.NO_LICM if disable_licm else {}
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return Range(start, end, 1 if step is None else step, attrs)


@builtin
def static_range(arg1: Operand, arg2: Operand | None = None, step: Operand | None = None) -> range:
    bounds = range_(arg1, arg2, step)
    return range(*(static_int(x, "each bound of static_range") for x in (bounds.start, bounds.end, bounds.step)))


@builtin
def condition(arg1: Operand, disable_licm: bool = False) -> Operand:
    loop = emission().builder.block.parent_op
    if disable_licm and isinstance(loop, scf.While):
        loop.attrs |= scf.NO_LICM
    return arg1


def _hint(name: str, attribute: str) -> Callable[..., Operand]:
    def hint(input: Operand, values: StaticInts) -> Operand:
        promised = integers(values, f"each value of {name}")
        if isinstance(input, Tensor):
            if len(promised) != max(1, len(input.shape)):
                raise LanguageError(f"{name} needs a value for each dimension of {input.type}, not {list(promised)}")
            op, state = input.value.op, emission()
            # A helper's promise about its argument holds only where the helper is called.
            if op and len(op.results) == 1 and (op.parent is state.builder.block or not state.callers):
                patterns = promised[:1] if len(set(promised)) == 1 else promised
                op.attrs[attribute] = Dense(patterns, int32.ir.with_shape((len(promised),)))
        return input

    return builtin_named(name, hint)


_hint("multiple_of", "tt.divisibility")
_hint("max_contiguous", "tt.contiguity")
_hint("max_constancy", "tt.constancy")


@builtin
def assume(cond: Operand) -> None:
    create(llvm.Assume, item(cast(cond, int1)))


@builtin
def expect_zero(x: Tensor, mask: Operand) -> Tensor:
    device_assert(x == 0, "expect_zero found an element that is not zero", mask)
    return x


@builtin
def debug_barrier() -> None:
    create(gpu.Barrier)


@builtin
def device_assert(cond: Operand, msg: str = "", mask: Operand | None = None) -> None:
    if emission().debug:
        holds = cast(cond, int1)
        create(tt.Assert, holds if mask is None else holds | ~cast(mask, int1), message=str(msg))


@builtin
def device_print(prefix: str, *args: Operand, hex: bool = False) -> None:
    if not isinstance(prefix, str):
        raise LanguageError("the first argument of print must be a string")
    values = [to_tensor(arg) for arg in args]
    if values and not prefix.endswith(": "):
        prefix = prefix.removesuffix(" ").removesuffix(":") + ": "
    if len(prefix) > 2 and not prefix.startswith(" "):
        prefix = " " + prefix
    signs = tuple(int(x.dtype.is_int_signed()) for x in values)
    create(tt.Print, values, prefix=prefix, hex=bool(hex), is_signed=signs)


@builtin
def static_assert(cond: Operand, msg: str = "") -> None:
    if not as_literal(cond):
        raise LanguageError(f"static assertion failed: {msg}" if msg else "static assertion failed")


@builtin
def static_print(
    *values: object, sep: str = " ", end: str = "\n", file: TextIO | None = None, flush: bool = False
) -> None:
    """To standard error, which keeps it out of the IR that a command writes."""
    print(*values, sep=sep, end=end, file=file or sys.stderr, flush=flush)
