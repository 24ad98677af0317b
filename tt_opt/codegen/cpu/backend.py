"""From TTCIR to LLVM IR, assembly, and a shared library with its header."""

import json

from tt_opt.analysis.cpu_target import target_of
from tt_opt.codegen import c_interface
from tt_opt.codegen.artifacts import Artifacts, describe_kernel
from tt_opt.codegen.cpu import arena, functions, library, panels, runtime, updates
from tt_opt.codegen.cpu.emitter import Unit
from tt_opt.codegen.cpu.statuses import INTERRUPT_HOOK, OPENMP_HOOK, POOL_POINTER
from tt_opt.codegen.llvm import linking, machine
from tt_opt.codegen.llvm.contraction import as_fusion_allows
from tt_opt.dialects import tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Op
from tt_opt.ir.diagnostics import CompileError
from tt_opt.ir.graphs import reachable
from tt_opt.targets import cpu_libraries
from tt_opt.targets.cpu import AMX, CpuTarget
from tt_opt.targets.options import Options


def translate(
    module: Module,
    options: Options,
    until: str,
    prefix: str | None = None,
    scalarise_amx: bool = False,
    as_version: bool = False,
) -> Artifacts:
    """With `scalarise_amx`, LLVM turns AMX into slow loops that any x86 CPU runs.

    With `as_version`, the code is not linked: it is a part for `library.build`.
    """
    target = target_of(module, options)
    kernels = [module.kernel(options.kernel)] if options.kernel else [f for f in module.functions if f.is_public]
    kernels = [kernel for kernel in kernels if kernel.region.blocks] or [module.kernel()]
    described = [_describe(kernel, str(module.attrs[markers.TARGET])) for kernel in kernels]
    tile_ops = module.find(ttc.TileOp)
    if tile_ops and not target.is_x86:
        raise tile_ops[0].error("AMX exists only on x86-64")
    # Only a library that uses AMX tests for it and asks for it.
    uses_amx = tile_ops and not scalarise_amx
    target = target._replace(features=target.features | AMX if uses_amx else target.features - AMX)
    unit = Unit(target, scalarise_amx)
    parts = _emit(unit, module, kernels)
    exported = {} if as_version else _exported(unit, described, prefix)
    parts += [functions.c_function(kernel, name) for name, kernel in exported.items()]
    parts += [] if as_version else [c_interface.metadata_definition(described)]
    text = "\n".join([*parts, *_declarations(unit)])
    metadata = described[0] | {"kernels": [kernel["name"] for kernel in described]}
    if markers.CHECK_SITES in module.attrs:
        metadata["checks"] = json.loads(module.attrs[markers.CHECK_SITES])
    compiler = machine.target_machine(target.triple, target.baseline, "", 0 if scalarise_amx else 3)
    if scalarise_amx:
        machine.llvm.set_option("tt-opt", "-enable-x86-scalar-amx")
    compiled = linking.link(machine.parse(as_fusion_allows(text, options), compiler), module, options)
    if not scalarise_amx:
        machine.optimise(compiled, compiler)
    if as_version:
        version = library.Version(described[0]["arch"], described, list(unit.imports), _libraries(unit, module))
        version.hide_entries(compiled)
        return Artifacts({"object": bytes(compiler.emit_object(compiled))}, version._asdict())
    asm: dict[str, str | bytes] = {"llir": str(compiled)}
    if until == "asm":
        asm["asm"] = compiler.emit_assembly(compiled)
    if until == "so":
        code = library.linked([bytes(compiler.emit_object(compiled))], _libraries(unit, module), target)
        asm |= {"so": code, "header": library.header(exported)}
    return Artifacts(asm, metadata)


def assembly_of(llir: str) -> str:
    """For the `llir` of an earlier translation, whose functions say which CPU they are for."""
    module = machine.read(llir)
    return str(machine.target_machine(module.triple, "").emit_assembly(module))


def _describe(kernel: tt.Func, arch: str) -> c_interface.Metadata:
    if kernel.function_type.results:
        raise kernel.error("a kernel cannot return values")
    return describe_kernel(kernel) | {"arch": arch}


def _reached(module: Module, function: tt.Func) -> list[tt.Func]:
    """The functions that it calls, directly or not."""

    def callees(caller: tt.Func) -> list[tt.Func]:
        return [callee for call in caller.find(tt.Call) if (callee := module.function(call.callee))]

    return list(reachable(callees(function), callees))


def _emit(unit: Unit, module: Module, kernels: list[tt.Func]) -> list[str]:
    frames = {function.sym_name: arena.plan_frame(function) for function in module.functions}
    parts, called = [], dict[tt.Func, None]()
    for kernel in kernels:
        caches, end = panels.plan_caches(unit, kernel, arena.total_bytes(module, frames, kernel))
        callees = _reached(module, kernel)
        called.update(dict.fromkeys(callees))
        ops: list[Op] = [op for function in (kernel, *callees) for op in function.walk()]
        parts.append(functions.programs_function(unit, kernel, frames[kernel.sym_name], caches))
        parts.append(functions.launch_function(unit, kernel, end, list(caches.values()), ops))
    parts += [functions.called_function(unit, function, frames[function.sym_name]) for function in called]
    tables = [runtime.source("panels.ll").substitute(attributes="#0")] if module.find(ttc.Panel) else []
    tables += updates.definitions(unit, {kernel: frames[kernel.sym_name] for kernel in kernels}, called)
    return [*tables, *parts, *unit.pieces, runtime.cpu_check(unit, unit.target)]


def _declarations(unit: Unit) -> list[str]:
    return [
        f"@{POOL_POINTER} = external global ptr",
        *(f"{name} = {definition}" for definition, name in unit.globals.items()),
        *unit.imports.values(),
        # A loop that clears a few vectors, such as the masked-off slots of a sum, is faster than a call.
        f'attributes #0 = {{ nounwind "no-builtin-memset" {_target_attributes(unit.target)} }}',
        unit.lines.text('!{i32 7, !"Dwarf Version", i32 4}'),
    ]


def _target_attributes(target: CpuTarget) -> str:
    """Only the kernels get these. The entry points must run on any CPU, to find out whether the kernels can."""
    features = ",".join(f"+{feature}" for feature in sorted(target.features))
    return f'"target-cpu"="{target.baseline}" "tune-cpu"="{target.tune}" "target-features"="{features}"'


def _exported(unit: Unit, described: list[c_interface.Metadata], prefix: str | None) -> dict[str, c_interface.Metadata]:
    """The kernels by their names in C. Without a prefix the library is for Python, which can do without those."""
    taken, exported = [*unit.imports, POOL_POINTER, INTERRUPT_HOOK, OPENMP_HOOK], {}
    for kernel in described:
        try:
            exported[c_interface.exported_name(kernel["name"], prefix or "", taken)] = kernel
        except CompileError:
            if prefix is not None:
                raise
    return exported


def _libraries(unit: Unit, module: Module) -> list[str]:
    paths = []
    for name in unit.libraries:
        if name not in cpu_libraries.LIBRARIES:
            raise module.error(f"unknown library '{name}'; the libraries are {', '.join(cpu_libraries.LIBRARIES)}")
        if complaint := cpu_libraries.complaint(name, unit.target):
            raise next(call for call in module.find(ttc.CallC) if call.library == name).error(complaint)
        found = cpu_libraries.locate(name) if cpu_libraries.is_for_this_machine(unit.target) else None
        paths.append(found or cpu_libraries.LIBRARIES[name].files[0])
    return paths
