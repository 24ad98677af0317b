"""Finding and running what only NVIDIA can supply: ptxas and libdevice.

A cubin needs a driver of its ptxas's major version or a later one, so the choice of ptxas depends on the driver.
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

from tt_opt.codegen.artifacts import Artifacts
from tt_opt.codegen.nvidia.ptxas_faults import (
    UNSOUND_FOR_HOPPER,
    Release,
    has_dropped_wgmmas,
    may_drop_wgmmas,
    safe_flags,
    safe_ptx,
)
from tt_opt.codegen.nvidia.ptxas_process import PtxasProcess
from tt_opt.ir.diagnostics import CompileError
from tt_opt.targets.cuda_driver import DRIVER_FILE, OLDEST_CUDA

_WHEEL_FOLDERS = ("nvidia/cuda_nvcc", "nvidia/cu13")
_SEARCHED = ("TT_PTXAS", "CUDA_HOME", "CUDA_PATH", "PATH")
_WHEELS = "nvidia-cuda-nvcc nvidia-cuda-nvcc-cu12"


class Ptxas(NamedTuple):
    path: str
    release: Release

    @property
    def is_unsound_for_hopper(self) -> bool:
        return self.release in UNSOUND_FOR_HOPPER


class Assembled(NamedTuple):
    cubin: bytes
    registers: dict[str, int]  # By kernel.
    spilled_bytes: dict[str, int]
    warnings: list[str]


class Rejected(Exception):
    """ptxas did not accept the PTX."""


def _toolkits() -> Iterator[str]:
    yield from (os.path.join(folder, wheel) for folder in sys.path for wheel in _WHEEL_FOLDERS)
    yield from filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    if found := shutil.which("ptxas"):
        yield os.path.dirname(os.path.dirname(os.path.realpath(found)))
    yield "/usr/local/cuda"


def _find_all(name: str, variable: str, *places: str) -> list[str]:
    if chosen := os.environ.get(variable):
        if not os.path.isfile(chosen):
            raise CompileError(f"{variable} is '{chosen}', which is no file")
        return [chosen]
    paths = [os.path.join(toolkit, place, name) for toolkit in _toolkits() for place in places]
    if found := [path for path in dict.fromkeys([*paths, shutil.which(name)]) if path and os.path.isfile(path)]:
        return found
    raise CompileError(
        f"{name} was not found: run `pip install {_WHEELS}`, or install the CUDA toolkit and set CUDA_HOME; "
        f"or set {variable} to its path"
    )


def ptxas_paths() -> list[str]:
    return _ptxas_paths(*map(os.environ.get, _SEARCHED), *sys.path)


@cache
def _ptxas_paths(*places: str | None) -> list[str]:
    """The arguments are all that the search goes by, so that the answer can be remembered."""
    return _find_all("ptxas", "TT_PTXAS", "bin")


def libdevice_path() -> str:
    return _find_all("libdevice.10.bc", "TT_LIBDEVICE", "nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice")[0]


def driver_cuda() -> int | None:
    """The major version of CUDA that cubins are made for: that of TT_CUDA_DRIVER, or else of the driver, if any."""
    if named := os.environ.get("TT_CUDA_DRIVER"):
        major = named.partition(".")[0]
        if not (major.isdecimal() and int(major) >= OLDEST_CUDA):
            raise CompileError(f"TT_CUDA_DRIVER is '{named}'; expected a version of CUDA, {OLDEST_CUDA} or later")
        return int(major)
    version = ctypes.c_int()
    try:  # This call does not start the driver, so the process may still fork.
        failed = ctypes.CDLL(DRIVER_FILE).cuDriverGetVersion(ctypes.byref(version))
    except (OSError, AttributeError):
        return None
    return None if failed or version.value < 1000 * OLDEST_CUDA else version.value // 1000


@cache
def _release_of(path: str) -> Release:
    said = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace", check=False).stdout
    if not (match := re.search(r"release (\d+)\.(\d+)", said)):
        raise CompileError(f"{path} does not say which release of ptxas it is")
    return int(match[1]), int(match[2])


def _installed() -> list[Ptxas]:
    return [Ptxas(path, _release_of(path)) for path in map(os.path.abspath, ptxas_paths())]


def best_ptxas(cuda: int | None) -> Ptxas | None:
    """The newest whose cubins a driver for this version of CUDA takes; one with known faults only as a last resort."""
    fitting = [ptxas for ptxas in _installed() if cuda is None or ptxas.release[0] <= cuda]
    return max(fitting, key=lambda ptxas: (not ptxas.is_unsound_for_hopper, ptxas.release), default=None)


def chosen_ptxas() -> Ptxas:
    cuda = driver_cuda()
    if ptxas := best_ptxas(cuda):
        return ptxas
    remedy = "unset TT_PTXAS" if os.environ.get("TT_PTXAS") else f"run `pip install {_WHEELS}`"
    raise CompileError(f"a driver for CUDA {cuda} cannot load what {ptxas_paths()[0]} makes; {remedy}")


def ptxas_path() -> str:
    return chosen_ptxas().path


def assemble(ptx: str, target: str, flags: Sequence[str] = (), ptxas: Ptxas | None = None) -> Assembled:
    with Assembler(target, flags, ptxas) as assembler:
        return assembler.assemble(ptx)


class Assembler(ExitStack):
    """Starts ptxas at once, so that it is ready when the first PTX is. Leaving the `with` ends all its processes."""

    def __init__(self, target: str, flags: Sequence[str] = (), ptxas: Ptxas | None = None) -> None:
        super().__init__()
        self.target, self.flags, self.ptxas = target, tuple(flags), ptxas or chosen_ptxas()
        self._first = self._start(self.ptxas, [])
        self._first_ptx: str | None = None

    def begin(self, ptx: str) -> None:
        """Set ptxas to work on what `assemble` will be asked for first."""
        if self._first_ptx is None:
            self._first_ptx = ptx
            self._first.feed(safe_ptx(ptx, self.ptxas.release))

    def assemble(self, ptx: str) -> Assembled:
        self.begin(ptx)
        for attempt, (ptxas, more_flags) in enumerate(_attempts(self.ptxas)):
            process = self._first
            if attempt or ptx != self._first_ptx:
                process = self._start(ptxas, more_flags)
                process.feed(safe_ptx(ptx, ptxas.release))
            cubin, log = process.outcome()
            if not cubin:
                raise Rejected(log.strip())
            if not has_dropped_wgmmas(ptx, cubin, ptxas.release):
                return _with_report(cubin, log, self.target, ptxas)
        raise Rejected(f"{self.ptxas.path} drops some of its wgmma instructions; install tt-opt's `cuda` extra")

    def _start(self, ptxas: Ptxas, more_flags: Sequence[str]) -> PtxasProcess:
        flags = safe_flags([*self.flags, *more_flags], ptxas.release)
        command = [ptxas.path, "-v", "-lineinfo", *flags, f"--gpu-name={self.target}"]
        return self.enter_context(PtxasProcess(command))


def _attempts(ptxas: Ptxas) -> Iterator[tuple[Ptxas, list[str]]]:
    """A driver takes the cubins of older releases too. Failing those, the faulty optimisation is left out."""
    yield ptxas, []
    older = [other for other in _installed() if not (may_drop_wgmmas(other.release) or other.is_unsound_for_hopper)]
    if older:
        yield max(older, key=lambda other: other.release), []
    yield ptxas, ["--opt-level=1"]
    yield ptxas, ["--opt-level=0"]


def _with_report(cubin: bytes, log: str, target: str, ptxas: Ptxas) -> Assembled:
    sections = re.findall(r"Compiling entry function '([^']+)'(.*?)Used (\d+) registers", log, re.DOTALL)
    warnings = re.findall(r"Potential Performance Loss: (.*)", log)
    if ptxas.is_unsound_for_hopper and target.startswith("sm_90"):
        major, minor = ptxas.release
        warnings.append(f"release {major}.{minor} miscompiles some kernels for sm_90; install tt-opt's `cuda` extra")
    return Assembled(
        cubin,
        {name: int(count) for name, _, count in sections},
        {name: sum(map(int, re.findall(r"(\d+) bytes spill stores", text))) for name, text, _ in sections},
        warnings,
    )


def cuda_needed(kernel: Artifacts) -> int:
    """The major version of CUDA that a driver must have to load the cubin."""
    return int(kernel.metadata.get("cuda_driver", OLDEST_CUDA))


def ptx_target(ptx: str) -> str:
    """Such as "sm_90a". Empty for a text that names none."""
    found = re.search(r"(?m)^\.target (\w+)", ptx)
    return found[1] if found else ""


def reassembled(kernel: Artifacts, ptxas: Ptxas) -> bytes:
    """The cubin of the same PTX, from another ptxas."""
    ptx = kernel.asm["ptx"]
    return assemble(ptx, ptx_target(ptx), kernel.metadata.get("ptxas_flags", ()), ptxas).cubin
