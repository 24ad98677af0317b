"""What the layout passes need to know about a load, a store or an atomic."""

from math import gcd
from typing import NamedTuple

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.shared_access import VECTOR_BYTES, WORD_BYTES
from tt_opt.analysis.tuning_hints import widest_vector
from tt_opt.dialects import arith, scf, tt, ttg
from tt_opt.dialects.builtin import module_of
from tt_opt.dialects.encodings import Ints
from tt_opt.ir import Op, Value
from tt_opt.ir.graphs import ends, reachable
from tt_opt.ir.types import pointee
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.targets.gpu import LINE_BYTES, gpu_named

Access = tt.Load | tt.Store | tt.Atomic
_MAX_TABLE_SIZE = 256
_MAKES_BOUNDS = (
    *(tt.MakeRange, tt.Rearrangement, ttg.ConvertLayout, arith.Constant),
    *(arith.AddI, arith.SubI, arith.MulI, arith.AndI, arith.ExtSI, arith.CmpI),
)
_SUMS = (tt.AddPtr, tt.Broadcast, ttg.ConvertLayout, arith.ExtSI, arith.AddI, arith.SubI)
_KEEPS_STEPS = (
    *(tt.AddPtr, tt.Broadcast, ttg.ConvertLayout, arith.ExtSI, arith.ExtUI, arith.TruncI),
    *(arith.AddI, arith.SubI, arith.RemSI, arith.RemUI, arith.MinSI, arith.MaxSI),
)


class Pattern(NamedTuple):
    """How the addresses of an access run. Lengths are in elements."""

    order: Ints  # The dimensions, from the most contiguous.
    vector: int  # The most that one instruction can move along `order[0]`.
    constancy: Ints
    repeats: Ints  # The runs that a thread loads only once.
    is_contiguous: bool  # False if `order` is only a guess.
    element_bytes: int
    table: int | None  # The most addresses that it can have, if it looks a small table up.


def tensor_accesses(ops: list[Op]) -> list[Access]:
    return [op for op in ops if isinstance(op, Access) and op.operands[0].type.is_tensor]


