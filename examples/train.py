"""A small training run whose optimiser is a Triton kernel, for the recipes of the manual: `tt-python train.py`."""

import torch
import triton
import triton.language as tl


@triton.jit
def descend(weight_ptr, gradient_ptr, rate, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(weight_ptr + i, tl.load(weight_ptr + i) - rate * tl.load(gradient_ptr + i))


wanted = torch.linspace(-1, 1, 2048, device="cuda")
weights = torch.zeros_like(wanted, requires_grad=True)
for _ in range(5):
    loss = (weights - wanted).square().sum()
    (gradient,) = torch.autograd.grad(loss, weights)
    descend[(2,)](weights, gradient, 0.25, BLOCK=1024)
print(f"loss {loss.item():.2f}")
