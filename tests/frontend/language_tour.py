"""Kernels that between them use the whole language. Each `check_*` takes 64 floats, 64 integers, an output and 5."""

# ruff: noqa: SIM108, SIM201

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language.extra import libdevice

WIDTH = tl.constexpr(64)
TWICE = tl.constexpr("twice")
LOG2_E = tl.constexpr(1 / math.log(2))


@triton.jit
def inputs(x_ptr, n_ptr):
    i = tl.arange(0, WIDTH)
    return tl.load(x_ptr + i), tl.load(n_ptr + i)


@triton.jit
def keep(out, results):
    """Stores each result with its width and kind, so that a different type shows too."""
    for k in tl.static_range(len(results)):
        value = tl.ravel(tl.expand_dims(results[k], 0))
        wide = value.to(tl.float32) if value.dtype.is_fp8() else value
        tl.store(out + k * 512 + tl.arange(0, value.numel), wide.to(tl.float64))
        tl.store(
            out + k * 512 + 511,
            value.dtype.primitive_bitwidth * 4 + value.dtype.is_int_signed() * 2 + value.dtype.is_int(),
        )


@triton.jit
def check_promotion(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    half, brain, byte, word = x.to(tl.float16), x.to(tl.bfloat16), n.to(tl.uint8), n.to(tl.uint32)
    named = 0.1
    keep(
        out,
        (
            half * 0.1,
            half * named,
            half / 3,
            half + brain,
            brain * brain,
            brain + n,
            half + n,
            byte + 200,
            byte * n,
            byte + 0.5,
        )
        + (
            word + n,
            word >> 3,
            n >> 3,
            byte << 2,
            n.to(tl.int64) * word,
            n / 4,
            n // 4,
            n % 4,
            x % 0.75,
            7 - byte,
            -n,
            ~byte,
        )
        + (
            byte < 300,
            half > 0.1,
            word < 5,
            (n > 0) & (x > 0),
            (n > 0) + 1,
            tl.maximum(brain, 0),
            tl.minimum(half, 1.5),
        )
        + (
            tl.where(n > 0, half, 0),
            tl.where(n > 0, 1, 2.5),
            word + 2**31,
            n.to(tl.int64) + 2**40,
            x * 1e-50,
            x * LOG2_E,
        ),
    )


@triton.jit
def check_casts(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    keep(
        out,
        (
            x.to(tl.int8),
            x.to(tl.int1),
            n.to(tl.int1),
            x.to(tl.bfloat16).to(tl.float16),
            x.to(tl.float8e5),
            x.to(tl.float8e4nv),
        )
        + (
            x.to(tl.float16, fp_downcast_rounding="rtz"),
            x.to(tl.uint32, bitcast=True),
            tl.cast(n, tl.uint16).to(tl.int64),
        )
        + (x.to(tl.float64).to(tl.float16), (n > 0).to(tl.float16), (x * 0.4).to(tl.float8e4b15).to(tl.float32))
        + (tl.load(x_ptr.to(tl.pointer_type(tl.int16)) + five), tl.load((n_ptr.to(tl.int64) + 8).to(n_ptr.dtype))),
    )


@triton.jit
def check_shapes(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    cube, grid = x.reshape(2, 4, 8), tl.reshape(n, [8, 8])
    even, odd = x.reshape((32, 2)).split()
    first, second = tl.split(tl.join(five, five * 3))
    keep(
        out,
        (cube.permute(2, 0, 1), tl.trans(cube, (1, 0, 2)), grid.T, even, odd, first - second, tl.interleave(odd, even))
        + (cube[:, None] + tl.zeros([2, 2, 1, 1], tl.float32), tl.expand_dims(even, (0, -1)), grid + tl.arange(8, 16))
        + (
            tl.flip(cube, 1),
            tl.flip(grid, -1),
            tl.full((4,), five, tl.float16),
            tl.zeros_like(grid),
            even[None].broadcast_to(2, 32),
        )
        + (tl.gather(cube, tl.abs(n).reshape(2, 4, 8) % 4, 1), tl.histogram(n & 7, 8), tl.join(grid, five)),
    )


@triton.jit
def _welford(mean, count, other_mean, other_count):
    total = count + other_count
    return mean + (other_mean - mean) * other_count / total, total


@triton.jit
def _larger_magnitude(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@triton.jit
def check_reductions(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    rows, grid = x.reshape(4, 16), n.reshape(8, 8)
    mean, count = tl.reduce((rows, tl.full([4, 16], 1, tl.float32)), 1, _welford)
    best, place = tl.max(grid // 4, 0, return_indices=True)
    keep(
        out,
        (
            rows.sum(),
            tl.sum(rows, -1, keep_dims=True),
            tl.sum(grid.to(tl.int8), 0),
            tl.sum(grid > 0, 1),
            mean,
            count,
            best,
            place,
        )
        + (tl.max(rows.to(tl.float16), 1), tl.min(grid.to(tl.uint8)), tl.argmin(grid // 4, 1), tl.xor_sum(grid, 0))
        + (tl.cumsum(rows, 1, reverse=True), tl.cumprod(rows.to(tl.bfloat16), 0), tl.reduce_or(grid, 1), tl.softmax(x))
        + (
            tl.reduce(rows, 1, _larger_magnitude),
            tl.associative_scan(rows, 1, _larger_magnitude),
            tl.sum(rows, dtype=tl.float64),
        )
        + (tl.map_elementwise(_larger_magnitude, x, x * x),),
    )


@triton.jit
def check_sorting(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    valley = tl.abs(tl.arange(0, 16) - five)
    keep(
        out,
        (tl.sort(x), tl.sort(n.reshape(4, 16), descending=True), tl.topk(x.reshape(2, 32), 4), tl.topk(n, 32))
        + (tl.sort(n.to(tl.uint8).reshape(32, 2)), tl.bitonic_merge(valley)),
    )


@triton.jit
def check_functions(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    size = x.abs()
    keep(
        out,
        (
            tl.exp(x),
            tl.math.exp2(x),
            size.log(),
            tl.log2(size),
            tl.sin(x),
            x.cos(),
            size.sqrt(),
            tl.sqrt_rn(size),
            tl.rsqrt(size),
        )
        + (
            tl.erf(x),
            tl.floor(x),
            tl.ceil(x),
            tl.sigmoid(x),
            tl.fma(x, x, 1.0),
            tl.div_rn(x, size + 1),
            tl.fdiv(x, size + 2),
        )
        + (
            tl.clamp(x, -1, 0.5),
            tl.umulhi(n, n * 77777),
            tl.cdiv(n, 3),
            tl.maximum(size.log().log(), x, tl.PropagateNan.ALL),
        )
        + (
            libdevice.tanh(x),
            libdevice.pow(size, n),
            libdevice.pow(size, 1.5),
            libdevice.isnan(x.log()),
            libdevice.signbit(x),
        )
        + (
            libdevice.float2uint_rd(size),
            libdevice.popc(n),
            libdevice.llrint(x),
            libdevice.mulhi(n.to(tl.uint32), n.to(tl.uint32)),
        )
        + tl.swizzle2d(tl.arange(0, 8)[:, None], tl.arange(0, 4)[None, :], 8, 4, 3)
        + (min(five, 3, 9), max(five * 2, WIDTH // 8)),
    )


@triton.jit
def check_random(x_ptr, n_ptr, out, five):
    i = tl.arange(0, WIDTH)
    wide = i.to(tl.int64) * 2**31
    keep(
        out,
        (tl.rand(five, i), tl.randn(2**40 + 3, i), tl.randint(five, wide, 7), tl.rand(-five, five))
        + tl.randn4x(five, i)
        + (tl.uint_to_uniform_float(tl.philox(five, wide, wide + 1, wide + 2, wide + 3)[2]),),
    )


@triton.jit
def _sign(value, scale=2):
    if value > 0:
        if value > 100:
            return 100, scale * 1.0
        value = 1
    elif value < 0:
        return -1, 0.5
    return value, 0.25


@triton.jit
def check_control_flow(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    a, b, total = 1, 2, 0
    for i in range(10, -1, -3):
        a, b = b, a + b
        for j in tl.range(i, five * 3, five, num_stages=2):
            total += j if j % 2 == 0 and not i == 4 else -1
    pair, steps = (x, five), 0
    while pair[1] != 1:
        if pair[1] % 2:
            pair = (pair[0] * 0.5, 3 * pair[1] + 1)
        else:
            pair = (pair[0] + 1, pair[1] // 2)
        steps += 1
    for power in tl.static_range(3, 0, -1):
        if power != 2:
            n += 1 << power
    if five > 9 or WIDTH < 8:
        chosen = x
    else:
        chosen = -x
    keep(
        out,
        (a, b, total, steps, n, chosen)
        + pair
        + _sign(five)
        + _sign(-five)
        + _sign(five * 50, scale=3)
        + _sign(five - 5),
    )
    if five == 5:
        return
    tl.store(out, 0.0)


class Window(NamedTuple):
    start: tl.tensor
    length: tl.constexpr


@tl.core._aggregate
class Affine:
    scale: tl.tensor
    shift: tl.constexpr

    @triton.constexpr_function
    def __init__(self, scale, shift):
        self.scale = scale
        self.shift = tl.constexpr(shift)

    @triton.jit
    def apply(self, x):
        return x * self.scale + self.shift


@triton.constexpr_function
def halvings(size):
    return len([None for shift in range(32) if size >> shift > 1])


@triton.jit
def _apply(function: tl.constexpr, x, mode: tl.constexpr = TWICE, bias=None):
    x = function(x, 1.0 - x)
    if mode == "twice" and bias is None:
        x = function(x, x * x)
    return x


@triton.jit
def check_constexprs(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    SIZE: tl.constexpr = triton.next_power_of_2(WIDTH.value // 3) >> 1
    KIND: tl.constexpr = tl.float16 if x.dtype == tl.float32 else x_ptr.dtype.element_ty
    tl.static_assert(SIZE == 16 and n_ptr.type.element_ty.is_int32(), f"{SIZE} is wrong")
    window = Window(five, SIZE)
    keep(
        out,
        (
            tl.arange(0, SIZE).to(KIND) + window.start,
            halvings(SIZE) + five,
            Affine(x, 3).apply(x),
            _apply(_larger_magnitude, tl.sum(x)),
        )
        + (_apply(_larger_magnitude, tl.max(x), mode="once"), five + isinstance(x, tl.tensor), x * float("inf"))
        + [part * 2 for part in (x, n)],
    )


@triton.jit
def check_memory(x_ptr, n_ptr, out, five):
    i = tl.arange(0, WIDTH)
    block = tl.make_block_ptr(x_ptr, (7, 6), (8, 1), (0, 4), (4, 4), (1, 0))
    total = tl.zeros((4, 4), tl.float32)
    for _ in range(2):
        total += tl.load(block, boundary_check=(0, 1), padding_option="zero")
        block = block.advance((4, -2))
    rows = tl.make_tensor_descriptor(x_ptr, [five, 8], [8, 1], [4, 8])
    rows.atomic_add([3, 0], rows.load([0, 0]))
    tl.store(n_ptr.to(tl.pointer_type(tl.int1)) + i, i % 3 == 0, mask=i < 8)
    keep(
        out,
        (
            total,
            rows.load([2, 4]),
            rows.shape[0],
            tl.load(x_ptr + i.to(tl.uint8), i < five, other=-1, eviction_policy="evict_last"),
        )
        + (
            tl.load(x_ptr + 63 - i),
            tl.atomic_max(x_ptr + i, 0.25 - i * 0.02),
            tl.atomic_min(x_ptr + i, -0.5, mask=i > five),
        )
        + (
            tl.atomic_cas(n_ptr + 1, 1, 9),
            tl.atomic_xchg(n_ptr + i, i),
            tl.atomic_or(n_ptr + i, 8, sem="relaxed", scope="cta"),
        ),
    )


@triton.jit
def check_dots(x_ptr, n_ptr, out, five):
    x, n = inputs(x_ptr, n_ptr)
    a = (x[:, None] * tl.arange(1, 9)[None, :]).reshape(16, 32)
    b = (n[:, None] + tl.arange(0, 8)[None, :]).reshape(32, 16)
    half, narrow = a.to(tl.float16), a.to(tl.float8e4nv)
    scales = tl.full((16, 1), 126, tl.uint8)
    keep(
        out,
        (
            tl.dot(a, a.T, input_precision="ieee"),
            tl.dot(half, half.T, out_dtype=tl.float16),
            tl.dot(b.T.to(tl.int8), b.to(tl.int8)),
        )
        + (tl.dot(narrow, a.T.to(tl.float8e5), tl.full((16, 16), five, tl.float32)), tl.dot(half[None], half.T[None]))
        + (tl.dot_scaled(narrow, scales, "e4m3", narrow.T, scales + 2, "e4m3"),),
    )
