"""Continue a text with GPT-2 (124M), greedily. The first run downloads the model, about 550 MB.

pip install '.[gpt2]'
python examples/gpt2/generate.py "The compiler said" --tokens 30 [--device cuda]
"""

from pathlib import Path

import click
from decoder import Decoder
from model import GPT2
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from weights import Weights

END_OF_TEXT = "<|endoftext|>"
MODEL_OPTION = click.option(
    "--model", default="openai-community/gpt2", show_default=True, help="A name on Hugging Face, or a folder."
)


def load(model: str) -> tuple[Weights, Tokenizer]:
    def fetch(name: str) -> str:
        from huggingface_hub import hf_hub_download

        return str(Path(model, name)) if Path(model).is_dir() else hf_hub_download(model, name)

    try:
        weights, tokenizer = load_file(fetch("model.safetensors")), Tokenizer.from_file(fetch("tokenizer.json"))
    except Exception as error:  # The three libraries share no class of error.
        raise click.ClickException(f"cannot load {model}: {error}") from None
    return {name.removeprefix("transformer."): array for name, array in weights.items()}, tokenizer


@click.command(help=__doc__.partition("\n")[0])
@click.argument("prompt", default="Alan Turing theorized that computers would one day become")
@click.option("--tokens", default=30, type=click.IntRange(0), show_default=True, help="How many to add.")
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]), help="cuda needs PyTorch, for its arrays.")
@MODEL_OPTION
def main(prompt: str, tokens: int, device: str, model: str) -> None:
    weights, tokenizer = load(model)
    ids, shown = tokenizer.encode(prompt or END_OF_TEXT).ids, ""
    for token in Decoder(GPT2(weights, device)).greedy(ids, tokens):
        ids.append(token)
        text = tokenizer.decode(ids).rstrip("\ufffd")  # A character may span tokens.
        click.echo(text[len(shown) :], nl=False)
        shown = text
        if token == tokenizer.token_to_id(END_OF_TEXT):
            break
    click.echo(tokenizer.decode(ids)[len(shown) :])


if __name__ == "__main__":
    main()
