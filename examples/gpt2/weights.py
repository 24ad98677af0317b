"""GPT-2's weights, and the form of them with which its layer norms need no kernel.

A norm subtracts a row's mean, divides by the root of the mean square, applies a gain and adds a bias.

- The rows are sums of what the embedding and the layers have added, and only norms read them. So if each of those adds
  a row whose mean is zero, no mean is left to subtract, and no result changes.
- A product follows the norm. It takes the gain into its weights and the bias into its own.
- Dividing a row of the product is the same as dividing that row of its input. That is all there is left to do.
"""

from collections.abc import Mapping

import numpy as np

VOCABULARY_MULTIPLE = 256  # Rows of zeros fill the embedding up to this, so that every row of logits is aligned.

Weights = Mapping[str, np.ndarray]  # Named as in the checkpoint openai-community/gpt2.


def layers_of(weights: Weights) -> list[str]:
    return [f"h.{number}" for number in range(sum(name.endswith("ln_1.weight") for name in weights))]


def folded(weights: Weights) -> Weights:
    """The weights of products become [outputs, inputs]. The last norm stays, as its product shares the embedding."""
    words = weights["wte.weight"]
    result = {name: weights[name] for name in ("wpe.weight", "ln_f.weight", "ln_f.bias")}
    result["wte.weight"] = np.pad(words, ((0, -len(words) % VOCABULARY_MULTIPLE), (0, 0)))

    def pair(name: str) -> list[np.ndarray]:
        return [np.asarray(weights[f"{name}.{kind}"], np.float32) for kind in ("weight", "bias")]

    for layer in layers_of(weights):
        for norm, name in (("ln_1", f"{layer}.attn.c_attn"), ("ln_2", f"{layer}.mlp.c_fc")):
            (gain, shift), (weight, bias) = pair(f"{layer}.{norm}"), pair(name)
            result |= {f"{name}.weight": weight.T * gain, f"{name}.bias": bias + shift @ weight}
        for name in (f"{layer}.attn.c_proj", f"{layer}.mlp.c_proj"):
            weight, bias = pair(name)
            result |= {f"{name}.weight": weight.T - weight.mean(axis=1), f"{name}.bias": bias - bias.mean()}
    return result


def random_weights(layers: int = 12, width: int = 768, vocabulary: int = 50257, context: int = 1024) -> Weights:
    generator = np.random.default_rng(0)

    def noise(*shape: int) -> np.ndarray:
        return (generator.random(shape, np.float32) - 0.5) * 0.07

    weights = {"wte.weight": noise(vocabulary, width), "wpe.weight": noise(context, width)}
    products = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for name in ["ln_f", *(f"h.{layer}.ln_{which}" for layer in range(layers) for which in (1, 2))]:
        weights |= {f"{name}.weight": 1 + noise(width), f"{name}.bias": noise(width)}
    for layer in range(layers):
        for name, (inputs, outputs) in products.items():
            weights[f"h.{layer}.{name}.weight"] = noise(inputs * width, outputs * width)
            weights[f"h.{layer}.{name}.bias"] = noise(outputs * width)
    return weights
