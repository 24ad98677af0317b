"""Letting a kernel start while the one before it in the stream is still finishing.

    ttng.init_barrier …                    ttng.init_barrier …
    tt.load %x                      =>     tt.grid_dependency_wait
                                           tt.load %x

Such a kernel must not touch global memory until `tt.grid_dependency_wait`, which returns once the earlier kernel has
ended. So the order of all effects stays as it was, and only the launch latency and the set-up are hidden. Every CTA
waits, so that a kernel's end still implies the end of all before it.

With `release` it also lets the next kernel start at once. That is right only if the next one waits before it reads what
this one writes. Kernels of other libraries do not always, so a stage releases only with `--enable overlap-launches`.

Letting the next kernel in costs each CTA a little, which adds up when there are many short ones. So a large grid is
launched the plain way. So is a kernel with a loop, unless one CTA fills a multiprocessor: its CTAs would pile up on
those that are free first. A specialised kernel starts slowly, and has no use for L1, so its launcher is told to
ask for so much shared memory that a multiprocessor holds no more than its share of a single wave.
"""

from tt_opt.analysis.launch_values import all_versions
from tt_opt.analysis.scratch import SIZE
from tt_opt.dialects import llvm, scf, tt, ttg, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.ir import markers
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Block, Op
from tt_opt.ir.traits import SHARED
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.gpu import gpu_named
from tt_opt.targets.options import Options

_MAX_CTAS = 2048


@register_pass(
    "overlap-launches",
    target="nvidia",
    release=PassOption(bool, "also let the next kernel start; in a stage, only with --enable"),
)
def run(module: Module, options: Options, release: bool = True) -> None:
    """Let a kernel start, up to its first access to memory, while the one before it ends."""
    gpu = gpu_named(options.arch or module.target)
    if not (gpu and gpu.has_dependent_launch):
        return
    for kernel in all_versions(module):
        if markers.OVERLAPS_LAUNCH not in kernel.attrs:
            _overlap(kernel, gpu.shared_bytes // 2 + 1, release)


def _overlap(kernel: tt.Func, filling_bytes: int, release: bool) -> None:
    is_short = not kernel.find(scf.For, scf.While)
    # ptxas moves little across these two ops, which costs a short kernel more than hiding its index arithmetic saves.
    has_set_up = not is_short or bool(kernel.find(ttng.InitBarrier))
    first = next(op for op in kernel.body if op is kernel.body.last or not (has_set_up and _stays_on_chip(op)))
    b = Builder.before(first)
    if isinstance(first, ttg.WarpSpecialize):
        for region in (first.default_region, *first.partitions):
            _wait_late(region.block)
        Builder.after(first).create(tt.GridDependencyWait)
    else:
        b.create(tt.GridDependencyWait)
    if release:
        b.create(tt.GridDependencyLaunchDependents).attrs[markers.UP_TO_CTAS] = _MAX_CTAS
    may_overlap = is_short or kernel.attrs.get(SIZE, 0) >= filling_bytes
    kernel.attrs[markers.OVERLAPS_LAUNCH] = _MAX_CTAS if may_overlap else 0
    if may_overlap:
        kernel.remark("may start while the previous kernel ends; it waits for that before it touches memory")
    elif kernel.find(ttg.WarpSpecialize):
        kernel.attrs[markers.SHARED_TO_OVERLAP] = filling_bytes


def _wait_late(block: Block) -> None:
    """Before the first access on each path. Finding a program's tile takes divisions, which need not wait."""
    for op in [op for op in block.without_terminator() if not _stays_on_chip(op)]:
        if not (isinstance(op, scf.If) or markers.PROGRAM_LOOP in op.attrs):
            Builder.before(op).create(tt.GridDependencyWait)
            return
        for inner in [inner for region in op.regions for inner in region.blocks]:
            _wait_late(inner)


def _stays_on_chip(op: Op) -> bool:
    if op.find(tt.ForeignElementwise):  # Even a "pure" one may read memory.
        return False
    return isinstance(op, llvm.Assume | ttng.FenceAsyncShared) or all(effect.space == SHARED for effect in op.effects())
