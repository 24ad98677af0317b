"""Which accesses of one program to global memory may be to the same byte from different threads.

To the language an access is one step of the whole program, so such a pair needs a barrier. The usual pairs need none:

    x = load(p + i * 128 + arange(128))        Whatever i is, an address has the same remainder by 128 in both
    store(p + i * 128 + arange(128), x)        accesses. With one layout, it then belongs to the same thread.

Remainders by a power of two, and small differences, stay what they are when an offset overflows.
"""

from __future__ import annotations

from collections import Counter
from math import gcd
from typing import NamedTuple

from tt_opt.analysis.integers.access import AccessAnalysis, Affine
from tt_opt.analysis.integers.polynomial import Poly
from tt_opt.analysis.origins import address_of, bases_of, roots_of
from tt_opt.analysis.scratch import copy_bits, layout_at
from tt_opt.dialects import scf, tt
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.traits import BY_ELEMENT, COPY_GROUP, GLOBAL, PURE, READ, WRITE
from tt_opt.ir.types import Shape, pointee
from tt_opt.layout import LinearLayout
from tt_opt.passes.pipelining.dependences import innermost_loops
from tt_opt.passes.synchronization.pending import Conduct

_MAX_SWEEPS = 12  # Each pair of them is compared. A loop with more has enough work to hide its barriers.
_MAX_TILE = 1 << 30  # In elements. No two places in it are the same to an offset of 32 bits.


class Tile(NamedTuple):
    """The elements from `base + start + offset + k * step` on, for some integer k, at constant strides."""

    base: Value
    start: Poly
    offset: int
    step: int
    strides: tuple[int, ...]
    extent: int  # From the first element to past the last.

    def is_apart_from(self, other: Tile) -> bool:
        is_fixed = self.base is other.base and not self.step and not other.step and self.start == other.start
        return is_fixed and -self.extent >= self.offset - other.offset > -_MAX_TILE

    def lines_up_with(self, other: Tile) -> bool:
        """Whether, from one base, a common address has the same index in both."""
        factors = () if self.start == other.start else (self.start - other.start).terms.values()
        period = 1 << (self.extent - 1).bit_length()
        distance = gcd(self.offset - other.offset, self.step, other.step, *factors)
        return self.strides == other.strides and distance % period == 0

    def in_any_iteration(self, loop: Op) -> Tile | None:
        if not isinstance(loop, scf.For | scf.While) or loop.contains(self.base):
            return None
        moving = Poly(term for term in self.start.terms.items() if Poly([term]).depends_on(loop))
        return self._replace(start=self.start - moving, step=gcd(self.step, *moving.terms.values()))


class Sweep(NamedTuple):
    """The addresses of an access in all iterations of an innermost loop, as `AccessAnalysis.over_loop` has them."""

    loop: scf.For
    form: Affine
    element_bytes: int


class Footprint(NamedTuple):
    kind: str  # READ, WRITE, or the name of an atomic update of which any number may come in any order.
    roots: frozenset[Value]  # The parameters that it may stem from.
    across_parameters: bool  # Whether the footprints to order it with are those with other roots, or with the same.
    threads: LinearLayout | None = None  # Which thread accesses each element, if only one does.
    tile: Tile | None = None
    sweep: Sweep | None = None

    def conflicts_with(self, earlier: object) -> bool:
        return isinstance(earlier, Footprint) and self.may_conflict(earlier) and not self.is_left_to_check(earlier)

    def may_conflict(self, other: Footprint) -> bool:
        """Whether different threads may access one byte, in ways whose order matters."""
        if self.kind == other.kind != WRITE or self.roots.isdisjoint(other.roots) != self.across_parameters:
            return False
        if self.threads and other.threads and not any(_positions(self.threads) + _positions(other.threads)):
            return False  # The first thread does both.
        if not self.tile or not other.tile or self.tile.base is not other.tile.base:
            return True
        is_in_place = self._has_threads_of(other) and self.tile.lines_up_with(other.tile)
        return not (is_in_place or self.tile.is_apart_from(other.tile) or other.tile.is_apart_from(self.tile))

    def is_left_to_check(self, other: Footprint) -> bool:
        """Whether their loop can find out if they conflict, with a fair chance that they do not."""
        if not self.sweep or not other.sweep or self.sweep.loop is not other.sweep.loop:
            return False
        return self.across_parameters or self.moves_with(other)

    def moves_with(self, other: Footprint) -> bool:
        """Whether, in each iteration, each thread has the same offsets from the two bases."""
        if not self.sweep or not other.sweep or self.sweep.element_bytes != other.sweep.element_bytes:
            return False
        mine, theirs = self.sweep.form, other.sweep.form
        return self._has_threads_of(other) and (mine.start, mine.strides) == (theirs.start, theirs.strides)

    def in_next_iteration(self, loop: Op) -> Footprint | None:
        if markers.PROGRAM_LOOP in loop.attrs:
            return None  # Programs are in no order.
        sweep = self.sweep if self.sweep and self.sweep.loop is loop else None
        return self._replace(tile=self.tile and self.tile.in_any_iteration(loop), sweep=sweep)

    def _has_threads_of(self, other: Footprint) -> bool:
        return self.threads is not None and self.threads == other.threads


