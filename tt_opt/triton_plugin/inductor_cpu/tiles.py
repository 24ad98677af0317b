"""The tiles of Inductor's kernels.

A core wants long contiguous rows, and its cache holds a whole row of a norm or a softmax. So an elementwise kernel gets
rows along its innermost loop, in which no index is divided. A reduction along memory takes its row in one tile, and one
across memory takes wide strips. Nothing is timed.
"""

from collections.abc import Callable
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from tt_opt.triton_plugin.inductor_cpu import is_ours
from tt_opt.triton_plugin.inductor_cpu.accesses import (
    SHORTEST_ROW,
    addresses,
    covering,
    crossing_loops,
    innermost_row,
    inside,
    stride,
    usual,
)

if TYPE_CHECKING:
    import torch
    from sympy import Expr
    from torch._inductor.codegen.simd_kernel_features import SIMDKernelFeatures
    from torch._inductor.codegen.triton import TritonKernel
    from torch._inductor.loop_body import LoopBody

Tiling = dict[str, "Expr"]  # The size of each dimension, by its prefix: "z", "y", "x", and "r0_" for the reduced one.
Keywords = dict[str, object]  # Of Inductor's `TritonKernel`.

_TILE = 4096  # Elements. A few such tiles fit the first-level cache.
_NARROW = 64  # The width of a tile that is transposed, and the least of a strip.
_LONGEST_WHOLE_ROW = 1 << 16
_TILE_OF_REDUCED_ROWS = 1024
_STRIP, _STRIP_WIDTH = 2048, 256
_ENOUGH_PROGRAMS = 16
_AMORTISING_ROWS = 32
_MANY_LOOPS, _FEW_ROWS = 4, 4
_PART = 1 << 14  # The least work of a program, in a reduction that is split to make more of them.


class Tile(NamedTuple):
    sizes: Tiling
    blocks: dict[str, int]
    has_whole_rows: bool = False


def adapt(module: ModuleType) -> None:
    choices = module.InductorChoices
    usual_split: Callable[..., int] = choices.reduction_split_factor

    def reduction_split_factor(device: "torch.device", length: int, results: int, inner_reduction: bool) -> int:
        if not is_ours(device):
            return usual_split(device, length, results, inner_reduction)
        return _parts(length, results, inner_reduction)

    def triton_kernel_kwargs(
        _: object, kernel: type, features: "SIMDKernelFeatures", arguments: list[Tiling], keywords: Keywords
    ) -> Keywords:
        """The kernel is made of `arguments` afterwards. Fusion has gone by Inductor's own tiling."""
        if keywords.get("override_persistent_reduction") or not _is_free(kernel, features):
            return keywords
        tile = _for_reduction(features) if features.is_reduction() else _for_elementwise(features)
        arguments[0] = tile.sizes
        return keywords | _fixed(tile)

    choices.reduction_split_factor = staticmethod(reduction_split_factor)
    choices.triton_kernel_kwargs = triton_kernel_kwargs


def adapt_grids(codegen: ModuleType) -> None:
    """A CPU's grid may have any height. Inductor would fold one that is too high for a GPU into more programs than it
    needs, and with tiles of one row it leaves out the mask that stops those."""
    usual_test = codegen.TritonKernel.needs_yz_grid_overflow

    def needs_yz_grid_overflow(kernel: "TritonKernel", dimension: object) -> bool:
        has_our_tiles = kernel.fixed_config and is_ours(kernel.features.scheduler_nodes()[0].get_device())
        return not has_our_tiles and usual_test(kernel, dimension)

    codegen.TritonKernel.needs_yz_grid_overflow = needs_yz_grid_overflow


def _is_free(kernel: type, features: "SIMDKernelFeatures") -> bool:
    """Not if the user has asked for a search, or for a kind of kernel that needs certain tiles."""
    from torch._inductor import config
    from torch._inductor.codegen.triton import TritonKernel

    triton = config.triton
    is_searched = config.max_autotune_pointwise or config.coordinate_descent_tuning or triton.multi_kernel
    is_special = triton.native_matmul or triton.use_block_ptr or triton.use_tensor_descriptor or triton.tile_reductions
    is_plain = kernel is TritonKernel and not features.contains_op("scan")
    return is_plain and not (is_searched or is_special) and is_ours(features.scheduler_nodes()[0].get_device())


def _fixed(tile: Tile) -> Keywords:
    from torch._inductor.codegen.triton import FixedTritonConfig

    return {
        "fixed_config": FixedTritonConfig({f"{prefix.upper()}BLOCK": size for prefix, size in tile.blocks.items()}),
        "override_persistent_reduction": tile.has_whole_rows,
        "override_cooperative_reduction": False,
        "tiling_scores": None,
    }


def _flat(features: "SIMDKernelFeatures") -> Tiling:
    return {"x": features.numel, "r0_": features.reduction_numel}


def _in_rows(features: "SIMDKernelFeatures", row: "Expr") -> Tiling | None:
    """If every operation of the kernel can be cut into rows of this length."""
    from torch._inductor.codegen.triton import TritonScheduling
    from torch.utils._sympy.functions import FloorDiv

    results, length = features.numel, features.reduction_numel
    if not 0 < usual(row) < usual(results):
        return None
    sizes = {"y": FloorDiv(results, row), "x": row, "r0_": length}
    return sizes if TritonScheduling.tiling_is_compatible(features.node_schedule, results, length, sizes) else None


