"""The layouts in which the emitters need an op's operands, so that every thread has at hand what it works on."""

from functools import cache, singledispatch

from tt_opt.analysis.exchange import is_plain
from tt_opt.analysis.layouts import layout_of, to_linear
from tt_opt.dialects import encodings as enc
from tt_opt.dialects import tt, ttg, ttng
from tt_opt.ir import types
from tt_opt.ir.core import Op
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import powers_of_two

# PTX's names for what its matrix instructions multiply.
MMA_OPERANDS: dict[types.Type, str] = {types.f32: "tf32", types.i8: "s8", types.f8e4m3: "e4m3", types.f8e5m2: "e5m2"}
MMA_OPERANDS |= {type: str(type) for type in (types.f16, types.bf16, types.f64)}


_shrunk, _reshaped = cache(LinearLayout.shrink), cache(LinearLayout.reshape)


@singledispatch
def needed_layouts(op: Op) -> dict[int, LinearLayout]:
    """By operand index. For an op that only moves elements, register i of the result comes from register i of these."""
    return {}


@needed_layouts.register
def _(op: tt.ExpandDims | tt.Reshape) -> dict[int, LinearLayout]:
    return {0: _reshaped(layout_of(op.result.type), op.src.type.shape)} if op.src.type.shape else {}


@needed_layouts.register
def _(op: tt.Broadcast | tt.Cat) -> dict[int, LinearLayout]:
    return dict.fromkeys(range(len(op.operands)), _shrunk(layout_of(op.result.type), op.operands[0].type.shape))


@needed_layouts.register
def _(op: tt.Trans) -> dict[int, LinearLayout]:
    return {0: layout_of(op.result.type).transpose([op.order.index(dim) for dim in range(len(op.order))])}


@needed_layouts.register
def _(op: tt.Join) -> dict[int, LinearLayout]:
    halves = layout_of(op.result.type).drop_dim(op.lhs.type.rank)
    return {0: halves, 1: halves} if op.lhs.type.is_tensor else {}


@needed_layouts.register
def _(op: tt.Split | tt.Unsplat) -> dict[int, LinearLayout]:
    """The two halves alternate in the registers."""
    source = layout_of(op.src.type)
    if not op.result.type.is_tensor:
        return {0: replicated(source)}
    pairs = layout_of(op.result.type).remap(source.shape, lambda coords: (*coords, 0))
    return {0: pairs.with_inputs(register=(1, *pairs.register))}


@needed_layouts.register
def _(op: ttg.Fp4ToFp) -> dict[int, LinearLayout]:
    def byte_of(coords: tuple[int, ...]) -> list[int]:
        return [coord >> (dim == op.axis) for dim, coord in enumerate(coords)]

    return {0: layout_of(op.result.type).remap(op.src.type.shape, byte_of)}


@needed_layouts.register
def _(op: tt.Combining) -> dict[int, LinearLayout]:
    layout = layout_of(op.sources[0].type)
    return {} if is_plain(layout) else dict.fromkeys(range(len(op.sources)), _row_major(layout))


@needed_layouts.register
def _(op: tt.Histogram | tt.Gather) -> dict[int, LinearLayout]:
    """These work in one CTA's shared memory, so every CTA needs all of the source."""
    layout = layout_of(op.src.type)
    if is_plain(layout) and not any(layout.block):
        return {}
    return dict.fromkeys(range(len(op.operands) if isinstance(op, tt.Histogram) else 1), _row_major(layout))


@needed_layouts.register
def _(op: tt.Dot) -> dict[int, LinearLayout]:
    return {} if uses_matrix_unit(op) else {index: fma_operand_layout(op, index) for index in (0, 1)}


@needed_layouts.register
def _(op: ttng.WarpGroupDot) -> dict[int, LinearLayout]:
    a, mma = op.a.type, op.result.type.encoding
    return {0: to_linear(enc.DotOperand(0, mma, 32 // a.element.bits), a.shape)} if a.is_tensor and mma else {}


def uses_matrix_unit(op: tt.Dot) -> bool:
    """Whether the layouts are those of a matrix instruction. Any other dot is computed by FMA."""
    a, b, parent = op.a.type.encoding, op.b.type.encoding, op.result.type.encoding
    if not isinstance(a, enc.DotOperand) or isinstance(parent, enc.Blocked) or a.parent is not parent:
        return False
    return b is a.replace(op_idx=1)


def fma_operand_layout(op: tt.Dot | ttg.LocalDot, index: int) -> LinearLayout:
    """A thread's first registers are as in the result; the later ones run through K."""
    shape = op.operands[index].type.shape
    k_dim = len(shape) - 1 - index
    layout = layout_of(op.result.type).remap(shape, lambda at: [0 if d == k_dim else x for d, x in enumerate(at)])
    return layout.with_inputs(register=[*layout.register, *layout.steps_along(k_dim)])


def lanes_along_k(op: tt.Dot | ttg.LocalDot, held: LinearLayout) -> dict[int, int]:
    """For an A whose rows are with the right threads, but for lanes that share K out: the base of each such bit.

    Empty for any other layout.
    """
    wanted, steps = fma_operand_layout(op, 0), held.steps_along(len(held.shape) - 1)
    found = {bit: base for bit, base in enumerate(held.lane) if base in steps}
    others = [0 if bit in found else base for bit, base in enumerate(held.thread)]
    registers = {*held.register, *found.values(), 0}
    fits = others == list(wanted.thread) and registers >= set(wanted.register) and held.block == wanted.block
    return found if fits and len(set(found.values()) - set(held.register)) == len(found) else {}


def replicated(like: LinearLayout) -> LinearLayout:
    """Every thread holds every element."""
    copies = {name: [0] * len(like[name]) for name in ("lane", "warp", "block")}
    return like.with_inputs(register=powers_of_two(1, 1 << sum(size.bit_length() - 1 for size in like.shape)), **copies)


def _row_major(like: LinearLayout) -> LinearLayout:
    """Neighbouring threads hold neighbouring elements, and every CTA all of them."""
    whole = replicated(like)
    steps, lanes, threads = [*whole.register, *whole.thread], len(like.lane), len(like.thread)
    return whole.with_inputs(lane=steps[:lanes], warp=steps[lanes:threads], register=whole.register[threads:])
