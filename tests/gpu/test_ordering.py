"""Fences and barriers: a program's threads, its tensor cores and other programs all see its accesses in order."""

import re
from ast import literal_eval
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
import triton
import triton.language as tl
from support import triton_oracle
from support.corpus_cases import case
from support.gpu_running import DEVICES, check_case, compiled, launcher
from support.loop_kernels import ttir

import tt_opt
from tt_opt.dialects import ttg
from tt_opt.passes.synchronization import pending
from tt_opt.runtime.sim import Launcher, SimulationError


def build(kernel, signature, until="ptx", arch="sm_90", **options):
    return compiled(text_of(kernel, signature), arch, until, **options)


@cache
def text_of(kernel, signature):
    """`signature` ends with the values of the constants."""
    entries, count = signature.split(","), len(kernel.arg_names) - len(kernel.constexprs)
    constants = dict(zip(kernel.arg_names[count:], map(literal_eval, entries[count:])))
    return ttir(kernel, " ".join(entries[:count]), **constants)


def steps(ptx, pattern):
    return " ".join(re.findall(pattern, ptx))


def without(artifacts, pattern):
    artifacts.asm["ptx"], count = re.subn(pattern, "", artifacts.asm["ptx"])
    assert count
    return Launcher(artifacts)


BARRIER = r"bar\.sync[^;]*;"


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
def test_the_tensor_cores_read_copies_only_after_a_fence(arch):
    recorded, plain = case("matmul_f16"), frozenset(["promote-to-tma"])
    check_case(recorded, "sim", arch, disable=plain)
    artifacts = compiled(recorded.ttir.read_text(), arch, "ptx", **recorded.options, disable=plain)
    with pytest.raises(SimulationError, match="no fence.proxy.async"):
        without(artifacts, r"fence\.proxy\.async[^;]*;")(recorded.grid, recorded.arguments())


@pytest.mark.parametrize("arch", ["sm_90", "sm_100"])
@pytest.mark.parametrize("name", ["matmul_f16", "flash_forward", "matmul_tma_device"])
def test_given_ttgir_gets_all_its_fences(name, arch):
    ttgir = triton_oracle.compile_case(case(name), arch).asm["ttgir"]
    check_case(case(name), "sim", arch, re.sub(r".*ttng\.fence_async_shared.*\n", "", ttgir))


@triton.jit
def store_then_copy(x, y, out):
    i = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tl.store(y + i, tl.load(x + i) + 1)
    tl.store(out + i, tl.make_tensor_descriptor(y, [32, 32], [32, 1], [32, 32]).load([0, 0]))


@pytest.mark.parametrize("device", DEVICES)
def test_tma_reads_what_the_threads_stored(device):
    signature, (x, y, out) = "*fp32:16,*fp32:16,*fp32:16", np.arange(3072, dtype=np.float32).reshape(3, -1).copy()
    launcher(text_of(store_then_copy, signature), device)(1, [x, y, out])
    assert np.array_equal(out, x + 1)
    order = steps(
        build(store_then_copy, signature).asm["ptx"], r"st\.global|async\.global|bar\.sync|cp\.async\.bulk\.t"
    )
    assert re.search(r"st\.global async\.global.* bar\.sync.* cp\.async\.bulk", order)


@triton.jit
def gather_rows(x, rows, out):
    picked = tl.make_tensor_descriptor(x, [64, 32], [32, 1], [1, 32]).gather(tl.load(rows + tl.arange(0, 32)), 0)
    tl.store(out + tl.arange(0, 1024).reshape(32, 32), picked)


def test_all_warps_of_a_gather_wait_for_its_mbarrier_to_exist():
    x, rows = np.arange(2048, dtype=np.float32).reshape(64, 32), np.arange(63, 0, -2, dtype=np.int32)
    out = np.zeros((32, 32), np.float32)
    artifacts = build(gather_rows, "*fp32:16,*i32:16,*fp32:16", arch="sm_100")
    assert "gather4" in artifacts.asm["ptx"]
    Launcher(artifacts)((1, 1, 1), [x, rows, out])
    assert np.array_equal(out, x[rows])


