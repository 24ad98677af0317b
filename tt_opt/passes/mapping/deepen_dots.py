"""`--deepen-dots`: run several iterations of a product as one, where each reads only a few bytes of every row.

    for k in range(0, n, 32):                       for k in range(0, whole, 128):
        acc = dot(a[64 x 32], b[32 x 64], acc)  =>      acc = dot(a[64 x 128], b[128 x 64], acc)
                                                    for k in range(whole, n, 32):  as it was

A warp's copy takes a cycle for each cache line that it touches, however little of it. So rows of 16 bytes, as 32
weights of 4 bits make, come at an eighth of the speed. All that differs between the iterations gets a dimension for
them, which the loads and the dot take as part of K. Each element is computed as before, from the same addresses, and
the loop writes nothing. A dot promises no order for its sum.
"""

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Value, markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.graphs import reachable
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import i32, i64
from tt_opt.passes.layouts.dots import is_decoded
from tt_opt.passes.mapping.program_dimension import Lifter, can_lift
from tt_opt.passes.mapping.streams import bytes_loaded, likely_loops, moving_loads
from tt_opt.passes.pipelining.latencies import NUM_STAGES
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.carry_offsets import carry_offsets, is_uniform
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.passes.ttir.loop_unroll import split_point
from tt_opt.targets.gpu import LINE_BYTES
from tt_opt.targets.options import Options

_SWAP_OUTER = (1, 0, 2)
_MAX_FACTOR = 4
_MAX_ITERATION_BYTES = 24 << 10
_MIN_ITERATIONS = 4  # That are left.


