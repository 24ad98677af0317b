"""The faults that releases of ptxas are known to have, and the ways around them."""

import re
from collections.abc import Sequence
from functools import partial

from tt_opt.codegen.nvidia.cubins import machine_code
from tt_opt.codegen.nvidia.ptxas_rereads import OPAQUE_ZERO, REGISTER, with_distinct_rereads
from tt_opt.ir.graphs import reachable

Release = tuple[int, int]

# These write wrong shared-memory addresses in some Hopper kernels, and it is not known in which.
UNSOUND_FOR_HOPPER = ((12, 8), (13, 0))

# Earlier releases may reuse the input registers of a `wgmma` in flight. From this one on, ptxas may instead take two
# `wgmma`s that differ only in their descriptors for the same, and drop one.
_WGMMA_CHANGE = (13, 3)
_WGMMA = "wgmma.mma_async"
_GMMA_OPCODES = (0x1F0, 0x1F1, 0x1F3)  # The low 9 bits of HGMMA, IGMMA and QGMMA.
_INSTRUCTION_BYTES = 16
_ZERO_REGISTER = 0xFF  # The destination of a GMMA that only commits a group.
_WGMMA_FROM_REGISTERS = re.compile(r"wgmma\.mma_async\S*\s*\{[^}]*\},\s*\{([^}]*)\}")
_WGMMA_WAIT = re.compile(r"(wgmma\.wait_group\.sync\.aligned)\s+\d+")
_COPY = re.compile(r"(?:mov|ld\.param)\.\w32\s+(%r\d+), ([^{;]+);")
_READS_A_VECTOR = re.compile(r"(?:@!?%p\d+\s+)?\b(?:st|stmatrix|mma|red)\.[^;{]*\{[^;]*;")
_FUNCTION_START = re.compile(r"(?m)^(?=(?:\.visible )?\.(?:entry|func)\b)")


def safe_ptx(ptx: str, release: Release) -> str:
    def safe(function: str) -> str:
        function = _with_hidden_constants(function) if may_drop_wgmmas(release) else _with_full_waits(function)
        return _without_unrolling(with_distinct_rereads(function))

    if _WGMMA not in ptx:
        return ptx
    return "".join(safe(function) if _WGMMA in function else function for function in _FUNCTION_START.split(ptx))


def _with_hidden_constants(function: str) -> str:
    """ptxas sets a constant among a `wgmma`'s A registers just before it, though an earlier store reads the same four.

    So every other instruction that reads such a vector gets a copy of the constant that ptxas cannot see through.
    """
    vectors = [set(REGISTER.findall(words)) for words in _WGMMA_FROM_REGISTERS.findall(function)]
    sources = dict(_COPY.findall(function)) if vectors else {}
    constants = {word for vector in vectors for word in vector if _is_constant(word, sources)}
    if not constants:
        return function
    companions = {word for vector in vectors if vector & constants for word in vector} - constants

    def hide(instruction: re.Match[str]) -> str:
        words = set(REGISTER.findall(instruction[0]))
        if not (words & companions and (hidden := {word: f"hidden_{word[1:]}" for word in sorted(words & constants)})):
            return instruction[0]
        lines = [OPAQUE_ZERO]
        lines += [f".reg .b32 {name}; xor.b32 {name}, {word}, zero;" for word, name in hidden.items()]
        return "{ " + " ".join([*lines, REGISTER.sub(lambda word: hidden.get(word[0], word[0]), instruction[0])]) + " }"

    return _READS_A_VECTOR.sub(hide, function)


def _is_constant(register: str, sources: dict[str, str]) -> bool:
    """Whether it may be a number or a parameter, perhaps through moves. These can form a cycle in a loop."""
    return any(not REGISTER.fullmatch(source) for source in reachable([register], partial(_source_of, sources)))


def _source_of(sources: dict[str, str], register: str) -> list[str]:
    return [sources[register]] if register in sources else []


def _with_full_waits(function: str) -> str:
    """No `wgmma` that reads registers is left in flight."""
    return _WGMMA_WAIT.sub(r"\1 0", function) if _WGMMA_FROM_REGISTERS.search(function) else function


def _without_unrolling(function: str) -> str:
    """So that each `wgmma` becomes one instruction, and they can be counted; and so that ptxas makes no rereads."""
    return function.replace("\n{\n", '\n.pragma "nounroll";\n{\n', 1)


def may_drop_wgmmas(release: Release) -> bool:
    return release >= _WGMMA_CHANGE


def has_dropped_wgmmas(ptx: str, cubin: bytes, release: Release) -> bool:
    """What sets the fault off is not known, so the result is checked."""
    if not may_drop_wgmmas(release) or _WGMMA not in ptx:
        return False
    code = machine_code(cubin)
    starts = zip(*(code[byte::_INSTRUCTION_BYTES] for byte in range(3)))
    count = sum((low | high << 8) & 0x1FF in _GMMA_OPCODES and target != _ZERO_REGISTER for low, high, target in starts)
    return count < ptx.count(_WGMMA)


def safe_flags(flags: Sequence[str], release: Release) -> list[str]:
    """The default register allocator of the 13 series has a fault, which Triton avoids by this flag too."""
    if release[0] >= 13 and not any("regAllocOptLevel" in flag for flag in flags):
        return ["--regAllocOptLevel=2", *flags]
    return list(flags)
