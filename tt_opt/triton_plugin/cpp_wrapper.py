"""Handing our cubins to Inductor's C++ wrapper, which AOTInductor uses too. `plain_launch` compiles them."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.selection import selection

if TYPE_CHECKING:
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner


def adapt(tuner_class: type["CachingAutotuner"]) -> None:
    make_options, save = tuner_class._create_compile_options, tuner_class.save_gpu_kernel

    def compile_options(tuner: "CachingAutotuner", *args: object) -> dict[str, object]:
        is_for_wrapper = bool(tuner.inductor_meta.get("store_cubin"))
        if is_for_wrapper and selection().traits.has_host_memory:
            raise NotImplementedError("with tt-opt, PyTorch's C++ wrapper and AOTInductor need the device 'cuda'")
        return make_options(tuner, *args) | {"plain_launch": is_for_wrapper}

    def save_gpu_kernel(tuner: "CachingAutotuner", stream: int, launcher: Callable[..., None]) -> None:
        """Inductor reads what it needs from Triton's compiled kernel, and so gets one that looks like Triton's."""
        given = vars(launcher)
        function = given["bin"].function
        assert given["bin"].metadata.plain_launch
        own = function.metadata
        metadata = SimpleNamespace(name=own["symbol"], num_warps=own["threads"] // 32, shared=own["shared"])
        kernel = SimpleNamespace(metadata=metadata, asm={"cubin": function.code, "ptx": given["bin"].asm.get("ptx")})
        save(tuner, stream, SimpleNamespace(**given | {"bin": kernel}))

    tuner_class._create_compile_options, tuner_class.save_gpu_kernel = compile_options, save_gpu_kernel
