"""What neighbouring lanes have in common is computed once, in a nest of its own. Joins and interleavings make that.

    ttc.nest [256] { ^(%j):                        ttc.nest [128] { ^(%i): %a[%i] = f(%i);  %b[%i] = g(%i) }
      store %out + %j, f(%j / 2) if %j % 2 == 0  =>  ttc.nest [256] { ^(%j):
                       else g(%j / 2) }                store %out + %j, %a[%j / 2] if %j % 2 == 0 else %b[%j / 2] }

The first nest has plain masks and addresses, and wastes no lane. The second only shuffles. A nest loads everything
before it stores anything, so its loads give the same just ahead of it.
"""

from math import prod

from tt_opt.analysis.cpu_target import target_of
from tt_opt.analysis.integers.nests import dependences
from tt_opt.dialects import arith, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import PURE
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.scalars import Scalars, needed_ops
from tt_opt.passes.cpu.work import weight
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_MIN_LENGTH = 8  # Of the first nest's rows.
_WORTH_A_BUFFER = 4  # In vector instructions.


@register_pass("share-pairs", target="cpu")
def run(module: Module, options: Options) -> None:
    """Compute the operands of a join once for each pair, and not in both of its lanes."""
    target_of(module, options)
    pending = [nest for nest in module.find(ttc.Nest) if nest.arranged and nest.shape and not nest.independent]
    while pending:
        if first := _share(pending.pop()):
            pending.append(first)  # Its values may be joins in turn.
    erase_dead_ops(module)


def _share(nest: ttc.Nest) -> ttc.Nest | None:
    column = nest.indices[-1]
    shifts = {op.result: bits for op in nest.body if (bits := _shift_of(op, column))}
    if not shifts or (length := nest.shape[-1] >> min(shifts.values())) < _MIN_LENGTH:
        return None
    shared = _made_of(nest, list(shifts))
    leaving = [
        value for value in shared if any(not user.results or user.results[0] not in shared for user in value.users)
    ]
    kept = [value for value in leaving if _is_data(nest, value)]
    if not _pays(needed_ops(nest.body, kept), shared):
        return None
    b, shape, bits = Scalars.ahead_of(nest), (*nest.shape[:-1], length), min(shifts.values())
    buffers = [b.alloc(value.type, prod(shape)) for value in kept]
    body = b.nest(shape, arranged=True)
    mapping = dict(zip(nest.indices[:-1], body.args))
    mapping |= {value: body.value(body.div(body.args[-1], 1 << own - bits)) for value, own in shifts.items()}
    for buffer, value in zip(buffers, body.inline(nest.body, mapping, kept)):
        body.store(body.cell(buffer, body.args, shape), value)
    for buffer, value in zip(buffers, kept):
        assert value.op is not None
        inside = Scalars.ahead_of(value.op)
        value.replace_uses(inside.load(inside.cell(buffer, [*nest.indices[:-1], inside.div(column, 1 << bits)], shape)))
    nest.remark(f"what each {1 << bits} neighbouring lanes have in common is computed once, ahead of these loops")
    assert isinstance(body.op, ttc.Nest)
    return body.op


def _shift_of(op: Op, column: Value) -> int:
    """By how many bits the op shifts the last index down, if that is what it does."""
    if not isinstance(op, arith.ShRUI) or not isinstance(bits := arith.constant_value(op.rhs), int):
        return 0
    if op.lhs is column:
        return bits
    before = _shift_of(op.lhs.op, column) if op.lhs.op else 0
    return before and before + bits


def _made_of(nest: ttc.Nest, quotients: list[Value]) -> dict[Value, None]:
    """The values that depend on the last index, but only through its quotients."""
    sources, shared = dependences(nest.body), dict.fromkeys(quotients)
    for op in nest.body:
        varying = [value for value in op.operands if nest.indices[-1] in sources.get(value, ())]
        is_movable = (op.traits & PURE or isinstance(op, tt.Load)) and len(op.results) == 1 and not op.regions
        if is_movable and varying and all(value in shared for value in varying):
            shared[op.result] = None
    return shared


def _is_data(nest: ttc.Nest, value: Value) -> bool:
    """Indices, addresses and masks stay formulas, since only those can be seen to be linear."""
    ops = needed_ops(nest.body, [value])
    if value.type.is_pointer or any(isinstance(op, ttc.Accumulate) for op in ops):
        return False
    return any(isinstance(op, tt.Load) and op.ptr.block is nest.body for op in ops)


def _pays(ops: list[Op], shared: dict[Value, None]) -> bool:
    """A masked load whose lanes repeat goes element by element."""
    ops = [op for op in ops if op.result in shared]
    has_slow_load = any(isinstance(op, tt.Load) and op.mask and memory_of(op.ptr) is None for op in ops)
    return has_slow_load or sum(weight(op) for op in ops if op.result.type.is_float) > _WORTH_A_BUFFER
