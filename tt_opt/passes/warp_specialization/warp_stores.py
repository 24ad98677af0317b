"""Results that TMA cannot store, such as routed rows, leave from the warps that summed them.

    %c = ttg.convert_layout %sums     through shared memory         %c = ttg.convert_layout %sums     by shuffles
    tt.store %p, %c                                           =>    tt.store %p', %c

Four lanes hold a row of the sums. They trade their words, so that each has 16 bytes of it in one piece. No warp waits
for another, and the memory that the conversion took goes to the producer's slots. Only layouts change.
A loop that stores in every iteration is bound by memory, which takes whole lines faster, so it is left alone.
"""

from tt_opt.analysis.layouts import layout_of, linear_encoding
from tt_opt.analysis.scratch import scratch_bytes
from tt_opt.analysis.shared_access import VECTOR_BYTES
from tt_opt.analysis.shuffles import plan_shuffle
from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import NvidiaMma
from tt_opt.ir.builder import Builder
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import Type
from tt_opt.layout import LinearLayout
from tt_opt.passes.guards.guards import tma_kernels
from tt_opt.passes.layouts.conversions import convert, unconverted
from tt_opt.passes.layouts.recomputation import Recomputer, recipe_of
from tt_opt.passes.pipelining.transport import target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.warp_specialization.channels import main_loops
from tt_opt.targets.options import Options

_LANES_OF_A_ROW = 2  # In bits.
_LEAST_SCRATCH_BYTES = 16 << 10  # Less would seldom make room for a slot.


@register_pass("store-by-warps", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Store the sums of a kernel with a producer without passing them through shared memory."""
    for kernel in tma_kernels(module):
        if not (loops := main_loops(kernel)):
            continue
        recomputer = Recomputer()
        for store in [op for op in kernel.find(tt.Store) if not any(loop.contains(op) for loop in loops)]:
            sums, conversion = unconverted(store.value), store.value.op
            if not conversion or sums is store.value or not isinstance(sums.type.encoding, NvidiaMma):
                continue
            if scratch_bytes(conversion, target_of(kernel), 0) < _LEAST_SCRATCH_BYTES:
                continue
            layout = _in_vectors(sums.type, store.value.type)
            if layout is None or recipe_of(value for value in store.operands if value is not store.value) is None:
                continue
            encoding = linear_encoding(layout)
            tile = convert(Builder.before(store), sums, encoding)
            store.set_operands([tile if v is store.value else recomputer.of(v, encoding) for v in store.operands])
            store.remark("each warp stores the rows that it has summed")
        erase_dead_ops(kernel)


def _in_vectors(sums: Type, stored: Type) -> LinearLayout | None:
    """The rows stay where they are. None if the store has no such vectors, or if shuffles cannot make them."""
    layout, run = layout_of(sums), VECTOR_BYTES // sums.element_bytes
    columns, bits = layout.steps_along(sums.rank - 1), run.bit_length() - 1
    vector, lanes = columns[:bits], columns[bits : bits + _LANES_OF_A_ROW]
    in_a_row = {*layout.register, *layout.lane[:_LANES_OF_A_ROW]}
    if layout_of(stored).run_length(sums.rank - 1) < run or len(in_a_row & {*vector, *lanes}) < bits + _LANES_OF_A_ROW:
        return None
    others = [base for base in layout.register if base not in (*vector, *lanes)]
    wanted = layout.with_inputs(register=(*vector, *others), lane=(*lanes, *layout.lane[_LANES_OF_A_ROW:]))
    return wanted if plan_shuffle(layout, wanted, sums.element_bytes) else None
