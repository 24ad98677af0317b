"""The checker's inner loops. This file is compiled to machine code, in the Python that `tt_opt.native` takes.

It keeps a shadow of the memory that the launch may write, and settles all that is plainly right. For the rest it asks
`session.py`. One program runs at a time, so nothing here needs a lock.
"""

from ctypes import addressof

from tt_opt.findings.sites import ATOMIC, LOAD, MASKED, POLL, STORE, WRAPPED
from tt_opt.native import call, item
from tt_opt.runtime.check.state import (
    CONFLICT,
    FAN_BITS,
    ROOT_BITS,
    SETTLED,
    SIGNAL,
    SIGNALLED,
    STOP,
    STRAY,
    UNSURE,
    Access,
    Cell,
    Launch,
    Program,
    Record,
    Repeat,
    Tensor,
    Word,
)

_MAX_STRIDE = 1 << 40  # With a tile's size as a factor, it cannot overflow.
_HALF_RANGE, _LOW_WORD = 1 << 31, (1 << 32) - 1


def begin(launch: Launch, site: int, number: int) -> int:
    program = launch.program
    program.now.program = number
    program.now.time = 1
    program.barrier_time = 0
    program.exchange_time = 0
    program.known.time = 0
    return SETTLED


def barrier(launch: Launch, site: int) -> int:
    program = launch.program
    if program.has_signalled:
        program.has_signalled = 0
        call(launch.ask, SIGNALLED, 0, 0, 0, 0)
    program.now.time += 1
    program.barrier_time = program.now.time
    return SETTLED


def exchange(launch: Launch, site: int) -> int:
    launch.program.now.time += 1
    launch.program.exchange_time = launch.program.now.time
    return SETTLED


def box(
    launch: Launch, site: int, root: int, start: int, position: int,
    planes: int, plane_stride: int, rows: int, row_stride: int, columns: int, column_stride: int,
) -> int:  # fmt: skip
    """An access to a box of elements, of which the first is at `start`, and at `position` in its tile."""
    access = item(Access, launch.accesses, site)
    widest = max(plane_stride, max(row_stride, column_stride))
    if widest > _MAX_STRIDE or min(plane_stride, min(row_stride, column_stride)) + _MAX_STRIDE < 0:
        return UNSURE
    depth = (planes - 1) * plane_stride
    height = (rows - 1) * row_stride
    width = (columns - 1) * column_stride
    low = start + min(depth, 0) + min(height, 0) + min(width, 0)
    high = start + max(depth, 0) + max(height, 0) + max(width, 0) + access.item_bytes
    found = _tensor_for(launch, access, root, start, access.item_bytes)
    tensor = item(Tensor, found, 0)
    if not found or low < tensor.low or high > tensor.high or high < low:
        return UNSURE
    is_followed = tensor.shadow or access.is_watched
    if not is_followed and not tensor.repeat_count:
        return SETTLED
    if is_followed and not access.is_box:
        return UNSURE
    launch.values = 0
    run = 1
    if column_stride == access.item_bytes:
        run = columns
        columns = 1
    for plane in range(planes):
        for row in range(rows):
            for column in range(columns):
                address = start + plane * plane_stride + row * row_stride + column * column_stride
                place = position + plane * access.plane_step + row * access.row_step + column * access.column_step
                if not _holds(tensor, address, run * access.item_bytes):
                    return UNSURE
                answer = _visit(launch, site, tensor, address, run, place)
                if answer != SETTLED:
                    return answer
    return SETTLED


def each(launch: Launch, site: int, root: int, addresses: int, roots: int, values: int) -> int:
    """An access to any elements. The last three are buffers with an entry for each, or 0."""
    access = item(Access, launch.accesses, site)
    size = access.item_bytes
    launch.addresses = addresses
    launch.values = values
    position = 0
    while position < access.elements:
        address = item(Word, addresses, position).value
        if address == WRAPPED:
            return UNSURE
        run = 1
        if address != MASKED:
            if roots:
                root = item(Word, roots, position).value
            rest = access.elements - position
            while run < rest and item(Word, addresses, position + run).value == address + run * size:
                run += 1
            found = _tensor_for(launch, access, root, address, run * size)
            while not found and run > 1:
                run >>= 1
                found = _tensor_for(launch, access, root, address, run * size)
            if not found:
                return call(launch.ask, STRAY, site, address, root, 0)
            launch.to_value = values + position * size - address
            if _visit(launch, site, item(Tensor, found, 0), address, run, position) == STOP:
                return STOP
        position += run
    return SETTLED


def _holds(tensor: Tensor, address: int, size: int) -> int:
    if address < tensor.low or address > tensor.high - size:
        return False
    offset = address - tensor.low
    for index in range(tensor.repeat_count):
        repeat = item(Repeat, tensor.repeats, index)
        steps = offset // repeat.stride
        if steps >= repeat.count:
            return False
        offset -= steps * repeat.stride
    return offset + size <= tensor.piece


def _allows(tensor: Tensor, access: Access, address: int, size: int) -> int:
    writes = access.kind == STORE or access.kind == ATOMIC
    return not (writes and tensor.is_read_only) and _holds(tensor, address, size)


