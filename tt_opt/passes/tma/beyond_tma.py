"""The descriptor accesses that a chip's TMA cannot make. They go through pointers, and the others keep TMA.

    tt.descriptor_gather %d[%rows, %at]     =>     tt.load %base + %rows * %stride + %at + arange(…), mask, padding

The pointers and the mask are those of `--rewrite-tensor-descriptor`, so the access reaches the same elements.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.pipelining.transport import DESCRIPTOR_LOADS
from tt_opt.passes.registry import register_pass
from tt_opt.passes.simplify.canonicalize import canonicalize
from tt_opt.passes.tma.descriptor_encoding import DESCRIPTOR_STORES
from tt_opt.passes.ttir.descriptor_flow import Flows
from tt_opt.passes.ttir.descriptor_parts import ALIGNMENT_BYTES, PartFinder, padding_of
from tt_opt.passes.ttir.descriptors import access_by_pointers
from tt_opt.targets.gpu import GpuTarget
from tt_opt.targets.options import Options

# One instruction moves four rows, to a multiple of 128 bytes in shared memory.
_FEWEST_GATHERED_ROWS = 4
_LEAST_GATHERED_ROW_BYTES = 32


@register_pass("rewrite-unsupported-descriptors", target="nvidia")
def run(module: Module, options: Options) -> None:
    """Turn the descriptor accesses that this chip's TMA cannot make, such as gathers before sm_100, into pointers."""
    accesses = module.find(*DESCRIPTOR_LOADS, *DESCRIPTOR_STORES)
    if not accesses or module.num_warps:  # Pointers need layouts of their own, so it is too late for TTGIR.
        return
    gpu, finder, changed = target_of(module, options), PartFinder(module), False
    for op in accesses:
        if (reason := _obstacle(op, gpu, finder.flows)) and finder.can_find(op.operands[0]):
            if options.for_triton and any(root.op is None for root in finder.flows.roots(op.operands[0])):
                raise op.error(f"Triton's launcher passes this descriptor as a tensor map, and {reason}")
            op.remark(f"this access goes through pointers: {reason}")
            parts = finder.find(op)
            op.replace_with(*access_by_pointers(Builder.before(op), op, parts))
            changed = True
    if changed:
        canonicalize(module)


def _obstacle(op: Op, gpu: GpuTarget, flows: Flows) -> str | None:
    block = op.operands[0].type
    if not block.shape:
        return None
    row_bytes = block.shape[-1] * block.element_bytes
    if isinstance(op, tt.DescriptorGather | tt.DescriptorScatter):
        if not gpu.has_tcgen05:
            return f"gathers and scatters use TMA on sm_100 and sm_103, not on {gpu.arch}"
        if op.x_offsets.type.size < _FEWEST_GATHERED_ROWS or row_bytes < _LEAST_GATHERED_ROW_BYTES:
            return f"TMA needs {_FEWEST_GATHERED_ROWS} rows of {_LEAST_GATHERED_ROW_BYTES} bytes or more"
    is_fp8_load = isinstance(op, DESCRIPTOR_LOADS) and block.element.is_float and block.element_bytes == 1
    if is_fp8_load and "nan" in map(padding_of, flows.roots(op.operands[0])):
        return "TMA has no NaN of 8 bits to pad with"
    return f"TMA needs rows of {ALIGNMENT_BYTES} bytes or more" if row_bytes < ALIGNMENT_BYTES else None
