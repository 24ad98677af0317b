"""Turning a scheduled loop into a software pipeline. It knows no target.

With last stage M, an op of stage s works M - s iterations *ahead*. For M = 2:

    s0(0)
    s0(1) s1(0)                          the prologue
    for i:  s0(i + 2) s1(i + 1) s2(i)    the kernel

Every question is of the form "this value, for that iteration". In the kernel the iteration is counted from i, and a
value that an earlier round made arrives through a carried value of the new loop.
"""

from collections.abc import Callable
from functools import cache

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import ELEMENTWISE, MAY_TRAP, PURE
from tt_opt.passes.pipelining.chains import most_trips
from tt_opt.passes.pipelining.predication import predicate
from tt_opt.passes.pipelining.schedule import LAST_STAGE, place_of, unschedule

Version = tuple[Value, int]
_STARTS_COPY = (ttg.AsyncCopyGlobalToLocal, ttng.BarrierExpect, ttng.AsyncTmaCopyGlobalToLocal, ttng.AsyncTmaGather)


def expand(loop: scf.For, *, drain: bool = False) -> scf.For:
    """Replace a loop that has a schedule by its pipeline, and return the kernel.

    Normally the kernel makes as many iterations as the loop, and ops that run ahead are predicated. With `drain`
    nothing is, and an epilogue finishes the last M iterations: the caller must know that the loop has that many.
    """
    return _Expansion(loop, drain).run()


