"""Time the first call of four autotuned operators of flash-linear-attention, with empty caches, and a later step.

    python benchmarks/first_call.py cuda     # Beside stock Triton, whose operators run side by side with ours.
    python benchmarks/first_call.py cpu      # Full tuning beside none.

A call is a forward and a backward pass. The later steps run once nothing compiles any more. They include the host's
time, which drifts, so the two processes take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import tt_opt

OPERATORS = ("chunk_delta_rule", "chunk_gated_delta_rule", "chunk_gla", "chunk_retention")
SHAPES = {"cuda": (4, 4096, 16, 128), "cpu": (1, 256, 2, 64)}  # Batch, length, heads, width.
TURNS, STEPS = 15, {"cuda": 31, "cpu": 5}  # In each turn.


def step_of(operator, device):
    import torch
    from fla import ops

    torch.manual_seed(0)
    shape = SHAPES[device]
    q, k, v, gates, gradient = (torch.randn(shape).bfloat16() for _ in range(5))
    k, decay = torch.nn.functional.normalize(k, dim=-1), -gates.float().abs() / 8
    strength = gates[..., 1].sigmoid()
    more = {"chunk_delta_rule": [strength], "chunk_gated_delta_rule": [decay[..., 0], strength], "chunk_gla": [decay]}
    inputs = [tensor.contiguous().cuda().requires_grad_() for tensor in (q, k, v, *more.get(operator, []))]
    gradient = gradient.cuda()

    def step():
        torch.autograd.grad(getattr(ops, operator)(*inputs)[0], inputs, gradient)
        torch.cuda.synchronize()

    return step


def seconds(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def cpu_seconds():
    """Of this process and of its workers, which are still running."""
    ticks = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15])) if int(fields[1]) == os.getpid() else 0
    return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")


def measure(device, operator, autotune):
    """Each line of input starts the next measurement."""
    if autotune:
        tt_opt.activate(device, autotune=autotune)
    step = step_of(operator, device)
    input()
    before = cpu_seconds()
    print("result", seconds(step), cpu_seconds() - before, flush=True)
    for _ in range(TURNS):
        input()
        print("result", statistics.median(seconds(step) for _ in range(STEPS[device])), flush=True)
    input()  # Its exit would disturb the others.


class Run:
    def __init__(self, operator, device, autotune, folder):
        """Without `autotune`, under stock Triton."""
        own = tempfile.mkdtemp(dir=folder)
        variables = os.environ | {"TRITON_CACHE_DIR": f"{own}/triton", "TT_CACHE_DIR": f"{own}/tt-opt"}
        command, pipe = [sys.executable, __file__, device, "--measure", operator, autotune], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables)

    def start(self):
        print(file=self.process.stdin, flush=True)
        return self

    def result(self):
        return [*map(float, next(line for line in self.process.stdout if line.startswith("result")).split()[1:])]


def compare(device, operators, folder):
    rival = "Triton" if device == "cuda" else "no tuning"
    theirs = [Run(operator, device, "" if device == "cuda" else "first", folder) for operator in operators]
    ours = [Run(operator, device, "full", folder) for operator in operators]
    firsts = {}
    for run in theirs if device == "cuda" else ():  # Each of these keeps one core busy for long.
        run.start()
    for operator, run in zip(operators, ours):
        firsts[run] = run.start().result()
        print(f"{operator}: {firsts[run][0]:.1f} s through tt-opt", flush=True)
    for run in theirs:
        firsts[run] = (run if device == "cuda" else run.start()).result()
    print(f"\n| operator | first call, {rival} | tt-opt | CPU seconds, {rival} | tt-opt | later, {rival} | tt-opt |")
    print("| --- " * 7 + "|")
    for operator, *pair in zip(operators, theirs, ours):
        cells = [f"{firsts[run][column]:.1f} s" for column in range(2) for run in pair]
        turns = [[run.start().result()[0] for run in pair] for _ in range(TURNS)]
        cells += [f"{statistics.median(own) * 1e3:.3f} ms" for own in zip(*turns)]
        print(f"| {operator} | {' | '.join(cells)} |", flush=True)
    for run in (*theirs, *ours):
        run.start()
    for run in (*theirs, *ours):
        run.process.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=SHAPES)
    parser.add_argument("--operators", nargs="+", choices=OPERATORS, default=OPERATORS)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        measure(given.device, *given.measure)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(given.device, given.operators, scratch)
