"""GPT-2 one token at a time, with a cache of the keys and values of the tokens so far."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import tiles
from arrays import Array, captured, upload, zeros
from model import GPT2, HEAD_WIDTH, Launch, in_order


class Decoder:
    """Both methods give the logits for the next token, in an array on the device that the next call overwrites."""

    def __init__(self, model: GPT2) -> None:
        self._model, self._ids, width = model, list[int](), model.width
        self._caches = [model.buffer(model.context, 3 * width) for _ in model.layers]
        # The kernels read the token and its place from memory, so that one CUDA graph serves every step.
        self._state = zeros((2,), np.int32, model.device)
        token, place = self._state[:1].reshape(1, 1), self._state[1:]
        x, y, mixed, hidden = (model.buffer(1, size) for size in (width, width, width, 4 * width))
        self._logits = model.buffer(1, len(model.weights["wte.weight"]))
        launches = [model.embedding(token, place, x, zeros((1, 1), np.float32, model.device))]
        for layer, cache in zip(model.layers, self._caches):
            launches += [
                self._matvec(f"{layer}.attn.c_attn", x, cache, norm=True, place=place),
                self._recall(cache, place, mixed),
                self._matvec(f"{layer}.attn.c_proj", mixed, y, residual=x),
                self._matvec(f"{layer}.mlp.c_fc", y, hidden, norm=True, gelu=True),
                self._matvec(f"{layer}.mlp.c_proj", hidden, x, residual=y),
            ]
        self._step = captured(in_order(launches + self._head(x), self._logits[0, : model.vocabulary]), model.device)

    def start(self, prompt: Sequence[int]) -> Array:
        """Forget the text so far. Of a prompt that is longer than the context, only the end counts."""
        model, ids = self._model, list(prompt[-self._model.context :])
        x, caches = model.buffer(len(ids), model.width), [cache[: len(ids)] for cache in self._caches]
        launches = model.all_layers(model.upload_ids(np.array([ids])), x, caches) + self._head(x[-1:])
        self._ids = ids
        return in_order(launches, self._logits[0, : model.vocabulary])()

    def append(self, token: int) -> Array:
        model = self._model
        if not 0 <= token < model.vocabulary:
            raise ValueError(f"expected a token number below {model.vocabulary}")
        if len(self._ids) == model.context:  # Every token moves to another place, so no key stays as it was.
            return self.start([*self._ids, token])
        self._state[:] = upload(np.array([token, len(self._ids)], np.int32), np.int32, model.device)
        self._ids.append(token)
        return self._step()

    def greedy(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        token = 0
        for step in range(count):
            token = int((self.append(token) if step else self.start(prompt)).argmax())
            yield token

    def _head(self, x: Array) -> list[Launch]:
        normal = self._model.buffer(*x.shape)
        return [self._model.last_norm(x, normal), self._matvec("wte", normal, self._logits)]

    def _matvec(
        self,
        name: str,
        x: Array,
        out: Array,
        residual: Array = None,
        place: Array = None,
        norm: bool = False,
        gelu: bool = False,
    ) -> Launch:
        model = self._model
        weight, bias = model.weights[f"{name}.weight"], model.weights.get(f"{name}.bias")
        columns, depth = weight.shape
        tile = tiles.matvec(model.device, depth)
        kernel = model.kernel(
            "matvec",
            is_last=name == "wte",
            K=depth,
            N=columns,
            SPAN=tiles.power_of_two(depth),
            BN=tile.columns,
            WARPS=tile.warps,
            NORM=norm,
            BIAS=bias is not None,
            GELU=gelu,
            RESIDUAL=residual is not None,
            PLACED=place is not None,
        )
        optional = [array for array in (bias, residual, place) if array is not None]
        return partial(kernel[columns // tile.columns], x, weight, *optional, out)

    def _recall(self, cache: Array, place: Array, out: Array) -> Launch:
        model, tile = self._model, tiles.recall(self._model.device)
        kernel = model.kernel("recall", BN=tile.columns, WARPS=tile.warps)
        return partial(kernel[model.width // HEAD_WIDTH], cache, place, out)
