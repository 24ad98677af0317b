"""Running passes, and taking a module of any stage to machine code."""

from tt_opt.compiler.runner import run_passes
from tt_opt.targets.options import Options

__all__ = ["Options", "run_passes"]
