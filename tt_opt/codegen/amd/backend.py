"""From lowerable TTGIR to LLVM IR, AMDGCN assembly and a code object."""

import io
import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tt_opt.analysis.scratch import SIZE
from tt_opt.codegen.amd import matrix, printing, scheduling
from tt_opt.codegen.amd.emitter import LDS, AmdEmitter
from tt_opt.codegen.artifacts import Artifacts, Metadata, describe_kernel
from tt_opt.codegen.gpu import rules as shared_rules
from tt_opt.codegen.gpu.control import emit_function
from tt_opt.codegen.llvm import machine
from tt_opt.codegen.llvm.contraction import as_fusion_allows
from tt_opt.codegen.llvm.lines import LineTable
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.types import TensorDescType
from tt_opt.targets.gpu import GpuTarget, gpu_named
from tt_opt.targets.options import Options

RULE_MODULES = (shared_rules, matrix, scheduling)


def translate(module: Module, options: Options, until: str = "hsaco") -> Artifacts:
    gpu = gpu_named(options.arch or module.target)
    assert gpu is not None
    kernel = module.kernel(options.kernel)
    if module.num_ctas > 1:
        raise kernel.error(f"{gpu.arch} has no clusters; compile with --num-ctas 1")
    if any(isinstance(parameter.type, TensorDescType) for parameter in kernel.params):
        raise kernel.error(f"{gpu.arch} has no TMA for this TTGIR's descriptors; start from TTIR")
    metadata = describe_kernel(kernel) | {
        "arch": gpu.arch,
        "num_warps": module.num_warps,
        "num_ctas": 1,
        "symbol": re.sub(r"^(?=\d|llvm|$)", "kernel_", re.sub(r"[^A-Za-z0-9_]", "_", kernel.sym_name)),
        "warp_size": gpu.warp_size,
        "threads": module.num_warps * gpu.warp_size,
        "shared": kernel.attrs[SIZE],
    }
    target_machine = machine_for(gpu.processor)
    text = _emit(module, kernel, gpu, metadata, options.maxnreg or module.maxnreg)
    code = machine.parse(as_fusion_allows(text, options), target_machine)
    machine.optimise(code, target_machine)
    asm: dict[str, Any] = {"llir": str(code)}
    if until == "llir":
        return Artifacts(asm, metadata)
    if until == "hsaco":
        asm["hsaco"], reported = _code_object_of(asm["llir"], gpu)
    else:
        asm["amdgcn"] = assembly_of(asm["llir"])
        reported = dict(re.findall(r"(?m)^ +(\.\w+): +(\d+)$", asm["amdgcn"]))
    metadata |= {"registers": int(reported[".vgpr_count"]), "spills": int(reported[".private_segment_fixed_size"])}
    if metadata["spills"]:
        kernel.warn(f"each thread spills {metadata['spills']} bytes of registers; use smaller blocks or more warps")
    return Artifacts(asm, metadata)


def assembly_of(llir: str) -> str:
    """The same code as in the code object, since both start from this text."""
    (processor,) = set(re.findall(r'"target-cpu"="(\w+)"', llir))
    return str(machine_for(processor).emit_assembly(machine.read(llir)))


def _code_object_of(llir: str, gpu: GpuTarget) -> tuple[bytes, dict[str, Any]]:
    """With what its note says of the kernel."""
    from elftools.elf.elffile import ELFFile

    from tt_opt.elf import link
    from tt_opt.elf.exports import amd_metadata

    binary = link([machine_for(gpu.processor).emit_object(machine.read(llir))], needed=())
    return binary, amd_metadata(ELFFile(io.BytesIO(binary)))["amdhsa.kernels"][0]


@cache
def machine_for(arch: str) -> llvm.TargetMachine:
    llvm.set_option("tt-opt", "-amdgpu-mfma-vgpr-form")  # Arithmetic on an accumulator then needs no copies.
    # Disassemblers before LLVM 22 cannot read the high halves of registers as operands.
    return machine.target_machine("amdgcn-amd-amdhsa", arch, "-real-true16")


def _emit(module: Module, kernel: tt.Func, gpu: GpuTarget, metadata: Metadata, maxnreg: int) -> str:
    lines = LineTable("LineTablesOnly")
    e = AmdEmitter(module, gpu, lines)
    attachment = lines.start_function(metadata["symbol"], kernel)
    e.location = lines.attachment(kernel)
    emit_function(e, kernel, [[f"%arg{parameter.index}"] for parameter in kernel.params])
    parameters = ", ".join(f"{e.spell(parameter.type)} %arg{parameter.index}" for parameter in kernel.params)
    attributes = {
        "amdgpu-flat-work-group-size": f"{metadata['threads']},{metadata['threads']}",
        "target-cpu": gpu.processor,
        "uniform-work-group-size": "true",
        "amdgpu-num-vgpr": maxnreg,
    }
    listed = " ".join(f'"{name}"="{value}"' for name, value in attributes.items() if value)
    prints = any(isinstance(op, tt.Print | tt.Assert) for op in module.walk())
    return "\n".join(
        [
            f"{LDS} = internal addrspace(3) global [{metadata['shared']} x i8] undef, align 16",
            *e.globals.values(),
            f"define amdgpu_kernel void @{metadata['symbol']}({parameters}) nounwind {listed} {attachment} {{\n{e}\n}}",
            *([f"!llvm.printf.fmts = !{{{lines.node(printing.REQUEST)}}}"] if prints else []),
            lines.text('!{i32 1, !"amdhsa_code_object_version", i32 500}'),
        ]
    )
