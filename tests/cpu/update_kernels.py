"""Kernels whose atomics give results that nobody uses, and kernels that join and sort."""

import triton
import triton.language as tl


@triton.jit
def scatter(out, index, x, n, RUN: tl.constexpr, BLOCK: tl.constexpr):
    """Each index is that of a run. Elements beyond `n` have wild addresses."""
    runs = tl.program_id(0) * (BLOCK // RUN) + tl.arange(0, BLOCK // RUN)[:, None]
    within = tl.arange(0, RUN)[None, :]
    i = runs * RUN + within
    tl.atomic_add(out + tl.load(index + runs, runs * RUN < n, 1 << 40) + within, tl.load(x + i, i < n), i < n)


@triton.jit
def add_rows_flat(out, index, start, COLUMNS: tl.constexpr):
    i = (start + tl.program_id(0)) * 64 + tl.arange(0, 64)
    tl.atomic_add(out + 1000 + tl.load(index + 8 + i // COLUMNS) * COLUMNS + i % COLUMNS, i)


@triton.jit
def every_kind(out, unsigned, real, index, x, CELLS: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    at, value = tl.load(index + i), tl.load(x + i)
    tl.atomic_add(out + at, value, sem="relaxed")
    tl.atomic_and(out + CELLS + at, value | -256, sem="relaxed")
    tl.atomic_or(out + 2 * CELLS + at, value & 255, sem="relaxed")
    tl.atomic_xor(out + 3 * CELLS + at, value, sem="relaxed")
    tl.atomic_max(out + 4 * CELLS + at, value, sem="relaxed")
    tl.atomic_min(out + 5 * CELLS + at, value, sem="relaxed")
    tl.atomic_max(unsigned + at, value.to(unsigned.dtype.element_ty), sem="relaxed")
    tl.atomic_min(unsigned + CELLS + at, value.to(unsigned.dtype.element_ty), sem="relaxed")
    tl.atomic_max(real + at, value.to(tl.float32), sem="relaxed")
    tl.atomic_add(real + CELLS, 1.0, sem="relaxed")


@triton.jit
def add_and_look(cells, alias, index, seen, rounds, HOW: tl.constexpr):
    """A program has a page to itself, adds to it often enough to take a private one, and then gets at it otherwise."""
    i = tl.program_id(0) * 1024 + tl.arange(0, 16)
    for _ in range(3):
        for _ in range(rounds):
            tl.atomic_add(cells + i, 1, sem="relaxed")
        if HOW == "load":
            tl.store(seen + i, tl.load(seen + i) + tl.load(alias + i))
        elif HOW == "gather":
            tl.store(seen + i, tl.load(seen + i) + tl.load(alias + tl.load(index + i)))
        elif HOW == "scalar":
            tl.store(seen + tl.program_id(0), tl.load(alias + tl.program_id(0) * 1024 + 5))
        elif HOW == "store":
            tl.store(alias + i, 7)
        else:
            tl.atomic_min(alias + i, 7, sem="relaxed")


@triton.jit
def join_four(a, b, out, n, M: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]
    x, y = tl.load(a + i, i < n, 1.0), tl.load(b + i, i < n, 2.0)
    joined = tl.interleave(tl.interleave(x, tl.abs(y) / 4), tl.interleave(x + y, y))
    j = tl.arange(0, M)[:, None] * 4 * N + tl.arange(0, 4 * N)[None, :]
    tl.store(out + j, joined, j < 4 * n + 3)


@triton.jit
def sort_and_top(x, out, N: tl.constexpr):
    i = tl.arange(0, 2)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + i, tl.sort(tl.load(x + i)))
    tl.store(out + 2 * N + tl.arange(0, 8), tl.reshape(tl.topk(tl.load(x + i), 4), 8))
