"""Making PyTorch compute in the types that it would use on a GPU."""

import warnings
from functools import partial, wraps

import torch
from torch.utils._pytree import tree_map_only

from tt_opt.triton_plugin.host_cuda.tensors import is_gpu_in_use, replace_operator

_OVERRIDES = torch.library.Library("aten", "IMPL")  # They last as long as this object.


def install() -> None:
    _extend_autocast()
    _widen_layer_norm()
    _widen_products()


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


def _widen_products() -> None:
    """Without instructions for it, PyTorch's product in half precision is up to seventy times slower than in f32."""
    is_quick = torch.ops.mkldnn._is_mkldnn_fp16_supported, torch.ops.mkldnn._is_mkldnn_bf16_supported
    slow_types = [dtype for dtype, ask in zip((torch.float16, torch.bfloat16), is_quick) if not ask()]

    def multiply(
        product: torch._ops.OpOverload,
        kernel: torch._C._SafeKernelFunction,
        keys: object,
        *matrices: torch.Tensor,
        **keywords: torch.Tensor,
    ) -> torch.Tensor:
        dtype = matrices[0].dtype
        if dtype not in slow_types or any(matrix.dtype != dtype for matrix in matrices):
            return kernel.call_boxed(keys, *matrices, **keywords)
        out = keywords.pop("out", None)
        result = product(*(matrix.float() for matrix in matrices), **keywords)
        return result.to(dtype) if out is None else out.resize_(result.shape).copy_(result)

    aten = torch.ops.aten
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of any override.
        for product in (aten.mm, aten.bmm, aten.addmm, aten.baddbmm) if slow_types else ():
            for form in (product.default, product.out):
                kernel = partial(multiply, product.default, torch.library.get_kernel(form, "CPU"))
                _OVERRIDES.impl(form, kernel, "CPU", with_keyset=True)
