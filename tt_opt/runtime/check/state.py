"""The memory that the checker's native code shares with its Python code. Fields that hold addresses say of what."""

import ctypes
import re
import struct

from tt_opt.codegen.cpu.job import JOB
from tt_opt.native import Int32, Struct, laid_out

SETTLED, UNSURE, STOP = 1, 0, -1  # What a hook gives.
STRAY, CONFLICT, SIGNAL, SIGNALLED = range(4)  # What the native code asks Python.

ROOT_BITS, FAN_BITS = 12, 3  # A root of the shadow covers 4096 granules, and a record splits into 8.
_JOB_BYTES = struct.calcsize("".join({"i32": "i", "i64": "q", "ptr": "P"}[x] for x in re.findall(r"\w+", JOB)) + "0P")
_NAMED_BYTES = 56  # Of the fields that `Job` names.


@laid_out
class Word(Struct):
    value: int


@laid_out
class Cell(Struct):
    """An access to an element."""

    site: Int32  # 0 for none.
    program: Int32
    time: Int32
    place: Int32  # Its position in its tile, less its address in elements: the same all along a contiguous run.


@laid_out
class Record(Struct):
    """What has happened to all granules in an aligned range. It splits when an access covers only some of them."""

    children: int  # Records.
    writer: Cell
    latest: Cell  # Of the loads and atomics since then.
    other: Cell  # An earlier one, of another program if there was one.


@laid_out
class Repeat(Struct):
    stride: int
    count: int


@laid_out
class Tensor(Struct):
    low: int
    high: int
    is_read_only: int
    piece: int  # As `View.pieces` gives them.
    repeats: int
    repeat_count: int
    # Tensors that overlap share the rest.
    shadow: int  # The root Records. 0 if nothing writes it, so that nothing can race.
    shadow_low: int
    granule_bits: int
    has_signals: int  # Some program may acquire here.


@laid_out
class Access(Struct):
    """The numbers of a `Site`."""

    kind: int
    item_bytes: int
    item_bits: int
    elements: int
    tensor: int  # A Tensor, if it can be only one.
    orders: int  # It acquires or releases.
    is_watched: int
    is_spread: int
    is_box: int
    plane_step: int
    row_step: int
    column_step: int


@laid_out
class Program(Struct):
    now: Cell
    barrier_time: int
    exchange_time: int
    known: Cell  # An access of another program that it was last found to come after.
    has_signalled: int


@laid_out
class Job(Struct):
    """It starts as `JOB` does, and is as long: the kernel's code finds the hooks behind it."""

    run: int
    programs: int
    arena_bytes: int
    most_threads: Int32
    is_in_order: Int32
    threads: Int32
    ends_soon: Int32
    rescue: int
    status: int
    rest: ctypes.c_char * (_JOB_BYTES - _NAMED_BYTES)  # type: ignore[valid-type]


@laid_out
class Launch(Struct):
    job: Job
    # In the order of `ttc.HOOKS`.
    begin: int
    box: int
    each: int
    barrier: int
    exchange: int
    fault: int
    wait: int
    ask: int
    memcmp: int
    accesses: int  # By the site's number.
    tensors: int
    tensor_count: int
    free_records: int
    program: Program
    # While a store goes element by element: its buffers, and the bytes from an address of the present run to its value.
    addresses: int
    values: int
    to_value: int
