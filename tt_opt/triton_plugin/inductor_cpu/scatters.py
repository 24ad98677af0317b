"""A gradient that is scattered into zeros, and then added to a product, is scattered into that product.

    add(scatter(zeros, rows), mm(a, b))     =>     scatter(mm(a, b), rows)

That is how an embedding meets the output layer that shares its weights. The table of zeros is neither written nor read.
A scatter adds in no fixed order anyway. It may work in place, since the product is dense and has no other user.
"""

from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu import is_ours

if TYPE_CHECKING:
    from torch._inductor.pattern_matcher import Match
    from torch.fx import Node


def adapt(passes: ModuleType) -> None:
    from torch._inductor.pattern_matcher import CallFunction, Ignored, KeywordArg, register_graph_pattern

    aten, start = passes.aten, KeywordArg("start")
    product = CallFunction(aten.mm.default, KeywordArg("a"), KeywordArg("b"))
    for scatter in (
        CallFunction(aten.index_put.default, start, Ignored(), Ignored(), True),
        CallFunction(aten._unsafe_masked_index_put_accumulate.default, start, Ignored(), Ignored(), Ignored()),
    ):
        for terms in ((scatter, product), (product, scatter)):
            # Inductor's last set of patterns would make the sum into an `addmm`.
            pattern = CallFunction(aten.add.Tensor, *terms)
            register_graph_pattern(pattern, _applies, pass_dict=passes.pass_patterns[1])(_move)


def _applies(match: "Match") -> bool:
    import torch
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

    start, total = match.kwargs["start"], match.output_node()
    if total.kwargs or start.target is not torch.ops.aten.full.default or start.args[1] != 0:
        return False
    one, other = (term.meta["val"] for term in total.args)
    is_alike = one.dtype == other.dtype and statically_known_true(sym_eq(one.shape, other.shape))
    return is_alike and is_ours(one.device) and one.dtype.itemsize >= 4  # Narrow sums would round at each row.


def _move(match: "Match", start: "Node", a: "Node", b: "Node") -> None:
    import torch

    scatter = next(term for term in match.output_node().args if term.target is not torch.ops.aten.mm.default)
    match.replace_by_example(lambda a, b, *rest: scatter.target(a @ b, *rest), [a, b, *scatter.args[1:]])
