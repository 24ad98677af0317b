"""`--remove-layout-conversions`: choose all layouts of a function together, by cost, and rewrite it to them.

    %x = tt.load %p : #wide                      %x = tt.load %p : #wide
    %y = ttg.convert_layout %x : #plain          %z = math.exp %x : #wide
    %z = math.exp %y : #plain             =>     tt.store %q, %z
    tt.store %q, (ttg.convert_layout %z)

A conversion changes no value. So any choice is right in which each op has a pair of layouts that its rule allows (see
propagation.py), and ops without a rule keep theirs. Only pure ops and small loads are computed a second time in place
of a conversion, and each copy stands right beside its original, where memory holds the same.
"""

from math import inf

from tt_opt.analysis import conversion
from tt_opt.analysis.layouts import layout_of, to_linear
from tt_opt.dialects import scf, tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import Encoding
from tt_opt.passes.layouts.layout_costs import Costs, conversion_cost
from tt_opt.passes.layouts.layout_graph import LayoutGraph, Node, Port, can_be_repeated
from tt_opt.passes.layouts.layout_search import Search
from tt_opt.passes.layouts.propagation import Label
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.options import Options

_MAX_RECOMPUTED_LEVELS = 8


@register_pass(
    "remove-layout-conversions",
    target="gpu",
    aliases=("tritongpu-remove-layout-conversions",),
    staged=PassOption(bool, "keep the layouts of the loads that --pipeline will take over"),
)
def run(module: Module, options: Options, staged: bool = False) -> None:
    """Choose all layouts together, so that conversions, memory accesses and arithmetic cost the least."""
    for function in module.functions:
        conversions = function.find(ttg.ConvertLayout)
        if not conversions:
            continue
        search = Search(LayoutGraph(function, staged))
        search.improve(search.anchors())
        search.improve([*search.transposing_stores(), *search.loose_ends()])
        apply_labels(search)
        for left in function.find(ttg.ConvertLayout) if not staged else ():
            if conversion.conversion_kind(left.src.type, left.result.type) == conversion.SHARED:
                type = left.src.type
                left.remark(f"{type.size_bytes} bytes change their layout through shared memory here")


def apply_labels(search: Search) -> None:
    _Rewrite(search.graph, search.costs).run()


