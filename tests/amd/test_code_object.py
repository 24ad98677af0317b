"""Our linker's code objects, as LLVM's own tools see them."""

import io
import re
import shutil
import subprocess

import llvmlite.binding as llvm
import pytest
from elftools.elf.elffile import ELFFile
from support.corpus_cases import case

import tt_opt
from tt_opt.codegen.amd.backend import machine_for

ENTRY_OFFSET = slice(16, 24)  # In a kernel descriptor: from itself to the code.


def run(tool, *arguments):
    path = shutil.which(f"{tool}-19") or pytest.skip(f"{tool}-19 is not installed (Debian's llvm-19 and lld-19)")
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


def facts(data, name):
    """What a loader reads, with addresses taken out."""
    file = ELFFile(io.BytesIO(data))
    symbols = {s.name: s for s in file.get_section_by_name(".dynsym").iter_symbols() if s.name.startswith(name)}
    address = symbols[f"{name}.kd"]["st_value"]
    (offset,) = file.address_offsets(address)
    descriptor = bytearray(data[offset : offset + 64])
    assert address + int.from_bytes(descriptor[ENTRY_OFFSET], "little", signed=True) == symbols[name]["st_value"]
    assert address % 64 == symbols[name]["st_value"] % 256 == 0
    del descriptor[ENTRY_OFFSET]
    header = [file["e_type"], file["e_machine"], file["e_flags"], dict(file["e_ident"])]
    notes = [segment.data() for segment in file.iter_segments("PT_NOTE")]
    return header, descriptor, notes, {name: (dict(s["st_info"]), s["st_size"]) for name, s in symbols.items()}


def instructions(path):
    """The literal after `s_getpc` is a distance to data, which each linker places where it likes."""
    text = run("llvm-objdump", "-d", "--no-leading-addr", path)
    assert "unknown" not in text and ".long" not in text
    lines = re.findall(r"^\t(.*?) *//", text, re.M)
    return [re.sub(r"^(s_addc?_u32 .*), \S+$", r"\1", line) for line in lines]


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx950", "gfx1100"])
@pytest.mark.parametrize("name", ["matmul_f16", "softmax", "device_assert_holds"])
def test_agrees_with_lld(name, arch, tmp_path):
    kernel = tt_opt.compile(case(name).ttir, arch=arch, **case(name).options)
    ours, unlinked, theirs = (tmp_path / file for file in ("ours.hsaco", "kernel.o", "theirs.hsaco"))
    ours.write_bytes(kernel.asm["hsaco"])
    unlinked.write_bytes(machine_for(arch).emit_object(llvm.parse_assembly(kernel.asm["llir"])))
    run("ld.lld", "-shared", unlinked, "-o", theirs)
    symbol = kernel.metadata["symbol"]
    notes = run("llvm-readelf", "--all", ours)
    assert f"amdgcn-amd-amdhsa--{arch}" in notes and f"{symbol}.kd" in notes
    assert re.search(rf"group_segment_fixed_size: +{kernel.metadata['shared']}\n", notes)
    assert re.search(rf"\.vgpr_count: +{kernel.metadata['registers']}\n", kernel.asm["amdgcn"])
    assert facts(ours.read_bytes(), symbol) == facts(theirs.read_bytes(), symbol)
    if arch != "gfx950":  # LLVM 19 cannot disassemble it.
        assert instructions(ours) == instructions(theirs)
