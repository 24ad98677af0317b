"""When a thread may keep a packed operand for later, and what it is found by.

Another program's stores do not matter: without an atomic or a volatile load before it, a load may happen before all of
them. If the program's own stores can come first, as in a persistent kernel, each is tested against the addresses that
have been packed. One that falls among them starts a new generation of keys.
"""

from collections.abc import Mapping

from tt_opt.analysis.integers.nests import EVERYWHERE, Linearizer
from tt_opt.dialects import scf, tt, ttc
from tt_opt.dialects.builtin import module_of
from tt_opt.ir.core import Block, Op, Region, Value
from tt_opt.ir.traits import CONSTANT
from tt_opt.ir.types import PointerType, i1, i64
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.scalars import Int, Scalars

_LOW, _HIGH, _GENERATION = range(3)


def function_of(op: Op) -> tt.Func:
    function = op.enclosing(tt.Func)
    assert function is not None
    return function


def outer_values(region: Region) -> list[Value]:
    return list({value: None for op in region.block for value in op.operands if value.block is not region.block})


def keys(b: Scalars, dot: ttc.Dot, region: Region, extents: Mapping[Value, Int], first: Int) -> list[Value] | None:
    """What tells the chunk that starts at step `first` from the others of a launch; None if it must not be kept."""
    function, loads = function_of(dot), [op for op in region.block if isinstance(op, tt.Load)]
    is_called = any(call.callee == function.sym_name for call in module_of(dot).find(tt.Call))
    if is_called or {buffers.memory_of(load.ptr) for load in loads} != {None}:
        return None
    fixed = {*function.params, *(op.result for op in function.find(tt.GetNumPrograms))}
    found = [v for v in outer_values(region) if v not in fixed and not (v.op and v.op.traits & CONSTANT)]
    found += [x for x in (first, extents[region.block.args[0]]) if isinstance(x, Value)]
    writers = _earlier_writers(dot, function)
    if not writers:
        return found
    if not all(isinstance(op, tt.Store) and not op.ptr.type.is_tensor for op in writers):
        dot.remark("packed operands are not kept, because an atomic, a volatile load or a call can come before")
        return None
    linear = Linearizer(b, region.block, extents, {region.block.args[0]: first})
    for load in loads:
        state = _watch(function, writers)
        for field, choose, bound in zip((_LOW, _HIGH), (b.min, b.max), touched_bytes(linear, load.ptr)):
            b.store(b.offset(state, field), b.value(choose(b.load(b.offset(state, field)), bound), i64))
        found.append(b.load(b.offset(state, _GENERATION)))
    return found


def _earlier_writers(dot: ttc.Dot, function: tt.Func) -> list[Op]:
    earlier: list[Op] = [function] if len(function.region.blocks) > 1 else []
    op: Op | None = dot
    while op is not None and op is not function:
        parent = op.parent_op
        earlier += [parent] if isinstance(parent, scf.For | scf.While) else [x for x in op.block if x.is_before(op)]
        op = parent
    inner = {inside: None for outer in earlier for inside in outer.walk() if not inside.regions}
    return [op for op in inner if None in buffers.writes(op) or buffers.may_synchronise(op)]


def touched_bytes(linear: Linearizer, pointer: Value) -> tuple[Int, Int]:
    """The addresses that an access may touch."""
    form, b = linear.form(pointer), linear.b
    if form is None:
        return 0, EVERYWHERE
    is_exact, (low, high) = linear.holds([form]), linear.bytes(form)
    return b.select(is_exact, low, 0, i64), b.select(is_exact, high, EVERYWHERE, i64)


def _watch(function: tt.Func, stores: list[Op]) -> Value:
    """Make the state for one load, which lasts the launch, and have every store look at it."""
    b = Scalars(function.body, function.body.first, function)
    state, is_new = b.create(ttc.Panel, [], size=3, types=[PointerType(i64), i1]).results
    fresh = b.when(is_new)
    for field, value in ((_LOW, EVERYWHERE), (_HIGH, 0), (_GENERATION, 0)):
        fresh.store(fresh.offset(state, field), fresh.value(value, i64))
    for store in stores:
        nest = store.parent_op if isinstance(store.parent_op, ttc.Nest) else None
        b = Scalars.ahead_of(nest or store)
        linear = Linearizer(b, nest.body if nest else Block(), dict(zip(nest.indices, nest.shape)) if nest else {})
        low, high = touched_bytes(linear, store.operands[0])
        packed_low, packed_high = (b.load(b.offset(state, field)) for field in (_LOW, _HIGH))
        stale = b.when(b.all([b.compare("slt", low, packed_high), b.compare("slt", packed_low, high)]))
        cell = stale.offset(state, _GENERATION)
        stale.store(cell, stale.value(stale.add(stale.load(cell), 1)))
    return state
