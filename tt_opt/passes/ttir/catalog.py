"""The passes on TTIR, and their order."""

from tt_opt.passes.info import PassInfo, Stage, Step
from tt_opt.targets.gpu import gpu_named
from tt_opt.targets.options import Options


def _steps(options: Options) -> list[str | Step]:
    gpu = gpu_named(options.arch or "")
    keeps_descriptors = gpu.has_tma if gpu else not options.arch
    return [
        "inline",
        "rewrite-tensor-pointer",
        "canonicalize",
        "apply-hints",
        "group-tiles=from-views",
        "combine",
        *([] if keeps_descriptors else ["rewrite-tensor-descriptor"]),
        "reorder-broadcast",
        "loop-unroll",
        "licm",
        "cse",
        "canonicalize",
        "symbol-dce",
    ]


STAGES = (Stage("make-ttir", _steps, "Inline and simplify Triton's unoptimised IR."),)
PASSES = (
    PassInfo("inline", "ttir.inline:run", "Replace calls by their functions' bodies, unless those are `noinline`."),
    PassInfo(
        "rewrite-tensor-pointer",
        "ttir.block_pointers:run",
        "Turn block pointers into tensors of pointers with masks.",
        aliases=("triton-rewrite-tensor-pointer",),
    ),
    PassInfo(
        "rewrite-tensor-descriptor",
        "ttir.descriptors:run",
        "Turn tensor descriptors into tensors of pointers with masks, for targets without TMA.",
        aliases=("triton-rewrite-tensor-descriptor-to-pointer",),
    ),
    PassInfo(
        "combine",
        "ttir.combine:run",
        "Merge an addition into a dot, a select into a load, and chains of pointer offsets.",
        aliases=("triton-combine",),
    ),
    PassInfo(
        "reorder-broadcast",
        "ttir.reorder_broadcast:run",
        "Run elementwise ops before the splats and broadcasts of their operands.",
        aliases=("triton-reorder-broadcast",),
    ),
    PassInfo(
        "loop-unroll",
        "ttir.loop_unroll:run",
        "Unroll the loops that carry `tt.loop_unroll_factor`.",
        aliases=("triton-loop-unroll",),
    ),
)
