"""The loops that take dots along a dimension: their bounds and positions may be loaded, and their bodies skipped."""

from support.kernel_builder import Expr

from fuzzing import control
from fuzzing.building import Counter
from tt_opt.dialects import arith, scf
from tt_opt.ir.types import i32


class Sweep:
    """At most `trips` tiles of `size`. Each of `owner`'s programs has its own entries in the tables."""

    def __init__(self, g, owner, trips, size):
        self.g, self.k, self.rng, self.owner, self.trips, self.size = g, g.k, g.rng, owner, trips, size

    def entry(self, contents, index=None):
        """Of a new table: the program's one entry, or that for trip `index`."""
        return self.k.load(self._table(contents, self.trips) + index if index else self._table(contents, 1))

    def run(self, firsts, update, in_order=False):
        """`update(counter, *values)` gives the next values. If `in_order`, no position comes twice."""
        step = self.rng.choice([1, self.size])
        lower, upper = self._bounds(step)
        if self.g.chance(0.12 if self.k.oddness else 0.02):
            return self._while(lower, upper, step, firsts, update)
        k, position = self.k, "own" if in_order else self.rng.choice(["own"] * 4 + ["loaded", "ahead"])
        skipped = lower // step if arith.constant_value(lower.value) != 0 else None
        table = position == "ahead" and self._table(f"index{self.trips - 1}", self.trips + 1)
        origin = table and k.load(table + skipped if skipped else table)
        op = scf.for_loop(k.b, lower.value, upper.value, k.constant(step).value)
        trip = Counter(Expr(k, op.induction), self.trips, 0, step, op, skipped)
        with control.inside(self.g, op.body):
            values = [Expr(k, op.add_carried(first.value)) for first in firsts]
            if position == "loaded":
                trip = Counter(self.entry(f"index{self.trips - 1}", trip.times(1)), self.trips)
            elif table:  # Each trip loads how far to move for the next, as in FlexAttention.
                now = Expr(k, op.add_carried(origin.value))
                jump = k.load(table + trip.times(1) + 1) - k.load(table + trip.times(1))
                op.set_yielded(now.value.index - 1, (now + jump).value)
                trip = Counter(now, self.trips, loop=op, origin=origin, jump=jump)
            for value, following in zip(values, self._body(trip, values, update)):
                op.set_yielded(value.value.index - 1, following.value)
        return [Expr(k, op.results[value.value.index - 1]) for value in values]

    def _table(self, contents, width):
        return self.k.buffer(contents, self.owner.count * width, i32, True) + self.owner.times(width)

    def _bounds(self, step):
        k, trips = self.k, self.trips
        lower, most = k.constant(0), k.number(trips * step - self.rng.choice([0, 0, self.rng.randrange(step)]))
        match self.rng.choice(["even"] * 6 + ["causal", "causal", "from own", "loaded", "loaded", "both", "none"]):
            case "causal":
                return lower, k.op(arith.MinSI, (self.owner.value + 1) * step, most)
            case "from own":
                return self.owner.value % (trips + 1) * step, most
            case "loaded":
                return lower, self.entry(f"index{trips * step}")
            case "both":
                return self.entry(f"index{trips // 2}") * step, self.entry(f"index{trips * step}")
            case "none":
                return lower, k.unknown(0) if self.g.chance(0.5) else k.loaded("just0")
        return lower, most

    def _while(self, lower, upper, step, firsts, update):
        op = control.while_loop(self.k, [lower, *firsts], lambda at, *_: at < upper)
        at, *values = (Expr(self.k, arg) for arg in op.after.block.args)
        with control.inside(self.g, op.after.block) as end:
            following = self._body(Counter(at, self.trips, 0, step), values, update)
            end.values = [value.value for value in (at + step, *following)]
        return [Expr(self.k, result) for result in op.results[1:]]

    def _body(self, trip, values, update):
        def work():
            with self.g.scope():
                return list(update(trip, *values))

        self.k.counters.append(trip)
        if self.g.chance(0.2 if self.k.oddness else 0.05):
            choice = self.entry("index2", trip.times(1)) if self.g.chance(0.6) else trip.times(1) + self.owner.value
            values = self.k.branch(choice % 3 >= 1, work, work if self.g.chance(0.3) else lambda: values)
        else:
            values = work()
        self.k.counters.pop()
        return values
