"""Prefetching the operands of `mma.sync` from shared memory, so that the tensor cores never wait for `ldmatrix`.

    for:                                   wait for tile 0; read its slice 0
        wait for the tile                  for:
        read it                     =>         read slice 1; dot 0; read slice 2; dot 1; …
        dot                                    wait for the next tile; start a copy; read its slice 0
        start a copy                           dot n - 1

The dot is cut along K, and the slices add to the sum in the order that its instructions had. Every slice of a tile is
read after the wait for it and before the copy that overwrites it. Waiting just before the copy also lets one barrier
serve both.
"""

from tt_opt.dialects import scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import DotOperand, NvidiaMma
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.traits import ELEMENTWISE, PURE
from tt_opt.ir.types import f64
from tt_opt.passes.layouts.dots import DOTS
from tt_opt.passes.layouts.shared_layouts import buffer_of
from tt_opt.passes.pipelining.async_loads import count_pending_groups
from tt_opt.passes.pipelining.dependences import innermost_loops, producers, readers_of
from tt_opt.passes.pipelining.expander import expand
from tt_opt.passes.pipelining.schedule import LAST_STAGE, Place, place_of, put
from tt_opt.passes.pipelining.slices import buffer_slice, narrowed
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options
from tt_opt.targets.triton import triton_of

_K_PER_K_WIDTH = 8  # One instruction takes two runs from each of the four lanes of a row.
_SLICES, _WAIT, _COPY, _NEXT_SLICE, _REST = range(5)  # The clusters.


@register_pass("prefetch", target="nvidia", aliases=("tritongpu-prefetch",))
def run(module: Module, options: Options) -> None:
    """Read the operands of mma.sync from shared memory one slice of K ahead.

    For pipelined loops with one dot, both of whose operands come from circular buffers that cp.async fills.
    """
    for loop in innermost_loops(module):
        dots = [op for op in loop.walk() if isinstance(op, DOTS)]
        waits = [op for op in loop.walk() if isinstance(op, ttg.AsyncWait | ttng.WaitBarrier)]
        if len(dots) != 1 or len(waits) != 1 or not isinstance(dot := dots[0], tt.Dot) or dot.block is not loop.body:
            continue
        encoding, wait = dot.a.type.encoding, waits[0]
        if not (
            isinstance(encoding, DotOperand) and isinstance(encoding.parent, NvidiaMma) and wait.block is loop.body
        ):
            continue
        width = _K_PER_K_WIDTH * encoding.k_width
        if options.for_triton and dot.a.type.element is f64:
            width = max(width, triton_of(options).f64_depth)
        chains = [_chain(operand, loop) for operand in (dot.a, dot.b)]
        if all(chains) and isinstance(wait, ttg.AsyncWait) and wait.tokens and dot.a.type.shape[-1] > width > 0:
            dot.remark(f"this dot's operands are read from shared memory one slice of {width} ahead")
            _prefetch(loop, dot, wait, chains, width)
            erase_dead_ops(module)


def _chain(operand: Value, loop: scf.For) -> list[Op]:
    """A read of a circular buffer, and the conversions between it and the operand."""
    op = operand.op
    if op is None or op.block is not loop.body or len(operand.uses()) != 1:
        return []
    if isinstance(op, ttg.LocalLoad):
        filled = [buffer_of(copy.dst) for copy in loop.find(ttg.AsyncCopyGlobalToLocal)]
        is_circular = buffer_of(op.src) in filled and not any(
            isinstance(r, ttg.LocalStore) for r in readers_of(buffer_of(op.src))
        )
        return [op] if is_circular and all(source.traits & PURE for source in producers(loop, [op.src])) else []
    is_conversion = op.traits & PURE and op.traits & ELEMENTWISE and len(op.operands) == 1
    before = _chain(op.operands[0], loop) if is_conversion else []
    return before and [*before, op]


def _prefetch(loop: scf.For, dot: tt.Dot, wait: ttg.AsyncWait, chains: list[list[Op]], width: int) -> None:
    b, rank = Builder.before(dot), dot.a.type.rank

    def read(start: int) -> list[Value]:
        operands = []
        for chain, dim in zip(chains, (rank - 1, rank - 2)):
            value = buffer_slice(b, chain[0].operands[0], dim, start, width)
            for op in chain:
                type = op.result.type.replace(shape=narrowed(op.result.type.shape, dim, width))
                value = b.rebuild(op, [value, *op.operands[1:]], [type]).result
            operands.append(value)
        return operands

    first = operands = read(0)
    total, depth = dot.c, dot.a.type.shape[-1]
    for start in range(width, depth + width, width):
        following = read(start) if start < depth else []
        total = b.rebuild(dot, [*operands, total], [total.type]).result
        operands = following
    last_dot = total.op
    assert last_dot is not None
    dot.replace_with(total)
    views = [chain[0].operands[0] for chain in chains]
    for op in reversed(chains[0] + chains[1]):
        op.erase()

    copies = [op for op in loop.body if isinstance(op, ttg.AsyncCopyGlobalToLocal | ttg.AsyncCommitGroup)]
    for op in loop.body.without_terminator():
        put(op, Place(1, _SLICES if op.is_before(last_dot) or isinstance(op, ttg.LocalLoad) else _REST))
    addresses = producers(loop, [value for copy in copies for value in copy.operands], across_iterations=False)
    for op in (*copies, *addresses):
        put(op, Place(1, min(_COPY, place_of(op, 1).cluster)))
    # With a single slot the next tile is the one that this iteration copies.
    has_arrived = all(token.op is None and loop.yielded[token.index - 1].op is None for token in wait.tokens)
    for op in (*producers(loop, first, across_iterations=False), *producers(loop, views)):
        put(op, Place(0, _NEXT_SLICE))
    put(wait, Place(0, _WAIT if has_arrived else _NEXT_SLICE))
    loop.attrs[LAST_STAGE] = 1
    count_pending_groups(expand(loop))
