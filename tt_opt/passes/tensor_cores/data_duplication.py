"""`--reduce-data-duplication`: a dot's operand passes through a buffer of its own.

    %a = ttg.convert_layout %x : #dot_op     =>     %buffer = ttg.local_alloc %x
                                                    %a = ttg.local_load %buffer : #dot_op

Several warps read each element of an operand. A buffer holds it once, swizzled for that read, and is shared by all
dots that take the same tile; it can also be read late or in pieces, and filled by an asynchronous copy. The buffer is
immutable, so every read gives the tile's values.
"""

from tt_opt.analysis.conversion import REGISTERS, SHARED, conversion_kind
from tt_opt.dialects import tt, ttg
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import DotOperand
from tt_opt.ir import Builder
from tt_opt.passes.layouts.blocked import threads_of
from tt_opt.passes.layouts.conversions import erase_unused_conversions, unconverted
from tt_opt.passes.layouts.dots import Loaded
from tt_opt.passes.layouts.reorder import is_read_only
from tt_opt.passes.layouts.shared_layouts import in_shared_memory, shared_layout_for
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("reduce-data-duplication", target="gpu", aliases=("tritongpu-reduce-data-duplication",))
def run(module: Module, options: Options) -> None:
    """Pass a dot's operand through one swizzled buffer that all its warps read."""
    conversions = [op for op in module.find(ttg.ConvertLayout) if _wants_buffer(op)]
    for op in conversions:
        source, type = unconverted(op.src), op.result.type
        buffer = in_shared_memory(source, shared_layout_for(source.type, type))
        operand = Builder.before(op)(ttg.LocalLoad, buffer, type=type)
        operand.name = source.name
        op.replace_with(operand)
    if conversions:
        erase_unused_conversions(module)
    for op in module.find(ttg.ConvertLayout):
        _read_from_buffer(op)


def _read_from_buffer(op: ttg.ConvertLayout) -> None:
    """A result that a dot reads from shared memory need not be written there a second time for a store."""
    buffers = [user for user in op.src.users if isinstance(user, ttg.LocalAlloc) and user.block is op.block]
    buffer = next((user.result for user in buffers if user.is_before(op) and is_read_only(user.result)), None)
    if not buffer or isinstance(op.src.op, Loaded) or threads_of(op.src.type).cga:
        return
    is_stored = all(isinstance(user, tt.Store) for user in op.result.users)
    if is_stored and conversion_kind(op.src.type, op.result.type) == SHARED:
        op.replace_with(Builder.before(op)(ttg.LocalLoad, buffer, type=op.result.type))


def _wants_buffer(op: ttg.ConvertLayout) -> bool:
    source, type = unconverted(op.src), op.result.type
    if not isinstance(type.encoding, DotOperand) or type.element.is_pointer or type.element.bits < 8:
        return False
    kind = conversion_kind(source.type, type)
    stays_in_cta = threads_of(source.type).cga == threads_of(type).cga
    return stays_in_cta and (kind == SHARED or (kind != REGISTERS and isinstance(source.op, Loaded)))
