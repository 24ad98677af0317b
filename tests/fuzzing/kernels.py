"""Random valid kernels whose results do not depend on how a compiler orders or fuses the arithmetic.

Integers wrap. A float is asked for with a `bound`: it must be a whole number of at most that size, which its type holds
exactly, and so do all partial sums. A float with no bound may be anything, and only meets exactly defined operations.
A production is a function `(generator, shape, element, bound)` that gives such a value, or None if it has none.
"""

from contextlib import contextmanager
from math import inf, nan, prod

from fuzzing import (
    activations,
    calls,
    collectives,
    control,
    elementwise,
    flattened,
    indices,
    inline_ptx,
    rounding,
    rows,
    shapes,
    sharing,
)
from fuzzing.accesses import Window
from fuzzing.building import FLOATS, FP8, INTEGERS, LARGEST_TILE, Counter, RandomKernel, computes, exact_up_to
from fuzzing.products import Products
from tt_opt.dialects import scf, tt
from tt_opt.ir.types import i1, i32

# Simulators take programs one by one. Three are enough for a persistent kernel to go round its loop.
GRIDS = [*[(1, 1, 1)] * 3, *[(2, 1, 1)] * 3, *[(3, 1, 1)] * 4, (5, 1, 1), (1, 2, 1), (2, 2, 1), (3, 2, 1), (2, 1, 2)]


