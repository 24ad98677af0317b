"""Inductor's Triton kernels on the device `cpu`. Its own choices are for a GPU, whose programs are many and small."""

from typing import TYPE_CHECKING

from tt_opt.triton_plugin.selection import selection, warmed_gpu

if TYPE_CHECKING:
    import torch


def is_ours(device: "torch.device | None") -> bool:
    """The devices that look for a GPU's bugs keep a GPU's kernels."""
    from torch._inductor.ir import is_triton

    is_host = device is not None and device.type == "cpu" and is_triton(device)
    return is_host and selection().device == "cpu" and not warmed_gpu()
