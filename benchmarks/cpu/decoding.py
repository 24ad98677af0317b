"""Times products of 1 to 16 rows with weights that are too large for the caches, beside a copy of as many bytes.

python benchmarks/cpu/decoding.py [WORD …] [--threads N] [--seconds S]

A product's speed is its bytes of weights a second. A copy's is the bytes that it reads and writes together. In brackets
is what arithmetic alone allows: the same kernel with strides of 0, so that its weights stay in the first cache.
"""

import argparse
import os
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from run import signature

import tt_opt

KERNELS = Path(__file__).with_name("decoding_kernels.py")
SIZE, GROUP, ALL_BYTES = 4096, 128, 128 << 20  # So many bytes of square matrices are multiplied in turn.
FLOOR = 0.8
TYPES = {  # Of the rows and of the weights.
    "f32": ("float32", "float32"),
    "bf16": ("bfloat16", "bfloat16"),
    "int8": ("int8", "int8"),
    "bf16 x int8": ("bfloat16", "int8"),
    "f32 x int4": ("float32", "int32"),
    "bf16 x int4": ("bfloat16", "int32"),
}
COLUMNS = {
    "sum in the loop": ("sum_in_loop", 1),
    "sum after it": ("sum_after_loop", 1),
    **{f"dot, M = {rows}": ("padded_dot", rows) for rows in (1, 2, 4, 8, 16)},
}
_CHECKED = slice(5, None, 61)  # Columns.


class Weights(NamedTuple):
    matrices: Any
    scales: Any
    checked: Any  # Some columns of the first matrix, as numbers.
    strides: list[int]


def random(dtype: str, *shape: int) -> Any:
    import torch

    type = getattr(torch, dtype)
    if type.is_floating_point:
        return torch.randn(shape).to(type)
    return torch.randint(torch.iinfo(type).min, torch.iinfo(type).max, shape, dtype=type)


def weights_of(dtype: str, is_by_columns: bool, memory: Any) -> Weights:
    import torch

    is_packed, some = dtype == "int32", random(dtype, 100_003)
    flat = memory.view(some.dtype)
    for piece in flat.split(len(some)):
        piece.copy_(some[: len(piece)])

    def stored(array: Any, rows: int) -> Any:
        return array.view(-1, SIZE, rows).mT if is_by_columns else array.view(-1, rows, SIZE)

    matrices, scales = stored(flat, SIZE // 8 if is_packed else SIZE), torch.rand(SIZE // GROUP * SIZE)
    grouped, checked = stored(scales, SIZE // GROUP)[0], matrices[0][:, _CHECKED]
    if is_packed:
        digits = checked.repeat_interleave(8, 0) >> torch.arange(SIZE)[:, None] % 8 * 4 & 15
        checked = (digits - 8) * grouped[:, _CHECKED].repeat_interleave(GROUP, 0)
    return Weights(matrices, scales, checked, [*matrices[0].stride(), *grouped.stride()])


def seconds_of(call: Callable[[], object], budget: float) -> float:
    clock = time.thread_time if os.environ["TT_NUM_THREADS"] == "1" else time.perf_counter
    times, end = [], clock() + budget
    while len(times) < 3 or clock() < end:
        start = clock()
        call()
        times.append(clock() - start)
    return median(times)


def measure(kernel: str, rows: int, dtype: str, weights: Weights, budget: float) -> tuple[float, float]:
    """GB/s from memory, and from the cache. The tiles are usual ones for a GPU."""
    import torch

    x, (matrices, scales, checked, strides) = random(dtype, rows, SIZE), weights
    out = torch.zeros(rows, SIZE, dtype=torch.float32 if x.is_floating_point() else torch.int32)
    tile = (32, 128) if kernel != "padded_dot" and strides[0] == 1 else (64, 64)
    constants = GROUP * (matrices.dtype is torch.int32), *tile
    spelling = signature([x, matrices, scales, out, 3, SIZE, SIZE, *strides], constants)  # For any number of rows.
    launch = tt_opt.compile(KERNELS, kernel=kernel, signature=spelling)[1, SIZE // tile[0]]
    strides = [stride for stride in strides if stride != 1]
    launch(x, matrices[0], scales, out, rows, SIZE, SIZE, *strides)
    expected = x.double() @ (checked.to(x.dtype) if kernel == "padded_dot" else checked).double()
    expected *= scales[:SIZE][_CHECKED] if matrices.dtype is torch.int8 and x.is_floating_point() else 1
    if not (out[:, _CHECKED] - expected).norm() <= 3e-6 * expected.norm():
        raise SystemExit(f"{kernel} gives a wrong result for {spelling}")
    turns = cycle(list(matrices))
    from_memory = seconds_of(lambda: launch(x, next(turns), scales, out, rows, SIZE, SIZE, *strides), budget)
    from_cache = seconds_of(lambda: launch(x, matrices, scales, out, rows, SIZE, SIZE, 0, 0), budget / 4)
    return matrices[0].nbytes / from_memory / 1e9, matrices[0].nbytes / from_cache / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows whose names hold one of these")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.1, help="for each case")
    flags = parser.parse_args()
    os.environ.update(dict.fromkeys(("TT_NUM_THREADS", "OMP_NUM_THREADS"), str(flags.threads)))
    import peak
    import torch

    memory, other = torch.ones(2, ALL_BYTES // 4)
    copy = max(2 * ALL_BYTES / seconds_of(lambda: other.copy_(memory), flags.seconds) / 1e9 for _ in range(3))
    print(f"{flags.threads} threads. A copy: {copy:.1f} GB/s. FMA: {peak.fma_gflops(flags.threads):.0f} GFLOP/s.")
    print(
        f"| GB/s, bold from {FLOOR:.0%} of the copy's | {' | '.join(COLUMNS)} |\n" + "| --- " * (len(COLUMNS) + 1) + "|"
    )
    for types, (x_type, w_type) in TYPES.items():
        for layout in ("K x N", "N x K"):
            if any(word in f"{types}, {layout}" for word in flags.words or [""]):
                weights = weights_of(w_type, layout == "N x K", memory)
                rates = [measure(*how, x_type, weights, flags.seconds) for how in COLUMNS.values()]
                cells = [
                    f"**{ours:.1f}**" if ours >= FLOOR * copy else f"{ours:.1f} ({most:.1f})" for ours, most in rates
                ]
                print(f"| {types}, {layout} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
