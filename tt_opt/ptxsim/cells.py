"""The inner loops of `checked.py`, in native code.

`table` has three numbers for each cell: the agent that wrote it, that store's stamp, and the first of a list of uses.
That list has each agent's latest use of the value now in the cell. Its nodes lie in `pool`, after a header with the
free nodes and the worst clash of the current access. The access starts at each of `starts` and takes `width` cells.
"""

from tt_opt.native import Longs, Units, Words, native
from tt_opt.ptxsim.ordering import FENCED, KNOWN, NOBODY, WHOLE_WARP

WRITER, WRITTEN, USES, CELL_SIZE = range(4)
NEXT, USER, STAMP, NODE_SIZE = range(4)  # A user is twice the agent, plus one if the use was atomic.
FREE, TOP, HAS_ATOMICS, RANK, CELL, AGENT, AGENTS_STAMP, OWN_THREAD, HEADER_SIZE = range(9)
ASYNC, ASYNC_PROXY, ATOMIC, ALWAYS_CHANGES, IS_REPORTED = 1, 2, 4, 8, 16
# What can be wrong. Of several, the last in this list is reported.
FINE, LANES_DIFFER, WAS_UPDATED, WAS_USED, UNFENCED, WAS_WRITTEN, UNWRITTEN, POOL_IS_FULL = range(8)


def _knows(knowledge: Words, known: int, own: int, own_stamp: int, flags: int, agent: int, stamp: int) -> int:
    """Whether the access with `stamp` happened before. `known` is where the accessor's clocks start."""
    if knowledge[known + agent] >= stamp >> 32:
        return 1
    is_same_lane = ((stamp ^ own_stamp) & 31) == 0 or (stamp | own_stamp) & WHOLE_WARP
    return not flags & ASYNC and agent == own and is_same_lane


def _clash(pool: Longs, problem: int, cell: int, thread: int, own: int, agent: int, stamp: int) -> None:
    """One between warps says more than one between lanes. Of several users, the lowest is named."""
    rank = 2 * problem + (agent != own)
    if rank > pool[RANK] or (rank == pool[RANK] and problem == WAS_USED and agent < pool[AGENT]):
        pool[RANK], pool[CELL], pool[OWN_THREAD], pool[AGENT], pool[AGENTS_STAMP] = rank, cell, thread, agent, stamp


def _use(table: Longs, pool: Longs, cell: int, user: int) -> int:
    """The user's node in the cell's list, which is made if there is none."""
    node = table[cell * CELL_SIZE + USES]
    while node:
        if pool[node + USER] == user:
            return node
        node = pool[node + NEXT]
    node = pool[FREE]
    if node:
        pool[FREE] = pool[node + NEXT]
    else:
        node = HEADER_SIZE + pool[TOP]
        pool[TOP] += NODE_SIZE
    pool[node + NEXT], pool[node + USER] = table[cell * CELL_SIZE + USES], user
    table[cell * CELL_SIZE + USES] = node
    return node


@native
def read(
    table: Longs, pool: Longs, values: Units, starts: Longs, width: int, result: Units, flags: int,
    knowledge: Words, agents: int, threads: Longs, first_agent: int, clocks: Longs, step: int, generic_agents: int,
) -> int:  # fmt: skip
    if HEADER_SIZE + pool[TOP] + len(result) * NODE_SIZE > len(pool):
        return POOL_IS_FULL
    share, is_atomic = len(starts) // len(threads), (flags & ATOMIC) != 0
    pool[HAS_ATOMICS] |= is_atomic  # Until there is one, no use conflicts with a read.
    # One thread's read must not vouch for another's, so with several all are checked before any is recorded.
    last = len(threads) > 1
    for now in range(last + 1):
        for index in range(len(threads)):
            thread = threads[index]
            row = thread >> 6
            own, own_stamp, known = first_agent + row, clocks[row] << 32 | step << 6 | thread & 63, 2 * row * agents
            for part in range(index * share, (index + 1) * share):
                start = starts[part]
                for cell in range(start, start + width):
                    if not now:
                        writer, written = table[cell * CELL_SIZE + WRITER], table[cell * CELL_SIZE + WRITTEN]
                        is_visible = _knows(knowledge, known + KNOWN * agents, own, own_stamp, flags, writer, written)
                        problem, node = FINE, table[cell * CELL_SIZE + USES]
                        while node and (is_atomic or not is_visible or pool[HAS_ATOMICS]):
                            user, stamp = pool[node + USER], pool[node + STAMP]
                            if (user & 1) != is_atomic or not is_visible:
                                if _knows(knowledge, known + KNOWN * agents, own, own_stamp, flags, user >> 1, stamp):
                                    # Whoever stored or validly read this same value vouches for it as its writer does.
                                    is_visible = is_visible or not user & 1
                                elif (user & 1) != is_atomic:
                                    _clash(pool, WAS_USED - (user & 1), cell, thread, own, user >> 1, stamp)
                            node = pool[node + NEXT]
                        if writer == NOBODY:
                            problem = UNWRITTEN
                        elif not is_visible:
                            problem = WAS_WRITTEN
                        elif flags & ASYNC_PROXY and writer < generic_agents:
                            problem = UNFENCED * (knowledge[known + FENCED * agents + writer] < written >> 32)
                        if problem:
                            _clash(pool, problem, cell, thread, own, writer, written)
                    if now == last:
                        pool[_use(table, pool, cell, 2 * own + is_atomic) + STAMP] = own_stamp
                        result[part * width + cell - start] = values[cell]
        if pool[RANK] and not flags & IS_REPORTED:
            return pool[RANK] >> 1
    pool[RANK] = 0
    return FINE


