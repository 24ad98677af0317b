"""Compiling side by side, and leaving out fallbacks."""

import gc
import re
import weakref
from concurrent.futures import Future
from functools import partial

import pytest
from support.corpus_cases import case

import tt_opt
from tt_opt.compiler import batches, compilation, workers
from tt_opt.compiler.compilation import Request, compile_program
from tt_opt.dialects import tt
from tt_opt.ir.diagnostics import OutOfChipMemory
from tt_opt.ir.locations import Source

ADD, MATMUL = (Source(name, case(name).ttir.read_text()) for name in ("vector_add", "matmul_f16"))
GUARDED = """tt.func public @k(%p: !tt.ptr<i32>, %first: i32, %end: i32, %step: i32) {
  scf.for %i = %first to %end step %step : i32 {
    tt.store %p, %i : !tt.ptr<i32>
  }
  tt.return
}"""  # Its fallback is for steps that are not positive.


def request(until="ptx", defers=False, **options):
    return Request(tt_opt.Options("sm_90", **options), until=until, keep_ir=True, defers_fallbacks=defers)


@pytest.fixture(autouse=True)
def two_jobs_and_no_cache(monkeypatch):
    monkeypatch.setenv("TT_COMPILE_JOBS", "2")
    monkeypatch.setenv("TT_CACHE_DIR", "")


def test_a_worker_gives_what_this_process_would():
    assert workers.submit(ADD, request()).result().artifacts == compile_program(ADD, request())
    overflow = workers.submit(MATMUL, request(num_stages=64, keep_config=True)).result()
    assert overflow.needed > overflow.limit
    assert workers.submit(Source("bad", "nonsense"), request()).result() is None


def test_a_worker_without_the_programs_passes_declines(monkeypatch):
    monkeypatch.setattr(compilation, "surroundings", lambda arch: ["a pass that only this process has"])
    assert workers.submit(ADD, request()).result() is None


def test_a_worker_that_has_ended_is_replaced():
    workers._pool(1).submit(lambda: (workers._own.worker.kill(), workers._own.worker.wait())).result()
    assert workers.submit(ADD, request()).result()


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_batch_shares_equal_compilations_and_keeps_errors(monkeypatch, jobs):
    monkeypatch.setenv("TT_COMPILE_JOBS", jobs)
    builds = [partial(compile_program, ADD, request(num_warps=warps)) for warps in (1, 2, 1)]
    builds.append(partial(compile_program, MATMUL, request(num_stages=64, keep_config=True)))
    builds.append(partial(compile_program, Source("bad", "nonsense"), request()))
    totals = set()
    with batches.compiled_ahead(builds, lambda done, total: totals.add(total)):
        assert [build().metadata["num_warps"] for build in builds[:3]] == [1, 2, 1]
        with pytest.raises(OutOfChipMemory):
            builds[3]()
        with pytest.raises(tt_opt.CompileError, match="bad:1"):
            builds[4]()
    assert totals == {4}


def test_a_crash_is_reported_for_its_own_build(monkeypatch):
    monkeypatch.setattr(workers, "submit", lambda *job: Future())  # No worker gets to it.
    monkeypatch.setattr(batches, "compile_entry", lambda source, request: 1 / 0)
    builds = [partial(compile_program, ADD, request(num_warps=warps)) for warps in (1, 2)]
    with batches.compiled_ahead(builds):
        for build in builds * 2:
            with pytest.raises(ZeroDivisionError):
                build()


def first_entry(ptx):
    """Without the numbers of its labels."""
    return re.sub(r"\$L__\w+", "", ptx.split(".entry")[1].partition("\n}\n")[0])


def test_deferring_changes_nothing_but_the_fallbacks(capsys):
    whole, partial_build = (compile_program(MATMUL, request(defers=defers)) for defers in (False, True))
    assert whole.metadata["fallback"] and partial_build.asm["ptx"].count(".entry") == 1
    assert partial_build.metadata == whole.metadata | {"fallback": None, "is_partial": True}
    assert first_entry(partial_build.asm["ptx"]) == first_entry(whole.asm["ptx"])
    again = compile_program(Source("its TTGIR", partial_build.asm["ttgir"]), request())
    assert "this fallback was left out" in capsys.readouterr().err
    assert again.metadata["is_partial"] and again.metadata["guards"] == whole.metadata["guards"]


def test_who_looks_at_a_kernel_sees_all_versions():
    kernel = tt_opt.compile(MATMUL.text, device="cuda")
    assert kernel.name and kernel._artifacts.metadata["is_partial"]
    assert kernel.metadata["fallback"]["symbol"].encode() in kernel.asm["cubin"]


def test_a_late_build_has_the_options_of_the_first(monkeypatch):
    monkeypatch.setenv("PTXAS_OPTIONS", "-O2")
    kernel = tt_opt.compile(GUARDED, device="cuda")
    assert kernel._artifacts.metadata["is_partial"]
    monkeypatch.setenv("PTXAS_OPTIONS", "-O1")
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    assert kernel.metadata["ptxas_flags"] == ["-O2"]


def test_a_kernel_outlives_its_extern_libs(tmp_path):
    (library := tmp_path / "own.ll").write_text("define float @own(float %x) { ret float %x }")
    kernel = tt_opt.compile(GUARDED, device="cuda", extern_libs=[library])
    library.unlink()
    assert kernel.metadata["fallback"]


def test_a_compilation_keeps_no_op_alive():
    module = tt_opt.parse(ADD.text)
    compile_program(module, request())
    store = weakref.ref(module.find(tt.Store)[0])
    del module
    gc.collect()
    assert store() is None
