"""State that runs through branches and loops, such as a cursor, as values that these carry and yield."""

from collections.abc import Callable, Mapping, Sequence

from tt_opt.dialects import scf
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op, Value

Update = Callable[[Sequence[Value]], Sequence[Value]]


def thread_values(block: Block, values: Sequence[Value], sites: Mapping[Op, Update]) -> Sequence[Value]:
    """Each site is given the state as it is there, and answers with what it leaves. Gives the state at the end."""
    holders = {site.ancestor_in(block) for site in sites}
    for op in [op for op in block if op in holders]:
        if op in sites:
            values = sites[op](values)
        elif isinstance(op, scf.For):
            inside = [*map(op.add_carried, values)]
            for argument, value in zip(inside, thread_values(op.body, inside, sites)):
                op.set_yielded(argument.index - 1, value)
            values = [op.results[argument.index - 1] for argument in inside]
        else:
            for region in op.regions:
                if not region.blocks:
                    Builder.at_end(region.add_block()).create(scf.Yield)
                end = region.block.terminator
                assert isinstance(end, scf.Yield)
                following = thread_values(region.block, values, sites)  # May replace what is yielded.
                end.values = [*end.values, *following]
            values = [op.add_result(value.type) for value in values]
    return values
