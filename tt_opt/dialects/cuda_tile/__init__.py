"""NVIDIA's Tile IR. It is read, checked and printed, and then --tile-to-ttir turns it into TTIR."""

from tt_opt.dialects.cuda_tile.ops import BY_NAME, BY_OPCODE, Entry, TileModule, TileOp

__all__ = ["BY_NAME", "BY_OPCODE", "Entry", "TileModule", "TileOp"]
