"""The flags and options of `triton-opt` that no pass of ours matches, and what we do instead.

A flag that one pass does match is among that pass's `aliases`.
"""

from enum import Enum
from typing import NamedTuple


class Outcome(Enum):
    RUNS = "runs"  # The nearest passes of ours, with a note.
    LOWERS = "gives LLVM IR"  # In place of the module.
    PART_OF_LOWERING = "is part of the lowering"  # Without a flag that lowers, it is skipped.
    SKIPPED = "is skipped"  # With a warning. The module means the same without it.
    REFUSED = "is refused"  # Its effect is all that one would ask for.


class Counterpart(NamedTuple):
    outcome: Outcome
    instead: str
    passes: tuple[str, ...] = ()
    target: str = "any"


def _runs(passes: str, instead: str) -> Counterpart:
    return Counterpart(Outcome.RUNS, instead, tuple(passes.split()))


def _skipped(instead: str) -> Counterpart:
    return Counterpart(Outcome.SKIPPED, instead)


def _refused(instead: str) -> Counterpart:
    return Counterpart(Outcome.REFUSED, instead)


_NO_DIALECT = "we write LLVM IR in one step, with no LLVM dialect before it"
_NO_TURNS = "waves do not take turns, and LLVM orders the instructions; --pipeline loads a tile ahead"
_NO_BUFFERS = "we use global loads and stores, masked without branches; buffer ops in the input compile to those"
_NO_COPIES = "AMD's tiles reach LDS through registers, not by asynchronous copies; see --pipeline"

