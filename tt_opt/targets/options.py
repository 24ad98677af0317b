"""The choices that apply to a whole compilation."""

from functools import cached_property
from typing import NamedTuple

from tt_opt.targets.cpu import CpuTarget, cpu_named
from tt_opt.targets.gpu import DEFAULT_GPU, GpuTarget, gpu_named, is_gpu_arch

DEFAULT_NUM_WARPS = 4
DEFAULT_NUM_STAGES = 3

# Goes before the symbol of a call into `extern_libs`, so that no pass takes it for libdevice's function of that name.
LINKED = "linked:"


class Options(NamedTuple):
    """What was asked for. None means not given: the module's own attributes decide, and failing that the default."""

    arch: str | None = None
    num_warps: int | None = None
    num_stages: int | None = None
    num_ctas: int | None = None
    maxnreg: int | None = None
    kernel: str | None = None
    enable: frozenset[str] = frozenset()  # Optional passes to add to their stage, by flag without the dashes.
    disable: frozenset[str] = frozenset()  # Passes to leave out of it.
    # These mean what Triton's options of these names do.
    enable_fp_fusion: bool | None = None  # Whether a multiply and an add may round only once; by default they may.
    enable_reflect_ftz: bool | None = None  # Whether libdevice takes denormals for zero; by default it does.
    extern_libs: tuple[str, ...] = ()  # Files of LLVM bitcode or text, with functions for `tt.extern_elementwise`.
    ptx_options: str | None = None  # Further flags for ptxas.
    ptx_version: int | None = None  # 87 for PTX 8.7.
    launch_cooperative_grid: bool | None = None  # All programs run at the same time, or the launch fails.
    launch_pdl: bool | None = None  # The kernel may start before the one ahead of it ends, and waits by itself.
    # Our own. Exactly these warps and stages, and one CTA for each program, or an error. Otherwise they are hints.
    keep_config: bool = False
    for_triton: tuple[int, int] | None = None  # The release that will compile and launch the TTGIR, in place of us.


def family_of(arch: str) -> str:
    """The pipeline and the back end that serve `arch`: "nvidia", "amd" or "cpu"."""
    if not is_gpu_arch(arch):
        return "cpu"
    return "nvidia" if arch.startswith("sm_") else "amd"


class Settings(Options):
    """Options that have been checked and completed from the module, with their target. This is what passes get.

    `compiler.settings.settle` makes them. A number that is still None was asked for by nobody, so passes may choose.
    """

    arch: str

    @cached_property
    def family(self) -> str:
        return family_of(self.arch)

    @cached_property
    def gpu(self) -> GpuTarget:
        """Passes may run on TTGIR for a GPU that we do not know, and take it for the default one."""
        assert self.family != "cpu"
        return gpu_named(self.arch) or DEFAULT_GPU

    @cached_property
    def cpu(self) -> CpuTarget | None:
        """None for `native` on a machine that we cannot compile for."""
        return cpu_named(self.arch)
