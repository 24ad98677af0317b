"""Finding a kernel's files: from one of them, or from a folder of Triton's cache or dump."""

import os
from pathlib import Path
from typing import NamedTuple

from tt_opt.codegen.artifacts import Metadata
from tt_opt.codegen.nvidia.toolkit import ptx_target
from tt_opt.compiler.inputs import read_metadata
from tt_opt.ir.locations import Source
from tt_opt.passes.registry import PipelineError
from tt_opt.syntax import read_source

_STAGES = (".ptx", ".ttgir", ".ttir")  # The latest that a folder has is the one to run.
_MAX_LISTED = 8
_COPYING_SECONDS = 2  # A cubin that is older than its PTX by more is from before an edit.


class Files(NamedTuple):
    source: Source
    # For PTX.
    metadata: Metadata | None = None
    ttir: Source | None = None
    cubin: bytes | None = None


def find_files(name: str, kernel: str | None, metadata: str | None) -> Files:
    path = _file_in(Path(name), kernel) if os.path.isdir(name) else Path(name)
    source = read_source(str(path))
    if path.suffix.lower() != ".ptx" and not (metadata and ptx_target(source.text)):  # It may be for the other side.
        return Files(source)
    described = read_metadata(metadata or str(_metadata_for(path)))
    ttir, cubin = path.with_suffix(".ttir"), path.with_suffix(".cubin")
    has_cubin = cubin.is_file() and cubin.stat().st_mtime + _COPYING_SECONDS >= path.stat().st_mtime
    return Files(
        source, described, read_source(str(ttir)) if ttir.is_file() else None, cubin.read_bytes() if has_cubin else None
    )


def _file_in(folder: Path, kernel: str | None) -> Path:
    """Triton has a folder for each compilation, and names the files in it after the kernel."""
    found: dict[Path, Path] = {}
    for pattern in "*", "*/*":
        for stage in _STAGES if not found else ():
            for path in sorted(folder.glob(pattern + stage)):
                if kernel in (None, path.stem):
                    found.setdefault(path.with_suffix(""), path)
    if not found:
        raise PipelineError(f"{folder} has no PTX, TTGIR or TTIR" + (f" of a kernel {kernel}" if kernel else ""))
    if len(found) > 1:
        listed = "".join(f"\n  {path}" for path in list(found.values())[:_MAX_LISTED])
        raise PipelineError(f"{folder} has {len(found)} kernels; choose one with --kernel, or name its file:{listed}")
    return next(iter(found.values()))


def _metadata_for(ptx: Path) -> Path:
    """A dump has none, but the cache has it beside the same PTX."""
    if ptx.with_suffix(".json").is_file():
        return ptx.with_suffix(".json")
    home = Path(os.environ.get("TRITON_HOME") or Path.home())
    cache, text = Path(os.environ.get("TRITON_CACHE_DIR") or home / ".triton" / "cache"), ptx.read_bytes()
    for twin in (folder / ptx.name for folder in sorted(cache.glob("*"))):
        if twin.is_file() and twin.with_suffix(".json").is_file() and twin.read_bytes() == text:
            return twin.with_suffix(".json")
    raise PipelineError(
        f"{ptx} needs its metadata, which is neither in {ptx.with_suffix('.json')} nor in Triton's cache at {cache}; "
        "name the file with --a='--metadata FILE.json', or with --b"
    )
