"""`--resolve-auto-layouts`: choose the layouts that a Gluon kernel has left open.

    %i = tt.make_range : #gluon.auto_encoding                      %i = tt.make_range : #blocked
    %j = gluon.set_auto_layout %i : … -> #blocked         =>       use %i
    use %j

`gluon.set_auto_layout` names a layout, and an access in `#gluon.coalesced_encoding` gets the one that suits it. From
there layouts spread to the values that are computed with these. Where two meet, a conversion is put in, and a value
that none reaches gets a plain one. A layout only says which thread holds an element, so no result changes.
"""

from collections import deque
from itertools import chain

from tt_opt.analysis.integers.axis import AxisAnalysis
from tt_opt.analysis.origins import CONTROL_FLOW, passed_to
from tt_opt.analysis.scratch import warps_at
from tt_opt.dialects import arith, gluon, tt, ttg, ub
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Coalesced
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import Encoding
from tt_opt.passes.layouts.accesses import pattern_of, tensor_accesses
from tt_opt.passes.layouts.blocked import Threads, default_layout, vector_layout
from tt_opt.passes.layouts.conversions import convert, convert_operands
from tt_opt.passes.layouts.propagation import Label, rule_of
from tt_opt.passes.layouts.to_ttgpuir import module_threads
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

# Several layouts on one side of these fit the same on the other, so what they suggest counts last.
_AMBIGUOUS = (tt.Reshape, tt.Trans, tt.Join, tt.Split)


@register_pass("resolve-auto-layouts", target="gpu", aliases=("gluon-resolve-auto-encodings",))
def run(module: Module, options: Options) -> None:
    """Choose the layouts that a Gluon kernel has left open."""
    for op in module.walk():
        if isinstance(op, tt.Func) and any(map(gluon.is_open, (*op.params, *_returned(op)))):
            raise op.error(f"'{op.sym_name}' is not inlined, so its parameters and results need layouts of their own")
        if isinstance(op, arith.Constant | ub.Poison) and gluon.is_open(op.result):
            _copy_for_each_use(op)
    spreading = _Spreading(module)
    spreading.start_at_accesses()
    spreading.start_at_requests()
    spreading.start_anywhere()
    spreading.apply()


def _returned(function: tt.Func) -> list[Value]:
    return [value for op in function.find(tt.Return) for value in op.operands]


def _copy_for_each_use(op: Op) -> None:
    """Equal constants have become one, which says nothing about the layouts of their users."""
    for user, index in op.result.uses():
        user.set_operand(index, Builder.before(op).clone(op).result)
    op.erase()


def _as_conversion(request: gluon.SetAutoLayout) -> ttg.ConvertLayout:
    """The analysis of addresses sees through that."""
    conversion = Builder.before(request).create(ttg.ConvertLayout, request.src, type=request.result.type)
    request.replace_with(conversion.result)
    return conversion


class _Spreading:
    def __init__(self, module: Module) -> None:
        self._requests = dict.fromkeys(map(_as_conversion, module.find(gluon.SetAutoLayout)))
        self._module, self._ops = module, module.walk()
        self._values = [value for op in self._ops for value in _defined_by(op) if gluon.is_open(value)]
        self._chosen: dict[Value, Encoding] = {}
        self._labels: dict[Op, Label] = {}
        self._sure: deque[Value] = deque()
        self._unsure: deque[tuple[Op, Label]] = deque()
        self._tied: dict[Value, list[Value]] = {value: [] for value in self._values}
        for value in self._values:
            for source in filter(gluon.is_open, _laid_out_like(value)):
                self._tied[value].append(source)
                self._tied[source].append(value)

    def start_at_accesses(self) -> None:
        if accesses := [op for op in tensor_accesses(self._ops) if isinstance(op.ptr.type.encoding, Coalesced)]:
            axes = AxisAnalysis(self._module)
            for op in accesses:
                pattern, type = pattern_of(op, axes), op.ptr.type
                self._choose(op.ptr, vector_layout(type.shape, pattern.vector, pattern.order, self._threads(op.ptr)))
                self._spread()

    def start_at_requests(self) -> None:
        for op in self._requests:
            if encoding := self._layout_of(op.result):
                self._choose(op.src, encoding)
        self._spread()

    def start_anywhere(self) -> None:
        for value in sorted(self._values, key=lambda value: -value.type.rank):
            self._choose(value, default_layout(value.type.shape, self._threads(value)))
            self._spread()

    def apply(self) -> None:
        for value, encoding in self._chosen.items():
            value.type = value.type.with_encoding(encoding)
        for op, label in self._labels.items():
            convert_operands(op, label.operands)
            for result in op.results:
                if result.type.is_tensor and (wanted := result.type).encoding is not label.results:
                    users, result.type = list(result.users), wanted.with_encoding(label.results)
                    result.replace_uses(convert(Builder.after(op), result, wanted.encoding), users)
        for request in self._requests:
            if request.src.type is request.result.type:
                request.replace_with(request.src)

    def _threads(self, value: Value) -> Threads:
        threads = module_threads(self._module)._replace(warps=warps_at(value.op or value.block.terminator))
        return threads.unsplit(value.type.rank)

    def _layout_of(self, value: Value) -> Encoding | None:
        return self._chosen.get(value) if gluon.is_open(value) else value.type.encoding

    def _choose(self, value: Value, encoding: Encoding) -> None:
        if gluon.is_open(value) and value not in self._chosen:
            for tied in reachable([value], self._tied.__getitem__):
                self._chosen[tied] = encoding
                self._sure.append(tied)

    def _spread(self) -> None:
        while self._sure or self._unsure:
            if self._sure:
                self._leave(self._sure.popleft())
            else:
                self._take(*self._unsure.popleft())

    def _leave(self, value: Value) -> None:
        encoding = self._chosen[value]
        for op in chain([value.op] if value.op else [], value.users):
            rule = rule_of(op)
            if op in self._requests:
                self._choose(op.operands[0], encoding)
            elif rule and (label := (rule.from_results if op is value.op else rule.from_operands)(op, encoding)):
                if isinstance(op, _AMBIGUOUS):
                    self._unsure.append((op, label))
                else:
                    self._take(op, label)

    def _take(self, op: Op, label: Label) -> None:
        if self._labels.setdefault(op, label) is label:
            for value in op.operands:
                self._choose(value, label.operands)
            for value in op.results:
                self._choose(value, label.results)


def _defined_by(op: Op) -> list[Value]:
    return [*op.results, *(value for region in op.regions for block in region.blocks for value in block.args)]


def _laid_out_like(value: Value) -> list[Value]:
    if isinstance(value.op, tt.Gather | ttg.LocalGather):
        return [value.op.indices]
    return passed_to(value) if value.op is None or isinstance(value.op, CONTROL_FLOW) else []
