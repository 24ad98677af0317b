"""Dots with few rows, as when a model decodes. Reading B is most of the work, so it is read once, where it lies.

    ttc.dot %acc rows %rows { a } { b }     =>     if %rows is small, and no mask cuts B:
                                                     for each chunk of K:
                                                       %sums = 0
                                                       for each 8 rows of memory that B lies in, and along them:
                                                         %b = a few vectors of B, converted
                                                         for %m below %rows:  %sums[%m] += A[%m] * %b
                                                       %acc += %sums
                                                   ttc.dot, for the steps that are left

A dot may add its products in any order. But a row must get the same bits in any batch and in any tile, so floats are
added in one order here and in the dot that is left: see thin_kernels.py.
"""

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.nests import Linearizer, conjuncts, dependences
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import i32
from tt_opt.passes.cpu.contraction import keep_unfused
from tt_opt.passes.cpu.dot_fma import instruction_for
from tt_opt.passes.cpu.dot_gathers import pads_with_zeros
from tt_opt.passes.cpu.dot_operands import add_and_multiply, clear_accumulator, edge_steps, widened
from tt_opt.passes.cpu.interiors import assume_interior
from tt_opt.passes.cpu.lanes import shuffle
from tt_opt.passes.cpu.scalars import Int, Scalars, folded, is_number, needed_ops
from tt_opt.passes.cpu.thin_kernels import COLUMN, ROW, STEP, AlongK, AlongN, Chunk, Kernel, Turned, streamed_loads
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.targets.cpu import CpuTarget
from tt_opt.targets.options import Options

_FEW_ROWS, _FEW_ROWS_FOR_SPECIAL_UNITS = 16, 4  # AMX and VNNI soon make up for packing B.


@register_pass("thin-dots", target="cpu")
def run(module: Module, options: Options) -> None:
    """Multiply few rows with a matrix that is read once and not packed."""
    target = target_of(module, options)
    for dot in module.find(ttc.Dot):
        if markers.NOT_THIN not in dot.attrs and (kernel := _kernel_for(dot, target)):
            keep_unfused(dot.walk())
            _peel(dot, kernel)
            kernel.lower_rest(dot)
    erase_dead_ops(module)


def _kernel_for(dot: ttc.Dot, target: CpuTarget) -> Kernel | None:
    (m, n, k), block, is_float = dot.shape, dot.b.block, dot.types[2].is_float
    ops = [op for region in dot.regions for op in region.block.without_terminator()]
    if not all(op.traits & ELEMENTWISE or isinstance(op, tt.Load) or not op.operands for op in ops):
        return None
    if not (loads := streamed_loads(block)):
        return None
    plain = target._replace(features=target.features - {"avx512bf16", "avx512vnni", "avxvnni"})
    is_special = instruction_for(dot, target, is_whole=True) != instruction_for(dot, plain, is_whole=True)
    # AMX and AVX512-BF16 round in ways of their own, so floats take them for any number of rows, or for none.
    if is_special and is_float and (m > _FEW_ROWS or (m == _FEW_ROWS and target.has("amx-bf16"))):
        return None
    most_rows = _FEW_ROWS_FOR_SPECIAL_UNITS if is_special and not is_float else _FEW_ROWS
    # Without a mask, a single product of 16 rows is mostly one tile of many, whose programs share B.
    if not dot.rows and m > most_rows // (2 if is_number(dot.steps, 1) and not _row_bounds(dot) else 1):
        return None
    along_k, along_n = (local_strides(block, index) for index in block.args[ROW:])
    kind: type[Kernel] = AlongN
    if sum((along_k.get(op.ptr, 0) in (0, 1)) - (along_n.get(op.ptr, 0) in (0, 1)) for op in loads) > 0:
        kind = Turned if is_float and m > most_rows else AlongK
    kernel = kind(dot, plain, most_rows)
    return kernel if kernel.fits(n, k) else None


