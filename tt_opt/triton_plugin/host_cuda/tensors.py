"""Tensors that the program puts on "cuda" are made on the CPU, and tell the program that they are on "cuda:0".

A storage remembers the side on which the program made it, or to which it moved it. The result of any other operation
has no side. It says "cuda:0" once the program has used that device, and is copied by a move to either side. So a move
between the sides always copies, as a program that changes one of the two tensors relies on.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import ModuleType

import numpy as np
import torch
from torch.utils import _device

from tt_opt.triton_plugin.host_cuda.callers import calling_module, is_program

GPU, HOST = torch.device("cuda", 0), torch.device("cpu")
Function = Callable[..., torch.Tensor]

_SIDE = "_tt_opt_side"
_BASE = torch._C.TensorBase
# Besides those that PyTorch lists as taking the default device. The last two kinds start from a tensor.
_MORE_FACTORIES = ("normal", "from_numpy")
_LIKE_FACTORIES = [f"{kind}_like" for kind in ("empty", "zeros", "ones", "full", "rand", "randn", "randint")]
_NEW_METHODS = [f"new_{kind}" for kind in ("empty", "empty_strided", "zeros", "ones", "full", "tensor")]

_is_gpu_in_use = False


def is_gpu_in_use() -> bool:
    return _is_gpu_in_use


def named_side(device: object) -> torch.device | None:
    """GPU or HOST, if this names one of them."""
    global _is_gpu_in_use
    if type(device) is int:
        device = torch.device("cuda", device)
    if not isinstance(device, str | torch.device):
        return None
    named = torch.device(device)
    if named.type != "cuda":
        return HOST if named.type == "cpu" else None
    if named.index:
        raise RuntimeError(f"there is no device {named}: tt-opt stands in for one GPU")
    _is_gpu_in_use = True
    return GPU


def _side(tensor: object) -> torch.device | None:
    with suppress(RuntimeError):  # Sparse tensors and those inside `vmap` have no storage.
        if _is_plain(tensor):
            return getattr(_BASE.untyped_storage(tensor), _SIDE, None)
    return None


def _on(side: torch.device | None, tensor: torch.Tensor) -> torch.Tensor:
    with suppress(RuntimeError):
        if side and _is_plain(tensor) and not _side(tensor):
            setattr(_BASE.untyped_storage(tensor), _SIDE, side)
    return tensor


def _is_plain(tensor: object) -> bool:
    """Not one of those that `torch.compile` traces with."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter)


def _seems_on_gpu(tensor: torch.Tensor) -> bool:
    return _is_gpu_in_use and _BASE.is_cpu.__get__(tensor) and _side(tensor) is not HOST


def _factory(make: Function, inherits: bool = False) -> Function:
    @wraps(make)
    def make_in_host_memory(*args: object, **keywords: object) -> torch.Tensor:
        side, source = named_side(keywords.get("device")), args[0] if args else None
        if keywords.get("pin_memory"):
            keywords["pin_memory"] = False
        if side is not GPU and not is_program(calling_module()):  # PyTorch says "cpu" for both sides.
            return make(*args, **keywords)
        if side is None:
            is_derived = inherits or isinstance(source, torch.Tensor)
            return _on(_side(source) if is_derived else _default_side(), make(*args, **keywords))
        made = make(*args, **keywords | {"device": HOST})
        # `as_tensor` shares the memory of a tensor or an array.
        if made is source or (isinstance(source, np.ndarray) and made.data_ptr() == source.ctypes.data):
            return _moved(made, side) if made is source or side is GPU else _on(HOST, made)
        return _on(side, made)

    return make_in_host_memory


def _default_side() -> torch.device | None:
    """A default device is one of these modes."""
    return None if torch._C._len_torch_function_stack() else HOST


def _moved(tensor: torch.Tensor, side: torch.device, *args: object, **keywords: object) -> torch.Tensor:
    moved = _BASE.to(tensor, HOST, *args, **keywords)
    may_cross = _is_gpu_in_use and _is_plain(tensor) and _side(tensor) is not side
    return _on(side, moved.clone() if may_cross and moved is tensor else moved)


