"""What `torch.compile` needs: PyTorch's Inductor writes Triton kernels, but assumes Triton's own back ends."""

import hashlib
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin import cpp_wrapper
from tt_opt.triton_plugin.import_hooks import after_import
from tt_opt.triton_plugin.inductor_cpu import attention, convolutions, launches, lowering, products, scatters, tiles
from tt_opt.triton_plugin.selection import NEWEST_TORCH, OLDEST_TORCH, release_of, selection

if TYPE_CHECKING:
    from torch._inductor.ir import Layout
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner


def watch_imports() -> None:
    after_import("torch.utils._triton", _allow_descriptors)
    after_import("torch._inductor.config", _write_triton_for_host_memory)
    after_import("torch._inductor.utils", _leave_out_cpp_templates)
    after_import("torch._inductor.codecache", _separate_caches)
    after_import("torch._inductor.choices", tiles.adapt)
    after_import("torch._inductor.codegen.triton", tiles.adapt_grids)
    for part in (lowering, products, convolutions, attention):
        after_import("torch._inductor.lowering", part.adapt)
    after_import("torch._inductor.fx_passes.post_grad", scatters.adapt)
    after_import("torch._inductor.runtime.triton_helpers", _keep_our_driver)
    after_import("torch._inductor.runtime.triton_heuristics", _adapt_kernels)


def restart() -> None:
    """Drop what PyTorch has compiled for, or learnt about, the device that it had."""
    if "torch._inductor.config" in sys.modules:
        _write_triton_for_host_memory(sys.modules["torch._inductor.config"])
    if "torch._dynamo" in sys.modules:
        import torch
        from torch._inductor import async_compile, utils

        torch.compiler.reset()
        utils.clear_caches()
        async_compile.shutdown_compile_workers()  # They have the old variables.
    for answer in vars(sys.modules.get("torch.utils._triton", ModuleType(""))).values():
        if hasattr(answer, "cache_clear"):
            answer.cache_clear()


def _allow_descriptors(facts: ModuleType) -> None:
    """Dynamo knows host descriptors only if it finds a GPU with TMA. We compile them for every device."""
    vars(facts).update(_device_supports_tma=lambda: True)


def _write_triton_for_host_memory(config: ModuleType) -> None:
    """For tensors in host memory, Inductor would write C++. Its code for timing a fusion runs only on a GPU."""
    if selection().stand_in:  # These are defaults, since an assignment would hold only in this thread.
        config._config["cpu_backend"].default = "triton"
        config._config["benchmark_epilogue_fusion"].default = False


def _leave_out_cpp_templates(utils: ModuleType) -> None:
    """With `max-autotune`, Inductor would time them too, though one that wins cannot stand among Triton kernels."""
    usual = utils._use_template_for_cpu

    def use_template_for_cpu(layout: "Layout") -> bool:
        from torch._inductor.ir import is_triton

        return usual(layout) and not is_triton(layout.device)

    vars(utils).update(_use_template_for_cpu=use_template_for_cpu)


def _separate_caches(codecache: ModuleType) -> None:
    """Inductor's description of the system is in the key of each graph, and names the file of its timings."""
    describe = codecache.CacheBase.get_system

    def get_system() -> dict[str, object]:
        from torch.utils._triton import triton_hash_with_backend

        system = describe()
        return system | {"hash": hashlib.sha256(f"{system['hash']} {triton_hash_with_backend()}".encode()).hexdigest()}

    get_system.cache_clear = describe.cache_clear  # type: ignore[attr-defined]
    codecache.CacheBase.get_system = staticmethod(get_system)


def _keep_our_driver(helpers: ModuleType) -> None:
    """Before each kernel, Inductor would activate the first driver that claims the tensors' device."""
    vars(helpers).update(set_driver_to_cpu=lambda: None, set_driver_to_gpu=lambda: None)


def _is_supported() -> bool:
    import torch

    release = release_of(torch.__version__)
    if not OLDEST_TORCH <= release <= NEWEST_TORCH:
        tested = "{}.{} to {}.{}".format(*OLDEST_TORCH, *NEWEST_TORCH)
        warnings.warn(
            f"tt-opt is tested with the torch.compile of PyTorch {tested}, not {torch.__version__}", stacklevel=1
        )
    return release >= OLDEST_TORCH


def _adapt_kernels(heuristics: ModuleType) -> None:
    if _is_supported():
        _adapt_autotuner(heuristics.CachingAutotuner)
        cpp_wrapper.adapt(heuristics.CachingAutotuner)
        if selection().traits.has_host_memory:
            launches.adapt(heuristics)


def _compiled_side_by_side(tuner: "CachingAutotuner") -> AbstractContextManager[None]:
    """Not in Inductor's own workers, which already keep every core busy."""
    from torch._inductor import config
    from torch._inductor.compile_worker.utils import in_toplevel_process

    from tt_opt.triton_plugin.side_by_side import compiled_side_by_side

    if len(tuner.configs or ()) < 2 or config.compile_threads == 1 or not in_toplevel_process():
        return nullcontext()
    return compiled_side_by_side(tuner.fn.__name__, [partial(tuner._precompile_config, each) for each in tuner.configs])


def _drop_twins(tuner: "CachingAutotuner") -> None:
    """Of the configs that come to the same launch, only the first is timed."""
    from tt_opt.triton_plugin.translation import fingerprint_of

    codes = {id(result.config): fingerprint_of(result.kernel.kernel) for result in tuner.compile_results}
    firsts: dict[object, object] = {}
    for launcher in tuner.launchers:
        config = launcher.config
        firsts.setdefault((codes.get(id(config), id(config)), repr(config.kwargs), id(config.pre_hook)), launcher)
    tuner.launchers = list(firsts.values())


def _adapt_autotuner(tuner_class: type["CachingAutotuner"]) -> None:
    compile_all, choose_fastest = tuner_class._precompile_worker, tuner_class.autotune_to_one_config

    def precompile(tuner: "CachingAutotuner") -> None:
        from tt_opt.triton_plugin.autotuning import first_that_fits

        mode = selection().autotune
        if mode != "full":  # These searches go by timings.
            tuner.inductor_meta.update(coordinate_descent_tuning=False, combo_tuning_groups=None)
        if mode == "first" and len(tuner.configs or ()) > 1:
            tuner.configs = [first_that_fits(tuner.configs, tuner._precompile_config)]
        with _compiled_side_by_side(tuner):
            compile_all(tuner)

    def choose(tuner: "CachingAutotuner", *args: object, **keywords: object) -> None:
        from tt_opt.triton_plugin.autotuning import check_each

        if selection().autotune == "full":
            _drop_twins(tuner)
            choose_fastest(tuner, *args, **keywords)
            return
        if selection().autotune == "each":
            device = tuner.get_device_interface()
            stream = device.get_raw_stream(device.current_device())
            runs = {str(each.config): partial(each, *args, **keywords, stream=stream) for each in tuner.launchers}
            check_each(tuner.fn.__name__, runs, {f"argument {index}": arg for index, arg in enumerate(args)})
        tuner.launchers = tuner.launchers[:1]

    tuner_class._precompile_worker, tuner_class.autotune_to_one_config = precompile, choose
