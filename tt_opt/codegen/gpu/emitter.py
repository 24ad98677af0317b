"""The state of one kernel's lowering, and what it asks of a vendor."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.layouts import layout_of, padding_of
from tt_opt.analysis.scratch import OFFSET, SIZE, copy_bits, scalar_layout
from tt_opt.analysis.shared_access import SharedAccess
from tt_opt.codegen.gpu.words import GLOBAL_POINTER, WordBuilder
from tt_opt.codegen.llvm.function import Label, Typed
from tt_opt.codegen.llvm.lines import LineTable
from tt_opt.codegen.llvm.spelling import quoted, scalar_type
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.interning import per_class
from tt_opt.ir.tables import RuleT, entered_in
from tt_opt.ir.traits import ASYNC_PROXY, PURE
from tt_opt.ir.types import TensorDescType, Type
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import redundant_mask
from tt_opt.targets.gpu import GpuTarget

Values = list[str]
Rule = Callable[[Any, Any], Values | None]

_CHANGING_ATTRIBUTES = ("multicastCTA", "fromCTA", "is_unsigned", "redOp")


class Rules:
    """How each op is lowered. A rule returns its one result, or sets its results itself."""

    def __init__(self, inherited: Rules | None = None) -> None:
        self._inherited = inherited
        self._own: dict[type, Rule] = {}

    def __call__(self, *kinds: type[Op]) -> Callable[[RuleT], RuleT]:
        return entered_in(self._own, kinds)

    def find(self, kind: type) -> Rule | None:
        for base in kind.__mro__:
            if base in self._own:
                return self._own[base]
        return self._inherited.find(kind) if self._inherited else None


lowers = Rules()


def _unsupported_variant(op: Op) -> str | None:
    """Later releases of Triton change what some ops mean by attributes and operands that no rule here knows."""
    if op.traits & ASYNC_PROXY and any(padding_of(value.type) for value in op.operands):
        return "#ttg.padded_shared"  # TMA and the tensor cores know of no gaps.
    if op.attrs.keys().isdisjoint(_CHANGING_ATTRIBUTES):
        return None
    return next((name for name in _CHANGING_ATTRIBUTES if op.attrs.get(name, False) is not False), None)


@cache
def _spelling(type: Type) -> str:
    """The LLVM type of one element."""
    if isinstance(type, TensorDescType):
        return "ptr"
    return GLOBAL_POINTER if type.element.is_pointer else scalar_type(type)


@cache
def _count(type: Type) -> int:
    """How many elements a thread holds."""
    return 1 << len(layout_of(type).register) if type.is_tensor and type.shape else 1


class WarpGroup(NamedTuple):
    """The warps that run the code being emitted."""

    first: int
    size: int
    barrier_id: int = 0


class Emitter(WordBuilder, ABC):
    """`emitter[value]` is a thread's elements of a tensor, one value for a scalar, and none for a token.

    For shared memory it is two i32: an address, and a byte offset that is XORed into offsets from that address.
    """

    rules: ClassVar[Rules] = lowers

    def __init__(self, module: Module, gpu: GpuTarget, lines: LineTable, axis: AxisAnalysis | None = None) -> None:
        super().__init__()
        self.module, self.gpu, self.line_table = module, gpu, lines
        self.axis = axis or AxisAnalysis(module)
        self._rule_for = per_class(self.rules.find)
        self.group = WarpGroup(0, module.num_warps)
        self.values: dict[Value, Values] = {}
        # What follows from a load that ends in a branch is put off until the next loads are issued too: no scheduler
        # would move those across the branch, and each would wait for the one before.
        self.postponed: dict[Value, Callable[[], None]] = {}
        self.left_out: set[Op] = set()  # Ops that need no code.
        self.labels: dict[Block, Label] = {}
        self.frame_offset = 0  # Where the shared memory of the function being emitted starts.
        self.return_to: Label | None = None
        self.globals: dict[str, str] = {}  # The text that defines or declares each symbol outside the kernel.

    def __getitem__(self, value: Value) -> Values:
        return self.values[value]

    def scalar(self, value: Value | None, absent: str = "true") -> str:
        return self.values[value][0] if value else absent

    def emit(self, op: Op) -> None:
        rule = self._rule_for(type(op))
        if rule is None:
            raise op.error(f"{op.name} cannot be compiled for {self.gpu.arch}")
        if (op.attrs or op.traits & ASYNC_PROXY) and (unknown := _unsupported_variant(op)):
            raise op.error(f"{op.name} with '{unknown}' cannot be compiled")
        if op.attrs.get("multicast") and self.module.num_ctas > 1 and markers.COOPERATING not in self.module.attrs:
            raise op.error(f"{op.name} with 'multicast' needs CTAs that have met; run --synchronize-ctas first")
        self.location = self.line_table.attachment(op)
        result = rule(self, op)
        if result is not None:
            self.values[op.results[0]] = result

    def emit_body(self, block: Block, arguments: Sequence[Values]) -> list[Values]:
        """All but the terminator, whose operands are returned."""
        self.values.update(zip(block.args, arguments, strict=True))
        location = self.location
        for op in block.without_terminator():
            if op in self.left_out:
                continue
            must_wait = bool(self.postponed) and any(operand in self.postponed for operand in op.operands)
            # An op with scratch memory keeps its place: the barriers were put in for this order.
            is_arithmetic = op.traits & PURE and not op.regions and len(op.results) == 1 and SIZE not in op.attrs
            if must_wait and is_arithmetic:
                self.postponed[op.result] = partial(self.emit, op)
                continue
            if must_wait or not (is_arithmetic or isinstance(op, tt.Load)):
                self._catch_up()
            self.emit(op)
        self._catch_up()
        self.location = location
        return [self.values[operand] for operand in block.terminator.operands]

    def _catch_up(self) -> None:
        steps, self.postponed = self.postponed.values(), {}
        for step in steps:
            step()

    spell = staticmethod(_spelling)

    def layout(self, type: Type) -> LinearLayout:
        if type.shape:
            return layout_of(type)
        return scalar_layout(lane=self.gpu.warp_size, warp=self.group.size, block=self.module.num_ctas)

    count = staticmethod(_count)

    def string(self, text: str) -> str:
        """A pointer to a C string."""
        data = quoted(text + "\0")
        length = len(text.encode("utf-8", "surrogateescape")) + 1
        name = f"@tt$text{len(self.globals)}"
        self.globals[name] = f"{name} = private addrspace(1) constant [{length} x i8] c{data}"
        return f"addrspacecast ({GLOBAL_POINTER} {name} to ptr)"

    def when(self, condition: str, types: Sequence[str], emit: Callable[[], Values], otherwise: Values) -> Values:
        """What `emit` gives, in the lanes where the condition holds."""
        if condition == "true":
            return emit()
        inside, after = self.label(), self.label(types)
        self.branch(condition, self.edge(inside), self.edge(after, otherwise))
        self.start(inside)
        with self.scope():
            self.jump(after, emit())
        return self.start(after)

    def hint_loop(self, hint: str) -> None:
        """For the loop whose back edge has just been emitted."""
        self.mark_back_edge(self.line_table.loop_node(hint))

    # Where a thread is.

    def thread(self) -> str:
        """Its number in its group of warps."""
        thread = self.add(self.hardware_thread(), -self.group.first * self.gpu.warp_size)
        return self.binary("and", thread, self.group.size * self.gpu.warp_size - 1)

    def lane(self) -> str:
        return self.binary("and", self.hardware_thread(), self.gpu.warp_size - 1)

    def position(self) -> str:
        """The bits of its lane, its warp and its CTA, which `layout.thread + layout.block` are the bases of."""
        if self.module.num_ctas == 1:
            return self.thread()
        return self.add(self.thread(), self.times(self.cta_rank(), self.group.size * self.gpu.warp_size))

    def acts(self, layout: LinearLayout) -> str:
        """True in one of all the threads that hold the same elements."""
        return self.has_no_bits(self.position(), copy_bits(layout))

    def acts_in_cta(self, layout: LinearLayout) -> str:
        """Like `acts`, for memory of which each CTA has its own."""
        return self.has_no_bits(self.thread(), redundant_mask(layout.thread, layout.register))

    @contextmanager
    def cluster_barriers_around(self, op: Op, reaches_other_ctas: bool) -> Iterator[None]:
        """For an access to the shared memory of others, which no pass has ordered with theirs."""
        if reaches_other_ctas and op.enclosing(ttg.WarpSpecialize):
            raise op.error("the CTAs of a program cannot meet inside ttg.warp_specialize, to share their memory")
        if reaches_other_ctas:
            self.cluster_barrier()
        yield
        if reaches_other_ctas:
            self.cluster_barrier()

    def coordinates(self, layout: LinearLayout, dim: int) -> Values:
        """The index along `dim` of each element that the thread holds."""
        bases = [layout.coords(base)[dim] for base in layout.thread + layout.block]
        constants = [layout.coords(element)[dim] for element in layout.register_elements]
        return self.xor_each(self.linear(bases, self.position()), bases, constants)

    def shared_address(self, op: Op, offset: int = 0) -> str:
        """Where an op's buffer or scratch is."""
        return self.add(self.shared_base(), self.frame_offset + op.attrs[OFFSET] + offset)

    def shuffle_elements(self, type: str, values: Sequence[str], lane: str | int) -> Values:
        """The values of another lane: the one numbered `lane`, or, for an int, this one's number XOR that."""
        return self.unpack(type, [self.shuffle(word, lane) for word in self.pack(type, values)], len(values))

    # What a vendor supplies. Addresses in shared memory are i32, and data moves as words (see `pack`).

    @abstractmethod
    def hardware_thread(self) -> str: ...

    @abstractmethod
    def program_id(self, axis: str) -> str: ...

    @abstractmethod
    def program_count(self, axis: str) -> str: ...

    @abstractmethod
    def shared_base(self) -> str: ...

    @abstractmethod
    def barrier(self) -> None:
        """For the current group of warps. It orders their accesses to shared and to global memory."""

    @abstractmethod
    def shuffle(self, word: str, lane: str | int) -> str: ...

    @abstractmethod
    def load_shared(self, address: str, offset: int, size: int, cta: str | None = None) -> Values:
        """`size` bytes, up to 16, at `address + offset`; with `cta`, in that CTA of the cluster."""

    @abstractmethod
    def store_shared(self, address: str, offset: int, size: int, words: Values, condition: str) -> None: ...

    @abstractmethod
    def add_shared(self, address: str, type: str, condition: str) -> None:
        """Atomically add one to an integer."""

    @abstractmethod
    def load_global(self, op: tt.Load, pointer: str, size: int, condition: str, otherwise: Values) -> Values: ...

    @abstractmethod
    def store_global(self, op: tt.Store, pointer: str, size: int, words: Values, condition: str) -> None: ...

    @abstractmethod
    def atomic(self, op: tt.Atomic, pointer: str, operands: Sequence[Values], condition: str) -> Values:
        """On up to `atomic_width(op)` neighbours. `operands` is the values, or for a CAS the expected and the new."""

    @abstractmethod
    def load_atomic(self, op: tt.Atomic, type: str, pointer: str, condition: str) -> str: ...

    @abstractmethod
    def store_atomic(self, op: tt.Atomic, type: str, pointer: str, value: str, condition: str) -> None: ...

    @abstractmethod
    def nanoseconds(self) -> str:
        """A clock, as an i64."""

    @abstractmethod
    def special_elementwise(self, op: Op, operands: Sequence[Values]) -> Values | None:
        """The result of an elementwise op that the chip has its own way for; None leaves it to plain LLVM."""

    @abstractmethod
    def print_line(self, op: Op, format: str, arguments: Sequence[Typed]) -> None:
        """As C's printf. Arguments are i32, i64, double or ptr."""

    @abstractmethod
    def fail_assertion(self, op: tt.Assert) -> None: ...

    def once_loaded(self, word: str, pointer: str) -> str:
        """The same pointer, which a vendor may hold back until a load has brought `word`."""
        return pointer

    def atomic_width(self, op: tt.Atomic) -> int:
        return 1

    def reduce_lanes(self, combine: Op, value: str, lane_bits: int) -> str | None:
        """A reduction over the lanes that differ in `lane_bits` by one binary op, if the chip has that."""
        return None

    def cta_rank(self) -> str:
        return "0"

    def cluster_barrier(self) -> None:
        self.barrier()

    def store_in_cta(self, cta: str, address: str, offset: int, size: int, words: Values, condition: str) -> None:
        raise AssertionError("only chips with clusters have other CTAs")

    def load_matrices(self, access: SharedAccess, address: str, offset: int, count: int) -> Values:
        raise AssertionError("planned only for chips that have it")

    def store_matrices(self, access: SharedAccess, address: str, offset: int, words: Values, condition: str) -> None:
        raise AssertionError("planned only for chips that have it")

    def finish_kernel(self) -> None:
        """What the kernel's own warps do last."""
        self.do("ret void")
