"""`--convert-to-ttgpuir`: give every tensor a plain layout, with conversions wherever an op needs another.

    %r = tt.make_range : tensor<64xi32>           %r = tt.make_range : tensor<64xi32, #blocked1>
    %c = tt.expand_dims %r, axis 1         =>     %s = ttg.convert_layout %r : #ttg.slice<dim = 1, parent = #blocked2>
                                                  %c = tt.expand_dims %s, axis 1 : tensor<64x1xi32, #blocked2>

A layout says where elements are held, not what they are, so no value changes. `tt.cat` promises no order, and gets the
obvious one. The module records the target and the numbers of warps and CTAs, which all later layouts must fit.
"""

from tt_opt.dialects import tt
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Blocked, DotOperand, Slice
from tt_opt.ir import Builder, Op, markers
from tt_opt.ir.traits import SAME_SHAPE, SAME_TYPE
from tt_opt.ir.types import FunctionType, PointerType, Type
from tt_opt.passes.layouts.blocked import Threads, default_layout
from tt_opt.passes.layouts.conversions import convert, convert_operands, retype
from tt_opt.passes.layouts.propagation import rule_of
from tt_opt.passes.registry import PassOption, register_pass
from tt_opt.targets.gpu import DEFAULT_GPU, MAX_THREADS, GpuTarget, gpu_named
from tt_opt.targets.options import DEFAULT_NUM_WARPS, Options

_ROWS_PER_TMA_GATHER = 4


@register_pass(
    "convert-to-ttgpuir",
    target="gpu",
    aliases=("convert-triton-to-tritongpu",),
    target_=PassOption(str, "cuda:90, hip:gfx942 or an --arch"),
    num_warps=int,
    num_ctas=int,
    threads_per_warp=int,
)
def run(module: Module, options: Options, threads_per_warp: int = 0, **_shared_with_options: object) -> None:
    """Give every tensor a layout over lanes, warps and CTAs."""
    target = target_of(module, options)
    if threads_per_warp not in (0, target.warp_size):
        raise module.error(f"a warp of {target.arch} has {target.warp_size} threads, not {threads_per_warp}")
    if not module.num_warps:
        module.num_warps = warps_so_far(module, options)
        module.attrs.pop(markers.CHOSEN_WARPS, None)
        asked_ctas = ctas_asked_for(module, options)
        module.num_ctas = max([asked_ctas, *(kernel.attrs.get(markers.SPREAD, 1) for kernel in module.functions)])
        module.threads_per_warp = target.warp_size
    if module.num_warps * target.warp_size > MAX_THREADS:
        raise module.error(f"{target.arch} allows {MAX_THREADS // target.warp_size} warps, not {module.num_warps}")
    if module.num_ctas > 1 and not target.has_clusters:
        raise module.error(f"{target.arch} has no clusters; use --num-ctas 1, or sm_90 or later")
    module.target = module.target or target.attribute
    if options.maxnreg:
        module.maxnreg = options.maxnreg
    for cat in module.find(tt.Cat):
        if cat.result.type.encoding is None:
            _spell_out(cat)
    give_layouts(module.walk(), module_threads(module))


def target_of(module: Module, options: Options) -> GpuTarget:
    return gpu_named(module.target or options.arch or "") or DEFAULT_GPU


def warps_so_far(module: Module, options: Options) -> int:
    """Those that were asked for, unless a pass has chosen others."""
    asked = options.num_warps or module.attrs.get(markers.TUNED_WARPS) or DEFAULT_NUM_WARPS
    return module.attrs.get(markers.CHOSEN_WARPS, asked)


def ctas_asked_for(module: Module, options: Options) -> int:
    return options.num_ctas or module.attrs.get(markers.TUNED_CTAS) or 1


def module_threads(module: Module) -> Threads:
    """Until `--plan-cta` splits it, every CTA of a cluster holds all of a tensor."""
    return Threads(module.threads_per_warp, module.num_warps, ((),) * (module.num_ctas.bit_length() - 1))


def _spell_out(cat: tt.Cat) -> None:
    """`tt.cat` may give any order. Giving the obvious one costs no more, and needs no layout rule of its own."""
    b = Builder.before(cat)
    rank = cat.lhs.type.rank
    halves = b(tt.Trans, b(tt.Join, cat.lhs, cat.rhs), order=(rank, *range(rank)))
    cat.replace_with(b(tt.Reshape, halves, type=cat.result.type))


def give_layouts(ops: list[Op], threads: Threads) -> None:
    """Lay out the tensors that these ops, in program order, make without a layout."""

    types: dict[Type, Type] = {}

    def laid_out(type: Type, op: Op) -> Type:
        if type not in types:
            _check_supported(type, op)
            is_bare = type.is_tensor and not type.encoding
            types[type] = (
                type.with_encoding(default_layout(type.shape, threads.unsplit(type.rank))) if is_bare else type
            )
        return types[type]

    changed: dict[Op, None] = {}
    for op in ops:
        values = op.results
        if op.regions:
            values = [*values, *(arg for region in op.regions for block in region.blocks for arg in block.args)]
        for value in values:
            if (type := types.get(value.type) or laid_out(value.type, op)) is not value.type:
                value.type = type
                changed[op] = None
                changed.update(value.users)
        if isinstance(op, tt.Func):
            signature = (op.function_type.inputs, op.function_type.results)
            op.function_type = FunctionType(*(tuple(laid_out(type, op) for type in part) for part in signature))
    was_bare = not any(type.is_tensor and type.encoding for type in types)  # Then equal shapes have equal layouts.
    for op in ops:
        if op in changed and not (was_bare and op.traits & (SAME_SHAPE | SAME_TYPE)):
            _reconcile(op, threads)


def _check_supported(type: Type, op: Op) -> None:
    if isinstance(type, PointerType) and type.pointee.is_tensor:
        raise op.error("a block pointer has no layout; run --rewrite-tensor-pointer first")
    if type.is_tensor and (not type.shape or any(size & (size - 1) or not size for size in type.shape)):
        raise op.error(f"on a GPU each size of a tensor must be a power of two, but this is {type}")


def _reconcile(op: Op, threads: Threads) -> None:
    """Convert what an op cannot take or give in the default layout."""
    b = Builder.before(op)
    if isinstance(op, tt.Dot):
        parent = op.result.type.encoding
        assert parent is not None
        op.a, op.b = (convert(b, op.operands[index], DotOperand(index, parent)) for index in (0, 1))
        op.c = convert(b, op.c, parent)
    elif isinstance(op, tt.DescriptorGather | tt.DescriptorScatter):
        # One TMA instruction takes the numbers of four rows, all from one thread.
        rows = Blocked(
            (1, _ROWS_PER_TMA_GATHER), (threads.lanes, 1), (1, threads.warps), (1, 0), threads.unsplit(2).cga
        )
        op.x_offsets = convert(b, op.x_offsets, Slice(0, rows))
    elif rule := rule_of(op):
        given = next((value.type.encoding for value in op.operands if value.type.is_tensor), None)
        wanted = next((value.type.encoding for value in op.results if value.type.is_tensor), None)
        label = (wanted and rule.from_results(op, wanted)) or (given and rule.from_operands(op, given))
        if label:
            convert_operands(op, label.operands)
            for result in op.results:
                if result.type.is_tensor:  # A buffer in shared memory keeps its own kind of layout.
                    retype(result, label.results)
