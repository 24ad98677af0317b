"""The pipeline for NVIDIA's GPUs, after `ttir`. `steps` explains the keywords.

`tt-opt --make-lowerable --arch sm_90 --print-pipeline` shows what is left of it for one chip.
"""

from tt_opt.pipelines.steps import (
    EVERY_OP,
    GREEDY,
    MAJOR,
    ONLY_MEMORY,
    SLIGHT,
    Step,
    enabled,
    has_stages,
    is_for_triton,
)
from tt_opt.targets.options import Settings


def has_tma(settings: Settings) -> bool:
    return settings.gpu.has_tma


def lacks_tma(settings: Settings) -> bool:
    return not settings.gpu.has_tma


def has_wgmma(settings: Settings) -> bool:
    return settings.gpu.has_wgmma


def has_tcgen05(settings: Settings) -> bool:
    return settings.gpu.has_tcgen05


def has_packed_floats(settings: Settings) -> bool:
    return settings.gpu.has_packed_floats


def may_approximate(settings: Settings) -> bool:
    """Who turns off either option wants the very bits that libdevice gives."""
    return settings.enable_fp_fusion is not False and settings.enable_reflect_ftz is not False


def specializes(settings: Settings) -> bool:
    """The passes around the one that adds a producer warp pay only with that warp, which `--keep-config` rules out."""
    adds_producer = "warp-specialize" if has_tcgen05(settings) else "hopper-warpspec"
    is_barred = settings.keep_config or not settings.disable.isdisjoint(("plan-specialization", adds_producer))
    return has_tma(settings) and not is_barred


def specializes_wgmma(settings: Settings) -> bool:
    return specializes(settings) and has_wgmma(settings)


def promotes(settings: Settings) -> bool:
    """Only on Hopper is TMA known to gain without a producer."""
    return has_wgmma(settings) or specializes(settings)


def gathers(settings: Settings) -> bool:
    """Without promotion the boxes would be gathered too."""
    return specializes(settings) and settings.disable.isdisjoint(("promote-to-tma", "gather-tiles"))


def may_persist(settings: Settings) -> bool:
    """A persistent CTA runs its programs one after another, so one that waits for a later one would wait for ever."""
    return specializes(settings) and not settings.launch_cooperative_grid


def stores_in_pieces(settings: Settings) -> bool:
    return has_tma(settings) and "store-in-pieces" not in settings.disable


def alternates_tiles(settings: Settings) -> bool:
    return has_wgmma(settings) and "alternate-tiles" not in settings.disable


def multicasts(settings: Settings) -> bool:
    """Pairs of CTAs need an even number of programs. That takes a guard, and so a plain kernel to fall back on."""
    return has_wgmma(settings) and "multicast-loads" in settings.enable


def pairs_programs(settings: Settings) -> bool:
    """Multicast shares the same tiles in another way."""
    return specializes_wgmma(settings) and not multicasts(settings)


def skips_padding(settings: Settings) -> bool:
    return pairs_programs(settings) and "skip-padded-rows" not in settings.disable


def chooses_bands(settings: Settings) -> bool:
    """Not if `--group-tiles` has grouped the tiles already, or if they must not be."""
    return "group-tiles" not in settings.enable | settings.disable


def may_overlap_launches(settings: Settings) -> bool:
    """With `launch_pdl` the kernel says itself where it waits. A cooperative grid needs the whole GPU at once."""
    return not (settings.launch_pdl or settings.launch_cooperative_grid)


PLAIN_POINTERS = ("rewrite-tensor-pointer",)
ON_TENSOR_CORES = ("accelerate-matmul",)
LAID_OUT = ("accelerate-matmul", "remove-layout-conversions")
PROMOTED = ("promote-to-tma", "gather-tiles", "host-descriptors")
PLANNED = ("plan-specialization",)
SPECIALIZED = ("make-persistent", "overlap-dots", "hopper-warpspec")
ENCODINGS = ("optimize-descriptor-encoding",)
PIPELINED = ("pipeline",)

SCALED_DOT = ("tt.dot_scaled",)  # It becomes a dot that has yet to get its instruction.
DESCRIPTOR_OPS = ("tt.descriptor_", "tt.make_tensor_descriptor")
ASYNC_PROXY_OPS = ("ttng.warp_group_dot", "ttng.tc_gen5_mma", "ttng.tmem_copy", "ttng.async_tma_", *DESCRIPTOR_OPS)
UPCASTS = ("ttg.upcast_mxfp", "amdg.upcast_mxfp", "amdg.scaled_upcast_")

PLAN = Step(
    "plan-specialization",
    when=specializes,
    teams=alternates_tiles,
    pieces=stores_in_pieces,
    needs=PROMOTED,
    always_needs=ENCODINGS,
)

