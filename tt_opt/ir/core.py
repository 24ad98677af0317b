"""The IR graph: values, ops, blocks and regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, ClassVar, Self, TypeVar

from tt_opt.ir.constraints import Constraint
from tt_opt.ir.diagnostics import CompileError, Diagnostic, Remark, report, suggestion
from tt_opt.ir.fields import Attr, Field, OperandField, RegionField
from tt_opt.ir.graphs import reachable
from tt_opt.ir.locations import UNKNOWN, Location, Position
from tt_opt.ir.traits import (
    ACQUIRE_RELEASE,
    ALLOCATE,
    ANYTHING,
    GLOBAL,
    ON_CHIP,
    ORDER,
    PROGRAM_BARRIER,
    PURE,
    READ,
    RECURSIVE_EFFECTS,
    RELAXED,
    SAME_TYPE,
    SHARED,
    TMEM,
    Effect,
)
from tt_opt.ir.types import Type

OpT = TypeVar("OpT", bound="Op")
FieldT = TypeVar("FieldT", bound=Field)
ValueMap = dict["Value", "Value"]

OP_CLASSES: dict[str, type[Op]] = {}


@cache
def _subclasses(*kinds: type) -> frozenset[type]:
    """With the classes themselves."""
    return frozenset(reachable(kinds, type.__subclasses__))


class Value:
    """A result of an op (`op` is set) or an argument of a block (`op` is None)."""

    __slots__ = ("argument_loc", "index", "name", "op", "owner", "type", "users")

    def __init__(self, type: Type, owner: Op | Block, index: int, name: str | None = None) -> None:
        self.type, self.owner, self.index = type, owner, index
        self.op = owner if isinstance(owner, Op) else None
        self.name = name  # A hint for the printer, without the %.
        self.users: dict[Op, None] = {}  # An ordered set, so that output is the same on every run.
        self.argument_loc = UNKNOWN

    def __repr__(self) -> str:
        return f"%{self.name or '?'}: {self.type}"

    @property
    def block(self) -> Block:
        return self.owner if isinstance(self.owner, Block) else self.owner.block

    @property
    def loc(self) -> Location:
        return self.op.loc if self.op else self.argument_loc

    def defined_by(self, kind: type[OpT]) -> OpT | None:
        return self.op if isinstance(self.op, kind) else None

    def uses(self) -> list[tuple[Op, int]]:
        """Each (op, operand index) that reads this value."""
        return [(op, i) for op in self.users for i, operand in enumerate(op.operands) if operand is self]

    def replace_uses(self, new: Value, users: Iterable[Op] | None = None) -> None:
        """Make all users, or only `users`, read `new` instead."""
        for user in list(self.users if users is None else users):
            del self.users[user]
            user.operands = [new if operand is self else operand for operand in user.operands]
            new.users[user] = None


class Op:
    """An operation. A subclass declares its name, traits, operands, attributes and regions, and so registers itself."""

    name: ClassVar[str] = ""
    syntax: ClassVar[str] = ""
    traits: ClassVar[int] = 0
    gives: ClassVar[tuple[Constraint, ...] | None] = None  # One for each result, if their number is fixed.
    successor_count: ClassVar[int] = 0
    operand_fields: ClassVar[tuple[OperandField, ...]] = ()
    attr_fields: ClassVar[dict[str, Attr[Any]]] = {}  # By Python name.
    region_fields: ClassVar[tuple[RegionField, ...]] = ()
    has_any_regions: ClassVar[bool] = False  # Their number varies, so they have no fields.
    effect_fields: ClassVar[tuple[OperandField, ...]] = ()  # The operands that declare effects.
    sure_effects: ClassVar[frozenset[str]] = frozenset()  # The kinds that all ops of the class are known to have.
    untouched_spaces: ClassVar[frozenset[str]] = frozenset()  # No op of the class accesses a value in these.
    has_segments: ClassVar[bool] = False
    is_registered: ClassVar[bool] = True
    # Its effects besides those that its operands declare. `ir/traits.py` explains the words.
    allocates: ClassVar[str | None] = None  # The space of its result.
    orders: ClassVar[str | None] = None  # The space whose accesses must not move across it.
    completion: ClassVar[str | None] = None  # If its accesses go on after it: how their end is learned.
    awaits: ClassVar[str | None] = None  # The completion that it waits for.

    def __init_subclass__(cls) -> None:
        cls.operand_fields = _declared(cls, OperandField, cls.operand_fields)
        cls.region_fields = _declared(cls, RegionField, cls.region_fields)
        cls.attr_fields = {field.name: field for field in _declared(cls, Attr, tuple(cls.attr_fields.values()))}
        cls.has_segments = not all(field.fixed for field in cls.operand_fields)
        cls.effect_fields = tuple(field for field in cls.operand_fields if field.declared)
        assert cls.effects is Op.effects or not cls.traits & PURE, f"{cls.__name__} is pure, so it has no effects"
        is_declared = cls.effects is Op.effects and not cls.traits & (PURE | RECURSIVE_EFFECTS)
        sure = [effect for field in cls.effect_fields if field.fixed and is_declared for effect in field.declared]
        sure += [Effect(ORDER, cls.orders)] if cls.orders and is_declared else []
        cls.sure_effects = frozenset(effect.kind for effect in sure if effect.space != ON_CHIP)
        spaces = {cls.allocates, *(effect.space for field in cls.effect_fields for effect in field.declared)}
        spaces.update((SHARED, TMEM) if ON_CHIP in spaces else ())
        cls.untouched_spaces = frozenset({GLOBAL, SHARED, TMEM} - spaces if is_declared else ())
        _subclasses.cache_clear()
        if "name" in vars(cls):
            OP_CLASSES[cls.name] = cls

    def __init__(
        self,
        operands: Sequence[Value] = (),
        result_types: Iterable[Type] = (),
        attrs: dict[str, Any] | None = None,
        segments: tuple[int, ...] | None = None,
        loc: Location = UNKNOWN,
        position: Position | None = None,
    ) -> None:
        self.operands = list(operands)  # Read freely; change through set_operand(s) or the op's fields.
        self.segments = segments  # How many operands each field has, if that can vary.
        self.results: list[Value] = []
        for type in result_types:
            self.results.append(Value(type, self, len(self.results)))
        self.attrs = {} if attrs is None else attrs
        self.regions = [Region(self) for _ in self.region_fields] if self.region_fields else []
        self.successors: Sequence[Block] = ()
        self.loc, self.position = loc, position
        self.parent: Block | None = None
        self.prev: Op | None = None
        self.next: Op | None = None
        for operand in operands:
            operand.users[self] = None

    @classmethod
    def build(cls, *groups: Value | Sequence[Value] | None, types: Iterable[Type] | None = None, **attrs: Any) -> Self:
        """Make an op from one argument per operand field (optional ones may be left off) and attributes by name."""
        assert len(groups) <= len(cls.operand_fields), f"too many operands for {cls.name}"
        operands: list[Value] = []
        for group in groups:
            operands += (group,) if isinstance(group, Value) else group or ()
        spelled = {}
        for name, value in attrs.items():
            if value is None:
                continue
            if name not in cls.attr_fields:
                raise TypeError(f"{cls.name} has no attribute field '{name}'{suggestion(name, cls.attr_fields)}")
            spelled[cls.attr_fields[name].spelling] = value
        op = cls(operands, (), spelled)
        if cls.has_segments:
            sizes = [1 if isinstance(group, Value) else len(group or ()) for group in groups]
            op.segments = tuple(sizes + [0] * (len(cls.operand_fields) - len(groups)))
        for type in op.infer_types() if types is None else types:
            op.results.append(Value(type, op, len(op.results)))
        return op

    def __repr__(self) -> str:
        return f"<{self.name}({', '.join(map(repr, self.operands))}) -> {self.results}>"

    # What a subclass may override.

    def infer_types(self) -> Sequence[Type]:
        """The result types, for an op that is built or written without them."""
        return [self.operands[0].type] if self.traits & SAME_TYPE else []

    def verify(self) -> None:
        """Raise `self.error(…)` if the op breaks a rule that its fields and traits do not state."""

    def effects(self) -> Iterable[Effect]:
        """What the op does to memory. One that is not pure and declares nothing may do anything."""
        if self.traits & PURE:
            return ()
        declared: list[Effect] = []
        if self.traits & RECURSIVE_EFFECTS:
            for op in self._impure_children():
                declared += op.effects()
            return declared
        for field in self.effect_fields:
            declared += field.effects(self)
        if self.allocates:
            declared.append(Effect(ALLOCATE, self.allocates, self.result))
        if self.orders:
            declared.append(Effect(ORDER, self.orders))
        return declared or ANYTHING

    def _impure_children(self) -> list[Op]:
        return [op for region in self.regions for block in region.blocks for op in block if not op.traits & PURE]

    def is_asynchronous(self) -> bool:
        """Whether its accesses go on after it, until a wait for its `completion`."""
        return self.completion is not None

    def groups_left_in_flight(self) -> int:
        """For a wait: how many of the latest groups it does not wait for."""
        return 0

    def ordering(self) -> str:
        """How it orders the program's accesses to global memory, as other programs see them."""
        return ACQUIRE_RELEASE if self.traits & PROGRAM_BARRIER else RELAXED

    def observes_other_programs(self) -> bool:
        """Whether the program may learn here that another one has written something, and go on to read that.

        Such an op also writes or orders its own address, so that it is never merged, moved or erased.
        """
        return False

    def observes_hardware(self) -> bool:
        """Whether it may read a special register such as %ctaid, touch memory or synchronise, even if called pure."""
        return False

    # What follows from its effects.

    @property
    def only_reads(self) -> bool:
        if self.sure_effects and self.sure_effects != {READ}:
            return False
        if self.traits & RECURSIVE_EFFECTS and not all(op.only_reads for op in self._impure_children()):
            return False  # This way a large loop is looked at only up to its first write.
        return not any(effect.changes for effect in self.effects())

    @property
    def is_opaque(self) -> bool:
        """Whether nothing is known of what it does, as for a call."""
        return not (self.traits & PURE or self.regions or self.sure_effects) and self.effects() is ANYTHING

    def accessed(self, space: str, *kinds: str) -> list[Value]:
        """The pointers, descriptors or buffers through which it has one of these effects."""
        if self.traits & PURE or space in self.untouched_spaces:
            return []
        return [value for kind, where, value in self.effects() if value and where == space and kind in kinds]

    def may_change_global_memory(self) -> bool:
        """Whether some load may give another result after it than before."""
        return not self.traits & PURE and any(effect.changes and effect.may_be_global for effect in self.effects())

    # Looking around.

    @property
    def result(self) -> Value:
        """The first result."""
        return self.results[0]

    @property
    def block(self) -> Block:
        assert self.parent is not None, f"{self.name} is in no block"
        return self.parent

    @property
    def parent_op(self) -> Op | None:
        return self.parent.region.op if self.parent and self.parent.region else None

    def enclosing(self, kind: type[OpT]) -> OpT | None:
        """The nearest op of this kind around this one."""
        op = self.parent_op
        while op is not None and not isinstance(op, kind):
            op = op.parent_op
        return op

    def ancestor_in(self, block: Block) -> Op | None:
        """The op of `block` that is this op or holds it."""
        op: Op | None = self
        while op is not None and op.parent is not block:
            op = op.parent_op
        return op

    def contains(self, item: Op | Value) -> bool:
        """Whether an op, or a value's definition, is inside this op's regions."""
        op = item.parent_op if isinstance(item, Op) else item.block.parent_op
        while op is not None and op is not self:
            op = op.parent_op
        return op is self

    def preceding(self, since: Op | None = None) -> Iterator[Op]:
        """The earlier ops of its block, from the nearest, back to but without `since`."""
        op = self
        while op.prev is not None and op.prev is not since:
            yield (op := op.prev)

    def following(self) -> Iterator[Op]:
        """The later ops of its block, in order."""
        op = self
        while op.next is not None:
            yield (op := op.next)

    def is_before(self, other: Op) -> bool:
        """Whether `other` comes later in the same block."""
        op = self.next
        while op is not None and op is not other:
            op = op.next
        return op is other

    def walk(self) -> list[Op]:
        """This op and all inside it, in program order. A snapshot, so the IR may change meanwhile."""
        found: list[Op] = [self]
        if self.regions:
            self._collect(found)
        return found

    def _collect(self, found: list[Op]) -> None:
        for region in self.regions:
            for block in region.blocks:
                for run in block.runs or block.find_runs():
                    found += run
                    if run[-1].regions:
                        run[-1]._collect(found)

    def find(self, *kinds: type[OpT]) -> list[OpT]:
        """Those of `walk` that are of one of these classes. It is quick, since it skips the blocks that have none."""
        classes = _subclasses(*kinds)  # type: ignore[arg-type]
        found: list[Any] = [self] if type(self) in classes else []
        if self.regions:
            self._select(classes, found)
        return found

    def _select(self, kinds: frozenset[type], found: list[Op]) -> None:
        for region in self.regions:
            for block in region.blocks:
                runs = block.runs or block.find_runs()
                has_some = not kinds.isdisjoint(block.kinds)
                for run in runs:
                    if has_some:
                        found += [op for op in run if type(op) in kinds]
                    if run[-1].regions:
                        run[-1]._select(kinds, found)

    def holders(self) -> list[Op]:
        """Those of `walk` that have regions."""
        found: list[Op] = [self] if self.regions else []
        for region in self.regions:
            for block in region.blocks:
                for run in block.runs or block.find_runs():
                    found += run[-1].holders() if run[-1].regions else ()
        return found

    def defined_values(self) -> list[Value]:
        """For each op of `walk`, its results and then the arguments of its blocks."""
        found: list[Value] = []
        for op in self.walk():
            found += op.results
            for region in op.regions:
                for block in region.blocks:
                    found += block.args
        return found

    def free_values(self) -> list[Value]:
        """The operands, and the values that ops inside take from outside."""
        if not self.regions:
            return self.operands
        return list({value: None for op in self.walk() for value in op.operands if not self.contains(value)})

    # Changing.

    def set_operand(self, index: int, value: Value) -> None:
        old, self.operands[index] = self.operands[index], value
        if old not in self.operands:
            del old.users[self]
        value.users[self] = None

    def set_operands(self, values: Sequence[Value]) -> None:
        """Replace the flat operand list. To change how many a field has, assign to the field."""
        for old in self.operands:
            old.users.pop(self, None)
        self.operands = list(values)
        for value in values:
            value.users[self] = None

    def add_result(self, type: Type) -> Value:
        self.results.append(Value(type, self, len(self.results)))
        return self.results[-1]

    def remove_result(self, index: int) -> None:
        _remove_value(self.results, index)

    def detach(self) -> Self:
        block = self.parent
        if block is not None:
            block.runs = ()
            if self.prev:
                self.prev.next = self.next
            else:
                block.first = self.next
            if self.next:
                self.next.prev = self.prev
            else:
                block.last = self.prev
            self.parent = self.prev = self.next = None
        return self

    def move_before(self, other: Op) -> None:
        if other is not self:
            other.block.insert(self.detach(), other)

    def move_after(self, other: Op) -> None:
        if other is not self:
            self.detach()
            other.block.insert(self, other.next)

    def erase(self) -> None:
        """Remove the op, whose results must be unused. Afterwards it and all inside it have no `parent`."""
        assert not any(result.users for result in self.results), f"{self.name} is still used"
        self.detach()
        for op in self.walk():
            for operand in op.operands:
                operand.users.pop(op, None)
            op.parent = None

    def replace_with(self, *values: Value) -> None:
        for old, new in zip(self.results, values, strict=True):
            old.replace_uses(new)
        self.erase()

    def clone(self, mapping: ValueMap | None = None) -> Self:
        """A detached deep copy that reads `mapping`'s values, and adds its own to `mapping`."""
        mapping = {} if mapping is None else mapping
        operands = [mapping.get(value, value) for value in self.operands]
        copy = type(self)(operands, (), self.attrs.copy(), self.segments, self.loc, self.position)
        copy.successors = self.successors
        if self.regions:
            copy.regions = [Region(copy) for _ in self.regions]
            for region, target in zip(self.regions, copy.regions):
                region.clone_into(target, mapping)
        for old in self.results:
            mapping[old] = new = Value(old.type, copy, old.index, old.name)
            copy.results.append(new)
        return copy

    # Talking to the user.

    def error(self, message: str) -> CompileError:
        return CompileError(message, self.loc, self.position)

    def warn(self, message: str) -> None:
        report(Diagnostic("warning", message, self.loc, self.position))

    def remark(self, message: str, *, overrules: bool = False) -> None:
        """Say what an optimisation did, or why it declined. Shown by --explain.

        With `overrules`, what was said here before no longer holds for this function.
        """
        function = self
        while (outer := function.parent_op) and outer.parent:
            function = outer
        report(Remark(message, self.loc, self.position, function, overrules))


