"""The assertions that a load must not start ahead of."""

from tt_opt.dialects import tt
from tt_opt.ir import markers
from tt_opt.ir.core import Op


def may_guard_loads(op: Op) -> bool:
    """Whether the op is or holds an assertion that may be what keeps a later load in bounds.

    A load that passed it could fault before the assertion says what is wrong.
    """
    return any(markers.CONTAINED not in assertion.attrs for assertion in op.find(tt.Assert))
