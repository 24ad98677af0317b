"""Second-guessing ptxas, which saves registers so that more CTAs fit.

To that end it spills, may give a kernel that wants 300 registers only 32, and issues a loop's loads one at a time.
Told to fit just one CTA it errs the other way, so it is told the number that leaves a kernel what it lacked.
Being told any number also makes it issue a gather's masked loads together, which it otherwise does a few at a time.
On small dots with one or two warps it is lavish instead, though only more CTAs can hide their latencies.
"""

import re
from collections.abc import Callable

from tt_opt.analysis.registers import (
    REGISTERS_PER_MULTIPROCESSOR,
    REGISTERS_PER_THREAD,
    gathers_under_many_masks,
    peak_registers,
    registers_to_stream,
    registers_to_transpose,
)
from tt_opt.codegen.nvidia.toolkit import Assembled
from tt_opt.dialects import scf, tt

_STEP = 8  # Registers are handed out in multiples of this.
_FEW_THREADS, _LEAN_REGISTERS, _FEW_BYTES = 64, 128, 32
_HEADING = re.compile(r"\.entry (\w+)\([^{]*\.reqntid (\d+)[^{]*")


def assemble_with_room(
    ptx: str, kernels: dict[str, tt.Func], assemble: Callable[[str], Assembled]
) -> tuple[str, Assembled]:
    """The PTX that was assembled in the end, and the result."""
    first = assemble(ptx)
    if (roomy := with_more_registers(ptx, first, kernels)) == ptx:
        lean = _with_fewer_registers(ptx, first, kernels)
        return (lean, second) if lean != ptx and _spills(second := assemble(lean)) <= _FEW_BYTES else (ptx, first)
    second = assemble(roomy)
    # Once it knows its budget, ptxas may want just more than that.
    if _spills(second) and (roomier := with_more_registers(ptx, second, kernels)) not in (ptx, roomy):
        third = assemble(roomier)
        if _spills(third) < _spills(second):
            return roomier, third
    return roomy, second


def _spills(assembled: Assembled) -> int:
    return sum(assembled.spilled_bytes.values())


def with_more_registers(ptx: str, assembled: Assembled, kernels: dict[str, tt.Func]) -> str:
    """The PTX to assemble instead, which is the same if each entry point had enough."""

    def relax(heading: re.Match[str]) -> str:
        symbol, threads = heading[1], int(heading[2])
        had, spilled = assembled.registers[symbol], assembled.spilled_bytes[symbol]
        loops = kernels[symbol].find(scf.For)
        wanted = max([had, registers_to_transpose(kernels[symbol]), *map(registers_to_stream, loops)])
        wanted = max(wanted, had + _STEP + spilled // 4) if spilled else wanted
        ctas, ctas_before = (ctas_that_fit(threads, registers) for registers in (wanted, had))
        is_full = spilled and had == REGISTERS_PER_THREAD  # Then it has no room to issue more loads together.
        is_squeezed = ctas < ctas_before or (not is_full and any(map(gathers_under_many_masks, loops)))
        return f"{heading[0]}.minnctapersm {ctas}\n" if is_squeezed and ".maxnreg" not in heading[0] else heading[0]

    return _HEADING.sub(relax, ptx)


def _with_fewer_registers(ptx: str, assembled: Assembled, kernels: dict[str, tt.Func]) -> str:
    def squeeze(heading: re.Match[str]) -> str:
        kernel, threads, had = kernels[heading[1]], int(heading[2]), assembled.registers[heading[1]]
        is_light = threads <= _FEW_THREADS and kernel.find(tt.Dot) and peak_registers(kernel) <= _LEAN_REGISTERS < had
        limit = f".minnctapersm {ctas_that_fit(threads, _LEAN_REGISTERS)}\n"
        return heading[0] + limit if is_light and ".maxnreg" not in heading[0] else heading[0]

    return _HEADING.sub(squeeze, ptx)


def ctas_that_fit(threads: int, registers: int) -> int:
    rounded = max(1, -(-min(registers, REGISTERS_PER_THREAD) // _STEP)) * _STEP
    return max(1, REGISTERS_PER_MULTIPROCESSOR // (threads * rounded))
