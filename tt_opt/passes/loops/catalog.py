"""The passes on GPU loops, and their part of `--make-ttgir`."""

from tt_opt.passes.gpu.catalog import LAYOUT_STEPS
from tt_opt.passes.info import PassInfo, PassOption, Stage, Step
from tt_opt.targets.gpu import DEFAULT_GPU, gpu_named
from tt_opt.targets.options import Options

_STAGES = (PassOption("num-stages", int, "for loops that have no tt.num_stages of their own"),)
_PREPARED = (*LAYOUT_STEPS, "optimize-descriptor-encoding")


def loop_steps(options: Options) -> list[str | Step]:
    gpu = gpu_named(options.arch or "") or DEFAULT_GPU
    steps: list[str | Step] = ["licm"]
    if gpu.has_tma:
        steps += ["promote-to-tma"] * gpu.has_wgmma + ["host-descriptors", "optimize-descriptor-encoding"]
    if gpu.has_wgmma and "hopper-warpspec" not in options.disable:
        steps += ["make-persistent", "overlap-dots", "hopper-warpspec", "alternate-consumers", "store-in-pieces"]
        steps += ["multicast-loads"] * ("multicast-loads" in options.enable)
    steps += ["assign-latencies", "schedule-loops", "pipeline"]
    return [*steps, *["tma-lowering"] * gpu.has_tma, "canonicalize"]


def last_steps(options: Options) -> list[str | Step]:
    return ["fence-insertion"] if (gpu_named(options.arch or "") or DEFAULT_GPU).has_tma else []


STAGES: tuple[Stage, ...] = ()
PASSES = (
    PassInfo(
        "assign-latencies",
        "loops.latencies:run",
        "Choose the loads that run ahead of their trip, and by how many trips.",
        aliases=("tritongpu-assign-latencies",),
        options=_STAGES,
        needs=_PREPARED,
        target="gpu",
    ),
    PassInfo(
        "schedule-loops",
        "loops.schedule:run",
        "Give each op of a loop its stage, and its turn within a trip.",
        aliases=("tritongpu-schedule-loops",),
        needs=(*_PREPARED, "assign-latencies"),
        target="gpu",
    ),
    PassInfo(
        "pipeline",
        "loops.pipeline:run",
        "Turn scheduled loops into software pipelines, with asynchronous copies and dots.",
        aliases=("tritongpu-pipeline",),
        options=_STAGES,
        needs=(*_PREPARED, "assign-latencies", "schedule-loops"),
        target="gpu",
    ),
)
