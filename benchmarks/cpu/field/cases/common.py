"""The list of cases, and their random inputs."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

BF16 = torch.bfloat16

Function = Callable[..., Tensor | tuple[Tensor, ...] | list[Tensor]]


class Work(NamedTuple):
    """A step calls the function, and then goes backward to every argument and parameter that wants a gradient."""

    function: Function
    args: list[Tensor]
    library: Callable[[], Function] | None = None  # Imports the same operator, written in Triton.


class Case(NamedTuple):
    kind: str  # "graph", "model" or "operator".
    work: Callable[[], Work]
    set_aside: bool  # Nobody looks at its kernels while tuning the compiler.


CASES: dict[str, Case] = {}


def case(kind: str, set_aside: bool = False) -> Callable[[Callable[[], Work]], Case]:
    return lambda work: CASES.setdefault(work.__name__, Case(kind, work, set_aside))


def rand(*shape: int, dtype: torch.dtype = torch.float32, channels_last: bool = False) -> Tensor:
    return torch.randn(*shape).to(dtype, memory_format=torch.channels_last if channels_last else torch.preserve_format)


def leaf(*shape: int, dtype: torch.dtype = torch.float32, channels_last: bool = False) -> Tensor:
    return rand(*shape, dtype=dtype, channels_last=channels_last).requires_grad_()


def ids(high: int, *shape: int) -> Tensor:
    return torch.randint(0, high, shape)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    """As Llama has it: in at least f32, and rounded before the weight."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin
