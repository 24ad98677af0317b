"""From text to a module."""

from __future__ import annotations

import re
from functools import partial
from typing import NamedTuple

from tt_opt.dialects import find_op, op_names
from tt_opt.dialects.builtin import Module, unregistered
from tt_opt.ir.collector import collector_paused
from tt_opt.ir.core import Block, Op, Region
from tt_opt.ir.diagnostics import CompileError, suggestion
from tt_opt.ir.limits import MAX_NESTING
from tt_opt.ir.locations import UNKNOWN, Location, Position, Source
from tt_opt.ir.traits import ISOLATED, TERMINATOR
from tt_opt.ir.types import TOKEN, Type
from tt_opt.syntax import verbatim
from tt_opt.syntax.cursor import STRING, VALUE, WORD, Cursor, Named, Use
from tt_opt.syntax.draft import Argument, Draft
from tt_opt.syntax.field_rules import warn_of_misspelt_attributes
from tt_opt.syntax.files import find_mistake, normalise, refuse_log
from tt_opt.syntax.formats import Element, compile_syntax
from tt_opt.syntax.forms import adopt, form_of
from tt_opt.syntax.generic import GENERIC
from tt_opt.syntax.grammar import BlockOutline, FileOutline, GrammarError, RegionOutline, Statement, parse_rule
from tt_opt.syntax.migration import upgrade
from tt_opt.syntax.numbers import LiteralError
from tt_opt.syntax.properties import to_plain
from tt_opt.syntax.releases import OTHER_SYNTAX, current_name
from tt_opt.syntax.scopes import Scope
from tt_opt.syntax.verifier import verify, verify_inputs

_LABEL = re.compile(r"\^[\w$.-]+")
_RESULT = re.compile(r"%[\w$.-]+")
_ONE_RESULT = re.compile(r"(?:(%[\w$.-]++) = )?(?=[a-z])")
_TILE_START = re.compile(r"^[ \t]*(?:module *\{ *)?(?:cuda_tile\.module|(?:cuda_tile\.)?entry) +@", re.MULTILINE)
_position = partial(tuple.__new__, Position)


def parse(text: str, name: str = "<input>", allow_unregistered: bool = False, *, named: Named | None = None) -> Module:
    """The verified module that a text holds. Ops outside any module are put into one.

    `named` receives the values as they are defined, so after an error it has those that came before.
    """
    source = Source(name, normalise(text))
    refuse_log(source)
    with collector_paused():
        try:
            is_tile = _is_tile(source.text)
            module = _read_tile(source) if is_tile else Parser(source, allow_unregistered, named).module()
        except CompileError as error:
            raise find_mistake(source) or error from None
        for op in module.walk():
            warn_of_misspelt_attributes(op)
        verify(module)
    return module


def _is_tile(text: str) -> bool:
    return ("entry" in text or "cuda_tile.module" in text) and bool(_TILE_START.search(text))


def _read_tile(source: Source) -> Module:
    from tt_opt.syntax.tile.reader import read_tile_text

    return read_tile_text(source)


class Precedent(NamedTuple):
    """How an op was read. Most ops differ from an earlier one only in the names of values, and are made from this."""

    kind: type[Op]
    order: list[int]  # For each operand, its place among the values in the text.
    operand_types: list[Type]
    result_types: list[Type]
    attrs: dict[str, object]
    segments: tuple[int, ...] | None


Precedents = dict[tuple[str, ...], Precedent]  # By the text between the values.
# What means the same in every file, and says nothing of the release that wrote it, also serves the files that follow.
_common_precedents: Precedents = {}
_PECULIAR = re.compile(r'[#"]|!(?!tt\.ptr<)')
_MAX_PRECEDENTS = 10_000


