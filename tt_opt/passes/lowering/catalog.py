"""The passes between TTGIR and GPU code."""

from tt_opt.passes.info import PassInfo, Stage, Step
from tt_opt.targets.options import Options

_TTGIR = ("make-ttgir",)

PASSES = (
    PassInfo(
        "expand-unsupported-ops",
        "lowering.unsupported:run",
        "Spell out the float conversions that the chip has no instruction for",
        needs=_TTGIR,
        target="nvidia",
    ),
    PassInfo(
        "legalize-layouts",
        "lowering.legalize:run",
        "Convert operands whose layouts do not line up with their op's result",
        needs=_TTGIR,
        target="gpu",
    ),
    PassInfo(
        "allocate-shared-memory",
        "lowering.allocation:run",
        "Give buffers and scratch their offsets in shared memory",
        aliases=("allocate-shared-memory-nv",),
        needs=_TTGIR,
        target="gpu",
    ),
    PassInfo(
        "overlap-launches",
        "lowering.overlap_launches:run",
        "Let a kernel start, up to its first access to memory, while the one before it ends",
        needs=(*_TTGIR, "allocate-shared-memory"),
        target="nvidia",
    ),
    PassInfo(
        "insert-barriers",
        "lowering.barriers:run",
        "Put a barrier between conflicting accesses of different threads",
        aliases=("test-print-membar",),
        needs=(*_TTGIR, "allocate-shared-memory"),
        target="gpu",
    ),
)


def _steps(options: Options) -> list[str | Step]:
    return ["expand-amd-ops", "allocate-tensor-memory", *(info.flag for info in PASSES)]


STAGES = (Stage("make-lowerable", _steps, "Prepare TTGIR for a GPU back end", _TTGIR, "gpu"),)
