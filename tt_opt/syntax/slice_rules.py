"""The rules for slices of buffers. They ask where a layout puts each element, so they are imported late."""

from contextlib import suppress

from tt_opt.analysis.layouts import UnsupportedEncoding, cuts_swizzle, encoding_rank
from tt_opt.dialects import ttg
from tt_opt.dialects.encodings import PaddedShared, SwizzledShared
from tt_opt.ir.types import MemDescType


def verify_slice(op: ttg.MemDescSubslice) -> None:
    whole, part = op.src.type, op.result.type
    assert whole.encoding
    with suppress(UnsupportedEncoding):
        rank = encoding_rank(whole.encoding) or min(whole.rank, 2)  # Any run of slots may be taken.
        if any(start % size for start, size in zip(op.offsets[-rank:], part.shape[-rank:])):
            raise op.error(f"the slice at {list(op.offsets)} does not start at a multiple of its size")
        if isinstance(whole.encoding, PaddedShared) and rank < whole.rank and part.shape[1:] != whole.shape[1:]:
            raise op.error("padded slots can be sliced only one at a time; take one with ttg.memdesc_index first")
        if not _takes_first_rows(op):
            refuse_cut_swizzle(op)


def _takes_first_rows(op: ttg.MemDescSubslice) -> bool:
    """Those lie as they would in a buffer of their own."""
    whole, part = op.src.type, op.result.type
    order = whole.encoding.order if isinstance(whole.encoding, SwizzledShared) else ()
    inner = [dim - len(order) for dim in order[:-1]]
    return not any(op.offsets) and all(part.shape[dim] == whole.shape[dim] for dim in inner)


def refuse_cut_swizzle(op: ttg.MemDescSubslice) -> None:
    whole, part = op.src.type, op.result.type
    assert isinstance(part, MemDescType)
    if not part.alloc_shape and isinstance(whole.encoding, SwizzledShared) and cuts_swizzle(whole, part.shape):
        raise op.error("this slice cuts through the swizzle, so its type must end with the shape of the whole buffer")
