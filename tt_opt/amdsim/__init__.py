"""A simulator of AMD GPU code, at the level of LLVM IR. It imports nothing of the compiler."""

from tt_opt.amdsim.faults import Fault
from tt_opt.amdsim.kernel import Kernel

__all__ = ["Fault", "Kernel"]
