"""The ops whose text no `syntax` string describes: the generic form, functions, control flow and a few more."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tt_opt.dialects import arith, cf, scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Op, Region, Value
from tt_opt.ir.types import FunctionType, Type, i1, index
from tt_opt.syntax.cursor import Use
from tt_opt.syntax.draft import Argument, Draft
from tt_opt.syntax.formats import Element, compile_syntax
from tt_opt.syntax.numbers import spell_name
from tt_opt.syntax.properties import constant_attribute, constant_parts, declared
from tt_opt.syntax.releases import ALWAYS, DEFAULT, OTHER_SYNTAX, Release, within, writes

if TYPE_CHECKING:
    from tt_opt.syntax.parser import Parser
    from tt_opt.syntax.printer import Printer


def _spaced(text: str, before: str = " ") -> str:
    return before + text if text else ""


class ModuleForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.sees("@"):
            draft.attrs["sym_name"] = parser.symbol()
        if parser.accept("attributes"):
            parser.attributes(draft)
        draft.regions = [parser.region(draft, [])]

    def write(self, printer: Printer, op: Op) -> str:
        name = _spaced(op.attrs.get("sym_name", "") and spell_name(op.attrs["sym_name"]), " @")
        attributes = _spaced(printer.attributes(op, ("sym_name",)), " attributes ")
        return f"{name}{attributes} {printer.region(op.regions[0], arguments=False)}"


class FuncForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        for visibility in ("public", "private", "nested"):
            if parser.accept(visibility):
                draft.attrs["sym_visibility"] = visibility
                break
        if not parser.sees("@"):
            raise parser.expected("the function's @name")
        name = parser.symbol()
        parameters = parser.enclosed(lambda: self._parameter(parser))
        results: list[tuple[Type, dict[str, object]]] = []
        if parser.accept("->"):
            listed = parser.sees("(")
            results = parser.enclosed(lambda: (parser.type(), parser.dictionary())) if listed else [(parser.type(), {})]
        if parser.accept("attributes"):
            parser.attributes(draft)
        arguments = [argument for argument, _ in parameters]
        signature = FunctionType(tuple(argument.type for argument in arguments), tuple(type for type, _ in results))
        draft.attrs |= {"sym_name": name, "function_type": signature}
        for key, items in (("arg_attrs", parameters), ("res_attrs", results)):
            if any(attrs for _, attrs in items):
                draft.attrs[key] = tuple(dict(attrs) for _, attrs in items)
        if parser.sees("{") and not all(argument.use.name for argument in arguments):
            raise parser.op_error("the parameters of a function with a body need names")
        draft.regions = [parser.region(draft, arguments) if parser.sees("{") else parser.empty_region()]

    def _parameter(self, parser: Parser) -> tuple[Argument, dict[str, object]]:
        use = Use("", parser.offset)
        if parser.sees("%"):
            use = parser.use()
            parser.expect(":")
        type, attrs = parser.type(), parser.dictionary()
        return Argument(use, type, parser.location()), attrs

    def write(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, tt.Func)
        spell, signature = printer.spell, op.function_type

        def annotation(attrs: tuple[dict[str, object], ...], i: int) -> str:
            return " " + spell.dictionary(attrs[i]) if i < len(attrs) and attrs[i] else ""

        if op.region.blocks:
            parameters = [printer.argument(value, annotation(op.arg_attrs, value.index)) for value in op.params]
        else:
            parameters = [spell[type] + annotation(op.arg_attrs, i) for i, type in enumerate(signature.inputs)]
        text = f"{_spaced(op.sym_visibility)} @{spell_name(op.sym_name)}({', '.join(parameters)})"
        results = ", ".join(spell[type] + annotation(op.res_attrs, i) for i, type in enumerate(signature.results))
        if results:
            text += f" -> ({results})" if len(signature.results) > 1 or any(op.res_attrs) else f" -> {results}"
        text += _spaced(printer.attributes(op, declared(tt.Func)), " attributes ")
        return f"{text} {printer.region(op.region, arguments=False)}" if op.region.blocks else text


class ConstantForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        parser.attributes(draft)
        draft.attrs["value"], type = constant_parts(parser.attribute())
        draft.result_types = [type]

    def write(self, printer: Printer, op: Op) -> str:
        value = printer.spell.attribute(constant_attribute(op.attrs["value"], op.results[0].type))
        return f"{_spaced(printer.attributes(op, ('value',)))} {value}"


class SelectForm(Element):
    """The condition's type is written only if it is a tensor."""

    def read(self, parser: Parser, draft: Draft) -> None:
        compile_syntax(arith.Select, "$condition, $true_value, $false_value {attrs} :").read(parser, draft)
        type = parser.type()
        condition, type = (type, parser.type()) if parser.accept(",") else (i1, type)
        draft.typed.append((None, [condition, type, type]))

    def write(self, printer: Printer, op: Op) -> str:
        types = printer.types(op.operands[0 if op.operands[0].type.is_tensor else 1 : 2])
        return f" {printer.values(op.operands)}{_spaced(printer.attributes(op))} : {types}"


