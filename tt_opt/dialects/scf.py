"""Structured control flow. In memory every block ends in its terminator, also where the text leaves it out."""

import re
from collections.abc import Iterable, Sequence

from tt_opt.ir.attributes import Opaque
from tt_opt.ir.builder import Builder
from tt_opt.ir.constraints import I1, INT, require_block, require_types
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.fields import Operand, Operands, RegionField
from tt_opt.ir.traits import ANYWHERE, ORDER, PURE, RECURSIVE_EFFECTS, TERMINATOR, Effect
from tt_opt.ir.types import Type

NO_LICM = {"llvm.loop_annotation": Opaque("#llvm.loop_annotation<licm = <disable = true>>")}


class Yield(Op):
    name = "scf.yield"
    syntax = "{attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    values = Operands()


class For(Op):
    """Runs its body for lower, lower + step, … as Python's `range` does. Signed by default, the step too."""

    name = "scf.for"
    traits = RECURSIVE_EFFECTS
    lower = Operand(INT)
    upper = Operand()
    step = Operand()
    inits = Operands()
    region = RegionField()

    def infer_types(self) -> Sequence[Type]:
        return [init.type for init in self.inits]

    @property
    def is_unsigned(self) -> bool:
        return "unsignedCmp" in self.attrs

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    @property
    def induction(self) -> Value:
        return self.body.args[0]

    @property
    def carried(self) -> list[Value]:
        return self.body.args[1:]

    @property
    def yielded(self) -> list[Value]:
        return self.body.terminator.operands

    def set_yielded(self, index: int, value: Value) -> None:
        self.body.terminator.set_operand(index, value)

    def add_carried(self, init: Value) -> Value:
        """Carry one more value, at first unchanged. Returns its argument, whose result is `results[index - 1]`."""
        self.inits = [*self.inits, init]
        self.add_result(init.type)
        argument = self.body.add_arg(init.type)
        Yield.operand_fields[0].assign(self.body.terminator, [*self.yielded, argument])
        return argument

    def remove_carried(self, index: int) -> None:
        """Stop carrying a value whose result and argument nothing but the yield uses."""
        Yield.operand_fields[0].assign(self.body.terminator, self.yielded[:index] + self.yielded[index + 1 :])
        self.inits = self.inits[:index] + self.inits[index + 1 :]
        self.body.remove_arg(index + 1)
        self.remove_result(index)

    def verify(self) -> None:
        require_types(self, "bounds and step", self.operands[:3], [self.lower.type] * 3)
        types = self.infer_types()
        require_types(self, "results", self.results, types)
        last = require_block(self, self.region, [self.lower.type, *types], Yield).terminator
        require_types(last, "values", last.operands, types)


class If(Op):
    """Without results, the else region may have no block."""

    name = "scf.if"
    traits = RECURSIVE_EFFECTS
    condition = Operand(I1)
    then_region = RegionField()
    else_region = RegionField()

    def verify(self) -> None:
        if self.results and not self.else_region.blocks:
            raise self.error("an scf.if with results needs an else region")
        for region in self.regions if self.else_region.blocks else self.regions[:1]:
            last = require_block(self, region, [], Yield).terminator
            require_types(last, "values", last.operands, [result.type for result in self.results])


class While(Op):
    name = "scf.while"
    traits = RECURSIVE_EFFECTS
    inits = Operands()
    before = RegionField()
    after = RegionField()

    def effects(self) -> Iterable[Effect]:
        # A loop that only reads may be waiting for another program, so it is never dead.
        return [*super().effects(), Effect(ORDER, ANYWHERE)] if not self.results else super().effects()

    def verify(self) -> None:
        carried, given = [value.type for value in self.inits], [result.type for result in self.results]
        condition = require_block(self, self.before, carried, Condition).terminator
        require_types(condition, "values", condition.operands[1:], given)
        last = require_block(self, self.after, given, Yield).terminator
        require_types(last, "values", last.operands, carried)


class Condition(Op):
    name = "scf.condition"
    syntax = "($condition) {attrs} (? $values : type($values) ?)"
    traits = PURE | TERMINATOR
    condition = Operand(I1)
    values = Operands()


def keeps_invariants(loop: Op) -> bool:
    """Whether its author has asked, by `disable_licm`, that nothing be moved out of it."""
    annotation = loop.attrs.get("llvm.loop_annotation")
    return isinstance(annotation, Opaque) and bool(re.search(r"licm = [^>]*disable = true", annotation.text))


def for_loop(b: Builder, lower: Value, upper: Value, step: Value, inits: Sequence[Value] = ()) -> For:
    """A loop with an empty body, which the caller fills and ends with a `Yield`."""
    loop = b.create(For, lower, upper, step, inits)
    loop.region.add_block([lower.type, *(init.type for init in inits)])
    return loop


def branch_in_place_of(op: Op, condition: Value) -> tuple[Builder, Builder]:
    """An `if` before `op` that takes over the uses of its results. Gives its two arms, which are still empty."""
    branch = Builder.before(op).create(If, condition, types=[result.type for result in op.results])
    for old, new in zip(op.results, branch.results):
        old.replace_uses(new)
    return Builder.at_end(branch.then_region.add_block()), Builder.at_end(branch.else_region.add_block())
