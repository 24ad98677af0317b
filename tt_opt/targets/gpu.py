"""The GPUs that we compile for, each as one row of facts.

Passes and emitters ask a row what the chip has. They never compare its name or its compute capability: a higher
number does not mean more (sm_120 lacks sm_100's tensor memory, and sm_103 its int8 `tcgen05.mma`).
To add a GPU, copy the row of its nearest relative and say what differs.
"""

from typing import NamedTuple

from tt_opt.targets import amd

MAX_THREADS = 1024  # In one CTA.
WARPS_PER_GROUP = 4  # They run a `wgmma` together, reach all rows of tensor memory, and trade registers as one.
LINE_BYTES, SECTOR_BYTES = 128, 32  # A line of the caches, and the part of one that is read at a time.
RESERVED_SHARED_BYTES = 1024  # What the driver takes for each CTA, from sm_80 on.
PADDED_FP4 = 14  # The driver's CUtensorMapDataType for 4-bit elements that take a byte each in shared memory.


class MmaSync(NamedTuple):
    """The shape m`rows`n8k`depth` of `mma.sync`, for operands of a type as PTX names it."""

    operand: str
    rows: int
    depth: int


class GpuTarget(NamedTuple):
    arch: str
    vendor: str  # "nvidia" or "amd".
    capability: int  # NVIDIA's compute capability, times ten; 0 for AMD. It names the chip to the driver and libdevice.
    warp_size: int
    shared_bytes: int  # The most that one CTA may use.
    ptx_version: int = 87  # What we write: 8.7, or the first version to know the chip if that is later.
    is_arch_specific: bool = False  # Code uses the chip's `a` variant, and so runs on no later chip.
    is_tegra: bool = False  # A system on a chip, whose cubins run on no other GPU.
    clock_nanoseconds: int = 10  # One tick of AMD's real-time counter.

    # Matrix instructions.
    mma_sync: tuple[MmaSync, ...] = ()
    has_fp8_mma: bool = False  # At full speed, though with a short accumulator. Other chips emulate it through f16.
    has_wgmma: bool = False
    has_tcgen05: bool = False  # And with it tensor memory, and TMA's scatters.
    has_int8_tcgen05: bool = False
    matrix_cores: tuple[amd.MatrixInstruction, ...] = ()  # MFMA or WMMA.
    mfma_version: int = 0  # The generation of CDNA, as `#ttg.amd_mfma` gives it.
    mfma_flushes_denormals: bool = False  # MFMA on f16 and bf16 takes them for zero.

    # Copies.
    has_cp_async: bool = False  # And with it mbarriers.
    has_eviction_policies: bool = False  # For L2.
    has_ldmatrix: bool = False
    has_stmatrix: bool = False
    has_tma: bool = False  # And with it mbarriers that count bytes, proxy fences and `elect`.
    has_tma_gather: bool = False
    has_launch_control: bool = False  # A running cluster can cancel one that has not started.
    has_small_tensor_fault: bool = False  # The driver may encode a small tensor's map so that TMA faults beyond it.

    # Arithmetic, conversions and atomics.
    has_bf16: bool = False  # NVIDIA's conversions to it, and its FMA.
    has_packed_floats: bool = False  # Pairs of bf16, and not only of f16, can be added, multiplied and compared.
    has_fp8: bool = False  # NVIDIA's conversions of e4m3 and e5m2.
    has_fast_f64: bool = False
    has_redux: bool = False
    has_vector_atomics: bool = False  # Additions of 16 bytes of floats, bf16 among them.

    # Launches.
    has_clusters: bool = False
    has_setmaxnreg: bool = False  # Warp groups can trade registers.
    has_dependent_launch: bool = False  # A kernel may start before the one ahead of it ends.

    @property
    def is_nvidia(self) -> bool:
        return self.vendor == "nvidia"

    @property
    def attribute(self) -> str:
        """The value of a module's `ttg.target`."""
        return f"cuda:{self.capability}" if self.is_nvidia else f"hip:{self.arch}"

    @property
    def processor(self) -> str:
        """The name that LLVM and ptxas take."""
        return f"{self.arch}a" if self.is_arch_specific else self.arch

    @property
    def newest_compatible(self) -> int:
        """The highest capability that runs this chip's cubins: normally the last one of its generation."""
        return self.capability if self.is_arch_specific or self.is_tegra else self.capability // 10 * 10 + 9

    def mma_for(self, operand: str) -> MmaSync | None:
        return next((shape for shape in self.mma_sync if shape.operand == operand), None)