def pattern_of(op: Access, axes: AxisAnalysis) -> Pattern:
    info, shape = axes[op.ptr], op.ptr.type.shape

    likely = _unit_steps(op.ptr, {}) if max(info.contiguity) == 1 < len(shape) else frozenset()

    def merit(dim: int) -> tuple[int, bool, bool, int]:
        return info.contiguity[dim], info.constancy[dim] < shape[dim], dim in likely, dim

    order = tuple(sorted(range(len(shape)), key=merit, reverse=True))
    element_bytes = pointee(op.ptr.type).element_bytes
    legal = axes.vector_width(op.ptr, order[0], getattr(op, "mask", None))
    if _only_edges_are_masked(op) and not _may_be_copied_ahead(op, legal * element_bytes):
        legal = axes.vector_width(op.ptr, order[0], None)
    vector = min(widest_vector(op, legal), max(1, _widest_bytes(op) // element_bytes))
    repeats, is_contiguous = repeated_runs(op, axes), info.contiguity[order[0]] > 1
    return Pattern(order, vector, info.constancy, repeats, is_contiguous, element_bytes, _table(op.ptr, axes))


def repeated_runs(op: Access, axes: AxisAnalysis) -> Ints:
    """Along each dimension, how many neighbours are one and the same load."""
    if not isinstance(op, tt.Load) or op.is_volatile:
        return (1,) * op.ptr.type.rank
    return tuple(map(min, zip(*(axes[value].constancy for value in op.operands if value.type.is_tensor))))


def _table(pointer: Value, axes: AxisAnalysis) -> int | None:
    op = unconverted(pointer).op
    if not isinstance(op, tt.AddPtr) or axes[op.ptr].constancy != op.ptr.type.shape:
        return None
    bounds = axes[op.offset].bounds
    return bounds.high - bounds.low + 1 if bounds.high - bounds.low < _MAX_TABLE_SIZE else None


def is_strided(load: tt.Load, axes: AxisAnalysis) -> bool:
    """Whether each of its addresses is known to lie in a cache line of its own, as down the column of a matrix."""
    info, shape = axes[load.ptr], load.ptr.type.shape
    dims = [dim for dim, size in enumerate(shape) if info.constancy[dim] < size]
    least = LINE_BYTES // load.result.type.element_bytes
    return max(info.contiguity) == 1 and bool(dims) and all(_spacing(load.ptr, dim, axes) >= least for dim in dims)


def _spacing(address: Value, dim: int, axes: AxisAnalysis) -> int:
    """A number of elements that divides all distances along `dim`, going by the terms that vary there."""

    def varying_terms(value: Value) -> list[Value]:
        terms = value.op.operands if isinstance(value.op, _SUMS) else []
        return [term for term in terms if axes[term].constancy[dim] < term.type.shape[dim]]

    def divisor(term: Value) -> int:
        is_scaled = axes[term].contiguity[dim] == 1 and not term.type.element.is_pointer
        return axes[term].divisibility[dim] if is_scaled else 1

    return gcd(*map(divisor, ends(address, varying_terms)))


def _unit_steps(value: Value, known: dict[Value, frozenset[int]]) -> frozenset[int]:
    """The dimensions along which a range reaches an address unscaled, so that it mostly grows by 1, as `i % n` does."""
    if value not in known:
        op, dims = value.op or value.block.parent_op, set[int]()
        if isinstance(op, tt.MakeRange):
            dims = {0}
        elif isinstance(op, tt.ExpandDims):
            dims = {dim + (dim >= op.axis) for dim in _unit_steps(op.src, known)}
        elif isinstance(op, scf.For) and value.type.is_tensor:
            dims = set(_unit_steps(op.inits[value.index - (value.op is None)], known))
        elif isinstance(op, _KEEPS_STEPS):
            dims = {dim for operand in op.operands for dim in _unit_steps(operand, known)}
        known[value] = frozenset(dims)
    return known[value]


def _may_be_copied_ahead(op: Access, vector_bytes: int) -> bool:
    """A pipeline's copy cannot take narrower vectors at the edges. Only TMA copies less than a word at a time."""
    loop, target = op.enclosing(scf.For), gpu_named(module_of(op).target)
    if not (isinstance(op, tt.Load) and loop and ("tt.num_stages" in loop.attrs or loop.find(tt.Dot))):
        return False
    return vector_bytes >= WORD_BYTES or bool(target and target.has_tma)


def _only_edges_are_masked(op: Access) -> bool:
    """Then the back end gives whole vectors to the threads inside."""
    if not isinstance(op, tt.Load | tt.Store) or op.mask is None:
        return False
    makers = (value.op for value in reachable([op.mask], _tensor_operands))
    return all(isinstance(x, _MAKES_BOUNDS) and getattr(x, "predicate", "") not in ("eq", "ne") for x in makers)


def _tensor_operands(value: Value) -> list[Value]:
    return [operand for operand in value.op.operands if operand.type.is_tensor] if value.op else []


def _widest_bytes(op: Access) -> int:
    """Of atomics only float additions come in vectors: pairs of halves, and on newer chips 16 bytes."""
    if not isinstance(op, tt.Atomic):
        return VECTOR_BYTES
    if not isinstance(op, tt.AtomicRMW) or op.kind != "fadd" or op.value.type.element.bits == 64:
        return 1
    target = gpu_named(module_of(op).target)
    return VECTOR_BYTES if target and target.has_vector_atomics else 4


def updated_in_place(accesses: list[Access]) -> list[Access]:
    """The loads and stores of buffers that the kernel both reads and writes.

    Nothing orders one thread's store against another's load, so such kernels rely on each element staying with one
    thread: these accesses must agree on a layout, and must not get one in which several warps load the same element.
    """
    loads: dict[Access, Value] = {op: _buffer(op.ptr) for op in accesses if isinstance(op, tt.Load)}
    stores: dict[Access, Value] = {op: _buffer(op.ptr) for op in accesses if isinstance(op, tt.Store)}
    both = set(loads.values()) & set(stores.values())
    return [op for op, buffer in (*loads.items(), *stores.items()) if buffer in both]


def _buffer(pointer: Value) -> Value:
    """The pointer from which another was derived by offsets."""
    while True:
        owner = pointer.op or pointer.block.parent_op
        if isinstance(owner, scf.For):
            sources = [owner.inits[pointer.index - (pointer.op is None)]]
        else:
            sources = [value for value in pointer.op.operands if value.type.element.is_pointer] if pointer.op else []
        if not sources or isinstance(owner, tt.Load):
            return pointer
        pointer = sources[0]
