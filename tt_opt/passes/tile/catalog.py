"""The passes for Tile IR."""

from tt_opt.passes.info import PassInfo, PassOption

PASSES = (
    PassInfo(
        "tile-to-ttir",
        "tile.lowering:run",
        "Turn NVIDIA's Tile IR into TTIR.",
        options=(
            PassOption("no-descriptors", bool, "turn every view into pointers and masks"),
            PassOption("no-folding", bool, "reshape and permute tiles after loading them, not in their addresses"),
        ),
    ),
    PassInfo(
        "apply-hints",
        "tile.hints:run",
        "Turn the hints on kernels, loads and stores into warps, stages, registers and cache policies.",
    ),
    PassInfo(
        "group-tiles",
        "tile.grouping:run",
        "Run a product's programs in blocks whose operands fit in the L2 cache.",
        options=(PassOption("from-views", bool, "only in kernels that came from Tile IR, as --make-ttir does"),),
    ),
)