@triton.jit
def relay(data, flags, WIDE: tl.constexpr, CAS: tl.constexpr, POLLS: tl.constexpr):
    """Each program waits for the one before it, and passes on its row, reversed and increased."""
    me, i = tl.program_id(0), tl.arange(0, 512)
    if me > 0:
        if POLLS:
            while tl.atomic_add(flags + (me - 1) * 256, 0, sem="relaxed") == 0:
                pass
        tl.atomic_add(flags + (me - 1) * 256, 0, sem="acquire")
    tl.store(data + (me + 1) * 512 + i, tl.load(data + me * 512 + 511 - i) + 1)
    at = flags + me * 256
    if WIDE:
        at += 255 - tl.arange(0, 256)
    if CAS:
        tl.atomic_cas(at, tl.zeros(at.shape, tl.int32), tl.full(at.shape, 1, tl.int32), sem="release")
    else:
        tl.atomic_xchg(at, 1, sem="release")


def run_relay(launch):
    data, flags = np.zeros((5, 512), np.int32), np.zeros(1024, np.int32)
    data[0] = np.arange(512) * 8
    launch((4, 1, 1), [data, flags])
    assert np.array_equal(data[4], data[0] + 4)


ONLY_SIGNALS = frozenset(["order-aliases"])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("wide", "cas", "ctas"), [(0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 2), (1, 0, 2)])
def test_a_release_and_an_acquire_hand_over_all_threads_accesses(wide, cas, ctas, device):
    run_relay(launcher(text_of(relay, f"*i32:16,*i32:16,{wide},{cas},1"), device, num_ctas=ctas, disable=ONLY_SIGNALS))


@pytest.mark.parametrize(
    ("of_release", "gap"), [(True, "that store and the release"), (False, "the acquire and this load")]
)
def test_the_simulator_misses_the_barrier_of_a_signal(of_release, gap):
    """It runs the programs one after another, so they need not poll."""
    artifacts = build(relay, "*i32:16,*i32:16,0,0,0", disable=ONLY_SIGNALS)
    ptx = artifacts.asm["ptx"]
    barriers = list(re.finditer(BARRIER, ptx))
    release, acquire = ptx.index("atom.release"), ptx.index("atom.acquire")
    before_release = [found for found in barriers if found.start() < release][-1]
    barrier = before_release if of_release else next(found for found in barriers if found.start() > acquire)
    artifacts.asm["ptx"] = ptx[: barrier.start()] + ptx[barrier.end() :]
    with pytest.raises(SimulationError, match=f"no barrier between {gap}"):
        run_relay(Launcher(artifacts))


@triton.jit
def between_accesses(x, flag, SEM: tl.constexpr):
    i = tl.arange(0, 512)
    value = tl.load(x + i)
    tl.atomic_add(flag + i, 1, sem=SEM)
    tl.store(x + i, value + 1)


@pytest.mark.parametrize("arch", ["sm_80", "gfx942"])
@pytest.mark.parametrize(
    ("sem", "order"), [("relaxed", "A"), ("acquire", "AB"), ("release", "BA"), ("acq_rel", "BAB")], ids=str
)
def test_an_atomic_has_the_barriers_of_its_semantics(sem, order, arch):
    text = build(between_accesses, f"*i32:16,*i32:16,'{sem}'", "llir", arch, disable=ONLY_SIGNALS).asm["llir"]
    found = re.findall(r"(atomicrmw|\batom\.|\bred\.)|call .*(?:s\.barrier|barrier\.cta)", text)
    assert re.sub("A+", "A", "".join("A" if atomic else "B" for atomic in found)) == order


@triton.jit
def slide(x, y, out, n, SHIFT: tl.constexpr):
    i = tl.arange(0, 256)
    for start in tl.range(0, n, 256, num_stages=1):
        tl.store(y + start + i + SHIFT, tl.load(x + start + i) + 1)
    tl.store(out + i, tl.load(x + 255 - i))


@triton.jit
def slide_in_place(x, out):
    i = tl.arange(0, 256)
    tl.store(x + i + 1, tl.load(x + i) + 1)
    tl.store(out + i, tl.load(x + i + 2))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("ctas", [1, 2])
def test_a_program_sees_its_stores_one_element_further_on(ctas, device):
    x, out = np.arange(258, dtype=np.int32) * 4, np.zeros(256, np.int32)
    want = np.append(x[1:256] + 1, x[257])
    launcher(text_of(slide_in_place, "*i32,*i32"), device, num_ctas=ctas, disable=ONLY_SIGNALS)(1, [x, out])
    assert np.array_equal(out, want)


