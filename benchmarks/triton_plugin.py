"""Time unmodified Triton launches on CPU tensors: through the plug-in, and under TRITON_INTERPRET=1.

python benchmarks/triton_plugin.py
"""

import json
import os
import subprocess
import sys
import time

import torch
import triton
import triton.language as tl

MODES = {"plug-in": {"TRITON_DEFAULT_BACKEND": "tt_opt"}, "TRITON_INTERPRET=1": {"TRITON_INTERPRET": "1"}}
SECONDS_EACH = 1.5


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    place = tl.program_id(0) * columns + i
    row = tl.load(x + place, i < columns, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + place, powers / tl.sum(powers), i < columns)


@triton.jit
def matmul(a, b, c, N: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    depth, total = tl.arange(0, DEPTH), tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, N, DEPTH):
        left = tl.load(a + rows * N + start + depth[None, :])
        right = tl.load(b + (start + depth[:, None]) * N + columns)
        total = tl.dot(left, right, total, input_precision="ieee")
    tl.store(c + rows * N + columns, total)


def best_seconds(launch):
    times, deadline = [], time.perf_counter() + SECONDS_EACH
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        launch()
        times.append(time.perf_counter() - start)
    return min(times)


def measure():
    x, y = torch.randn(1024, 1000), torch.empty(1024, 1000)
    a, b, c = (torch.randn(512, 512) for _ in range(3))
    workloads = {
        "softmax 1024x1000": (lambda: softmax[(1024,)](x, y, 1000, 1024), y, x.softmax(-1)),
        "matmul 512^3": (lambda: matmul[(8, 8)](a, b, c, 512, 64, 32), c, a @ b),
    }
    seconds = {}
    for name, (launch, got, want) in workloads.items():
        launch()
        torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4 * want.abs().max().item())
        seconds[name] = best_seconds(launch)
    return seconds


def main():
    neutral = {
        name: value for name, value in os.environ.items() if name not in ("TRITON_DEFAULT_BACKEND", "TRITON_INTERPRET")
    }
    command = [sys.executable, __file__, "--measure"]
    ours, theirs = (json.loads(subprocess.check_output(command, env=neutral | mode)) for mode in MODES.values())
    print(f"| f32 | {' | '.join(MODES)} | speed-up |\n| --- | --- | --- | --- |")
    for name in ours:
        print(
            f"| {name} | {ours[name] * 1e3:.2f} ms | {theirs[name] * 1e3:.0f} ms | {theirs[name] / ours[name]:.0f}x |"
        )


if __name__ == "__main__":
    print(json.dumps(measure())) if sys.argv[1:] == ["--measure"] else main()