def to(tensor: torch.Tensor, *args: object, **keywords: object) -> torch.Tensor:
    target = keywords.get("device", args[0] if args else None)
    if isinstance(target, torch.Tensor) and _side(tensor) is HOST and _seems_on_gpu(target):
        return _moved(tensor, GPU, target.dtype, *args[1:], **keywords)
    side = named_side(target)
    if side is None or (side is HOST and not is_program(calling_module())):
        return _BASE.to(tensor, *args, **keywords)
    return _moved(tensor, side, *(args if keywords.pop("device", None) is not None else args[1:]), **keywords)


def type_as(tensor: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return to(tensor, other) if _side(tensor) is HOST else _BASE.type_as(tensor, other)


def cuda(tensor: torch.Tensor, device: object = None, non_blocking: bool = False, **keywords: object) -> torch.Tensor:
    return to(tensor, GPU if device is None else device, **keywords)


def cpu(tensor: torch.Tensor, **keywords: object) -> torch.Tensor:
    return _moved(tensor, HOST, **keywords) if is_program(calling_module()) else _BASE.cpu(tensor, **keywords)


def _answer(truth: Callable[[torch.Tensor], object], on_gpu: object) -> Callable[[torch.Tensor], object]:
    def answer(tensor: torch.Tensor) -> object:
        return on_gpu if is_program(calling_module()) and _seems_on_gpu(tensor) else truth(tensor)

    return answer


def _adapt_default_device() -> None:
    """For `torch.set_default_device` and `with torch.device(...)`."""
    start = _device.DeviceContext.__init__

    def start_on_host(context: _device.DeviceContext, device: object) -> None:
        start(context, HOST if named_side(device) is GPU else device)

    _device.DeviceContext.__init__ = start_on_host


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: object = HOST) -> torch.Generator:
        return torch._C.Generator(HOST if named_side(device) is GPU else device)


def _loaded(storage: torch.UntypedStorage, location: str) -> torch.UntypedStorage | None:
    return storage if location.startswith("cuda") and named_side(location) else None


def replace_operator(module: ModuleType, name: str, wrapper: Callable[..., object]) -> None:
    """So that pickle and TorchScript take the wrapper for the operator."""
    operator = torch.jit._builtins._find_builtin(getattr(module, name))
    wrapper.__module__, wrapper.__qualname__ = module.__name__, name
    setattr(module, name, wrapper)
    if operator:
        torch.jit._builtins._register_builtin(wrapper, operator)


def install() -> None:
    originals = _device._device_constructors()  # It remembers them, and they are what a default device meets.
    for module in (torch, torch.fft):
        for name, function in list(vars(module).items()):
            inherits = name in _LIKE_FACTORIES
            if callable(function) and (inherits or name in _MORE_FACTORIES or function in originals):
                replace_operator(module, name, _factory(function, inherits))
    for name in _NEW_METHODS:
        setattr(torch.Tensor, name, _factory(getattr(_BASE, name), inherits=True))
    methods: list[Function] = [to, type_as, cuda, cpu]
    for method in methods:
        setattr(torch.Tensor, method.__name__, wraps(getattr(_BASE, method.__name__))(method))
    for name, on_gpu in {"device": GPU, "is_cuda": True, "is_cpu": False}.items():
        setattr(torch.Tensor, name, property(_answer(getattr(_BASE, name).__get__, on_gpu)))
    torch.Tensor.get_device = _answer(_BASE.get_device, GPU.index)
    torch.Tensor.pin_memory = lambda tensor, device=None: _on(HOST, tensor.clone())
    torch.Tensor.record_stream = lambda tensor, stream: None
    torch.Generator = Generator
    torch.serialization.register_package(15, lambda storage: None, _loaded)  # Before PyTorch's own for CUDA, at 20.
    _adapt_default_device()
