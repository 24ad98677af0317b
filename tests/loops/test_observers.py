"""A kernel that could notice early loads, a producer warp or persistence goes without them."""

import numpy as np
import pytest
import triton
import triton.language as tl
from support.loop_builds import HALVES, Build, integers, poisoned, product
from support.loop_kernels import ttir

import tt_opt
from tt_opt.dialects import tt
from tt_opt.runtime.sim import Launcher
from tt_opt.syntax import parse


@triton.jit
def tile_product(a, b, K):
    m, k, total = tl.arange(0, 64), tl.arange(0, 32), tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        x = tl.load(a + m[:, None] * K + start + k[None, :])
        total = tl.dot(x, tl.load(b + (start + k[:, None]) * 64 + m[None, :]), total)
    return total


@triton.jit
def with_ptx(a, b, c, K, PTX: tl.constexpr):
    total, m = tile_product(a, b, K), tl.arange(0, 64)
    extra = tl.inline_asm_elementwise(PTX, "=r", [], dtype=tl.int32, is_pure=True, pack=1)
    tl.store(c + tl.program_id(0) * 4096 + m[:, None] * 64 + m[None, :], (total + extra).to(tl.float16))


@pytest.mark.parametrize(
    ("ptx", "extra"),
    [
        ("mov.u32 $0, %ctaid.x;", range(6)),
        ("mov.u32 $0, %nctaid.x;", [6] * 6),
        ("mov.u32 $0, %ntid.x;", [128] * 6),
        ("bar.sync 0; mov.u32 $0, 1;", [1] * 6),
    ],
)
def test_inline_ptx_sees_the_launch_that_was_asked_for(ptx, extra):
    built, a, b = Build(ttir(with_ptx, HALVES + " i32:16", PTX=ptx)), integers(64, 64), integers(64, 64)
    c = poisoned(6, 64, 64)
    Launcher(built.translate("ptx"))((6, 1, 1), [a, b, c, 64])
    assert (c == product(a, b) + np.array(extra)[:, None, None]).all()


def test_arithmetic_in_inline_ptx_costs_nothing():
    assert "tt_opt.persistent" in Build(ttir(with_ptx, HALVES + " i32:16", PTX="mov.u32 $0, 1;")).fast_text


@pytest.mark.parametrize(
    ("ptx", "sees"),
    [
        (
            "{ .reg .b32 %t<2>; .reg .pred p; @!p bra END; mov.b32 %t1, 5; END: mov.b32 $0, %t1; }",
            0,
        ),
        ("mov.u32 $0, 7; // not %ctaid; bar.sync 0", 0),
        ("{ .reg .b32 t; mov.u32 t, %smid; add.u32 $0, t, 1; }", 1),
        ("{ L: @p barrier.sync 1; } mov.u32 $0, 7;", 1),
        ("ld.volatile.global.u32 $0, [0];", 1),
    ],
)
def test_which_ptx_sees_the_hardware(ptx, sees):
    [op] = parse(ttir(with_ptx, HALVES + " i32:16", PTX=ptx)).find(tt.ElementwiseInlineAsm)
    assert op.observes_hardware() == sees


@triton.jit
def after_a_flag(a, b, c, flag, K, HOW: tl.constexpr):
    m = tl.arange(0, 64)
    tile = m[:, None] * 64 + m[None, :]
    if tl.program_id(0) == 1:
        tl.atomic_xchg(flag, 1)
    else:
        seen = 0
        while seen == 0:
            seen = tl.load(flag, volatile=True) if HOW == "volatile" else tl.atomic_add(flag, 0, sem=HOW)
        tl.store(c + tile, tile_product(a, b, K).to(tl.float16))


@pytest.mark.parametrize("how", ["volatile", "relaxed", "acquire"])
def test_no_load_starts_before_a_wait_ends(how):
    built = Build(ttir(after_a_flag, HALVES + " *i32 i32:16", HOW=how))
    assert "warp_specialize" not in built.text and "async_tma_copy_global_to_local" not in built.text
    a, b = integers(64, 64), integers(64, 64)
    built.check((2,), [a, b, poisoned(64, 64), np.zeros(1, np.int32), 64], 2, product(a, b))


@triton.jit
def polling_each_step(a, b, c, flags, K):
    m, k, total = tl.arange(0, 64), tl.arange(0, 32), tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 32):
        if tl.load(flags + start, volatile=True) != 0:
            total += 1
        x = tl.load(a + m[:, None] * K + start + k[None, :])
        total = tl.dot(x, tl.load(b + (start + k[:, None]) * 64 + m[None, :]), total)
    tl.store(c + m[:, None] * 64 + m[None, :], total.to(tl.float16))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "gfx942"])
def test_no_load_is_pipelined_past_a_volatile_one(arch):
    text = Build(ttir(polling_each_step, HALVES + " *i32 i32:16"), arch).text
    assert text.count("tt.load") == 3 and "global_to_local" not in text


