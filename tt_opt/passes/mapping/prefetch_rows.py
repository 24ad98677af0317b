"""`--prefetch-rows`: ask L2 for the rows that a loop will work on next.

    for i in range(n):                    for i in range(n):
        a = load(x + i)           =>          prefetch(x + i + 1), if i + 1 < n
        store(y + i, a / sum(a))              a = load(x + i)
                                              store(y + i, a / sum(a))

Memory is then busy while the threads reduce, and the next load waits only for L2. A prefetch holds no register and
changes no value, whatever is stored meanwhile. So it needs no test for aliases, and the grid may set its distance.

A loop that writes one long row gets the same for its next group of tiles, as it has too few warps to hide the wait.
"""

from functools import partial, reduce

from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.origins import address_of, passed_to, roots_of
from tt_opt.dialects import arith, scf, tt, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Value, ValueMap
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import Type, i1, i32, i64
from tt_opt.passes.mapping.streams import bytes_loaded, moving_loads, streaming_loops, uncast, works_by_rows
from tt_opt.passes.pipelining.dependences import in_order, producers
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.licm import can_speculate
from tt_opt.targets.gpu import SECTOR_BYTES
from tt_opt.targets.options import Options

# For all programs together. That keeps an H100's memory busy; with much more, lines are evicted before they are used.
_BYTES_AHEAD = 4 << 20
_MAX_DISTANCE = 8
_MAX_ITERATION_BYTES = 40 << 10
_FEW_ELEMENTS = 16
_MIN_ROW_TILE = 2048


