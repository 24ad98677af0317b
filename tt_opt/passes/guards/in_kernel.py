"""Testing the guards in the kernel itself. Triton's launcher knows of none, nor does the one that starts AMD's code.

    assume %a {guard}                    cond_br %a and %b, ^fast, ^slow
    assume %b {guard}           =>     ^fast: …
    …                                  ^slow: call @fallback

The guards come before all else that has an effect, so the fallback starts from untouched memory. They are the same for
all threads, so no barrier is reached by only some.
"""

from functools import partial, reduce

from tt_opt.analysis.launch_values import fallback_of
from tt_opt.dialects import arith, cf, llvm, tt
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options


@register_pass("test-guards-in-kernel", target="gpu")
def run(module: Module, options: Options) -> None:
    """Have the kernel test its own guards and call its fallback, where no launcher of ours does."""
    for kernel in module.functions:
        if fallback := fallback_of(kernel):
            _branch_to(fallback, kernel)


def _branch_to(fallback: tt.Func, kernel: tt.Func) -> None:
    del kernel.attrs[markers.FALLBACK]
    entry, blocks = kernel.body, kernel.region.blocks
    guards = [op for op in entry if isinstance(op, llvm.Assume) and markers.GUARD in op.attrs]
    if not guards:
        return
    fast, slow = kernel.region.add_block(), kernel.region.add_block()
    blocks.insert(1, blocks.pop(-2))  # Before the blocks that use its values.
    while (op := guards[-1].next) is not None:
        fast.insert(op.detach())
    b = Builder.at_end(entry).located_at(kernel)
    holds = reduce(partial(b, arith.AndI), [guard.condition for guard in guards])
    b.create(cf.CondBranch, holds, [], []).successors = [fast, slow]
    for guard in guards:
        guard.erase()
    b = Builder.at_end(slow).located_at(kernel)
    call = b.create(tt.Call, kernel.params, callee=fallback.sym_name, types=kernel.function_type.results)
    b.create(tt.Return, call.results)
