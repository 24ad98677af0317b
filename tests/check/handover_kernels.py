"""Kernels that hand the same few bytes from program to program, on any grid. Program `n` leaves out its acquire."""

import triton
import triton.language as tl


@triton.jit
def add_under_lock(y, lock, value, n):
    if tl.program_id(0) != n:
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
    tl.store(y, tl.load(y) + value)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def lock(x, y, cells, n):
    add_under_lock(y + tl.arange(0, 64), cells, 1.0, n)


@triton.jit
def split_k_with_locks(x, y, cells, n):
    tile = tl.program_id(0) % 8
    add_under_lock(y + tile * 64 + tl.arange(0, 64), cells + tile, 1.0, n)


@triton.jit
def two_locks_at_random(x, y, cells, n):
    """The first programs also leave stores that nothing overwrites, so the oldest releases stay in use."""
    own = tl.program_id(0)
    tl.store(x + own, 0.0, own < 64)
    for step in tl.static_range(2):
        tile = own * (1540483477 + 123456 * step) >> 9 & 15
        add_under_lock(y + tile, cells + tile, 1.0, n)


@triton.jit
def one_lock_in_a_loop(x, y, cells, n):
    """Here it is the loop that grows."""
    if tl.program_id(0) == 0:
        for _ in range(tl.num_programs(0)):
            add_under_lock(y, cells, 1.0, n)
    elif tl.program_id(0) == n:
        tl.store(y, 0.0)


@triton.jit
def last_arrival(x, y, cells, n):
    i, own = tl.arange(0, 64), tl.program_id(0)
    tl.store(x + own, 1.0, own < 64)
    tl.atomic_add(y + i, 1.0, sem="relaxed")
    tl.debug_barrier()
    tl.atomic_add(cells, 1, sem="release")
    if own == n:
        tl.store(y + 64 + i, tl.load(x + i))
    elif tl.atomic_add(cells + 1, 1, sem="relaxed") == tl.num_programs(0) - 1:
        while tl.load(cells, volatile=True) < tl.num_programs(0):
            pass
        tl.store(y + i, tl.load(y + i) + tl.load(x + i))


@triton.jit
def look_back(x, y, cells, n):
    """The sums and their flags go round a ring of 8."""
    own = tl.program_id(0)
    if own != n:
        while tl.atomic_add(cells + (own + 7) % 8, 0, sem="acquire") != own:
            pass
    tl.store(y + own % 8, tl.load(y + (own + 7) % 8) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(cells + own % 8, own + 1, sem="release")


@triton.jit
def tile_of_tickets(x, y, cells, n):
    if tl.program_id(0) != n:
        tickets = tl.atomic_add(cells + tl.arange(0, 4), 1)
        tl.debug_barrier()
        tl.store(y, tl.sum(tickets).to(tl.float32))
    else:
        tl.store(y, -1.0)
    tl.debug_barrier()
    tl.atomic_add(cells + tl.arange(0, 4), 1)
