"""Along which of its loops an operation of Inductor's runs through memory."""

from math import prod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sympy import Expr
    from torch._inductor.loop_body import LoopBody

SHORTEST_ROW = 8
_PROBE_STEPS = 4  # More than one, for an index that is halved.


def usual(size: "Expr") -> int:
    """A dynamic size as it was when the graph was traced."""
    from torch._inductor.virtualized import V

    return int(V.graph.sizevars.optimization_hint(size))


def covering(size: "Expr") -> int:
    """The least power of two that is not below the usual size."""
    return 1 << max(usual(size) - 1, 0).bit_length()


def stride(body: "LoopBody", address: "Expr", index: "Expr") -> float:
    """A guess, from the first steps of the index. What is loaded counts as constant."""
    from torch.utils._sympy.functions import Identity

    address = address.replace(Identity, lambda inner: inner)  # It keeps a concatenation's terms from being summed.
    zeros = dict.fromkeys([*body.var_ranges, *body.indirect_vars], 0)
    return abs(usual(address.subs(zeros | {index: _PROBE_STEPS}) - address.subs(zeros))) / _PROBE_STEPS


def addresses(body: "LoopBody") -> list["Expr"]:
    return [*body.get_read_exprs(), *body.get_write_exprs()]


def innermost_row(body: "LoopBody") -> "Expr":
    """The innermost loop, with as many around it as make a row that is worth vectors."""
    row, *outer = (body.var_ranges[index] for index in reversed(body.iter_vars))
    while outer and usual(row) < SHORTEST_ROW:
        row *= outer.pop(0)
    return row


def crossing_loops(body: "LoopBody", innermost: "Expr") -> list["Expr"]:
    """The loops along which an access is contiguous that jumps along `innermost`."""
    jumping = [x for x in addresses(body) if stride(body, x, innermost) > 1]
    long = [index for index in body.iter_vars if usual(body.var_ranges[index]) >= SHORTEST_ROW]
    return [index for address in jumping for index in long if stride(body, address, index) == 1]


def inside(body: "LoopBody", index: "Expr") -> "Expr":
    """How many results the loops inside this one make."""
    return prod(body.var_ranges[inner] for inner in body.iter_vars[body.iter_vars.index(index) + 1 :])
