"""The code that no input has reached, of which an agreement says nothing."""

from collections.abc import Iterator, Set

from tt_opt.dialects import scf, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value


def unreached(module: Module, computed: Set[Value]) -> Iterator[Op]:
    """The first op of each branch or loop body that computes something, but never did although its parent ran."""
    for parent in module.walk():
        inputs = parent.params if isinstance(parent, tt.Func) else parent.operands
        if not isinstance(parent, scf.If | scf.For | tt.Func) or not inputs or not computed >= set(inputs):
            continue
        for block in (block for region in parent.regions for block in region.blocks):
            first = next((op for op in block if op.results), None)
            if first and first.results[0] not in computed:
                yield first
