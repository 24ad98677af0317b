"""What ops and conversions cost in a layout, in cycles of one multiprocessor per warp.

The figures are rough rates of issue. They only have to rank layouts.
"""

from collections import Counter
from functools import cache, cached_property

from tt_opt.analysis import conversion
from tt_opt.analysis.integers.affine import DIVISIONS
from tt_opt.analysis.layouts import layout_of, to_linear
from tt_opt.analysis.shared_access import WORD_BYTES, plan_access
from tt_opt.dialects import arith, math, tt, ttg
from tt_opt.ir import Op, Value, markers
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import Encoding, Shape, Type, i64
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span, log2
from tt_opt.passes.layouts.accesses import Access, Pattern, pattern_of
from tt_opt.passes.layouts.layout_graph import LayoutGraph, Node
from tt_opt.passes.layouts.propagation import Label
from tt_opt.targets.gpu import LINE_BYTES, SECTOR_BYTES

RENAMING = 0.01  # Free, but the IR is easier to read without it.
ARITHMETIC = 0.25
INDEX_ARITHMETIC = 0.375  # Many integer instructions run at half the rate.
SLOW_ARITHMETIC = 2.0
SINE = 5.0
SHUFFLE = 1.5
SHARED_WORD = 1.0  # Four bytes per thread, to or from shared memory.
SPILLED_WORD = 2.0
BARRIERS = 12.0
ACROSS_CTAS = 1e6
GLOBAL_ACCESS = 2.0  # With its address and its mask, whose ops take no part in the search.
READ_SECTOR, WRITTEN_SECTOR, ATOMIC_SECTOR = 0.125, 1.5, 2.0  # Only reads can be served by L1.

_SECTOR_COSTS: dict[type[Op], float] = {tt.Load: READ_SECTOR, tt.Store: WRITTEN_SECTOR}
_ROOMY_WORDS = 144
_SLOW = (arith.DivF, arith.RemF, *DIVISIONS, tt.ForeignElementwise)
_THROUGH_SHARED = (ttg.LocalLoad, tt.DescriptorLoad, tt.DescriptorStore, tt.Gather)


