"""The `while` loops that may wait for another program, or for ever, tell the checker of each iteration.

An iteration is idle if it leaves as they were the carried values that the loop's end depends on. If the memory that the
end depends on is also as it was read, then so will the next be.
"""

from collections.abc import Sequence

from tt_opt.analysis.origins import passed_to
from tt_opt.dialects import arith, scf, tt
from tt_opt.findings.sites import Site
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import IntType, i32
from tt_opt.passes.checks.probes import Sites, address, call, elementwise, highest_of_all
from tt_opt.passes.cpu.scalars import Int, Scalars


def watch_loops(ops: Sequence[Op], sites: Sites) -> set[Op]:
    """Gives the accesses whose memory some loop waits for."""
    watched: set[Op] = set()
    for loop in [op for op in ops if isinstance(op, scf.While)]:
        deciding = _deciding(loop)
        reads = [value.op for value in deciding if isinstance(value.op, tt.Load | tt.Atomic) and loop.contains(value)]
        observes = any(op.observes_other_programs() for op in reads)
        calls = any(isinstance(value.op, tt.Call) and loop.contains(value) for value in deciding)
        if not (observes or calls) and any(loop.contains(op.ptr) for op in reads):
            continue  # A search through memory, which would be slow to watch.
        watched.update(reads)
        end = loop.after.block.terminator
        b, site = Scalars.ahead_of(end), sites.add(loop, Site("loop", ()))
        is_idle = b.all(_is_same(b, old, new) for old, new in _carried(loop, deciding))
        if observes or calls:
            call(b, "wait", site, b.select(is_idle, 1, 0))
        else:
            call(b.when(is_idle), "wait", site, 1)
    return watched


def _deciding(loop: scf.While) -> list[Value]:
    def sources(value: Value) -> Sequence[Value]:
        owner = value.op or value.block.parent_op
        if owner is None or not loop.contains(value):
            return []
        if owner is loop:
            return passed_to(value)
        return [operand for op in owner.walk() for operand in op.operands]

    return list(reachable(loop.before.block.terminator.operands[:1], sources))


def _carried(loop: scf.While, deciding: list[Value]) -> list[tuple[Value, Value]]:
    """Each deciding value at the start of an iteration and at its end. The body needs its own copy of the first."""
    test, body, pairs = loop.before.block, loop.after.block, []
    for old in [arg for arg in test.args if arg in deciding]:
        field = scf.Condition.operand_fields[-1]
        field.assign(test.terminator, [*field.values(test.terminator), old])
        loop.add_result(old.type)
        pairs.append((body.add_arg(old.type), body.terminator.operands[old.index]))
    return pairs


def _is_same(b: Scalars, old: Value, new: Value) -> Int:
    def bits(b: Scalars, x: Value) -> Value:
        if x.type.is_float:
            return b(arith.Bitcast, x, type=IntType(x.type.bits))
        return address(b, x) if x.type.is_pointer else x

    changes = elementwise(b, i32, lambda b, x, y: b.select(b.compare("eq", bits(b, x), bits(b, y)), 0, 1), old, new)
    return b.compare("eq", highest_of_all(b, changes), 0)
