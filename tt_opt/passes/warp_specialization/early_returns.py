"""Turning `if …: return` at the top level of a kernel into an `if` around the rest, which later passes can move.

    cf.cond_br %c, ^out, ^rest            scf.if %c { } else { … }
    ^out:  tt.return               =>     tt.return
    ^rest: …; tt.return

Both ways end the kernel, so nothing that was skipped can run. It is done only in kernels with fast dots, for the sake
of warp specialisation and persistence.
"""

from tt_opt.dialects import cf, scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.pipelining.fed_dots import fed_dots
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("structure-returns", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Turn the early returns of a kernel with fast dots into an if around the rest."""
    for kernel in tma_kernels(module):
        while fed_dots(kernel) and any(_absorb_ends(block) for block in kernel.region.blocks):
            pass


def _absorb_ends(block: Block) -> bool:
    """Merge a branch with its two successors, if both return and nothing else leads to them."""
    branch, region = block.terminator, block.region
    assert region is not None
    edges = [successor for other in region.blocks for successor in other.terminator.successors]
    ends = [end for end in branch.successors if isinstance(end.terminator, tt.Return) and not end.terminator.operands]
    is_simple = all(not end.args and (edges.count(end) == 1 or end.first is end.last) for end in ends)
    if not isinstance(branch, cf.CondBranch) or len(ends) != 2 or not is_simple:
        return False
    b = Builder.before(branch)
    choice = b.create(scf.If, branch.operands[0])
    b.create(tt.Return)
    branch.erase()
    for end, arm in zip(ends, choice.regions):
        inside = Builder.at_end(arm.add_block())
        for op in end.without_terminator():
            inside.insert(op.detach())
        inside.create(scf.Yield)
        edges.remove(end)
        if end not in edges:
            region.blocks.remove(end)
    return True
