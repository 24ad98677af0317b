"""Kernels with one bug each. A comment names the kind at the line to report, and `other` marks the line of its note.

All take the arguments of `cases.arguments`: x and y are 8 x 64 floats, and `cells` are 64 integers that are 0.
"""

import triton
import triton.language as tl

# Outside the tensor.


@triton.jit
def load_without_mask(x, y, cells, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    value = tl.load(x + i)  # out-of-bounds
    tl.store(y + i, value, i < 512)


@triton.jit
def store_one_too_far(x, y, cells, n):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, 1.0, i <= 512)  # out-of-bounds


@triton.jit
def halo_before_the_start(x, y, cells, n):
    i = tl.program_id(0) * n + tl.arange(0, 64)
    tl.store(y + i, tl.load(x + i - 1))  # out-of-bounds


@triton.jit
def rows_not_masked(x, y, cells, n):
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 64)[None, :]
    tile = tl.load(x + rows * n + columns, columns < n, 0.0)  # out-of-bounds
    tl.store(y + tl.program_id(0) * n + tl.arange(0, 64), tl.sum(tile, 0))


@triton.jit
def index_from_memory(x, y, cells, n):
    i = tl.arange(0, 64)
    rows = tl.load(cells + i) + i
    tl.store(y + tl.program_id(0) * n + i, tl.load(x + rows * n))  # out-of-bounds


@triton.jit
def loop_runs_once_more(x, y, cells, n):
    pointers, total = x + tl.arange(0, 64), tl.zeros((64,), tl.float32)
    for _ in range(n // 8 + 1):
        total += tl.load(pointers)  # out-of-bounds
        pointers += n
    tl.store(y + tl.program_id(0) * n + tl.arange(0, 64), total)


@triton.jit
def block_without_boundary_check(x, y, cells, n):
    block = tl.make_block_ptr(x, (8, n), (n, 1), (4, 0), (8, 64), (1, 0))
    tl.store(y + tl.program_id(0), tl.sum(tl.load(block, boundary_check=(1,))))  # out-of-bounds


@triton.jit
def atomic_past_the_bins(x, y, cells, n):
    tl.atomic_add(cells + tl.arange(0, 64) + tl.program_id(0), 1)  # out-of-bounds


@triton.jit
def into_the_next_argument(x, y, cells, n):
    tl.store(x + 512 + tl.program_id(0), 0.0)  # out-of-bounds


@triton.jit
def view_taken_for_contiguous(x, y, cells, n):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(y + i, tl.load(x + i))  # out-of-bounds


@triton.jit
def store_to_read_only(x, y, cells, n):
    tl.store(x + tl.program_id(0), 0.0)  # out-of-bounds


@triton.jit
def pointer_from_a_table(x, y, cells, n):
    row = tl.load(cells.to(tl.pointer_type(tl.int64))).to(tl.pointer_type(tl.float32))
    tl.store(y + tl.program_id(0), tl.load(row + 510 + tl.program_id(0)))  # out-of-bounds


@triton.jit
def pointers_from_a_table(x, y, cells, n):
    rows = tl.load(cells.to(tl.pointer_type(tl.int64)) + tl.arange(0, 2)).to(tl.pointer_type(tl.float32))
    tl.store(y + tl.program_id(0), tl.sum(tl.load(rows + 8 * n)))  # out-of-bounds


@triton.jit(noinline=True)
def _fetch(pointer, offset):
    return tl.load(pointer + offset)  # out-of-bounds in stray_in_a_call


@triton.jit
def stray_in_a_call(x, y, cells, n):
    tl.store(y + tl.program_id(0), _fetch(x, 8 * n))


# Races between programs.


@triton.jit
def add_without_atomic(x, y, cells, n):
    total = tl.load(y)  # race
    tl.store(y, total + tl.load(x + tl.program_id(0)))  # other


@triton.jit
def tiles_overlap(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + tl.program_id(0) * (n - 1) + i, tl.load(x + i))  # race


@triton.jit
def stencil_in_place(x, y, cells, n):
    i = tl.program_id(0) * n + tl.arange(0, 64)
    ahead = tl.load(x + i + n)  # other
    tl.store(x + i, ahead)  # race


@triton.jit
def cleared_in_the_same_launch(x, y, cells, n):
    i = tl.arange(0, 64)
    if tl.program_id(0) == 0:
        tl.store(y + i, 0.0)  # other
    tl.atomic_add(y + i, tl.load(x + i))  # race


@triton.jit
def sum_read_too_early(x, y, cells, n):
    if tl.program_id(0) < 3:
        tl.atomic_add(y, tl.load(x + tl.program_id(0)))  # other
    else:
        tl.store(y + 1, tl.load(y))  # race


@triton.jit
def relaxed_lock(x, y, cells, n):
    while tl.atomic_cas(cells, 0, 1, sem="relaxed") == 1:
        pass
    total = tl.load(y)  # race
    tl.store(y, total + 1)  # other
    tl.atomic_xchg(cells, 0, sem="relaxed")


@triton.jit
def unlocked_too_early(x, y, cells, n):
    while tl.atomic_cas(cells, 0, 1) == 1:
        pass
    total = tl.load(y)  # race
    tl.atomic_xchg(cells, 0)
    tl.store(y, total + 1)  # other


@triton.jit
def different_locks(x, y, cells, n):
    while tl.atomic_cas(cells + tl.program_id(0) % 2, 0, 1) == 1:
        pass
    total = tl.load(y)  # race
    tl.store(y, total + 1)  # other
    tl.atomic_xchg(cells + tl.program_id(0) % 2, 0)


@triton.jit
def last_arrival_relaxed(x, y, cells, n):
    tl.store(y + tl.program_id(0), tl.load(x + tl.program_id(0)))  # other
    if tl.atomic_add(cells, 1, sem="relaxed") == 3:
        tl.store(y + n, tl.sum(tl.load(y + tl.arange(0, 4))))  # race


@triton.jit
def lock_of_one_cta(x, y, cells, n):
    while tl.atomic_cas(cells, 0, 1, scope="cta") == 1:
        pass
    tl.store(y, tl.program_id(0).to(tl.float32))  # race
    tl.atomic_xchg(cells, 0, scope="cta")


@triton.jit
def arguments_alias(x, y, cells, n):
    i = tl.arange(0, 64)
    row = tl.load(x + (3 - tl.program_id(0)) * n + i)  # race
    tl.store(y + tl.program_id(0) * n + i, row)  # other


# Races within a program.


@triton.jit
def transposed_through_memory(x, y, cells, n):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 8)[None, :]
    own = tl.program_id(0) * n
    tl.store(y + own + rows * 8 + columns, tl.load(x + rows * 8 + columns))  # other
    tl.store(x + 256 + own + rows * 8 + columns, tl.load(y + own + columns * 8 + rows))  # race


