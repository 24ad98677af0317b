"""The rules that ask where a layout puts each element. Few modules need them, so they are imported late."""

from contextlib import suppress

from tt_opt.analysis.layouts import UnsupportedEncoding, cuts_swizzle, encoding_rank, layout_of
from tt_opt.analysis.operand_layouts import needed_layouts
from tt_opt.dialects import ttg
from tt_opt.dialects.encodings import Blocked, PaddedShared, SwizzledShared
from tt_opt.ir.core import Op
from tt_opt.ir.types import MemDescType


def verify_elements(op: Op) -> None:
    with suppress(UnsupportedEncoding):
        if isinstance(op, ttg.MemDescSubslice):
            _verify_slice(op)
        elif all(isinstance(value.type.encoding, Blocked) for value in (op.operands[0], op.result)):
            _verify_threads(op)


def _verify_threads(op: Op) -> None:
    """A transpose, a join and a split only rename a thread's registers."""
    if needed_layouts(op)[0].thread != layout_of(op.operands[0].type).thread:
        raise op.error(
            f"{op.name} leaves each element with its thread, but the layout of its result gives some to others; "
            "use a ttg.convert_layout for that"
        )


def _verify_slice(op: ttg.MemDescSubslice) -> None:
    whole, part = op.src.type, op.result.type
    assert isinstance(part, MemDescType) and whole.encoding
    rank = encoding_rank(whole.encoding) or min(whole.rank, 2)  # Any run of slots may be taken.
    if any(start % size for start, size in zip(op.offsets[-rank:], part.shape[-rank:])):
        raise op.error(f"the slice at {list(op.offsets)} does not start at a multiple of its size")
    if isinstance(whole.encoding, PaddedShared) and rank < whole.rank and part.shape[1:] != whole.shape[1:]:
        raise op.error("padded slots can be sliced only one at a time; take one with ttg.memdesc_index first")
    if not part.alloc_shape and isinstance(whole.encoding, SwizzledShared) and cuts_swizzle(whole, part.shape):
        raise op.error("this slice cuts through the swizzle, so its type must end with the shape of the whole buffer")