def slid(memory, source, target):
    memory = memory.copy()
    for start in range(0, 1024, 256):
        memory[target + start :][:256] = memory[source + start :][:256] + 1
    return memory


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shift", [0, 33, 300])
def test_one_buffer_as_two_parameters(shift, device):
    memory, out = np.arange(2048, dtype=np.int32) * 8, np.zeros(256, np.int32)
    want = slid(memory, 0, shift)
    launcher(text_of(slide, f"*i32,*i32,*i32,i32,{shift}"), device)(1, [memory, memory, out, 1024])
    assert np.array_equal(memory, want) and np.array_equal(out, want[255::-1])


@pytest.mark.parametrize(
    ("source", "target", "meets"),
    [(0, 0, False), (0, 1024, False), (1024, 0, False), (0, 1023, True), (1023, 0, True), (0, 1, True), (40, 0, True)],
)
def test_a_loop_meets_only_if_its_views_overlap(source, target, meets):
    artifacts = build(slide, "*i32,*i32,*i32,i32,0", disable=frozenset(["group-iterations"]))
    artifacts.asm["ptx"], count = re.subn(r"(@\S+) barrier\.sync[^;]*;", r"\1 trap;", artifacts.asm["ptx"])
    memory, out = np.arange(2048, dtype=np.int32) * 8, np.zeros(256, np.int32)
    want, arguments = slid(memory, source, target), [memory[source:], memory[target:], out, 1024]
    assert count == 2
    if meets:
        with pytest.raises(SimulationError, match="trap"):
            Launcher(artifacts)((1, 1, 1), arguments)
        memory[:] = np.arange(2048) * 8
        artifacts = build(slide, "*i32,*i32,*i32,i32,0")
    Launcher(artifacts)((1, 1, 1), arguments)
    assert np.array_equal(memory, want)


def test_the_simulator_sees_a_race_through_overlapping_views():
    memory = np.arange(2048, dtype=np.int32) * 8
    with pytest.raises(SimulationError, match="overwrites global memory, read by warp"):
        launch = Launcher(build(slide, "*i32,*i32,*i32,i32,0", disable=ONLY_SIGNALS))
        launch((1, 1, 1), [memory, memory[1:], np.zeros(256, np.int32), 1024])


@triton.jit
def in_place(x, n):
    for start in tl.range(0, n, 512, num_stages=1):
        at = x + tl.program_id(0) * n + start + tl.arange(0, 512)
        tl.store(at, tl.load(at) * 2)


def test_streaming_in_place_takes_no_barrier():
    assert not re.search(r"\bbar(rier)?\.", build(in_place, "*fp32:16,i32:16").asm["ptx"])


@triton.jit
def sum_over_itself(x, n):
    i, total = tl.arange(0, 512), tl.zeros((512,), tl.int32)
    for start in tl.range(0, n, 512, num_stages=3):
        total += tl.load(x + start + i)
    tl.store(x + n - 1 - i, total)


def test_a_store_waits_for_the_copies_of_other_threads():
    order = steps(build(sum_over_itself, "*i32:16,i32:16").asm["ptx"], r"cp\.async\.wait|bar\.sync|st\.global")
    assert "cp.async.wait bar.sync st.global" in order and "cp.async.wait st.global" not in order


@triton.jit
def poll(flag, out):
    tl.store(out + tl.arange(0, 256), tl.load(flag, volatile=True))


@pytest.mark.parametrize("ctas", [1, 2])
def test_all_threads_get_one_value_from_a_volatile_load(ctas):
    """The load is made to find each thread's own number."""
    artifacts, out = build(poll, "*i32,*i32", num_ctas=ctas), np.ones(256, np.int32)
    artifacts.asm["ptx"] = re.sub(r"ld\.volatile\S* \{?(%r\d+)[^;]*;", r"mov.u32 \1, %tid.x;", artifacts.asm["ptx"])
    Launcher(artifacts)((1, 1, 1), [np.ones(1, np.int32), out])
    assert not out.any()


