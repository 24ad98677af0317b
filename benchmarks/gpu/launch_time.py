"""Time launches on the host, through the plug-in and under stock Triton. The kernels are too small to hold it up.

python benchmarks/gpu/launch_time.py
"""

import json
import subprocess
import sys
import time
from itertools import cycle

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tt_opt

SIZE, TILE, ADDRESSES, BATCH, BATCHES = 256, 128, 8192, 200, 25


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr):
    """tt-opt promotes its accesses to TMA."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    depth, total = tl.arange(0, 64), tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 64):
        left = tl.load(a + rows * k + start + depth[None, :], (rows < m) & (start + depth[None, :] < k), 0)
        right = tl.load(b + (start + depth[:, None]) * n + columns, (start + depth[:, None] < k) & (columns < n), 0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def tile_product(a, b, c):
    c.store([0, 0], tl.dot(a.load([0, 0]), b.load([0, 0])).to(tl.float16))


def launches():
    """Each is a function of three matrices."""
    grid = (SIZE // TILE, SIZE // TILE)

    def with_descriptors(*matrices):
        return tile_product[(1,)](*(TensorDescriptor.from_tensor(each, [64, 64]) for each in matrices))

    return {
        "vector add": lambda a, b, c: add[(64,)](a, b, c, SIZE * SIZE, 1024),
        "pointer matmul": lambda a, b, c: matmul[grid](a, b, c, SIZE, SIZE, SIZE, TILE, num_warps=8),
        "host descriptors": with_descriptors,
    }


def microseconds(launch, operands):
    """The median of short batches, so that the GPU's queue never fills."""
    times = []
    for _ in range(BATCHES):
        batch = [next(operands) for _ in range(BATCH)]
        torch.cuda.synchronize()
        start = time.perf_counter()
        for three in batch:
            launch(*three)
        times.append((time.perf_counter() - start) / BATCH * 1e6)
    return sorted(times)[BATCHES // 2]


def measure():
    pools = [torch.randn(SIZE * SIZE + 64 * ADDRESSES, device="cuda", dtype=torch.half) for _ in range(3)]
    views = [[pool[64 * at :][: SIZE * SIZE].view(SIZE, SIZE) for pool in pools] for at in range(ADDRESSES)]
    for launch in launches().values():
        launch(*views[0])
    print("ready", flush=True)
    input()
    figures = {}
    for name, launch in launches().items():
        figures[f"{name}, the same addresses"] = microseconds(launch, cycle(views[:1]))
        figures[f"{name}, new addresses"] = microseconds(launch, cycle(views))
    a, b, c = views[7]
    launches()["pointer matmul"](a, b, c)
    torch.testing.assert_close(c, a @ b, rtol=1e-2, atol=1e-1)
    print(json.dumps(figures))


def main():
    pipe = subprocess.PIPE
    runs = [subprocess.Popen([sys.executable, __file__, who], stdin=pipe, stdout=pipe) for who in ("Triton", "tt-opt")]
    for run in runs:
        run.stdout.readline()
    theirs, ours = (json.loads(run.communicate(b"\n")[0]) for run in runs)
    print("| launch | Triton | tt-opt | ratio |\n| --- | --- | --- | --- |")
    for name in ours:
        print(f"| {name} | {theirs[name]:.1f} µs | {ours[name]:.1f} µs | {ours[name] / theirs[name]:.2f}x |")


if __name__ == "__main__":
    if sys.argv[1:] == ["tt-opt"]:
        tt_opt.activate("cuda")
    measure() if sys.argv[1:] else main()
