"""`torch.cuda` and `torch.accelerator`, answering for one GPU."""

from collections import defaultdict
from collections.abc import Callable
from functools import wraps
from types import ModuleType

import torch

from tt_opt.targets.gpu import GPU_TARGETS, GpuTarget
from tt_opt.triton_plugin.host import Event
from tt_opt.triton_plugin.host_cuda import graphs, streams
from tt_opt.triton_plugin.host_cuda.callers import calling_module, for_program, is_program
from tt_opt.triton_plugin.host_cuda.cards import Properties, properties_of
from tt_opt.triton_plugin.host_cuda.tensors import GPU, is_gpu_in_use, named_side
from tt_opt.triton_plugin.selection import selection

Functions = dict[str, Callable[..., object]]

_CUDA_RELEASE = "12.9"  # For a build of PyTorch without one. It knows every GPU that we stand in for.
_WITHOUT_EFFECT = (
    *("init", "_lazy_init", "synchronize", "empty_cache", "ipc_collect", "_sleep", "set_sync_debug_mode"),
    *("reset_peak_memory_stats", "reset_accumulated_memory_stats", "set_per_process_memory_fraction"),
    *("reset_max_memory_allocated", "reset_max_memory_cached"),
)
_ALWAYS_ZERO = (
    *("current_device", "current_device_index", "current_device_idx"),
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
)


def _gpu() -> GpuTarget:
    return GPU_TARGETS[selection().stand_in]


def properties(device: object = None) -> Properties:
    return properties_of(_gpu().arch)


def _choose(device: object) -> int:
    """There is only one, and so this merely refuses any other. It gives the index of the one before."""
    if device != -1:
        named_side(device)
    return 0


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def _giving(value: object) -> Callable[..., object]:
    return lambda *args, **keywords: value


# PyTorch's own code must not get these answers, or it would turn to the CUDA runtime.
_FOR_THE_PROGRAM: Functions = {
    "is_available": _giving(True),
    "device_count": _giving(1),
    "is_initialized": is_gpu_in_use,
    "current_accelerator": _giving(torch.device(GPU.type)),
    "current_stream": streams.current_stream,
    "default_stream": streams.default_stream,
    "is_current_stream_capturing": graphs.is_current_stream_capturing,
    "manual_seed": _seed,
    "manual_seed_all": _seed,
}
_FOR_ALL: Functions = {
    **{name: _giving(None) for name in _WITHOUT_EFFECT},
    **{name: _giving(0) for name in _ALWAYS_ZERO},
    **dict.fromkeys(("set_device", "set_device_index", "_exchange_device", "_maybe_exchange_device"), _choose),
    "get_device_properties": properties,
    "get_device_name": lambda device=None: properties().name,
    "get_device_capability": lambda device=None: divmod(_gpu().capability, 10),
    "get_arch_list": lambda: [_gpu().arch],
    "is_bf16_supported": lambda including_emulation=True: including_emulation or _gpu().has_bf16,
    "is_tf32_supported": lambda: _gpu().mma_for("tf32") is not None,
    "mem_get_info": lambda device=None: (properties().total_memory,) * 2,
    "memory_stats": lambda device=None: defaultdict(int),
    "memory_summary": _giving(""),
    "initial_seed": torch.initial_seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "get_rng_state_all": lambda: [torch.get_rng_state()],
    "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
    "set_rng_state_all": lambda new_states: torch.set_rng_state(*new_states),
    "set_stream": streams.set_stream,
    "stream": streams.stream,
    "make_graphed_callables": lambda callables, *args, **keywords: callables,
    "graph_pool_handle": graphs.graph_pool_handle,
}


class _Version(ModuleType):
    @property
    def cuda(self) -> str | None:
        return vars(self)["cuda"] or (_CUDA_RELEASE if is_program(calling_module()) else None)


def _named_like(original: Callable[..., object], function: Callable[..., object]) -> Callable[..., object]:
    """Dynamo knows PyTorch's functions by their names."""
    return wraps(original)(lambda *args, **keywords: function(*args, **keywords))


def install() -> None:
    for module in (torch.cuda, torch.cuda.memory, torch.accelerator):
        for name in _FOR_THE_PROGRAM.keys() & vars(module):
            setattr(module, name, for_program(_FOR_THE_PROGRAM[name], getattr(module, name)))
        for name in _FOR_ALL.keys() & vars(module):
            setattr(module, name, _named_like(getattr(module, name), _FOR_ALL[name]))
    vars(torch.cuda).update(Stream=streams.Stream, Event=Event, CUDAGraph=graphs.CUDAGraph, graph=graphs.graph)
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, _giving(0))
    torch._C._cuda_getCurrentRawStream = _giving(0)
    torch.version.__class__ = _Version