def _for_elementwise(features: "SIMDKernelFeatures") -> Tile:
    bodies = [node._body for node in features.scheduler_nodes() if len(node._body.iter_vars) > 1]
    crossing = [inside(body, index) for body in bodies for index in crossing_loops(body, body.iter_vars[-1])]
    innermost = sorted(map(innermost_row, bodies), key=usual)
    for rows, widest in ((crossing, _NARROW), (innermost, _TILE)):
        for row in rows:
            if usual(row) >= SHORTEST_ROW and (sizes := _in_rows(features, row)):
                width = min(covering(row), widest)
                height = _TILE // width
                if any(map(_prepares_a_row, bodies)):
                    height = max(height, min(_AMORTISING_ROWS, covering(sizes["y"]) // (4 * _ENOUGH_PROGRAMS)))
                tile = Tile(sizes, {"y": min(covering(sizes["y"]), height), "x": width})
                return tile if rows is crossing else _in_planes(features, bodies, tile)
    return Tile(_flat(features), {"x": min(covering(features.numel), _TILE)})


def _in_planes(features: "SIMDKernelFeatures", bodies: list["LoopBody"], tile: Tile) -> Tile:
    """With many loops, finding a short row takes longer than copying it. So the next loop gets a dimension too."""
    from torch._inductor.codegen.triton import TritonScheduling
    from torch.utils._sympy.functions import FloorDiv

    loops = max((list(body.var_ranges.values()) for body in bodies), key=len)
    if len(loops) < _MANY_LOOPS or loops[-1] != tile.sizes["x"] or usual(loops[-2]) < _FEW_ROWS:
        return tile
    sizes = {"z": FloorDiv(tile.sizes["y"], loops[-2]), **tile.sizes, "y": loops[-2]}
    if not TritonScheduling.tiling_is_compatible(features.node_schedule, features.numel, tile.sizes["r0_"], sizes):
        return tile
    height = min(covering(sizes["y"]), tile.blocks["y"])
    return Tile(sizes, {"z": tile.blocks["y"] // height, **tile.blocks, "y": height})


def _prepares_a_row(body: "LoopBody") -> bool:
    """Whether it probably takes roots of a vector that serves all rows, as a batch norm does with its variances."""
    has_vector = any(address == body.iter_vars[-1] for address in body.get_read_exprs())
    return has_vector and (body.has_op("sqrt") or body.has_op("rsqrt"))


def _for_reduction(features: "SIMDKernelFeatures") -> Tile:
    length = covering(features.reduction_numel)
    bodies = [node._body for node in features.reduction_nodes() if node._body.reduce_vars]
    for body in bodies:
        for index in crossing_loops(body, body.reduce_vars[-1]):
            if strip := _strip(features, body, index):
                return strip
    rows = {"x": min(covering(features.numel), max(_TILE_OF_REDUCED_ROWS // length, 1))}
    if features.reduction_numel.is_Integer and length <= _LONGEST_WHOLE_ROW:
        return Tile(_flat(features), rows, has_whole_rows=True)
    return Tile(_flat(features), rows | {"r0_": min(length, _TILE)})


def _strip(features: "SIMDKernelFeatures", body: "LoopBody", index: "Expr") -> Tile | None:
    """For a reduction whose memory runs along `index`, one of the loops over its results."""
    if index == body.iter_vars[-1]:
        across, sizes = "x", _in_rows(features, body.var_ranges[index]) or _flat(features)
    elif rows := _in_rows(features, inside(body, index)):
        across, sizes = "y", rows
    else:
        return None
    is_mixed = any(stride(body, address, index) > 1 for address in body.get_read_exprs())
    is_mixed = is_mixed or any(_runs_along_reduced(features, node._body) for node in features.scheduler_nodes())
    widest = _NARROW if is_mixed else min(max(covering(features.numel) // _ENOUGH_PROGRAMS, _NARROW), _STRIP_WIDTH)
    width = min(covering(sizes[across]), widest)
    height = min(covering(features.reduction_numel), _STRIP // width)
    return Tile(sizes, dict.fromkeys(sizes, 1) | {across: width, "r0_": height})


def _runs_along_reduced(features: "SIMDKernelFeatures", body: "LoopBody") -> bool:
    """Whether an elementwise operation on all elements has a matrix that is contiguous along the reduced loop."""
    if body.reduce_vars or usual(prod(body.var_ranges.values())) <= usual(features.numel):
        return False
    return any(len(x.free_symbols) > 1 and stride(body, x, body.iter_vars[-1]) == 1 for x in addresses(body))


def _parts(length: int, results: int, is_along_memory: bool) -> int:
    """Into how many a reduction is split. Equal ones need no masks."""
    programs = results if is_along_memory else -(-results // _STRIP_WIDTH)
    if not 0 < programs < _ENOUGH_PROGRAMS:
        return 1
    wanted = max(min(length * results // _PART, 4 * _ENOUGH_PROGRAMS) // programs, 1)
    return next((parts for parts in range(wanted, wanted // 2, -1) if length % parts == 0), wanted)
