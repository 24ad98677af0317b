"""Products of matrices, in each form that triton-cpu gives them. Any target can run any form."""

from collections.abc import Sequence
from math import prod

from tt_opt.dialects import arith, math, triton_cpu, tt, vector, x86
from tt_opt.dialects.memref import item_of, sizes_of
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import i32, i64
from tt_opt.passes.cpu.scalars import Int, Scalars, folded
from tt_opt.passes.triton_cpu.accesses import load, store
from tt_opt.passes.triton_cpu.tensors import Rules, ramp, reshaped, resized, transposed
from tt_opt.passes.triton_cpu.views import view_of


def _dot(b: Scalars, op: Op, lhs: Value, rhs: Value, acc: Value) -> Value:
    """In full precision: triton-cpu too ignores a request for tf32."""
    sums = acc.type.element
    if any(x.type.element.is_int != sums.is_int or x.type.element.bits > sums.bits for x in (lhs, rhs)):
        raise op.error(f"products of {lhs.type.element} and {rhs.type.element} cannot be summed in {sums}")
    if lhs.type.element.bits != rhs.type.element.bits:
        lhs, rhs = resized(b, lhs, sums), resized(b, rhs, sums)
    return b(tt.Dot, lhs, rhs, acc)


def _contract(b: Scalars, op: vector.Contract) -> list[Value]:
    """Each subscript counts batches, rows, columns or terms. With those of a kind merged, it is a `tt.dot`."""
    if op.kind is not vector.SUM:
        raise op.error(f"{op.name} can be compiled only as a sum")
    left, right, out = op.subscripts
    sizes = dict(zip(left + right, op.lhs.type.shape + op.rhs.type.shape))
    batches = [dim for dim in out if dim in left and dim in right]
    rows, columns = [dim for dim in out if dim not in right], [dim for dim in out if dim not in left]
    terms = [dim for dim in left if dim not in out]

    def matrix(value: Value, subscripts: list[int], first: list[int], second: list[int]) -> Value:
        groups = [batches, first, second] if batches else [first, second]
        value = transposed(b, value, [subscripts.index(dim) for group in groups for dim in group])
        return reshaped(b, value, tuple(prod(sizes[dim] for dim in group) for group in groups))

    lhs, rhs = matrix(op.lhs, left, rows, terms), matrix(op.rhs, right, terms, columns)
    total, order = _dot(b, op, lhs, rhs, matrix(op.acc, out, rows, columns)), batches + rows + columns
    return [transposed(b, reshaped(b, total, tuple(sizes[dim] for dim in order)), [order.index(dim) for dim in out])]


def _unpacked(b: Scalars, packed: Value) -> Value:
    """The K x N matrix, from one in which each 32-bit word holds neighbours along K."""
    (rows, columns), count = packed.type.shape, x86.per_word(packed.type)
    words = reshaped(b, packed, (rows, columns // count, count))
    return reshaped(b, transposed(b, words, (0, 2, 1)), (rows * count, columns // count))


def _tile_product(b: Scalars, op: x86.TileProduct) -> list[Value]:
    lhs, rhs = op.lhs, _unpacked(b, op.rhs)
    if isinstance(op, x86.TileMulI) and (op.is_lhs_unsigned or op.is_rhs_unsigned):
        lhs, rhs = resized(b, lhs, i32, not op.is_lhs_unsigned), resized(b, rhs, i32, not op.is_rhs_unsigned)
    return [_dot(b, op, lhs, rhs, op.acc)]


def _lane_dot(b: Scalars, op: x86.LaneDot) -> list[Value]:
    count, sums = x86.per_word(op.a.type), op.result.type.element

    def lane(inner: Scalars, index: list[Value]) -> Value:
        total = inner.extract(op.acc, index)
        for place in reversed(range(count)):  # The order of `vdpbf16ps`.
            at = [inner.add(inner.mul(index[0], count), place)]
            x, y = (resized(inner, inner.extract(operand, at), sums) for operand in (op.a, op.b))
            total = inner(math.Fma, x, y, total) if sums.is_float else inner.value(inner.add(total, inner.mul(x, y)))
        return total

    return [b.generate(op.result.type, lane)]


def _library_products(b: Scalars, op: triton_cpu.BrgemmExecute) -> Sequence[Value]:
    handle = op.handle.defined_by(triton_cpu.BrgemmCreate)
    numbers = [folded(size) for size in (handle.m, handle.n, handle.k)] if handle else []
    sizes = [size for size in numbers if isinstance(size, int) and size > 0 and size.bit_count() == 1]
    if handle is None or len(sizes) != 3:
        raise op.error("the handle must come from a triton_cpu.brgemm_create whose sizes are constant powers of two")
    m, n, k = sizes
    result = view_of(b, op, op.c).address(b), ramp(b, (m, n), [b.resize(handle.ldc, i64), 1])
    body = b.loop(0, b.resize(op.count, i32), 1, [load(b, result)])
    step, total = body.args

    def block(memref: Value, shape: tuple[int, int], row_stride: Int, step_bytes: Value) -> Value:
        step_elements = body(
            arith.DivSI, resized(body, step_bytes, i64), body.value(item_of(memref).element_bytes, i64)
        )
        start = body.offset(view_of(body, op, memref).address(body), body.mul(body.resize(step, i64), step_elements))
        return load(body, (start, ramp(body, shape, [body.resize(row_stride, i64), 1])))

    count = x86.per_word(item_of(op.b))
    if sizes_of(op.b)[-1:] == (n * count,):  # The kernel has packed it already.
        rhs = _unpacked(body, block(op.b, (k // count, n * count), handle.ldb, op.b_step_bytes))
    else:
        rhs = block(op.b, (k, n), handle.ldb, op.b_step_bytes)
    [total] = body.finish([_dot(body, op, block(op.a, (m, k), handle.lda, op.a_step_bytes), rhs, total)])
    return store(b, result, total)


RULES: Rules = {
    triton_cpu.Dot: lambda b, op: [_dot(b, op, op.a, op.b, op.c)],
    triton_cpu.BrgemmExecute: _library_products,
    vector.Contract: _contract,
    x86.TileZero: lambda b, op: [arith.constant(b, 0, op.result.type)],
    x86.TileProduct: _tile_product,
    x86.LaneDot: _lane_dot,
}
