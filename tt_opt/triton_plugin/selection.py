"""Where a program's kernels run and how they are tuned. It is kept in variables, so that child processes inherit it."""

import os
from ctypes import c_int
from importlib.util import find_spec
from typing import NamedTuple

from tt_opt.targets.cuda_driver import CAPABILITY_MAJOR, CAPABILITY_MINOR
from tt_opt.targets.gpu import DEFAULT_GPU, GPU_TARGETS, gpu_named, is_gpu_arch
from tt_opt.triton_plugin import selected_device
from tt_opt.triton_plugin.release import why_unsupported


class Device(NamedTuple):
    runs_gpu_code: bool
    has_host_memory: bool
    autotune: str  # The default of `tt-python`. Timings mean nothing on a device that checks.


DEVICES = {
    "cpu": Device(runs_gpu_code=False, has_host_memory=True, autotune="full"),
    "check": Device(runs_gpu_code=False, has_host_memory=True, autotune="first"),
    "sim": Device(runs_gpu_code=True, has_host_memory=True, autotune="first"),
    "cuda": Device(runs_gpu_code=True, has_host_memory=False, autotune="full"),
}
AUTOTUNE_MODES = ("full", "first", "each")
OLDEST_TORCH, NEWEST_TORCH = (2, 11), (2, 13)
_BYPASSES = ("TRITON_INTERPRET", "TRITON_BACKENDS_IN_TREE")  # With these, Triton never asks a plug-in.


class BadSetting(ValueError):
    """Its message is one sentence for the user."""


class Selection(NamedTuple):
    device: str
    arch: str  # What the code is for. Empty on a real GPU, which says so itself.
    autotune: str
    stand_in: str  # The GPU that `torch.cuda` answers for, with its tensors in host memory. Empty for none.

    @property
    def traits(self) -> Device:
        return DEVICES[self.device]

    @property
    def variables(self) -> dict[str, str]:
        variables = {
            "TRITON_DEFAULT_BACKEND": "tt_opt",
            "TT_TRITON_DEVICE": self.device,
            "TT_TRITON_ARCH": self.arch,
            "TT_TRITON_AUTOTUNE": self.autotune,
            "TT_TRITON_GPU": self.stand_in,
        }
        if self.stand_in:  # PyTorch must call us when it is imported, and must not find a real GPU.
            variables |= {"TORCH_DEVICE_BACKEND_AUTOLOAD": "1", "CUDA_VISIBLE_DEVICES": ""}
        return variables

    def check(self) -> None:
        _require_known_triton()
        _require_one_of("TT_TRITON_DEVICE", self.device, tuple(DEVICES))
        _require_one_of("TT_TRITON_AUTOTUNE", self.autotune, AUTOTUNE_MODES)
        if self.stand_in:
            _require_one_of(
                "TT_TRITON_GPU", self.stand_in, tuple(gpu.arch for gpu in GPU_TARGETS.values() if gpu.is_nvidia)
            )
        if self.traits.runs_gpu_code and self.arch:
            _nvidia_gpu(self.arch)
        elif self.arch not in ("", "native") and is_gpu_arch(_known_arch(self.arch)):
            raise BadSetting(f"code for {self.arch} does not run on the device '{self.device}', but on 'sim'")


def selection() -> Selection:
    """What the variables say."""
    device = selected_device() or "cpu"
    arch = os.environ.get("TT_TRITON_ARCH") or _default_arch(device)
    autotune, stand_in = os.environ.get("TT_TRITON_AUTOTUNE") or "full", os.environ.get("TT_TRITON_GPU", "")
    return Selection(device, arch, autotune, stand_in)


def warmed_gpu() -> str:
    """The GPU for which every kernel is also compiled, only to fill the cache. Empty for none."""
    return selection().stand_in if os.environ.get("TT_CACHE_WARM") == "1" else ""


def choose(device: str | None, arch: str | None, autotune: str | None) -> Selection:
    """For the options of `tt-python` and `activate`. Those left out stay as they are, unless the device changes."""
    if not find_spec("triton"):
        raise BadSetting("Triton is not installed, and its front end is needed: pip install triton")
    _require_known_triton()
    if bypass := next((name for name in _BYPASSES if os.environ.get(name) == "1"), None):
        raise BadSetting(f"with {bypass}=1 no kernel would reach tt-opt; unset it")
    if inherited := os.environ.get("TT_TRITON_DEVICE"):
        device = device or inherited
    if inherited in (None, "", device):
        own_arch = os.environ.get("TT_TRITON_ARCH")
        arch = arch or (os.environ.get("TT_TRITON_GPU") if own_arch == "native" else own_arch)
        autotune = autotune or os.environ.get("TT_TRITON_AUTOTUNE")
    device = device or ("cuda" if _real_gpu() else "cpu")
    _require_one_of("the device", device, tuple(DEVICES))
    traits, arch = DEVICES[device], _known_arch(arch) if arch else ""
    autotune = autotune or traits.autotune
    _require_one_of("autotune", autotune, AUTOTUNE_MODES)
    if not traits.has_host_memory:
        _require_real_gpu(arch)
        return Selection(device, "", autotune, "")
    if arch and (traits.runs_gpu_code or is_gpu_arch(arch)):
        gpu = _nvidia_gpu(arch)
        return Selection(device, gpu if traits.runs_gpu_code else "native", autotune, gpu)
    return Selection(device, arch or _default_arch(device), autotune, DEFAULT_GPU.arch)


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def _default_arch(device: str) -> str:
    traits = DEVICES.get(device)
    if not traits or not traits.has_host_memory:
        return ""
    return DEFAULT_GPU.arch if traits.runs_gpu_code else "native"


def _require_known_triton() -> None:
    if reason := why_unsupported():
        raise BadSetting(reason)


def _require_one_of(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise BadSetting(f"{name} is '{value}'; expected one of {', '.join(choices)}")


def _known_arch(arch: str) -> str:
    from tt_opt.compiler.settings import checked_arch
    from tt_opt.passes.registry import PipelineError

    try:
        return checked_arch(arch)
    except PipelineError as error:
        raise BadSetting(str(error)) from None


def _nvidia_gpu(arch: str) -> str:
    gpu = gpu_named(arch) or gpu_named(_known_arch(arch))
    if not gpu or not gpu.is_nvidia:
        raise BadSetting(f"a Triton program's GPU code is for an NVIDIA GPU, such as sm_90, and {arch} is none")
    return gpu.arch


def _real_gpu() -> str | None:
    """The architecture of the first GPU. Asking makes no context on it."""
    from tt_opt.runtime import cuda_driver
    from tt_opt.runtime.arguments import LaunchError

    try:
        parts = [cuda_driver.query(c_int, "cuDeviceGetAttribute", n, 0) for n in (CAPABILITY_MAJOR, CAPABILITY_MINOR)]
    except LaunchError:
        return None
    return "sm_{}{}".format(*parts)


def _require_real_gpu(arch: str) -> None:
    if not (present := _real_gpu()):
        raise BadSetting("there is no NVIDIA GPU for the device 'cuda'; the devices 'cpu' and 'sim' need none")
    if arch not in ("", present):
        raise BadSetting(f"the GPU is {present}, and code for {arch} runs on the device 'sim' or 'cpu'")
