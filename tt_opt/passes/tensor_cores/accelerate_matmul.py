"""`--accelerate-matmul`: put each dot on the best instruction that fits it: `wgmma`, `tcgen05.mma`, `mma.sync` or FMA.

    %d = tt.dot %a, %b, %c : #blocked     =>     %x = ttg.local_alloc %a
                                                 %y = ttg.local_alloc %b
                                                 %d = ttng.warp_group_dot %x, %y, %c : #mma

For `mma.sync` and FMA the op stays a `tt.dot`, and only its layouts change. A dot promises no order for its sum, so any
instruction serves that multiplies these types. Operands are widened only to a type that holds all their values. The
two losses of precision, tf32 and `wgmma`'s short sums of fp8, are taken only where the dot's attributes allow them.
"""

from math import prod

from tt_opt.analysis.operand_layouts import MMA_OPERANDS
from tt_opt.dialects import scf, tt, ttng
from tt_opt.dialects.builtin import Module
from tt_opt.dialects.encodings import Blocked, DotOperand, NvidiaMma
from tt_opt.ir import Builder
from tt_opt.ir.types import FloatType, Type, bf16, f8e4m3, f8e5m2, f16, f32, f64, i8, i32
from tt_opt.passes.layouts.blocked import row_major, threads_of
from tt_opt.passes.layouts.conversions import convert, erase_unused_conversions, unconverted
from tt_opt.passes.layouts.dots import (
    INSTRUCTION_K_BITS,
    Loaded,
    behind_views,
    can_transpose,
    chains,
    is_decoded,
    is_unassigned,
    loads_behind,
    memory_order,
    narrow_source,
    packed_source,
    relayout_dot,
    share_of,
    shared_operand,
    spread_warps,
    widen_operands,
)
from tt_opt.passes.layouts.to_ttgpuir import target_of
from tt_opt.passes.registry import register_pass
from tt_opt.passes.tensor_cores import tcgen05_dots
from tt_opt.passes.tensor_cores.column_order import shuffle_columns
from tt_opt.targets.gpu import WARPS_PER_GROUP, GpuTarget
from tt_opt.targets.options import Options
from tt_opt.targets.triton import triton_of

FP8 = (f8e4m3, f8e5m2)

MMA_TILE = (16, 8)
WGMMA_ROWS, _WGMMA_MAX_COLUMNS = 64, 256
_ACCUMULATORS: dict[Type, tuple[Type, ...]] = {
    f16: (f16, f32),
    bf16: (f32,),
    f32: (f32,),
    f64: (f64,),
    i8: (i32,),
    **dict.fromkeys(FP8, (f16, f32)),
}


@register_pass("accelerate-matmul", target="gpu", aliases=("tritongpu-accelerate-matmul",))
def run(module: Module, options: Options) -> None:
    """Put dots on tensor cores, or lay them out for FMA where no instruction fits."""
    target = target_of(module, options)
    dots = [dot for dot in module.find(tt.Dot) if is_unassigned(dot)]
    feeds = chains(dots)
    fed = {consumer for consumers in feeds.values() for consumer in consumers}
    for dot in dots:
        if obstacle := tensor_core_obstacle(dot, target):
            dot.remark(f"not on tensor cores, but by FMA: {obstacle}")
            use_fma(dot)
        elif target.has_wgmma and not (obstacle := wgmma_obstacle(dot) or _splits_words(dot)):
            _use_wgmma(dot, bool(feeds[dot]))
        elif target.has_tcgen05 and not (obstacle := tcgen05_dots.tcgen05_obstacle(dot, target)):
            tcgen05_dots.use_tcgen05(dot)
        else:
            faster = "wgmma" if target.has_wgmma else "tcgen05.mma"
            dot.remark("on tensor cores, by mma.sync" + (f"; the faster {faster} {obstacle}" if obstacle else ""))
            _use_mma(dot, target, _mma_tile(dot, options), bool(feeds[dot]), dot in fed)
    scaled = module.find(tt.DotScaled) if target.has_tcgen05 else []
    for other in scaled:
        if not tcgen05_dots.block_scaling_obstacle(other, target):
            tcgen05_dots.use_block_scaling(other)
    if dots or scaled:
        erase_unused_conversions(module)


