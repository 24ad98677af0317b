"""The ops of MLIR's `gpu` dialect that Triton writes."""

from tt_opt.ir.core import Op


class Barrier(Op):
    """All threads of the program meet, and see each other's earlier memory accesses."""

    name = "gpu.barrier"
    syntax = "{attrs}"
