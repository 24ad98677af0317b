"""Keeping memory busy: the next tile is fetched while this one is worked on, and a large output bypasses the caches.

    ttc.nest { ^(%i): %v = tt.load %x + %id * 1024 + %i      =>     … ttc.prefetch %x + (%id + 1) * 1024 + %i
                      tt.store %y + %id * 1024 + %i, %v }           … tt.store {ttc.streams_from = so many programs}

A program alternates between loading, computing and storing, and the hardware looks ahead only while it loads.

A prefetch changes nothing and cannot fault, so its address may be a guess. A store that bypasses the caches is not
ordered with other stores, so only a kernel that never synchronises gets any, and it ends with a fence.
"""

from math import prod

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.affine import DIVISIONS
from tt_opt.analysis.integers.strides import local_strides
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Value, ValueMap
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import MAY_TRAP, PURE
from tt_opt.ir.types import i64, pointee
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.canonicalize import advanced, increment_of
from tt_opt.passes.cpu.scalars import Scalars, needed_ops
from tt_opt.passes.cpu.work import weight
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CACHE_LINE_BYTES, CpuTarget
from tt_opt.targets.options import Options

_LOOKAHEAD_BYTES = 4096
_MAX_PREFETCHED_BYTES = 256 << 10
_LIGHT = 16  # Instructions in a nest.
_FEW_DIVISIONS = 2
LONG_ROW_BYTES = 2048


@register_pass("stream-memory", target="cpu", aliases=("triton-cpu-stream-memory",))
def run(module: Module, options: Options) -> None:
    """Prefetch the next tile during this one's arithmetic, and let large outputs bypass the caches."""
    target = target_of(module, options)
    for function in module.functions:
        if markers.STREAMS_CHOSEN not in function.attrs:
            function.attrs[markers.STREAMS_CHOSEN] = UNIT
            _stream(function, target)
    erase_dead_ops(module)


