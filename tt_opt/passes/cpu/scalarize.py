"""Fusion: each tile is evaluated inside the loops that consume it, and so no tile is left.

    %v = ttc.generate { ^(%i): tt.load %x + %i }            ttc.nest { ^(%i):
    %w = ttc.generate { ^(%i): %v[%i] * %v[%i] }     =>       %v = tt.load %x + %i
    ttc.nest { ^(%i): tt.store %y + %i, %w[%i] }              tt.store %y + %i, %v * %v }

A formula gives the same later on, unless memory that it reads is written meanwhile. All of the caller's memory counts
as one, since any two pointers may alias. So a tile goes through a buffer if such a write comes before its last use. (A
nest that writes what it reads itself is left to `guard-overlaps`.)

A tile also gets a buffer if it is costly and would be computed more than once, or if it is made of very many loads.
Where possible, the first nest that computes it stores it on the side.
"""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import arith, math, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.attributes import UNIT
from tt_opt.ir.core import Block, Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import CONSTANT, TERMINATOR
from tt_opt.passes.cpu import buffers
from tt_opt.passes.cpu.buffers import Memory
from tt_opt.passes.cpu.scalars import Scalars, folded
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_WORTH_A_BUFFER = 4  # In vector instructions: a store and a load cost less.
_MAX_LOADS = 32  # More in one loop would run out of registers for their addresses, and be slow to compile.
# Addresses and masks cost nothing: only as formulas can they be seen to be contiguous, or true.
_FREE = (
    *(arith.AddI, arith.SubI, arith.MulI, arith.DivSI, arith.RemSI, arith.CmpI, arith.ExtSI, arith.ExtUI, arith.TruncI),
    *(tt.AddPtr, ttc.Extract, tt.Bitcast, arith.Bitcast),
)
_COSTLY = (arith.DivF, arith.RemF, tt.PreciseDivF, tt.ApproxDivF, math.FloatUnary, math.PowF, tt.ExternElementwise)

Index = tuple[Value, ...]


@register_pass("scalarize", target="cpu", aliases=("triton-cpu-scalarize",))
def run(module: Module, options: Options) -> None:
    """Evaluate each tile inside the loops that consume it, with buffers only where they pay or are needed."""
    if not has_tiles(module, options):
        return
    erase_dead_ops(module)
    for op in module.walk():
        if not isinstance(op, ttc.Generate) and any(result.type.is_tensor for result in op.results):
            raise op.error(f"'{op.name}' cannot be compiled for a CPU")
    with deep_recursion(len(module.walk())):
        for function in module.functions:
            for block in function.region.blocks:
                _Fusion({}).fuse_block(block)
    erase_dead_ops(module)
    module.attrs[markers.SCALARIZED] = UNIT


@contextmanager
def deep_recursion(ops: int) -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 4 * ops)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


class _Facts(NamedTuple):
    """Of one element of a tile. The totals include the tiles that it is made from."""

    own_cost: int
    own_reads: frozenset[Memory]
    cost: int
    reads: frozenset[Memory]
    loaders: frozenset[ttc.Generate]  # The tiles that read the caller's memory.

    @property
    def is_costly(self) -> bool:
        return self.own_cost > 0 and self.cost >= _WORTH_A_BUFFER


def _own_cost(tile: ttc.Generate) -> int:
    ops = [op for op in tile.body if not op.traits & (CONSTANT | TERMINATOR) and not isinstance(op, _FREE)]
    if tile.result.type.element.is_pointer or tile.result.type.element.bits == 1:
        ops = [op for op in ops if isinstance(op, tt.Load)]
    is_view = len(tile.find(ttc.Extract)) == 1 and isinstance(tile.body.terminator.operands[0].op, ttc.Extract)
    if is_view or any(isinstance(op, tt.Load) for op in ops):  # The rest is index arithmetic.
        return sum(isinstance(op, tt.Load) for op in ops)
    return sum(_WORTH_A_BUFFER if isinstance(op, _COSTLY) and not isinstance(op, math.AbsF) else 1 for op in ops)


def _sources(op: Op) -> list[ttc.Generate]:
    """The tiles from outside `op` that it uses, once for each use."""
    tiles = [value.op for inner in op.walk() for value in inner.operands if isinstance(value.op, ttc.Generate)]
    return [tile for tile in tiles if not op.contains(tile)]


