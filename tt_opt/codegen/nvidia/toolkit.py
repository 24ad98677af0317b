"""Finding and running what only NVIDIA can supply: ptxas and libdevice."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tt_opt.ir.diagnostics import CompileError

_HOW_TO_GET = "run `pip install nvidia-cuda-nvcc-cu12`, or install the CUDA toolkit and set CUDA_HOME"
_WHEEL_FOLDERS = ("nvidia/cuda_nvcc", "nvidia/cu13")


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


def _find(name: str, variable: str, *places: str) -> str:
    if chosen := os.environ.get(variable):
        if not os.path.isfile(chosen):
            raise CompileError(f"{variable} is '{chosen}', which is no file")
        return chosen
    paths = (os.path.join(toolkit, place, name) for toolkit in _toolkits() for place in places)
    if path := next(filter(os.path.isfile, paths), None) or shutil.which(name):
        return path
    raise CompileError(f"{name} was not found: {_HOW_TO_GET}; or set {variable} to its path")


@cache
def ptxas_path() -> str:
    return _find("ptxas", "TT_PTXAS", "bin")


@cache
def libdevice_path() -> str:
    return _find("libdevice.10.bc", "TT_LIBDEVICE", "nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice")


def assemble(ptx: str, target: str) -> Assembled:
    with tempfile.TemporaryDirectory(prefix="tt-opt-") as folder:
        source, output = os.path.join(folder, "kernel.ptx"), os.path.join(folder, "kernel.cubin")
        with open(source, "w", encoding="utf-8") as file:
            file.write(ptx)
        command = [ptxas_path(), "-v", "-lineinfo", f"--gpu-name={target}", "kernel.ptx", "-o", "kernel.cubin"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        log = done.stderr + done.stdout
        if done.returncode:
            raise Rejected(log.strip())
        with open(output, "rb") as binary:
            cubin = binary.read()
    sections = re.findall(r"Compiling entry function '([^']+)'(.*?)Used (\d+) registers", log, re.DOTALL)
    return Assembled(
        cubin,
        {name: int(count) for name, _, count in sections},
        {name: sum(map(int, re.findall(r"(\d+) bytes spill stores", text))) for name, text, _ in sections},
        re.findall(r"Potential Performance Loss: (.*)", log),
    )
