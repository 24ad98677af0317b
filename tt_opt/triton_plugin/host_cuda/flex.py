"""Inductor's Triton kernels for FlexAttention on host memory. Its C++ cannot stand in a graph of Triton kernels."""

from collections.abc import Sequence
from math import gcd
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.host_cuda.tensors import GPU, is_gpu_in_use

if TYPE_CHECKING:
    from torch._inductor.ir import TensorBox

Options = dict[str, object]

_LARGEST_TILE = {"BLOCK_M": 128, "BLOCK_N": 64}  # Of those that Inductor chooses for a CPU.


def adapt_lowering(module: ModuleType) -> None:
    """The lowering starts by asking for the query's device, and on a CPU turns to `lower_cpu`. That starts it again."""
    lower_to_cpp = module.lower_cpu

    def lower(
        query: "TensorBox",
        key: "TensorBox",
        value: "TensorBox",
        score: object,
        mask: Sequence[object],
        scale: float,
        options: Options,
        *buffers: object,
    ) -> object:
        from torch._inductor.ir import is_triton

        if not is_triton(query.get_device()):
            return lower_to_cpp(query, key, value, score, mask, scale, options, *buffers)
        # A program for a GPU may name its own tiles. It may attend on the CPU too, and the tensors look alike.
        options = _tiles_within(mask) | options if is_gpu_in_use() else options | _tiles_within(mask)

        def on_gpu_just_once() -> object:
            del query.get_device
            return GPU

        query.get_device = on_gpu_just_once
        return module.flex_attention.__wrapped__(query, key, value, score, mask, scale, options, *buffers)

    vars(module).update(lower_cpu=lower)


def _tiles_within(mask: Sequence[object]) -> Options:
    """A program for a CPU may give a mask's blocks any size, but the template wants each to be whole tiles."""
    from torch._inductor.virtualized import V

    *_, queries, keys, _graph = mask
    sides = map(V.graph.sizevars.guard_int, (queries, keys))
    tile = {name: gcd(side, largest) for (name, largest), side in zip(_LARGEST_TILE.items(), sides)}
    return {} if tile == _LARGEST_TILE else {**tile, "FORCE_USE_FLEX_ATTENTION": True}  # Not the one for decoding.
