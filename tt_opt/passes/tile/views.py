"""Views: records while an entry is lowered, and then descriptors, or pointers and masks."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import NamedTuple

from tt_opt.analysis.origins import makers
from tt_opt.analysis.tuning_hints import attribute_name
from tt_opt.dialects import arith, tt
from tt_opt.dialects.cuda_tile import TileOp
from tt_opt.dialects.cuda_tile.types import TensorView, TiledView
from tt_opt.ir.builder import Builder
from tt_opt.ir.core import Op, Value
from tt_opt.ir.graphs import reachable
from tt_opt.ir.types import TensorDescType, i32, i64, pointee
from tt_opt.passes.tile import memory
from tt_opt.passes.tile.axes import Axis, Folded, fold
from tt_opt.passes.tile.context import Lowering, lowered, lowers
from tt_opt.passes.tile.control import bind, no_counterpart
from tt_opt.passes.tile.facts import divisor
from tt_opt.passes.tile.hints import as_attributes
from tt_opt.passes.tile.shapes import permuted
from tt_opt.passes.tile.tokens import is_ordered, wait_for_token
from tt_opt.targets.gpu import gpu_named

_PADDINGS = {"zero": 0.0, "neg_zero": -0.0, "nan": math.nan, "pos_inf": math.inf, "neg_inf": -math.inf}
_KEEPS_A_FACTOR = ("cuda_tile.reshape", "cuda_tile.permute", "cuda_tile.ftof")
_TMA_ALIGNMENT, _TMA_RANK, _TMA_SIDE = 16, 5, 256


class Extent(NamedTuple):
    """One axis of a tensor. The multiples are what its size and stride are known to be divisible by."""

    size: Value
    stride: Value
    size_multiple: int
    stride_multiple: int


class View(NamedTuple):
    base: Value
    alignment: int
    extents: list[Extent]
    last: Value  # After its definition, all of the above exist.


@lowers("make_tensor_view")
def _make_tensor_view(e: Lowering, op: TileOp) -> View:
    type = op.result.type
    assert isinstance(type, TensorView)
    if type.pointee.bits == 4:
        raise no_counterpart(op, "a view of 4-bit elements")

    def with_multiple(number: Value | int) -> tuple[Value, int]:
        if isinstance(number, Value):
            return e.as_index(e[number]), divisor(number)
        return arith.constant(e.b, number, i32 if number < 1 << 31 else i64), number

    def numbers(fixed: tuple[int | None, ...], name: str) -> list[tuple[Value, int]]:
        given = iter(op.group(name))
        return [with_multiple(next(given) if number is None else number) for number in fixed]

    pairs = zip(numbers(type.sizes, "shape"), numbers(type.strides, "strides"))
    extents = [Extent(size, e.resized(stride, i64), sizes, strides) for (size, sizes), (stride, strides) in pairs]
    return View(e[op["base"]], divisor(op["base"]), extents, arith.constant(e.b, 0))


@lowers("make_partition_view make_strided_view make_gather_scatter_view")
def _make_tiled_view(e: Lowering, op: TileOp) -> View:
    """Its extents are in the order of the tile's axes."""
    view, type = e[op["view"]], op.result.type
    assert isinstance(type, TiledView)
    extents = [view.extents[dim] for dim in type.dim_map]
    return view._replace(extents=extents, alignment=max(view.alignment, divisor(op["view"])))


@lowers("get_tensor_shape get_index_space_shape")
def _shape(e: Lowering, op: TileOp) -> list[Value]:
    type, sizes = op["view"].type, [extent.size for extent in e[op["view"]].extents]
    if isinstance(type, TiledView) and type.sparse_dim is None:
        sizes = [e.b(arith.CeilDivUI, size, e.like(step, size)) for size, step in zip(sizes, type.steps)]
    return [e.resized(size, result.type, "unsigned") for size, result in zip(sizes, op.results)]


