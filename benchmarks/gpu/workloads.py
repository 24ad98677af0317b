"""The kernels at realistic sizes. A workload is built twice: on the `meta` device to compile it, then on the GPU."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import attention_kernels
import matmul_kernels
import memory_kernels
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton import cdiv, next_power_of_2
from triton.tools.tensor_descriptor import TensorDescriptor

GENERATED = Path(__file__).parent / "generated"
F16, BF16, F32, FP8 = torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn
MULTIPROCESSORS = 132


@dataclass
class Workload:
    kernel: Any  # A Triton function, or the path of its TTIR.
    grid: tuple[int, ...]
    args: list[Any]  # Constants included.
    outputs: list[torch.Tensor]
    settings: list[tuple[int, int]] = field(default_factory=lambda: [(4, 1), (8, 1), (16, 1)])  # Warps and stages.
    flops: float = 0  # If 0, the bytes of all tensors are the measure of work.
    library: Callable[[], Any] | None = None  # cuBLAS, cuDNN, or for a kernel bound by memory nothing: a copy is used.
    moved_bytes: int = 0

    def __post_init__(self) -> None:
        self.moved_bytes = self.moved_bytes or sum(arg.nbytes for arg in self.args if isinstance(arg, torch.Tensor))


def random(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    if not dtype.is_floating_point:
        return torch.randint(-8, 8, shape, dtype=dtype)
    return torch.randn(shape, dtype=F16 if dtype is FP8 else dtype).to(dtype)


def binary(kernel: Any, dtype: torch.dtype, n: int, block: int) -> Workload:
    x, y, out = (random(dtype, n) for _ in range(3))
    return Workload(kernel, (cdiv(n, block),), [x, y, out, n, block], [out], [(2, 1), (4, 1), (8, 1)])


def by_rows(kernel: Any, dtype: torch.dtype, rows: int, n: int, inputs: int = 1, vectors: int = 0) -> Workload:
    results = [random(dtype, rows, n) for _ in range(inputs)]
    tensors = [*(random(dtype, rows, n) for _ in range(inputs)), *(random(dtype, n) for _ in range(vectors)), *results]
    warps = (4, 8, 16) if n > 1024 else (1, 2, 4)
    return Workload(kernel, (rows,), [*tensors, n, next_power_of_2(n)], results, [(count, 1) for count in warps])


def cross_entropy(rows: int, n: int) -> Workload:
    logits, labels, loss = random(BF16, rows, n), torch.randint(n, (rows,)), random(F32, rows)
    return Workload(memory_kernels.cross_entropy, (rows,), [logits, labels, loss, n, 4096], [loss])


def column_sums(rows: int, n: int) -> Workload:
    x, out = random(F16, rows, n), random(F32, n)
    return Workload(memory_kernels.column_sums, (n // 64,), [x, out, rows, n, 128, 64], [out])


def transpose(n: int) -> Workload:
    x, out = random(F16, n, n), random(F16, n, n)
    return Workload(memory_kernels.transpose, (n // 64, n // 64), [x, out, n, n, 64], [out], [(2, 1), (4, 1), (8, 1)])


def upsample(planes: int, side: int) -> Workload:
    x, out = random(F16, planes, side, side), random(F16, planes, 2 * side, 2 * side)
    args = [x, out, side, side, 2 * side, 2 * side, out.numel(), 0.5, 0.5, 1024]
    return Workload(memory_kernels.upsample, (cdiv(out.numel(), 1024),), args, [out], [(2, 1), (4, 1), (8, 1)])


def _library_matmul(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, ieee: bool) -> Callable[[], Any]:
    if a.dtype is FP8:
        one = torch.ones(())
        return lambda: torch._scaled_mm(a, b, one, one, out_dtype=c.dtype, use_fast_accum=True)

    def multiply() -> Any:
        torch.backends.cuda.matmul.allow_tf32 = not ieee
        return torch.mm(a, b) if a.dtype.is_floating_point else torch._int_mm(a, b)

    return multiply


def matmul(
    dtype: torch.dtype, size: Any, tile: tuple[int, int, int], by_columns: bool = False, ieee: bool = False
) -> Workload:
    m, n, k = size if isinstance(size, tuple) else (size,) * 3
    a, b = random(dtype, m, k), random(dtype, n, k).T if by_columns else random(dtype, k, n)
    c = random({FP8: F16, torch.int8: torch.int32}.get(dtype, dtype), m, n)
    args = [a, b, c, m, n, k, *a.stride(), *b.stride(), *tile, int(ieee)]
    settings = list(product((8,) if tile[0] * tile[1] > 128 * 128 else (4, 8), (3, 4)))
    grid = (cdiv(m, tile[0]) * cdiv(n, tile[1]),)
    return Workload(matmul_kernels.matmul, grid, args, [c], settings, 2 * m * n * k, _library_matmul(a, b, c, ieee))


def persistent_matmul(dtype: torch.dtype, n: int, bm: int, bn: int, bk: int) -> Workload:
    a, b, c = random(dtype, n, n), random(dtype, n, n), random(F16, n, n)
    maps = [TensorDescriptor.from_tensor(x, block) for x, block in ((a, [bm, bk]), (b, [bn, bk]), (c, [bm, bn]))]
    args, library = [*maps, n, n, n, bm, bn, bk], _library_matmul(a, b.T, c, False)
    return Workload(
        matmul_kernels.persistent_matmul, (MULTIPROCESSORS,), args, [c], [(8, 3), (8, 4)], 2 * n**3, library
    )


def int4_matmul(m: int, n: int, k: int) -> Workload:
    packed = torch.randint(-(2**31), 2**31 - 1, (k // 8, n), dtype=torch.int32)
    a, scales, c = random(F16, m, k), random(F16, k // 128, n) / 8, random(F16, m, n)
    args, settings = [a, packed, scales, c, m, n, k, 16, 64, 128], list(product((4, 8), (1, 3, 4)))
    return Workload(matmul_kernels.int4_matmul, (n // 64, cdiv(m, 16)), args, [c], settings, 2 * m * n * k)


def attention(heads: int, t: int, d: int, causal: bool, split: bool = True, bm: int = 128, bn: int = 128) -> Workload:
    q, k, v, o = (random(F16, 1, heads, t, d) for _ in range(4))
    lse = random(F32, heads, t)

    def cudnn() -> Any:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    args = [q, k, v, o, lse, t, d**-0.5, int(causal), int(split), d, bm, bn]
    settings = list(product((8,) if d > 64 else (4, 8), (2, 3)))
    flops = 4 * heads * t * t * d / (1 + causal)
    return Workload(attention_kernels.forward, (t // bm, heads), args, [o, lse], settings, flops, cudnn)


def attention_backward(of_keys: bool, heads: int, t: int, d: int) -> Workload:
    inputs = [*(random(F16, heads, t, d) for _ in range(4)), random(F32, heads, t) + 12, random(F32, heads, t)]
    outputs = [random(F16, heads, t, d) for _ in range(1 + of_keys)]
    kernel, tile = (
        (attention_kernels.backward_keys, (64, 128)) if of_keys else (attention_kernels.backward_queries, (128, 64))
    )
    args, flops = [*inputs, *outputs, t, d**-0.5, d, *tile], (3 + of_keys) * heads * t * t * d
    return Workload(kernel, (t // 128, heads), args, outputs, [(8, 2), (8, 3), (8, 4)], flops)


def paged_decode(sequences: int, length: int, d: int = 128, page: int = 64) -> Workload:
    count = cdiv(length, page)
    q, o = random(F16, sequences, 16, d), random(F16, sequences, 16, d)
    k, v = random(F16, sequences * count, page, d), random(F16, sequences * count, page, d)
    pages, lengths = torch.randperm(sequences * count, dtype=torch.int32), torch.full((sequences,), length).int()
    args = [q, k, v, pages, lengths, o, count, d**-0.5, 16, d, page]
    return Workload(attention_kernels.paged_decode, (sequences,), args, [o], list(product((4, 8), (2, 3, 5))))


def generated(path: Path) -> Workload:
    """A kernel that `torch.compile` wrote; see record_generated.py."""
    launch = json.loads(path.with_suffix(".json").read_text())
    args = [random(getattr(torch, a["dtype"]), a["size"]) if isinstance(a, dict) else a for a in launch["args"]]
    return Workload(
        path, tuple(launch["grid"]), args, [args[i] for i in launch["outputs"]], [(w, 1) for w in (2, 4, 8, 16)]
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "add f32": partial(binary, memory_kernels.add, F32, 1 << 26, 1024),
    "add f16, odd length": partial(binary, memory_kernels.add, F16, (1 << 26) - 3, 1024),
    "gated GELU bf16": partial(binary, memory_kernels.gated_gelu, BF16, 1 << 26, 2048),
    "softmax 16384x4000": partial(by_rows, memory_kernels.softmax, F16, 16384, 4000),
    "softmax 65536x781": partial(by_rows, memory_kernels.softmax, F16, 65536, 781),
    "layernorm 16384x4000": partial(by_rows, memory_kernels.layernorm, F16, 16384, 4000, vectors=2),
    "rmsnorm 8192x4096": partial(by_rows, memory_kernels.rmsnorm_with_residual, BF16, 8192, 4096, 2, 1),
    "cross-entropy 4096x50257": partial(cross_entropy, 4096, 50257),
    "cross-entropy 4096x32000": partial(cross_entropy, 4096, 32000),
    "scan 8192x4096": partial(by_rows, memory_kernels.running_sum, F32, 8192, 4096),
    "column sums 8192x16384": partial(column_sums, 8192, 16384),
    "transpose 8192": partial(transpose, 8192),
    "upsample 1024x128x128": partial(upsample, 1024, 128),
    "matmul f16 1024": partial(matmul, F16, 1024, (128, 64, 64)),
    "matmul f16 2048": partial(matmul, F16, 2048, (128, 256, 64)),
    "matmul f16 4096": partial(matmul, F16, 4096, (128, 256, 64)),
    "matmul f16 8192": partial(matmul, F16, 8192, (128, 256, 64)),
    "matmul bf16 16384x3072x768": partial(matmul, BF16, (16384, 3072, 768), (128, 128, 64), by_columns=True),
    "matmul fp8 4096": partial(matmul, FP8, 4096, (128, 256, 128), by_columns=True),
    "matmul int8 4096": partial(matmul, torch.int8, 4096, (128, 256, 128), by_columns=True),
    "matmul tf32 4096": partial(matmul, F32, 4096, (128, 128, 32), by_columns=True),
    "matmul tf32 4096, B by rows": partial(matmul, F32, 4096, (128, 128, 32)),
    "matmul f32 2048": partial(matmul, F32, 2048, (128, 64, 16), ieee=True),
    "matmul f16 8192, TMA": partial(persistent_matmul, F16, 8192, 128, 256, 64),
    "matmul fp8 8192, TMA": partial(persistent_matmul, FP8, 8192, 128, 256, 128),
    "matmul int4 16x28672x8192": partial(int4_matmul, 16, 28672, 8192),
    "attention causal d128": partial(attention, 64, 4096, 128, True),
    "attention causal d128, one loop": partial(attention, 64, 4096, 128, True, split=False),
    "attention full d128": partial(attention, 32, 4096, 128, False),
    "attention causal d64": partial(attention, 96, 2048, 64, True, bn=64),
    "attention backward, keys": partial(attention_backward, True, 32, 4096, 128),
    "attention backward, queries": partial(attention_backward, False, 32, 4096, 128),
    "paged decode 512x2000": partial(paged_decode, 512, 2000),
    **{f"torch.compile {path.stem}": partial(generated, path) for path in sorted(GENERATED.glob("*.ttir"))},
}
