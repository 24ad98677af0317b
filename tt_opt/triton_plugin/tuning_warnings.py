"""Advice on a kernel's config is of use only to those who can change it. So it is shown only for the user's own."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from triton import knobs

from tt_opt.ir.diagnostics import Diagnostic, held_diagnostics

_ADVICE = re.compile(r"each thread spills|stages need|^ptxas: .*(wgmma|setmaxnreg)")
_INSTALLED = {"site-packages", "dist-packages"}


@contextmanager
def only_for_own_kernels() -> Iterator[None]:
    with held_diagnostics() as held:
        yield
        if not knobs.autotuning.print:
            held[:] = [each for each in held if not (_ADVICE.search(each.message) and _is_about_others_code(each))]


def _is_about_others_code(diagnostic: Diagnostic) -> bool:
    """A library's, or Inductor's, which sets this variable to the folder where it writes its kernels."""
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    kernel_files = [Path(frame.file) for frame in diagnostic.loc.frames()[-1:]]
    return any(
        _INSTALLED.intersection(file.parts) or (generated and file.is_relative_to(generated)) for file in kernel_files
    )
