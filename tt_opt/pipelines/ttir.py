"""From what a front end makes to simplified TTIR. Every target starts with this."""

from tt_opt.pipelines.nvidia import has_wgmma, lacks_tma
from tt_opt.pipelines.steps import Step, disabled
from tt_opt.targets.options import Settings


def needs_pointers(settings: Settings) -> bool:
    return settings.family != "nvidia" or lacks_tma(settings)


def groups_tiles(settings: Settings) -> bool:
    """Where kernels become persistent, that pass chooses the order of the tiles instead."""
    may_persist = "make-persistent" not in settings.disable and not settings.launch_cooperative_grid
    return "group-tiles" in settings.enable or not (settings.family == "nvidia" and has_wgmma(settings) and may_persist)


def only_tile_ir(settings: Settings) -> bool:
    """The author of a Triton kernel has chosen an order. Tile IR leaves that to the compiler."""
    return "group-tiles" not in settings.enable


# Before anything else, if the input is Tile IR or triton-cpu's.
IMPORT_TILE_IR = Step("tile-to-ttir", no_hints=disabled("apply-hints"))
IMPORT_TRITON_CPU = Step("import-triton-cpu")

MAKE_TTIR = [
    Step("inline"),  # First, so that the others see whole kernels.
    Step("rewrite-tensor-pointer"),  # No later pass knows block pointers.
    Step("canonicalize"),  # The patterns below expect constants to be folded.
    Step("apply-hints"),  # Before anything asks how many warps or stages there are.
    Step("group-tiles", when=groups_tiles, from_views=only_tile_ir),  # Once constants show the trip count.
    Step("combine"),  # Its patterns match the ops as the front end wrote them, before broadcasts move.
    Step("rewrite-tensor-descriptor", when=needs_pointers),  # Early, so that the rest tidies its addresses.
    Step("reorder-broadcast"),  # Turns arithmetic on tensors into arithmetic on scalars, which can then be hoisted.
    Step("loop-unroll"),  # Copies the body once it is small, and before the copies' common parts are merged.
    Step("licm"),  # Before CSE, which finds equal values only once they have left their loops.
    Step("cse"),
    Step("canonicalize"),  # Values that have become one allow further identities, such as x - x.
    Step("round-before-maxima"),  # Before any pass or back end fuses a product with a sum.
    Step("symbol-dce"),  # Last, when no more calls can disappear.
]

PIPELINE = {"make-ttir": MAKE_TTIR}
