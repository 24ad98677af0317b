"""Convolutions of images, and their gradients, as products whose rows are gathered: see products.py and templates/."""

from collections.abc import Callable, Sequence
from math import gcd, prod
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu.accesses import usual
from tt_opt.triton_plugin.inductor_cpu.products import (
    MIN_SIDE,
    enough_programs,
    instantiate,
    prefer,
    programs_of,
    stops_at_avx2,
    takes_template,
    tile_for,
)

if TYPE_CHECKING:
    from sympy import Expr
    from torch._inductor.ir import IRNode, Layout, TensorBox

Constants = dict[str, int]

_DEEPEST, _PIXELS_IN_A_STEP, _MIN_PIXELS_IN_A_PART = 128, 64, 512


def adapt(lowering: ModuleType) -> None:
    prefer(lowering, lowering.aten.convolution.default, _forward)
    prefer(lowering, lowering.aten.convolution_backward.default, _backward)


def _window(
    x: "IRNode",
    weight: "IRNode",
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Constants | None:
    """The constants of the templates, if they take this convolution."""
    from sympy import Integer
    from torch._inductor import config

    sizes = weight.get_size()
    if len(sizes) != 4 or len(x.get_size()) != 4 or transposed or not config.layout_optimization:
        return None
    if not all(isinstance(size, int | Integer) for size in (*sizes, *stride, *padding)) or {groups, *dilation} != {1}:
        return None
    if sizes[0] % MIN_SIDE or sizes[1] % MIN_SIDE:
        return None
    pairs = {"TAPS": sizes[2:], "STRIDE": stride, "PADDING": padding}  # One number may stand for two.
    return {f"{name}_{axis}": int(pair[at]) for name, pair in pairs.items() for axis, at in (("Y", 0), ("X", -1))}


def _takes(is_as_fast_in_f32: bool, x: "IRNode", weight: "IRNode") -> bool:
    """With AVX2, the libraries have no fast code for narrower floats."""
    import torch
    from torch._inductor import config

    is_as_fast = stops_at_avx2() and (is_as_fast_in_f32 or x.get_dtype() != torch.float32)
    return takes_template(config.max_autotune_conv_backends, is_as_fast, x, weight)


def _has_one(name: str, window: Constants) -> bool:
    return window[f"{name}_Y"] == window[f"{name}_X"] == 1


def _channels_last(tensor: "IRNode") -> "IRNode":
    from torch._inductor.ir import ExternKernel
    from torch._inductor.select_algorithm import realize_inputs

    return realize_inputs(ExternKernel.require_channels_last(tensor))


def _layout(like: "IRNode", sizes: Sequence["Expr"]) -> "Layout":
    from torch._inductor.ir import FixedLayout

    _, channels, height, width = sizes
    strides = [height * width * channels, 1, width * channels, channels]
    return FixedLayout(like.get_device(), like.get_dtype(), list(sizes), strides)


def _is_dense(image: "IRNode") -> bool:
    sizes = image.get_size()
    return all(n == 1 or a == b for n, a, b in zip(sizes, image.get_stride(), _layout(image, sizes).stride))


def _is_pointwise(window: Constants, x: "IRNode") -> bool:
    """Then X is a plain matrix."""
    return all(size == (0 if name.startswith("PADDING") else 1) for name, size in window.items()) and _is_dense(x)


def _forward(x: "TensorBox", weight: "TensorBox", bias: "TensorBox | None", *how: object) -> "TensorBox | None":
    from torch._inductor.select_algorithm import realize_inputs
    from torch.utils._sympy.functions import FloorDiv

    window = _window(x, weight, *how)  # type: ignore[arg-type]
    if window is None or not _takes(_has_one("TAPS", window) and _has_one("STRIDE", window), x, weight):
        return None
    sides = [
        FloorDiv(side + 2 * window[f"PADDING_{axis}"] - window[f"TAPS_{axis}"], window[f"STRIDE_{axis}"]) + 1
        for side, axis in zip(x.get_size()[2:], "YX")
    ]
    sizes = [x.get_size()[0], weight.get_size()[0], *sides]
    return _convolve([x, weight, *([] if bias is None else [realize_inputs(bias)])], sizes, window, is_backward=False)


def _convolve(inputs: list["IRNode"], sizes: Sequence["Expr"], window: Constants, is_backward: bool) -> "TensorBox":
    x, weight = map(_channels_last, inputs[:2])
    phases = window["STRIDE_Y"] * window["STRIDE_X"] if is_backward else 1
    keywords = window | tile_for(sizes[0] * sizes[2] * sizes[3] // phases, sizes[1], phases)
    keywords |= {"DEPTH": gcd(int(x.get_size()[1]), _DEEPEST), "IS_POINTWISE": _is_pointwise(window, x)}
    keywords |= {"IS_BACKWARD": is_backward, "HAS_BIAS": len(inputs) > 2}
    return instantiate("convolution", _pixel_grid, [x, weight, *inputs[2:]], _layout(x, sizes), **keywords)


def _pixel_grid(
    images: int, channels: int, height: int, width: int, constants: Constants, *, cdiv: Callable[[int, int], int]
) -> tuple[int, ...]:
    y, x = (constants["STRIDE_Y"], constants["STRIDE_X"]) if constants["IS_BACKWARD"] else (1, 1)
    pixels = images * cdiv(height, y) * cdiv(width, x)
    return cdiv(pixels, constants["ROWS"]), cdiv(channels, constants["COLUMNS"]), y * x


def _backward(
    gradient: "TensorBox", x: "TensorBox", weight: "TensorBox", bias_sizes: object, *how: object
) -> "list[TensorBox | None] | None":
    from torch._inductor.lowering import aten, fallback_handler, sum_

    window, wanted = _window(x, weight, *how[:-1]), how[-1]  # type: ignore[arg-type]
    if window is None:
        return None
    assert isinstance(wanted, Sequence)
    is_plain = _has_one("TAPS", window) and _has_one("STRIDE", window)
    ours = wanted[0] and _takes(_has_one("TAPS", window), x, weight), wanted[1] and _takes(not is_plain, x, weight)
    if not any(ours):
        return None
    results, left = [None, None], [is_wanted and not is_taken for is_wanted, is_taken in zip(wanted, ours)]
    dense, x, weight = map(_channels_last, (gradient, x, weight))
    if any(left):
        call = fallback_handler(aten.convolution_backward.default, add_to_fallback_set=False)
        results = call(dense, x, weight, None, *how[:-1], [*left, False])
    return [
        _convolve([dense, weight], x.get_size(), window, is_backward=True) if ours[0] else results[0],
        _weight_gradient(dense, x, window) if ours[1] else results[1],
        sum_(gradient, [0, 2, 3]) if wanted[2] else None,
    ]


def _weight_gradient(gradient: "IRNode", x: "IRNode", window: Constants) -> "TensorBox":
    import torch
    from torch._inductor.ir import FixedLayout
    from torch._inductor.lowering import permute, sum_, to_dtype, view

    (images, rows, *sides), columns = gradient.get_size(), x.get_size()[1]
    taps = [window["TAPS_Y"], window["TAPS_X"]]
    most = max(usual(images * prod(sides)) // _MIN_PIXELS_IN_A_PART, 1)
    tile = tile_for(rows, columns, prod(taps) * most)
    programs = programs_of(tile, rows, columns) * prod(taps)
    parts = min(-(-enough_programs() // programs), most)
    layout = FixedLayout(x.get_device(), torch.float32, [parts, rows, prod(taps), columns])
    kinds = {"IS_POINTWISE": _is_pointwise(window, x), "IS_DENSE": _is_dense(gradient), "DEPTH": _PIXELS_IN_A_STEP}
    sums = instantiate("weight_gradient", _tap_grid, [gradient, x], layout, **window, **tile, **kinds)
    return permute(view(to_dtype(sum_(sums, [0]), x.get_dtype()), [rows, *taps, columns]), [0, 3, 1, 2])


def _tap_grid(
    parts: int, rows: int, taps: int, columns: int, constants: Constants, *, cdiv: Callable[[int, int], int]
) -> tuple[int, ...]:
    return cdiv(rows, constants["ROWS"]), cdiv(columns, constants["COLUMNS"]), parts * taps
