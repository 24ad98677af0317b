"""The card that stands for each architecture, with the names of PyTorch's device properties."""

from typing import NamedTuple

from tt_opt.targets.gpu import GPU_TARGETS, MAX_THREADS, RESERVED_SHARED_BYTES

_CARDS = {  # Name, multiprocessors, threads on each, GiB of memory, MiB of L2 cache.
    "sm_75": ("Tesla T4", 40, 1024, 16, 4),
    "sm_80": ("NVIDIA A100", 108, 2048, 80, 40),
    "sm_86": ("NVIDIA A10", 72, 1536, 24, 6),
    "sm_87": ("Orin", 16, 1536, 64, 4),
    "sm_89": ("NVIDIA L40S", 142, 1536, 48, 96),
    "sm_90": ("NVIDIA H100", 132, 2048, 80, 50),
    "sm_100": ("NVIDIA B200", 148, 2048, 180, 126),
    "sm_103": ("NVIDIA B300", 148, 2048, 270, 126),
    "sm_120": ("NVIDIA GeForce RTX 5090", 170, 1536, 32, 96),
    "sm_121": ("NVIDIA GB10", 48, 1536, 128, 24),
}


class Properties(NamedTuple):
    name: str
    gcnArchName: str
    major: int
    minor: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    total_memory: int
    L2_cache_size: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    shared_memory_per_block: int = 48 << 10
    max_threads_per_block: int = MAX_THREADS
    regs_per_multiprocessor: int = 1 << 16
    warp_size: int = 32
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    uuid: str = "00000000-0000-0000-0000-000000000000"
    # A stand-in's times say nothing of a GPU's. These, in kHz and bits, only keep estimates of peak rates finite.
    clock_rate: int = 1_000_000
    memory_clock_rate: int = 1_000_000
    memory_bus_width: int = 1024


def properties_of(arch: str) -> Properties:
    gpu, (name, multiprocessors, threads, memory_gib, l2_mib) = GPU_TARGETS[arch], _CARDS[arch]
    name = f"{name} (tt-opt)"  # So that no tuning result is filed under the real card's name.
    shared = gpu.shared_bytes, gpu.shared_bytes + (RESERVED_SHARED_BYTES if gpu.has_cp_async else 0)
    sizes = multiprocessors, threads, memory_gib << 30, l2_mib << 20
    return Properties(name, name, *divmod(gpu.capability, 10), *sizes, *shared)
