"""`scaled_dot_product_attention` and its gradients, as templates.

A tile that the mask hides altogether adds only zeros, unless it meets a NaN, an infinity or an overflow. So it is
skipped only if all its numbers are moderate. Otherwise a NaN spreads as in ATen, which skips nothing under a mask, and
with `is_causal` only the blocks of 512 keys that lie beyond the diagonal.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from tt_opt.triton_plugin.inductor_cpu.accesses import usual
from tt_opt.triton_plugin.inductor_cpu.products import MIN_SIDE, instantiate, prefer, stops_at_avx2, takes_template

if TYPE_CHECKING:
    import torch
    from sympy import Expr
    from torch._inductor.ir import IRNode, Layout, TensorBox

_WIDTHS = (32, 64, 128)
_SIDE, _ATEN_KEYS = 64, 512
_MODERATE = 1e12  # A sum of 128 products of three such numbers is finite in f32.


def adapt(lowering: ModuleType) -> None:
    prefer(lowering, lowering.aten._scaled_dot_product_flash_attention_for_cpu.default, _forward)
    prefer(lowering, lowering.aten._scaled_dot_product_flash_attention_for_cpu_backward.default, _backward)


def _constants(
    operands: Sequence["IRNode"], dropout: float, is_causal: bool, mask: "IRNode | None", scale: float | None
) -> dict[str, object] | None:
    """For the queries, keys and values, if the templates take them."""
    from torch._inductor import config
    from torch._inductor.virtualized import V

    (batch, heads, queries, width), keys, values = (operand.get_size() for operand in operands)
    is_as_fast = stops_at_avx2() and min(usual(queries), usual(keys[2])) >= MIN_SIDE
    if dropout or not isinstance(scale, float | None) or not abs(scale or 0) < _MODERATE:
        return None
    if not takes_template(config.max_autotune_gemm_backends, is_as_fast, *operands) or usual(width) not in _WIDTHS:
        return None
    sizes = V.graph.sizevars
    if not sizes.statically_known_list_equals([*keys, batch, width], [*values, keys[0], keys[3]]):
        return None
    width, sharing = sizes.guard_int(width), sizes.guard_int(heads) // sizes.guard_int(keys[1])
    scale = width**-0.5 if scale is None else scale
    kinds = {"IS_CAUSAL": is_causal, "HAS_MASK": mask is not None, "ATEN_KEYS": _ATEN_KEYS, "MODERATE": _MODERATE}
    return {"SIDE": _SIDE, "WIDTH": width, "SHARING": sharing, "SCALE": scale, **kinds}


def _inputs(tensors: Sequence["IRNode"], mask: "TensorBox | None", q: "IRNode", k: "IRNode") -> list["IRNode"]:
    from torch._inductor.lowering import expand
    from torch._inductor.select_algorithm import realize_inputs

    masks = [] if mask is None else [expand(mask, [*q.get_size()[:3], k.get_size()[2]])]
    return [realize_inputs(tensor) for tensor in (*tensors, *masks)]


def _by_tokens(sizes: Sequence["Expr"]) -> list["Expr | int"]:
    """The strides with which all heads of a token lie together, as the products around attention want them."""
    _, heads, tokens, width = sizes
    return [tokens * heads * width, width, heads * width, 1]


def _like(q: "IRNode") -> "Layout":
    from torch._inductor.ir import FixedLayout

    return FixedLayout(q.get_device(), q.get_dtype(), q.get_size(), _by_tokens(q.get_size()))


def _forward(
    q: "TensorBox",
    k: "TensorBox",
    v: "TensorBox",
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: "TensorBox | None" = None,
    scale: float | None = None,
) -> "list[TensorBox] | None":
    import torch
    from torch._inductor.lowering import empty_strided

    if not (constants := _constants((q, k, v), dropout_p, is_causal, attn_mask, scale)):
        return None
    sizes = q.get_size()[:3]
    logs = empty_strided(sizes, _by_tokens([*sizes, 1])[:3], dtype=torch.float32, device=q.get_device())
    inputs = _inputs((q, k, v, logs), attn_mask, q, k)
    return [instantiate("attention", _query_grid, inputs, _like(q), mutated_inputs=[logs], **constants), logs]


def _query_grid(
    batch: int, heads: int, queries: int, width: int, constants: object, *, cdiv: Callable[[int, int], int]
) -> tuple[int, ...]:
    return cdiv(queries, _SIDE), heads, batch


def _backward(
    gradient: "TensorBox",
    q: "TensorBox",
    k: "TensorBox",
    v: "TensorBox",
    result: "TensorBox",
    logs: "TensorBox",
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: "TensorBox | None" = None,
    scale: float | None = None,
) -> "list[TensorBox] | None":
    import torch
    from torch._inductor.lowering import aten, lowerings, sum_, to_dtype, view

    if not (constants := _constants((q, k, v), dropout_p, is_causal, attn_mask, scale)):
        return None
    dots = sum_(lowerings[aten.mul](to_dtype(gradient, torch.float32), to_dtype(result, torch.float32)), [3])
    batch, key_heads, keys, width = k.get_size()
    sizes = [batch, q.get_size()[1], keys, width]
    sums = [_zeros(sizes, q.get_device()) for _ in (k, v)]
    inputs = _inputs((gradient, q, k, v, logs, dots, *sums), attn_mask, q, k)
    of_queries = instantiate("attention_gradients", _head_grid, inputs, _like(q), mutated_inputs=sums, **constants)
    groups = [view(each, [batch, key_heads, constants["SHARING"], keys, width]) for each in sums]
    return [of_queries, *(to_dtype(sum_(group, [2]), k.get_dtype()) for group in groups)]


def _zeros(sizes: Sequence["Expr"], device: "torch.device") -> "TensorBox":
    import torch
    from torch._inductor.lowering import full

    zeros = full(sizes, 0.0, dtype=torch.float32, device=device)
    zeros.realize()
    return zeros


def _head_grid(batch: int, heads: int, *rest: object) -> tuple[int, ...]:
    return heads, batch, 1
