"""What is measured: inputs, the block sizes that an autotuner would try, and the library calls that do the same."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from tt_opt.targets import cpu_libraries

FILLING = 77  # What an output holds before the launch whose result is checked.


class Variant(NamedTuple):
    kernel: str
    grid: tuple[int, ...]
    constants: tuple[int, ...]


class Workload(NamedTuple):
    args: list[Any]
    out: torch.Tensor
    expected: torch.Tensor
    variants: list[Variant]
    peers: dict[str, Callable[[], Any]]  # Each returns its result.
    work: float
    unit: str = "GB/s"


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def flat_variants(kernel: str, n: int) -> list[Variant]:
    return [Variant(kernel, (cdiv(n, block),), (block,)) for block in (1024, 4096)]


def _by_rows(kernel: str, rows: int, columns: int) -> list[Variant]:
    return [Variant(kernel, (rows,), (1 << (columns - 1).bit_length(),))]


def add(n: int) -> Workload:
    x, y, out = torch.randn(n), torch.randn(n), torch.empty(n)
    peers = {"torch": partial(torch.add, x, y, out=out), "numpy": partial(np.add, x.numpy(), y.numpy(), out.numpy())}
    return Workload([x, y, out, n], out, x + y, flat_variants("add", n), peers, 12 * n)


def gelu(n: int) -> Workload:
    x, out = torch.randn(n), torch.empty(n)
    peers = {"torch": partial(torch.ops.aten.gelu.out, x, out=out)}
    return Workload([x, out, n], out, F.gelu(x), flat_variants("gelu", n), peers, 8 * n)


def softmax(rows: int, columns: int) -> Workload:
    x, out = torch.randn(rows, columns), torch.empty(rows, columns)
    peers = {"torch": partial(torch.softmax, x, 1, out=out)}
    return Workload([x, out, columns], out, x.softmax(1), _by_rows("softmax", rows, columns), peers, 8 * x.numel())


def layernorm(rows: int, columns: int) -> Workload:
    x, weight, bias, out = (
        torch.randn(rows, columns),
        torch.randn(columns),
        torch.randn(columns),
        torch.empty(rows, columns),
    )
    peer = partial(F.layer_norm, x, (columns,), weight, bias)
    variants = _by_rows("layernorm", rows, columns)
    return Workload([x, weight, bias, out, columns, 1e-5], out, peer(), variants, {"torch": peer}, 8 * x.numel())


def cross_entropy(rows: int, classes: int) -> Workload:
    logits, labels, loss = torch.randn(rows, classes), torch.randint(classes, (rows,)), torch.empty(rows)
    peer = partial(F.cross_entropy, logits, labels, reduction="none")
    variants = [Variant("cross_entropy", (rows,), (block,)) for block in (1024, 4096)]
    return Workload([logits, labels, loss, classes], loss, peer(), variants, {"torch": peer}, 4 * logits.numel())


def transpose(m: int, n: int) -> Workload:
    x, out = torch.randn(m, n), torch.empty(n, m)
    peers = {"torch": lambda: out.copy_(x.T), "numpy": lambda: np.copyto(out.numpy(), x.numpy().T) or out}
    variants = [Variant("transpose", (cdiv(m, side), cdiv(n, side)), (side, side)) for side in (32, 64)]
    return Workload([x, out, m, n], out, x.T.clone(), variants, peers, 8 * m * n)


def _onednn_gemm(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> dict[str, Callable[[], Any]]:
    """Through the library's own interface, if it is installed."""
    if not (path := cpu_libraries.locate("onednn")) or a.dtype is torch.bfloat16:
        return {}
    library, plain, one, zero = ctypes.CDLL(path), ord("N"), ctypes.c_float(1), ctypes.c_float(0)
    m, k, n = map(ctypes.c_int64, (*a.shape, b.shape[1]))
    x, y, z = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (a, b, out))
    if a.dtype is torch.float32:
        call = partial(library.dnnl_sgemm, plain, plain, m, n, k, one, x, k, y, n, zero, z, n)
    else:
        offset = ctypes.pointer(ctypes.c_int32(0))
        call = partial(
            library.dnnl_gemm_s8s8s32, plain, plain, ord("F"), m, n, k, one, x, k, 0, y, n, 0, zero, z, n, offset
        )
    return {"oneDNN": lambda: call() or out}


