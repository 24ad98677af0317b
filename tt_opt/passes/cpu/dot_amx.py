"""Dots on Intel's tile unit: two tiles of A and two of B update four tiles of sums.

    ttc.dot %acc { a } { b }     =>     for each chunk of K:  pack A and B
                                          for each 32 x 32 block:
                                            %sums = ttc.tile_load %acc
                                            for %k:  %sums = ttc.tile_dot %sums, ttc.tile_load A, ttc.tile_load B
                                            ttc.tile_store %acc, %sums

Only for operands that are exact as bf16 or i8. K is padded with zeros in both operands, which adds nothing. The unit
flushes subnormal numbers, so sums that may meet one are made in f32 (see dot_subnormals.py).
"""

from functools import partial

from tt_opt.analysis.cpu_target import target_of
from tt_opt.dialects import ttc
from tt_opt.dialects.builtin import Module
from tt_opt.ir.rewriter import erase_dead_ops
from tt_opt.ir.types import bf16, f32, i8, i32, i64
from tt_opt.passes.cpu import dot_operands
from tt_opt.passes.cpu.dot_fma import widening_kernel
from tt_opt.passes.cpu.dot_operands import Chunk, Packing
from tt_opt.passes.cpu.scalars import Scalars
from tt_opt.passes.registry import register_pass
from tt_opt.targets.options import Options

_SIDE = 16  # Rows, and 32-bit words in a row.
_ROW_BYTES = 64
_CHUNK_WORDS, _SKINNY_CHUNK_WORDS = 512, 128


@register_pass("dot-to-amx", target="cpu", aliases=("triton-cpu-convert-dot-to-amx",))
def run(module: Module, options: Options) -> None:
    """Multiply bf16, fp8 and i8 on AMX tiles."""
    target = target_of(module, options)
    for dot in module.find(ttc.Dot):
        (m, n, k), (a, b, acc) = dot.shape, dot.types
        is_bf16 = acc is f32 and all(x is bf16 or x.bits == 8 for x in (a, b))  # Every fp8 number is a bf16.
        if not target.is_x86:
            dot.remark("not on AMX, which only x86-64 has")
        elif not is_bf16 and not (acc is i32 and a is b is i8):
            dot.remark(f"not on AMX, which multiplies bf16, fp8 and i8, not {a}")
        elif min(m, n) < _SIDE or k < 4:
            dot.remark(f"not on AMX, which needs a result of at least {_SIDE} x {_SIDE}, not {m} x {n}")
        else:
            element, group = (bf16, 2) if is_bf16 else (i8, 4)
            depth = group * (_CHUNK_WORDS if m > _SIDE else _SKINNY_CHUNK_WORDS)
            packing = Packing(element, _SIDE, depth, group, _SIDE * group, alignment=_ROW_BYTES)
            dot.remark(f"multiplied as {element} on AMX")
            for_subnormals = widening_kernel(dot, _SIDE) if is_bf16 else None
            dot_operands.lower(dot, packing, partial(_multiply, dot, packing), for_subnormals)
    erase_dead_ops(module)


def _multiply(dot: ttc.Dot, packing: Packing, b: Scalars, chunk: Chunk) -> None:
    m, n, _ = dot.shape
    tall, wide = min(m // _SIDE, 2), min(n // _SIDE, 2)
    acc_stride, b_stride = b.value(4 * n, i64), b.value(_ROW_BYTES, i64)
    a_stride = b.value(b.mul(chunk.a_stride, packing.element.element_bytes), i64)
    b = b.loop(0, dot.columns or n, wide * _SIDE)
    first_panel = b.div(b.block.args[0], _SIDE)
    b = b.loop(0, dot.rows or m, tall * _SIDE)
    rows = [b.add(b.block.args[0], i * _SIDE) for i in range(tall)]
    panels = [b.add(first_panel, j) for j in range(wide)]
    cells = [b.offset(chunk.sums, b.dot((row, panel), (n, _SIDE))) for row in rows for panel in panels]
    lhs = [b.offset(chunk.a, b.mul(b.resize(row, i64), chunk.a_stride)) for row in rows]
    rhs = [b.offset(chunk.b, b.mul(panel, chunk.panel_size)) for panel in panels]
    sums = [b(ttc.TileZero) if dot.overwrites else b(ttc.TileLoad, cell, acc_stride) for cell in cells]
    is_long = not isinstance(chunk.depth, int)  # Then A would push the panels of B out of the first-level cache.
    body = b.loop(0, chunk.depth, packing.depth_multiple, sums)
    k, *sums = body.args
    columns = [body(ttc.TileLoad, body.offset(start, body.mul(k, _SIDE // packing.group)), b_stride) for start in rhs]
    # All loads come first, so that each gets a register of its own: the hardware does not rename tiles.
    tiles = [body(ttc.TileLoad, body.offset(start, k), a_stride, streaming=is_long or None) for start in lhs]
    pairs = [(tile, column) for tile in tiles for column in columns]
    sums = [body(ttc.TileDot, total, *pair, kind=str(packing.element)) for total, pair in zip(sums, pairs)]
    for cell, total in zip(cells, body.finish(sums)):
        b.create(ttc.TileStore, cell, acc_stride, total)
