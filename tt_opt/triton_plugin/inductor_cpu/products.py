"""Products as Triton kernels, into which Inductor fuses what follows. By itself it calls ATen, unless it may time both.

Nothing is timed here: a product gets a template, with tiles that go by its size, where that is known to be no slower.
"""

from collections.abc import Callable
from functools import cache, wraps
from math import prod
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.targets.cpu import cpu_named
from tt_opt.triton_plugin.inductor_cpu import is_ours
from tt_opt.triton_plugin.inductor_cpu.accesses import covering, usual
from tt_opt.triton_plugin.selection import selection

if TYPE_CHECKING:
    from sympy import Expr
    from torch._inductor.ir import IRNode, Layout, TensorBox
    from torch._inductor.select_algorithm import TritonTemplate

Grid = Callable[..., tuple[object, ...]]  # Of the result's sizes, the kernel's constants, and `cdiv`.

MIN_SIDE = 32  # Along N and K. Below it, tiles are mostly padding or bookkeeping.
_SQUARE_TILE, _TALL_TILE = (128, 128), (256, 64)  # A tall one's panels fit the smaller caches of CPUs with AVX2.
_MIN_ROWS, _DEPTH, _SHALLOW = 16, 64, 256
_PROGRAMS_PER_THREAD = 4


def adapt(lowering: ModuleType) -> None:
    aten = lowering.aten
    prefer(lowering, aten.mm.default, _product)
    prefer(lowering, aten.bmm.default, _product)
    prefer(lowering, aten.addmm.default, _product_with_bias)


def prefer(lowering: ModuleType, operator: object, ours: Callable[..., object]) -> None:
    """Lower the operator with `ours`, unless that gives None."""
    usual_lowering = lowering.lowerings[operator]

    @wraps(usual_lowering)
    def lower(*args: object, **keywords: object) -> object:
        result = ours(*args, **keywords)
        return usual_lowering(*args, **keywords) if result is None else result

    lowering.lowerings[operator] = lower


def takes_template(backends: str, is_as_fast: bool, *operands: "IRNode") -> bool:
    """`backends` is Inductor's setting, in which the user can leave out ATen or Triton."""
    import torch
    from torch._inductor import config
    from torch._inductor.virtualized import V

    device, types = operands[0].get_device(), {operand.get_dtype() for operand in operands}
    if not is_ours(device) or config.max_autotune or config.max_autotune_gemm:
        return False
    is_wanted = "TRITON" in backends.upper() and (is_as_fast or "ATEN" not in backends.upper())
    is_plain = len(types) == 1 and types <= {torch.float32, torch.bfloat16, torch.float16}
    sizes = [size for operand in operands for size in operand.get_size()]
    return is_wanted and is_plain and all(V.graph.sizevars.statically_known_gt(size, 0) for size in sizes)


def stops_at_avx2() -> bool:
    """Only on such a CPU have the templates for convolutions and attention been timed."""
    return _cpu_has("avx2") and not _cpu_has("avx512f")


def _cpu_has(feature: str) -> bool:
    target = cpu_named(selection().arch)
    return target is not None and target.has(feature)


def enough_programs() -> int:
    import torch

    threads = torch.get_num_threads()
    return 1 if threads == 1 else _PROGRAMS_PER_THREAD * threads


def tile_for(rows: "Expr", columns: "Expr", copies: "Expr | int" = 1, is_square: bool = False) -> dict[str, int]:
    """The largest that leaves each thread a few programs. The grid has so many `copies` of the matrix."""
    height, width = (max(covering(size), _MIN_ROWS) for size in (rows, columns))
    tallest, widest = _SQUARE_TILE if is_square or _cpu_has("avx512f") else _TALL_TILE
    tile = {"ROWS": min(height, tallest), "COLUMNS": min(width, widest)}
    while programs_of(tile, rows, columns) * usual(copies) < enough_programs() and max(tile.values()) > MIN_SIDE:
        tile["ROWS" if tile["ROWS"] > tile["COLUMNS"] or tile["COLUMNS"] <= MIN_SIDE else "COLUMNS"] //= 2
    return tile


