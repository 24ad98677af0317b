"""Checking several builds of one launch against Triton's, and timing them."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

Call = Callable[..., Any]
ROUNDS = 21
HEAD_START_CYCLES = 40_000_000


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """From a view's first element to its last."""
    count = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride())) if tensor.numel() else 0
    raw, size = torch.empty(0, dtype=torch.uint8, device=tensor.device), tensor.element_size()
    return raw.set_(tensor.untyped_storage(), tensor.storage_offset() * size, (count * size,))


def difference(want: torch.Tensor, got: torch.Tensor) -> float:
    """The relative error in the 2-norm, over finite elements; infinite if the others are not in the same places."""
    if not want.is_floating_point():
        return (want != got).float().mean().item()
    want, got = want.float(), got.float()
    finite = want.abs() < 1e18
    if (finite != (got.abs() < 1e18)).any():
        return math.inf
    return ((want - got)[finite].norm() / want[finite].norm().clamp_min(1e-30)).item()


def microseconds(calls: dict[str, Call]) -> dict[str, float]:
    """The median of interleaved launches, each with a cold L2 cache. The flushes also hide the host's part."""
    flush = torch.empty(1 << 26, dtype=torch.int32, device="cuda")
    events: dict[str, list[Any]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.zero_()
            flush.zero_()
            start.record()
            call()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: 1e3 * statistics.median(a.elapsed_time(b) for a, b in pairs) for name, pairs in events.items()}


def measure(triton: Call, builds: dict[str, Call], values: Sequence[Any]) -> tuple[dict[str, float], dict[str, float]]:
    """The error of each build, and the time of each, of "triton", and of a "copy" that moves as many bytes.

    Leaves the buffers as Triton's launch alone would have.
    """
    tensors = [value for value in values if torch.is_tensor(value)]
    buffers = [bytes_of(tensor) for tensor in tensors]
    before = [buffer.clone() for buffer in buffers]
    triton()
    wanted = [buffer.clone() for buffer in buffers]

    def error_of(call: Call) -> float:
        torch._foreach_copy_(buffers, before)
        call()
        changed = [(t.dtype, want, got) for t, want, got in zip(tensors, wanted, buffers) if not torch.equal(want, got)]
        return max((difference(want.view(dtype), got.view(dtype)) for dtype, want, got in changed), default=0)

    try:
        errors = {name: error_of(call) for name, call in builds.items()}
        # A buffer that a second launch changes again is both read and written.
        torch._foreach_copy_(buffers, wanted)
        triton()
        moved = sum(len(buffer) * (1 if torch.equal(want, buffer) else 2) for want, buffer in zip(wanted, buffers))
        source, target = torch.empty(2, moved // 32 * 4, device="cuda")
        return errors, microseconds({"triton": triton, **builds, "copy": partial(target.copy_, source)})
    finally:
        torch._foreach_copy_(buffers, wanted)


def step_microseconds(steps: dict[str, Call]) -> dict[str, float]:
    """The GPU's time for a whole step. It is kept busy while the host queues the step, as under a CUDA graph."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(HEAD_START_CYCLES)
            start.record()
            step()
            end.record()
            end.synchronize()
            times[name].append(1e3 * start.elapsed_time(end))
    return {name: statistics.median(values) for name, values in times.items()}