class _Fusion:
    """Works through one block. `facts` is shared with the blocks around it."""

    def __init__(self, facts: dict[ttc.Generate, _Facts]) -> None:
        self._facts = facts
        self.tiles: list[ttc.Generate] = []  # Those defined so far that still have users.
        self.place: dict[Op, int] = {}
        self.writes: list[tuple[int, set[Memory]]] = []
        self.now = 0

    def facts(self, tile: ttc.Generate) -> _Facts:
        if tile not in self._facts:
            own_cost, own_reads = _own_cost(tile), frozenset(buffers.reads(tile))
            cost, reads, loaders = own_cost, own_reads, frozenset([tile] if None in own_reads else [])
            for source in _sources(tile):
                facts = self.facts(source)
                cost, reads = min(cost + facts.cost, _WORTH_A_BUFFER), reads | facts.reads
                loaders |= facts.loaders
            self._facts[tile] = _Facts(own_cost, own_reads, cost, reads, loaders)
        return self._facts[tile]

    def fuse_block(self, block: Block) -> None:
        ops = list(block)
        self.place = {op: place for place, op in enumerate(ops)}
        written = {op: buffers.writes(op) for op in ops}
        self.writes = [(self.place[op], memory) for op, memory in written.items() if memory]
        has_many_loads = sum(isinstance(op, ttc.Generate) and None in buffers.reads(op) for op in ops) > _MAX_LOADS
        for self.now, op in enumerate(ops):
            if isinstance(op, ttc.Generate):
                self.tiles.append(op)
                if has_many_loads and len(self.facts(op).loaders) > _MAX_LOADS:
                    self.save(op, ops[self.now + 1])
            elif isinstance(op, ttc.Nest):
                self._fuse_nest(op, written[op])
            elif isinstance(op, ttc.Dot):
                m, n, k = op.shape
                _Inliner(self, op, op.a.block, m * k).rewrite()
                _Inliner(self, op, op.b.block, k * n).rewrite()
                self._save_readers(op, written[op])
            elif isinstance(op, ttc.Extract):
                if isinstance(op.src.op, ttc.Generate):
                    inliner = _Inliner(self, op, None, 0)
                    op.replace_with(inliner.element(op.src.op, tuple(op.indices)))
            else:
                self._fuse_other(op, written[op])

    def _fuse_nest(self, nest: ttc.Nest, written: set[Memory]) -> None:
        inliner = _Inliner(self, nest, nest.body, prod(nest.shape), nest.indices)
        inliner.rewrite()
        self._save_readers(nest, written, inliner.whole)  # First, as it would not see what the nest keeps.
        self._keep_on_the_side(nest, inliner)

    def _fuse_other(self, op: Op, written: set[Memory]) -> None:
        if op.regions:
            self._save_costly(op, _sources(op), set())
        self._save_readers(op, written)
        if isinstance(op, scf.For | scf.While | scf.If):
            for block in [block for region in op.regions for block in region.blocks]:
                _Fusion(self._facts).fuse_block(block)
        for tile in [value.op for value in op.operands if isinstance(value.op, ttc.Generate)]:
            if not isinstance(op, tt.Return):
                raise op.error(f"'{op.name}' cannot be compiled for a CPU")
            _Inliner(self, op, tile.body, tile.result.type.size).rewrite()
            tile.move_before(op)

    def _save_costly(self, before: Op, tiles: Iterable[ttc.Generate], seen: set[ttc.Generate]) -> None:
        """What a loop or a branch takes from outside is computed once, outside."""
        for tile in tiles:
            if tile not in seen and tile.parent is before.parent:
                seen.add(tile)
                if self.facts(tile).is_costly:
                    self.save(tile, before)
                else:
                    self._save_costly(before, _sources(tile), seen)

    def _drop_unused(self) -> None:
        for tile in reversed(self.tiles):
            if tile.parent and not tile.result.users:
                tile.erase()
        self.tiles = [tile for tile in self.tiles if tile.parent]

    def _save_readers(self, before: Op, written: set[Memory], skipped: Container[Op] = ()) -> None:
        if written:
            self._drop_unused()
            for tile in reversed(self.tiles):
                if tile.parent and tile.result.users and tile not in skipped and self.facts(tile).own_reads & written:
                    self.save(tile, before)

    def save(self, tile: ttc.Generate, before: Op) -> None:
        """Compute a tile into a buffer, with a nest of its own."""
        b = Scalars.ahead_of(before).located_at(tile)
        buffer = b.alloc(tile.result.type.element, tile.result.type.size)
        nest = b.write([buffer], [tile.result])
        assert isinstance(nest, ttc.Nest)
        inliner = _Inliner(self, nest, nest.body, tile.result.type.size, nest.indices)
        inliner.rewrite()
        self._read_from(tile, buffer)
        self._keep_on_the_side(nest, inliner, skipped=tile)

    def _read_from(self, tile: ttc.Generate, buffer: Value) -> None:
        for op in reversed(list(tile.body)):
            op.erase()
        b = Scalars(tile.body, None, tile)
        b.create(ttc.Yield, [b.load(b.cell(buffer, tile.indices, tile.result.type.shape))])
        self._facts.clear()

    def _keep_on_the_side(self, nest: ttc.Nest, inliner: "_Inliner", skipped: Op | None = None) -> None:
        """Goes from the last tile to the first, so that what is kept makes its sources unnecessary."""
        last_use: dict[Op, int] = {}
        facts = {tile: self.facts(tile) for tile in inliner.whole}
        for tile in reversed(self.tiles):
            if tile.parent is None:
                continue
            users = [user.ancestor_in(tile.block) for user in tile.result.users]
            if not users:
                tile.erase()
                continue
            last = last_use[tile] = max(last_use.get(user, self.place.get(user, self.now)) for user in users if user)
            if tile is skipped or tile not in facts or not facts[tile].own_cost:
                continue
            written = {memory for place, memories in self.writes if self.now <= place < last for memory in memories}
            if facts[tile].is_costly or facts[tile].reads & written:
                index, element = inliner.whole[tile]
                buffer = Scalars.ahead_of(nest).located_at(tile).alloc(element.type, tile.result.type.size)
                b = Scalars.ahead_of(nest.body.terminator).located_at(tile)
                b.store(b.cell(buffer, index, tile.result.type.shape), element)
                self._read_from(tile, buffer)


