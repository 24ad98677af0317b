"""A gradient that is scattered into zeros, and then added to another, is scattered into that other one.

    add(scatter(zeros, rows), other)     =>     scatter(other, rows)

That is how an embedding meets the output layer that shares its weights. The table of zeros is neither written nor read.
A scatter adds in no fixed order anyway.
"""

from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu import is_ours

if TYPE_CHECKING:
    from torch._inductor.pattern_matcher import Match
    from torch.fx import Node


def adapt(passes: ModuleType) -> None:
    from torch._inductor.pattern_matcher import CallFunction, KeywordArg, register_graph_pattern

    aten, other = passes.aten, KeywordArg("other")
    scatter = aten._unsafe_masked_index_put_accumulate.default
    scattered = CallFunction(scatter, *map(KeywordArg, ("start", "mask", "indices", "values")))

    def move(match: "Match", start: "Node", mask: "Node", indices: list["Node"], values: "Node", other: "Node") -> None:
        match.replace_by_example(lambda *args: scatter(*args), [other, mask, indices, values])

    for terms in ((scattered, other), (other, scattered)):
        # Inductor's last set of patterns would make the sum into an `addmm`.
        register_graph_pattern(CallFunction(aten.add.Tensor, *terms), _applies, pass_dict=passes.pass_patterns[1])(move)


def _applies(match: "Match") -> bool:
    import torch
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

    start, other = match.kwargs["start"], match.kwargs["other"]
    if start.target is not torch.ops.aten.full.default or start.args[1] != 0 or match.output_node().kwargs:
        return False
    zeros, term = start.meta["val"], other.meta["val"] if isinstance(other, torch.fx.Node) else None
    if not isinstance(term, torch.Tensor) or not is_ours(zeros.device):
        return False
    is_alike = term.dtype == zeros.dtype and term.dtype.itemsize >= 4  # Narrow sums would round at each row.
    return is_alike and statically_known_true(sym_eq(term.shape, zeros.shape))
