"""Workloads of atomics, of splits and joins, and of sorting. An atomic adds to what `out` was filled with."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from workloads import FILLING, Variant, Workload, cdiv, flat_variants

ELEMENTS = "elements/ns"


def _filled(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.full(shape, FILLING, dtype=dtype)


def histogram(n: int, bins: int) -> Workload:
    x, out = torch.randint(bins, (n,), dtype=torch.int32), _filled(bins, dtype=torch.int32)
    index, ones, theirs = x.long(), torch.ones_like(x), out.clone()
    peers = {
        "torch.bincount": lambda: torch.bincount(x, minlength=bins) + FILLING,
        "torch.scatter_add": partial(theirs.scatter_add_, 0, index, ones),
    }
    return Workload(
        [x, out, n], out, peers["torch.bincount"]().float(), flat_variants("histogram", n), peers, n, ELEMENTS
    )


def scatter_add(n: int, cells: int) -> Workload:
    x, index, out = torch.randn(n), torch.randint(cells, (n,)), _filled(cells)
    peers = {"torch": partial(out.clone().scatter_add_, 0, index, x)}
    expected = out.double().scatter_add(0, index, x.double())
    return Workload([x, index, out, n], out, expected, flat_variants("scatter_add", n), peers, n, ELEMENTS)


def add_rows(rows: int, columns: int, targets: int, is_flat: bool) -> Workload:
    x, index, out = torch.randn(rows, columns), torch.randint(targets, (rows,)), _filled(targets, columns)
    if is_flat:
        variants = [Variant("add_rows_flat", (cdiv(x.numel(), block),), (columns, block)) for block in (1024, 4096)]
    else:
        variants = [Variant("add_rows", (rows,), (1 << (columns - 1).bit_length(),))]
    peers = {"torch": partial(out.clone().index_add_, 0, index, x)}
    args = [x, index, out, rows, columns]
    return Workload(args, out, out.index_add(0, index, x), variants, peers, x.numel(), ELEMENTS)


def column_sums(rows: int, columns: int) -> Workload:
    x, out = torch.randn(rows, columns), _filled(columns)
    variants = [Variant("column_sums", (rows // each,), (each, columns)) for each in (1, 16)]
    peers = {"torch": lambda: x.sum(0) + FILLING}
    return Workload([x, out, columns], out, x.double().sum(0) + FILLING, variants, peers, x.numel(), ELEMENTS)


def split_k(m: int, n: int, k: int, parts: int) -> Workload:
    a, b, out = torch.randn(m, k), torch.randn(k, n), _filled(m, n)
    variants = [Variant("split_k", (cdiv(m, side), cdiv(n, side), parts), (side, side, 32)) for side in (64, 128)]
    peers = {"torch": partial(out.clone().addmm_, a, b)}
    return Workload([a, b, out, m, n, k], out, out.addmm(a, b), variants, peers, 2 * m * n * k, "GFLOP/s")


def deinterleave(n: int) -> Workload:
    x, out = torch.randn(n, 2), torch.empty(2, n)
    peers = {"torch": partial(torch.stack, x.unbind(1), out=out)}
    return Workload([x, out, n], out, x.T.clone(), flat_variants("deinterleave", n), peers, 16 * n)


def interleave(n: int) -> Workload:
    x, y, out = torch.randn(n), torch.randn(n), torch.empty(n, 2)
    peers = {
        "torch.stack": partial(torch.stack, (x, y), 1, out=out),
        "torch.complex": lambda: torch.view_as_real(torch.complex(x, y, out=torch.view_as_complex(out))),
    }
    return Workload([x, y, out, n], out, torch.stack((x, y), 1), flat_variants("interleave", n), peers, 16 * n)


def rotate_pairs(tokens: int, heads: int, d: int) -> Workload:
    x, out = torch.randn(tokens, heads, d // 2, 2), torch.empty(tokens, heads, d // 2, 2)
    turns = torch.polar(torch.ones(tokens, 1, d // 2), torch.randn(tokens, 1, d // 2))
    peer = lambda: torch.view_as_real(torch.mul(torch.view_as_complex(x), turns, out=torch.view_as_complex(out)))  # noqa: E731
    args, variants = [x, turns.real.clone(), turns.imag.clone(), out], [Variant("rotate_pairs", (tokens,), (heads, d))]
    return Workload(args, out, peer().clone(), variants, {"torch, complex": peer}, 8 * x.numel())


def unpack_nibbles(n: int) -> Workload:
    x, out = torch.randint(-128, 128, (n,), dtype=torch.int8), torch.empty(n, 2)
    peer = lambda: torch.mul(torch.stack((x & 15, (x >> 4) & 15), 1), 0.5, out=out)  # noqa: E731
    return Workload([x, out, n, 0.5], out, peer().clone(), flat_variants("unpack_nibbles", n), {"torch": peer}, 9 * n)


def _row_variants(kernel: str, rows: int, *constants: int) -> list[Variant]:
    return [Variant(kernel, (rows // each,), (each, *constants)) for each in (1, 16) if each * constants[0] <= 4096]


def sort(rows: int, n: int) -> Workload:
    x, out = torch.randn(rows, n), torch.empty(rows, n)
    peers = {"torch": lambda: x.sort()[0], "numpy": partial(np.sort, x.numpy())}
    return Workload([x, out], out, x.sort()[0], _row_variants("sort_rows", rows, n), peers, x.numel(), ELEMENTS)


def top(rows: int, n: int, k: int) -> Workload:
    x, out = torch.randn(rows, n), torch.empty(rows, k)
    peers = {"torch": lambda: x.topk(k)[0], "numpy": lambda: np.sort(x.numpy())[:, : -k - 1 : -1].copy()}
    return Workload([x, out], out, x.topk(k)[0], _row_variants("top_of_rows", rows, n, k), peers, x.numel(), ELEMENTS)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "atomic histogram, 2M into 256": partial(histogram, 1 << 21, 256),
    "atomic histogram, 2M into 64K": partial(histogram, 1 << 21, 1 << 16),
    "atomic scatter-add, 2M into 4K": partial(scatter_add, 1 << 21, 1 << 12),
    "atomic scatter-add, 2M into 8M": partial(scatter_add, 1 << 21, 1 << 23),
    "atomic rows, 4096 x 768 into 16K": partial(add_rows, 4096, 768, 1 << 14, False),
    "atomic rows by a flat index, 4096 x 768 into 512": partial(add_rows, 4096, 768, 512, True),
    "atomic column sums, 4096 x 1024": partial(column_sums, 4096, 1024),
    "atomic split-K, 256 x 256 x 2048 in 16": partial(split_k, 256, 256, 2048, 16),
    "split, 256K pairs": partial(deinterleave, 1 << 18),
    "join, 256K pairs": partial(interleave, 1 << 18),
    "split and join, rotary 256 x 16 x 128": partial(rotate_pairs, 256, 16, 128),
    "join, 256K pairs of int4": partial(unpack_nibbles, 1 << 18),
    "sort, 4096 x 64": partial(sort, 4096, 64),
    "sort, 256 x 1024": partial(sort, 256, 1024),
    "top 8, 2048 x 128": partial(top, 2048, 128, 8),
}