class _Expansion:
    def __init__(self, loop: scf.For, drain: bool) -> None:
        self.loop, self.drain = loop, drain
        self.depth: int = loop.attrs[LAST_STAGE]
        places = {op: place_of(op, self.depth) for op in loop.body.without_terminator()}
        self.order = sorted(places, key=lambda op: places[op].cluster)
        self.ahead = {op: self.depth - place.stage for op, place in places.items()}
        for op in (loop, *places):
            if op is not loop and not 0 <= self.ahead[op] <= self.depth:
                raise op.error(f"this op has stage {places[op].stage}; expected 0 to {self.depth}")
            unschedule(op)
        self.is_cheap = cache(self._is_cheap)
        self.before = Builder.before(loop)
        self.limits = self._limits()
        self.prologue: dict[Version, Value] = {(loop.induction, 0): loop.lower}
        self.kernel = scf.for_loop(Builder.after(loop), loop.lower, self.limits[-1] if drain else loop.upper, loop.step)
        self.kernel.attrs = dict(loop.attrs)
        self.inside = Builder.before(Builder.at_end(self.kernel.body).located_at(loop).create(scf.Yield))
        self.steady: dict[Version, Value] = {(loop.induction, 0): self.kernel.induction}
        self.carried: dict[Version, Value] = {}
        self.after = Builder.after(self.kernel)
        self.epilogue: dict[Version, Value] = {}

    def run(self) -> scf.For:
        loop, depth, trips = self.loop, self.depth, most_trips(self.loop)
        first_valid = cache(lambda number: self.before(arith.CmpI, loop.lower, self.limits[number], predicate="slt"))
        valid = cache(lambda ahead: self.inside(arith.CmpI, self.kernel.induction, self.limits[ahead], predicate="slt"))
        for time in range(-depth, 0):
            for op in self.order:
                if (iteration := time + self.ahead[op]) >= 0:
                    condition = None if self.drain else first_valid(iteration)
                    self._emit(op, iteration, self.before, self.prologue, self._in_prologue, condition)
        for op in self.order:
            ahead = self.ahead[op]
            condition = valid(ahead) if ahead and not self.drain else None
            is_too_late = condition and trips and ahead >= trips  # The prologue has done this for all iterations.
            if is_too_late and isinstance(op, ttg.AsyncCommitGroup):
                self.steady[op.result, ahead] = self.inside(ttg.AsyncCommitGroup, [])
            elif not (is_too_late and isinstance(op, _STARTS_COPY)):
                self._emit(op, ahead, self.inside, self.steady, self._in_kernel, condition)
        for time in range(depth if self.drain else 0):
            for op in self.order:
                if (iteration := time + self.ahead[op]) < depth:
                    self._emit(op, iteration, self.after, self.epilogue, self._in_epilogue, None)
        for result, argument in zip(loop.results, loop.carried):
            if result.users:
                result.replace_uses(self._in_epilogue(argument, depth if self.drain else 0))
        self._close_kernel()
        loop.erase()
        return self.kernel

    def _limits(self) -> list[Value]:
        """The iteration d after that of i exists if i < limits[d]. Unlike i + d * step, this cannot overflow."""
        b, loop = self.before, self.loop
        limits = [b(arith.MaxSI, loop.upper, loop.lower)]
        for _ in range(self.depth):
            span = b(arith.SubI, limits[-1], loop.lower)
            limits.append(b(arith.SubI, limits[-1], b(arith.MinUI, span, loop.step)))
        return limits

    def _emit(
        self,
        op: Op,
        iteration: int,
        b: Builder,
        known: dict[Version, Value],
        find: Callable[[Value, int], Value],
        condition: Value | None,
    ) -> None:
        if op.results and (op.result, iteration) in known:
            return
        copy = b.clone(op, {value: find(value, iteration) for value in op.free_values()})
        known.update({(old, iteration): new for old, new in zip(op.results, copy.results)})
        if condition:
            predicate(copy, condition)

    def _derive(
        self, value: Value, iteration: int, b: Builder, known: dict[Version, Value], find: Callable[[Value, int], Value]
    ) -> Value | None:
        """What is the same in prologue, kernel and epilogue. None if the value has to come from before."""
        if value.block is not self.loop.body:
            return value
        if (value, iteration) in known:
            return known[value, iteration]
        if value is self.loop.induction and iteration:
            known[value, iteration] = b(arith.AddI, find(value, iteration - 1), self.loop.step)
        elif value.op is None and iteration:
            return find(self.loop.yielded[value.index - 1], iteration - 1)
        elif value.op and self.is_cheap(value.op):
            self._emit(value.op, iteration, b, known, find, None)
        return known.get((value, iteration))

    def _in_prologue(self, value: Value, iteration: int) -> Value:
        found = self._derive(value, iteration, self.before, self.prologue, self._in_prologue)
        if found is None and value.op:
            raise value.op.error("the schedule runs this op after an op that needs its result")
        return found or self.loop.inits[value.index - 1]

    def _in_kernel(self, value: Value, ahead: int) -> Value:
        return self._derive(value, ahead, self.inside, self.steady, self._in_kernel) or self._carry(value, ahead)

    def _in_epilogue(self, value: Value, iteration: int) -> Value:
        found = self._derive(value, iteration, self.after, self.epilogue, self._in_epilogue)
        return found or self.kernel.results[self._carry(value, iteration).index - 1]

    def _carry(self, value: Value, ahead: int) -> Value:
        if isinstance(value.op, ttg.LocalAlloc):
            raise value.op.error("a later stage reads this buffer, which the next iteration has by then overwritten")
        if (value, ahead) not in self.carried:
            argument = self.kernel.add_carried(self._in_prologue(value, ahead))
            argument.name = value.name
            self.carried[value, ahead] = argument
        return self.carried[value, ahead]

    def _close_kernel(self) -> None:
        """What is one iteration further ahead in this round is what the next round needs. Asking may carry more."""
        done = 0
        while done < len(self.carried):
            for (value, ahead), argument in list(self.carried.items())[done:]:
                self.kernel.set_yielded(argument.index - 1, self._in_kernel(value, ahead + 1))
                done += 1

    def _is_cheap(self, op: Op) -> bool:
        """Whether computing an op again in a later stage beats keeping its result in registers until then."""
        if op.traits & (PURE | MAY_TRAP) != PURE or op.regions or len(op.results) != 1:
            return False
        if isinstance(op, tt.Splat | tt.Broadcast | tt.ExpandDims | ttg.MemDescView):
            return True
        is_index = op.traits & ELEMENTWISE and not any(v.type.element.is_float for v in (*op.operands, op.result))
        return bool(is_index or not op.operands) and all(
            value.block is not self.loop.body
            or value is self.loop.induction
            or (self.is_cheap(value.op) if value.op else False)
            for value in op.operands
        )
