"""What the passes of this folder build with: sites, calls of the checker, and formulas over whole tiles."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tt_opt.dialects import arith, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.findings.sites import Site
from tt_opt.ir import markers
from tt_opt.ir.core import Op, Value
from tt_opt.ir.types import Type, i1, i32, i64, pointee
from tt_opt.passes.cpu.scalarize import deep_recursion
from tt_opt.passes.cpu.scalars import Int, Scalars, row_major_strides

Access = tt.Load | tt.Store | tt.Atomic
Details = Callable[[Scalars, list[Int]], Sequence[Int]]  # Of a builder and an index.


class Sites(list[Site]):
    def add(self, op: Op, site: Site) -> int:
        """The number of a new site at the op's source line."""
        frames = op.loc.frames() or ([op.position.location] if op.position else [])
        self.append(site._replace(frames=[(frame.file, frame.line, frame.column) for frame in frames]))
        return len(self)


@contextmanager
def adding_sites(module: Module) -> Iterator[Sites]:
    sites = Sites(Site(*fields) for fields in json.loads(module.attrs.get(markers.CHECK_SITES, "[]")))
    with deep_recursion(4 * len(module.walk())):
        yield sites
    module.attrs[markers.CHECK_SITES] = json.dumps(sites)


def own_ops(module: Module) -> list[Op]:
    """The author's ops that run on whole tiles: not those in a combiner, or in another check's formula."""
    scalar_bodies = (tt.Combining, tt.MapElementwise, ttc.Indexed)
    inner = {op for outer in module.walk() if isinstance(outer, scalar_bodies) for op in outer.walk()[1:]}
    return [op for op in module.walk() if op not in inner]


def mask_of(op: Access) -> Value | None:
    return getattr(op, "mask", None)


def item_bytes(op: Access) -> int:
    return pointee(op.ptr.type).element_bytes


def call(b: Scalars, hook: str, site: int, *arguments: Int) -> Value:
    """Whether the checker has settled the matter. Numbers are widened, and pointers stay pointers."""
    wide = [x if isinstance(x, Value) and x.type.is_pointer else b.value(b.resize(x, i64), i64) for x in arguments]
    return b(ttc.Check, wide, hook=hook, site=site, type=i1)


def address(b: Scalars, pointer: Value) -> Value:
    return b.emit(tt.PtrToInt, pointer, type=i64)


def elementwise(b: Scalars, element: Type, formula: Callable[..., Int], *values: Value) -> Value:
    """`formula(builder, elements…)` at each index. A scalar stands for a tile full of it."""

    def one(inner: Scalars, index: list[Value]) -> Value:
        return inner.value(formula(inner, *(inner.extract(value, index) for value in values)), element)

    tile = max(values, key=lambda value: value.type.rank)
    return b.generate(tile.type.with_element(element), one)


def highest(b: Scalars, marks: Value, axis: int, like: tt.Scan | None = None) -> Value:
    """Along an axis; or with `like`, so far along it."""
    op = (
        b.create(tt.Scan, [marks], axis=axis, reverse=like.reverse) if like else b.create(tt.Reduce, [marks], axis=axis)
    )
    combiner = b.enter(op.region, [i32, i32], op.ending)
    return combiner.finish([combiner(arith.MaxSI, *combiner.args)])[0]


def highest_of_all(b: Scalars, marks: Value) -> Value:
    while marks.type.is_tensor:
        marks = highest(b, marks, 0)
    return marks


def report_any(b: Scalars, site: int, marks: Value, details: Details = lambda b, index: ()) -> None:
    """The same as `report_first`, after a quick test on vectors."""
    report_first(b.when(b.compare("sgt", highest_of_all(b, marks), 0)), site, marks, details)


def report_first(b: Scalars, site: int, marks: Value, details: Details) -> None:
    """Report the first element whose i32 mark is above 0: its position, its mark, and up to two `details`."""
    shape = marks.type.shape
    search, index = b.loops(shape)
    mark = search.extract(marks, index)
    found = search.when(search.compare("sgt", mark, 0))
    arguments = [found.dot(index, row_major_strides(shape)), mark, *details(found, index), 0, 0]
    call(found, "fault", site, *arguments[:4])
