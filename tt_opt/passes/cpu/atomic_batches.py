"""In a kernel that never learns what its atomics found, they become plain vector arithmetic under locks.

    tt.atomic_rmw fadd %p, %v, %mask     =>     ttc.nest { %addresses[%i] = %p[%i]
                                                           %values[%i] = %v[%i] if %mask[%i] else -0.0 }
                                                ttc.update fadd %addresses, %values

A `ttc.update` is atomic only against others of its sort. So either all of a kernel's atomics become one or none does,
and launches take turns. Those whose scope is the whole system stay, since another process may share their memory.

No program of such a kernel can wait for another, or tell in which order two things happened. That makes an acquire or a
release as good as a relaxed atomic.
"""

from collections.abc import Callable, Mapping, Sequence

from tt_opt.analysis.calls import callees_first, callees_in
from tt_opt.analysis.cpu_target import has_tiles, target_of
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import FloatType, IntType, Type, bf16, f16, f32, f64
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CpuTarget
from tt_opt.targets.options import Options

Formula = Callable[[Scalars, Sequence[Int]], Value]

_MIN_RUN = 8  # Shorter ones are better done element by element, which also finds the runs that there happen to be.


@register_pass("batch-atomics", target="cpu")
def run(module: Module, options: Options) -> None:
    """Do a tile's atomics as plain arithmetic under locks, if the kernel uses the result of none."""
    if not has_tiles(module, options) or markers.CHECK_SITES in module.attrs:
        return
    target = target_of(module, options)
    for kernel in module.functions:
        atomics = kernel.find(tt.AtomicRMW)
        if atomics and kernel.is_public and _may_batch(module, kernel, target):
            axis = AxisAnalysis(kernel)
            for atomic in atomics:
                length = _run_length(axis, atomic.ptr)
                _batch(atomic, length if length >= _MIN_RUN else 1)


def _may_batch(module: Module, kernel: tt.Func, target: CpuTarget) -> bool:
    calls = callees_in(module)
    for function in callees_first([kernel], calls):
        for op in function.walk():
            if obstacle := _obstacle(op, function is kernel, target):
                op.remark(f"the kernel's atomics stay locked instructions, because {obstacle}")
                return False
    return all(kernel not in callees.values() for callees in calls.values())


def _obstacle(op: Op, is_in_kernel: bool, target: CpuTarget) -> str | None:
    if not isinstance(op, tt.Atomic):
        is_opaque = isinstance(op, tt.ExternElementwise) and not op.pure
        return "this may wait for another program" if op.observes_other_programs() or is_opaque else None
    if not isinstance(op, tt.AtomicRMW) or op.kind == "exch":
        return "the order of this one matters"
    if op.result.users:
        return "this one's result is used"
    if op.scope == "sys":
        return "this one's scope is the whole system"
    if not is_in_kernel or not _is_in_plain_code(op):
        return "this one is in a function that is called"
    element = op.value.type.element
    floats = (f32, f64, bf16, f16) if target.converts_f16 else (f32, f64, bf16)
    is_known = element in floats if op.kind == "fadd" else element.is_int and element.bits >= 8
    return None if is_known else f"this one is on {element}"


def _is_in_plain_code(op: Op) -> bool:
    """Not in a combiner, say, which may become a function."""
    parent = op.parent_op
    return isinstance(parent, tt.Func) or (
        isinstance(parent, scf.For | scf.While | scf.If) and _is_in_plain_code(parent)
    )


def _neutral(b: Scalars, kind: str, type: Type) -> Value:
    assert isinstance(type, FloatType | IntType)
    bits = ttc.neutral_bits(kind, type)
    return b(arith.Constant, value=type.from_bits(bits) if isinstance(type, FloatType) else type.wrap(bits), type=type)


def _run_length(axis: AxisAnalysis, pointers: Value) -> int:
    """The length of the runs of consecutive addresses. They need not be aligned, but their offsets must not wrap."""
    if not pointers.type.is_tensor:
        return 1
    if step := pointers.defined_by(tt.AddPtr):
        counted = min(axis[step.ptr].constancy[-1], axis[step.offset].aligned_run(-1))
        return max(counted, min(_run_length(axis, step.ptr), axis[step.offset].constancy[-1]))
    spread = pointers.defined_by(tt.Broadcast)
    return _run_length(axis, spread.src) if spread else axis[pointers].aligned_run(-1)


def _batch(atomic: tt.AtomicRMW, run: int) -> None:
    b, type = Scalars.ahead_of(atomic), atomic.value.type
    addresses, values = b.alloc(atomic.ptr.type.element, type.size // run), b.alloc(type.element, type.size)

    def value(inner: Scalars, index: Sequence[Int]) -> Value:
        if run > 1:  # The memory is on its way while the values are computed.
            inner.create(ttc.Prefetch, inner.extract(atomic.ptr, index), level=1)
        given = inner.extract(atomic.value, index)
        if atomic.mask is None:
            return given
        return inner(arith.Select, inner.extract(atomic.mask, index), given, _neutral(inner, atomic.kind, type.element))

    def start(inner: Scalars, index: Sequence[Int]) -> Value:
        return inner.extract(atomic.ptr, [*index[:-1], *(inner.mul(column, run) for column in index[-1:])])

    if run > 1:
        _fill(b, (*type.shape[:-1], type.shape[-1] // run), {addresses: start})
        _fill(b, type.shape, {values: value})
    else:
        _fill(b, type.shape, {addresses: start, values: value})
    b.create(ttc.Update, addresses, values, kind=atomic.kind, count=type.size, run=run)
    atomic.remark("no atomic's result is used, so this one is plain arithmetic, under locks if there are other threads")
    atomic.erase()


def _fill(b: Scalars, shape: Sequence[int], formulas: Mapping[Value, Formula]) -> None:
    """Buffers, each with its formula's elements."""
    body = b.nest(shape) if shape else b
    index = body.block.args if shape else []
    for buffer, element in {buffer: formula(body, index) for buffer, formula in formulas.items()}.items():
        body.store(body.cell(buffer, index, shape), element)
