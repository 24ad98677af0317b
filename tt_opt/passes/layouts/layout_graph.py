"""A function as a graph for choosing layouts: nodes take a label, and conversions are left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.layouts import layout_of
from tt_opt.analysis.shared_access import WORD_BYTES
from tt_opt.dialects import arith, cf, math, scf, tt, ttg
from tt_opt.dialects.encodings import Blocked
from tt_opt.ir import Block, Op, Value, markers
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.passes.layouts.accesses import Access, is_strided, updated_in_place
from tt_opt.passes.layouts.blocked import threads_of
from tt_opt.passes.layouts.conversions import unconverted
from tt_opt.passes.layouts.dots import DOTS, has_dot, loads_behind
from tt_opt.passes.layouts.propagation import SAME, Label, Rule, rule_of

Port = tuple[Op, int]  # An op and the index of one of its operands.

_ASSUMED_TRIP_COUNT = 16
_BRANCH_ODDS = 0.25  # A branch inside a loop is mostly an epilogue or a boundary case.
_MIN_STRIDED_ELEMENTS = 32
_MAX_REPEATED_OPS = 96
_MAX_REPEATED_DATA_OPS = 16  # On whole tiles. Random numbers take more.
_SLOW_MATH = (math.FloatUnary, arith.DivF, arith.RemF)
_is_tensor = attrgetter("type.is_tensor")


class Node:
    """Operands and values whose layouts one label decides: an op, or a value that control flow passes along.

    Without a rule the label is fixed. A node that `is_cheap` takes no part in the search: it is made anew in each
    layout that is asked of it.
    """

    __slots__ = ("inputs", "is_cheap", "is_staged", "label", "op", "original", "outputs", "ports", "rule", "weight")

    def __init__(self, op: Op, rule: Rule | None, ports: list[Port], outputs: list[Value], weight: float) -> None:
        self.op, self.rule, self.ports, self.outputs, self.weight = op, rule, ports, outputs, weight
        operands = [user.operands[index] for user, index in ports]
        self.inputs = [unconverted(operand) for operand in operands]
        first, last = (operands or outputs)[0].type.encoding, (outputs or operands)[0].type.encoding
        assert first is not None and last is not None
        self.label = self.original = Label(first, last)
        self.is_cheap = False
        self.is_staged = False  # Its result waits in shared memory, from where it can be read in any layout.


class LayoutGraph:
    """With `staged`, the loads that the pipeliner will move through shared memory keep their layouts."""

    def __init__(self, function: tt.Func, staged: bool) -> None:
        self.function = function
        self.nodes: list[Node] = []
        self.conversions: list[Op] = []
        self.maker: dict[Value, Node] = {}
        self.frequency: dict[Block | None, float] = {}
        self._visit_function(function)
        self._fix_accesses(staged)
        self.strided = self._strided_loads()
        self._find_cheap_nodes()
        # For each value of the search, its users and how often each runs.
        self.uses: dict[Value, list[tuple[Node, float]]] = {v: [] for v, n in self.maker.items() if not n.is_cheap}
        for node in self.nodes:
            for (user, _), value in zip(node.ports, node.inputs):
                if value in self.uses:
                    self.uses[value].append((node, min(self.frequency[user.parent], self.frequency[value.block])))

    @cached_property
    def axes(self) -> AxisAnalysis:
        return AxisAnalysis(self.function.parent_op or self.function)

    def _strided_loads(self) -> set[Op]:
        """A warp that repeats one of these asks L1 for 32 lines. Beside dots, a conversion's barriers cost more."""
        ops = [] if has_dot(self.function) else [node.op for node in self.nodes]
        loads = [op for op in ops if isinstance(op, tt.Load) and op.result.type.size >= _MIN_STRIDED_ELEMENTS]
        return {load for load in loads if is_strided(load, self.axes)}

    def _add(self, op: Op, rule: Rule | None, ports: list[Port], outputs: list[Value], weight: float) -> None:
        ports = [(user, index) for user, index in ports if user.operands[index].type.is_tensor]
        outputs = [value for value in outputs if value.type.is_tensor]
        if ports or outputs:
            node = Node(op, rule, ports, outputs, weight)
            self.nodes.append(node)
            for value in outputs:
                self.maker[value] = node

    def _add_fixed(self, op: Op, values: Sequence[Value], weight: float) -> None:
        for index in range(len(op.operands)):
            self._add(op, None, [(op, index)], [], weight)
        for value in values:
            self._add(op, None, [], [value], weight)

    def _visit_function(self, function: tt.Func) -> None:
        self._add_fixed(function, function.params, 1)
        blocks = function.region.blocks
        incoming: dict[Value, list[Port]] = {arg: [] for block in blocks[1:] for arg in block.args}
        for block in blocks:
            self._visit(block, 1)
            if isinstance(branch := block.last, cf.BranchOp):
                args = [arg for successor in branch.successors for arg in successor.args]
                for index, arg in enumerate(args, len(branch.operands) - len(args)):
                    incoming[arg].append((branch, index))
        for arg, ports in incoming.items():
            self._add(function, SAME, ports, [arg], 1)

    def _visit(self, block: Block, weight: float) -> None:
        self.frequency[block] = weight
        for op in block:
            if not (op.regions or any(map(_is_tensor, op.results + op.operands))):
                continue
            if isinstance(op, ttg.ConvertLayout):
                self.conversions.append(op)
            elif isinstance(op, scf.For | scf.If | scf.While):
                self._visit_control_flow(op, weight)
            elif isinstance(op, tt.Gather) and not op.efficient_layout:
                self._add(op, SAME, [(op, 0)], [], weight)
                self._add(op, SAME, [(op, 1)], op.results, weight)
            elif isinstance(op, tt.Print):
                for index in range(len(op.operands)):
                    self._add(op, SAME, [(op, index)], [], weight)
            elif isinstance(op, tt.Histogram):
                self._add(op, SAME, [(op, index) for index in range(len(op.operands))], [], weight)
                self._add(op, None, [], op.results, weight)
            elif (rule := rule_of(op)) and "efficient_layout" not in op.attrs:
                self._add(op, rule, [(op, index) for index in range(len(op.operands))], op.results, weight)
            elif not isinstance(op, scf.Yield | scf.Condition | cf.BranchOp):
                inner = [block for region in op.regions for block in region.blocks]
                self._add_fixed(op, [*op.results, *(arg for block in inner for arg in block.args)], weight)
                for nested in inner:
                    self._visit(nested, weight)

    def _visit_control_flow(self, op: scf.For | scf.If | scf.While, weight: float) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        ends = [block.terminator for block in blocks]
        is_rare = weight > 1 and not op.find(scf.For)  # A branch around a loop only skips it when it is empty.
        odds = _BRANCH_ODDS if is_rare else 1
        inner = weight * (odds if isinstance(op, scf.If) else _likely_trip_count(op))
        if isinstance(op, scf.For):
            for index, (arg, result) in enumerate(zip(op.carried, op.results)):
                self._add(op, SAME, [(op, index + 3), (ends[0], index)], [arg, result], inner)
        elif isinstance(op, scf.While):
            for index, arg in enumerate(blocks[0].args):
                self._add(op, SAME, [(op, index), (ends[1], index)], [arg], inner)
            for index, outputs in enumerate(zip(blocks[1].args, op.results)):
                self._add(op, SAME, [(ends[0], index + 1)], list(outputs), inner)
        for block in blocks:
            self._visit(block, inner)
        if isinstance(op, scf.If):
            for index, result in enumerate(op.results):
                self._add(op, SAME, [(end, index) for end in ends], [result], weight)

    def _fix_accesses(self, staged: bool) -> None:
        nodes = {node.op: node for node in self.nodes if isinstance(node.op, Access)}
        for op in updated_in_place(list(nodes)):
            if not (isinstance(op, tt.Load) and _is_small(op.result)):
                nodes[op].rule = None
        for node in self.nodes:
            if isinstance(node.op, ttg.LocalLoad | tt.DescriptorLoad | tt.DescriptorGather):
                node.is_staged = True
        # Many threads hold each element of an FMA's operand. Loaded that way, it would fill their registers early.
        for node in self.nodes:
            if isinstance(node.op, tt.Dot) and isinstance(node.op.result.type.encoding, Blocked):
                for tile, _ in [found for operand in node.inputs[:2] for found in loads_behind(operand)]:
                    if isinstance(tile.op, tt.Load):
                        nodes[tile.op].rule = None
        bodies = {loop.body for loop in self.function.find(scf.For) if _will_be_pipelined(loop)} if staged else ()
        for op, node in nodes.items():
            if isinstance(op, tt.Load) and op.parent in bodies and not _stays_in_registers(op.result):
                node.rule, node.is_staged = None, True

    def _addressing(self) -> set[Node]:
        """The nodes that addresses and masks come from. A vector access needs only one of each."""
        makers = [
            self.maker[value]
            for node in self.nodes
            if isinstance(node.op, Access)
            for (_, index), value in zip(node.ports, node.inputs)
            if index == 0 or node.op.operands[index] is getattr(node.op, "mask", None)
        ]
        return set(reachable(makers, lambda node: [self.maker[value] for value in node.inputs]))

    def _find_cheap_nodes(self) -> None:
        """Those that follow from scalars, ranges and small loads in few ops, also around a loop."""
        candidates = [node for node in self.nodes if _can_be_cheap(node) and node.op not in self.strided]
        addressing = self._addressing()
        for node in candidates:
            node.is_cheap = True
        has_loops = any(isinstance(node.op, scf.For) for node in candidates) or len(self.function.region.blocks) > 1
        while candidates:
            ancestry: dict[Node, int] = {}  # A bit for each op that making the node takes.
            of_size: dict[int, int] = defaultdict(int)
            for position, node in enumerate(candidates):
                of_size[node.outputs[0].type.size] |= 1 << position
                bits = bool(node.op.traits & ELEMENTWISE) << position
                for value in node.inputs:
                    source = self.maker[value]
                    bits |= ancestry.get(source, 0)
                    node.is_cheap &= source.is_cheap
                ancestry[node] = bits
                node.is_cheap &= bits.bit_count() <= _MAX_REPEATED_OPS
                if node not in addressing:
                    node.is_cheap &= (bits & of_size[node.outputs[0].type.size]).bit_count() <= _MAX_REPEATED_DATA_OPS
            left = [node for node in candidates if node.is_cheap]
            candidates = left if len(left) < len(candidates) and has_loops else []


