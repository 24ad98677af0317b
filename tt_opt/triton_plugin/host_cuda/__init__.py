"""A stand-in for a GPU, so that a PyTorch program which was written for one runs in host memory.

Every tensor is really a CPU tensor, and PyTorch's own code is told so: it takes its CPU paths throughout. Only the
program is told of a GPU. Importing this package imports PyTorch.
"""

from functools import cache

from tt_opt.triton_plugin.host_cuda import blas, device, flex, precision, tensors, tracing
from tt_opt.triton_plugin.import_hooks import after_import


@cache
def install() -> None:
    tensors.install()
    device.install()
    precision.install()
    after_import("torch._dynamo", tracing.adapt_dynamo)
    after_import("torch._inductor.kernel.flex.flex_attention", flex.adapt_lowering)
    after_import("triton._C.libtriton", blas.install)