@pytest.mark.parametrize("asked", [False, True])
def test_the_next_launch_is_released_only_when_asked(asked):
    enable = frozenset(["overlap-launches"] if asked else [])
    ptx = compiled(case("vector_add").ttir.read_text(), "sm_90", "ptx", enable=enable).asm["ptx"]
    assert ("launch_dependents" in ptx) == asked
    assert ptx.index("griddepcontrol.wait") < ptx.index("ld.global")


@triton.jit
def scaled(a, b, a_scale, b_scale, c, N: tl.constexpr, K: tl.constexpr):
    m, n, k, g = tl.arange(0, 128)[:, None], tl.arange(0, N), tl.arange(0, K), tl.arange(0, K // 32)[None, :]
    x, y = tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] + n[None, :] * K)
    xs, ys = tl.load(a_scale + m * (K // 32) + g), tl.load(b_scale + n[:, None] * (K // 32) + g)
    tl.store(c + m * N + n[None, :], tl.dot_scaled(x, xs, "e5m2", y, ys, "e5m2"))


@pytest.mark.parametrize(("n", "k", "warps"), [(16, 64, 4), (16, 128, 8), (16, 256, 4), (32, 64, 4)])
def test_both_halves_of_a_warp_never_share_an_address_in_tensor_memory(n, k, warps):
    """`ptxas` 12.8 and 12.9 misplace 16x32bx2 with a second-half offset of 0."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, (rows, k)).astype(np.float16) for rows in (128, n))
    scales, c = [rng.integers(126, 130, (rows, k // 32), np.uint8) for rows in (128, n)], np.zeros((128, n), np.float32)
    artifacts = build(scaled, f"*u8:16,*u8:16,*u8:16,*u8:16,*fp32:16,{n},{k}", arch="sm_100", num_warps=warps)
    assert "block_scale" in artifacts.asm["ptx"] and not re.search(r"16x32bx2[^;]*\], 0\b", artifacts.asm["ptx"])
    Launcher(artifacts)((1, 1, 1), [*(x.view(np.uint8)[:, 1::2].copy() for x in (a, b)), *scales, c])
    left, right = (x * 2.0 ** (scale.repeat(32, 1) - 127.0) for x, scale in zip((a, b), scales))
    assert np.array_equal(c, left @ right.T)


def test_barriers_take_work_in_proportion_to_the_depth_of_loops(monkeypatch):
    visits, block = [], pending.Walk._block
    monkeypatch.setattr(pending.Walk, "_block", lambda *args: visits.append(args) or block(*args))
    depth, access = (
        20,
        "tt.store %p, %n : !tt.ptr<i32>\n%v{0} = tt.load %p : !tt.ptr<i32>\ntt.store %q, %v{0} : !tt.ptr<i32>\n",
    )
    loops = "".join(f"scf.for %i{d} = %one to %n step %one : i32 {{\n{access.format(d)}" for d in range(depth))
    head = "tt.func @k(%p: !tt.ptr<i32>, %q: !tt.ptr<i32>, %n: i32) {\n%one = arith.constant 1 : i32\n"
    module = tt_opt.parse(head + loops + "}\n" * depth + "tt.return }")
    tt_opt.run_passes(module, ["make-ttir", "make-ttgir", "make-lowerable"], tt_opt.Options(arch="sm_90"))
    assert len(module.find(ttg.LocalBarrier)) >= 2 * depth
    assert len(visits) <= 6 * depth


@pytest.mark.parametrize(
    ("source", "target", "meets"), [(0, 4096, False), (4096, 0, False), (0, 4095, True), (4095, 0, True)]
)
def test_one_test_covers_all_copies_of_a_grouped_access(source, target, meets):
    artifacts = build(slide, "*i32,*i32,*i32,i32,0")
    assert artifacts.asm["ptx"].count("st.global") > 8
    artifacts.asm["ptx"] = re.sub(r"(@\S+) barrier\.sync[^;]*;", r"\1 trap;", artifacts.asm["ptx"])
    memory = np.arange(8192, dtype=np.int32)
    with pytest.raises(SimulationError, match="trap") if meets else nullcontext():
        Launcher(artifacts)((1, 1, 1), [memory[source:], memory[target:], np.zeros(256, np.int32), 4096])
    assert meets or np.array_equal(memory[target:][:4096], np.arange(source, source + 4096) + 1)
