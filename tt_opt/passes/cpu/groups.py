"""Neighbouring programs that read neighbouring pieces of the same rows run on one thread, and take turns.

    %p = address(program)                 if this program is the first of a group:
    scf.for %k                     =>       for each program:  %ps[program] = address(program)
      ttc.turn %p + %k * %stride            scf.for %k
      %sum += read a few short rows           for each program:  %sums[program] += read a few short rows
    store %sum                              for each program:  store %sums[program]

A GPU runs such programs at the same time. One after another, each would take a line or two from thousands of pages;
in turns they read whole rows. Programs have no order, so any interleaving is right unless one waits for another. What a
program keeps from one turn to the next, values and buffers, gets a place for each program of the group.

The size of the groups is computed from the grid and the arguments alone, so all programs agree on it. It is 1 unless
the first two programs of the grid would read side by side.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.pointer_base import users_of_buffer
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.ir.types import Type, i32, i64, pointee
from tt_opt.passes.cpu.scalarize import deep_recursion
from tt_opt.passes.cpu.scalars import Body, Int, Scalars, needed_ops
from tt_opt.passes.registry import register_pass
from tt_opt.targets.cpu import CACHE_LINE_BYTES
from tt_opt.targets.options import Options

_ROW_BYTES = 12 << 10  # What a group aims to read of each row.
_STATE_BYTES = 1280 << 10  # What it keeps. Each turn uses only a little of that.
_MAX_PROGRAMS = 128
# These wait for other programs, tell which program runs them, or hide what they do.
_LONERS = (ttc.Pause, ttc.Check, ttc.Print, tt.Assert, tt.Call, ttc.Nest)


@register_pass("group-programs", target="cpu")
def run(module: Module, options: Options) -> None:
    """Let neighbouring programs take turns on one thread, so that together they read long rows."""
    target_of(module, options)
    called = {call.callee for call in module.find(tt.Call)}
    for function in module.functions:
        turns = function.find(ttc.Turn)
        if turns and function.sym_name not in called and _can_interleave(function, turns):
            turns[0].remark("where neighbouring programs read side by side, they take turns here on one thread")
            with deep_recursion(len(function.walk())):
                _Group(function, turns).build()
        for turn in function.find(ttc.Turn):
            turn.erase()
    erase_dead_ops(module)


def _around(op: Op) -> Iterator[Op]:
    while (parent := op.parent_op) and not isinstance(parent, tt.Func):
        yield parent
        op = parent


def _can_interleave(function: tt.Func, turns: list[ttc.Turn]) -> bool:
    if len(function.region.blocks) > 1 or function.function_type.results:
        return False
    if any(isinstance(op, _LONERS) and not _is_precondition(op) for op in function.walk()):
        return False
    shared = {op for turn in turns for op in _around(turn)}
    for op in shared:
        is_plain_loop = isinstance(op, scf.For) and op.induction.type in (i32, i64) and not op.is_unsigned
        if not (is_plain_loop or isinstance(op, scf.If)) or any(result.type.is_tensor for result in op.results):
            return False
    # Vectors have no place to be kept in, and the next program may put something else in a panel.
    for block in [function.body, *(block for op in shared for region in op.regions for block in region.blocks)]:
        for part in _parts(block, shared):
            fleeting = [x for op in part for x in op.results if x.type.is_tensor and not _is_constant(x)]
            if any(_is_used_outside(value.users, part) for value in fleeting):
                return False
            if any(_escapes(panel.result, part) for op in part for panel in op.find(ttc.Panel)):
                return False
    return True


def _is_precondition(op: Op) -> bool:
    """Whether this is an assertion that each program can test by itself, though another does its work."""
    if not isinstance(op, tt.Assert) or not isinstance(op.parent_op, tt.Func):
        return False
    return all(source.traits & PURE and not source.regions for source in needed_ops(op.block, op.operands))


def _is_constant(value: Value) -> bool:
    return isinstance(value.op, arith.Constant)


def _parts(block: Block, shared: set[Op]) -> list[list[Op]]:
    """The runs of ops before, between and after those that the group goes through together."""
    parts: list[list[Op]] = [[]]
    for op in block.without_terminator():
        if op in shared:
            parts.append([])
        else:
            parts[-1].append(op)
    return parts


def _is_used_outside(users: Iterable[Op], part: list[Op]) -> bool:
    return any(user.ancestor_in(part[0].block) not in part for user in users)


def _escapes(buffer: Value, part: list[Op]) -> bool:
    """Whether the buffer may be needed after this part."""
    return _is_used_outside(users_of_buffer(buffer), part)


def _ids(b: Scalars, number: Int) -> dict[str, Value]:
    """Of the program that has this number, as an i64."""
    ids = {}
    for axis in "xy":
        size = b.resize(b.emit(tt.GetNumPrograms, axis=axis), i64)
        rest = b.div(number, size)
        ids[axis], number = b.sub(number, b.mul(rest, size)), rest
    return {axis: b.value(b.resize(id, i32)) for axis, id in (ids | {"z": number}).items()}


class _Guess:
    """Values as another program has them when it first gets there. What depends on memory is taken to be zero."""

    def __init__(self, b: Scalars, number: int) -> None:
        self.b, self.ids = b, _ids(b, number)
        self.values: dict[Value, Value] = {}
        self.unsure: set[Value] = set()

    def __getitem__(self, value: Value) -> Value:
        if value not in self.values:
            self.values[value] = self._compute(value)
        return self.values[value]

    def _compute(self, value: Value) -> Value:
        b, op, owner = self.b, value.op, value.block.parent_op
        if isinstance(op, tt.GetProgramId):
            return self.ids[op.axis]
        if op is None and isinstance(owner, tt.Func):
            return value
        if op is None and isinstance(owner, scf.For):
            return self[[owner.lower, *owner.inits][value.index]]
        if op and op.traits & PURE and not op.regions:
            operands = [self[operand] for operand in op.operands]
            if not self.unsure.isdisjoint(op.operands):
                self.unsure.add(value)
            return b.copy(op, operands)[value.index]
        self.unsure.add(value)
        is_pointer = value.type.element.is_pointer
        zero = b.value(0, value.type.with_element(i64) if is_pointer else value.type)
        return b.emit(tt.IntToPtr, zero, type=value.type) if is_pointer else zero


def _are_side_by_side(b: Scalars, turns: list[ttc.Turn]) -> Int:
    first, second = _Guess(b, 0), _Guess(b, 1)
    found: Int = False
    for turn in turns:
        here, there = (b.emit(tt.PtrToInt, program[turn.ptr], type=i64) for program in (first, second))
        tests = [b.compare("slt", here, there), b.compare("sle", b.sub(there, here), turn.size)]
        for branch in [op for op in _around(turn) if isinstance(op, scf.If)]:
            is_taken = first[branch.condition]
            if branch.condition not in first.unsure:
                tests.append(b.compare("eq" if turn.ancestor_in(branch.then_region.block) else "ne", is_taken, True))
        found = b.either(found, b.all(tests))
    return found


def _divided_up(b: Scalars, x: Int, y: Int) -> Int:
    return b.div(b.sub(b.add(x, y), 1), y)


class _Count(NamedTuple):
    """A program runs a block only if `iteration` is below the number that it has in `cell`."""

    cell: Value
    iteration: Value


class _Group:
    def __init__(self, function: tt.Func, turns: list[ttc.Turn]) -> None:
        self.function, self.turns = function, turns
        self.shared: set[Op] = set()  # The loops and branches that the group goes through together.
        self.common: set[Value] = set()  # The values that are the same for all programs.
        self.pitches: dict[Value, int] = {}  # The buffers of which each program has one, and how far apart they lie.
        self.cells: dict[Value, Value] = {}  # Where values are kept for later parts.
        self.program_loops: set[Op] = set()

    def build(self) -> None:
        function, old = self.function, self._separate_preconditions()
        self.shared.update(op for turn in self.turns for op in _around(turn))
        b = Scalars.ahead_of(old[0])
        is_wanted = _are_side_by_side(b, self.turns)
        askers = {query.axis: query for query in function.find(tt.GetProgramId)}  # An id keeps its source line.
        narrow = [b.located_at(askers.get(axis, function)).emit(tt.GetProgramId, axis=axis) for axis in "xyz"]
        ids = [b.located_at(function).resize(each, i64) for each in narrow]
        x, y, z = (b.resize(b.emit(tt.GetNumPrograms, axis=axis), i64) for axis in "xyz")
        number, programs = b.dot(ids, (1, x, b.mul(x, y))), b.mul(b.mul(x, y), z)
        # Equal groups, and as many for each thread. The limit is set when the buffers are known.
        limit, threads = b.create(arith.Constant, value=1, type=i64), b.value(b.resize(b(ttc.Threads), i64))
        groups = b.mul(_divided_up(b, programs, b(arith.MulI, threads, limit.result)), threads)
        size = b.select(is_wanted, _divided_up(b, programs, groups), 1)
        self.count = b.resize(b.min(size, b.sub(programs, number)), i32)
        body = b.when(b.compare("eq", b.mul(b.div(number, size), size), number))
        self.common.update(function.params, *(op.results for op in function.body if op.is_before(body.op)))
        self.top = Scalars.ahead_of(body.op)
        self.place = body(tt.GetProgramId, axis="x")  # Stands for the index of the first loop over the programs.
        own_ids = _ids(body, body.add(number, body.resize(self.place, i64)))
        for op in old:
            body.insert(op.detach())
        for query in [query for op in old for query in op.find(tt.GetProgramId)]:
            query.replace_with(own_ids[query.axis])
        self._share(body.block, None)
        kept = sum(pitch * pointee(buffer.type).element_bytes for buffer, pitch in self.pitches.items())
        most = min(_ROW_BYTES // min(turn.size for turn in self.turns), _STATE_BYTES // max(kept, 1), _MAX_PROGRAMS)
        limit.value = max(most, 1)
        for buffer, pitch in self.pitches.items():
            self._expand(buffer, pitch, max(most, 1))

    def _separate_preconditions(self) -> list[Op]:
        """Copies of them come first, for every program. Returns the other ops, which now stop where one would fail."""
        block = self.function.body
        first = block.without_terminator()[0]
        b, assertions = Scalars.ahead_of(first), self.function.find(tt.Assert)
        for assertion in assertions:
            b.rebuild(assertion, b.inline(block, {}, assertion.operands), [])
        for assertion in reversed(assertions):
            rest, body = list(assertion.following())[:-1], Scalars.ahead_of(assertion).when(assertion.condition)
            for op in rest:
                body.insert(op.detach())
            first = body.op if first is assertion else first
            assertion.erase()
        return [first, *first.following()][:-1]

    def _cell(self, type: Type) -> Value:
        cell = self.top.alloc(type, 1)
        self.pitches[cell] = 1
        return cell

    def _share(self, block: Block, count: _Count | None) -> None:
        """Make a block of one program one for the group."""
        for op in [op for op in block if op in self.shared]:
            self._pass_through_cells(op)
        self._find_common(block)
        loops = [loop for op in list(block) if op in self.shared for loop in self._as_loops(op)]
        parts = [[op for op in part if self.common.isdisjoint(op.results)] for part in _parts(block, self.shared)]
        for part in filter(None, parts):
            self._loop_over_programs(part, count)
        for loop, cell in loops:
            self.common.add(loop.induction)
            if cell:
                loop.upper = self._most(Scalars.ahead_of(loop), cell, count)
            self._share(loop.body, _Count(cell, loop.induction) if cell else count)

    def _pass_through_cells(self, op: Op) -> None:
        cells = [self._cell(result.type) for result in op.results]
        if isinstance(op, scf.For):
            for cell, start, carried in reversed(list(zip(cells, op.inits, op.carried))):
                Scalars.ahead_of(op).store(cell, start)
                carried.replace_uses(Scalars(op.body, op.body.first, op).load(cell))
                op.body.remove_arg(carried.index)
            op.inits = []
        for end in [region.block.terminator for region in op.regions if region.blocks]:
            for cell, value in zip(cells, end.operands):
                Scalars.ahead_of(end).store(cell, value)
            end.operand_fields[-1].assign(end, [])
        for cell, result in reversed(list(zip(cells, op.results))):
            result.replace_uses(Scalars.behind(op).load(cell))
            op.remove_result(result.index)

    def _find_common(self, block: Block) -> None:
        """Their ops move to the start of the block, where they run once."""
        others: list[Op] = []
        for op in block.without_terminator():
            is_plain = op.traits & PURE and not op.regions and not isinstance(op, tt.GetProgramId)
            if is_plain and self.common.issuperset(op.operands):
                self.common.update(op.results)
                op.move_before(others[0] if others else op)
            else:
                others.append(op)

    def _as_loops(self, op: Op) -> list[tuple[scf.For, Value | None]]:
        """Loops in place of a loop or a branch. Where programs may differ, a cell says how often each runs one."""
        b = Scalars.ahead_of(op)
        if isinstance(op, scf.For):
            if self.common.issuperset(op.operands):
                return [(op, None)]
            lower, upper, step = (b.resize(bound, i64) for bound in op.operands)
            runs = b.all([b.compare("slt", lower, upper), b.compare("sgt", step, 0)])
            later = b.div(b.sub(b.sub(upper, lower), 1), b.max(step, 1))
            counts = [b.select(runs, b.add(later, 1), 0, i64)]
        else:
            counts = [b.select(op.operands[0], taken, 1 - taken, i64) for taken in (1, 0)]
        blocks = [region.block for region in op.regions if region.blocks]
        cells = [self._cell(i64) for _ in blocks]
        for cell, count in zip(cells, counts):
            b.store(cell, b.value(count, i64))
        loops: list[tuple[scf.For, Value | None]] = []
        for block, cell in zip(blocks, cells):
            zero, one = (self.top.value(number, i64) for number in (0, 1))
            loop = b.create(scf.For, zero, zero, one, [])
            body = Scalars.ahead_of(loop).enter(loop.region, [i64], scf.Yield)
            if isinstance(op, scf.For):
                loop.attrs[markers.MAY_LAST] = UNIT
                op.induction.replace_uses(
                    body.value(body.add(op.lower, body.mul(body.resize(body.args[0], op.step.type), op.step)))
                )
            for inner in block.without_terminator():
                body.insert(inner.detach())
            self.common.update((zero, one))
            self.shared.add(loop)
            loops.append((loop, cell))
        op.erase()
        return loops

    def _each_program(self, b: Scalars, inits: Sequence[Value] = ()) -> Body:
        body = b.loop(self.top.value(0), self.count, 1, inits)
        self.program_loops.add(body.op)
        return body

    def _most(self, b: Scalars, cell: Value, outer: _Count | None) -> Value:
        """The largest count. That of a program which does not get here becomes 0."""
        body = self._each_program(b, [b.value(0, i64)])
        is_here = body.compare("slt", outer.iteration, body.load(outer.cell)) if outer else True
        guard = body.when(body.compare("eq", is_here, False))
        guard.store(cell, guard.value(0, i64))
        return body.finish([body.value(body.max(body.args[1], body.load(cell)))])[0]

    def _loop_over_programs(self, part: list[Op], count: _Count | None) -> None:
        kept = [alloc for op in part for alloc in op.find(ttc.Alloc) if _escapes(alloc.result, part)]
        b = body = self._each_program(Scalars.ahead_of(part[0]))
        if count:
            b = body.when(body.compare("slt", count.iteration, body.load(count.cell)))
        for op in part:
            b.insert(op.detach())
        for alloc in kept:
            line = CACHE_LINE_BYTES // pointee(alloc.result.type).element_bytes
            # So the programs use different cache sets, and do not keep step with the lines that they read.
            lines = -(-alloc.size // line) | 3
            self.pitches[self.top.insert(alloc.detach()).result] = lines * line
        if self.place.op in part:
            self.place.replace_uses(body.args[0])
        start = Scalars(b.block, b.block.first, b.op)
        for value in b.op.free_values():
            if value.op and self._is_of_another_part(value, body.op):
                if value not in self.cells:
                    self.cells[value] = self._cell(value.type)
                    Scalars.behind(value.op).store(self.cells[value], value)
                value.replace_uses(start.load(self.cells[value]), [user for user in value.users if b.op.contains(user)])

    def _is_of_another_part(self, value: Value, loop: Op) -> bool:
        return value.op is not None and any(op in self.program_loops and op is not loop for op in _around(value.op))

    def _expand(self, buffer: Value, pitch: int, programs: int) -> None:
        buffer.owner.size = pitch * programs  # type: ignore[union-attr]
        users: dict[Op, list[Op]] = {}
        for user in buffer.users:
            users.setdefault(next(op for op in _around(user) if op in self.program_loops), []).append(user)
        for loop, inside in users.items():
            block = loop.regions[0].block
            b = Scalars(block, block.first, loop)
            buffer.replace_uses(b.offset(buffer, b.mul(block.args[0], pitch)), inside)
