"""Whole kernels in the styles of docs/hopper.md: experts, quantised products, attention, and linear attention."""

from math import prod

from fuzzing import control, operands
from fuzzing.building import FP8, Counter, all_of
from fuzzing.collectives import dot_of
from fuzzing.elementwise import bounded, convert
from fuzzing.kernels import Generator
from fuzzing.operands import Box, Gathered
from fuzzing.products import Products
from fuzzing.sweeps import Sweep
from tt_opt.dialects import arith, tt
from tt_opt.ir.types import bf16, f8e4m3, f16, f32, i8, i32

GRIDS = [(2, 1, 1), (3, 1, 1), (3, 1, 1), (4, 1, 1), (5, 1, 1), (2, 2, 1), (3, 2, 1), (8, 1, 1)]
# A GPU holds up to three CTAs on each of some 130 multiprocessors.
LARGE_GRIDS = [(283, 1, 1), (450, 1, 1), (37, 9, 1), (64, 7, 1), (30, 5, 3)]
MOST_ELEMENTS_PER_THREAD = 64


class Layers(Products):
    """A loop that runs again goes over the same arrays, which `arrays` has in the order of their use."""

    def __init__(self, rng, is_large):
        g = Generator(rng, rng.choice(LARGE_GRIDS if is_large else GRIDS))
        super().__init__(g)
        self.is_regular = is_large or self.chance(0.6)  # Then its sizes and settings suit a producer warp.
        self.rows = rng.choice([64, 64, 128] if self.is_regular else [16, 16, 32, 64, 64, 64, 128])
        self.columns = rng.choice([16, 32, 32, 64, 64, 64, 64, 128])
        self.shape, self.element, self.operand = (self.rows, self.columns), f32, rng.choice([f16, bf16])
        self.depth = rng.choice([16, 32, 32, 64, 64])
        self.trips = rng.choice([2, 3] if is_large else [1, 2, 3, 3, 4, 5, 5, 7, 14])
        g.sizes, g.largest, g.fuel, g.k.oddness = [*self.shape, self.depth], prod(self.shape), 0, 0
        g.warps, g.stages = rng.choice([4, 4, 8] if self.rows < 128 else [4, 8]), rng.randint(2, 4)
        if not self.is_regular:
            g.fuel, g.k.oddness = rng.choice([0, 1, 2]), rng.choice([0.1, 0.1, 0.4])
            g.warps, g.stages = rng.choice([1, 2, 4, 4, 4, 4, 8]), rng.choice([1, 2, 3, 3, 4, 5])
        g.warps = max(g.warps, self.rows * max(self.columns, 64) // (32 * MOST_ELEMENTS_PER_THREAD))
        self.arrays, self.used, self.describes, self.is_paged = {}, 0, self.chance(0.12), False
        self.keys = rng.choice([16, 32, 32, 64, 64])

    def kernel(self):
        k, (x,) = self.k, self.x
        if self.chance(0.15):
            end = k.loaded(f"just{x.count - 1}") if self.chance(0.5) else k.number(x.count - 1)
            is_idle = x.value >= end if self.chance(0.6) else Sweep(self.g, x, 1, 1).entry("index2") < 1
            control.return_early(self.g, is_idle)
        styles = self.rng.choices(list(STYLES), [weights[self.is_regular] for weights in STYLES.values()], k=2)
        if self.chance(0.07) and prod(self.g.grid) < 100 and Layers.experts not in styles:  # Two kernels in one.
            k.branch(x.value < k.number(x.count // 2), *(lambda style=style: self.alone(style) for style in styles))
        else:
            styles[0](self)
        return k.text

    def alone(self, style):
        self.arrays, self.used, self.is_paged, self.operand = {}, 0, False, self.rng.choice([f16, bf16])
        with self.g.scope():
            style(self)

    # Loops and accesses.

    def carried(self, firsts, update, step, in_order=False):
        sweep, first_used = Sweep(self.g, self.x[0], self.trips, step), self.used

        def body(trip, *values):
            self.used = first_used
            return update([trip], *values)

        for _ in range(1 if in_order else self.rng.choice([1, 1, 1, 1, 2, 2, 3])):
            firsts = sweep.run(firsts, body, in_order)
        return firsts

    def window(self, shape, element, contents, moves, kind=Box):
        """The next array in the order of use."""
        moves, counts = [list(cs) for cs in moves], tuple(tuple(counter.count for counter in cs) for cs in moves)
        key, self.used = (self.used, shape, element, contents, kind, counts), self.used + 1
        if key in self.arrays:
            return self.arrays[key].moved(moves)
        window = self.arrays[key] = kind(self.k, shape, element, contents, moves=moves)
        window.may_describe = self.describes and kind is Box
        return window

    def box(self, shape, element, contents, moves):
        return self.window(shape, element, contents, moves).load(0)

    def gathered(self, shape, moves, rows):
        window = self.window(shape, self.operand, "small2", moves, Gathered)
        window.rows = rows
        return window.load(0)

    def tile(self, shape, moves, bound=2):
        if self.is_paged and len(moves[0]) == 1 and moves[0][0] is self.k.counters[-1] is not self.x[0]:
            return self.gathered(shape, moves, operands.paged(self.k, shape[0], moves[0][0], self.x[0]))
        return self.box(shape, self.operand, f"small{bound}", moves)

    def put(self, value, moves, rows=None):
        if self.g.fuel > 0:
            value = bounded(self.g, value, 1000) + self.g.value(value.type.shape, f32, 1000)
        value, moves = convert(self.g, value, self.rng.choice([f16, bf16, f32])), [list(cs) for cs in moves]
        window = (Gathered if rows else Box)(self.k, value.type.shape, value.type.element, "small1", True, moves)
        window.may_describe, window.rows = self.describes and not rows, rows
        window.store(value)

    def dot(self, a, b, total=None):
        """An operand that was computed is first made small again."""
        a, b = (convert(self.g, bounded(self.g, x, 3), self.operand) if x.type.element is f32 else x for x in (a, b))
        return dot_of(self.g, a, b, total or self.zeros((a.type.shape[0], b.type.shape[1])))

    def turned(self, tile):
        return self.k.make(tt.Trans, tile, order=(1, 0))

    def modified(self, scores, along):
        """What users write between two dots: masks, and look-ups in side tables."""
        k, (rows, columns), (x,) = self.k, scores.type.shape, self.x
        row, column = k.arange(rows) + x.times(rows), k.arange(columns) + along[0].times(columns)
        height, width = rows * x.count, columns * along[0].count
        for change in self.rng.sample(
            ["causal", "documents", "distance", "bias", "any"], self.rng.choice([0, 1, 1, 2])
        ):
            if change == "causal":
                scores = k.op(arith.Select, row[:, None] >= column[None, :], scores, k.constant(-9, f32))
            elif change == "documents":
                table = k.buffer("index1", max(height, width), i32, True)
                is_same = k.load(table + row)[:, None].compare("eq", k.load(table + column)[None, :])
                scores = k.op(arith.Select, is_same, scores, k.constant(-9, f32))
            elif change == "distance":
                table = k.buffer("small3", height + width, f32, True)
                scores = scores + k.load(table + (row[:, None] - column[None, :] + width))
            elif change == "bias":
                scores = scores + convert(self.g, self.box((rows, columns), f16, "small3", [self.x, along]), f32)
            elif self.g.fuel > 0:
                scores = scores + self.g.value((rows, columns), f32, 8)
        return scores

    # The styles.

    def product(self):
        g, k, (x,) = self.g, self.k, self.x
        left = self.rng.choice(["box", "box", "box", "routed", "routed", "convolved"])
        right = self.rng.choice(["box", "box", "box", "turned", "packed", "packed"])
        has_scales, is_swapped = self.chance(0.25), left == "box" and right == "packed" and self.chance(0.3)
        if right != "packed" and self.chance(0.6 if has_scales else 0.15):
            self.operand, self.depth = self.rng.choice(FP8), max(self.depth, 32)
        rows = operands.routed(k, self.rows, x) if left == "routed" else None
        expert = [Counter(Sweep(g, x, 1, 1).entry("index2"), 3)] if self.chance(0.7 if rows else 0.1) else []
        depth, sharing = self.depth, self.rng.choice([1, 1, 2])

        def inputs(along):
            if left == "box":
                return self.tile((self.rows, depth), [self.x, along])
            own = rows._replace(numbers=shared) if rows else operands.convolved(k, self.rows, x, along[0])
            return self.gathered((self.rows, depth), [self.x, along], own)

        def weights(along):
            shape, moves = (depth, self.columns), [[*along, *expert], self.y]
            if right == "turned":
                return self.turned(self.tile(shape[::-1], [[*self.y, *expert], along]))
            if right == "box":
                return self.tile(shape, moves)
            tile = operands.unpacked(g, lambda *type: self.box(*type, "any", moves), shape, self.operand)
            return tile * self.box((1, self.columns), self.operand, "small2", moves) if self.chance(0.7) else tile

        def step(along, *totals):
            a = inputs(along)
            if is_swapped:
                return [self.dot(self.turned(weights(along)), self.turned(a), total) for total in totals]
            if not has_scales:
                return [self.dot(a, weights(along), total) for total in totals]
            of_rows = self.box((self.rows,), f32, "small2", [[*self.x, *along]])[:, None]
            of_block = self.box(self.rng.choice([(), (self.columns,)]), f32, "small2", [[*self.y, *along]])
            of_block = of_block[None, :] if of_block.type.is_tensor else of_block
            return [total + self.dot(a, weights(along)) * of_rows * of_block for total in totals]

        shared = rows and (rows.numbers // sharing if sharing > 1 else rows.numbers)  # A token has several experts.
        count = 1 + (self.chance(0.15) and prod(self.shape) <= 4096)
        first, *others = self.carried([self.zeros(self.shape[:: -1 if is_swapped else 1])] * count, step, depth)
        total = first - others[0] if others else first
        self.put(self.turned(total) if is_swapped else total, [self.x, self.y], rows if self.chance(0.7) else None)

    def experts(self):
        """Tiles of which two make the largest, in programs that share their routed rows. Some are mostly padding."""
        g, k, rng = self.g, self.k, self.rng
        self.shape = self.rows, self.columns = 128, 128
        self.depth, g.warps, g.stages, g.fuel = rng.choice([32, 64, 64]), 8, rng.choice([2, 3]), 0
        block, part = self.split(self.x[0])
        ids, is_token, _ = operands.routed(k, self.rows, block)
        is_filled = k.arange(self.rows) < Sweep(g, block, 1, 1).entry(f"index{self.rows}")
        rows = operands.Rows(ids, all_of(is_token, is_filled), is_fixed=True)
        expert, is_turned = Counter(Sweep(g, block, 1, 1).entry("index2"), 3), self.chance(0.6)

        def step(along, total):
            a, moves = self.gathered((self.rows, self.depth), [[block], along], rows), [part, *self.y]
            if is_turned:
                return [
                    self.dot(a, self.turned(self.tile((self.columns, self.depth), [[*moves, expert], along])), total)
                ]
            return [self.dot(a, self.tile((self.depth, self.columns), [[*along, expert], moves]), total)]

        (total,) = self.carried([self.zeros(self.shape)], step, self.depth, in_order=self.chance(0.8))
        counters = k.counters  # A store moves with all of them, and these two stand for the first.
        k.counters = [block, part, *(counter for counter in counters if counter is not self.x[0])]
        self.put(total, [[block], [part, *self.y]], rows)
        k.counters = counters

    def split(self, x):
        """A program's number as that of a block of rows and that of a part of the columns, in bands of blocks."""

        def divisor_of(count):
            return self.rng.choice([n for n in range(2, 9) if count % n == 0] or [1])

        parts = divisor_of(x.count)
        band = divisor_of(x.count // parts) if self.chance(0.6) else 1
        size = self.k.number(parts * band)
        block, part = x.value // size * band + x.value % size % band, x.value % size // band
        return Counter(block, x.count // parts), Counter(part, parts)

    def microscaled(self):
        """Weights in fp4 with a scale for each 32 of them."""
        depth, (name, element) = self.rng.choice([64, 128]), self.rng.choice([("bf16", bf16), ("e4m3", f8e4m3)])

        def step(along, total):
            a = self.box((self.rows, depth), element, "small2", [self.x, along])
            b = self.box((depth // 2, self.columns), i8, "any", [along, self.y])
            a_scale, b_scale = (
                self.box((size, depth // 32), i8, "index1", [moves, along]) + 128
                for size, moves in zip(self.shape, (self.x, self.y))
            )
            a_scale = None if element is bf16 else a_scale
            return [self.k.make(tt.DotScaled, a, b, total, a_scale, b_scale, a_elem_type=name, b_elem_type="e2m1")]

        self.put(self.carried([self.zeros(self.shape)], step, depth)[0], [self.x, self.y])

    def forward(self):
        self.is_paged = self.chance(0.3)
        self.put(self.attention(self.keys), [self.x, self.y])

    def backward(self):
        """The gradients of a tile of keys and of its values."""
        shape = (self.rows, self.depth)
        key, value = self.tile(shape, [self.x, []]), self.tile(shape, [self.x, []])

        def step(along, of_key, of_value):
            query, outer = (self.tile((self.keys, self.depth), [along, []]) for _ in range(2))
            highest, delta = (self.box((self.keys,), f32, "small3", [along])[None, :] for _ in range(2))
            weights = bounded(self.g, self.modified(self.dot(key, self.turned(query)), along) - highest, 3)
            of_value = self.dot(weights, outer, of_value)
            return self.dot(weights * (self.dot(value, self.turned(outer)) - delta), query, of_key), of_value

        for total in self.carried([self.zeros(shape)] * 2, step, self.keys):
            self.put(total, [self.x, []])

    def recurrence(self):
        """A state goes from chunk to chunk, and each chunk stores what it found."""
        chunk, width = self.keys, min(self.columns, 64)
        stores_state, corrects, answers = self.chance(0.6), self.chance(0.5), self.chance(0.5)

        def step(along, state):
            own = [*along, *self.x]
            if stores_state:
                self.put(state, [own, self.y])
            key, value = self.tile((chunk, self.rows), [own, []]), self.tile((chunk, width), [own, self.y])
            if corrects:
                value = convert(self.g, value, f32) - self.dot(self.tile((chunk, self.rows), [own, []]), state)
                self.put(value, [own, self.y])
            if answers:
                query = self.tile((chunk, self.rows), [own, []])
                within = self.dot(self.lower(self.dot(query, self.turned(key))), value)
                self.put(self.dot(query, state, within), [own, self.y])
            decay = self.box(self.rng.choice([(), (self.rows,)]), f32, "small1", [own])
            return [self.dot(self.turned(key), value, state * (decay[:, None] if decay.type.is_tensor else decay))]

        shape = (self.rows, width)
        first = self.box(shape, f32, "small3", [self.x, self.y]) if self.chance(0.4) else self.zeros(shape)
        self.put(self.carried([first], step, chunk, in_order=True)[0], [self.x, self.y])

    def chain(self):
        """Small dots that feed each other on either side, as they are or transposed."""
        rng, sizes = self.rng, [min(self.rows, 64), min(self.columns, 64), self.depth]
        known = [self.matrix((sizes[0], sizes[1]))]
        if self.chance(0.5):

            def step(along, total):
                a, b = (
                    self.tile((sizes[0], self.depth), [self.x, along]),
                    self.tile((self.depth, sizes[1]), [along, []]),
                )
                return [self.dot(a, b, total)]

            known += self.carried([self.zeros((sizes[0], sizes[1]))], step, self.depth)
        for _ in range(rng.randint(2, 5)):
            one = known[-1] if self.chance(0.7) else rng.choice(known)
            one = self.turned(one) if self.chance(0.35) else one
            fitting = [tile for tile in known if tile.type.shape[0] == one.type.shape[1]]
            if self.chance(0.5):
                a, b = self.matrix((rng.choice(sizes), one.type.shape[0])), one
            else:
                fresh = not fitting or self.chance(0.5)
                a, b = one, self.matrix((one.type.shape[1], rng.choice(sizes))) if fresh else rng.choice(fitting)
            addends = [tile for tile in known if tile.type is f32.with_shape((a.type.shape[0], b.type.shape[1]))]
            result = self.dot(a, b, rng.choice([None, *addends]))
            known.append(self.lower(result) if self.chance(0.3) else result)
        for tile in [known[-1], *(tile for tile in known[1:-1] if self.chance(0.4))]:
            self.put(tile, [self.x, self.y])

    def matrix(self, shape):
        return self.tile(shape, [self.x, self.y])


STYLES = {  # Their weights among irregular kernels, and among regular ones.
    Layers.product: (30, 50),
    Layers.experts: (2, 9),
    Layers.microscaled: (6, 4),
    Layers.forward: (18, 30),
    Layers.backward: (8, 12),
    Layers.recurrence: (20, 3),
    Layers.chain: (18, 1),
}
