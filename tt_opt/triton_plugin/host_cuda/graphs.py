"""CUDA graphs. A capture notes PyTorch's operations and our launches, and a replay repeats them on the same memory.

A capture also runs them, which gives their results memory, and afterwards undoes what they wrote.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from tt_opt.triton_plugin import host


class CUDAGraph(TorchDispatchMode):
    def __init__(self, keep_graph: bool = False) -> None:
        super().__init__()
        self._steps: list[Callable[[], object]] = []
        self._saved: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def capture_begin(self, *args: object, **keywords: object) -> None:
        self.reset()
        self.__enter__()
        host.capture.note_launch = self._note_launch

    def capture_end(self) -> None:
        host.capture.note_launch = None
        self.__exit__(None, None, None)
        while self._saved:
            storage, content = self._saved.popitem()
            storage.copy_(content)

    def replay(self) -> None:
        with torch.inference_mode(), torch._C._DisableAutocast():  # What was noted is below autograd and autocast.
            for step in self._steps:
                step()

    def reset(self) -> None:
        self._steps = []

    def pool(self) -> tuple[int, int]:
        return graph_pool_handle()

    def __torch_dispatch__(
        self,
        operation: torch._ops.OpOverload,
        types: object,
        args: Sequence[object] = (),
        keywords: Mapping[str, object] | None = None,
    ) -> object:
        keywords = keywords or {}
        schema, is_reshaping = operation._schema, torch.Tag.inplace_view in operation.tags
        if schema.is_mutable:
            self._save((args, keywords))
        given = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, keywords))  # Later ops may reshape these.
        repeat = partial(operation, *given[0], **given[1])
        with _noting_no_launches():  # Those of a custom operation come again with it.
            result = operation(*args, **keywords)
        if not (operation.is_view or is_reshaping):
            self._steps.append(partial(_repeat, repeat, [each.detach() for each in _tensors(result)]))
        return result

    def _note_launch(self, launch: Callable[[], object], args: Sequence[object]) -> None:
        with _disable_current_modes():
            self._save([*args, *(getattr(arg, "base", None) for arg in args)])  # A descriptor has one.
        self._steps.append(launch)

    def _save(self, values: object) -> None:
        for tensor in _tensors(values):
            if (storage := tensor.untyped_storage()) not in self._saved:
                self._saved[storage] = storage.clone()


def _tensors(values: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _repeat(operation: Callable[[], object], homes: list[torch.Tensor]) -> None:
    for home, result in zip(homes, _tensors(operation())):
        if home.data_ptr() != result.data_ptr():
            home.copy_(result)


@contextmanager
def _noting_no_launches() -> Iterator[None]:
    note, host.capture.note_launch = host.capture.note_launch, None
    try:
        yield
    finally:
        host.capture.note_launch = note


@contextmanager
def graph(cuda_graph: CUDAGraph, *args: object, **keywords: object) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()


def graph_pool_handle() -> tuple[int, int]:
    return 0, 0


def is_current_stream_capturing() -> bool:
    return host.capture.note_launch is not None
