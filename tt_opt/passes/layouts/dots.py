"""What every kind of matrix instruction asks about a dot: where its operands come from, and how to share out warps."""

from collections.abc import Iterator, Sequence
from math import prod

from tt_opt.dialects import arith, scf, tt, ttg, ttng
from tt_opt.dialects.encodings import Blocked, DotOperand, Ints
from tt_opt.ir import Builder, Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.traits import ELEMENTWISE
from tt_opt.ir.types import Encoding, Shape, Type
from tt_opt.layout.tiling import shape_per_cta
from tt_opt.passes.layouts.blocked import order_of, row_major, threads_of
from tt_opt.passes.layouts.conversions import convert, retype, unconverted
from tt_opt.passes.layouts.shared_layouts import NVMMA_SWIZZLES, in_shared_memory, nvmma_layout

DOTS = (tt.Dot, tt.DotScaled, ttg.LocalDot, ttng.WarpGroupDot, ttng.TcGen5Mma, ttng.TcGen5MmaScaled)
DEQUANTISING = (arith.SIToFP, arith.UIToFP, tt.FpToFp, ttg.Fp4ToFp)
_MOVES_ELEMENTS = (tt.Rearrangement, tt.Join, tt.MakeRange, arith.Constant, ttg.ConvertLayout, ttg.Fp4ToFp)
INSTRUCTION_K_BITS = 256  # One instruction takes 32 bytes along K.

Loaded = tt.Load | tt.DescriptorLoad | tt.DescriptorGather


def has_dot(op: Op) -> bool:
    return bool(op.find(*DOTS))


def is_unassigned(dot: tt.Dot | tt.DotScaled) -> bool:
    return isinstance(dot.result.type.encoding, Blocked)


def share_of(value: Value) -> Shape:
    """The part of a tensor that one CTA holds."""
    return shape_per_cta(value.type.shape, threads_of(value.type).cga)


def relayout_dot(dot: tt.Dot, encoding: Encoding, k_width: int = 0) -> None:
    b = Builder.before(dot)
    dot.a, dot.b = (convert(b, dot.operands[index], DotOperand(index, encoding, k_width)) for index in (0, 1))
    dot.c = convert(b, dot.c, encoding)
    retype(dot.result, encoding)


