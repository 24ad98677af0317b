"""The way around a fault of all releases of ptxas: it may take a sum that `wgmma` has added to for the one before.

    wgmma {%r1, …};  wait;  max %a, %r1, 0
    wgmma {%r1, …};  wait;  max %b, %r1, 0        ptxas makes %a and %b one value

That takes the same instruction on the same register, with no start or end of a loop between the two. So before the
second one the register is XORed with a zero that ptxas cannot see through.
"""

import re
from itertools import pairwise

# Lane 0 is greater than no lane, so the lowest bit of this mask is zero.
OPAQUE_ZERO = ".reg .b32 zero; mov.b32 zero, %lanemask_gt; and.b32 zero, zero, 1;"

_SUMS = re.compile(r"wgmma\.mma_async\S*\s*\{([^}]*)\}")
_GROUP_END = "wgmma.commit_group"
REGISTER = re.compile(r"%r\d+")
_LABEL_OR_BRANCH = re.compile(r"(?m)^(\$\w+):|\bbra(?:\.uni)?\s+(\$\w+);")
# An opcode, and the operands that follow its result.
_COMPUTATION = re.compile(r"\b([a-z][\w.:]*)\s+(?:\{[^}]*\}|[%\w|]+),([^;]*);")


def with_distinct_rereads(function: str) -> str:
    """The function must keep its loops: unrolling could bring two such instructions together."""
    if not _adds_twice(function):
        return function
    cuts = sorted({0, len(function), *_ends_of_loops(function)})
    stretches = [function[start:end] for start, end in pairwise(cuts)]
    return "".join(_mended(stretch) if _adds_twice(stretch) else stretch for stretch in stretches)


def _ends_of_loops(function: str) -> list[int]:
    labels: dict[str, int] = {}
    ends = []
    for found in _LABEL_OR_BRANCH.finditer(function):
        if found[1]:
            labels[found[1]] = found.start()
        elif found[2] in labels:
            ends += [labels[found[2]], found.end()]
    return ends


def _adds_twice(stretch: str) -> bool:
    """Whether a register is a result in two groups of `wgmma`s."""
    groups = [{*REGISTER.findall(" ".join({*_SUMS.findall(group)}))} for group in stretch.split(_GROUP_END)[:-1]]
    return sum(map(len, groups)) > len(set().union(*groups))


def _mended(stretch: str) -> str:
    readers: dict[str, set[str]] = {}  # For each register of sums, the opcodes that have read it since a `wgmma`,
    earlier: dict[str, set[str]] = {}  # and those that did before that.
    lines, group = [], 1
    for line in stretch.split("\n"):
        if sums := _SUMS.search(line):
            for register in REGISTER.findall(sums[1]):
                earlier.setdefault(register, set()).update(readers.get(register, ()))
                readers[register] = set()
        elif _GROUP_END in line:
            group += 1
        else:
            for opcode, operands in _COMPUTATION.findall(line):
                for register in filter(readers.__contains__, REGISTER.findall(operands)):
                    if opcode in earlier[register]:
                        lines.append(_disguise(register, group))
                        earlier[register] |= readers.pop(register)
                    else:
                        readers[register].add(opcode)
        lines.append(line)
    return "\n".join(lines)


def _disguise(register: str, group: int) -> str:
    """Each group of `wgmma`s has a zero of its own, or two of these would be the same instruction in their turn."""
    return f"\t{{ {OPAQUE_ZERO} mul.lo.u32 zero, zero, {group}; xor.b32 {register}, {register}, zero; }}"
