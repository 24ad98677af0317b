"""Every flag of `triton-opt` works, or says what we do instead."""

import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import pytest

import tt_opt
from tt_opt.cli.opt import main
from tt_opt.passes import registry
from tt_opt.passes.triton_flags import COUNTERPARTS, IGNORED_OPTIONS, Outcome

ADD, MATMUL = "examples/add.ttir", "examples/matmul.ttir"
# All that the RUN lines of Triton 3.6's lit tests give to triton-opt.
IN_TRITONS_TESTS = """
add-sched-barriers allocate-amdgpu-shared-memory allocate-proton-global-scratch-buffer allocate-proton-shared-memory
allocate-shared-memory allocate-shared-memory-nv allow-unregistered-dialect canonicalize convert-builtin-func-to-llvm
convert-nv-gpu-to-llvm convert-proton-amd-gpu-to-llvm convert-proton-nvidia-gpu-to-llvm convert-proton-to-protongpu
convert-scf-to-cf convert-triton-amdgpu-to-llvm convert-triton-gpu-to-llvm convert-triton-to-tritongpu
convert-warp-specialize-to-llvm cse debug dump-pass-pipeline enable-line-info extract-variable-info
gluon-infer-coalesced-encodings gluon-inline gluon-resolve-auto-encodings inline llvm-optimize-for-nvvm-target
mlir-disable-threading mlir-pretty-debuginfo mlir-print-debuginfo mlir-print-local-scope mlir-use-nameloc-as-prefix
nvgpu-test-taskid-propagate nvgpu-test-ws-code-partition nvgpu-test-ws-data-partition nvgpu-test-ws-task-partition
nvws-assign-stage-phase nvws-insert-aref nvws-insert-tmem-aref nvws-lower-aref nvws-lower-warp-group o
optimize-amd-lds-usage pass-pipeline proton-schedule-buffer-store reconcile-unrealized-casts relayout-tritongpu
run-reproducer split-input-file test-print-alias test-print-alignment test-print-allocation test-print-amd-alignment
test-print-membar test-print-scope-id-allocation test-tritonamdgpu-membar test-tritonamdgpu-range-analysis
triton-amdgpu-insert-instruction-sched-hints triton-amdgpu-lower-insert-instruction-sched-hints triton-combine
triton-licm triton-loop-aware-cse triton-loop-unroll triton-nvidia-gpu-fence-insertion
triton-nvidia-gpu-proxy-fence-insertion triton-nvidia-gpu-remove-tmem-tokens triton-nvidia-interleave-tmem
triton-nvidia-mma-lowering triton-nvidia-optimize-descriptor-encoding triton-nvidia-optimize-tmem-layouts
triton-nvidia-tma-lowering triton-reorder-broadcast triton-rewrite-tensor-descriptor-to-pointer
triton-rewrite-tensor-pointer triton-tensor-memory-allocation triton-test-loop-peeling tritonamdgpu-accelerate-matmul
tritonamdgpu-block-pingpong tritonamdgpu-canonicalize-pointers tritonamdgpu-coalesce-async-copy
tritonamdgpu-convert-buffer-ops tritonamdgpu-fold-true-cmpi tritonamdgpu-hoist-layout-conversions
tritonamdgpu-in-thread-transpose tritonamdgpu-optimize-dot-operands tritonamdgpu-optimize-epilogue
tritonamdgpu-pipeline tritonamdgpu-reorder-instructions tritonamdgpu-schedule-loops
tritonamdgpu-update-async-wait-count tritongpu-F32DotTC tritongpu-accelerate-matmul tritongpu-allocate-warp-groups
tritongpu-assign-latencies tritongpu-automatic-warp-specialization tritongpu-coalesce tritongpu-coalesce-async-copy
tritongpu-combine-tensor-select-and-if tritongpu-fuse-nested-loops tritongpu-global-scratch-memory-allocation
tritongpu-hoist-tmem-alloc tritongpu-optimize-accumulator-init tritongpu-optimize-dot-operands
tritongpu-optimize-partition-warps tritongpu-optimize-thread-locality tritongpu-partition-loops
tritongpu-partition-scheduling tritongpu-pipeline tritongpu-plugin tritongpu-prefetch tritongpu-promote-lhs-to-tmem
tritongpu-reduce-data-duplication tritongpu-remove-layout-conversions tritongpu-reorder-instructions
tritongpu-schedule-loops tritongpu-test-pipeline-lower-loop tritoninstrument-concurrency-sanitizer verify-diagnostics
"""
FRAGMENTS = """
#a = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [LANES], warpsPerCTA = [1], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = LANES : i32} {
  tt.func private @from_shared(%m: !ttg.memdesc<256xf32, #s, #ttg.shared_memory>) -> tensor<256xf32, #a> {
    %x = ttg.local_load %m : !ttg.memdesc<256xf32, #s, #ttg.shared_memory> -> tensor<256xf32, #a>
    tt.return %x : tensor<256xf32, #a>
  }
  tt.func @from_global(%p: tensor<256x!tt.ptr<f32>, #a> {tt.contiguity = 4 : i32, tt.divisibility = 16 : i32}) {
    %x = tt.load %p : tensor<256x!tt.ptr<f32>, #a>
    tt.return
  }
}
"""


