"""Chains of small dots and recurrences over chunks, as in linear attention, give exactly the sums of NumPy."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import Build, cdiv, integers, poisoned, product
from support.loop_kernels import ttir

from tt_opt.dialects import scf, tt, ttg


@triton.jit
def recurrence(k, v, states, T, B: tl.constexpr, BACKWARDS: tl.constexpr, FEEDS_BACK: tl.constexpr):
    head, chunks, columns = tl.program_id(0), tl.cdiv(T, 64), tl.arange(0, B)
    state = tl.zeros((B, B), tl.float32)
    for step in range(chunks):
        chunk = chunks - 1 - step if BACKWARDS else step
        tl.store(states + (head * chunks + chunk) * B * B + columns[:, None] * B + columns, state.to(tl.float16))
        keys = tl.make_block_ptr(k + head * B, (B, T), (1, 2 * B), (0, chunk * 64), (B, 64), (0, 1))
        values = tl.make_block_ptr(v + head * B, (T, B), (2 * B, 1), (chunk * 64, 0), (64, B), (1, 0))
        x, y = tl.load(keys, boundary_check=(0, 1)), tl.load(values, boundary_check=(0, 1))
        if FEEDS_BACK:
            y = tl.where(tl.dot(y, state.to(tl.float16)) > 0, y, -y)
        state = tl.dot(x + x, y, state)


@pytest.mark.parametrize(("size", "backwards", "feeds_back"), [(32, False, False), (64, True, False), (64, True, True)])
def test_recurrence(size, backwards, feeds_back):
    signature = "*fp16:16 *fp16:16 *fp16:16 i32"
    built = Build(ttir(recurrence, signature, B=size, BACKWARDS=backwards, FEEDS_BACK=feeds_back), stages=2)
    assert "tt.num_stages" in built.fast_text
    assert ("async_tma_copy_global_to_local" in built.fast_text) == (size == 64)
    for length in (40, 200):
        k, v, chunks = integers(length, 2, size), integers(length, 2, size, seed=1), cdiv(length, 64)
        want = np.zeros((2, chunks, size, size))
        for head in range(2):
            state = np.zeros((size, size))
            for chunk in range(chunks)[:: -1 if backwards else 1]:
                want[head, chunk] = state
                x, y = (tiles[64 * chunk : 64 * chunk + 64, head] for tiles in (k, v))
                y = np.where(product(y, state) > 0, y, -y) if feeds_back else y
                state = state + product(2 * x.T, y)
        built.check((2,), [k, v, poisoned(*want.shape), length], 2, want)
        assert not built.ran_plain


@triton.jit
def chain(a, b, c, gates, first, second, n, TRIPS: tl.constexpr):
    rows = tl.arange(0, 64)
    tile, inside = rows[:, None] * 64 + rows, rows[:, None] < n
    total = tl.zeros((64, 64), tl.float32)
    for trip in range(TRIPS):
        total += tl.dot(tl.load(a + trip * 4096 + tile, inside, 0.0), tl.load(b + trip * 4096 + tile))
    kept = tl.load(c + tile)
    gated = (total * tl.load(gates + rows)[:, None] > 0).to(tl.float16)
    tl.store(first + tile, gated)
    again = tl.load(c + tile)
    tl.store(second + tile, tl.dot(gated, kept) + tl.dot(again, tl.trans(again)))


@pytest.mark.parametrize(("arch", "warps", "trips"), [("sm_90", 2, 1), ("sm_90", 4, 3), ("sm_80", 4, 2)])
def test_chain_whose_store_may_overwrite_a_tile_between_two_loads(arch, warps, trips):
    signature = "*fp16:16 *fp16:16 *fp16:16 *fp32:16 *fp16:16 *fp32:16 i32"
    built = Build(ttir(chain, signature, TRIPS=trips), arch, warps, disable=["promote-to-tma"])
    assert "async_copy_global_to_local" in built.fast_text
    a, b, c = (integers(trips, 64, 64, seed=seed) for seed in range(3))
    gates = integers(64, dtype=np.float32)
    total = sum(map(product, a, b)) * (np.arange(64) < 50)[:, None]
    gated = total * gates[:, None] > 0
    for first, again in ((poisoned(64, 64), c[0]), (c, gated)):
        want = product(gated, c[0]) + product(again, again.T)
        built.check((1,), [a, b, c, gates, first, poisoned(64, 64, dtype=np.float32), 50], 5, want)


@triton.jit
def gated_sequences(k, gates, starts, states):
    start, end = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1)
    rows, state = tl.arange(0, 16), tl.zeros((16, 16), tl.float32)
    for chunk in range(tl.cdiv(end - start, 16)):
        tl.store(states + (tl.program_id(0) * 4 + chunk) * 256 + rows[:, None] * 16 + rows, state)
        at = start + chunk * 16 + rows[:, None]
        x = tl.load(k + at * 16 + rows, at < end, 0.0)
        state = tl.dot(tl.trans(x), x, state * tl.load(gates + tl.minimum(start + chunk * 16 + 16, end) - 1))


@pytest.mark.parametrize("gates_are_states", [False, True])
def test_the_last_gate_of_a_chunk_is_loaded_early_unless_it_is_overwritten(gates_are_states):
    built = Build(ttir(gated_sequences, "*fp16:16 *fp32:16 *i32:16 *fp32:16"))
    assert "tt_opt.in_order" not in built.fast_text
    k, states = integers(56, 16), integers(1024, dtype=np.float32)
    gates = states if gates_are_states else integers(56, dtype=np.float32)
    want, state = states.copy(), np.zeros((16, 16))
    for chunk in range(4):
        want[256 * chunk : 256 * chunk + 256] = state.ravel()
        x = k[3 + 16 * chunk : 19 + 16 * chunk]
        state = state * (want if gates_are_states else gates)[min(19 + 16 * chunk, 56) - 1] + product(x.T, x)
    built.check((1,), [k, gates, np.array([3, 56], np.int32), states], 3, want)


@triton.jit
def below_the_diagonal(x, y, out):
    block, head, rows = tl.program_id(0), tl.program_id(1), tl.arange(0, 16)
    tile = rows[:, None] * 48 + head * 16 + rows
    total = tl.dot(tl.load(x + block * 768 + tile), tl.load(y + tile))
    tl.debug_barrier()
    for earlier in range(block % 3):
        total += tl.dot(tl.load(x + earlier * 768 + tile), tl.load(y + tile))
    tl.store(out + block * 768 + tile, total)


def test_a_loop_of_at_most_two_iterations_starts_all_copies_before_it():
    built = Build(ttir(below_the_diagonal, "*fp16:16 *fp16:16 *fp32:16"), warps=1)
    (loop,) = built.module.find(scf.For)
    assert loop.find(ttg.AsyncWait) and not loop.find(ttg.AsyncCopyGlobalToLocal)
    x, y = integers(5, 16, 3, 16), integers(16, 3, 16)
    sums = np.array([x[block] + x[: block % 3].sum(axis=0) for block in range(5)], np.float32)
    want = np.einsum("brhk,khc->brhc", sums, y.astype(np.float32))
    built.check((5, 3), [x, y, poisoned(5, 16, 3, 16, dtype=np.float32)], 2, want)


def test_a_state_that_is_stored_in_every_iteration_leaves_in_whole_lines():
    built = Build(ttir(recurrence, "*fp16:16 *fp16:16 *fp32:16 i32", B=64, BACKWARDS=False, FEEDS_BACK=False), stages=2)
    (special,) = built.module.find(ttg.WarpSpecialize)
    assert [store.value.type.encoding.threads_per_warp for store in special.find(tt.Store)] == [(2, 16)]


@triton.jit
def through_a_state(x, y, state, out):
    rows, columns = tl.arange(0, 64)[:, None] * 128, tl.arange(0, 128)
    square = tl.load(state + columns[:, None] * 128 + columns).to(tl.float16)
    first = tl.dot(tl.load(x + rows + columns), square)
    second = tl.dot(tl.load(y + rows + columns), square.T)
    tl.store(out + rows + columns, first * second)


@pytest.mark.parametrize(("dtype", "copies_ahead"), [(np.float16, 3), (np.float32, 1)])
def test_copies_leave_the_cache_room_for_a_tile_on_its_way_to_registers(dtype, copies_ahead):
    built = Build(ttir(through_a_state, f"*fp16:16 *fp16:16 *fp{8 * dtype().itemsize}:16 *fp32:16"))
    assert built.text.partition("warp_group_dot")[0].count("async_copy_global_to_local") == copies_ahead
    x, y, state = integers(64, 128), integers(64, 128, seed=1), integers(128, 128, dtype=dtype)
    built.check((1,), [x, y, state, poisoned(64, 128, dtype=np.float32)], 3, product(x, state) * product(y, state.T))
