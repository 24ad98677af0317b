"""In a kernel that never learns what its atomics found, each hands over its whole tile at once.

    tt.atomic_rmw fadd %p, %v, %mask     =>     ttc.nest { %addresses[%i] = %p[%i]
                                                           %values[%i] = %v[%i] if %mask[%i] else -0.0 }
                                                ttc.update fadd %addresses, %values

The tile's addresses and values are then computed in vectors, and `--defer-updates` can let a thread hold updates back.

No program of such a kernel can wait for another, or learn anything by an acquire. But code outside the launch may watch
the memory, and take a release as a sign that the program's earlier atomics are done. Updates that are held back arrive
in any order, so a kernel is left alone if an atomic that releases may follow another, or itself.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from tt_opt.analysis.calls import callees_first, callees_in
from tt_opt.analysis.cpu_target import has_tiles, target_of
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import FloatType, IntType, Type, bf16, f16, f32, f64, i1
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CpuTarget
from tt_opt.targets.options import Options

Formula = Callable[[Scalars, Sequence[Int]], Value]

_MIN_RUN = 8  # Shorter ones are better done element by element, which also finds the runs that there happen to be.


class _Runs(NamedTuple):
    """So many addresses in a row are consecutive, if no dividend is negative. Each has one sign for so many, too."""

    length: int
    dividends: dict[Value, int]


@register_pass("batch-atomics", target="cpu")
def run(module: Module, options: Options) -> None:
    """Hand over a tile's atomics all at once, if the kernel uses the result of none."""
    if not has_tiles(module, options) or markers.CHECK_SITES in module.attrs:
        return
    target = target_of(module, options)
    for kernel in module.functions:
        atomics = kernel.find(tt.AtomicRMW)
        if atomics and kernel.is_public and _may_batch(module, kernel, target):
            for atomic, runs in _runs_of(kernel, atomics).items():
                _batch(atomic, runs)


def _may_batch(module: Module, kernel: tt.Func, target: CpuTarget) -> bool:
    calls = callees_in(module)
    for function in callees_first([kernel], calls):
        for op in function.walk():
            if obstacle := _obstacle(op, kernel, target):
                op.remark(f"threads cannot gather the kernel's atomics, because {obstacle}")
                return False
    return all(kernel not in callees.values() for callees in calls.values())


def _obstacle(op: Op, kernel: tt.Func, target: CpuTarget) -> str | None:
    if not isinstance(op, tt.Atomic):
        is_opaque = isinstance(op, tt.ExternElementwise) and not op.pure
        return "this may wait for another program" if op.observes_other_programs() or is_opaque else None
    if not isinstance(op, tt.AtomicRMW) or op.kind == "exch":
        return "the order of this one matters"
    if op.result.users:
        return "this one's result is used"
    if not _is_in_plain_code(op, kernel):
        return "this one is in a function that is called"
    if op.sem in ("release", "acq_rel") and _may_follow_an_atomic(op, kernel):
        return 'this one releases those before it; with sem="relaxed" it would not'
    element = op.value.type.element
    floats = (f32, f64, bf16, f16) if target.converts_f16 else (f32, f64, bf16)
    is_known = element in floats if op.kind == "fadd" else element.is_int and element.bits >= 8
    return None if is_known else f"this one is on {element}"


def _is_in_plain_code(op: Op, kernel: tt.Func) -> bool:
    """Not in a combiner, say, which may become a function."""
    parent = op.parent_op
    return parent is kernel or (isinstance(parent, scf.For | scf.While | scf.If) and _is_in_plain_code(parent, kernel))


def _may_follow_an_atomic(op: tt.AtomicRMW, kernel: tt.Func) -> bool:
    may_repeat = op.enclosing(scf.For) or op.enclosing(scf.While) or len(kernel.region.blocks) > 1
    return bool(may_repeat) or op is not kernel.find(tt.AtomicRMW)[0]


def _neutral(b: Scalars, kind: str, type: Type) -> Value:
    assert isinstance(type, FloatType | IntType)
    bits = ttc.neutral_bits(kind, type)
    return b(arith.Constant, value=type.from_bits(bits) if isinstance(type, FloatType) else type.wrap(bits), type=type)


