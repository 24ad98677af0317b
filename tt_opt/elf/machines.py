"""What differs between processors: relocations, and the stub through which code calls an imported function."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from tt_opt.elf.objects import LinkError


class Rule(NamedTuple):
    """`encode(target, place, old)` gives the new contents of a field of `size` bytes.

    `via` says what the target is: the "symbol", its slot in the "got", a stub if it is an imported function ("call"),
    or a "pointer", which the loader must adjust.
    """

    via: str
    size: int
    encode: Callable[[int, int, int], int]


class Machine(NamedTuple):
    number: int
    page: int
    rules: dict[int, Rule]
    absolute: int  # The kinds of dynamic relocation.
    got_entry: int
    relative: int
    stub: Callable[[int, int], bytes] | None  # From its own address and its slot's.


STUB_BYTES = 16


def _signed(value: int, bits: int) -> int:
    if not -(1 << (bits - 1)) <= value < 1 << (bits - 1):
        raise LinkError(f"the distance {value} does not fit {bits} bits")
    return value & ((1 << bits) - 1)


def _absolute(target: int, place: int, old: int) -> int:
    return target


def _relative(bits: int) -> Callable[[int, int, int], int]:
    return lambda target, place, old: _signed(target - place, bits)


def _relative_half(shift: int) -> Callable[[int, int, int], int]:
    return lambda target, place, old: (target - place) >> shift & 0xFFFFFFFF


def _x86_stub(address: int, slot: int) -> bytes:
    return struct.pack("<BBi", 0xFF, 0x25, slot - address - 6).ljust(STUB_BYTES, b"\xcc")  # jmp *slot(%rip)


def _arm_branch(target: int, place: int, old: int) -> int:
    return old | _signed((target - place) >> 2, 26)


def _arm_page(target: int, place: int, old: int) -> int:
    pages = _signed((target >> 12) - (place >> 12), 21)
    return old | (pages & 3) << 29 | (pages >> 2) << 5


def _arm_low_bits(scale: int) -> Callable[[int, int, int], int]:
    return lambda target, place, old: old | (target & 0xFFF) >> scale << 10


def _arm_stub(address: int, slot: int) -> bytes:
    adrp, ldr = _arm_page(slot, address, 0x90000010), _arm_low_bits(3)(slot, 0, 0xF9400211)
    return struct.pack("<4I", adrp, ldr, 0xD61F0220, 0xD503201F)  # adrp x16; ldr x17, [x16]; br x17; nop


_POINTER = Rule("pointer", 8, _absolute)
_X86_RULES = {
    1: _POINTER,  # 64
    2: Rule("symbol", 4, _relative(32)),  # PC32
    4: Rule("call", 4, _relative(32)),  # PLT32
    **dict.fromkeys((9, 41, 42), Rule("got", 4, _relative(32))),  # GOTPCREL, GOTPCRELX, REX_GOTPCRELX
    10: Rule("symbol", 4, _absolute),  # 32
    24: Rule("symbol", 8, _relative(64)),  # PC64
}
_ARM_RULES = {
    257: _POINTER,  # ABS64
    258: Rule("symbol", 4, _absolute),  # ABS32
    260: Rule("symbol", 8, _relative(64)),  # PREL64
    261: Rule("symbol", 4, _relative(32)),  # PREL32
    275: Rule("symbol", 4, _arm_page),  # ADR_PREL_PG_HI21
    **dict.fromkeys((282, 283), Rule("call", 4, _arm_branch)),  # JUMP26, CALL26
    # ADD_ABS_LO12_NC, and LDST8 to LDST128_ABS_LO12_NC
    **{
        kind: Rule("symbol", 4, _arm_low_bits(n))
        for kind, n in ((277, 0), (278, 0), (284, 1), (285, 2), (286, 3), (299, 4))
    },
    311: Rule("got", 4, _arm_page),  # ADR_GOT_PAGE
    312: Rule("got", 4, _arm_low_bits(3)),  # LD64_GOT_LO12_NC
}
_AMDGPU_RULES = {
    3: _POINTER,  # ABS64
    4: Rule("symbol", 4, _relative(32)),  # REL32
    5: Rule("symbol", 8, _relative(64)),  # REL64
    6: Rule("symbol", 4, _absolute),  # ABS32
    8: Rule("got", 4, _relative_half(0)),  # GOTPCREL32_LO
    9: Rule("got", 4, _relative_half(32)),  # GOTPCREL32_HI
    10: Rule("symbol", 4, _relative_half(0)),  # REL32_LO
    11: Rule("symbol", 4, _relative_half(32)),  # REL32_HI
}

MACHINES = {
    "EM_X86_64": Machine(62, 0x1000, _X86_RULES, absolute=1, got_entry=6, relative=8, stub=_x86_stub),
    "EM_AARCH64": Machine(183, 0x10000, _ARM_RULES, absolute=257, got_entry=1025, relative=1027, stub=_arm_stub),
    "EM_AMDGPU": Machine(224, 0x1000, _AMDGPU_RULES, absolute=3, got_entry=3, relative=13, stub=None),
}