_TURING_MMA = MmaSync("f16", 16, 8), MmaSync("s8", 8, 16)
_AMPERE_MMA = MmaSync("f16", 16, 16), MmaSync("bf16", 16, 16), MmaSync("tf32", 16, 8), MmaSync("s8", 16, 32)
_ADA_MMA = *_AMPERE_MMA, MmaSync("e4m3", 16, 32), MmaSync("e5m2", 16, 32)
_F64_MMA, _WIDE_F64_MMA = MmaSync("f64", 8, 4), MmaSync("f64", 16, 8)

# fmt: off
_SM_75 = GpuTarget("sm_75", "nvidia", 75, 32, 65_536, mma_sync=_TURING_MMA, has_ldmatrix=True)
_SM_80 = _SM_75._replace(
    arch="sm_80", capability=80, shared_bytes=166_912, mma_sync=(*_AMPERE_MMA, _F64_MMA),
    has_cp_async=True, has_eviction_policies=True, has_bf16=True, has_fast_f64=True, has_redux=True)
_SM_86 = _SM_80._replace(arch="sm_86", capability=86, shared_bytes=101_376, has_fast_f64=False)
_SM_87 = _SM_80._replace(arch="sm_87", capability=87, is_tegra=True, has_fast_f64=False)
_SM_89 = _SM_86._replace(arch="sm_89", capability=89, mma_sync=(*_ADA_MMA, _F64_MMA), has_fp8=True, has_fp8_mma=True)
_SM_90 = _SM_80._replace(
    arch="sm_90", capability=90, shared_bytes=232_448, is_arch_specific=True, mma_sync=(*_ADA_MMA, _WIDE_F64_MMA),
    has_wgmma=True, has_stmatrix=True, has_tma=True, has_fp8=True, has_vector_atomics=True,
    has_clusters=True, has_setmaxnreg=True, has_dependent_launch=True, has_packed_floats=True)
_SM_100 = _SM_90._replace(
    arch="sm_100", capability=100, mma_sync=_SM_89.mma_sync, has_wgmma=False, has_tcgen05=True, has_int8_tcgen05=True,
    has_tma_gather=True, has_launch_control=True, has_small_tensor_fault=True)
_SM_103 = _SM_100._replace(arch="sm_103", capability=103, ptx_version=88, has_int8_tcgen05=False, has_fast_f64=False)
_SM_120 = _SM_100._replace(
    arch="sm_120", capability=120, shared_bytes=101_376, has_fp8_mma=True, has_tcgen05=False, has_int8_tcgen05=False,
    has_fast_f64=False)
_SM_121 = _SM_120._replace(arch="sm_121", capability=121, ptx_version=88)
_GFX942 = GpuTarget("gfx942", "amd", 0, 64, 65_536, matrix_cores=amd.CDNA3, mfma_version=3, has_fast_f64=True)
_GFX90A = _GFX942._replace(
    arch="gfx90a", clock_nanoseconds=40, matrix_cores=amd.CDNA2, mfma_version=2, mfma_flushes_denormals=True)
_GFX950 = _GFX942._replace(arch="gfx950", shared_bytes=163_840, matrix_cores=amd.CDNA4, mfma_version=4)
_GFX1100 = GpuTarget("gfx1100", "amd", 0, 32, 65_536, matrix_cores=amd.RDNA3)
# fmt: on

_NVIDIA = _SM_75, _SM_80, _SM_86, _SM_87, _SM_89, _SM_90, _SM_100, _SM_103, _SM_120, _SM_121
GPU_TARGETS = {target.arch: target for target in (*_NVIDIA, _GFX90A, _GFX942, _GFX950, _GFX1100)}
DEFAULT_GPU = _SM_90


def is_gpu_arch(arch: str) -> bool:
    """Whether a name is meant as a GPU's, be it one that we know or not."""
    return arch.startswith(("sm_", "gfx"))


def arch_named(name: str) -> str:
    """An `--arch` or a `ttg.target` in our spelling, be the GPU one that we know or not."""
    arch = name.replace("cuda:", "sm_").removeprefix("hip:")
    return arch.removesuffix("a") if arch.removesuffix("a") in GPU_TARGETS else arch


def gpu_named(name: str) -> GpuTarget | None:
    return GPU_TARGETS.get(arch_named(name))