def can_be_repeated(node: Node) -> bool:
    """Whether a second copy of the node, right beside it and in any other layout, is legal."""
    op = node.op
    if node.rule is None:
        return False
    if isinstance(op, tt.Load):
        return not op.is_volatile and _is_small(op.result)
    if isinstance(op, ttg.LocalLoad):
        return True
    restricts_layouts = isinstance(op, tt.Join | tt.Split | tt.Gather | ttg.Fp4ToFp)
    return bool(op.traits & PURE) and not op.regions and not restricts_layouts


def _can_be_cheap(node: Node) -> bool:
    if isinstance(node.op, scf.For | scf.If):
        return node.outputs[0].type.element.is_pointer or node.outputs[0].type.element.is_int
    if isinstance(node.op, _SLOW_MATH):  # Whether to compute these more than once is worth weighing.
        return False
    return bool(node.outputs) and not node.is_staged and can_be_repeated(node)


def _is_small(value: Value) -> bool:
    """With fewer elements than threads, every layout loads some of them twice."""
    return value.type.size < threads_of(value.type).total


def _stays_in_registers(value: Value) -> bool:
    """Row numbers are best loaded by the threads that need them. So are scales that no copy is wide enough for."""
    type = value.type
    is_index = not type.element.is_float and type.element.bits >= 32
    widest = max(map(layout_of(type).run_length, range(type.rank)), default=1) * type.element_bytes
    return (is_index and _is_small(value)) or ((type.size in type.shape or type.rank > 2) and widest < WORD_BYTES)


def _will_be_pipelined(loop: scf.For) -> bool:
    if "tt.num_stages" in loop.attrs:
        return bool(loop.attrs["tt.num_stages"] > 1) and markers.IN_REGISTERS not in loop.attrs
    return any(isinstance(op, DOTS) for op in loop.body)


def _likely_trip_count(loop: Op) -> int:
    bounds = [arith.constant_value(value) for value in loop.operands[:3]]
    if not isinstance(loop, scf.For) or None in bounds or bounds[2] <= 0:
        return _ASSUMED_TRIP_COUNT
    lower, upper, step = bounds
    return max(1, min(-((lower - upper) // step), 4 * _ASSUMED_TRIP_COUNT))
