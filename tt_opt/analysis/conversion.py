"""How far data must travel when a tensor changes its layout."""

from functools import cache

from tt_opt.analysis.layouts import layout_of
from tt_opt.ir.types import Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span

REGISTERS, SHUFFLE, SHARED, CLUSTER = "registers", "shuffle", "shared", "cluster"


def conversion_kind(source: Type, target: Type) -> str:
    """REGISTERS (a renaming, which is free), SHUFFLE (inside each warp), SHARED (inside each CTA) or CLUSTER."""
    return travel(layout_of(source), layout_of(target))


@cache
def travel(source: LinearLayout, target: LinearLayout) -> str:
    if _stays(source, target, ["register"], ["lane", "warp", "block"], exactly=True):
        return REGISTERS
    if _stays(source, target, ["register", "lane"], ["warp", "block"]):
        return SHUFFLE
    return SHARED if _stays(source, target, ["register", "lane", "warp"], ["block"]) else CLUSTER


def _stays(
    source: LinearLayout, target: LinearLayout, inner: list[str], outer: list[str], exactly: bool = False
) -> bool:
    """Whether each thread, warp or CTA already has all it will need; `exactly`, in the same places as the others."""
    held = Span(base for name in inner for base in source[name])
    needed = [base for name in inner for base in target[name]]
    for name in outer:
        if len(source[name]) != len(target[name]) or (exactly and source[name] != target[name]):
            return False
        needed += [ours ^ theirs for ours, theirs in zip(source[name], target[name])]
    return all(element in held for element in needed)