def matmul(dtype: torch.dtype, m: int, n: int, k: int) -> Workload:
    is_int = dtype is torch.int8
    a, b = (
        torch.randint(-128, 128, shape, dtype=dtype) if is_int else torch.randn(shape).to(dtype)
        for shape in ((m, k), (k, n))
    )
    out = torch.empty(m, n, dtype=torch.int32 if is_int else dtype)
    peers = _onednn_gemm(a, b, out)
    is_native = dtype is torch.float32 or "AVX512" in torch.backends.cpu.get_cpu_capability()
    if is_native:  # Elsewhere PyTorch falls back to scalar loops, which take seconds.
        peers["torch"] = partial(torch._int_mm if is_int else torch.mm, a, b, out=out)
    if dtype is torch.float32:
        peers["numpy"] = partial(np.matmul, a.numpy(), b.numpy(), out.numpy())
        peers["oneDNN in torch"] = partial(torch.ops.mkldnn._linear_pointwise, a, b.T, None, "none", [], "")
    elif not is_native:
        peers["torch, in f32"] = lambda: torch.mm(a.float(), b.float())
    depth = 32 if dtype is torch.float32 else 64
    blocks = [(16, 64), (16, 256)] if m <= 16 else [(64, 64), (128, 128)]
    variants = [Variant("matmul", (cdiv(m, bm) * cdiv(n, bn),), (bm, bn, depth)) for bm, bn in blocks]
    variants += [Variant("masked_matmul", (cdiv(m, bm), cdiv(n, bn)), (bm, bn, depth)) for bm, bn in blocks]
    args = [a, b, out, m, n, k, *a.stride(), *b.stride()]
    return Workload(args, out, a.float() @ b.float(), variants, peers, 2 * m * n * k, "GFLOP/s")


def attention(dtype: torch.dtype, heads: int, tokens: int, d: int) -> Workload:
    q, k, v, out = (torch.randn(1, heads, tokens, d).to(dtype) for _ in range(4))
    in_f32 = lambda: F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)  # noqa: E731
    peers = {"torch": partial(F.scaled_dot_product_attention, q, k, v, is_causal=True)}
    peers |= {"torch, in f32": in_f32} if dtype is not torch.float32 else {}
    variants = [
        Variant("causal_attention", (cdiv(tokens, bm), heads), (d, bm, bn)) for bm, bn in ((64, 64), (128, 128))
    ]
    work = 2 * heads * tokens * tokens * d
    return Workload([q, k, v, out, tokens, d**-0.5], out, in_f32(), variants, peers, work, "GFLOP/s")


_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
_SHAPES = {"square": (1024, 1024, 1024), "skinny": (16, 4096, 4096), "ragged": (1000, 1111, 777)}

WORKLOADS: dict[str, Callable[[], Workload]] = {
    "add, 256K": partial(add, 1 << 18),
    "add, 16M": partial(add, 1 << 24),
    "gelu, 4M": partial(gelu, 1 << 22),
    "softmax, 4096 x 1024": partial(softmax, 4096, 1024),
    "softmax, 1823 x 781": partial(softmax, 1823, 781),
    "layernorm, 4096 x 768": partial(layernorm, 4096, 768),
    "cross-entropy, 256 x 32000": partial(cross_entropy, 256, 32000),
    "transpose, 2048 x 2000": partial(transpose, 2048, 2000),
    **{
        f"matmul {name}, {label} {' x '.join(map(str, shape))}": partial(matmul, dtype, *shape)
        for name, dtype in _TYPES.items()
        for label, shape in _SHAPES.items()
    },
    **{f"attention {name}, 16 x 1024 x 64": partial(attention, _TYPES[name], 16, 1024, 64) for name in ("f32", "bf16")},
}
