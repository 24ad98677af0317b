"""A load of a tile becomes a function of the index, which its users evaluate; a store becomes a loop nest.

    %v = tt.load %p     =>     %v = ttc.generate { ^(%i): tt.load %p[%i] }
    tt.store %q, %v            ttc.nest { ^(%i): tt.store %q[%i], %v[%i] }

A `ttc.generate` has the value that its formula gives where it stands, so no load has moved yet: it is `scalarize` that
moves them, and answers for it. A volatile load may be neither repeated nor dropped, so it fills a buffer at once.
Stores that follow each other may share a nest (see siblings.py).
"""

from tt_opt.analysis.cpu_target import has_tiles
from tt_opt.dialects import gpu, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.core import Op, Value
from tt_opt.passes.cpu.scalars import Int, Scalars
from tt_opt.passes.cpu.siblings import is_single, store_groups
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

# One thread runs the whole program, and launches do not overlap.
_NEEDLESS = (gpu.Barrier, tt.GridDependencyWait, tt.GridDependencyLaunchDependents)


@register_pass("convert-memory-ops", target="cpu", aliases=("triton-cpu-convert-memory-ops",))
def run(module: Module, options: Options) -> None:
    """Write loads as functions of the index, and stores as loop nests."""
    if not has_tiles(module, options):
        return
    for op in module.walk():
        if isinstance(op, _NEEDLESS) or op.name == "ttg.barrier":
            op.erase()
    for block in dict.fromkeys(store.block for store in module.find(tt.Store) if store.ptr.type.is_tensor):
        for group in list(store_groups(block)):
            if group[-1].ptr.type.is_tensor:
                _convert_stores(group)
    for load in module.find(tt.Load):
        if load.ptr.type.is_tensor:
            load.replace_with(*_convert_load(Scalars.ahead_of(load), load))


def _convert_stores(stores: list[tt.Store]) -> None:
    """The stores come last in the nest, since it loads everything before it stores anything."""
    body = Scalars.ahead_of(stores[-1]).nest(stores[-1].ptr.type.shape)
    elements = []
    for store in stores:
        is_uniform = is_single(store) and len(stores) > 1
        b, index = (Scalars.ahead_of(body.op), [0] * store.ptr.type.rank) if is_uniform else (body, body.args)
        elements.append([b.located_at(store).extract(x, index) for x in store.operands])
    for store, operands in zip(stores, elements):
        body.located_at(store).rebuild(store, operands, [])
        store.erase()


def _convert_load(b: Scalars, op: tt.Load) -> list[Value]:
    if op.is_volatile:
        return one_by_one(b, op)
    return [b.generate(op.result.type, lambda inner, index: _on_element(inner, op, [*index])[0])]


def _on_element(b: Scalars, op: Op, index: list[Int]) -> list[Value]:
    return b.rebuild(op, [b.extract(x, index) for x in op.operands], [r.type.element for r in op.results]).results


def one_by_one(b: Scalars, op: Op) -> list[Value]:
    """Run an access for each element in turn, here and now. Returns the tensor of what it read, if it gives one."""
    shape = op.operands[0].type.shape
    buffers = [b.alloc(result.type.element, result.type.size) for result in op.results]
    body, index = b.loops(shape)
    for buffer, found, result in zip(buffers, _on_element(body, op, index), op.results):
        if result.users:
            body.store(body.cell(buffer, index, shape), found)
    return [b.read(buffer, result.type) for buffer, result in zip(buffers, op.results)]