class Footprints:
    def __init__(self, function: tt.Func, across_parameters: bool) -> None:
        self._function, self._across_parameters = function, across_parameters
        self._symbolic, self._exact = AccessAnalysis(symbolic=True), AccessAnalysis()
        self._innermost = innermost_loops(function)
        self.sweeps = {loop: sweeps for loop in self._innermost if (sweeps := self._sweeps_of(loop))}
        self._sweep_of = {op: sweep for sweeps in self.sweeps.values() for op, sweep in sweeps.items()}
        self._known: dict[Op, Footprint | None] = {}
        self._families = {op: _family(at) for op in function.walk() if not op.traits & PURE and (at := address_of(op))}
        self._access_counts = Counter(root for roots in self._families.values() for root in roots)
        self._written = {root for op, roots in self._families.items() if _kind(op) != READ for root in roots}

    def of(self, op: Op) -> Footprint | None:
        if op not in self._known:
            self._known[op] = self._footprint(op)
        return self._known[op]

    def conduct(self, op: Op) -> Conduct:
        """An asynchronous access leaves nothing pending: it is the wait for it that orders it."""
        footprint = self.of(op)
        if op.awaits == COPY_GROUP and not op.groups_left_in_flight():
            return Conduct((), self._awaited(op))
        if footprint is None:
            return Conduct()
        return Conduct([footprint], [] if op.is_asynchronous() else [footprint])

    def _awaited(self, wait: Op) -> list[Footprint]:
        """A thread knows only of its own copies that they have read their source."""
        if self._across_parameters and wait.enclosing(scf.For) in self._innermost:
            return []  # As for the copies themselves. The wait after the loop orders them with what follows.
        sources = [roots for op, roots in self._families.items() if op.completion == COPY_GROUP]
        return [Footprint(READ, roots, self._across_parameters) for roots in sources]

    def _footprint(self, op: Op) -> Footprint | None:
        if op not in self._families or markers.HELD_BACK in op.attrs or not (address := address_of(op)):
            return None
        if self._across_parameters and op.completion == COPY_GROUP and op.enclosing(scf.For) in self._innermost:
            return None  # It runs iterations ahead of the stores, so the schedule has taken it to be apart from them.
        whole = Footprint(_kind(op), self._families[op], self._across_parameters)
        if not op.traits & BY_ELEMENT or pointee(address.type).is_tensor:
            return whole
        layout = layout_at(op, address.type)
        # All threads that hold an element load it, but only one of them stores it or performs an atomic.
        threads = None if copy_bits(layout) and whole.kind == READ and not isinstance(op, tt.Atomic) else layout
        tile = _tile(self._symbolic.affine(address)) if self._may_meet_its_family(op, whole) else None
        return whole._replace(threads=threads, tile=tile, sweep=self._sweep_of.get(op))

    def _may_meet_its_family(self, op: Op, footprint: Footprint) -> bool:
        """Only then can its tile matter, which takes long to find. Most arrays are just read, or written once."""
        if self._across_parameters or (footprint.kind == READ and footprint.roots.isdisjoint(self._written)):
            return False
        runs_once = op.parent is self._function.body and len(self._function.region.blocks) == 1
        return not runs_once or any(self._access_counts[root] > 1 for root in footprint.roots)

    def _sweeps_of(self, loop: scf.For) -> dict[Op, Sweep]:
        """Of those accesses that move by even steps."""
        accesses = {op: at for op in loop.walk() if op.traits & BY_ELEMENT and (at := address_of(op))}
        accesses = {op: pointer for op, pointer in accesses.items() if not op.is_asynchronous()}
        if markers.PROGRAM_LOOP in loop.attrs or all(_kind(op) == READ for op in accesses):
            return {}
        sweeps: dict[Op, Sweep] = {}
        for op, pointer in accesses.items():
            form = self._exact.over_loop(self._exact.affine(pointer), loop)
            if form and form.base and not form.irregular:
                sweeps[op] = Sweep(loop, form, pointee(pointer.type).element_bytes)
        return sweeps if len(set(sweeps.values())) <= _MAX_SWEEPS else {}


def _family(address: Value) -> frozenset[Value]:
    """Its roots, and for a descriptor also those of its tensor's address."""
    roots = roots_of(address)
    return frozenset(roots).union(*(roots_of(base) for root in roots for base in bases_of(root)))


def _kind(op: Op) -> str:
    if isinstance(op, tt.AtomicRMW) and op.kind != "exch" and not op.result.users:
        return f"{op.kind} of {op.value.type.element}"
    return WRITE if op.accessed(GLOBAL, WRITE) else READ


def _positions(layout: LinearLayout) -> tuple[int, ...]:
    return layout.thread + layout.block


def _tile(form: Affine) -> Tile | None:
    if form.base is None or not form.is_regular or form.irregular or form.spans:
        return None
    strides = tuple((stride.constant or 0) if size > 1 else 1 for stride, size in zip(form.strides, form.shape))
    extent = _extent(strides, form.shape)
    if extent is None or extent > _MAX_TILE:
        return None
    start = Poly(term for term in form.start.terms.items() if Poly([term]).constant is None)
    return Tile(form.base, start, (form.start - start).constant or 0, 0, strides, extent)


def _extent(strides: tuple[int, ...], shape: Shape) -> int | None:
    """None unless each dimension steps over all of those with smaller strides, so that no address comes twice."""
    extent = 1
    for stride, size in sorted(zip(strides, shape)):
        if size > 1 and stride < extent:
            return None
        extent += stride * (size - 1)
    return extent
