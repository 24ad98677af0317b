"""What each kernel takes of a chip, and what it does in one launch."""

import re
from collections.abc import Sequence
from typing import Any

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.cpu.backend import assembly_of
from tt_opt.codegen.nvidia import toolkit
from tt_opt.interp.memory import Footprint
from tt_opt.runtime import sim
from tt_opt.runtime.arguments import Dim3
from tt_opt.tools.diff.sides import Side, copied, quietly
from tt_opt.tools.inspection import read_binary

Costs = dict[str, int]

_SASS_BYTES = 16  # Of one instruction.
_REGISTERS, _SPILLS, _SHARED = "registers", "stack and spills, bytes", "shared memory, bytes"
_THREADS, _CODE = "threads in a CTA", "instructions in the code"


def costs_of(side: Side, grid: Dim3, args: Sequence[Any]) -> Costs:
    costs: Costs = {}
    if side.code and "ptx" in side.code.asm:
        costs = _on_nvidia(side, side.code, grid, args)
    elif side.code:
        names = {"registers": _REGISTERS, "spills": _SPILLS, "shared": _SHARED, "threads": _THREADS}
        costs = {name: side.code.metadata[key] for key, name in names.items() if key in side.code.metadata}
        assembly = side.code.asm.get("amdgcn") or assembly_of(side.code.asm["llir"])
        costs[_CODE] = len(re.findall(r"(?m)^\t[a-z]", assembly))
    if side.interpret(grid, args, footprint := Footprint(), check_races=False):
        costs |= {"bytes that the IR loads": footprint.loaded_bytes, "bytes that the IR stores": footprint.stored_bytes}
    return costs


def _on_nvidia(side: Side, code: Artifacts, grid: Dim3, args: Sequence[Any]) -> Costs:
    """Of the version that this launch runs."""
    launcher = side.new_launcher(stats=True)
    assert isinstance(launcher, sim.Launcher) and launcher.stats
    with quietly():
        launcher(grid, copied(args))
    if not (started := launcher.latest):
        return {}
    total = launcher.stats.total
    return {
        **_of_cubin(code, started.symbol),
        _SHARED: started.shared_bytes,
        _THREADS: started.threads,
        "PTX instructions issued": total["instructions"],
        "requests to global memory": total["requests"],
        "bytes of global memory moved": launcher.stats.moved_bytes,
        "passes through shared memory": total["shared_phases"],
        "bank conflicts": total["bank_conflicts"],
    }


def _of_cubin(code: Artifacts, symbol: str) -> Costs:
    """A cubin that came with the PTX is the work of that compiler's own ptxas."""
    target = toolkit.ptx_target(code.asm["ptx"])
    try:
        flags = code.metadata.get("ptxas_flags", ())
        cubin = code.asm.get("cubin") or toolkit.assemble(code.asm["ptx"], target, flags).cubin
    except toolkit.Rejected:  # It may be for a later ptxas.
        return {}
    facts = read_binary(f"{symbol}.cubin", cubin).get(f"kernel {symbol}")
    if not facts:
        return {}
    spills, size = (int(facts[key].removesuffix(" bytes")) for key in ("stack and spills", "code"))
    return {_REGISTERS: facts["registers"], _SPILLS: spills, _CODE: size // _SASS_BYTES}


def table(first: Costs, second: Costs) -> list[str]:
    rows = [("", "A", "B", "")]
    for name in max(first, second, key=len) | first | second:
        a, b = first.get(name), second.get(name)
        change = f"{b / a - 1:+.1%}" if a and b is not None and a != b else ""
        rows.append((name, "" if a is None else f"{a:,}", "" if b is None else f"{b:,}", change))
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
