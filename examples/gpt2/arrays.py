"""Arrays on a device: NumPy's, or on a GPU PyTorch's."""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any


def upload(array: np.ndarray, dtype: type, device: str) -> Array:
    if device != "cuda":
        return np.require(array, dtype, "CAW")
    import torch

    return torch.tensor(array, device=device).to(getattr(torch, dtype.__name__)).contiguous()


def zeros(shape: tuple[int, ...], dtype: type, device: str) -> Array:
    if device != "cuda":
        return np.zeros(shape, dtype)
    import torch

    return torch.zeros(shape, dtype=getattr(torch, dtype.__name__), device=device)


def captured(run: Callable[[], Array], device: str) -> Callable[[], Array]:
    """On a GPU, a function that replays the launches of `run` as a CUDA graph."""
    if device != "cuda":
        return run
    import torch

    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()
    graph.run = run  # The graph has only the addresses of the buffers, which must stay allocated.

    def replay() -> Array:
        graph.replay()
        return result

    return replay
