"""Functions, whose blocks branch to each other."""

from collections.abc import Sequence

from tt_opt.dialects import cf, tt
from tt_opt.interp.machine import Contents, Frame, Running
from tt_opt.ir.core import Block

_MAX_CALL_DEPTH = 64


def run_blocks(frame: Frame, entry: Block, arguments: Sequence[Contents]) -> Running[list[Contents]]:
    """Run from the block `entry` until one ends in something other than a branch."""
    block, visited = entry, set()
    while True:
        visited.add(block)
        operands = yield from frame.run(block, arguments)
        branch = block.terminator
        if not isinstance(branch, cf.BranchOp):
            return operands
        taken = int(isinstance(branch, cf.CondBranch) and not operands[0])
        block, arguments = branch.successors[taken], [frame.values[value] for value in branch.arguments_for(taken)]
        if block in visited:
            frame.count_iteration(branch)
            yield ()  # The loop may be waiting for another program.


def run_function(frame: Frame, function: tt.Func, arguments: Sequence[Contents]) -> Running[list[Contents]]:
    if not function.region.blocks:
        raise function.error(f"'{function.sym_name}' has no body to run")
    if frame.depth > _MAX_CALL_DEPTH:
        raise frame.error(function, f"calls are nested more than {_MAX_CALL_DEPTH} deep", None)
    return run_blocks(frame, function.body, arguments)
