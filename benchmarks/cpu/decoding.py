"""Times products of 1 to 16 rows with weights that are too large for the caches, beside a copy of as many bytes.

python benchmarks/cpu/decoding.py [WORD …] [--threads N] [--seconds S] [--peer]

A product's speed is its bytes of weights a second. A copy's is the bytes that it reads and writes together. In brackets
is the ceiling that the measured peak of vector multiply-adds sets, with nothing loaded or unpacked. For integers it
takes their instruction to be as fast as that for f32. † marks a ceiling under the floor, and ‡ a kernel that is under
it even with strides of 0, which keep its weights in the first cache.
"""

import argparse
import os
import time
from collections import Counter
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from run import signature

import tt_opt
from tt_opt.targets.cpu import cpu_named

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
    "dot, M = 1": ("padded_dot", 1),
    **{str(rows): ("padded_dot", rows) for rows in (2, 4, 8, 16)},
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


def ceiling(gflops: float, rows: int, x_type: str, weights: Weights) -> float:
    """In GB/s of weights."""
    target, products_in_a_lane = cpu_named("native"), 1
    if x_type == "int8":
        products_in_a_lane = 4 if any(map(target.has, ("avx512vnni", "avxvnni", "dotprod"))) else 2
    return gflops / 2 * products_in_a_lane / rows * weights.matrices[0].nbytes / SIZE**2


def peer(rows: int, x_type: str, weights: Weights, budget: float) -> float | None:
    """GB/s of PyTorch, if it has the operation. It has a layout of its own for int4, which is nearest to N x K."""
    import torch

    x, matrices, is_by_columns = random(x_type, rows, SIZE), weights.matrices, weights.strides[0] == 1
    scales, scales_and_zeros = torch.ones(SIZE, dtype=x.dtype), torch.ones(SIZE // GROUP, SIZE, 2, dtype=x.dtype)

    def multiply(w: Any) -> object:
        if w.dtype is x.dtype:
            return torch.mm(x, w) if x.is_floating_point() else torch._int_mm(x, w)
        if w.dtype is torch.int8:
            return torch._weight_int8pack_mm(x, w.T, scales)
        return torch._weight_int4pack_mm_for_cpu(x, w.T.view(torch.uint8), GROUP, scales_and_zeros)

    if matrices.dtype is not x.dtype and not is_by_columns:
        return None
    turns = cycle(list(matrices))
    return matrices[0].nbytes / seconds_of(lambda: multiply(next(turns)), budget) / 1e9


def verdict(floor: float, from_memory: float, from_cache: float, most: float) -> str:
    """The mark of a case."""
    if from_memory >= floor:
        return "**"
    if most < floor:
        return "†"
    return "‡" if from_cache < floor else ""


def heading(*columns: str) -> str:
    return f"| rows × weights | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the rows whose names hold one of these")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.1, help="for each case")
    parser.add_argument("--peer", action="store_true", help="also compare the dots with PyTorch")
    flags = parser.parse_args()
    os.environ.update(dict.fromkeys(("TT_NUM_THREADS", "OMP_NUM_THREADS"), str(flags.threads)))
    import peak
    import torch

    memory, other = torch.ones(2, ALL_BYTES // 4)
    copy = max(2 * ALL_BYTES / seconds_of(lambda: other.copy_(memory), flags.seconds) / 1e9 for _ in range(3))
    gflops, marks, ratios = peak.fma_gflops(flags.threads), Counter[str](), []
    print(f"With `--threads {flags.threads}`, a copy moves {copy:.1f} GB/s, and the peak is {gflops:.0f} GFLOP/s:\n")
    print(heading(*COLUMNS))
    for (types, (x_type, w_type)), layout in product(TYPES.items(), ("K x N", "N x K")):
        if not any(word in f"{types}, {layout}" for word in flags.words or [""]):
            continue
        weights, name = weights_of(w_type, layout == "N x K", memory), f"{types}, {layout}".replace(" x ", " × ")
        cells, gains = [], []
        for kernel, rows in COLUMNS.values():
            ours, from_cache = measure(kernel, rows, x_type, weights, flags.seconds)
            most = ceiling(gflops, rows, x_type, weights)
            mark = verdict(FLOOR * copy, ours, from_cache, most)
            marks[mark] += 1
            cells.append(f"**{ours:.1f}** ({most:.0f})" if mark == "**" else f"{ours:.1f} ({most:.0f}){mark}")
            if flags.peer and kernel == "padded_dot" and (theirs := peer(rows, x_type, weights, flags.seconds)):
                gains.append(f"{ours / theirs:.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        ratios += [f"| {name} | {' | '.join(gains)} |"] if gains else []
    print(
        f"\n**{marks['**']} of the {marks.total()} cases reach {FLOOR:.0%} of the copy's speed.** Of the others, "
        f"{marks['†']} cannot (†), {marks['‡']} miss it even from the cache (‡), and {marks['']} only from memory."
    )
    if ratios:
        dots = [column for column, (kernel, _) in COLUMNS.items() if kernel == "padded_dot"]
        print("\nTimes as fast as PyTorch:\n", heading(*dots), *ratios, sep="\n")


if __name__ == "__main__":
    main()
