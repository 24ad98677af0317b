"""Random valid kernels whose results do not depend on how a compiler orders or fuses the arithmetic.

Integers wrap. A float is asked for with a `bound`: it must be a whole number of at most that size, which its type holds
exactly, and so do all partial sums. A float with no bound may be anything, and only meets exactly defined operations.
"""

from contextlib import contextmanager
from math import inf, isqrt, prod

from kernel_builder import Expr

from fuzzing.accesses import Counter, RandomKernel, Window
from fuzzing.products import DOT_OPERANDS, FP8, Products
from tt_opt.dialects import arith, cf, math, scf, tt
from tt_opt.ir import Builder
from tt_opt.ir.types import bf16, f16, f32, f64, i1, i8, i16, i32, i64

INTEGERS = [i8, i16, i32, i32, i32, i64]
FLOATS = [f16, f16, bf16, f32, f32, f32, f64]
INTEGER_OPS = [arith.AddI, arith.AddI, arith.SubI, arith.MulI, arith.AndI, arith.OrI, arith.XOrI]
INTEGER_OPS += [arith.MinSI, arith.MaxSI, arith.MinUI, arith.MaxUI]
EXTREMES = [arith.MaxNumF, arith.MinNumF, arith.MaximumF, arith.MinimumF]
LARGEST_TILE = 1 << 13
MOST_REPEATS = 48


def exact_up_to(element):
    return 2 ** min(element.mantissa_bits + 1, 22) if element.is_float else inf