@lowers("load_view_tko store_view_tko atomic_red_view_tko")
def _through_view(e: Lowering, op: TileOp) -> None:
    type, is_load = op["view"].type, op.mnemonic == "load_view_tko"
    assert isinstance(type, TiledView)
    tile = op.result if is_load else op["value"]
    folded = fold(tile, e.absorbed, forwards=is_load, enabled=e.folding and type.sparse_dim is None)
    if folded.ops:
        op.remark(f"this access's addresses do the work of {', '.join(inner.mnemonic for inner in folded.ops)}")
    e.absorbed.update(folded.ops)
    steps = [1 if type.sparse_dim is not None else step for step in type.steps]
    starts = [e.b(arith.MulI, index, e.like(step, index)) for index, step in zip(_indices(e, op), steps)]
    wait_for_token(e, op)
    if _is_for_tma(e, op, type, folded):
        loaded = _through_descriptor(e, op, type, folded, starts)
    else:
        pointers, mask = _window(e, op, type, folded.axes, starts)
        padding = arith.constant(e.b, _PADDINGS[type.padding], lowered(folded.value.type)) if type.padding else None
        loaded = memory.access(e, op, pointers, mask, padding if is_load else e[folded.value])
    bind(e, [folded.value] if is_load else [], loaded)


def _indices(e: Lowering, op: TileOp) -> list[Value]:
    """As wide as the sizes that they are compared with, and no narrower than they were."""
    pairs = zip(map(e.as_index, e.all(op.group("indices"))), e[op["view"]].extents)
    return [e.resized(index, i64 if i64 in (index.type.element, extent.size.type) else i32) for index, extent in pairs]


def _window(
    e: Lowering, op: TileOp, type: TiledView, axes: list[Axis], starts: list[Value]
) -> tuple[Value, Value | None]:
    """Addresses in 64 bits: one scalar for the tile's corner, and for each axis a row of offsets from there."""
    b, view, shape = e.b, e[op["view"]], [axis.size for axis in axes]
    corner, offsets, masks = view.base, [], []
    for along, (extent, start) in enumerate(zip(view.extents, starts)):
        element = start.type.element
        if along == type.sparse_dim:
            rows = [(along, start)]
        else:
            corner = b(tt.AddPtr, corner, b(arith.MulI, e.resized(start, i64), extent.stride))
            counts = [
                (dim, axis.step, e.counting(axis.size, element))
                for dim, axis in enumerate(axes)
                if axis.along == along and axis.size > 1
            ]
            rows = [(dim, b(arith.MulI, count, e.like(step, count))) for dim, step, count in counts]
        for dim, row in rows:
            distances = b(arith.MulI, e.resized(row, i64), e.spread(extent.stride, row.type.shape))
            offsets.append(e.spread(distances, shape, dim))
        is_whole = type.kind == "partition_view" and extent.size_multiple % type.tile[along] == 0
        if not is_whole and not op.attrs.get("inbounds", [False] * len(starts))[along]:
            size = e.resized(extent.size, element, "unsigned")
            masks.append(_inside(e, None if along == type.sparse_dim else start, rows, size, shape))
    pointers = reduce(partial(b, tt.AddPtr), offsets, e.spread(corner, shape))
    return pointers, reduce(partial(b, arith.AndI), masks) if masks else None


def _inside(e: Lowering, start: Value | None, rows: list[tuple[int, Value]], size: Value, shape: list[int]) -> Value:
    """Compared along one dimension where the axis is not split."""
    whole = tuple(shape) if rows else ()
    dim, within = (rows[0][0], rows[0][1].type.shape) if len(rows) == 1 else (0, whole)
    places = [e.spread(row, within, at) for at, row in rows] + ([e.spread(start, within)] if start else [])
    for place in places[1:]:
        places[0] = e.b(arith.AddI, place, places[0])
    return e.spread(e.b(arith.CmpI, places[0], e.spread(size, within), predicate="slt" if start else "ult"), shape, dim)


def _is_for_tma(e: Lowering, op: TileOp, type: TiledView, folded: Folded) -> bool:
    """TMA pays for the operands and results of products. Other tiles are quicker to load straight into registers."""
    gpu = gpu_named(e.options.arch or "")
    if not (e.descriptors and gpu and gpu.has_tma and _is_near_product(folded.value, op.mnemonic == "load_view_tko")):
        return False
    if reason := _obstacle(e, op, type, folded.axes):
        op.remark(f"this view does not become a descriptor: {reason}")
    else:
        op.remark("this view becomes a descriptor")
    return not reason


