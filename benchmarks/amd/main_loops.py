"""Instructions, barriers and registers in the main loops of matmul and attention, beside Triton's. Needs no GPU.

python benchmarks/amd/main_loops.py gfx942
"""

import re
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import tt_opt

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

from support.corpus_cases import Case, case, cases
from support.triton_oracle import Refused, compile_case

# Corpus kernels with the blocks that are used in production: the last constants of the signature, and the warps.
LARGE = [
    ("matmul_f16", "128,128,64", 4),
    ("matmul_f16", "256,128,64", 8),
    ("matmul_bf16_b_transposed", "256,256,32", 8),
    ("flash_forward", "128,128,64", 4),
    ("flash_forward_causal_bf16_large_tile", "128,128,64", 8),
]


class Loop(NamedTuple):
    instructions: int
    barriers: int
    registers: int  # Of the whole kernel, with the accumulation registers.
    spilled_bytes: int


def basic_blocks(assembly: str) -> tuple[list[list[str]], list[list[int]]]:
    """Each block's opcodes, and its successors."""
    blocks: list[list[list[str]]] = [[]]
    labels = {}
    for line in assembly.splitlines():
        if label := re.match(r"(\.LBB\w+):", line):
            labels[label[1]] = len(blocks)
            blocks.append([])
        elif re.match(r"\t[a-z]", line):
            blocks[-1].append(line.split())
            blocks += [[]] * ("branch" in line or "s_endpgm" in line)
    successors = []
    for index, block in enumerate(blocks):
        name, *operands = block[-1] if block else [""]
        goes_on = name not in ("s_branch", "s_endpgm") and index + 1 < len(blocks)
        successors.append([index + 1] * goes_on + ([labels[operands[0]]] if "branch" in name else []))
    return [[words[0] for words in block] for block in blocks], successors


def main_loop(assembly: str) -> Loop | None:
    """The cycle of blocks with the most matrix instructions, all its branches counted."""
    blocks, successors = basic_blocks(assembly)

    def reached_from(start: int) -> set[int]:
        found, pending = set(), list(successors[start])
        while pending:
            if (block := pending.pop()) not in found:
                found.add(block)
                pending += successors[block]
        return found

    def matrix_instructions(opcodes: list[str]) -> int:
        return sum(name.startswith(("v_mfma", "v_wmma")) for name in opcodes)

    reach = [reached_from(start) for start in range(len(blocks))]
    cycles = [[name for b in reach[a] if a in reach[b] for name in blocks[b]] for a in range(len(blocks))]
    opcodes = max(cycles, key=matrix_instructions)
    if not matrix_instructions(opcodes):
        return None
    registers, spilled = (
        int(re.findall(rf"\.{key}:\s+(\d+)", assembly)[0]) for key in ("vgpr_count", "private_segment_fixed_size")
    )
    return Loop(len(opcodes), opcodes.count("s_barrier"), registers, spilled)


def workloads() -> list[tuple[str, Case]]:
    found = [(c.name, c) for c in cases() if c.name.startswith(("matmul", "flash"))]
    for name, blocks, warps in LARGE:
        small = case(name)
        signature = f"{small.spec['signature'].rsplit(',', 3)[0]},{blocks}"
        spec = small.spec | {"signature": signature, "num_warps": warps, "num_stages": 2}
        found.append((f"{name[:25]} {blocks}", Case(small.folder, spec)))
    return found


def main(arch: str) -> None:
    pairs = []
    print(f"{'ours / Triton':38}", *(f"{name:>13}" for name in Loop._fields))
    for label, workload in workloads():
        try:
            stages = compile_case(workload, arch).asm
        except Refused:
            continue
        theirs = main_loop(stages["amdgcn"])
        options = workload.options | {"disable": ["add-warps"]}  # The counts are for each wave.
        ours = theirs and main_loop(tt_opt.compile(stages["source"], arch=arch, **options).asm["amdgcn"])
        if ours and theirs:
            pairs.append((ours, theirs))
            print(f"{label:38}", *(f"{a:6} /{b:5}" for a, b in zip(ours, theirs)), flush=True)
    for index, name in enumerate(Loop._fields):
        ratios = [ours[index] / theirs[index] for ours, theirs in pairs if ours[index] and theirs[index]]
        mean = f"; geometric mean {geometric_mean(ratios):.2f}" if ratios else ""
        print(f"{name}: no more than Triton's in {sum(a[index] <= b[index] for a, b in pairs)} of {len(pairs)}{mean}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "gfx942")
