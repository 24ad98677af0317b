"""A PTX simulator that checks what it runs. It is written from the PTX manual and shares no logic with the compiler."""

from tt_opt.ptxsim.faults import Fault, Site
from tt_opt.ptxsim.kernel import Kernel, allocate
from tt_opt.ptxsim.memory import Buffer
from tt_opt.ptxsim.stats import Stats
from tt_opt.ptxsim.tensor_map import TensorMap

__all__ = ["Buffer", "Fault", "Kernel", "Site", "Stats", "TensorMap", "allocate"]
