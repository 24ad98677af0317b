"""Showing each access to the checker before it happens, and all that orders accesses.

    tt.store %p, %x, %mask     =>     %settled = ttc.check box(first address, counts, strides)
                                      if not %settled:
                                        ttc.check each(a buffer of %p, a buffer of %x)
                                        if %p differs from %p computed in 64 bits: ttc.check fault
                                      tt.store %p, %x, %mask

Most tiles are boxes with strides, which a few numbers describe. Whatever those cannot settle, every fault included,
goes element by element. The checks write only buffers of their own, and later passes move no access ahead of its check.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.analysis.integers.access import AccessAnalysis
from tt_opt.analysis.integers.conditions import Emitter
from tt_opt.analysis.integers.polynomial import Poly
from tt_opt.analysis.origins import parameters_behind
from tt_opt.dialects import arith, scf, tt, ttc
from tt_opt.dialects.builtin import Module
from tt_opt.findings.sites import ATOMIC, BOX_RANK, LOAD, MASKED, POLL, STORE, WRAPPED, Site
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import ELEMENTWISE, PROGRAM_BARRIER, RELAXED
from tt_opt.ir.types import i32, i64
from tt_opt.passes.checks.exact import Exact
from tt_opt.passes.checks.probes import (
    Access,
    Sites,
    adding_sites,
    address,
    call,
    elementwise,
    item_bytes,
    mask_of,
    own_ops,
    report_first,
)
from tt_opt.passes.checks.waits import watch_loops
from tt_opt.passes.cpu.atomics import lower_polls
from tt_opt.passes.cpu.buffers import memory_of
from tt_opt.passes.cpu.scalars import Int, Scalars, row_major_strides
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.carry_offsets import carry_offsets
from tt_opt.targets.options import Options

# A thread can have the result of one of these only after the others have loaded its operands.
_EXCHANGES = tt.Combining | tt.Dot | tt.DotScaled | tt.Gather | tt.Histogram
_REORDERINGS = tt.Trans | tt.Reshape | tt.Split | tt.Join | tt.Cat
_MAX_SUSPECTS = 3


@register_pass("check-accesses", target="cpu")
def run(module: Module, options: Options) -> None:
    """For the device `check`: report stray accesses, offsets that overflow, races and endless waits."""
    if not has_tiles(module, options):
        return
    lower_polls(module)
    carry_offsets(module)
    ops = own_ops(module)
    with adding_sites(module) as sites:
        watched = watch_loops(ops, sites)
        exact = Exact(ops)
        accesses = [op for op in ops if isinstance(op, Access) and memory_of(op.ptr) is None]
        exact_pointers = [exact.of(Scalars.ahead_of(op), op.ptr) for op in accesses]
        analysis = AccessAnalysis()
        for op, pointer in zip(accesses, exact_pointers):
            _Check(op, pointer, sites, _describe(op, op in watched)).emit(analysis, exact)
    for each in ops:
        _note_order(each)


def _note_order(op: Op) -> None:
    if isinstance(op, tt.Func) and op.is_public and op.region.blocks:
        b = Scalars(op.body, op.body.first, op)
        x, y, z = (b.resize(b(tt.GetProgramId, axis=axis), i64) for axis in "xyz")
        width, height = (b.resize(b(tt.GetNumPrograms, axis=axis), i64) for axis in "xy")
        call(b, "begin", 0, b.add(x, b.mul(width, b.add(y, b.mul(height, z)))))
    elif op.traits & PROGRAM_BARRIER or op.name == "ttg.barrier":
        call(Scalars.ahead_of(op), "barrier", 0)
    elif _is_barrier(op):
        call(Scalars.behind(op), "barrier", 0)
    elif isinstance(op, _EXCHANGES | _REORDERINGS) and _is_authors(op):
        call(Scalars.behind(op), "exchange", 0)


def _is_authors(op: Op) -> bool:
    """Whether it works on data, and not on the marks of another check."""

    def sources(value: Value) -> Sequence[Value]:
        return value.op.operands if isinstance(value.op, _EXCHANGES | _REORDERINGS | tt.Rearrangement) else ()

    return not any(isinstance(value.op, ttc.Generate) for value in reachable(op.operands, sources))


def _is_barrier(op: Op) -> bool:
    """All threads meet at an atomic that orders, and where they get the result of one thread's."""
    return isinstance(op, tt.Atomic) and (op.sem != RELAXED or (_is_used(op) and not op.ptr.type.is_tensor))


