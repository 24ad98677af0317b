"""Creating ops at a place in a block."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

from tt_opt.ir.core import Block, Op, OpT, Value, ValueMap
from tt_opt.ir.locations import UNKNOWN
from tt_opt.ir.types import Type

OperandGroup = Value | Sequence[Value] | None


class Builder:
    """Inserts ops before `anchor`, or at the end of `block`. They get the source location of `origin`.

    total = b(arith.AddI, x, y)                           # the result
    store = b.create(tt.Store, pointer, total, mask)      # the op
    index = b(tt.MakeRange, start=0, end=64, type=row)    # attributes by name; `type` where it cannot be inferred
    """

    def __init__(self, block: Block, anchor: Op | None = None, origin: Op | None = None) -> None:
        self.block, self.anchor = block, anchor
        self.loc = origin.loc if origin else UNKNOWN
        self.position = origin.position if origin else None

    @staticmethod
    def before(op: Op) -> Builder:
        return Builder(op.block, op, op)

    @staticmethod
    def after(item: Op | Value) -> Builder:
        """Right after an op, or where a value first exists."""
        op = item if isinstance(item, Op) else item.op
        return Builder(op.block, op.next, op) if op else Builder.at_start(item.block)

    @staticmethod
    def at_start(block: Block) -> Builder:
        return Builder(block, block.first, block.parent_op)

    @staticmethod
    def at_end(block: Block) -> Builder:
        return Builder(block, None, block.parent_op)

    def located_at(self, origin: Op) -> Self:
        self.loc, self.position = origin.loc, origin.position
        return self

    def insert(self, op: OpT) -> OpT:
        return self.block.insert(op, self.anchor)

    def create(
        self,
        kind: type[OpT],
        /,
        *operands: OperandGroup,
        type: Type | None = None,
        types: Iterable[Type] | None = None,
        **attrs: Any,
    ) -> OpT:
        op = kind.build(*operands, types=types if type is None else (type,), **attrs)
        op.loc, op.position = self.loc, self.position
        return self.insert(op)

    def __call__(self, kind: type[Op], /, *operands: OperandGroup, type: Type | None = None, **attrs: Any) -> Value:
        return self.create(kind, *operands, type=type, **attrs).results[0]

    def clone(self, op: OpT, mapping: ValueMap | None = None) -> OpT:
        return self.insert(op.clone(mapping))

    def rebuild(self, op: OpT, operands: Sequence[Value], types: Sequence[Type]) -> OpT:
        """A copy of `op` with other operands and result types."""
        copy = op.clone()
        copy.set_operands(operands)
        for result, type in zip(copy.results, types, strict=True):
            result.type = type
        return self.insert(copy)
