"""A CTA's tensor memory: 128 lanes by 512 columns of 32 bits. An address has the lane in its upper half."""

from typing import TYPE_CHECKING

import numpy as np

from tt_opt.ptxsim.checked import CheckedMemory
from tt_opt.ptxsim.faults import Fault
from tt_opt.ptxsim.ordering import KNOWN, Ordering
from tt_opt.ptxsim.types import Array

if TYPE_CHECKING:
    from tt_opt.ptxsim.machine import Launch

LANES, COLUMNS = 128, 512


class TensorMemory:
    def __init__(self, ordering: Ordering, launch: "Launch") -> None:
        values = np.full(LANES * COLUMNS, 0x7FCD7FCD, np.uint32)
        self.checked = CheckedMemory(values, ordering, launch, _name_cell)
        self.allocated_at = np.full(COLUMNS, -1)  # For each column, the step that allocated it.
        self.may_allocate = True

    def allocate(self, columns: int, step: int) -> int | None:
        """The first column, or None if the caller has to wait for room."""
        if columns not in (32, 64, 128, 256, 512):
            raise Fault("invalid", f"{columns} columns of tensor memory: it must be a power of two from 32 to 512")
        if not self.may_allocate:
            raise Fault("invalid", "tcgen05.alloc comes after tcgen05.relinquish_alloc_permit")
        for start in range(0, COLUMNS, columns):
            if self.allocated_at[start : start + columns].max() < 0:
                self.allocated_at[start : start + columns] = step
                return start
        return None

    def free(self, address: int, columns: int, warp: int) -> None:
        if address + columns > COLUMNS or self.allocated_at[address : address + columns].min() < 0:
            raise Fault("invalid", f"the {columns} columns of tensor memory at {address:#x} are not allocated")
        cells, ordering = slice(address * LANES, (address + columns) * LANES), self.checked.ordering
        ordering.tick(np.array([warp]))
        everyone = np.arange(ordering.agents) > 0
        self.checked.check_quiet(cells, ordering.knowledge[warp, KNOWN], everyone, "the columns are freed")
        self.checked.forget(cells)
        self.allocated_at[address : address + columns] = -1

    def check_all_freed(self) -> None:
        if (step := int(self.allocated_at.max())) >= 0:
            fault = Fault("invalid", "the last thread exits without tcgen05.dealloc")
            raise fault.note("allocated here", self.checked.site(step))

    def cells(self, lanes: Array, columns: Array) -> Array:
        if lanes.max() >= LANES or columns.max() >= COLUMNS or self.allocated_at[columns].min() < 0:
            place = f"lanes {lanes.min()} to {lanes.max()}, columns {columns.min()} to {columns.max()}"
            raise Fault("out-of-bounds", f"{place} of tensor memory are not all allocated")
        return columns * LANES + lanes


def _name_cell(cell: int) -> str:
    return f"lane {cell % LANES}, column {cell // LANES} of tensor memory"