def tensor_core_obstacle(dot: tt.Dot, target: GpuTarget) -> str | None:
    a, b, c = (operand.type.element for operand in dot.operands)
    if not target.is_nvidia:
        return f"no matrix instruction of {target.arch} fits"
    if c not in _ACCUMULATORS.get(a, ()) or (a is not b and not (a in FP8 and b in FP8)):
        return f"no instruction adds products of {a} and {b} to {c}"
    if a is f32 and dot.input_precision != "tf32":
        return f'the precision is {dot.input_precision}; input_precision="tf32x3" is nearly as exact, and much faster'
    if a not in FP8 and not target.mma_for(name := MMA_OPERANDS[a]):  # Every fp8 number is an f16.
        return f"{target.arch} has no instruction for {name}"
    if a is f64 and not target.has_fast_f64:
        return f"{target.arch} has no fast f64 instruction"
    least_k = 16 if a is f64 else INSTRUCTION_K_BITS // a.bits
    if (k := dot.a.type.shape[-1]) < (16 if a in FP8 else least_k):
        return f"K is {k}, and an instruction takes {least_k}"
    return None


def wgmma_obstacle(dot: tt.Dot, transposed: bool = False) -> str | None:
    element, shape = dot.a.type.element, share_of(dot.result)[:: -1 if transposed else 1]
    if len(shape) != 2:
        return "takes no batches"
    if element is f64:
        return "takes no f64"
    if threads_of(dot.result.type).warps % WARPS_PER_GROUP:
        return "needs a multiple of 4 warps"
    if shape[0] < WGMMA_ROWS or shape[1] < 8 or dot.a.type.shape[1] * element.bits < INSTRUCTION_K_BITS:
        return f"needs a tile of at least 64x8x{INSTRUCTION_K_BITS // element.bits}"
    if element in FP8 and dot.c.type.element is f32 and dot.max_num_imprecise_acc < 32:
        return "adds at least 32 products imprecisely, more than max_num_imprecise_acc allows"
    return None


def _splits_words(dot: tt.Dot) -> str | None:
    """`mma.sync` can take K in any order, so that a thread decodes all of a word. With few columns that is faster."""
    packed = packed_source(dot.a, 1) if share_of(dot.result)[1] <= MMA_TILE[0] else None
    return "would spread the weights of a word over four threads" if packed and packed[1] > 2 else None


