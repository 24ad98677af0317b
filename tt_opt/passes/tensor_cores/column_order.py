"""Taking the columns of an `mma.sync` in another order, so that a thread holds neighbours in memory.

    %d = tt.dot %a, %b, %c     =>     %d = unshuffle(tt.dot %a, shuffle(%b), shuffle(%c))

The instruction gives neighbouring columns of B to different threads. If those share a word, as bytes and packed
weights do, every thread reads a word for each of its elements. Each column's sum is its own, so the columns may be
taken in any order. The layouts then carry the shuffle to where B is read, and no register moves.
"""

from tt_opt.dialects import tt
from tt_opt.ir import Builder, Value
from tt_opt.passes.layouts.conversions import convert, unconverted
from tt_opt.passes.layouts.dots import narrow_source
from tt_opt.passes.layouts.propagation import reshaped, transposed

_MAX_NEIGHBOURS = 8
_SWAP_LAST = (0, 1, 3, 2)


def shuffle_columns(dot: tt.Dot, across_threads: int) -> None:
    """`across_threads` columns in a row are each in a thread of their own, and the next ones in the same threads."""
    if dot.result.type.rank != 2 or narrow_source(dot.b) != 1:
        return
    neighbours = min(dot.b.type.shape[1] // across_threads, _MAX_NEIGHBOURS)
    if neighbours < 2:
        return
    dot.remark(f"the columns are taken in another order, so that a thread reads {neighbours} neighbours at once")
    b, users = Builder.before(dot), list(dot.result.users)
    dot.b, dot.c = (_swapped(b, value, across_threads, neighbours) for value in (dot.b, dot.c))
    dot.result.replace_uses(_swapped(Builder.after(dot), dot.result, neighbours, across_threads), users)


def _swapped(b: Builder, value: Value, outer: int, inner: int) -> Value:
    """Each run of `outer` x `inner` columns, as a matrix, is transposed."""
    source = value if isinstance(value.op, tt.Dot) else unconverted(value)
    rows, columns = value.type.shape
    parts = _reshaped(b, source, (rows, columns // (outer * inner), outer, inner))
    assert parts.type.encoding is not None
    shape = (*parts.type.shape[:2], inner, outer)
    turned = b(
        tt.Trans,
        parts,
        order=_SWAP_LAST,
        type=parts.type.with_shape(shape, transposed(parts.type.encoding, parts.type.shape, _SWAP_LAST)),
    )
    return convert(b, _reshaped(b, turned, (rows, columns)), value.type.encoding)


def _reshaped(b: Builder, value: Value, shape: tuple[int, ...]) -> Value:
    type = value.type
    assert type.encoding is not None
    return b(tt.Reshape, value, type=type.with_shape(shape, reshaped(type.encoding, type.shape, shape)))
