"""The same model in PyTorch, with its fused attention, layer norm and GELU: what the benchmark compares with."""

import torch
from model import HEAD_WIDTH
from torch.nn import functional
from weights import VOCABULARY_MULTIPLE, Weights

Tensors = dict[str, torch.Tensor]


def layer(x: torch.Tensor, update: torch.Tensor, w: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    """The last sum is left to the next layer, where `torch.compile` fuses it with the norm."""

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def linear(name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    x = x + update
    q, k, v = linear("attn.c_attn", norm("ln_1", x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    x = x + linear("attn.c_proj", mixed)
    return x, linear("mlp.c_proj", functional.gelu(linear("mlp.c_fc", norm("ln_2", x)), approximate="tanh"))


class Reference:
    def __init__(self, weights: Weights, device: str) -> None:
        def tensor(name: str) -> torch.Tensor:
            array = torch.tensor(weights[name]).to(device, torch.float16 if device == "cuda" else torch.float32)
            return array.T.contiguous() if name.startswith("h.") and array.ndim == 2 else array

        self.weights = {name: tensor(name) for name in weights}
        # Padded like ours: cuBLAS is far slower if the rows of the logits are not aligned.
        self.vocabulary = len(weights["wte.weight"])
        padding = -self.vocabulary % VOCABULARY_MULTIPLE
        self.weights["wte.weight"] = functional.pad(self.weights["wte.weight"], (0, 0, 0, padding))
        prefixes = [name.removesuffix("ln_1.weight") for name in weights if name.endswith("ln_1.weight")]
        self.layers = [
            {name.removeprefix(prefix): array for name, array in self.weights.items() if name.startswith(prefix)}
            for prefix in sorted(prefixes, key=lambda prefix: int(prefix.split(".")[1]))
        ]

    @torch.no_grad()
    def __call__(self, ids: torch.Tensor, run_layer=layer) -> torch.Tensor:
        w = self.weights
        x, update = functional.embedding(ids, w["wte.weight"]), w["wpe.weight"][: ids.shape[1]].repeat(len(ids), 1, 1)
        for weights in self.layers:
            x, update = run_layer(x, update, weights)
        x = functional.layer_norm(x + update, x.shape[-1:], w["ln_f.weight"], w["ln_f.bias"])
        return functional.linear(x, w["wte.weight"])[..., : self.vocabulary]