class Costs:
    def __init__(self, graph: LayoutGraph) -> None:
        self.graph = graph
        self._patterns: dict[Op, Pattern] = {}
        self._of_node: dict[tuple[Node, Label], float] = {}

    def of_node(self, node: Node, label: Label) -> float:
        """Of all the node's runs."""
        cost = self._of_node.get((node, label))
        if cost is None:
            own = node.weight * (self._of_run(node, label) + _spills(node, label))
            cost = self._of_node[node, label] = own + self._of_unravelling(node, label)
        return cost

    @cached_property
    def _unravelling(self) -> dict[Node, dict[Node, float]]:
        """For a node of the search: the index arithmetic on quotients that it needs, and its share of each op."""
        needs: dict[Node, dict[Node, None]] = {}
        for node in self.graph.nodes:
            if isinstance(node.op, Access) or node.op.traits & ELEMENTWISE:
                makers = [maker for value in node.inputs if (maker := self.graph.maker[value]).is_cheap]
                needs[node] = {step: None for maker in makers for step in needs.get(maker, ())}
                if node.is_cheap and (needs[node] or isinstance(node.op, DIVISIONS)):
                    needs[node][node] = None
        needs = {node: steps for node, steps in needs.items() if steps and not node.is_cheap}
        takers = Counter(step for steps in needs.values() for step in steps)
        return {node: {step: 1 / takers[step] for step in steps} for node, steps in needs.items()}

    def _of_unravelling(self, node: Node, label: Label) -> float:
        """Neighbours share a quotient, so a thread that holds a run of them does that arithmetic only once."""
        cost = 0.0
        for step, share in self._unravelling.get(node, {}).items():
            value = step.outputs[0]
            layout = to_linear(label.operands, value.type.shape)
            distinct = _distinct(layout, self.graph.axes[value].constancy)
            each = SLOW_ARITHMETIC if isinstance(step.op, DIVISIONS) else INDEX_ARITHMETIC
            cost += share * step.weight * distinct * each * (2 if value.type.element is i64 else 1)
        return cost

    def _of_run(self, node: Node, label: Label) -> float:
        op = node.op
        if isinstance(op, tt.Rearrangement | tt.Join | tt.Split):
            return 0
        type = (node.inputs or node.outputs)[0].type
        layout = to_linear(label.operands, type.shape)
        if markers.LOOKUP in op.attrs and op.enclosing(ttg.WarpSpecialize):  # A conversion would join the warp groups.
            return _registers(layout) * GLOBAL_ACCESS
        if isinstance(op, Access):
            if op not in self._patterns:
                self._patterns[op] = pattern_of(op, self.graph.axes)
            sector = _SECTOR_COSTS.get(op.__class__, ATOMIC_SECTOR)
            return _access(layout, self._patterns[op], sector, op in self.graph.strided)
        if isinstance(op, tt.Combining):
            steps = max(1, len(op.combiner.without_terminator()) / len(node.inputs))
            # A kernel is spread so that its sums cross the CTAs. Else each of them would have to compute everything.
            across = BARRIERS if markers.SPREAD in self.graph.function.attrs else ACROSS_CTAS
            return len(node.inputs) * _combination(layout, op.axis, isinstance(op, tt.Scan), steps * ARITHMETIC, across)
        if buffer := written_buffer(op):
            return SHARED_WORD * store_wavefronts(layout, buffer.type)
        if isinstance(op, _THROUGH_SHARED):
            return SHARED_WORD * _words(layout, type.element_bytes)
        if isinstance(op, math.Sin | math.Cos):
            return _registers(layout) * SINE
        is_slow = isinstance(op, _SLOW) or (isinstance(op, math.FloatUnary) and not isinstance(op, math.AbsF))
        return _registers(layout) * (SLOW_ARITHMETIC if is_slow else ARITHMETIC)

    def of_conversion(self, value: Value, source: Encoding, target: Encoding) -> float:
        """Of one run. A broadcast is cheaper to repeat on its converted source, so that is what counts."""
        if source is target:
            return 0
        node = self.graph.maker[value]
        if isinstance(node.op, tt.Broadcast):
            return 1.01 * self.of_conversion(node.inputs[0], source, target)
        return conversion_cost(value.type.shape, value.type.element_bytes, source, target, node.is_staged)


def _spills(node: Node, label: Label) -> float:
    """A layout with many copies can leave a thread more of one tensor than its registers hold beside the rest."""
    if not node.outputs or isinstance(node.op, tt.Rearrangement | ttg.LocalLoad):
        return 0
    type = node.outputs[0].type
    return SPILLED_WORD * max(0, _words(to_linear(label.results, type.shape), type.element_bytes) - _ROOMY_WORDS)


@cache
def conversion_cost(shape: Shape, element_bytes: int, source: Encoding, target: Encoding, is_staged: bool) -> float:
    before, after = to_linear(source, shape), to_linear(target, shape)
    kind = conversion.travel(before, after)
    stored, loaded = _words(before, element_bytes), _words(after, element_bytes)
    if kind == conversion.REGISTERS:
        return RENAMING * (1 + len(after.register) + log2(element_bytes))
    if kind == conversion.CLUSTER:
        return ACROSS_CTAS + stored + loaded
    if is_staged:
        return SHARED_WORD * (1 + max(0, max(loaded, _reads(after, before, element_bytes)) - stored))
    through_shared = BARRIERS + SHARED_WORD * (stored + loaded)
    return min(through_shared, 2 * SHUFFLE * max(stored, loaded)) if kind == conversion.SHUFFLE else through_shared


