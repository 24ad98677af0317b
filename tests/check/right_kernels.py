"""Kernels that look as if they might have a bug, and have none. They take the arguments of the seeded ones.

Each of the first group leaves the sum of x's rows in the first row of y, with one program for each row.
"""

import triton
import triton.language as tl


@triton.jit
def sum_under_a_lock(x, y, cells, n):
    i = tl.arange(0, 64)
    row = tl.load(x + tl.program_id(0) * n + i)
    while tl.atomic_cas(cells, 0, 1) == 1:
        pass
    if tl.load(cells + 1) == 0:
        tl.atomic_xchg(cells + 1, 1)
    else:
        row += tl.load(y + i)
    tl.store(y + i, row)
    tl.debug_barrier()
    tl.atomic_xchg(cells, 0)


@triton.jit
def sum_by_split_k(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.atomic_add(y + i, tl.load(x + tl.program_id(0) * n + i), sem="relaxed")


@triton.jit
def sum_by_turns_from_the_last(x, y, cells, n):
    i = tl.arange(0, 64)
    while tl.atomic_add(cells, 0, sem="acquire") != tl.num_programs(0) - 1 - tl.program_id(0):
        pass
    tl.store(y + i, tl.load(y + i) + tl.load(x + tl.program_id(0) * n + i))
    tl.atomic_add(cells, 1, sem="release")


@triton.jit
def sum_by_last_arrival(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + tl.program_id(0) * n + i, tl.load(x + tl.program_id(0) * n + i))
    tl.debug_barrier()
    if tl.atomic_add(cells, 1) == tl.num_programs(0) - 1:
        tl.store(y + i, tl.sum(tl.load(y + tl.arange(0, 8)[:, None] * n + i[None, :]), 0))
        tl.store(cells, 0)


@triton.jit
def sum_by_look_back(x, y, cells, n):
    """A row's flag is 1 once x has its own part, and 2 once y has the sum up to it. Rows go from the last."""
    i, row = tl.arange(0, 64), 7 - tl.atomic_add(cells + 8, 1, sem="relaxed")
    total = 2 * tl.load(x + row * n + i)
    tl.store(x + row * n + i, total)
    tl.atomic_xchg(cells + row, 1, sem="release")
    total, other = total / 2, row + 1
    while other < 8:
        flag = tl.atomic_add(cells + other, 0, sem="acquire")
        if flag == 2:
            total += tl.load(y + other * n + i)
            other = 8
        elif flag == 1:
            total += tl.load(x + other * n + i) / 2
            other += 1
    tl.store(y + row * n + i, total)
    if row % 3 == 0:
        tl.atomic_xchg(cells + row, 2, sem="release")


@triton.jit
def sum_between_grid_barriers(x, y, cells, n):
    i, own = tl.arange(0, 64), tl.program_id(0)
    tl.store(y + own * n + i, tl.load(x + own * n + i))
    for level in range(3):
        tl.atomic_add(cells, 1, sem="release")
        while tl.load(cells, volatile=True) < 8 * (level + 1):
            pass
        if own < 4 >> level:
            tl.store(y + own * n + i, tl.load(y + own * n + i) + tl.load(y + (own + (4 >> level)) * n + i))


@triton.jit
def sum_after_counted_attempts(x, y, cells, n):
    i, attempts = tl.arange(0, 64), 0
    while (tl.atomic_add(cells, 0) != 7 - tl.program_id(0)) & (attempts < 1 << 30):
        attempts += 1
    tl.store(y + i, tl.load(y + i) + tl.load(x + tl.program_id(0) * n + i))
    tl.atomic_add(cells, 1)


@triton.jit
def sum_stored_by_every_program(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + i, tl.sum(tl.load(x + tl.arange(0, 8)[:, None] * n + i[None, :]), 0))
    tl.store(cells + i // 4, i // 4)


# The others only have to pass.


@triton.jit
def transposed_behind_a_barrier(x, y, cells, n):
    rows, columns, own = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :], tl.program_id(0) * n
    tl.store(y + own + rows * 8 + columns, tl.load(x + own + rows * 8 + columns))
    tl.debug_barrier()
    tl.store(x + own + rows * 8 + columns, tl.trans(tl.load(y + own + columns * 8 + rows)))


@triton.jit
def updated_in_place(x, y, cells, n):
    row = x + tl.program_id(0) * n
    first = tl.load(row + 1)
    scale = tl.sum(tl.load(row + tl.arange(0, 64)))
    for _ in range(n // 16):
        tl.store(row + tl.arange(0, 64), tl.load(row + tl.arange(0, 64)) / scale + first)


@triton.jit
def bytes_side_by_side(x, y, cells, n):
    tl.store(cells.to(tl.pointer_type(tl.int8)) + tl.program_id(0) + 8 * tl.arange(0, 32), tl.program_id(0))


@triton.jit
def hash_wraps(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + tl.program_id(0) * n + i, tl.load(x + ((i * 1540483477) & 511)))


@triton.jit
def overflow_is_masked_off(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + tl.program_id(0) * n + i, tl.load(x + i * (n << 24), i == 0, 0.0))


@triton.jit
def masked_off_values_are_dropped(x, y, cells, n):
    i = tl.arange(0, 128)
    places = tl.load(cells + i, i < n)
    row = tl.load(x + places, (i < n) & (places >= 0))
    tl.store(y + tl.program_id(0) * n + i, tl.cumsum(row) + tl.sum(tl.where(i <= n - 1, row, 0.0)), i < n)


@triton.jit
def masked_off_values_meet_zeros(x, y, cells, n):
    i = tl.arange(0, 128)
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + i, i < n) * tl.load(x + n + i, i < n, 0.0)))


@triton.jit
def masked_off_columns_meet_rows_of_zeros(x, y, cells, n):
    rows, k = tl.arange(0, 16), tl.arange(0, 32)
    left = tl.load(x + rows[:, None] * 21 + k[None, :], k[None, :] < n // 3)
    right = tl.load(x + k[:, None] * 16 + rows[None, :], k[:, None] < n // 3, 0.0)
    tl.store(y + rows[:, None] * 16 + rows[None, :], tl.dot(left, right) + tl.dot(right.T, left.T))


@triton.jit
def promises_are_kept(x, y, cells, n):
    tl.assume(n > 0)
    i = tl.max_contiguous(tl.multiple_of((tl.program_id(0) * n + tl.arange(0, 64)) % (8 * n), 64), 64)
    tile = tl.multiple_of(x + tl.arange(0, 8)[:, None] * n + tl.arange(0, 64)[None, :], [16, 16])
    tl.store(y + i, tl.sum(tl.load(tile), 0))


@triton.jit
def infinities_are_given(x, y, cells, n):
    i = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * n + i, i < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + tl.program_id(0) * n + i, weights / tl.sum(weights) + 0 * row, i < n)
