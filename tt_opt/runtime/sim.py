"""Launching GPU code in a simulator, from this compiler's metadata or from Triton's."""

import re
import struct
from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from tt_opt import amdsim, ptxsim
from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.findings.reports import Event, Finding, announce
from tt_opt.ir.locations import UNKNOWN, FileLocation, Location
from tt_opt.ptxsim.faults import Site
from tt_opt.runtime import triton_abi
from tt_opt.runtime.arguments import Dim3, LaunchError, Signature, host_array
from tt_opt.runtime.launches import Device, Resolver
from tt_opt.runtime.pointer_tables import pointed_at
from tt_opt.runtime.shared_ctas import Replay

_MAX_COOPERATING_CTAS = 1024  # So many the simulator runs at once when they wait for each other.
# So few clusters that a persistent kernel goes round its loop even on a small grid.
_DEVICE = Device(multiprocessors=1, resident_clusters=2)
_OWN_LIMITS = ("unsupported", "limit", "steps")  # These faults say nothing about the kernel.
_AMD_KINDS = {"bounds": "out-of-bounds", "alignment": "misaligned", "trap": "assert"}


class SimulationError(LaunchError):
    """The simulator found a fault. `kind` names the check, such as "race" or "deadlock"."""

    def __init__(self, fault: ptxsim.Fault | amdsim.Fault | Finding) -> None:
        super().__init__(str(fault))
        self.fault, self.kind = fault, fault.kind


class Started(NamedTuple):
    """What a launch has asked of an NVIDIA GPU."""

    symbol: str
    ctas: int
    threads: int
    shared_bytes: int