def _is_near_product(tile: Value, is_loaded: bool) -> bool:
    """Whether a loaded tile is a factor but for reshapes and casts, or a stored one is computed from a product."""
    if is_loaded:
        copies = reachable([tile], lambda value: [op.result for op in value.users if op.name in _KEEPS_A_FACTOR])
        return any(_is_product(op) and value is not op.operands[2] for value in copies for op in value.users)
    sources = makers([tile])
    return any(_is_product(op) for value in sources if value.op for op in value.op.walk())


def _is_product(op: Op) -> bool:
    return op.name.startswith("cuda_tile.mma")


def _obstacle(e: Lowering, op: TileOp, type: TiledView, axes: list[Axis]) -> str | None:
    view, element_bytes = e[op["view"]], type.view.pointee.element_bytes
    inner = _contiguous_axis(view, type)
    hints = e.kernel.attrs | as_attributes(op, e.options)
    if hints.get(attribute_name("allow_tma")) is False:
        return "its hint forbids TMA"
    if op.attrs["semantics"] != "weak" or is_ordered(op):
        return "it is atomic, or ordered with another access"
    if type.kind != "partition_view" or type.padding not in ("", "zero", "nan") or type.view.pointee.bits < 8:
        return "TMA has no such view, padding or type of element"
    if inner is None or type.tile[inner] * element_bytes < _TMA_ALIGNMENT:
        return "no axis has the stride 1 and at least 16 bytes of the tile"
    multiples = [extent.stride_multiple * element_bytes for axis, extent in enumerate(view.extents) if axis != inner]
    if any(multiple % _TMA_ALIGNMENT for multiple in (view.alignment, *multiples)):
        return "its base and strides are not known to be multiples of 16 bytes; say so with `assume div_by`"
    sides = [axis for axis in axes if axis.size > 1]
    is_split = len({axis.along for axis in sides}) < len(sides)
    if len(sides) != 2 or is_split or len(type.tile) > _TMA_RANK or max(type.tile) > _TMA_SIDE:
        return "its tile is not a matrix of at most 256 by 256"
    return "its sizes have 64 bits" if any(extent.size.type is i64 for extent in view.extents) else None


def _contiguous_axis(view: View, type: TiledView) -> int | None:
    axes = [axis for axis, extent in enumerate(view.extents) if type.view.strides[type.dim_map[axis]] == 1]
    return max(axes, key=lambda axis: type.tile[axis], default=None)


def _through_descriptor(e: Lowering, op: TileOp, type: TiledView, folded: Folded, starts: list[Value]) -> list[Value]:
    """The descriptor lists the tile's axes of size 1 first, since an access may leave those out."""
    view, inner = e[op["view"]], _contiguous_axis(e[op["view"]], type)
    order = sorted(range(len(starts)), key=lambda axis: (type.tile[axis] > 1, axis == inner, type.dim_map[axis]))
    block = TensorDescType(tuple(type.tile[axis] for axis in order), pointee(view.base.type))
    here, e.b = e.b, Builder.after(view.last)
    sizes = [e.resized(view.extents[axis].size, i32, "unsigned") for axis in order]
    strides = [view.extents[axis].stride for axis in order]
    padding = "nan" if type.padding == "nan" else None
    descriptor = e.b(tt.MakeTensorDescriptor, view.base, sizes, strides, type=block, padding=padding)
    e.b = here
    indices = [e.resized(starts[axis], i32) for axis in order]
    sides = [axis for axis in folded.axes if axis.size > 1]
    turn = (0, 1) if sides[1].along == inner else (1, 0)
    if op.mnemonic == "store_view_tko":
        tile = permuted(e, e.reshaped(e[folded.value], [side.size for side in sides]), turn)
        e.b.create(tt.DescriptorStore, descriptor, tile, indices)
        return []
    load = e.b.create(tt.DescriptorLoad, descriptor, indices, type=block.element.with_shape(block.shape[-2:]))
    load.attrs |= as_attributes(op, e.options)
    return [e.reshaped(permuted(e, load.result, turn), folded.value.type.shape)]