def programs_of(tile: dict[str, int], rows: "Expr", columns: "Expr") -> int:
    return -(-usual(rows) // tile["ROWS"]) * -(-usual(columns) // tile["COLUMNS"])


@cache
def _template(name: str, grid: Grid) -> "TritonTemplate":
    from torch._inductor.select_algorithm import SymbolicGridFn, TritonTemplate

    folder = Path(__file__).with_name("templates")
    source = "".join((folder / f"{part}.jinja").read_text() for part in ("macros", name))
    return TritonTemplate(f"tt_opt_{name}", SymbolicGridFn(grid), source)


def instantiate(name: str, grid: Grid, inputs: list["IRNode"], layout: "Layout", **keywords: object) -> "TensorBox":
    return _template(name, grid).generate(tuple(inputs), layout, num_stages=1, num_warps=4, **keywords).output_node()


def _grid(*sizes: object, cdiv: Callable[..., object]) -> tuple[object, ...]:
    *batch, m, n, constants = sizes
    assert isinstance(constants, dict)
    plane = cdiv(m, constants["ROWS"]), cdiv(n, constants["COLUMNS"])
    return *(reversed(plane) if constants["IS_ACROSS"] else plane), prod(batch)  # type: ignore[arg-type]


def _product_with_bias(
    bias: "TensorBox", a: "TensorBox", b: "TensorBox", *, alpha: float = 1, beta: float = 1
) -> "TensorBox | None":
    """With a factor of 0, ATen leaves out the term, NaNs and all."""
    from torch._inductor.lowering import expand

    if not all(isinstance(factor, int | float) and factor for factor in (alpha, beta)):
        return None
    if bias.get_dtype() != a.get_dtype():
        return None
    return _product(a, b, (expand(bias, [a.get_size()[0], b.get_size()[1]]), alpha, beta))


def _product(
    a: "TensorBox", b: "TensorBox", term: "tuple[TensorBox, float, float] | None" = None
) -> "TensorBox | None":
    import torch
    from torch._inductor import config
    from torch._inductor.kernel.mm_common import addmm_epilogue, mm_args
    from torch._inductor.virtualized import V

    (*batch, m, k), n = a.get_size(), b.get_size()[-1]
    if not takes_template(config.max_autotune_gemm_backends, True, a, b):
        return None
    tile = tile_for(m, n, prod(batch))
    # With fewer programs than threads the libraries do better, since they can share K among threads.
    is_shared = programs_of(tile, m, n) * usual(prod(batch)) >= torch.get_num_threads() or usual(k) <= _SHALLOW
    is_as_fast = _cpu_has("avx2") and is_shared and min(usual(n), usual(k)) >= MIN_SIDE
    if not takes_template(config.max_autotune_gemm_backends, is_as_fast, a, b):
        return None
    *_, layout, a, b, bias = mm_args(a, b, term[0]) if term else [*mm_args(a, b), None]
    if not all(1 in operand.get_stride()[-2:] for operand in (a, b)):
        return None
    # A transposed A is packed, as for a gradient of weights. If it is the larger, B is the one to come round again.
    is_across = a.get_stride()[-1] != 1 and usual(m) >= usual(n)
    tile = tile_for(m, n, prod(batch), is_square=True) if is_across else tile
    tile["DEPTH"], divides = _DEPTH, V.graph.sizevars.statically_known_multiple_of
    keywords: dict[str, object] = {**tile, "IS_BATCH": bool(batch), "IS_ACROSS": is_across}
    keywords |= {f"HAS_WHOLE_{side}": divides(size, tile[side]) for side, size in zip(tile, (m, n, k))}
    if term:
        keywords |= {"suffix_args": 1, "epilogue_fn": addmm_epilogue(torch.float32, *term[1:])}
    return instantiate("product", _grid, [a, b, bias] if term else [a, b], layout, **keywords)