def _read_bindings(parser: Parser) -> tuple[list[Use], list[Use]]:
    """`(%argument = %initial, …)`."""

    def binding() -> tuple[Use, Use]:
        argument = parser.use()
        parser.expect("=")
        return argument, parser.use()

    pairs = parser.enclosed(binding)
    return [argument for argument, _ in pairs], [initial for _, initial in pairs]


def _write_bindings(printer: Printer, arguments: list[Value], initial: list[Value]) -> str:
    return f"({', '.join(f'{printer.names[a]} = {printer.names[b]}' for a, b in zip(arguments, initial))})"


def _bind(parser: Parser, uses: list[Use], types: list[Type]) -> list[Argument]:
    if len(uses) != len(types):
        raise parser.op_error(f"the loop carries {len(uses)} values, but has types for {len(types)}")
    return [Argument(use, type) for use, type in zip(uses, types)]


class ForForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.accept("unsigned"):
            draft.attrs["unsignedCmp"] = UNIT
        induction = parser.use()
        bounds = []
        for word in ("=", "to", "step"):
            parser.expect(word)
            bounds.append(parser.use())
        carried: list[Use] = []
        draft.result_types = []
        if parser.accept("iter_args"):
            carried, draft.groups[3] = _read_bindings(parser)
            parser.expect("->")
            draft.result_types = parser.result_types()
            draft.typed.append((3, draft.result_types))
        counter = parser.type() if parser.accept(":") else index
        for field, bound in enumerate(bounds):
            draft.set_operands(field, [bound], [counter])
        arguments = [Argument(induction, counter), *_bind(parser, carried, draft.result_types)]
        draft.regions = [parser.region(draft, arguments, implied=scf.Yield)]
        parser.attributes(draft)

    def write(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, scf.For)
        induction, lower, upper, step = (printer.names[value] for value in (op.induction, *op.operands[:3]))
        text = f"{' unsigned' if op.is_unsigned else ''} {induction} = {lower} to {upper} step {step}"
        if op.results:
            text += f" iter_args{_write_bindings(printer, op.carried, op.inits)} -> ({printer.types(op.results)})"
        if op.induction.type is not index:
            text += f"  : {printer.spell[op.induction.type]}"
        body = printer.region(op.region, arguments=False, implied=scf.Yield)
        return f"{text} {body}{_spaced(printer.attributes(op, ('unsignedCmp',)))}"


class IfForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        draft.groups[0] = [parser.use()]
        draft.result_types = parser.result_types() if parser.accept("->") else []
        then = parser.region(draft, [], implied=scf.Yield)
        otherwise = parser.region(draft, [], implied=scf.Yield) if parser.accept("else") else parser.empty_region()
        draft.regions = [then, otherwise]
        parser.attributes(draft)

    def write(self, printer: Printer, op: Op) -> str:
        results = f" -> ({printer.types(op.results)})" if op.results else ""
        bodies = [printer.region(region, implied=scf.Yield) for region in op.regions if region.blocks]
        return f" {printer.values(op.operands)}{results} {' else '.join(bodies)}{_spaced(printer.attributes(op))}"


class WhileForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        carried, initial = _read_bindings(parser) if parser.sees("(") else ([], [])
        parser.expect(":")
        types = parser.enclosed(parser.type)
        parser.expect("->")
        draft.result_types = parser.result_types()
        draft.set_operands(0, initial, types)
        draft.regions = [parser.region(draft, _bind(parser, carried, types))]
        parser.expect("do")
        draft.regions.append(parser.region(draft))
        if parser.accept("attributes"):
            parser.attributes(draft)

    def write(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, scf.While)
        bindings = " " + _write_bindings(printer, op.before.block.args, op.inits) if op.operands else ""
        head = f"{bindings} : {printer.signature(op)}"
        bodies = f"{printer.region(op.before, arguments=False)} do {printer.region(op.after)}"
        return f"{head} {bodies}{_spaced(printer.attributes(op), ' attributes ')}"


class BranchForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        for field in draft.kind.operand_fields:
            if field.index:
                parser.expect(",")
            if field.fixed:
                draft.groups[0] = [parser.use()]
                continue
            draft.successors.append(parser.successor())
            if parser.accept("("):
                uses = parser.separated(parser.use)
                parser.expect(":")
                draft.set_operands(field.index, uses, parser.types())
                parser.expect(")")
        parser.attributes(draft)

    def write(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, cf.BranchOp)
        parts = [printer.names[op.condition]] if isinstance(op, cf.CondBranch) else []
        for number, block in enumerate(op.successors):
            values = op.arguments_for(number)
            passed = f"({printer.values(values)} : {printer.types(values)})" if values else ""
            parts.append(printer.labels[block] + passed)
        return f" {', '.join(parts)}{_spaced(printer.attributes(op))}"


class WarpSpecializeForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        draft.groups[0] = parser.enclosed(parser.use)
        if parser.accept("attributes"):
            parser.attributes(draft)
        parser.expect("default")
        draft.regions = [parser.region(draft, []), parser.empty_region()]
        holder = Draft(ttg.WarpSpecializePartitions)
        warps: list[int] = []
        while parser.accept(f"partition{len(warps)}"):
            arguments = parser.enclosed(parser.argument)
            warps.append(_read_num_warps(parser))
            holder.regions.append(parser.region(holder, arguments))
        partitions = draft.regions[1].add_block().insert(ttg.WarpSpecializePartitions.build())
        partitions.position = parser.op_position
        adopt(partitions, holder.regions)
        draft.attrs["partitionNumWarps"] = tuple(warps)
        compile_syntax(draft.kind, ": signature").read(parser, draft)

    def write(self, printer: Printer, op: Op) -> str:
        assert isinstance(op, ttg.WarpSpecialize)
        attributes = _spaced(printer.attributes(op, ("partitionNumWarps",)), " attributes ")
        lines = [f"({printer.values(op.operands)}){attributes}", f"default {printer.region(op.default_region)}"]
        for number, (region, warps) in enumerate(zip(op.partitions, op.partition_num_warps)):
            arguments = ", ".join(map(printer.argument, region.block.args))
            lines.append(f"partition{number}({arguments}) num_warps({warps}) {printer.region(region, arguments=False)}")
        return f"\n{printer.indent}".join(lines) + f" : {printer.signature(op)}"


class WarpGroupForm(Element):
    """The results are those that the first partition yields."""

    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.accept("attributes"):
            parser.attributes(draft)
        warps: list[int] = []
        while parser.accept(f"partition{len(warps)}"):
            warps.append(_read_num_warps(parser))
            draft.regions.append(parser.region(draft, []))
        draft.attrs["numWarps"] = tuple(warps)
        last = draft.regions[0].block.last if warps else None
        draft.result_types = [value.type for value in last.operands] if last else []
        if parser.accept("->"):
            parser.evidence.saw("warp_group results")
            draft.result_types = parser.result_types()

    def write(self, printer: Printer, op: Op) -> str:
        lines = [_spaced(printer.attributes(op, ("numWarps",)), " attributes ")]
        for number, (region, warps) in enumerate(zip(op.regions, op.attrs["numWarps"])):
            lines.append(f"partition{number} num_warps({warps}) {printer.region(region, arguments=False)}")
        has_types = op.results and writes(printer.spell.release, "warp_group results")
        return f"\n{printer.indent}".join(lines) + (f" -> ({printer.types(op.results)})" if has_types else "")


class RecordForm(Element):
    def read(self, parser: Parser, draft: Draft) -> None:
        if parser.accept("start"):
            draft.attrs["isStart"] = True
        else:
            parser.expect("end")
        compile_syntax(draft.kind, "$scope {attrs}").read(parser, draft)

    def write(self, printer: Printer, op: Op) -> str:
        word, scope = "start" if "isStart" in op.attrs else "end", printer.spell.attribute(op.attrs["name"])
        return f" {word} {scope}{_spaced(printer.attributes(op, ('isStart', 'name')))}"


def _read_num_warps(parser: Parser) -> int:
    parser.expect("num_warps")
    parser.expect("(")
    count = parser.integer()
    parser.expect(")")
    return count


def adopt(op: Op, regions: list[Region]) -> None:
    op.regions = regions
    for region in regions:
        region.op = op


FORMS: dict[str, Element] = {
    Module.name: ModuleForm(),
    tt.Func.name: FuncForm(),
    arith.Constant.name: ConstantForm(),
    arith.Select.name: SelectForm(),
    scf.For.name: ForForm(),
    scf.If.name: IfForm(),
    scf.While.name: WhileForm(),
    cf.Branch.name: BranchForm(),
    cf.CondBranch.name: BranchForm(),
    ttg.WarpSpecialize.name: WarpSpecializeForm(),
    "nvws.warp_group": WarpGroupForm(),  # These dialects are imported only when a file has them.
    "proton.record": RecordForm(),
}


def form_of(kind: type[Op], release: Release = DEFAULT) -> Element | None:
    """None for an op that has only the generic form."""
    span, other = OTHER_SYNTAX.get(kind.name, (ALWAYS, kind.syntax))
    syntax = other if within(release, span) else kind.syntax
    return FORMS.get(kind.name) or (compile_syntax(kind, syntax) if syntax else None)
