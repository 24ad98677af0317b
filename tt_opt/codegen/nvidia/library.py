"""A host library around cubins. It needs only the C library, and opens NVIDIA's driver when it is first called."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files

from tt_opt import elf
from tt_opt.codegen import c_interface, xla
from tt_opt.codegen.artifacts import Artifacts, Parameter
from tt_opt.codegen.llvm import machine
from tt_opt.codegen.llvm.function import Typed
from tt_opt.codegen.nvidia import toolkit
from tt_opt.codegen.nvidia.host_code import INVALID_VALUE, MEANINGS, NO_BINARY_FOR_GPU, HostFunction, HostModule
from tt_opt.codegen.nvidia.host_launch import GRID, STREAM, as_i64, current_device, define_launcher
from tt_opt.codegen.nvidia.launch_plan import LaunchPlan
from tt_opt.ir.diagnostics import CompileError, Diagnostic, report
from tt_opt.targets.cpu import cpu_named
from tt_opt.targets.cuda_driver import OLDEST_CUDA
from tt_opt.targets.gpu import GPU_TARGETS

_NEEDED = ("libc.so.6", "libdl.so.2", "libpthread.so.0")
_IMPORTED = ("dlopen", "dlsym", "pthread_once", "pthread_mutex_lock", "pthread_mutex_unlock", "memset", "memcpy")
_LEADING = ("CUstream stream", "uint32_t grid_x", "uint32_t grid_y", "uint32_t grid_z")
_ABOUT = """Each function queues its kernel on `stream`, in the thread's current context, and returns
 * a CUresult: 0 on success. Pointers are to device memory."""


def build(kernels: Sequence[Artifacts], prefix: str = "") -> Artifacts:
    """Kernels of one name are its builds for different GPUs."""
    builds: dict[str, list[Artifacts]] = {}
    for kernel in kernels:
        builds.setdefault(c_interface.exported_name(kernel.metadata["name"], prefix, _IMPORTED), []).append(kernel)
    module = HostModule()
    for name, group in builds.items():
        _define_export(module, name, group)
    described = c_interface.with_same_writes([kernel.metadata for kernel in kernels])
    by_name = {kernel["name"]: kernel for kernel in described}
    exported = {name: by_name[group[0].metadata["name"]] for name, group in builds.items()}
    module.definitions += [
        xla.handlers(exported, MEANINGS, takes_stream=True),
        c_interface.metadata_definition(described),
    ]
    header = c_interface.header(exported, _ABOUT, _LEADING, "typedef struct CUstream_st *CUstream;\n\n")
    metadata = described[0] if len(kernels) == 1 else {"kernels": described}
    return Artifacts({"so": linked(module), "header": header}, metadata)


def _check_builds(plans: Sequence[LaunchPlan]) -> None:
    name, archs = plans[0].name, [plan.arch for plan in plans]
    if len(set(archs)) < len(archs):
        raise CompileError(c_interface.clash(name))
    if len({tuple(parameter.type for parameter in plan.parameters) for plan in plans}) > 1:
        raise CompileError(f"the versions of '{name}' for {' and '.join(archs)} have different parameters")


def _define_export(module: HostModule, name: str, group: Sequence[Artifacts]) -> None:
    plans = [LaunchPlan.from_metadata(kernel.metadata) for kernel in group]
    _check_builds(plans)
    f, given, parameters = HostFunction(module), c_interface.parameters_from_c(group[0].metadata), plans[0].parameters
    taken = [c_interface.as_kernel_takes(f, value, parameter.type) for value, parameter in zip(given, parameters)]
    mistakes = [_breaks_promise(f, value, parameter) for value, parameter in zip(given, parameters)]
    mistakes += [f.pure(f"icmp slt i32 {size}, 0") for _, size in GRID]  # A kernel counts its programs in an i32.
    f.return_if(f.any_of(mistakes), INVALID_VALUE)
    f.return_if(f.any_of([f.pure(f"icmp eq i32 {size}, 0") for _, size in GRID]), 0)
    device, capability = current_device(f)
    for plan, kernel in sorted(zip(plans, group), key=lambda pair: -GPU_TARGETS[pair[0].arch].capability):
        gpu = GPU_TARGETS[plan.arch]
        distance = f.pure(f"sub i32 {capability}, {gpu.capability}")
        with f.only_if(f.pure(f"icmp ule i32 {distance}, {gpu.newest_compatible - gpu.capability}")):
            launcher = define_launcher(module, plan, _cubins(kernel), [type for type, _ in taken])
            f.return_if("true", f.call("i32", launcher, ("i32", device), STREAM, *GRID, *taken))
    f.do(f"ret i32 {NO_BINARY_FOR_GPU}")
    module.define(f"@{name}", [STREAM, *GRID, *given], f, is_exported=True)


def _cubins(kernel: Artifacts) -> dict[int, bytes]:
    """Whatever driver this machine has, the library gets code from the newest ptxas, and code for the oldest driver."""
    cubins = {toolkit.cuda_needed(kernel): kernel.asm["cubin"]}
    for ptxas in (toolkit.best_ptxas(None), toolkit.best_ptxas(OLDEST_CUDA)):
        if ptxas and ptxas.release[0] not in cubins:
            with suppress(toolkit.Rejected):  # The PTX or the flags may be too new for it.
                cubins[ptxas.release[0]] = toolkit.reassembled(kernel, ptxas)
    if min(cubins) > OLDEST_CUDA:
        name, lacking = kernel.metadata["name"], f"no ptxas of CUDA {OLDEST_CUDA} could assemble it"
        report(Diagnostic("warning", f"'{name}' will need a driver for CUDA {min(cubins)}: {lacking}"))
    return cubins


def _breaks_promise(f: HostFunction, argument: Typed, parameter: Parameter) -> str:
    remainder = f.pure(f"srem i64 {as_i64(f, argument, parameter)}, {max(parameter.divisibility, 1)}")
    return f.pure(f"icmp ne i64 {remainder}, 0")


def linked(module: HostModule, is_optimised: bool = True) -> bytes:
    """Without optimisation it is built in half the time, and a launch takes a few more nanoseconds."""
    text = "\n".join([(files(__package__) / "host.ll").read_text(), module.text()])
    host = cpu_named("native")
    assert host is not None
    target = machine.target_machine(host.triple, host.baseline, opt=3 if is_optimised else 0)
    code = machine.parse(text, target)
    code.verify()
    if is_optimised:
        machine.optimise(code, target, 1)
    return elf.link([bytes(target.emit_object(code))], _NEEDED)
