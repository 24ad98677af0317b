"""Along which of its loops an operation of Inductor's runs through memory."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sympy import Expr
    from torch._inductor.loop_body import LoopBody

_PROBE_STEPS = 4  # More than one, for an index that is halved.


def usual(size: "Expr") -> int:
    """A dynamic size as it was when the graph was traced."""
    from torch._inductor.virtualized import V

    return int(V.graph.sizevars.optimization_hint(size))


def addresses(body: "LoopBody") -> list["Expr"]:
    return [*body.get_read_exprs(), *body.get_write_exprs()]


def stride(body: "LoopBody", address: "Expr", index: "Expr") -> float:
    """A guess, from the first steps of the index. What is loaded counts as constant."""
    zeros = dict.fromkeys([*body.var_ranges, *body.indirect_vars], 0)
    return abs(usual(address.subs(zeros | {index: _PROBE_STEPS}) - address.subs(zeros))) / _PROBE_STEPS


def jumps(body: "LoopBody", index: "Expr") -> int:
    """How many accesses are neither contiguous nor constant along the index."""
    return sum(stride(body, address, index) > 1 for address in body.get_read_exprs())