def _tensor_for(launch: Launch, access: Access, root: int, address: int, size: int) -> int:
    """The tensor that allows the access, or 0. If `root` points into any tensors, it must be one of those."""
    if access.tensor:
        return _allows(item(Tensor, access.tensor, 0), access, address, size) and access.tensor
    found = 0
    has_home = False
    for index in range(launch.tensor_count):
        tensor = item(Tensor, launch.tensors, index)
        is_home = tensor.low <= root and root < tensor.high
        has_home |= is_home
        if _allows(tensor, access, address, size):
            found = addressof(tensor)
            if is_home:
                return found
    return not has_home and found


def _visit(launch: Launch, site: int, tensor: Tensor, address: int, run: int, position: int) -> int:
    """Note an access to `run` contiguous elements in the fewest records that cover just those."""
    access = item(Access, launch.accesses, site)
    size = run * access.item_bytes
    if access.is_watched or (access.orders and tensor.has_signals):
        launch.program.has_signalled = access.kind == ATOMIC
        call(launch.ask, SIGNAL, site, address, size, 0)
    if not tensor.shadow or access.kind == POLL:
        return SETTLED
    launch.program.now.site = site
    launch.program.now.place = position - (address >> access.item_bits)
    first = (address - tensor.shadow_low) >> tensor.granule_bits
    end = ((address + size - 1 - tensor.shadow_low) >> tensor.granule_bits) + 1
    while first < end:
        record = item(Record, tensor.shadow, first >> ROOT_BITS)
        bits = ROOT_BITS
        while record.children or first & ((1 << bits) - 1) or first + (1 << bits) > end:
            if not record.children:
                _split(launch, record)
            bits -= FAN_BITS
            record = item(Record, record.children, (first >> bits) & ((1 << FAN_BITS) - 1))
        # Its later siblings need no walk from the root, as long as they are whole and are covered.
        last = min(end, (first | ((1 << (bits + FAN_BITS)) - 1)) + 1) - (1 << bits)
        while first <= last and not record.children:
            start = tensor.shadow_low + (first << tensor.granule_bits)
            answer = _note(launch, access, record, start, 1 << (bits + tensor.granule_bits))
            if answer != SETTLED:
                return answer
            first += 1 << bits
            record = item(Record, addressof(record), 1)
    return SETTLED


def _split(launch: Launch, record: Record) -> None:
    for index in range(1 << FAN_BITS):
        child = item(Record, launch.free_records, index)
        child.children = 0
        child.writer = record.writer
        child.latest = record.latest
        child.other = record.other
    record.children = launch.free_records
    launch.free_records = addressof(item(Record, launch.free_records, 1 << FAN_BITS))


def _note(launch: Launch, access: Access, record: Record, address: int, size: int) -> int:
    now = launch.program.now
    if record.writer.site | record.latest.site and (
        _conflicts(launch, access, record.writer)
        or _conflicts(launch, access, record.latest)
        or _conflicts(launch, access, record.other)
    ):
        changed = address
        if access.kind == STORE:
            if not launch.values:
                return UNSURE
            changed = _first_change(launch, access, record.writer, address, size)
            if not changed:
                record.writer = now
                return SETTLED
        if (
            _races(launch, access, record.writer, changed)
            or _races(launch, access, record.latest, changed)
            or _races(launch, access, record.other, changed)
        ):
            return STOP
    if access.kind == STORE:
        record.writer = now
        record.latest.site = 0
        record.other.site = 0
        return SETTLED
    latest = record.latest
    is_own = latest.program == now.program
    if latest.site and (not is_own or not record.other.site or record.other.program == now.program):
        record.other = latest
    record.latest = now
    return SETTLED


def _conflicts(launch: Launch, access: Access, cell: Cell) -> int:
    """Whether it may race with the present access, for all that is known here."""
    if not cell.site:
        return False
    earlier = item(Access, launch.accesses, cell.site)
    if earlier.kind == access.kind and access.kind != STORE:
        return False
    return not _comes_after(launch.program, access, earlier, cell)


def _comes_after(program: Program, access: Access, earlier: Access, cell: Cell) -> int:
    if cell.program != program.now.program:
        return cell.program == program.known.program and cell.time <= program.known.time
    if cell.time < program.barrier_time or (earlier.kind == LOAD and cell.time < program.exchange_time):
        return True
    return cell.place == program.now.place and earlier.elements == access.elements and not access.is_spread


def _races(launch: Launch, access: Access, cell: Cell, address: int) -> int:
    if not _conflicts(launch, access, cell):
        return False
    if call(launch.ask, CONFLICT, cell.site, address, cell.program, cell.time) == STOP:
        return True
    launch.program.known = cell
    return False


def _first_change(launch: Launch, access: Access, writer: Cell, address: int, size: int) -> int:
    """The first address that a store changes, or 0. An earlier element of the same store is not in memory yet."""
    now = launch.program.now
    new = address + launch.to_value
    old = address
    if writer.site == now.site and writer.program == now.program and writer.time == now.time:
        position = (new - launch.values) >> access.item_bits
        distance = ((writer.place - now.place + _HALF_RANGE) & _LOW_WORD) - _HALF_RANGE
        twin = position + distance
        is_in_tile = twin >= 0 and twin < access.elements
        if is_in_tile and item(Word, launch.addresses, twin).value == item(Word, launch.addresses, position).value:
            old = new + distance * access.item_bytes
    if not call(launch.memcmp, old, new, size) & _LOW_WORD:
        return 0
    offset = 0
    while not call(launch.memcmp, old + offset, new + offset, 1) & _LOW_WORD:
        offset += 1
    return address + offset
