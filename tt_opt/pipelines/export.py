"""From our TTGIR, of any stage, to TTGIR that Triton compiles and launches. `tt-opt --syntax` ends with this.

TTGIR that Triton wrote passes through too, and keeps its layouts and its schedule.
"""

from tt_opt.pipelines.steps import Step

_FOR_ITS_LAUNCHER = [
    Step("choose-portable-version"),  # First, so that the others do not meet what only our launcher can start.
    Step("test-guards-in-kernel"),
]
_FOR_ITS_BACK_END = [
    Step("replace-own-ops"),
    Step("fit-triton-layouts"),  # Once no more ops are added that have layouts.
]

FOR_NVIDIA = {
    "export-ttgir": [
        *_FOR_ITS_LAUNCHER,
        Step("expand-unsupported-ops"),  # Triton refuses some of these conversions, and rounds others wrongly.
        *_FOR_ITS_BACK_END,
        Step("spell-out-completion"),  # Last: it goes by the order of all accesses to shared memory.
    ]
}
FOR_AMD = {"export-ttgir": [*_FOR_ITS_LAUNCHER, *_FOR_ITS_BACK_END]}