def flags_that(*outcomes):
    return [flag for flag, other in COUNTERPARTS.items() if other.outcome in outcomes]


def test_no_flag_of_tritons_tests_is_unknown_and_what_we_point_to_exists():
    own = {*registry.spellings(), *(name.lstrip("-") for param in main.params for name in param.opts)}
    assert set(IN_TRITONS_TESTS.split()) - own - set(COUNTERPARTS) == set()
    assert own.isdisjoint(COUNTERPARTS)
    advice = " ".join(
        re.sub("`.*?`", "", entry.instead) for entry in [*COUNTERPARTS.values(), *IGNORED_OPTIONS.values()]
    )
    assert set(re.findall(r"--([\w-]+)", advice)) - own - set(flags_that(Outcome.LOWERS)) == set()


@pytest.mark.parametrize("flag", flags_that(Outcome.RUNS))
def test_the_nearest_passes_run(tt, flag):
    arch = next((arch for word, arch in [("amd", "gfx942"), ("cpu", "x86-64-v3")] if word in flag), "sm_90")
    done = tt(f"opt {ADD} --arch {arch} --{flag} --dump-pass-pipeline")
    ours = [f"--{name}" for name in COUNTERPARTS[flag].passes]
    assert f"--{flag} runs {' '.join(ours)}: " in done.stderr and done.stderr.split()[-len(ours) :] == ours


def test_a_flag_that_we_lack_says_what_we_do(tt):
    plain = tt(f"opt {ADD}").stdout
    skipped = flags_that(Outcome.SKIPPED, Outcome.PART_OF_LOWERING)
    done = tt(f"opt {ADD}", *(f"-{flag}=any=1" for flag in skipped))
    assert done.stdout == plain
    assert all(f"warning: --{flag} is skipped: {COUNTERPARTS[flag].instead}" in done.stderr for flag in skipped)
    for flag in flags_that(Outcome.REFUSED):
        assert COUNTERPARTS[flag].instead in tt(f"opt {ADD} -{flag}", status=2).stderr


def test_a_user_may_write_a_pass_that_we_lack(tt):
    Path("mine.py").write_text("import tt_opt\ntt_opt.register_pass('tritongpu-plugin')(lambda m, o: m.warn('ran'))\n")
    assert "ran" in tt(f"opt {ADD} --load-pass mine.py -tritongpu-plugin").stderr


def test_options_choose_the_target_and_the_stages_or_get_a_note(tt):
    done = tt(
        f"opt {MATMUL}", "-tritonamdgpu-accelerate-matmul=arch-generation-name=gfx1100 matrix-instruction-size=32"
    )
    assert "hip:gfx1100" in done.stdout and "amd_wmma" in done.stdout
    assert "ignores matrix-instruction-size=32: we take" in done.stderr
    assert "ignores" not in tt(f"opt {ADD}", "-canonicalize={top-down=true max-iterations=10}").stderr
    listing = tt("opt --arch gfx942 -tritonamdgpu-schedule-loops=num_stages=4 --print-pipeline").stdout
    assert "--assign-latencies=4" in listing
    assert "unknown GPU 'gfx1250'" in tt(f"opt {ADD} -convert-triton-amdgpu-to-llvm=arch=gfx1250", status=2).stderr
    assert "has no option 'fzt=1'" in tt(f"opt {ADD} -convert-triton-amdgpu-to-llvm=fzt=1", status=2).stderr


