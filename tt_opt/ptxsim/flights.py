"""Registers that belong to an asynchronous instruction until its wait."""

from dataclasses import dataclass

from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.program import Program, Step
from tt_opt.ptxsim.threads import Threads


@dataclass
class Flight:
    step: int
    warp_bits: int
    clock: int
    results: set[int]
    operands: set[int]


def check_flights(flights: list[Flight], ever_flown: set[int], step: Step, active: Threads, program: Program) -> None:
    """`ever_flown` has at least the registers of all flights. Most steps use none of them."""
    if ever_flown.isdisjoint(step.reads) and ever_flown.isdisjoint(step.writes):
        return
    if step.is_copy:
        ever_flown.update(step.writes)
    for flight in flights:
        if not flight.warp_bits & active.warp_bits:
            continue
        reads_result = not flight.results.isdisjoint(step.reads)
        if step.is_copy:
            # LLVM copies values between virtual registers wherever paths join, and ptxas removes those copies.
            (flight.results.update if reads_result else flight.results.difference_update)(step.writes)
            continue
        if reads_result:
            problem = "uses the result of a wgmma"
        elif not flight.results.isdisjoint(step.writes):
            problem = "overwrites the accumulator of a wgmma"
        elif not flight.operands.isdisjoint(step.writes):
            problem = "overwrites an operand of a wgmma"
        else:
            continue
        if not step.statement.opcode.startswith("wgmma.mma_async"):
            threads = name_threads(thread for thread in active.ids.tolist() if flight.warp_bits >> (thread >> 5) & 1)
            fault = Fault("in-flight", f"{threads}: this {problem} before wgmma.wait_group")
            raise fault.note("started here", program.site(flight.step))
