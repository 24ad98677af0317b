"""`tt_opt.load`: the kernels of a library that `tt-translate so` has made."""

import ctypes
import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

from elftools.elf.elffile import ELFFile

from tt_opt.codegen import c_interface
from tt_opt.codegen.artifacts import Artifacts, Metadata
from tt_opt.codegen.cpu.statuses import ARCH_FUNCTION
from tt_opt.codegen.nvidia.host_code import MEANINGS
from tt_opt.elf.exports import DAMAGE, MAGIC, exported_functions, exported_string
from tt_opt.runtime import cpu, cuda_driver
from tt_opt.runtime.arguments import Dim3, Launcher, LaunchError, Signature
from tt_opt.runtime.kernel import Kernel
from tt_opt.targets.options import family_of

if TYPE_CHECKING:
    from tt_opt.runtime.jax_calls import JaxKernel

_C_TYPES: dict[str, type] = {"float": ctypes.c_float, "double": ctypes.c_double}


class LibraryKernel(Kernel):
    """A kernel of a loaded library. `export` is the name of its C function."""

    def __init__(self, artifacts: Artifacts, device: str, library: ctypes.CDLL, export: str) -> None:
        super().__init__(artifacts, device)
        self._library, self._export = library, export

    @property
    def constexprs(self) -> Metadata:
        return dict(self.metadata.get("constexprs", {}))

    @cached_property
    def jax(self) -> "JaxKernel":
        from tt_opt.runtime.jax_calls import JaxKernel

        return JaxKernel(self._library, self._export, self._artifacts, self.device)

    @cached_property
    def _launcher(self) -> Launcher:
        if self.device == "cpu":
            return cpu.Launcher(self._artifacts)
        return _gpu_launcher(self._library[self._export], self.metadata)


class Library:
    """Each kernel is an attribute and an item, by its own name or the one that it is exported under."""

    def __init__(self, path: str, kernels: Mapping[str, LibraryKernel], prefix: str) -> None:
        self.__path, self.__names = path, list(kernels)
        self.__kernels = {prefix + name: kernel for name, kernel in kernels.items()} | dict(kernels)
        vars(self).update(self.__kernels)

    def __getattr__(self, name: str) -> LibraryKernel:
        if name.startswith("__"):  # Python's own questions, as when it copies an object.
            raise AttributeError(name)
        raise AttributeError(self.__lacks(name))

    def __getitem__(self, name: str) -> LibraryKernel:
        if name not in self.__kernels:
            raise KeyError(self.__lacks(name))
        return self.__kernels[name]

    def __lacks(self, name: str) -> str:
        return f"{self.__path} has no kernel '{name}'; it has: {', '.join(self)}"

    def __contains__(self, name: object) -> bool:
        return name in self.__kernels

    def __iter__(self) -> Iterator[str]:
        return iter(self.__names)

    def __repr__(self) -> str:
        return f"<tt_opt.Library {self.__path}: {', '.join(self)}>"


def load(path: str | os.PathLike[str]) -> Library:
    """The file is read whole, so it may be replaced or deleted afterwards."""
    path = os.fspath(path)
    with open(path, "rb") as file:
        code = file.read()
    described, functions = _contents(path, code)
    arch = described[0]["arch"]
    device, library = "cpu" if family_of(arch) == "cpu" else "cuda", cpu.load_library(code, arch)
    if ARCH_FUNCTION in functions:
        arch = ctypes.CFUNCTYPE(ctypes.c_char_p)((ARCH_FUNCTION, library))().decode()
    prefix, kernels = _prefix([kernel["name"] for kernel in described], functions), dict[str, LibraryKernel]()
    # A kernel has the metadata of the version that this CPU runs, or else of its first.
    for kernel in sorted(described, key=lambda kernel: kernel["arch"] != arch):
        name = kernel["name"]
        kernels.setdefault(name, LibraryKernel(Artifacts({"so": code}, kernel), device, library, prefix + name))
    return Library(path, kernels, prefix)


def _contents(path: str, code: bytes) -> tuple[list[Metadata], list[str]]:
    """The metadata and the exported functions. Nothing of the file runs until it is known to be such a library."""
    try:
        elf = ELFFile(io.BytesIO(code)) if code.startswith(MAGIC) else None
        if elf and (text := exported_string(elf, c_interface.METADATA_SYMBOL)):
            return json.loads(text), exported_functions(elf)
    except DAMAGE as error:
        raise ValueError(f"{path} is cut short or damaged: {error}") from None
    raise ValueError(f"{path} is not a library that `tt-translate so` has made")


def _prefix(names: Sequence[str], functions: Sequence[str]) -> str:
    """What `--prefix` was: the shortest export is that of a shortest name."""
    exports = [function for function in functions if not function.startswith("tt_opt_")]
    return min(exports, key=len, default="")[: -min(map(len, names))]


def _gpu_launcher(function: Callable[..., int], metadata: Metadata) -> Launcher:
    """Launches go where those of `tt_opt.compile` go: to PyTorch's current stream, or else to the default one."""
    current = cuda_driver.Current()
    signature = lru_cache(partial(Signature, metadata, "cuda"))  # For a device and a stream.
    # A pointer or an integer takes a register or a stack slot, of which a narrow one fills the low bits.
    types = [_C_TYPES.get(type, ctypes.c_uint64) for type, _ in c_interface.parameters_from_c(metadata)]

    def launch(grid: Dim3, args: Sequence[object]) -> None:
        device = current.device()
        stream = current.stream(device)
        numbers = signature(device, stream).convert_for_c(args)
        cuda_driver.current_device(device)  # In a thread without a context, the library would take device 0.
        status = function(ctypes.c_void_p(stream), *grid, *(type(number) for type, number in zip(types, numbers)))
        if status in MEANINGS:
            raise LaunchError(f"{metadata['name']}: {MEANINGS[status]}")
        cuda_driver.check(status, f"launching {metadata['name']}")

    return launch
