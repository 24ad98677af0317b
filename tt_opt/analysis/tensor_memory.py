"""Where a tensor's elements lie in Blackwell's tensor memory, and which registers `tcgen05.ld` and `.st` can reach.

Tensor memory has 128 rows of 512 columns, each of 32 bits. Warp w can touch only rows 32 * (w % 4) and the next 31.
It is private to a CTA, so everything here is about one CTA's share of a tensor.
"""

from functools import cache
from math import prod
from typing import NamedTuple

from tt_opt.analysis.layouts import layout_of
from tt_opt.dialects import ttng
from tt_opt.dialects.encodings import Bases, TensorMemory, TensorMemoryScales
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import TENSOR_MEMORY, MemDescType, Shape, Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span, log2, powers_of_two
from tt_opt.layout.tiling import Tiling, shape_per_cta
from tt_opt.targets.gpu import WARPS_PER_GROUP

COLUMNS = 512
ROW = 1 << 16  # An address is row * ROW + column.
COLUMN_OFFSET = "tensor_memory_col_offset"  # On an allocation.
TOTAL_COLUMNS = "ttg.tensor_memory_size"  # On the module.

_MAX_REGISTERS_AT_ONCE = 32  # An instruction needs its registers in one run, which is hard to find for more.


def is_tmem(type: Type) -> bool:
    return isinstance(type, MemDescType) and type.space is TENSOR_MEMORY


def transfer_of(op: Op) -> tuple[Value, Value] | None:
    """The buffer and the tensor, for an op that moves one to or from the other."""
    if isinstance(op, ttng.TmemLoad):
        return op.src, op.result
    if isinstance(op, ttng.TmemStore):
        return op.dst, op.src
    return (op.result, op.src) if isinstance(op, ttng.TmemAlloc) and op.src else None


