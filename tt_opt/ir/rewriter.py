"""Applying local rewrites until none applies, and erasing what they leave dead."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, OpT, Value
from tt_opt.ir.traits import ISOLATED, PURE, TERMINATOR

# What a pattern returns: the value or values that replace its op (an empty list erases an op without results),
# True if it changed the IR itself, or None if it does not apply.
Outcome = Value | Sequence[Value] | bool | None

_REWRITES_PER_OP = 200
_roots_and_traits = attrgetter("roots", "traits")


class Pattern(NamedTuple):
    apply: Callable[[Any, Rewriter], Outcome]
    roots: tuple[type[Op], ...]
    traits: int
    before_replacing: Callable[[Op, Value], None] | None = None  # Is told an op, and its one new value.

    def matches(self, kind: type[Op]) -> bool:
        return (not self.roots or issubclass(kind, self.roots)) and kind.traits & self.traits == self.traits


def pattern(*roots: type[Op], traits: int = 0) -> Callable[[Callable[[Any, Rewriter], Outcome]], Pattern]:
    """Declare a function as a rewrite for ops of these classes, or with all these traits."""
    return lambda function: Pattern(function, roots, traits)


class Rewriter(Builder):
    """A builder, placed before the op being rewritten, that knows which ops to look at again."""

    def __init__(self, root: Op) -> None:
        super().__init__(root.regions[0].block)
        self.pending: dict[Op, None] = dict.fromkeys(reversed(root.walk()[1:]))

    def move_before(self, op: Op) -> None:
        self.block, self.anchor = op.block, op

    def insert(self, op: OpT) -> OpT:
        self.revisit(op.walk())
        return super().insert(op)

    def revisit(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.pending[op] = None

    def replace_uses(self, old: Value, new: Value) -> None:
        self.revisit(old.users)
        old.replace_uses(new)

    def replace(self, op: Op, values: Sequence[Value]) -> None:
        for old, new in zip(op.results, values, strict=True):
            self.replace_uses(old, new)
        self.erase(op)

    def erase(self, op: Op) -> None:
        for inner in op.walk():
            self.revisit_definitions(inner.operands)
        if self.anchor is op:
            self.anchor = op.next
        op.erase()

    def revisit_definitions(self, values: Iterable[Value]) -> None:
        self.revisit(owner for value in values if (owner := value.op or value.block.parent_op))


def is_dead(op: Op) -> bool:
    for result in op.results:
        if result.users:
            return False
    return not op.traits & (TERMINATOR | ISOLATED) and (bool(op.traits & PURE) or op.only_reads)


def erase_dead_ops(root: Op) -> None:
    for op in reversed(root.walk()[1:]):
        if not (op.results and op.results[0].users) and op.parent is not None and is_dead(op):
            op.erase()


def rewrite(root: Op, patterns: Sequence[Pattern]) -> bool:
    """Rewrite the ops inside `root` to a fixed point. Returns whether anything changed."""
    rewriter = Rewriter(root)
    by_kind = _patterns_by_kind(tuple(map(_roots_and_traits, patterns)))
    budget = _REWRITES_PER_OP * (len(rewriter.pending) + 10)
    changed = False
    while rewriter.pending:
        op, _ = rewriter.pending.popitem()
        if op.parent is None or op is root:
            continue
        if not (op.results and op.results[0].users) and is_dead(op):
            rewriter.erase(op)
            changed = True
            continue
        kind = type(op)
        if kind not in by_kind:
            by_kind[kind] = [index for index, candidate in enumerate(patterns) if candidate.matches(kind)]
        if not (indices := by_kind[kind]):
            continue
        operands = tuple(op.operands)
        for index in indices:
            rewriter.block, rewriter.anchor, rewriter.loc, rewriter.position = op.parent, op, op.loc, op.position
            outcome = patterns[index].apply(op, rewriter)
            if outcome is not None and outcome is not False:
                if isinstance(outcome, Value) and (notify := patterns[index].before_replacing):
                    notify(op, outcome)
                _carry_out(outcome, op, operands, rewriter)
                changed = True
                budget -= 1
                assert budget, f"the pattern {patterns[index].apply.__name__} does not settle"
                break
    return changed


@lru_cache(maxsize=64)
def _patterns_by_kind(roots_and_traits: Hashable) -> dict[type[Op], list[int]]:
    """A table that `rewrite` fills as it meets the kinds. It holds no pattern, since one may hold a module."""
    return {}


def _carry_out(outcome: Value | Sequence[Value] | bool, op: Op, operands: Sequence[Value], rewriter: Rewriter) -> None:
    """`operands` are those that the op had before."""
    if not isinstance(outcome, bool):
        rewriter.replace(op, [outcome] if isinstance(outcome, Value) else outcome)
    elif op.parent is not None:
        rewriter.revisit_definitions(value for value in operands if value.op is None or value.op.parent)
        rewriter.revisit(user for result in op.results for user in result.users)
        rewriter.revisit([op])