# Each key is one or more flags.
GROUPS = {
    "convert-triton-gpu-to-llvm": Counterpart(Outcome.LOWERS, _NO_DIALECT, target="nvidia"),
    "convert-triton-amdgpu-to-llvm": Counterpart(Outcome.LOWERS, _NO_DIALECT, target="amd"),
    """convert-nv-gpu-to-llvm convert-warp-specialize-to-llvm convert-builtin-func-to-llvm convert-scf-to-cf
    convert-cf-to-llvm convert-arith-to-llvm convert-index-to-llvm convert-nvvm-to-llvm reconcile-unrealized-casts
    llvm-optimize-for-nvvm-target enable-line-info tritongpu-allocate-warp-groups
    tritongpu-global-scratch-memory-allocation triton-nvidia-check-matmul-two-cta""": Counterpart(
        Outcome.PART_OF_LOWERING, "--convert-triton-gpu-to-llvm, its AMD form and tt-translate do this on their way"
    ),
    "allocate-amdgpu-shared-memory": _runs("allocate-shared-memory", "one pass serves both vendors"),
    "test-tritonamdgpu-membar": _runs("insert-barriers", "one pass serves both vendors"),
    "test-print-allocation": _runs("allocate-shared-memory", "the offsets and sizes are attributes of the output"),
    "triton-nvidia-gpu-proxy-fence-insertion": _runs("fence-insertion", "one pass places all proxy fences"),
    "gluon-inline": _runs("inline", "Gluon needs no inliner of its own"),
    "gluon-infer-coalesced-encodings": _runs("resolve-auto-layouts", "it chooses all layouts that are left open"),
    "tritonamdgpu-schedule-loops": _runs("assign-latencies schedule-loops", "both vendors share the pipeliner"),
    "tritonamdgpu-canonicalize-pointers": _runs("carry-offsets", "loops carry a scalar offset, not pointers"),
    "tritonamdgpu-hoist-layout-conversions": _runs("licm", "conversions leave loops as other invariants do"),
    "tritonamdgpu-optimize-epilogue tritonamdgpu-sink-layout-conversions": _runs(
        "remove-layout-conversions", "one search by cost chooses all layouts, those of stores too"
    ),
    "relayout-tritongpu": _skipped("--accelerate-matmul lays out the accesses to tensor memory as it makes them"),
    "optimize-amd-lds-usage": _skipped("--allocate-shared-memory lets buffers share bytes, and --explain lists them"),
    "tritonamdgpu-fold-true-cmpi": _skipped("LLVM folds comparisons; --print-ranges shows what we know of integers"),
    "tritonamdgpu-in-thread-transpose": _skipped("--accelerate-amd-matmul transposes an operand in registers itself"),
    "tritonamdgpu-convert-buffer-ops tritonamdgpu-optimize-buffer-op-ptr": _skipped(_NO_BUFFERS),
    "tritonamdgpu-coalesce-async-copy tritonamdgpu-update-async-wait-count": _skipped(_NO_COPIES),
    """tritonamdgpu-block-pingpong tritonamdgpu-warp-pipeline triton-amdgpu-insert-instruction-sched-hints
    triton-amdgpu-lower-insert-instruction-sched-hints""": _skipped(_NO_TURNS),
    "extract-variable-info": _skipped("our debug information has lines, and no variables"),
    "mlir-pretty-debuginfo": _skipped("locations are printed in the form that reads back; tt-lsp follows them"),
    "debug debug-only": _skipped("--explain says what the passes decided, and --print-changed what they did"),
    """tritongpu-partition-scheduling tritongpu-partition-loops nvws-assign-stage-phase nvws-insert-aref
    nvws-insert-tmem-aref nvws-lower-aref nvws-lower-warp-group nvws-hoist-tmem-store""": _refused(
        "--warp-specialize makes the partitions and their barriers in one step, with no nvws dialect"
    ),
    """nvgpu-test-taskid-propagate nvgpu-test-ws-code-partition nvgpu-test-ws-data-partition
    nvgpu-test-ws-task-partition""": _refused("--hopper-warpspec splits a kernel in one step, with no task ids"),
    "tritongpu-test-pipeline-lower-loop triton-test-loop-peeling": _refused(
        "--pipeline makes the buffers, the prologue and the epilogue in one step"
    ),
    "test-print-alias": _refused("--allocate-shared-memory shows which buffers may share bytes, by their offsets"),
    """convert-proton-to-protongpu convert-proton-nvidia-gpu-to-llvm convert-proton-amd-gpu-to-llvm add-sched-barriers
    allocate-proton-shared-memory allocate-proton-global-scratch-buffer proton-schedule-buffer-store
    test-print-scope-id-allocation""": _refused(
        "we have no Proton; `tt-run --device sim --stats` counts instructions and memory traffic for each line"
    ),
    "tritoninstrument-concurrency-sanitizer": _refused("`tt-run --device sim` finds races and missing waits"),
    "tritoninstrument-global-sanitizer": _refused("`tt-run --device check` finds stray accesses and races"),
    "tritongpu-plugin": _refused("a pass of your own is a Python file, for --load-pass"),
    # Those of triton-cpu.
    "triton-cpu-convert-elem-manip-ops triton-cpu-convert-debug-ops": _runs(
        "convert-elementwise-ops", "rearrangements, prints and assertions are converted with the arithmetic"
    ),
    "triton-cpu-convert-scan triton-cpu-convert-histogram-op triton-cpu-lower-multi-reduction": _runs(
        "convert-reduction-op", "one pass makes loops of all ops that combine elements"
    ),
    "triton-cpu-convert-dot-to-nanokernel triton-cpu-convert-dot-product": _runs(
        "dot-to-fma", "its register blocks use the dot instructions of --arch; for AMX, put --dot-to-amx before it"
    ),
    "triton-cpu-ukernels-to-onednn-llvm triton-cpu-ukernels-to-xsmm-llvm": _runs(
        "ukernels-to-calls", "it calls the library that --dot-to-ukernel has chosen"
    ),
    """triton-cpu-func-op-to-llvm triton-cpu-memory-op-to-llvm triton-cpu-get-program-id-op-to-llvm
    triton-cpu-atomic-ops-to-llvm triton-cpu-debug-ops-to-llvm""": _skipped(f"{_NO_DIALECT}: `tt-translate llvm`"),
}
COUNTERPARTS = {flag: counterpart for flags, counterpart in GROUPS.items() for flag in flags.split()}

# The options that name the target, and what goes before their value to make an `--arch` of it.
TARGET_OPTIONS = {
    "compute-capability": "sm_",
    "arch": "",
    "gfx-arch": "",
    "target-arch": "",
    "arch-generation-name": "",
}

