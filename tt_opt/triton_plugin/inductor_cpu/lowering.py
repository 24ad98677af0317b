"""Operators that Inductor lowers in one of two ways, where a CPU prefers the other."""

from collections.abc import Sequence
from functools import wraps
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu import accesses, is_ours

if TYPE_CHECKING:
    import torch
    from torch._inductor.ir import IRNode, StorageBox


def adapt(lowering: ModuleType) -> None:
    _take_two_passes_for_variances(lowering)
    _fuse_concatenations(lowering)
    _compute_before_enlarging(lowering)
    _gather_gradients_of_pools(lowering)
    _keep_sines(lowering.ir.StorageBox)


def _take_two_passes_for_variances(lowering: ModuleType) -> None:
    """The second finds its row in the cache. Welford's single pass divides for every element, and is less accurate."""
    usual = lowering.use_two_step_variance

    def use_two_step_variance(x: "IRNode", *args: object, **keywords: object) -> bool:
        return is_ours(x.get_device()) or usual(x, *args, **keywords)

    vars(lowering).update(use_two_step_variance=use_two_step_variance)


def _fuse_concatenations(lowering: ModuleType) -> None:
    """For its C++, Inductor writes every one to memory. Two halves that only feed arithmetic need not go there."""
    operator = lowering.aten.cat.default
    usual = lowering.lowerings[operator]

    @wraps(usual)
    def cat(parts: Sequence["IRNode"], *args: object, **keywords: object) -> object:
        users = lowering.V.current_node.users
        if len(parts) != 2 or not is_ours(parts[0].get_device()) or not all(map(lowering.is_pointwise_use, users)):
            return usual(parts, *args, **keywords)
        with lowering.config.patch(force_pointwise_cat=True):
            return usual(parts, *args, **keywords)

    lowering.lowerings[operator] = cat


def _compute_before_enlarging(lowering: ModuleType) -> None:
    """Fused into an interpolation, an activation would be computed again for each copy of a pixel."""
    operator = lowering.aten._unsafe_index.Tensor
    usual = lowering.lowerings[operator]

    @wraps(usual)
    def index(source: "IRNode", *args: object, **keywords: object) -> "IRNode":
        result = usual(source, *args, **keywords)
        if not is_ours(source.get_device()) or size_of(result) < 2 * size_of(source):
            return result
        source.realize()
        return usual(source, *args, **keywords)

    def size_of(tensor: "IRNode") -> int:
        return accesses.usual(tensor.get_numel())

    lowering.lowerings[operator] = index


def _gather_gradients_of_pools(lowering: ModuleType) -> None:
    """PyTorch 2.13 would scatter a max pool's gradient, with the channels first. The convolutions have them last."""
    operator = lowering.aten.max_pool2d_with_indices_backward.default
    usual = lowering.decompositions.get(operator)

    def decompose(gradient: "torch.Tensor", *args: object, **keywords: object) -> object:
        return NotImplemented if is_ours(gradient.device) else usual(gradient, *args, **keywords)

    if usual:
        lowering.decompositions[operator] = decompose


def _keep_sines(storage: type["StorageBox"]) -> None:
    """Inductor keeps an exponential that is used many times, but would compute a rotary table again for each head."""
    usual = storage.should_realize_on_reuse

    def should_realize_on_reuse(box: "StorageBox", users: int, **keywords: object) -> bool:
        from torch._inductor.ir import Pointwise

        is_reused = users > 1 and isinstance(box.data, Pointwise) and is_ours(box.get_device())
        has_sines = is_reused and any(name in box.data.inner_fn_opcount().used_ops for name in ("sin", "cos"))
        return has_sines or usual(box, users, **keywords)

    storage.should_realize_on_reuse = should_realize_on_reuse
