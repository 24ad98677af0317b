"""What an op may declare about itself: its traits, and its effects. Passes ask for these instead of for names.

A TMA load, for one, says all that barriers, fences and waits are placed from:

    traits = ASYNC_PROXY | ONE_THREAD
    completion = MBARRIER_PHASE
    desc = Operand(ANY_DESCRIPTOR, reads=GLOBAL)
    barrier = Operand(MBARRIER, signals=SHARED)
    dst = Operand(IN_SHARED, writes=SHARED)

An op that is not pure and declares no effect is taken to read and write all memory.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tt_opt.ir.core import Value

# Plain ints: an enum.Flag costs ten times as much per test.
PURE = 1 << 0  # No effect: may be erased, merged, and moved unless it MAY_TRAP.
MAY_TRAP = 1 << 1  # Must not run where it did not before (a division by zero).
ELEMENTWISE = 1 << 2  # Each result element depends on the operands' elements at the same index alone.
COMMUTATIVE = 1 << 3
TERMINATOR = 1 << 4
ISOLATED = 1 << 5  # Its regions see no value from outside.
RECURSIVE_EFFECTS = 1 << 6  # Has exactly the effects of the ops in its regions.
SAME_TYPE = 1 << 7  # All operands and results have one type.
SAME_SHAPE = 1 << 8  # Tensor operands and results agree in shape and encoding.
VIEW = 1 << 9  # The result is a view of the first operand's memory.
CONSTANT = 1 << 10
IMPORTED = 1 << 19  # Of triton-cpu's IR. --import-triton-cpu replaces it before any other pass sees it.

# Which threads access memory. Without either of these, any thread may touch any byte.
BY_ELEMENT = 1 << 11  # A thread touches the elements that it holds of the op's first tensor, or its scalar.
ONE_THREAD = 1 << 12  # The first thread of the warps that run it issues it for all.

# PTX's proxies: ways to memory that are in no order with that of the threads' own accesses, except across a fence.
ASYNC_PROXY = 1 << 13  # That of TMA and the tensor cores. In spite of its name, `cp.async` does not take it.
TENSORMAP_PROXY = 1 << 14  # That of tensor maps. These ops bring their own fences.

# How it orders threads.
CTA_BARRIER = 1 << 15  # All threads of a CTA that run it meet in it, after its own accesses.
PROGRAM_BARRIER = 1 << 16  # So do all CTAs of the program.
HANDS_OVER = 1 << 17  # Other warps may go on, and use memory that these have used.
EXCHANGES = 1 << 18  # If it is given scratch, its threads write that, meet at a barrier, and read it.

# The kinds of effect.
READ, WRITE, ALLOCATE, FREE = "read", "write", "allocate", "free"
ORDER = "order"  # Touches no data, but no access to this memory may move across it.
SIGNAL = "signal"  # Arrives or waits at an mbarrier. Signals order themselves.
RESET = "reset"  # Sets an mbarrier up, takes it down or ends its phase unasked: no thread may still be waiting at it.

# The spaces.
GLOBAL, SHARED, TMEM = "global", "shared", "tmem"
ON_CHIP = "on chip"  # For an operand: shared or tensor memory, as its type says. A tensor in registers is in neither.
OUTSIDE = "outside"  # No memory that a kernel can address: printed text, failed assertions.
ANYWHERE = "anywhere"  # Overlaps every space: barriers, calls, and ops that we do not know.

# How the end of an asynchronous op is learned. It names one as its `completion`, and a wait as what it `awaits`.
COPY_GROUP, DOT_GROUP, STORE_GROUP, MBARRIER_PHASE = "cp.async group", "wgmma group", "TMA store group", "mbarrier"

# The orderings that other programs can rely on, as atomics spell them.
RELAXED, ACQUIRE, RELEASE, ACQUIRE_RELEASE = "relaxed", "acquire", "release", "acq_rel"


class Effect(NamedTuple):
    kind: str
    space: str
    value: Value | None = None  # The pointer, descriptor or buffer. Without one, it is on all of the space.

    @property
    def changes(self) -> bool:
        """Whether a read of the same memory may give another result after it than before."""
        return self.kind not in (READ, ALLOCATE)

    @property
    def may_be_global(self) -> bool:
        return self.space in (GLOBAL, ANYWHERE)


ANYTHING = (Effect(READ, ANYWHERE), Effect(WRITE, ANYWHERE))
