"""Importing this module registers every rule that all GPUs share."""

from tt_opt.codegen.gpu import (
    control,
    conversion,
    debugging,
    dot,
    elementwise,
    indexed,
    lookup,
    memory,
    ordering,
    reduce,
    scan,
    shapes,
    shared,
)

__all__ = [
    "control",
    "conversion",
    "debugging",
    "dot",
    "elementwise",
    "indexed",
    "lookup",
    "memory",
    "ordering",
    "reduce",
    "scan",
    "shapes",
    "shared",
]
