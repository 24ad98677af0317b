"""The loops around dots that most optimisations are looking for, with random things before, in and after them."""

from contextlib import ExitStack

from fuzzing import control, sharing
from fuzzing.accesses import Window
from fuzzing.building import FP8
from fuzzing.collectives import DOT_OPERANDS, dot_of
from fuzzing.elementwise import bounded, convert
from tt_opt.dialects import arith, tt
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.types import bf16, f8e4m3, f8e5m2, f16, f32, i8, i32

# With their weights. The time that a kernel takes grows with its tile.
TILES = {
    (16, 16): 3,
    (16, 64): 2,
    (32, 64): 2,
    (64, 16): 2,
    (64, 32): 5,
    (64, 64): 8,
    (128, 32): 2,
    (128, 64): 3,
    (64, 128): 2,
    (128, 128): 2,
    (256, 64): 0.5,
}
WHOLE = 1 << 20  # No sum here grows beyond this.


class Products:
    def __init__(self, generator):
        g = self.g = generator
        self.k, self.rng, self.chance = g.k, g.rng, g.chance
        self.rows, self.columns = self.shape = g.rng.choices(*zip(*TILES.items()))[0]
        self.element = g.rng.choice([f32] * 10 + [i32, f16])
        self.operand = g.rng.choice(DOT_OPERANDS[self.element])
        self.depth = max(g.rng.choice([16, 32, 32, 32, 64]), 256 // self.operand.bits)
        self.x, self.y = [g.programs[0]], [g.programs[1]]
        g.sizes, g.largest = [self.rows, self.columns, self.depth], self.rows * self.columns
        g.fuel, g.largest_tile = g.rng.choice([0, 0, 0, 1, 2, 5 if g.largest <= 2048 else 0]), g.largest
        g.elements_per_thread = g.rng.choice([32, 32, 64])
        g.k.oddness = g.rng.choice([0.2, 0.2, 1])  # Most optimisations of these loops need all accesses to be regular.
        if not g.k.is_odd(0.8):
            g.warps, g.stages = g.rng.choice([4, 4, 8]), g.rng.randint(2, 4)

    def kernel(self):
        g = self.g
        with ExitStack() as stack:
            if self.chance(0.2):  # Each program does several tiles.
                loop = stack.enter_context(control.loop(g, most_trips=3))
                self.mark(loop, "tt.flatten", 0.5)
                self.x = [self.k.counters[-1], *self.x]
            is_attention = self.element is f32 and self.operand in (f16, bf16) and self.chance(0.3)
            total = self.attention() if is_attention else self.scaled() if self.chance(0.04) else self.matmul()
            if g.fuel > 0:
                g.scopes[-1].append((total, WHOLE))
                total = bounded(g, total, 1000) + g.value(total.type.shape, total.type.element, 1000)
            result = convert(g, total, self.rng.choice([f16, bf16, f32])) if total.type.element is f32 else total
            g.store(result, [[*self.x], [*self.y]])

    def mark(self, loop, name, probability):
        if self.chance(probability):
            loop.attrs[name] = UNIT

    def tile(self, shape, moves, bound=2):
        k, moves = self.k, [list(counters) for counters in moves]
        if self.chance(0.2):
            return k.make(tt.Trans, self.tile(shape[::-1], moves[::-1], bound), order=(1, 0))
        if self.operand in (f16, bf16) and self.chance(0.07):  # Quantised weights.
            return convert(self.g, Window(k, shape, i8, f"small{bound}", moves=moves).load(0), self.operand)
        if self.chance(0.04) and (stored := sharing.recurrence(self.g, shape, self.operand, bound, moves)):
            return stored
        loaded = Window(k, shape, self.operand, f"small{bound}", moves=moves).load(0)
        if self.operand not in FP8 and self.chance(0.1):
            return bounded(self.g, loaded + self.g.value(shape, self.operand, 2), bound)
        return loaded

    def carried(self, firsts, update, step):
        """`update(counter, *values)` gives the next values."""
        results = control.carry(
            self.g, firsts, lambda *values: update([self.k.counters[-1]], *values), self.rng.choice([1, step])
        )
        self.mark(results[0].value.op, "tt.warp_specialize", 0.15)
        return results

    def zeros(self, shape):
        return self.k.constant(0, self.element, shape)

    def matmul(self):
        """One tile of A meets one or two of B."""
        g, count = self.g, 1 + (self.chance(0.15) and self.rows * self.columns <= 4096)

        def step(along, *totals):
            a = self.tile((self.rows, self.depth), [self.x, along], 1 if self.element is f16 else 2)
            rights = [self.tile((self.depth, self.columns), [along, self.y]) for _ in totals]
            if self.chance(0.15):
                return [total + dot_of(g, a, b, self.zeros(self.shape)) for b, total in zip(rights, totals)]
            return [dot_of(g, a, b, total) for b, total in zip(rights, totals)]

        firsts = [g.value(self.shape, self.element, 8) if self.chance(0.15) else self.zeros(self.shape)] * count
        first, *others = self.carried(firsts, step, self.depth)
        return first - others[0] if others else first

    def attention(self, keys=None):
        """The shape of a softmax between two dots, in whole numbers."""
        g, k, keys = self.g, self.k, keys or self.rng.choice([16, 32, 32, 64, 64, 128])
        query = self.tile((self.rows, self.depth), [self.x, []])

        def larger(a, b):
            return k.op(arith.MaxNumF, a, b)

        def step(along, total, highest, sums):
            key = k.make(tt.Trans, self.tile((keys, self.depth), [along, []]), order=(1, 0))
            scores = self.modified(dot_of(g, query, key, self.zeros((self.rows, keys))), along)
            new_highest = larger(highest, k.reduce(scores, larger, 1))
            weights = bounded(g, scores - new_highest[:, None] + 20, 3)
            factor = bounded(g, highest - new_highest + 1, 1)
            values = self.tile((keys, self.columns), [along, self.y])
            total = dot_of(g, convert(g, weights, self.operand), values, total * factor[:, None])
            return total, new_highest, sums * factor + k.reduce(weights, axis=1)

        firsts = [self.zeros(self.shape), k.constant(-9, f32, (self.rows,)), self.zeros((self.rows,))]
        total, highest, sums = self.carried(firsts, step, keys)
        return total + (sums - highest)[:, None]

    def modified(self, scores, along):
        return self.lower(scores) if self.chance(0.3) else scores

    def lower(self, tile):
        rows, columns = (self.k.arange(size) for size in tile.type.shape)
        return self.k.op(arith.Select, rows[:, None] >= columns[None, :], tile, tile * 0)

    def scaled(self):
        k, depth = self.k, self.rng.choice([64, 128])

        def operand(size, moves, along, is_right):
            name, element = self.rng.choice([("e4m3", f8e4m3), ("e5m2", f8e5m2), ("e2m1", i8)])
            shape, places = (size, depth // 2 if element is i8 else depth), [[*moves], [*along]]
            order = slice(None, None, -1 if is_right else 1)
            data = Window(k, shape[order], element, "any" if element is i8 else "small2", moves=places[order]).load(0)
            scale = Window(k, (size, depth // 32), i8, "index1", moves=[[*moves], [*along]]).load(0) + 128
            return name, data, scale

        def step(along, total):
            left, a, a_scale = operand(self.rows, self.x, along, False)
            right, b, b_scale = operand(self.columns, self.y, along, True)
            return [k.make(tt.DotScaled, a, b, total, a_scale, b_scale, a_elem_type=left, b_elem_type=right)]

        return self.carried([k.constant(0, f32, self.shape)], step, depth)[0]
