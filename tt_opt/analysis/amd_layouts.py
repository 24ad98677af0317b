"""Which lane and register hold each element of the matrices of AMD's MFMA and WMMA instructions."""

from tt_opt.dialects.encodings import AmdMfma, AmdWmma, DotOperand
from tt_opt.layout.tiling import Tiling

AmdMatrix = AmdMfma | AmdWmma


def is_known(encoding: AmdMatrix) -> bool:
    if isinstance(encoding, AmdWmma):
        return encoding.version == 1
    return encoding.instr_shape[:2] in ((16, 16), (32, 32))


def accumulator_fragment(encoding: AmdMatrix, rank: int = 2) -> Tiling:
    """One instruction's result. Neighbouring lanes hold neighbouring columns or, if it is transposed, rows."""
    size = encoding.instr_shape[0]
    across, down = (-2, -1) if encoding.is_transposed else (-1, -2)
    is_wmma = isinstance(encoding, AmdWmma)
    run = 1 if isinstance(encoding, AmdWmma) or encoding.element_bit_width == 64 else 4
    groups = (32 if is_wmma else 64) // size
    tile = Tiling(rank).grow("register", down, run).grow("lane", across, size).grow("lane", down, groups)
    return tile.grow("register", down, size // (run * groups))


def accumulator_tiling(encoding: AmdMatrix, rank: int) -> Tiling:
    tile = accumulator_fragment(encoding, rank)
    order = range(rank - 1, -1, -1)
    tile.grow_all("register", encoding.tiles_per_warp or (1,) * rank, order)
    return tile.grow_all("warp", encoding.warps_per_cta, order)


def operand_tiling(parent: AmdMatrix, operand: DotOperand, rank: int) -> Tiling:
    """A lane holds a run along K. MFMA gives the further lanes the next runs; WMMA wants copies in them."""
    k_dim, other, size = rank - 1 - operand.op_idx, rank - 2 + operand.op_idx, parent.instr_shape[0]
    tile = Tiling(rank).grow("register", k_dim, operand.k_width).grow("lane", other, size)
    if isinstance(parent, AmdWmma):
        tile.copy("lane", 2)
    else:
        tile.grow("lane", k_dim, 64 // size)
    tile.grow("register", other, parent.tiles_per_warp[other] if parent.tiles_per_warp else 1)
    return tile.grow_all("warp", parent.warps_per_cta, range(rank - 1, -1, -1), k_dim)