@triton.jit
def chain(a, b, c, where, tiles, K, IS_LOADED: tl.constexpr):
    """Each tile's product is stored where, if `c` is `a` one tile further on, the next tile's operand is."""
    m = tl.arange(0, 64)
    for tile in range(tiles):
        total = tile_product(a + tile * 64 * K, b, K)
        place = tl.load(where + tile) if IS_LOADED else tile
        tl.store(c + place * 4096 + m[:, None] * 64 + m[None, :], total.to(tl.float16), m[None, :] % 64 >= 0 * tile)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_views_that_overlap_at_different_bases(is_loaded):
    built = Build(ttir(chain, HALVES + " *i32 i32 i32:16", IS_LOADED=is_loaded))
    assert ("async_tma_copy_global_to_local" in built.fast_text) != is_loaded
    tiles, rotation = poisoned(4, 64, 64), np.roll(np.eye(64, dtype=np.float16), 1, 1)
    tiles[0] = integers(64, 64)
    Launcher(built.translate("ptx"))((1, 1, 1), [tiles, rotation, tiles[1:], np.arange(3, dtype=np.int32), 3, 64])
    assert (tiles == [np.roll(tiles[0], shift, 1) for shift in range(4)]).all()

    apart = poisoned(3, 64, 64)
    built.check((1,), [tiles, rotation, apart, np.arange(3, dtype=np.int32), 3, 64], 2, tiles[1:])
    assert not built.ran_plain


@triton.jit
def reporting(a, b, c, K):
    total, m = tile_product(a, b, K), tl.arange(0, 64)
    tl.device_print("done")
    tl.store(c + tl.program_id(0) * 4096 + m[:, None] * 64 + m[None, :], total.to(tl.float16))


def test_each_program_prints_its_own_id(capfd):
    launch = Launcher(Build(ttir(reporting, HALVES + " i32:16")).translate("ptx"))
    launch((6, 1, 1), [integers(64, 64), integers(64, 64), poisoned(6, 64, 64), 64])
    assert sorted(capfd.readouterr().out.split("\n")[:-1]) == [f"pid ({x}, 0, 0) done" for x in range(6)]


@triton.jit
def recurrence(x, w, y, where, steps, HOW: tl.constexpr):
    """If `y` is `x` one tile further on, each step loads what the one before has stored."""
    m = tl.arange(0, 32)
    rows = tl.load(where + m) if HOW == "gathered" else m
    tile = rows[:, None] * 32 + m[None, :] + (tl.load(where) if HOW == "loaded" else 0)
    weights = tl.load(w + m[:, None] * 32 + m[None, :])
    for step in range(steps):
        tl.store(y + step * 1024 + tile, tl.dot(tl.load(x + step * 1024 + tile), weights).to(tl.float16))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "gfx942"])
@pytest.mark.parametrize("how", ["known", "loaded", "gathered"])
def test_a_pipeline_does_not_pass_a_store_through_another_parameter(arch, how):
    kernel = tt_opt.compile(ttir(recurrence, HALVES + " *i32 i32", HOW=how), arch=arch, device="sim")
    tiles, rotation = poisoned(6, 32, 32), np.roll(np.eye(32, dtype=np.float16), 1, 1)
    tiles[0], where = integers(32, 32), np.arange(32, dtype=np.int32)
    kernel[1](tiles, rotation, tiles[1:], where, 5)
    assert (tiles == [np.roll(tiles[0], shift, 1) for shift in range(6)]).all()
    apart = poisoned(5, 32, 32)
    kernel[1](tiles, rotation, apart, where, 5)
    assert (apart == tiles[1:]).all()
    if arch == "sm_80" and how == "known":
        assert "cp.async" in kernel.asm["ptx"]


@triton.jit
def descriptor_chain(a, b, c, where, tiles, IS_LOADED: tl.constexpr):
    shift = tl.load(where) * 64 if IS_LOADED else 0
    x = tl.make_tensor_descriptor(a + shift, [tiles * 64, 64], [64, 1], [64, 32])
    w = tl.make_tensor_descriptor(b, [64, 64], [64, 1], [32, 64])
    y = tl.make_tensor_descriptor(c + shift, [tiles * 64, 64], [64, 1], [64, 64])
    for tile in range(tiles):
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, 64, 32):
            total = tl.dot(x.load([tile * 64, k]), w.load([k, 0]), total)
        y.store([tile * 64, 0], total.to(tl.float16))


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_descriptors_of_views_that_overlap(arch, is_loaded):
    text = ttir(descriptor_chain, HALVES + " *i32 i32", IS_LOADED=is_loaded)
    kernel = tt_opt.compile(text, arch=arch, device="sim")
    tiles, rotation = poisoned(4, 64, 64), np.roll(np.eye(64, dtype=np.float16), 1, 1)
    tiles[0], apart = integers(64, 64), poisoned(3, 64, 64)
    kernel[1](tiles, rotation, tiles[1:], np.zeros(1, np.int32), 3)
    assert (tiles == [np.roll(tiles[0], shift, 1) for shift in range(4)]).all()
    kernel[1](tiles, rotation, apart, np.zeros(1, np.int32), 3)
    assert (apart == tiles[1:]).all()
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"].split(".entry")[1]


@triton.jit
def over_its_own_count(a, b, c, counts):
    rows, m = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for k in range(tl.load(counts + tl.program_id(0) * 64 * 32)):
        total = tl.dot(tl.load(a + rows * 128 + k * 64 + m), tl.load(b + (k * 64 + m[:, None]) * 64 + m), total)
    tl.debug_barrier()
    tl.store(c + rows * 64 + m, (total + 1).to(tl.float16))


def test_a_loop_bound_that_is_overwritten_through_a_view_of_another_type():
    a, b, c = integers(128, 128), integers(128, 64), np.zeros((128, 64), np.float16)
    c.view(np.int32)[64, 0] = 2
    kernel = Build(ttir(over_its_own_count, f"{HALVES} *i32:16")).translate("ptx")
    Launcher(kernel)((2, 1, 1), [a, b, c, c.view(np.int32)])
    assert np.array_equal(c, 1 + product(a, b) * (np.arange(128) >= 64)[:, None])
