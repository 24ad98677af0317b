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
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.codegen.nvidia.register_budget import assemble_with_room
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.collector import collect_young_garbage
from tt_opt.targets.gpu import GpuTarget, gpu_named
from tt_opt.targets.options import Options

_LONG_PTX = 15_000  # Characters. They take ptxas some 20 ms.
# From sm_90 on, LLVM's back end makes +1 of a true here. Its optimiser forms this cast from many others.
_SIGNED_BIT_TO_BF16 = re.compile(r"sitofp ((?:i1|<\d+ x i1>) %\S+) to (bfloat|<\d+ x bfloat>)")


def translate(
    module: Module,
    options: Options,
    until: str = "cubin",
    *,
    keep_llir: bool = True,
    assembler: toolkit.Assembler | None = None,
) -> Artifacts:
    """For a binary, it takes `assembler_for` these options."""
    gpu = gpu_named(options.arch or module.target)
    assert gpu is not None
    kernel = module.kernel(options.kernel)
    if options.launch_cooperative_grid and markers.PERSISTENT in kernel.attrs:
        raise kernel.error("a persistent kernel cannot be launched cooperatively; start from its TTIR")
    functions = versions_of(kernel)
    text, entries = _emit(module, functions, gpu, options)
    code, optimised = _optimised(text, module, gpu, options)
    asm: dict[str, Any] = {"llir": optimised or str(code)} if keep_llir else {}
    if until != "llir":
        asm["ptx"] = _ptx_of(code, gpu, options)
    if until in ("llir", "ptx"):
        plan = _launch_plan(module, entries, gpu, options)
    else:
        assert assembler
        assembler.begin(asm["ptx"])
        plan = _launch_plan(module, entries, gpu, options)  # These three cost the user no time: ptxas is at work.
        code.close()
        del entries  # The emitters are garbage now.
        collect_young_garbage(is_long_wait=len(asm["ptx"]) > _LONG_PTX)
        asm["ptx"], asm["cubin"], plan = _assemble(asm["ptx"], functions, plan, assembler)
    return Artifacts(asm, plan.to_metadata() | describe_constexprs(kernel))


def _optimised(text: str, module: Module, gpu: GpuTarget, options: Options) -> tuple[llvm.ModuleRef, str | None]:
    """The module, and its text if that had to be printed."""
    target_machine = _target_machine(gpu)
    code = machine.parse(as_fusion_allows(text, options), target_machine)
    if is_linked := bool(linking.linked_calls(module)):  # Those functions may call libdevice's.
        code = linking.link(
            code, module, options._replace(extern_libs=(*options.extern_libs, _libdevice_path(options)))
        )
    # ptxas optimises all of it once more, so LLVM does only as much as the code has use for.
    calls_libdevice = "define internal " in text
    if is_linked or (calls_libdevice and (" = alloca " in text or "noinline" in text)):  # As for sines.
        machine.optimise(code, target_machine, unroll=True)
    elif calls_libdevice:
        machine.inline_calls(code, target_machine)
        machine.simplify_functions(code, target_machine)
    elif " = phi " in text:
        machine.simplify_functions(code, target_machine)
    else:
        machine.simplify_expressions(code, target_machine)
    if not is_linked and "bfloat" not in text:
        return code, None
    optimised, repairs = _SIGNED_BIT_TO_BF16.subn(_as_select, str(code))
    return machine.read(optimised) if repairs else code, optimised


def _ptx_of(code: llvm.ModuleRef, gpu: GpuTarget, options: Options) -> str:
    ptx = _target_machine(gpu).emit_assembly(code)
    if not options.ptx_version:
        return ptx
    version = f".version {options.ptx_version // 10}.{options.ptx_version % 10}"
    return re.sub(r"(?m)^\.version .*", version, ptx, count=1)


def _launch_plan(module: Module, entries: list[Entry], gpu: GpuTarget, options: Options) -> LaunchPlan:
    kernel, versions = entries[0].kernel, tuple(entry.version() for entry in entries)
    plan = LaunchPlan(kernel.sym_name, kernel_parameters(kernel), gpu.arch, module.num_warps, module.num_ctas, versions)
    plan = replace(plan, cooperative=is_cooperative(kernel), launch_pdl=bool(options.launch_pdl))
    makes_pointers = any(op.result.type.element.is_pointer for op in module.find(tt.IntToPtr, tt.Load))
    plan = replace(plan, makes_pointers=makes_pointers or None)
    return replace(plan, is_partial=True) if fallback_of(entries[-1].kernel) else plan


def assembler_for(gpu: GpuTarget, options: Options) -> toolkit.Assembler:
    flags = shlex.split(options.ptx_options or "")
    for_inline_ptx = ["--fmad=false"] if options.enable_fp_fusion is False else []
    return toolkit.Assembler(gpu.processor, [*for_inline_ptx, *flags])


def _libdevice_path(options: Options) -> str:
    given = (path for path in options.extern_libs if linking.library_at(path).is_libdevice)
    return next(given, None) or toolkit.libdevice_path()


def _as_select(cast: re.Match[str]) -> str:
    bit, type = cast.groups()
    return f"select {bit}, {type} {'-1.0' if type == 'bfloat' else 'splat (bfloat -1.0)'}, {type} zeroinitializer"


@cache
def _target_machine(gpu: GpuTarget) -> llvm.TargetMachine:
    llvm.set_option("tt-opt", "-nvptx-short-ptr")
    return machine.target_machine("nvptx64-nvidia-cuda", gpu.processor, f"+ptx{gpu.ptx_version}")


def _emit(module: Module, functions: list[tt.Func], gpu: GpuTarget, options: Options) -> tuple[str, list[Entry]]:
    lines, symbols = LineTable("DebugDirectivesOnly"), dict[str, str]()
    axis, bodies, entries = AxisAnalysis(module), [], []
    for function in functions:
        e = NvidiaEmitter(module, gpu, lines, axis)
        e.globals = symbols = symbols | e.globals
        entries.append(Entry(e, function, options.maxnreg))
        bodies.append(entries[-1].emit())
    linked, library = linking.linked_calls(module), ""
    wanted = [name[1:] for name in symbols if name.startswith("@__nv_") and name[1:] not in linked]
    if wanted:
        flushes = options.enable_reflect_ftz is not False
        library = libdevice.definitions(wanted, libdevice.Libdevice(_libdevice_path(options), gpu.capability, flushes))
    declarations = [text for name, text in symbols.items() if name[1:] not in wanted]
    flags = ['!{i32 4, !"nvvm-reflect-ftz", i32 1}'] if linked else []
    return "\n".join([library, *declarations, *bodies, lines.text(*flags)]), entries


def _assemble(
    ptx: str, functions: list[tt.Func], plan: LaunchPlan, assembler: toolkit.Assembler
) -> tuple[str, bytes, LaunchPlan]:
    """The PTX may change on the way, and the plan learns what ptxas reports."""
    kernels = {version.symbol: function for version, function in zip(plan.versions, functions)}
    try:
        ptx, result = assemble_with_room(ptx, kernels, assembler.assemble)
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
    plan = replace(plan, versions=versions, cuda_driver=assembler.ptxas.release[0], ptxas_flags=assembler.flags)
    return ptx, result.cubin, plan
