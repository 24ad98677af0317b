"""What a module must be for a back end to take it. Checked once, so that passes and emitters can rely on it.

The verifier is more lenient: `tt-opt` reads, transforms and prints fragments that no device could launch.
"""

from tt_opt.analysis.calls import callees_first, callees_in, require_room
from tt_opt.analysis.layouts import UnsupportedEncoding, layout_of
from tt_opt.codegen.artifacts import parameter_types
from tt_opt.compiler.stages import Level
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Open
from tt_opt.ir import markers
from tt_opt.ir.types import TENSOR_MEMORY, MemDescType, Type
from tt_opt.targets.gpu import GPU_TARGETS, MAX_THREADS, gpu_named
from tt_opt.targets.options import Settings


def require_known_gpu(module: Module, level: Level, settings: Settings) -> None:
    """That TTGIR says what its layouts are for, and that this fits the GPU of the settings."""
    if level is not Level.TTGIR:
        return
    if passing := next((op for op in module.walk() if op.name.startswith("nvws.")), None):
        raise passing.error(
            "the nvws dialect exists only inside Triton's warp specialisation, and can only be printed and compared; "
            "give a section of the log from before or after those passes"
        )
    gpu = gpu_named(settings.arch)
    if gpu is None:
        raise module.error(
            f"the module is for '{module.target}', which is not among our GPUs ({', '.join(GPU_TARGETS)}); "
            "choose one of the same vendor with --arch, or start from TTIR"
        )
    if not module.num_warps:
        raise module.error("TTGIR needs a module with the attribute 'ttg.num-warps'")
    if module.threads_per_warp != gpu.warp_size:
        raise module.error(
            f"a warp of {gpu.arch} has {gpu.warp_size} threads, but 'ttg.threads-per-warp' is {module.threads_per_warp}"
        )
    if module.num_warps * gpu.warp_size > MAX_THREADS:
        raise module.error(f"{gpu.arch} allows {MAX_THREADS // gpu.warp_size} warps, not {module.num_warps}")
    require_layouts(module)
    if deferred := next((function for function in module.functions if markers.DEFERRED in function.attrs), None):
        deferred.warn("this fallback was left out, so launches that need it will fail; TT_ALL_VERSIONS=1 keeps it")


def require_layouts(module: Module) -> None:
    """That each tensor and each buffer in shared memory has a layout whose meaning we know."""
    known: set[Type] = set()
    for op in module.walk():
        arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
        for type in (value.type for value in (*op.results, *arguments)):
            if type not in known and (fault := _layout_fault(type)):
                raise op.error(fault)
            known.add(type)


def _layout_fault(type: Type) -> str | None:
    is_shared = isinstance(type, MemDescType) and type.space is not TENSOR_MEMORY
    if not ((type.is_tensor or is_shared) and type.shape):
        return None
    if isinstance(type.encoding, Open):
        return None
    if type.encoding is None:
        return f"{type} has no layout, but the module is TTGIR"
    try:
        layout_of(type)
    except UnsupportedEncoding as problem:
        return str(problem)
    return None


def require_launchable(module: Module, settings: Settings) -> None:
    """That a host can call the functions that are compiled: all public ones for a CPU, and one for a GPU."""
    if settings.family == "cpu" and not settings.kernel:
        kernels = [function for function in module.functions if function.is_public and function.region.blocks]
    else:
        kernels = [module.kernel(settings.kernel)]
    for kernel in kernels:
        _require_kernel(kernel)


def _require_kernel(kernel: tt.Func) -> None:
    if not kernel.region.blocks:
        raise kernel.error(f"'{kernel.sym_name}' is only declared; a kernel needs a body")
    parameter_types(kernel)  # Fails on a parameter that a launch cannot pass.


def require_shallow_calls(module: Module) -> None:
    """A GPU's back end writes out the calls that `--inline` has left, so the limits of inlining hold for them too."""
    calls = callees_in(module)
    if any(calls.values()):
        require_room(callees_first(module.functions, calls), calls, calls_nest=True)
