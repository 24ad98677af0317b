"""Making PyTorch compute in the types that it would use on a GPU."""

from functools import wraps

import torch
from torch.utils._pytree import tree_map_only

from tt_opt.triton_plugin.host_cuda.tensors import is_gpu_in_use, replace_operator


def install() -> None:
    _extend_autocast()
    _widen_layer_norm()


def _extend_autocast() -> None:
    """Autocast goes by a tensor's real device. So a region for "cuda" is also one for the CPU, with the same type."""
    enter, leave = torch.autocast.__enter__, torch.autocast.__exit__

    def enter_both(region: torch.autocast) -> torch.autocast:
        if region.device == "cuda":
            region.on_host = torch.autocast("cpu", region.fast_dtype, region._enabled, region._cache_enabled)
            enter(region.on_host)
        return enter(region)

    def leave_both(region: torch.autocast, *exception: object) -> bool:
        leave(region, *exception)
        return region.device == "cuda" and leave(region.on_host, *exception)

    torch.autocast.__enter__, torch.autocast.__exit__ = enter_both, leave_both
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False


def _widen_layer_norm() -> None:
    """On a CPU, the gradients of its weights are summed in half precision. That is too coarse for a reference."""
    layer_norm = torch.layer_norm

    @wraps(layer_norm)
    def in_float32(input: torch.Tensor, *args: object, **keywords: object) -> torch.Tensor:
        if not is_gpu_in_use() or input.element_size() != 2:
            return layer_norm(input, *args, **keywords)
        args, keywords = tree_map_only(torch.Tensor, torch.Tensor.float, (args, keywords))
        return layer_norm(input.float(), *args, **keywords).to(input.dtype)

    replace_operator(torch, "layer_norm", in_float32)
