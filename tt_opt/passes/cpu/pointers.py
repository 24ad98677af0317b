"""Leaving no pointer state in tensors: loops carry scalar offsets, and addresses are functions of the index."""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.passes.common.carry_offsets import carry_offsets
from tt_opt.passes.cpu.elementwise import convert_formula
from tt_opt.passes.cpu.target import has_tiles
from tt_opt.passes.ttir import block_pointers, descriptors
from tt_opt.targets.options import Options


def run(module: Module, options: Options) -> None:
    if not has_tiles(module, options):
        return
    block_pointers.run(module, options)
    descriptors.run(module, options)
    for access in module.walk():
        if isinstance(access, tt.Load | tt.Store) and not access.ptr.type.is_tensor:
            access.remark(f"a scalar {'load' if isinstance(access, tt.Load) else 'store'}")
    carry_offsets(module)
    for op in module.find(tt.AddPtr):
        if op.result.type.is_tensor:
            convert_formula(op)
