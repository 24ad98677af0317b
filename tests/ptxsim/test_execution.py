"""Control flow, synchronisation and the checks, on PTX small enough to follow."""

import numpy as np
import pytest
from support.ptx_kernels import entry, module, simulate

from tt_opt import ptxsim

THREAD = np.arange(64)
STORE = "mad.wide.u32 %rd1, %t, 4, %out; st.global.u32 [%rd1], %r0;"
OWN_WORD = "mad.lo.u32 %r1, %t, 4, %s; st.shared.u32 [%r1], %t;"
FIRST = "setp.eq.u32 %p0, %t, 0;"
INIT = f"{FIRST} @%p0 mbarrier.init.shared.b64 [%s+512], {{}}; bar.sync 0;"
WAIT = "{ again: mbarrier.try_wait.parity.shared.b64 %p7, [%s+512], 0; @!%p7 bra again; }"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"


def neighbour(distance):
    return f"xor.b32 %r2, %t, {distance}; mad.lo.u32 %r2, %r2, 4, %s; ld.shared.u32 %r0, [%r2];"


def run(body, **options):
    return simulate(module(entry(body)), **options)


def report(body, **options):
    with pytest.raises(ptxsim.Fault) as caught:
        run(body, **options)
    return caught.value


def test_divergent_loop_joins_before_a_shuffle():
    loop = "mov.u32 %r1, 0; mov.u32 %r2, 0; bra top; end: shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1;"
    top = "top: setp.ge.u32 %p1, %r2, %t; @%p1 bra end; add.u32 %r2, %r2, 1; add.u32 %r1, %r1, %r2; bra top;"
    body = f"{loop} {STORE} ret; {top}"
    assert np.array_equal(run(body)[:64], (THREAD * (THREAD + 1) // 2)[THREAD ^ 1])


def test_indexed_branch():
    arms = " ".join(f"arm{i}: mov.u32 %r0, {10 + i}; bra done;" for i in range(3))
    body = f"rem.u32 %r1, %t, 3; table: .branchtargets arm0, arm1, arm2; brx.idx %r1, table; {arms} done: {STORE}"
    assert np.array_equal(run(body)[:64], 10 + THREAD % 3)


def test_barrier_does_not_wait_for_exited_threads_or_a_missing_part_of_a_warp():
    body = f"setp.ge.u32 %p1, %t, 64; @%p1 ret; {OWN_WORD} bar.sync 0; {neighbour(32)} {STORE}"
    assert np.array_equal(run(body, threads=100)[:64], THREAD ^ 32)


def test_generic_addresses_reach_several_spaces_in_one_instruction():
    body = """.local .align 4 .b8 depot[4]; mov.u64 %rd2, depot; cvta.local.u64 %rd2, %rd2;
        mad.lo.u32 %r1, %t, 4, %s; cvt.u64.u32 %rd3, %r1; cvta.shared.u64 %rd3, %rd3;
        setp.lt.u32 %p1, %t, 7; selp.b64 %rd4, %rd2, %rd3, %p1; st.u32 [%rd4], %t;
        @%p1 ld.local.u32 %r0, [depot]; @!%p1 ld.shared.u32 %r0, [%r1];"""
    assert np.array_equal(run(body + STORE)[:64], THREAD)


def test_atomics_on_one_word_take_turns():
    memory = run(f"atom.global.add.u32 %r0, [%out+512], 1; {STORE}")
    assert sorted(memory[:64]) == list(THREAD) and memory[128] == 64


def test_a_packed_atomic_by_some_threads():
    pair = "setp.lt.u32 %p1, %t, 5; mov.b32 %r1, 0x40003F80; @%p1 atom.global.add.noftz.bf16x2 %r0, [%out], %r1;"
    assert run(pair)[0] == 0x412040A0  # Five times (2, 1).


def test_lanes_of_a_warp_pass_a_spin_lock():
    lock = "spin: atom.acquire.global.cas.b32 %r1, [%out], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra spin;"
    count = "ld.global.u32 %r2, [%out+4]; add.u32 %r2, %r2, 1; st.global.u32 [%out+4], %r2;"
    assert run(f"{lock} {count} atom.release.global.exch.b32 %r1, [%out], 0;", ctas=2)[1] == 128
    relaxed = f"{lock.replace('.acquire', '')} membar.gl; {count} FENCE atom.global.exch.b32 %r1, [%out], 0;"
    assert run(relaxed.replace("FENCE", "membar.gl;"), ctas=2)[1] == 128
    assert "no release and acquire" in str(report(relaxed.replace("membar.gl;", "").replace("FENCE", ""), ctas=2))


def test_a_cta_may_wait_for_a_later_one():
    body = f"""{FIRST} @%p0 red.global.add.u32 [%out], 1;
        spin: ld.acquire.gpu.global.u32 %r1, [%out]; setp.lt.u32 %p1, %r1, 5; @%p1 bra spin;
        @%p0 red.global.add.u32 [%out+4], %r1;"""
    assert run(body, ctas=5)[1] == 25


def test_a_long_loop_of_polls_that_change_nothing_is_no_deadlock():
    body = "mov.u32 %r0, 0; top: red.global.max.u32 [%out+512], 0; add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 50;"
    assert np.all(run(f"{body} @%p1 bra top; {STORE}")[:64] == 50)


def test_try_wait_gives_up_when_nothing_else_can_run():
    peek = "mbarrier.try_wait.parity.shared.b64 %p1, [%s+512], 0; selp.u32 %r0, 1, 2, %p1;"
    assert np.all(run(f"{INIT.format(1)} {peek} {STORE}")[:64] == 2)


def test_printf(capsys):
    template = ", ".join(map(str, b"%d %5.2f %llx\n\0"))
    head = (
        f".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n.global .b8 text[] = {{{template}}};\n"
    )
    body = """.local .align 8 .b8 args[24]; .param .b64 a; .param .b64 b; .param .b32 r;
        sub.u32 %r1, %t, 1; st.local.u32 [args], %r1; st.local.f64 [args+8], 1.5; st.local.u64 [args+16], 0xFFFFFFFFF;
        cvta.local.u64 %rd1, args; cvta.global.u64 %rd2, text; st.param.b64 [a], %rd2; st.param.b64 [b], %rd1;
        call.uni (r), vprintf, (a, b);"""
    simulate(module(head, entry(body)), threads=2)
    assert capsys.readouterr().out == "-1  1.50 fffffffff\n0  1.50 fffffffff\n"


@pytest.mark.parametrize(
    "between, distance",
    [
        ("bar.warp.sync -1;", 1),
        ("bar.sync 3, 64;", 32),
        (f"mbarrier.arrive.shared.b64 _, [%s+512]; {WAIT}", 32),
        (CLUSTER_SYNC, 32),
    ],
)
def test_each_kind_of_barrier_orders_an_exchange(between, distance):
    body = f"{INIT.format(64)} {OWN_WORD} {between} {neighbour(distance)} {STORE}"
    assert np.array_equal(run(body)[:64], THREAD ^ distance)


def test_replicated_stores_do_not_race():
    body = (
        f"and.b32 %r3, %t, 15; mad.lo.u32 %r1, %r3, 4, %s; st.shared.u32 [%r1], %r3; ld.shared.u32 %r0, [%r1]; {STORE}"
    )
    assert np.array_equal(run(body)[:64], THREAD & 15)


def test_cp_async_fills_with_zeros_and_can_report_to_an_mbarrier():
    copy = "mad.lo.u32 %r1, %t, 4, %s; and.b32 %r3, %t, 3; cp.async.ca.shared.global [%r1], [%out+1020], 4, %r3;"
    body = (
        f"{INIT.format(64)} {copy} cp.async.mbarrier.arrive.noinc.shared.b64 [%s+512]; {WAIT} {neighbour(32)} {STORE}"
    )
    memory = ptxsim.allocate(1024).view(np.uint32)
    memory[255] = 0x44332211
    assert list(run(body, memory=memory)[:4]) == [0, 0x11, 0x2211, 0x332211]


READ_PEER = """mov.u32 %r4, %cluster_ctarank; mad.lo.u32 %r1, %t, 4, %s; st.shared.u32 [%r1], %r4; {before}
    xor.b32 %r5, %r4, 1; mapa.shared::cluster.u32 %r1, %r1, %r5; ld.shared::cluster.u32 %r0, [%r1]; {after}
    mad.wide.u32 %rd1, %r4, 4, %out; st.global.u32 [%rd1], %r0;"""
PAIR = {"ctas": 2, "cluster": (2, 1, 1)}


def test_distributed_shared_memory():
    assert list(run(READ_PEER.format(before=CLUSTER_SYNC, after=CLUSTER_SYNC), **PAIR)[:2]) == [1, 0]
    assert report(READ_PEER.format(before="bar.sync 0;", after=CLUSTER_SYNC), **PAIR).kind in ("race", "uninitialized")
    assert "exit" in str(report(READ_PEER.format(before=CLUSTER_SYNC, after=""), **PAIR))


def test_st_async_reports_to_the_peers_barrier():
    store = "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32"
    body = f"""{INIT.format(1)} {CLUSTER_SYNC} @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+512], 256;
        mov.u32 %r4, %cluster_ctarank; xor.b32 %r5, %r4, 1; mapa.shared::cluster.u32 %r6, %s, %r5;
        mad.lo.u32 %r1, %t, 4, %r6; {store} [%r1], %t, [%r6+512]; {WAIT} {neighbour(33)} {STORE}"""
    assert np.array_equal(run(body, **PAIR)[:64], THREAD ^ 33)


def test_max_of_three():
    body = f"cvt.rn.f32.u32 %r1, %t; max.abs.f32 %r2, %r1, 0f40000000, 0fC1200000; cvt.rzi.u32.f32 %r0, %r2; {STORE}"
    assert np.array_equal(run(body)[:64], np.maximum(THREAD, 10))


def test_multicast_lands_in_each_cta_and_signals_its_barrier():
    copy = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
    body = f"""{INIT.format(1)} {CLUSTER_SYNC} @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%s+512], 16;
        mov.u32 %r4, %cluster_ctarank; setp.eq.and.u32 %p1, %r4, 1, %p0; @%p1 {copy} [%s], [%out+16], 16, [%s+512], 3;
        {WAIT} ld.shared.u32 %r0, [%s+4]; mad.wide.u32 %rd1, %r4, 4, %out; st.global.u32 [%rd1], %r0;"""
    memory = ptxsim.allocate(1024).view(np.uint32)
    memory[5] = 77
    assert list(run(body, memory=memory, **PAIR)[:2]) == [77, 77]


@pytest.mark.parametrize(
    "body, kind, words",
    [
        (
            f"{OWN_WORD} {neighbour(1)}",
            "race",
            "thread 0 reads byte 4 of shared memory, written by thread 1, with no bar.warp.sync",
        ),
        (f"{OWN_WORD} bar.warp.sync -1; {neighbour(32)}", "race", "written by thread 32"),
        (f"{OWN_WORD} bar.sync 0; {neighbour(32)} st.shared.u32 [%r1], 99;", "race", "thread 32 overwrites byte 128"),
        (f"{OWN_WORD} shr.u32 %r3, %t, 5; bar.sync %r3, 32; {neighbour(32)}", "race", "thread 32"),
        ("st.shared.u32 [%s], %t;", "race", "store different values"),
        (f"{OWN_WORD} red.shared.add.u32 [%s+4], 1;", "race", "written by thread 1"),
        (neighbour(0), "uninitialized", "thread 0 reads byte 0"),
        ("ld.global.u32 %r0, [%out+1024];", "out-of-bounds", "threads 0-63: load of 4 bytes at offset 1024 of out"),
        ("ld.global.u32 %r0, [0];", "out-of-bounds", "near no buffer"),
        (".local .b32 cell; ld.local.u32 %r0, [cell+4];", "out-of-bounds", "local memory"),
        ("ld.global.u32 %r0, [%out+2];", "misaligned", "multiple of 4"),
        (
            "setp.lt.u32 %p1, %t, 32; @%p1 bar.sync 1, 64; bar.sync 2, 64;",
            "deadlock",
            "threads 32-63: waiting for barrier 2",
        ),
        (f"{INIT.format(2)} @%p0 mbarrier.arrive.shared.b64 _, [%s+512]; {WAIT}", "deadlock", "lacks 1 of 2 arrivals"),
        ("spin: ld.volatile.global.u32 %r1, [%out]; setp.eq.u32 %p1, %r1, 0; @%p1 bra spin;", "deadlock", "polling"),
        (
            f"{INIT.format(64)} mbarrier.arrive.shared.b64 _, [%s+512]; st.shared.u32 [%s+512], 0;",
            "invalid",
            "invalidated",
        ),
        (f"{FIRST} @%p0 mbarrier.init.shared.b64 [%s], 64; mbarrier.arrive.shared.b64 _, [%s];", "race", "warp 1"),
        ("setp.eq.u32 %p1, %t, 9; @%p1 trap;", "assert", "thread 9"),
        ("forever: bra forever;", "limit", "still running"),
        ("ret; frobnicate.u32 %r0;", "unsupported", "unknown instruction frobnicate.u32"),
        ("add.sideways.u32 %r0, %r0, 1;", "unsupported", "unknown modifier .sideways"),
        ("add.u32 %r0, %r0;", "unsupported", "wrong operands"),
        ("add.u32 %r0, %r99, 1;", "unsupported", "unknown name %r99"),
        ("add.u64 %r0, %rd1, 1;", "invalid", "32 bits"),
        ("?!", "unsupported", "cannot read"),
    ],
)
def test_report(body, kind, words):
    fault = report(body, max_steps=10_000)
    assert fault.kind == kind and words in str(fault) and str(fault).startswith("k.ptx:8:1: error: ")


def test_a_read_only_array_is_not_written():
    memory = ptxsim.allocate(1024)
    memory.flags.writeable = False
    assert "read-only" in str(report(STORE, memory=memory))


@pytest.mark.parametrize("stride, sectors, conflicts", [(4, 4, 0), (8, 8, 1), (128, 32, 31), (132, 32, 0), (0, 1, 0)])
def test_stats_count_sectors_and_bank_conflicts(stride, sectors, conflicts):
    body = f"mad.wide.u32 %rd1, %t, {stride}, %out; ld.global.u32 %r0, [%rd1]; mad.lo.u32 %r1, %t, {stride}, %s;"
    stats, memory = ptxsim.Stats(), ptxsim.allocate(16384)
    run(f"{body} st.shared.u32 [%r1], %r0;", memory=memory, shared_bytes=16384, stats=stats)
    total = stats.total
    assert (total["requests"], total["sectors"], total["bank_conflicts"]) == (2, 2 * sectors, 2 * conflicts)
    assert total["instructions"] == 2 * 8 and stats.opcodes["ld.global"] == 2
