"""Leaving out the fallbacks that a kernel hardly ever runs, for a caller who can compile again when one is needed.

    tt.func private @matmul_plain(…) { …all of the kernel… }
    =>
    tt.func private @matmul_plain(…) attributes {tt_opt.deferred} { tt.return }

The copy is emptied as soon as a pass has made it, so the later passes, LLVM and ptxas have half the work or less. Its
name and the guards stay, so the kernel itself is compiled as ever, and nothing ever runs where a guard fails.
"""

from tt_opt.analysis.launch_values import versions_of
from tt_opt.compiler.bets import likely_versions
from tt_opt.compiler.planning import Run
from tt_opt.compiler.runner import Observer
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT


class Deferrer(Observer):
    def after(self, run: Run, module: Module) -> None:
        second = module.body.first and module.body.first.next
        if not second or (markers.DEFERRED in second.attrs and not second.next):  # After most passes.
            return
        for kernel in module.functions:
            if markers.FALLBACK in kernel.attrs and kernel.is_public and len(versions := versions_of(kernel)) > 1:
                for version in versions[len(likely_versions(kernel)) :]:
                    _empty(version)


def _empty(version: tt.Func) -> None:
    ops, entry = version.walk()[1:], version.body
    for op in ops:
        op.set_operands(())
    for op in entry:
        op.detach()
    version.region.blocks = [entry]
    entry.insert(tt.Return.build()).loc = version.loc
    version.attrs[markers.DEFERRED] = UNIT
