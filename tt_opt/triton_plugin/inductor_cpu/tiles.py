"""The tiles of Inductor's kernels.

A core wants long contiguous rows, and its cache holds a whole row of a norm or a softmax. So an elementwise kernel gets
rows along its innermost loop, in which no index is divided. A reduction along memory takes its row in one tile, and one
across memory takes wide strips. Nothing is timed, and nothing depends on the number of threads.
"""

from collections.abc import Callable
from math import prod
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu import is_ours
from tt_opt.triton_plugin.inductor_cpu.accesses import addresses, jumps, stride, usual

if TYPE_CHECKING:
    import torch
    from sympy import Expr
    from torch._inductor.codegen.simd_kernel_features import SIMDKernelFeatures
    from torch._inductor.loop_body import LoopBody

Tiling = dict[str, "Expr"]  # The size of each dimension, by its prefix: "y", "x", and "r0_" for the reduced one.
Keywords = dict[str, object]  # Of Inductor's `TritonKernel`.

_TILE = 4096  # Elements. A few such tiles fit the first-level cache.
_SHORTEST_ROW = 8
_LONGEST_WHOLE_ROW = 1 << 16
_TILE_OF_REDUCED_ROWS = 1024
_STRIP_WIDTH, _STRIP_HEIGHT = 256, 8
_ENOUGH_PROGRAMS = 16
_PART = 1 << 14  # The least work of a program, in a reduction that is split to make more of them.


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
        if not _is_free(kernel, features):
            return keywords
        if features.is_reduction():
            return keywords | _for_reduction(features, arguments[0])
        arguments[0], blocks = _for_elementwise(features)
        return keywords | _fixed(blocks) | {"tiling_scores": None}

    choices.reduction_split_factor = staticmethod(reduction_split_factor)
    choices.triton_kernel_kwargs = triton_kernel_kwargs


def _is_free(kernel: type, features: "SIMDKernelFeatures") -> bool:
    """Not if the user has asked for a search, or for a kind of kernel that needs certain tiles."""
    from torch._inductor import config
    from torch._inductor.codegen.triton import TritonKernel

    triton = config.triton
    is_searched = config.max_autotune_pointwise or config.coordinate_descent_tuning or triton.multi_kernel
    is_special = triton.native_matmul or triton.use_block_ptr or triton.use_tensor_descriptor or triton.tile_reductions
    is_plain = kernel is TritonKernel and not features.contains_op("sort") and not features.contains_op("scan")
    return is_plain and not (is_searched or is_special) and is_ours(features.scheduler_nodes()[0].get_device())


def _fixed(blocks: dict[str, int]) -> Keywords:
    from torch._inductor.codegen.triton import FixedTritonConfig

    config = FixedTritonConfig({f"{prefix.upper()}BLOCK": size for prefix, size in blocks.items()})
    return {"fixed_config": config, "override_cooperative_reduction": False}


def _covering(size: "Expr") -> int:
    return 1 << max(usual(size) - 1, 0).bit_length()


def _for_elementwise(features: "SIMDKernelFeatures") -> tuple[Tiling, dict[str, int]]:
    from torch._inductor.codegen.triton import TritonScheduling

    numel, one = features.numel, features.reduction_numel
    bodies = [node._body for node in features.scheduler_nodes() if len(node._body.iter_vars) > 1]
    rows = [(row, True) for body in bodies if (row := _transposed_row(body)) is not None]
    rows += sorted(((body.var_ranges[body.iter_vars[-1]], False) for body in bodies), key=lambda row: usual(row[0]))
    for row, is_transposed in rows:
        tiling = TritonScheduling.create_tiling([numel // row, row], [one])
        is_long = _SHORTEST_ROW <= usual(row) < usual(numel)
        if is_long and TritonScheduling.tiling_is_compatible(features.node_schedule, numel, one, tiling):
            width = min(_covering(row), int(_TILE**0.5) if is_transposed else _TILE)
            return tiling, {"y": min(_covering(tiling["y"]), _TILE // width), "x": width}
    return TritonScheduling.create_tiling([numel], [one]), {"x": min(_covering(numel), _TILE)}


def _transposed_row(body: "LoopBody") -> "Expr | None":
    """If an access is contiguous along an outer loop in place of the innermost: the size of the loops inside that."""
    *outer, last = body.iter_vars
    for address in addresses(body):
        for place, index in enumerate(outer if stride(body, address, last) > 1 else ()):
            if stride(body, address, index) == 1 and usual(body.var_ranges[index]) >= _SHORTEST_ROW:
                return prod(body.var_ranges[inner] for inner in body.iter_vars[place + 1 :])
    return None


def _for_reduction(features: "SIMDKernelFeatures", tiling: Tiling) -> Keywords:
    results, length = _covering(tiling["x"]), _covering(tiling["r0_"])
    blocks = dict.fromkeys(tiling, 1)
    if not _runs_along_memory(features):
        blocks["x"] = min(results, _STRIP_WIDTH)
        blocks["r0_"] = min(length, _STRIP_HEIGHT * _STRIP_WIDTH // blocks["x"])
        return _fixed(blocks) | {"override_persistent_reduction": False}
    blocks["x"], blocks["r0_"] = min(results, max(_TILE_OF_REDUCED_ROWS // length, 1)), min(length, _TILE)
    is_whole = features.reduction_numel.is_Integer and length <= _LONGEST_WHOLE_ROW
    if is_whole:
        del blocks["r0_"]
    return _fixed(blocks) | {"override_persistent_reduction": is_whole}


def _runs_along_memory(features: "SIMDKernelFeatures") -> bool:
    """Whether no more accesses jump along the innermost reduced loop than along the innermost other one."""
    bodies = [node._body for node in features.reduction_nodes() if node._body.iter_vars and node._body.reduce_vars]
    return sum(jumps(body, body.reduce_vars[-1]) - jumps(body, body.iter_vars[-1]) for body in bodies) <= 0


def _parts(length: int, results: int, is_along_memory: bool) -> int:
    """Into how many a reduction is split. Equal ones need no masks."""
    programs = results if is_along_memory else -(-results // _STRIP_WIDTH)
    if not 0 < programs < _ENOUGH_PROGRAMS:
        return 1
    wanted = max(min(length * results // _PART, 4 * _ENOUGH_PROGRAMS) // programs, 1)
    return next((parts for parts in range(wanted, wanted // 2, -1) if length % parts == 0), wanted)