def _is_used(op: Op) -> bool:
    return any(result.users for result in op.results)


def _describe(op: Access, is_watched: bool) -> Site:
    function, parameters = op.enclosing(tt.Func), parameters_behind(op.ptr)
    assert function is not None
    site = Site("access", (), shape=op.ptr.type.shape, item_bytes=item_bytes(op), is_watched=is_watched)
    if function.is_public:
        indices = sorted(parameter.index for parameter in parameters) if parameters else None
        site = site._replace(kernel=function.sym_name, parameters=indices)
    if isinstance(op, tt.Store):
        return site._replace(kind=STORE)
    if isinstance(op, tt.Load):
        polls = op.observes_other_programs()
        return site._replace(kind=POLL if polls else LOAD, acquires=polls, is_spread=_is_spread(op.result))
    reaches_others = op.scope != "cta"
    return site._replace(
        kind=POLL if isinstance(op, tt.AtomicLoad) else ATOMIC,
        # A program that ignores the result cannot know whom it comes after.
        acquires=reaches_others and op.sem in ("acquire", "acq_rel") and _is_used(op),
        releases=reaches_others and op.sem in ("release", "acq_rel"),
    )


def _is_spread(loaded: Value) -> bool:
    def made_from(value: Value) -> list[Value]:
        return [user.result for user in value.users if user.traits & ELEMENTWISE and user.results]

    scalars = [] if loaded.type.is_tensor else reachable([loaded], made_from)
    return any(isinstance(user, tt.Splat) for value in scalars for user in value.users)


def _root(pointer: Value) -> Value:
    """The pointer before its offsets: a scalar, or a tile of its own shape."""
    value, shaped = pointer, pointer
    while True:
        owner = value.op or value.block.parent_op
        if (
            isinstance(value.op, tt.AddPtr | tt.Rearrangement | tt.Bitcast)
            and value.op.operands[0].type.element.is_pointer
        ):
            is_same_tile = shaped is value and not isinstance(value.op, tt.Rearrangement)
            value = value.op.operands[0]
            shaped = value if is_same_tile else shaped
        elif isinstance(owner, scf.For) and _only_moves(owner, place := value.index - (value.op is None)):
            shaped, value = owner.inits[place] if shaped is value else shaped, owner.inits[place]
        else:
            return shaped if value.type.is_tensor else value


def _only_moves(loop: scf.For, place: int) -> bool:
    value = loop.yielded[place]
    while isinstance(value.op, tt.AddPtr):
        value = value.op.ptr
    return value is loop.carried[place]