class Generator:
    def __init__(self, rng):
        self.rng, self.k, self.chance = rng, RandomKernel(rng), lambda probability: rng.random() < probability
        self.fuel, self.scopes, self.largest = rng.choice([4, 8, 12, 20, 30]), [[]], 1
        self.sizes = [rng.choice([1, 2, 4, 8, 16, 16, 32, 32, 32, 64, 64, 128]) for _ in range(3)]
        self.grid = [rng.choice(counts) for counts in ([1, 2, 2, 3, 5], [1, 1, 2], [1, 1, 1, 1, 2])]
        self.programs = [Counter(self.k.program_id(axis), count) for axis, count in zip("xyz", self.grid)]
        if self.chance(0.25):  # One axis of the grid stands for two.
            (x, y, z), flat = self.grid, self.programs[0].value
            self.grid, columns = [x * y, 1, z], self.k.number(y)
            self.programs[:2] = Counter(flat // columns, x), Counter(flat % columns, y)
        self.k.counters += [counter for counter in self.programs if counter.count > 1]

    def kernel(self):
        if self.chance(0.05):
            self.return_early()
        if self.chance(0.35):
            Products(self).kernel()
        else:
            for _ in range(self.rng.choice([1, 1, 2, 3])):
                self.statement()
        return self.k.text

    # Statements.

    def statement(self):
        if self.chance(0.12) and self.may_loop():
            with self.loop():
                return self.statement()
        if self.chance(0.06):
            branch = self.k.b.create(scf.If, self.value((), i1).value)
            with self.block(branch.then_region.add_block()):
                return self.statement()
        shape, element = self.shape(), self.rng.choice([*INTEGERS, *FLOATS, *FLOATS, *FP8])
        if element in (i32, i64, f32) and self.chance(0.2):
            return self.atomic(shape, element)
        if computes(element) and self.chance(0.1):
            return self.in_place(shape, element)
        self.store(self.value(shape, element, inf if self.chance(0.25) else exact_up_to(element)))
        return None

    def store(self, value, moves=None):
        shape = value.type.shape
        condition = self.value(shape, i1) if self.chance(0.1) else None
        Window(self.k, shape, value.type.element, "small1", is_store=True, moves=moves).store(value, condition)

    def atomic(self, shape, element):
        """Either programs meet on the same elements, or each has its own and stores what it found there."""
        kind = "fadd" if element.is_float else self.rng.choice(["add", "add", "max", "min", "umax", "xor", "or", "and"])
        value, is_own = self.value(shape, element, 1000), self.chance(0.3)
        window = Window(self.k, shape, element, "small7", is_store=is_own)
        found = window.update(kind, value)
        if is_own and found:
            mask = window.mask(window.ragged)
            self.store(self.k.op(arith.Select, mask, found, value) if mask else found)

    def in_place(self, shape, element):
        window = Window(self.k, shape, element, "small7", is_store=True)
        pointers, mask = window.pointers(), window.mask(window.ragged)
        self.k.store(pointers, self.k.load(pointers, mask) + self.value(shape, element, 100), mask)

    def return_early(self):
        k = self.k
        leave, stay = k.function.region.add_block(), k.function.region.add_block()
        k.b.create(cf.CondBranch, self.value((), i1).value).successors = [leave, stay]
        k.b.anchor.erase()
        Builder.at_end(leave).create(tt.Return)
        k.b = Builder.before(Builder.at_end(stay).create(tt.Return))

    # Control flow.

    @contextmanager
    def block(self, block, end=scf.Yield):
        terminator = Builder.at_end(block).create(end)
        self.scopes.append([])
        with self.k.inserting(Builder.before(terminator)):
            yield terminator
        self.scopes.pop()

    def may_loop(self):
        return prod(counter.count for counter in self.k.counters) * 4 <= MOST_REPEATS and len(self.scopes) < 4

    @contextmanager
    def loop(self, step=None, most_trips=6):
        rng, k = self.rng, self.k
        trips = min(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 6]), most_trips)
        first, step = (0, step) if step else (rng.choice([0, 0, 0, 3]), rng.choice([1, 1, 2, 3, *self.sizes]))
        upper = k.number(max(first + trips * step - rng.choice([0, 0, rng.randrange(step)]), 0))
        if self.chance(0.15):  # The trip count differs between programs.
            upper = k.op(arith.MinSI, upper, self.programs[0].value * step + (first + step))
        loop = scf.for_loop(k.b, k.constant(first).value, upper.value, k.constant(step).value)
        for name, number, probability in [
            ("tt.num_stages", rng.randint(1, 4), 0.3),
            ("tt.loop_unroll_factor", 2, 0.05),
        ]:
            if self.chance(probability):
                loop.attrs[name] = number
        k.counters.append(Counter(Expr(k, loop.induction), max(trips, 1), first, step, loop))
        with self.block(loop.body):
            yield loop
        k.counters.pop()

    def carry(self, first, update, step=None):
        with self.loop(step) as loop:
            carried = Expr(self.k, loop.add_carried(first.value))
            loop.set_yielded(carried.value.index - 1, update(carried).value)
        return Expr(self.k, loop.results[carried.value.index - 1])

    def looped(self, shape, element, bound):
        if not self.may_loop() or not computes(element) or bound < 8:
            return None
        share, style = exact_up_to(element) // 8 if bound == inf else bound // 8, self.rng.random()
        share = share if element.is_float else inf

        def update(carried):
            if style < 0.4 and (dot := self.dot(shape, element, 2 * share, carried)):
                return dot
            self.scopes[-1].append((carried, 8 * share))
            return carried + self.value(shape, element, share) if style < 0.8 else self.value(shape, element, 8 * share)

        return self.carry(self.value(shape, element, share), update)

    def repeated_while(self, shape, element, bound):
        if len(self.scopes) > 2:
            return None
        k, bound = self.k, min(bound, exact_up_to(element))
        inits = [k.number(self.rng.randrange(4)), self.value(shape, element, bound)]
        types = [init.type for init in inits]
        loop = k.b.create(scf.While, [init.value for init in inits], types=types)
        before, after = (region.add_block(types) for region in loop.regions)
        with k.inserting(Builder.at_end(before)):
            k.b.create(scf.Condition, Expr(k, before.args[0]).compare("sgt", 0).value, list(before.args))
        with self.block(after) as end:
            self.scopes[-1].append((Expr(k, after.args[1]), bound))
            end.values = [(Expr(k, after.args[0]) - 1).value, self.value(shape, element, bound).value]
        return Expr(k, loop.results[1])

    def branched(self, shape, element, bound):
        if len(self.scopes) > 3:
            return None
        branch = self.k.b.create(scf.If, self.value((), i1).value, types=[element.with_shape(shape)])
        for region in branch.regions:
            with self.block(region.add_block()) as end:
                end.values = [self.value(shape, element, bound).value]
        return Expr(self.k, branch.results[0])

    # Values.

    def shape(self):
        while True:
            rank = self.rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4])
            shape = tuple(self.rng.choice(self.sizes) for _ in range(rank))
            shape = (self.rng.choice([256, 512, 1024, 2048]),) if rank == 1 and self.chance(0.4) else shape
            if prod(shape) <= LARGEST_TILE:
                return shape

    def value(self, shape, element, bound=inf):
        bound = inf if not element.is_float else bound if bound == inf else min(bound, exact_up_to(element))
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
        known = [entry for scope in self.scopes for entry in scope if entry[0].type.shape == shape]
        known = [(value, own) for value, own in known if value.type.element is element]
        if not known:
            return None
        value, own = self.rng.choice(known)
        return value if own <= bound else self.bounded(value, bound) if own < inf and computes(element) else None

    def bounded(self, value, bound):
        if not value.type.element.is_float:
            return value
        return self.k.op(arith.MinNumF, self.k.op(arith.MaxNumF, value, -bound), bound)

    def leaf(self, shape, element, bound):
        k, rng, small = self.k, self.rng, min(bound, self.rng.choice([1, 3, 7, 100]), exact_up_to(element))
        if element is i1:
            return self.compared(shape, element, bound)
        if element.is_int and self.chance(0.05):  # Whatever bits a float has.
            source = rng.choice([type for type in (*FP8, *FLOATS) if type.bits == element.bits])
            return k.make(tt.Bitcast, Window(k, shape, source, "any").load(0), type=element.with_shape(shape))
        if self.chance(0.1):
            return k.constant(rng.randint(-small, small), element, shape)
        if element is i32 and self.chance(0.4):
            return self.index(shape)
        contents = "any" if bound == inf and self.chance(0.7) else f"small{small}"
        condition = self.value(shape, i1) if self.fuel > 0 and self.chance(0.1) else None
        return Window(k, shape, element, contents).load(rng.choice([None, 0, 0, rng.randint(-small, small)]), condition)

    def index(self, shape):
        """Arithmetic on ranges and counters, of the kind that the axis analysis reasons about."""
        k, rng = self.k, self.rng
        total = rng.choice([k.number(rng.randrange(40)), *(counter.value for counter in k.counters)])
        for dim, size in enumerate(shape):
            if self.chance(0.8):
                part = k.along(k.arange(size, rng.choice([0, 0, size, 3])), dim, len(shape))
                total = total + (part if self.chance(0.6) else part * rng.choice([2, 16, -1, 3, *shape]))
            if self.chance(0.3):
                kind = rng.choice([arith.DivSI, arith.RemSI, arith.SubI, arith.AndI, arith.XOrI, arith.MulI])
                total = k.op(kind, total, rng.choice([1, 2, 3, 4, 8, 15, 16]))
            if self.chance(0.2):
                total = self.unravelled(total)
        return total.spread(shape)

    def unravelled(self, index):
        """Split by a size that is a parameter, and put together with another; sometimes in 64 bits."""
        size, pitch = (self.k.number(self.rng.choice([2, 3, 7, 16, 20, 48])) for _ in range(2))
        if is_wide := self.chance(0.3):
            index, size, pitch = (value.cast(arith.ExtSI, "i64") for value in (index, size, pitch))
        joined = index // size * pitch + index % size
        return joined.cast(arith.TruncI, "i32") if is_wide else joined

    def indexed(self, shape, element, bound):
        """A load at computed offsets."""
        if element is i1:
            return None
        k, small = self.k, min(bound, 100, exact_up_to(element))
        offsets, base = self.index(shape), k.buffer(f"small{small}", 512, element, True)
        if self.chance(0.5):
            return k.load(base + (offsets % 256 + 256))
        return k.load(base + offsets, (offsets >= 0) & (offsets < k.number(self.rng.choice([512, 48, 37]))), 0)

    def arithmetic(self, shape, element, bound):
        k, rng = self.k, self.rng
        if not element.is_float:
            a, b = self.value(shape, element), self.value(shape, element)
            if element is i1:
                return k.op(rng.choice([arith.AndI, arith.OrI, arith.XOrI]), a, b)
            if self.chance(0.12):
                return k.op(rng.choice([arith.DivSI, arith.DivUI, arith.RemSI, arith.RemUI]), a, (b & 63) + 1)
            if self.chance(0.1):  # By one even number of any size, which is neither 0 nor -1.
                divisor = k.op(arith.OrI, self.value((), element) & -2, 2)
                return k.op(rng.choice([arith.DivSI, arith.RemSI]), a, divisor)
            if self.chance(0.12):
                return k.op(rng.choice([arith.ShLI, arith.ShRSI, arith.ShRUI]), a, b & element.bits - 1)
            if element.bits >= 32 and self.chance(0.04):
                return k.op(tt.MulHiUI, a, b)
            return k.op(math.AbsI, a - b) if self.chance(0.04) else k.op(rng.choice(INTEGER_OPS), a, b)
        if element in FP8:
            return None
        if bound == inf or bound < 2 or self.chance(0.25):
            if self.chance(0.3):
                return k.op(rng.choice([arith.NegF, math.AbsF]), self.value(shape, element, bound))
            return k.op(rng.choice(EXTREMES), self.value(shape, element, bound), self.value(shape, element, bound))
        if self.chance(0.1):
            return k.op(
                tt.ClampF, self.value(shape, element, exact_up_to(element)), -bound, bound, propagate_nan="none"
            )
        if bound > 8 and self.chance(0.1):
            return k.op(math.Fma, *(self.value(shape, element, isqrt(bound // 2)) for _ in range(3)))
        kind = rng.choice([arith.AddF, arith.AddF, arith.SubF, arith.MulF])
        share = isqrt(bound) if kind is arith.MulF else bound // 2
        return k.op(kind, self.value(shape, element, share), self.value(shape, element, share))

    def compared(self, shape, element, bound):
        if element is not i1:
            condition = self.value(shape if self.chance(0.85) else (), i1)
            return self.k.make(arith.Select, condition, *(self.value(shape, element, bound) for _ in range(2)))
        source = self.rng.choice([*INTEGERS, *FLOATS])
        tests = "oeq one olt ole ogt oge une" if source.is_float else "eq ne slt sle sgt sge ult uge"
        bound = self.rng.choice([3, inf])
        return self.value(shape, source, bound).compare(
            self.rng.choice(tests.split()), self.value(shape, source, bound)
        )

    def convert(self, value, element):
        source, type = value.type.element, value.type.with_element(element)
        if source is element:
            return value
        if source in FP8 or element in FP8:
            return self.k.make(tt.FpToFp, value, type=type, **({"rounding": "rtne"} if element in FP8 else {}))
        if source.is_float and element.is_float and source.bits == element.bits:
            return self.convert(self.convert(value, f32), element)
        widens = source.bits < element.bits
        if source.is_float:
            kind = (arith.ExtF if widens else arith.TruncF) if element.is_float else arith.FPToSI
        elif element.is_float:
            kind = arith.UIToFP if source is i1 else arith.SIToFP
        else:
            kind = self.rng.choice([arith.ExtSI, arith.ExtUI]) if widens else arith.TruncI
        return self.k.make(kind, value, type=type)

    def converted(self, shape, element, bound):
        source = self.rng.choice([f16, f32] if element in FP8 else [i1, *INTEGERS, *FLOATS, *FP8])
        if element is i1 or (source in FP8 and element not in (f16, f32)):
            return None
        value = self.value(shape, source, bound if element.is_float else 127)
        if element.is_float and not source.is_float and source is not i1 and bound < inf:
            value = value % (min(bound, 100) + 1)
        return self.convert(value, element)

    def broadcast(self, shape, element, bound):
        if not shape:
            return None
        dim = self.rng.randrange(len(shape))
        source = self.value(shape[:dim] + shape[dim + 1 :] if self.chance(0.85) else (), element, bound)
        return (self.k.make(tt.ExpandDims, source, axis=dim) if source.type.shape else source).spread(shape)

    def transposed(self, shape, element, bound):
        if len(shape) < 2:
            return None
        order = (1, 0) if len(shape) == 2 else tuple(self.rng.sample(range(len(shape)), len(shape)))
        source = tuple(shape[order.index(dim)] for dim in range(len(shape)))
        return self.k.make(tt.Trans, self.value(source, element, bound), order=order)

    def reshaped(self, shape, element, bound):
        bits = prod(shape).bit_length() - 1
        cuts = [0, *sorted(self.rng.randint(0, bits) for _ in range(self.rng.randrange(3))), bits]
        source = tuple(1 << (end - start) for start, end in zip(cuts, cuts[1:]))
        if not shape or source == shape:
            return None
        return self.k.make(tt.Reshape, self.value(source, element, bound), type=element.with_shape(shape))

    def joined(self, shape, element, bound):
        if not shape or shape[-1] < 2 or len(shape) > 3:
            return None
        half = (*shape[:-1], shape[-1] // 2)
        pairs = self.k.make(tt.Join, self.value(half, element, bound), self.value(half, element, bound))
        return self.k.make(tt.Reshape, pairs, type=element.with_shape(shape))

    def split(self, shape, element, bound):
        if not 1 <= len(shape) <= 3 or prod(shape) * 2 > LARGEST_TILE:
            return None
        halves = self.k.make(tt.Split, self.value((*shape, 2), element, bound))
        self.scopes[-1] += [(half, bound) for half in halves]
        return self.rng.choice(halves)

    def gathered(self, shape, element, bound):
        axis, size = self.rng.randrange(len(shape) or 1), self.rng.choice(self.sizes)
        source = (*shape[:axis], size, *shape[axis + 1 :])
        if not shape or prod(source) > LARGEST_TILE or element is i1:
            return None
        return self.k.make(tt.Gather, self.value(source, element, bound), self.value(shape, i32) & size - 1, axis=axis)

    def counted(self, shape, element, bound):
        if element is not i32 or len(shape) != 1 or shape[0] > 256:
            return None
        source = (self.rng.choice([*self.sizes, 256]),)
        mask = self.value(source, i1) if self.chance(0.4) else None
        return self.k.make(tt.Histogram, self.value(source, i32) & shape[0] - 1, mask, type=i32.with_shape(shape))

    def _combiner(self, element, bound, count):
        """The function, and the bound on what it combines."""
        if not element.is_float:
            kind = self.rng.choice([arith.AndI, arith.OrI, arith.XOrI] if element is i1 else INTEGER_OPS)
            kind = arith.AddI if kind is arith.SubI else kind
        elif count <= bound < inf and self.chance(0.7):
            kind, bound = arith.AddF, bound // count
        else:
            kind = self.rng.choice(EXTREMES)
        return lambda a, b: self.k.op(kind, a, b), bound

    def reduced(self, shape, element, bound):
        k, axis, size = self.k, self.rng.randint(0, len(shape)), self.rng.choice(self.sizes + [512] * (not shape))
        source = (*shape[:axis], size, *shape[axis:])
        if element in FP8 or len(source) > 3 or prod(source) > LARGEST_TILE:
            return None
        if element is i32 and self.chance(0.3):

            def argmax(a, i, b, j):
                wins = k.op(arith.OrI, a.compare("ogt", b), a.compare("oeq", b) & (i < j))
                return [k.op(arith.Select, wins, a, b), k.op(arith.Select, wins, i, j)]

            positions = k.along(k.arange(size), axis, len(source)).spread(source)
            return k.reduce([self.value(source, self.rng.choice(FLOATS), 7), positions], argmax, axis)[1]
        combine, bound = self._combiner(element, bound, size)
        return k.reduce(self.value(source, element, bound), combine, axis)

    def scanned(self, shape, element, bound):
        if not shape or element in FP8:
            return None
        axis, reverse = self.rng.randrange(len(shape)), self.chance(0.3)
        if element in INTEGERS and self.chance(0.3):  # Composing x -> a * x + b does not commute.
            sources = [self.k.op(arith.OrI, self.value(shape, element), 1), self.value(shape, element)]
            return self.k.scan(sources, lambda a, b, c, d: [a * c, b * c + d], axis, reverse)[1]
        combine, bound = self._combiner(element, bound, shape[axis])
        return self.k.scan(self.value(shape, element, bound), combine, axis, reverse)

    def dot(self, shape, element, bound, addend=None):
        if len(shape) not in (2, 3) or element not in DOT_OPERANDS:
            return None
        operand, depth = self.rng.choice(DOT_OPERANDS[element]), self.rng.choice([*self.sizes, 16, 32])
        half = min(bound, exact_up_to(element), 1 << 22) // 2
        share = min(isqrt(int(half) // depth), 3 if operand in FP8 else 100)
        left, right = (*shape[:-1], depth), (*shape[:-2], depth, shape[-1])
        if not share or max(prod(left), prod(right)) > LARGEST_TILE or prod(shape) * depth > 1 << 19:
            return None
        a, b = self.value(left, operand, share), self.value(right, operand, share)
        # Hopper's fp8 tensor cores keep only some 13 bits of a sum.
        if operand in FP8:
            total = self.dot_of(a, b, self.k.constant(0, element, shape), may_be_imprecise=False)
            return self.k.op(arith.MaxNumF, total, -half) + addend if addend else total
        addend = addend or (
            self.value(shape, element, half) if self.chance(0.4) else self.k.constant(0, element, shape)
        )
        return self.dot_of(a, b, addend)

    def dot_of(self, a, b, addend, may_be_imprecise=True):
        precision = self.rng.choice(["ieee", "tf32", "tf32", "tf32x3"]) if a.type.element is f32 else "tf32"
        imprecise = self.rng.choice([2**30, 2**30, 32]) if a.type.element in FP8 and may_be_imprecise else 0
        return self.k.make(tt.Dot, a, b, addend, input_precision=precision, max_num_imprecise_acc=imprecise)


def computes(element):
    return element is not i1 and element not in FP8


PRODUCTIONS = {
    Generator.arithmetic: 20,
    Generator.compared: 5,
    Generator.converted: 9,
    Generator.broadcast: 8,
    Generator.transposed: 6,
    Generator.reshaped: 4,
    Generator.joined: 2,
    Generator.split: 2,
    Generator.gathered: 2,
    Generator.counted: 5,
    Generator.indexed: 3,
    Generator.reduced: 10,
    Generator.scanned: 4,
    Generator.dot: 20,
    Generator.looped: 8,
    Generator.repeated_while: 1,
    Generator.branched: 2,
}