class Generator:
    def __init__(self, rng, grid=None):
        self.rng, self.k, self.chance = rng, RandomKernel(rng), lambda probability: rng.random() < probability
        self.fuel, self.scopes, self.largest = rng.choice([2, 2, 3, 3, 4, 4, 5, 6, 8, 10, 16]), [[]], 1
        self.sizes = [rng.choice([1, 2, 4, 8, 16, 16, 32, 32, 32, 64, 64, 128]) for _ in range(3)]
        self.grid = grid or rng.choice(GRIDS)
        self.largest_tile = rng.choice([512, 1024, 1024, 2048, 2048, 4096, LARGEST_TILE])
        self.warps, self.stages = rng.choice([1, 2, 4, 4, 4, 4, 8, 8, 16]), rng.randint(1, 4)
        self.elements_per_thread = rng.choice([8, 16, 16, 32, 64])  # At most, if 16 warps are enough.
        self.programs = [Counter(self.k.program_id(axis), count) for axis, count in zip("xyz", self.grid)]
        if self.chance(0.25):  # One axis of the grid stands for two.
            (x, y, z), flat = self.grid, self.programs[0].value
            self.grid, columns = [x * y, 1, z], self.k.number(y) if self.chance(0.7) else self.num_programs("x") // x
            self.programs[:2] = Counter(flat // columns, x), Counter(flat % columns, y)
        elif self.chance(0.1):  # The last program has the first tile.
            self.programs[0] = Counter(self.num_programs("x") - 1 - self.programs[0].value, self.grid[0])
        self.k.counters += [counter for counter in self.programs if counter.count > 1]

    def kernel(self):
        if returns_early := self.chance(0.05):
            control.return_early(self)
        if self.chance(0.2):
            Products(self).kernel()
        else:
            for _ in range(self.rng.choice([1, 1, 1, 2])):
                self.statement()
        if not returns_early and self.chance(0.08):
            sharing.wait_for_an_input(self)
        if self.chance(0.2):
            calls.outline_some(self.k)
        return self.k.text

    @contextmanager
    def scope(self):
        self.scopes.append([])
        yield
        self.scopes.pop()

    def num_programs(self, axis):
        count = self.k.make(tt.GetNumPrograms, axis=axis)
        return inline_ptx.marked(count) if self.chance(0.15) else count

    def shape(self, most_elements=LARGEST_TILE):
        while True:
            rank = self.rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4])
            shape = tuple(self.rng.choice(self.sizes) for _ in range(rank))
            shape = (self.rng.choice([256, 512, 1024, 2048]),) if rank == 1 and self.chance(0.4) else shape
            if prod(shape) <= min(most_elements, self.largest_tile):
                return shape

    def element(self, is_fit=lambda element: True):
        return self.rng.choice([element for element in (*INTEGERS, *FLOATS, *FLOATS, *FP8) if is_fit(element)])

    # Statements.

    def statement(self):
        if self.chance(0.15) and control.may_loop(self):
            with control.loop(self):
                self.statement()
        elif self.chance(0.06):
            with control.inside(self, self.k.b.create(scf.If, self.value((), i1).value).then_region.add_block()):
                self.statement()
        else:
            (statement,) = self.rng.choices(*zip(*STATEMENTS.items()))
            statement(self)

    def store_anything(self):
        element = self.element()
        self.store(self.value(self.shape(), element, inf if self.chance(0.3) else exact_up_to(element)))

    def store_indices(self):
        shape = self.shape() if self.chance(0.5) else (self.rng.choice([512, 1024, 2048]),)
        self.largest = max(self.largest, prod(shape))
        self.store(indices.index(self, shape))

    def store_counts(self):
        self.store(collectives.counted(self, (self.rng.choice([1, 2, 16, 64, 256, 256, 512]),), i32, inf))

    def store(self, value, moves=None):
        shape = value.type.shape
        condition = self.value(shape, i1) if self.chance(0.1) else None
        Window(self.k, shape, value.type.element, "small1", is_store=True, moves=moves).store(value, condition)

    # Values.

    def value(self, shape, element, bound=inf):
        bound = min(bound, exact_up_to(element)) if element.is_float and bound < inf else inf
        self.largest, result = max(self.largest, prod(shape)), None
        if self.chance(0.3):
            result = self.reused(shape, element, bound)
        while not result and self.fuel > 0 and self.chance(0.96):
            (production,) = self.rng.choices(*zip(*PRODUCTIONS.items()))
            self.fuel -= 1
            result = production(self, shape, element, bound)
            self.fuel += not result
        result = result or self.leaf(shape, element, bound)
        assert result.type is element.with_shape(shape)
        self.scopes[-1].append((result, bound))
        return result

    def reused(self, shape, element, bound):
        known = [entry for scope in self.scopes for entry in scope if entry[0].type is element.with_shape(shape)]
        if not known:
            return None
        value, own = self.rng.choice(known)
        if own <= bound:
            return value
        return elementwise.bounded(self, value, bound) if own < inf and computes(element) else None

    def leaf(self, shape, element, bound):
        k, rng, small = self.k, self.rng, min(bound, self.rng.choice([1, 3, 7, 100]), exact_up_to(element))
        if element is i1:
            return elementwise.compared(self, shape, element, bound)
        if element.is_int and self.chance(0.05):  # Whatever bits a float has.
            source = rng.choice([type for type in (*FP8, *FLOATS) if type.bits == element.bits])
            return k.make(tt.Bitcast, Window(k, shape, source, "any").load(0), type=element.with_shape(shape))
        if element.is_int and self.chance(0.07):
            return k.extreme(element).spread(shape)
        if self.chance(0.1):
            return k.constant(rng.randint(-small, small), element, shape)
        if element is i32 and self.chance(0.4):
            return indices.index(self, shape)
        contents = "any" if bound == inf and self.chance(0.7) else f"small{small}"
        condition = self.value(shape, i1) if self.fuel > 0 and self.chance(0.1) else None
        others = [None, 0, 0, rng.randint(-small, small)]
        if contents == "any" and element in FLOATS:
            others.append(nan)
        return Window(k, shape, element, contents).load(rng.choice(others), condition)


STATEMENTS = {
    Generator.store_anything: 50,
    Generator.store_indices: 12,
    Generator.store_counts: 3,
    flattened.rearrange: 8,
    sharing.in_place: 6,
    sharing.atomic: 7,
    sharing.compare_and_swap: 3,
    sharing.under_lock: 2,
    rounding.add_up: 8,
    activations.activate: 3,
    activations.normalise: 2,
    activations.compute_on_halves: 2,
    rows.walk_along_rows: 4,
    rounding.divide: 4,
    rounding.approximate: 5,
}
PRODUCTIONS = {
    elementwise.arithmetic: 20,
    elementwise.compared: 5,
    elementwise.converted: 9,
    shapes.broadcast: 8,
    shapes.transposed: 6,
    shapes.reshaped: 4,
    shapes.joined: 2,
    shapes.split: 2,
    collectives.gathered: 3,
    collectives.counted: 8,
    collectives.reduced: 10,
    collectives.scanned: 4,
    collectives.dot: 9,
    indices.indexed: 4,
    control.looped: 8,
    control.repeated_while: 1,
    control.branched: 2,
    calls.called_twice: 1,
    rounding.correctly_rounded: 8,
    sharing.through_memory: 1.5,
    sharing.recurrence: 3,
}
