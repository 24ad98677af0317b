"""Printing through HIP's printf buffer, which the runtime formats when the kernel has ended.

The buffer starts with two words: how many of its bytes are taken, and how many there are. A record is a word that
holds its size, then the format and the arguments, each padded to 8 bytes.
"""

import struct
from collections.abc import Sequence

from tt_opt.codegen.gpu.emitter import Emitter
from tt_opt.codegen.gpu.words import GLOBAL_POINTER
from tt_opt.codegen.llvm.function import Typed

BUFFER_OFFSET = 72  # Among the hidden arguments.
REQUEST = '!{!"0:0:ffffffff,\\22Non const format string\\22"}'  # Any entry makes the runtime set up the buffer.
_HEADER_BYTES = 8


def append_record(e: Emitter, buffer: str, format: str, arguments: Sequence[Typed]) -> None:
    text = format.encode("utf-8", "surrogateescape") + b"\0"
    text += bytes(-len(text) % 8)
    size = 4 + len(text) + 8 * len(arguments)
    fields = [("i32", str(size << 2)), *(("i64", str(word)) for (word,) in struct.iter_unpack("<q", text))]
    fields += [("i64", e.resize(type, value, "i64")) if type == "i32" else (type, value) for type, value in arguments]

    def at(pointer: str, offset: str | int) -> str:
        return e.pure(f"getelementptr i8, {GLOBAL_POINTER} {pointer}, i32 {offset}")

    start = e.value(f'atomicrmw add {GLOBAL_POINTER} {buffer}, i32 {size} syncscope("agent") monotonic')
    capacity = e.value(f"load i32, {GLOBAL_POINTER} {at(buffer, 4)}")
    with e.only_if(e.compare("ule", e.add(start, size), capacity)):
        record = at(buffer, e.add(start, _HEADER_BYTES))
        for index, (type, value) in enumerate(fields):
            e.do(f"store {type} {value}, {GLOBAL_POINTER} {at(record, max(8 * index - 4, 0))}, align 4")