def share_of(type: Type) -> Shape:
    encoding = type.encoding
    assert isinstance(encoding, TensorMemory | TensorMemoryScales)
    if encoding.cga:  # It includes the splits.
        return shape_per_cta(type.shape[-2:], encoding.cga)
    rows, columns = type.shape[-2:]
    return max(1, rows // encoding.cta_split_m), max(1, columns // encoding.cta_split_n)


@cache
def tmem_layout(type: Type) -> LinearLayout:
    """Of one buffer. `slot` selects an element within a column. A base of 0 is padding, or in rows 32 and 64 a copy."""
    encoding, (rows, columns) = type.encoding, share_of(type)
    tile = Tiling(2, ("row", "col"))
    if isinstance(encoding, TensorMemoryScales):
        tile.grow("row", 0, 32).copy("row", 4).grow("col", 1, 4).grow("col", 0, 2)
        if encoding.block_rep_order != "mnThenK":
            tile.cover((min(rows, 128), columns), "col", (0, 1))
    else:
        assert isinstance(encoding, TensorMemory)
        width = min(encoding.block_n, columns)
        tile.copy("col", encoding.col_stride)
        if encoding.block_m == 128:
            tile.grow("row", 0, 128).grow("col", 1, width)
        elif encoding.two_ctas:
            tile.grow("row", 0, 64).grow("col", 1, width // 2).grow("row", 1, 2)
        else:  # Sixteen rows for each warp. Its other sixteen take the next block, if there is one.
            tile.grow("row", 0, 16).grow("col", 1, width).add("row", (64, 0) if rows > 64 else (0, width))
            tile.add("row", (16, 0)).add("row", (32, 0))
    layout = tile.fit((rows, columns), "col", (0, 1))
    in_column = log2(max(1, 32 // type.element.bits))
    bases = layout["col"] + (0,) * (in_column - len(layout["col"]))
    return layout.with_inputs(slot=bases[:in_column], col=bases[in_column:])


def columns_of(type: Type) -> int:
    """What a buffer, or a circular buffer of them, takes."""
    return prod(type.shape[:-2]) << len(tmem_layout(type)["col"])


@cache
def _span(layout: LinearLayout) -> Span:
    return Span(layout["col"] + layout["row"] + layout["slot"])


def address_in(layout: LinearLayout, element: int) -> int:
    """Of the column that holds an element."""
    row, column = divmod(_span(layout).solve(element), 1 << len(layout["col"]))
    return row % 128 * ROW + column


class Atom(NamedTuple):
    """The addresses that the bits of a lane select, those of the first registers, and the step of the first repeat."""

    name: str
    lanes: tuple[int, ...]
    registers: tuple[int, ...]
    repeat: int


_ROWS = tuple(ROW << bit for bit in range(5))
ATOMS = {
    atom.name: atom
    for atom in (
        Atom("32x32b", _ROWS, (), 1),
        Atom("16x256b", (2, 4, *_ROWS[:3]), (1, 8 * ROW), 8),
        Atom("16x128b", (1, 2, *_ROWS[:3]), (8 * ROW,), 4),
        Atom("16x64b", (8 * ROW, 1, *_ROWS[:3]), (), 2),
        Atom("16x32bx2", _ROWS[:4], (), 1),  # The upper sixteen lanes are any number of columns further on.
    )
}


class Access(NamedTuple):
    atom: Atom
    repeats: int
    layout: LinearLayout  # The tensor's, within one CTA.
    together: tuple[int, ...]  # The register bases that one instruction covers, in its order; 0 for padding.
    upper_half: int  # For 16x32bx2, the column of lane 16.
    by_warp: tuple[int, ...]  # The address that each bit of the warp's number adds.


@cache
def plan_access(buffer: Type, tensor: Type) -> Access | None:
    """None if no instruction moves a tensor with this layout to or from the buffer."""
    memory = tmem_layout(buffer)
    whole = layout_of(tensor)
    layout = whole.shrink(memory.shape).with_inputs(block=())
    if len(layout.lane) != 5 or layout.warp[:2] != memory["row"][5:] or 0 in layout.register:
        return None
    if any(base & (base - 1) for base in layout.register + layout.thread):
        return None
    if any(slot and slot not in layout.register for slot in memory["slot"]):
        return None
    by_warp = (32 * ROW, 64 * ROW, *(address_in(memory, base) for base in layout.warp[2:]))
    for atom in ATOMS.values():
        if (first := _first_elements(buffer, atom)) is None:
            continue
        lanes, registers = first[: len(atom.lanes)], first[len(atom.lanes) :]
        upper_half = address_in(memory, layout.lane[4]) if len(lanes) < 5 else 0
        if layout.lane[: len(lanes)] != lanes or not set(registers) <= set(layout.register) or upper_half >= ROW:
            continue
        if len(lanes) < 5 and not upper_half:
            continue  # With an offset of 0, ptxas 12.8 and 12.9 send the upper lanes to a random address.
        repeats: list[int] = []
        for base in memory["col"][log2(atom.repeat) :]:
            if base not in layout.register or 2 << len(registers) + len(repeats) > _MAX_REGISTERS_AT_ONCE:
                break
            repeats.append(base)
        return Access(atom, 1 << len(repeats), layout, (*memory["slot"], *registers, *repeats), upper_half, by_warp)
    return None


def _first_elements(buffer: Type, atom: Atom) -> tuple[int, ...] | None:
    """What the bits of a lane select, and then those of the first registers."""
    memory = tmem_layout(buffer)
    if atom.name == "32x32b" and _may_fill_spare_rows(buffer):
        return memory["row"][:5]
    return _elements_at(memory, atom.lanes + atom.registers)


def _may_fill_spare_rows(buffer: Type) -> bool:
    """Whether rows that hold nothing can take copies: no dot writes the buffer, and it is no slice of a larger one."""
    assert isinstance(buffer, MemDescType)
    is_whole = buffer.alloc_shape[-2:] in ((), buffer.shape[-2:])
    return isinstance(buffer.encoding, TensorMemoryScales) or (is_whole and not tmem_layout(buffer)["col"])


def _elements_at(memory: LinearLayout, addresses: tuple[int, ...]) -> tuple[int, ...] | None:
    elements = []
    for address in addresses:
        bases, bit = (memory["row"], log2(address // ROW)) if address >= ROW else (memory["col"], log2(address))
        if bit >= len(bases) or not bases[bit]:
            return None
        elements.append(bases[bit])
    return tuple(elements)


@cache
def register_layout(
    buffer: Type, warps: int, cga: Bases = (), atom: str = "32x32b", whole_rows: bool = False
) -> LinearLayout | None:
    """A layout that this instruction can move. Further warp groups take the last columns, or with `whole_rows` the
    second sixteen rows of each warp, so that no row is shared among warps."""
    memory = tmem_layout(buffer)
    rows = memory["row"]
    if atom == "32x32b" and (whole_rows or not (rows[4] or _may_fill_spare_rows(buffer))):
        atom = "16x32bx2"
    first = _first_elements(buffer, ATOMS[atom])
    if first is None or warps < WARPS_PER_GROUP or (whole_rows and not rows[4]):
        return None
    lanes, registers = list(first[: len(ATOMS[atom].lanes)]), first[len(ATOMS[atom].lanes) :]
    rest = [base for base in (*memory["col"], rows[4]) if base and base not in first]
    if not whole_rows and rows[4] in rest:
        rest.insert(0, rest.pop())
    warp = [*rows[5:], *(rest.pop() if rest else 0 for _ in powers_of_two(WARPS_PER_GROUP, warps))]
    if len(lanes) < 5:
        columns = [base for base in (*warp[2:], *rest) if base in memory["col"] and base & memory.dim_mask(1)]
        if not columns:
            return None
        lanes.append(columns[-1])
        warp = [0 if base == lanes[-1] else base for base in warp]
    register = [base for base in (*memory["slot"], *registers, *rest) if base and base not in lanes]
    local = LinearLayout(memory.shape, register=register, lane=lanes, warp=warp)
    whole = local.remap(buffer.shape[-2:], lambda coords: coords)
    return whole.with_inputs(block=[whole.element([n * size for n, size in zip(base, memory.shape)]) for base in cga])