ASSIGN_LAYOUTS = [
    # Arithmetic comes before any pass copies the kernel or a loop, so that all copies give the same bits.
    Step("merge-comparisons", needs=()),  # The next two know a maximum only as one op.
    Step("shorten-online-softmax", when=may_approximate, needs=("merge-comparisons",)),  # While its exps are whole.
    Step("simplify-scores", when=may_approximate, needs=("merge-comparisons",)),
    Step("approximate-math", when=may_approximate, needs=("merge-comparisons",)),
    Step("straighten-sines", when=may_approximate, needs=()),
    # Still on TTIR. First the accesses that cannot use TMA become pointers, for the passes on pointers to see.
    Step("rewrite-unsupported-descriptors", when=has_tma, needs=()),
    Step("rewrite-tensor-descriptor", when=lacks_tma),
    Step("count-while-loops", needs=()),  # The passes on loops know only `for`.
    Step("carry-offsets", irregular=True, when=promotes),  # Promotion to TMA can follow a scalar offset.
    # The map from programs to hardware. Before the guards, so that all versions of the kernel have the same one.
    Step("share-columns", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Packs programs too, for another reason.
    Step("pack-programs", remaps=True, bet=True, needs=PLAIN_POINTERS),
    Step("use-fewer-warps", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Goes by the size of the packed block.
    Step("choose-row-warps", remaps=True, bet=True, needs=PLAIN_POINTERS),
    Step("spread-rows", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Chooses its own warps, so it comes last.
    Step("add-warp-group", when=has_wgmma, remaps=True, needs=PLAIN_POINTERS),
    Step("fill-warp-group", when=has_wgmma, remaps=True, needs=PLAIN_POINTERS),
    Step("add-warps", remaps=True, bet=ONLY_MEMORY, needs=PLAIN_POINTERS),
    Step("align-rows", bet=True, needs=PLAIN_POINTERS),  # Vectors shape the layouts, and so the order of sums.
    # Index arithmetic. The first two give indices the ranges that the third goes by.
    Step("bound-programs", needs=PLAIN_POINTERS),
    Step("clamp-asserted-indices", needs=()),
    Step("narrow-indices", needs=()),
    Step("share-masked-loads", needs=()),  # Once the masks that are always true are gone.
    Step("recover-dimensions", needs=()),  # Once equal loads are one, and their masks are out of the way.
    Step("merge-neighbouring-loads", needs=()),  # Last, since no other of these sees through its splits.
    Step("narrow-floats", when=has_packed_floats, own=True, needs=()),  # Before layouts, so that less is converted.
    # Before anything relies on a sign: the fallback is a copy of the kernel as it is here.
    Step("guard-signs", needs=PLAIN_POINTERS, required_for=EVERY_OP),
    Step("normalize-steps", required_for=EVERY_OP),  # Takes the loops whose step no guard has made positive.
    Step("steady-remainders", needs=()),  # Relies on the signs.
    Step("pipeline-small-grids", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Before the guards that its loops need.
    Step("pipeline-recurrences", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Likewise.
    Step("guard-aliases", needs=PLAIN_POINTERS),  # Before any pass lets a load overtake a store.
    Step("reuse-loads", needs=()),  # Before layouts, in which the two loads might differ.
    Step("shrink-repeated-loads", needs=()),  # Changes shapes, which is easy only while there are no layouts.
    Step("broadcast-joins", needs=()),  # Likewise.
    Step("deepen-dots", bet=True, needs=PLAIN_POINTERS),  # Once packed weights are loaded in their true rows.
    Step("fit-narrow-loops", remaps=True, bet=True, needs=PLAIN_POINTERS),  # Goes by the bytes that are really loaded.
    Step("f32-dot-tc", needs=()),  # The dots that it makes then get their layouts like any other.
    # From here on every tensor has a layout.
    Step("convert-to-ttgpuir", foundation=True, needs=PLAIN_POINTERS),
    Step("decompose-scaled-dots", required_for=SCALED_DOT + UPCASTS),  # Leaves plain dots for the passes below.
    Step("plan-cta"),  # Layouts are chosen for the part of a tensor that one CTA holds.
    Step("coalesce", foundation=True),  # Before the dots, whose operands start from the layouts of their loads.
    Step("transpose-dots", when=has_wgmma),  # Asks how B lies in memory, and decides which operand it will be.
    Step("accelerate-matmul", required_for=SCALED_DOT),  # Fixes the layouts of the dots, which the others adapt to.
    Step("optimize-dot-operands", needs=ON_TENSOR_CORES),  # Only now is there a buffer to transpose through.
    Step("promote-lhs-to-tmem", when=has_tcgen05, needs=ON_TENSOR_CORES),  # Changes which layout A is wanted in.
    # The passes below go by the order of ops, and would have to keep the tokens right.
    Step("remove-tmem-tokens", when=has_tcgen05, needs=ON_TENSOR_CORES, required_for=("ttng.tmem_", *SCALED_DOT)),
    # Accesses and dots have said which layouts they want. Now all others are chosen, together.
    Step("remove-layout-conversions", staged=has_stages),
    # These three improve on that choice for reductions, so they have to see it.
    Step("optimize-tmem-layouts", staged=has_stages, when=has_tcgen05, needs=("remove-tmem-tokens", *LAID_OUT)),
    Step("defer-rescaled-sums", optional=True, needs=LAID_OUT),
    Step("optimize-thread-locality", staged=has_stages, needs=LAID_OUT),
    Step("cse"),  # Choosing layouts has copied values. Dots that read one tile should share one buffer.
    Step("reduce-data-duplication", needs=LAID_OUT),  # Makes the buffers that the pipeliner will fill directly.
]

MAKE_TTGIR = [
    Step("assign-layouts", foundation=True),
    Step("licm"),  # Conversions and buffers of invariant tiles leave the loops before those are scheduled.
    # Descriptors.
    Step("structure-returns", when=promotes),  # The passes below handle only kernels of one block.
    Step(
        "promote-to-tma",
        when=promotes,
        own=True,
        bet=MAJOR,
        needs=("structure-returns",),
        gathers=gathers,
        short=enabled("gather-tiles"),
    ),
    Step("gather-tiles", when=gathers, needs=("promote-to-tma",), short=enabled("gather-tiles")),  # Takes the rest.
    Step("host-descriptors", when=has_tma, own=True),  # Once all exist. Persistence takes only those.
    # Once the buffers of the dots exist, since TMA should write the layout that they read.
    Step("optimize-descriptor-encoding", when=has_tma, required_for=DESCRIPTOR_OPS),
    Step("group-dots", when=specializes_wgmma, bet=True, needs=PROMOTED),  # Decides which tiles arrive together.
    Step("store-by-warps", when=specializes_wgmma, needs=PROMOTED),  # The stores that TMA has left. Frees memory.
    # Warp specialisation. The plan comes first, because the next two passes pay only with a producer warp.
    PLAN,
    # These two reshape the loops while there is still one copy of them.
    Step(
        "make-persistent",
        when=may_persist,
        needs=PROMOTED,
        always_needs=PLANNED,
        bands=chooses_bands,
        keep_plain=multicasts,
    ),
    Step(
        "pair-programs",
        when=pairs_programs,
        bet=True,
        needs=("make-persistent",),
        always_needs=PLANNED,
        boxes=enabled("pair-programs"),
    ),
    Step("draw-padded-programs", when=skips_padding, needs=("make-persistent",), always_needs=PLANNED),
    Step("overlap-dots", when=specializes_wgmma, bet=True, needs=PROMOTED, always_needs=PLANNED),
    PLAN,  # Revised for what they have made.
    Step("hopper-warpspec", when=specializes, bet=MAJOR, needs=PROMOTED, always_needs=PLANNED),
    Step("merge-dots", when=specializes_wgmma, bet=True, needs=SPECIALIZED),  # Has to see the slots.
    Step("keep-operands", when=specializes_wgmma, bet=True, needs=SPECIALIZED),
    Step("alternate-consumers", when=specializes, needs=SPECIALIZED),  # Has to see the consumers' waits.
    # Uses the shared memory that the slots have left.
    Step("store-in-pieces", when=stores_in_pieces, needs=SPECIALIZED),
    # Copies the consumers, whole.
    Step("alternate-tiles", when=specializes_wgmma, bet=True, needs=(*SPECIALIZED, "store-in-pieces")),
    Step("multicast-loads", when=specializes_wgmma, optional=True, needs=SPECIALIZED),  # On the finished mbarriers.
    # The loops that no producer serves are put into the shape that the pipeliner wants.
    Step("fuse-nested-loops"),  # It pipelines only innermost loops.
    # Flattening leaves selects, and a select must not read a dot that is in flight.
    Step("combine-tensor-select-and-if", needs=("convert-to-ttgpuir",), required_for=("ttng.warp_group_dot_wait",)),
    Step("version-masks", bet=True),  # Before pipelining spreads an iteration over several.
    Step("hoist-branched-loads", bet=True),  # Before the waits for dots, which look like writes.
    # Tensor memory on sm_100.
    Step("optimize-accumulator-init", when=has_tcgen05),  # While the zeros are still a value that the loop carries.
    Step("hoist-tmem-alloc", when=has_tcgen05, needs=("optimize-accumulator-init",)),  # Now it is a buffer instead.
    Step("optimize-tmem-layouts", staged=True, when=has_tcgen05),  # Again, for the loads that hoisting has made.
    Step("interleave-tmem", when=has_tcgen05, needs=("hoist-tmem-alloc",)),  # Before mbarriers pin the accesses.
    # Before the pipeliner, which then takes only the loads that are left.
    Step("warp-specialize", when=has_tcgen05, needs=("host-descriptors", "interleave-tmem"), always_needs=ENCODINGS),
    Step("store-in-pieces", when=has_tcgen05, needs=("warp-specialize",)),  # As above, for that producer.
    Step("optimize-partition-warps", when=has_tcgen05, needs=("warp-specialize",)),  # Sizes the partitions just made.
    # Software pipelining: which loads run ahead, when each op runs, and then the rewrite.
    Step("assign-latencies", needs=ENCODINGS),
    Step("schedule-loops", needs=("assign-latencies",)),
    Step("pipeline", needs=("schedule-loops",)),
    Step("prefetch", bet=True, needs=PIPELINED),  # These three work on the buffers and copies that pipelining has made.
    Step("wgmma-prefetch", bet=True, needs=PIPELINED),
    Step("coalesce-async-copy", needs=PIPELINED),
    # The descriptor accesses that are left become copies which are waited for at once.
    Step(
        "tma-lowering",
        when=has_tma,
        always_needs=(*ENCODINGS, "store-in-pieces"),  # A specialised kernel has left no room for whole tiles.
        required_for=(*DESCRIPTOR_OPS, "ttng.tensormap_create"),
    ),
    # Tidying: prologues and epilogues are full of constant conditions, and new ops have brought new conversions.
    Step("canonicalize"),
    Step("remove-layout-conversions"),  # No longer `staged`: the loads that remain are free to change.
    Step("reduce-data-duplication"),
    Step("cse"),
    Step("keep-rows", bet=True),  # On final layouts, and before its loops are grouped.
    Step("group-iterations", bet=True),  # Once the layouts are final, so that both copies of a loop add in one order.
    Step("reorder-instructions"),  # Once nothing more is added or merged.
    Step("park-rows", bet=True),  # After the last pass that would merge its copies again.
    Step("delay-stores", when=has_wgmma, needs=PIPELINED),  # Has to see which dots are asynchronous.
    Step("copy-ahead", bet=SLIGHT),  # Goes by the final order, and by the buffers that are in use in it.
    Step("order-global-accesses", when=is_for_triton),  # In place of --make-lowerable's barriers.
    # After the last pass that moves an access to shared memory.
    Step("fence-insertion", when=has_tma, required_for=ASYNC_PROXY_OPS + SCALED_DOT),
    Step("lower-mma", required_for=("ttng.tc_gen5_mma", *SCALED_DOT)),  # Last: nothing may move between dot and wait.
]

# This stage also runs on TTGIR from elsewhere, so it has all that correctness depends on.
MAKE_LOWERABLE = [
    Step("prefetch-rows", own=True, bet=True),  # Only now, so that TTGIR keeps to Triton's ops.
    Step("prefetch-programs", own=True, bet=True),  # Likewise.
    Step("prefetch-tiles", own=True),  # Likewise.
    Step("fetch-whole-lines", own=True, needs=()),  # Likewise.
    Step("roll-dots", own=True),  # Likewise.
    Step("avoid-empty-maps", own=True),  # These two make TMA keep to a tensor's bounds, once all copies exist.
    Step("bound-tma-stores", own=True),
    Step("complete-tma-stores"),  # Once the stores are final.
    Step("allocate-tensor-memory"),  # May add conversions.
    Step("expand-unsupported-ops"),  # Late, so that the choice of layouts saw one op and not its formula.
    Step("legalize-layouts"),  # The last to add conversions, which need scratch.
    Step("allocate-shared-memory", foundation=True),
    Step("fence-insertion"),  # Again: only now is it known which buffers share bytes.
    # How many CTAs fit beside the kernel before depends on the shared memory.
    Step("overlap-launches", own=True, release=enabled("overlap-launches"), when=may_overlap_launches),
    Step("insert-barriers", foundation=True),  # Once every access and fence has its place and its bytes.
    Step("order-aliases"),  # The last to add barriers, since any other serves it too.
    Step("skip-padded-rows", when=has_wgmma, own=True, bet=True),  # Warp groups part, so it must see all barriers.
    Step("defer-stores", when=has_wgmma, own=True, bet=GREEDY),  # That pass looks for the stores of a program's rows.
]

PIPELINE = {"assign-layouts": ASSIGN_LAYOUTS, "make-ttgir": MAKE_TTGIR, "make-lowerable": MAKE_LOWERABLE}
