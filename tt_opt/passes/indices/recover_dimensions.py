"""`--recover-dimensions`: give a flat block the dimensions that its divided index hides, where that saves work.

    i = pid * 1024 + arange(1024)                   row, column = arange(16)[:, None, None], arange(32)
    a = load(t + i / 64 + i % 32 * 2048)      =>    a = load(t + pid * 16 + row + column * 2048)      : 16x1x32
    x = x * sin(a)                                  x = x * reshape(broadcast(sin(a), 16x2x32))

The table is now read along its rows, and each sine is computed once. Whether threads then hand the result round, or
each computes what it needs, is left to the choice of layouts. Every element keeps its value: a dimension is dropped
only if the integer analysis finds that the value does not depend on it, and a load stays at its place among the stores.
"""

from functools import reduce

from tt_opt.analysis.float_flow import function_of
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.integers.digits import Digits, Placed, Sum
from tt_opt.dialects import arith, math, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import pointee
from tt_opt.layout.gf2 import log2
from tt_opt.passes.indices.kernels import streaming_kernels
from tt_opt.passes.indices.splitting import Splitter, parts_of
from tt_opt.passes.layouts.accesses import tensor_accesses, updated_in_place
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.simplify.cse import eliminate_common_subexpressions
from tt_opt.targets.gpu import SECTOR_BYTES
from tt_opt.targets.options import Options

_SLOW = (math.Sin, math.Cos, tt.ExternElementwise, tt.PreciseDivF, tt.PreciseSqrt)
_QUICK_CALLS = ("exp", "exp2", "rsqrt")  # These hide behind the memory, so sharing them could only narrow the accesses.
_MIN_RUN_BITS = 3  # A shorter run of neighbours is not worth a transposition.


@register_pass("recover-dimensions", target="gpu")
def run(module: Module, options: Options) -> None:
    """Split a flat block by its divided index, to compute what repeats once and to coalesce what is transposed."""
    for kernel in streaming_kernels(module):
        if any(isinstance(op, arith.DivSI | arith.RemSI) and op.result.type.is_tensor for op in kernel.walk()):
            _recover(kernel, Digits(kernel, AxisAnalysis(kernel)))


def _recover(kernel: tt.Func, digits: Digits) -> None:
    ops = kernel.walk()
    in_place = set(updated_in_place(tensor_accesses(ops)))  # Their elements stay with one thread, so with one shape.
    seeds = [op for op in ops if op not in in_place and (_is_repeated_work(op, digits) or _is_transposed(op, digits))]
    if not seeds:
        return

    def repeating_users(value: Value) -> list[Value]:
        results = [user.results[0] for user in value.users if user.results and user not in in_place]
        return [r for r in results if r.type.shape == value.type.shape and _dropped_bits(r, digits)]

    values = set(reachable([op.result for op in seeds if op.results], repeating_users))
    stores = [op for op in seeds if isinstance(op, tt.Store)]
    ends = [Placed.whole(value) for value in (*values, *(op.ptr for op in stores))]
    parts = parts_of(ends)
    if any(placed.value.op in in_place for placed in parts):
        return
    for op in seeds:
        op.remark("this is done in the dimensions that the divided index hides")
    values |= {p.value for p in parts if isinstance(p.value.op, tt.Load) and p.value.type.is_tensor}
    splitter = Splitter(digits, parts_of([*ends, *map(Placed.whole, values)]))
    flat = {op: splitter.flat(op) for op in ops if op.results and op.results[0] in values}
    for store in stores:
        splitter.split_store(store)
    for op, value in flat.items():
        op.replace_with(value)
    canonicalize(kernel)
    eliminate_common_subexpressions(kernel)


def _dropped_bits(value: Value, digits: Digits) -> int:
    """Those of an element's position on which it does not depend."""
    return value.type.size - 1 & ~digits.bits(Placed.whole(value)) if value in digits.transparent else 0


def _is_repeated_work(op: Op, digits: Digits) -> bool:
    """Neighbours that are equal already share their work, since they are in one thread. Others do not."""
    is_slow = isinstance(op, _SLOW) and function_of(op) not in _QUICK_CALLS
    if not is_slow or op.result not in digits.transparent:
        return False
    equal_runs = Placed.whole(op.result).bits_within(digits.axis[op.result].constancy)
    return bool(_dropped_bits(op.result, digits) & ~equal_runs)


def _is_transposed(op: Op, digits: Digits) -> bool:
    """Whether neighbours in the tensor are sectors apart in memory, while a hidden dimension is contiguous."""
    if not isinstance(op, tt.Load | tt.Store) or (op.result if op.results else op.ptr) not in digits.transparent:
        return False
    pointer, offset = Placed.whole(op.ptr), Sum()
    starts = pointer.shifts
    while isinstance(pointer.value.op, tt.AddPtr | tt.Broadcast):
        pointer, *offsets = pointer.operands()
        offset = reduce(Sum.plus, map(digits.sum, offsets), offset)
    if abs(offset.factor_of(0)) * pointee(op.ptr.type).element_bytes < SECTOR_BYTES:
        return False
    hidden = [bit for bit in range(log2(op.ptr.type.size)) if bit not in starts]
    return any(all(offset.factor_of(bit + at) == 1 << at for at in range(_MIN_RUN_BITS)) for bit in hidden)
