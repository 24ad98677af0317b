"""The passes that only AMD's GPUs need."""

from tt_opt.passes.info import PassInfo

PASSES = (
    PassInfo(
        "accelerate-amd-matmul",
        "amd.matmul:run",
        "Put dots on MFMA or WMMA, and pass their operands through swizzled LDS with K innermost.",
        aliases=("tritonamdgpu-accelerate-matmul",),
        needs=("convert-to-ttgpuir", "coalesce"),
        target="amd",
    ),
    PassInfo(
        "expand-amd-ops",
        "amd.unsupported:run",
        "Spell out the math functions and float conversions that an AMD chip lacks, and Triton's buffer accesses.",
        needs=("make-ttgir",),
        target="amd",
    ),
)