@triton.jit
def shifted_in_place(x, y, cells, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 64)
    row = tl.load(x + i)  # other
    tl.store(x + i + 1, row)  # race


@triton.jit
def last_row_carried_in_memory(x, y, cells, n):
    rows, columns = tl.arange(0, 2)[:, None], tl.program_id(0) * 16 + tl.arange(0, 16)
    for start in range(2, 8, 2):
        before = tl.load(y + (start - 1) * n + columns)  # race
        tl.store(y + (start + rows) * n + columns[None, :], before[None, :] + rows)  # other


@triton.jit
def element_patched(x, y, cells, n):
    row = y + tl.program_id(0) * n
    tl.store(row + tl.arange(0, 64), 0.0)  # other
    tl.store(row + 40, 1.0)  # race


@triton.jit
def scatter_collides(x, y, cells, n):
    i = tl.arange(0, 64)
    tl.store(y + tl.program_id(0) * n + i // 2, tl.load(x + i))  # race


# Offsets that overflow.


@triton.jit
def row_times_stride(x, y, cells, n):
    start = tl.program_id(0) * (n << 25)  # other
    tl.store(y + tl.program_id(0), tl.load(x + start))  # overflow


@triton.jit
def widened_too_late(x, y, cells, n):
    offsets = (tl.arange(0, 2) * n * (1 << 26)).to(tl.int64)  # other
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + offsets)))  # overflow


