"""Tokens order accesses. Program order does as much, but for a barrier where another thread may hold the element."""

from __future__ import annotations

from tt_opt.dialects import gpu
from tt_opt.dialects.cuda_tile import TileOp
from tt_opt.dialects.cuda_tile.types import TOKEN
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import TERMINATOR
from tt_opt.passes.tile.context import Lowering
from tt_opt.targets.gpu import is_gpu_arch


def _is_access(op: Op | None) -> bool:
    return isinstance(op, TileOp) and op.mnemonic.startswith(("load", "store", "atomic"))


def _writes(access: Op) -> bool:
    return not access.name.startswith("cuda_tile.load")


def earlier_accesses(op: Op) -> list[Op]:
    """Those whose tokens reach `op` without passing another access."""
    found: dict[Op, None] = {}
    seen: set[Value] = set()
    pending = list(op.operands)
    while pending:
        token = pending.pop()
        if token.type is not TOKEN or token in seen:
            continue
        seen.add(token)
        owner = token.op or token.block.parent_op
        assert owner is not None
        if _is_access(owner):
            found[owner] = None
        else:
            pending += owner.operands + _handed_over(owner, token)
    return list(found)


def _handed_over(owner: Op, token: Value) -> list[Value]:
    """What the terminators of a loop or an `if` may pass in the place of `token`."""
    place = token.index - (token.op is None and owner.name == "cuda_tile.for")
    ends = [op for op in owner.walk() if op.traits & TERMINATOR]
    return [value for end in ends for value in end.operands[place : place + 1]]


def is_ordered(access: TileOp) -> bool:
    """Whether a token ties this access to another, and one of them writes."""
    root = access
    while isinstance(root.parent_op, TileOp):
        root = root.parent_op
    later = (
        [op for op in root.block.parent_op.walk() if _is_access(op) and access in earlier_accesses(op)]
        if access.results[-1].users and root.block.parent_op
        else []
    )
    return any(_writes(access) or _writes(other) for other in later + earlier_accesses(access))


def wait_for_token(e: Lowering, access: TileOp) -> None:
    if is_gpu_arch(e.options.arch or "sm_90") and any(
        _writes(access) or _writes(op) for op in earlier_accesses(access)
    ):
        e.b.create(gpu.Barrier)
