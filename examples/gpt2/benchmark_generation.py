"""Time greedy generation beside that of `transformers`. Both keep a cache of keys and values.

python examples/gpt2/benchmark_generation.py [--device cuda] [--prompt 32] [--tokens 128] [--model FOLDER]

On a CPU both use all cores, in f32, and must give the same tokens. For fewer, set TT_NUM_THREADS and OMP_NUM_THREADS.
"""

import time
from collections.abc import Callable

import click
import torch
import transformers
from benchmark import machine
from decoder import Decoder
from generate import MODEL_OPTION, load
from model import GPT2

TEXT = (
    "A compiler turns a program into instructions for a machine. The first ones were written by hand, in assembly "
    "language, and few people believed that their output could ever be fast enough. "
)
ROUNDS = 3
SETTLE_SECONDS = 0.1  # For the other one's threads to stop spinning.


def tokens_a_second(generators: list[Callable[[], list[int]]]) -> list[float]:
    """They take turns, and each one's best counts. The time for the prompt is included."""
    best = [0.0] * len(generators)
    for _ in range(ROUNDS):
        for number, generate in enumerate(generators):
            time.sleep(SETTLE_SECONDS)
            start = time.perf_counter()
            best[number] = max(best[number], len(generate()) / (time.perf_counter() - start))
    return best


@click.command(help=__doc__.partition("\n")[0])
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]))
@click.option("--prompt", default=32, type=click.IntRange(2, 512), show_default=True, help="Its number of tokens.")
@click.option("--tokens", default=128, type=click.IntRange(1, 512), show_default=True, help="How many to add.")
@MODEL_OPTION
@torch.no_grad()
def main(device: str, prompt: int, tokens: int, model: str) -> None:
    weights, tokenizer = load(model)
    ours = Decoder(GPT2(weights, device))
    theirs = transformers.GPT2LMHeadModel.from_pretrained(model).eval()
    theirs.generation_config = transformers.GenerationConfig(max_new_tokens=tokens, do_sample=False)
    theirs.to(device, torch.float16 if device == "cuda" else torch.float32)
    numbers = tokenizer.encode(TEXT * prompt).ids[:prompt]
    ids = torch.tensor([numbers], device=device)

    ours.start(numbers[:-1])
    logits, tolerance = torch.as_tensor(ours.append(numbers[-1])), 1e-2 if device == "cuda" else 1e-5
    torch.testing.assert_close(logits, theirs(ids).logits[0, -1], atol=20 * tolerance, rtol=tolerance)
    generators = [
        lambda: list(ours.greedy(numbers, tokens)),
        lambda: theirs.generate(ids, eos_token_id=None)[0, prompt:].tolist(),
    ]
    if device == "cpu" and generators[0]() != generators[1]():  # In f16, rounding may decide between two tokens.
        raise click.ClickException("the two give different tokens")
    our_rate, their_rate = tokens_a_second(generators)
    click.echo(f"Tokens a second on {machine(device)}, transformers {transformers.__version__}")
    click.echo(f"| prompt | tokens | tt-opt | transformers |\n|{' ---: |' * 4}")
    click.echo(f"| {prompt} | {tokens} | {our_rate:.1f} ({our_rate / their_rate:.2f}×) | {their_rate:.1f} |")


if __name__ == "__main__":
    main()