@triton.jit
def offset_grows_in_a_loop(x, y, cells, n):
    offsets = tl.arange(0, 64)
    for step in range(n // 8):
        tl.store(y + offsets, 1.0, step % 4 == 0)  # overflow
        offsets += 1 << 30


# Masked-off values.


@triton.jit
def sum_without_other(x, y, cells, n):
    i = tl.arange(0, 128)
    row = tl.load(x + i, i < n)  # other
    tl.store(y + tl.program_id(0), tl.sum(row))  # undefined


@triton.jit
def store_has_wider_mask(x, y, cells, n):
    i = tl.arange(0, 64)
    row = tl.load(x + i, i < n - 1)  # other
    tl.store(y + tl.program_id(0) * n + i, 2 * row, i < n)  # undefined


@triton.jit
def index_without_other(x, y, cells, n):
    i = tl.arange(0, 128)
    places = tl.load(cells + i, i < n)  # other
    row = tl.load(x + places)  # undefined
    tl.store(y + tl.program_id(0) * n + i, row, i < n)


@triton.jit
def product_without_other(x, y, cells, n):
    i, total = tl.arange(0, 16), tl.zeros((16, 16), tl.float32)
    for start in range(0, n // 3, 16):
        k = start + i
        left = tl.load(x + i[:, None] * 21 + k[None, :], k[None, :] < n // 3)  # other
        total = tl.dot(left, tl.load(x + k[:, None] * 16 + i[None, :]), total)
    tl.store(y + i[:, None] * 16 + i[None, :], total)  # undefined


@triton.jit
def undefined_through_branch_and_while(x, y, cells, n):
    i = tl.arange(0, 64)
    row, step = tl.zeros((64,), tl.float32), 0
    while step < n // 32:
        if step == 1:
            row += tl.load(x + i, i < n - 1)  # other
        step += 1
    tl.store(y + tl.program_id(0) * n + i, tl.cumsum(row, 0, reverse=True), i == 0)  # undefined


# Promises.


@triton.jit
def false_assumption(x, y, cells, n):
    tl.assume(tl.program_id(0) < n // 32)  # broken-promise
    tl.store(y + tl.program_id(0), 1.0)


@triton.jit
def start_is_no_multiple(x, y, cells, n):
    start = tl.multiple_of(tl.program_id(0) * (n + 4), 16)  # broken-promise
    tl.store(y + start + tl.arange(0, 64), 1.0)


@triton.jit
def pointer_is_not_aligned(x, y, cells, n):
    row = tl.multiple_of(x + tl.program_id(0) + tl.arange(0, 64), 16)  # broken-promise
    tl.store(y + tl.program_id(0), tl.sum(tl.load(row)))


@triton.jit
def wrap_is_not_contiguous(x, y, cells, n):
    i = tl.max_contiguous(tl.arange(0, 64) % (n - 3), 64)  # broken-promise
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + i)))


@triton.jit
def groups_are_not_constant(x, y, cells, n):
    i = tl.max_constancy(tl.arange(0, 64) // (n // 16), 8)  # broken-promise
    tl.store(y + tl.program_id(0), tl.sum(tl.load(x + i)))


# Waits.


@triton.jit
def lock_never_released(x, y, cells, n):
    while tl.atomic_cas(cells, 0, 1) == 1:  # deadlock
        pass
    tl.atomic_add(y, 1.0)


@triton.jit
def barrier_expects_one_more(x, y, cells, n):
    tl.atomic_add(cells, 1)
    attempts = 0
    while tl.load(cells, volatile=True) <= tl.num_programs(0):  # deadlock
        attempts += 1
    tl.store(cells + 1 + tl.program_id(0), attempts)


@triton.jit
def each_waits_for_the_next(x, y, cells, n):
    while tl.atomic_add(cells + (tl.program_id(0) + 1) % 4, 0) == 0:  # deadlock
        pass
    tl.atomic_xchg(cells + tl.program_id(0), 1)


@triton.jit
def step_is_zero(x, y, cells, n):
    start = 0
    while start < n:  # deadlock
        tl.store(y + tl.program_id(0) * n + start, 1.0)
        start += n // 128


# NaNs and infinities.


@triton.jit
def softmax_without_maximum(x, y, cells, n):
    i = tl.program_id(0) * n + tl.arange(0, 64)
    weights = tl.exp(tl.load(x + i))  # non-finite
    tl.store(y + i, weights / tl.sum(weights))


@triton.jit
def zero_over_zero(x, y, cells, n):
    count = tl.load(cells).to(tl.float32)
    tl.store(y + tl.program_id(0), count / tl.load(cells + 1))  # non-finite


@triton.jit
def too_large_for_f16(x, y, cells, n):
    i = tl.program_id(0) * n + tl.arange(0, 64)
    scaled = tl.load(x + i) * 1000
    tl.store(y + i, scaled.to(tl.float16))  # non-finite


@triton.jit
def product_overflows(x, y, cells, n):
    i = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + i) * 1e18
    tl.store(y + i, tl.dot(tile, tile))  # non-finite
