"""From `@triton.jit` source to TTIR, without Triton."""

from tt_opt.frontend.kernel import load_kernel

__all__ = ["load_kernel"]
