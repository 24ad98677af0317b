"""The AMX ops of `x86`, by the names that they had before LLVM 23."""

from tt_opt.dialects import x86


class TileZero(x86.TileZero):
    name = "amx.tile_zero"


class TileLoad(x86.TileLoad):
    name = "amx.tile_load"


class TileStore(x86.TileStore):
    name = "amx.tile_store"


class TileMulF(x86.TileMulF):
    name = "amx.tile_mulf"


class TileMulI(x86.TileMulI):
    name = "amx.tile_muli"
