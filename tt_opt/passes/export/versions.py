"""`--choose-portable-version`: keep of each kernel the best version that Triton's launcher can start.

    func @k(%p, %gx, %gy, %gz) {persistent, fallback = @k_plain}      =>     func @k(%p)       the body of @k_plain
    func private @k_plain(%p)

That launcher passes the kernel's own parameters, and starts a CTA for each program. A fallback computes what the
version before it does, under no more guards, so it may take that one's place.
"""

from tt_opt.analysis.launch_values import versions_of
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.diagnostics import CompileError
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_NEEDS_OUR_LAUNCHER = {
    markers.PERSISTENT: "this kernel is persistent",
    markers.PROGRAMS_PER_CTA: "this kernel runs several programs in one CTA",
    markers.SPREAD: "this kernel spreads a program over several CTAs",
    markers.CTAS_PER_CLUSTER: "this kernel runs its programs in clusters",
    markers.ON_HOST: "this descriptor is built before the launch",
    markers.TICKETS: "this kernel draws its programs from a counter",
}


@register_pass("choose-portable-version", target="gpu")
def run(module: Module, options: Options) -> None:
    """Replace a kernel that needs tt-opt's launcher by its first fallback that does not."""
    for kernel in module.definitions:
        if kernel.is_public:
            _choose(versions_of(kernel))


def _choose(versions: list[tt.Func]) -> None:
    name, visibility = versions[0].sym_name, versions[0].sym_visibility
    for version in versions:
        if (obstacle := _obstacle(version)) is None:
            version.sym_name, version.sym_visibility = name, visibility
            return
        if version is versions[-1]:
            raise obstacle.note("for TTGIR that Triton can start, run --make-ttgir --syntax RELEASE on the TTIR")
        version.warn(f"{obstacle.diagnostic.message}; its fallback is written instead")
        version.erase()


def _obstacle(version: tt.Func) -> CompileError | None:
    for op in version.walk():
        for marker, reason in _NEEDS_OUR_LAUNCHER.items():
            if marker in op.attrs:
                return op.error(f"{reason}, which needs tt-opt's launcher")
    return None
