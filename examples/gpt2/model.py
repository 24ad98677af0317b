"""GPT-2, with every kernel written in Tile IR (see kernels/) and compiled by tt-opt."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import tiles
from arrays import Array, upload, zeros
from tiles import blocks, power_of_two
from weights import Weights, folded, layers_of

import tt_opt

HEAD_WIDTH = 64
KERNELS = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "kernels"),
    variable_start_string="${",
    variable_end_string="}",
    line_statement_prefix="#",
    undefined=jinja2.StrictUndefined,
)

Launch = Callable[[], None]


def in_order(launches: Sequence[Launch], result: Array) -> Callable[[], Array]:
    def run() -> Array:
        for launch in launches:
            launch()
        return result

    return run


class GPT2:
    """`device` is "cpu" (f32), "cuda" (f16) or "sim" (the GPU's code, simulated).

    `passes` run on each kernel first, and `disable` names passes to leave out.
    """

    def __init__(self, weights: Weights, device: str = "cpu", passes: Sequence[str] = (), disable: Sequence[str] = ()):
        self.device, self._passes, self._disable = device, passes, disable
        self.dtype = np.float32 if device == "cpu" else np.float16
        self.vocabulary, self.width = weights["wte.weight"].shape
        self.context, self.layers = len(weights["wpe.weight"]), layers_of(weights)
        self.weights = {
            name: upload(array, self.dtype if array.ndim == 2 else np.float32, device)
            for name, array in folded(weights).items()
        }
        self._arch = "native" if device == "cpu" else "sm_90"
        if device == "cuda":
            import torch

            self._arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
        self._kernels: dict[object, tt_opt.Kernel] = {}

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        """The logits, [batch, length, vocabulary], for token numbers of shape [batch, length]."""
        logits = self.prepare(self.upload_ids(ids))()
        return logits.cpu().numpy() if self.device == "cuda" else logits

    def upload_ids(self, ids: np.ndarray) -> Array:
        if not (ids.ndim == 2 and 0 < ids.shape[1] <= self.context and 0 <= ids.min() <= ids.max() < self.vocabulary):
            raise ValueError(f"expected rows of 1 to {self.context} token numbers below {self.vocabulary}")
        return upload(ids, np.int32, self.device)

    def buffer(self, *shape: int) -> Array:
        return zeros(shape, self.dtype, self.device)

    def prepare(self, ids: Array) -> Callable[[], Array]:
        """A function that runs the model on what `ids` then holds. It only launches, so a CUDA graph can capture it."""
        rows = len(ids) * ids.shape[1]
        x, normal = self.buffer(rows, self.width), self.buffer(rows, self.width)
        logits = self.buffer(rows, len(self.weights["wte.weight"]))
        launches = self.all_layers(ids, x, [self.buffer(rows, 3 * self.width)] * len(self.layers))
        launches += [self.last_norm(x, normal), self._linear("wte", normal, logits)]
        return in_order(launches, logits.reshape(*ids.shape, -1)[..., : self.vocabulary])

    def all_layers(self, ids: Array, x: Array, qkvs: Sequence[Array]) -> list[Launch]:
        """They leave their result in `x`, and each layer its queries, keys and values in its one of `qkvs`."""
        rows, width = x.shape
        y, mixed, hidden = self.buffer(rows, width), self.buffer(rows, width), self.buffer(rows, 4 * width)
        squares, x_squares, y_squares = (self._squares(rows, depth) for depth in (4 * width, 4 * width, width))
        launches = [self.embedding(ids, zeros((1,), np.int32, self.device), x, squares)]
        for layer, qkv in zip(self.layers, qkvs):
            launches += [
                self._linear(f"{layer}.attn.c_attn", x, qkv, squares),
                self._attention(qkv, mixed, *ids.shape),
                self._linear(f"{layer}.attn.c_proj", mixed, y, y_squares, residual=x),
                self._linear(f"{layer}.mlp.c_fc", y, hidden, y_squares, gelu=True),
                self._linear(f"{layer}.mlp.c_proj", hidden, x, x_squares, residual=y),
            ]
            squares = x_squares
        return launches

    def kernel(
        self, name: str, without: Sequence[str] = (), is_last: bool = False, **constants: object
    ) -> tt_opt.Kernel:
        key = name, is_last, *without, *constants.items()
        if key not in self._kernels:
            element, disable = "f32" if self.device == "cpu" else "f16", frozenset((*self._disable, *without))
            program: Any = KERNELS.get_template(f"{name}.mlir").render(constants, T=element, WIDTH=self.width)
            if self._passes:
                program = tt_opt.parse(program)
                tt_opt.run_passes(program, self._passes, tt_opt.Options(self._arch, disable=disable))
            # Every kernel here waits for the one before it, so each may let the next start early. What comes after
            # the last is the caller's, and may not wait.
            enable = set() if self.device == "cpu" or is_last else {"overlap-launches"} - disable
            # As in PyTorch's attention, a subnormal weight counts as zero.
            options = {"arch": self._arch, "enable": enable, "disable": disable, "enable_reflect_ftz": True}
            self._kernels[key] = tt_opt.compile(program, device=self.device, **options)
        return self._kernels[key]

    def embedding(self, ids: Array, first: Array, out: Array, squares: Array) -> Launch:
        kernel = self.kernel("embedding", SPAN=power_of_two(self.width))[ids.shape[1], len(ids)]
        tables = self.weights["wte.weight"], self.weights["wpe.weight"]
        return partial(kernel, ids, first, *tables, squares, out, self.vocabulary, squares.shape[1])

    def last_norm(self, x: Array, out: Array) -> Launch:
        rows = 1 if self.device == "cpu" else 2
        kernel = self.kernel("layernorm", ROWS=rows, SPAN=power_of_two(self.width))
        gain, bias = self.weights["ln_f.weight"], self.weights["ln_f.bias"]
        return partial(kernel[blocks(len(x), rows)], x, gain, bias, out, len(x))

    def _squares(self, rows: int, depth: int) -> Array:
        """Room for a sum from each program along a row of a product that adds to the residual. The rest stays zero."""
        parts = self.width // tiles.product(self.device, rows, self.width, depth).columns
        return zeros((rows, power_of_two(parts)), np.float32, self.device)

    def _linear(
        self, name: str, x: Array, out: Array, squares: Array = None, residual: Array = None, gelu: bool = False
    ) -> Launch:
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        (rows, depth), columns = x.shape, out.shape[1]
        tile = tiles.product(self.device, rows, columns, depth)
        kernel = self.kernel(
            "linear",
            () if self.device == "cpu" else tile.without,
            is_last=name == "wte",
            K=depth,
            N=columns,
            BM=tile.rows,
            WIDTHS=tile.widths,
            BK=tile.depth,
            WARPS=tile.warps,
            PARTS=1 if squares is None else squares.shape[1],
            NORM=squares is not None and residual is None,
            GELU=gelu,
            RESIDUAL=residual is not None,
        )
        optional = [array for array in (bias, squares, residual) if array is not None]
        return partial(kernel[blocks(rows, tile.rows), columns // tile.columns], x, weight, *optional, out, rows)

    def _attention(self, qkv: Array, out: Array, batch: int, length: int) -> Launch:
        tile, heads = tiles.ATTENTION, self.width // HEAD_WIDTH
        sizes = {"HEADS": heads, "ALL_HEADS": 3 * heads, "ALL_WIDTH": 3 * self.width}
        kernel = self.kernel("attention", BM=tile.rows, BN=tile.columns, WARPS=tile.warps, **sizes)
        return partial(kernel[blocks(length, tile.rows), heads, batch], qkv, out, length)
