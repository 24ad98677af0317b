"""`tt-translate inspect`: what a cubin, an hsaco or a shared library holds, as read from the file itself."""

import io
import json
import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile

from tt_opt.codegen.artifacts import Metadata, figures_of
from tt_opt.codegen.c_interface import METADATA_SYMBOL
from tt_opt.elf.exports import DAMAGE, MAGIC, amd_metadata, exported_functions, exported_string
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.locations import Position, Source

Facts = dict[str, Any]  # A value is text, or the facts of a part.

_CPU_NAMES = {"EM_X86_64": "x86-64", "EM_AARCH64": "aarch64"}

# The records of a cubin's .nv.info sections.
_HAS_PAYLOAD = 4
_REQUIRED_THREADS, _FRAME_BYTES, _PARAMETER, _REGISTERS, _LARGE_PARAMETER = 0x10, 0x11, 0x17, 0x2F, 0x45
_IS_ENTRY = 0x10  # In a symbol's st_other.
_FIRST_ABI_WITH_SHIFTED_FLAGS = 8


def describe_binary(name: str, data: bytes) -> str:
    name = "<stdin>" if name == "-" else name
    return "".join(f"{line}\n" for line in _lines({"file": name, **read_binary(name, data)}))


def read_binary(name: str, data: bytes) -> Facts:
    start = Position(Source(name, ""), 0)
    if not data.startswith(MAGIC):
        raise CompileError("this is not an ELF file; inspect reads a cubin, an hsaco or a .so", position=start)
    try:
        return _facts_of(ELFFile(io.BytesIO(data)))
    except DAMAGE as error:
        raise CompileError(f"the file is cut short or damaged: {error}", position=start) from None


def _lines(facts: Facts, indent: str = "") -> Iterator[str]:
    for label, value in facts.items():
        label = "".join(char if char.isprintable() else "?" for char in label)
        if isinstance(value, dict):
            yield f"{indent}{label}"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{label}: {value}"


def _facts_of(elf: ELFFile) -> Facts:
    return {"EM_CUDA": _cubin, "EM_AMDGPU": _code_object}.get(elf["e_machine"], _library)(elf)


def _symbols(elf: ELFFile, table: str) -> list[Any]:
    section: Any = elf.get_section_by_name(table)
    return list(section.iter_symbols()) if section else []


def _cubin(elf: ELFFile) -> Facts:
    is_shifted = elf["e_ident"]["EI_ABIVERSION"] >= _FIRST_ABI_WITH_SHIFTED_FLAGS
    facts: Facts = {"kind": "cubin", "target": f"sm_{elf['e_flags'] >> 8 * is_shifted & 0xFF}"}
    of_file = [(kind, *struct.unpack("<II", data)) for kind, data in _records(elf, ".nv.info") if len(data) == 8]
    for index, symbol in enumerate(_symbols(elf, ".symtab")):
        entry = elf.get_section_by_name(".symtab").data()[24 * index :][:24]
        if symbol["st_info"]["type"] != "STT_FUNC" or not entry[5] & _IS_ENTRY:
            continue
        numbers = {kind: number for kind, subject, number in of_file if subject == index}
        sizes, threads = {}, "any number"
        for kind, data in _records(elf, f".nv.info.{symbol.name}"):
            if kind in (_PARAMETER, _LARGE_PARAMETER):
                _, ordinal, _, packed = struct.unpack("<IHHI", data)
                sizes[ordinal] = packed >> 18 if kind == _PARAMETER else packed & 0xFFFF
            elif kind == _REQUIRED_THREADS:
                threads = " x ".join(map(str, struct.unpack("<3I", data)))
        shared = elf.get_section_by_name(f".nv.shared.{symbol.name}")
        facts[f"kernel {symbol.name}"] = {
            "parameters": ", ".join(f"{sizes[ordinal]} bytes" for ordinal in sorted(sizes)) or "none",
            "threads": threads,
            "registers": numbers.get(_REGISTERS, "unknown"),
            "stack and spills": f"{numbers.get(_FRAME_BYTES, 0)} bytes",
            "shared memory": f"{shared['sh_size']} bytes, and what the launch asks for" if shared else "0 bytes",
            "code": f"{symbol['st_size']} bytes",
        }
    return facts


def _records(elf: ELFFile, name: str) -> Iterator[tuple[int, bytes]]:
    section = elf.get_section_by_name(name)
    data, offset = section.data() if section else b"", 0
    while offset < len(data):
        form, kind, number = struct.unpack_from("<BBH", data, offset)
        size = number if form == _HAS_PAYLOAD else 0
        yield kind, data[offset + 4 : offset + 4 + size]
        offset += 4 + size


def _code_object(elf: ELFFile) -> Facts:
    metadata = amd_metadata(elf)
    facts: Facts = {"kind": "hsaco", "target": metadata.get("amdhsa.target", "unknown").rpartition("--")[2]}
    for kernel in metadata["amdhsa.kernels"]:
        args = [arg for arg in kernel.get(".args", []) if not arg[".value_kind"].startswith("hidden")]
        kinds = ["pointer" if arg[".value_kind"] == "global_buffer" else f"{arg['.size']} bytes" for arg in args]
        spills = kernel.get(".vgpr_spill_count", 0) + kernel.get(".sgpr_spill_count", 0)
        facts[f"kernel {kernel['.name']}"] = {
            "parameters": ", ".join(kinds) or "none",
            "threads": f"at most {kernel['.max_flat_workgroup_size']}, in waves of {kernel['.wavefront_size']}",
            "registers": f"{kernel['.vgpr_count']} vector, {kernel['.sgpr_count']} scalar, {spills} spilled",
            "shared memory": f"{kernel['.group_segment_fixed_size']} bytes",
        }
    return facts


def _library(elf: ELFFile) -> Facts:
    dynamic: list[Any] = list(elf.iter_segments("PT_DYNAMIC"))
    needed = [tag.needed for segment in dynamic for tag in segment.iter_tags("DT_NEEDED")]
    facts: Facts = {
        "kind": "shared library" if dynamic else "object file",
        "target": _CPU_NAMES.get(elf["e_machine"], elf["e_machine"]),
        "needed libraries": ", ".join(needed) or "none",
        "exports": ", ".join(exported_functions(elf)) or "nothing",
    }
    for kernel in json.loads(exported_string(elf, METADATA_SYMBOL) or "[]"):
        title = f"kernel {kernel['name']}" + (f" for {kernel['arch']}" if "arch" in kernel else "")
        facts[title] = _summary(kernel)
    return facts


def _summary(metadata: Metadata) -> Facts:
    parameters = ", ".join(f"{entry['name']}: {entry['type']}" for entry in metadata["parameters"])
    constexprs = ", ".join(f"{name}={value!r}" for name, value in metadata.get("constexprs", {}).items())
    facts: Facts = {"parameters": parameters or "none"}
    return facts | ({"constexprs": constexprs} if constexprs else {}) | figures_of(metadata)
