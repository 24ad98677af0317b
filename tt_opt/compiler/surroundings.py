"""What decides a compilation's output besides its input and options.

Only what bears on the target counts, and files count by their content. So an entry that a machine with no GPU has made
is found again on another, wherever tt-opt is installed there.
"""

import os
import sys
from contextlib import suppress
from functools import cache as remembered

from tt_opt.codegen.nvidia import toolkit
from tt_opt.compiler import cache
from tt_opt.ir.diagnostics import CompileError
from tt_opt.passes import registry
from tt_opt.passes.loading import load_installed_passes
from tt_opt.targets import cpu_libraries
from tt_opt.targets.options import family_of

_CONSULTED = ("TT_", "CUDA_HOME", "CUDA_PATH", "PATH", "LD_LIBRARY_PATH")
# These change no code, or only through what is looked at below.
_WITHOUT_EFFECT = (
    "TT_CACHE_",
    "TT_CHECK_JSON",
    "TT_COMPILE_JOBS",
    "TT_EXPECTED_LAUNCHES",
    "TT_NUM_THREADS",
    "TT_TRITON_",
    "TT_CUDA_DRIVER",
    "TT_PTXAS",
    "TT_ALL_VERSIONS",
)


def surroundings(arch: str | None = None) -> list[object]:
    """Without `arch`, the module may name any."""
    load_installed_passes()
    variables = tuple(sorted((name, os.environ[name]) for name in os.environ if name.startswith(_CONSULTED)))
    cuda = None
    with suppress(CompileError):  # That is for a compilation to report.
        cuda = toolkit.driver_cuda()
    return [*_of_the_machine(arch, variables, tuple(sys.path), cuda), *registry.user_places()]


@remembered
def _of_the_machine(arch: str | None, variables: tuple[tuple[str, str], ...], *others: object) -> list[object]:
    """The arguments hold all that the choice of NVIDIA's files goes by, so that the answer can be remembered."""
    family = family_of(arch) if arch else None
    found: list[object] = [
        (name, value) for name, value in variables if name.startswith("TT_") and not name.startswith(_WITHOUT_EFFECT)
    ]
    if family in (None, "cpu"):
        found += [os.uname().machine, cache.file_digest("/etc/ld.so.cache"), os.environ.get("LD_LIBRARY_PATH")]
        found += map(cpu_libraries.candidates, cpu_libraries.LIBRARIES)  # The code names their folders.
    if arch in (None, "native"):
        found.append(_host_cpu())
    if family in (None, "nvidia"):
        found.append(assembler())
    return [*found, _libdevice()]


def assembler() -> object:
    """What tells the ptxas in use from others, or None if there is none."""
    try:
        ptxas = toolkit.chosen_ptxas()
    except CompileError:
        return None
    return ptxas.release, os.path.getsize(ptxas.path)


def _libdevice() -> str | None:
    try:
        return cache.file_digest(toolkit.libdevice_path())
    except CompileError:
        return None


def _host_cpu() -> list[str]:
    try:
        with open("/proc/cpuinfo") as file:
            first_core = file.read(8192).partition("\n\n")[0].splitlines()
    except OSError:
        return [os.uname().nodename]
    return [line for line in first_core if line.startswith(("model", "flags", "Features", "CPU part"))]
