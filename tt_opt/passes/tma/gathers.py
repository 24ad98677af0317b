"""Tiles that are no boxes, such as routed tokens or a convolution's pixels: the producer copies them with `cp.async`.

    %rows = tt.load %table                              %rows = tt.load %table
    for: %a = tt.load %x + %rows * %s + …      =>       for: %a = tt.load … {tt_opt.gathered = 8}
         dot %a                                              dot %a

This pass only marks the loads. `--hopper-warpspec` gives them to a producer of four warps, which works out their
addresses and masks for itself. It starts them early, which is legal because the program writes nothing before them.
"""

from tt_opt.analysis.assertions import may_guard_loads
from tt_opt.analysis.integers.conditions import NotNegative
from tt_opt.analysis.integers.polynomial import Poly
from tt_opt.analysis.launch_values import is_launch_invariant
from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.types import MemDescType
from tt_opt.passes.guards.guards import Prelude, can_guard, tma_kernels
from tt_opt.passes.layouts.blocked import Threads, order_of, vector_layout
from tt_opt.passes.layouts.recomputation import Recomputer
from tt_opt.passes.pipelining.dependences import may_precede, producers
from tt_opt.passes.pipelining.fed_dots import fed_dots, fed_loops, operand_tiles
from tt_opt.passes.pipelining.transport import (
    CP_ASYNC_MIN_BYTES,
    Transport,
    fills_with_zeros,
    measure_copies,
    slot_type,
    unbroken_run,
)
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.passes.simplify.carry_offsets import carry_offsets
from tt_opt.passes.simplify.simplify_control import trip_count
from tt_opt.targets.options import Options

GATHERING = Threads(lanes=32, warps=4)  # Registers are traded by whole warp groups, so these cost no more than one.
_MAX_COPIES = 32  # For each thread and iteration. Each has an address in registers.
_LEAST_PROGRAM_BYTES = 256 << 10  # Measured: below this, the wait for a program's row numbers outweighs the gain.
_SCALAR_REGISTERS, _REGISTERS_PER_COPY = 40, 2


@register_pass("gather-tiles", target="nvidia", short=PassOption(bool, "also in loops that are too short to gain"))
def run(module: Module, options: Options, short: bool = False) -> None:
    """Choose the loads around dots that TMA cannot make, and that producer warps will copy with cp.async."""
    for kernel in tma_kernels(module):
        loops = fed_loops(kernel, options)
        tiles = [tile for loop in loops for tile in operand_tiles(loop)]
        obstacles = {tile: reason for tile in tiles if (reason := tile_obstacle(tile, loops, short))}
        for tile, reason in obstacles.items():
            tile.remark(f"no producer gathers this tile: {reason}")
        # Between the dots of attention, the consumers have neither the time nor the registers for loads of their own.
        is_attention = any(loop.find(tt.DescriptorLoad) and len(fed_dots(loop)) > 1 for loop in loops)
        if obstacles or not (tiles or is_attention):
            continue
        if tiles and not short and (least := _least_iterations(loops)):
            _require_iterations(kernel, loops[0], least)
        for loop in loops:
            for load in _loads_of_data(loop):
                if not _load_obstacle(load):
                    load.attrs[markers.GATHERED] = _width(load)
        carry_offsets(kernel)  # The consumers will carry no addresses, so estimates of their registers should see none.


def _loads_of_data(loop: scf.For) -> list[tt.Load]:
    """Beside the operands, small vectors such as scales. The consumers then wait for no load of their own."""
    loads = [op for op in loop.body if isinstance(op, tt.Load) and op.result.type.is_tensor]
    indices = producers(loop, [value for load in loads for value in load.operands])
    return [load for load in loads if load not in indices]


def tile_obstacle(tile: tt.Load, loops: list[scf.For], short: bool) -> str | None:
    """Why an operand of a kernel's loops of dots is not gathered."""
    count = trip_count(loops[0])
    if not short and count is not None and count < _least_iterations(loops):
        return "the loop is too short to hide the loads of its row numbers; --enable gather-tiles overrules that"
    return _load_obstacle(tile)


