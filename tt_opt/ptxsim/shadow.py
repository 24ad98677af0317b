"""Who has touched each piece of global memory, and which of those accesses a new one conflicts with.

The interpreter uses this too. Memory is divided into granules as large as the kernel's smallest access. A directory
leads to pages of 64 granules, and each granule to a list of accesses, latest first. Both are made when needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tt_opt.native import Bytes, Longs, Words, native
from tt_opt.ptxsim.memory import FIRST_PAGE, host_memory
from tt_opt.ptxsim.ordering import KNOWN, Accessor
from tt_opt.ptxsim.types import Array

LOAD, STORE, UPDATE = range(3)

_PAGE_BITS = 6
# A node. Its user is made of the owner, the agent and the kind of access; its stamp of the clock and the step.
_NEXT, _USER, _STAMP, _TIME, _NODE_SIZE = range(5)
_OWNER_SHIFT, _AGENT_MASK = 18, 0xFFFF
# The pool starts with a header, which ends with the conflicts of the current access.
_FREE, _TOP, _HAS_MET, _COUNT, _CONFLICTS = range(5)
_ROW, _ADDRESS, _CONFLICT_SIZE = _NEXT, _NODE_SIZE, _NODE_SIZE + 1  # A conflict is a copy of the node, with these.
_MAX_CONFLICTS = 128
_HEADER_SIZE = _CONFLICTS + _MAX_CONFLICTS * _CONFLICT_SIZE
_OTHERS_KEPT = 2  # Of other owners' accesses of one kind, so that memory does not grow with the grid.
_NO_DATA = np.zeros(0, np.uint8)


class Conflict(NamedTuple):
    """An earlier access that no barrier orders before the new one, which the accessor's `row` makes at `address`."""

    row: int
    address: int
    kind: int
    owner: int
    agent: int
    clock: int
    step: int
    time: int


