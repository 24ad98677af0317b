"""Time greedy generation beside that of `transformers`, on random weights. Both keep a cache of keys and values.

python examples/gpt2/benchmark_generation.py [--device cuda] [--prompt 128] [--tokens 128]
"""

import time
from collections.abc import Callable

import click
import torch
import transformers
from benchmark import machine
from decoder import Decoder
from model import GPT2
from weights import random_weights


def tokens_a_second(generate: Callable[[], list[int]]) -> float:
    """The best of three, since the first also compiles. The time for the prompt counts."""
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        rates.append(len(generate()) / (time.perf_counter() - start))
    return max(rates)


@click.command(help=__doc__.partition("\n")[0])
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]))
@click.option("--prompt", default=128, type=click.IntRange(2, 512), show_default=True, help="Its number of tokens.")
@click.option("--tokens", default=128, type=click.IntRange(1, 512), show_default=True, help="How many to add.")
@torch.no_grad()
def main(device: str, prompt: int, tokens: int) -> None:
    weights = random_weights()
    ours = Decoder(GPT2(weights, device))
    theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(eos_token_id=None, bos_token_id=None)).eval()
    theirs.transformer.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    theirs.to(device, torch.float16 if device == "cuda" else torch.float32)
    ids = torch.randint(len(weights["wte.weight"]), (1, prompt), device=device)
    numbers = ids[0].tolist()

    ours.start(numbers[:-1])
    logits, tolerance = torch.as_tensor(ours.append(numbers[-1])), 2e-2 if device == "cuda" else 1e-4
    torch.testing.assert_close(logits, theirs(ids).logits[0, -1], atol=tolerance, rtol=0)
    our_rate = tokens_a_second(lambda: list(ours.greedy(numbers, tokens)))
    their_rate = tokens_a_second(lambda: theirs.generate(ids, max_new_tokens=tokens)[0, prompt:].tolist())
    click.echo(f"Tokens a second on {machine(device)}, transformers {transformers.__version__}")
    click.echo(f"| prompt | tokens | tt-opt | transformers |\n|{' ---: |' * 4}")
    click.echo(f"| {prompt} | {tokens} | {our_rate:.0f} ({our_rate / their_rate:.2f}×) | {their_rate:.0f} |")


if __name__ == "__main__":
    main()
