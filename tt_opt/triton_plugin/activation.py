"""Turning the plug-in on, and adapting Triton and PyTorch to it as the program imports them."""

import gc
import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from tt_opt.triton_plugin import inductor, openmp, selected_device  # noqa: F401  (`openmp` notes the process)
from tt_opt.triton_plugin.import_hooks import after_import
from tt_opt.triton_plugin.selection import OLDEST_TORCH, BadSetting, choose, release_of, selection


def activate(device: str | None = None, arch: str | None = None, autotune: str | None = None) -> None:
    """From now on, every Triton kernel of this process and of those that it starts goes through tt-opt.

    The arguments are the options of `tt-python`. A bad one raises ValueError, and changes nothing.
    """
    before = selection() if selected_device() else None
    if before and before.stand_in and device == "cuda":
        raise BadSetting('this process already keeps its "cuda" tensors in host memory; for a GPU, start another')
    chosen = choose(device, arch, autotune)
    if chosen == before:
        return
    if chosen.stand_in and (torch := sys.modules.get("torch")) and torch.cuda._initialized:
        raise BadSetting(f"this process already uses a GPU; choose the device '{chosen.device}' before it does")
    os.environ.update(chosen.variables)
    adapt_libraries()
    if "triton" in sys.modules:
        _restart_triton()
    inductor.restart()


def adapt_libraries() -> None:
    _watch_imports()
    if selection().stand_in and "torch" in sys.modules:
        if release_of(version := sys.modules["torch"].__version__) < OLDEST_TORCH:
            oldest = "{}.{}".format(*OLDEST_TORCH)
            raise BadSetting(f'"cuda" tensors in host memory need PyTorch {oldest} or later, and this is {version}')
        from tt_opt.triton_plugin import host_cuda

        host_cuda.install()


@cache
def _watch_imports() -> None:
    after_import("triton.testing", _adapt_triton)  # `triton` imports it last, and may be in the middle of its import.
    inductor.watch_imports()


def _adapt_triton(testing: ModuleType) -> None:
    from tt_opt.triton_plugin import autotuning, decorators, launching, listings

    listings.add_to_triton()
    launching.skip_descriptions_for_no_hook()
    autotuning.adapt_tritons_autotuner()
    decorators.shorten()
    _displace_other_back_ends()


def _displace_other_back_ends() -> None:
    """Triton 3.6 wants just one active driver, and every release just one compiler for a target."""
    from triton.backends import backends

    if "tt_opt" not in backends:
        raise BadSetting("Triton does not find tt-opt, which must be installed with pip in the same environment")
    for vendor, driver in (("nvidia", "CudaDriver"), ("amd", "HIPDriver")):
        if find_spec(f"triton.backends.{vendor}"):
            getattr(import_module(f"triton.backends.{vendor}.driver"), driver).is_active = staticmethod(lambda: False)
    if selection().traits.runs_gpu_code or selection().stand_in:
        backends["nvidia"].compiler.supports_target = staticmethod(lambda _: False)
    if selection().traits.has_host_memory:  # PyTorch believes that Triton runs on host memory if it finds this name.
        backends["cpu"] = type(backends["tt_opt"])(_Unused, _Unused)


class _Unused:
    """A compiler and a driver that Triton passes over."""

    is_active = supports_target = staticmethod(lambda *_: False)


def _restart_triton() -> None:
    """Drop what Triton has made for the device that it had."""
    from triton.compiler.compiler import max_shared_mem
    from triton.runtime import Autotuner, JITFunction, driver

    from tt_opt.triton_plugin.driver import Driver

    _displace_other_back_ends()
    driver.set_active(Driver())
    driver._default = driver.active
    max_shared_mem.cache_clear()
    for thing in gc.get_objects():  # Triton keeps no list of its kernels.
        if issubclass(type(thing), JITFunction):
            thing.device_caches.clear()
        elif issubclass(type(thing), Autotuner):
            thing.cache.clear()