def _stream(function: tt.Func, target: CpuTarget) -> None:
    read = {buffers.base_of(load.ptr) for load in function.find(tt.Load)}
    is_ordered = any(map(buffers.may_synchronise, function.walk()))
    may_bypass = target.is_x86 and function.is_public and not is_ordered
    fetched: set[tuple[object, ...]] = set()
    for nest in [nest for nest in function.find(ttc.Nest) if nest.arranged and nest.shape and not nest.cold]:
        if markers.PREFETCHED in nest.attrs:
            continue
        for op in _dense_accesses(nest):
            size = pointee(op.ptr.type).element_bytes
            row_bytes, tile_bytes = nest.shape[-1] * size, prod(nest.shape) * size
            stream = nest.block, buffers.base_of(op.ptr), nest.shape
            if row_bytes < CACHE_LINE_BYTES:
                continue
            if isinstance(op, tt.Store) and may_bypass and _destination(op.ptr) not in read:
                op.attrs[markers.STREAMS_FROM] = max(_streamed_bytes(row_bytes, target) // tile_bytes, 1)
            if isinstance(op, tt.Load) and stream not in fetched and tile_bytes <= _MAX_PREFETCHED_BYTES:
                fetched.add(stream)
                _prefetch(nest, op.ptr, tile_bytes, target)


def _streamed_bytes(row_bytes: int, target: CpuTarget) -> int:
    """The hardware fetches the lines of a long row before they are written, so those gain less from streaming."""
    if row_bytes < LONG_ROW_BYTES:
        return 8 << 20
    return 16 << 20 if target.is_amd else 48 << 20


def _destination(pointer: Value) -> Value:
    """Looks through the choice of a buffer that --guard-overlaps adds."""
    base = buffers.base_of(pointer)
    return buffers.base_of(base.op.operands[1]) if isinstance(base.op, arith.Select) else base


def _dense_accesses(nest: ttc.Nest) -> list[tt.Load | tt.Store]:
    """Those to global memory that the last index probably moves by one element, at addresses that need no load."""
    strides = [local_strides(nest.body, index) for index in nest.indices]
    loaded: set[Value] = set()
    accesses = []
    for op in nest.body:
        if isinstance(op, tt.Load | tt.Store) and op.ptr not in loaded and buffers.memory_of(op.ptr) is None:
            moves = [along.get(op.ptr, 0) for along in strides]
            if moves[-1] == 1 or (moves[-1] is None and 1 not in moves):
                accesses.append(op)
        if isinstance(op, tt.Load) or not loaded.isdisjoint(op.operands):
            loaded.update(op.results)
    return accesses


def _prefetch(nest: ttc.Nest, pointer: Value, tile_bytes: int, target: CpuTarget) -> None:
    """In the nest that computes the most, fetch what a later iteration, or else a later program, will load."""
    later = [op for op in nest.block if isinstance(op, ttc.Nest) and op.shape == nest.shape and not op.is_before(nest)]
    host = max(later, key=lambda op: sum(map(weight, op.body)))
    is_steady = len(nest.shape) == 1 or tile_bytes // prod(nest.shape[:-1]) >= LONG_ROW_BYTES
    if target.is_amd and host is nest and is_steady and sum(map(weight, nest.body)) < _LIGHT:
        return  # AMD's own prefetchers do better on one steady stream.
    if not is_steady and sum(isinstance(op, DIVISIONS) for op in needed_ops(nest.body, [pointer])) > _FEW_DIVISIONS:
        return  # A second address for each short row would take longer than the row.
    b, distance = Scalars.ahead_of(host.body.terminator), -(-_LOOKAHEAD_BYTES // tile_bytes)
    index = dict(zip(nest.indices, [*host.indices[:-1], b.value(0)]))
    start = b.inline(nest.body, index, [pointer])[0]
    for moves in (_later_iteration(b, nest.enclosing(scf.For), distance), _later_program(b, nest, distance)):
        if (ahead := recomputed(b, start, moves)) is not start:
            level = 1 if len(nest.shape) == 1 and tile_bytes <= _LOOKAHEAD_BYTES else 2
            b.create(ttc.Prefetch, b.offset(ahead, b.resize(host.indices[-1], i64)), level=level)
            return


def _later_iteration(b: Scalars, loop: scf.For | None, distance: int) -> ValueMap:
    if loop is None:
        return {}
    moves = {loop.induction: b.value(b.add(loop.induction, b.mul(loop.step, distance)))}
    for carried in loop.carried:
        if increment := increment_of(loop, carried):
            moves[carried] = advanced(b, b.value(distance), carried, increment)
    return moves


def _later_program(b: Scalars, nest: ttc.Nest, distance: int) -> ValueMap:
    """Inside a loop, the next program is too far off."""
    function = nest.enclosing(tt.Func)
    if function is None or nest.enclosing(scf.For) or nest.enclosing(scf.While):
        return {}
    queries = [op for op in function.find(tt.GetProgramId) if op.block is not b.block]
    later = {"x": b.value(b.add(b(tt.GetProgramId, axis="x"), distance))}
    if any(op.axis == "y" for op in queries):  # A grid may be only one program wide.
        width = b(tt.GetNumPrograms, axis="x")
        later["y"] = b.value(b.add(b(tt.GetProgramId, axis="y"), b(arith.DivUI, later["x"], width)))
        later["x"] = b(arith.RemUI, later["x"], width)
    return {op.result: later[op.axis] for op in queries if op.axis in later}


def recomputed(b: Scalars, value: Value, moves: ValueMap, depth: int = 64) -> Value:
    """The value if some that it is computed from were others. Only a guess: what cannot be computed again stays."""
    op = value.op
    if value not in moves and op and op.traits & PURE and not op.regions and depth:
        operands = [recomputed(b, operand, moves, depth - 1) for operand in op.operands]
        may_trap = op.traits & MAY_TRAP and operands[-1] is not op.operands[-1]
        moves[value] = value if operands == op.operands or may_trap else b.copy(op, operands)[value.index]
    return moves.get(value, value)