def _reads(layout: LinearLayout, writer: LinearLayout, element_bytes: int) -> int:
    """The instructions that read a tile in `layout` from a buffer whose rows are those of `writer`."""
    inner = max(range(len(writer.shape)), key=writer.run_length)
    dims = [inner, *(dim for dim in range(len(writer.shape)) if dim != inner)]
    offsets = Span(step for dim in dims for step in writer.steps_along(dim))
    return _registers(layout) >> len(plan_access(layout, offsets.solve, element_bytes, matrices=True).registers)


def written_buffer(op: Op) -> Value | None:
    if isinstance(op, ttg.LocalStore):
        return op.dst
    return op.result if isinstance(op, ttg.LocalAlloc) else None


@cache
def store_wavefronts(layout: LinearLayout, buffer: Type) -> float:
    """With narrow stores and bank conflicts counted, which a transposition on the way into shared memory brings."""
    size, memory = buffer.element_bytes, layout_of(buffer)
    if memory.shape != layout.shape:
        return _words(layout, size)
    access = plan_access(layout, memory.offset_span.solve, size, matrices=True, is_store=True)
    words = max(1, (size << len(access.registers)) // WORD_BYTES)
    instructions = _registers(layout) >> len(access.registers)
    return instructions * words * access.conflict_degree(memory.offset_span.solve, size)


def _registers(layout: LinearLayout) -> int:
    return 1 << len(layout.register)


def _distinct(layout: LinearLayout, equal_runs: Shape) -> int:
    return _registers(layout) >> layout.registers_within(equal_runs).bit_count()


def _words(layout: LinearLayout, element_bytes: int) -> float:
    """Narrow elements share a word, at the price of packing them."""
    return max(1, _registers(layout) * (element_bytes / 4 + ARITHMETIC / 2))


@cache
def _access(layout: LinearLayout, pattern: Pattern, sector_cost: float, is_strided: bool) -> float:
    """Each instruction pays for the cache lines and the sectors that its lanes touch.

    Addresses that are not known to be contiguous often are, so they count half as such and half as scattered, unless
    they are known to be far apart. Those in a small table touch no more than the whole table.
    """
    dim = pattern.order[0]
    vector = min(pattern.vector, layout.run_length(dim))
    same_address = sum(sum(layout.steps_along(at)[: log2(run)]) for at, run in enumerate(pattern.constancy))

    def pieces(piece_bytes: int) -> float:
        if is_strided:
            return 1 << Span(base & ~same_address for base in layout.lane).rank
        inside = sum(layout.steps_along(dim)[: log2(pattern.constancy[dim] * piece_bytes // pattern.element_bytes)])
        count = 1 << Span(base & ~(inside | same_address) for base in layout.lane).rank
        scattered = (1 << len(layout.lane)) / 4
        if pattern.table:
            whole = max(1, pattern.table * pattern.element_bytes / piece_bytes)
            return min(count if pattern.is_contiguous else scattered, whole)
        return count if pattern.is_contiguous else (count + scattered) / 2

    instructions = _distinct(layout, pattern.repeats) / vector
    return instructions * (GLOBAL_ACCESS + pieces(LINE_BYTES) + sector_cost * pieces(SECTOR_BYTES))


@cache
def _combination(layout: LinearLayout, axis: int, is_scan: bool, combining: float, across_ctas: float) -> float:
    """A reduction first combines each thread's elements, and a scan each thread's runs; the rest travels."""
    along = layout.dim_mask(axis)
    registers, lanes, warps, blocks = (
        sum(bool(base & along) for base in layout[name]) for name in ("register", "lane", "warp", "block")
    )
    partial = _registers(layout) // (layout.run_length(axis) if is_scan else 1 << registers)
    cost = _registers(layout) * combining + partial * lanes * (SHUFFLE + combining) + min(blocks, 1) * across_ctas
    if not warps:
        return cost
    # Each warp combines all the partial results that it needs: in lanes that are free for that, else one by one.
    in_lanes = 0 if is_scan else min(warps, lanes)
    gathered = (partial << warps - in_lanes) * (SHARED_WORD + combining) + partial * in_lanes * (SHUFFLE + combining)
    return cost + BARRIERS + partial * SHARED_WORD + gathered
