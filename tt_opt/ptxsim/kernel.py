"""Loading PTX and launching one of its entries."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf, prod

import numpy as np

from tt_opt.ir.collector import collector_paused
from tt_opt.ptxsim import scheduler
from tt_opt.ptxsim.decoding import decode
from tt_opt.ptxsim.faults import Fault, Site
from tt_opt.ptxsim.machine import Launch
from tt_opt.ptxsim.memory import Buffer, GlobalMemory
from tt_opt.ptxsim.parser import parse
from tt_opt.ptxsim.program import Program
from tt_opt.ptxsim.special import Dim3
from tt_opt.ptxsim.stats import Counters, Stats
from tt_opt.ptxsim.types import Array

_MAX_THREADS = 1024
_MAX_CTAS_PER_CLUSTER = 16
_MAX_BYTES = {"shared": 227 << 10, "local": 512 << 10, "param": 32 << 10, "global": 1 << 32}
_ALLOCATION_ALIGNMENT = 256


def allocate(size_bytes: int) -> Array:
    """Zeroed bytes, aligned as a GPU's allocations are."""
    spare = np.zeros(size_bytes + _ALLOCATION_ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % _ALLOCATION_ALIGNMENT :][:size_bytes]


def _check_size(space: str, size_bytes: int) -> None:
    if not 0 <= size_bytes <= _MAX_BYTES.get(space, 0):
        raise Fault("invalid", f"no GPU gives a kernel {size_bytes} bytes of {space} memory")


@lru_cache(4)  # A test often launches one text again, through a new launcher.
def _load(ptx: str, name: str | None, path: str) -> Program:
    with collector_paused():
        module = parse(ptx, path)
        entries = {function.name: function for function in module.functions.values() if function.is_entry}
        if name not in entries and (name is not None or len(entries) != 1):
            known = ", ".join(entries) or "none"
            raise Fault("invalid", f"{path} has no kernel {name or 'to choose'}; it has: {known}")
        return decode(module, entries[name or next(iter(entries))])


class Kernel:
    """Every instruction is decoded here, so an unknown one is a `Fault` even if it would never run."""

    def __init__(self, ptx: str, name: str | None = None, path: str = "<ptx>") -> None:
        self._program = _load(ptx, name, path)
        for space, size_bytes in self._program.space_bytes.items():
            _check_size(space, size_bytes)
        self._variables = allocate(self._program.space_bytes.get("global", 0))
        for symbol in self._program.symbols:
            if symbol.space == "global":
                self._variables[symbol.offset :][: len(symbol.variable.initial)] = list(symbol.variable.initial)

    @property
    def parameter_sizes(self) -> list[int]:
        return [parameter.size_bytes for parameter in self._program.entry.parameters]

    @property
    def parameter_types(self) -> list[str]:
        return [parameter.type.name for parameter in self._program.entry.parameters]

    @property
    def required_block(self) -> Dim3 | None:
        return self._directive("reqntid")

    @property
    def required_cluster(self) -> Dim3 | None:
        return self._directive("reqnctapercluster")

    def launch(
        self,
        grid: Dim3,
        block: Dim3,
        parameters: Sequence[bytes],
        buffers: Sequence[Buffer],
        *,
        shared_bytes: int = 0,
        cluster: Dim3 | None = None,
        stats: Stats | None = None,
        max_steps: int | None = None,
        passed_over: dict[Site, Fault] | None = None,
    ) -> bool:
        """`grid` counts CTAs. Pointers among `parameters` are host addresses, and only `buffers` may be touched.

        With `passed_over`, the faults of accesses to shared and tensor memory go there and do not end the run.
        Returns whether any accesses to global memory have conflicted. They were ordered, or this would have raised.
        """
        program, cluster = self._program, cluster or self.required_cluster or (1, 1, 1)
        self._check_shape(grid, block, cluster)
        _check_size("shared", shared_bytes + program.space_bytes.get("shared", 0))
        packed = self._pack(parameters)
        memory = GlobalMemory([*buffers, Buffer("the parameters", packed), Buffer("the variables", self._variables)])
        counters = Counters(len(program.steps)) if stats else None
        launch = Launch(
            program, grid, block, cluster, shared_bytes, memory, packed, self._variables, counters,
            inf if max_steps is None else max_steps, passed_over,
        )  # fmt: skip
        with np.errstate(all="ignore"):
            scheduler.run(launch)
        if stats and counters:
            stats.add(program, counters)
        return launch.shadow.has_met

    def _directive(self, name: str) -> Dim3 | None:
        x, y, z, *_ = *(self._program.entry.directives.get(name) or (0,)), 1, 1
        return (x, y, z) if x else None

    def _check_shape(self, grid: Dim3, block: Dim3, cluster: Dim3) -> None:
        most_threads = prod(self._directive("maxntid") or (_MAX_THREADS,))
        if block != (self.required_block or block) or not 1 <= prod(block) <= min(most_threads, _MAX_THREADS):
            needed = self.required_block or f"at most {most_threads}"
            raise Fault("invalid", f"a block of {block} threads is launched, but the kernel takes {needed}")
        if not 1 <= prod(cluster) <= _MAX_CTAS_PER_CLUSTER:
            raise Fault("invalid", f"a cluster has 1 to {_MAX_CTAS_PER_CLUSTER} CTAs, not {prod(cluster)}")
        if cluster != (self.required_cluster or cluster) or any(size % part for size, part in zip(grid, cluster)):
            raise Fault("invalid", f"a grid of {grid} cannot run in this kernel's clusters of {cluster}")

    def _pack(self, parameters: Sequence[bytes]) -> Array:
        sizes = [len(parameter) for parameter in parameters]
        if sizes != self.parameter_sizes:
            raise Fault("invalid", f"the kernel takes parameters of {self.parameter_sizes} bytes, not {sizes}")
        packed = allocate(self._program.space_bytes.get("param", 0))
        symbols = [symbol for symbol in self._program.symbols if symbol.space == "param"]
        for symbol, parameter in zip(symbols, parameters):
            packed[symbol.offset :][: len(parameter)] = np.frombuffer(parameter, np.uint8)
        packed.flags.writeable = False
        return packed
