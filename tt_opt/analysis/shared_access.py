"""Which instruction moves a tensor between registers and shared memory, and what that costs in bank conflicts."""

from collections.abc import Callable
from typing import NamedTuple

from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span, log2, powers_of_two, redundant_mask, union
from tt_opt.layout.linear import Ints

WORD_BYTES = 4
VECTOR_BYTES = 16
BANK_ROW_BYTES = 128  # All 32 banks: what one wavefront can serve.

OffsetOf = Callable[[int], int]  # From an element to its place, counted in elements. Linear.


class SharedAccess(NamedTuple):
    """`kind` is "vector", or "matrix" or "transposed" for `ldmatrix` and `stmatrix`."""

    kind: str
    registers: Ints  # The register bases that one instruction covers, in the order of its operands.
    lanes: Ints  # For each lane bit, the element whose address the lane supplies.
    run_bytes: int  # What lies behind one address.

    @property
    def wavefront_lanes(self) -> Ints:
        """The lanes whose addresses are served together."""
        return self.lanes[: log2(BANK_ROW_BYTES // max(self.run_bytes, WORD_BYTES))]

    def conflict_degree(self, offset_of: OffsetOf, element_bytes: int) -> int:
        """1 if those lanes hit different banks, else how many turns they need."""
        unit = max(self.run_bytes, WORD_BYTES)
        places = [offset_of(base) * element_bytes // unit for base in self.wavefront_lanes]
        return 1 << Span(places).rank - Span(place % (BANK_ROW_BYTES // unit) for place in places).rank


def plan_access(
    layout: LinearLayout, offset_of: OffsetOf, element_bytes: int, *, matrices: bool = False, is_store: bool = False
) -> SharedAccess:
    """The instruction that moves the most at once."""
    offsets = {base: offset_of(base) for base in layout.register + layout.thread}
    choices = [_vector_access(layout, offsets, element_bytes)]
    if matrices and element_bytes <= WORD_BYTES and not (is_store and redundant_mask(layout.lane, layout.register)):
        choices += _matrix_accesses(layout, offsets, element_bytes)
    return max(choices, key=lambda access: len(access.registers))


def _registers_in_a_row(layout: LinearLayout, offsets: dict[int, int], most: int) -> list[int]:
    at_offset = {offsets[base]: base for base in layout.register}
    run = []
    for offset in powers_of_two(1, most):
        if offset not in at_offset:
            break
        run.append(at_offset[offset])
    return run


def _is_aligned_run(run: list[int], layout: LinearLayout, offsets: dict[int, int]) -> bool:
    """Whether these bases count through memory, while all others move in whole runs."""
    others = list(layout.register + layout.thread)
    for position, base in enumerate(run):
        if offsets[base] != 1 << position:
            return False
        others.remove(base)
    return union(offsets[base] for base in others) % (1 << len(run)) == 0


def _vector_access(layout: LinearLayout, offsets: dict[int, int], element_bytes: int) -> SharedAccess:
    run = _registers_in_a_row(layout, offsets, VECTOR_BYTES // element_bytes)
    while not _is_aligned_run(run, layout, offsets):
        run.pop()
    return SharedAccess("vector", tuple(run), layout.lane, element_bytes << len(run))


def _matrix_accesses(layout: LinearLayout, offsets: dict[int, int], element_bytes: int) -> list[SharedAccess]:
    """A matrix is eight rows of 16 bytes, each addressed by one lane; an instruction moves up to four matrices."""

    def access(kind: str, word: list[int], rows: Ints) -> SharedAccess:
        more = [base for base in layout.register if base not in word][:2]
        return SharedAccess(kind, (*word, *more), (*rows, *more, 0, 0)[:5], VECTOR_BYTES)

    found = []
    word = _registers_in_a_row(layout, offsets, WORD_BYTES // element_bytes)
    if element_bytes << len(word) == WORD_BYTES and _is_aligned_run([*word, *layout.lane[:2]], layout, offsets):
        found.append(access("matrix", word, layout.lane[2:]))
    if element_bytes == 2 and layout.register and _is_aligned_run(list(layout.lane[2:]), layout, offsets):
        found.append(access("transposed", [layout.register[0]], (layout.register[0], *layout.lane[:2])))
    return found
