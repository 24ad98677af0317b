"""How much a program does, for the passes that decide how much hardware it gets. These are guesses at speed only."""

import math

from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import CONSTANT, ELEMENTWISE
from tt_opt.ir.types import pointee
from tt_opt.passes.layouts.accesses import Access
from tt_opt.passes.layouts.to_ttgpuir import ctas_asked_for
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options

_MAX_LIGHT_OPS = 250  # Of a program that ends within microseconds even on few threads.
_MANY_PROGRAMS = 1024  # These fill a GPU, whatever their warps.

_Plain = Access | tt.Rearrangement | tt.Combining | tt.Join | tt.Split | tt.MakeRange | tt.Assert | scf.If | scf.Yield


def only_kernel(module: Module, options: Options) -> tt.Func | None:
    """The kernel whose map we may choose. Layouts fix a map, and all kernels of a module have the same warps."""
    kernels = [f for f in module.functions if f.is_public and f.region.blocks and options.kernel in (None, f.sym_name)]
    is_fixed = module.num_warps or ctas_asked_for(module, options) > 1 or options.maxnreg
    return kernels[0] if len(kernels) == 1 and not is_fixed else None


def may_notice_its_warps(kernel: tt.Func) -> bool:
    """It may look at the hardware, or wait for a program that other warps could keep from running beside it."""
    return any(op.observes_hardware() or op.observes_other_programs() for op in kernel.walk())


def block_elements(kernel: tt.Func) -> int:
    return max((value.type.size for op in kernel.walk() for value in op.results), default=1)


def bytes_moved(kernel: tt.Func) -> int:
    """To and from memory. What the author wants kept in the cache is read by many programs, and hardly counts."""
    accesses = [op for op in kernel.walk() if isinstance(op, Access)]
    pointers = [op.ptr.type for op in accesses if not (isinstance(op, tt.Load) and op.evict == "evict_last")]
    return sum(type.size * pointee(type).element_bytes for type in pointers)


def is_one_of_many_short_programs(kernel: tt.Func) -> bool:
    """Then fewer threads for each program lose nothing: either the others fill the GPU, or the launch is brief anyway.

    The grid is not known yet, and may not be asked later, as the threads decide the order of a sum.
    """
    if kernel.find(scf.For, scf.While) or not kernel.find(tt.GetProgramId):
        return False
    ops = [op for op in kernel.walk()[1:] if any(value.type.is_tensor for value in (*op.operands, *op.results))]
    if not all(isinstance(op, _Plain) or op.traits & (ELEMENTWISE | CONSTANT) for op in ops):
        return False
    if (programs := programs_that_masks_allow(kernel)) is not None:
        return programs >= _MANY_PROGRAMS
    return sum(bool(op.traits & ELEMENTWISE) for op in ops) <= _MAX_LIGHT_OPS


def most_iterations(kernel: tt.Func) -> float:
    """Of any of its loops. Infinite if a bound is not known, or a loop holds another."""
    counts = [trip_count(loop) if not loop.enclosing(scf.For) else None for loop in kernel.find(scf.For)]
    return math.inf if None in counts or kernel.find(scf.While) else max(filter(None, counts), default=0)


def programs_that_masks_allow(kernel: tt.Func) -> int | None:
    """`pid * 128 + arange(128) < 1000` leaves work for only 8 programs. Inductor writes such masks."""
    if any(query.axis != "x" for query in kernel.find(tt.GetProgramId)):
        return None
    for compare in kernel.find(arith.CmpI):
        limit = arith.constant_value(compare.rhs)
        if compare.predicate == "slt" and limit and (step := step_between_programs(compare.lhs)):
            return -(-limit // step)
    return None


def step_between_programs(value: Value, depth: int = 8) -> int:
    """By how much an index grows from one program to the next. 0 if that is not easy to see."""
    op = value.op
    if isinstance(op, tt.GetProgramId):
        return 1
    if op is None or not depth:
        return 0
    if isinstance(op, arith.MulI):
        return step_between_programs(op.lhs, depth - 1) * max(arith.constant_value(op.rhs) or 0, 0)
    if isinstance(op, arith.AddI | arith.ExtSI | tt.Rearrangement):
        return sum(step_between_programs(operand, depth - 1) for operand in op.operands)
    return 0


def rounds_in_some_order(op: Op) -> bool:
    """Whether the layout of its operand, and so the warps, can show in the last bits of its result."""
    exact = arith.MaxNumF | arith.MinNumF | arith.MaximumF | arith.MinimumF | arith.Select
    steps = op.walk()[1:] if isinstance(op, tt.Combining) else []
    return any(step.results and step.result.type.is_float and not isinstance(step, exact) for step in steps)
