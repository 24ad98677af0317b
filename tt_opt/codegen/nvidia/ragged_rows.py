"""The ends of rows whose length is no multiple of 16 bytes.

TMA writes whole chunks of 16 bytes, also the one in which a row ends. So it leaves out the boxes that hold such ends,
and the threads copy those from shared memory, one element at a time. They may read the buffer for as long as TMA
may: a barrier stands before the store, and another between the wait for it and the next write.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from tt_opt.analysis.layouts import layout_of
from tt_opt.codegen.gpu.emitter import Values
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter
from tt_opt.codegen.nvidia.mbarriers import address_of
from tt_opt.codegen.nvidia.ptx import Statement, access_type
from tt_opt.dialects import ttng
from tt_opt.ir.types import IntType, Shape, Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import log2, powers_of_two

_CHUNK_BYTES = 16
_NO_COLUMN = -1


class RaggedEdge:
    """For one store. `share` is the shape of this CTA's part of the buffer, whose boxes are `width` columns wide."""

    def __init__(self, e: NvidiaEmitter, op: ttng.TmaStore, first_column: str, share: Shape, width: int) -> None:
        self.e, self.op, self.first_column, self.share, self.width = e, op, first_column, share, width
        self.tensor = op.desc.defined_by(ttng.BoundedDescriptor)
        if self.tensor:
            length = e.scalar(self.tensor.shape[-1])
            is_ragged = e.negate(e.has_no_bits(length, _CHUNK_BYTES // op.src.type.element_bytes - 1))
            remaining = e.binary("sub", length, first_column)
            self.is_cut = e.both(is_ragged, e.compare("ult", remaining, share[-1]))
            # The buffer's column at which the boxes start that hold the ends of the rows.
            self.cut = e.select(self.is_cut, "i32", e.binary("and", remaining, -width), _NO_COLUMN)

    def spares(self, column: int) -> str:
        """Whether TMA may write the boxes that start at this column of the buffer."""
        return self.e.compare("ne", self.cut, column) if self.tensor else "true"

    def store_block(self, first_rows: Values, acts: str) -> None:
        """`first_rows` is where the buffer starts in all dimensions but the last."""
        if not self.tensor:
            return
        e, outer = self.e, ((1,) * len(first_rows) + self.share[:-1])[len(self.share) - 1 :]
        with e.only_if(e.both(self.is_cut, acts)), self._each(prod(outer) * self.width, e.group.size * 32) as index:
            row = e.binary("lshr", index, log2(self.width))
            coords = [
                e.add(first, e.binary("and", e.binary("lshr", row, log2(prod(outer[dim + 1 :]))), outer[dim] - 1))
                for dim, first in enumerate(first_rows)
            ]
            self._copy(row, e.binary("and", index, self.width - 1), coords)

    def store_rows(self, rows: Values, numbers: Values, acts: str) -> None:
        """Each warp copies these rows of the buffer, to the rows of the tensor that have these numbers."""
        if not self.tensor:
            return
        with self.e.only_if(self.e.both(self.is_cut, acts)), self._each(self.width, 32) as column:
            for row, number in zip(rows, numbers):
                self._copy(row, column, [number])

    @contextmanager
    def _each(self, count: int, threads: int) -> Iterator[str]:
        """A loop in which groups of so many threads share out the numbers below `count`."""
        e = self.e
        own = e.binary("and", e.thread(), threads - 1)
        if count <= threads:
            with e.only_if(e.compare("ult", own, count)):
                yield own
            return
        body, after = e.label(["i32"]), e.label()
        e.jump(body, ["0"])
        (done,) = e.start(body)
        with e.scope():
            yield e.add(done, own)
            following = e.add(done, threads)
            e.branch(e.compare("ult", following, count), e.edge(body, [following]), e.edge(after))
            e.hint_loop("llvm.loop.unroll.disable")  # It runs for few tiles, if any.
        e.start(after)

    def _copy(self, row: str, column_in_box: str, outer_coords: Values) -> None:
        """One element, if it lies in the tensor. `row` counts through all of the buffer's outer dimensions."""
        assert self.tensor is not None
        e, buffer, size = self.e, self.op.src, self.op.src.type.element_bytes
        column = e.add(self.cut, column_in_box)
        coords = [*outer_coords, e.add(self.first_column, column)]
        is_inside, offset = "true", e.resize("i32", coords[-1], "i64")
        for coord, extent in zip(coords, self.tensor.shape):
            is_inside = e.both(is_inside, e.compare("ult", coord, e.scalar(extent)))
        for coord, stride in zip(outer_coords, self.tensor.strides):
            step = e.pure(f"mul i64 {e.resize('i32', coord, 'i64')}, {e.scalar(stride)}")
            offset = e.pure(f"add i64 {offset}, {step}")
        pointer = e.pure(f"getelementptr i{8 * size}, {GLOBAL_POINTER} {e.scalar(self.tensor.base)}, i64 {offset}")
        place = e.linear(self._offsets_of_bits(), e.add(e.times(row, self.share[-1]), column))
        words = e.load_shared(e.add(address_of(e, buffer), place), 0, size)
        if isinstance(self.op, ttng.AsyncTmaReduce):
            with e.only_if(is_inside):
                _reduce(e, self.op.kind, self.op.desc.type.element, pointer, words)
        else:
            asm = Statement(e)
            operands = f"[{asm.use(GLOBAL_POINTER, pointer)}], {asm.uses('i32', words)}"
            asm.emit(f"{asm.guard(is_inside)}st.global.{access_type(size)} {operands};")

    def _offsets_of_bits(self) -> list[int]:
        """For each bit of an element's row-major number, what it contributes to the element's offset in bytes."""
        type, numbering = self.op.src.type, LinearLayout(self.share)
        layout = layout_of(type)
        elements = [layout.element(numbering.coords(bit)) for bit in powers_of_two(1, prod(self.share))]
        return [layout.offset_span.solve(element) * type.element_bytes for element in elements]


def _reduce(e: NvidiaEmitter, kind: str, element: Type, pointer: str, words: Values) -> None:
    type = "float" if str(element) == "f32" else f"i{element.bits}"
    (value,) = e.unpack(type, words, 1)
    if element.is_float and kind != "add":
        _reduce_by_swapping(e, f"{kind}.{element}", pointer, value)
        return
    if not isinstance(element, IntType):
        suffix = f"noftz.{element}" if element.bits == 16 else str(element)
    elif kind in ("and", "or", "xor"):
        suffix = f"b{element.bits}"
    else:
        is_signed = kind in ("min", "max") and element.signedness != "u"
        suffix = f"{'s' if is_signed else 'u'}{element.bits}"
    asm = Statement(e)
    asm.emit(f"red.relaxed.gpu.global.{kind}.{suffix} [{asm.use(GLOBAL_POINTER, pointer)}], {asm.use(type, value)};")


def _reduce_by_swapping(e: NvidiaEmitter, instruction: str, pointer: str, value: str) -> None:
    """No atomic takes the minimum or the maximum of a single 16-bit float. The first guess is the value itself."""
    again, done = e.label(["i16"]), e.label()
    e.jump(again, [value])
    (guess,) = e.start(again)
    with e.scope():
        asm = Statement(e)
        (new,) = asm.emit(f"{instruction} {asm.result('i16')}, {asm.use('i16', guess)}, {asm.use('i16', value)};")
        asm = Statement(e)
        operands = f"{asm.result('i16')}, [{asm.use(GLOBAL_POINTER, pointer)}], {asm.use('i16', guess)}"
        (found,) = asm.emit(f"atom.relaxed.gpu.global.cas.b16 {operands}, {asm.use('i16', new)};")
        e.branch(e.pure(f"icmp eq i16 {found}, {guess}"), e.edge(done), e.edge(again, [found]))
    e.start(done)
