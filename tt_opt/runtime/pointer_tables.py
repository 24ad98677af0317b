"""The memory that a kernel reaches through addresses that it is given as numbers, as in a table of pointers.

A simulator lets a kernel touch only what it knows. So this finds the torch tensors that such numbers point into. No
other memory is opened up, and a stray access is still a fault.
"""

import ctypes
import gc
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch


def pointed_at(args: Sequence[object], makes_pointers: bool) -> list[np.ndarray]:
    """The bytes of each such tensor's storage. Tables may point to further tables."""
    given = [arg.value for arg in args if isinstance(arg, ctypes.c_void_p) and arg.value]
    if "torch" not in sys.modules or not (given or makes_pointers):
        return []
    given += [arg for arg in args if type(arg) is int and 0 < arg < 1 << 64]
    tables = [np.array(given, np.uint64), *(arg for arg in args if isinstance(arg, np.ndarray))]
    storages, found = _live_storages(), []
    while tables:
        table = tables.pop()
        if table.dtype.kind in "iu" and table.itemsize == 8:
            for start, memory in list(storages.items()):
                if np.any(table.view(np.uint64) - np.uint64(start) < memory.nbytes):
                    found.append(storages.pop(start))
                    tables.append(memory)
    return found


def tensor_at(address: int) -> object | None:
    """The largest torch tensor that starts there."""
    found = [tensor for tensor in _live_tensors() if tensor.data_ptr() == address]
    return max(found, key=lambda tensor: tensor.nbytes, default=None)


def _live_tensors() -> list["torch.Tensor"]:
    torch = sys.modules["torch"]
    tensors = [thing for thing in gc.get_objects() if type(thing) in (torch.Tensor, torch.nn.Parameter)]
    return [x for x in tensors if torch._C._has_storage(x) and x.untyped_storage().device.type == "cpu"]


def _live_storages() -> dict[int, np.ndarray]:
    """By address. Those that could be tables hold 64-bit integers, and the others bytes."""
    torch, storages = sys.modules["torch"], {}
    for tensor in _live_tensors():
        if (storage := tensor.untyped_storage()).nbytes():
            memory = np.ctypeslib.as_array((ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr()))
            is_table = tensor.dtype in (torch.int64, torch.uint64) and not memory.nbytes % 8
            storages[storage.data_ptr()] = memory.view(np.uint64) if is_table else memory
    return storages
