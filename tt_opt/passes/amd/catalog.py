"""The passes that only AMD's GPUs need."""

from tt_opt.passes.info import PassInfo, Stage

STAGES: tuple[Stage, ...] = ()
PASSES = (
    PassInfo(
        "accelerate-amd-matmul",
        "amd.matmul:run",
        "Put dots on MFMA or WMMA, and transpose in registers the operands that are not contiguous along K.",
        aliases=("tritonamdgpu-accelerate-matmul",),
        needs=("convert-to-ttgpuir", "coalesce"),
        target="amd",
    ),
    PassInfo(
        "expand-amd-ops",
        "amd.unsupported:run",
        "Spell out the math functions and float conversions that an AMD chip has no instruction for.",
        needs=("make-ttgir",),
        target="amd",
    ),
)