_CHECK, _FORGET, _STORE, _COMPARE, _PASSES = range(5)


@native
def write(
    table: Longs, pool: Longs, values: Units, starts: Longs, width: int, data: Units, flags: int,
    knowledge: Words, agents: int, threads: Longs, first_agent: int, clocks: Longs, step: int, generic_agents: int,
) -> int:  # fmt: skip
    """All threads store at once, so each pass is made for all of them before the next."""
    if HEADER_SIZE + pool[TOP] + len(data) * NODE_SIZE > len(pool):
        return POOL_IS_FULL
    share = len(starts) // len(threads)
    for now in range(_PASSES - (flags & ASYNC_PROXY != 0)):
        for index in range(len(threads)):
            thread = threads[index]
            row = thread >> 6
            own, own_stamp = first_agent + row, clocks[row] << 32 | step << 6 | thread & 63
            known = (2 * row + KNOWN) * agents
            for part in range(index * share, (index + 1) * share):
                for offset in range(width):
                    cell, value = starts[part] + offset, data[part * width + offset]
                    at = cell * CELL_SIZE
                    if now == _CHECK:
                        writer = table[at + WRITER]
                        if writer != NOBODY and (flags & ALWAYS_CHANGES or values[cell] != value):
                            if not _knows(knowledge, known, own, own_stamp, flags, writer, table[at + WRITTEN]):
                                _clash(pool, WAS_WRITTEN, cell, thread, own, writer, table[at + WRITTEN])
                            node = table[at + USES]
                            while node:
                                user, stamp = pool[node + USER], pool[node + STAMP]
                                if not _knows(knowledge, known, own, own_stamp, flags, user >> 1, stamp):
                                    _clash(pool, WAS_USED, cell, thread, own, user >> 1, stamp)
                                node = pool[node + NEXT]
                    elif now == _FORGET:
                        changes = table[at + WRITER] == NOBODY or flags & ALWAYS_CHANGES or values[cell] != value
                        while changes and table[at + USES]:
                            node = table[at + USES]
                            table[at + USES], pool[node + NEXT], pool[FREE] = pool[node + NEXT], pool[FREE], node
                        if changes or flags & ASYNC:
                            table[at + WRITER], table[at + WRITTEN] = own, own_stamp
                    elif now == _STORE:
                        values[cell] = value
                        if not flags & ASYNC:
                            pool[_use(table, pool, cell, 2 * own) + STAMP] = own_stamp
                    elif values[cell] != value and not flags & ASYNC_PROXY:
                        _clash(pool, LANES_DIFFER, cell, thread, own, own, own_stamp)
                    elif not flags & ASYNC:
                        # Where lanes store to the same cell, any lane of their warp may count on it.
                        node = _use(table, pool, cell, 2 * own)
                        if pool[node + STAMP] != own_stamp:
                            pool[node + STAMP] |= WHOLE_WARP
                            table[at + WRITTEN] |= WHOLE_WARP
        if pool[RANK] and not flags & IS_REPORTED:
            return pool[RANK] >> 1
    pool[RANK] = 0
    return FINE


@native
def find_pending(table: Longs, pool: Longs, first: int, end: int, known: Longs) -> int:
    """Whether one of these cells has an access that is later than `known` says of its agent."""
    for cell in range(first, end):
        agent, stamp = table[cell * CELL_SIZE + WRITER], table[cell * CELL_SIZE + WRITTEN]
        node = table[cell * CELL_SIZE + USES]
        while node and known[agent] >= stamp >> 32:
            if not pool[node + USER] & 1:
                agent, stamp = pool[node + USER] >> 1, pool[node + STAMP]
            node = pool[node + NEXT]
        if known[agent] < stamp >> 32:
            pool[CELL], pool[AGENT], pool[AGENTS_STAMP] = cell, agent, stamp
            return 1
    return 0
