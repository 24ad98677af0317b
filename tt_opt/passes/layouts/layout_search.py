"""Choosing the labels of a layout graph.

Each layout that some op cares about is spread through the graph as far as the rules carry it. That is a proposal. A
minimum cut then picks the nodes that are better off taking it, which puts the remaining conversions where they are
narrowest and run least often. Proposals are tried in turn until none lowers the cost.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from math import inf

from tt_opt.analysis.layouts import to_linear
from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.encodings import NvmmaShared
from tt_opt.ir import Value
from tt_opt.ir.types import Encoding
from tt_opt.passes.layouts.accesses import Access
from tt_opt.passes.layouts.blocked import blocked_layout, order_of, threads_of
from tt_opt.passes.layouts.layout_costs import RENAMING, Costs, written_buffer
from tt_opt.passes.layouts.layout_graph import LayoutGraph, Node
from tt_opt.passes.layouts.min_cut import Choices
from tt_opt.passes.layouts.propagation import Label

Proposal = dict[Node, Label]
Seed = tuple[Node, Label]

_MAX_ROUNDS = 3
_MAX_EFFORT = 200_000  # Nodes in all proposals together, which bounds the time on huge kernels.
_MEMORY_OPS = Access | tt.DescriptorLoad | tt.DescriptorStore | tt.DescriptorReduce | ttg.LocalLoad


def _size(node: Node) -> int:
    return (node.inputs or node.outputs)[0].type.size


class Search:
    def __init__(self, graph: LayoutGraph) -> None:
        self.graph, self.costs = graph, Costs(graph)
        self._offered: set[Seed] = set()
        self._effort = 0

    def anchors(self) -> list[Seed]:
        """The nodes whose layouts were chosen for a reason, the most important first."""
        nodes = [node for node in self.graph.nodes if not node.is_cheap]
        nodes.sort(key=lambda node: (node.rule is not None, -node.weight * _size(node)))
        return [(node, node.label) for node in nodes if node.rule is None or isinstance(node.op, _MEMORY_OPS)]

    def transposing_stores(self) -> list[Seed]:
        """For each write across a buffer's rows: a layout with 16 bytes of a row per thread, and a row per lane."""
        seeds = []
        for node in self.graph.nodes:
            buffer = written_buffer(node.op)
            if buffer and isinstance(buffer.type.encoding, NvmmaShared) and buffer.type.rank == 2:
                type = node.inputs[0].type.with_encoding(node.label.operands)
                inner = 0 if buffer.type.encoding.transposed else 1
                if order_of(type)[0] != inner:
                    run = min(VECTOR_BYTES // type.element_bytes, type.shape[inner])
                    size_per_thread = (1, run) if inner else (run, 1)
                    layout = blocked_layout(type.shape, size_per_thread, (1 - inner, inner), threads_of(type))
                    seeds.append((node, Label(layout, layout)))
        return seeds

    def loose_ends(self) -> list[Seed]:
        """The nodes on both sides of each conversion that is left, from the largest."""
        ends: dict[Node, None] = {}
        for value, uses in self.graph.uses.items():
            maker = self.graph.maker[value]
            for user, _ in uses:
                if user.label.operands is not maker.label.results:
                    ends[maker] = ends[user] = None
        return [(node, node.label) for node in sorted(ends, key=lambda node: -_size(node))]

    def improve(self, seeds: Iterable[Seed]) -> bool:
        """Tells whether any label changed."""
        proposals: list[Proposal] = []
        for seed in seeds:
            if seed not in self._offered and self._effort < _MAX_EFFORT:
                proposals.append(self._spread(*seed))
                self._offered.update(proposals[-1].items())
                self._effort += len(proposals[-1])
        successes, tried_at = 0, [-1] * len(proposals)
        for index in list(range(len(proposals))) * _MAX_ROUNDS:
            if tried_at[index] < successes:
                successes += self._fuse(proposals[index])
                tried_at[index] = successes
        return successes > 0

    def pays_to_force(self, seeds: list[Seed], reward: float) -> bool:
        """Give several nodes their labels at once and let the rest adapt, unless that costs more than `reward`."""
        nodes = [node for node in self.graph.nodes if not node.is_cheap]
        labels, rules, before = [node.label for node in nodes], [node.rule for node, _ in seeds], self._total(nodes)
        for node, label in seeds:
            node.rule, node.label = None, label
        self._offered.clear()
        self.improve(seeds)
        if self._total(nodes) < before + reward:
            return True
        for node, label in zip(nodes, labels):
            node.label = label
        for (node, _), rule in zip(seeds, rules):
            node.rule = rule
        return False

    def _total(self, nodes: list[Node]) -> float:
        of_nodes = sum(self.costs.of_node(node, node.label) for node in nodes)
        return of_nodes + self._conversions(list(self.graph.uses), {})

    def _spread(self, start: Node, label: Label) -> Proposal:
        maker, uses = self.graph.maker, self.graph.uses
        proposal = {start: label}
        queue = [start]
        for node in queue:
            operands, results = proposal[node]
            for value in node.inputs:
                source = maker[value]
                if source not in proposal and not source.is_cheap:
                    found = source.rule.from_results(source.op, operands) if source.rule else source.label
                    if found and (source.rule or found.results is operands):
                        proposal[source] = found
                        queue.append(source)
            for value in node.outputs:
                for user, _ in uses[value]:
                    if user not in proposal:
                        found = user.rule.from_operands(user.op, results) if user.rule else user.label
                        if found and (user.rule or found.operands is results):
                            proposal[user] = found
                            queue.append(user)
        return proposal

    def _fuse(self, proposal: Proposal) -> bool:
        """Let the nodes take the proposal that gain by it. Tells whether any did."""
        moves = {node: label for node, label in proposal.items() if label != node.label}
        if not moves:
            return False
        uses = self.graph.uses
        values = list({value: None for node in moves for value in (*node.inputs, *node.outputs) if value in uses})
        conversions = self._conversions(values, {})
        gain = sum(self._gain(node, label) for node, label in moves.items())
        if gain < 0 or self._conversions(values, moves):
            staying = self._choices(moves, values).staying()
            moves = {node: label for node, label in moves.items() if node not in staying}
            gain = sum(self._gain(node, label) for node, label in moves.items())
        if not moves or gain + conversions - self._conversions(values, moves) < RENAMING / 8:
            return False
        for node, label in moves.items():
            node.label = label
        return True

    def _gain(self, node: Node, label: Label) -> float:
        shape = (node.inputs or node.outputs)[0].type.shape
        if to_linear(label.operands, shape) == to_linear(node.label.operands, shape):
            return 0
        return self.costs.of_node(node, node.label) - self.costs.of_node(node, label)

    def _conversions(self, values: list[Value], moves: Proposal) -> float:
        """What converting these values costs after some moves. Users that want the same layout share a conversion."""
        total = 0.0
        for value in values:
            maker = self.graph.maker[value]
            made = moves.get(maker, maker.label).results
            wanted: dict[Encoding, float] = {}
            for user, frequency in self.graph.uses[value]:
                encoding = moves.get(user, user.label).operands
                if encoding is not made:
                    wanted[encoding] = max(frequency, wanted.get(encoding, 0))
            for encoding, frequency in wanted.items():
                total += frequency * self.costs.of_conversion(value, made, encoding)
        return total

    def _choices(self, moves: Proposal, values: list[Value]) -> Choices:
        choices = Choices()
        pairs: dict[tuple[Hashable, Hashable], list[float]] = defaultdict(lambda: [0.0] * 4)
        for node, label in moves.items():
            choices.add(node, self._gain(node, label), 0)
        for value in values:
            self._add_conversions(value, moves, choices, pairs)
        for (maker, user), costs in pairs.items():
            if maker is user:
                choices.add(user, costs[0], costs[3])
            elif maker in moves:
                choices.add_pair(maker, user, costs)
            else:
                choices.add(user, costs[0], costs[1])
        return choices

    def _add_conversions(
        self, value: Value, moves: Proposal, choices: Choices, pairs: dict[tuple[Hashable, Hashable], list[float]]
    ) -> None:
        """A conversion is paid once if any of its users wants it, so several users share one more variable."""
        maker = self.graph.maker[value]
        made = (maker.label.results, moves.get(maker, maker.label).results)
        certain: dict[Encoding, float] = {}
        possible: dict[tuple[Encoding, int], dict[Node, float]] = defaultdict(dict)  # By layout and the user's choice.
        for user, frequency in self.graph.uses[value]:
            if user in moves:
                possible[user.label.operands, 0][user] = possible[moves[user].operands, 1][user] = frequency
            else:
                certain[user.label.operands] = max(frequency, certain.get(user.label.operands, 0))
        for encoding, frequency in certain.items() if maker in moves else ():
            choices.add(maker, *(frequency * self.costs.of_conversion(value, source, encoding) for source in made))
        for (encoding, switched), users in possible.items():
            frequency = max(users.values()) - certain.get(encoding, 0)
            if frequency <= 0:
                continue
            variable: Hashable = next(iter(users)) if len(users) == 1 else (value, encoding, switched)
            for user in users if len(users) > 1 else ():
                stays, switches = (variable, user) if switched else (user, variable)
                choices.add_edge(stays, switches, inf)
            for maker_switched, source in enumerate(made):
                cost = frequency * self.costs.of_conversion(value, source, encoding)
                pairs[maker, variable][2 * maker_switched + switched] += cost