@register_pass("deepen-dots", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Run several iterations of a product as one, if its quantised weights or gathered tokens come in short rows."""
    loops = [loop for loop in likely_loops(module) if _is_quantised_or_gathered_product(loop)]
    if not loops:
        return
    axis = AxisAnalysis(module)
    factors = {loop: factor for loop in loops if (factor := _factor(loop, axis)) > 1}
    for loop in list(factors):
        if reason := _obstacle(loop):
            loop.remark(f"the iterations of this loop are not run together: {reason}")
            del factors[loop]
    if not factors:
        return
    carry_offsets(module)
    for loop, factor in factors.items():
        loop.remark(f"{factor} iterations of this loop run as one, which reads longer rows")
        _deepen(*_whole_groups(loop, factor), factor)
    erase_dead_ops(module)


def _is_quantised_or_gathered_product(loop: scf.For) -> bool:
    """Boxes of plain numbers are left to TMA, which minds short rows less."""
    dots = loop.find(tt.Dot)
    if len(dots) != 1 or (dot := dots[0]).result.type.rank != 2 or dot.c not in loop.carried:
        return False
    is_sum = loop.yielded[dot.c.index - 1] is dot.result and len(dot.c.uses()) == len(dot.result.uses()) == 1
    return is_sum and (is_decoded(dot.b) or _is_gathered(dot.a))


def _is_gathered(tile: Value) -> bool:
    pointers = [tile.op.ptr] if isinstance(tile.op, tt.Load) else []
    sources = reachable(pointers, lambda value: value.op.operands if value.op else passed_to(value))
    return any(isinstance(value.op, tt.Load) and value.type.is_tensor for value in sources)


def _factor(loop: scf.For, axis: AxisAnalysis) -> int:
    """By the shortest rows that run along K."""
    (dot,), tiles = loop.find(tt.Dot), [load for load in moving_loads(loop) if load.ptr.type.rank == 2]
    dims = {load: int(load.result is dot.a) for load in tiles}
    along_k = {load.result.type: dim for load, dim in dims.items() if axis[load.ptr].contiguity[dim] > 1}
    row_bytes = min((type.shape[dim] * type.element_bytes for type, dim in along_k.items()), default=LINE_BYTES)
    most = min(LINE_BYTES // row_bytes, _MAX_FACTOR, _MAX_ITERATION_BYTES // max(bytes_loaded(tiles), 1))
    if (count := trip_count(loop)) is not None:
        most = min(most, count // _MIN_ITERATIONS)
    return 1 << max(most.bit_length() - 1, 0)


def _obstacle(loop: scf.For) -> str | None:
    for op in loop.body.without_terminator():
        is_plain_load = isinstance(op, tt.Load) and not op.is_volatile
        if op.regions or op.observes_hardware() or (op.effects() and not is_plain_load):
            return f"{op.name} must keep its place"
        if op.operands and not (isinstance(op, tt.Dot) or can_lift(op)):
            return f"{op.name} has no form for several iterations"
    for carried, yielded in zip(loop.carried, loop.yielded):
        if not isinstance(yielded.op, tt.Dot) and not _has_fixed_step(loop, carried, yielded):
            return "it carries a value that does not move by a fixed step"
    return None


def _has_fixed_step(loop: scf.For, carried: Value, yielded: Value) -> bool:
    op = yielded.op
    if not isinstance(op, arith.AddI | tt.AddPtr) or op.operands[0] is not carried:
        return False
    return not loop.contains(step := op.operands[1]) and (is_uniform(step) or not step.type.is_tensor)


def _whole_groups(loop: scf.For, factor: int) -> tuple[scf.For, Value]:
    """A loop over the iterations that fill groups, and the step that it is to take."""
    b, count = Builder.before(loop), trip_count(loop)
    if count and count % factor == 0:  # There are several groups, so one is shorter than half of the type's range.
        return loop, arith.constant(b, arith.constant_value(loop.step) * factor, loop.step.type)
    split, long_step = split_point(b, loop, factor)
    main = b.clone(loop)
    main.upper = loop.lower = split
    loop.inits = main.results
    loop.attrs |= {NUM_STAGES: 1, markers.LEFTOVER: UNIT}
    return main, long_step


def _deepen(loop: scf.For, long_step: Value, factor: int) -> None:
    (dot,), ops = loop.find(tt.Dot), loop.body.without_terminator()
    b, end = Builder.at_start(loop.body), Builder.before(loop.body.terminator)
    counters = []
    for counter in [value for value in loop.body.args if value is not dot.c]:
        step, users = _step_of(loop, counter), [user for user in counter.users if user in ops]
        counters.append(_in_each_iteration(b, counter, step, factor))
        counter.replace_uses(counters[-1], users)
        if counter is not loop.induction:
            steps = end(arith.MulI, step, arith.constant(end, factor, step.type))
            loop.set_yielded(counter.index - 1, _moved(end, counter, steps))
    loop.step = long_step
    following = reachable(counters, lambda value: [made for op in value.users if op is not dot for made in op.results])
    moving = dict.fromkeys(following)
    for value in [value for value in moving if value not in counters]:
        value.type = value.type.with_shape((factor, *value.type.shape))
    lifter = Lifter(moving, factor)
    for op in [op for op in ops if op is not dot]:
        lifter.lift(op)
    b = Builder.before(dot)
    dot.a, dot.b = lifter.lifted(b, dot.a), lifter.lifted(b, dot.b)
    axis = AxisAnalysis(loop.enclosing(tt.Func) or loop)
    for load in [op for op in loop.find(tt.Load) if op.result.type.rank == 3 and min(op.result.type.shape) > 1]:
        runs = axis[load.ptr].contiguity[1:]
        _load_as_matrix(load, runs.index(max(runs)))
    dot.a, dot.b = _folded(b, dot.a, 1), _folded(b, dot.b, 0)


def _step_of(loop: scf.For, counter: Value) -> Value:
    """Made before the loop. A pointer's has 64 bits, so that its multiples do not wrap."""
    if counter is loop.induction:
        return loop.step
    b, addition = Builder.before(loop), loop.yielded[counter.index - 1].op
    assert addition is not None
    step = addition.operands[1]
    if step.op and loop.contains(step):  # The constant or the extension that `carry_offsets` has made.
        step = b.clone(step.op).result
    return b(arith.ExtSI, step, type=i64) if counter.type.is_pointer and step.type is not i64 else step


def _in_each_iteration(b: Builder, counter: Value, step: Value, factor: int) -> Value:
    type = step.type.with_shape((factor,))
    index = b(tt.MakeRange, start=0, end=factor)
    if step.type is not i32:
        index = b(arith.ExtSI if step.type is i64 else arith.TruncI, index, type=type)
    first = b(tt.Splat, counter, type=counter.type.with_shape((factor,)))
    return _moved(b, first, b(arith.MulI, index, b(tt.Splat, step, type=type)))


def _moved(b: Builder, counter: Value, distance: Value) -> Value:
    return b(tt.AddPtr if counter.type.element.is_pointer else arith.AddI, counter, distance)


def _folded(b: Builder, value: Value, dim: int) -> Value:
    """The iterations' matrices side by side along `dim`."""
    count, rows, columns = value.type.shape
    shape = (rows, count * columns) if dim else (count * rows, columns)
    if (number := arith.constant_value(value)) is not None:
        return arith.constant(b, number, value.type.with_shape(shape))
    source = value
    if dim:
        is_turned = isinstance(value.op, tt.Trans) and value.op.order == _SWAP_OUTER
        source = value.op.operands[0] if value.op and is_turned else b(tt.Trans, value, order=_SWAP_OUTER)
    if isinstance(source.op, tt.Reshape) and source.op.src.type.shape == shape and not source.op.allow_reorder:
        return source.op.src
    return b(tt.Reshape, source, type=value.type.with_shape(shape))


def _load_as_matrix(load: tt.Load, dim: int) -> None:
    """Neighbouring threads then read what neighbouring iterations did."""
    b, type = Builder.before(load), load.result.type
    count, rows, columns = type.shape
    operands = [_folded(b, operand, dim) for operand in load.operands]
    matrix = b.rebuild(load, operands, [type.with_shape(operands[0].type.shape)]).result
    if dim:
        load.replace_with(
            b(tt.Trans, b(tt.Reshape, matrix, type=type.with_shape((rows, count, columns))), order=_SWAP_OUTER)
        )
    else:
        load.replace_with(b(tt.Reshape, matrix, type=type))
