"""Training steps of whole models from `transformers`, in f32.

They have the real widths and few layers. A vocabulary shrinks with the layers, so that it keeps its share of the work.
"""

from torch import Tensor, nn

from cases.common import Work, case, ids, rand

model = case("model")


class Loss(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.train()

    def forward(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return self.network(inputs, labels=labels).loss


@model
def llama() -> Work:
    """SmolLM's shape."""
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
    config = LlamaConfig(vocab_size=3328, num_hidden_layers=2, use_cache=False, **sizes)
    return Work(Loss(LlamaForCausalLM(config)), [ids(3328, 1, 512), ids(3328, 1, 512)])


@model
def gpt2() -> Work:
    from transformers import GPT2Config, GPT2LMHeadModel

    no_dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    config = GPT2Config(vocab_size=8376, n_layer=2, use_cache=False, bos_token_id=0, eos_token_id=0, **no_dropout)
    network = GPT2LMHeadModel(config)
    network.loss_type = "ForCausalLM"  # Else it logs a warning, which ends the graph.
    return Work(Loss(network), [ids(8376, 1, 256), ids(8376, 1, 256)])


@model
def resnet() -> Work:
    """The first two stages of ResNet-50, with one block in each."""
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(depths=[1, 1], hidden_sizes=[256, 512], num_labels=1000)
    return Work(Loss(ResNetForImageClassification(config)), [rand(4, 3, 224, 224), ids(1000, 4)])
