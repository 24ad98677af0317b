"""Whole kernels in the styles that the passes of docs/memory-bound.md take, each with a few irregularities."""

from functools import reduce
from math import prod
from operator import add

from fuzzing import flattened
from fuzzing.building import Counter, RandomKernel, all_of
from fuzzing.kernels import Generator
from fuzzing.slabs import Slabs, converted, small
from tt_opt.dialects import arith, tt
from tt_opt.ir.types import bf16, f16, f32, f64, i1, i8, i32, i64


class Streaming:
    """`forced` has passes to run after `--make-ttgir`, in place of those that would find the kernel too small."""

    def __init__(self, rng):
        self.rng, self.k, self.forced = rng, RandomKernel(rng), ()
        self.chance, self.k.oddness, self.warps = self.k.chance, rng.choice([0, 1, 1, 2]), 4
        (style,) = rng.choices(*zip(*STYLES.items()))
        style(self)
        self.text = self.k.text

    def program(self, *counts):
        """Chooses the grid, and numbers its programs."""
        k, x, others = self.k, self.rng.choice(counts), [(2, 1), (1, 2)]
        self.grid = (x, *(self.rng.choice(others) if k.is_odd(0.08) else (1, 1)))
        number, size = k.program_id(), k.make(tt.GetNumPrograms, axis="x")
        number = size - 1 - number if k.is_odd(0.08) else number
        return number if prod(self.grid) == x else number + k.program_id("yz"[self.grid[2] - 1]) * size

    def sometimes(self, action):
        """Mostly as it is, else in a branch or in a loop."""
        k = self.k
        if not k.is_odd(0.12):
            action()
        elif self.chance(0.5):
            own = k.program_id() % 2 if self.chance(0.5) else k.unknown(self.rng.choice([0, 0, 2]))
            k.branch(own < 1, action, lambda: None)
        else:
            k.loop(0, k.number(self.rng.randrange(3)), 1, [], lambda _: action())

    def where(self, mask, value, otherwise):
        return self.k.op(arith.Select, mask, value, otherwise) if mask else value

    def total(self, tile):
        """Of each row, in a form that stretches over the tile."""
        value = self.k.reduce(tile, axis=tile.type.rank - 1)
        return value[:, None] if value.type.is_tensor else value

    # Passes over a row, as in a softmax.

    def long_rows(self):
        k, rng = self.k, self.rng
        block, height = rng.choice([256, 256, 512, 1024, 2048]), rng.choice([0, 0, 0, 1, 1, 1, 1, 2])
        length = block * rng.choice([1, 2, 4, 4, 4, 5, 5, 6, 9]) - rng.choice([0, 16, 48, 1, rng.randrange(block)])
        length = rng.choice([0, 1, 16, 100]) if k.is_odd(0.06) else length
        self.warps = max(rng.choice([1, 2, 4, 4, 8, 16]), block * max(height, 1) // 512)
        row, rows, row_mask = self.program(1, 2, 3), prod(self.grid), None
        if height:
            row, rows = row * height + k.arange(height)[:, None], max(rows * height - rng.randrange(2), 1)
            row_mask = row < k.number(rows) if rows < prod(self.grid) * height or self.chance(0.5) else None
        slabs = Slabs(k, rows, length)
        slabs.is_aligned = self.chance(0.5)
        if slabs.is_aligned and self.chance(0.8):
            self.forced = (f"keep-rows={rng.choice([1, 2, 3, 8])}", "group-iterations")
            self.warps = max(block // 256, 1)
        self.sometimes(Walks(self, slabs, row, row_mask, block).several)

    def huge_rows(self):
        """Too long for the shared memory of a multiprocessor, or as long as its registers."""
        k, self.warps, row = self.k, 16, self.program(1)
        k.oddness /= 4
        if self.chance(0.3):
            slabs, self.warps = Slabs(k, prod(self.grid), 32768 - 16, [f32, bf16]), 32
            tile = slabs.load(slabs.new().at(row, k.arange(32768)), k.arange(32768) < k.number(slabs.length))
            return slabs.report(row, self.total(tile))
        slabs = Slabs(k, prod(self.grid), self.rng.choice([7, 15, 15]) * 4096, [f64, i64])
        slabs.is_aligned, k.number = True, k.constant
        return Walks(self, slabs, row, None, 4096, most_sources=1).several()

    # A program for each column.

    def columns(self):
        k, rng = self.k, self.rng
        column, block = self.program(1, 3, 8, 8, 11, 16), rng.choice([512, 512, 1024])
        length, self.warps = max(block * rng.choice([0, 1, 2, 3, 8]) - rng.choice([0, 0, 5, 16]), 0), rng.choice([4, 8])
        pitch, rank = prod(self.grid) + -prod(self.grid) % 16, rng.choice([1, 2])
        slabs, size = Slabs(k, pitch, 1, [f32, f32, bf16, f16, f64, i8]), k.unknown(length)
        lanes, live = k.along(k.arange(block), rank - 1, rank), column < k.number(rng.choice([pitch, pitch, 5]))
        arrays = [k.buffer("small7", max(length, 1) * pitch, element, True) for element in slabs.elements]
        target = rng.choice([None, None, None, arrays[0], k.view(arrays[0], 0)])
        live, factor = live if self.chance(0.5) else None, slabs.load(slabs.new().at(column, k.constant(0)), None)

        def step(start, total):
            position = lanes + start
            mask, offsets = all_of(position < size, live), position * k.number(pitch) + column
            value = reduce(add, [slabs.load(array + offsets, mask) for array in arrays])
            if target:
                slabs.store(target + offsets, value + 1, mask)
            return self.where(mask if self.chance(0.7) else None, total + value * factor, total)

        (totals,) = k.loop(0, size, block, [k.constant(0, slabs.number, lanes.type.shape)], step)
        slabs.report(column, self.total(totals), live)
        if self.chance(0.4):
            slabs.store(slabs.any().at(column, k.constant(0)), self.total(totals), live)

    # A row in each iteration, as in the backward pass of a norm.

    def row_by_row(self):
        k, rng = self.k, self.rng
        block, each = rng.choice([16, 64, 128, 256, 1024, 2048]), rng.choice([0, 1, 2, 7, 9, 12])
        program, self.warps = self.program(1, 2, 3), max(rng.choice([1, 2, 4, 8]), block // 512)
        rows, length = max(prod(self.grid) * each - rng.choice([0, 1, 5]), 0), block - rng.choice([0, 0, 3, block // 4])
        slabs, lanes = Slabs(k, max(rows, prod(self.grid)), length), k.arange(block)
        mask, carries = lanes < k.number(length) if length < block or self.chance(0.5) else None, self.chance(0.4)
        places, reduces = [slabs.new(), slabs.any(0.2), slabs.any()], self.chance(0.75)
        first, step = program * k.number(each), 1
        end = k.op(arith.MinSI, first + k.number(each), k.number(rows))
        if self.chance(0.3):
            first, end, step = program, k.number(rows), k.number(prod(self.grid))

        def iteration(row, total, *carried):
            x, dy, dx = carried or [slab.at(row, lanes) for slab in places]
            one, scale = slabs.load(x, mask), slabs.load(places[0].at(row, k.constant(0)), None)
            if k.is_odd(0.1):
                slabs.store(dx, one, mask)
            other = slabs.load(dy, mask)
            result = one * scale - (self.total(one * other) if reduces else other)
            self.sometimes(lambda: slabs.store(dx, result, mask))
            return [total + one * other, *(at + slab.pitch * step for at, slab in zip(carried, places))]

        inits = [k.constant(0, slabs.number, (block,)), *(slab.at(first, lanes) for slab in places if carries)]
        slabs.report(program, k.loop(first, end, step, inits, iteration)[0])

    # No loops.

    def pointwise(self):
        """Loads and stores in any order, within a flat block whose index is divided."""
        k, rng = self.k, self.rng
        block = rng.choice([1, 4, 16, 32, 128, 128, 256, 1024])
        row, self.warps = self.program(1, 2, 3, *([9, 17] * (block <= 128))), rng.choice([1, 2, 4, 4, 8])
        slabs, lanes = Slabs(k, prod(self.grid), 4 * block), k.arange(block)
        index, width = row * block + lanes, rng.choice([2, 4, 8, 16, 32, 7])
        count = prod(self.grid) * block - rng.choice([0, 0, 1, 16])
        mask = index < k.number(count) if self.chance(0.5) else None
        transposed = lanes % width * (block // width) + lanes // width if block % width == 0 else lanes
        places, values = [lanes, lanes, transposed, lanes * 2, k.constant(block - 1) - lanes], []
        hashed = index * 0x61C88647 * 77 + k.extreme()
        repeats = [index % width % block, index // width % block, hashed % width * 0 + (hashed & block - 1)]

        def load():
            slab, part = slabs.any(0.7), index % width < rng.randint(1, width)
            match rng.randrange(5):
                case 0:
                    stride = rng.choice([2, 4])
                    for place in rng.sample(range(stride), stride):
                        pointers = slab._replace(is_flat=True).at(row, lanes * stride + place)
                        values.append(converted_load(pointers))
                        if k.is_odd(0.1):
                            store()
                case 1:
                    pointers = slab.at(row, rng.choice(places))
                    values.append(slabs.load(pointers, mask))
                    if k.is_odd(0.3):
                        store()
                    branch = slabs.load(pointers, all_of(mask, part))
                    values.append(self.where(part if self.chance(0.6) else None, branch, values[-1] + 1))
                case 2:
                    value = converted(slabs.load(slab.at(row, rng.choice(repeats)), None), f32)
                    values.append(converted(k.op(tt.PreciseSqrt, value * value), slabs.number))
                case 3:
                    values.append(slabs.looked_up(slabs.load(slab.at(row, rng.choice(places)), mask), mask))
                case 4:
                    wide = converted(rng.choice(places), rng.choice([i32, i64]))
                    values.append(slabs.load(slab.at(row, wide - 1), all_of(mask, wide >= 1)))

        def converted_load(pointers):
            is_boolean = pointers.type.element.pointee is i1
            return (
                slabs.load(pointers, mask)
                if is_boolean
                else converted(k.load(pointers, mask, mask and 1), slabs.number)
            )

        def mixed():
            return reduce(add, [value * (2 * number + 1) for number, value in enumerate(values)])

        def store():
            pointers = slabs.any().at(row, rng.choice(places))
            self.sometimes(lambda: slabs.store(pointers, mixed(), mask))

        for _ in range(rng.randint(1, 3)):
            load()
            if self.chance(0.4):
                store()
        if self.chance(0.3):
            slabs.report(row, self.total(mixed()))
        slabs.report(row, k.scan(mixed()) if self.chance(0.1) else mixed(), mask)

    def general(self):
        """Any statement on many tiny programs, or one of Inductor's on a few."""
        g, rng = Generator(self.rng), self.rng
        is_tiny, self.k = self.chance(0.6), g.k
        if is_tiny:
            g.grid = rng.choice([(7, 1, 1), (9, 1, 1), (17, 1, 1), (33, 1, 1), (9, 2, 1), (5, 1, 2)])
            g.sizes, g.largest_tile, g.fuel = rng.choices([1, 2, 4, 8, 16, 32], k=3), 256, min(g.fuel, 4)
            g.programs = [Counter(g.k.program_id(axis), count) for axis, count in zip("xyz", g.grid)]
            g.k.counters = [counter for counter in g.programs if counter.count > 1]
        for _ in range(rng.choice([1, 1, 2])):
            g.store_anything() if is_tiny else flattened.rearrange(g)
        self.grid, self.warps = tuple(g.grid), max(g.warps, min(g.largest // 512, 16))


class Walks:
    """Loops along the same rows. Each leaves a small number for each row, which the next one uses."""

    def __init__(self, owner, slabs, row, row_mask, block, most_sources=2):
        self.owner, self.k, self.rng, self.slabs = owner, owner.k, owner.rng, slabs
        self.row, self.row_mask, self.block = row, row_mask, block
        k, rank = self.k, row.type.rank or 1
        self.index, self.carries = i64 if k.chance(0.15) else i32, k.is_odd(0.15)
        self.lanes = converted(k.along(k.arange(block), rank - 1, rank), self.index)
        self.shape = (*row.type.shape[:-1], block)
        self.sources = [slabs.any(0.2) for _ in range(self.rng.randint(1, most_sources))]

    def several(self):
        k, slabs, count = self.k, self.slabs, self.rng.choice([1, 2, 2, 2, 2, 3])
        known = k.constant(1, slabs.number)
        for number in range(count):
            is_last = number == count - 1
            stores = k.chance(0.8 if is_last else 0.15)
            known = self.walk(known, stores, reduces=not (is_last and stores) or k.chance(0.2))
            if slabs.length and k.is_odd(0.15):
                place = k.constant(self.rng.randrange(slabs.length))
                slabs.store(slabs.any(0.8).at(self.row, place), known, self.row_mask)

    def walk(self, known, stores, reduces):
        k, rng, slabs, where = self.k, self.rng, self.slabs, self.owner.where
        length = rng.randint(0, slabs.length) // 16 * 16 if k.is_odd(0.08) else slabs.length
        first = rng.choice([16, 3, self.block]) if k.is_odd(0.06) else 0
        lower, size = k.number(first, self.index) if first else k.constant(0, self.index), k.number(length, self.index)
        is_masked = (length - first) % self.block or k.chance(0.7)
        places = [*self.sources, *([slabs.any(0.4)] if stores else [])]
        kinds = rng.choices(["sum", "any", "last", "restart"], [8, 2, 2, 1], k=rng.randint(1, 2)) if reduces else []
        elements = {"any": i1, "last": self.index}
        inits = [k.constant(0, elements.get(kind, slabs.number), self.shape) for kind in kinds]

        def step(start, *carried):
            position = self.lanes + start
            mask = all_of(position < size if is_masked else None, self.row_mask)
            pointers = carried[len(kinds) :] or [slab.at(self.row, position) for slab in places]
            values = [slabs.load(at, mask) for at in pointers[: len(self.sources)]]
            value = reduce(add, values) + known
            if k.is_odd(0.1):
                value = value + slabs.looked_up(values[0], mask)
            if stores:
                slabs.store(pointers[-1], value, mask)
                value = value + slabs.load(pointers[0], mask) if k.is_odd(0.1) else value
            is_large = converted(value, i32) >= 6
            updates = {
                "sum": lambda old: old + value,
                "any": lambda old: k.op(arith.XOrI, old, is_large),
                "last": lambda old: where(is_large, position, old),
                "restart": lambda old: where(start.compare("eq", lower), value * 2, old + value),
            }
            news = [
                where(None if k.is_odd(0.05) else mask, updates[kind](old), old) for kind, old in zip(kinds, carried)
            ]
            return [*news, *(at + self.block * slab.stride for at, slab in zip(carried[len(kinds) :], places))]

        starts = [slab.at(self.row, self.lanes + lower) for slab in places if self.carries]
        for tile in k.loop(lower, size, k.constant(self.block, self.index), inits + starts, step)[: len(kinds)]:
            if k.chance(0.4):
                slabs.report(self.row, tile, self.row_mask)
            total = self.owner.total(converted(tile, slabs.number if tile.type.element.is_float else i32))
            slabs.report(self.row, total, self.row_mask)
            known = converted(small(total), slabs.number)
        return known


STYLES = {
    Streaming.long_rows: 35,
    Streaming.huge_rows: 1,
    Streaming.columns: 8,
    Streaming.row_by_row: 15,
    Streaming.pointwise: 27,
    Streaming.general: 18,
}
