"""The state of a launch, of a cluster and of a CTA."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod

import numpy as np

from tt_opt.ptxsim.bulk_stores import BulkStores
from tt_opt.ptxsim.faults import Fault, Site
from tt_opt.ptxsim.flights import Flight
from tt_opt.ptxsim.global_races import GlobalRaces, Handovers
from tt_opt.ptxsim.memory import RANK_SHIFT, SHARED_BASE, GlobalMemory, LocalMemory, SharedMemory, Space, poison
from tt_opt.ptxsim.ordering import WHOLE_WARP, Accessor, Ordering
from tt_opt.ptxsim.program import Program, Registers, Symbol, align_up
from tt_opt.ptxsim.shadow import Shadow
from tt_opt.ptxsim.special import SPECIAL_REGISTERS, Dim3, coordinates
from tt_opt.ptxsim.stats import Counters
from tt_opt.ptxsim.synchronization import Barriers, ClusterBarrier, Mbarrier
from tt_opt.ptxsim.tensor_memory import TensorMemory
from tt_opt.ptxsim.threads import WARP, Threads
from tt_opt.ptxsim.types import STORAGE, Array


@dataclass
class Launch:
    program: Program
    grid: Dim3
    block: Dim3
    cluster_shape: Dim3
    dynamic_shared_bytes: int
    memory: GlobalMemory
    parameters: Array
    variables: Array
    stats: Counters | None
    max_steps: float
    passed_over: dict[Site, Fault] | None  # The first at each instruction, if the run is to keep going.
    steps: int = 0
    loaded_parameters: dict[tuple[int, int], Array] = field(default_factory=dict)  # By their offset and size.
    # Counts what could end a wait: changes to global memory and to mbarriers.
    changes: int = 0
    # Set when nothing else can run, so that `try_wait` gives up as it would on the hardware.
    is_timing_out: bool = False
    # For each tensor map made on the device, the CTAs that have acquired it since.
    tensor_map_users: dict[int, set[Dim3]] = field(default_factory=dict)
    bulk_stores: BulkStores = field(default_factory=BulkStores)

    def found(self, fault: Fault, step: int) -> None:
        """A fault in an access to shared or tensor memory, after which the hardware would go on."""
        if self.passed_over is None:
            raise fault
        fault.site = self.program.site(step)
        self.passed_over.setdefault(fault.site, fault)

    @property
    def clusters(self) -> Dim3:
        x, y, z = (size // part for size, part in zip(self.grid, self.cluster_shape))
        return x, y, z

    @cached_property
    def shadow(self) -> Shadow:
        return Shadow(*self.memory.writable, self.program.smallest_global_access_bytes)

    @cached_property
    def handovers(self) -> Handovers:
        return Handovers(self.shadow)

    @cached_property
    def unstarted(self) -> Iterator[int]:
        """The numbers of the clusters that have neither started nor been cancelled."""
        return iter(range(prod(self.clusters)))

    @property
    def ctas_per_cluster(self) -> int:
        return prod(self.cluster_shape)

    @cached_property
    def warps_per_cta(self) -> int:
        return -(-prod(self.block) // WARP)

    @cached_property
    def dynamic_shared_offset(self) -> int:
        alignments = [symbol.variable.alignment for symbol in self.program.symbols if symbol.space == "dynamic"]
        return align_up(self.program.space_bytes.get("shared", 0), max(alignments, default=1))

    @property
    def shared_bytes(self) -> int:
        return self.dynamic_shared_offset + self.dynamic_shared_bytes

    @cached_property
    def initial_registers(self) -> Registers:
        threads = self.warps_per_cta * WARP
        undefined = {bits: poison(threads * bits // 8).view(STORAGE[bits]) for bits in STORAGE if bits > 1}
        undefined[1] = np.zeros(threads, bool)
        registers = [undefined[bits] for bits in self.program.register_bits]
        for (value, bits), index in self.program.constants.items():
            registers[index] = _constant(threads, value, bits)
        return registers


@lru_cache(1024)
def _constant(threads: int, value: int, bits: int) -> Array:
    return np.full(threads, value % (1 << bits), STORAGE[bits])


class Cluster:
    def __init__(self, launch: Launch, index: int) -> None:
        self.launch = launch
        self.id: Dim3 = coordinates(index, launch.clusters)
        self.ordering = Ordering(launch.ctas_per_cluster, launch.warps_per_cta)
        self.shared = SharedMemory(self)
        self.global_races = GlobalRaces(self, index)
        self.mbarriers: dict[int, Mbarrier] = {}
        self.barrier = ClusterBarrier(self.ordering)
        self.ctas = [Cta(self, rank) for rank in range(launch.ctas_per_cluster)]


class Cta:
    """A register is an array with an element for each thread. It is replaced, never changed in place."""

    def __init__(self, cluster: Cluster, rank: int) -> None:
        launch = cluster.launch
        self.launch: Launch = launch
        self.cluster: Cluster = cluster
        self.rank: int = rank
        self.ordering, self.shared = cluster.ordering, cluster.shared
        inner = coordinates(rank, launch.cluster_shape)
        x, y, z = (outer * size + part for outer, size, part in zip(cluster.id, launch.cluster_shape, inner))
        self.id: Dim3 = x, y, z
        self.first_warp = rank * launch.warps_per_cta
        self.thread_ids: Array = np.arange(launch.warps_per_cta * WARP)
        self.live = Threads(self.thread_ids < prod(launch.block))
        self.pc = 0
        self.has_polled = False
        self.flights: list[Flight] = []
        self.ever_flown: set[int] = set()
        self.barriers = Barriers(self.ordering, self.first_warp)
        self.fenced_wgmma_warps = 0
        self.register_budget = np.full(launch.warps_per_cta, launch.program.entry.directives.get("maxnreg") or 0)
        self.spare_registers = 0
        local = LocalMemory(len(self.thread_ids), launch.program.space_bytes.get("local", 0))
        self.spaces: dict[str, Space] = {"global": launch.memory, "shared": self.shared, "local": local}
        self.registers = self._first_registers()

    def __str__(self) -> str:
        return f"CTA ({self.id[0]}, {self.id[1]}, {self.id[2]})"

    @cached_property
    def tensor_memory(self) -> TensorMemory:
        return TensorMemory(self.ordering, self.launch)

    def warps(self, threads: Threads) -> Array:
        """The warps of these threads, as the cluster numbers them."""
        return threads.warps + self.first_warp if self.rank else threads.warps

    def slots(self, within_cta: Array) -> Array:
        return within_cta + (self.first_warp << 6) if self.rank else within_cta

    def accessor(self, active: Threads, as_warps: bool = False) -> Accessor:
        slots = active.warp_of_each << 6 | WHOLE_WARP if as_warps else active.slots
        return self.ordering.threads(self.slots(slots), self.pc)

    def warp_accessor(self, active: Threads) -> Accessor:
        """With one row for each warp, not for each thread."""
        return self.ordering.threads(self.warps(active) << 6 | WHOLE_WARP, self.pc)

    def count_banks(self, threads: Array, addresses: Array, size: int) -> None:
        if self.launch.stats:
            self.launch.stats.shared_access(self.pc, threads, addresses, size)

    def address_of(self, symbol: Symbol) -> int:
        if symbol.space in ("shared", "dynamic"):
            start = self.launch.dynamic_shared_offset if symbol.space == "dynamic" else 0
            return (self.rank << RANK_SHIFT) + SHARED_BASE + start + symbol.offset
        return symbol.offset + (self.launch.variables.ctypes.data if symbol.space == "global" else 0)

    def _first_registers(self) -> Registers:
        program, registers = self.launch.program, self.launch.initial_registers.copy()
        values = {index: SPECIAL_REGISTERS[name][1](self) for name, index in program.special_registers.items()}
        values |= {index: self.address_of(symbol) for (symbol, _), index in program.addresses.items()}
        for index, value in values.items():
            threads, bits = len(self.thread_ids), program.register_bits[index]
            registers[index] = (
                _constant(threads, value, bits) if isinstance(value, int) else value.astype(STORAGE[bits])
            )
        return registers