class _Rewrite:
    """Gives each node its label, and each operand the value in the layout wanted: made anew, or else converted."""

    def __init__(self, graph: LayoutGraph, costs: Costs) -> None:
        self.graph, self.costs = graph, costs
        self.versions: dict[Node, dict[Encoding, list[Value]]] = {node: {} for node in graph.nodes}
        self.converted: dict[tuple[Value, Encoding], list[Port]] = {}
        self.unconnected: list[tuple[list[Port], Node, Encoding]] = []

    def run(self) -> None:
        searched = [node for node in self.graph.nodes if not node.is_cheap]
        # Which values are worth making twice is decided first, while the analyses still describe the IR.
        self.wanted = {(value, node.label.operands) for node in searched for value in node.inputs}
        self.recomputed: set[tuple[Value, Encoding]] = set()
        for node in searched:
            for value in node.inputs:
                self._plan(value, node.label.operands)
        for node in searched:
            self._reuse(node, node.label)
        self._connect_all()
        for node in reversed(self.graph.nodes):
            if not self.versions[node]:
                self._reuse(node, node.label)
                self._connect_all()
        for (value, encoding), ports in self.converted.items():
            _insert_conversion(value, encoding, ports)
        for old in reversed(self.graph.conversions):
            old.result.replace_uses(old.operands[0])  # Only other old conversions can be left.
            old.erase()
        erase_dead_ops(self.graph.function)

    def _plan(self, value: Value, encoding: Encoding) -> None:
        node = self.graph.maker[value]
        if not node.is_cheap and node.label.results is not encoding and (value, encoding) not in self.recomputed:
            _, steps = self._cheapest(value, encoding, _MAX_RECOMPUTED_LEVELS)
            self.recomputed.update(steps)

    def _cheapest(self, value: Value, encoding: Encoding, levels: int) -> tuple[float, list[tuple[Value, Encoding]]]:
        """The cost of having a value in a second layout, and what to recompute for that."""
        node, type = self.graph.maker[value], value.type
        frequency = self.graph.frequency[value.block]
        converting = frequency * conversion_cost(type.shape, type.element_bytes, node.label.results, encoding, False)
        label = node.rule.from_results(node.op, encoding) if node.rule and levels and can_be_repeated(node) else None
        cost = self.costs.of_node(node, label) if label else inf
        steps = [(value, encoding)]
        for source in dict.fromkeys(node.inputs):
            if not label or cost >= converting:
                break
            maker = self.graph.maker[source]
            if not (maker.is_cheap or maker.label.results is label.operands or (source, label.operands) in self.wanted):
                more, earlier = self._cheapest(source, label.operands, levels - 1)
                cost, steps = cost + more, steps + earlier
        return (cost, steps) if cost < converting else (converting, [])

    def _reuse(self, node: Node, label: Label) -> None:
        for value in node.outputs:
            value.type = value.type.with_encoding(label.results)
        self.versions[node][label.results] = node.outputs
        self.unconnected.append((node.ports, node, label.operands))

    def _repeat(self, node: Node, label: Label) -> None:
        op, type = node.op, node.outputs[0].type.with_encoding(label.results)
        if isinstance(op, scf.For):
            argument = op.add_carried(op.operands[node.ports[0][1]])
            outputs = [argument, op.results[-1]]
            ports = [(op, len(op.operands) - 1), (op.body.terminator, argument.index - 1)]
        elif isinstance(op, scf.If):
            outputs, ports = [op.add_result(type)], [(end, len(end.operands)) for end, _ in node.ports]
            for end, index in node.ports:
                scf.Yield.operand_fields[0].assign(end, [*end.operands, end.operands[index]])
        else:
            copy = Builder.after(op).clone(op)
            outputs, ports = copy.results, [(copy, index) for _, index in node.ports]
        for value, model in zip(outputs, node.outputs):
            value.type, value.name = model.type.with_encoding(label.results), model.name
        self.versions[node][label.results] = outputs
        self.unconnected.append((ports, node, label.operands))

    def _connect_all(self) -> None:
        while self.unconnected:
            ports, node, encoding = self.unconnected.pop()
            for port, value in zip(ports, node.inputs):
                self._connect(port, value, encoding)

    def _connect(self, port: Port, value: Value, encoding: Encoding) -> None:
        node = self.graph.maker[value]
        versions = self.versions[node]
        if encoding not in versions and (twin := self._loaded_alike(node, encoding)):
            value = twin
        elif encoding not in versions and (node.is_cheap or (value, encoding) in self.recomputed):
            label = node.rule and node.rule.from_results(node.op, encoding)
            assert label, f"{node.op.name} has no rule for its own result"
            (self._repeat if versions else self._reuse)(node, label)
        if encoding in versions:
            port[0].set_operand(port[1], versions[encoding][node.outputs.index(value)])
        else:
            self.converted.setdefault((value, encoding), []).append(port)

    def _loaded_alike(self, node: Node, encoding: Encoding) -> Value | None:
        """A load's result in another spelling of a layout, as the rows of V are the columns of a transposed K."""
        if not isinstance(node.op, tt.Load):
            return None
        wanted = to_linear(encoding, node.outputs[0].type.shape)
        return next((value for (value,) in self.versions[node].values() if layout_of(value.type) == wanted), None)


def _insert_conversion(value: Value, encoding: Encoding, ports: list[Port]) -> None:
    """As late as serves all users: inside a branch that holds them all, but outside loops."""
    block, users = value.block, [user for user, _ in ports]
    while True:
        holders = {user.ancestor_in(block) for user in users}
        first = next((op for op in block if op in holders), None)
        arms = [arm for region in first.regions for arm in region.blocks] if isinstance(first, scf.If) else []
        inner = [arm for arm in arms if all(user.ancestor_in(arm) for user in users)]
        if not inner:
            break
        block = inner[0]
    b = Builder.after(value) if first is None or None in holders else Builder.before(first)
    b = b.located_at(_reason(value, users[0]))
    converted = b(ttg.ConvertLayout, value, type=value.type.with_encoding(encoding))
    converted.name = value.name
    for user, index in ports:
        user.set_operand(index, converted)


def _reason(value: Value, user: Op) -> Op:
    """The op whose source line best explains a conversion."""
    return value.op if value.op and isinstance(user, scf.Yield | tt.Return) else user
