"""From lowerable TTGIR to LLVM IR, PTX and a cubin."""

import re
import shlex
from dataclasses import replace
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.launch_values import fallback_of, versions_of
from tt_opt.codegen.artifacts import Artifacts, describe_constexprs, is_cooperative, kernel_parameters
from tt_opt.codegen.llvm import linking, machine
from tt_opt.codegen.llvm.contraction import as_fusion_allows
from tt_opt.codegen.llvm.lines import LineTable
from tt_opt.codegen.nvidia import libdevice, toolkit
from tt_opt.codegen.nvidia.emitter import NvidiaEmitter
from tt_opt.codegen.nvidia.kernel import Entry
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan, Version
from tt_opt.codegen.nvidia.register_budget import assemble_with_room
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.targets.gpu import GpuTarget, gpu_named
from tt_opt.targets.options import Options

# From sm_90 on, LLVM's back end makes +1 of a true here. Its optimiser forms this cast from many others.
_SIGNED_BIT_TO_BF16 = re.compile(r"sitofp ((?:i1|<\d+ x i1>) %\S+) to (bfloat|<\d+ x bfloat>)")


def translate(module: Module, options: Options, until: str = "cubin") -> Artifacts:
    gpu = gpu_named(options.arch or module.target)
    assert gpu is not None
    kernel = module.kernel(options.kernel)
    if options.launch_cooperative_grid and markers.PERSISTENT in kernel.attrs:
        raise kernel.error("a persistent kernel cannot be launched cooperatively; start from its TTIR")
    functions = versions_of(kernel)
    text, versions = _emit(module, functions, gpu, options)
    plan = LaunchPlan(kernel.sym_name, kernel_parameters(kernel), gpu.arch, module.num_warps, module.num_ctas, versions)
    plan = replace(plan, cooperative=is_cooperative(kernel), launch_pdl=bool(options.launch_pdl))
    plan = replace(plan, makes_pointers=any(map(_makes_pointers, module.walk())) or None)
    if fallback_of(functions[-1]):
        plan = replace(plan, is_partial=True)

    target_machine = _target_machine(gpu)
    code = machine.parse(as_fusion_allows(text, options), target_machine)
    if linking.linked_calls(module):  # Those functions may call libdevice's.
        code = linking.link(
            code, module, options._replace(extern_libs=(*options.extern_libs, _libdevice_path(options)))
        )
    machine.optimise(code, target_machine, unroll=True)
    optimised, repairs = _SIGNED_BIT_TO_BF16.subn(_as_select, str(code))
    if repairs:
        code = machine.read(optimised)
    asm: dict[str, Any] = {"llir": optimised}
    if until != "llir":
        asm["ptx"] = target_machine.emit_assembly(code)
        if options.ptx_version:
            version = f".version {options.ptx_version // 10}.{options.ptx_version % 10}"
            asm["ptx"] = re.sub(r"(?m)^\.version .*", version, asm["ptx"], count=1)
    if until not in ("llir", "ptx"):
        asm["ptx"], asm["cubin"], plan = _assemble(asm["ptx"], gpu, functions, plan, _ptxas_flags(options))
    return Artifacts(asm, plan.to_metadata() | describe_constexprs(kernel))


def _ptxas_flags(options: Options) -> list[str]:
    flags = shlex.split(options.ptx_options or "")
    return ["--fmad=false", *flags] if options.enable_fp_fusion is False else flags  # For inline PTX.


def _libdevice_path(options: Options) -> str:
    given = (path for path in options.extern_libs if linking.library_at(path).is_libdevice)
    return next(given, None) or toolkit.libdevice_path()


def _as_select(cast: re.Match[str]) -> str:
    bit, type = cast.groups()
    return f"select {bit}, {type} {'-1.0' if type == 'bfloat' else 'splat (bfloat -1.0)'}, {type} zeroinitializer"


def _makes_pointers(op: Op) -> bool:
    return isinstance(op, tt.IntToPtr) or (isinstance(op, tt.Load) and op.result.type.element.is_pointer)


@cache
def _target_machine(gpu: GpuTarget) -> llvm.TargetMachine:
    llvm.set_option("tt-opt", "-nvptx-short-ptr")
    return machine.target_machine("nvptx64-nvidia-cuda", gpu.processor, f"+ptx{gpu.ptx_version}")


def _emit(
    module: Module, functions: list[tt.Func], gpu: GpuTarget, options: Options
) -> tuple[str, tuple[Version, ...]]:
    lines, symbols = LineTable("DebugDirectivesOnly"), dict[str, str]()
    axis, bodies, versions = AxisAnalysis(module), [], []
    for function in functions:
        e = NvidiaEmitter(module, gpu, lines, axis)
        e.globals = symbols = symbols | e.globals
        entry = Entry(e, function, options.maxnreg)
        bodies.append(entry.emit())
        versions.append(entry.version())
    linked, library = linking.linked_calls(module), ""
    wanted = [name[1:] for name in symbols if name.startswith("@__nv_") and name[1:] not in linked]
    if wanted:
        flushes = options.enable_reflect_ftz is not False
        library = libdevice.definitions(wanted, libdevice.Libdevice(_libdevice_path(options), gpu.capability, flushes))
    declarations = [text for name, text in symbols.items() if name[1:] not in wanted]
    flags = ['!{i32 4, !"nvvm-reflect-ftz", i32 1}'] if linked else []
    return "\n".join([library, *declarations, *bodies, lines.text(*flags)]), tuple(versions)


def _assemble(
    ptx: str, gpu: GpuTarget, functions: list[tt.Func], plan: LaunchPlan, flags: list[str]
) -> tuple[str, bytes, LaunchPlan]:
    """The PTX may change on the way, and the plan learns what ptxas reports."""
    ptxas, target = toolkit.chosen_ptxas(), gpu.processor
    kernels = {version.symbol: function for version, function in zip(plan.versions, functions)}
    try:
        ptx, result = assemble_with_room(ptx, kernels, lambda text: toolkit.assemble(text, target, flags, ptxas))
    except toolkit.Rejected as failure:
        own_asm = functions[0].find(tt.ElementwiseInlineAsm)
        reason = re.sub(r"ptxas kernel\.ptx, ", "", str(failure))
        raise (own_asm or functions)[0].error(f"ptxas rejected the kernel:\n{reason}") from None
    versions = tuple(
        replace(
            version,
            registers=result.registers[version.symbol],
            spills=result.spilled_bytes[version.symbol],
            serializes_wgmma=any(
                "are serialized" in said and f"'{version.symbol}'" in said for said in result.warnings
            ),
        )
        for version in plan.versions
    )
    if spilled := versions[0].spills:
        functions[0].warn(f"each thread spills {spilled} bytes of registers; use smaller blocks or more warps")
    for warning in result.warnings:
        if not any(f"'{fallback.symbol}'" in warning for fallback in versions[1:]):
            functions[0].warn(f"ptxas: {warning}")
    return ptx, result.cubin, replace(plan, versions=versions, cuda_driver=ptxas.release[0], ptxas_flags=tuple(flags))
