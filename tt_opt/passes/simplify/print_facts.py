"""Printing what the integer analysis knows, to standard error, under the names that the printed IR has.

    %i = tt.make_range {start = 16, end = 32}     =>     // %i: contiguity = [16], divisibility = [16], constancy = [1]

The IR does not change.
"""

import sys
from collections.abc import Callable, Iterable

from tt_opt.analysis.integers.access import AccessAnalysis, Affine, Box
from tt_opt.analysis.integers.axis import AxisAnalysis, AxisInfo
from tt_opt.analysis.integers.bounds import any_value
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.syntax.naming import Names
from tt_opt.targets.options import Options

Namer = Callable[[Value], str]
_FACTS = ("contiguity", "divisibility", "constancy")


@register_pass("print-axis-info", aliases=("test-print-alignment", "test-print-amd-alignment"))
def print_axes(module: Module, options: Options) -> None:
    """Print each integer's and pointer's contiguity, divisibility and constancy to standard error."""
    analysis, names = AxisAnalysis(module), Names(module)

    def lines(op: Op) -> Iterable[str]:
        for value in _defined_by(op):
            if value.type.element.is_int or value.type.element.is_pointer:
                info = analysis[value]
                constant = "" if info.constant is None else f", value = {info.constant}"
                yield f"{names[value]}: {describe_axes(info)}{constant}"

    _print(module, lines)


@register_pass("print-ranges", aliases=("test-tritonamdgpu-range-analysis",))
def print_ranges(module: Module, options: Options) -> None:
    """Print each integer's lowest and highest value to standard error."""
    analysis, names = AxisAnalysis(module), Names(module)

    def lines(op: Op) -> Iterable[str]:
        integers = (value for value in _defined_by(op) if value.type.element.is_int)
        return (f"{names[value]}: {describe_range(analysis[value], value.type)}" for value in integers)

    _print(module, lines)


@register_pass(
    "print-access-info", symbolic=PassOption(bool, "Look through scalar arithmetic and ignore overflow (the default).")
)
def print_accesses(module: Module, options: Options, symbolic: bool = True) -> None:
    """Print each load's and store's base, strides, step per iteration and mask to standard error."""
    analysis, name = AccessAnalysis(symbolic=symbolic), Names(module).__getitem__
    _print(module, lambda op: describe_access(op, analysis, name))


def describe_axes(info: AxisInfo) -> str:
    return ", ".join(f"{fact} = {list(getattr(info, fact))}" for fact in _FACTS)


def describe_range(info: AxisInfo, type: Type) -> str:
    if info.constant is not None:
        return f"value = {info.constant}"
    low, high = info.tight_bounds
    return "range = any" if info.bounds == any_value(type) else f"range = [{low}, {high}]"


def describe_access(op: Op, analysis: AccessAnalysis, name: Namer) -> Iterable[str]:
    if not isinstance(op, tt.Load | tt.Store | tt.AtomicRMW) or not op.ptr.type.is_tensor:
        return
    form, loop = analysis.affine(op.ptr), op.enclosing(scf.For)
    yield f"{op.name} {name(op.ptr)}: {_spell_form(form, name)}"
    if loop and (step := analysis.step(form, loop)) is not None:
        yield f"  step: {step.spell(name)}"
    yield from (f"  wraps at: {span.limit.spell(name)}" for span in form.spans if span.wrap and span.limit)
    if op.mask:
        yield f"  mask: {_spell_box(analysis.box(op.mask), name)}"


def _defined_by(op: Op) -> list[Value]:
    return [*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)]


def _print(module: Module, lines: Callable[[Op], Iterable[str]]) -> None:
    for function in module.functions:
        found = [line for op in function.walk() for line in lines(op)]
        print(f"// @{function.sym_name}", *found, sep="\n//   ", file=sys.stderr)


def _spell_form(form: Affine, name: Namer) -> str:
    strides = ", ".join("?" if dim in form.irregular else s.spell(name) for dim, s in enumerate(form.strides))
    base = f"base = {name(form.base)}, " if form.base else ""
    return f"{base}start = {form.start.spell(name) if form.is_regular else '?'}, strides = [{strides}]"


def _spell_box(box: Box, name: Namer) -> str:
    parts = [name(condition) for condition in box.conditions]
    parts += [f"i{dim} >= {bound.spell(name)}" for dim, bounds in enumerate(box.lower) for bound in bounds]
    parts += [f"i{dim} < {bound.spell(name)}" for dim, bounds in enumerate(box.upper) for bound in bounds]
    parts += [f"({_spell_form(form, name)}) >= 0" for form in box.others]
    return " and ".join(parts if box.is_complete else [*parts, "?"]) or "true"