class Shadow:
    """For one launch. An owner is a program or a cluster. The spans are those of the memory that can be written."""

    def __init__(self, starts: Array, ends: Array, granule_bytes: int) -> None:
        self.time = 0  # Counts accesses, and whatever else its users want to order among them.
        self._shift = granule_bytes.bit_length() - 1
        first_pages, last_pages = (bound >> self._shift + _PAGE_BITS for bound in (starts, ends))
        counts = last_pages - first_pages + 1
        self._spans = np.stack([starts, ends, counts.cumsum() - counts - first_pages], 1)
        self._directory = np.zeros(counts.sum(), np.int64)
        self._pool = np.zeros(_HEADER_SIZE, np.int64)

    def access(
        self, kind: int, owner: int, who: Accessor, addresses: Array, size: int, data: Array = _NO_DATA
    ) -> list[Conflict]:
        """Notes an access to `size` bytes at each address, whose bounds are right. A store also writes its `data`."""
        self.time += 1
        done, room = 0, ((size >> self._shift) + 2) * (_NODE_SIZE + 1) + (2 << _PAGE_BITS)
        while True:
            done = _touch(
                self._directory, self._pool, self._spans, self._shift, addresses, done, room, size, host_memory(1),
                data, kind, owner, self.time, who.knowledge, who.knowledge.shape[-1], who.threads, who.agent,
                who.clocks, who.step,
            )  # fmt: skip
            if done == len(addresses):
                break
            full, self._pool = self._pool, np.zeros(4 * len(self._pool) + room + (1 << 15), np.int64)
            self._pool[: len(full)] = full
        return list(self._conflicts()) if self._pool[_COUNT] else []

    @property
    def has_met(self) -> bool:
        """Whether any two accesses have conflicted, be they ordered or not."""
        return bool(self._pool[_HAS_MET])

    def remembered(self) -> Array:
        """A row for each access that a later one can conflict with: its owner, agent, clock and time."""
        places = np.empty(self._pool[_TOP] // _NODE_SIZE, np.int64)
        nodes = places[: _list_nodes(self._directory, self._pool, places)]
        users, stamps, times = (self._pool[nodes + field] for field in (_USER, _STAMP, _TIME))
        return np.stack([users >> _OWNER_SHIFT, users >> 2 & _AGENT_MASK, stamps >> 32, times], 1)

    def _conflicts(self) -> Iterator[Conflict]:
        count, self._pool[_COUNT] = self._pool[_COUNT], 0
        rows = self._pool[_CONFLICTS:_HEADER_SIZE].reshape(-1, _CONFLICT_SIZE)[:count].tolist()
        for row, user, stamp, time, address in rows:
            owner, agent = user >> _OWNER_SHIFT, user >> 2 & _AGENT_MASK
            yield Conflict(row, address, user & 3, owner, agent, stamp >> 32, stamp & 0xFFFFFFFF, time)


@native
def _list_nodes(directory: Longs, pool: Longs, places: Longs) -> int:
    count = 0
    for page in range(len(directory)):
        if directory[page]:
            for head in range(directory[page], directory[page] + (1 << _PAGE_BITS)):
                node = pool[head]
                while node:
                    places[count], count, node = node, count + 1, pool[node + _NEXT]
    return count


def _conflict(pool: Longs, node: int, row: int, address: int) -> None:
    """Of each pair of users only the latest access matters: what comes after it comes after the earlier ones."""
    at, end = _CONFLICTS, _CONFLICTS + pool[_COUNT] * _CONFLICT_SIZE
    while at < end and (pool[at + _USER] != pool[node + _USER] or pool[at + _ROW] != row):
        at += _CONFLICT_SIZE
    if at < _HEADER_SIZE and (at == end or pool[at + _TIME] < pool[node + _TIME]):
        pool[_COUNT] += at == end
        pool[at + _ROW], pool[at + _ADDRESS] = row, address
        for field in range(_USER, _NODE_SIZE):
            pool[at + field] = pool[node + field]


def _take(pool: Longs, size: int) -> int:
    pool[_TOP] += size
    return _HEADER_SIZE + pool[_TOP] - size


@native
def _touch(
    directory: Longs, pool: Longs, spans: Longs, shift: int, addresses: Longs, first: int, room: int, size: int,
    memory: Bytes, data: Bytes, kind: int, owner: int, time: int,
    knowledge: Words, agents: int, threads: Longs, first_agent: int, clocks: Longs, step: int,
) -> int:  # fmt: skip
    """Returns how many addresses it has dealt with, which is not all if the pool has no `room` for the next."""
    span, share = 0, len(addresses) // len(threads)
    for index in range(first, len(addresses)):
        if _HEADER_SIZE + pool[_TOP] + room > len(pool):
            return index
        start, row = addresses[index], threads[index // share] >> 6
        while span + 3 < len(spans) and start >= spans[span + 3]:
            span += 3
        while span and start < spans[span]:
            span -= 3
        own, known = (owner << _OWNER_SHIFT | first_agent + row << 2), (2 * row + KNOWN) * agents
        address, end = start, start + size * (start >= spans[span] and start < spans[span + 1])
        while address < end:
            granule, changes = address >> shift, kind != STORE
            onward = granule + 1 << shift
            if kind == STORE:
                for byte in range(address, onward - max(onward - end, 0)):
                    changes |= memory[byte - FIRST_PAGE] != data[index * size + byte - start]
                    memory[byte - FIRST_PAGE] = data[index * size + byte - start]
            page = spans[span + 2] + (granule >> _PAGE_BITS)
            if not directory[page]:
                directory[page] = _take(pool, 1 << _PAGE_BITS)
            head = directory[page] + (granule & ((1 << _PAGE_BITS) - 1))
            # Stores in the list all hold the same value. A reader needs to come after just one of them.
            link, others, store, is_vouched = head, 0, 0, 0
            while pool[link]:
                node = pool[link]
                user = pool[node + _USER]
                is_ours, earlier = user >> _OWNER_SHIFT == owner, user & 3
                is_ordered = is_ours and (
                    user - earlier == own and (earlier != STORE or pool[node + _TIME] != time)
                    or knowledge[known + (user >> 2 & _AGENT_MASK)] >= pool[node + _STAMP] >> 32
                    or earlier == UPDATE or kind == UPDATE
                )  # fmt: skip
                pool[_HAS_MET] |= changes and (earlier != kind or kind == STORE)
                if earlier == STORE and kind != STORE:
                    is_vouched, store = is_vouched or is_ordered, store or node * (not is_ordered)
                elif changes and not is_ordered and (earlier != kind or kind == STORE):
                    _conflict(pool, node, row, address)
                others += earlier == kind and not is_ours
                is_spare = earlier == kind and not is_ours and others > _OTHERS_KEPT
                if (kind == STORE and changes) or user == own + kind or is_spare:
                    pool[link], pool[node + _NEXT], pool[_FREE] = pool[node + _NEXT], pool[_FREE], node
                else:
                    link = node + _NEXT
            if store and not is_vouched:
                _conflict(pool, store, row, address)
            node = pool[_FREE]
            if node:
                pool[_FREE] = pool[node + _NEXT]
            else:
                node = _take(pool, _NODE_SIZE)
            pool[node + _NEXT], pool[node + _USER], pool[head] = pool[head], own + kind, node
            pool[node + _STAMP], pool[node + _TIME] = clocks[row] << 32 | step, time
            address = onward
    return len(addresses)
