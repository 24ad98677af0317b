"""The meaning of the IR at every stage, in NumPy: the reference for every pass."""

from tt_opt.interp.launch import run
from tt_opt.interp.machine import ExecutionError

__all__ = ["ExecutionError", "run"]
