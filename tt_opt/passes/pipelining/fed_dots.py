"""Which dots are fast enough for their tiles to be worth TMA and a producer warp, on each chip that has TMA."""

from typing import get_args

from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import module_of
from tt_opt.dialects.encodings import NvidiaMma
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.passes.pipelining.dependences import consumers, innermost_loops, producers
from tt_opt.passes.pipelining.latencies import stages_of
from tt_opt.passes.pipelining.transport import fits_in_registers, target_of
from tt_opt.targets.options import Options

FedDot = tt.Dot | ttng.WarpGroupDot | ttng.TcGen5Mma

# A warp waits for its own `mma.sync`, so each of a multiprocessor's four schedulers needs a second one to turn to.
_BUSY_WARPS = 8
_LEAST_ROWS = 64  # As for the other two instructions.
_BYTES_BESIDE_SLOTS = 26 << 10  # For mbarriers, scratch and a piece of the stored tile.


def fed_dots(holder: Op) -> list[FedDot]:
    """The dots in an op that use the chip's best instruction."""
    return [op for op in holder.find(*get_args(FedDot)) if not isinstance(op, tt.Dot) or _is_best(op)]


def _is_best(dot: tt.Dot) -> bool:
    gpu, type, warps = target_of(dot), dot.result.type, module_of(dot).num_warps
    if not gpu.has_tma or gpu.has_wgmma or gpu.has_tcgen05:
        return False
    is_large = type.rank == 2 and type.shape[0] >= _LEAST_ROWS and warps in (_BUSY_WARPS // 2, _BUSY_WARPS)
    return isinstance(type.encoding, NvidiaMma) and is_large and dot.a.type.element.bits <= 16


def fed_loops(kernel: tt.Func, options: Options) -> list[scf.For]:
    """The loops whose loads through pointers should go to a producer."""
    loops = [loop for loop in innermost_loops(kernel) if fed_dots(loop) and stages_of(loop, options) > 1]
    for loop in filter(_is_synchronous, loops):
        needed = least_slots(loop, options) * bytes_of_operands(loop) + _BYTES_BESIDE_SLOTS
        if needed * (_BUSY_WARPS // module_of(loop).num_warps) > target_of(loop).shared_bytes:
            loop.remark(f"this loop keeps its pointers: a producer's slots would leave no room for {_BUSY_WARPS} warps")
            return []
    return loops


def _is_synchronous(loop: scf.For) -> bool:
    return any(isinstance(dot, tt.Dot) for dot in fed_dots(loop))


def least_slots(loop: scf.For, options: Options) -> int:
    """As many as in the ordinary pipeline, where one stage of `mma.sync` is in registers."""
    stages = stages_of(loop, options)
    return stages - 1 if stages > 2 and _is_synchronous(loop) else stages


def bytes_of_operands(loop: scf.For) -> int:
    return sum(load.result.type.size_bytes for load in operand_tiles(loop))


def operand_tiles(loop: scf.For) -> list[tt.Load]:
    """The loads through pointers that the operands of a loop's dots come from, but for small vectors."""
    dots = [dot for dot in fed_dots(loop) if dot.block is loop.body]
    loads = producers(loop, [value for dot in dots for value in (dot.a, dot.b)], across_iterations=False)
    tiles = [op for op in loop.body if isinstance(op, tt.Load) and op in loads and not _is_small(op)]
    return [tile for tile in tiles if markers.LOOKUP not in tile.attrs]


def modifies_scores(load: Op) -> bool:
    """Whether a tile meets the result of one dot on its way to the next, as a bias does in attention."""
    scores = {op for dot in load.block if isinstance(dot, ttng.WarpGroupDot) for op in consumers(dot)}
    meeting = next((op for op in consumers(load) if op in scores), None)
    return bool(meeting and meeting.traits & ELEMENTWISE)


def _is_small(load: tt.Load) -> bool:
    is_operand = any(isinstance(user, ttg.LocalAlloc) for user in load.result.users)
    return fits_in_registers(load.result.type) and not is_operand
