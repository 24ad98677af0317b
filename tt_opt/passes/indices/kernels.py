"""Which kernels the passes of this folder work on."""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module


def streaming_kernels(module: Module) -> list[tt.Func]:
    """Those without dots, in which index arithmetic competes with memory. It also has to be TTIR still."""
    if module.num_warps:
        return []
    kernels = [function for function in module.definitions if function.is_public]
    return [kernel for kernel in kernels if not kernel.find(tt.Dot, tt.DotScaled)]
