"""A loop over tiles whose rows have nothing to do with each other runs once for each band of a few rows.

    scf.for %k                               scf.for %band = 0 to 64 step 8
      ttc.nest [64, 128] { … }      =>         scf.for %k
                                                 ttc.nest [8, 128] { … }

So it follows eight rows of a matrix to their end, and not a piece of each of many. This is legal if the loop writes
only buffers, and each row has its own part of them. What is the same for all rows is computed again for each band.
"""

from tt_opt.analysis.integers.nests import Linearizer
from tt_opt.dialects import scf, tt, ttc
from tt_opt.ir.core import Value
from tt_opt.ir.traits import PURE
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.scalars import Scalars


def run_in_bands(loop: scf.For, product: ttc.Nest, height: int) -> None:
    """The rows are those of `product`, a nest of the loop."""
    rows, nests = product.shape[0], _nests_with_rows(loop, product)
    if rows <= height or not nests or any(result.users for result in loop.results):
        return
    band = Scalars.ahead_of(loop).loop(0, rows, height)
    band.insert(loop.detach())
    for nest in nests:
        nest.shape = (height, *nest.shape[1:])
        row, b = nest.indices[0], Scalars(nest.body, nest.body.first, nest)
        users = list(row.users)
        row.replace_uses(b.value(b.add(band.args[0], row)), users)
    product.remark(f"the loop runs for {height} rows at a time")


def _nests_with_rows(loop: scf.For, product: ttc.Nest) -> list[ttc.Nest]:
    """Empty if the loop cannot be cut."""
    nests, rows = [op for op in loop.body if isinstance(op, ttc.Nest)], product.shape[0]
    others = [op for op in loop.body.without_terminator() if op not in nests]
    if not all(op.traits & PURE and not op.regions or isinstance(op, ttc.Alloc) for op in others):
        return []
    own, cut = buffers.writes(product), [product]
    for nest in [*nests, *nests]:  # Twice, for what the next iteration reads.
        if nest not in cut and own & (buffers.reads(nest) | buffers.writes(nest)):
            own |= buffers.writes(nest)
            cut.append(nest)
    for nest in nests:
        if nest in cut:
            is_apart = nest.shape[:1] == (rows,) and keeps_rows_apart(nest, own)
        else:  # It must give the same when it runs again.
            is_apart = all(x and x not in own and loop.contains(x) for x in buffers.writes(nest))
            is_apart &= own.isdisjoint(buffers.reads(nest))
        if not is_apart or None in own:
            return []
    return cut


def keeps_rows_apart(nest: ttc.Nest, own: set[buffers.Memory]) -> bool:
    totals = nest.find(ttc.Accumulate)
    pointers: list[Value] = [op.ptr for op in nest.body if isinstance(op, tt.Load | tt.Store)]
    linear = Linearizer(Scalars.ahead_of(nest), nest.body, dict(zip(nest.indices, nest.shape)), sees_wraps=False)
    for pointer in [*pointers, *(cell for total in totals for cell in total.cells)]:
        if (buffer := buffers.memory_of(pointer)) and buffer in own:
            form, alloc = linear.form(pointer), buffer.defined_by(ttc.Alloc)
            if not form or not alloc or form.start is not buffer:
                return False
            pitch = alloc.size // nest.shape[0]
            if form.strides not in ((pitch,), (pitch, 0)) and (form.strides, nest.shape[1:]) != ((pitch, 1), (pitch,)):
                return False
    return all(total.axis != 0 for total in totals)