class Block:
    __slots__ = ("args", "first", "kinds", "last", "region", "runs")

    def __init__(self, arg_types: Iterable[Type] = ()) -> None:
        self.args = [Value(type, self, index) for index, type in enumerate(arg_types)]
        self.first: Op | None = None
        self.last: Op | None = None
        self.region: Region | None = None
        # Its ops, cut after each one with regions, and kept until they change: most walks meet a block as it was.
        self.runs: Sequence[list[Op]] = ()
        self.kinds: set[type[Op]] = set()  # Of the ops in `runs`.

    def __iter__(self) -> Iterator[Op]:
        """The ops in order. A snapshot, so the block may change meanwhile."""
        return chain.from_iterable(self.runs or self.find_runs())

    def find_runs(self) -> Sequence[list[Op]]:
        runs, run, op = [], [], self.first
        while op is not None:
            run.append(op)
            if op.regions or op.next is None:
                runs.append(run)
                run = []
            op = op.next
        self.runs, self.kinds = runs, set(map(type, chain.from_iterable(runs)))
        return runs

    @property
    def parent_op(self) -> Op | None:
        return self.region.op if self.region else None

    @property
    def terminator(self) -> Op:
        assert self.last is not None, "the block is empty"
        return self.last

    def without_terminator(self) -> list[Op]:
        return list(self)[:-1]

    def add_arg(self, type: Type) -> Value:
        self.args.append(Value(type, self, len(self.args)))
        return self.args[-1]

    def remove_arg(self, index: int) -> None:
        _remove_value(self.args, index)

    def insert(self, op: OpT, before: Op | None = None) -> OpT:
        """Put a detached op before `before`, or at the end."""
        assert op.parent is None, f"{op.name} is already in a block"
        op.parent, op.next, self.runs = self, before, ()
        op.prev = before.prev if before else self.last
        if op.prev:
            op.prev.next = op
        else:
            self.first = op
        if before:
            before.prev = op
        else:
            self.last = op
        return op


