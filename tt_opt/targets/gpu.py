"""Facts about the GPUs that we compile for."""

from typing import NamedTuple

MOST_THREADS = 1024  # In one CTA.
PADDED_FP4 = 14  # The driver's CUtensorMapDataType for 4-bit elements that take a byte each in shared memory.


class GpuTarget(NamedTuple):
    arch: str
    vendor: str  # "nvidia" or "amd".
    capability: int  # NVIDIA's compute capability, times ten; 0 for AMD.
    warp_size: int
    shared_bytes: int  # The most that one CTA may use.

    @property
    def is_nvidia(self) -> bool:
        return self.vendor == "nvidia"

    @property
    def attribute(self) -> str:
        """The value of a module's `ttg.target`."""
        return f"cuda:{self.capability}" if self.is_nvidia else f"hip:{self.arch}"

    @property
    def has_cp_async(self) -> bool:
        return self.capability >= 80

    @property
    def has_fp8(self) -> bool:
        """Whether NVIDIA's conversions and `mma.sync` know e4m3 and e5m2."""
        return self.capability >= 89

    @property
    def has_tma(self) -> bool:
        """TMA, and with it clusters, `stmatrix` and mbarriers that count bytes."""
        return self.capability >= 90

    @property
    def has_wgmma(self) -> bool:
        return self.capability == 90

    @property
    def has_tcgen05(self) -> bool:
        return self.capability == 100


GPU_TARGETS = {
    target.arch: target
    for target in (
        GpuTarget("sm_80", "nvidia", 80, 32, 166_912),
        GpuTarget("sm_86", "nvidia", 86, 32, 101_376),
        GpuTarget("sm_89", "nvidia", 89, 32, 101_376),
        GpuTarget("sm_90", "nvidia", 90, 32, 232_448),
        GpuTarget("sm_100", "nvidia", 100, 32, 232_448),
        GpuTarget("sm_120", "nvidia", 120, 32, 101_376),
        GpuTarget("gfx942", "amd", 0, 64, 65_536),
        GpuTarget("gfx1100", "amd", 0, 32, 65_536),
    )
}
DEFAULT_GPU = GPU_TARGETS["sm_90"]


def is_gpu_arch(arch: str) -> bool:
    """Whether a name is meant as a GPU's, be it one that we know or not."""
    return arch.startswith(("sm_", "gfx"))


def arch_named(name: str) -> str:
    """An `--arch` or a `ttg.target` in our spelling, be the GPU one that we know or not."""
    arch = name.replace("cuda:", "sm_").removeprefix("hip:")
    return arch.removesuffix("a") if arch.removesuffix("a") in GPU_TARGETS else arch


def gpu_named(name: str) -> GpuTarget | None:
    return GPU_TARGETS.get(arch_named(name))
