"""Which products LLVM may fuse with a sum.

A nest has several copies: with masks and without, for one vector and for many. LLVM would decide for each by what it
sees there, and an element's bits would depend on the copy that it falls to. So it gets no choice.
"""

from collections.abc import Iterable

from tt_opt.dialects import arith
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op


def keep_unfused(ops: Iterable[Op]) -> None:
    for op in ops:
        if isinstance(op, arith.MulF):
            op.attrs[markers.EXACT] = UNIT


def settle_products(block: Block) -> None:
    """Only the first product of a sum stays free, and only if nothing else uses it."""
    keep_unfused([op for op in block if isinstance(op, arith.MulF) and not _is_free(op)])


def _is_free(product: arith.MulF) -> bool:
    if len(product.result.uses()) != 1:
        return False
    (user,) = product.result.users
    if not isinstance(user, arith.AddF | arith.SubF):
        return False
    return user.lhs is product.result or not user.lhs.defined_by(arith.MulF)
