"""Reading what a shared object exports, without loading it."""

import struct
from typing import Any

import msgpack
from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

MAGIC = b"\x7fELF"
# What pyelftools, and code that reads what it found, may raise for a file that is cut short or damaged.
DAMAGE = (ELFError, ConstructError, struct.error, ArithmeticError, LookupError, ValueError, TypeError)
_NT_AMDGPU_METADATA = 32


def exported_functions(elf: ELFFile) -> list[str]:
    return [symbol.name for symbol in _defined(elf) if symbol["st_info"]["type"] == "STT_FUNC"]


def exported_string(elf: ELFFile, name: str) -> bytes | None:
    for symbol in _defined(elf):
        if symbol.name == name:
            elf.stream.seek(next(elf.address_offsets(symbol["st_value"]), 0))
            return bytes(elf.stream.read().partition(b"\0")[0])
    return None


def amd_metadata(elf: ELFFile) -> dict[str, Any]:
    """What a code object says of its target and its kernels."""
    holders: list[Any] = [*elf.iter_segments("PT_NOTE")] or [*elf.iter_sections("SHT_NOTE")]
    notes = [note for holder in holders for note in holder.iter_notes() if note["n_type"] == _NT_AMDGPU_METADATA]
    metadata: dict[str, Any] = msgpack.unpackb(notes[0]["n_descdata"])
    return metadata


def _defined(elf: ELFFile) -> list[Any]:
    table: Any = elf.get_section_by_name(".dynsym")
    return [symbol for symbol in table.iter_symbols() if symbol["st_shndx"] != "SHN_UNDEF"] if table else []
