"""Which of a kernel's parameters it may write through, in IR of any stage.

Each value has origins: the parameters and allocations whose addresses went into it, by whatever arithmetic. Memory has
them too, as an address can be stored and loaded again. Order is ignored, so the answer errs only towards "may write".

`analysis/origins.py` follows one pointer backwards, and gives up at integers, memory and calls. This goes on through
all three, forwards, since a launcher needs an answer for every kernel.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from tt_opt.analysis.origins import CONTROL_FLOW, passed_to
from tt_opt.dialects import cf, scf, tt, ttc, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.tt import inline_ptx
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ALLOCATE, OUTSIDE, PURE, READ, WRITE
from tt_opt.ir.types import TensorDescType

Origins = int  # A bit for each parameter of the kernel, and then one for each allocation.


def written_parameters(kernel: tt.Func) -> list[bool]:
    if not kernel.region.blocks:
        return [True for _ in kernel.params]
    flow = _Flow(kernel)
    return [bool(flow.written >> index & 1) for index in range(len(kernel.params))]


def _union(origins: Iterable[Origins]) -> Origins:
    return reduce(or_, origins, 0)


class _Flow:
    def __init__(self, kernel: tt.Func) -> None:
        self.module = kernel.enclosing(Module)
        self.written: Origins = 0
        self._parameters: Origins = (1 << len(kernel.params)) - 1
        self._allocations: dict[Value, Origins] = {}
        # By allocation. The parameters may overlap, so they share the key 0 with all memory of unknown origin.
        self._contents: dict[Origins, Origins] = {}
        self._returned: dict[tuple[tt.Func, tuple[Origins, ...]], list[Origins]] = {}
        is_address = [param.type.is_pointer or isinstance(param.type, TensorDescType) for param in kernel.params]
        arguments = tuple(1 << index if flag else 0 for index, flag in enumerate(is_address))
        before = None
        while before != self._contents:
            before, self._returned = dict(self._contents), {}
            self.call(kernel, arguments)

    def call(self, function: tt.Func, arguments: tuple[Origins, ...]) -> list[Origins]:
        """The origins of the results. Each set of arguments is followed by itself, so a helper mixes up no callers."""
        key = function, arguments
        if key not in self._returned:
            self._returned[key] = [_union(arguments) for _ in function.function_type.results]  # For a recursive call.
            self._returned[key] = _Frame(self, function, arguments).results()
        return self._returned[key]

    def allocation(self, value: Value) -> Origins:
        return self._allocations.setdefault(value, self._parameters + 1 << len(self._allocations))

    def _cells(self, address: Origins) -> list[Origins]:
        cells = [bit for bit in self._allocations.values() if bit & address]
        return [0, *cells] if address & self._parameters or not cells else cells

    def load(self, address: Origins) -> Origins:
        return _union(self._contents.get(cell, 0) for cell in self._cells(address)) if self._contents else 0

    def store(self, address: Origins, stored: Origins) -> None:
        for cell in self._cells(address) if stored else ():
            self._contents[cell] = self._contents.get(cell, 0) | stored


class _Frame:
    """One call of a function."""

    def __init__(self, flow: _Flow, function: tt.Func, arguments: Sequence[Origins]) -> None:
        self.flow, self.function = flow, function
        self.origins: defaultdict[Value, Origins] = defaultdict(int)
        self.has_changed = True
        for parameter, origins in zip(function.params, arguments):
            self._add([parameter], origins)

    def results(self) -> list[Origins]:
        steps = [op for op in self.function.walk()[1:] if not (_only_computes(op) or _moves_nothing(op))]
        while self.has_changed:
            self.has_changed = False
            for op in steps:
                self._visit(op)
        returns = [op.operands for op in self.function.find(tt.Return)]
        return [self._of(values) for values in zip(*returns)]

    def _of(self, values: Iterable[Value]) -> Origins:
        return reduce(or_, map(self.origins.__getitem__, values), 0)

    def _add(self, values: Iterable[Value], origins: Origins) -> None:
        """Also to all that is computed from them."""
        reached = list(values) if origins else []
        for value in reached:
            # A comparison of addresses picks among others, but is none itself.
            if origins & ~self.origins[value] and not (value.type.element.is_int and value.type.element.bits == 1):
                self.origins[value] |= origins
                self.has_changed = True
                reached += [result for user in value.users if _only_computes(user) for result in user.results]

    def _receive(self, values: Iterable[Value]) -> None:
        for value in values:
            self._add([value], self._of(passed_to(value)))

    def _visit(self, op: Op) -> None:
        module = self.flow.module
        if op.regions:
            self._visit_regions(op)
        elif isinstance(op, cf.BranchOp):
            self._receive(arg for block in op.successors for arg in block.args)
        elif isinstance(op, tt.Call) and module and (callee := module.function(op.callee)) and callee.region.blocks:
            arguments = tuple(self.origins[operand] for operand in op.operands)
            for result, origins in zip(op.results, self.flow.call(callee, arguments)):
                self._add([result], origins)
        elif isinstance(op, tt.ElementwiseInlineAsm) and inline_ptx.is_one_load(op.asm_string):
            self._add(op.results, self.flow.load(self._of(op.operands)))
        elif isinstance(op, tt.ElementwiseInlineAsm | ttg.InlineAsm):  # What it says of its purity is not relied on.
            self._visit_opaque(op, writes=inline_ptx.may_write(op.asm_string))
        elif isinstance(op, ttng.ReinterpretTensorDescriptor):  # The tensor map in memory holds the address.
            self._add(op.results, self.flow.load(self._of(op.operands)))
        elif isinstance(op, ttc.Panel):  # Its keys are addresses, but only name the buffer.
            self._add([op.result], self.flow.allocation(op.result))
        else:
            self._visit_plain(op)

    def _visit_regions(self, op: Op) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        received = [*op.results, *(arg for block in blocks for arg in block.args)]
        if isinstance(op, CONTROL_FLOW):
            self._receive(received)
        else:
            yielded = [value for block in blocks for value in block.terminator.operands]
            self._add(received, self._of([*op.operands, *yielded]))
        if isinstance(op, scf.For):
            self._add([op.induction], self._of([op.lower, op.step]))
        elif isinstance(op, ttc.Dot):
            self.flow.written |= self.origins[op.acc]

    def _visit_opaque(self, op: Op, writes: bool) -> None:
        given = self._of(op.operands)
        reached = given | self.flow.load(given)
        self._add(op.results, reached)
        if writes:
            self.flow.written |= reached
            self.flow.store(given, given)

    def _visit_plain(self, op: Op) -> None:
        effects = [effect for effect in op.effects() if effect.space != OUTSIDE]
        if any(effect.kind == WRITE and effect.value is None for effect in effects):
            self._visit_opaque(op, writes=bool(op.operands))
            return
        data = list(op.operands)
        accesses = [(kind, value) for kind, _, value in effects if value is not None]
        for address in dict.fromkeys(value for kind, value in accesses if kind != ALLOCATE):
            data.remove(address)
        moved = self._of(data) | _union(self.flow.load(self.origins[at]) for kind, at in accesses if kind == READ)
        for kind, address in accesses:
            if kind == ALLOCATE:
                self._add([address], self.flow.allocation(address))
                self.flow.store(self.origins[address], moved)
                return
            if kind == WRITE:
                self.flow.written |= self.origins[address]
                self.flow.store(self.origins[address], moved)
        self._add(op.results, moved)


def _moves_nothing(op: Op) -> bool:
    """Such as the handling of barriers, of which a kernel may have many."""
    if op.results or op.regions or op.successors or isinstance(op, tt.Call | tt.ElementwiseInlineAsm | ttg.InlineAsm):
        return False
    return not any(effect.kind == WRITE for effect in op.effects())


def _only_computes(op: Op) -> bool:
    """Most ops: what goes in comes out, and nothing else happens."""
    is_pure = op.traits & PURE and not op.regions and not op.successors
    return bool(is_pure) and not isinstance(op, ttng.ReinterpretTensorDescriptor | ttc.Panel)
