"""The passes that choose layouts and matrix instructions, and the stage `--make-ttgir`."""

from importlib import import_module

from tt_opt.passes.info import PassInfo, PassOption, Stage, Step
from tt_opt.targets.options import DEFAULT_NUM_STAGES, Options

LAYOUT_STEPS = ("assign-layouts",)
_LAID_OUT = ("convert-to-ttgpuir",)
_COALESCED = (*_LAID_OUT, "coalesce")
_ACCELERATED = (*_COALESCED, "f32-dot-tc", "decompose-scaled-dots", "accelerate-amd-matmul", "accelerate-matmul")


def _registered(steps: list[str | Step]) -> list[str | Step]:
    from tt_opt.passes.registry import lookup

    return [step for step in steps if lookup(step.partition("=")[0] if isinstance(step, str) else step.flag)]


def _loops(name: str, options: Options) -> list[str | Step]:
    try:
        return getattr(import_module("tt_opt.passes.loops.catalog"), name)(options)
    except (ImportError, AttributeError):
        return []


def _layout_steps(options: Options) -> list[str | Step]:
    stages = DEFAULT_NUM_STAGES if options.num_stages is None else options.num_stages
    return _registered(
        [
            "convert-to-ttgpuir",
            "f32-dot-tc",
            "decompose-scaled-dots",
            "plan-cta",
            "coalesce",
            "accelerate-amd-matmul",
            "accelerate-matmul",
            "optimize-dot-operands",
            "remove-layout-conversions=staged" if stages > 1 else "remove-layout-conversions",
            "optimize-thread-locality",
            "cse",
            "reduce-data-duplication",
        ]
    )


def _ttgir_steps(options: Options) -> list[str | Step]:
    return _registered(
        [
            *_loops("early_steps", options),
            *_layout_steps(options),
            *_loops("loop_steps", options),
            "remove-layout-conversions",
            "reduce-data-duplication",
            "cse",
            "reorder-instructions",
            *_loops("last_steps", options),
            "lower-mma",
        ]
    )


STAGES = (
    Stage("make-ttgir", _ttgir_steps, "TTIR to TTGIR: layouts, tensor cores and pipelining.", ("make-ttir",), "gpu"),
    Stage(
        "assign-layouts", _layout_steps, "The first half of --make-ttgir: up to the loop passes.", ("make-ttir",), "gpu"
    ),
)

PASSES = (
    PassInfo(
        "convert-to-ttgpuir",
        "gpu.to_ttgpuir:run",
        "Give every tensor a layout over lanes, warps and CTAs.",
        aliases=("convert-triton-to-tritongpu",),
        options=(
            PassOption("target", str, "cuda:90, hip:gfx942 or an --arch"),
            PassOption("num-warps", int),
            PassOption("num-ctas", int),
            PassOption("threads-per-warp", int),
        ),
        target="gpu",
    ),
    PassInfo(
        "coalesce",
        "gpu.coalesce:run",
        "Lay out global accesses as wide vectors, with neighbouring lanes on neighbouring addresses.",
        aliases=("tritongpu-coalesce",),
        needs=_LAID_OUT,
        target="gpu",
    ),
    PassInfo(
        "remove-layout-conversions",
        "gpu.remove_conversions:run",
        "Choose all layouts together, so that conversions, memory accesses and arithmetic cost the least.",
        aliases=("tritongpu-remove-layout-conversions",),
        options=(PassOption("staged", bool, "keep the layouts of the loads that --pipeline will take over"),),
        needs=_COALESCED,
        target="gpu",
    ),
    PassInfo(
        "accelerate-matmul",
        "gpu.accelerate_matmul:run",
        "Put dots on tensor cores, or lay them out for FMA where no instruction fits.",
        aliases=("tritongpu-accelerate-matmul",),
        needs=_COALESCED,
        target="gpu",
    ),
    PassInfo(
        "optimize-dot-operands",
        "gpu.dot_operands:run",
        "Fuse the transposition of a dot's operand into its way through shared memory.",
        aliases=("tritongpu-optimize-dot-operands",),
        options=(),
        needs=(*_COALESCED, "accelerate-matmul"),
        target="gpu",
    ),
    PassInfo(
        "reduce-data-duplication",
        "gpu.data_duplication:run",
        "Pass a dot's operand through one swizzled buffer that all its warps read.",
        aliases=("tritongpu-reduce-data-duplication",),
        needs=(*_COALESCED, "accelerate-matmul", "remove-layout-conversions"),
        target="gpu",
    ),
    PassInfo(
        "reorder-instructions",
        "gpu.reorder:run",
        "Start loads early, and bring operands into registers late.",
        aliases=("tritongpu-reorder-instructions",),
        needs=LAYOUT_STEPS,
        target="gpu",
    ),
)