class _Inliner:
    """Replaces the extracts in a block by the formulas of their tiles. `indices` are given if it may keep tiles."""

    def __init__(
        self, fusion: _Fusion, root: Op, block: Block | None, size: int, indices: Sequence[Value] = ()
    ) -> None:
        self.fusion, self.root, self.block, self.size = fusion, root, block, size
        self.b = Scalars(block, block.first, root) if block else Scalars.ahead_of(root)
        self.indices = {index for index, extent in zip(indices, getattr(root, "shape", ())) if extent > 1}
        self.may_keep = bool(indices)
        self.elements: dict[ttc.Generate, dict[Index, Value]] = {}
        self.whole: dict[ttc.Generate, tuple[Index, Value]] = {}  # The tiles of which each element is computed once.

    def rewrite(self) -> None:
        assert self.block is not None
        for op in self.block:
            if isinstance(op, ttc.Extract) and isinstance(op.src.op, ttc.Generate):
                self.b.anchor = op
                element = self.element(op.src.op, tuple(op.indices))
                op.replace_with(element)

    def _is_paired(self, shape: Sequence[int], index: Index) -> bool:
        """Whether two neighbouring lanes want each element, as in a join. `--share-pairs` decides about those."""
        halved = index[-1].defined_by(arith.ShRUI)
        is_halved = halved is not None and isinstance(self.root, ttc.Nest) and halved.lhs is self.root.indices[-1]
        return is_halved and 2 * prod(shape) == self.size

    def element(self, tile: ttc.Generate, index: Index) -> Value:
        shape = tile.result.type.shape
        index = tuple([self.b.value(folded(i) if extent > 1 else 0) for i, extent in zip(index, shape)])
        known = self.elements.setdefault(tile, {})
        if index in known:
            return known[index]
        own = [i for i, extent in zip(index, shape) if extent > 1]
        is_all = prod(shape) == self.size  # A smaller nest takes only the first elements.
        is_whole = self.may_keep and is_all and len(own) == len(self.indices) and set(own) == self.indices
        if tile.parent is self.root.parent and self.fusion.facts(tile).is_costly:
            is_repeated = bool(known) or (prod(shape) < self.size and not self._is_paired(shape, index))
            if is_repeated or (not is_whole and len(tile.result.users) > 1):
                self.fusion.save(tile, self.root)
                self.whole.pop(tile, None)
        mapping = dict(zip(tile.indices, index))
        *ops, end = tile.body
        # Saving a source may rewrite tiles further up, but never this one: its ops stay valid.
        for op in ops:
            operands = [mapping.get(value, value) for value in op.operands]
            if isinstance(op, ttc.Extract) and isinstance(op.src.op, ttc.Generate):
                mapping[op.result] = self.element(op.src.op, tuple(operands[1:]))
            else:
                mapping.update(zip(op.results, self.b.copy(op, operands)))
        known[index] = element = mapping.get(end.operands[0], end.operands[0])
        if is_whole:
            self.whole[tile] = index, element
        return element
