"""Recognising by its content how far a module has been compiled, and for what."""

from enum import IntEnum

from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.traits import IMPORTED
from tt_opt.ir.vector_types import VectorType
from tt_opt.pipelines.ttir import IMPORT_TILE_IR, IMPORT_TRITON_CPU
from tt_opt.targets.gpu import arch_named


class Level(IntEnum):
    TRITON_CPU = 0
    TILE = 1
    TTIR = 2
    TTGIR = 3
    TTCIR = 4


# The IR of other compilers gets its meaning from one of these.
IMPORTS = {Level.TRITON_CPU: IMPORT_TRITON_CPU, Level.TILE: IMPORT_TILE_IR}


def level_of(module: Module) -> Level:
    if module.target or module.num_warps:
        return Level.TTGIR
    if any(name.startswith("ttc.") for name in module.attrs):
        return Level.TTCIR
    ops = module.walk()
    dialects = {name.partition(".")[0] for name in {op.name for op in ops}}
    if dialects & {"cuda_tile", "tile"}:
        return Level.TILE
    if any(map(_is_triton_cpus, ops)):
        return Level.TRITON_CPU
    if "ttc" in dialects:
        return Level.TTCIR
    has_layouts = any(result.type.is_tensor and result.type.encoding for op in ops for result in op.results)
    return Level.TTGIR if has_layouts or dialects & {"ttg", "ttng"} else Level.TTIR


def _is_triton_cpus(op: Op) -> bool:
    if op.traits & IMPORTED or "roundingmode" in op.attrs:
        return True
    return bool(op.results) and isinstance(op.result.type, VectorType)


def recorded_arch(module: Module) -> str | None:
    """The architecture that the module's own attributes name."""
    return arch_named(module.target) if module.target else module.attrs.get(markers.TARGET)


def serves(target: str, family: str) -> bool:
    """Whether a pass that declares `target` applies to this family."""
    return target in ("any", family) or (target == "gpu" and family != "cpu")
