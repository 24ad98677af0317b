"""Inductor's Triton kernels for FlexAttention on host memory. For a CPU it has only a forward pass, in C++."""

from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.host_cuda.tensors import GPU, is_gpu_in_use
from tt_opt.triton_plugin.inductor_cpu.attention import takes_flex_template

if TYPE_CHECKING:
    from torch._inductor.ir import TensorBox


def adapt_lowering(module: ModuleType) -> None:
    """The lowering starts by asking for the query's device, and on a CPU turns to `lower_cpu`. That starts it again."""
    lower_to_cpp = module.lower_cpu

    def lower(query: "TensorBox", *rest: object) -> object:
        if not is_gpu_in_use() and not takes_flex_template(query):
            return lower_to_cpp(query, *rest)

        def on_gpu_just_once() -> object:
            del query.get_device
            return GPU

        query.get_device = on_gpu_just_once
        return module.flex_attention.__wrapped__(query, *rest)

    vars(module).update(lower_cpu=lower)
