"""Small kernels, and a wrapper as people write one for a GPU."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x, out, factor, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * factor, i < n)


tuned_scale_kernel = triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 256)], key=["n"])(scale_kernel)


def blocks_of(n):
    return lambda meta: (triton.cdiv(n, meta["BLOCK"]),)


def scale(x, factor, out=None):
    assert x.is_cuda and x.device.type == "cuda"
    out = torch.empty(x.shape, device=x.device) if out is None else out
    tuned_scale_kernel[blocks_of(x.numel())](x, out, factor, x.numel())
    return out


@triton.jit
def copy_tile(source, target):
    target.store([0, 0], source.load([0, 0]))


def is_ours(kernel):
    return "ttopt" in kernel.asm
