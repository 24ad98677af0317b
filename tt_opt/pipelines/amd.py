"""The pipeline for AMD's GPUs, after `ttir`. `steps` explains the keywords."""

from tt_opt.pipelines.nvidia import LAID_OUT, ON_TENSOR_CORES, PLAIN_POINTERS, SCALED_DOT, UPCASTS
from tt_opt.pipelines.steps import EVERY_OP, ONLY_MEMORY, Step, enabled, has_stages, is_for_triton

ASSIGN_LAYOUTS = [
    # Still on TTIR.
    Step("rewrite-tensor-descriptor"),  # In case the TTIR was made for a chip with TMA.
    Step("add-warps", remaps=True, bet=ONLY_MEMORY, needs=PLAIN_POINTERS),  # For all versions of the kernel alike.
    # Before anything relies on a sign: the fallback is a copy of the kernel as it is here.
    Step("guard-signs", needs=PLAIN_POINTERS, required_for=EVERY_OP),
    Step("normalize-steps", required_for=EVERY_OP),  # Takes the loops whose step no guard has made positive.
    Step("guard-aliases", needs=PLAIN_POINTERS),  # Before any pass lets a load overtake a store.
    Step("test-guards-in-kernel", needs=(), required_for=EVERY_OP),  # After the last guard: no launcher of ours runs.
    Step("shrink-repeated-loads", needs=()),  # Changes shapes, which is easy only while there are no layouts.
    Step("f32-dot-tc", needs=()),  # The dots that it makes then get their layouts like any other.
    # From here on every tensor has a layout.
    Step("convert-to-ttgpuir", foundation=True, needs=PLAIN_POINTERS),
    Step("decompose-scaled-dots", required_for=SCALED_DOT + UPCASTS),  # Leaves plain dots for the passes below.
    Step("plan-cta"),  # Layouts are chosen for the part of a tensor that one CTA holds.
    Step("coalesce", foundation=True),  # Before the dots, whose operands start from the layouts of their loads.
    # Fixes the layouts of the dots, which others adapt to.
    Step("accelerate-amd-matmul", flush=enabled("accelerate-amd-matmul"), required_for=SCALED_DOT),
    Step("accelerate-matmul", required_for=SCALED_DOT),  # The dots that no matrix instruction took, for FMA.
    Step("optimize-dot-operands", needs=ON_TENSOR_CORES),  # Only now is there a buffer to transpose through.
    # Accesses and dots have said which layouts they want. Now all others are chosen, together.
    Step("remove-layout-conversions", staged=has_stages),
    # These two improve on that choice for reductions, so they have to see it.
    Step("defer-rescaled-sums", optional=True, needs=LAID_OUT),
    Step("optimize-thread-locality", staged=has_stages, needs=LAID_OUT),
    Step("cse"),  # Choosing layouts has copied values. Dots that read one tile should share one buffer.
    Step("reduce-data-duplication", needs=LAID_OUT),  # Makes the buffers that the operands pass through.
]

MAKE_TTGIR = [
    Step("assign-layouts", foundation=True),
    Step("licm"),  # Conversions and buffers of invariant tiles leave the loops before those are scheduled.
    Step("fuse-nested-loops"),  # Only innermost loops are pipelined.
    Step("combine-tensor-select-and-if", needs=("convert-to-ttgpuir",)),  # Flattening leaves such selects.
    Step("version-masks"),  # Before pipelining spreads an iteration over several.
    # Software pipelining, through registers: which loads run ahead, when each op runs, and then the rewrite.
    Step("assign-latencies"),
    Step("schedule-loops", needs=("assign-latencies",)),
    Step("pipeline", needs=("schedule-loops",)),
    # Tidying: prologues and epilogues are full of constant conditions, and new ops have brought new conversions.
    Step("canonicalize"),
    Step("remove-layout-conversions"),  # No longer `staged`: the loads that remain are free to change.
    Step("reduce-data-duplication"),
    Step("cse"),
    Step("reorder-instructions"),  # Once nothing more is added or merged.
    Step("order-global-accesses", when=is_for_triton),  # In place of --make-lowerable's barriers.
]

# This stage also runs on TTGIR from elsewhere, so it has all that correctness depends on.
MAKE_LOWERABLE = [
    Step("roll-dots", own=True),  # Only now, so that TTGIR keeps to Triton's ops.
    Step("expand-amd-ops"),  # Late, so that the choice of layouts saw one op and not its formula.
    Step("legalize-layouts"),  # The last to add conversions, which need scratch.
    Step("allocate-shared-memory", foundation=True),
    Step("insert-barriers", foundation=True),  # Once every access has its place and its bytes.
    Step("order-aliases"),  # Last, since any other barrier serves it too.
]

PIPELINE = {"assign-layouts": ASSIGN_LAYOUTS, "make-ttgir": MAKE_TTGIR, "make-lowerable": MAKE_LOWERABLE}