@pytest.mark.parametrize(
    ("flag", "same"),
    [
        ("-convert-triton-gpu-to-llvm=compute-capability=80", "--arch sm_80"),
        ("-convert-triton-amdgpu-to-llvm=arch=gfx950 ftz=False", "--arch gfx950 --no-reflect-ftz"),
    ],
)
def test_a_kernel_is_lowered_as_by_tt_translate(tt, flag, same):
    tt(f"translate ttgir {ADD} {same} -o add.ttgir")
    done = tt("opt add.ttgir -allocate-shared-memory -convert-scf-to-cf", flag, "-cse", "-reconcile-unrealized-casts")
    assert done.stdout == tt(f"translate llvm add.ttgir {same}").stdout
    assert "--cse is skipped" in done.stderr and "warning" not in done.stderr
    assert "define" in tt(f"opt {ADD}", flag).stdout
    assert "would overwrite" in tt("opt add.ttgir -o add.ttgir", flag, status=2).stderr


@pytest.mark.parametrize(
    ("flag", "lanes", "loads"),
    [("gpu", 32, ("ld.shared.v4", "ld.global.v4")), ("amdgpu", 64, ("ptr addrspace(3) %", "load <4 x"))],
)
def test_fragments_keep_their_work(tt, flag, lanes, loads):
    text = f"// Only a comment.\n// -----\n{FRAGMENTS.replace('LANES', str(lanes))}"
    _, lowered = tt(f"opt - --split-input-file -convert-triton-{flag}-to-llvm", input=text).stdout.split("// -----")
    code = llvm.parse_assembly(lowered)
    code.verify()
    for name, load in zip(("from_shared", "from_global"), loads):
        body = str(code.get_function(name))
        assert load in body and body.count("@tt.output.float(") == 256 // lanes


def test_the_other_vendors_flag_and_the_python_interface_refuse(tt):
    assert "the target is gfx942" in tt(f"opt {ADD} --arch gfx942 -convert-triton-gpu-to-llvm", status=1).stderr
    with pytest.raises(ValueError, match="tt_opt.compile"):
        tt_opt.run_passes(tt_opt.parse(Path(ADD).read_text()), ["convert-triton-gpu-to-llvm"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("attributes {", 'attributes {ttg.target = "cuda:70", ', "not among our GPUs"), (", #a>", ">", "has no layout")],
)
def test_a_pass_that_cannot_work_on_a_fragment_blames_the_fragment(tt, old, new, message):
    text = FRAGMENTS.replace("LANES", "32").replace(old, new)
    assert message in tt("opt - -allocate-shared-memory -test-print-membar", input=text, status=1).stderr


def test_only_expected_diagnostics(tt):
    tt("opt - -verify-diagnostics=only-expected", input="x.y\n")
    assert (
        "not produced"
        in tt("opt - -verify-diagnostics=only-expected", input="x.y // expected-error {{z}}", status=1).stderr
    )


def test_values_are_named_after_their_locations(tt):
    text = '%0 = arith.constant 1 : i32 loc("one")\n%1 = arith.addi %0, %0 : i32 loc("two")\n'
    assert "%two = arith.addi %one, %one" in tt("opt - -mlir-use-nameloc-as-prefix", input=text).stdout


@pytest.mark.parametrize(
    ("target", "sign"), [("'cuda', 90, 32", "ptx_kernel"), ("'hip', 'gfx942', 64", "amdgpu_kernel")]
)
def test_every_reproducer_that_triton_writes_runs(tt, monkeypatch, target, sign):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_REPRODUCER_PATH", "stage")
    monkeypatch.setenv("TRITON_CACHE_DIR", "empty")
    script = f"import triton; triton.compile('{ADD}', triton.backends.compiler.GPUTarget({target}))"
    subprocess.run([sys.executable, "-c", script], check=True)
    outputs = {path.name: tt(f"opt {path} --run-reproducer").stdout for path in Path().glob("stage.*.repro.mlir")}
    assert "ttg.blocked" in outputs["stage.make_ttgir.repro.mlir"] and sign in outputs["stage.make_llir.repro.mlir"]
