"""The CPUs that we compile for.

Code is generated for a baseline plus the features named here, never for all that LLVM knows about a CPU. So a library
can test for exactly the instructions that it may hold.
"""

import platform
from functools import cache
from typing import NamedTuple

X86_64, AARCH64 = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
CACHE_LINE_BYTES = 64

_V2 = frozenset({"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16"})
_V3 = _V2 | {"avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd"}
_ICELAKE = _V4 | {"avx512vnni", "avx512vbmi"}
AMX = frozenset({"amx-tile", "amx-bf16", "amx-int8"})
_SAPPHIRE = _ICELAKE | {"avx512bf16", "avxvnni"} | AMX
_ARMV8 = frozenset({"neon"})
_ARMV82 = _ARMV8 | {"lse", "dotprod"}

_X86_FEATURES = {
    "x86-64": frozenset[str](),
    **dict.fromkeys(("x86-64-v2", "nehalem", "westmere", "silvermont", "goldmont", "tremont"), _V2),
    "sandybridge": _V2 | {"avx"},
    "ivybridge": _V2 | {"avx", "f16c"},
    **dict.fromkeys(("x86-64-v3", "haswell", "broadwell", "skylake", "znver1", "znver2", "znver3"), _V3),
    **dict.fromkeys(("alderlake", "raptorlake", "meteorlake", "arrowlake", "sierraforest"), _V3 | {"avxvnni"}),
    **dict.fromkeys(("x86-64-v4", "skylake-avx512"), _V4),
    "cascadelake": _V4 | {"avx512vnni"},
    "cooperlake": _V4 | {"avx512vnni", "avx512bf16"},
    **dict.fromkeys(("icelake-client", "icelake-server", "tigerlake", "rocketlake"), _ICELAKE),
    "znver4": _ICELAKE | {"avx512bf16"},
    "znver5": _ICELAKE | {"avx512bf16", "avxvnni"},
    **dict.fromkeys(("sapphirerapids", "emeraldrapids", "graniterapids"), _SAPPHIRE),
}
_ARM_FEATURES = {
    **dict.fromkeys(("aarch64", "cortex-a53", "cortex-a57", "cortex-a72"), _ARMV8),
    **dict.fromkeys(("cortex-a55", "cortex-a76", "cortex-a78", "cortex-x1", "cortex-x2", "ampere1", "grace"), _ARMV82),
    **dict.fromkeys(("neoverse-n1", "neoverse-n2", "neoverse-v1", "neoverse-v2", "neoverse-v3"), _ARMV82),
    **dict.fromkeys(("apple-m1", "apple-m2", "apple-m3", "apple-m4"), _ARMV82),
}
CPU_NAMES = ("native", *_X86_FEATURES, *_ARM_FEATURES)


class CpuTarget(NamedTuple):
    triple: str
    tune: str  # The CPU whose timings LLVM schedules for.
    features: frozenset[str]

    @property
    def is_x86(self) -> bool:
        return self.triple == X86_64

    @property
    def is_amd(self) -> bool:
        return self.tune.startswith("znver")

    @property
    def baseline(self) -> str:
        return "x86-64" if self.is_x86 else "generic"

    @property
    def vector_bytes(self) -> int:
        if "avx512bw" in self.features:
            return 64
        return 32 if "avx2" in self.features else 16

    @property
    def lanes(self) -> int:
        """The 32-bit elements in a vector register."""
        return self.vector_bytes // 4

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32

    @property
    def has_fma(self) -> bool:
        return not self.features.isdisjoint(("fma", "neon"))

    @property
    def converts_f16(self) -> bool:
        return not self.features.isdisjoint(("f16c", "neon"))

    @property
    def has_wide_atomics(self) -> bool:
        return not self.features.isdisjoint(("cx16", "neon"))

    @property
    def has_slow_masked_stores(self) -> bool:
        """AMD runs those of AVX2 in microcode, and code for a level of x86-64 may well run there."""
        return not self.has("avx512f") and (self.is_amd or self.tune == "x86-64-v3")

    def has(self, *features: str) -> bool:
        return self.features.issuperset(features)

    def has_masked_access(self, element_bytes: int) -> bool:
        return self.has("avx512bw") or (self.has("avx2") and element_bytes >= 4)


@cache
def cpu_named(arch: str) -> CpuTarget | None:
    if arch == "native":
        return _host()
    if arch in _X86_FEATURES:
        return CpuTarget(X86_64, arch, _X86_FEATURES[arch])
    if arch in _ARM_FEATURES:
        return CpuTarget(AARCH64, "generic" if arch == "aarch64" else arch, _ARM_FEATURES[arch])
    return None


def _host() -> CpuTarget | None:
    import llvmlite.binding as llvm

    triple = {"x86_64": X86_64, "aarch64": AARCH64}.get(platform.machine())
    if triple is None or platform.system() != "Linux":
        return None
    present = {feature for feature, is_there in llvm.get_host_cpu_features().items() if is_there}
    return CpuTarget(
        triple, llvm.get_host_cpu_name(), _SAPPHIRE & present if triple == X86_64 else _ARMV8 | _ARMV82 & present
    )