# triton-cpu's options that ours spell otherwise.
RESPELLED_OPTIONS = {
    "ukernels=oneDNN": "library=onednn",
    "ukernels=XSMM": "library=xsmm",
    "lib=sleef": "library=sleef",
    "lib=mvec": "library=libmvec",
}


class Ignored(NamedTuple):
    """An option that tunes one of Triton's own algorithms."""

    instead: str
    harmless: tuple[str, ...] = ()  # The values that get no note. A pipeline that Triton writes spells out all options.


_OFF, _ON = ("false", "0"), ("true", "1")
_TO_THE_END = "our patterns all run, until none applies"
_BY_ADDRESSES = "--lower-vectors gathers and scatters where the addresses are not contiguous"
_AS_LOOPS = "each reduction becomes a loop nest"
_ON_AMX = "AMX takes all dots of bf16, fp8 and i8, and none of f16"
_BY_TARGET = "the pass spells out whatever the CPU of --arch lacks"

IGNORED_OPTIONS = {
    "max-iterations": Ignored(_TO_THE_END, ("10", "4")),
    "max-num-rewrites": Ignored(_TO_THE_END, ("-1",)),
    "region-simplify": Ignored(_TO_THE_END, ("normal", "aggressive")),
    "test-convergence": Ignored(_TO_THE_END, _OFF),
    "top-down": Ignored(_TO_THE_END, _ON),
    "cse-between-iterations": Ignored("put --cse after it", _OFF),
    "default-pipeline": Ignored("put the passes after it", ("canonicalize",)),
    "op-pipelines": Ignored("put the passes after it"),
    "post-pipeline": Ignored("put the passes after it"),
    "inlining-threshold": Ignored("all calls are inlined, unless they are noinline", ("4294967295",)),
    "dump-intermediate-steps": Ignored("--print-changed shows the work of each pass", _OFF),
    "enable-source-remat": Ignored("--remove-layout-conversions decides what is computed again", _OFF),
    "disable-remat-splitting": Ignored("one search by cost chooses all layouts", _OFF),
    "emu-tf32": Ignored("each dot's precision decides", _ON),
    "hoist-layout-conversion": Ignored("--remove-layout-conversions places conversions", _ON),
    "hoist-out-of-if": Ignored("allocations leave loops only", _OFF),
    "matrix-instruction-size": Ignored("we take the largest instruction that leaves no warp idle", ("0",)),
    "kPack": Ignored("a lane reads as much of K at once as a vector holds", ("1",)),
    "use-async-copy": Ignored(_NO_COPIES, _OFF),
    "use-pingpong": Ignored(_NO_TURNS, _OFF),
    "enable-large-tensor-ptr-canon": Ignored("the size of a tensor makes no difference", _OFF),
    "get-scratch-size-function": Ignored("scratch has the size that the back end uses"),
    "ptx-version": Ignored("it changes only the PTX, which `tt-translate ptx --ptx-version` writes"),
    # Those of triton-cpu.
    "cpu-features": Ignored("--arch names the CPU, and with it the features"),
    "use-gather-scatter": Ignored(_BY_ADDRESSES, _ON),
    "skip-gather-scatter": Ignored(_BY_ADDRESSES, _ON),
    "assume-in-bounds": Ignored("masks stay, and --optimize-masks leaves only the edge of a row to test them", _OFF),
    "use-reduction-op": Ignored(_AS_LOOPS, _OFF),
    "use-multidim-reduction-op": Ignored(_AS_LOOPS, _OFF),
    "use-horizontal-sum": Ignored(_AS_LOOPS, _ON),
    "convert-bf16": Ignored(_ON_AMX, _ON),
    "convert-i8": Ignored(_ON_AMX, _ON),
    "convert-fp16": Ignored(_ON_AMX, _OFF),
    "promote-bf16-to-fp32": Ignored(_BY_TARGET, _ON),
    "promote-lib-math-to-fp32": Ignored(_BY_TARGET, _ON),
    "convert-mixed-precision-matmul": Ignored(_BY_TARGET, _ON),
    "decompose-bf16-conversions": Ignored(_BY_TARGET, _ON),
    "decompose-fp8-conversions": Ignored(_BY_TARGET, _ON),
}
