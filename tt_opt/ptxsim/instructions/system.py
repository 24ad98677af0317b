"""Traps, hints that have no effect on results, and the functions that the driver supplies."""

import re
import struct
from collections.abc import Callable

import numpy as np

from tt_opt.ptxsim.faults import Fault, name_threads
from tt_opt.ptxsim.instructions.barriers import no_effect
from tt_opt.ptxsim.instructions.registry import decodes
from tt_opt.ptxsim.machine import Cta
from tt_opt.ptxsim.memory import WINDOWS, resolver
from tt_opt.ptxsim.operands import Instruction, Modifiers
from tt_opt.ptxsim.program import Action, Symbol, align_up
from tt_opt.ptxsim.threads import Threads

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(hh|h|ll|l|z|)([diuxXocpsfFeEgG%])")


@decodes("trap", "brkpt")
def _trap(op: Modifiers, instruction: Instruction) -> Action:
    def run(cta: Cta, active: Threads) -> None:
        raise Fault("assert", f"{name_threads(active.ids)}: trap")

    return run


@decodes("prefetch", "prefetchu", "cp.async.bulk.prefetch", "applypriority", "nanosleep", "griddepcontrol", "pmevent")
def _hint(op: Modifiers, instruction: Instruction) -> Action:
    op.ignore(*op.left)
    return no_effect


class _Thread:
    """Reads memory as one thread sees it."""

    def __init__(self, cta: Cta, thread: int) -> None:
        self.cta, self.threads = cta, Threads(cta.thread_ids == thread)

    def integer(self, address: int, size: int) -> int:
        ((space, _, addresses),) = resolver("generic")(self.cta, self.threads, np.full(len(self.threads.mask), address))
        return int(space.load(self.cta, self.threads, addresses, size)[0])

    def argument(self, symbol: Symbol) -> int:
        return self.integer(WINDOWS["local"] + symbol.offset, symbol.variable.size_bytes)

    def string(self, address: int) -> str:
        return self.cta.launch.memory.string_at(int(self.threads.ids[0]), address)


def _assertfail(arguments: list[Symbol]) -> Action:
    def run(cta: Cta, active: Threads) -> None:
        thread = _Thread(cta, int(active.ids[0]))
        message, file, line = (thread.argument(symbol) for symbol in arguments[:3])
        where = f"{thread.string(file)}:{line}"
        raise Fault("assert", f"{name_threads(active.ids)}: assertion failed at {where}: {thread.string(message)}")

    return run


def _format(thread: _Thread, template: str, address: int) -> str:
    def convert(match: re.Match[str]) -> str:
        nonlocal address
        flags, length, kind = match.groups()
        if kind == "%":
            return "%"
        size = 8 if kind in "psfFeEgG" or length in ("l", "ll", "z") else 4
        address = align_up(address, size) + size
        bits = thread.integer(address - size, size)
        if kind in "sp":
            return f"%{flags}s" % (thread.string(bits) if kind == "s" else hex(bits))
        if kind in "difFeEgG":
            code = {4: "i", 8: "q"}[size] if kind in "di" else "d"
            return f"%{flags}{kind}" % struct.unpack(f"<{code}", bits.to_bytes(size, "little"))
        return f"%{flags}{kind}" % (bits & 0xFF if kind == "c" else bits)

    return _CONVERSION.sub(convert, template)


def _vprintf(arguments: list[Symbol]) -> Action:
    def run(cta: Cta, active: Threads) -> None:
        for number in active.ids.tolist():
            thread = _Thread(cta, number)
            template, values = (thread.argument(symbol) for symbol in arguments)
            print(_format(thread, thread.string(template), values), end="")

    return run


SYSTEM_CALLS: dict[str, Callable[[list[Symbol]], Action]] = {"__assertfail": _assertfail, "vprintf": _vprintf}
