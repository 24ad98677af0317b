"""Kernels for PyTorch's C++ wrapper and AOTInductor, which start a cubin by themselves.

Their launcher knows only Triton's convention: one entry point, a CTA for each program, fixed threads and shared memory,
and the kernel's own parameters. So a kernel keeps its config, and of its versions only the last one is used. That one
has no guard, and so is right for every input.
"""

from dataclasses import replace

from tt_opt.codegen.nvidia.launch_plan import GRID, LaunchPlan, TensorMap
from tt_opt.compiler import run_passes
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.diagnostics import CompileError
from tt_opt.targets.options import Options
from tt_opt.triton_plugin.host_descriptors import descriptor_parameters

_NEED_OUR_LAUNCHER = frozenset({"promote-to-tma", "host-descriptors"})  # It would have to build their tensor maps.
_SWIZZLES_BYTES = (128, 64, 32)


def prepare(module: Module, options: Options) -> Options:
    """Descriptors that the kernel makes become pointers: PyTorch 2.11 allocates scratch memory for one CTA only."""
    if module.find(tt.MakeTensorDescriptor) and not module.target and not descriptor_parameters(module):
        run_passes(module, ["inline", "rewrite-tensor-descriptor"], quiet=True)
    return options._replace(keep_config=True, disable=options.disable | _NEED_OUR_LAUNCHER)


def narrowed(plan: LaunchPlan, blocks: list[tuple[int, ...]]) -> LaunchPlan:
    """`blocks` has the shape of each descriptor among the parameters."""
    version = plan.versions[-1]
    has_plain_grid = version.ctas == GRID and version.cluster[0] == 1 and not (version.persistent or version.takes_grid)
    has_plain_maps = len(version.tensor_maps) == len(blocks) and all(map(_is_as_built, version.tensor_maps, blocks))
    lacks = {
        "a cooperative launch": plan.cooperative,
        "clusters": not has_plain_grid,
        "scratch memory for descriptors of its own": version.global_scratch_size,
        "another layout for a descriptor's tiles": not has_plain_maps,
        "a check of its arguments": version.guards,
    }
    if need := next((need for need, is_needed in lacks.items() if is_needed), None):
        raise CompileError(f"{plan.name} needs {need}, which PyTorch's C++ wrapper cannot give it")
    return replace(plan, versions=(replace(version, overlaps_up_to_ctas=0, shared_to_overlap=0),))


def _is_as_built(wanted: TensorMap, block: tuple[int, ...]) -> bool:
    """PyTorch does not ask the compiler. Its box is the whole block, with the widest swizzle that a row fills."""
    row_bytes = block[-1] * wanted.element_bytes
    swizzle = next((width for width in _SWIZZLES_BYTES if width <= row_bytes), 0) if len(block) > 1 else 0
    return (wanted.swizzle_bytes, wanted.box) == (swizzle, block)