def _least_iterations(loops: list[scf.For]) -> int:
    """One producer waits for each program's numbers in turn, whereas many plain CTAs wait for theirs together."""
    loop, *others = loops
    if others or not all(map(is_launch_invariant, loop.operands[:3])):
        return 0
    kernel = loop.enclosing(tt.Func)
    assert kernel is not None
    if not any(load.result.type.element.is_int and may_precede(load, loop) for load in kernel.find(tt.Load)):
        return 0
    tiles = [op.result.type for op in loop.body if isinstance(op, tt.Load | tt.DescriptorLoad)]
    return _LEAST_PROGRAM_BYTES // sum(type.size_bytes for type in tiles)


def _require_iterations(kernel: tt.Func, loop: scf.For, least: int) -> None:
    if trip_count(loop) is None and can_guard(kernel):
        prelude = Prelude(kernel)
        lower, upper, step = (Poly.of(prelude.value(bound)) for bound in loop.operands[:3])
        prelude.require([NotNegative((upper - lower - step * (least - 1) - 1,))])
        loop.remark(f"with fewer than {least} iterations the plain kernel runs, which starts its programs faster")


def _load_obstacle(load: tt.Load) -> str | None:
    kernel = load.enclosing(tt.Func)
    assert kernel is not None
    if load.is_volatile or not fills_with_zeros(load):
        return "it is volatile, or its masked-off elements are not zero"
    if any(op.may_change_global_memory() and may_precede(op, load) for op in kernel.walk() if not op.regions):
        return "a store, a barrier or a wait comes before it"
    if any(may_guard_loads(op) and may_precede(op, load) for op in kernel.find(tt.Assert)):
        return "an assertion comes before it, which may be what keeps it in bounds"
    measure_copies([load])
    element = load.result.type.element
    if element.is_pointer or element.bits < 8 or _width(load) * element.element_bytes < CP_ASYNC_MIN_BYTES:
        return f"it cannot be copied in aligned pieces of {CP_ASYNC_MIN_BYTES} bytes"
    if _copies(load, _width(load)) > _MAX_COPIES:
        return f"each thread would make more than {_MAX_COPIES} copies"
    return None


def is_gathered(op: Op) -> bool:
    return markers.GATHERED in op.attrs


def gathering_work(loop: scf.For) -> dict[Op, None]:
    """The ops of a loop that the addresses and masks of its gathered tiles come from."""
    return producers(loop, [value for op in loop.body if is_gathered(op) for value in op.operands])


def gather_slot(load: Op) -> MemDescType:
    return slot_type(load, Transport.CP_ASYNC)


def _width(load: Op) -> int:
    """The elements that one copy moves."""
    run: int = load.attrs[markers.COPY_WIDTH]
    return min(run, unbroken_run(gather_slot(load), order_of(load.result.type)[0]))


def _copies(load: Op, width: int) -> int:
    return max(1, load.result.type.size // width // GATHERING.total)


def registers_to_gather(loop: scf.For) -> int:
    """What each thread of the producer needs; 0 if it gathers nothing."""
    copies = sum(_copies(op, op.attrs[markers.GATHERED]) for op in loop.body if is_gathered(op))
    return _SCALAR_REGISTERS + _REGISTERS_PER_COPY * copies if copies else 0


def gathers_only_vectors(loop: scf.For) -> bool:
    return all(op.result.type.size <= GATHERING.total for op in loop.body if is_gathered(op))


def lay_out_for_producer(loads: list[Op]) -> None:
    """Compute the addresses and masks of the producer's copies of gathered loads anew, for its own number of warps."""
    recomputer = Recomputer()
    for load in loads:
        type = load.result.type
        encoding = vector_layout(type.shape, load.attrs[markers.GATHERED], order_of(type), GATHERING)
        load.set_operands([recomputer.of(value, encoding) for value in load.operands])
