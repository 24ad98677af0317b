"""Time GPT-2's forward pass beside PyTorch's, on random weights, and plot time against sequence length.

python examples/gpt2/benchmark.py [--device cuda] [--plot times.png] [--techniques]
"""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import click
import torch
from arrays import captured
from model import GPT2
from reference import Reference, layer
from tiles import CPU_THREADS
from weights import random_weights

OURS, COMPILED = "tt-opt", "torch.compile"
Forward = Callable[[], Any]
Size = tuple[int, int]  # Batch and length.
Times = dict[str, float]

# What switches each technique off: passes to run first, and passes to leave out.
WITHOUT = {
    "descriptors": (["tile-to-ttir=no-descriptors"], ["promote-to-tma"]),
    "grouped tiles": ([], ["group-tiles"]),
    "pipelining": ([], ["hopper-warpspec", "assign-latencies"]),
    "hints": ([], ["apply-hints"]),
    "folded reshapes": (["tile-to-ttir=no-folding"], []),
}
MODELS = {OURS: ([], [])} | {f"without {name}": how for name, how in WITHOUT.items()}


def milliseconds(contenders: dict[str, Forward], device: str) -> Times:
    """They take turns, so that a change in the machine's speed touches all alike. On a CPU, noise only ever adds."""
    rounds, repeats, pick = (7, 5, statistics.median) if device == "cuda" else (5, 1, min)
    finish = torch.cuda.synchronize if device == "cuda" else lambda: None
    # A pool's threads spin for a while after its work, on the cores that the next contender needs.
    settle = finish if device == "cuda" else partial(time.sleep, 0.1)
    # One thread's CPU time does not count what else the machine is doing.
    clock = time.process_time if device == "cpu" and torch.get_num_threads() == 1 else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, forward in contenders.items():
            settle()
            start = clock()
            for _ in range(repeats):
                forward()
            finish()
            times[name].append((clock() - start) * 1e3 / repeats)
    return {name: pick(seen) for name, seen in times.items()}


def machine(device: str) -> str:
    name = torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} CPU threads"
    return f"{name}, PyTorch {torch.__version__}"


def checked(model: GPT2, ids: torch.Tensor, wanted: torch.Tensor) -> Forward:
    forward = model.prepare(model.upload_ids(ids.cpu().numpy()))
    replay = captured(forward, model.device)
    tolerance = 2e-2 if model.device == "cuda" else 1e-4
    torch.testing.assert_close(torch.as_tensor(replay())[:, ::17], wanted[:, ::17], atol=tolerance, rtol=0)
    return replay


def compile_ahead(device: str, name: str, size: Size) -> None:
    """Both compilers keep what they build on disk, so other processes can do their work. The layers are all alike."""
    weights, ids = random_weights(layers=1), torch.zeros(size, dtype=torch.int32, device=device)
    if name == COMPILED:
        Reference(weights, device)(ids, torch.compile(layer, dynamic=False))
    else:
        model = GPT2(weights, device, *MODELS[name])
        model.prepare(model.upload_ids(ids.cpu().numpy()))


def measure(device: str, sizes: list[Size], techniques: bool, compiled: bool) -> list[Times]:
    names = list(MODELS) if techniques else [OURS]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # Or each process would start a pool of its own.
    with ProcessPoolExecutor(CPU_THREADS, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(compile_ahead, device, *job) for job in product([COMPILED] * compiled + names, sizes)]
        weights = random_weights()
        reference, models = Reference(weights, device), {name: GPT2(weights, device, *MODELS[name]) for name in names}
        compiled_layer = torch.compile(layer, dynamic=False) if compiled else None
        for job in jobs:
            job.result()
    rows = []
    for batch, length in sizes:
        ids = torch.randint(models[OURS].vocabulary, (batch, length), device=device)
        wanted = reference(ids)
        contenders = {name: checked(model, ids, wanted) for name, model in models.items()}
        if not techniques:
            contenders["PyTorch eager"] = partial(reference, ids)
        if device == "cuda" and not techniques:
            contenders["PyTorch, CUDA graph"] = captured(partial(reference, ids), device)
        if compiled_layer:
            torch.compiler.reset()  # After eight sizes it would give up, and run the layer eagerly.
            run = partial(reference, ids, compiled_layer)
            run()
            contenders[COMPILED] = captured(run, device)
        times = milliseconds(contenders, device)
        if not rows:
            click.echo(f"| batch | length | {' | '.join(times)} |\n|{' ---: |' * (len(times) + 2)}")
        cells = [f"{ms:.3f}" + f" ({ms / times[OURS]:.2f}×)" * (name != OURS) for name, ms in times.items()]
        click.echo(f"| {batch} | {length} | {' | '.join(cells)} |")
        rows.append(times)
    return rows


def draw(sizes: list[Size], rows: list[Times], path: str) -> None:
    from matplotlib.figure import Figure

    batches = list(dict.fromkeys(batch for batch, _ in sizes))
    figure = Figure(figsize=(5 * len(batches), 3.6), layout="constrained")
    for axes, batch in zip(figure.subplots(1, len(batches), squeeze=False)[0], batches):
        lengths, own = zip(*((length, row) for (size, length), row in zip(sizes, rows) if size == batch))
        for name in rows[0]:
            axes.plot(lengths, [row[name] for row in own], marker="o", label=name)
        axes.set(title=f"GPT-2 forward, batch {batch}", xlabel="sequence length", ylabel="ms", xticks=lengths, ylim=0)
        axes.legend()
    figure.savefig(path)


@click.command(help=__doc__.partition("\n")[0])
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda"]))
@click.option("--batch", multiple=True, type=click.IntRange(1), help="May repeat. By default 1, and on a GPU 8 too.")
@click.option(
    "--length", multiple=True, type=click.IntRange(1, 1024), default=(128, 256, 512, 1024), help="May repeat."
)
@click.option("--compile", "compiled", is_flag=True, help="Also time torch.compile, applied to each layer.")
@click.option("--techniques", is_flag=True, help="Instead, switch the five techniques off, one at a time.")
@click.option("--plot", metavar="FILE", help="A picture to write, such as times.png.")
def main(
    device: str, batch: tuple[int, ...], length: tuple[int, ...], compiled: bool, techniques: bool, plot: str
) -> None:
    sizes = [(rows, size) for rows in batch or ((1, 8) if device == "cuda" else (1,)) for size in length]
    click.echo(f"Milliseconds on {machine(device)}")
    rows = measure(device, sizes, techniques, compiled)
    if plot:
        draw(sizes, rows, plot)


if __name__ == "__main__":
    main()