def spread_warps(shape: Shape, tile: Sequence[int], warps: int, rows_first: bool = False) -> Ints:
    """Warps per dimension, for instructions that cover `tile`, so that each warp reads the least of A and B.

    Batches come first, since they share nothing. `rows_first` keeps whole rows in one warp for as long as it can.
    """
    counts = [1] * len(shape)
    tile = (*[1] * (len(shape) - 2), *tile[-2:])
    rows, columns = len(shape) - 2, len(shape) - 1
    for _ in range(warps.bit_length() - 1):
        roomy = [dim for dim in range(len(shape)) if shape[dim] // counts[dim] > tile[dim]]
        if rows in roomy and columns in roomy and roomy[0] == rows and not rows_first:
            dim = rows if shape[rows] // counts[rows] > shape[columns] // counts[columns] else columns
        else:
            dim = roomy[0] if roomy else rows
        counts[dim] *= 2
    return tuple(counts)


def chains(dots: Sequence[Op]) -> dict[Op, list[Op]]:
    """For each dot, those whose A operand is computed from its result without a transposition, as in attention."""
    return {dot: _consumers_as_a(dot.result) for dot in dots}


def _consumers_as_a(start: Value) -> list[Op]:
    uses = (use for value in reachable([start], _carried_on) for use in value.uses())
    return list({user: None for user, index in uses if isinstance(user, tt.Dot | tt.DotScaled) and index == 0})


def _carried_on(value: Value) -> Iterator[Value]:
    """The values in which each of its elements lives on, at the same index."""
    for user, index in value.uses():
        parent = user.parent_op
        if isinstance(user, tt.Dot | tt.DotScaled):
            yield from user.results if index == 2 else []
        elif user.traits & ELEMENTWISE or isinstance(user, ttg.ConvertLayout):
            yield from user.results
        elif isinstance(user, scf.Yield) and isinstance(parent, scf.For | scf.If):
            yield parent.results[index]
            yield from [parent.carried[index]] if isinstance(parent, scf.For) else []
        elif isinstance(user, scf.For):
            yield user.carried[index - 3]


def behind_views(value: Value) -> Value:
    """The value of which this is only a rearrangement."""
    while isinstance(value.op, ttg.ConvertLayout | tt.Trans | tt.Reshape):
        value = value.op.operands[0]
    return value


def loads_behind(value: Value) -> list[tuple[Value, Ints]]:
    """The loaded tiles from which a value is computed element by element, and their memory orders as seen here."""
    found = []
    queue = [(unconverted(value), tuple(range(value.type.rank)))]  # With the dimension here of each dimension there.
    seen = {queue[0][0]}
    for at, dims in queue:
        op = at.op
        if isinstance(op, Loaded):
            order = order_of(at.type) if isinstance(op, tt.Load) else row_major(at.type.rank)
            found.append((at, tuple(dims[dim] for dim in order)))
        elif isinstance(op, scf.If):
            queue += [(unconverted(region.block.terminator.operands[at.index]), dims) for region in op.regions]
        elif op and (op.traits & ELEMENTWISE or isinstance(op, tt.Trans | ttg.Fp4ToFp)):
            if isinstance(op, tt.Trans):
                dims = tuple(dims[op.order.index(dim)] for dim in range(len(dims)))
            sources = [source for source in map(unconverted, op.operands) if source.type.is_tensor]
            queue += [(source, dims) for source in sources if source not in seen]
            seen.update(sources)
    return found


def is_decoded(value: Value) -> bool:
    """Whether it is computed element by element from loads of its own block, one of them quantised."""
    queue, is_quantised = [behind_views(value)], False
    for at in queue:
        op = at.op
        if op is None or at.block is not value.block or isinstance(op, Loaded):
            continue
        if not (op.traits & ELEMENTWISE or isinstance(op, _MOVES_ELEMENTS)):
            return False
        is_quantised |= isinstance(op, DEQUANTISING) and 2 * at.type.size >= value.type.size
        queue += [source for source in op.operands if source.type.is_tensor and source not in queue]
    return is_quantised


def packed_source(value: Value, dim: int) -> tuple[Value, int] | None:
    """The integers from each of which several neighbours along `dim` are computed, and how many those are."""
    if isinstance(turned := unconverted(value).op, tt.Trans):
        return packed_source(turned.src, turned.order[dim])
    queue, stride = [unconverted(value)], prod(value.type.shape[dim + 1 :])
    for at in queue:
        op = at.op
        if isinstance(op, tt.Broadcast) and isinstance(thin := unconverted(op.src).op, tt.ExpandDims):
            count, inner = at.type.size // op.src.type.size, prod(at.type.shape[thin.axis + 1 :])
            is_repeated = at.type.shape[thin.axis] == count < value.type.shape[dim] and inner == stride
            if is_repeated and at.type.element.is_int:
                return behind_views(thin.src), count
        elif op and (op.traits & ELEMENTWISE or isinstance(op, tt.Reshape)):
            sources = map(unconverted, op.operands)
            queue += [source for source in sources if source.type.is_tensor and source not in queue]
    return None


def narrow_source(value: Value) -> int | None:
    """For a matrix made of loaded bytes or packed integers, the dimension along which most of those lie in memory."""
    queue, loads = [(value, False)], []  # With whether the matrix has been transposed since.
    for at, is_turned in queue:
        op = at.op
        if isinstance(op, Loaded):
            loads += [(at, is_turned)] if at.type.rank == 2 and min(at.type.shape) > 1 else []
        elif op and at.block is value.block and (op.traits & ELEMENTWISE or isinstance(op, _MOVES_ELEMENTS)):
            turns = isinstance(op, tt.Trans) and at.type.rank == 2
            sources = [(source, is_turned != turns) for source in op.operands if source.type.is_tensor]
            queue += [source for source in sources if source not in queue]
    if not loads:
        return None
    tile, is_turned = max(loads, key=lambda load: load[0].type.size)
    is_narrow = tile.type.element.bits == 8 or (tile.type.element.is_int and tile.type.size < value.type.size)
    return memory_order(tile)[0] ^ is_turned if is_narrow else None


def memory_order(value: Value) -> Ints:
    """The order in which a value is cheapest to write to shared memory."""
    if loads := loads_behind(value):
        return loads[0][1]
    source = unconverted(value)
    if isinstance(source.op, tt.Trans):
        return tuple(source.op.order.index(dim) for dim in memory_order(source.op.src))
    return row_major(value.type.rank)


def can_transpose(type: Type) -> bool:
    return type.element.bits == 16


def shared_operand(dot: tt.Dot | tt.DotScaled, index: int, extent: int, any_order: bool = False) -> Value:
    """An operand in shared memory, in the order in which it was loaded if the instruction can read that.

    One instruction reads `extent` of its rows or columns; a swizzle must not be wider than that.
    """
    operand, k_dim = dot.operands[index], 1 - index
    order = memory_order(operand)
    if order[0] != k_dim:
        across_bytes = min(share_of(operand)[index], extent) * operand.type.element_bytes
        if not (any_order or can_transpose(operand.type)):
            dot.remark(
                f"{'AB'[index]} is transposed in registers and cannot be copied asynchronously: the tensor cores "
                f"read {operand.type.element} only when it is contiguous along K"
            )
            order = (k_dim, index)
        elif across_bytes < min(NVMMA_SWIZZLES):
            order = (k_dim, index)
    encoding = nvmma_layout(operand.type, order)
    if order[0] != k_dim:
        encoding = encoding.replace(swizzling_byte_width=min(encoding.swizzling_byte_width, across_bytes))
    return in_shared_memory(unconverted(operand), encoding)


def widen_operands(dot: tt.Dot, element: Type, indices: Sequence[int] = (0, 1)) -> None:
    """Exact, since `element` holds every value of the operands' types."""
    b = Builder.before(dot)
    for index in indices:
        old = dot.operands[index]
        if old.type.element is not element:
            narrow = unconverted(old)
            float_cast = tt.FpToFp if narrow.type.element.bits == 8 else arith.ExtF
            wide = b(arith.ExtSI if element.is_int else float_cast, narrow, type=narrow.type.with_element(element))
            dot.set_operand(index, convert(b, wide, old.type.encoding))
