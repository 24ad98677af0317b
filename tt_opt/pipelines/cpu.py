"""The pipeline for CPUs, after `ttir`. `steps` explains the keywords."""

from tt_opt.pipelines.steps import Step
from tt_opt.targets.options import Settings


def uses_amx(settings: Settings) -> bool:
    return "dot-to-amx" in settings.enable or (settings.cpu is not None and settings.cpu.has("amx-bf16", "amx-int8"))


# Each `convert` pass rewrites one kind of op on tiles as a function of the index, or as loops over buffers.
CONVERSIONS = [
    Step("normalize-steps"),  # All later passes, and the back end, take steps to be positive.
    # While addresses can still be analysed. It must see all of a kernel's atomics, those of descriptors too.
    Step("batch-atomics", always_needs=("rewrite-tensor-pointer", "rewrite-tensor-descriptor")),
    # Before control flow, or a tensor of pointers that a loop carries gets a buffer.
    Step("convert-pointer-ops", always_needs=("rewrite-tensor-pointer", "rewrite-tensor-descriptor")),
    Step("convert-dot-op"),  # Gives each dot the buffer that it adds to.
    Step("convert-reduction-op"),  # Before control flow too: a loop may carry a partial sum in place of a tile.
    Step("convert-control-flow-ops"),  # The tensors that are still carried now travel in buffers.
    Step("convert-atomic-ops"),  # These two leave every access to memory where it stood; only `scalarize` moves any.
    Step("convert-memory-ops"),
    Step("convert-elementwise-ops"),  # Last, since the others make elementwise ops of their own.
]

# For the device `check`. Each puts its test right next to an op, so at an access the earlier pass reports first.
CHECKS = [
    Step("check-finite", optional=True),
    Step("check-promises", optional=True),
    Step("check-undefined", optional=True),  # An undefined address is the cause of the stray access that follows.
    Step("check-accesses", optional=True),  # Last, since it alone adds accesses to memory.
]

MAKE_TTCIR = [
    *CHECKS,  # While each access is still one op on a whole tile.
    *CONVERSIONS,
    # Every tile is now a formula, which can move into the loops that use it.
    Step("scalarize", needs=("make-ttir", *(step.flag for step in CONVERSIONS))),
]

MAKE_TARGET_TTCIR = [
    Step("cpu-canonicalize", foundation=True),  # Moves a K loop inside its dot, so that the dot sees all of K.
    # From the most special way to multiply to the most general. Each takes the dots that it can.
    Step("dot-to-ukernel", optional=True),
    Step("thin-dots"),  # Takes only the case of few rows, and leaves each dot for the others.
    Step("dot-to-amx", when=uses_amx),
    Step("dot-to-fma"),
    Step("dot-to-generic"),
    Step("merge-atomics"),  # Makes nests of its own, so it comes before the passes on those.
    # Nests, those that pack the operands of dots among them.
    Step("arrange-loops", foundation=True),  # Chooses the dimension of the lanes. The rest work on rows along it.
    Step("share-pairs"),  # Once it is known which lanes are neighbours.
    Step("defer-updates"),  # After the last pass that moves a load, and while addresses are plain formulas.
    Step("guard-overlaps", foundation=True),  # Makes iterations independent, so that the rest may split and reorder.
    Step("stream-vector-products"),  # Cuts nests in pieces, which is legal now that they are independent.
    Step("stream-memory"),  # While each access is still in one piece.
    Step("cut-at-wraps"),  # Makes addresses linear, and adds masks.
    Step("optimize-masks", foundation=True),  # After the last pass that adds masks.
    Step("guard-overlaps"),  # Again, for the nests that those three have made.
    Step("lower-vectors", foundation=True, always_needs=("guard-overlaps",)),  # No nest is left.
    Step("group-programs"),  # Late, since it hides which buffer a pointer is in.
    # Instructions that the CPU lacks. Late, so that the passes above saw one op and not its formula.
    Step("convert-unsupported-ops", needs=("make-ttcir",)),
    Step("decompose-fp-conversions"),  # After the pass that adds conversions.
    Step("ukernels-to-calls", needs=("dot-to-ukernel",)),  # Last, since a call hides which memory it touches.
    Step("math-to-veclib", optional=True, needs=("lower-vectors", "convert-unsupported-ops")),  # Needs f32 vectors.
]

# Part of no stage, so that stored TTCIR keeps its math functions and a library can still be chosen for them.
BEFORE_EMITTING = [
    Step("inline-math"),
    Step("decompose-fp-conversions"),  # The formulas have conversions of their own.
]

PIPELINE = {"make-ttcir": MAKE_TTCIR, "make-target-ttcir": MAKE_TARGET_TTCIR}
