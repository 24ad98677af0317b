"""The one representation of where a tensor's elements are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import lshift, mod

from tt_opt.layout.gf2 import Span, all_combinations, combine, log2, union

Ints = tuple[int, ...]


class LinearLayout:
    """For each bit of each input (`register`, `lane`, `warp`, `block`; `offset`; `row`, `col`), the element it selects.

    An element is named by its row-major index in `shape`, whose sizes are powers of two. The element at a hardware
    position is the XOR of the bases of the position's set bits, so a base of 0 means a copy. Layouts are immutable.

        LinearLayout((4, 8), register=(1,), lane=(2, 4, 8, 16, 0))   # pairs along a row; lanes 16 to 31 repeat 0 to 15
    """

    def __init__(self, shape: Sequence[int], **inputs: Iterable[int]) -> None:
        self.shape = tuple(shape)
        self.inputs = {name: tuple(bases) for name, bases in inputs.items()}
        self.register, self.lane, self.warp, self.block, self.offset = (
            self.inputs.get(name, ()) for name in ("register", "lane", "warp", "block", "offset")
        )
        self._key = (self.shape, frozenset((name, bases) for name, bases in self.inputs.items() if bases))
        self._hash = hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinearLayout) and self._key == other._key

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        parts = [f"{name}={[self.coords(base) for base in bases]}" for name, bases in self.inputs.items()]
        return f"LinearLayout({self.shape}, {', '.join(parts)})"

    def __getitem__(self, name: str) -> Ints:
        return self.inputs.get(name, ())

    # Elements.

    @cached_property
    def shifts(self) -> Ints:
        """Where each dimension's bits start in an element's index."""
        return tuple(sum(map(log2, self.shape[dim + 1 :])) for dim in range(len(self.shape)))

    def dim_mask(self, dim: int) -> int:
        return (self.shape[dim] - 1) << self.shifts[dim]

    def coords(self, element: int) -> Ints:
        return tuple(element >> shift & size - 1 for shift, size in zip(self.shifts, self.shape))

    def element(self, coords: Iterable[int]) -> int:
        """The index of some coordinates, each taken modulo its size."""
        return sum(map(lshift, map(mod, coords, self.shape), self.shifts))

    def steps_along(self, dim: int) -> list[int]:
        """The elements 1, 2, 4, … places along a dimension."""
        return [1 << self.shifts[dim] + bit for bit in range(log2(self.shape[dim]))]

    def apply(self, **position: int) -> int:
        element = 0
        for name, index in position.items():
            element ^= combine(self[name], index)
        return element

    # One thread's registers.

    @cached_property
    def thread(self) -> Ints:
        """The bases for the bits of a thread's number in its CTA."""
        return self.lane + self.warp

    @cached_property
    def register_elements(self) -> list[int]:
        """The element in each register of thread 0. Another thread's are these, XORed with that thread's first."""
        return all_combinations(self.register)

    @cached_property
    def register_span(self) -> Span:
        """`register_span.solve(element)` is the register of thread 0 that holds an element."""
        return Span(self.register)

    def run_length(self, dim: int) -> int:
        """How many neighbours along `dim` every thread holds, in an aligned run and in the same registers."""
        others = 0
        for name, bases in self.inputs.items():
            for base in bases:
                others |= base if name != "register" or base & (base - 1) else 0
        length = 1
        for step in self.steps_along(dim):
            if step not in self.register or step & others:
                break
            length *= 2
        return length

    def registers_within(self, runs: Sequence[int]) -> int:
        """The bits of a register's number that stay inside an aligned box with these sides."""
        box = union(min(run, size) - 1 << shift for run, size, shift in zip(runs, self.shape, self.shifts))
        return sum(1 << bit for bit, base in enumerate(self.register) if not base & ~box)

    # Other layouts.

    def with_inputs(self, **changed: Iterable[int]) -> LinearLayout:
        return LinearLayout(self.shape, **{**self.inputs, **changed})

    def without_repeated_registers(self) -> LinearLayout:
        return self.with_inputs(register=Span().extend(self.register))

    def reshape(self, shape: Sequence[int]) -> LinearLayout:
        return LinearLayout(shape, **self.inputs)

    def remap(self, shape: Sequence[int], move: Callable[[Ints], Sequence[int]]) -> LinearLayout:
        """The layout of a tensor of `shape`, given a linear map from this one's coordinates to its own."""
        target = LinearLayout(shape)
        moved = {name: [target.element(move(self.coords(b))) for b in bases] for name, bases in self.inputs.items()}
        return LinearLayout(shape, **moved)

    def transpose(self, order: Sequence[int]) -> LinearLayout:
        """Dimension i of the result is dimension `order[i]` of this one."""
        return self.remap([self.shape[dim] for dim in order], lambda coords: [coords[dim] for dim in order])

    def shrink(self, shape: Sequence[int]) -> LinearLayout:
        """The same positions over a smaller tensor of the same rank: those beyond it hold copies."""
        return self.remap(shape, lambda coords: coords)

    def drop_dim(self, dim: int) -> LinearLayout:
        """Positions that differ only along `dim` hold copies, as after a reduction."""
        return self.remap(self.shape[:dim] + self.shape[dim + 1 :], lambda coords: coords[:dim] + coords[dim + 1 :])

    # Shared memory.

    @cached_property
    def offset_span(self) -> Span:
        """`offset_span.solve(element)` is where an element lies; bits above those of `offset` name its CTA."""
        return Span(self.offset + self.block)