def _use_wgmma(dot: tt.Dot, feeds_dot: bool) -> None:
    """Warp groups stack along M. Those left over split N, unless the rows must stay whole for a further dot."""
    (m, n), threads = share_of(dot.result), threads_of(dot.result.type)
    along_m = threads.warps if feeds_dot else min(threads.warps, m // 16)
    along_n = threads.warps // along_m
    columns = min(_WGMMA_MAX_COLUMNS, max(8, n // along_n))
    instruction = (16, columns, INSTRUCTION_K_BITS // dot.a.type.element.bits)
    mma = NvidiaMma(3, 0, (along_m, along_n), instruction, threads.cga)
    b = Builder.before(dot)
    if _wants_registers(dot):
        a = convert(b, dot.a, DotOperand(0, mma, 32 // dot.a.type.element.bits))
    else:
        a = shared_operand(dot, 0, WGMMA_ROWS)
    product = b(
        ttng.WarpGroupDot,
        a,
        shared_operand(dot, 1, columns),
        convert(b, dot.c, mma),
        input_precision=dot.input_precision,
        max_num_imprecise_acc=dot.max_num_imprecise_acc or None,
    )
    product.name = dot.result.name
    source = "registers" if a.type.is_tensor else "shared memory"
    dot.remark(f"on tensor cores, by wgmma m64n{columns}k{instruction[2]} with A in {source}")
    dot.replace_with(convert(b, product, dot.result.type.encoding))


def _wants_registers(dot: tt.Dot) -> bool:
    """A goes through shared memory if it comes straight from memory, must be transposed, or outlives the loop."""
    source, loop = behind_views(dot.a), dot.enclosing(scf.For)
    if not can_transpose(dot.a.type) and memory_order(dot.a)[0] != 1:
        return True
    is_invariant = loop is not None and not loop.contains(source)
    is_transposed = isinstance(unconverted(dot.a).op, tt.Trans) and not is_decoded(dot.a)
    return not (isinstance(source.op, Loaded) or is_transposed or is_invariant)


def _mma_tile(dot: tt.Dot, options: Options) -> tuple[int, int]:
    is_tritons = options.for_triton and dot.a.type.element is f64
    return (triton_of(options).f64_rows, MMA_TILE[1]) if is_tritons else MMA_TILE


def _use_mma(dot: tt.Dot, target: GpuTarget, tile: tuple[int, int], feeds_dot: bool, is_fed: bool) -> None:
    if dot.a.type.element in FP8 and (not target.has_fp8_mma or dot.a.type.shape[-1] < 32):
        widen_operands(dot, f16)
    shape, threads = share_of(dot.result), threads_of(dot.result.type)
    warps = spread_warps(shape, tile, threads.warps, rows_first=feeds_dot or is_fed)
    mma = NvidiaMma(2, 0, warps, (*[1] * (len(shape) - 2), *tile), threads.cga)
    k_width = _k_width(dot, is_fed)
    if not feeds_dot and share_of(dot.result) == dot.result.type.shape:
        shuffle_columns(dot, MMA_TILE[1] * warps[-1])
    relayout_dot(dot, mma, k_width)


def _k_width(dot: tt.Dot, is_fed: bool) -> int:
    """How many neighbours along K a thread holds. Any number works if A and B agree, so it can suit their sources.

    An accumulator has pairs, and a tile that is widened after loading is best read a whole word at a time.
    """
    bits, rank = dot.a.type.element.bits, dot.a.type.rank
    natural = max(1, 32 // bits)
    if bits == 64:
        return natural
    wanted = [2] if is_fed else []
    for index in () if is_fed else (0, 1):
        k_dim = rank - 1 - index
        if packed := packed_source(dot.operands[index], k_dim):
            words, count = packed
            in_word = 32 // words.type.element.bits if narrow_source(dot.operands[index]) == k_dim else 1
            wanted.append(min(count * max(in_word, 1), 128 // bits))
        for load, order in loads_behind(dot.operands[index]):
            if order[0] == k_dim and load.type.element.bits >= 8:
                wanted.append(32 // load.type.element.bits * (dot.operands[index].type.size // load.type.size))
    return max(natural, min(max(wanted, default=0), dot.a.type.shape[-1] // 8))


def use_fma(dot: tt.Dot) -> None:
    """Each thread gets a tile as square as can be, in runs along whichever dimension its operand is contiguous in."""
    accumulator = dot.c.type.element
    sources = [operand.type.element for operand in (dot.a, dot.b)]
    if any(
        element.bits > accumulator.bits or isinstance(element, FloatType) != accumulator.is_float for element in sources
    ):
        raise dot.error(f"cannot add products of {sources[0]} and {sources[1]} to {accumulator}")
    shape, threads = share_of(dot.result), threads_of(dot.result.type)
    rank = len(shape)
    all_threads = spread_warps(shape, (1, 1), threads.total)
    warps = spread_warps(all_threads, (4, 8), threads.warps)
    if any(count > most for count, most in zip(warps, all_threads)):
        warps = spread_warps(all_threads, (1, 1), threads.warps)
    lanes = tuple(count // outer for count, outer in zip(all_threads, warps))
    assert prod(lanes) == threads.lanes
    run = [1] * rank
    for index, operand in enumerate((dot.a, dot.b)):
        dim = rank - 2 + index
        if memory_order(operand)[0] == dim:
            run[dim] = max(1, min(128 // accumulator.bits, shape[dim] // all_threads[dim]))
    widen_operands(dot, accumulator)
    relayout_dot(dot, Blocked(tuple(run), lanes, warps, row_major(rank), threads.cga))