class Launcher:
    """`path` names the PTX in reports. `stats` adds up all launches. `max_steps` bounds one that might never end.

    With `keep_going`, faults in the use of an NVIDIA GPU's shared and tensor memory only collect in `passed_over`.
    """

    def __init__(
        self, artifacts: Artifacts, path: str | None = None, stats: bool = False, keep_going: bool = False
    ) -> None:
        self.metadata, self._asm = artifacts.metadata, artifacts.asm
        if stats and "ptx" not in self._asm:
            raise LaunchError("the simulator counts instructions only for NVIDIA code; leave out --stats")
        self.path = path or f"{self.metadata['name']}.ptx"
        self.stats = ptxsim.Stats() if stats else None
        self.max_steps: int | None = None
        self.passed_over: dict[Site, ptxsim.Fault] | None = {} if keep_going else None
        self.latest: Started | None = None
        self._kernels: dict[str, ptxsim.Kernel] = {}

    def __call__(self, grid: Dim3, args: Sequence[object]) -> None:
        args = [host_array(arg) if hasattr(arg, "__dlpack__") else arg for arg in args]
        hidden_race = None
        try:
            if "ptx" not in self._asm:
                self._launch_amd(grid, args)
            elif "format_version" in self.metadata:
                hidden_race = self._launch_ours(grid, args)
            else:
                self._launch_tritons(grid, args)
        except (ptxsim.Fault, amdsim.Fault) as fault:
            if fault.kind not in _OWN_LIMITS:
                announce(self.metadata["name"], _finding(self.metadata["name"], fault))
            raise SimulationError(fault) from None
        announce(self.metadata["name"], hidden_race)
        if hidden_race:
            raise SimulationError(hidden_race)

    def read_ptx(self) -> None:
        """Fails ahead of a launch if the PTX or its metadata is not fit for any."""
        is_ours = "format_version" in self.metadata
        try:
            self._kernel(self._resolver.plan.versions[0].symbol if is_ours else self.metadata["name"])
        except ptxsim.Fault as fault:
            raise SimulationError(fault) from None

    @cached_property
    def _resolver(self) -> Resolver:
        try:
            return Resolver(LaunchPlan.from_metadata(self.metadata))
        except (LookupError, TypeError, ValueError) as error:  # It may come from a file.
            raise LaunchError(f"the metadata is not as tt-translate writes it: {error!r}") from None

    def _kernel(self, name: str) -> ptxsim.Kernel:
        if name not in self._kernels:
            self._kernels[name] = ptxsim.Kernel(self._asm["ptx"], name, self.path)
        return self._kernels[name]

    @cached_property
    def _amd_kernel(self) -> amdsim.Kernel:
        if "llir" not in self._asm:
            raise LaunchError("the simulator runs an AMD GPU's LLVM IR, not its assembly; give the kernel's TTIR")
        return amdsim.Kernel(self._asm["llir"], self.metadata["threads"], self.metadata["warp_size"])

    def _launch_amd(self, grid: Dim3, args: Sequence[object]) -> None:
        kernel, signature = self._amd_kernel, Signature(self.metadata)
        if self.metadata.get("cooperative") and prod(grid) > 1:
            raise LaunchError("the simulator runs an AMD GPU's programs one after another, so none can cooperate")
        kernel.launch(grid, signature.pack(signature.convert(args)), _arrays(args), max_steps=self.max_steps)

    def _launch_ours(self, grid: Dim3, args: Sequence[object]) -> Finding | None:
        """Returns a race between programs that share a CTA."""
        plan, signature = self._resolver.plan, Signature(self.metadata)
        numbers = signature.convert(args)
        if 0 in grid:
            return None
        index, launch, maps = self._resolver.resolve(grid, numbers, lambda index: _DEVICE)
        version, ctas = plan.versions[index], (launch.x, launch.y, launch.z)
        if plan.cooperative and prod(ctas) > _MAX_COOPERATING_CTAS:
            raise LaunchError(f"a cooperative launch has at most {_MAX_COOPERATING_CTAS} CTAs here, not {prod(ctas)}")
        scratch = [ptxsim.allocate(launch.scratch_bytes)] if launch.scratch_bytes else []
        values = [*signature.pack(numbers), *(struct.pack("<I", size) for size in grid)]
        values += [ptxsim.TensorMap(*encoding).encode() for encoding, _ in maps]
        values += [struct.pack("<Q", buffer.ctypes.data) for buffer in scratch]
        taken = [values[position] for position in plan.parameter_order(version)]
        further, cluster = pointed_at(args, self.metadata.get("makes_pointers", False)), version.cluster[0]
        shares_ctas = prod(ctas) // cluster < prod(grid) and "ttir" in self.metadata
        replay = Replay(self.metadata, grid, args, further) if shares_ctas else None
        # Without the spare shared memory that a launch may ask for, in which a stray access would go unnoticed.
        buffers = _buffers(args, further, scratch)
        has_conflicts = self._run(version.symbol, ctas, version.threads, cluster, version.shared, taken, buffers)
        return replay.first_race(self.max_steps) if replay and has_conflicts else None

    def _launch_tritons(self, grid: Dim3, args: Sequence[object]) -> None:
        metadata, kernel = self.metadata, self._kernel(self.metadata["name"])
        triton_abi.check_metadata(metadata)
        cluster = metadata.get("num_ctas", 1)
        ctas = (grid[0] * cluster, grid[1], grid[2])
        scratch = triton_abi.scratch_buffers(metadata, ctas)
        parameters = triton_abi.parameters(kernel, metadata, args, len(scratch))
        parameters += [struct.pack("<Q", buffer.ctypes.data) for buffer in scratch]
        threads = (kernel.required_block or (32 * metadata["num_warps"],))[0]
        buffers = _buffers(args, pointed_at(args, metadata.get("makes_pointers", False)), scratch)
        self._run(metadata["name"], ctas, threads, cluster, metadata["shared"], parameters, buffers)

    def _run(
        self, name: str, ctas: Dim3, threads: int, cluster: int, shared_bytes: int, parameters: list[bytes],
        buffers: list[ptxsim.Buffer],
    ) -> bool:  # fmt: skip
        self.latest = Started(name, prod(ctas), threads, shared_bytes)
        return self._kernel(name).launch(
            ctas, (threads, 1, 1), parameters, buffers, shared_bytes=shared_bytes, cluster=(cluster, 1, 1),
            stats=self.stats, max_steps=self.max_steps, passed_over=self.passed_over,
        )  # fmt: skip


def _buffers(args: Sequence[object], further: list[np.ndarray], scratch: list[np.ndarray]) -> list[ptxsim.Buffer]:
    buffers = [ptxsim.Buffer(name, array) for name, array in _arrays(args)]
    buffers += [ptxsim.Buffer(f"the tensor at {array.ctypes.data:#x}", array) for array in further]
    return buffers + [ptxsim.Buffer("the scratch memory", buffer) for buffer in scratch]


def _finding(kernel: str, fault: ptxsim.Fault | amdsim.Fault) -> Finding:
    if isinstance(fault, amdsim.Fault):
        kind, place = _AMD_KINDS.get(fault.kind, fault.kind), re.fullmatch(r"(.*):(\d+):(\d+)", fault.place)
        loc = FileLocation(place[1], int(place[2]), int(place[3])) if place else UNKNOWN
        return Finding(kind, kernel, fault.message, [Event(fault.message, loc)])
    events = [Event(text, _location(site)) for text, site in [(fault.message, fault.site), *fault.notes]]
    return Finding(fault.kind, kernel, fault.message, events, element=fault.element)


def _location(site: Site | None) -> Location:
    """The line of the user's program, or else that of the PTX."""
    return FileLocation(*(site.source or (site.path, site.line, 1))) if site else UNKNOWN


def _arrays(args: Sequence[object]) -> list[tuple[str, np.ndarray]]:
    """The memory that a kernel may touch, with its names in reports."""
    return [(f"argument {index}", arg) for index, arg in enumerate(args) if isinstance(arg, np.ndarray)]
