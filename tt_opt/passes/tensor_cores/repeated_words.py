"""`--broadcast-joins`: spell a tile that is interleaved with itself as the repetition that it is.

    %j = tt.join %w, %w     =>     %j = tt.broadcast (tt.expand_dims %w)

That is how kernels give each of a word's packed weights a copy of the word. Both forms have the same elements, but a
join keeps the two copies in one thread, whereas the tensor cores want neighbouring columns in different ones. The
decoded weights would have to go through shared memory. With a broadcast each thread reads the words that it needs.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("broadcast-joins", target="gpu")
def run(module: Module, options: Options) -> None:
    """Turn a join of a tile with itself into a broadcast, which allows any layout."""
    for join in module.find(tt.Join):
        type = join.result.type
        if join.lhs is join.rhs and join.lhs.type.is_tensor and not type.encoding:
            b = Builder.before(join)
            join.remark("this tile is joined with itself, so its copies may be in different threads")
            join.replace_with(b(tt.Broadcast, b(tt.ExpandDims, join.lhs, axis=type.rank - 1), type=type))
