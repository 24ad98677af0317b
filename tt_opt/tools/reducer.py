"""Shrinking a module for as long as it stays valid and interesting.

Each move simplifies one op. It is tried on runs of ops, which halve in length; what a move leaves unused goes with it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import TypeVar

from tt_opt.compiler import run_passes
from tt_opt.dialects import arith, scf, tt
from tt_opt.dialects.builtin import Module, module_of
from tt_opt.ir import Block, Builder, CompileError, Op, Value
from tt_opt.ir.diagnostics import dropped_diagnostics
from tt_opt.ir.traits import CONSTANT, ISOLATED, PURE, TERMINATOR
from tt_opt.ir.types import FunctionType
from tt_opt.syntax import print_module, verify

Move = Callable[[Op], None]
Change = Callable[[Module], None]
Chooser = Callable[[Iterator[str]], str | None]
KeyT = TypeVar("KeyT")

_TIDYING_PASSES = ("inline", "canonicalize", "cse")


def count_ops(module: Module) -> int:
    return len(module.walk()) - 1


def reduce_module(
    module: Module, is_interesting: Callable[[str], bool], progress: Callable[[Module], None] = lambda module: None
) -> Module:
    """`is_interesting` gets the text of each candidate, and `progress` each one that is the new best."""
    return reduce_by_choosing(module, lambda texts: next(filter(is_interesting, texts), None), progress)


def reduce_by_choosing(module: Module, first_interesting: Chooser, progress: Callable[[Module], None]) -> Module:
    """`first_interesting` picks from candidates, each of which is the one to try if all before it fail.

    It may read ahead, to test several at once: those behind its pick leave no trace, so the result is the same.
    """
    search = _Search(module, first_interesting, progress)
    while search.round(sweeps=True) or search.round(sweeps=False):  # The fault may need an op that nothing uses.
        pass
    return search.best


def _size(module: Module) -> tuple[int, int, int]:
    ops = module.walk()
    inputs = sum(len(op.operands) + sum(len(b.args) for region in op.regions for b in region.blocks) for op in ops)
    return sum(not op.traits & CONSTANT for op in ops), len(ops), inputs


class _Search:
    def __init__(self, module: Module, first_interesting: Chooser, progress: Callable[[Module], None]):
        self.best, self._first_interesting, self._progress = module, first_interesting, progress
        self.sweeps = True
        self._tried: set[str] = set()

    def round(self, sweeps: bool) -> bool:
        """Try every move, and tell whether one helped."""
        start, self.sweeps = self.best, sweeps
        if sweeps and _unused_ops(start) and not self.attempt([("sweep", lambda module: None)]):
            return False
        for move in (_delete, _unwrap, _forward_operand, _make_constant, _drop_mask, _reuse_value, _make_parameter):
            self.apply_everywhere(move)
        for flag in _TIDYING_PASSES:
            self.attempt([(flag, partial(_run_if_it_works, flag=flag))])
        self.apply_everywhere(_drop_parameters)
        return self.best is not start

    def attempt(self, changes: Iterable[tuple[KeyT, Change]]) -> KeyT | None:
        """Make the first of the changes that helps, and return its key."""
        offered: dict[str, tuple[KeyT, Change]] = {}

        def new_texts() -> Iterator[str]:
            for key, change in changes:
                candidate = self._changed(change)
                if _size(candidate) < _size(self.best) and _is_valid(candidate):
                    text = print_module(candidate)
                    if text not in self._tried and text not in offered:
                        offered[text] = key, change
                        yield text

        chosen = self._first_interesting(new_texts())
        for text, (key, change) in offered.items():
            if text == chosen:
                self.best = self._changed(change)  # Made again, since to keep every candidate takes much memory.
                self._progress(self.best)
                return key
            self._tried.add(text)
        return None

    def _changed(self, change: Change) -> Module:
        candidate = self.best.clone()
        change(candidate)
        while self.sweeps and (unused := _unused_ops(candidate)):
            for op in unused:
                op.erase()
        return candidate

    def apply_everywhere(self, move: Move) -> None:
        """After a success the search goes on from the same place, where other ops now are."""
        place: tuple[int, int] | None = (count_ops(self.best), 0)
        while place:
            place = self.attempt(_on_runs(move, count_ops(self.best), *place))


def _is_valid(module: Module) -> bool:
    try:
        verify(module)
    except CompileError:
        return False
    return True


def _on_runs(move: Move, count: int, length: int, done: int) -> Iterator[tuple[tuple[int, int], Change]]:
    """Runs are counted from the end, where a success takes the most with it. `done` ops lie behind the first."""
    while length:
        for behind in range(done, count, length):
            stop = count + 1 - behind
            yield (length, behind), _on_run(move, max(1, stop - length), stop)
        length, done = min(length, count) // 2, 0


def _on_run(move: Move, start: int, stop: int) -> Change:
    def change(module: Module) -> None:
        for op in reversed(module.walk()[start:stop]):
            if op.parent and not op.traits & TERMINATOR:
                move(op)

    return change


def _is_used(op: Op) -> bool:
    return any(result.users for result in op.results)


def _unused_ops(module: Module) -> list[Op]:
    return [
        op for op in module.walk() if op.results and (op.traits & PURE or isinstance(op, tt.Load)) and not _is_used(op)
    ]


def _run_if_it_works(module: Module, flag: str) -> None:
    trial = module.clone()
    with suppress(Exception), dropped_diagnostics():  # The pass may be the one that is at fault.
        run_passes(trial, [flag])
        module.region.blocks = []
        module.region.take_blocks(trial.region)


def _delete(op: Op) -> None:
    if not _is_used(op) and not (isinstance(op, tt.Func) and len(module_of(op).functions) == 1):
        op.erase()


def _unwrap(op: Op) -> None:
    """A loop becomes its first iteration, and a branch its larger side."""
    if isinstance(op, scf.For):
        _inline(op, op.body, [op.lower, *op.inits])
    elif isinstance(op, scf.If):
        _inline(op, max((block for region in op.regions for block in region.blocks), key=lambda b: len(list(b))), [])


def _inline(op: Op, block: Block, arguments: list[Value]) -> None:
    for argument, value in zip(block.args, arguments):
        argument.replace_uses(value)
    for inner in block.without_terminator():
        inner.move_before(op)
    op.replace_with(*block.terminator.operands)


def _replace_results(op: Op, substitute: Callable[[Value], Value | None]) -> None:
    for result in op.results:
        if result.users and (value := substitute(result)):
            result.replace_uses(value)
    if op.results and not _is_used(op):
        op.erase()


def _forward_operand(op: Op) -> None:
    def first_alike(result: Value) -> Value | None:
        alike = [operand for operand in op.operands if operand.type is result.type]
        return max(alike, key=lambda value: bool(value.op and value.op.operands), default=None)

    _replace_results(op, first_alike)


def _make_constant(op: Op) -> None:
    def one(result: Value) -> Value | None:
        type = result.type
        is_number = type.element.is_int or type.element.is_float
        return arith.constant(Builder.before(op), 1, type) if is_number and (type.is_tensor or not type.shape) else None

    if not op.traits & CONSTANT:
        _replace_results(op, one)


def _reuse_value(op: Op) -> None:
    """Use the nearest earlier value of the same type instead."""
    visible: list[Value] = []
    inner: Op | None = op
    while inner and inner.parent and not inner.traits & ISOLATED:
        visible += [result for earlier in inner.preceding() for result in earlier.results]
        visible += inner.block.args
        inner = inner.parent_op
    _replace_results(op, lambda result: next((value for value in visible if value.type is result.type), None))


def _make_parameter(op: Op) -> None:
    function = op.parent_op
    if isinstance(function, tt.Func) and op.operands:
        _replace_results(op, lambda result: function.body.add_arg(result.type))
        _retype(function, [*function.arg_attrs, *[{}] * len(function.params)][: len(function.params)])


def _drop_mask(op: Op) -> None:
    if isinstance(op, tt.Load):
        op.other = None
    if isinstance(op, tt.Load | tt.Store):
        op.mask = None


def _drop_parameters(op: Op) -> None:
    if isinstance(op, tt.Func) and op.region.blocks:
        attrs = [op.param_attrs(param.index) for param in op.params if param.users]
        for param in [param for param in op.params if not param.users]:
            op.body.remove_arg(param.index)
        _retype(op, attrs)


def _retype(function: tt.Func, attrs: list[dict]) -> None:
    function.function_type = FunctionType(tuple(p.type for p in function.params), function.function_type.results)
    function.arg_attrs = tuple(attrs) if any(attrs) else ()