@register_pass("prefetch-rows", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Fetch into L2 what comes next, in loops without dots that reduce and store rows, or write a long one."""
    loops = [loop for loop in streaming_loops(module) if works_by_rows(loop)]
    along_rows = [loop for loop in module.find(scf.For) if markers.GROUPED in loop.attrs and loop.find(tt.Store)]
    if not loops and not along_rows:
        return
    axis = AxisAnalysis(module)
    for loop, loads in {loop: _new_tiles_of_a_row(loop, axis) for loop in along_rows}.items():
        if loads:
            loop.remark("the next group of this row's tiles is prefetched into L2")
            next_one = arith.constant(Builder.before(loop), 1)
            _prefetch_iteration(Builder.at_start(loop.body), loop, loads, loop.body.args, next_one)
    for loop in loops:
        loads = [load for load in moving_loads(loop) if _is_predictable(load, loop) and _pays(load, loop, axis)]
        if bytes_loaded(loads) > _MAX_ITERATION_BYTES:
            loop.remark("nothing is prefetched: this loop's tiles are large enough to keep memory busy")
        elif bytes_loaded(loads) >= SECTOR_BYTES:
            loop.remark("the rows of later iterations are prefetched into L2")
            _prefetch(loop, loads)


def _new_tiles_of_a_row(loop: scf.For, axis: AxisAnalysis) -> list[tt.Load]:
    """Not those of a buffer that an earlier pass over the row has only read: they are in L2 already."""
    passes = [op for op in loop.block if isinstance(op, scf.For) and op.is_before(loop) and not op.find(tt.Store)]
    pointers = [address for other in passes for op in other.body if (address := address_of(op))]
    seen = {root for pointer in pointers for root in roots_of(pointer)}
    loads = [load for load in moving_loads(loop) if load.ptr.type.shape[-1:] >= (_MIN_ROW_TILE,)]
    loads = [load for load in loads if axis[load.ptr].contiguity[-1] * load.result.type.element_bytes >= SECTOR_BYTES]
    return [load for load in loads if seen.isdisjoint(roots_of(load.ptr)) and _is_predictable(load, loop)]


def _address_of(load: tt.Load) -> list[Value]:
    return [load.ptr, load.mask] if load.mask else [load.ptr]


def _is_predictable(load: tt.Load, loop: scf.For) -> bool:
    """Whether its address follows from the number of the iteration, without running those before."""
    ops = producers(loop, _address_of(load), across_iterations=False)
    inputs = {*_address_of(load), *(value for op in ops for value in op.free_values())}
    return all(map(can_speculate, ops)) and all(_stride(loop, value) for value in loop.carried if value in inputs)


def _stride(loop: scf.For, carried: Value) -> Value | None:
    """What each iteration adds to it, if that is always the same."""
    op = loop.yielded[carried.index - 1].op
    if not isinstance(op, tt.AddPtr | arith.AddI) or carried not in op.operands:
        return None
    stride = op.operands[op.operands[0] is carried]
    return stride if stride.type.element in (i32, i64) and not loop.contains(stride) else None


def _pays(load: tt.Load, loop: scf.For, axis: AxisAnalysis) -> bool:
    """A prefetch always goes to L2. That is costly for scattered elements, and for a table that L1 would have had."""
    access, type = AccessAnalysis(), load.result.type
    whole = access.over_loop(access.affine(uncast(load.ptr)), loop)
    if whole is None or any(span.wrap for span in whole.spans):
        return False
    is_dense = type.size <= _FEW_ELEMENTS or max(axis[load.ptr].contiguity) * type.element_bytes >= SECTOR_BYTES
    return is_dense and any(isinstance(value.op, tt.GetProgramId) for value in reachable([load.ptr], _made_from))


def _made_from(value: Value) -> list[Value]:
    loop = value.block.parent_op
    if isinstance(loop, scf.For) and value is loop.induction:
        return [loop.lower]
    return value.op.free_values() if value.op else passed_to(value)


def _prefetch(loop: scf.For, loads: list[tt.Load]) -> None:
    b = Builder.before(loop)
    one, farthest = (arith.constant(b, number, i32) for number in (1, _MAX_DISTANCE))
    programs = reduce(partial(b, arith.MulI), [b(tt.GetNumPrograms, axis=axis) for axis in tt.AXES])
    iterations = arith.constant(b, _BYTES_AHEAD // bytes_loaded(loads), i32)
    share = b(arith.DivSI, iterations, b(arith.MaxSI, programs, one))
    distance = b(arith.MinSI, b(arith.MaxSI, share, one), farthest)
    head = scf.for_loop(b, one, distance, one)
    inner = Builder.before(Builder.at_end(head.body).create(scf.Yield))
    _prefetch_iteration(inner, loop, loads, [loop.lower, *loop.inits], head.induction)
    _prefetch_iteration(Builder.at_start(loop.body), loop, loads, loop.body.args, distance)


def _prefetch_iteration(b: Builder, loop: scf.For, loads: list[tt.Load], state: list[Value], ahead: Value) -> None:
    """For the iteration that comes `ahead` after the one whose index and carried values are `state`."""
    index, way = state[0], b(arith.MulI, loop.step, _spread(b, ahead, loop.step.type))
    later = b(arith.AddI, index, way)
    exists = b(arith.CmpI, later, loop.upper, predicate="slt")
    copies: ValueMap = {loop.induction: later}
    for carried, now in zip(loop.carried, state[1:]):
        if stride := _stride(loop, carried):
            moved = b(arith.MulI, stride, _spread(b, ahead, stride.type))
            copies[carried] = b(tt.AddPtr if now.type.element.is_pointer else arith.AddI, now, moved)
    addresses = [value for load in loads for value in _address_of(load)]
    for op in in_order(loop.body, producers(loop, addresses, across_iterations=False)):
        b.clone(op, copies)
    for load in loads:
        mask = _spread(b, exists, load.ptr.type.with_element(i1))
        mask = b(arith.AndI, mask, copies.get(load.mask, load.mask)) if load.mask else mask
        b.create(ttng.Prefetch, copies[load.ptr], mask)


def _spread(b: Builder, number: Value, type: Type) -> Value:
    number = b(arith.ExtSI, number, type=i64) if type.element is i64 else number
    return b(tt.Splat, number, type=type) if type.is_tensor else number