def _peel(dot: ttc.Dot, kernel: Kernel) -> None:
    """Do the steps that the kernel can ahead of the dot."""
    b, (m, n, k) = Scalars.ahead_of(dot), dot.shape
    block = dot.a.block
    filled = None if dot.rows else Linearizer(b, block, {block.args[ROW]: m}).false_from(_row_bounds(dot))
    rows = b.min(dot.rows or b.resize(m if filled is None else filled, i32), m)
    tests = [b.compare("sgt", rows, 0), b.compare("sle", rows, kernel.most_rows), b.compare("sgt", dot.steps, 0)]
    thin, thick = b.branch(b.all(tests), [i32])
    thick.finish([thick.value(0)])
    steps = thin.sub(dot.steps, edge_steps(thin, dot))
    copy = kernel.dot = thin.clone(dot)
    ahead, conditions = Scalars.ahead_of(copy), []
    for region, extents, lanes in zip(copy.regions, ((rows, k), (k, n)), (COLUMN, kernel.lanes_of_b)):
        block, end = region.block, region.block.terminator
        end.set_operand(0, widened(Scalars.ahead_of(end), end.operands[0], kernel.element))
        conditions.append(assume_interior(ahead, block, dict(zip(block.args, (steps, *extents))), block.args[lanes]))
    inside, outside = thin.branch(thin.all(conditions), [i32])
    outside.finish([outside.value(0)])
    (done,) = thin.finish(inside.finish([_in_chunks(inside, kernel, steps, rows, filled is not None)]))
    copy.erase()
    dot.attrs[markers.NOT_THIN] = UNIT
    dot.remark(f"with up to {kernel.most_rows} rows, B is not packed but read once, along {kernel.direction}")
    if is_number(dot.steps, 1):
        b.when(b.compare("eq", done, 0)).insert(dot.detach())
        return
    dot.steps = b.value(b.sub(dot.steps, done))
    for region in dot.regions:
        step = region.block.args[STEP]
        users, inner = list(step.users), Scalars(region.block, region.block.first, dot)
        step.replace_uses(inner.value(inner.add(step, done)), users)


def _row_bounds(dot: ttc.Dot) -> list[Value]:
    """The tests, the same in all steps, beyond which the rows of A are loaded as zeros."""
    block, sources = dot.a.block, dependences(dot.a.block)
    load = block.terminator.operands[0].defined_by(tt.Load)
    if not load or not load.mask or not pads_with_zeros(load):
        return []
    parts = [part for part in conjuncts(load.mask) if sources.get(part) == {block.args[ROW]}]
    return [part for part in parts if all(map(can_speculate, needed_ops(block, [part])))]


def _in_chunks(b: Scalars, kernel: Kernel, steps: Int, rows: Int, has_rows_of_zeros: bool) -> Value:
    """Gives how many steps are done.

    Rows of zeros, whose results are needed, get nothing if B is finite. A column that is not would show in each row's
    sums. Then they are dropped, and the dot does that chunk and the later ones.
    """
    dot, (m, n, k) = kernel.dot, kernel.dot.shape
    sums, most = b.alloc(kernel.sum, min(m, kernel.most_rows) * n), max(kernel.depth // k, 1)
    order = [kernel.columns.index(column) for column in sorted(kernel.columns)]

    def add_chunk(b: Scalars, chunk: Chunk, is_next: Int) -> Int:
        kernel.sum_chunk(b, chunk)
        is_taken = b.all([is_next, _is_finite(b, kernel, sums)]) if has_rows_of_zeros and kernel.sum.is_float else True
        taken = b.when(is_taken) if isinstance(is_taken, Value) else b
        if has_rows_of_zeros:
            clear_accumulator(taken, dot)
        body = taken.loop(0, taken.mul(rows, n), len(order))
        totals = body(ttc.Load, body.offset(sums, body.args[0]), type=kernel.sum.with_shape((len(order),)))
        kernel.add_to(body, body.offset(dot.acc, body.args[0]), shuffle(body, order, totals))
        return b.select(is_taken, chunk.steps, 0)

    if isinstance(known := folded(steps), int) and known <= most:
        return b.value(add_chunk(b, Chunk(sums, 0, known, known, rows), True))
    body = b.loop(0, steps, most, [b.value(0)])
    body.op.attrs[markers.MAY_LAST] = UNIT
    first, done = body.args
    chunk = Chunk(sums, first, body.min(body.sub(steps, first), most), most, rows)
    return body.finish([body.value(body.add(done, add_chunk(body, chunk, body.compare("eq", done, first))))])[0]


def _is_finite(b: Scalars, kernel: Kernel, row: Value) -> Int:
    (_, n, _), (add, multiply) = kernel.dot.shape, add_and_multiply(kernel.sum)
    zeros = b.value(0, kernel.sum.with_shape((min(n, kernel.lanes),)))
    body = b.loop(0, n, zeros.type.size, [zeros])
    nothing = body(multiply, body(ttc.Load, body.offset(row, body.args[0]), type=zeros.type), zeros)
    (total,) = body.finish([body(add, body.args[1], nothing)])
    return b.compare("eq", b(ttc.AnyLane, b(arith.CmpF, total, total, predicate="uno")), False)
