"""Which passes run, in what order, and why: one file for each family of targets. `steps` explains the notation.

A pipeline is cut into stages. Each is a flag of `tt-opt`, and leaves IR that can be stored and compiled further.
"""

from typing import NamedTuple

from tt_opt.pipelines import amd, cpu, export, gluon, nvidia, ttir
from tt_opt.pipelines.steps import Step


class Stage(NamedTuple):
    """A flag that stands for a list of steps."""

    flag: str
    summary: str
    target: str
    needs: tuple[str, ...] = ()  # The stage before it.


STAGES = (
    Stage("make-ttir", "Inline and simplify Triton's unoptimised IR.", "any"),
    Stage("assign-layouts", "The first half of --make-ttgir: up to the loop passes.", "gpu", ("make-ttir",)),
    Stage("make-ttgir", "TTIR to TTGIR: layouts, tensor cores and pipelining.", "gpu", ("make-ttir",)),
    Stage("import-gluon", "What Gluon's front end writes, to TTGIR.", "gpu"),
    Stage("export-ttgir", "TTGIR to what Triton compiles. --syntax ends with it.", "gpu", ("make-ttgir",)),
    Stage("make-lowerable", "Prepare TTGIR for a GPU back end.", "gpu", ("make-ttgir",)),
    Stage("make-ttcir", "Turn tiles into fused loop nests.", "cpu", ("make-ttir",)),
    Stage("make-target-ttcir", "Turn loop nests and dots into the CPU's own vectors.", "cpu", ("make-ttcir",)),
)

# For each family of targets, the steps of each of its stages.
PIPELINES: dict[str, dict[str, list[Step]]] = {
    "nvidia": ttir.PIPELINE | nvidia.PIPELINE | gluon.PIPELINE | export.FOR_NVIDIA,
    "amd": ttir.PIPELINE | amd.PIPELINE | gluon.PIPELINE | export.FOR_AMD,
    "cpu": ttir.PIPELINE | cpu.PIPELINE,
}
