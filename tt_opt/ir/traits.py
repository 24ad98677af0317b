"""Facts about whole kinds of op. Passes ask for these, and for effects, instead of for names."""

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

READ, WRITE, ALLOCATE, FREE = "read", "write", "allocate", "free"
GLOBAL, SHARED, TMEM = "global", "shared", "tmem"
OUTSIDE = "outside"  # No memory that a kernel can address: printed text, failed assertions.
ANYWHERE = "anywhere"  # Overlaps every space: barriers, calls, and ops that we do not know.


class Effect(NamedTuple):
    kind: str
    space: str
    value: Value | None = None
