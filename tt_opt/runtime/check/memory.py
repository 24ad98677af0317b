"""The tensors of a launch, and the tables in which the native code finds them and their shadows."""

import ctypes
import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from math import prod
from typing import Any

import numpy as np

from tt_opt.findings.sites import ATOMIC, STORE, Site
from tt_opt.findings.views import View
from tt_opt.runtime.arguments import Parameter, host_array
from tt_opt.runtime.check.state import FAN_BITS, ROOT_BITS, Access, Launch, Record, Repeat, Tensor
from tt_opt.runtime.pointer_tables import pointed_at, tensor_at

Pages = ctypes.c_char  # The first byte, which keeps the others alive.

_RECORD_BYTES = ctypes.sizeof(Record)
_NO_RESERVE = 0x4000  # MAP_NORESERVE, which Python has only from 3.13.


def reserve(size_bytes: int, is_dense: bool = False) -> Pages:
    """Zeros that take up memory only where they are touched."""
    pages = mmap.mmap(-1, max(size_bytes, 1), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    if is_dense:  # It is filled from the start and read at random, which is quicker with large pages.
        with suppress(OSError):  # Linux may be built without them.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return Pages.from_buffer(pages)


def view_of(name: str, arg: Any) -> View:
    if hasattr(arg, "is_cuda"):
        size = arg.element_size()
        return View(name, arg.data_ptr(), tuple(arg.shape), tuple([stride * size for stride in arg.stride()]), size)
    array = host_array(arg)
    return View(name, array.ctypes.data, array.shape, array.strides, array.itemsize, not array.flags.writeable)


def views_of(parameters: Sequence[Parameter], args: Sequence[object], makes_pointers: bool) -> list[View | None]:
    """One for each argument, and then those that addresses lead to. A number or a bare address has none."""
    views: list[View | None] = []
    for parameter, arg in zip(parameters, args):
        if not parameter.is_buffer or (isinstance(arg, ctypes.c_void_p) and arg.value):
            views.append(None)
        else:
            is_null = arg is None or isinstance(arg, ctypes.c_void_p)
            views.append(View(parameter.name, 0, (0,), (1,), 1) if is_null else view_of(parameter.name, arg))
    if makes_pointers or any(isinstance(arg, ctypes.c_void_p) for arg in args):
        arrays = [host_array(arg) if hasattr(arg, "__dlpack__") else arg for arg in args]
        views += [view_of("", memory) for memory in pointed_at(arrays, makes_pointers)]
    return views


def named(view: View) -> View:
    """For a report. Of a tensor that is no argument, only the bytes have been looked for so far."""
    if view.name:
        return view
    name, tensor = f"(the tensor at {view.address:#x})", tensor_at(view.address)
    return view._replace(name=name) if tensor is None else view_of(name, tensor)


class Shadow:
    """The records of one launch: the roots, and those that splits have made."""

    def __init__(self, launch: Launch, root_count: int) -> None:
        self._launch, self._first_record, self._root_bytes = launch, launch.free_records, root_count * _RECORD_BYTES
        is_large = self._root_bytes > mmap.PAGESIZE << 4
        self.roots = reserve(self._root_bytes) if is_large else ctypes.create_string_buffer(self._root_bytes)

    @property
    def split_bytes(self) -> int:
        return self._launch.free_records - self._first_record

    def close(self) -> None:
        """The session lies in a cycle, and would keep the roots until Python's collector comes by."""
        del self.roots

    def remembered(self) -> tuple[np.ndarray, np.ndarray]:
        """The programs and the times of the accesses that a later one can conflict with."""
        cells = []
        for start, size in (ctypes.addressof(self.roots), self._root_bytes), (self._first_record, self.split_bytes):
            records = np.frombuffer(memoryview((ctypes.c_char * size).from_address(start)), np.dtype(Record))
            is_whole = records["children"] == 0
            cells += [records[name][is_whole & (records[name]["site"] != 0)] for name in ("writer", "latest", "other")]
        return np.concatenate([each["program"] for each in cells]), np.concatenate([each["time"] for each in cells])


class Tables:
    """For one set of tensors. They can serve one launch after another."""

    def __init__(self, views: Sequence[View | None], sites: Sequence[Site], finds_races: bool) -> None:
        self._tensors = (Tensor * len(views))()
        self._accesses = (Access * (len(sites) + 1))()
        self._repeats: list[ctypes.Array[Repeat]] = []
        self._roots: list[tuple[list[int], int]] = []  # The tensors that share each shadow, and its first root.
        self._root_count = 0
        for tensor, view in zip(self._tensors, views):
            if view:
                tensor.piece, repeats = view.pieces()
                self._repeats.append((Repeat * len(repeats))(*starmap(Repeat, repeats)))
                tensor.low, tensor.high, tensor.is_read_only = view.low, view.high, view.is_read_only
                tensor.repeats, tensor.repeat_count = ctypes.addressof(self._repeats[-1]), len(repeats)
        accesses = {number: site for number, site in enumerate(sites, 1) if site.role == "access"}
        known = {number: site.parameters for number, site in accesses.items() if _has_views(site, views)}
        for number, site in accesses.items():
            own = known.get(number) or ()
            tensor = ctypes.addressof(self._tensors[own[0]]) if len(own) == 1 else 0
            self._accesses[number] = _access(site, tensor)
        for group in _overlapping(self._tensors) if finds_races else ():
            users = [site for number, site in accesses.items() if not set(known.get(number) or group).isdisjoint(group)]
            if any(site.kind in (STORE, ATOMIC) for site in users):
                self._plan_shadow(group, users)
        # At worst every record splits.
        self.record_bytes = (self._root_count << ROOT_BITS << FAN_BITS) // ((1 << FAN_BITS) - 1) * _RECORD_BYTES

    def _plan_shadow(self, group: list[int], users: list[Site]) -> None:
        tensors = [self._tensors[index] for index in group]
        low, bits = tensors[0].low, min(site.item_bytes for site in users).bit_length() - 1
        for tensor in tensors:
            tensor.shadow_low, tensor.granule_bits = low >> bits << bits, bits
            tensor.has_signals = any(site.acquires for site in users)
        self._roots.append((group, self._root_count))
        self._root_count += (max(tensor.high for tensor in tensors) - low >> bits + ROOT_BITS) + 2

    def attach(self, launch: Launch) -> Shadow:
        """Gives the launch an empty shadow."""
        shadow = Shadow(launch, self._root_count)
        for group, first in self._roots:
            for index in group:
                self._tensors[index].shadow = ctypes.addressof(shadow.roots) + first * _RECORD_BYTES
        launch.accesses, launch.tensors = ctypes.addressof(self._accesses), ctypes.addressof(self._tensors)
        launch.tensor_count = len(self._tensors)
        return shadow


def _has_views(site: Site, views: Sequence[View | None]) -> bool:
    return bool(site.parameters) and all(views[index] for index in site.parameters or ())


def _access(site: Site, tensor: int) -> Access:
    sizes = site.item_bytes, site.item_bytes.bit_length() - 1, prod(site.shape)
    flags = site.acquires or site.releases, site.is_watched, site.is_spread, site.is_box
    return Access(site.kind, *sizes, tensor, *flags, *site.steps)


def _overlapping(tensors: ctypes.Array[Tensor]) -> Iterator[list[int]]:
    group: list[int] = []
    end = 0
    for low, high, index in sorted((x.low, x.high, index) for index, x in enumerate(tensors) if x.high > x.low):
        if group and low >= end:
            yield group
            group = []
        group.append(index)
        end = max(end, high)
    if group:
        yield group
