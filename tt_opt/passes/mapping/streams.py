"""The loops that stream: they load, compute and store, with no dot and no regard for other programs.

They are of two kinds. In most, each element goes its own way, and iterations can be interleaved freely. In one that
`works_by_rows`, all threads meet in every iteration, and no load is in flight while they do.
"""

from tt_opt.dialects import llvm, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import RELAXED
from tt_opt.ir.types import i32, i64, pointee
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.pipelining.dependences import innermost_loops

_DONE = {markers.GROUPED, markers.LEFTOVER}
_PLAIN_OPS = (
    *(scf.For, scf.If, tt.Load, tt.Store, tt.Assert, llvm.Assume),
    *(ttg.LocalLoad, ttg.LocalStore, ttg.AsyncWait, ttg.AsyncCommitGroup),
)


def likely_loops(module: Module) -> list[scf.For]:
    """The innermost ones that are worth work. A last resort is left small, and no loop is grouped twice."""
    functions = [function for function in module.functions if markers.LAST_RESORT not in function.attrs]
    return [loop for function in functions for loop in innermost_loops(function) if _DONE.isdisjoint(loop.attrs)]


def streaming_loops(module: Module) -> list[scf.For]:
    loops = [loop for loop in likely_loops(module) if loop.step.type in (i32, i64) and not loop.is_unsigned]
    # One that loads ahead already has something to gain only if its iterations are chains of shuffles.
    loops = [loop for loop in loops if markers.IN_REGISTERS not in loop.attrs or loop.find(tt.Combining)]
    return [loop for loop in loops if all(map(_only_streams, loop.walk()))]


def _only_streams(op: Op) -> bool:
    if op.observes_other_programs() or op.observes_hardware() or isinstance(op, DOTS):
        return False
    if isinstance(op, tt.Atomic):
        return op.sem == RELAXED
    return isinstance(op, _PLAIN_OPS) or not op.effects()


def works_by_rows(loop: scf.For) -> bool:
    """Whether it reduces or scans a tile and stores something in each iteration, as a norm's backward pass does."""
    combines = any(op.operands[0].type.shape[op.axis] > 1 for op in loop.find(tt.Combining))
    return combines and bool(loop.find(tt.Store) or loop.find(tt.Atomic))


def moving_loads(loop: scf.For) -> list[tt.Load]:
    """Those that every iteration makes, from an address of its own."""
    return [op for op in loop.body if isinstance(op, tt.Load) and loop.contains(op.ptr)]


def uncast(pointer: Value) -> Value:
    """The same addresses before a cast that keeps the element's size. Triton accesses booleans through such a cast."""
    cast = pointer.defined_by(tt.Bitcast)
    return cast.src if cast and pointee(cast.src.type).element_bytes == pointee(pointer.type).element_bytes else pointer


def bytes_loaded(loads: list[tt.Load]) -> int:
    return sum(load.result.type.size_bytes for load in loads)
