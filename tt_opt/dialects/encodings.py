"""The named encodings. They exist for printing and for choosing instructions; `analysis.layouts` gives their meaning.

`cga` spreads a tensor over the CTAs of a cluster: for each bit of the CTA's rank, how many tiles it moves along each
dimension. It is empty for one CTA.
"""

from tt_opt.ir.types import Encoding

Ints = tuple[int, ...]
Bases = tuple[Ints, ...]


class Distributed(Encoding):
    """Spreads a tensor over registers, lanes, warps and CTAs."""


class Shared(Encoding):
    """Lays a tensor out in shared memory."""


class Open(Distributed):
    """A Gluon kernel leaves the layout to `--resolve-auto-layouts`."""


class Auto(Open):
    """That of the values which this one is computed with."""

    name = "gluon.auto_encoding"


class Coalesced(Open):
    """That which suits the load or the store that this value takes part in."""

    name = "gluon.coalesced_encoding"


class Blocked(Distributed):
    name = "ttg.blocked"
    size_per_thread: Ints
    threads_per_warp: Ints
    warps_per_cta: Ints
    order: Ints
    cga: Bases = ()


class Slice(Distributed):
    """`parent` with dimension `dim` squeezed out."""

    name = "ttg.slice"
    dim: int
    parent: Encoding


class Linear(Distributed):
    name = "ttg.linear"
    register: Bases
    lane: Bases
    warp: Bases
    block: Bases = ()


class GenericLinear(Linear):
    """A linear layout whose bases may mix dimensions."""

    name = "ttg.generic_linear"


class NvidiaMma(Distributed):
    """The accumulator of `mma.sync` (version 2) or `wgmma` (version 3)."""

    name = "ttg.nvidia_mma"
    version_major: int
    version_minor: int
    warps_per_cta: Ints
    instr_shape: Ints
    cga: Bases = ()


class AmdMfma(Distributed):
    name = "ttg.amd_mfma"
    version: int
    warps_per_cta: Ints
    instr_shape: Ints
    is_transposed: bool
    cga: Bases = ()
    tiles_per_warp: Ints = ()
    element_bit_width: int = 32


class AmdWmma(Distributed):
    name = "ttg.amd_wmma"
    version: int
    warps_per_cta: Ints
    is_transposed: bool = False
    instr_shape: Ints = (16, 16, 16)
    cga: Bases = ()
    tiles_per_warp: Ints = ()
    warp_bases: Bases = ()  # Only where the warps are not in the usual order, which Triton 3.7 and later allow.


class DotOperand(Distributed):
    """Operand A (0) or B (1) of a dot whose result has the encoding `parent`; a thread holds runs of `k_width`."""

    name = "ttg.dot_op"
    op_idx: int
    parent: Encoding
    k_width: int = 0


class SwizzledShared(Shared):
    name = "ttg.swizzled_shared"
    vec: int
    per_phase: int
    max_phase: int
    order: Ints
    cga: Bases = ()


class NvmmaShared(Shared):
    """What TMA writes and `wgmma` and `tcgen05.mma` read."""

    name = "ttg.nvmma_shared"
    swizzling_byte_width: int
    transposed: bool
    element_bit_width: int
    fp4_padded: bool = False
    cga: Bases = ()
    rank: int = 2


class SharedLinear(Shared):
    name = "ttg.shared_linear"
    offset: Bases
    block: Bases = ()
    alignment: int = 16


class AmdRotatingShared(Shared):
    """Like `SwizzledShared`, but the pattern also changes from one block of rows to the next."""

    name = "ttg.amd_rotating_shared"
    vec: int
    per_phase: int
    max_phase: int
    order: Ints
    cga: Bases = ()


class PaddedShared(Shared):
    """After every `intervals[i]` elements come `paddings[i]` unused ones. Either `order` or `offset` is given."""

    name = "ttg.padded_shared"
    intervals: Ints
    paddings: Ints
    order: Ints = ()
    shape: Ints = ()
    offset: Bases = ()
    block: Bases = ()
    cga: Bases = ()


class PartitionedShared(Shared):
    name = "ttg.partitioned_shared"
    num_partitions: int
    num_groups: int
    partition_dim: int
    partition_layout: Encoding


class TensorMemory(Encoding):
    name = "ttng.tensor_memory_encoding"
    block_m: int
    block_n: int
    col_stride: int = 1
    cta_split_m: int = 1
    cta_split_n: int = 1
    two_ctas: bool = False
    fp4_padded: bool = False
    cga: Bases = ()  # Only where the two splits do not say it all.


class TensorMemoryScales(Encoding):
    name = "ttng.tensor_memory_scales_encoding"
    cta_split_m: int = 1
    cta_split_n: int = 1
    block_rep_order: str = "mnThenK"
    cga: Bases = ()