def _runs_of(kernel: tt.Func, atomics: list[tt.AtomicRMW]) -> dict[tt.AtomicRMW, _Runs]:
    """`i // n` and `i % n` make runs only above zero, and a flat index such as `pid * 1024 + j` may overflow."""
    axis, found = AxisAnalysis(kernel), {}
    for atomic in atomics:
        length, dividends = _run_length(axis, atomic.ptr), {}
        divisions = _signed_divisions(axis, atomic.ptr) if length < _MIN_RUN else []
        if divisions:
            for division in divisions:
                division.attrs[markers.NOT_NEGATIVE] = UNIT
            length = _run_length(AxisAnalysis(kernel), atomic.ptr)
            for division in divisions:
                del division.attrs[markers.NOT_NEGATIVE]
                dividends[division.lhs] = axis[division.lhs].aligned_run(-1)
        found[atomic] = _Runs(length, dividends) if length >= _MIN_RUN else _Runs(1, {})
    return found


def _signed_divisions(axis: AxisAnalysis, pointers: Value) -> list[arith.DivSI | arith.RemSI]:
    """Those that the addresses are made from, of dividends that count up and may be negative."""
    parts = reachable([pointers], lambda value: value.op.operands if value.op and not value.op.regions else ())
    divisions = [value.op for value in parts if isinstance(value.op, arith.DivSI | arith.RemSI)]
    divisions = [op for op in divisions if markers.NOT_NEGATIVE not in op.attrs and axis[op.lhs].bounds.low < 0]
    return [op for op in divisions if axis[op.lhs].aligned_run(-1) >= _MIN_RUN]


def _run_length(axis: AxisAnalysis, pointers: Value) -> int:
    """The length of the runs of consecutive addresses. They need not be aligned, but their offsets must not wrap."""
    if not pointers.type.is_tensor:
        return 1
    if step := pointers.defined_by(tt.AddPtr):
        counted = min(axis[step.ptr].constancy[-1], axis[step.offset].aligned_run(-1))
        return max(counted, min(_run_length(axis, step.ptr), axis[step.offset].constancy[-1]))
    spread = pointers.defined_by(tt.Broadcast)
    return _run_length(axis, spread.src) if spread else axis[pointers].aligned_run(-1)


def _batch(atomic: tt.AtomicRMW, runs: _Runs) -> None:
    """All loads come before the update, and outside any branch that holds it, so that none needs a buffer."""
    b, type = Scalars.ahead_of(atomic), atomic.value.type
    holds = b.all([_is_not_negative(b, *dividend) for dividend in runs.dividends.items()])
    addresses = b.alloc(atomic.ptr.type.element, type.size // (1 if runs.dividends else runs.length))
    values = b.alloc(type.element, type.size)

    def cases() -> Iterable[tuple[Scalars, int]]:
        return zip(b.branch(holds), (runs.length, 1)) if runs.dividends else [(b, runs.length)]

    def value(inner: Scalars, index: Sequence[Int]) -> Value:
        if runs.length > 1:  # The memory is on its way while the values are computed.
            inner.create(ttc.Prefetch, inner.extract(atomic.ptr, index), level=1)
        given = inner.extract(atomic.value, index)
        if atomic.mask is None:
            return given
        return inner(arith.Select, inner.extract(atomic.mask, index), given, _neutral(inner, atomic.kind, type.element))

    if runs.length == 1:
        _fill(b, type.shape, {addresses: partial(_start_of_run, atomic.ptr, 1), values: value})
    else:
        for case, length in cases():
            _fill(case, _shape_of_runs(type, length), {addresses: partial(_start_of_run, atomic.ptr, length)})
        _fill(b, type.shape, {values: value})
    for case, length in cases():
        case.create(ttc.Update, addresses, values, kind=atomic.kind, count=type.size, run=length)
    atomic.remark("no atomic's result is used, so a thread may gather this one's values and apply them later")
    atomic.erase()


def _shape_of_runs(type: Type, length: int) -> tuple[int, ...]:
    return (*type.shape[:-1], type.shape[-1] // length)


def _start_of_run(tensor: Value, length: int, b: Scalars, index: Sequence[Int]) -> Value:
    return b.extract(tensor, [*index[:-1], *(b.mul(column, length) for column in index[-1:])])


def _is_not_negative(b: Scalars, tensor: Value, step: int) -> Value:
    shape = _shape_of_runs(tensor.type, step)
    body = b.loop(0, prod(shape), 1, [b.value(True, i1)])
    number, so_far = body.args
    first = _start_of_run(tensor, step, body, body.unflatten(number, shape))
    return body.finish([body.value(body.all([so_far, body.compare("sge", first, 0)]))])[0]


def _fill(b: Scalars, shape: Sequence[int], formulas: Mapping[Value, Formula]) -> None:
    """Buffers, each with its formula's elements."""
    body = b.nest(shape) if shape else b
    index = body.block.args if shape else []
    for buffer, element in {buffer: formula(body, index) for buffer, formula in formulas.items()}.items():
        body.store(body.cell(buffer, index, shape), element)