class _Check:
    def __init__(self, op: Access, exact: Value, sites: Sites, site: Site) -> None:
        self.op, self.exact, self.sites, self.number = op, exact, sites, sites.add(op, site)
        self.mask, self.shape = mask_of(op), op.ptr.type.shape
        self.root = None if site.parameters and len(site.parameters) == 1 else _root(op.ptr)

    def emit(self, analysis: AccessAnalysis, exact: Exact) -> None:
        b = Scalars.ahead_of(self.op)
        if _is_barrier(self.op):
            call(b, "barrier", 0)
        if (settled := self._as_box(b, analysis)) is not None:
            b = b.branch(settled)[1]
        settled = self._by_element(b)
        if self.exact is not self.op.ptr:
            self._report_overflow(b.branch(settled)[1], exact.suspects(self.op.ptr))

    def _scalar_root(self, b: Scalars) -> Int:
        return address(b, self.root) if self.root and not self.root.type.is_tensor else 0

    def _as_box(self, b: Scalars, analysis: AccessAnalysis) -> Int | None:
        """A mask that is more than a box lies within one, which is enough for memory that nothing writes."""
        form, exact = analysis.affine(self.op.ptr), analysis.affine(self.exact)
        sides = [dim for dim, size in enumerate(self.shape) if size > 1]
        if not (form.is_regular and exact.is_regular and form.base and exact.base) or len(sides) > BOX_RANK:
            return None
        if self.root and self.root.type.is_tensor:
            return None
        box, polys, size = analysis.box(self.mask, self.shape), Emitter(b), item_bytes(self.op)

        def tightest(pick: Callable[[Int, Int], Int], bounds: list[Poly], outermost: Int) -> Int:
            return reduce(pick, map(polys.value, bounds), outermost)

        lower = [tightest(b.max, bounds, 0) for bounds in box.lower]
        upper = [tightest(b.min, bounds, extent) for bounds, extent in zip(box.upper, self.shape)]
        strides = [b.mul(polys.value(stride), size) for stride in form.strides]
        start, exact_start = (
            b.add(address(b, x.base), b.mul(polys.value(x.start), size)) for x in (form, exact) if x.base
        )
        tests = [polys.holds([*form.spans, *exact.spans]), b.compare("eq", start, exact_start)]
        tests += [
            b.compare("eq", polys.value(x), polys.value(y)) for x, y in zip(form.strides, exact.strides) if x != y
        ]
        has_elements = b.all([*box.conditions, *(b.compare("slt", low, high) for low, high in zip(lower, upper))])
        is_known = polys.holds(box.spans)
        asking, otherwise = b.branch(b.all([is_known, has_elements, *tests]), [is_known.type])
        steps, padding = row_major_strides(self.shape), BOX_RANK - len(sides)
        described = [(1, 0)] * padding + [(asking.sub(upper[dim], lower[dim]), strides[dim]) for dim in sides]
        first = asking.add(start, asking.dot(lower, strides)), asking.dot(lower, steps)
        numbers = [number for side in described for number in side]
        asking.finish([call(asking, "box", self.number, self._scalar_root(asking), *first, *numbers)])
        self.sites[self.number - 1] = self.sites[self.number - 1]._replace(
            is_box=box.is_box, steps=[0] * padding + [steps[dim] for dim in sides]
        )
        is_empty = otherwise.all([is_known, otherwise.compare("eq", has_elements, 0)])
        return otherwise.finish([otherwise.value(is_empty, is_known.type)])[0]

    def _addresses(self, b: Scalars) -> Value:
        def entry(b: Scalars, pointer: Value, exact: Value, *mask: Value) -> Int:
            """A wrap changes the upper half. LLVM 22 aborts on some comparisons of whole vectors of addresses."""
            number: Int = address(b, pointer)
            if self.exact is not self.op.ptr:
                upper = b.div(b(arith.XOrI, address(b, pointer), address(b, exact)), 1 << 32)
                number = b.select(b.compare("eq", upper, 0), number, WRAPPED)
            return b.select(b.all(mask), number, MASKED, i64)

        return elementwise(b, i64, entry, self.op.ptr, self.exact, *filter(None, [self.mask]))

    def _report_overflow(self, b: Scalars, suspects: Sequence[Op]) -> None:
        lines = {tuple(frame.line for frame in op.loc.frames()): op for op in suspects}
        cause = Site("cause", (), "this is computed in 32 bits")
        causes = [self.sites.add(op, cause) for op in list(lines.values())[:_MAX_SUSPECTS]]
        site = self.sites.add(self.op, self.sites[self.number - 1]._replace(role="overflow", causes=causes))
        pointers = self.op.ptr, self.exact
        wrong = elementwise(
            b, i32, lambda b, entry: b.select(b.compare("eq", entry, WRAPPED), 1, 0), self._addresses(b)
        )
        report_first(b, site, wrong, lambda b, index: [address(b, b.extract(pointer, index)) for pointer in pointers])

    def _by_element(self, b: Scalars) -> Value:
        tiles = {"addresses": self._addresses(b)}
        if self.root and self.root.type.is_tensor:
            tiles["roots"] = elementwise(b, i64, address, self.root)
        if isinstance(self.op, tt.Store):
            tiles["values"] = self.op.value
        buffers = {name: b.alloc(tile.type.element, tile.type.size) for name, tile in tiles.items()}
        body = b.nest(self.shape, cold=True) if self.shape else b
        index = body.block.args if self.shape else []
        for buffer, element in zip(buffers.values(), [body.extract(tile, index) for tile in tiles.values()]):
            body.store(body.cell(buffer, index, self.shape), element)
        given = [buffers.get(name, 0) for name in ("addresses", "roots", "values")]
        return call(b, "each", self.number, self._scalar_root(b), *given)
