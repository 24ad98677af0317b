"""Programs of unknown length: a persistent CTA that has finished one draws the number of the next from a counter.

    for …:                                 producer:   for …:  loads of %n;  %n = atomic add;  send %n
      body(%n);  %n = atomic add     =>    consumers:  for …:  dots of %n;   %n = receive

The launcher zeroes the counter. The producer draws while the consumers still compute, so nobody waits for it.
"""

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.encodings import Blocked, SwizzledShared
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import RELAXED
from tt_opt.ir.types import MemDescType, PointerType, i32
from tt_opt.passes.layouts.blocked import Threads, default_layout

LANES = 32
SLOT = MemDescType((1,), i32, SwizzledShared(1, 1, 1, (0,), ()), mutable=True)
_MAX_SHARES = 4  # A counted loop needs an end: no CTA runs more than so many times its share of the programs.


def loop_over_tickets(b: Builder, first: Value, ctas: Value, programs: Value) -> tuple[scf.For, Builder, Value]:
    """The loop, the place for a program in it, and that program's number.

    None is left out: a CTA stops early only when all are drawn, and otherwise the CTAs have run more than there are.
    """
    zero, one = arith.constant(b, 0), arith.constant(b, 1)
    counter = b.create(ttg.GlobalScratchAlloc, nbytes=4, alignment=4, type=PointerType(i32))
    counter.attrs[markers.TICKETS] = UNIT
    share = b(arith.DivUI, b(arith.SubI, programs, one), ctas)  # Less one. If it is 0, the counter is not used.
    last = b(arith.MulI, share, arith.constant(b, _MAX_SHARES))
    loop = scf.for_loop(b, zero, b(arith.AddI, last, one), one, [first])
    (number,) = loop.carried

    b = Builder.at_end(loop.body)
    exists = b(arith.CmpI, number, programs, predicate="ult")
    running = b.create(scf.If, exists, types=[])
    goes_on = b.create(arith.AndI, exists, b(arith.CmpI, loop.induction, last, predicate="ult"))
    goes_on.attrs[markers.GOES_ON] = UNIT
    drawing = b.create(scf.If, goes_on.result, types=[i32])
    b.create(scf.Yield, drawing.results)
    then, otherwise = (Builder.at_end(region.add_block()) for region in drawing.regions)
    ticket = then.create(tt.AtomicRMW, counter.result, one, kind="add", sem=RELAXED, scope="gpu", type=i32)
    ticket.attrs[markers.TICKETS] = UNIT
    then.create(scf.Yield, [then(arith.AddI, ctas, ticket.result)])
    otherwise.create(scf.Yield, [programs])
    return loop, Builder.before(Builder.at_end(running.then_region.add_block()).create(scf.Yield)), number


def draws_in(root: Op) -> list[tt.AtomicRMW]:
    return [op for op in root.find(tt.AtomicRMW) if markers.TICKETS in op.attrs]


def send(b: Builder, ticket: Value, slot: Value, full: Value, warps: int) -> None:
    b.create(ttg.LocalStore, b(tt.Splat, ticket, type=i32.with_shape((1,), _layout(warps))), slot)
    _arrive(b, full, warps)


def receive(b: Builder, slot: Value, empty: Value, warps: int) -> Value:
    ticket = b(tt.Unsplat, b(ttg.LocalLoad, slot, type=i32.with_shape((1,), _layout(warps))))
    _arrive(b, empty, warps)
    return ticket


def _arrive(b: Builder, barrier: Value, warps: int) -> None:
    """Every thread for itself. compute-sanitizer does not see that one lane can arrive for its warp."""
    arrival = b.create(ttng.ArriveBarrier, barrier, count=LANES * warps)
    arrival.attrs |= {markers.TICKETS: UNIT, markers.EACH_THREAD: UNIT}


def _layout(warps: int) -> Blocked:
    return default_layout((1,), Threads(lanes=LANES, warps=warps))