class Region:
    __slots__ = ("blocks", "op")

    def __init__(self, op: Op) -> None:
        self.op = op
        self.blocks: list[Block] = []

    @property
    def block(self) -> Block:
        """The entry block."""
        return self.blocks[0]

    def append(self, block: Block) -> Block:
        block.region = self
        self.blocks.append(block)
        return block

    def add_block(self, arg_types: Iterable[Type] = ()) -> Block:
        return self.append(Block(arg_types))

    def take_blocks(self, other: Region) -> None:
        for block in other.blocks:
            self.append(block)
        other.blocks = []

    def clone_into(self, target: Region, mapping: ValueMap) -> None:
        copies = {block: target.add_block(arg.type for arg in block.args) for block in self.blocks}
        for block, copy in copies.items():
            for old, new in zip(block.args, copy.args):
                new.name, new.argument_loc = old.name, old.argument_loc
                mapping[old] = new
        for block, copy in copies.items():
            for op in block:
                cloned = copy.insert(op.clone(mapping))
                if op.successors:
                    cloned.successors = [copies[successor] for successor in op.successors]
        if len(copies) > 1:  # A block may use a value from one that is written after it.
            for op in [inner for copy in copies.values() for outer in copy for inner in outer.walk()]:
                op.set_operands([mapping.get(value, value) for value in op.operands])


def _declared(cls: type, family: type[FieldT], inherited: tuple[FieldT, ...]) -> tuple[FieldT, ...]:
    """A field that is declared again keeps its place."""
    fields = {field.name: field for field in (*inherited, *vars(cls).values()) if isinstance(field, family)}
    for index, field in enumerate(fields.values()):
        field.index = index
    return tuple(fields.values())


def _remove_value(values: list[Value], index: int) -> None:
    assert not values[index].users, "the value is still used"
    del values[index]
    for position, value in enumerate(values):
        value.index = position
