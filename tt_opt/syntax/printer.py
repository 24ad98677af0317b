"""From a module to text."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tt_opt.dialects.builtin import Module, Verbatim
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.dominance import predecessors_in
from tt_opt.syntax.formats import Element
from tt_opt.syntax.forms import form_of
from tt_opt.syntax.generic import GENERIC
from tt_opt.syntax.migration import downgrade
from tt_opt.syntax.naming import Names
from tt_opt.syntax.numbers import spell_string
from tt_opt.syntax.properties import has_attributes_to_add, to_typed
from tt_opt.syntax.releases import DEFAULT, OP_SPANS, Release, name_in, nearest_first, release_named, within
from tt_opt.syntax.spelling import Speller
from tt_opt.syntax.verbatim import write_verbatim


def print_module(
    module: Op, generic: bool = False, debuginfo: bool = False, version: str | None = None, *, aliases: bool = True
) -> str:
    """The text of a module, in the syntax of Triton `version` (such as "3.6") or else of the release that wrote it."""
    own = module.release if isinstance(module, Module) else DEFAULT
    release = release_named(version) if version else own
    if version or release != DEFAULT:
        release = _release_with_every_op(module, release, insist=bool(version))
    if release != DEFAULT:
        module = module.clone()
        downgrade(module, release, generic)
    if isinstance(module, Module) and module.body.first and module.body.first.name == "cuda_tile.module":
        generic = debuginfo = False  # Tile IR is printed in one way only.
    printer = Printer(module, generic, debuginfo, release, aliases)
    body = printer.operation(module)
    return "\n".join([*printer.spell.layout_aliases, body, *printer.spell.location_aliases, ""])


def _release_with_every_op(module: Op, wanted: Release, *, insist: bool) -> Release:
    """Passes may have made ops that the input's release lacks. Then the nearest that has them will do."""
    limited = {op.name: op for op in reversed(module.walk()) if op.name in OP_SPANS}
    for release in nearest_first(wanted):
        missing = [op for name, op in limited.items() if not within(release, OP_SPANS[name])]
        if not missing:
            return release
        if insist:
            first, last = OP_SPANS[missing[0].name]
            lack = f"Triton 3.{wanted[1]} has no {missing[0].name}"
            raise missing[0].error(f"{lack}; Triton 3.{first} to 3.{last} have it")
    return DEFAULT


class Printer:
    def __init__(self, root: Op, generic: bool, debuginfo: bool, release: Release, aliases: bool = True) -> None:
        self._generic, self._debuginfo = generic, debuginfo
        self.spell = Speller(release, use_aliases=aliases)
        self.names = Names(root)
        self.labels = self.names.labels
        self.indent = ""
        self._forms: dict[type[Op], tuple[str, Element]] = {}

    def operation(self, op: Op) -> str:
        name, form = self._forms.get(type(op)) or self._choose_form(type(op))
        text = write_verbatim(self, op, self._debuginfo) if type(op) is Verbatim else name + form.write(self, op)
        if op.results:
            text = f"{self.names.definitions[op]} = {text}"
        return f"{text} loc({self.spell[op.loc]})" if self._debuginfo else text

    def _choose_form(self, kind: type[Op]) -> tuple[str, Element]:
        form = None if self._generic else form_of(kind, self.spell.release)
        if kind.name == "cuda_tile.module":
            from tt_opt.syntax.tile.writer import TileModuleForm

            form = TileModuleForm()
        name = "module" if form and kind is Module else name_in(self.spell.release, kind.name)
        self._forms[kind] = (name, form) if form else (spell_string(name), GENERIC)
        return self._forms[kind]

    # What the forms ask for.

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join([self.names[value] for value in values])

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([self.spell[value.type] for value in values])

    def signature(self, op: Op, operands: list[Value] | None = None) -> str:
        inputs, results = self.types(op.operands if operands is None else operands), self.types(op.results)
        return f"({inputs}) -> {results}" if len(op.results) == 1 else f"({inputs}) -> ({results})"

    def attributes(self, op: Op, leave_out: Collection[str] = ()) -> str:
        if op.attrs.keys() <= set(leave_out) and not has_attributes_to_add(type(op)):
            return ""
        entries = {key: value for key, value in to_typed(op, leave_out).items() if key not in leave_out}
        return self.spell.dictionary(entries) if entries else ""

    def argument(self, value: Value, annotation: str = "") -> str:
        text = f"{self.names[value]}: {self.spell[value.type]}{annotation}"
        return f"{text} loc({self.spell[value.loc]})" if self._debuginfo else text

    def region(self, region: Region, *, arguments: bool = True, implied: type[Op] | None = None) -> str:
        """`implied` is a terminator that goes without saying if it has no operands."""
        outer = self.indent
        indent = self.indent = outer + "  "
        lines = ["{"]
        predecessors = predecessors_in(region)
        for block in region.blocks:
            if block is not region.block:
                lines.append(f"{outer}{self._label(block)}  // {self._list_predecessors(predecessors[block])}")
            elif arguments and (block.args or block.first is None):
                lines.append(outer + self._label(block))
            op = block.first
            while op is not None:
                if type(op) is not implied or op.operands or op.attrs:
                    lines.append(indent + self.operation(op))
                op = op.next
        self.indent = outer
        return "\n".join([*lines, outer + "}"])

    def _label(self, block: Block) -> str:
        arguments = f"({', '.join(map(self.argument, block.args))})" if block.args else ""
        return f"{self.labels[block]}{arguments}:"

    def _list_predecessors(self, blocks: list[Block]) -> str:
        labels = ", ".join(self.labels[block] for block in blocks)
        return {0: "no predecessors", 1: f"pred: {labels}"}.get(len(blocks), f"{len(blocks)} preds: {labels}")
