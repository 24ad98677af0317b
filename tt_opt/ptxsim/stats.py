"""Counts for tuning a kernel without hardware: instructions, global sectors and bank conflicts, by source line."""

import linecache
import os
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tt_opt.ptxsim.program import Program
from tt_opt.ptxsim.types import Array

_SECTOR_BYTES = 32
_BANKS = 32
_MAX_OPCODES = 12
_FIELDS = ("instructions", "requests", "sectors", "global_bytes", "shared_phases", "bank_conflicts", "bulk_bytes")


class Counters:
    """The counts of one launch, for each step."""

    def __init__(self, steps: int) -> None:
        self.counts = {name: [0] * steps for name in _FIELDS}

    def instruction(self, step: int, warps: int) -> None:
        self.counts["instructions"][step] += warps

    def global_access(self, step: int, threads: Array, addresses: Array, size: int) -> None:
        warps = threads >> 5
        self.counts["requests"][step] += len(np.unique(warps))
        self.counts["sectors"][step] += len(np.unique(addresses // _SECTOR_BYTES * 32 + warps))
        self.counts["global_bytes"][step] += size * len(np.unique(addresses * 32 + warps))

    def bulk_access(self, step: int, size_bytes: int) -> None:
        self.counts["bulk_bytes"][step] += size_bytes

    def shared_access(self, step: int, threads: Array, addresses: Array, size: int) -> None:
        """A warp is served 128 bytes' worth of lanes at a time. Each further word wanted from a bank costs a pass."""
        unit = max(size, 4)
        slots = _BANKS * 4 // unit
        wanted = np.unique((threads // slots) << 40 | addresses // unit)
        phases = np.unique(wanted >> 40, return_inverse=True)[1]
        count = int(phases.max()) + 1
        depth = np.bincount(phases * slots + wanted % slots, minlength=count * slots).reshape(count, slots).max(1)
        self.counts["shared_phases"][step] += count
        self.counts["bank_conflicts"][step] += int(depth.sum()) - count


@dataclass
class Stats:
    """Pass one to a launch to have it filled in. Instructions are counted once for each warp that issues them."""

    lines: dict[tuple[str, int], Counter[str]] = field(default_factory=dict)
    opcodes: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> Counter[str]:
        return sum(self.lines.values(), Counter())

    @property
    def moved_bytes(self) -> int:
        """Of global memory: whole sectors for the threads' requests, and what TMA moves."""
        return self.total["sectors"] * _SECTOR_BYTES + self.total["bulk_bytes"]

    def add(self, program: Program, counters: Counters) -> None:
        for index, step in enumerate(program.steps):
            if issued := counters.counts["instructions"][index]:
                site = program.site(index)
                place = (site.source.file, site.source.line) if site.source else (site.path, 0)
                counts = {name: column[index] for name, column in counters.counts.items()}
                self.lines.setdefault(place, Counter()).update(counts)
                self.opcodes[_family(step.statement.opcode)] += issued

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [
            ("line", "instructions", "requests", "sectors/request", "used", "shared", "conflicts", "")
        ]
        for (file, line), counts in sorted(self.lines.items()):
            name = f"{os.path.basename(file)}:{line}" if line else "(no line)"
            rows.append((name, *_cells(counts), linecache.getline(file, line).strip()[:60]))
        rows.append(("total", *_cells(self.total), ""))
        widths = [max(len(row[column]) for row in rows) for column in range(7)]
        table = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:7], widths[1:]), row[7]]).rstrip() for row in rows
        ]
        common = ", ".join(f"{name} {count}" for name, count in self.opcodes.most_common(_MAX_OPCODES))
        return "\n".join([*table, f"most issued: {common}"])


def _family(opcode: str) -> str:
    name, *rest = opcode.split(".")
    detail = [part for part in rest if part.startswith(("global", "shared", "local", "param"))]
    if name in ("cp", "wgmma", "tcgen05", "mbarrier"):
        detail = rest
    return ".".join([name, *detail[:1]])


def _cells(counts: Counter[str]) -> list[str]:
    cells = [str(counts["instructions"]), "", "", "", "", ""]
    if counts["requests"]:
        used = counts["global_bytes"] / (counts["sectors"] * _SECTOR_BYTES)
        cells[1:4] = str(counts["requests"]), f"{counts['sectors'] / counts['requests']:.1f}", f"{used:.0%}"
    if counts["shared_phases"]:
        cells[4:6] = str(counts["shared_phases"]), str(counts["bank_conflicts"])
    return cells