class Parser(Cursor):
    def __init__(self, source: Source, allow_unregistered: bool, named: Named | None = None) -> None:
        super().__init__(source)
        self.named = named
        self._allow_unregistered = allow_unregistered
        self._scope = Scope(self, None, isolated=True, has_branches=False)
        self._regions: dict[int, RegionOutline] = {}
        self._depth = 0
        self._precedents: Precedents = {}
        self._locations: dict[str, Location] = {"": UNKNOWN}  # By the text after "loc(".
        self._text_end = 0  # Where the last op's own text ended, before its location.
        self.op_position = Position(source, 0)

    def module(self) -> Module:
        outline = self._outline()
        self.define_aliases(outline)
        if not outline.statements:
            raise self.error("the file is empty: it holds no IR", 0)
        module = Module.empty()
        module.position = Position(self.source, outline.statements[0].start)
        self._statements(module.body, outline.statements)
        self._scope.close()
        if isinstance(only := module.body.first, Module) and only.next is None:
            module = only.detach()
        upgrade(module, self.evidence)
        module.release = self.evidence.release
        return module

    def _outline(self) -> FileOutline:
        try:
            return parse_rule("file", self.text)
        except GrammarError as error:
            self.offset = error.offset
            if not error.found:
                raise self.error("the file ends inside a region: a '}' is missing") from None
            if self.text.find("\n", self.offset) < 0 and self.text.count("{", 0, self.offset) > self.text.count("}"):
                raise self.error("the file ends inside a region, in the middle of this line") from None
            if self.sees('"') and not STRING.match(self.text, self.offset):
                raise self.error("this string is never closed") from None
            raise self.expected("an operation") from None

    def op_error(self, message: str) -> CompileError:
        return CompileError(message, position=self.op_position)

    # Ops.

    def _statements(self, block: Block, statements: list[Statement]) -> None:
        for start, end, regions in statements:
            key = None
            head = None if regions else _ONE_RESULT.match(self.text, start, end)
            if head:
                line, _, location = self.text[head.end() : end].partition(" loc(")
                pieces = VALUE.split(line)
                key = tuple(pieces[::2])
                precedent = self._precedents.get(key) or _common_precedents.get(key)
                if precedent and self._follow(precedent, head, pieces, location, end, block):
                    continue
            if self._depth <= 1 and verbatim.START.match(self.text, start):
                block.insert(verbatim.read_verbatim(self, start, end))
                continue
            self.end, self._regions = end, regions or {}
            self.move(start)
            clues = self.evidence.clues
            op, uses = self._operation(block)
            whole = head and self.at_end and head.end() + len(line) + bool(location) == self._text_end
            if key and whole and not op.regions and not op.successors:
                is_common = clues == self.evidence.clues and len(line) < 256 and not _PECULIAR.search(line)
                self._remember(_common_precedents if is_common else self._precedents, key, op, uses)
            while not self.at_end:
                if not (self.sees(("%", '"')) or "." in (WORD.match(self.text, self.offset) or "_")[0]):
                    raise self.expected(f"the end of {op.name}")
                op, _ = self._operation(block)

    def _remember(self, precedents: Precedents, key: tuple[str, ...], op: Op, uses: list[Use]) -> None:
        if len(precedents) > _MAX_PRECEDENTS:
            precedents.clear()
        if len(uses) == len(key) - 1:
            places = {offset: 2 * place + 1 for place, offset in enumerate(sorted([use.offset for use in uses]))}
            order = [places[use.offset] for use in uses]
            operand_types, result_types = [value.type for value in op.operands], [value.type for value in op.results]
            precedents[key] = Precedent(type(op), order, operand_types, result_types, dict(op.attrs), op.segments)

    def _follow(
        self, precedent: Precedent, head: re.Match[str], pieces: list[str], location: str, end: int, block: Block
    ) -> bool:
        """Make an op like its precedent. If anything is amiss, leave it to the full reading to say what."""
        kind, order, operand_types, result_types, attrs, segments = precedent
        result, values = head[1], self._scope.values
        try:
            operands = [values[pieces[place]] for place in order]
        except KeyError:
            return False
        if [value.type for value in operands] != operand_types or (result and len(result_types) != 1):
            return False
        loc = self._locations.get(location)
        if loc is None:
            self.offset, self.end = end - len(location) - len("loc("), end
            loc = self.location()
            if not self.at_end:
                return False
            self._locations[location] = loc
        position = _position((self.source, head.end()))
        op = block.insert(kind(operands, result_types, attrs.copy(), segments, loc, position))
        if result:
            self._scope.define(result, head.start(), op.results)
        return True

    def _operation(self, block: Block) -> tuple[Op, list[Use]]:
        results: list[tuple[Use, int]] = []
        if self.sees("%"):
            results = self.separated(self._result)
            self.expect("=")
        position = self.op_position = Position(self.source, self.offset)
        try:
            draft = self._draft()
        except LiteralError as error:
            raise self.op_error(str(error)) from None
        uses = [use for group in draft.groups for use in group]
        op = block.insert(self._build(draft, uses))
        self._text_end = self.offset
        op.loc, op.position = self.location(), position
        named = sum(count for _, count in results)
        if results and named != len(op.results):
            raise self.op_error(f"{op.name} has {len(op.results)} results here, but {named} are named")
        first = 0
        for use, count in results:
            self._scope.define(use.name, use.offset, op.results[first : first + count])
            first += count
        return op, uses

    def _result(self) -> tuple[Use, int]:
        offset = self.offset
        use = Use(self.take(_RESULT, "a name for the result"), offset)
        count = self.integer() if self.accept(":") else 1
        if count < 1:
            raise self.error(f"{use.name} must name at least one result", offset)
        return use, count

    def _draft(self) -> Draft:
        generic = self.sees('"')
        spelled = self.string() if generic else self.take(WORD, "the name of an operation")
        name = current_name("builtin.module" if spelled == "module" else spelled, self.evidence)
        kind = find_op(name)
        if kind is None and generic and self._allow_unregistered and name:
            kind = unregistered(name)
        if kind is None:
            hint = "; to keep it, pass --allow-unregistered-dialect" if generic and name else ""
            raise self.op_error(f"unknown operation '{spelled}'{suggestion(name, op_names()) or hint}")
        form = GENERIC if generic else form_of(kind)
        if form is None:
            raise self.op_error(f'{name} has only the generic form: "{name}"(…) : (…) -> …')
        if name in OTHER_SYNTAX and not generic:
            start = self.offset
            if not self._matches(kind, form):
                self.offset = start
                span, syntax = OTHER_SYNTAX[name]
                if self._matches(kind, other := compile_syntax(kind, syntax)):
                    self.evidence.narrow(span)
                    form = other
            self.offset = start
        draft = Draft(kind)
        form.read(self, draft)
        return draft

    def _matches(self, kind: type[Op], form: Element) -> bool:
        try:
            form.read(self, Draft(kind))
        except CompileError:
            return False
        return self.at_end or self.sees("loc")

    def _build(self, draft: Draft, uses: list[Use]) -> Op:
        kind = draft.kind
        written: dict[Use, Type] = {}
        for field, types in draft.typed:
            group = uses if field is None else draft.groups[field]
            if len(group) != len(types):
                raise self.op_error(f"{kind.name} has {len(group)} operands here, but types for {len(types)}")
            written.update(zip(group, types))
        operands = [self._scope.look_up(use, written.get(use)) for use in uses]
        segments = tuple(map(len, draft.groups)) if kind.has_segments else None
        op = kind(operands, (), draft.attrs, segments, UNKNOWN, self.op_position)
        adopt(op, draft.regions)
        op.successors = draft.successors or ()
        if draft.result_types is None:
            verify_inputs(op)
        result_types = list(op.infer_types() if draft.result_types is None else draft.result_types)
        if draft.gives_token:
            result_types.insert(1, TOKEN)
        for type in result_types:
            op.add_result(type)
        return op

    # What the forms ask for.

    def attributes(self, draft: Draft) -> None:
        if entries := self.dictionary():
            self.add_attributes(draft, entries)

    def add_attributes(self, draft: Draft, entries: dict[str, object]) -> None:
        draft.attrs |= to_plain(draft.kind, {current_name(key, self.evidence): entries[key] for key in entries})

    def type_of(self, use: Use) -> Type:
        return self._scope.look_up(use, None).type

    def successor(self) -> Block:
        offset = self.offset
        return self._scope.block(self.take(_LABEL, "a block's label"), offset, defining=False)

    def argument(self) -> Argument:
        use = self.use()
        self.expect(":")
        return Argument(use, self.type(), self.location())

    def empty_region(self) -> Region:
        return Region(Op())

    def region(self, draft: Draft, arguments: list[Argument] | None = None, implied: type[Op] | None = None) -> Region:
        """`arguments` are the entry block's, if the op's own text names them. `implied` may be left off its end."""
        if not self.sees("{"):
            raise self.expected("'{' to begin a region")
        outline = self._regions.get(self.offset) or self._dictionary_as_region()
        if self._depth >= MAX_NESTING:
            raise self.error(f"regions are nested more than {MAX_NESTING} deep")
        outer = self._scope, self._regions, self.end, self.op_position
        self._scope = Scope(self, self._scope, bool(draft.kind.traits & ISOLATED), len(outline.blocks) > 1)
        self._depth += 1
        region = self.empty_region()
        for label, statements in outline.blocks or ([] if arguments is None else [BlockOutline(None, [])]):
            if label and arguments and not region.blocks:
                raise self.error("this block has its arguments from the operation, so it takes no label", label.start)
            block = region.append(self._labelled_block(label) if label else self._with_arguments(Block(), arguments))
            self._statements(block, statements)
        self._scope.close()
        self._depth -= 1
        self._scope, self._regions, self.end, self.op_position = outer
        if implied and not (block.last and block.last.traits & TERMINATOR):
            block.insert(implied.build()).position = self.op_position
        self.move(outline.end)
        return region

    def _dictionary_as_region(self) -> RegionOutline:
        """Braces that hold one bare word or nothing look like a dictionary to the grammar."""
        start, end = self.offset, self.group_end(self.offset)
        self.expect("{")
        blocks = [] if self.sees("}") else [BlockOutline(None, [Statement(self.offset, end - 1)])]
        self.offset = start
        return RegionOutline(start, end, blocks)

    def _labelled_block(self, label: Statement) -> Block:
        self.offset, self.end = label.start, label.end
        block = self._scope.block(self.take(_LABEL, "a label"), label.start, defining=True)
        arguments = self.enclosed(self.argument) if self.sees("(") else []
        self.expect(":")
        return self._with_arguments(block, arguments)

    def _with_arguments(self, block: Block, arguments: list[Argument] | None) -> Block:
        for use, type, loc in arguments or ():
            if "#" in use.name:
                raise self.error(f"{use.name} cannot name an argument", use.offset)
            block.add_arg(type).argument_loc = loc
            self._scope.define(use.name, use.offset, block.args[-1:])
        return block
